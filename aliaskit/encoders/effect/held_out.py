"""Level effects from all rows, for new rows to use, and from the other folds, for each training row.

A model that is trained on effects which its own rows helped to estimate sees the outcome in its input. Cross-fitting
prevents that. The variances are estimated once on all rows, and the effects again on each fold's training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from aliaskit.base.blas import dot
from aliaskit.base.threads import in_threads
from aliaskit.base.types import Array
from aliaskit.data.rows import Cells, Rows, runs
from aliaskit.io.covariates import Terms
from aliaskit.models.backfitting import Backfit, Predictors
from aliaskit.models.folds import LazySplit, Split
from aliaskit.models.variance_components import estimate_variances
from aliaskit.models.working_response import Working

AnySplit: TypeAlias = Split | LazySplit

# A level arrives in a fold that tests this many of its rows, and this many times as many as it trains on.
_ARRIVING_ROWS = 20
_ARRIVING_FACTOR = 4
_ROUNDING = 1e-18  # A squared error, of a working outcome of size 1, that only rounding explains.


@dataclass(frozen=True)
class FeatureEffects:
    """One feature's effects. Each array has a column for each working outcome."""

    full: Array  # For each level, from all rows.
    held_out: Array  # For each entry of the training rows, from the other folds.
    mean: Array  # One row: the mean of `full` over the entries.
    unseen: Array  # One row: the effect of a level without rows.
    ratio: float  # The variance of the effects over that of the noise.
    is_untested: Array | None  # For each entry, if no fold tests some rows.
    late_arrivals: dict[int, float]  # Levels that arrive late, with the squared error that they should cause.


@dataclass(frozen=True)
class _FullFit:
    effects: list[Array]
    ratios: Array
    n_sweeps: int  # The folds take as many, so that they divide the signal among features alike.
    noise: float


def cross_fit(
    rows: Rows, outcomes: Sequence[Working], folds: Sequence[AnySplit], terms: Terms | None
) -> tuple[dict[int, FeatureEffects], float]:
    """The effects of the features that show any signal, by position; and the squared error that a parameter adds."""
    predictors = Predictors(rows, terms)
    fits = in_threads(partial(_fit_all_rows, predictors), outcomes, "Fitting effects")
    ratios = sum((fit.ratios for fit in fits), np.zeros(len(rows.cells)))
    active = [at for at in predictors.order if ratios[at]]
    if not active:
        return {}, 0.0
    tested = in_threads(partial(_fit_fold, predictors, outcomes, fits, active), folds, "Cross-fitting")
    is_tested = np.zeros(rows.levels.n_rows, bool)
    for test, _ in tested:
        is_tested[test] = True

    def of_feature(at: int) -> FeatureEffects:
        cells = rows.cells[at]
        count = rows.levels.count[rows.levels.spans[at]]
        full = np.column_stack([fit.effects[at] for fit in fits])
        mean = np.einsum("l,ld->d", count, full)[None] / count.sum()
        held_out = np.empty((len(cells.codes), len(fits)), np.float32)
        if is_tested.all():
            unseen = np.zeros_like(mean)
            is_untested = None
            arrivals = {}
        else:
            # Rows that no fold tests count as unseen. They have the mean effect, so that is where they do no harm.
            unseen = mean
            held_out[:] = full[count == 0] = unseen
            is_untested = cells.for_entries(~is_tested)
            arrivals = _late_arrivals(cells, len(count), folds, ratios[at])
        for test, values in tested:
            held_out[_entries(cells, test)] = values.pop(at)
        return FeatureEffects(full, held_out, mean, unseen, ratios[at] / len(fits), is_untested, arrivals)

    return dict(zip(active, in_threads(of_feature, active), strict=True)), max(_ROUNDING, *(fit.noise for fit in fits))


def _fit_all_rows(predictors: Predictors, outcome: Working) -> _FullFit:
    ratios, noise = estimate_variances(predictors, outcome)
    backfit = Backfit(predictors, outcome, np.ones(len(outcome.values), bool), ratios)
    n_sweeps = backfit.solve()
    return _FullFit(backfit.effects, ratios, n_sweeps, noise)


def _fit_fold(
    predictors: Predictors, outcomes: Sequence[Working], fits: Sequence[_FullFit], active: list[int], fold: AnySplit
) -> tuple[Array, dict[int, Array]]:
    """The fold's test rows, and for each feature the effects of their entries."""
    rows = predictors.rows
    train, test = _split(fold)
    is_train = np.zeros(rows.levels.n_rows, bool)
    is_train[train] = True
    codes = {at: rows.cells[at].take(test).codes for at in active}
    values = {at: np.empty((len(codes[at]), len(fits)), np.float32) for at in active}
    for axis, (outcome, fit) in enumerate(zip(outcomes, fits, strict=True)):
        # It starts from zero, since a start from the fit to all rows would carry the test rows' outcomes.
        backfit = Backfit(predictors, outcome, is_train, fit.ratios)
        backfit.solve(fit.n_sweeps)
        for at in active:
            effect = backfit.effects[at]
            if rows.cells[at].is_single:
                effect = _aligned(effect, fit.effects[at], rows.levels.count[rows.levels.spans[at]])
            values[at][:, axis] = effect.astype(np.float32).take(codes[at])
    return test, values


def _late_arrivals(cells: Cells, n_levels: int, folds: Sequence[AnySplit], ratio: float) -> dict[int, float]:
    """Levels with many rows in a fold that has hardly seen them. Only counts and the variance ratio decide."""
    unplaced_rows = np.zeros(n_levels)
    for train, test in map(_split, folds):
        n_train = np.bincount(cells.take(train).codes, minlength=n_levels)
        n_test = np.bincount(cells.take(test).codes, minlength=n_levels)
        unplaced_rows += n_test * (n_test >= np.maximum(_ARRIVING_ROWS, _ARRIVING_FACTOR * n_train))
    return {int(level): float(unplaced_rows[level] * ratio) for level in np.flatnonzero(unplaced_rows)}


def _split(fold: AnySplit) -> Split:
    return fold() if callable(fold) else fold


def _entries(cells: Cells, rows: Array) -> Array:
    if cells.ends is None:
        return rows
    return runs(cells.ends[rows], cells.ends[rows + 1] - cells.ends[rows])


def _aligned(fold: Array, full: Array, count: Array) -> Array:
    """A fold's effects, moved to the origin of the fit to all rows. Levels that the fold has not seen stay at 0.

    A constant can move between a feature and the intercept. Left in, it would mark each row's fold, and could
    split a dominant level between columns.
    """
    is_seen = fold != 0
    weight = count * is_seen
    shift = dot(weight, fold - full) / max(weight.sum(), 1)
    return np.asarray(fold - shift * is_seen)
