"""Divide a budget between the tables of several features, so that the model loses least.

Tables do not disturb each other, so the forecast gives each feature a curve of loss against width, and the budget goes
where a curve is steepest. With an outcome, that division is then improved by measuring.
"""

import heapq
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from aliaskit.analysis.advice.resizer import Resizer
from aliaskit.analysis.advice.variants import resized_encoder
from aliaskit.analysis.design import Design
from aliaskit.base.checks import MAX_COLUMNS
from aliaskit.base.errors import InputError, option
from aliaskit.base.threads import in_turn
from aliaskit.base.types import Array
from aliaskit.data.levels import Levels
from aliaskit.gain_lost.forecast import forecast_by_feature
from aliaskit.gain_lost.losses import Losses
from aliaskit.gain_lost.trials import ByFrequency, Fixed
from aliaskit.hashing.assignment import Hasher

_MANY_LEVELS = 1_000_000
_MOST_COLUMNS_PER_LEVEL = 1024  # Wider than this, a hash leaves a thousandth of the levels aliased.
_MOVES = (16, 4, 2, 2, 2**0.5)  # In each round of measuring, a feature's share of the budget may change by this factor.
_TASK = "Sizing tables"


@dataclass(frozen=True)
class _Tables:
    """A table for each audited feature. Widths are multiples of `unit`, and `costs` are those of one column."""

    resizer: Resizer
    costs: Array
    budget: float

    @property
    def levels(self) -> Levels:
        return self.resizer.design.levels

    @property
    def hasher(self) -> Hasher | None:
        return self.resizer.design.hasher

    @property
    def unit(self) -> int:
        return self.hasher.stride if self.hasher else 1

    @property
    def least(self) -> int:
        return max(self.unit, 1 + bool(self.hasher and self.hasher.scheme.writes_quotient))

    @cached_property
    def most(self) -> Array:
        """For each table, the width past which it gains nothing or cannot be afforded."""
        affordable = np.minimum(self.budget / self.costs, MAX_COLUMNS // len(self.costs)).astype(np.int64)
        return np.array([self._without_collisions(at, limit // self.unit) for at, limit in enumerate(affordable)])

    def _without_collisions(self, at: int, most_units: int) -> int:
        levels = self.levels.only([at])
        hasher = self.hasher
        if hasher is None:
            return min(len(levels) + 1, most_units)

        def is_clear(n_units: int) -> bool:
            alone = replace(hasher, n_columns=max(n_units * self.unit, self.least), blocks=(), widths=())
            return not Design(levels, alone.assign(levels)).pooled_tally.levels_aliased

        # One hash needs a column for each level at least. Between two doublings, bisection finds a width that is clear.
        low = high = min(len(levels) if hasher.n_entries == 1 else 1, most_units)
        while high < most_units and not is_clear(high):
            low, high = high, min(2 * high, most_units)
        return max((low + bisect_left(range(low, high), True, key=is_clear)) * self.unit, self.least)

    def trial(self, widths: Array) -> Fixed | ByFrequency:
        if self.hasher is None:
            encoder = resized_encoder(self.resizer.encoding, dict(zip(self.levels.names, widths.tolist(), strict=True)))
            return self.resizer.trial_of(encoder)
        names = tuple(feature.renamed(self.hasher.key_names).name for feature in self.levels.features)
        hasher = replace(self.hasher, n_columns=int(widths.sum()), blocks=names, widths=tuple(widths.tolist()))
        return Fixed(hasher.assign)

    def spending(self, shares: Array) -> Array:
        """The widths at which each feature has its least width, and this share of the rest of the budget.

        What a table cannot use is divided among the others.
        """
        widths = np.full(len(shares), self.least, np.int64)
        is_open = widths < self.most
        while is_open.any():
            spare = self.budget - widths @ self.costs
            more = spare * shares * is_open / shares[is_open].sum() / self.costs
            is_filled = is_open & (widths + more >= self.most)
            if not is_filled.any():
                return np.asarray(widths + more.astype(np.int64) // self.unit * self.unit)
            widths[is_filled] = self.most[is_filled]
            is_open &= ~is_filled
        return widths

    def topped_up(self, widths: Array) -> list[Array]:
        """For each feature that can use it, `widths` with the rest of the budget given to that feature."""
        spare = self.budget - widths @ self.costs
        more = np.minimum(spare / self.costs, self.most - widths).astype(np.int64) // self.unit * self.unit
        return [widths + change for change in np.diag(more) if change.any()]


def size_tables(resizer: Resizer, budget: float, cost: Mapping[str, float]) -> tuple[dict[str, int], float]:
    """Each feature's width, and the `gain_lost` of those tables. The widths times their costs are within `budget`."""
    levels = resizer.design.levels
    tables = _Tables(resizer, np.array([cost[name] for name in levels.names], float), budget)
    if (needed := tables.least * tables.costs.sum()) > budget:
        raise InputError(
            f"{option('budget')} is {budget:,g}, and the smallest tables for these {len(levels.names)} features cost "
            f"{needed:,g}. Raise it."
        )
    losses = resizer.losses if resizer.losses.validator else Losses(levels)  # A stored audit goes by counts.
    tried: dict[tuple[int, ...], float] = {}

    def best_with(candidates: list[Array]) -> Array:
        keys = [tuple(widths.tolist()) for widths in candidates]
        shares = losses.of_each([(f"tables {key}", tables.trial(np.array(key))) for key in keys])
        tried.update(zip(keys, (share.gain_lost for share in shares), strict=True))
        return np.array(min(tried, key=tried.__getitem__))

    even_splits = [tables.spending(np.ones(len(tables.costs))), tables.spending(tables.costs)]
    on_the_grid = np.minimum(_by_forecast(tables), tables.most)
    best = best_with([on_the_grid, *tables.topped_up(on_the_grid), *even_splits])
    # Shift the budget towards or away from each feature, while the measured loss falls.
    for factor in _MOVES if losses.is_measured and len(best) > 1 else ():
        changes = 1 + np.eye(len(best)) * (factor - 1)
        best = best_with([tables.spending(best * tables.costs * change) for change in (*changes, *(1 / changes))])
    return dict(zip(levels.names, best.tolist(), strict=True)), tried[tuple(best.tolist())]


def _by_forecast(tables: _Tables) -> Array:
    """The widths on a grid that the forecast likes best."""
    sizes = np.diff(tables.levels.starts)
    widest = max(min(_MOST_COLUMNS_PER_LEVEL * sizes.max(), tables.most.max()), tables.least)
    steps_per_doubling = 2 if sizes.sum() > _MANY_LEVELS else 4  # Each step hashes every level.
    n_steps = int(np.log2(widest / tables.least) * steps_per_doubling) + 1
    grid = np.unique(np.geomspace(tables.least, widest, n_steps + 1).astype(np.int64) // tables.unit * tables.unit)
    grid = grid.clip(tables.least)

    def losses_at(width: int) -> Array:
        trial = tables.trial(np.minimum(width, tables.most))
        return forecast_by_feature(tables.levels, trial.assign(tables.levels))

    curves = np.transpose(in_turn(losses_at, grid.tolist(), _TASK))
    return _steepest_descent(grid, curves, tables.costs, tables.budget)


def _steepest_descent(grid: Array, curves: Array, costs: Array, budget: float) -> Array:
    """Widen whichever table saves most for its cost, for as long as the budget allows any saving."""
    position = np.zeros(len(costs), np.intp)

    def best_step(feature: int) -> tuple[float, int, int]:
        at = position[feature]
        price = (grid[at:] - grid[at]) * costs[feature]
        is_affordable = (price > 0) & (price <= budget - grid[position] @ costs)
        saving = np.divide(curves[feature, at] - curves[feature, at:], price, np.zeros(len(price)), where=is_affordable)
        return -saving.max(), feature, int(at + saving.argmax())

    queue = sorted(map(best_step, range(len(costs))))
    while queue[0][0] < 0:
        _, feature, target = queue[0]
        if best_step(feature)[2] == target:  # Otherwise the others have spent what this step needed.
            position[feature] = target
        heapq.heapreplace(queue, best_step(feature))
    return np.asarray(grid[position])
