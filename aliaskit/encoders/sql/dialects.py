"""The pieces of SQL that differ between engines.

A query is written without knowing the types of the table's columns. So every piece must be valid for a column of any
type: it casts the value to text, or asks for the name of the type while the query runs.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from aliaskit.data.conversion import DATETIME, NUMBER, ZONED_DATETIME


@dataclass(frozen=True)
class Dialect:
    """One engine's SQL for each step of a query. In each piece, {0} and {1} stand for its operands.

    Attributes
    ----------
    name : the engine, as sqlglot knows it.
    conditions : by name, conditions on a column's type or on how its value is written. `_conditions` lists them.
    text, integer, double : casts. The integer is wide enough for any identifier.
    hexadecimal : the bytes of UTF-8 text or of a blob, as hexadecimal digits in capitals.
    failure : stops the query with the message {0}. It reads the column {1}, so that no planner runs it early.
    quotient : integer division.
    rows : a query with a column `item` and a row for each part of the literals {0}, whose parts are joined by |.
    digits : a double as text. Adding 0 turns -0.0 into 0.0.
    trim_sign : a number's text without its sign and its leading zeros.
    trim_end : text without any of the characters {1} at its end.
    field : the field number {0}, from 0, among those that commas part in `item`.
    materialized : the keyword without which SQLite would search the levels one by one for each row.
    max_joins : the engine's limit on the joins of one query.
    rows_per_literal : how many rows are packed into one literal. Spark needs several literals, because it would
        unpack a lone one into its plan and send that with every task.
    max_name_bytes : where the engine cuts longer names. Only PostgreSQL does, and it alone heeds their case.
    misreads_short_floats : whether it needs 19 digits to find the nearest double for certain, as SQLite does.
    """

    name: str
    conditions: Mapping[str, str]
    text: str
    hexadecimal: str
    failure: str
    integer: str
    quotient: str
    rows: str
    double: str = "CAST({0} AS DOUBLE)"
    digits: str = "CAST({0} + 0 AS TEXT)"
    trim_sign: str = "TRIM(LEADING '+-0' FROM {0})"
    trim_end: str = "TRIM(TRAILING '{1}' FROM {0})"
    field: str = "SPLIT_PART(item, ',', 1 + {0})"
    materialized: str = ""
    max_joins: int = 1000
    rows_per_literal: int = 2**62
    max_name_bytes: int | None = None
    misreads_short_floats: bool = False


def _conditions(matches: str, text: str, integer: str, has_type: str, **types: str) -> dict[str, str]:
    """The conditions of an engine that has regular expressions.

    Four say how a value is written: "number", "datetime" (a date with or without a time), "zoned datetime" and
    "identifier" (an integer of up to 64 bits). They come from `matches`, which says whether all of TEXT matches
    PATTERN, and from the casts `text` and `integer`.

    The others say what type the column has. `has_type` says whether it is one of TYPES, and `types` gives those for
    each condition: "converted" (numbers, booleans, dates and timestamps), "whole" (integers), "float32", "float64",
    "zoned" (timestamps with a zone), "padded" (text that is filled up with spaces) and "nested" (lists and maps).
    """
    written = {"number": NUMBER, "datetime": DATETIME, "zoned datetime": ZONED_DATETIME, "identifier": "-?[0-9]{1,20}"}
    conditions = {
        name: matches.replace("TEXT", f"TRIM({text})").replace("PATTERN", each) for name, each in written.items()
    }
    conditions |= {name: has_type.replace("TYPES", each) for name, each in types.items()}
    is_in_range = f"{integer.replace('{0}', text)} BETWEEN {-(2**63)} AND {2**64 - 1}"
    identifier = f"CASE WHEN {conditions['identifier']} THEN {is_in_range} END"
    # A type is quicker to check than a pattern.
    return conditions | {
        "number": f"{conditions['whole']} OR {conditions['number']}",
        "identifier": f"{conditions['whole']} OR {identifier}",
    }


_DUCKDB = Dialect(
    "duckdb",
    _conditions(
        "REGEXP_FULL_MATCH(TEXT, 'PATTERN')",
        "CAST({0} AS TEXT)",
        "CAST({0} AS HUGEINT)",
        "REGEXP_FULL_MATCH(TYPEOF({0}), 'TYPES')",
        whole="U?(SMALLINT|INTEGER|BIGINT)",
        converted="[A-Z]*INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL.*|BOOLEAN|DATE|TIMESTAMP.*",
        float32="FLOAT",
        float64="DOUBLE",
        zoned="TIMESTAMP.*(ZONE|TZ).*",
        nested=".*]|(STRUCT|MAP).*",
    ),
    text="CAST({0} AS TEXT)",
    hexadecimal="HEX(IF(TYPEOF({0}) = 'BLOB', CAST(CAST({0} AS TEXT) AS BLOB), ENCODE(CAST({0} AS TEXT))))",
    failure="ERROR({0})",
    integer="CAST({0} AS HUGEINT)",
    quotient="{0} // {1}",
    rows="SELECT UNNEST(STRING_SPLIT({0}, '|')) AS item",
)
_POSTGRES = Dialect(
    "postgres",
    _conditions(
        "TEXT ~ '^(PATTERN)$'",
        "CAST({0} AS TEXT)",
        "CAST({0} AS NUMERIC)",
        # COALESCE gives the type that a domain is based on.
        "PG_TYPEOF(COALESCE({0}, NULL)) = ANY(CAST(ARRAY[TYPES] AS REGTYPE[]))",
        whole="'int2', 'int4', 'int8'",
        converted="'int2', 'int4', 'int8', 'real', 'float8', 'numeric', 'bool', 'date', 'timestamp', 'timestamptz'",
        float32="'real'",
        float64="'float8'",
        zoned="'timestamptz'",
        padded="'bpchar'",
        nested="'int2[]', 'int4[]', 'int8[]', 'float8[]', 'numeric[]', 'text[]', 'varchar[]', 'uuid[]'",
    ),
    text="CAST({0} AS TEXT)",
    hexadecimal="UPPER(ENCODE(CASE WHEN PG_TYPEOF({0}) = CAST('bytea' AS REGTYPE) "
    "THEN CAST(CAST({0} AS TEXT) AS BYTEA) ELSE CONVERT_TO(CAST({0} AS TEXT), 'UTF8') END, 'hex'))",
    failure="CAST({0} || LEFT(CAST({1} AS TEXT), 0) AS INTEGER)",
    integer="CAST({0} AS NUMERIC)",
    quotient="DIV({0}, {1})",
    rows="SELECT UNNEST(STRING_TO_ARRAY({0}, '|')) AS item",
    double="CAST({0} AS DOUBLE PRECISION)",
    max_name_bytes=63,
)
_SPARK = Dialect(
    "spark",
    _conditions(
        "TEXT RLIKE '^(PATTERN)$'",
        "CAST(CAST(CAST({0} AS STRING) AS BINARY) AS STRING)",  # By way of bytes, which have no collation.
        "CAST({0} AS DECIMAL(38, 0))",
        "TYPEOF({0}) RLIKE '^(TYPES)$'",
        whole="[a-z]*int",
        converted="[a-z]*int|float|double|decimal.*|boolean|date|timestamp.*",
        float32="float",
        float64="double",
        zoned="timestamp",
        nested="(array|map|struct)<.*",
    ),
    text="CAST(CAST(CAST({0} AS STRING) AS BINARY) AS STRING)",
    hexadecimal="HEX(CAST(CAST({0} AS STRING) AS BINARY))",
    failure="RAISE_ERROR({0})",
    integer="CAST({0} AS DECIMAL(38, 0))",
    quotient="{0} DIV {1}",
    rows="SELECT EXPLODE(SPLIT(chunk, '[|]')) AS item FROM VALUES {0} AS chunks (chunk)",
    digits="CAST({0} + 0 AS STRING)",
    rows_per_literal=1000,
)
_DATE_GLOB = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_SQLITE = Dialect(
    "sqlite",
    {
        # A comparison with a number converts text only if all of it is a number.
        "number": "TYPEOF({0}) = 'real' OR CAST({0} AS NUMERIC) = TRIM({0})",
        "datetime": f"TRIM({{0}}) GLOB '{_DATE_GLOB}' OR TRIM({{0}}) GLOB '{_DATE_GLOB}[ T][0-9][0-9]:[0-9][0-9]*'",
        "zoned datetime": f"TRIM({{0}}) GLOB '{_DATE_GLOB}[ T]??:??*[-+ZC]*'",
        "identifier": "CAST(CAST({0} AS INTEGER) AS TEXT) = CAST({0} AS TEXT)",
        "converted": "TYPEOF({0}) IN ('integer', 'real')",
        "float64": "TYPEOF({0}) = 'real'",
    },
    text="CAST({0} AS TEXT)",
    hexadecimal="HEX({0})",
    failure="JSON_EXTRACT('0', {0} || SUBSTR(HEX({1}), 1, 0))",
    integer="CAST({0} AS INTEGER)",
    quotient="{0} / {1}",
    rows="""SELECT value AS item FROM JSON_EACH('[["' || REPLACE(REPLACE({0}, ',', '","'), '|', '"],["') || '"]]')""",
    digits="PRINTF('%!.17g', {0} + 0)",
    trim_sign="LTRIM({0}, '+-0')",
    trim_end="RTRIM({0}, '{1}')",
    field="JSON_EXTRACT(item, '$[{0}]')",
    materialized="MATERIALIZED ",
    max_joins=62,
    misreads_short_floats=True,
)
DIALECTS = {
    "duckdb": _DUCKDB,
    "postgres": _POSTGRES,
    "spark": _SPARK,
    "sqlite": _SQLITE,
    "postgresql": _POSTGRES,
    "databricks": _SPARK,
}
