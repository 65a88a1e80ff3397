"""Finding the wanted columns in a file's header, however it was typed."""

import csv
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aliaskit.base.checks import suggestion
from aliaskit.base.errors import InputError
from aliaskit.base.wording import listing, quoted
from aliaskit.io.files.source import Dialect, Source

_DELIMITERS = (",", ";", "\t", "|")


class MissingColumnError(InputError):
    """A file that lacks a wanted column."""


@dataclass(frozen=True)
class Header:
    fields: list[str]
    positions: list[int]  # Of the wanted columns.
    delimiter: str
    n_title_lines: int
    n_lines: int  # Up to the first row of data.


def _folded(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def match_names(wanted: Sequence[str], header: Sequence[str], path: Path) -> list[int]:
    """Where each name stands: spelled exactly, or else in another case or with stray spaces."""
    positions = []
    for name in wanted:
        found = [at for at, field in enumerate(header) if field == name]
        found = found or [at for at, field in enumerate(header) if _folded(field) == _folded(name)]
        if not found:
            raise MissingColumnError(f"{quoted(str(path))} has no column {quoted(name)}. {suggestion(name, header)}")
        if len(found) > 1:
            twins = listing([quoted(header[at]) for at in found])
            raise InputError(f"{quoted(str(path))} has more than one column {quoted(name)}: {twins}. Rename one.")
        positions += found
    return positions


def find_header(lines: list[str], wanted: Sequence[str], dialect: Dialect, path: Path) -> Header:
    """The first line, under any delimiter, that names the most wanted columns and then fills the most fields."""
    names, candidates = set(map(_folded, wanted)), []
    delimiters = sorted(_DELIMITERS, key=lambda mark: mark != "\t" or Source.kind(path) != ".tsv")
    for start in range(len(lines)):
        for separator in [dialect.delimiter] if dialect.delimiter else delimiters:
            quote = '"' if dialect.quotes else None
            reader = csv.reader(lines[start:], delimiter=separator, quotechar=quote, skipinitialspace=True)
            try:
                fields = next(reader)
            except csv.Error:
                continue
            # The first field does not count, since pandas and R leave the index unnamed.
            score = len(names & set(map(_folded, fields))), sum(map(bool, fields[1:]))
            # When no line names a wanted column, the first with several fields is the one to show in the error.
            candidates.append((score if score[0] else (0, min(score[1], 1)), fields, separator, start, reader.line_num))
    _, fields, separator, start, length = max(candidates, key=lambda candidate: candidate[0])
    positions = match_names(wanted, fields, path)
    if len(fields) > 1 and _is_padded(lines[start:], separator):
        separator += " "
    return Header(fields, positions, separator, start, start + length)


def _is_padded(lines: list[str], separator: str) -> bool:
    """Whether a space follows every delimiter, header and rows alike, and so belongs to it."""
    return all(line.count(separator) == line.count(separator + " ") for line in lines)
