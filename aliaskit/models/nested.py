"""Fit one model of a nested pair (the encoded model, or the one-hot model that contains it) for inference.

Standard errors and tests are simplest for a linear estimate. So beside its coefficients, which a ridge may have shrunk,
each fit keeps one unpenalised Newton step from them. That step is weighted least squares, whatever the family.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array
from aliaskit.data.response import Response
from aliaskit.linalg.model_matrix import Model, reciprocal
from aliaskit.linalg.solver import DirectSolver, Solver, factorise
from aliaskit.models import glm
from aliaskit.models.glm import fitted_mean, weighted


@dataclass(frozen=True, eq=False)
class Linear:
    """Coefficients that solve a linear system, with the weighted residuals that they leave."""

    solver: Solver
    coef: Array
    residuals: Array

    @classmethod
    def stepped(cls, solver: Solver, start: Array, residuals: Array) -> "Linear":
        """One Newton step from `start`, which left `residuals`. For a gaussian model that is least squares."""
        step = solver.regress(residuals)
        return cls(solver, start + step, residuals - solver.weights * solver.model.predict(step))

    @property
    def residual_df(self) -> int:
        return len(self.residuals) - self.solver.rough_rank

    @cached_property
    def residual_sum(self) -> float:
        return float((self.residuals**2 / self.solver.weights).sum())

    @cached_property
    def sparse_leverage(self) -> tuple[Array, Array]:
        return self.leverage_at(self.solver.weights)

    def leverage_at(self, weights: Array) -> tuple[Array, Array]:
        """Each row's leverage from the sparse columns: their plain sum, and with their overlap allowed for.

        The second is 1 - prod(1 - leverage), which is exact for one feature and for balanced ones. What it leaves
        is then scaled to add up to the residual degrees of freedom. Exact leverages would take a solve for each row.
        """
        solver = self.solver
        information = solver.model.information(weights) + solver.model.ridge(solver.penalty)
        squares = solver.model.squares
        inverse = reciprocal(information)[: solver.model.n_sparse]
        each = inverse[squares.indices] * squares.data * np.repeat(weights, np.diff(squares.indptr))
        logs = np.log(np.maximum(np.subtract(1, each, out=each), 1e-300, out=each), out=each)
        left = np.exp(sparse.csr_array((logs, squares.indices, squares.indptr), squares.shape) @ np.ones(len(inverse)))
        if not solver.penalty:
            n_numeric = solver.model.x.shape[1] - 1
            left *= max(self.residual_df + n_numeric, 0) / max(left.sum(), 1e-9)
        return weights * (squares @ inverse), np.maximum(1 - left, 0)


@dataclass(frozen=True, eq=False)
class Fit:
    """A fit under the ridge `penalty`, which may be 0.

    Attributes
    ----------
    coef, mean : array
        The coefficients, and each row's fitted mean.
    unshrunk : Linear
        One unpenalised Newton step from `coef`. It carries the rank, and it is `coef` if there is no penalty.
    """

    penalty: float
    coef: Array
    mean: Array
    unshrunk: Linear

    @classmethod
    def of(cls, model: Model, response: Response, penalty: float, start: Array | None, prefer_direct: bool) -> "Fit":
        family = glm.FAMILIES[response.family]
        is_least_squares = family.name == "gaussian" and not penalty
        if is_least_squares:
            # The mean is set aside first, so that a large one costs no precision.
            coef = glm.first_coefficients(model, family, response.values, response.weights, response.offset)
        else:
            coef = _maximum_likelihood(model, response, penalty, start)
        mean = fitted_mean(model, response, coef)
        solver = factorise(model, weighted(response, family.variance(mean)), prefer_direct=prefer_direct)
        unshrunk = Linear.stepped(solver, coef, weighted(response, response.values - mean))
        if is_least_squares:
            return cls(0.0, unshrunk.coef, fitted_mean(model, response, unshrunk.coef), unshrunk)
        return cls(penalty, coef, mean, unshrunk)

    @property
    def model(self) -> Model:
        return self.unshrunk.solver.model

    @property
    def weights(self) -> Array:
        return self.unshrunk.solver.weights

    @cached_property
    def ridge_solver(self) -> Solver:
        solver = self.unshrunk.solver
        return solver.like(self.weights, self.penalty) if self.penalty else solver

    def logistic_bias(self, dispersion: float) -> Array:
        """What levels with few rows add to the unshrunk coefficients of a logistic model, to first order.

        It is -G^- X' [w (1 - 2 mean) v] / 2, with v the posterior variance of a row's level effects. That is the
        correction of Fernandez-Val and Weidner (Journal of Econometrics 192, 2016), with a ridge in v.
        """
        model = self.model
        solver = self.unshrunk.solver
        by_column = reciprocal(solver.information + model.ridge(self.penalty))[: model.n_sparse]
        by_column[model.n_penalised :] = 0
        variance = dispersion * (model.squares @ by_column)
        return -solver.solve(model.project(self.weights * (1 - 2 * self.mean) * variance), 1e-6) / 2


def _maximum_likelihood(model: Model, response: Response, penalty: float, start: Array | None) -> Array:
    def solve_directly(weights: Array, gradient: Array) -> Array:
        return factorise(model, weights, prefer_direct=True).solve(gradient)

    # Without a penalty, conjugate gradients are slow to notice a level that runs off to infinity.
    is_direct = not penalty and isinstance(factorise(model, np.ones(len(response)), prefer_direct=True), DirectSolver)
    return glm.fit(
        model,
        glm.FAMILIES[response.family],
        response.values,
        penalty,
        start,
        tolerance=1e-8 if penalty and response.family != "gaussian" else 1e-10,
        solve=solve_directly if is_direct else None,
        weights=response.weights,
        offset=response.offset,
    )
