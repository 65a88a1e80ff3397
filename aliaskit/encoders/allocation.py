"""Sharing out a budget of columns by how often levels occur, without looking at any outcome.

The most frequent levels get a column each. The other levels of a feature, its tail, share a few columns: by default
bands of similar count, since rarity itself often predicts. Levels that arrive later get one more column, which no
training row uses, so a model gives them no effect and never that of some unrelated rare level.

Everything here is a function of sums by level, so rows can be counted in any engine, or streamed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array
from aliaskit.data.levels import Feature, Levels
from aliaskit.encoders.lookup import Lookup, spread

TAILS = ("bands", "pool", "hash")
DEFAULT_BANDS = 8  # Measured by `python -m simulations.quality`.
_HALF_LIFE = 0.1  # As a share of all rows. A shorter one follows change sooner, and ranks steady levels less well.


def recency(share_later: Array) -> Array:
    """How much a row counts, given the share of all rows that are later than it: 1 for the latest, and then less."""
    return np.asarray(0.5 ** (share_later / _HALF_LIFE))


def checked_budget(n_columns: object, n_features: int) -> int:
    budget = checks.whole_number("n_columns", n_columns)
    if budget < n_features:
        raise InputError(
            f"{option('n_columns')} is {budget}, too small for {n_features} features: each needs a column of its own. "
            f"Pass at least {n_features}."
        )
    return budget


def allocate(
    levels: Levels,
    n_columns: int,
    tail: str = "bands",
    min_count: int = 1,
    n_bands: int = DEFAULT_BANDS,
    recent: Array | None = None,
) -> Lookup:
    """A table of at most `n_columns`, in which the most frequent levels have columns of their own.

    Each feature has a run of columns: those of single levels, from the most frequent down, then its tail, and last the
    column for unseen levels. If `recent` is given, it ranks the levels. It is each level's sum over its rows of
    weight times `recency`.
    """
    free = checked_budget(n_columns, len(levels.features)) - len(levels.features)  # Each feature has one column anyway.
    # Rounding to single precision keeps ties that the order of summing would break.
    score = frequency(levels) if recent is None else recent.astype(np.float32)
    eligible = np.flatnonzero(is_eligible(levels, min_count))
    ranked = levels.heaviest(eligible, score[eligible], free)
    tail_widths = _tail_widths(levels, ranked, free, tail, n_bands)
    left = free - int((tail_widths - 1).sum())
    own = _affordable(levels, ranked, tail_widths, left) if tail == "bands" else ranked[:left]
    return _laid_out(levels, own, tail_widths, tail)


def frequency(levels: Levels) -> Array:
    """Each level's weight, which is its count unless rows are weighted or have values."""
    return levels.count if levels.squares is None else levels.squares


def is_eligible(levels: Levels, min_count: int) -> Array:
    """Whether each level may have a column. A weight of 3 stands for three rows, and one of 0.1 still for one."""
    return np.asarray((levels.count >= min_count) | (frequency(levels) >= min_count))


def side_by_side(levels: Levels, parts: Sequence[Lookup]) -> Lookup:
    """One lookup from a lookup for each feature of `levels`. Each part's columns are that feature's table."""
    firsts = np.cumsum([0, *(part.n_columns for part in parts)]).tolist()
    placed = list(zip(firsts, parts, strict=False))
    return replace(
        parts[0],
        levels=levels,
        column=np.concatenate([first + part.column for first, part in placed]),
        n_columns=firsts[-1],
        unseen=tuple(range(first + part.unseen[0].start, first + part.unseen[0].stop) for first, part in placed),
        pools={
            first + column: (at, name)
            for at, (first, part) in enumerate(placed)
            for column, (_, name) in part.pools.items()
        },
        reserved=tuple(first + column for first, part in placed for column in part.reserved),
        tables=tuple(range(first, first + part.n_columns) for first, part in placed),
    )


def _is_left_out(levels: Levels, own: Array) -> Array:
    found = np.ones(len(levels), bool)
    found[own] = False
    return found


def _owners(levels: Levels, positions: Array) -> Array:
    return np.searchsorted(levels.starts, positions, side="right") - 1


