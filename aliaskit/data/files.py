"""CSV, TSV, JSON Lines and Parquet files as a DuckDB relation of the wanted columns."""

import codecs
import glob
import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from aliaskit.data.checks import InputError
from aliaskit.data.headers import Header, find_header, match_names
from aliaskit.data.runtime import n_threads, tracked
from aliaskit.data.wording import counted, printable, quoted

_COMPRESSED = (".gz", ".zst", ".bz2")
_JSON = (".jsonl", ".ndjson", ".json")
_PARQUET = (".parquet", ".pq")
_REFUSED = (".xlsx", ".xls", ".ods", ".zip", ".xz", ".feather", ".pkl")
_LINES_SEARCHED = 200


@dataclass
class Source:
    """The wanted columns under the names that the user typed. Those of text files are all text."""

    relation: Any = None
    head: dict[str, list[str | None]] = field(default_factory=dict)  # The first rows of text files.
    delimiters: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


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
def open_files(paths: Sequence[Path], names: Sequence[str], encoding: str, delimiter: str | None) -> Iterator[Source]:
    """What does not fit in memory spills to a temporary folder, which goes when the block ends."""
    if len({name.casefold() for name in names}) < len(names):
        raise InputError(f"Two of the columns {printable(str(list(names)))} differ only in case. Rename one.")
    with tempfile.TemporaryDirectory(prefix="aliaskit-") as scratch:
        settings: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "temp_directory": scratch,
            "memory_limit": "1GB",
        }
        with duckdb.connect(config={**settings, "threads": n_threads()}) as connection:
            connection.execute("SET enable_progress_bar = false")
            reader = _Reader(connection, list(names), encoding, delimiter, Path(scratch))
            with _explained(paths[0] if len(paths) == 1 else None, encoding):
                yield reader.read(paths)


def _format(path: Path) -> str:
    suffixes = [suffix for suffix in map(str.lower, path.suffixes) if suffix not in _COMPRESSED]
    return suffixes[-1] if suffixes else ""


def _identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _literal(path: Path) -> str:
    """DuckDB reads every path as a glob."""
    return glob.escape(str(path.absolute()))


@contextmanager
def _explained(path: Path | None, encoding: str) -> Iterator[None]:
    where = quoted(str(path)) if path else "The input"
    try:
        yield
    except (UnicodeError, duckdb.Error, OSError, pa.ArrowException) as error:
        if isinstance(error, UnicodeError) or any(word in str(error).lower() for word in ("unicode", "utf-8")):
            raise InputError(
                f"{where} is not {encoding} text. Name its encoding with --encoding, such as cp1252 or utf-16."
            ) from None
        # DuckDB goes on to suggest its own options, which users cannot set here.
        cause = str(error).split("Possible")[0].split("\n\n")[0].split("Try ")[0]
        cause = re.sub(r'^.*? Error: | in file "[^"]*"', "", cause)
        raise InputError(f"{where} cannot be read: {printable(' '.join(cause.split()), 400)}") from None


