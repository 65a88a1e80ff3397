"""The level effects of several features, fitted jointly with covariates by backfitting.

The fit minimises sum(weight * residual^2) + sum(effect^2 / ratio), with a variance ratio for each feature.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array, Sparse
from aliaskit.data.rows import Rows
from aliaskit.fitting.model import Basis
from aliaskit.fitting.shrinkage import Sizes, shrunk_means
from aliaskit.fitting.working import Working
from aliaskit.io.covariates import Terms

_ESTIMATING_SWEEPS = 3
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
    def covariates(self) -> "Sparse | None":
        """Rows by an intercept and the covariates' terms."""
        if self.terms is None:
            return None
        dense = Basis.of(self.terms.dense).matrix(self.terms.dense)
        return sparse.csr_array(sparse.hstack([sparse.csr_array(dense), self.terms.indicators], "csr"))


@dataclass(frozen=True)
class Recipe:
    """What the fit to all rows settles for the fits to folds, which then take the same steps."""

    ratios: Array
    strides: tuple[float, ...]  # How far to go on after each sweep.


@dataclass(frozen=True)
class JointFit:
    effects: list[Array]  # For each feature. They are measured from a typical level, and 0 for one without rows.
    recipe: Recipe
    noise: float  # What one more parameter is expected to add to the weighted sum of squared errors.


def fit_jointly(predictors: Predictors, outcome: Working) -> JointFit:
    """Estimate the variance ratios and the effects from all rows."""
    n_features = len(predictors.rows.cells)
    every_row = np.ones(len(outcome.values), bool)
    fit = _Backfit(predictors, outcome, every_row, np.zeros(n_features))
    is_direct = fit.is_direct
    for _ in range(1 if is_direct and outcome.weights is None else _ESTIMATING_SWEEPS):
        fit.sweep(estimates=True)
    noise = fit.noise
    strides: list[float] = []
    if not fit.is_direct:
        fit = _Backfit(predictors, outcome, every_row, fit.ratios)
        strides = fit.converge()
    return JointFit(fit.effects, Recipe(fit.ratios, tuple(strides)), noise)


def refit(predictors: Predictors, outcome: Working, is_train: Array, recipe: Recipe) -> list[Array]:
    """The effects from some rows. It starts from zero, since a start from the fit to all rows would leak them."""
    fit = _Backfit(predictors, outcome, is_train, recipe.ratios)
    if not fit.weight.any():
        return fit.effects
    if not recipe.strides:
        fit.sweep()
    for stride in recipe.strides:
        fit.advance(stride)
    return fit.effects


@dataclass(frozen=True)
class _Position:
    effects: list[Array]
    residual: Array


