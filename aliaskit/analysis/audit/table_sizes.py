"""Dividing a budget between the tables of several features, so that the model loses least."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from aliaskit.analysis.design import Design
from aliaskit.base.checks import MAX_COLUMNS
from aliaskit.base.errors import InputError, option
from aliaskit.base.threads import in_turn
from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.gain_lost.forecast import forecast_by_feature, forecast_gain_lost
from aliaskit.hashing.assignment import Hasher

if TYPE_CHECKING:
    from aliaskit.gain_lost.validator import Meter

_MANY_LEVELS = 1_000_000
_MOST_COLUMNS_A_LEVEL = 1024  # Wider than this, a hash leaves a thousandth of the levels aliased.
_MOVES = (16, 4, 2, 2, 2**0.5)  # In each round of measuring, a feature's share of the budget may change by this factor.
_TASK = "Sizing tables"


@dataclass(frozen=True)
class _Tables:
    """A table for each feature of `levels`. Widths are multiples of `unit`, and `costs` are those of one column."""

    levels: Levels
    hasher: Hasher
    costs: Array
    budget: float

    @property
    def unit(self) -> int:
        return self.hasher.stride

    @property
    def least(self) -> int:
        return max(self.unit, 1 + self.hasher.scheme.writes_quotient)

    @property
    def most(self) -> int:
        return MAX_COLUMNS // len(self.costs) // self.unit * self.unit

    def assign(self, widths: Array) -> Assignment:
        names = tuple(feature.renamed(self.hasher.key_names).name for feature in self.levels.features)
        hasher = replace(self.hasher, n_columns=int(widths.sum()), blocks=names, widths=tuple(widths.tolist()))
        return hasher.assign(self.levels)

    def spending(self, shares: Array) -> Array:
        """The widths at which each feature has its least width, and this share of the rest of the budget."""
        spare = self.budget - self.least * self.costs.sum()
        more = np.floor(np.minimum(spare * shares / shares.sum() / self.costs, self.most - self.least) / self.unit)
        return np.asarray(self.least + more.astype(np.int64) * self.unit)

    def topped_up(self, widths: Array) -> list[Array]:
        """For each feature that can use it, `widths` with the rest of the budget given to that feature."""
        spare = self.budget - widths @ self.costs
        more = np.minimum(spare / self.costs, self.most - widths).astype(np.int64) // self.unit * self.unit
        return [widths + change for change in np.diag(more) if change.any()]


def size_tables(
    design: Design, budget: float, cost: Mapping[str, float] | None = None, meter: "Meter | None" = None
) -> tuple[dict[str, int], float]:
    """Each feature's width, and the `gain_lost` of those tables: measured if there is a meter, and else forecast.

    The widths times their costs add up to at most `budget`. Each width is tried with the design's own hash.
    """
    assert design.hasher is not None
    levels = design.levels
    tables = _Tables(
        levels, design.hasher, np.array([(cost or {}).get(name, 1) for name in levels.names], float), budget
    )
    if (needed := tables.least * tables.costs.sum()) > budget:
        raise InputError(
            f"{option('budget')} is {budget:,g}, and the smallest tables for these {len(levels.names)} features cost "
            f"{needed:,g}. Raise it."
        )
    even_splits = [tables.spending(np.ones(len(tables.costs))), tables.spending(tables.costs)]
    on_the_grid = _by_forecast(tables)
    candidates = [on_the_grid, *tables.topped_up(on_the_grid), *even_splits]
    if meter is None:
        losses = [forecast_gain_lost(levels, tables.assign(widths)) for widths in candidates]
        widths, gain_lost = candidates[int(np.argmin(losses))], min(losses)
    else:
        widths, gain_lost = _by_measuring(tables, meter, candidates)
    return dict(zip(levels.names, widths.tolist(), strict=True)), gain_lost


def _by_forecast(tables: _Tables) -> Array:
    """Tables do not disturb each other, so each feature has a curve of its own, and the steepest next step is taken."""
    sizes = np.diff(tables.levels.starts)
    widest = min(tables.budget / tables.costs.min(), _MOST_COLUMNS_A_LEVEL * sizes.max(), tables.most)
    steps_a_doubling = 2 if sizes.sum() > _MANY_LEVELS else 4  # Each step hashes every level.
    n_steps = int(np.log2(widest / tables.least) * steps_a_doubling) + 1
    grid = np.unique(np.geomspace(tables.least, widest, n_steps + 1).astype(np.int64) // tables.unit * tables.unit)
    grid = grid.clip(tables.least)

    def losses_at(width: int) -> Array:
        return forecast_by_feature(tables.levels, tables.assign(np.full(len(sizes), width)))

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


def _by_measuring(tables: _Tables, meter: "Meter", candidates: list[Array]) -> tuple[Array, float]:
    """From the best candidate, shift the budget towards or away from each feature while the measured loss falls."""
    measured: dict[tuple[int, ...], float] = {}

    def best_with(widths: list[Array]) -> Array:
        for each in (tuple(each.tolist()) for each in widths):
            if each not in measured:
                measured[each] = meter.losses([tables.assign(np.array(each))])[0].gain_lost
        return np.array(min(measured, key=measured.__getitem__))

    best = best_with(candidates)
    for factor in _MOVES if len(best) > 1 else ():
        changes = 1 + np.eye(len(best)) * (factor - 1)
        best = best_with([tables.spending(best * tables.costs * change) for change in (*changes, *(1 / changes))])
    return best, measured[tuple(best.tolist())]
