"""Write values as text, which is how levels are held, compared and hashed.

Equal values are written alike whatever holds them, so 7 and 7.0 are one level, and None and NaN are the missing one.
Other tools write some values differently, or in ways that cannot be known from here. A `Spelling` is one tool's way.
"""

import datetime
import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cache
from itertools import repeat
from typing import Any, Protocol, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted

Rule = TypeVar("Rule")
TEXT = pa.large_string()
_OTHER_TYPES = (datetime.date, datetime.time, datetime.timedelta, Decimal, uuid.UUID, pd.Period, pd.Interval)

# The kinds of values that a feature's levels can come from, and what messages call them.
KINDS = {
    "text": "text",
    "int32": "32-bit integer",
    "int64": "integer",
    "float32": "32-bit float",
    "float64": "float",
    "decimal": "decimal",
    "boolean": "boolean",
    "date": "date",
    "timestamp": "timestamp",
    "zoned timestamp": "zoned timestamp",
    "other": "non-text",  # Also a mixture, and all but text and integers in a file of version 1.
}
INTEGERS = ("int32", "int64")
_KINDS_OF_TYPES: dict[Any, str] = {  # A boolean is also an integer, and a timestamp a date, so the order matters.
    str | bytes: "text",
    bool | np.bool_: "boolean",
    np.timedelta64: "other",
    int | np.integer: "int64",
    np.float32 | np.float16: "float32",
    float | np.floating: "float64",
    Decimal: "decimal",
    datetime.datetime | np.datetime64: "timestamp",
    datetime.date: "date",
}


class LevelTypeError(InputError, TypeError):
    """A value that cannot be a level, such as a list."""


class NoSpellingError(Exception):
    """Raised by a rule for a value that it cannot spell as its tool would."""


class Fitted(Protocol):
    """What an encoder knows of a column from its fit, with which it converts or refuses values of another kind."""

    def needs_converting(self, kind: str) -> bool: ...

    def convert(self, name: str, level: str, kind: str) -> str: ...


@cache
def _kind_of_type(given: type) -> str:
    return next((kind for types, kind in _KINDS_OF_TYPES.items() if issubclass(given, types)), "other")


def kind_of(value: Any) -> str:
    kind = _kind_of_type(value.__class__)
    return "zoned timestamp" if kind == "timestamp" and getattr(value, "tzinfo", None) else kind


def python_float(value: float) -> str | None:
    """Whole floats are their digits, since one missing value turns a pandas integer column into floats."""
    if math.isnan(value):
        return None
    return str(int(value)) if value.is_integer() else str(value)


