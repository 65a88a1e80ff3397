"""Following a drifting stream of levels while the columns stay still, so that a trained model can go on training.

A level's recent weight is its weight in the new rows, plus a part of its recent weight before. A level that has become
frequent takes a reserved column, or that of a level which is now clearly rarer. Two weights differ clearly if they are
two standard errors apart, taking counts as Poisson: a - b > 2 sqrt(a + b).
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.levels import Levels
from aliaskit.encoders.allocation import is_eligible
from aliaskit.encoders.lookup import Change, Lookup, spread

_LEAST_MEMORY = 0.25  # Earlier rows count for at least this part of what they did before the update.
_CLEAR = 2.0  # Standard errors.
_MOST_MOVED = 0.05  # The share of a feature's entries that one update may move. Further moves wait for the next.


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
    # Divided by the mean weight of an entry, weights read as counts.
    counts = recent / (levels.weight.sum() / max(levels.count.sum(), 1) or 1.0)
    shares = np.column_stack([_shares(levels, earlier), _shares(levels, arrived)])
    may_gain = is_eligible(levels, min_count)
    tables = lookup.tables or [range(lookup.n_columns)]
    moves = [move for table in tables for move in _choose_moves(standing, counts, shares, may_gain, table)]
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


def _choose_moves(lookup: Lookup, recent: Array, shares: Array, may_gain: Array, table: range) -> list[_Move]:
    """The moves within one table. Reserved columns are given out before any level loses its column.

    `shares` holds each level's share of its feature's entries: in the earlier rows, and in the new ones.
    """
    levels = lookup.levels
    in_table = (lookup.column >= table.start) & (lookup.column < table.stop)
    owners = np.flatnonzero(lookup.is_own & in_table)
    weakest_last = levels.heaviest(owners, recent[owners], len(owners)).tolist()
    reserved = sorted((column for column in lookup.reserved if column in table), reverse=True)
    rivals = np.flatnonzero((may_gain | lookup.is_own) & in_table)
    n_places = len(owners) + len(reserved)
    best = levels.heaviest(rivals, recent[rivals], n_places)  # A fit on the recent weights would give these a column.

    moves = []
    moved = np.zeros((len(levels.features), 2))
    for level in best[~lookup.is_own[best] & (shares[best, 1] > 0)].tolist():
        to_beat = recent[weakest_last[-1]] if weakest_last and len(rivals) > n_places else 0.0
        if recent[level] - to_beat <= _CLEAR * (recent[level] + to_beat) ** 0.5:
            continue
        evicted = None if reserved else weakest_last[-1]
        movers = [level] if evicted is None else [level, evicted]
        cost = np.zeros_like(moved)
        np.add.at(cost, levels.feature_index[movers], shares[movers])
        # A move that is past the limit by itself cannot wait, since it would wait for ever.
        if cost.max() <= _MOST_MOVED < (moved + cost)[cost > 0].max(initial=0):
            continue
        moved += cost
        moves.append(_Move(level, reserved.pop() if reserved else int(lookup.column[weakest_last.pop()]), evicted))
    return moves


def _moved(lookup: Lookup, moves: list[_Move]) -> Lookup:
    """The lookup after the moves, with a record of each."""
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
    for at, (feature, span) in enumerate(zip(evicted_levels.features, evicted_levels.spans, strict=True)):
        if len(feature):
            column[losers[span]] = spread(feature, _rarest_pool(lookup, at))
    reserved = set(lookup.reserved) - {move.column for move in moves}
    return replace(lookup, column=column, reserved=tuple(sorted(reserved)), changes=tuple(sorted(changes)))


def _rarest_pool(lookup: Lookup, at: int) -> range:
    """Where evicted levels go. If they took the column for unseen levels, training would give it their effect."""
    trained = [column for column, (owner, name) in lookup.pools.items() if owner == at and name != "unseen"]
    return range(max(trained), max(trained) + 1) if trained and len(lookup.unseen[at]) == 1 else lookup.unseen[at]
