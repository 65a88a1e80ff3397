"""Grouping levels by effect, and giving each training row a column that its own outcome did not choose."""

from collections.abc import Callable, Sequence

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.threads import in_threads, in_turn
from aliaskit.base.types import Array
from aliaskit.data.distinct import LARGE, count_codes
from aliaskit.data.rows import Rows
from aliaskit.encoders.lookup import Lookup
from aliaskit.fitting.folds import Split
from aliaskit.fitting.grouping import nearest, optimal_centres
from aliaskit.fitting.shrinkage import Shrunk, shrink_effects

# A column is starved when training gives it under this share of the rows that `transform` would.
_STARVED = 0.2


def group_by_effect(
    rows: Rows, y: Array, budget: int, splits: Sequence[Callable[[], Split]]
) -> tuple[Lookup, list[tuple[Array, Array]]]:
    """The table for later use, and for each feature the training rows' groups with each group's column."""
    levels, y = rows.levels, y - y.mean()
    scale = float(np.sqrt(np.einsum("i,i", y, y) / len(y)))
    y /= scale
    full = shrink_effects(rows, y, np.arange(len(y)))
    effects = [full.effect[span] for span in levels.spans]
    centres = optimal_centres(effects, [full.count[span] for span in levels.spans], budget)
    groups = list(map(nearest, centres, effects))
    middles = [int(nearest(centre, np.zeros(1))[0]) for centre in centres]

    def out_of_fold(make_split: Callable[[], Split]) -> tuple[Array, list[Array]]:
        train, test = make_split()
        fold = shrink_effects(rows, y, train, full.ratio)
        tables = []
        for at, span in enumerate(levels.spans):
            group = nearest(centres[at], fold.effect[span])
            settled = _settled(full, fold, at, span)
            group[settled] = groups[at][settled]
            tables.append(group)
        return test, tables

    trained = [np.full(len(y), middle, np.int16) for middle in middles]
    for test, tables in (in_threads if len(y) > LARGE // 10 else in_turn)(out_of_fold, splits):
        for code, table, out in zip(rows.codes, tables, trained, strict=True):
            _encode_rows(test, code, table, out)

    pools: dict[int, tuple[int, str]] = {}
    column, unseen, training = np.empty(len(levels), np.int32), [], []
    for at, span in enumerate(levels.spans):
        later = np.bincount(groups[at], full.count[span], len(centres[at]))
        kept = centres[at][count_codes(trained[at], len(later)) >= _STARVED * later]
        first = len(pools)
        column_of_group = first + nearest(kept, centres[at])
        column[span] = column_of_group[groups[at]]
        unseen.append(range(column_of_group[middles[at]], column_of_group[middles[at]] + 1))
        pools |= {first + slot: (at, f"group_{slot}({centre * scale + 0.0:+.3g})") for slot, centre in enumerate(kept)}
        training.append((trained[at], column_of_group))
    details = {"effect": full.effect * scale}
    lookup = Lookup(levels, column, len(pools), tuple(unseen), pools, True, uses_outcome=True, details=details)
    return lookup, training


def _settled(full: Shrunk, fold: Shrunk, at: int, span: slice) -> Array:
    """Levels that keep their final group in this fold, so that a cut point nearby cannot split them.

    The fold's training rows alone must pin the effect down, and agree with all rows. Otherwise the final
    group would carry the held-out outcomes, as when a level lives mostly in one held-out group.
    """
    count, ratio = fold.count[span], full.ratio[at]
    level = np.flatnonzero(count >= 30)
    n, gap = count[level], np.abs(fold.effect[span][level] - full.effect[span][level])
    is_well_observed = (n * ratio >= 9) | (n >= 0.02 * count.sum())
    agrees = gap <= np.sqrt(full.noise) * np.maximum(3 / np.sqrt(n), np.sqrt(ratio) / 4)
    return level.compress(is_well_observed & agrees)


@kernel
def _encode_rows(test: Array, code: Array, table: Array, out: Array) -> None:
    for row in test:
        out[row] = table[code[row]]
