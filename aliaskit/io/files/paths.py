"""Find the files that hold rows, from the paths, folders and globs that users type.

Writers such as Spark leave markers and unfinished work beside their rows, and those are passed over.
"""

import glob
import os
from collections.abc import Sequence
from pathlib import Path, PurePath

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted

STANDARD_INPUT = Path("-")
_TABLE_LOGS = {"Delta Lake": "_delta_log", "Hudi": ".hoodie", "Iceberg": "metadata/*.metadata.json"}


def expand(patterns: Sequence[str]) -> list[Path]:
    """Each file once, in the order given, and by name within a folder or glob."""
    paths: dict[Path, Path] = {}
    for pattern in patterns:
        files = [file for match in _matches(pattern) for file in _files_in(match)]
        if not files:
            raise InputError(f"No file matches {quoted(pattern)}. Check the path.")
        paths |= {path.resolve(): path for path in files}
    # A glob such as out/* also brings in _SUCCESS and _metadata.
    unmarked = [path for path in paths.values() if path.suffix or not path.name.startswith("_")]
    return unmarked or list(paths.values())


def is_hidden(inside: PurePath) -> bool:
    """Whether a path within a folder or archive is a writer's marker, checksum or unfinished work."""
    return any(name.startswith(("_", ".")) and "=" not in name for name in inside.parts)


def _matches(pattern: str) -> list[Path]:
    pattern = os.path.expanduser(pattern)  # noqa: PTH111
    if Path(pattern) == STANDARD_INPUT or os.path.exists(pattern):  # noqa: PTH110
        return [Path(pattern)]
    return [Path(name) for name in sorted(glob.glob(pattern, recursive=True))]  # noqa: PTH207


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    for table_format, log in _TABLE_LOGS.items():
        if any(path.glob(log)):
            raise InputError(
                f"{quoted(str(path))} is a table in {table_format}'s format, whose files also hold deleted rows. "
                "Export its current rows as Parquet."
            )
    files = []
    for folder, inner, names in os.walk(path, onerror=_refuse_folder, followlinks=True):
        inner[:] = [name for name in inner if not is_hidden(PurePath(name))]
        files += [Path(folder, name) for name in names if not is_hidden(PurePath(name))]
    return sorted(files)


def _refuse_folder(error: OSError) -> None:
    raise InputError(f"The folder {quoted(error.filename)} cannot be read: {error.strerror}.")
