"""What the readers of each file format share: the user's options, the wanted columns, and a DuckDB database.

A name is matched to a file's header exactly, or else regardless of case and stray spaces. Inside the database the
columns are called c0, c1 and so on, whatever their names in the files.
"""

import codecs
import glob
import re
import unicodedata
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.wording import listing, quoted
from aliaskit.io.engines import literal
from aliaskit.io.files.parts import InputFile

LONGEST_LINE = 2**25  # Bytes.
_LONGEST_DELIMITER = 4  # Bytes, which is DuckDB's limit.


@dataclass(frozen=True)
class Dialect:
    """What the user says of their text files."""

    format: str | None = None
    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: str | None = None
    quotes: bool = True
    header: bool | None = None
    columns: tuple[str, ...] = ()
    skip_lines: int | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding)
        except LookupError:
            raise InputError(
                f"Unknown {option('encoding')} {quoted(self.encoding)}. Try cp1252, latin-1 or utf-16."
            ) from None
        if self.delimiter is not None and not _is_delimiter(self.delimiter):
            raise InputError(
                f"{option('delimiter')} must be 'tab', or up to {_LONGEST_DELIMITER} bytes with no quotation mark or "
                f"line break; got {quoted(self.delimiter)}."
            )
        if self.decimal is not None:
            checks.choice(option("decimal"), self.decimal, (".", ","))
        if self.format is not None:
            checks.choice(option("format"), self.format, ("csv", "json", "vw"))
        checks.whole_number("skip_lines", self.n_skipped, 0)

    @property
    def n_skipped(self) -> int:
        return self.skip_lines or 0

    def codec(self, part: InputFile) -> str:
        """Python's name for the encoding of a file. These two drop a byte-order mark."""
        name = "utf-16" if part.has_utf16_mark else codecs.lookup(self.encoding).name
        return "utf-8-sig" if name == "utf-8" else name


@dataclass
class Source:
    """A table being read. A reader returns a query with the cell `c0` for the first name, `c1` for the next..."""

    connection: duckdb.DuckDBPyConnection
    names: list[str]
    optional: Collection[str]  # Names that the files may lack.
    dialect: Dialect
    scratch: Path
    found: set[str] = field(default_factory=set)
    has_semicolons: bool = False
    notes: list[str] = field(default_factory=list)

    @property
    def cells(self) -> list[str]:
        return [f"c{at}" for at in range(len(self.names))]

    def query(self, sql: str, arguments: object = ()) -> list[tuple[Any, ...]]:
        return self.connection.execute(sql, arguments).fetchall()

    def choose(
        self,
        part: InputFile,
        header: Sequence[str],
        values: Sequence[str],
        *,
        may_lack: bool = False,
        hint: str = "",
    ) -> list[str]:
        """The SQL for each wanted column of a part, given that for each name in its header.

        A folder such as `day=3` supplies a column only if the file has none of that name.
        """
        partitions = part.partitions
        chosen = []
        for name in self.names:
            if (at := position(name, header, part)) is not None:
                chosen.append(values[at])
            elif (at := position(name, list(partitions), part)) is not None:
                chosen.append(f"{literal(list(partitions.values())[at])}::VARCHAR")
            elif may_lack or name in self.optional:
                chosen.append("NULL")
                continue
            else:
                raise no_column(part.shown, name, [*header, *partitions], hint)
            self.found.add(name)
        return chosen

    def load_text(
        self, part: InputFile, load: Callable[[str, bool], object], n_lines_above: int = 0, escapes_quotes: bool = False
    ) -> None:
        """Call `load` with the SQL for a path that DuckDB can read, and whether that is the last try.

        DuckDB reads only UTF-8, and stops at mixed line ends, stray lines and R's escaped quotation marks. Such a file
        is copied tidily, with the lines above the rows blanked, so that errors still give the line's number.
        """
        codec = self.dialect.codec(part)
        if n_lines_above <= 1 and codec == "utf-8-sig":
            with suppress(duckdb.InvalidInputException, duckdb.ConversionException):
                load(path_literal(part.path), False)
                return
        tidy = self.scratch / "tidy.txt"
        with part.path.open(encoding=codec) as text, tidy.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines("\n" for _ in islice(text, n_lines_above))
            while chunk := text.read(2**22) + text.readline():
                # Looking for one character is many times quicker than for two, and that than the pattern.
                if any(space in chunk and f"{space}\n" in chunk for space in " \t"):
                    chunk = re.sub(r"(?m)^[ \t]+$", "", chunk)
                copy.write(chunk.replace('\\"', '""') if escapes_quotes else chunk)
        load(path_literal(tidy), True)


def folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def position(name: str, header: Sequence[str], part: InputFile) -> int | None:
    """Where a name stands: spelled exactly, or else in another case or with stray spaces."""
    found = [at for at, title in enumerate(header) if title == name]
    found = found or [at for at, title in enumerate(header) if folded(title) == folded(name)]
    if len(found) > 1:
        twins = listing([quoted(header[at]) for at in found])
        raise InputError(f"{part.shown} has more than one column {quoted(name)}: {twins}. Rename one.")
    return found[0] if found else None


def no_column(where: str, name: str, header: Sequence[str], hint: str = "") -> InputError:
    return InputError(f"{where} has no column {quoted(name)}. {checks.suggestion(name, header)} {hint}".strip())


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def path_literal(path: Path) -> str:
    """DuckDB reads every path as a glob."""
    return literal(glob.escape(str(path.absolute())))


def _is_delimiter(text: str) -> bool:
    return 1 <= len(text.encode()) <= _LONGEST_DELIMITER and not set(text) & set('"\r\n')
