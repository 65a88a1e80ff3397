"""How each SQL engine turns a value into a key: text that is equal exactly where the levels are.

An engine's own equality will not do. A collation can make Paris equal paris, and 7.0 and 7 are one level. So text is
compared by its bytes, and other values by the engine's spelling of them once they have one type.
"""

import re
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.data.levels import Feature
from aliaskit.data.spelling import python_float

MISSING_KEY = "-"


@dataclass(frozen=True)
class Dialect:
    """Pieces of SQL, with {0} and {1} for their operands."""

    name: str  # As sqlglot knows it.
    text: str
    hexadecimal: str  # Of UTF-8 text, in capitals.
    number: str  # Null for text that is no number.
    timestamp: str
    integer: str  # Wide enough for any identifier.
    quotient: str
    rows: str  # A query with a column `item`, from literals that hold many rows each.
    field: str  # Field number {0} of `item`, from 0.
    materialized: str = ""  # Without it, SQLite would search the levels one by one for each row.
    most_joins: int = 1000
    rows_a_literal: int = 2**62  # Spark would unpack a lone literal into its plan, and send that with every task.

    def key(self, value: str, form: str) -> str:
        """`form` is a result of `form_of`."""
        text = self.text.format(value)
        spelled = {
            "text": self.hexadecimal.format(text),
            "number": f"REPLACE(LOWER({self.number.format(value)}), 'nan', '{MISSING_KEY}')",
            "boolean": f"CASE WHEN LOWER({text}) IN ('true', '1', '1.0') THEN '1' "
            f"WHEN LOWER({text}) IN ('false', '0', '0.0') THEN '0' END",
            "timestamp": self.timestamp.format(value),
        }
        return f"CASE WHEN {value} IS NULL THEN '{MISSING_KEY}' ELSE {spelled[form]} END"


# A number goes through its text, so that a 32-bit 0.1 stays 0.1, and adding 0 turns -0.0 into 0.0.
DIALECTS = {
    "duckdb": Dialect(
        "duckdb",
        "CAST({0} AS VARCHAR)",
        "HEX(ENCODE({0}))",
        "CAST(TRY_CAST(CAST({0} AS VARCHAR) AS DOUBLE) + 0 AS VARCHAR)",
        "CAST(TRY_CAST({0} AS TIMESTAMP) AS VARCHAR)",
        "CAST({0} AS HUGEINT)",
        "{0} // {1}",
        "SELECT UNNEST(STRING_SPLIT({0}, '|')) AS item",
        "SPLIT_PART(item, ',', 1 + {0})",
    ),
    "postgres": Dialect(
        "postgres",
        "CAST({0} AS TEXT)",
        "UPPER(ENCODE(CONVERT_TO({0}, 'UTF8'), 'hex'))",
        "CAST(CAST(CAST({0} AS TEXT) AS DOUBLE PRECISION) + 0 AS TEXT)",
        "CAST(CAST({0} AS TIMESTAMP) AS TEXT)",
        "CAST(CAST({0} AS TEXT) AS NUMERIC)",
        "DIV({0}, {1})",
        "SELECT UNNEST(STRING_TO_ARRAY({0}, '|')) AS item",
        "SPLIT_PART(item, ',', 1 + {0})",
    ),
    "spark": Dialect(
        "spark",
        "CAST({0} AS STRING)",
        "HEX(CAST({0} AS BINARY))",
        "CAST(TRY_CAST(CAST({0} AS STRING) AS DOUBLE) + 0 AS STRING)",
        "CAST(TRY_CAST({0} AS TIMESTAMP) AS STRING)",
        "CAST({0} AS DECIMAL(38, 0))",
        "{0} DIV {1}",
        "SELECT EXPLODE(SPLIT(chunk, '[|]')) AS item FROM VALUES {0} AS chunks (chunk)",
        "SPLIT_PART(item, ',', 1 + {0})",
        rows_a_literal=1000,
    ),
    "sqlite": Dialect(
        "sqlite",
        "CAST({0} AS TEXT)",
        "HEX({0})",
        "CASE WHEN CAST({0} AS REAL) = {0} THEN PRINTF('%!.17g', CAST({0} AS REAL) + 0) END",
        "STRFTIME('%Y-%m-%d %H:%M:%f', {0})",
        "CAST({0} AS INTEGER)",
        "{0} / {1}",
        """SELECT value AS item FROM JSON_EACH('[["' || REPLACE(REPLACE({0}, ',', '","'), '|', '"],["') || '"]]')""",
        "JSON_EXTRACT(item, '$[{0}]')",
        materialized="MATERIALIZED ",
        most_joins=63,
    ),
}
DIALECTS |= {"postgresql": DIALECTS["postgres"], "databricks": DIALECTS["spark"]}

_WHOLE_SECONDS = r"^\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?$"
_INTEGER_OR_UUID = r"^(-?\d+|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12})$"
_DECIMAL = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")


def form_of(feature: Feature) -> str:
    """How SQL is to compare a column with this feature's levels: as text, a number, a boolean or a timestamp."""
    levels = feature.levels.drop_null()
    if feature.kind == "text" or not len(levels):
        return "text"
    if _all_match(levels, "^(True|False)$"):
        return "boolean"
    if _all_match(levels, r"^-?\d{1,15}$") or all(map(_is_a_float, levels.to_pylist())):
        return "number"
    if _all_match(levels, _INTEGER_OR_UUID):
        return "text"
    if _all_match(levels, _WHOLE_SECONDS) and len(pc.unique(pc.utf8_length(levels))) == 1:
        return "timestamp"
    raise InputError(
        f"SQL cannot match the levels of {quoted(feature.name)}: engines have no common spelling for mixed types, "
        "infinities, long decimals, durations, time zones or fractions of a second. Cast the feature to text, both "
        "before the fit and in the table."
    )


def _all_match(levels: pa.Array, pattern: str) -> bool:
    return bool(pc.all(pc.match_substring_regex(levels, pattern)).as_py())


def _is_a_float(level: str) -> bool:
    """Whether a 64-bit float tells this level from all others."""
    return bool(_DECIMAL.fullmatch(level)) and python_float(float(level)) == level and abs(float(level)) < 2**53
