"""Gaussian, binomial and Poisson models with canonical links and a ridge on the sparse columns."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from aliaskit.base.types import Array
from aliaskit.fitting.model import ConvergenceError, Model

_MOST_ITERATIONS = 60


@dataclass(frozen=True)
class Family:
    name: str
    link: Callable[[Array], Array]
    mean: Callable[[Array], Array]
    variance: Callable[[Array], Array]
    cumulant: Callable[[Array], Array]  # The log-likelihood is y * eta - cumulant(eta).
    deviance: Callable[[Array, Array], Array]  # For each row, from y and the mean.
    draw: Callable[[np.random.Generator, Array, float], Array]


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
        draw=lambda rng, mean, sigma: mean + sigma * rng.standard_normal(len(mean)),
    ),
    "binomial": Family(
        "binomial",
        link=lambda mean: np.log(np.maximum(mean, 1e-9) / np.maximum(1 - mean, 1e-9)),
        mean=lambda eta: 1 / (1 + _exp(-eta)),
        variance=lambda mean: np.maximum(mean * (1 - mean), 1e-12),
        cumulant=lambda eta: np.maximum(eta, 0) + np.log(1 + np.exp(-np.abs(eta))),
        deviance=_binomial_deviance,
        draw=lambda rng, mean, _sigma: (rng.random(len(mean)) < mean).astype(float),
    ),
    "poisson": Family(
        "poisson",
        link=lambda mean: np.log(np.maximum(mean, 1e-9)),
        mean=_exp,
        variance=lambda mean: np.maximum(mean, 1e-12),
        cumulant=_exp,
        deviance=_poisson_deviance,
        draw=lambda rng, mean, _sigma: rng.poisson(np.minimum(mean, 1e15)).astype(float),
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
) -> Array:
    """Minimise sum(weights * deviance) + penalty * |penalised coefficients|^2 by Newton's method.

    The linear predictor is `model.predict(coef) + offset`.

    Steps come from `solve(weights, gradient)`, or else from conjugate gradients. Unless `strict`, a fit that
    only runs off to a perfect prediction is returned as it stands.
    """
    coef, ridge = np.zeros(model.size) if start is None else start, model.ridge(penalty)
    if start is None:
        coef[model.n_sparse] = _first_intercept(family, y, weights, offset)
    prior = 1.0 if weights is None else weights
    is_linear = family.name == "gaussian"

    def loss(coef: Array, eta: Array) -> float:
        return float((prior * (family.cumulant(eta) - y * eta)).sum() + (ridge * coef**2).sum() / 2)

    eta = model.predict(coef) if offset is None else model.predict(coef) + offset
    for _ in range(_MOST_ITERATIONS):
        mean = family.mean(eta)
        curvature = prior * family.variance(mean)
        gradient = model.project(prior * (y - mean)) - ridge * coef
        accuracy = tolerance if is_linear else max(np.sqrt(tolerance), 1e-3)
        step = solve(curvature, gradient) if solve else model.solve(curvature, penalty, gradient, accuracy)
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
            step, change, size = step / 2, change / 2, min(size, 1e18) / 2  # At most 60 halvings.
        coef, eta = coef + step, eta + change
        if _has_run_off(family, eta, change):
            break
    if not strict:
        return coef
    raise ConvergenceError(
        f"The {family.name} fit did not converge: "
        + ("a covariate" if penalty else "a level or a covariate")
        + " predicts the outcome perfectly (its rows are all 0, or all 1), so its coefficient is infinite. "
        + (
            "Remove that covariate or merge its categories."
            if penalty
            else "Leave penalty unset, to shrink the levels."
        )
    )


def _first_intercept(family: Family, y: Array, weights: Array | None, offset: Array | None) -> float:
    intercept = float(family.link(np.average(y, weights=weights)))
    if offset is None:
        return intercept
    return intercept - float(family.link(np.average(family.mean(offset), weights=weights)))


def _has_run_off(family: Family, eta: Array, change: Array) -> bool:
    """Whether only rows that are already predicted as certain are still moving."""
    if eta.min() > -20 and eta.max() < 20:
        return False
    is_certain = family.variance(family.mean(eta)) <= 1e-10
    return bool(
        is_certain.any() and np.abs(change[is_certain]).max() > 0.01 > np.abs(change[~is_certain]).max(initial=0) * 1e4
    )


def token_penalty(weights: Array) -> float:
    """A ridge that only keeps a solve well posed: at most a hundredth of one row's information."""
    return min(float(weights.mean()), 1.0) / 100


def unshrunk(model: Model, family: Family, y: Array, coef: Array, tolerance: float = 1e-8) -> Array:
    """One Newton step from a ridge fit toward the unpenalised one, for the covariates' sake.

    A ridge leaves part of any confounding in the covariates, and the full unpenalised fit inflates them when
    levels are sparse. One step takes out the confounding while the weights are still the ridge fit's.
    """
    mean = family.mean(model.predict(coef))
    weights = family.variance(mean)
    return coef + model.solve(weights, token_penalty(weights), model.project(y - mean), tolerance)


def estimate_penalty(model: Model, family: Family, y: Array) -> float:
    """The ridge that maximises the Laplace approximation to the likelihood of normal level effects.

    Their variance is never put below its own standard error at zero. Data cannot show it to be smaller, and
    a variance of zero would claim that every effect is known exactly.
    """
    penalty, coef, levels = 4.0, None, slice(model.n_sparse)
    for _ in range(12):
        coef = fit(model, family, y, penalty, coef, tolerance=1e-4)
        information = model.information(family.variance(family.mean(model.predict(coef))))[levels]
        score = (information + penalty) * coef[levels]
        grid = np.geomspace(0.02, max(np.sqrt((information**2).sum() / 2), 1.0), 60)
        gain = [(score**2 / (information + value) - np.log1p(information / value)).sum() for value in grid]
        previous, penalty = penalty, float(grid[np.argmax(gain)])
        if abs(np.log(penalty / previous)) < 0.05:
            break
    return penalty
