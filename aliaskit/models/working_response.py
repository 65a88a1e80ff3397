"""Turn any outcome into weighted least-squares problems, so that one method fits level effects in every family.

A number is just centred. A binary or count outcome with covariates becomes the working response and weights of a GLM,
as in one step of iteratively reweighted least squares. An outcome of several classes gives a problem for each class.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array
from aliaskit.data.response import Response
from aliaskit.io.covariates import Terms
from aliaskit.linalg.model_matrix import Model
from aliaskit.models import glm

# Past this many classes, effects are fitted on as many random contrasts of them, which keep distances nearly.
MOST_CLASSES = 16
_LEAST_VARIANCE = 0.01  # As a share of the mean, so that no row that covariates make certain has a wild value.


@dataclass(frozen=True)
class Working:
    """A working outcome with mean 0, and weights with mean 1. Times `unit`, an effect is on the outcome's scale."""

    values: Array
    weights: Array | None
    unit: float
    name: str = "effect"


def working_outcomes(response: Response, terms: Terms | None) -> list[Working]:
    """One for each class, or else just one; none if the outcome is constant."""
    weights = _with_mean_one(response.weights)
    values = response.values
    if response.family == "multinomial":
        return _of_classes(response, weights)
    if response.family == "gaussian":
        values = values if response.offset is None else values - response.offset
    elif (terms is not None or response.offset is not None) and np.ptp(values) > 0:
        values, weights = _linearised(response, terms)
    values = values - np.average(values, weights=weights)
    unit = float(max(values.max(), -values.min()))
    if not unit:
        return []
    values /= unit
    return [Working(values, weights, unit)]


def _with_mean_one(weights: Array | None) -> Array | None:
    if weights is None or np.ptp(weights) == 0:
        return None
    weights = weights / weights.max()
    return np.asarray(weights / weights.mean())


def _linearised(response: Response, terms: Terms | None) -> tuple[Array, Array | None]:
    """The working residuals (y - mean) / variance of the model without features, and its working weights.

    A weighted fit to these is one Newton step of the model with features. They are scaled by the mean variance,
    which puts effects on the outcome's scale at a typical row.
    """
    family = glm.FAMILIES[response.family]
    model = Model.of(sparse.csr_array((len(response), 0)), terms)
    weights = _with_mean_one(response.weights)
    coef = glm.fit(
        model, family, response.values, 1.0, tolerance=1e-4, strict=False, weights=weights, offset=response.offset
    )
    mean = glm.fitted_mean(model, response, coef)
    variance = family.variance(mean)
    typical = np.average(variance, weights=weights)
    variance = np.maximum(variance, _LEAST_VARIANCE * typical)
    values = (response.values - mean) * typical / variance
    return values, _with_mean_one(variance if weights is None else variance * weights)


def _of_classes(response: Response, weights: Array | None) -> list[Working]:
    """Each class's indicator over the root of its share, so that squared distance is Pearson's chi-square."""
    share = np.bincount(response.values, weights, len(response.classes)) / len(response)
    present = np.flatnonzero(share)
    if len(present) < 2:
        return []
    scores = np.zeros((len(share), len(present)))
    scores[present] = np.diag(share[present] ** -0.5)
    if len(present) <= MOST_CLASSES:
        units = np.sqrt(share[present])
        names = [f"effect_{response.classes[at]}" for at in present]
    else:
        contrasts, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(len(present), MOST_CLASSES)))
        scores = scores @ contrasts
        units = np.ones(MOST_CLASSES)
        names = [f"contrast_{at}" for at in range(MOST_CLASSES)]
    scores -= share @ scores
    return [
        Working(score[response.values], weights, float(unit), name)
        for score, unit, name in zip(scores.T, units, names, strict=True)
    ]
