"""Test, for each column, whether its levels can share one coefficient.

If they can, each level's one-hot effect divided by the value that it writes is the same number. So each level is set
against the weighted mean of the others in its column, by Welch's t with moderated variances (see noise.py):

    t = (level's effect - others' mean) / sqrt(variance of the level's effect + variance of the others' mean)

A column's p-value is the smallest of its levels', times their number (Bonferroni).
"""

from dataclasses import dataclass

import numpy as np

from aliaskit.analysis.effects.noise import Noise
from aliaskit.analysis.effects.significance import two_sided
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import reciprocal

_REWEIGHTINGS = 8

ALONE = "one level: nothing to test"
SPARSE = "too few rows or events in its levels"
FEW_CLUSTERS = "too few clusters or events in its levels"
FREE = "no constraint: its levels have other columns to themselves"


@dataclass(frozen=True)
class ColumnTests:
    """An entry for each occupied column. `withheld` is the reason why it has no test, or ""."""

    statistic: Array
    df: Array
    p_value: Array
    withheld: Array

    @classmethod
    def none(cls, assignment: Sparse, reason: str) -> "ColumnTests":
        n_levels = np.bincount(assignment.indices, minlength=assignment.shape[1])
        statistic, df, p_value = np.full((3, len(n_levels)), np.nan)
        return cls(statistic, df, p_value, np.where(n_levels > 1, reason, ALONE).astype(object))


@dataclass(frozen=True)
class Entries:
    """The nonzero entries of some levels' codes: a level, a column and a value for each."""

    level: Array
    column: Array
    value: Array
    n_columns: int

    @classmethod
    def of(cls, assignment: Sparse, is_wanted: Array) -> "Entries":
        entries = assignment.tocoo()
        kept = is_wanted[entries.row] & (entries.data != 0)
        return cls(entries.row[kept], entries.col[kept], entries.data[kept], assignment.shape[1])

    def by_column(self, values: Array | None = None) -> Array:
        return np.bincount(self.column, values, self.n_columns)

    def sum_of_others(self, values: Array) -> Array:
        """For each entry, the sum over the other entries in its column."""
        return np.asarray(self.by_column(values)[self.column] - values)

    def mean_of_others(self, values: Array, weights: Array) -> Array:
        return np.asarray(self.sum_of_others(weights * values) * reciprocal(self.sum_of_others(weights)))


@dataclass(frozen=True, eq=False)
class Misfits:
    """How far each level's effect lies from what the encoded model gives it, without any shrinkage.

    Attributes
    ----------
    value : array
        The one-hot effect less the encoded one.
    unit_variance : array
        The variance of the one-hot effect at dispersion 1.
    dispersion, cautious_dispersion, df, is_testable : array
        As in `Noise`.
    """

    value: Array
    unit_variance: Array
    dispersion: Array
    cautious_dispersion: Array
    df: Array
    is_testable: Array

    @classmethod
    def of(cls, fits: TwoFits, noise: Noise, value: Array, unit_variance: Array, df: Array | float) -> "Misfits":
        """`df` is that of `unit_variance`, which may have been sampled."""
        effect = value + fits.encoded.unshrunk_effects
        df = reciprocal(np.maximum(reciprocal(noise.df) + 1 / df, 1e-9))
        return cls(value, unit_variance, noise.dispersion, noise.cautious(effect, unit_variance), df, noise.is_testable)

    def where(self, is_kept: Array, other: "Misfits") -> "Misfits":
        return Misfits(*(np.where(is_kept, ours, getattr(other, name)) for name, ours in vars(self).items()))


def welch_tests(fits: TwoFits, misfits: Misfits, too_few: str) -> ColumnTests:
    """`too_few` is the reason to give for a column none of whose levels can be tested."""
    layout = fits.layout
    # Centring takes a level's own share out of its variance, but changes no difference between levels.
    unit_variance = misfits.unit_variance * reciprocal((1 - layout.share_of_centre).round(9))
    entries = Entries.of(layout.assignment, layout.is_shared & (unit_variance > 0))
    level = entries.level
    weight = entries.value**2 / unit_variance[level]
    others_weight = entries.sum_of_others(weight)
    is_tested = misfits.is_testable[level] & (others_weight > 0)

    def against_others(values: Array) -> Array:
        coefficient = values[level] / entries.value
        return np.asarray(coefficient - entries.mean_of_others(coefficient, weight))[is_tested]

    of_others = entries.mean_of_others(misfits.cautious_dispersion[level], weight) * reciprocal(others_weight)
    error = np.sqrt(misfits.dispersion[level] / weight + np.maximum(of_others, 0))[is_tested]
    offsets = [against_others(member).round(9) for member in layout.membership.T.toarray()]
    difference = _less_offsets(against_others(misfits.value), np.reshape(offsets, (len(offsets), len(error))).T, error)
    df = misfits.df[level[is_tested]]
    p_value = np.nan_to_num(two_sided(difference, error, df, fits.rounding), nan=1)

    tests = ColumnTests.none(layout.assignment, too_few)
    n_entries = entries.by_column()
    tests.withheld[(tests.withheld != ALONE) & (n_entries < 2)] = FREE
    order = np.argsort(p_value, kind="stable")
    columns, first, n_tests = np.unique(entries.column[is_tested][order], return_index=True, return_counts=True)
    clearest = order[first]
    tests.withheld[columns] = ""
    tests.statistic[columns] = np.abs(difference / error)[clearest]
    tests.df[columns] = df[clearest]
    tests.p_value[columns] = np.minimum(p_value[clearest] * n_tests, 1)
    return tests


def _less_offsets(difference: Array, offsets: Array, error: Array) -> Array:
    """Take off what a constant added to each feature's effects explains, by Huber's robust regression.

    Such constants are arbitrary, but they matter where a column mixes features or signs. The encoded model's own would
    do, except that one huge effect moves them, and then many innocent columns would be flagged.
    """
    left = difference
    for _ in range(_REWEIGHTINGS):
        weighted = offsets.T / (error * np.maximum(np.abs(left), error))
        left = difference - offsets @ np.linalg.lstsq(weighted @ offsets, weighted @ difference, rcond=1e-10)[0]
    return left