@dataclass
class _Reader:
    connection: Any
    names: list[str]
    encoding: str
    delimiter: str | None
    scratch: Path
    source: Source = field(default_factory=Source)

    def read(self, paths: Sequence[Path]) -> Source:
        is_parquet = [_format(path) in _PARQUET for path in paths]
        if any(is_parquet):
            if not all(is_parquet):
                raise InputError("The files mix Parquet with text. Pass files of one kind.")
            self.source.relation = self._read_parquet(paths)
            return self.source
        columns = ", ".join(f"c{at} VARCHAR" for at in range(len(self.names)))
        self.connection.execute(f"CREATE TABLE rows ({columns}, skipped VARCHAR, is_total BOOLEAN)")
        for path in tracked(paths, len(paths), "Reading"):
            with _explained(path, self.encoding):
                self._load_text(path)
        skipped = "SELECT skipped, count(*) FROM rows WHERE skipped IS NOT NULL GROUP BY ALL ORDER BY ALL"
        self.source.notes += [f"Skipped {counted(n, what)}." for what, n in self.connection.sql(skipped).fetchall()]
        chosen = self._select([f"c{at}" for at in range(len(self.names))])
        self.source.relation = self.connection.sql(f"SELECT {chosen} FROM rows WHERE skipped IS NULL")
        self.source.head = self.source.relation.limit(_LINES_SEARCHED).to_arrow_table().to_pydict()
        return self.source

    def _select(self, columns: Sequence[str]) -> str:
        pairs = zip(columns, self.names, strict=True)
        return ", ".join(f"{_identifier(column)} AS {_identifier(name)}" for column, name in pairs)

    def _read_parquet(self, paths: Sequence[Path]) -> Any:
        spellings = set()
        for path in paths:
            with _explained(path, self.encoding):
                header = self.connection.read_parquet(_literal(path)).columns
            spellings.add(tuple(header[at].casefold() for at in match_names(self.names, header, path)))
            columns = [header[at] for at in match_names(self.names, header, path)]
        if len(spellings) > 1:
            raise InputError("The Parquet files spell the columns' names differently. Rename them to match.")
        whole = self.connection.read_parquet([_literal(path) for path in paths], union_by_name=True)
        return whole.project(self._select(columns))

    def _open_text(self, path: Path) -> io.TextIOWrapper:
        try:
            codec = codecs.lookup(self.encoding).name
            return io.TextIOWrapper(pa.input_stream(str(path)), "utf-8-sig" if codec == "utf-8" else codec)
        except LookupError:
            raise InputError(f"Unknown --encoding {quoted(self.encoding)}. Try cp1252, latin-1 or utf-16.") from None

    def _load_text(self, path: Path) -> None:
        kind = _format(path)
        if kind in _REFUSED:
            raise InputError(f"{quoted(str(path))} is a {kind} file. Save it as CSV, TSV, JSON Lines or Parquet.")
        with self._open_text(path) as text:
            lines = list(islice(text, _LINES_SEARCHED))
        if any(line.count("\0") > len(line) / 4 for line in lines):  # As in UTF-16.
            raise UnicodeError
        if not any(map(str.strip, lines)):
            raise InputError(f"{quoted(str(path))} is empty.")
        header = None if kind in _JSON else find_header(lines, self.names, self.delimiter, path)
        n_above = header.n_lines if header else 0
        load = partial(self._load_table, header) if header else self._load_json
        # DuckDB reads a regular file where it lies. It misses a cut in a compressed one, and stops at stray lines.
        if n_above <= 1 and path.suffix not in _COMPRESSED and codecs.lookup(self.encoding).name == "utf-8":
            with suppress(duckdb.InvalidInputException, duckdb.ConversionException):
                return load(path, path)
        return load(self._tidy_copy(path, n_above), path)

    def _tidy_copy(self, path: Path, n_above: int) -> Path:
        """Plain UTF-8 with one kind of line end. Lines above the data are blanked, which keeps line numbers true."""
        plain = self.scratch / "plain.txt"
        with self._open_text(path) as text, plain.open("w", encoding="utf-8", newline="") as copy:
            copy.writelines("\n" for _ in islice(text, n_above))
            while chunk := text.read(2**22) + text.readline():
                copy.write(re.sub(r"(?m)^[ \t]+$", "", chunk) if " \n" in chunk or "\t\n" in chunk else chunk)
        return plain

    def _load_table(self, header: Header, plain: Path, path: Path) -> None:
        cells = [f"c{at}" for at in range(len(header.fields))]
        is_blank = " AND ".join(f"coalesce(trim({cell}), '') = ''" for cell in cells)
        is_header = " AND ".join(f"{cell} = $header[{at + 1}]" for at, cell in enumerate(cells) if header.fields[at])
        # A lone column's blank line is a missing value, and any word in it may be a level.
        is_lone = len(cells) == 1
        skipped = f"WHEN {is_lone} THEN NULL WHEN {is_blank} THEN 'blank row' WHEN {is_header} THEN 'repeated header'"
        [(start,)] = self.connection.execute("SELECT coalesce(max(rowid), -1) FROM rows").fetchall()
        self.connection.execute(
            f"""INSERT INTO rows SELECT {", ".join(cells[at] for at in header.positions)}, CASE {skipped} END,
                NOT {is_lone} AND lower(c0) IN ('total', 'totals', 'total:', 'grand total', 'sum')
            FROM read_csv($path, columns = $columns, delim = $delimiter, skip = $skip, header = false, quote = '"',
                escape = '"', auto_detect = false, hive_partitioning = false)""",
            {
                "path": _literal(plain),
                "columns": dict.fromkeys(cells, "VARCHAR"),
                "delimiter": header.delimiter,
                "skip": header.n_lines,
                "header": header.fields,
            },
        )
        only_last = "SELECT min(rowid) FILTER (is_total) = max(rowid) FROM rows WHERE rowid > ? AND skipped IS NULL"
        if self.connection.execute(only_last, [start]).fetchall()[0][0]:
            raise InputError(f"{quoted(str(path))} ends in a row of totals. Delete it, or move it up if it is data.")
        self.source.delimiters.add(header.delimiter)
        if header.n_title_lines:
            self.source.notes.append(f"Skipped {counted(header.n_title_lines, 'line')} above the header.")

    def _load_json(self, plain: Path, path: Path) -> None:
        arguments = {"path": _literal(plain), "layout": "auto" if _format(path) == ".json" else "newline_delimited"}
        objects = "read_json_objects($path, format = $layout, hive_partitioning = false)"
        found = self.connection.execute(f"SELECT DISTINCT unnest(json_keys(json)) FROM {objects} ORDER BY 1", arguments)
        keys = [key for (key,) in found.fetchall()]
        pointers = ["/" + keys[at].replace("~", "~0").replace("/", "~1") for at in match_names(self.names, keys, path)]
        self.connection.execute(
            f"""INSERT INTO rows SELECT {", ".join(f"cells[{at + 1}]" for at in range(len(pointers)))},
                CASE WHEN kind != 'OBJECT' THEN error('a line holds something other than a JSON object') END, false
            FROM (SELECT json_extract_string(json, $pointers) AS cells, json_type(json) AS kind FROM {objects})""",
            arguments | {"pointers": pointers},
        )
