"""For each column, a test that its levels can share its coefficient.

The null is that each level's effect is its feature's offset plus its sign times the column's coefficient,
with the offsets as the encoded model estimates them. Under it, the levels' biases (encoded minus one-hot)
differ only by noise, whose covariance is one-hot's less the encoded model's, since one model nests the other.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc, fdtrc
from scipy.stats import false_discovery_control

from aliaskit.analysis.design import Design
from aliaskit.base.threads import blocks, in_threads, in_turn
from aliaskit.base.types import Array
from aliaskit.fitting.contrasts import Uncertainty, is_zero
from aliaskit.fitting.dense import chi_squares

FALSE_DISCOVERY_RATE = 0.05
MAX_LEVELS_IN_TEST = 2000

ALONE = "one level: nothing to test"
SPARSE = "too few rows or events in its levels"
CROWDED = f"over {MAX_LEVELS_IN_TEST:,} levels"
INESTIMABLE = "not estimable: its levels are nested or disconnected"
NO_FREEDOM = "no constraint: the features' offsets fit its levels exactly"


@dataclass(frozen=True)
class ColumnTests:
    chi_square: Array  # At unit noise variance.
    df: Array
    withheld: Array  # The reason, or "".

    @classmethod
    def none(cls, design: Design, reason: str) -> "ColumnTests":
        n_levels = design.by_column()
        withheld = np.where(n_levels > 1, reason, ALONE).astype(object)
        return cls(np.full(len(n_levels), np.nan), np.full(len(n_levels), np.nan), withheld)


def run_column_tests(
    design: Design,
    is_usable: Array,
    bias: Array,
    null_bias: Array,
    encoded: Uncertainty,
    reference: Uncertainty,
) -> ColumnTests:
    """Test the `is_usable` levels of each column. `null_bias` holds the bias of null vectors of the two models."""
    tests, position = ColumnTests.none(design, SPARSE), design.occupied[1]
    usable = np.flatnonzero(is_usable & (position >= 0))
    usable = usable[np.lexsort((-design.levels.count[usable], position[usable]))]
    sizes = np.bincount(position[usable], minlength=len(tests.df))
    starts = np.cumsum(sizes) - sizes
    tests.withheld[sizes > MAX_LEVELS_IN_TEST] = CROWDED

    def test(columns: Array) -> None:
        """Columns with equally many usable levels."""
        members = usable[starts[columns, None] + np.arange(sizes[columns[0]])]
        sign = design.assignment.sign[members].astype(float)
        chi_square, df = _wald(sign, bias[members], reference.blocks(members), encoded.of_means(members))
        is_estimable = is_zero(_against_first(sign, null_bias[members])).all(axis=1)
        is_tested = is_estimable & (df > 0)
        tests.withheld[columns] = np.where(is_tested, "", np.where(is_estimable, NO_FREEDOM, INESTIMABLE))
        tests.chi_square[columns[is_tested]], tests.df[columns[is_tested]] = chi_square[is_tested], df[is_tested]

    batches = []
    for size in np.unique(sizes[(sizes > 1) & (sizes <= MAX_LEVELS_IN_TEST)]).tolist():
        same_size = np.flatnonzero(sizes == size)
        batches += [same_size[span] for span in blocks(len(same_size), 2**17 // size**2)]
    (in_threads if len(usable) > 2000 else in_turn)(test, batches)
    return tests


def _against_first(sign: Array, values: Array) -> Array:
    """Signed differences from each group's first level. The column's own coefficient drops out of them."""
    signed = sign[:, :, None] * values
    return np.asarray(signed[:, 1:] - signed[:, :1])


def _wald(sign: Array, bias: Array, reference: Array, offsets: Array) -> tuple[Array, Array]:
    """A direction counts as free if the offsets leave it more than rounding's share of one-hot's variance."""
    own = np.diagonal(reference, axis1=1, axis2=2)
    whole = own[:, 1:] + own[:, :1] - 2 * sign[:, 1:] * sign[:, :1] * reference[:, 0, 1:]
    covariance = _against_first(sign, _against_first(sign, reference - offsets).swapaxes(1, 2))
    gaps = _against_first(sign, bias[:, :, None])[:, :, 0]
    return chi_squares(*map(np.ascontiguousarray, (gaps, covariance, 1e-8 * whole)))


def tail_probability(chi_square: Array, df: Array | float, residual_df: float | None) -> Array:
    """An F test when the noise variance was estimated on `residual_df`, and chi-squared when it is known."""
    return np.asarray(chdtrc(df, chi_square) if residual_df is None else fdtrc(df, residual_df, chi_square / df))


def q_values(p_values: Array) -> Array:
    """Benjamini and Hochberg's adjustment, over the tests that were not withheld."""
    found, is_tested = np.full(len(p_values), np.nan), ~np.isnan(p_values)
    if is_tested.any():
        found[is_tested] = false_discovery_control(p_values[is_tested])
    return found
