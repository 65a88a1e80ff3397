"""Standard errors of a linear estimate that are robust to unequal variance, and to correlation within clusters.

An estimate c'b misses by sum_i h_i r_i, where h = X G^- c is each row's influence on it and r the row's weighted noise.
Its variance is estimated as sum_g (sum_{i in g} h_i residual_i)^2 / kept_g over clusters g, where kept_g is the
share of that sum's variance that fitting leaves in the residuals. This is the correction of Bell and McCaffrey
(Survey Methodology 28, 2002), known as CR2, taken along the one direction h. For single rows it is HC2. Intervals use
Student's t with their degrees of freedom, which are few when a few clusters decide the estimate.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import reciprocal
from aliaskit.models.nested import Linear

# Residuals that keep less than this share of a cluster's noise say nothing about it.
_LEAST_KEPT = 0.01
_TOLERANCE = 1e-8  # Of the solve for an influence, which enters errors and never estimates.
_DOMINANT = 0.25  # A cluster with this share of the information on an estimate is worth a solve of its own.


@dataclass(frozen=True, eq=False)
class Clusters:
    """Groups of rows that may be correlated. Without `codes`, each row stands alone."""

    name: str = ""
    codes: Array | None = None

    def sums(self, values: Array) -> Array:
        return values if self.codes is None else np.bincount(self.codes, values)

    def summing(self, values: Array) -> "sparse.csr_array[np.float64]":
        """Clusters by rows: times a matrix, it sums each cluster's rows weighted by `values`."""
        assert self.codes is not None
        parts = values, self.codes.astype(np.int32), np.arange(len(values) + 1, dtype=np.int32)
        return sparse.csc_array(parts, (int(self.codes.max()) + 1, len(values))).tocsr()


@dataclass(frozen=True, eq=False)
class Clustering:
    """One or two ways of grouping the rows. Two rows may be correlated if they share a group in either."""

    ways: tuple[Clusters, ...] = (Clusters(),)

    @property
    def is_by_row(self) -> bool:
        return self.ways[0].codes is None

    @cached_property
    def parts(self) -> tuple[Clusters, ...]:
        """The ways and, if there are two, their intersection. `combine` takes a variance for each of these."""
        if len(self.ways) == 1:
            return self.ways
        first, second = (np.asarray(way.codes, np.int64) for way in self.ways)
        return *self.ways, Clusters(codes=np.unique(first * (second.max() + 1) + second, return_inverse=True)[1])


def combine(parts: Sequence[tuple[Any, Any]]) -> tuple[Any, Any]:
    """One variance and its degrees of freedom, from those under each of a clustering's parts.

    Two-way variances add up, less that of the intersection, which both include (Cameron, Gelbach and Miller, Journal of
    Business and Economic Statistics 29, 2011). That can be negative, so it is never put below either one-way variance.
    """
    if len(parts) == 1:
        return parts[0]
    (first, first_df), (second, second_df), (both, _) = parts
    return np.maximum(first + second - both, np.maximum(first, second)), np.minimum(first_df, second_df)


