"""Fit a generalised linear model (gaussian, binomial or Poisson, with its canonical link) by Newton's method.

The columns of levels carry a ridge penalty, and the intercept and the covariates do not. Each step is solved by
conjugate gradients unless the caller brings a solver, so the number of levels is not limited by a dense matrix.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from aliaskit.base.blas import dot
from aliaskit.base.errors import option
from aliaskit.base.types import Array
from aliaskit.data.response import Response
from aliaskit.linalg.gram import ROUNDING, Gram
from aliaskit.linalg.model_matrix import ConvergenceError, Model

_MOST_ITERATIONS = 60


@dataclass(frozen=True)
class Family:
    name: str
    link: Callable[[Array], Array]
    mean: Callable[[Array], Array]
    variance: Callable[[Array], Array]
    cumulant: Callable[[Array], Array]  # The log-likelihood is y * eta - cumulant(eta).
    deviance: Callable[[Array, Array], Array]  # For each row, from y and the mean.


def _poisson_deviance(y: Array, mean: Array) -> Array:
    return np.asarray(2 * (xlogy(y, y / np.maximum(mean, 1e-15)) - y + mean))


def _binomial_deviance(y: Array, mean: Array) -> Array:
    return np.asarray(-2 * np.log(np.maximum(np.where(y > 0, mean, 1 - mean), 1e-15)))


def _exp(eta: Array) -> Array:
    return np.asarray(np.exp(np.minimum(eta, 300)))


FAMILIES = {
    "gaussian": Family(
        "gaussian",
        link=np.asarray,
        mean=np.asarray,
        variance=np.ones_like,
        cumulant=lambda eta: eta**2 / 2,
        deviance=lambda y, mean: (y - mean) ** 2,
    ),
    "binomial": Family(
        "binomial",
        link=lambda mean: np.log(np.maximum(mean, 1e-9) / np.maximum(1 - mean, 1e-9)),
        mean=lambda eta: 1 / (1 + _exp(-eta)),
        variance=lambda mean: np.maximum(mean * (1 - mean), 1e-12),
        cumulant=lambda eta: np.maximum(eta, 0) + np.log(1 + np.exp(-np.abs(eta))),
        deviance=_binomial_deviance,
    ),
    "poisson": Family(
        "poisson",
        link=lambda mean: np.log(np.maximum(mean, 1e-9)),
        mean=_exp,
        variance=lambda mean: np.maximum(mean, 1e-12),
        cumulant=_exp,
        deviance=_poisson_deviance,
    ),
}


def fit(
    model: Model,
    family: Family,
    y: Array,
    penalty: float,
    start: Array | None = None,
    tolerance: float = 1e-8,
    solve: Callable[[Array, Array], Array] | None = None,
    strict: bool = True,
    *,
    weights: Array | None = None,
    offset: Array | None = None,
    accuracy: float | None = None,
) -> Array:
    """Minimise sum(weights * deviance) + penalty * |penalised coefficients|^2 by Newton's method.

    The linear predictor is `model.predict(coef) + offset`. Steps come from `solve(curvature, gradient)`, or else
    from conjugate gradients that leave the share `accuracy` of the gradient. Unless `strict`, a fit that only runs
    off to a perfect prediction is returned as it is.
    """
    coef = first_coefficients(model, family, y, weights, offset) if start is None else start
    ridge = model.ridge(penalty)
    is_linear = family.name == "gaussian"
    if accuracy is None:
        accuracy = tolerance if is_linear else max(np.sqrt(tolerance), 1e-3)

    def by_weight(values: Array) -> Array:
        return values if weights is None else weights * values

    def loss(coef: Array, eta: Array) -> float:
        return float(by_weight(family.cumulant(eta) - y * eta).sum() + (ridge * coef**2).sum() / 2)

    eta = model.predict(coef)
    if offset is not None:
        eta += offset
    for _ in range(_MOST_ITERATIONS):
        mean = family.mean(eta)
        variance = family.variance(mean)
        residual = y - mean
        score = by_weight(residual)
        gradient = model.project(score) - ridge * coef
        if solve:
            step = solve(by_weight(variance), gradient)
        else:
            floor = ROUNDING * dot(score, residual / variance)
            step = Gram.of(model, by_weight(variance)).solve(penalty, gradient, accuracy, floor)
        if is_linear:
            return coef + step
        change = model.predict(step)
        # Newton's method doubles the digits, so a step this small leaves an error of about `tolerance`.
        size = max(change.max(), -change.min())
        if size <= np.sqrt(tolerance):
            return coef + step
        # Within a change of 1 no row's weight grows more than e-fold, so such a step is sure to lower the loss.
        current = loss(coef, eta) if size > 1 else 0.0
        while size > 1 and not loss(coef + step, eta + change) <= current + 1e-12 * abs(current):
            step /= 2
            change /= 2
            size = min(size, 1e18) / 2  # At most 60 halvings.
        coef = coef + step
        eta += change
        if _has_run_off(family, eta, change):
            break
    if strict:
        raise _infinite_coefficient(family, penalty)
    return coef


def weighted(response: Response, values: Array) -> Array:
    return values if response.weights is None else response.weights * values


def count_events(response: Response) -> int:
    """The rows with a count above zero, or with the rarer of two outcomes."""
    n_events = int(np.count_nonzero(response.values))
    return min(n_events, len(response) - n_events) if response.family == "binomial" else n_events


def fitted_mean(model: Model, response: Response, coef: Array) -> Array:
    eta = model.predict(coef)
    if response.offset is not None:
        eta += response.offset
    return FAMILIES[response.family].mean(eta)


def first_coefficients(model: Model, family: Family, y: Array, weights: Array | None, offset: Array | None) -> Array:
    """Zeros, but for an intercept that fits the outcome's mean."""
    coef = np.zeros(model.size)
    coef[model.n_sparse] = family.link(np.average(y, weights=weights))
    if offset is not None:
        coef[model.n_sparse] -= family.link(np.average(family.mean(offset - offset.mean()), weights=weights))
        coef[model.n_sparse] -= offset.mean()
    return coef


def _has_run_off(family: Family, eta: Array, change: Array) -> bool:
    """Whether only rows that are already predicted as certain are still moving."""
    if eta.min() > -20 and eta.max() < 20:
        return False
    is_certain = family.variance(family.mean(eta)) <= 1e-10
    if not is_certain.any():
        return False
    return bool(np.abs(change[is_certain]).max() > 0.01 and np.abs(change[~is_certain]).max(initial=0) < 1e-6)


def _infinite_coefficient(family: Family, penalty: float) -> ConvergenceError:
    if penalty:
        cause = "a spline, or several covariates together,"
        remedy = "Use fewer covariates or fewer knots."
    else:
        cause = "a level, or a combination of covariates,"
        remedy = f"Leave {option('penalty')} unset, to shrink the levels."
    return ConvergenceError(
        f"The {family.name} fit did not converge: {cause} can predict the outcome perfectly on some rows, so a "
        f"coefficient is infinite. {remedy}"
    )
