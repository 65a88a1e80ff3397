"""Choose the ridge penalty of a binomial or Poisson model by empirical Bayes, with no cross-validation.

A ridge is a normal prior on the levels' effects. The penalty that is chosen is the one under which the spread of the
fitted effects is most likely.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar

from aliaskit.base.types import Array
from aliaskit.data.response import Response
from aliaskit.linalg.model_matrix import Model
from aliaskit.models import glm
from aliaskit.models.glm import fitted_mean, weighted

_MOST_ROUNDS = 12
_LEAST_PENALTY = 0.02


@dataclass(frozen=True)
class Shrinkage:
    """Level effects have the variance `dispersion / penalty`. `coef` is a rough fit, to start from."""

    penalty: float
    dispersion: float = 1.0
    coef: Array | None = None


def estimate_shrinkage(model: Model, response: Response) -> Shrinkage:
    """Alternate between a rough fit and the penalty that is most likely given that fit."""
    family = glm.FAMILIES[response.family]
    coef = glm.first_coefficients(model, family, response.values, response.weights, response.offset)
    mean = fitted_mean(model, response, coef)
    # A start in the outcome's own units makes the result the same in any units of weights or counts.
    penalty = 4 * _dispersion(response, mean, n_used=1)
    levels = slice(model.n_penalised)
    for _ in range(_MOST_ROUNDS):
        coef = glm.fit(
            model, family, response.values, penalty, coef, 1e-2, weights=response.weights, offset=response.offset
        )
        mean = fitted_mean(model, response, coef)
        information = model.information(weighted(response, family.variance(mean)))[levels]
        dispersion = _dispersion(response, mean, float((information / (information + penalty)).sum()))
        score = (information + penalty) * coef[levels]
        previous = penalty
        penalty = dispersion * _most_likely_penalty(score / dispersion, information / dispersion)
        if abs(np.log(penalty / previous)) < 0.05:
            break
    return Shrinkage(penalty, dispersion, coef)


def _dispersion(response: Response, mean: Array, n_used: float) -> float:
    """The variance of the score over the information. It is 1 for unweighted rows that follow their family."""
    if response.family == "binomial" and response.weights is None:
        return 1.0
    information = weighted(response, glm.FAMILIES[response.family].variance(mean)).sum()
    squares = (weighted(response, response.values - mean) ** 2).sum()
    share_left = max(1 - n_used / len(mean), 0.1)
    # Counts that a model fits exactly show no noise, and the ridge must not vanish with it.
    least = 1e-3 * weighted(response, response.values).mean() / max(1, response.values.mean())
    return float(max(squares / information / share_left, least))


def _most_likely_penalty(score: Array, information: Array) -> float:
    """Maximise the Laplace approximation to the likelihood of independent normal effects of variance 1 / penalty.

    That variance is never put below its own standard error at zero. Data cannot show it to be smaller, and
    a variance of zero would claim that every effect is known exactly.
    """

    def loss(log_penalty: float) -> float:
        penalty = np.exp(log_penalty)
        return float((np.log1p(information / penalty) - score**2 / (information + penalty)).sum())

    most = max(np.sqrt((information**2).sum() / 2), 1.0)
    bounds = (np.log(_LEAST_PENALTY), np.log(most))
    return float(np.exp(minimize_scalar(loss, bounds=bounds, method="bounded", options={"xatol": 0.01}).x))
