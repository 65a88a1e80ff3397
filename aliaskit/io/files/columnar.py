"""Parquet and Arrow files. Values keep their types, so that each scheme spells them as its tool does."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa
from pyarrow import parquet

from aliaskit.base.errors import InputError
from aliaskit.base.wording import listing, quoted
from aliaskit.data.spelling import PYTHON, TEXT
from aliaskit.io.files.faults import explained
from aliaskit.io.files.parts import Part
from aliaskit.io.files.source import Source, path_literal


@dataclass(frozen=True)
class _Scan:
    """How to read a Parquet file. Files that are read alike share one scan."""

    values: tuple[str, ...]  # The SQL for each wanted column.
    header: tuple[str, ...]
    types: tuple[pa.DataType | None, ...]  # Of the wanted columns; None for one that comes from the path.

    def sql(self, source: Source, paths: Iterable[Path]) -> str:
        """Columns go by position, since DuckDB renames those that differ only in case."""
        cells = ", ".join(f"{value} AS {cell}" for value, cell in zip(self.values, source.cells, strict=True))
        files = ", ".join(map(path_literal, paths))
        fields = ", ".join(f"f{at}" for at in range(len(self.header)))
        return f"SELECT {cells} FROM read_parquet([{files}], hive_partitioning = false) AS file({fields})"


def read_columnar(source: Source, parts: Iterable[Part]) -> str:
    files = []
    for number, part in enumerate(parts):
        with explained(part.shown):
            files.append(_prepared(source, part, source.scratch / f"{number}.parquet"))
    runs = [(scan, scan.sql(source, (path for _, path in run))) for scan, run in groupby(files, lambda file: file[0])]
    rows = _union([sql for _, sql in runs])
    _check_types(source, {scan.types: sql for scan, sql in runs}, rows)
    return rows


def _prepared(source: Source, part: Part, copy: Path) -> tuple[_Scan, Path]:
    """Parquet is read in place. Arrow files, and types that DuckDB would change, are first rewritten to `copy`."""
    with pa.OSFile(str(part.path)) as file:
        schema = _schema(file, part)
        fields = {f"f{at}": field for at, field in enumerate(schema)}
        values = source.choose(part, schema.names, list(fields))
        wanted = [fields[value] for value in dict.fromkeys(values) if value in fields]
        if part.format == "parquet" and not any(_is_changed_by_duckdb(field.type) for field in wanted):
            return _scan(values, fields), part.path
        kept = {name: field for name, field in fields.items() if name in values or name == "f0"}
        plain = pa.schema((name, _carried(field.type)) for name, field in kept.items())
        batches = (_rewritten(batch, kept, plain) for batch in _batches(file, part, [f.name for f in kept.values()]))
        source.connection.from_arrow(pa.RecordBatchReader.from_batches(plain, batches)).write_parquet(str(copy))
    renamed = {name: f"f{at}" for at, name in enumerate(kept)}
    scan = _scan([renamed.get(value, value) for value in values], {renamed[field.name]: field for field in plain})
    return replace(scan, header=tuple(renamed.values())), copy


def _scan(values: list[str], fields: dict[str, pa.Field]) -> _Scan:
    types = tuple(fields[value].type if value in fields else None for value in values)
    # DuckDB may give a column of nothing but nulls any type.
    values = ["NULL" if kind == pa.null() else value for value, kind in zip(values, types, strict=True)]
    return _Scan(tuple(values), tuple(field.name for field in fields.values()), types)


def _schema(file: pa.NativeFile, part: Part) -> pa.Schema:
    if part.format == "parquet":
        return parquet.read_schema(file)
    return (pa.ipc.open_file if part.format == "arrow" else pa.ipc.open_stream)(file).schema


def _batches(file: pa.NativeFile, part: Part, names: list[str]) -> Iterator[pa.RecordBatch]:
    file.seek(0)
    if part.format == "parquet":
        yield from parquet.ParquetFile(file).iter_batches(columns=names)
    elif part.format == "arrow":
        reader = pa.ipc.open_file(file)
        yield from map(reader.get_batch, range(reader.num_record_batches))
    else:
        yield from pa.ipc.open_stream(file)


def _rewritten(batch: pa.RecordBatch, fields: dict[str, pa.Field], schema: pa.Schema) -> pa.RecordBatch:
    return pa.record_batch([_spelled(field.name, batch[field.name]) for field in fields.values()], schema)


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


def _check_types(source: Source, examples: dict[tuple[pa.DataType | None, ...], str], rows: str) -> None:
    """Refuse files that store a column in types that cannot be joined without changing a level."""
    read_as = {stored: source.connection.sql(sql).types for stored, sql in examples.items()}
    for at, (name, cell) in enumerate(zip(source.names, source.cells, strict=True)):
        present = [types[at] for stored, types in read_as.items() if _leaf(stored[at]) != pa.null()]
        kinds = {re.sub(r"^u?[a-z]+int\b|^u?integer", "integer", str(kind).lower()) for kind in present}
        # A gap turns a pandas integer column into floats, which is harmless while floats hold every digit.
        too_long = f"SELECT 1 FROM ({rows}) WHERE abs({cell}) BETWEEN 2 ** 53 AND 1e20 LIMIT 1"
        if len(kinds) > 1 and (kinds != {"integer", "double"} or source.query(too_long)):
            raise InputError(f"The files store {quoted(name)} as {listing(sorted(kinds))}. Save it as one type.")
