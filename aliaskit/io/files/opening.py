"""Open files of one format as one table of the wanted columns.

Each format's reader loads or scans its files with DuckDB, which spills to disk, so they may be larger than memory.
Features stay as they were written, since their spelling decides their hash. Other columns are converted to numbers.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import duckdb
import pandas as pd

from aliaskit.base.errors import InputError
from aliaskit.base.memory import machine_memory
from aliaskit.base.progress import tracked
from aliaskit.base.threads import n_threads
from aliaskit.base.types import Frame
from aliaskit.base.wording import listing, quoted
from aliaskit.io.date_columns import find_date_column
from aliaskit.io.engines import literal
from aliaskit.io.files.columnar import column_names, read_columnar
from aliaskit.io.files.delimited import read_delimited
from aliaskit.io.files.faults import explained
from aliaskit.io.files.headers import find_layout
from aliaskit.io.files.json_lines import read_json
from aliaskit.io.files.numbers import as_numbers
from aliaskit.io.files.parts import InputFile, parts_of, shown
from aliaskit.io.files.source import Dialect, Source, identifier, path_literal
from aliaskit.io.files.vw import read_examples
from aliaskit.io.frames import Table

_READERS: dict[str, Callable[[Source, Iterable[InputFile]], str]] = {
    "csv": read_delimited,
    "json": read_json,
    "parquet": read_columnar,
    "arrow": read_columnar,
    "arrow-stream": read_columnar,
}
_LEAST_MEMORY = 2**30
_MOST_HELD = 0.5  # Text that is a larger share of DuckDB's memory is likely to spill.
_MEMORY_PER_THREAD = 2**28  # Each holds buffers of several times the longest line, which cannot spill.


@contextmanager
def open_files(
    paths: Sequence[Path],
    scratch: Path,
    dialect: Dialect,
    labels: Sequence[str] | None,
    numbers: Mapping[str, str],
    optional: Collection[str] = (),
    all_columns: bool = False,
    notes_dates: bool = False,
) -> Iterator[tuple[Frame, list[str]]]:
    """The wanted columns under the names that the user typed, and notes on how they were read.

    `labels` stay as they are. `numbers` are read as numbers if they hold them, and each has a remedy to add to the
    error if it holds a mixture. The files may lack those in `optional`. With `all_columns`, every other column of the
    first file is read as `numbers` are. With `notes_dates`, a note names a column that could be the time.

    The result is a lazy relation, which spills to the empty folder `scratch`. Vowpal Wabbit's examples are a pandas
    frame instead, and for them `labels` may be None, for every namespace.
    """
    names = list(dict.fromkeys([*(labels or ()), *numbers]))
    where = shown(paths[0]) if len(paths) == 1 else "The input"
    files = tracked(paths, len(paths), "Reading")
    parts = chain.from_iterable(parts_of(path, scratch, dialect.format) for path in files)
    first = next(parts, None)
    if first is None:
        raise InputError(f"{where} is empty.")
    if first.format == "vw" or labels is None:
        yield read_examples(chain([first], parts), None if labels is None else names, optional), []
        return
    text_bytes = first.path.stat().st_size * len(paths) if first.format == "csv" else 0
    with _connect(scratch, text_bytes) as connection, explained(where, "a table", errors=(duckdb.Error,)):
        if all_columns:
            names = list(dict.fromkeys([*_header(first, names, dialect, connection), *names]))
            numbers = dict.fromkeys(names, "") | dict(numbers)
        if len({name.casefold() for name in names}) < len(names):
            raise InputError(
                f"Two of the columns {listing([*map(quoted, names)], 12)} differ only in case. Rename one."
            )
        source = Source(connection, names, optional, dialect, scratch)
        if notes_dates and (dates := _date_column(first, source)):
            source.notes.append(
                f"Shuffled rows are scored. If the model will predict later rows, pass --time {quoted(dates)}."
            )
        rows = _READERS[first.format](source, _of_one_kind(first, parts))
        if not source.found:
            raise InputError(f"{where} is empty.")
        yield _named(source, rows, labels, numbers), list(dict.fromkeys(source.notes))


def _header(
    part: InputFile, wanted: Sequence[str], dialect: Dialect, connection: duckdb.DuckDBPyConnection
) -> list[str]:
    """The names of a file's columns. One without a name, such as R's row names, is left out."""
    if part.format == "csv":
        layout = find_layout(part, wanted, dialect)
        return [name for name in layout.names if name] if layout else []
    if part.format == "json":
        return connection.sql(f"FROM read_json({path_literal(part.path)}, compression = 'uncompressed')").columns
    return column_names(part)


def _date_column(part: InputFile, source: Source) -> str | None:
    """From the first rows alone, so that a column which was not asked for can never stop a command."""
    path = path_literal(part.path)
    scan = {"parquet": f"read_parquet({path})", "json": f"read_json({path}, compression = 'uncompressed')"}
    if part.format == "csv" and (layout := find_layout(part, source.names, source.dialect)):
        return find_date_column(Table(pd.DataFrame(layout.first_rows, columns=layout.names)), source.names)
    with suppress(duckdb.Error):
        if part.format in scan:
            return find_date_column(Table(source.connection.sql(f"FROM {scan[part.format]} LIMIT 20")), source.names)
    return None


def _named(source: Source, rows: str, labels: Sequence[str], numbers: Mapping[str, str]) -> Frame:
    columns = []
    for name, cell, kind in zip(source.names, source.cells, source.connection.sql(rows).types, strict=False):
        value = cell
        if name in labels and kind.id == "varchar":
            _note_floats(source, rows, cell, name)
        elif name not in labels and kind.id == "varchar":
            value = as_numbers(source, rows, cell, name, numbers[name])
        elif name not in labels and kind.id in ("decimal", "float", "double"):
            value = f"nullif({cell}::DOUBLE, 'NaN')"
        if name in source.found:
            columns.append(f"{value} AS {identifier(name)}")
    return source.connection.sql(f"SELECT {', '.join(columns)} FROM ({rows})")


def budget(n_cores: int, machine_memory: float) -> tuple[int, int]:
    """DuckDB's threads and bytes of memory. It gets at most half of the memory, and as many threads as fit in that."""
    memory = min(max(n_cores * _MEMORY_PER_THREAD, _LEAST_MEMORY), int(machine_memory / 2))
    return min(n_cores, max(memory // _MEMORY_PER_THREAD, 1)), memory


def _connect(scratch: Path, text_bytes: int) -> duckdb.DuckDBPyConnection:
    """`text_bytes` is about how much delimited text will be loaded."""
    settings = {"temp_directory": str(scratch / "spill"), "autoinstall_known_extensions": False, "threads": 1}
    connection = duckdb.connect(config=settings)  # type: ignore[arg-type]
    threads, memory = budget(n_threads(), machine_memory())
    connection.execute(f"SET memory_limit = '{memory}B'; SET threads = {threads}; SET enable_progress_bar = false")
    if text_bytes > memory * _MOST_HELD:
        # A table that spills is decompressed by every query. In a database file, each column is a dictionary instead,
        # which is smaller and several times quicker to count. Nothing need be saved, so there are no checkpoints.
        connection.execute(
            f"""ATTACH {literal(str(scratch / "rows.duckdb"))} AS on_disk (STORAGE_VERSION 'latest'); USE on_disk;
            SET force_compression = 'dict_fsst'; SET checkpoint_threshold = '1000 TB';
            PRAGMA disable_checkpoint_on_shutdown"""
        )
    return connection


def _of_one_kind(first: InputFile, others: Iterable[InputFile]) -> Iterator[InputFile]:
    yield first
    for part in others:
        if _READERS.get(part.format) is not _READERS[first.format]:
            raise InputError(
                f"{first.shown} and {part.shown} are in different formats. Pass files of one format, with a glob "
                'such as "folder/*.parquet".'
            )
        yield part


def _note_floats(source: Source, rows: str, cell: str, name: str) -> None:
    """pandas saves an integer column with a missing value as 7.0, and as text that is another key than 7."""
    seen = [level for (level,) in source.query(f"SELECT {cell} FROM ({rows}) LIMIT 200") if level is not None]
    if seen and all(re.fullmatch(r"-?[0-9]+\.0", level) for level in seen):
        source.notes.append(
            f"{quoted(name)} is hashed as written, such as {quoted(seen[0])}. If your pipeline hashes "
            f"{quoted(seen[0][:-2])}, save the column as integers."
        )
