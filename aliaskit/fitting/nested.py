"""The encoded model nested in the one-hot model, on the same rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aliaskit.data.levels import Rows
from aliaskit.data.runtime import Array
from aliaskit.fitting import glm
from aliaskit.fitting.contrasts import Contrasts
from aliaskit.fitting.model import Model
from aliaskit.fitting.solver import Solver, factorise


@dataclass(frozen=True)
class Side:
    """One of the two models. Level i writes `sign[i]` in the sparse column `slot[i]`."""

    rows: Rows
    slot: Array
    sign: Array
    x: Array

    @classmethod
    def one_hot(cls, rows: Rows, x: Array) -> "Side":
        return cls(rows, np.arange(len(rows.levels)), np.ones(len(rows.levels)), x)

    @cached_property
    def model(self) -> Model:
        index = self.rows.level_index()
        return Model.of_entries(self.slot[index], self.sign[index], int(self.slot.max()) + 1, self.x)

    @cached_property
    def _is_diagonal(self) -> Array:
        """The columns that one feature has to itself, for the feature with the most. No two meet in a row."""
        touched = np.zeros((len(self.rows.codes), self.model.n_sparse), bool)
        writes = self.sign != 0
        touched[self.rows.levels.feature_index[writes], self.slot[writes]] = True
        own = touched & (touched.sum(axis=0) == 1)
        return np.asarray(own[own.sum(axis=1).argmax()])

    def solver(self, weights: Array, penalty: float = 0.0) -> Solver:
        return factorise(self.model, weights, penalty, self._is_diagonal)

    def level_effects(self, is_in_centre: Array) -> Contrasts:
        return Contrasts.of_levels(self.rows.levels, self.slot, self.sign, is_in_centre, self.model.size)

    def column_effects(self) -> Contrasts:
        return Contrasts.of_columns(self.rows.levels, self.slot, self.sign, self.model.n_sparse, self.model.size)

    def fit(self, family: glm.Family, y: Array, penalty: float) -> "Fit":
        if family.name == "gaussian":
            return Fit.least_squares(self, self.solver(np.ones(len(y)), penalty), y)
        # Without a penalty the Gram matrix is singular, and only exact steps reach six digits.
        exact = None if penalty else lambda weights, gradient: self.solver(weights).solve(gradient)
        coef = glm.fit(self.model, family, y, penalty, solve=exact, tolerance=1e-10)
        eta = self.model.predict(coef)
        return Fit(self, self.solver(family.variance(family.mean(eta)), penalty), coef, eta)


@dataclass(frozen=True)
class Fit:
    side: Side
    solver: Solver  # Of the information matrix at `coef`.
    coef: Array
    eta: Array

    @classmethod
    def least_squares(cls, side: Side, solver: Solver, y: Array) -> "Fit":
        """Weighted as `solver` is. The mean is set aside first, so that a large one costs no precision."""
        model, mean = side.model, y.mean()
        coef = solver.solve(model.project(solver.weights * (y - mean)))
        coef[model.n_sparse] += mean
        return cls(side, solver, coef, model.predict(coef))

    def residual_sum(self, y: Array) -> float:
        return float((self.solver.weights * (y - self.eta) ** 2).sum())
