"""How noisy each level's rows are, measured on that level's own residuals.

A *unit* is a row of a level or, with clusters, all the rows that a level has in one cluster. Units are independent.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import reciprocal
from aliaskit.models.nested import Linear

_LEAST_UNITS = 1.5  # One unit cannot tell an effect from an outlier.
_LEAST_EVENTS = 0.5  # A binomial or Poisson level that expects fewer would only dilute a test.
_PRIOR_UNITS = 4  # The weight of a pooled variance beside a level's own, in a standard error.


@dataclass(frozen=True, eq=False)
class Units:
    """Sums over the units of each level. A row counts by its entry in `z`, raised to a power."""

    z: Sparse  # Rows by levels.
    unit: Array | None  # With clusters: the unit of each entry of `z`.
    owners: "Sparse | None"  # With clusters: levels by units.
    _powers: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, z: Sparse, clusters: Array | None) -> "Units":
        if clusters is None:
            return cls(z, None, None)
        n_clusters = int(clusters.max()) + 1
        keys = z.indices.astype(np.int64) * n_clusters + np.repeat(clusters, np.diff(z.indptr))
        distinct, unit = np.unique(keys, return_inverse=True)
        parts = np.ones(len(distinct)), (distinct // n_clusters, np.arange(len(distinct)))
        return cls(z, unit.astype(z.indices.dtype), sparse.csr_array(parts, (z.shape[1], len(distinct))))

    def totals(self, values: Array, power: int = 1) -> Array:
        """`values` has a row for each row of the data, and may have several columns."""
        return self._sums(values, power, self.z.indices, self.z.shape[1])

    def products(self, first: Array, first_power: int, second: Array, second_power: int) -> Array:
        """The sum over a level's units of the product of two totals within the unit."""
        if self.unit is None or self.owners is None:
            return self.totals(first * second, first_power + second_power)
        left = self._sums(first, first_power, self.unit, self.owners.shape[1])
        right = left if second is first else self._sums(second, second_power, self.unit, self.owners.shape[1])
        return np.asarray(self.owners @ (left * right))

    def _sums(self, values: Array, power: int, group: Array, n_groups: int) -> Array:
        if power not in self._powers:
            self._powers[power] = self.z.data if (self.z.data == 1).all() else self.z.data**power
        summing = sparse.csc_array((self._powers[power], group, self.z.indptr), (n_groups, self.z.shape[0]))
        return np.asarray(summing @ values)


@dataclass(frozen=True, eq=False)
class Noise:
    """Sums for each level, from one linear fit's weights w and weighted residuals r.

    Attributes
    ----------
    information : array
        The sum of w. The level's mean residual is `total / information`.
    total, squares : array
        The sum of r, and the sum of its square in each unit.
    within : array
        `squares` about the level's own mean.
    concentration : array
        The sum of each unit's squared information. A mean residual m adds m^2 times this to `squares`.
    nominal, room : array
        The variance of `total`, and the expectation of `within`, were rows independent with dispersion 1.
    n_units : array
        The effective number of units, which is lower where a few outweigh the rest.
    dispersion : array
        `within` over `room`, pooled in the level's feature.
    absorbed : array
        The factor by which the fit's other coefficients have made these variances too small.
    """

    information: Array
    total: Array
    squares: Array
    within: Array
    concentration: Array
    nominal: Array
    room: Array
    n_units: Array
    dispersion: Array
    absorbed: Array

    @classmethod
    def of(cls, fits: TwoFits, units: Units, linear: Linear) -> "Noise":
        weights = linear.solver.weights
        residuals = linear.residuals
        information = units.totals(weights, 2)
        concentration = units.products(weights, 2, weights, 2)
        if fits.response.weights is None:
            nominal = information
            overlap = nominal_squares = concentration
        else:
            variance = fits.weighted(weights)
            nominal = units.totals(variance, 2)
            overlap = units.products(variance, 2, weights, 2)
            nominal_squares = units.products(variance, 2, variance, 2)

        inverse = reciprocal(information)
        total = units.totals(residuals)
        mean = total * inverse
        squares = units.products(residuals, 1, residuals, 1)
        within = np.maximum(squares - 2 * mean * units.products(residuals, 1, weights, 2) + mean**2 * concentration, 0)
        room = np.maximum(nominal - 2 * overlap * inverse + nominal * concentration * inverse**2, 0)
        n_units = nominal**2 * reciprocal(nominal_squares)

        # A feature with hardly a repeated level leans on the spread of all the residuals.
        levels = fits.layout.levels
        prior_room = _PRIOR_UNITS * levels.by_feature(nominal) * reciprocal(levels.by_feature(n_units))
        overall = levels.by_feature(squares) * reciprocal(levels.by_feature(nominal))
        pooled = (levels.by_feature(within) + prior_room * overall) * reciprocal(levels.by_feature(room) + prior_room)
        dispersion = np.maximum(pooled, fits.rounding**2)[levels.feature_index]
        absorbed = _absorbed(fits, linear)[levels.feature_index]
        return cls(information, total, squares, within, concentration, nominal, room, n_units, dispersion, absorbed)

    @property
    def mean(self) -> Array:
        return np.asarray(self.total * reciprocal(self.information))

    @cached_property
    def pooled(self) -> Array:
        """The variance of `total`, were the level as noisy as the rest of its feature."""
        return np.asarray(self.dispersion * self.nominal)

    @property
    def precision(self) -> Array:
        """One over the pooled variance of `mean`. For counts, it is about the number of events expected."""
        return np.asarray(self.information**2 * reciprocal(self.pooled))

    @property
    def has_several_units(self) -> Array:
        return self.n_units >= _LEAST_UNITS

    def is_testable(self, is_gaussian: bool) -> Array:
        return np.asarray(self.has_several_units & (is_gaussian | (self.precision >= _LEAST_EVENTS)))

    def for_tests(self) -> Array:
        """The variance of `total` over the information, never too small.

        A level's own squares grow with any outlier in it, which keeps one row from counting as an effect. They
        are too small when a skewed outcome happens to show no large value, and then the pooled variance is not.
        """
        return np.asarray(np.maximum(self.squares, self.pooled) * self.absorbed * reciprocal(self.information))

    def for_errors(self, is_gaussian: bool) -> Array:
        """The same from the spread within the level, raised toward the pooled one where few units show it."""
        own = self.within * reciprocal(self.room) * (self.n_units > 1.001)
        df = np.maximum(self.n_units - 1, 0)
        moderated = (df * own + _PRIOR_UNITS * self.dispersion) / (df + _PRIOR_UNITS)
        # A level without events shows no spread at all.
        least = moderated if is_gaussian else self.dispersion
        raised = np.where(self.has_several_units, np.maximum(own, least), least)
        return np.asarray(raised * self.absorbed * self.nominal * reciprocal(self.information))


def _absorbed(fits: TwoFits, linear: Linear) -> Array:
    """For each feature. The spread within a level already allows for the feature's own coefficients."""
    levels = fits.layout.levels
    n_own = np.diff(levels.starts) * min(linear.solver.rank / len(levels), 1)
    return np.asarray(np.maximum((levels.n_rows - n_own) / max(linear.residual_df, 1), 1))
