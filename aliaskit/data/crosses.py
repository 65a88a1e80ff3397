"""Build a cross (an interaction of features) from the integer codes of the features that it crosses, its parents.

A level of a cross is a combination of its parents' codes. Their text is never joined, which keeps crosses fast.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.combinations import count_combinations, number_combinations
from aliaskit.data.levels import Feature, Levels, cross_name
from aliaskit.data.rows import Cells, ends_of, runs

Coded: TypeAlias = tuple[Feature, Cells]

MAX_ENTRIES = 2_000_000_000
MAX_ENTRIES_OF_A_CROSS = 300_000_000


def check_size(crosses: Sequence[Sequence[str]], inputs: Mapping[str, Coded], are_kept: bool = True) -> None:
    """Refuse crosses that would not fit in memory. The limit is higher if each is freed once it has been counted."""
    sizes = [_n_entries([inputs[name] for name in parents]) for parents in crosses]
    for parents, size in zip(crosses, sizes, strict=True):
        if size > MAX_ENTRIES_OF_A_CROSS:
            raise InputError(
                f"The cross {quoted(cross_name(parents))} would have {size:,.0f} entries, past the limit of "
                f"{MAX_ENTRIES_OF_A_CROSS:,}. Cross shorter lists, or pass fewer rows."
            )
    limit = MAX_ENTRIES if are_kept else 5 * MAX_ENTRIES
    if sum(sizes) > limit:
        raise InputError(
            f"The {len(crosses):,} crosses would have {sum(sizes):,.0f} entries, past the limit of "
            f"{limit:,}. Name the crosses that matter, or pass fewer rows."
        )


def _n_entries(parents: Sequence[Coded]) -> float:
    if all(cells.ends is None for _, cells in parents):
        return parents[0][1].n_rows
    by_row = np.ones(parents[0][1].n_rows)
    n_repeats = 0
    for at, (_, cells) in enumerate(parents):
        # A list of k crossed with itself r times has k (k + 1) ... (k + r - 1) / r! entries.
        n_repeats = n_repeats + 1 if _is_same_as_previous(parents, at) else 0
        by_row *= (cells.lengths() + n_repeats) / (n_repeats + 1)
    return float(by_row.sum())


def _is_same_as_previous(parents: Sequence[Coded], at: int) -> bool:
    return at > 0 and parents[at][0] is parents[at - 1][0]


def every_entry(parents: Sequence[Coded]) -> Coded:
    """A cross in which each entry has a level of its own. `numbered` then merges the equal ones.

    A row has every combination of its parents' entries, and their values multiply. A list that is crossed with
    itself pairs each entry with itself and with those after it, as in Vowpal Wabbit.
    """
    entries, ends = _combined_entries(parents)
    codes = [cells.codes[entry] for (_, cells), entry in zip(parents, entries, strict=True)]
    values = None
    for (_, cells), entry in zip(parents, entries, strict=True):
        if cells.values is not None:
            values = cells.values[entry] if values is None else values * cells.values[entry]
    feature = Feature.crossing([feature for feature, _ in parents], codes)
    return feature, Cells(np.arange(len(feature), dtype=np.int32), ends, values)


def _combined_entries(parents: Sequence[Coded]) -> tuple[list[Array | slice], Array | None]:
    """For each parent, which of its entries each entry of the cross uses. Also where each row's entries end."""
    if all(cells.ends is None for _, cells in parents):
        return [slice(None)] * len(parents), None
    n_rows = parents[0][1].n_rows
    row = np.arange(n_rows)
    entries: list[Array] = []
    for at, (_, cells) in enumerate(parents):
        ends = cells.row_ends()
        first = entries[-1] if _is_same_as_previous(parents, at) else ends[row]
        lengths = ends[row + 1] - first
        entries = [*(np.repeat(entry, lengths) for entry in entries), runs(first, lengths)]
        row = np.repeat(row, lengths)
    return list(entries), ends_of(np.bincount(row, minlength=n_rows))


def numbered(feature: Feature, cells: Cells) -> Coded:
    """The result of `every_entry`, with each distinct combination as one level."""
    parent_codes, codes = number_combinations(feature.parent_codes, list(map(len, feature.parents)))
    return Feature.crossing(feature.parents, parent_codes), replace(cells, codes=codes)


def count_feature(parents: Sequence[Coded], repeats: Array | None = None, weights: Array | None = None) -> Levels:
    """The levels and counts of a cross, or of a plain feature if there is one parent.

    A row stands for `repeats` rows, whose total weight is `weights`.
    """
    if len(parents) == 1:
        feature, cells = parents[0]
        return cells.counted(feature, repeats, weights)
    feature, cells = every_entry(parents)
    if repeats is None and weights is None and cells.values is None:
        parent_codes, count = count_combinations(feature.parent_codes, list(map(len, feature.parents)))
        return Levels((Feature.crossing(feature.parents, parent_codes),), count, cells.n_rows)
    feature, cells = numbered(feature, cells)
    return cells.counted(feature, repeats, weights)
