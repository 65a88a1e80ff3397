"""The index behind a page's search box, which shows who shares a column with any level.

A page must stay small, so the index has a budget of bytes. It lists whole columns: first those that the page names,
and then those of the most frequent levels.
"""

import json
from collections.abc import Iterator, Sequence

import numpy as np

from aliaskit.analysis.design import Design
from aliaskit.base.types import Array
from aliaskit.base.wording import printable
from aliaskit.data.combinations import split_combination
from aliaskit.reporting.summaries import unit_headers

_BYTES_PER_LEVEL = 40
_LEAST_PER_COLUMN = 12


def search_index(design: Design, budget: int, named_columns: Sequence[int], label: str) -> tuple[str, str]:
    """JSON for search.js, and a sentence on what it leaves out. `named_columns` are in the page, so they come first.

    A column is [column, n_levels, levels], and a level is [feature, count, sign, text], with a text for each parent
    of a cross. Column -1 holds the levels that are encoded as all zeros.
    """
    entries = design.by_entry
    columns = []
    is_listed = np.zeros(len(entries.levels), bool)
    for members, rows in _columns(entries, budget // _BYTES_PER_LEVEL, named_columns):
        n_fitting = int(np.searchsorted(np.cumsum([len(row) + 1 for row in rows]), budget - 24))
        if n_fitting:
            columns.append(f"[{entries.assignment.column[members[0]]},{len(members)},[{','.join(rows[:n_fitting])}]]")
            budget -= len(columns[-1]) + 1
            is_listed[members[:n_fitting]] = True
    n_listed = len(np.unique(design.entry_level[is_listed]))
    about = {
        "label": label,
        "features": [
            {"name": printable(feature.name), "parents": [printable(parent.name) for parent in feature.parents]}
            for feature in design.levels.features
        ],
        "unit": unit_headers(design.levels)["count"],
        "width": int(design.assignment.n_columns),
        "isWhole": bool(is_listed.all()),
    }
    left_out = ""
    if not is_listed.all():
        left_out = (
            f"To keep this page small, search covers {n_listed:,} of the {len(design.levels):,} levels: the most "
            "frequent ones, and those that share their columns. In Python, audit.explain finds any level."
        )
    return f'{{"about":{_json(about | {"leftOut": left_out})},"columns":[{",".join(columns)}]}}', left_out


def _json(value: object) -> str:
    """Safe inside a script element, which only a < can end."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")


def _columns(entries: Design, room: int, named_columns: Sequence[int]) -> Iterator[tuple[Array, list[str]]]:
    """Each column's members, with the JSON of as many as it may list. Readers look for the most frequent levels."""
    levels = entries.levels
    named = np.flatnonzero(np.isin(entries.assignment.column, named_columns))
    wanted = np.concatenate([named, levels.heaviest(np.arange(len(levels)), levels.count, room)])
    groups, first = np.unique(entries.sharing.group[wanted], return_index=True)
    per_column = len(levels) if len(levels) <= room else max(room // len(groups), _LEAST_PER_COLUMN)
    by_column = entries.members_of(groups[np.argsort(first)], levels.count)
    ends = np.cumsum([min(len(members), per_column) for members in by_column])
    by_column = by_column[: np.searchsorted(ends, 3 * room) + 1]  # No level is so short that more would fit.

    shown = np.concatenate([members[:per_column] for members in by_column])
    fields = levels.feature_index[shown], levels.count[shown], entries.assignment.sign[shown]
    rows = zip(*(field.tolist() for field in fields), levels.text_at(shown).to_pylist(), strict=True)

    def row(feature: int, count: int, sign: int, text: str) -> str:
        parts = split_combination(text) if levels.features[feature].parents else [text]
        return _json([feature, count, sign, *(part and printable(part) for part in parts)])

    for members in by_column:
        yield members, [row(*next(rows)) for _ in members[:per_column]]
