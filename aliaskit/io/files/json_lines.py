"""Load JSON Lines, and JSON arrays of records, into DuckDB.

Values keep their types, so that each scheme spells them as its tool does. A column gets the first type that holds all
of its values exactly, and is text if none does.
"""

from collections.abc import Iterable
from functools import partial

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.io.engines import literal
from aliaskit.io.files.faults import explained
from aliaskit.io.files.parts import InputFile
from aliaskit.io.files.source import LONGEST_LINE, Source, no_column

_RECORD = "CASE WHEN json::VARCHAR ^@ '{' THEN json ELSE error('a line is other than a JSON object') END"

# DuckDB would read an integer of over 64 bits as a float, so types are decided here, from each value's own text.
_MACROS = r"""
CREATE MACRO json_kind(raw) AS CASE
    WHEN raw ^@ '"' THEN 'text'
    WHEN raw IN ('true', 'false') THEN 'boolean'
    WHEN raw ^@ '[' OR raw ^@ '{' THEN 'nested'
    WHEN raw IS NULL OR lower(raw) IN ('null', 'nan', '-nan') THEN NULL
    WHEN strlen(raw) < 16 AND NOT regexp_matches(raw, '[^-0-9]') THEN 'short integer'
    WHEN regexp_matches(raw, '[^-0-9]') THEN 'float'
    WHEN try_cast(raw AS BIGINT) IS NOT NULL THEN 'long integer'
    WHEN strlen(raw) <= 38 THEN 'wide integer'
    ELSE 'huge integer' END;
CREATE MACRO float_level(x) AS if(isfinite(x) AND x = trunc(x), printf('%.0f', x + 0), x::VARCHAR);
CREATE MACRO json_level(value) AS CASE json_kind(value::VARCHAR)
    WHEN 'text' THEN value ->> '$'
    WHEN 'boolean' THEN if(value::VARCHAR = 'true', 'True', 'False')
    WHEN 'float' THEN float_level(value::VARCHAR::DOUBLE)
    ELSE if(json_kind(value::VARCHAR) IS NULL, NULL, value::VARCHAR) END;
CREATE MACRO json_items(value) AS CASE
    WHEN value::VARCHAR ^@ '[' THEN json_extract(value, '$[*]')
    WHEN json_kind(value::VARCHAR) IS NOT NULL THEN [value] END;
"""
# The first type that holds every kind of value in a column exactly. Any other mixture is spelled as text.
_TYPES = {
    "BOOLEAN": {"boolean"},
    "BIGINT": {"short integer", "long integer"},
    "DECIMAL(38)": {"short integer", "long integer", "wide integer"},
    "DOUBLE": {"short integer", "float"},
}


def read_json(source: Source, parts: Iterable[InputFile]) -> str:
    source.query(_MACROS)
    source.query(f"CREATE TABLE rows ({' JSON, '.join(source.cells)} JSON)")
    keys: set[str] = set()
    for part in parts:
        with explained(part.shown, "JSON with an object for each row", source.dialect.encoding):
            source.load_text(part, partial(_insert, source, part, keys))
        part.discard()
    for name in source.names:
        if keys and name not in source.found and name not in source.optional:
            raise no_column("The input", name, sorted(keys))
    typed = [f"{_typed(source, cell, name)} AS {cell}" for cell, name in zip(source.cells, source.names, strict=True)]
    return f"SELECT {', '.join(typed)} FROM rows"


def _insert(source: Source, part: InputFile, all_keys: set[str], path: str, _is_last_try: bool) -> None:
    layout = "newline_delimited" if part.suffix in (".jsonl", ".ndjson") else "auto"
    objects = f"""read_json_objects({path}, format = '{layout}', hive_partitioning = false,
        compression = 'uncompressed', maximum_object_size = {LONGEST_LINE})"""
    for rows in (f"(FROM {objects} LIMIT 1000)", objects):
        keys = sorted(key for (key,) in source.query(f"SELECT DISTINCT unnest(json_keys({_RECORD})) FROM {rows}"))
        if set(source.names) <= set(keys):  # No key further down could be a better match.
            break
    all_keys.update(keys)
    # Writers leave out a key whose value is null, so one file of several may never mention it.
    pointers = [literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys]
    chosen = source.choose(part, keys, pointers, may_lack=True)
    wanted = [value for value in chosen if value in pointers]
    cells = [f"cells[{wanted.index(value) + 1}]" if value in wanted else f"to_json({value})" for value in chosen]
    extracted = f"SELECT json_extract({_RECORD}, [{', '.join(wanted)}]::VARCHAR[]) AS cells FROM {objects}"
    source.query(f"INSERT INTO rows SELECT {', '.join(cells)} FROM ({extracted})")


def _typed(source: Source, cell: str, name: str) -> str:
    """The SQL for a column of JSON values as one type, or as lists of one type."""
    kinds = _kinds(source, cell)
    if "nested" not in kinds:
        return _converted(cell, kinds)
    kinds = _kinds(source, f"unnest(json_items({cell}))")
    if "nested" in kinds:
        raise InputError(
            f"{quoted(name)} holds objects, or lists of lists. Save one record a line, with a value or a list of "
            "values in each field."
        )
    return f"list_transform(json_items({cell}), lambda item: {_converted('item', kinds)})"


def _kinds(source: Source, values: str) -> set[str]:
    found = source.query(f"SELECT DISTINCT json_kind(value::VARCHAR) FROM (SELECT {values} AS value FROM rows)")
    return {kind for (kind,) in found if kind}


def _converted(value: str, kinds: set[str]) -> str:
    for target, held in _TYPES.items():
        if kinds and kinds <= held:
            return f"try_cast({value}::VARCHAR AS {target})"
    return f"json_level({value})"
