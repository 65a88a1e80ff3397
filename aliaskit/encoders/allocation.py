"""Spending a budget of columns by frequency."""

import numpy as np

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array
from aliaskit.data.levels import Levels
from aliaskit.encoders.lookup import Lookup, spread

TAILS = ("bands", "pool", "hash")
DEFAULT_BANDS = 8  # Measured by `python -m simulations.quality`.


def checked_budget(n_columns: object, n_features: int) -> int:
    budget = checks.whole_number("n_columns", n_columns)
    if budget < n_features:
        raise InputError(
            f"{option('n_columns')} is {budget}, too small for {n_features} features: each needs a column of its own. "
            f"Pass at least {n_features}."
        )
    return budget


def allocate(
    levels: Levels, n_columns: int, tail: str = "bands", min_count: int = 1, n_bands: int = DEFAULT_BANDS
) -> Lookup:
    """Give the most frequent levels columns of their own, and each feature's other levels its tail columns."""
    n_features = len(levels.features)
    budget = checked_budget(n_columns, n_features)
    eligible = np.flatnonzero(levels.count >= min_count)
    ranked = levels.heaviest(eligible, levels.count[eligible], budget - n_features)

    def is_in_tail(n_own: int) -> Array:
        found = np.ones(len(levels), bool)
        found[ranked[:n_own]] = False
        return found

    # Every feature keeps one tail column, for unseen levels. Further ones take at most half of the rest.
    in_tail = is_in_tail(len(ranked))
    spare = max((budget - n_features) // 2, budget - n_features - len(ranked))
    tails = [levels.count[span][in_tail[span]] for span in levels.spans]
    if tail == "bands":
        wanted = np.array([len(_band_floors(count, n_bands)) - 1 for count in tails])
    else:
        wanted = np.array([max(len(count) - 1, 0) if tail == "hash" else 0 for count in tails])
        wanted = wanted * spare // max(wanted.sum(), 1) if len(ranked) + n_features == budget else wanted
    widths = 1 + (wanted if wanted.sum() <= spare else wanted * spare // wanted.sum())
    n_own = min(budget - int(widths.sum()), len(ranked))
    in_tail, own = is_in_tail(n_own), ranked[:n_own]

    pools: dict[int, tuple[int, str]] = {}
    column, unseen, first = np.empty(len(levels), np.int32), [], 0
    for at, (feature, span) in enumerate(zip(levels.features, levels.spans, strict=True)):
        mine = own[levels.feature_index[own] == at]
        column[mine] = first + np.arange(len(mine))
        first += len(mine)
        rest = np.flatnonzero(in_tail[span])
        count = levels.count[span][rest]
        if tail == "hash" and len(rest):
            names = [f"hashed_{slot}" for slot in range(widths[at])]
            unseen.append(range(first, first + len(names)))
            column[span][rest] = spread(feature.take(rest), unseen[-1])
        else:
            floors = _band_floors(count, int(widths[at]))
            names = _band_names(floors, count)[::-1]
            unseen.append(range(first + len(names) - 1, first + len(names)))
            column[span][rest] = first + len(names) - np.searchsorted(floors, count, side="right")
        pools |= {first + slot: (at, name) for slot, name in enumerate(names)}
        first += len(names)
    return Lookup(levels, column, first, tuple(unseen), pools, on_purpose=tail == "bands")


def _band_floors(count: Array, n_bands: int) -> Array:
    """The least count of each band. Bands hold about equally many rows, and equal counts share a band."""
    if n_bands == 1 or not len(count):
        return np.ones(1, np.int64)
    sizes, n_levels = np.unique(count, return_counts=True)
    rows = sizes * n_levels
    band = ((np.cumsum(rows) - rows / 2) / rows.sum() * n_bands).astype(int)
    return np.asarray(sizes[np.unique(band, return_index=True)[1]])


def _band_names(floors: Array, count: Array) -> list[str]:
    if len(floors) == 1:
        return ["rare" if len(count) else "unseen"]
    ceilings = [*(floors[1:] - 1), count.max()]
    return [f"count_{low}" + (f"_to_{high}" if high > low else "") for low, high in zip(floors, ceilings, strict=True)]
