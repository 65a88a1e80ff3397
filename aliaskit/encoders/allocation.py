"""Spending a budget of columns by frequency."""

from dataclasses import dataclass

import numpy as np

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array
from aliaskit.data.levels import Feature, Levels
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
    """Give the heaviest levels columns of their own, and each feature's other levels its tail columns.

    Each feature has a run of columns: first those of its own levels, from the heaviest down, and then its tail.
    """
    n_features = len(levels.features)
    free = checked_budget(n_columns, n_features) - n_features  # Every feature keeps a column for unseen levels.
    eligible = np.flatnonzero(is_eligible(levels, min_count))
    ranked = levels.heaviest(eligible, frequency(levels)[eligible], free)
    tail_widths = 1 + _further_tail_columns(levels, ranked, free, tail, n_bands)
    own = ranked[: n_features + free - int(tail_widths.sum())]
    return _laid_out(levels, own, tail_widths, tail)


def frequency(levels: Levels) -> Array:
    """What levels are ranked by: their weight, which is their count unless rows are weighted or have values."""
    return levels.count if levels.squares is None else levels.squares


def is_eligible(levels: Levels, min_count: int) -> Array:
    """Whether each level may have a column. A weight of 3 stands for three rows, and one of 0.1 still for one."""
    return np.asarray((levels.count >= min_count) | (frequency(levels) >= min_count))


def _is_left_out(levels: Levels, own: Array) -> Array:
    found = np.ones(len(levels), bool)
    found[own] = False
    return found


def _further_tail_columns(levels: Levels, ranked: Array, free: int, tail: str, n_bands: int) -> Array:
    """For each feature, its tail columns past the first. They take half of the free columns at most, or any unused."""
    spare = max(free // 2, free - len(ranked))
    in_tail = _is_left_out(levels, ranked)
    tails = [frequency(levels)[span][in_tail[span]] for span in levels.spans]
    if tail == "pool":
        return np.zeros(len(tails), int)
    if tail == "bands":
        wanted = np.array([len(_band_floors(count, n_bands)) - 1 for count in tails])
    else:
        wanted = np.array([max(len(count) - 1, 0) for count in tails])
    takes_all_spare = tail == "hash" and len(ranked) == free
    if takes_all_spare or wanted.sum() > spare:
        return np.asarray(wanted * spare // max(wanted.sum(), 1))
    return wanted


@dataclass(frozen=True)
class _Tail:
    """One feature's tail, with its columns numbered from 0."""

    names: list[str]
    column: Array | int  # Of each level in it.
    unseen: range


def _laid_out(levels: Levels, own: Array, tail_widths: Array, tail: str) -> Lookup:
    in_tail = _is_left_out(levels, own)
    owner = np.searchsorted(levels.starts, own, side="right") - 1
    column = np.empty(len(levels), np.int32)
    pools: dict[int, tuple[int, str]] = {}
    unseen = []
    first = 0
    for at, (feature, span) in enumerate(zip(levels.features, levels.spans, strict=True)):
        mine = own[owner == at]
        column[mine] = first + np.arange(len(mine))
        first += len(mine)

        is_rest = in_tail[span]
        if tail == "hash" and is_rest.any():
            rest = _hashed_tail(feature.take(np.flatnonzero(is_rest)), int(tail_widths[at]))
        else:
            rest = _banded_tail(frequency(levels)[span][is_rest], int(tail_widths[at]))
        column[span][is_rest] = first + rest.column
        unseen.append(range(first + rest.unseen.start, first + rest.unseen.stop))
        pools |= {first + slot: (at, name) for slot, name in enumerate(rest.names)}
        first += len(rest.names)
    return Lookup(levels, column, first, tuple(unseen), pools, on_purpose=tail == "bands")


def _hashed_tail(feature: Feature, width: int) -> _Tail:
    return _Tail([f"hashed_{slot}" for slot in range(width)], spread(feature, range(width)), range(width))


def _banded_tail(count: Array, most_bands: int) -> _Tail:
    """The most frequent band comes first, and unseen levels join the last."""
    floors = _band_floors(count, most_bands)
    band = np.zeros(len(count), np.int32)
    for floor in floors[1:]:
        band += count < floor
    return _Tail(_band_names(floors, count)[::-1], band, range(len(floors) - 1, len(floors)))


def _band_floors(count: Array, n_bands: int) -> Array:
    """The least count of each band. Bands hold about equally many rows, and equal counts share a band."""
    if n_bands == 1 or not count.any():
        return np.ones(1, np.int64)
    sizes, n_levels = np.unique(count, return_counts=True)
    rows = sizes * n_levels
    band = ((np.cumsum(rows) - rows / 2) / rows.sum() * n_bands).astype(int)
    return np.asarray(sizes[np.unique(band, return_index=True)[1]])


def _band_names(floors: Array, count: Array) -> list[str]:
    if len(floors) == 1:
        return ["rare" if len(count) else "unseen"]
    if count.dtype.kind == "f" and (count % 1).any():
        return [f"weight_from_{floor:.4g}" for floor in floors]
    lows = floors.astype(np.int64).tolist()
    highs = [*(low - 1 for low in lows[1:]), int(count.max())]
    return [f"count_{low}" + (f"_to_{high}" if high > low else "") for low, high in zip(lows, highs, strict=True)]
