"""CSV and TSV files, whose cells are all read as text."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from aliaskit.base.errors import InputError
from aliaskit.base.progress import tracked
from aliaskit.base.wording import counted, quoted
from aliaskit.io.files.headers import Header, find_header
from aliaskit.io.files.source import Source, explained

_TOTALS = "('total', 'totals', 'total:', 'grand total', 'sum')"


def read_delimited(source: Source, paths: Sequence[Path]) -> None:
    cells = [f"c{at}" for at in range(len(source.names))]
    source.query(f"CREATE TABLE rows ({' VARCHAR, '.join(cells)} VARCHAR, skipped VARCHAR, oddity VARCHAR)")
    for path in tracked(paths, len(paths), "Reading"):
        with explained(path, source.dialect):
            _load_file(source, path)
    skipped = source.query("SELECT skipped, count(*) FROM rows WHERE skipped IS NOT NULL GROUP BY ALL ORDER BY ALL")
    source.notes += [f"Skipped {counted(n, what)}." for what, n in skipped]
    if n_broken := source.query("SELECT count(*) FROM rows WHERE oddity = 'line break'")[0][0]:
        source.notes.append(
            f"Read {counted(n_broken, 'row')} with a line break inside quotes. If quotation marks are plain text "
            "in this file, pass --no-quotes."
        )
    source.select(cells, "FROM rows WHERE skipped IS NULL")


def note_floats(source: Source, name: str) -> None:
    """pandas saves an integer column with a gap as 7.0, and as text that is another key than 7."""
    seen = source.relation.limit(200).to_arrow_table()[name].drop_null().to_pylist()
    if seen and all(isinstance(level, str) and re.fullmatch(r"-?[0-9]+\.0", level) for level in seen):
        source.notes.append(
            f"{quoted(name)} is hashed as written, such as {quoted(seen[0])}. If your pipeline hashes "
            f"{quoted(seen[0][:-2])}, save the column as integers."
        )


def _load_file(source: Source, path: Path) -> None:
    header = find_header(source.first_lines(path), source.names, source.dialect, path)
    [(start,)] = source.query("SELECT coalesce(max(rowid), -1) FROM rows")
    source.load_text(path, partial(_insert, source, header), header.n_lines)
    only_last = "SELECT min(rowid) FILTER (oddity = 'total') = max(rowid) FROM rows WHERE rowid > ? AND skipped IS NULL"
    if source.query(only_last, [start])[0][0]:
        raise InputError(f"{quoted(str(path))} ends in a row of totals. Delete it, or move it up if it is data.")
    source.has_semicolons |= header.delimiter.startswith(";")
    if header.n_title_lines:
        source.notes.append(f"Skipped {counted(header.n_title_lines, 'line')} above the header.")


def _insert(source: Source, header: Header, path: str) -> None:
    cells = [f"c{at}" for at in range(len(header.fields))]
    is_lone = len(cells) == 1  # A lone column's blank line is a missing value, and any word in it may be a level.
    is_blank = " AND ".join(f"coalesce(trim({cell}), '') = ''" for cell in cells)
    is_blank = f"CASE WHEN c0 BETWEEN '!' AND '~' THEN false ELSE {is_blank} END"  # trim is slower than parsing.
    is_header = " AND ".join(f"{cell} = $header[{at + 1}]" for at, cell in enumerate(cells) if header.fields[at])
    has_break = " OR ".join(f"contains({cell}, chr(10))" for cell in cells)
    holds_rows = " OR ".join(f"(contains({cell}, chr(10)) AND contains({cell}, chr(9)))" for cell in cells)
    source.query(
        f"""INSERT INTO rows SELECT {", ".join(cells[at] for at in header.positions)},
            CASE WHEN {is_lone} THEN NULL WHEN {is_blank} THEN 'blank row' WHEN {is_header} THEN 'repeated header' END,
            CASE WHEN {has_break} THEN CASE WHEN $delimiter = chr(9) AND ({holds_rows})
                THEN error('a quote opens a value that swallows later rows.') ELSE 'line break' END
                WHEN NOT {is_lone} AND strlen(c0) < 12 AND lower(c0) IN {_TOTALS} THEN 'total' END
        FROM read_csv({path}, columns = $columns, delim = $delimiter, skip = $skip, header = false, quote = $quote,
            escape = $quote, auto_detect = false, hive_partitioning = false)""",
        {
            "columns": dict.fromkeys(cells, "VARCHAR"),
            "delimiter": header.delimiter,
            "skip": header.n_lines,
            "header": header.fields,
            "quote": '"' * source.dialect.quotes,
        },
    )
