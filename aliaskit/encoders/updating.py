"""Following a drifting stream of levels while the columns stay still.

A level's recent weight is its weight in the new rows, plus a part of its recent weight before. Two weights differ
clearly if the difference is over some standard errors, taking counts as Poisson: a - b > z sqrt(a + b).
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.levels import Levels
from aliaskit.encoders.allocation import is_eligible
from aliaskit.encoders.lookup import Change, Lookup, spread

_LEAST_MEMORY = 0.25  # Earlier rows count for at least this part of what they did before the update.
_CLEAR = 2.0  # Standard errors.
_MOST_MOVED = 0.05  # The share of a feature's entries that one update may move. Further moves wait for the next.
# A level that has risen by this many standard errors never waits. Less is asked of one that was never seen before.
# Six are needed because real counts vary more than Poisson's. This and the memory were chosen on monthly flights.
_SURGE = 6.0
_SURGE_FROM_NOTHING = 3.0


@dataclass(frozen=True)
class _Evidence:
    """For each level. Weights are in units of the mean weight of an entry, so that they read as counts."""

    recent: Array
    rise: Array  # In standard errors: how far its weight in the new rows is above what the earlier rows foretold.
    has_surged: Array
    shares: Array  # Of its feature's entries: in the earlier rows, and in the new ones.


class _Move(NamedTuple):
    level: int
    column: int
    evicted: int | None  # The level that had the column, unless it was reserved.


def updated(lookup: Lookup, new: Levels, min_count: int) -> Lookup:
    """The lookup after the rows counted in `new`. Only levels that gain or lose a column of their own move."""
    levels = lookup.levels + new
    earlier = _over(levels, lookup.levels, lookup.levels.weight if lookup.recent is None else lookup.recent)
    earlier_rows = lookup.levels.n_rows if lookup.recent is None else lookup.recent_rows
    arrived = _over(levels, new, new.weight)
    # New rows take the place of as many earlier ones, so many small updates forget about as fast as one large one.
    memory = max(1 - new.n_rows / max(earlier_rows, 1), _LEAST_MEMORY)
    recent = memory * earlier + arrived

    standing = replace(lookup, levels=levels, column=lookup.assign(levels).column)
    unit = levels.weight.sum() / max(levels.count.sum(), 1) or 1.0
    rise = _rise(earlier / unit, arrived / unit, new.n_rows / max(earlier_rows, 1))
    has_surged = rise > np.where(earlier > 0, _SURGE, _SURGE_FROM_NOTHING)
    shares = np.column_stack([_shares(levels, earlier), _shares(levels, arrived)])
    evidence = _Evidence(recent / unit, rise, has_surged, shares)
    may_gain = is_eligible(levels, min_count)
    tables = lookup.tables or [range(lookup.n_columns)]
    moves = [move for table in tables for move in _choose_moves(standing, evidence, may_gain, table)]
    return replace(_moved(standing, moves), recent=recent, recent_rows=memory * earlier_rows + new.n_rows)


def _over(levels: Levels, some: Levels, values: Array) -> Array:
    """The values of some levels, at their positions among all."""
    found = np.zeros(len(levels))
    for at, feature in enumerate(levels.features):
        found[levels.spans[at]][feature.find(some.features[at])] = values[some.spans[at]]
    return found


def _shares(levels: Levels, weight: Array) -> Array:
    totals = levels.by_feature(weight)
    return np.asarray(weight / np.where(totals > 0, totals, 1)[levels.feature_index])


def _rise(earlier: Array, arrived: Array, ratio: float) -> Array:
    """(arrived - ratio earlier) / sqrt(arrived + ratio² earlier), where `ratio` is new rows over earlier rows."""
    return np.asarray((arrived - ratio * earlier) / np.sqrt(np.maximum(arrived + ratio**2 * earlier, 1e-9)))


def _is_clearly_more(first: float, second: float) -> bool:
    return bool(first - second > _CLEAR * (first + second) ** 0.5)


def _choose_moves(lookup: Lookup, evidence: _Evidence, may_gain: Array, table: range) -> list[_Move]:
    """The moves within one table. Reserved columns are given out before any level loses its column."""
    levels = lookup.levels
    recent = evidence.recent
    in_table = (lookup.column >= table.start) & (lookup.column < table.stop)
    may_gain = may_gain & in_table
    owners = np.flatnonzero(lookup.is_own & in_table)
    weakest_last = levels.heaviest(owners, recent[owners], len(owners)).tolist()
    reserved = sorted((column for column in lookup.reserved if column in table), reverse=True)
    has_room_for_all = np.count_nonzero(may_gain & ~lookup.is_own) <= len(reserved)
    to_beat = 0.0 if has_room_for_all or not len(owners) else recent[owners].min()

    moves = []
    moved = np.zeros((len(levels.features), 2))
    for level in _challengers(lookup, evidence, may_gain | (lookup.is_own & in_table), len(owners) + len(reserved)):
        is_frequent = evidence.rise[level] > _CLEAR or _is_clearly_more(recent[level], to_beat)
        if reserved and is_frequent:
            evicted = None
        elif not reserved and weakest_last and _is_clearly_more(recent[level], recent[weakest_last[-1]]):
            evicted = weakest_last[-1]
        else:
            continue
        movers = [level] if evicted is None else [level, evicted]
        cost = np.zeros_like(moved)
        np.add.at(cost, levels.feature_index[movers], evidence.shares[movers])
        is_too_much = (moved + cost)[cost > 0].max(initial=0) > _MOST_MOVED
        is_first = not moved[levels.feature_index[level]].any()  # Or a level above the limit would wait for ever.
        if is_too_much and not (is_first or evidence.has_surged[level]):
            continue
        moved += cost
        moves.append(_Move(level, reserved.pop() if reserved else int(lookup.column[weakest_last.pop()]), evicted))
    return moves


def _challengers(lookup: Lookup, evidence: _Evidence, is_rival: Array, n_places: int) -> list[int]:
    """Pooled levels of the new rows that a fit on the recent weights would give a column. Surges come first."""
    rivals = np.flatnonzero(is_rival)
    best = lookup.levels.heaviest(rivals, evidence.recent[rivals], n_places)
    pooled = best[~lookup.is_own[best] & (evidence.shares[best, 1] > 0)]
    return list(pooled[np.argsort(~evidence.has_surged[pooled], kind="stable")].tolist())


def _moved(lookup: Lookup, moves: list[_Move]) -> Lookup:
    """A level that loses its column goes where unseen levels go."""
    levels = lookup.levels
    column = lookup.column.copy()
    losers = np.sort(np.array([move.evicted for move in moves if move.evicted is not None], np.intp))
    movers = np.concatenate([np.array([move.level for move in moves], np.intp), losers])
    owners = [levels.features[at].name for at in levels.feature_index[movers]]
    called = dict(zip(movers.tolist(), zip(owners, levels.text_at(movers).to_pylist(), strict=True), strict=True))

    changes = []
    for level, target, evicted in moves:
        column[level] = target
        previous = (None, None) if evicted is None else called[evicted]
        changes.append(Change(target, *called[level], *previous))
    evicted_levels = levels.take(losers)
    for feature, span, unseen in zip(evicted_levels.features, evicted_levels.spans, lookup.unseen, strict=True):
        if len(feature):
            column[losers[span]] = spread(feature, unseen)
    reserved = set(lookup.reserved) - {move.column for move in moves}
    return replace(lookup, column=column, reserved=tuple(sorted(reserved)), changes=tuple(sorted(changes)))
