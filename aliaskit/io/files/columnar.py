"""Scan Parquet and Arrow files with DuckDB, as one table.

Values keep their types, so that each scheme spells them as its tool does. Parquet is read in place. Arrow files, and
columns whose type DuckDB would change, are first copied to Parquet.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from aliaskit.base.errors import InputError
from aliaskit.base.wording import listing, quoted
from aliaskit.data.spelling import PYTHON, TEXT
from aliaskit.io.files.faults import explained
from aliaskit.io.files.parts import InputFile
from aliaskit.io.files.source import Source, path_literal


@dataclass(frozen=True)
class _File:
    """A Parquet file, and how to read it."""

    path: Path
    header: tuple[str, ...]
    values: tuple[str, ...]  # The SQL for each wanted column.
    types: tuple[pa.DataType | None, ...]  # Of those columns; None for one that is not in the file.

    @classmethod
    def of(cls, path: Path, fields: dict[str, pa.Field], values: list[str]) -> "_File":
        types = tuple(fields[value].type if value in fields else None for value in values)
        # DuckDB may give a column of nothing but nulls any type.
        values = ["NULL" if kind == pa.null() else value for value, kind in zip(values, types, strict=True)]
        return cls(path, tuple(field.name for field in fields.values()), tuple(values), types)


def read_columnar(source: Source, parts: Iterable[InputFile]) -> str:
    files = []
    for number, part in enumerate(parts):
        with explained(part.shown, "Parquet" if part.format == "parquet" else "Arrow"):
            files.append(_prepared(source, part, source.scratch / f"{number}.parquet"))
    rows = _union([_scan(source, list(run)) for _, run in groupby(files, lambda file: (file.header, file.types))])
    _check_types(source, {file.types: file for file in files}.values(), rows)
    return rows


def column_names(part: InputFile) -> list[str]:
    with explained(part.shown, "Parquet or Arrow"), pa.OSFile(str(part.path)) as file:
        return list(_schema(file, part).names)


def _scan(source: Source, files: list[_File]) -> str:
    """Of files with one layout. Columns go by position, since DuckDB renames those that differ only in case."""
    cells = []
    for cell, values in zip(source.cells, zip(*(file.values for file in files), strict=True), strict=True):
        is_from_path = len(set(values)) > 1
        value = f"[{', '.join(values)}][file_index::BIGINT + 1]" if is_from_path else values[0]
        cells.append(f"{value} AS {cell}")
    paths = ", ".join(path_literal(file.path) for file in files)
    fields = ", ".join(f"f{at}" for at in range(len(files[0].header)))
    return f"SELECT {', '.join(cells)} FROM read_parquet([{paths}], hive_partitioning = false) AS file({fields})"


def _prepared(source: Source, part: InputFile, copy: Path) -> _File:
    """Parquet is read in place. Arrow files, and types that DuckDB would change, are first rewritten to `copy`."""
    with pa.OSFile(str(part.path)) as file:
        schema = _schema(file, part)
        fields = {f"f{at}": field for at, field in enumerate(schema)}
        values = source.choose(part, schema.names, list(fields))
        # The first column is there to count the rows, in case all that is wanted comes from the path.
        kept = {name: field for name, field in fields.items() if name in values} or dict(list(fields.items())[:1])
        if part.format == "parquet" and not any(_is_changed_by_duckdb(field.type) for field in kept.values()):
            return _File.of(part.path, fields, values)
        renamed = {name: f"f{at}" for at, name in enumerate(kept)}
        plain = pa.schema((renamed[name], _carried(field.type)) for name, field in kept.items())
        names = [field.name for field in kept.values()]
        batches = (
            pa.record_batch([_spelled(name, batch[name]) for name in names], plain)
            for batch in _batches(file, part, names)
        )
        source.connection.from_arrow(pa.RecordBatchReader.from_batches(plain, batches)).write_parquet(str(copy))
    return _File.of(copy, {field.name: field for field in plain}, [renamed.get(value, value) for value in values])


def _schema(file: pa.NativeFile, part: InputFile) -> pa.Schema:
    if part.format == "parquet":
        return parquet.read_schema(file)
    return (pa.ipc.open_file if part.format == "arrow" else pa.ipc.open_stream)(file).schema


def _batches(file: pa.NativeFile, part: InputFile, names: list[str]) -> Iterator[pa.RecordBatch]:
    file.seek(0)
    if part.format == "parquet":
        yield from parquet.ParquetFile(file).iter_batches(columns=names)
    elif part.format == "arrow":
        reader = pa.ipc.open_file(file)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from pa.ipc.open_stream(file)


def _leaf(kind: pa.DataType) -> pa.DataType:
    """The type of a list's items, or of a dictionary's values."""
    return _leaf(kind.value_type) if hasattr(kind, "value_type") else kind


def _is_changed_by_duckdb(kind: pa.DataType) -> bool:
    """It reads wide decimals as floats, durations as integers, and zoned times to the microsecond."""
    kind = _leaf(kind)
    is_fine_time = pa.types.is_timestamp(kind) and kind.unit == "ns" and kind.tz is not None
    is_time = pa.types.is_duration(kind) or pa.types.is_time(kind) or is_fine_time
    return bool(is_time or pa.types.is_decimal256(kind) or pa.types.is_float16(kind))


def _carried(kind: pa.DataType) -> pa.DataType:
    if not _is_changed_by_duckdb(kind):
        return kind
    return pa.large_list(TEXT) if pa.types.is_nested(kind) else TEXT


def _spelled(name: str, column: pa.Array) -> pa.Array:
    """The column in the type that `_carried` gives."""
    if not _is_changed_by_duckdb(column.type):
        return column
    if pa.types.is_nested(column.type):
        lists = column.cast(pa.large_list(column.type.value_type))
        return pa.LargeListArray.from_arrays(lists.offsets, _spelled(name, lists.values), mask=lists.is_null())
    return PYTHON.spell(name, column)[0]


def _union(queries: list[str]) -> str:
    """In halves, since DuckDB limits the depth of a query."""
    if len(queries) == 1:
        return queries[0]
    half = len(queries) // 2
    return f"({_union(queries[:half])}) UNION ALL ({_union(queries[half:])})"


def _check_types(source: Source, examples: Iterable[_File], rows: str) -> None:
    """Refuse files that store a column in types that cannot be joined without changing a level."""
    read_as = {file.types: source.connection.sql(_scan(source, [file])).types for file in examples}
    for at, (name, cell) in enumerate(zip(source.names, source.cells, strict=True)):
        present = [types[at] for stored, types in read_as.items() if _leaf(stored[at]) != pa.null()]
        kinds = {re.sub(r"^u?[a-z]+int\b|^u?integer", "integer", str(kind).lower()) for kind in present}
        # A missing value turns pandas' integers into floats, which is harmless while floats hold every digit.
        too_long = f"SELECT 1 FROM ({rows}) WHERE abs({cell}) BETWEEN 2 ** 53 AND 1e20 LIMIT 1"
        if len(kinds) > 1 and (kinds != {"integer", "double"} or source.query(too_long)):
            raise InputError(f"The files store {quoted(name)} as {listing(sorted(kinds))}. Save it as one type.")
