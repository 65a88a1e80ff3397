"""What a feature's held-out effects say of the outcome.

Shrinkage assumes normal effects and even noise, and then a row's expected outcome rises one for one with its held-out
effect. It rises faster if outliers made the effects look weak, slower if they fade with time, and only at the ends
if a few levels hold all the signal. The held-out rows show which.
"""

from dataclasses import dataclass, replace

import numpy as np

from aliaskit.base.types import Array
from aliaskit.encoders.effect.held_out import FeatureEffects
from aliaskit.models.backfitting import Backfit, Predictors
from aliaskit.models.working_response import Working

_SLOPE_SD = 0.3  # How far from 1 a slope is expected to be.
_LEAST_SLOPE = 0.1
_EVIDENCE_OF_BENDS = 14.0  # A chi-square of two degrees of freedom, which chance reaches once in 1,000 times.


@dataclass(frozen=True)
class Curve:
    """A rising line that may bend at two knots."""

    knots: Array
    slopes: Array

    def __call__(self, effect: Array) -> Array:
        return np.asarray(self.slopes @ _segments(self.knots, effect))

    def slope_at(self, effect: Array) -> Array:
        return np.asarray(self.slopes[np.searchsorted(self.knots, effect)])


def calibrate(
    predictors: Predictors, outcome: Working, effects: dict[int, FeatureEffects], noise: float
) -> dict[int, Curve]:
    """A curve for each feature of `effects`, from the coarsest to the finest.

    The knots are one standard deviation either side of the mean effect. With S the segments of a row's effect, and r
    what the effects and covariates leave, slopes = 1 + (S'WS + noise / SD^2)^-1 S'W r. One slope serves all three
    segments unless they clearly differ.
    """
    cells = predictors.rows.cells
    held_out = {at: effects[at].held_out[:, 0] for at in predictors.order if at in effects}
    explained = sum(cells[at].sum_by_row(effect) for at, effect in held_out.items())
    residual = _less_covariates(predictors, replace(outcome, values=outcome.values - explained))
    weights = outcome.row_weights()
    curves = {}
    for at, effect in held_out.items():
        knots = effect.mean(dtype=float) + np.array([-1, 1]) * effect.std(dtype=float)
        segments = np.array([cells[at].sum_by_row(segment) for segment in _segments(knots, effect)])
        segments -= np.average(segments, axis=1, weights=weights)[:, None]
        straight, straight_gain = _shrunk_fit(segments.sum(axis=0)[None], residual, weights, noise)
        bent, bent_gain = _shrunk_fit(segments, residual, weights, noise)
        change = bent if bent_gain - straight_gain > _EVIDENCE_OF_BENDS * noise else straight.repeat(3)
        slopes = np.maximum(1 + change, _LEAST_SLOPE)
        residual -= (slopes - 1) @ segments
        curves[at] = Curve(knots, slopes)
    return curves


def _less_covariates(predictors: Predictors, outcome: Working) -> Array:
    no_features = np.zeros(len(predictors.rows.cells))
    fit = Backfit(predictors, outcome, np.ones(len(outcome.values), bool), no_features)
    fit.fit_covariates()
    return fit.residual


def _segments(knots: Array, effect: Array) -> Array:
    """The parts of each effect below, between and above the knots. They add up to it."""
    low, high = knots
    return np.array([np.minimum(effect - low, 0), np.clip(effect, low, high), np.maximum(effect - high, 0)])


def _shrunk_fit(terms: Array, residual: Array, weights: Array, noise: float) -> tuple[Array, float]:
    """The ridge coefficients of terms by rows, and how much they lower the penalised squared error."""
    weighted = terms * weights
    gradient = weighted @ residual
    coef = np.linalg.solve(weighted @ terms.T + noise / _SLOPE_SD**2 * np.eye(len(terms)), gradient)
    return coef, float(coef @ gradient)
