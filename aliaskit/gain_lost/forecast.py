"""Forecasting `gain_lost` from counts alone: a ridge model's expected leave-one-out gain under random effects.

docs/methods/gain-lost.md has the formulas. The constants were chosen on the real designs of simulations/designs.py that
are not held out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Feature, Levels
from aliaskit.hashing.assignment import Hasher

FORECAST_ERROR = 0.075  # The mean miss for hashing, from `python -m simulations.accuracy`.
FORECAST_ERROR_IF_POOLED = 0.116  # The same for levels pooled by count, whose effects may or may not go with it.

_SIGNAL = 0.25  # The variance of all features' effects together, over that of the noise.
_CROSS_SHARE = 0.25  # A cross has this much of the signal of a plain feature with as many levels.
_MISSING_FACTOR = 2.0  # Being missing says more than other levels do.
_OVERLAP = 0.2  # Features make up for each other: of a small loss, F features are left with F ** -_OVERLAP.
_BANDS_KEEP = 0.1  # Effects vary with frequency, so bands of count keep this share of what they pool.

_MOST_PROBES = 30_000
_ROUNDS = 4
_PENALTY_STEP = 2.5
_MOST_STEPS = 100


@dataclass(frozen=True, eq=False)
class _Prior:
    """What is assumed of the levels, and the `probes` among them on which gains are worked out.

    A probe stands for `multiplicity` levels. Its `trained` weight is that left when one of its rows is held out.
    """

    variance: Array  # Of each level's effect, over that of the noise.
    probes: Array
    multiplicity: Array
    is_missing: Array
    trained: Array
    penalty: float
    one_hot: Array  # Each probe's gain from a column of its own.
    starts: Array  # Where each feature's probes start, and where the last one's end.

    def by_feature(self, values: Array) -> Array:
        return np.array([values[start:stop].sum() for start, stop in pairwise(self.starts)])


_priors: WeakKeyDictionary[Levels, _Prior] = WeakKeyDictionary()  # An audit forecasts many assignments of one Levels.


def forecast_gain_lost(levels: Levels, assignment: Assignment) -> float:
    """From 0 to 1. It is 0 if no level occurs twice, since then there is nothing to learn.

    Counts say nothing of groups that were chosen by the outcome, so for those it is NaN.
    """
    if assignment.uses_outcome:
        return np.nan
    prior = _prior_of(levels)
    if not prior.one_hot.sum() > 0:
        return 0.0
    gains = _at_best_penalty(_Graph(levels, prior, assignment).gains, prior.penalty)
    lost = min(max(1 - gains.sum() / prior.one_hot.sum(), 0), 1)
    if assignment.on_purpose:
        lost *= 1 - _BANDS_KEEP
    made_up = 1 - float(np.count_nonzero(prior.by_feature(prior.one_hot))) ** -_OVERLAP
    # Rounding hides the order in which the levels came.
    return round(float(lost * (1 - made_up * (1 - lost))), 6)


def forecast_by_feature(levels: Levels, assignment: Assignment) -> Array:
    """The share of one-hot's gain that is lost in each feature's effects, at one-hot's own penalty."""
    prior = _prior_of(levels)
    if not prior.one_hot.sum() > 0:
        return np.zeros(len(levels.features))
    lost = prior.one_hot - _Graph(levels, prior, assignment).gains(prior.penalty)
    shares: Array = prior.by_feature(lost) / prior.one_hot.sum()
    return shares.round(10)


def _prior_of(levels: Levels) -> _Prior:
    if levels not in _priors:
        variance = _effect_variances(levels)
        probes, multiplicity = _probes(levels)
        weight = levels.weight[probes]
        trained = weight * (1 - 1 / np.maximum(levels.rows[probes], 1))
        probed = variance[probes]
        one_hot = {
            penalty: multiplicity * weight * _gain_per_row(probed, trained, 1 / penalty, 0.0)
            for penalty in _penalties(probed)
        }
        penalty = max(one_hot, key=lambda penalty: one_hot[penalty].sum())
        starts = np.searchsorted(probes, levels.starts)
        is_missing = levels.is_missing()[probes]
        _priors[levels] = _Prior(variance, probes, multiplicity, is_missing, trained, penalty, one_hot[penalty], starts)
    return _priors[levels]


