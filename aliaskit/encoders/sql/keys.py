"""Match a column's values with fitted levels in SQL, as `aliaskit.data.conversion` does in Python.

An engine's own equality will not do: a collation can make Paris equal paris, and a column's type may not be the fitted
one. So both sides of the join are turned into keys, which are text. The key of text is its bytes in hexadecimal, and
the key of a number or a datetime is its value in one fixed form. Where an engine cannot be sure to agree with Python,
the key is an expression that stops the query with a message.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.data.conversion import BOOLEAN_WORDS, EXACT_BELOW, Vocabulary
from aliaskit.data.levels import Feature
from aliaskit.encoders.sql.dialects import Dialect

_MISSING = "-"
_FORMS = pa.schema({"form": pa.string(), "written": pa.string(), "code": pa.int64()})
_UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
_SHORT_INTEGER = "^(0|-?[1-9][0-9]{0,14})$"  # In its one plain spelling, and exact as a double.


@dataclass(frozen=True)
class Column:
    """A column of the user's table, and expressions that read it."""

    name: str
    sql: str
    dialect: Dialect

    @property
    def text(self) -> str:
        return f"TRIM({self.dialect.text.format(self.sql)})"

    @property
    def double(self) -> str:
        """Through its text, so that a 32-bit 0.1 stays 0.1. SQLite's text of a double would drop digits."""
        return self.dialect.double.format(self.sql if self.dialect.name == "sqlite" else self.text)

    @property
    def is_missing(self) -> str:
        return f"{self.sql} IS NULL OR ({self.condition('converted')} AND LOWER({self.text}) = 'nan')"

    def condition(self, name: str) -> str:
        """SQL for one of the dialect's conditions. It is never true of a class of types that the engine lacks."""
        sql = self.dialect.conditions.get(name)
        # Not by `format`, since patterns have braces of their own.
        return "1 = 0" if sql is None else f"({sql.replace('{0}', self.sql)})"

    def failure(self, problem: str) -> str:
        shown = re.sub("[^A-Za-z0-9_ ]", "?", self.name)
        return self.dialect.failure.format(f"'aliaskit: the column {shown} {problem}'", self.sql)

    def identifier(self) -> str:
        """The integer that the value is. The query fails for any other value, as `transform` does."""
        limit = f"CASE WHEN {self.condition('float32')} THEN {EXACT_BELOW['float32']} ELSE {EXACT_BELOW['float64']} END"
        whole = f"CAST({self.double} AS BIGINT)"
        failure = self.failure("holds a value that is no integer identifier")
        if_number = (
            f"CASE WHEN ABS({self.double}) < {limit} AND {self.double} = {whole} THEN {whole} ELSE {failure} END"
        )
        return _case(
            [
                (self.condition("identifier"), self.dialect.integer.format(self.text)),
                (self.condition("number"), if_number),
            ],
            failure,
        )


def _case(branches: list[tuple[str, str]], otherwise: str = "NULL") -> str:
    lines = [f"\n    WHEN {condition} THEN {result}" for condition, result in branches if condition != "1 = 0"]
    return f"CASE{''.join(lines)}\n    ELSE {otherwise} END"


def level_key(dialect: Dialect) -> str:
    """SQL for the key of a fitted level, from the columns `form` and `written` of `Matcher.forms`."""
    text = dialect.hexadecimal.format("written")
    number = _number_key(dialect.double.format("written"), dialect)
    return f"CASE form WHEN 'text' THEN {text} WHEN 'number' THEN {number} ELSE written END"


def _number_key(double: str, dialect: Dialect) -> str:
    """Engines write doubles differently, so the engine writes both sides."""
    return f"'=' || {dialect.digits.format(double)}"


