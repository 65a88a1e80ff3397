"""Find the columns of a matrix that are exact linear combinations of earlier columns, and the weights.

Up to two factors with many levels are first absorbed, in about linear time (rank_forest.py). The other columns are
orthogonalised as a dense matrix (rank_basis.py). Sparse elimination then rewrites each dependency so that a later
column is expressed in earlier ones (rank_echelon.py).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.rank_basis import MAX_FACTORISED, column_lengths, ordered_basis
from aliaskit.linalg.rank_echelon import Eliminator, last_entries
from aliaskit.linalg.rank_forest import Absorbed, absorb, column_peaks, find_factors

# Factors with fewer columns are as quick to leave in the dense factorisation.
LEAST_ABSORBED = 200
# Many steps of elimination leave errors far below this share of an equation's largest term.
_ELIMINATION_ERROR = 1e-12
_FAINT = 1e-8
# Each column beyond the number of rows has an equation that may involve every other. Sparse elimination is slow on
# more than a few of those, and the dense method's time grows as columns^2 x rows.
_MOST_SURPLUS = 50
_MOST_WIDE_WORK = 3e10


@dataclass(frozen=True)
class Dependencies:
    """Column `columns[i]` is the sum of earlier independent columns, weighted by row i of `weights`."""

    columns: Array
    weights: Sparse

    @property
    def is_kept(self) -> Array:
        """For each column, whether it is independent of those before it."""
        return np.isin(np.arange(self.weights.shape[1]), self.columns, invert=True)


def find_dependencies(matrix: Sparse, precision: Array, term: Array) -> Dependencies:
    """`precision` is the relative error of each column's values. `term` numbers the columns that belong together."""
    factors = find_factors(matrix, term, LEAST_ABSORBED) if matrix.shape[1] >= LEAST_ABSORBED else []
    null = _around_factors(matrix, precision, factors) if factors else None
    if null is None:
        _check_not_too_wide(matrix)
        null = _null_vectors(matrix, precision * column_lengths(matrix))
    columns, _ = last_entries(null)
    null.data[null.indptr[1:] - 1] = 0
    null.eliminate_zeros()
    order = np.argsort(columns)
    return Dependencies(columns[order], -null[order])


def _around_factors(matrix: Sparse, precision: Array, factors: list[Array]) -> "Sparse | None":
    """The null vectors, by way of the factors. None if that would be slower, or if it lost accuracy."""
    absorbed = _absorb_largest(matrix, precision, factors)
    absorbed_rank = matrix.shape[1] - len(absorbed.others) - absorbed.null.shape[0]
    n_unexplained = np.count_nonzero(column_lengths(absorbed.residuals) > absorbed.noise)
    if absorbed_rank + n_unexplained > _n_distinct_rows(matrix) + _MOST_SURPLUS:
        return None
    peaks = column_peaks(matrix)
    eliminator = Eliminator(np.where(peaks > 0, peaks, 1), max(_ELIMINATION_ERROR, 4 * precision.max()))
    beside = eliminator.combine(_null_vectors(absorbed.residuals, absorbed.noise), absorbed.recipes)
    null = eliminator.reduce(sparse.vstack([beside, absorbed.null], "csr"))

    # A level whose share of its own equation is tiny may be there by rounding alone.
    columns, _ = last_entries(null)
    is_faint = eliminator.peaks[columns] < _FAINT * eliminator.sizes(null)
    if (is_faint & ~np.isin(columns, absorbed.others)).any() and np.count_nonzero(peaks) <= MAX_FACTORISED:
        return None
    return null if _holds(matrix, null, 10 * eliminator.error) else None


def _n_distinct_rows(matrix: Sparse) -> int:
    """An upper bound on the rank. Distinct rows have distinct random weighted sums."""
    lengths = column_lengths(matrix)
    return len(np.unique(matrix @ (np.random.default_rng(0).random(len(lengths)) / np.where(lengths, lengths, 1))))


def _check_not_too_wide(matrix: Sparse) -> None:
    n_rows = _n_distinct_rows(matrix)
    n_columns = np.count_nonzero(column_lengths(matrix))
    if n_columns > n_rows + _MOST_SURPLUS and n_columns**2 * n_rows > _MOST_WIDE_WORK:
        raise InputError(
            f"The design has {n_columns:,} columns in use and only {n_rows:,} distinct rows, so at least "
            f"{n_columns - n_rows:,} columns are aliased. Their equations would take too long to find. Use more rows, "
            "pool rare levels, or leave out the terms with most levels."
        )


def _holds(matrix: Sparse, null: Sparse, error: float) -> bool:
    """Whether a random sum of the equations is true of the rows, and so whether each is."""
    size = abs(null) @ column_lengths(matrix)
    mix = np.random.default_rng(0).choice([-1, 1], len(size)) / np.where(size > 0, size, 1)
    return bool(np.linalg.norm(matrix @ (mix @ null)) <= error * np.sqrt(len(size)))


def _absorb_largest(matrix: Sparse, precision: Array, factors: list[Array]) -> Absorbed:
    """The largest factor, and then the one with most columns that the largest does not account for."""
    first = max(factors, key=len)
    absorbed = absorb(matrix, precision, first, np.empty(0, np.intp))
    is_left = np.zeros(matrix.shape[1], bool)
    is_left[absorbed.others[absorbed.residuals.indices]] = True
    second = max(factors, key=lambda factor: int(is_left[factor].sum()))
    if is_left[second].sum() < LEAST_ABSORBED:
        return absorbed
    del absorbed
    return absorb(matrix, precision, first, second)


def _null_vectors(matrix: Sparse, noise: Array) -> Sparse:
    """A row for each. Columns of zeros, which may be most, stay out of the dense factorisation."""
    is_zero = column_lengths(matrix) <= noise
    unit = sparse.eye_array(matrix.shape[1], format="csr")
    if is_zero.all():
        return unit
    basis = ordered_basis(matrix[:, ~is_zero], noise[~is_zero])
    return sparse.vstack([unit[is_zero], sparse.csr_array(basis.null.T) @ unit[~is_zero]], "csr")