@dataclass(frozen=True, eq=False)
class Sandwich:
    """The robust variances of contrasts of one fit's covariate terms.

    Attributes
    ----------
    terms : sparse matrix
        Terms by the fit's coefficients.
    is_numeric : array
        For each term, whether it is numeric and estimable.
    prior : array or None
        The user's weights.
    """

    linear: Linear
    terms: Sparse
    is_numeric: Array
    prior: Array | None

    def influence(self, contrast: Array) -> Array:
        """For each row, how much its weighted noise adds to this contrast of the terms."""
        if not contrast[~self.is_numeric].any():
            return np.asarray(self._numeric_influence @ contrast[self.is_numeric])
        solver = self.linear.solver
        return solver.model.predict(solver.solve(self.terms.T @ contrast, _TOLERANCE))

    def variance(self, influence: Array, clusters: Clusters) -> tuple[float, float]:
        """The variance of the estimate that has this influence, and its degrees of freedom."""
        expected = self.expected_squares(influence, clusters)
        information = expected if self.prior is None else clusters.sums(influence**2 * self.linear.solver.weights)
        share = information / information.sum()
        # A cluster's leverage is at least its share of the information on this estimate.
        kept = np.minimum(self.kept(influence, clusters), 1 - share)
        if share.max() > _DOMINANT:
            kept[share.argmax()] = self._exactly_kept(influence, clusters, int(share.argmax()))
        is_seen = kept > _LEAST_KEPT
        squares = clusters.sums(influence * self.linear.residuals)[is_seen] ** 2 / kept[is_seen]
        return float(squares.sum() + self._dispersion * expected[~is_seen].sum()), satterthwaite(expected)

    def expected_squares(self, influence: Array, clusters: Clusters) -> Array:
        """Each cluster's part of the variance, were all rows independent and alike before they were weighted."""
        return clusters.sums(influence**2 * self._row_variance)

    def kept(self, influence: Array, clusters: Clusters) -> Array:
        """For each cluster, 1 - h_g' H_gg h_g / h_g' h_g, in the metric of the weights. H is the hat matrix.

        The numeric covariates' part of H is exact. The sparse columns are taken as orthogonal, and their leverage
        is then scaled to that of single rows, which allows for their overlap.
        """
        if clusters.codes is None:
            return np.asarray(1 - self._row_leverage)
        solver = self.linear.solver
        weighted = influence * solver.weights
        squares = weighted * influence
        summing = clusters.summing(weighted)

        by_column = summing @ solver.model.z
        by_column.data **= 2
        from_columns = by_column @ reciprocal(solver.information[: solver.model.n_sparse])
        summed, actual = self.linear.sparse_leverage
        from_columns *= clusters.sums(squares * actual) * reciprocal(clusters.sums(squares * summed))
        from_intercept = clusters.sums(weighted) ** 2 / solver.weights.sum()
        from_numeric = ((summing @ self._numeric_directions) ** 2).sum(axis=1)
        leverage = (np.maximum(from_columns, from_intercept) + from_numeric) * reciprocal(clusters.sums(squares))
        return np.asarray(np.maximum(1 - leverage, 0))

    def _exactly_kept(self, influence: Array, clusters: Clusters, at: int) -> float:
        """`kept` for one cluster. That misses the leverage of a covariate's first category, which has no column."""
        solver = self.linear.solver
        owner = np.arange(len(influence)) if clusters.codes is None else clusters.codes
        weighted = influence * solver.weights * (owner == at)
        projected = solver.model.project(weighted)
        return float(1 - projected @ solver.solve(projected, 1e-4) / (weighted @ influence))

    @cached_property
    def _row_variance(self) -> Array:
        weights = self.linear.solver.weights
        return weights if self.prior is None else weights * self.prior

    @cached_property
    def _dispersion(self) -> float:
        """For clusters whose noise the fit absorbs, such as a category of one row."""
        room = (self._row_variance * (1 - self._row_leverage)).sum()
        return float((self.linear.residuals**2).sum() / room) if room > 0 else np.nan

    @cached_property
    def _numeric_influence(self) -> Array:
        solver = self.linear.solver
        return solver.model.predict(solver.solve(self.terms[self.is_numeric].toarray().T, _TOLERANCE))

    @cached_property
    def _numeric_directions(self) -> Array:
        """The numeric covariates, less what the other columns fit of them, made orthonormal."""
        scaled = self._numeric_influence / np.linalg.norm(self._numeric_influence, axis=0)
        variance, direction = np.linalg.eigh(scaled.T @ (self.linear.solver.weights[:, None] * scaled))
        is_kept = variance > 1e-13 * variance.max(initial=0)
        return np.asarray(scaled @ (direction[:, is_kept] / np.sqrt(variance[is_kept])))

    @cached_property
    def _row_leverage(self) -> Array:
        numeric = self.linear.solver.weights * (self._numeric_directions**2).sum(axis=1)
        return np.asarray(np.minimum(self.linear.sparse_leverage[1] + numeric, 1))


def satterthwaite(expected: Array) -> float:
    """Bell and McCaffrey's degrees of freedom, for clusters with these expected squares; G - 1 if G are equal.

    With shares a, two clusters' sums have the covariance -a_g a_k, since the estimate is fitted to them all. So
    1 / df = sum a_g^2 + sum_{g != k} a_g^2 a_k^2 / ((1 - a_g) (1 - a_k)).
    """
    share = expected / expected.sum()
    scaled = share**2 / np.maximum(1 - share, 1e-6)
    return float(max(1 / (share @ share + scaled.sum() ** 2 - scaled @ scaled), 1))


def difference_variance(
    encoded: Sandwich, reference: Sandwich, influence: Array, clusters: Clusters
) -> tuple[float, float]:
    """The variance and degrees of freedom of the difference between two nested fits, from its `influence`.

    One-hot's residuals hold no misfit, but they lose the noise of a rare level, so the encoded ones stand in for
    the share that is lost. They stand in wholly for clusters, whose common noise one-hot takes for level effects.
    """
    expected = reference.expected_squares(influence, clusters)
    if not expected.sum() > 0:
        return 0.0, np.inf
    squares = clusters.sums(influence * encoded.linear.residuals) ** 2
    kept = encoded.kept(influence, clusters)
    if clusters.codes is None:
        kept_by_reference = reference.kept(influence, clusters)
        squares = (influence * reference.linear.residuals) ** 2 + (1 - kept_by_reference) * squares
        kept = kept_by_reference + (1 - kept_by_reference) * kept
    return float((squares / np.maximum(kept, _LEAST_KEPT)).sum()), satterthwaite(expected)