class Matcher:
    """Both sides of the join for one fitted feature."""

    def __init__(self, vocabulary: Vocabulary, dialect: Dialect) -> None:
        feature = vocabulary.feature
        self.levels = feature.levels
        self.dialect = dialect
        self.are_integers = feature.kind != "float32" and _all_match(feature.levels, _SHORT_INTEGER)
        if self.are_integers:  # Reading a million identifiers one by one would take seconds.
            vocabulary = Vocabulary(_telling_integers(feature))
        self.vocabulary = vocabulary
        levels = vocabulary.feature.levels.drop_null()
        self.is_text = feature.kind == "text" or _all_match(levels, _UUID)
        matches = vocabulary.by_value.values()
        self.is_ambiguous = "zoned datetime" in vocabulary.families or any(len(found) > 1 for found in matches)
        if not self.is_text and (self.is_ambiguous or len({found[0] for found in matches}) < len(levels)):
            raise InputError(
                f"SQL cannot match the levels of {quoted(feature.name)}: engines have no common way to write mixed "
                "types, infinities, long decimals, durations, times of day or time zones. Cast the feature to text, "
                "both before the fit and in the table."
            )

    def forms(self) -> pa.Table:
        """A row for each way to find a level.

        `form` says whether `written` is a "key", or the "text" or "number" to make one of. `code` is the level's
        position.
        """
        codes = np.flatnonzero(self.levels.is_valid())
        rows = [("key", _MISSING, int(code)) for code in np.flatnonzero(self.levels.is_null())]
        rows += [] if self.are_integers else self._values()
        parts = [pa.table(list(zip(*rows, strict=True)) or [(), (), ()], schema=_FORMS)]
        for form in ["text"] * self.is_text + ["number"] * self.are_integers:
            parts.append(pa.table([pa.repeat(form, len(codes)), self.levels.drop_null(), codes], schema=_FORMS))
        return pa.concat_tables(parts)

    def _values(self) -> Iterator[tuple[str, str, int]]:
        """The rows of `forms` that find a level by its value."""
        for (family, key), levels in () if self.is_ambiguous else self.vocabulary.by_value.items():
            position = self.vocabulary.positions[levels[0]]
            if family == "number":
                yield "number", repr(key).removesuffix(".0"), position
                if self.dialect.misreads_short_floats and not key.is_integer():
                    yield "number", f"{key:.18e}", position
            else:
                yield "key", key if family == "datetime" else _long_key(key), position

    def key(self, column: Column) -> str:
        """SQL for the key of the column's value. It is null for a value that can be no level."""
        as_text = self.dialect.hexadecimal.format(column.sql)
        problems = [(column.condition(name), problem) for name, problem in self._problems()]
        branches = [(column.is_missing, f"'{_MISSING}'")]
        branches += [(condition, self.dialect.text.format(column.failure(problem))) for condition, problem in problems]
        if self.is_text and (self.is_ambiguous or not self.vocabulary.by_value):
            return _case(branches, as_text)
        if self.is_text:
            branches.append((f"NOT {column.condition('converted')}", as_text))
        return _case(branches + list(self._by_value(column)))

    def _problems(self) -> Iterator[tuple[str, str]]:
        """Each class of types on which the query must fail, and the end of its message."""
        vocabulary = self.vocabulary
        yield "nested", "holds lists, which only indices and bags can encode"
        if self.is_ambiguous:
            yield "converted", "is not text, so its values could match several levels. Cast it to text as at training"
        if "datetime" in vocabulary.families:
            yield "zoned", "has a time zone, and the fitted levels have none. Cast it to a type with no zone"
        if self.is_text and pc.any(pc.ends_with(vocabulary.feature.levels, " ")).as_py():
            yield "padded", "is CHAR(n), which hides the spaces at the end of some levels. Trim it before the fit"
        for kind in EXACT_BELOW:
            if vocabulary.too_fine_for["float64" if vocabulary.feature.kind == "float32" else kind]:
                yield kind, "holds floats with too few digits for the fitted levels. Store it as decimals or text"

    def _by_value(self, column: Column) -> Iterator[tuple[str, str]]:
        """The branches that give the key of what `value_of` reads. Only those that some level needs are written."""
        vocabulary, dialect, text = self.vocabulary, self.dialect, column.text
        if vocabulary.feature.kind == "float32":  # Engines write its digits differently, and all widen it alike.
            yield column.condition("float32"), _number_key(dialect.double.format(f"CAST({text} AS REAL)"), dialect)
        if vocabulary.families & {"number", "long number"}:
            key = _number_key(column.double, dialect)
            if "long number" in vocabulary.families:
                is_short = f"ABS({column.double}) < {EXACT_BELOW['float64']}"
                key = f"CASE WHEN {is_short} THEN {key} ELSE {_long_key_sql(column)} END"
            yield column.condition("number"), key
        for truth in (0, 1):
            if ("number", truth) in vocabulary.by_value:
                words = ", ".join(f"'{word}'" for word, value in BOOLEAN_WORDS.items() if value == truth)
                yield f"LOWER({text}) IN ({words})", _number_key(dialect.double.format(truth), dialect)
        if "datetime" in vocabulary.families:
            problem = "has a time zone, and the fitted levels have none"
            yield column.condition("zoned datetime"), dialect.text.format(column.failure(problem))
            yield column.condition("datetime"), dialect.trim_end.format(f"REPLACE({text}, 'T', ' ')", "0:. ")


def _all_match(levels: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(levels, pattern), min_count=0).as_py())


def _telling_integers(feature: Feature) -> Feature:
    """The few levels that decide how a column of integers is read: the extremes, and those that a boolean can be."""
    numbers = feature.levels.cast(pa.int64())
    telling = pa.array([0, 1, pc.min(numbers).as_py(), pc.max(numbers).as_py()])
    return feature.take(np.flatnonzero(pc.is_in(numbers, telling)))


def _long_key(number: Decimal) -> str:
    """A number that no double holds is keyed by its digits."""
    digits = f"{number:f}"
    return "#" + (digits.rstrip("0").rstrip(".") if "." in digits else digits)


def _long_key_sql(column: Column) -> str:
    dialect, text = column.dialect, column.text
    without_zeros = dialect.trim_end.format(dialect.trim_end.format(text, "0"), ".")
    digits = dialect.trim_sign.format(
        f"CASE WHEN REPLACE({text}, '.', '') = {text} THEN {text} ELSE {without_zeros} END"
    )
    failure = dialect.text.format(column.failure("holds a long number with an exponent"))
    sign = f"CASE WHEN {column.double} < 0 THEN '#-' ELSE '#' END"
    return f"CASE WHEN LOWER({text}) = UPPER({text}) THEN {sign} || {digits} ELSE {failure} END"
