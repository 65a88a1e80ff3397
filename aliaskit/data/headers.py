"""Finding the wanted columns in a file's header, however it was typed."""

import csv
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from aliaskit.data.checks import InputError, suggestion
from aliaskit.data.wording import listing, quoted

_DELIMITERS = (",", ";", "\t", "|")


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
            raise InputError(f"{quoted(str(path))} has no column {quoted(name)}. {suggestion(name, header)}")
        if len(found) > 1:
            twins = listing([quoted(header[at]) for at in found])
            raise InputError(f"{quoted(str(path))} has more than one column {quoted(name)}: {twins}. Rename one.")
        positions += found
    return positions


def find_header(lines: list[str], wanted: Sequence[str], delimiter: str | None, path: Path) -> Header:
    """The header is the line, and the delimiter the one, that names the most wanted columns and has the most fields."""
    names, candidates = set(map(_folded, wanted)), []
    for start in range(len(lines)):
        for separator in [delimiter] if delimiter else _DELIMITERS:
            reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True)
            try:
                fields = next(reader)
            except csv.Error:
                continue
            n_named, n_filled = len(names & set(map(_folded, fields))), sum(map(bool, fields))
            candidates.append(((n_named, n_filled > 1, -start, n_filled), fields, separator, start, reader.line_num))
    _, fields, separator, start, length = max(candidates, key=lambda candidate: candidate[0])
    positions = match_names(wanted, fields, path)
    if len(fields) > 1 and _is_padded(lines[start:], separator):
        separator += " "
    return Header(fields, positions, separator, start, start + length)


def _is_padded(lines: list[str], separator: str) -> bool:
    """Whether a space follows every delimiter, header and rows alike, and so belongs to it."""
    return all(line.count(separator) == line.count(separator + " ") for line in lines)