def _tail_widths(levels: Levels, ranked: Array, free: int, tail: str, n_bands: int) -> Array:
    """The most columns for each feature's tail. Past the first, they take half of the free columns, or any unused."""
    spare = max(free // 2, free - len(ranked))
    in_tail = _is_left_out(levels, ranked)
    tails = [frequency(levels)[span][in_tail[span]] for span in levels.spans]
    if tail == "pool":
        return np.ones(len(tails), int)
    if tail == "bands":
        wanted = np.array([len(_band_floors(count, n_bands)) - 1 for count in tails])
        n_banded = int(np.count_nonzero(wanted))  # Each needs one more column, for unseen levels.
        spare = min(spare, max(free - n_banded, 0))
    else:
        wanted = np.array([max(len(count) - 1, 0) for count in tails])
    takes_all_spare = tail == "hash" and len(ranked) == free
    if takes_all_spare or wanted.sum() > spare:
        wanted = wanted * spare // max(wanted.sum(), 1)
    return np.asarray(1 + wanted)


def _affordable(levels: Levels, ranked: Array, tail_widths: Array, left: int) -> Array:
    """As many of `ranked` as `left` columns pay for, along with the columns for unseen levels.

    While all levels of a feature share one column, unseen levels can safely join them. Once any are told apart, unseen
    levels need a column of their own. So a feature's first level costs two columns, unless its bands have paid for
    that already, and its last level costs none, because it frees the tail's column.
    """
    owner = _owners(levels, ranked)
    cost = np.ones(len(ranked), int)
    for at, feature in enumerate(levels.features):
        places = np.flatnonzero(owner == at)
        cost[places[:1]] += tail_widths[at] == 1
        cost[places[len(feature) - 1 :]] -= 1
    return ranked[: np.searchsorted(np.cumsum(cost), left - np.count_nonzero(tail_widths > 1), side="right")]


@dataclass(frozen=True)
class _Tail:
    """One feature's shared columns, numbered from 0."""

    names: list[str]
    column: Array | int  # Of each level in the tail.
    unseen: range


def _laid_out(levels: Levels, own: Array, tail_widths: Array, tail: str) -> Lookup:
    in_tail = _is_left_out(levels, own)
    owner = _owners(levels, own)
    column = np.empty(len(levels), np.int32)
    pools: dict[int, tuple[int, str]] = {}
    unseen = []
    first = 0
    for at, (feature, span) in enumerate(zip(levels.features, levels.spans, strict=True)):
        mine = own[owner == at]
        column[mine] = first + np.arange(len(mine))
        first += len(mine)

        is_rest = in_tail[span]
        if not is_rest.any():
            rest = _Tail(["unseen"], 0, range(1))
        elif tail == "hash":
            rest = _hashed_tail(feature.take(np.flatnonzero(is_rest)), int(tail_widths[at]))
        else:
            rest = _banded_tail(frequency(levels)[span][is_rest], int(tail_widths[at]))
            if tail == "bands" and len(mine) + len(rest.names) > 1:
                rest = _Tail([*rest.names, "unseen"], rest.column, range(len(rest.names), len(rest.names) + 1))
        column[span][is_rest] = first + rest.column
        unseen.append(range(first + rest.unseen.start, first + rest.unseen.stop))
        pools |= {first + slot: (at, name) for slot, name in enumerate(rest.names)}
        first += len(rest.names)
    return Lookup(levels, column, first, tuple(unseen), pools, on_purpose=tail == "bands")


def _hashed_tail(feature: Feature, width: int) -> _Tail:
    return _Tail([f"hashed_{slot}" for slot in range(width)], spread(feature, range(width)), range(width))


def _banded_tail(count: Array, most_bands: int) -> _Tail:
    """The most frequent band comes first."""
    floors = _band_floors(count, most_bands)
    band = np.zeros(len(count), np.int32)
    for floor in floors[1:]:
        band += count < floor
    return _Tail(_band_names(floors, count)[::-1], band, range(1))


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
        return ["rare"]
    if count.dtype.kind == "f" and (count % 1).any():
        return [f"weight_from_{floor:.4g}" for floor in floors]
    lows = floors.astype(np.int64).tolist()
    highs = [*(low - 1 for low in lows[1:]), int(count.max())]
    return [f"count_{low}" + (f"_to_{high}" if high > low else "") for low, high in zip(lows, highs, strict=True)]
