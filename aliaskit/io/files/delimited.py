"""Load CSV, TSV and other delimited files into DuckDB, with every cell as text.

`headers.py` finds each file's layout. Blank rows and repeated headers are skipped with a note. A row that does not fit
the layout is an error that names its line, since any guess at it could move values into the wrong columns.
"""

from collections.abc import Iterable
from functools import partial

from aliaskit.base.errors import InputError
from aliaskit.base.wording import counted, quoted
from aliaskit.io.engines import literal
from aliaskit.io.files.faults import explained
from aliaskit.io.files.headers import FileLayout, find_layout
from aliaskit.io.files.parts import InputFile
from aliaskit.io.files.source import LONGEST_LINE, Source

_TOTALS = "('total', 'totals', 'total:', 'grand total', 'sum')"
_PLAIN_QUOTES = "If quotation marks are plain text in this file, pass --no-quotes."
# What is wrong with a line and what to do, for each kind of line that DuckDB rejects.
_FAULTS = {
    "MISSING COLUMNS": ("has too few values for the table's {columns}", "Complete or delete it."),
    "TOO MANY COLUMNS": (
        "has too many values for the table's {columns}",
        "Put quotation marks around a value that holds {delimiter}, or name every column with --columns.",
    ),
    "UNQUOTED VALUE": ("has a quotation mark that does not close its value", _PLAIN_QUOTES),
    "LINE SIZE OVER MAXIMUM": (f"is longer than the limit of {LONGEST_LINE // 2**20} MB", _PLAIN_QUOTES),
}
_OTHER_FAULT = ("is not a row of the table", f"Correct or delete it. {_PLAIN_QUOTES}")


def read_delimited(source: Source, parts: Iterable[InputFile]) -> str:
    source.query(f"CREATE TABLE rows ({' VARCHAR, '.join(source.cells)} VARCHAR, skipped VARCHAR, oddity VARCHAR)")
    for part in parts:
        with explained(part.shown, "delimited text", source.dialect.encoding):
            _load(source, part)
        part.discard()
    skipped = source.query("SELECT skipped, count(*) FROM rows WHERE skipped IS NOT NULL GROUP BY ALL ORDER BY ALL")
    source.notes += [f"Skipped {counted(n, what)}." for what, n in skipped]
    if n_broken := source.query("SELECT count(*) FROM rows WHERE oddity = 'line break'")[0][0]:
        source.notes.append(f"Read {counted(n_broken, 'row')} with a line break inside quotes. {_PLAIN_QUOTES}")
    return "FROM rows WHERE skipped IS NULL"


def _load(source: Source, part: InputFile) -> None:
    layout = find_layout(part, source.names, source.dialect)
    if layout is None:
        return
    [(start,)] = source.query("SELECT coalesce(max(rowid), -1) FROM rows")
    source.load_text(part, partial(_insert, source, part, layout), layout.n_lines, layout.escapes_quotes)
    [(ends_in_totals, has_swallowed)] = source.query(
        """SELECT min(rowid) FILTER (oddity = 'total') = max(rowid), bool_or(oddity = 'swallowed rows')
        FROM rows WHERE rowid > ? AND skipped IS NULL""",
        [start],
    )
    if has_swallowed:
        raise InputError(f"In {part.shown}, a quotation mark opens a value that swallows later rows. {_PLAIN_QUOTES}")
    if ends_in_totals:
        raise InputError(f"{part.shown} ends in a row of totals. Delete it, or move it up if it is data.")
    source.has_semicolons |= layout.delimiter.startswith(";")
    if layout.note:
        source.notes.append(layout.note)


def _insert(source: Source, part: InputFile, layout: FileLayout, path: str, is_last_try: bool) -> None:
    fields = [f"f{at}" for at in range(len(layout.names))]
    chosen = source.choose(part, layout.names, [f"nullif({field}, '')" for field in fields], hint=layout.hint)
    source.query(
        f"""INSERT INTO rows SELECT {", ".join(chosen)}, {_reason_to_skip(fields, layout)}, {_oddity(fields, layout)}
        FROM read_csv({path}, columns = $columns, delim = $delimiter, skip = $skip, header = false, quote = $quote,
            escape = $quote, nullstr = $missing, allow_quoted_nulls = false, store_rejects = $store_rejects,
            rejects_limit = {int(is_last_try)}, auto_detect = false, hive_partitioning = false, compression = 'none',
            max_line_size = {LONGEST_LINE}, buffer_size = {LONGEST_LINE})""",
        {
            "columns": dict.fromkeys(fields, "VARCHAR"),
            "delimiter": layout.delimiter,
            "skip": layout.n_lines,
            "quote": '"' if source.dialect.quotes else "",
            # PostgreSQL and MySQL write \N. Where text is in quotes, as R writes it, a bare NA cannot be text.
            "missing": ["", r"\N", *(["NA"] if layout.quotes_text else [])],
            "store_rejects": is_last_try,
        },
    )
    if is_last_try:
        _refuse_first_reject(source, part, layout)


def _refuse_first_reject(source: Source, part: InputFile, layout: FileLayout) -> None:
    for line, kind, text in source.query("SELECT line, error_type, csv_line FROM reject_errors ORDER BY line LIMIT 1"):
        fault, remedy = (
            words.format(columns=counted(len(layout.names), "column"), delimiter=quoted(layout.delimiter))
            for words in _FAULTS.get(kind, _OTHER_FAULT)
        )
        raise InputError(f"Line {line:,} of {part.shown} {fault}: {quoted(text.strip())}. {remedy}")


def _reason_to_skip(fields: list[str], layout: FileLayout) -> str:
    if len(fields) == 1:  # A lone column's blank line is a missing value, and any word in it may be a level.
        return "NULL"
    is_blank = " AND ".join(f"coalesce(trim({field}), '') = ''" for field in fields)
    is_blank = f"CASE WHEN f0 BETWEEN '!' AND '~' THEN false ELSE {is_blank} END"  # trim is slower than parsing.
    titles = {field: name for field, name in zip(fields, layout.names, strict=True) if name}
    is_header = " AND ".join(f"{field} = {literal(name)}" for field, name in titles.items())
    if all(name.isdigit() for name in titles.values()):  # A row can hold the same numbers.
        is_header = "false"
    return f"CASE WHEN {is_blank} THEN 'blank row' WHEN {is_header} THEN 'repeated header' END"


def _oddity(fields: list[str], layout: FileLayout) -> str:
    has_break = " OR ".join(f"contains({field}, chr(10))" for field in fields)
    broken = "'line break'"
    if layout.delimiter == "\t":  # Few writers of TSV quote, so a stray quotation mark is the likelier cause.
        holds_rows = " OR ".join(f"(contains({field}, chr(10)) AND contains({field}, chr(9)))" for field in fields)
        broken = f"if({holds_rows}, 'swallowed rows', {broken})"
    is_total = f"strlen(f0) < 12 AND lower(f0) IN {_TOTALS}" if len(fields) > 1 else "false"
    return f"CASE WHEN {has_break} THEN {broken} WHEN {is_total} THEN 'total' END"