@dataclass(frozen=True)
class Spelling:
    """How one tool writes values that are not text. `None` or `False` refuses that kind of value.

    In the spelling of a fitted encoder, `fitted` has an entry for each column whose served values are to be checked.
    """

    tool: str = "aliaskit"
    booleans: tuple[str, str] | None = ("False", "True")
    floats: Callable[[float], str | None] | None = python_float
    dates: bool = True
    missing: bool = True
    numbers_are_numeric_features: bool = False
    reads_integers: bool = False  # Its key is the integer itself, however that is written.
    fitted: Mapping[str, Fitted] = field(default_factory=dict, compare=False)

    def spell(self, feature: str, values: Any) -> tuple[pa.Array, str]:
        """The level of each value (null if missing), and the kind of the values.

        `values` is an Arrow array, or an array of objects. The kind is one of `KINDS`, and is "other" once any
        value has been converted.
        """
        levels, kind = self._spell_all(feature, values)
        if self.numbers_are_numeric_features and kind != "text":
            raise InputError(
                f"{self.tool} reads the values of {quoted(feature)} as numbers, not as categories, so they all "
                "land in one column. Cast them to text (strings) first, with .astype('str')."
            )
        if levels.null_count and not self.missing:
            raise InputError(
                f"{quoted(feature)} has missing values, and the column that {self.tool} gives them depends on "
                "how they are stored. Cast to text and fill them first: .astype('str').fillna('missing')."
            )
        fitted = self.fitted.get(feature)
        if fitted is None or not fitted.needs_converting(kind):
            return levels, kind
        given = levels.to_pylist()
        kinds = map(kind_of, values) if isinstance(values, np.ndarray) else repeat(kind)
        converted = [level and fitted.convert(feature, level, own) for level, own in zip(given, kinds, strict=False)]
        return (levels, kind) if converted == given else (pa.array(converted, TEXT), "other")

    def level(self, feature: str, value: Any) -> str | None:
        """What `spell` gives for one value."""
        level = value if type(value) is str and value.isascii() else self.spell_one(feature, value)
        fitted = self.fitted.get(feature)
        return fitted.convert(feature, level, kind_of(value)) if fitted and level else level

    def _spell_all(self, feature: str, values: Any) -> tuple[pa.Array, str]:
        if isinstance(values, pa.Array):
            if values.type == TEXT:
                return values, "text"
            if pa.types.is_integer(values.type):
                is_narrow = values.type.bit_width <= 32 and values.type != pa.uint32()
                return values.cast(TEXT), "int32" if is_narrow else "int64"
            if pa.types.is_decimal(values.type) and values.type.scale == 0:  # How engines hold the longest integers.
                return values.cast(TEXT), "decimal"
            with dates_in_range(feature, values.type):
                values = _python_values(values)
        levels = [self.spell_one(feature, value) for value in values]
        kinds = {kind_of(value) for value, level in zip(values, levels, strict=True) if level is not None} or {"text"}
        if kinds == {"int64", "float64"}:
            kinds = {"float64"}
        return pa.array(levels, TEXT), kinds.pop() if len(kinds) == 1 else "other"

    def spell_one(self, feature: str, value: Any) -> str | None:
        """The text of one value, with no conversion to a fitted type."""
        try:
            if isinstance(value, str | bytes):
                return (value.encode() if isinstance(value, str) else value).decode()
            if isinstance(value, float | np.floating):
                return _allowed(self.floats)(value)  # type: ignore[arg-type]
            if isinstance(value, bool | np.bool_):
                return _allowed(self.booleans)[int(value)]
            if isinstance(value, np.datetime64 | np.timedelta64):
                value = pd.array([value])[0]
            if isinstance(value, int | np.integer):
                return str(value)
            if value is None or value is pd.NA or value is pd.NaT or (isinstance(value, Decimal) and value.is_nan()):
                return None
            if isinstance(value, _OTHER_TYPES):
                _allowed(self.dates)
                return _spell_other(value)
        except UnicodeError:
            raise InputError(f"{quoted(feature)} holds {value!a:.60}, which is not UTF-8 text.") from None
        except NoSpellingError:
            raise InputError(
                f"{quoted(feature)} holds the {type(value).__name__} {quoted(value)}, whose key in {self.tool} "
                "cannot be told from here. Cast the feature to text (.astype('str')) or, for codes, to "
                "integers (.astype('Int64')), both here and in your pipeline."
            ) from None
        if isinstance(value, complex | np.complexfloating):
            raise InputError(f"Complex data not supported: cast {quoted(feature)} to text.")
        raise LevelTypeError(
            f"{quoted(feature)} holds a {type(value).__name__}. Each value of the argument must be a string, "
            "a number, a boolean or a date, one to a row."
        )


def _spell_other(value: Any) -> str:
    """One spelling for equal values, whatever their scale, unit or time zone."""
    if isinstance(value, Decimal):
        digits = f"{value:f}" if value else "0"
        return digits.rstrip("0").rstrip(".") if "." in digits else digits
    if isinstance(value, datetime.datetime) and value.tzinfo is not None:
        return str(value.astimezone(datetime.UTC))
    return str(pd.Timedelta(value) if isinstance(value, datetime.timedelta) else value)


def _allowed(rule: Rule | None) -> Rule:
    if not rule:
        raise NoSpellingError
    return rule


def _python_values(values: pa.Array) -> Sequence[Any]:
    found: list[Any] = values.to_pylist()
    if values.type in (pa.float16(), pa.float32()):  # Widening would spell 0.1 as 0.10000000149011612.
        narrow = values.type.to_pandas_dtype()
        return [value if value is None else narrow(value) for value in found]
    if pa.types.is_interval(values.type):  # DuckDB's durations. A month has no fixed length.
        return [value if value is None or value.months else _duration(value) for value in found]
    return found


def _duration(interval: pa.MonthDayNano) -> pd.Timedelta:
    return pd.Timedelta(days=interval.days, nanoseconds=interval.nanoseconds)


@contextmanager
def dates_in_range(name: str, kind: pa.DataType) -> Iterator[None]:
    """For turning Arrow's values into Python's, whose dates have a narrower range."""
    try:
        yield
    except (OverflowError, ValueError):
        if not pa.types.is_temporal(kind):
            raise
        raise InputError(
            f"{quoted(name)} holds a date or time outside the years 1 to 9999. Cast the column to text."
        ) from None


PYTHON = Spelling()