class _Backfit:
    """A fit in progress. Rows that are not for training have weight 0."""

    def __init__(self, predictors: Predictors, outcome: Working, is_train: Array, ratios: Array) -> None:
        self.predictors = predictors
        self.ratios = ratios
        self.is_weighted = outcome.weights is not None
        self.weight = is_train if outcome.weights is None else is_train * outcome.weights
        self.effects = [np.zeros(len(feature)) for feature in predictors.rows.levels.features]
        # One plain feature is solved in one step, which needs no residuals.
        self.is_direct = len(ratios) == 1 and not predictors.lists and predictors.terms is None
        self.keeps_residual = not self.is_direct or self.is_weighted
        self.residual = outcome.values.copy() if self.keeps_residual else outcome.values
        self.noise = 0.0
        self.earlier: list[_Position] = []

    def converge(self) -> list[float]:
        """Sweep until little changes. Returns the strides that were taken."""
        self._fit_covariates()
        start = loss = self._loss()
        strides: list[float] = []
        while len(strides) < _MOST_SWEEPS:
            strides.append(self.advance())
            before, loss = loss, self._loss()
            if len(strides) > 1 and before - loss <= _TOLERANCE * (start - loss):
                break
        return strides

    def advance(self, stride: float | None = None) -> float:
        """Sweep, then go on along the line from where the sweep before began, by default to the least loss.

        This is the method of parallel tangents. Sweeps alone crawl where predictors overlap.
        """
        self.earlier.append(_Position(list(self.effects), self.residual.copy()))
        self.sweep()
        if len(self.earlier) < 3:
            return 0.0
        del self.earlier[0]
        origin = self.earlier[0]
        active = np.flatnonzero(self.ratios)
        moves = {at: self.effects[at] - origin.effects[at] for at in active}
        change = self.residual - origin.residual
        if stride is None:
            slope = _inner(self.weight, change, self.residual)
            slope += sum(moves[at] @ self.effects[at] / self.ratios[at] for at in active)
            curvature = _inner(self.weight, change, change) + sum(
                moves[at] @ moves[at] / self.ratios[at] for at in active
            )
            stride = -slope / curvature if curvature > 1e-12 * self._loss() else 0.0
        self.residual += stride * change
        for at in active:
            self.effects[at] = self.effects[at] + stride * moves[at]
        return stride

    def sweep(self, estimates: bool = False) -> None:
        """Refit the covariates and then each feature to what the rest leave. `estimates` renews the ratios too."""
        self._fit_covariates()
        inflation = self._inflation() if estimates else 1.0
        for at in self.predictors.order:
            if estimates or self.ratios[at]:
                update = self._fit_list if at in self.predictors.lists else self._fit_feature
                update(at, estimates, inflation)

    def _loss(self) -> float:
        penalty = sum(self.effects[at] @ self.effects[at] / self.ratios[at] for at in np.flatnonzero(self.ratios))
        return float(_inner(self.weight, self.residual, self.residual) + penalty)

    def _inflation(self) -> float:
        """How much noisier a weighted total is than if the weights were precisions: Kish's design effect."""
        if not self.is_weighted:
            return 1.0
        pull = self.weight * self.residual
        squares = pull @ self.residual
        return float(pull @ pull / squares * self._n_rows / self.weight.sum()) if squares > 0 else 1.0

    @cached_property
    def _n_rows(self) -> int:
        return int(np.count_nonzero(self.weight))

    @cached_property
    def _inverse_gram(self) -> Array:
        x = self.predictors.covariates
        assert x is not None
        return np.linalg.pinv((x.T @ (x * self.weight[:, None])).toarray(), 1e-12, hermitian=True)

    def _fit_covariates(self) -> None:
        x = self.predictors.covariates
        if x is not None:
            self.residual -= x @ (self._inverse_gram @ (x.T @ (self.weight * self.residual)))
        elif self.predictors.lists:
            self.residual -= np.average(self.residual, weights=self.weight)

    def _fit_feature(self, at: int, estimates: bool, inflation: float) -> None:
        codes = self.predictors.rows.cells[at].codes
        old = self.effects[at]
        weight, total, squares = _sum_by_level(codes, self.weight, self.residual, old)
        if estimates:
            sizes = Sizes.of(weight, total)
            within = squares - sizes.between.sum()
            self._estimate(at, sizes, within, self._n_rows - sizes.n_levels.sum(), inflation)
        if not self.ratios[at] and not old.any():
            return
        self.effects[at], centre = shrunk_means(weight, total, self.ratios[at])
        if self.keeps_residual:
            _subtract(codes, self.effects[at] - old + centre, self.residual)

    def _fit_list(self, at: int, estimates: bool, inflation: float) -> None:
        """The levels of a list overlap, so they are refitted one at a time."""
        matrix = self.predictors.lists[at]
        effect = self.effects[at].copy()
        if estimates:
            weight = matrix.power(2) @ self.weight.astype(float)
            total = matrix @ (self.weight * self.residual) + weight * effect
            used = (weight * self.ratios[at] / (1 + weight * self.ratios[at])).sum()
            within = _inner(self.weight, self.residual, self.residual)
            self._estimate(at, Sizes.of(weight, total), within, max(self._n_rows - used, self._n_rows / 4), inflation)
        _descend(matrix.indptr, matrix.indices, matrix.data, self.weight, self.ratios[at], effect, self.residual)
        self.effects[at] = effect

    def _estimate(self, at: int, sizes: Sizes, within: float, df_within: float, inflation: float) -> None:
        within = max(within, 1e-12 * sizes.between.sum(), 1e-100)
        self.ratios[at] = sizes.variance_ratio(within, df_within, inflation)
        if self.ratios[at]:
            self.noise = inflation * within / df_within


@kernel
def _inner(weight: Array, first: Array, second: Array) -> float:
    found = 0.0
    for row in range(len(weight)):
        found += weight[row] * first[row] * second[row]
    return found


@kernel
def _sum_by_level(codes: Array, weight: Array, residual: Array, effect: Array) -> tuple[Array, Array, float]:
    """Each level's weight and total, and the sum of squares, of the residuals with `effect` put back."""
    sums = np.zeros((len(effect), 2))  # Side by side, so that a row touches one line of the cache.
    squares = 0.0
    for row in range(len(codes)):
        level = np.uint32(codes[row])
        pull = weight[row] * residual[row]
        sums[level, 0] += weight[row]
        sums[level, 1] += pull
        squares += pull * residual[row]
    level_weight = np.empty(len(effect))
    total = np.empty(len(effect))
    for at in range(len(effect)):
        level_weight[at] = sums[at, 0]
        total[at] = sums[at, 1] + sums[at, 0] * effect[at]
        squares += effect[at] * (sums[at, 1] + total[at])
    return level_weight, total, squares


@kernel
def _subtract(codes: Array, change: Array, residual: Array) -> None:
    for row in range(len(codes)):
        residual[row] -= change[np.uint32(codes[row])]


@kernel
def _descend(
    ends: Array, rows: Array, values: Array, weight: Array, ratio: float, effect: Array, residual: Array
) -> None:
    """One pass of coordinate descent over a CSR matrix of levels by rows."""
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
