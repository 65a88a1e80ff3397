"""From paths and globs to one relation."""

import glob
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb

from aliaskit.base.errors import InputError
from aliaskit.base.threads import n_threads
from aliaskit.base.wording import printable, quoted
from aliaskit.io.files.delimited import read_delimited
from aliaskit.io.files.source import Dialect, Source, explained
from aliaskit.io.files.typed import read_json, read_parquet

_READERS = dict.fromkeys((".jsonl", ".ndjson", ".json"), read_json) | dict.fromkeys((".parquet", ".pq"), read_parquet)
_REFUSED = (".xlsx", ".xls", ".ods", ".zip", ".xz", ".feather", ".pkl")


def expand(patterns: Sequence[str]) -> list[Path]:
    paths: dict[Path, Path] = {}
    for pattern in patterns:
        found = [pattern] if Path(pattern).exists() else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        files = [Path(name) for name in found if Path(name).is_file()]
        if not files:
            hint = "Pass a file, or a glob such as 'folder/*.csv'." if found else "Check the path."
            raise InputError(f"No file matches {quoted(pattern)}. {hint}")
        paths |= {path.resolve(): path for path in files}
    return list(paths.values())


@contextmanager
def open_files(paths: Sequence[Path], names: Sequence[str], dialect: Dialect) -> Iterator[Source]:
    """What does not fit in memory spills to a temporary folder, which goes when the block ends."""
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(f"Two of the columns {printable(str(list(names)))} differ only in case. Rename one.")
    for path in paths:
        if Source.kind(path) in _REFUSED:
            raise InputError(f"{quoted(str(path))} is not a kind that is read. Save it as CSV, JSON Lines or Parquet.")
    read, *others = {_READERS.get(Source.kind(path), read_delimited) for path in paths}
    if others:
        raise InputError("The files are of several kinds. Pass only CSV and TSV, only JSON Lines, or only Parquet.")
    with tempfile.TemporaryDirectory(prefix="aliaskit-") as scratch, duckdb.connect() as connection:
        settings = {"temp_directory": scratch, "memory_limit": "1GB", "threads": n_threads()}
        for name, value in (settings | {"autoinstall_known_extensions": False, "enable_progress_bar": False}).items():
            connection.execute(f"SET {name} = ?", [value])
        source = Source(connection, list(names), dialect, Path(scratch))
        with explained(paths[0] if len(paths) == 1 else None, dialect):
            read(source, paths)
            yield source
