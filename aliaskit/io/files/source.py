"""What the readers of each kind of file share: decoding, quoting for SQL, and errors that name the cause."""

import codecs
import glob
import io
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.wording import printable, quoted

_COMPRESSION = {".gz": "gzip", ".gzip": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_LINES_SEARCHED = 200


@dataclass(frozen=True)
class Dialect:
    """What the user says of their files."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    quotes: bool = True

    @property
    def codec(self) -> str:
        try:
            name = codecs.lookup(self.encoding).name
        except LookupError:
            raise InputError(f"Unknown --encoding {quoted(self.encoding)}. Try cp1252, latin-1 or utf-16.") from None
        return "utf-8-sig" if name == "utf-8" else name


@dataclass
class Source:
    """A reader sets `relation`, which has the wanted columns under the names that the user typed."""

    connection: Any
    names: list[str]
    dialect: Dialect
    scratch: Path
    relation: Any = None
    has_semicolons: bool = False
    notes: list[str] = field(default_factory=list)

    @staticmethod
    def kind(path: Path) -> str:
        suffixes = [suffix for suffix in map(str.lower, path.suffixes) if suffix not in _COMPRESSION]
        return suffixes[-1] if suffixes else ""

    def query(self, sql: str, arguments: Any = ()) -> list[Any]:
        return list(self.connection.execute(sql, arguments).fetchall())

    def select(self, expressions: Sequence[str], rest: str) -> None:
        named = (f"{value} AS {identifier(name)}" for value, name in zip(expressions, self.names, strict=True))
        self.relation = self.connection.sql(f"SELECT {', '.join(named)} {rest}")

    def _open_text(self, path: Path) -> io.TextIOWrapper:
        return io.TextIOWrapper(_open_bytes(path), self.dialect.codec)

    def first_lines(self, path: Path) -> list[str]:
        with self._open_text(path) as text:
            lines = list(islice(text, _LINES_SEARCHED))
        if any(line.count("\0") > len(line) / 4 for line in lines):  # As in UTF-16.
            raise UnicodeError
        if not any(map(str.strip, lines)):
            raise InputError(f"{quoted(str(path))} is empty.")
        return lines

    def load_text(self, path: Path, load: Callable[[str], object], n_lines_above: int = 0) -> None:
        """Call `load` with the SQL for a path that DuckDB can read.

        That is the file itself if it is regular. DuckDB misses a cut in a compressed file, so those are unpacked. It
        stops at stray lines, so others are copied as tidy UTF-8, with the lines above the data blanked but counted.
        """
        plain = self.scratch / "plain.txt"
        if n_lines_above <= 1 and self.dialect.codec == "utf-8-sig":
            if is_compressed := path.suffix.lower() in _COMPRESSION:
                with _open_bytes(path) as packed, plain.open("wb") as unpacked:
                    shutil.copyfileobj(packed, unpacked, 2**20)
            with suppress(duckdb.InvalidInputException, duckdb.ConversionException):
                load(path_literal(plain if is_compressed else path))
                return
        with self._open_text(path) as text, plain.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines("\n" for _ in islice(text, n_lines_above))
            while chunk := text.read(2**22) + text.readline():
                # Looking for one character is many times quicker than for two, and that than the pattern.
                may_have_blanks = any(space in chunk and f"{space}\n" in chunk for space in " \t")
                copy.write(re.sub(r"(?m)^[ \t]+$", "", chunk) if may_have_blanks else chunk)
        load(path_literal(plain))


def _open_bytes(path: Path) -> Any:
    return pa.input_stream(str(path), _COMPRESSION.get(path.suffix.lower()))


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def path_literal(path: Path) -> str:
    """DuckDB reads every path as a glob."""
    return "'" + glob.escape(str(path.absolute())).replace("'", "''") + "'"


@contextmanager
def explained(path: Path | None, dialect: Dialect) -> Iterator[None]:
    where = quoted(str(path)) if path else "The input"
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{where} is not {dialect.encoding} text. Name its encoding with --encoding, such as cp1252 or utf-16."
        ) from None
    except (duckdb.Error, OSError, pa.ArrowException) as error:
        # DuckDB goes on to suggest its own options, which users cannot set here.
        cause = re.split("Possible|\n\n|Try ", re.sub(r'^.*? Error: | in file "[^"]*"', "", str(error)))[0]
        hint = " If quotation marks are plain text in this file, pass --no-quotes." * ("quote" in cause)
        raise InputError(f"{where} cannot be read: {printable(' '.join(cause.split()), 400)}{hint}") from None
