"""Errors of a linear estimate that are robust to unequal variance, and to correlation within clusters.

An estimate c'b misses by sum_i h_i r_i, where h = X G^- c is each row's pull on it and r the row's weighted noise.
Its variance is estimated as sum_g (sum_{i in g} h_i residual_i)^2 / kept_g over clusters g, where kept_g is the
share of that sum's variance that fitting leaves in the residuals. This is the correction of Bell and McCaffrey
(Survey Methodology 28, 2002), known as CR2, taken along the one direction h. For single rows it is HC2.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array
from aliaskit.linalg.model_matrix import reciprocal
from aliaskit.models.nested import Linear

# Residuals that keep less than this share of a cluster's noise say nothing about it.
_LEAST_KEPT = 0.01
_DOMINANT = 0.25  # A cluster with this share of the information on an estimate is worth a solve of its own.


@dataclass(frozen=True, eq=False)
class Clusters:
    """Groups of rows that may be correlated. Without `codes`, each row stands alone."""

    name: str = ""
    codes: Array | None = None

    def sums(self, values: Array) -> Array:
        return values if self.codes is None else np.bincount(self.codes, values)

    @cached_property
    def _membership(self) -> "sparse.csr_array[np.float64]":
        assert self.codes is not None
        n_rows = len(self.codes)
        parts = np.ones(n_rows), self.codes.astype(np.int32), np.arange(n_rows + 1, dtype=np.int32)
        return sparse.csc_array(parts, (int(self.codes.max()) + 1, n_rows)).tocsr()

    def summing(self, values: Array) -> "sparse.csr_array[np.float64]":
        """Clusters by rows: times a matrix, it sums each cluster's rows weighted by `values`."""
        members = self._membership
        return sparse.csr_array((values[members.indices], members.indices, members.indptr), members.shape)


@dataclass(frozen=True, eq=False)
class Sandwich:
    """`numeric` holds the contrasts of the estimable numeric terms, as columns. `prior` is the user's weights."""

    linear: Linear
    numeric: Array
    prior: Array | None

    def pull(self, contrast: Array) -> Array:
        solver = self.linear.solver
        return solver.model.predict(solver.solve(contrast))

    def error(self, pull: Array, clusters: Clusters) -> tuple[float, float]:
        """The standard error of the estimate that has this pull, and its degrees of freedom."""
        expected = self.expected_squares(pull, clusters)
        information = expected if self.prior is None else clusters.sums(pull**2 * self.linear.solver.weights)
        share = information / information.sum()
        # A cluster's leverage is at least its share of the information on this estimate.
        kept = np.minimum(self.kept(pull, clusters), 1 - share)
        if share.max() > _DOMINANT:
            kept[share.argmax()] = self._exactly_kept(pull, clusters, int(share.argmax()))
        is_seen = kept > _LEAST_KEPT
        scores = pull * self.linear.residuals
        squares = clusters.sums(scores)[is_seen] ** 2 / kept[is_seen]
        unseen = self._dispersion * expected[~is_seen].sum()
        df = satterthwaite(expected)
        if clusters.codes is not None and squares.any():
            variance = _with_correlation(expected, share, design_effect=squares.sum() / (scores @ scores))
            squares /= _kept_under_correlation(variance[is_seen] / variance.sum(), share[is_seen])
            # Those of independent rows are too many for large clusters, and those of correlated ones far too few.
            df = float(np.sqrt(df * satterthwaite(variance)))
        return float(np.sqrt(squares.sum() + unseen)), df

    def expected_squares(self, pull: Array, clusters: Clusters) -> Array:
        """Each cluster's part of the variance, were all rows independent and alike before they were weighted."""
        return clusters.sums(pull**2 * self._row_variance)

    def kept(self, pull: Array, clusters: Clusters) -> Array:
        """For each cluster, 1 - h_g' H_gg h_g / h_g' h_g, in the metric of the weights. H is the hat matrix.

        The numeric covariates' part of H is exact. The sparse columns are taken as orthogonal, and their leverage
        is then scaled to that of single rows, which allows for their overlap.
        """
        if clusters.codes is None:
            return np.asarray(1 - self._row_leverage)
        solver = self.linear.solver
        weighted = pull * solver.weights
        squares = weighted * pull
        summing = clusters.summing(weighted)

        by_column = summing @ solver.model.z
        by_column.data **= 2
        from_columns = by_column @ self._inverse_information
        summed, actual = self._column_leverage
        from_columns *= clusters.sums(squares * actual) * reciprocal(clusters.sums(squares * summed))
        from_intercept = clusters.sums(weighted) ** 2 / solver.weights.sum()
        from_numeric = ((summing @ self._numeric_directions) ** 2).sum(axis=1)
        leverage = (np.maximum(from_columns, from_intercept) + from_numeric) * reciprocal(clusters.sums(squares))
        return np.asarray(np.maximum(1 - leverage, 0))

    def _exactly_kept(self, pull: Array, clusters: Clusters, at: int) -> float:
        """`kept` for one cluster. That misses the leverage of a covariate's first category, which has no column."""
        solver = self.linear.solver
        owner = np.arange(len(pull)) if clusters.codes is None else clusters.codes
        weighted = pull * solver.weights * (owner == at)
        projected = solver.model.project(weighted)
        return float(1 - projected @ solver.solve(projected, 1e-6) / (weighted @ pull))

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
    def _inverse_information(self) -> Array:
        solver = self.linear.solver
        return reciprocal(solver.information[: solver.model.n_sparse])

    @cached_property
    def _numeric_directions(self) -> Array:
        """The numeric covariates, less what the other columns fit of them, made orthonormal."""
        solver = self.linear.solver
        solved = solver.solve(self.numeric / np.linalg.norm(self.numeric, axis=0))
        pulls = solver.model.predict(solved)
        variance, direction = np.linalg.eigh(pulls.T @ (solver.weights[:, None] * pulls))
        is_kept = variance > 1e-13 * variance.max(initial=0)
        return np.asarray(pulls @ (direction[:, is_kept] / np.sqrt(variance[is_kept])))

    @cached_property
    def _column_leverage(self) -> tuple[Array, Array]:
        """Each row's leverage from the sparse columns: their plain sum, and with their overlap allowed for.

        The second is 1 - prod(1 - leverage), which is exact for one feature and for balanced ones. What it leaves
        is then scaled to add up to the residual degrees of freedom.
        """
        solver = self.linear.solver
        each = solver.model.squares.copy()
        each.data *= self._inverse_information[each.indices] * np.repeat(solver.weights, np.diff(each.indptr))
        ones = np.ones(each.shape[1])
        summed = each @ ones
        each.data = np.log(np.maximum(1 - each.data, 1e-300))
        left = np.exp(each @ ones)
        if not solver.penalty:
            left *= max(self.linear.residual_df + self._numeric_directions.shape[1], 0) / max(left.sum(), 1e-9)
        return summed, np.maximum(1 - left, 0)

    @cached_property
    def _row_leverage(self) -> Array:
        numeric = self.linear.solver.weights * (self._numeric_directions**2).sum(axis=1)
        return np.asarray(np.minimum(self._column_leverage[1] + numeric, 1))


