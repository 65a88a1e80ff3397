"""The level effects of several features, fitted jointly with covariates by backfitting.

The fit minimises sum(weight * residual^2) + sum(effect^2 / ratio), where a feature's ratio is the variance of its
effects over that of the noise. These are the best linear unbiased predictions of a mixed model. A sweep refits the
covariates, and then each feature in turn, to what all else leaves.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.base.blas import dot
from aliaskit.base.compiling import kernel
from aliaskit.base.threads import stop_if_abandoned
from aliaskit.base.types import Array, Sparse
from aliaskit.data.rows import Rows
from aliaskit.io.covariates import Terms
from aliaskit.linalg.model_matrix import Model
from aliaskit.models.shrinkage import shrunk_means
from aliaskit.models.working_response import Working

_MOST_SWEEPS = 30
_TOLERANCE = 2e-3  # A fit ends when a sweep adds under this share of what the features explain.


@dataclass(frozen=True)
class Predictors:
    """The features and covariates of all rows, in the forms that every fit shares."""

    rows: Rows
    terms: Terms | None

    @cached_property
    def order(self) -> list[int]:
        """Coarse features come first, so that a cross holds only what its parents cannot.

        The order follows from the data alone, and so the order of the user's columns does not matter.
        """
        levels = self.rows.levels

        def fineness(at: int) -> tuple[int, int, list[str]]:
            count = levels.count[levels.spans[at]]
            feature = levels.features[at]
            names = sorted(parent.name for parent in feature.parents or [feature])
            return int(np.count_nonzero(count)), -int(count @ count), names

        return sorted(range(len(levels.features)), key=fineness)

    @cached_property
    def lists(self) -> dict[int, Sparse]:
        """Levels by rows, for each feature whose cells are not single levels."""
        found = {}
        for at, (cells, feature) in enumerate(zip(self.rows.cells, self.rows.levels.features, strict=True)):
            if not cells.is_single:
                found[at] = sparse.csr_array(cells.matrix(len(feature)).T)
                found[at].sum_duplicates()
        return found

    @cached_property
    def covariates(self) -> Model | None:
        """The model of an intercept and the covariates."""
        if self.terms is None:
            return None
        return Model.of(sparse.csr_array((self.rows.levels.n_rows, 0)), self.terms)


@dataclass(frozen=True)
class Totals:
    """By level, the weight and the weighted total of what all else leaves of the outcome; and its sum of squares."""

    weight: Array
    total: Array
    squares: float


class Backfit:
    """A fit in progress, which starts from zero. Rows that are not for training have weight 0."""

    def __init__(self, predictors: Predictors, outcome: Working, is_train: Array, ratios: Array) -> None:
        self.predictors = predictors
        self.ratios = ratios
        self.weight = is_train if outcome.weights is None else is_train * outcome.weights
        self.effects = [np.zeros(len(feature)) for feature in predictors.rows.levels.features]
        self._values = outcome.values

    @cached_property
    def residual(self) -> Array:
        return self._values.copy()

    @property
    def active(self) -> list[int]:
        """The features with signal, in the order of fitting."""
        return [at for at in self.predictors.order if self.ratios[at]]

    def solve(self, n_sweeps: int | None = None) -> int:
        """Sweep until little changes, or `n_sweeps` times. Returns the number of sweeps."""
        if not self.active or not self.weight.any():
            return 0
        at, *others = self.active
        if not others and self.predictors.terms is None and at not in self.predictors.lists:
            totals = self.plain_totals(at)
            self.effects[at], _ = shrunk_means(totals.weight, totals.total, self.ratios[at])
            return 1
        if n_sweeps is not None:
            for _ in range(n_sweeps):
                self._sweep()
            return n_sweeps
        self.fit_covariates()
        losses = [self.loss()]
        while len(losses) <= _MOST_SWEEPS:
            self._sweep()
            losses.append(self.loss())
            if losses[-2] - losses[-1] <= _TOLERANCE * (losses[0] - losses[-1]):
                break
        return len(losses) - 1

    def loss(self) -> float:
        penalty = sum(dot(self.effects[at], self.effects[at]) / self.ratios[at] for at in self.active)
        return float(self._squared_error() + penalty)

    def fit_covariates(self) -> None:
        model = self.predictors.covariates
        if model is not None:
            self.residual -= model.predict(self._inverse_gram @ model.project(self.weight * self.residual))
        elif self.predictors.lists:  # Other features take the intercept with them.
            self.residual -= np.average(self.residual, weights=self.weight)

    def plain_totals(self, at: int) -> Totals:
        """`totals` before anything is fitted, for a feature that is no list. It makes no residuals."""
        return self._totals_of(at, self._values)

    def _totals_of(self, at: int, residual: Array) -> Totals:
        """With the feature's own effects put back into the residuals."""
        effect = self.effects[at]
        sums = np.zeros((len(effect), 2))  # Side by side, so that a row touches one line of the cache.
        weight, total = np.empty((2, len(effect)))
        squares = _sum_by_level(
            self.predictors.rows.cells[at].codes, self.weight, residual, effect, sums, weight, total
        )
        return Totals(weight, total, squares)

    def totals(self, at: int) -> Totals:
        if at not in self.predictors.lists:
            return self._totals_of(at, self.residual)
        matrix = self.predictors.lists[at]
        weight = matrix.power(2) @ self.weight.astype(float)
        total = matrix @ (self.weight * self.residual) + weight * self.effects[at]
        return Totals(weight, total, self._squared_error())

    def fit_feature(self, at: int, totals: Totals | None = None) -> None:
        """Refit one feature to what all else leaves."""
        stop_if_abandoned()
        old = self.effects[at]
        ratio = self.ratios[at]
        if not ratio and not old.any():
            return
        if at in self.predictors.lists:
            matrix = self.predictors.lists[at]
            self.effects[at] = _descend(
                matrix.indptr, matrix.indices, matrix.data, self.weight, ratio, old, self.residual
            )
            return
        totals = totals or self.totals(at)
        self.effects[at], centre = shrunk_means(totals.weight, totals.total, ratio)
        _subtract(self.predictors.rows.cells[at].codes, self.effects[at] - old + centre, self.residual)

    def _sweep(self) -> None:
        self.fit_covariates()
        for at in self.active:
            self.fit_feature(at)

    def _squared_error(self) -> float:
        return dot(self.weight * self.residual, self.residual)

    @cached_property
    def _inverse_gram(self) -> Array:
        model = self.predictors.covariates
        assert model is not None
        return np.linalg.pinv(model.gram(self.weight.astype(float)).toarray(), 1e-12, hermitian=True)


