"""CSV, TSV and other delimited files, whose cells are all read as text."""

from collections.abc import Iterable
from functools import partial

from aliaskit.base.errors import InputError
from aliaskit.base.wording import counted
from aliaskit.io.engines import literal
from aliaskit.io.files.faults import explained
from aliaskit.io.files.headers import Layout, find_layout
from aliaskit.io.files.parts import Part
from aliaskit.io.files.source import LONGEST_LINE, Source

_TOTALS = "('total', 'totals', 'total:', 'grand total', 'sum')"


def read_delimited(source: Source, parts: Iterable[Part]) -> str:
    source.query(f"CREATE TABLE rows ({' VARCHAR, '.join(source.cells)} VARCHAR, skipped VARCHAR, oddity VARCHAR)")
    for part in parts:
        with explained(part.shown, source.dialect.encoding):
            _load(source, part)
        part.discard()
    skipped = source.query("SELECT skipped, count(*) FROM rows WHERE skipped IS NOT NULL GROUP BY ALL ORDER BY ALL")
    source.notes += [f"Skipped {counted(n, what)}." for what, n in skipped]
    if n_broken := source.query("SELECT count(*) FROM rows WHERE oddity = 'line break'")[0][0]:
        source.notes.append(
            f"Read {counted(n_broken, 'row')} with a line break inside quotes. If quotation marks are plain text "
            "in this file, pass --no-quotes."
        )
    return "FROM rows WHERE skipped IS NULL"


def _load(source: Source, part: Part) -> None:
    layout = find_layout(part, source.names, source.dialect)
    if layout is None:
        return
    [(start,)] = source.query("SELECT coalesce(max(rowid), -1) FROM rows")
    source.load_text(part, partial(_insert, source, part, layout), layout.n_lines)
    only_last = "SELECT min(rowid) FILTER (oddity = 'total') = max(rowid) FROM rows WHERE rowid > ? AND skipped IS NULL"
    if source.query(only_last, [start])[0][0]:
        raise InputError(f"{part.shown} ends in a row of totals. Delete it, or move it up if it is data.")
    source.has_semicolons |= layout.delimiter.startswith(";")
    if layout.note:
        source.notes.append(layout.note)


def _insert(source: Source, part: Part, layout: Layout, path: str) -> None:
    fields = [f"f{at}" for at in range(len(layout.names))]
    chosen = source.choose(part, layout.names, fields, hint=layout.hint)
    source.query(
        f"""INSERT INTO rows SELECT {", ".join(chosen)}, {_reason_to_skip(fields, layout)}, {_oddity(fields, layout)}
        FROM read_csv({path}, columns = $columns, delim = $delimiter, skip = $skip, header = false, quote = $quote,
            escape = $quote, auto_detect = false, hive_partitioning = false, compression = 'none',
            max_line_size = {LONGEST_LINE}, buffer_size = {LONGEST_LINE})""",
        {
            "columns": dict.fromkeys(fields, "VARCHAR"),
            "delimiter": layout.delimiter,
            "skip": layout.n_lines,
            "quote": '"' if source.dialect.quotes else "",
        },
    )


def _reason_to_skip(fields: list[str], layout: Layout) -> str:
    if len(fields) == 1:  # A lone column's blank line is a missing value, and any word in it may be a level.
        return "NULL"
    is_blank = " AND ".join(f"coalesce(trim({field}), '') = ''" for field in fields)
    is_blank = f"CASE WHEN f0 BETWEEN '!' AND '~' THEN false ELSE {is_blank} END"  # trim is slower than parsing.
    titles = {field: name for field, name in zip(fields, layout.names, strict=True) if name}
    is_header = " AND ".join(f"{field} = {literal(name)}" for field, name in titles.items())
    if all(name.isdigit() for name in titles.values()):  # A row can hold the same numbers.
        is_header = "false"
    return f"CASE WHEN {is_blank} THEN 'blank row' WHEN {is_header} THEN 'repeated header' END"


def _oddity(fields: list[str], layout: Layout) -> str:
    has_break = " OR ".join(f"contains({field}, chr(10))" for field in fields)
    broken = "'line break'"
    if layout.delimiter == "\t":  # Few writers of TSV quote, so a stray quotation mark is the likelier cause.
        holds_rows = " OR ".join(f"(contains({field}, chr(10)) AND contains({field}, chr(9)))" for field in fields)
        broken = f"if({holds_rows}, error('a quote opens a value that swallows later rows.'), {broken})"
    is_total = f"strlen(f0) < 12 AND lower(f0) IN {_TOTALS}" if len(fields) > 1 else "false"
    return f"CASE WHEN {has_break} THEN {broken} WHEN {is_total} THEN 'total' END"