def _with_correlation(expected: Array, share: Array, design_effect: float) -> Array:
    """Each cluster's part of the variance, given how far it exceeds that of independent rows.

    Correlation adds to a cluster in proportion to the square of its size, so large ones count for more than they
    seem (after Imbens and Kolesar, Review of Economics and Statistics 98, 2016).
    """
    return np.asarray(expected / expected.sum() + max(design_effect - 1, 0) * share**2 / (share @ share))


def _kept_under_correlation(variance_share: Array, share: Array) -> Array:
    """A residual sum has the variance v (1 - 2 p) + p^2, where CR2 takes it to be v (1 - p). This is their ratio.

    Here v is the cluster's share of the variance and p its share of the information. It is 1 for equal clusters.
    """
    return np.asarray((1 - 2 * share + share**2 / np.maximum(variance_share, 1e-300)) / (1 - share))


def satterthwaite(expected: Array) -> float:
    """The degrees of freedom of a sum of corrected squares with these expected values; G - 1 if G are equal.

    With shares a, two clusters' sums have the covariance -a_g a_k, since the estimate is fitted to them all. So
    1 / df = sum a_g^2 + sum_{g != k} a_g^2 a_k^2 / ((1 - a_g) (1 - a_k)).
    """
    share = expected / expected.sum()
    scaled = share**2 / np.maximum(1 - share, 1e-6)
    return float(max(1 / (share @ share + scaled.sum() ** 2 - scaled @ scaled), 1))


def difference_error(encoded: Sandwich, reference: Sandwich, pull: Array, clusters: Clusters) -> tuple[float, float]:
    """The standard error and degrees of freedom of the gap between two nested fits, whose pulls differ by `pull`.

    One-hot's residuals hold no misfit, but they lose the noise of a rare level, so the encoded ones stand in for
    the share that is lost. They stand in wholly for clusters, whose common noise one-hot takes for level effects.
    """
    expected = reference.expected_squares(pull, clusters)
    if not expected.sum() > 0:
        return 0.0, np.inf
    squares = clusters.sums(pull * encoded.linear.residuals) ** 2
    kept = encoded.kept(pull, clusters)
    if clusters.codes is None:
        kept_by_reference = reference.kept(pull, clusters)
        squares = (pull * reference.linear.residuals) ** 2 + (1 - kept_by_reference) * squares
        kept = kept_by_reference + (1 - kept_by_reference) * kept
    return float(np.sqrt((squares / np.maximum(kept, _LEAST_KEPT)).sum())), satterthwaite(expected)