@kernel
def _sum_by_level(
    codes: Array, weight: Array, residual: Array, effect: Array, sums: Array, level_weight: Array, total: Array
) -> float:
    """Fill in each level's weight and total, by way of `sums`, and return the sum of squares."""
    squares = 0.0
    for row in range(len(codes)):
        level = np.uint32(codes[row])
        weighted = weight[row] * residual[row]
        sums[level, 0] += weight[row]
        sums[level, 1] += weighted
        squares += weighted * residual[row]
    for at in range(len(effect)):
        level_weight[at] = sums[at, 0]
        total[at] = sums[at, 1] + sums[at, 0] * effect[at]
        squares += effect[at] * (sums[at, 1] + total[at])
    return squares


@kernel
def _subtract(codes: Array, change: Array, residual: Array) -> None:
    for row in range(len(codes)):
        residual[row] -= change[np.uint32(codes[row])]


@kernel
def _descend(
    ends: Array, rows: Array, values: Array, weight: Array, ratio: float, old: Array, residual: Array
) -> Array:
    """The levels of a list overlap, so they are refitted one at a time, from a CSR matrix of levels by rows."""
    effect = old.copy()
    for level in range(len(effect)):
        size = 0.0
        total = 0.0
        for entry in range(ends[level], ends[level + 1]):
            size += weight[rows[entry]] * values[entry] ** 2
            total += weight[rows[entry]] * values[entry] * residual[rows[entry]]
        change = ratio * (total + size * effect[level]) / (1 + ratio * size) - effect[level]
        effect[level] += change
        for entry in range(ends[level], ends[level + 1]):
            residual[rows[entry]] -= change * values[entry]
    return effect
