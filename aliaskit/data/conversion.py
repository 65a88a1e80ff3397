"""Decide which fitted level a served value is, when its type at serving is not its type at training.

Types change on the way to production. A date comes back as a timestamp, a boolean as 1, and an integer as 1.0 or as
the text "007". Levels are held as text, so these would all look new. The rule is:

1. A value is the fitted level that is written exactly as it is. Text that was fitted as text matches in no other way.
2. Otherwise it is the fitted level that has the same value, as `value_of` reads both.
3. If several levels have that value, or if the answer depends on a time zone or on lost digits, it is refused.
4. Otherwise it is a new level, written as the fitted type would write it.

`Vocabulary` applies the rule for encoders that hold their levels, and their SQL is written from it too. A hash holds
no levels and must keep its tool's columns, so `HashedType` refuses a value that would need converting.
"""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from aliaskit.base.errors import InputError
from aliaskit.base.wording import listing, quoted
from aliaskit.data.levels import Feature
from aliaskit.data.spelling import INTEGERS, KINDS, PYTHON, Spelling

# SQL engines are given these too, so the patterns use only what all of them understand.
BOOLEAN_WORDS = {"true": 1, "t": 1, "yes": 1, "false": 0, "f": 0, "no": 0}
NUMBER = "[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-2]?[0-9]?[0-9])?"
_DATE, _TIME = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "[ T][0-9]{2}:[0-9]{2}(:[0-9]{2}([.][0-9]+)?)?"
DATETIME = f"{_DATE}({_TIME})?"
ZONED_DATETIME = f"{_DATE}{_TIME} ?(Z|UTC|[-+][0-9]{{2}}(:?[0-9]{{2}})?)"
EXACT_BELOW = {"float32": 2**24, "float64": 2**53}  # A float holds every integer below this.

_DATETIMES = {"datetime", "zoned datetime"}
_START_OF_A_VALUE = f"(?i)^ *([-+.0-9]|({'|'.join(BOOLEAN_WORDS)}) *$)"
_PATTERN = re.compile(f"(?P<number>{NUMBER})|(?P<datetime>{DATETIME})|(?P<zoned>{ZONED_DATETIME})")


class Value(NamedTuple):
    """What a level stands for. Two levels have the same value if these are equal."""

    family: Literal["number", "long number", "datetime", "zoned datetime"]
    key: Any


def value_of(level: str) -> Value | None:
    """The number or datetime that a level is written for, if any. A boolean is 1 or 0, and a date is its midnight."""
    text = level.strip(" ")
    if (truth := BOOLEAN_WORDS.get(text.lower())) is not None:
        return Value("number", float(truth))
    if (match := _PATTERN.fullmatch(text)) is None:
        return None
    if match["number"]:
        is_short = abs(float(text)) < EXACT_BELOW["float64"]
        return Value("number", float(text)) if is_short else Value("long number", Decimal(text))
    if match["datetime"]:  # Each field has a fixed place, so the zeros at the end can go.
        return Value("datetime", text.replace("T", " ").rstrip("0:. "))
    with suppress(ValueError):
        return Value("zoned datetime", pd.Timestamp(text))
    return None


def _as_kind(level: str, value: Value, kind: str) -> object:
    """The level as an object of that kind, or None if that kind cannot hold its value."""
    if value.family in _DATETIMES:
        try:
            timestamp = pd.Timestamp(level)
        except ValueError:
            return None
        if value.family == "zoned datetime":
            return timestamp if kind == "zoned timestamp" else None
        is_midnight = timestamp == timestamp.normalize()
        return {"timestamp": timestamp, "date": timestamp.date() if is_midnight else None}.get(kind)
    if value.family == "long number":
        is_whole = value.key == int(value.key)
        return int(value.key) if is_whole and kind in (*INTEGERS, "float64", "decimal") else None
    number: float = value.key
    if kind in INTEGERS:
        return int(number) if number.is_integer() else None
    if kind == "boolean":
        return bool(number) if number in (0, 1) else None
    if kind == "float32":
        narrow = np.float32(number)
        return narrow if number in (float(narrow), float(str(narrow))) else None
    if kind == "decimal":
        return int(number) if number.is_integer() else Decimal(level)
    return number if kind == "float64" else None


def _written_as(name: str, level: str, value: Value, kind: str, spelling: Spelling = PYTHON) -> str | None:
    return spelling.spell_one(name, _as_kind(level, value, kind))


def _is_one_kind(first: str, second: str) -> bool:
    return first == second != "other" or {first, second} == set(INTEGERS)


