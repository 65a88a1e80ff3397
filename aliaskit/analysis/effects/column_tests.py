"""For each column, a test that its levels can share its coefficient, which holds when they differ in noise.

If they can, each level's mean residual m is the value v that it writes times one number c. The statistic is
Cochran's Q, sum (m - v c)^2 / var(m), with each level weighted by its own variance as Welch (Biometrika 38, 1951)
did, and it is read against chi-squared with one degree of freedom fewer than levels.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from aliaskit.analysis.effects.noise import Noise
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import reciprocal

_REWEIGHTINGS = 8

ALONE = "one level: nothing to test"
SPARSE = "too few rows or events in its levels"
UNCLUSTERED = "too few clusters or events in its levels"
FREE = "no constraint: its levels have other columns to themselves"


@dataclass(frozen=True)
class ColumnTests:
    statistic: Array
    df: Array
    p_value: Array
    withheld: Array  # The reason, or "".

    @classmethod
    def none(cls, assignment: Sparse, reason: str) -> "ColumnTests":
        n_levels = np.bincount(assignment.indices, minlength=assignment.shape[1])
        statistic, df, p_value = np.full((3, len(n_levels)), np.nan)
        return cls(statistic, df, p_value, np.where(n_levels > 1, reason, ALONE).astype(object))


@dataclass(frozen=True)
class Entries:
    """What some levels write: a level, a column and a value for each entry."""

    level: Array
    column: Array
    value: Array
    n_columns: int

    @classmethod
    def of(cls, assignment: Sparse, is_wanted: Array) -> "Entries":
        entries = assignment.tocoo()
        kept = is_wanted[entries.row]
        return cls(entries.row[kept], entries.col[kept], entries.data[kept], assignment.shape[1])

    def by_column(self, values: Array | None = None) -> Array:
        return np.bincount(self.column, values, self.n_columns)


def run_column_tests(fits: TwoFits, noise: Noise) -> ColumnTests:
    """A column must fail twice: on the encoded fit's residuals, and again without the other features' misfit.

    The first is valid when no aliasing does harm. The second keeps one harmful column from incriminating others.
    """
    layout = fits.layout
    entries = Entries.of(layout.assignment, layout.is_shared & noise.is_testable(fits.is_gaussian))
    statistic = np.minimum(
        _cochran(entries, noise, noise.mean, fits.is_classical),
        _cochran(entries, noise, noise.mean - _leaked(fits, noise), fits.is_classical),
    )
    df = entries.by_column() - 1.0
    is_tested = df > 0

    tests = ColumnTests.none(layout.assignment, SPARSE if fits.response.clusters is None else UNCLUSTERED)
    n_shared = Entries.of(layout.assignment, layout.is_shared).by_column()
    n_levels = np.bincount(layout.assignment.indices, minlength=len(n_shared))
    tests.withheld[(n_levels > 1) & (n_shared < 2)] = FREE
    tests.withheld[is_tested] = ""
    tests.statistic[is_tested] = statistic[is_tested]
    tests.df[is_tested] = df[is_tested]
    tests.p_value[is_tested] = chdtrc(df[is_tested], statistic[is_tested])
    return tests


def _cochran(entries: Entries, noise: Noise, mean: Array, is_classical: bool) -> Array:
    """A level's variance is the larger of the pooled one and its own about v c, so c is found by reweighting."""
    level = entries.level
    value = entries.value
    mean = mean[level]
    information = noise.information[level]
    pooled = noise.pooled[level]
    weight = information**2 / pooled
    for _ in range(_REWEIGHTINGS):
        common = entries.by_column(weight * value * mean) * reciprocal(entries.by_column(weight * value**2))
        gap = mean - value * common[entries.column]
        if not is_classical:
            own = noise.within[level] + gap**2 * noise.concentration[level]
            weight = information**2 / np.maximum(own, pooled)
    return entries.by_column(weight * gap**2)


def _leaked(fits: TwoFits, noise: Noise) -> Array:
    """The part of each level's mean residual that one-hot puts down to other features and to the covariates."""
    levels = fits.layout.levels
    is_known = fits.reference.has_effect
    own = fits.reference.effects.values(fits.misfit.coef)
    leaked = np.where(is_known, noise.mean - own, 0)
    # Effects are centred by count and residuals by information, which differ by a constant in each feature.
    shift = levels.by_feature(leaked * noise.information) * reciprocal(levels.by_feature(is_known * noise.information))
    is_centred = fits.layout.membership.sum(axis=1) > 0
    return np.asarray(leaked - is_known * is_centred * shift[levels.feature_index])