def _penalties(variance: Array) -> list[float]:
    """The best penalty for one level is one over its variance, so the best for all lies among those."""
    if not variance.any():
        return [1.0]
    first = round(-math.log(variance.max(), _PENALTY_STEP))
    last = round(-math.log(variance[variance > 0].min(), _PENALTY_STEP))
    return [_PENALTY_STEP**step for step in range(first, last + 1)]


def _effect_variances(levels: Levels) -> Array:
    """Features share the signal by the squared logarithm of their number of levels that repeat."""
    n_repeated = levels.by_feature(levels.rows > 1)
    shares = np.array([_share(feature, n) for feature, n in zip(levels.features, n_repeated, strict=True)])
    shares *= _SIGNAL / max(shares.sum(), 1e-300)
    variance = np.empty(len(levels))
    for feature, span, share in zip(levels.features, levels.spans, shares, strict=True):
        variance[span] = share * levels.n_rows / max(levels.weight[span].sum(), 1e-300)
        if not feature.is_numeric:  # The intercept takes over the effect of a level that is in nearly every row.
            variance[span] *= 1 - levels.rows[span] / levels.n_rows
        if feature.has_missing and not feature.parents:
            variance[span][feature.is_missing()] *= _MISSING_FACTOR
    return variance


def _share(feature: Feature, n_repeated: int) -> float:
    if not n_repeated or (len(feature) == 1 and not (feature.is_numeric or feature.is_list)):
        return 0.0
    return float(np.log1p(n_repeated)) ** 2 * (_CROSS_SHARE if feature.parents else 1)


def _probes(levels: Levels) -> tuple[Array, Array]:
    """All levels; or of many, a sample in proportion to their counts, with the inverse of each one's chance.

    The sample is drawn by a hash of the text, so it does not depend on the order of the levels.
    """
    if len(levels) <= _MOST_PROBES:
        return np.arange(len(levels)), np.ones(len(levels))
    chance = levels.count * (_MOST_PROBES / levels.count.sum())
    lottery = Hasher("sklearn", 2**31 - 1, signed=False, seed=20_011, hashes_missing=True)
    probes = np.flatnonzero(lottery.assign(levels).column < chance * lottery.n_columns)
    return probes, 1 / np.minimum(chance[probes], 1)


def _gain_per_row(variance: Array, trained: Array, freedom: Array | float, interference: Array | float) -> Array:
    """A level's variance less the expected squared error of its fitted effect, with noise of variance 1.

    Without the level, the fit at its columns would have the posterior variance `freedom`, and an estimate that varies
    by `interference`. With weight w in training, the error is

        (variance + interference + w freedom^2) / (1 + w freedom)^2.
    """
    evidence = trained * freedom
    return np.asarray((evidence * ((2 + evidence) * variance - freedom) - interference) / (1 + evidence) ** 2)


def _at_best_penalty(gains: Callable[[float], Array], least: float) -> Array:
    """Raise the penalty from `least` while the total gain rises. Shared columns never call for less."""
    penalty = least
    best = gains(least)
    for _ in range(_MOST_STEPS):
        tried = gains(penalty * _PENALTY_STEP)
        if tried.sum() <= best.sum():
            break
        penalty *= _PENALTY_STEP
        best = tried
    return best


