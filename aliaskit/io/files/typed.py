"""Parquet and JSON Lines files, whose values keep their types, so that each scheme spells them as its tool would."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from pyarrow import parquet

from aliaskit.base.errors import InputError
from aliaskit.base.progress import tracked
from aliaskit.base.wording import listing, quoted
from aliaskit.io.files.headers import match_names
from aliaskit.io.files.source import Source, explained, identifier, path_literal


def _scan(paths: Sequence[Path]) -> str:
    return (
        f"FROM read_parquet([{', '.join(map(path_literal, paths))}], union_by_name = true, hive_types_autocast = false)"
    )


def read_parquet(source: Source, paths: Sequence[Path]) -> None:
    layouts = []
    for path in paths:
        with explained(path, source.dialect):
            found = source.query(f"DESCRIBE {_scan([path])}")
            # DuckDB renames columns that differ only in case, and adds those of partition folders.
            header = parquet.read_schema(path).names
        header += [name for name, *_ in found[len(header) :]]
        layouts.append([found[at][:2] for at in match_names(source.names, header, path)])
    for name, versions in zip(source.names, zip(*layouts, strict=True), strict=True):
        if len({spelling.casefold() for spelling, _ in versions}) > 1:
            raise InputError(f"The Parquet files spell {quoted(name)} differently. Rename it to match.")
        kinds = {"integer" if "INT" in kind else kind.lower() for _, kind in versions} - {'"null"'}
        # A gap turns a pandas integer column into floats, which is harmless while floats hold every digit.
        too_long = f"SELECT 1 {_scan(paths)} WHERE abs({identifier(versions[0][0])}) BETWEEN 2 ** 53 AND 1e20 LIMIT 1"
        is_exact = kinds == {"integer", "double"} and not source.query(too_long)
        if len(kinds) > 1 and not is_exact:
            raise InputError(
                f"The Parquet files store {quoted(name)} as {listing(sorted(kinds))}. Save it as one type."
            )
    source.select([identifier(spelling) for spelling, _ in layouts[0]], _scan(paths))


def read_json(source: Source, paths: Sequence[Path]) -> None:
    cells = [f"c{at}" for at in range(len(source.names))]
    source.query(f"CREATE TABLE rows ({' JSON, '.join(cells)} JSON)")
    for path in tracked(paths, len(paths), "Reading"):
        with explained(path, source.dialect):
            source.first_lines(path)
            source.load_text(path, partial(_insert_json, source, path))
    source.select([_typed(source, cell, name) for cell, name in zip(cells, source.names, strict=True)], "FROM rows")


def _insert_json(source: Source, path: Path, readable: str) -> None:
    layout = "auto" if source.kind(path) == ".json" else "newline_delimited"
    objects = f"read_json_objects({readable}, format = '{layout}', hive_partitioning = false)"
    record = "CASE WHEN json::VARCHAR ^@ '{' THEN json ELSE error('a line is other than a JSON object') END"
    for rows in (f"(FROM {objects} LIMIT 1000)", objects):
        found = source.query(f"SELECT DISTINCT json_keys({record}) FROM {rows}")
        keys = sorted({key for (listed,) in found for key in listed})
        if set(source.names) <= set(keys):  # No key further down could be a better match.
            break
    pointers = ["/" + keys[at].replace("~", "~0").replace("/", "~1") for at in match_names(source.names, keys, path)]
    cells = ", ".join(f"cells[{at + 1}]" for at in range(len(pointers)))
    source.query(
        f"INSERT INTO rows SELECT {cells} FROM (SELECT json_extract({record}, ?) AS cells FROM {objects})", [pointers]
    )


def _typed(source: Source, cell: str, name: str) -> str:
    """The SQL for a column of JSON values as one type. A mixture, or digits that a type would lose, is text."""
    text, is_string = f"({cell} ->> '$')", f"nullif({cell}::VARCHAR, 'null') ^@ '\"'"
    if not source.query(f"SELECT 1 FROM rows WHERE NOT {is_string} LIMIT 1"):  # Far quicker than parsing each value.
        return text
    longest = dict(source.query(f"SELECT json_type({cell}), max(strlen({cell}::VARCHAR)) FROM rows GROUP BY ALL"))
    kinds = set(longest) - {None, "NULL"}
    if kinds & {"OBJECT", "ARRAY"}:
        raise InputError(
            f"{quoted(name)} holds lists or objects. Save one record a line, with one value in each field."
        )
    integers = {"BIGINT", "UBIGINT"}
    n_digits = max((longest[kind] for kind in kinds & integers), default=0)
    for target, allowed, most in (
        ("BOOLEAN", {"BOOLEAN"}, 0),
        ("BIGINT", integers, 18),
        ("DOUBLE", {"DOUBLE", *integers}, 15),
    ):
        if kinds and kinds <= allowed and n_digits <= most:
            return f"{text}::{target}"
    return f"if(json_type({cell}) = 'DOUBLE', regexp_replace({text}, '\\.0$', ''), {text})"
