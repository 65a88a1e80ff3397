"""Estimate how noisy each level's rows are, so that a test can tell a level's effect from its noise.

The variance is taken about the level's own mean, so it does not grow with the effect. Most levels have few rows, so it
is moderated (Smyth, Statistical Applications in Genetics and Molecular Biology 3, 2004): averaged with a prior of 2
degrees of freedom, which is the pooled variance of the feature's levels of about the same size.

It is also never put below that prior. Without this floor, a level of a skewed outcome that happens to show no large
value has both a low mean and a low variance, and the calibration study has too many false alarms.

A *unit* is a row of a level or, with clusters, all the rows that a level has in one cluster. Units are independent.
A *dispersion* is the variance of a level's residual total over its information: sigma^2 in ordinary least squares.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import reciprocal
from aliaskit.models.nested import Linear
from aliaskit.models.sandwich import combine

LEAST_DF = 0.5  # One unit cannot tell an effect from an outlier.
_LEAST_EVENTS = 0.5  # A binomial or Poisson level that expects fewer would only dilute a test.
_PRIOR_DF = 2


class Units:
    """Sums over the units of each level. A row counts by its entry in `z` (rows by levels), raised to a power."""

    def __init__(self, z: Sparse, clusters: Array | None) -> None:
        self.z = z
        self.clusters = clusters
        self._is_binary = (z.data == 1).all()
        if clusters is not None:
            n_clusters = int(clusters.max()) + 1
            keys = z.indices.astype(np.int64) * n_clusters + np.repeat(clusters, np.diff(z.indptr))
            distinct, self._unit_of_entry = np.unique(keys, return_inverse=True)
            parts = np.ones(len(distinct)), (distinct // n_clusters, np.arange(len(distinct)))
            self._levels_by_units = sparse.csr_array(parts, (z.shape[1], len(distinct)))

    def totals(self, values: Array, power: int = 1) -> Array:
        """`values` has a row for each row of the data, and may have several columns."""
        return self._sums(values, power, self.z.indices, self.z.shape[1])

    def products(self, first: Array, first_power: int, second: Array, second_power: int) -> Array:
        """The sum over a level's units of the product of two totals within the unit."""
        if self.clusters is None:
            return self.totals(first * second, first_power + second_power)
        units = self._unit_of_entry, self._levels_by_units.shape[1]
        left = self._sums(first, first_power, *units)
        right = left if second is first else self._sums(second, second_power, *units)
        return np.asarray(self._levels_by_units @ (left * right))

    def df(self, variances: Array) -> Array:
        """One less than each level's effective number of units (Kish's), for rows with these variances."""
        n_units = self.totals(variances, 2) ** 2 * reciprocal(self.products(variances, 2, variances, 2))
        return np.asarray(np.maximum(n_units - 1, 0))

    def _sums(self, values: Array, power: int, group: Array, n_groups: int) -> Array:
        entries = self.z.data if self._is_binary else self.z.data**power
        return np.asarray(sparse.csc_array((entries, group, self.z.indptr), (n_groups, self.z.shape[0])) @ values)


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of each level, from the residuals of one fit.

    Attributes
    ----------
    information : array
        The sum of the fit's weights over the level's rows.
    own, own_df : array
        An unbiased estimate of the level's dispersion from its own units, and its degrees of freedom. Both are 0 for
        a level with one unit.
    prior : array
        The pooled dispersion of levels like it.
    dispersion, df : array
        The moderated dispersion that errors and tests use, and its degrees of freedom.
    is_testable : array
        Whether the level has enough units, and enough events, to be tested.
    """

    information: Array
    own: Array
    own_df: Array
    prior: Array
    dispersion: Array
    df: Array
    is_testable: Array

    @classmethod
    def of(cls, fits: TwoFits, units: list[Units], linear: Linear) -> "Noise":
        """`units` has an entry for each part of the clustering."""
        weights = linear.solver.weights
        information = units[0].totals(weights, 2)
        # The dispersion that the user's weights would give a level, were all rows alike before they were weighted.
        nominal = units[0].totals(fits.weighted(weights), 2) * reciprocal(information)
        own, df = combine([_within_levels(fits, part, linear) for part in units])

        size_class = np.log2(df + 1.001).astype(np.int64)
        _, group = np.unique(fits.layout.levels.feature_index.astype(np.int64) * 64 + size_class, return_inverse=True)
        group_df = np.bincount(group, df)[group]
        pooled = (np.bincount(group, information * df * own) * reciprocal(np.bincount(group, information * df)))[group]
        prior = np.maximum(pooled, _row_dispersion(fits)) * nominal
        own = own * nominal
        dispersion = np.maximum((df * own + _PRIOR_DF * prior) / (df + _PRIOR_DF), prior)
        is_testable = (df > 0) & (fits.is_gaussian | (information >= _LEAST_EVENTS * prior))
        return cls(information, own, df, prior, dispersion, df + np.minimum(group_df - df, _PRIOR_DF), is_testable)

    @classmethod
    def classical(cls, fits: TwoFits, information: Array, variance: float) -> "Noise":
        """The textbook's assumption: every row has the same `variance`."""
        same = np.full(len(information), variance)
        df = np.full(len(information), fits.residual_df if fits.is_gaussian else np.inf)
        is_testable = fits.is_gaussian | ((fits.layout.levels.count > 1) & (information >= _LEAST_EVENTS))
        return cls(information, same, df, same, same, df, is_testable)

    def cautious(self, effect: Array, unit_variance: Array) -> Array:
        """`dispersion`, but a level with one unit may be an outlier, so all of its `effect` counts as noise."""
        return np.where(
            self.own_df > 0, self.dispersion, np.fmax(self.dispersion, effect**2 * reciprocal(unit_variance))
        )


def _within_levels(fits: TwoFits, units: Units, linear: Linear) -> tuple[Array, Array]:
    """Each level's sum of squares about its own mean over what dispersion 1 would give, and its degrees of freedom."""
    weights = linear.solver.weights
    variances = fits.weighted(weights)
    residuals = linear.residuals
    inverse = reciprocal(units.totals(weights, 2))
    concentration = units.products(weights, 2, weights, 2)

    mean = units.totals(residuals) * inverse
    within = units.products(residuals, 1, residuals, 1) - 2 * mean * units.products(residuals, 1, weights, 2)
    within += mean**2 * concentration
    expected = units.totals(variances, 2) * (1 + concentration * inverse**2)
    expected -= 2 * units.products(variances, 2, weights, 2) * inverse

    # The model's other columns take this much more of the noise than the level's own mean does. Fitted weights are
    # left out here, or the rows of a level with a huge rate would all seem to be fitted exactly.
    given = fits.weighted(np.ones(len(weights)))
    _, leverage = linear.sparse_leverage if fits.is_gaussian else linear.leverage_at(given)
    total = units.totals(given, 2)
    left_by_mean = total - units.totals(given**2, 4) * reciprocal(total)
    kept = np.minimum(units.totals(given * (1 - leverage), 2) * reciprocal(left_by_mean), 1)
    df = units.df(variances) * kept
    has_spread = df >= LEAST_DF
    return has_spread * np.maximum(within, 0) * reciprocal(expected * kept), has_spread * df


def _row_dispersion(fits: TwoFits) -> float:
    """Of all rows, taken as independent. It is one-hot's if possible, since the encoded residuals hold effects too."""
    linear = (fits.reference if fits.residual_df > 0 else fits.encoded).fit.unshrunk
    expected = fits.weighted(linear.solver.weights).mean() * max(linear.residual_df, 1)
    return max(float((linear.residuals**2).sum() / expected), fits.rounding**2)