class _Graph:
    """The probes and the columns that they write to. All other levels count as a background in each column.

    With one entry a level the gains are exact. With several they come from belief propagation, which treats what a
    level hears from each of its columns as independent.
    """

    def __init__(self, levels: Levels, prior: _Prior, assignment: Assignment) -> None:
        self._prior = prior
        self._weight = levels.weight[prior.probes]
        self._variance = prior.variance[prior.probes]
        written = assignment.take(prior.probes)
        # Counts cannot say whether being missing predicts anything, so a missing value that is skipped loses nothing.
        self._is_skipped = prior.is_missing & (written.column < 0)
        # Entries by probes.
        self._square = np.ascontiguousarray(written.values.T, float) ** 2 * (written.columns.T >= 0)
        position, columns = pd.factorize(written.columns.T.ravel())
        self._column = position.reshape(self._square.shape)
        self._background = _background(levels, prior, assignment, columns)
        # At first no level has help from its other columns, which errs on the safe side, and holds at any penalty.
        self._unaided = self._others(0.0, 0.0)

    def gains(self, penalty: float) -> Array:
        freedom, interference = self._from_columns(penalty, *self._unaided)
        for _ in range(_ROUNDS - 1 if len(self._square) > 1 else 0):
            others = self._others(freedom.sum(axis=0) - freedom, interference.sum(axis=0) - interference)
            freedom, interference = self._from_columns(penalty, *others)
        prior = self._prior
        per_row = _gain_per_row(self._variance, prior.trained, freedom.sum(axis=0), interference.sum(axis=0))
        return np.where(self._is_skipped, prior.one_hot, prior.multiplicity * self._weight * per_row)

    def _from_columns(self, penalty: float, precision: Array, scatter: Array) -> tuple[Array, Array]:
        """For each entry, its column's freedom F = 1 / (penalty + precision) and interference F^2 scatter."""
        column_freedom = 1 / (penalty + precision)
        freedom = self._square * column_freedom
        return freedom, freedom * scatter * column_freedom

    def _others(self, freedom: Array | float, interference: Array | float) -> tuple[Array, Array]:
        """For each entry, the precision sum(w) and the scatter sum(w (1 + w variance)) of the others in its column.

        Both are damped by the `freedom`, and the scatter is raised by the `interference`, of each one's other columns.
        """
        weight = self._weight
        damping = 1 / (1 + weight * freedom)
        precision = self._square * weight * damping
        scatter = precision * damping * (1 + weight * (self._variance + interference))
        column_precision = np.bincount(self._column.ravel(), precision.ravel())
        column_scatter = np.bincount(self._column.ravel(), scatter.ravel())
        if self._background is not None:
            total_weight, total_signal, typical_weight = self._background
            writes = self._square > 0
            damping = 1 / (1 + typical_weight * np.sum(freedom * writes) / max(writes.sum(), 1))
            usual_interference = np.sum(interference * writes) / max(writes.sum(), 1)
            column_precision += damping * total_weight
            column_scatter += damping**2 * (total_signal + total_weight * (1 + typical_weight * usual_interference))
        others_precision = column_precision[self._column] - precision
        others_scatter = column_scatter[self._column] - scatter
        return np.maximum(others_precision, 0), np.maximum(others_scatter, 0)


def _background(levels: Levels, prior: _Prior, assignment: Assignment, columns: Array) -> Array | None:
    """Of the levels in each of `columns` that are not probes: the sums of w and of w^2 variance, and the mean w."""
    if len(prior.probes) == len(levels):
        return None
    sums = np.zeros((3, len(columns)))
    is_other = np.ones(len(levels), bool)
    is_other[prior.probes] = False
    # In a wide table, the low bits of a column rule out nearly all levels before any look-up.
    mask = 2**21 - 1
    may_be_wanted = np.zeros(mask + 1, bool)
    may_be_wanted[columns & mask] = True
    index = pd.Index(columns)
    for written, values in zip(assignment.columns.T, assignment.values.T, strict=True):
        level = np.flatnonzero(may_be_wanted.take(written & mask) & is_other)
        slot = index.get_indexer(pd.Index(written[level])) + 1
        weight = levels.weight[level]
        square = np.square(values[level], dtype=float)
        for total, terms in zip(
            sums, (square * weight, square * weight**2 * prior.variance[level], square), strict=True
        ):
            total += np.bincount(slot, terms, len(columns) + 1)[1:]
    sums[2] = sums[0] / np.maximum(sums[2], 1e-300)
    return sums