def _refusal(name: str, level: str, kind: str, reason: str, fitted: str) -> InputError:
    return InputError(
        f"{quoted(name)} holds the {KINDS[kind]} {quoted(level)}, {reason}. The encoder was fitted on "
        f"{KINDS[fitted]} values there. Cast the column to the type that it had at training."
    )


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The levels that a feature was fitted on, ready to be matched with served values."""

    feature: Feature

    def __reduce__(self) -> Any:
        """An engine's workers are sent none of the caches."""
        return Vocabulary, (self.feature,)

    @cached_property
    def positions(self) -> dict[str | None, int]:
        return {level: position for position, level in enumerate(self.feature.levels.to_pylist())}

    @cached_property
    def by_value(self) -> dict[Value, list[str]]:
        """The levels that have each value. A 32-bit float has two: as it is written, and as it is widened."""
        found = defaultdict(list)
        may_have_value = pc.match_substring_regex(self.feature.levels, _START_OF_A_VALUE)
        for level in self.feature.levels.filter(may_have_value).to_pylist():
            if (value := value_of(level)) is not None:
                found[value].append(level)
                is_narrow = self.feature.kind == "float32" and value.family == "number"
                if is_narrow and (widened := float(np.float32(value.key))) != value.key:
                    found[Value("number", widened)].append(level)
        return dict(found)

    @cached_property
    def families(self) -> set[str]:
        return {value.family for value in self.by_value}

    @cached_property
    def too_fine_for(self) -> dict[str, list[float]]:
        """For each kind of float, the levels that it may be unable to hold."""
        numbers = [float(key) for family, key in self.by_value if family not in _DATETIMES]
        return {kind: [number for number in numbers if may_have_lost_digits(number, kind)] for kind in EXACT_BELOW}

    @cached_property
    def _rounded(self) -> dict[str, set[Value | None]]:
        """For each kind of float, the values that those levels are changed to by passing through it."""
        with np.errstate(over="ignore"):
            passed = {kind: np.array(numbers, kind) for kind, numbers in self.too_fine_for.items()}
        return {kind: {value_of(PYTHON.spell_one("", each) or "") for each in passed[kind]} for kind in passed}

    def needs_converting(self, kind: str) -> bool:
        return not _is_one_kind(kind, self.feature.kind)

    def convert(self, name: str, level: str, kind: str) -> str:
        """The level that a served value is, given how it is written and its kind."""
        fitted = self.feature.kind
        if level in self.positions or not self.needs_converting(kind) or (value := value_of(level)) is None:
            return level
        if fitted in INTEGERS and value.family == "number" and kind != "float32" and value.key.is_integer():
            return str(int(value.key))  # Reading the values of a million identifiers would take seconds.
        matches = self.by_value.get(value, [])
        if len(matches) == 1:
            return matches[0]
        if matches:
            reason = f"which could be any of the levels {listing(list(map(quoted, matches)), 3)}"
        elif kind in EXACT_BELOW and value in self._rounded[kind]:
            reason = "which may be a fitted level that has lost digits"
        elif value.family in _DATETIMES and self.families & _DATETIMES == _DATETIMES - {value.family}:
            reason = "and times with and without a zone cannot be matched"
        else:
            return _written_as(name, level, value, fitted) or level
        raise _refusal(name, level, kind, reason, fitted)


@dataclass(frozen=True)
class HashedType:
    """The type that a hashed column had at training.

    For text that stood for numbers or times, `written_as` is the kind whose writing that text followed, if one did.
    `hashed_otherwise` are the kinds that the tool hashes differently even when they are written alike.
    """

    kind: str
    written_as: str | None
    spelling: Spelling = field(default=PYTHON, compare=False)
    hashed_otherwise: frozenset[str] = frozenset()

    @classmethod
    def of(cls, feature: Feature, spelling: Spelling) -> "HashedType | None":
        """From some of a column's levels. None if they give nothing to check later values against."""
        if feature.kind != "text":
            return None if feature.kind == "other" else cls(feature.kind, feature.kind)
        values = Vocabulary(feature).by_value
        pairs = [(level, value) for value, levels in values.items() for level in levels]
        for kind in ("int64", "float64", "boolean", "date", "timestamp", "zoned timestamp") if pairs else ():
            with suppress(InputError):  # The tool has no way to write this kind.
                if all(_written_as(feature.name, level, value, kind, spelling) == level for level, value in pairs):
                    return cls("text", kind)
        return cls("text", None) if pairs else None

    def needs_converting(self, kind: str) -> bool:
        return kind in self.hashed_otherwise or (kind != "other" and not _is_one_kind(kind, self.kind))

    def convert(self, name: str, level: str, kind: str) -> str:
        """The level as it is, unless the same value had another column at training."""
        if not self.needs_converting(kind) or (value := value_of(level)) is None:
            return level
        if kind in EXACT_BELOW and may_have_lost_digits(float(level), kind):
            raise _refusal(name, level, kind, "which may have lost digits", self.kind)
        if self.spelling.reads_integers:
            return level
        if self.written_as is None or kind in self.hashed_otherwise:
            is_moved = True
        elif value.family in _DATETIMES and self.written_as in ("date", "timestamp", "zoned timestamp"):
            is_moved = _written_as(name, level, value, self.written_as, self.spelling) != level
        else:
            is_moved = _written_as(name, level, value, self.written_as, self.spelling) not in (level, None)
        if is_moved:
            raise _refusal(name, level, kind, "which would be hashed to another column than at training", self.kind)
        return level


def may_have_lost_digits(number: float, kind: str) -> bool:
    """Whether a float of that kind may be unable to hold the number. A 32-bit one keeps any 6 significant digits."""
    is_too_fine = kind == "float32" and not number.is_integer() and float(f"{number:.6g}") != number
    return is_too_fine or abs(number) >= EXACT_BELOW[kind]
