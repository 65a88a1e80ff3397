"""Find the layout of a delimited file from its first lines: the delimiter, the columns' names and where the rows start.

The header is the first line that could be a row of the table. What the user asks for never moves it further down.
R's `write.table` is the exception: its header is one name short, because each row starts with the row's name.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, takewhile

from aliaskit.base.errors import InputError
from aliaskit.base.wording import counted, listing, quoted
from aliaskit.io.files.faults import not_text
from aliaskit.io.files.parts import InputFile
from aliaskit.io.files.source import LONGEST_LINE, Dialect, folded

_DELIMITERS = (",", ";", "\t", "|", "::")
_LINES_READ = 200
_SPACE_AFTER_TEXT = r'"[^"]*" \S'  # A space separates values only between quoted ones, as R writes them.
_LIBSVM = r"[-+.,0-9eE]+( +(qid|[0-9]+)(:[0-9]+)?:[-+.0-9eE]+)+\s*"  # With libffm's field:index:value.
_STAND_IN = "\ud800"  # Python's reader takes a delimiter of one character, and no decoded text holds this one.


@dataclass(frozen=True)
class FileLayout:
    names: list[str]
    delimiter: str
    n_lines: int  # Above the first row.
    first_rows: list[list[str | None]]
    note: str = ""  # What the user should know of this reading.
    hint: str = ""  # What to try if a wanted column is not among the names.
    quotes_text: bool = False  # Every name in the header is in quotation marks.
    escapes_quotes: bool = False  # A quotation mark within a value is written \", as by R's `write.table`.


@dataclass(frozen=True)
class _Record:
    fields: list[str]
    start: int  # The lines above it.
    end: int
    text: str  # Its first line.

    @property
    def reach(self) -> int:
        """Its fields, less the empty ones that a spreadsheet pads a title with."""
        return max((at for at, text in enumerate(self.fields, 1) if text.strip()), default=0)

    def n_named(self, wanted: Sequence[str]) -> int:
        return len(set(map(folded, wanted)) & set(map(folded, self.fields)))


@dataclass(frozen=True)
class _Split:
    """The first lines under one delimiter."""

    delimiter: str
    records: list[_Record]  # Those that are not blank.
    width: int  # Of the table.
    n_full: int  # The records of that width, if it is over 1.

    def header(self, wanted: Sequence[str]) -> _Record:
        """A first line that names more of the columns than the first row does is a header with the wrong width."""
        reach = max(record.reach for record in self.records if len(record.fields) == self.width)
        following = [*self.records[1:], None]
        first_row = next(
            record
            for record, after in zip(self.records, following, strict=True)
            if len(record.fields) == self.width and not _is_padded_title(record, after, reach)
        )
        candidates = [self.records[0], first_row] if self.has_row_names else [first_row, self.records[0]]
        return max(candidates, key=lambda record: record.n_named(wanted))

    def rows_below(self, n_lines: int, width: int) -> list[list[str | None]]:
        rows = (record.fields for record in self.records if record.start >= n_lines)
        return [[text or None for text in fields] for fields in rows if len(fields) == width]

    @property
    def has_row_names(self) -> bool:
        """Whether each row has one field more than the first line. A stray comma could do that too, but not a tab."""
        first, *rows = self.records
        is_one_wider = all(len(row.fields) == len(first.fields) + 1 for row in rows)
        is_certain = self.delimiter == "\t" or all(record.text.startswith('"') for record in self.records)
        return is_one_wider and is_certain and any(row.reach == len(row.fields) for row in rows)


def find_layout(part: InputFile, wanted: Sequence[str], dialect: Dialect) -> FileLayout | None:
    """None for a file with nothing in it."""
    with part.path.open(encoding=dialect.codec(part)) as text:
        lines = list(islice(text, dialect.n_skipped, dialect.n_skipped + _LINES_READ))
    if any(line.count("\0") > len(line) / 4 for line in lines):  # As in UTF-16.
        raise not_text(part.shown, dialect.encoding)
    if lines and all(re.fullmatch(_LIBSVM, line) for line in lines[:10]):
        raise InputError(
            f"{part.shown} is in the libsvm or libffm format, which has the numbers of columns and not the levels "
            "behind them. Audit the table from which it was made."
        )
    space = [" "] if any(re.match(_SPACE_AFTER_TEXT, line) for line in lines[:2]) else []
    usual = "\t" if part.suffix == ".tsv" else ","
    delimiters = [dialect.delimiter] if dialect.delimiter else dict.fromkeys([*space, usual, *_DELIMITERS])
    splits = [_split(lines, delimiter, dialect) for delimiter in delimiters]
    if not all(split.records for split in splits):
        return None
    if dialect.header is False or (dialect.columns and not dialect.header):
        return _without_header(part, splits, lines, dialect)
    return _with_header(part, splits, lines, wanted, dialect)


def _split(lines: list[str], delimiter: str, dialect: Dialect) -> _Split:
    csv.field_size_limit(LONGEST_LINE)
    if delimiter == " ":
        lines = [line.replace('\\"', '""') for line in lines]
    reader = csv.reader(
        (line[:LONGEST_LINE].replace(delimiter, _STAND_IN) for line in lines),
        delimiter=_STAND_IN,
        quotechar='"' if dialect.quotes else None,
        skipinitialspace=True,
    )
    records = []
    start = dialect.n_skipped
    for fields in reader:
        end = dialect.n_skipped + reader.line_num
        values = [text.replace(_STAND_IN, delimiter) for text in fields]
        records.append(_Record(values, start, end, lines[start - dialect.n_skipped]))
        start = end
    records = [record for record in records if record.reach]
    widths = Counter(len(record.fields) for record in reversed(records) if len(record.fields) > 1)
    width, n_full = widths.most_common(1)[0] if widths else (1, 0)
    return _Split(delimiter, records, width, n_full)


def _is_padded_title(record: _Record, after: _Record | None, table_reach: int) -> bool:
    is_set_apart = after is not None and after.start > record.end
    return record.reach < table_reach and (record.reach == 1 or is_set_apart)


def _with_header(
    part: InputFile, splits: list[_Split], lines: list[str], wanted: Sequence[str], dialect: Dialect
) -> FileLayout:
    def merit(split: _Split) -> tuple[int, int, int]:
        header = split.header(wanted)
        n_named = header.n_named(wanted)
        return n_named, 0 if n_named else split.n_full, len(header.fields)

    split = max(splits, key=merit)
    header = split.header(wanted)
    has_row_names = split.has_row_names and header is split.records[0]
    names = ["", *header.fields] if has_row_names else header.fields
    quotes_text = dialect.quotes and bool(re.fullmatch(rf'("[^"]*"({re.escape(split.delimiter)})?)+\s*', header.text))
    if dialect.columns:
        _check_columns(part, len(names), dialect)
    elif not dialect.header:
        _check_header(part, header, split, wanted)
    n_titles = header.start - dialect.n_skipped
    note = f"Skipped {counted(n_titles, 'line')} above the header." if n_titles else ""
    if has_row_names and not quotes_text:
        note = "The header is one name short, so the first value of each line was taken for the row's name."
    return FileLayout(
        list(dialect.columns) or names,
        _with_padding(split.delimiter, lines[n_titles:], len(names)),
        header.end,
        split.rows_below(header.end, len(names)),
        note=note,
        hint=f"Line {header.start + 1:,} was read as the header. If the file has none, pass --no-header or --columns; "
        "if it is further down, --skip-lines.",
        quotes_text=quotes_text,
        escapes_quotes=quotes_text and (has_row_names or split.delimiter in " \t"),
    )


def _check_header(part: InputFile, header: _Record, split: _Split, wanted: Sequence[str]) -> None:
    """Refuse a line that holds a wanted name by chance."""
    numbers = [str(number) for number in range(len(header.fields) + 1)]
    titles = [text.strip() for text in header.fields if text]
    is_from_pandas = len(titles) > 2 and titles == numbers[: len(titles)]
    if set(wanted) & set(numbers) & set(titles) and not is_from_pandas:
        raise InputError(
            f"Line {header.start + 1:,} of {part.shown} could be a header or a row: "
            f"{listing([quoted(text) for text in header.fields])}. Pass --no-header to number the columns from 1, "
            "or --header if these are their names."
        )
    for record in split.records:
        if record.start > header.start and record.reach > header.reach and record.n_named(wanted) == len(wanted):
            raise InputError(
                f"Lines {header.start + 1:,} and {record.start + 1:,} of {part.shown} could each be the header. "
                f"Pass --header for the first, or --skip-lines {record.start} for the second."
            )


def _without_header(part: InputFile, splits: list[_Split], lines: list[str], dialect: Dialect) -> FileLayout:
    fitting = [split for split in splits if split.n_full == len(split.records)]
    if dialect.columns:
        fitting = [split for split in fitting if split.width == len(dialect.columns)] or fitting
    if len(fitting) > 1 and not (part.suffix == ".tsv" and fitting[0].delimiter == "\t"):
        raise InputError(
            f"The columns of {part.shown} could be separated by {quoted(fitting[0].delimiter)} or by "
            f"{quoted(fitting[1].delimiter)}. Say which with --delimiter."
        )
    # If none fits every line, there is one column, or the line that is out of step will be named.
    ragged = [split for split in splits if split.n_full > len(split.records) / 2]
    split = (fitting or ragged or splits)[0]
    width = split.width if fitting or ragged else 1
    if dialect.columns:
        _check_columns(part, width, dialect)
    if dialect.skip_lines is None:
        _check_first_row(part, split)
    return FileLayout(
        list(dialect.columns) or [str(number) for number in range(1, width + 1)],
        _with_padding(split.delimiter, lines, width),
        dialect.n_skipped,
        split.rows_below(0, width),
        note="" if dialect.columns else f"Read {counted(width, 'column')}, separated by {quoted(split.delimiter)}.",
    )


def _check_first_row(part: InputFile, split: _Split) -> None:
    """With no header below it, a padded title cannot be told for sure from a row that has only its first value."""
    titles = list(takewhile(lambda record: record.reach == 1, split.records))
    rows = split.records[len(titles) :]
    has_words = any(letter.isalpha() for title in titles for letter in title.fields[0])
    if has_words and rows and all(row.reach > 1 for row in rows):
        raise InputError(
            f"Line {titles[0].start + 1:,} of {part.shown} could be a title or a row: {quoted(titles[0].fields[0])}. "
            f"Pass --skip-lines {rows[0].start} for a title, or --skip-lines 0 for a row."
        )


def _check_columns(part: InputFile, width: int, dialect: Dialect) -> None:
    if width != len(dialect.columns):
        raise InputError(
            f"--columns has {counted(len(dialect.columns), 'name')}, but {part.shown} has {counted(width, 'column')}. "
            "Name every column, or set --delimiter if that count is wrong."
        )


def _with_padding(delimiter: str, lines: list[str], width: int) -> str:
    """A space that follows every delimiter, in header and rows alike, belongs to it."""
    is_padded = width > 1 and all(line.count(delimiter) == line.count(delimiter + " ") for line in lines)
    return delimiter + " " if is_padded else delimiter
