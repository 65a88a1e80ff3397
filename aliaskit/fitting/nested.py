"""The encoded model nested in the one-hot model, on the same rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array
from aliaskit.data.levels import Rows
from aliaskit.fitting import glm
from aliaskit.fitting.contrasts import Contrasts, feature_offsets
from aliaskit.fitting.model import Model
from aliaskit.fitting.solver import Solver, can_factorise, factorise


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

    @property
    def n_columns(self) -> int:
        return int(self.slot.max()) + 1

    @cached_property
    def _offsets(self) -> Array:
        """For each feature with a level that writes nothing, the coefficients that best move all its other levels.

        Each gets a coefficient of its own. That adds nothing to what the model can fit, but without it a ridge
        would shrink the feature's levels toward the silent one, where one-hot's shrinks them toward their mean.
        """
        levels = self.rows.levels
        return feature_offsets(levels, self.slot, self.sign)[0][:, levels.by_feature(self.sign == 0) > 0]

    @cached_property
    def model(self) -> Model:
        index = self.rows.level_index()
        plain = Model.of_entries(self.slot.astype(np.int32)[index], self.sign[index], self.n_columns, self.x)
        if not self._offsets.size:
            return plain
        return Model(sparse.hstack([plain.z, sparse.csr_array(plain.z @ self._offsets)], "csr"), self.x)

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
        found = Contrasts.of_levels(self.rows.levels, self.slot, self.sign, is_in_centre, self.model.size)
        return found.with_offsets(self._offsets)

    def column_effects(self) -> Contrasts:
        return self._plain_column_effects.with_offsets(self._offsets)

    @cached_property
    def _plain_column_effects(self) -> Contrasts:
        return Contrasts.of_columns(self.rows.levels, self.slot, self.sign, self.model.size)

    def centring_weights(self, column: int) -> Array:
        """The weight of each level in the mean that is taken from a centred column's coefficient."""
        plain, count = self._plain_column_effects, self.rows.levels.count * np.abs(self.sign)
        share = count / np.maximum(np.bincount(self.slot, count), 1)[self.slot]
        return np.asarray(plain.means[self.slot] @ plain.loading[column] * self.sign * share)

    def fit(self, family: glm.Family, y: Array, penalty: float) -> "Fit":
        if family.name == "gaussian":
            return Fit.least_squares(self, self.solver(np.ones(len(y)), penalty), y)
        # Without a penalty, conjugate gradients are slow to notice a level that runs off to infinity.
        is_exact = not penalty and can_factorise(self.model, self._is_diagonal)
        exact = (lambda weights, gradient: self.solver(weights).solve(gradient)) if is_exact else None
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
