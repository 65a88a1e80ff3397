"""Turn each input into a plain file on disk, and tell its format.

Pipes are saved, and archives unpacked, to a scratch folder, because the readers go through a file more than once.
Binary formats are known by their first bytes, and text by its name.
"""

import lzma
import re
import shutil
import sys
import tempfile
import zipfile
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath
from typing import IO
from urllib.parse import unquote

import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.io.files.faults import explained
from aliaskit.io.files.paths import STANDARD_INPUT, is_hidden

# Binary formats say what they are in their first bytes, whatever the file is called.
_ZIP = rb"PK(\x03\x04|\x05\x06)"
_COMPRESSED: dict[bytes, Callable[[str], IO[bytes]]] = {
    rb"\x1f\x8b": partial(pa.input_stream, compression="gzip"),
    rb"\x28\xb5\x2f\xfd": partial(pa.input_stream, compression="zstd"),
    rb"BZh[1-9](1AY&SY|\x17rE8P)": partial(pa.input_stream, compression="bz2"),
    rb"\xfd7zXZ\x00": lzma.LZMAFile,
}
_COLUMNAR = {rb"PAR1[\x00-\x1f]": "parquet", rb"ARROW1\x00": "arrow", rb"\xff\xff\xff\xff": "arrow-stream"}
_JSON = rb'(\xef\xbb\xbf)?\s*(\[\s*)?\{\s*["}]'

_PACKED_SUFFIXES = (".gz", ".gzip", ".zst", ".zstd", ".bz2", ".xz")
_TEXT_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".json": "json", ".jsonl": "json", ".ndjson": "json", ".vw": "vw"}
_COLUMNAR_SUFFIXES = {".parquet": "parquet", ".pq": "parquet", ".arrow": "arrow", ".feather": "arrow"}
_OTHER_SUFFIXES = (".xlsx", ".xls", ".ods", ".pkl", ".pickle", ".orc", ".avro", ".tar", ".tgz", ".7z", ".rar")


@dataclass(frozen=True)
class InputFile:
    """One of the files that hold a table's rows, each of which is called a part of that table."""

    name: Path  # As the user knows it.
    path: Path  # Where its plain bytes are.
    format: str
    has_utf16_mark: bool  # As Excel's Unicode text has.

    @property
    def shown(self) -> str:
        return shown(self.name)

    @property
    def suffix(self) -> str:
        return _suffix(self.name)

    @property
    def partitions(self) -> dict[str, str | None]:
        """The columns that folders such as `day=3` stand for."""
        found: dict[str, str | None] = {}
        for folder in self.name.absolute().parent.parts:
            key, is_partition, value = folder.partition("=")
            if is_partition:
                found[unquote(key)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        return found

    def discard(self) -> None:
        """Free the room that an unpacked copy takes."""
        if self.path != self.name:
            self.path.unlink()


def shown(name: Path) -> str:
    return "Standard input" if name == STANDARD_INPUT else quoted(str(name))


def parts_of(name: Path, scratch: Path, text_format: str | None) -> Iterator[InputFile]:
    """One part, or several for a zip archive, or none for an empty file. Each is unpacked when its turn comes."""
    with explained(shown(name), "a packed file"):
        if name == STANDARD_INPUT:
            path = _saved(sys.stdin.buffer, scratch)
        elif name.is_file():
            path = name
        else:  # A pipe can be read only once.
            with name.open("rb") as pipe:
                path = _saved(pipe, scratch)
        yield from _unpacked(name, path, scratch, text_format)


def _unpacked(name: Path, path: Path, scratch: Path, text_format: str | None) -> Iterator[InputFile]:
    if _suffix(name) in _OTHER_SUFFIXES:
        raise InputError(f"{shown(name)} is not a kind that is read. Save it as CSV, JSON Lines or Parquet.")
    with path.open("rb") as file:
        start = file.read(4096)
    for signature, decompressing in _COMPRESSED.items():
        if re.match(signature, start):  # DuckDB could read some of these, but it misses a cut in them.
            with decompressing(str(path)) as stream:
                plain = _saved(stream, scratch)
            yield from _unpacked(name, plain, scratch, text_format)
            return
    if re.match(_ZIP, start):
        with zipfile.ZipFile(path) as archive:
            for member in sorted(archive.namelist()):
                if not is_hidden(PurePath(member)):
                    with archive.open(member) as stream:
                        plain = _saved(stream, scratch)
                    yield from _unpacked(name / member, plain, scratch, text_format)
    elif start.strip() or len(start) < path.stat().st_size:
        yield InputFile(name, path, _format(name, start, text_format), start.startswith((BOM_UTF16_LE, BOM_UTF16_BE)))


def _format(name: Path, start: bytes, text_format: str | None) -> str:
    for signature, found in _COLUMNAR.items():
        if re.match(signature, start):
            return found
    by_suffix = (_TEXT_SUFFIXES | _COLUMNAR_SUFFIXES).get(_suffix(name))
    return text_format or by_suffix or ("json" if re.match(_JSON, start) else "csv")


def _suffix(name: Path) -> str:
    suffixes = [suffix for suffix in map(str.lower, name.suffixes) if suffix not in _PACKED_SUFFIXES]
    return suffixes[-1] if suffixes else ""


def _saved(stream: IO[bytes], scratch: Path) -> Path:
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as copy:
        shutil.copyfileobj(stream, copy, 2**20)
    return Path(copy.name)
