"""The level effects of several features, fitted jointly with covariates by backfitting.

The fit minimises sum(weight * residual^2) + sum(effect^2 / ratio), with a variance ratio for each feature.
"""

from collections.abc import Sequence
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


@dataclass(frozen=True)
class _Position:
    effects: list[Array]
    residual: Array


class Backfit:
    """A fit in progress, which starts from zero. Rows that are not for training have weight 0."""

    def __init__(self, predictors: Predictors, outcome: Working, is_train: Array, ratios: Array) -> None:
        self.predictors = predictors
        self.ratios = ratios
        self.weight = is_train if outcome.weights is None else is_train * outcome.weights
        self.effects = [np.zeros(len(feature)) for feature in predictors.rows.levels.features]
        self._values = outcome.values
        self._earlier: list[_Position] = []

    @cached_property
    def residual(self) -> Array:
        return self._values.copy()

    @property
    def active(self) -> list[int]:
        """The features with signal, in the order of fitting."""
        return [at for at in self.predictors.order if self.ratios[at]]

    def solve(self, strides: Sequence[float] | None = None) -> list[float]:
        """Sweep until little changes, and return the strides that were taken; or take the given ones."""
        if not self.active or not self.weight.any():
            return []
        at, *others = self.active
        if not others and self.predictors.terms is None and at not in self.predictors.lists:
            totals = self.plain_totals(at)
            self.effects[at], _ = shrunk_means(totals.weight, totals.total, self.ratios[at])
            return []
        if strides is not None:
            return list(map(self._advance, strides))
        self.fit_covariates()
        start = loss = self.loss()
        taken: list[float] = []
        while len(taken) < _MOST_SWEEPS:
            taken.append(self._advance(None))
            before = loss
            loss = self.loss()
            if before - loss <= _TOLERANCE * (start - loss):
                break
        return taken

    def loss(self) -> float:
        return _inner(self.weight, self.residual, self.residual) + self._penalty(self.effects, self.effects)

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
        return Totals(weight, total, _inner(self.weight, self.residual, self.residual))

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

    def _advance(self, stride: float | None) -> float:
        """Sweep, then go on along the line from where the sweep before began, by default to the least loss.

        This is the method of parallel tangents. Sweeps alone crawl where predictors overlap.
        """
        self._earlier.append(_Position(list(self.effects), self.residual.copy()))
        self.fit_covariates()
        for at in self.active:
            self.fit_feature(at)
        if len(self._earlier) < 3:
            return 0.0
        del self._earlier[0]
        origin = self._earlier[0]
        moves = list(map(np.subtract, self.effects, origin.effects))
        change = self.residual - origin.residual
        if stride is None:
            stride = self._best_stride(moves, change)
        self.residual += stride * change
        for at in self.active:
            self.effects[at] = self.effects[at] + stride * moves[at]
        return stride

    def _best_stride(self, moves: list[Array], change: Array) -> float:
        slope = _inner(self.weight, change, self.residual) + self._penalty(moves, self.effects)
        curvature = _inner(self.weight, change, change) + self._penalty(moves, moves)
        return -slope / curvature if curvature > 1e-12 * self.loss() else 0.0

    def _penalty(self, first: list[Array], second: list[Array]) -> float:
        return float(sum(dot(first[at], second[at]) / self.ratios[at] for at in self.active))

    @cached_property
    def _inverse_gram(self) -> Array:
        model = self.predictors.covariates
        assert model is not None
        return np.linalg.pinv(model.gram(self.weight.astype(float)).toarray(), 1e-12, hermitian=True)


def _inner(weight: Array, first: Array, second: Array) -> float:
    return dot(weight * first, second)


@kernel
def _sum_by_level(
    codes: Array, weight: Array, residual: Array, effect: Array, sums: Array, level_weight: Array, total: Array
) -> float:
    """Fill in each level's weight and total, by way of `sums`, and return the sum of squares."""
    squares = 0.0
    for row in range(len(codes)):
        level = np.uint32(codes[row])
        pull = weight[row] * residual[row]
        sums[level, 0] += weight[row]
        sums[level, 1] += pull
        squares += pull * residual[row]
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
