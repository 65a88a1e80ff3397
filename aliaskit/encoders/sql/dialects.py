"""The pieces of SQL that differ between engines.

A query is written without knowing the types of the table's columns. So every piece must be valid for a column of any
type: it casts the value to text, or asks for the name of the type while the query runs.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from aliaskit.data.conversion import MOMENT, NUMBER, ZONED_MOMENT


@dataclass(frozen=True)
class Dialect:
    """In each piece, {0} and {1} stand for its operands."""

    name: str  # As sqlglot knows it.
    tests: Mapping[str, str]  # Conditions on a column, by name. `_tests` lists them.
    text: str
    hexadecimal: str  # Of UTF-8 text or of bytes, in capitals.
    failure: str  # Stops the query with the message {0}. It reads the column {1}, so that no planner runs it early.
    integer: str  # Wide enough for any identifier.
    quotient: str
    rows: str  # A query with a column `item`, from literals that hold many rows each.
    double: str = "CAST({0} AS DOUBLE)"
    digits: str = "CAST({0} + 0 AS TEXT)"  # Of a double. Adding 0 turns -0.0 into 0.0.
    unsigned: str = "TRIM(LEADING '+-0' FROM {0})"
    trim_end: str = "TRIM(TRAILING '{1}' FROM {0})"
    field: str = "SPLIT_PART(item, ',', 1 + {0})"  # Field number {0} of `item`, from 0.
    materialized: str = ""  # Without it, SQLite would search the levels one by one for each row.
    most_joins: int = 1000
    rows_a_literal: int = 2**62  # Spark would unpack a lone literal into its plan, and send that with every task.
    longest_name: int | None = None  # In bytes. PostgreSQL cuts longer names, and it alone heeds their case.
    misreads_short_floats: bool = False  # SQLite needs 19 digits to find the nearest double for certain.

    def test(self, name: str, column: str) -> str:
        return self.tests[name].replace("{0}", column)  # Not by `format`, since patterns have braces of their own.


def _tests(matches: str, text: str, integer: str, has_type: str, **types: str) -> dict[str, str]:
    """For an engine with regular expressions, in which `matches` says whether all of TEXT matches PATTERN.

    `has_type` says whether a column's type is one of TYPES, and `types` gives those for each class: "converted"
    (numbers, booleans, dates and timestamps), "whole", "float32", "float64", "zoned", "padded" (with spaces), "nested".
    """
    written = {"number": NUMBER, "moment": MOMENT, "zoned moment": ZONED_MOMENT, "identifier": "-?[0-9]{1,20}"}
    tests = {name: matches.replace("TEXT", f"TRIM({text})").replace("PATTERN", each) for name, each in written.items()}
    tests |= {name: has_type.replace("TYPES", each) for name, each in types.items()}
    is_in_range = f"{integer.replace('{0}', text)} BETWEEN {-(2**63)} AND {2**64 - 1}"
    identifier = f"CASE WHEN {tests['identifier']} THEN {is_in_range} END"
    # A type is quicker to check than a pattern.
    return tests | {
        "number": f"{tests['whole']} OR {tests['number']}",
        "identifier": f"{tests['whole']} OR {identifier}",
    }


_DUCKDB = Dialect(
    "duckdb",
    _tests(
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
    _tests(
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
    longest_name=63,
)
_SPARK = Dialect(
    "spark",
    _tests(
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
    rows_a_literal=1000,
)
_DATE_GLOB = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_SQLITE = Dialect(
    "sqlite",
    {
        # A comparison with a number converts text only if all of it is a number.
        "number": "TYPEOF({0}) = 'real' OR CAST({0} AS NUMERIC) = TRIM({0})",
        "moment": f"TRIM({{0}}) GLOB '{_DATE_GLOB}' OR TRIM({{0}}) GLOB '{_DATE_GLOB}[ T][0-9][0-9]:[0-9][0-9]*'",
        "zoned moment": f"TRIM({{0}}) GLOB '{_DATE_GLOB}[ T]??:??*[-+ZC]*'",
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
    unsigned="LTRIM({0}, '+-0')",
    trim_end="RTRIM({0}, '{1}')",
    field="JSON_EXTRACT(item, '$[{0}]')",
    materialized="MATERIALIZED ",
    most_joins=62,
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
