"""The exact linear dependencies among a matrix's columns, with later columns written in earlier ones."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aliaskit.base.progress import report
from aliaskit.base.types import Array, Sparse
from aliaskit.fitting.rank_basis import check_entries, column_lengths, ordered_basis
from aliaskit.fitting.rank_forest import Absorbed, absorb, column_peaks, find_factors

# Factors with fewer columns are as quick to leave in the dense factorisation.
LEAST_ABSORBED = 200
# Many steps of elimination leave errors far below this share of an equation's largest term.
_ELIMINATION_ERROR = 1e-12


@dataclass(frozen=True)
class Dependencies:
    """Column `columns[i]` is the sum of earlier independent columns, weighted by row i of `weights`."""

    columns: Array
    weights: Sparse


def find_dependencies(matrix: Sparse, precision: Array, term: Array) -> Dependencies:
    """`precision` is the relative error of each column's values. `term` numbers the columns that belong together."""
    absorbed = _absorb_large_factors(matrix, precision, term)
    null = _null_vectors(absorbed.residuals, absorbed.noise)
    equations = _Equations.of(absorbed.recipes, column_peaks(matrix), max(_ELIMINATION_ERROR, 4 * precision.max()))
    equations = equations.combined(null).joined(absorbed.null, _row_peaks(absorbed.null, equations.peaks))
    return equations.with_distinct_last_columns().solved()


def _absorb_large_factors(matrix: Sparse, precision: Array, term: Array) -> Absorbed:
    """The largest factor, and then the one with most columns that the largest does not account for."""
    none = np.empty(0, np.intp)
    factors = find_factors(matrix, term, LEAST_ABSORBED) if matrix.shape[1] >= LEAST_ABSORBED else []
    if not factors:
        size = matrix.shape[1]
        noise = precision * column_lengths(matrix)
        return Absorbed(
            np.arange(size), matrix, noise, sparse.eye_array(size, format="csr"), sparse.csr_array((0, size))
        )
    first = max(factors, key=len)
    absorbed = absorb(matrix, precision, first, none)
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


@dataclass(frozen=True)
class _Equations:
    """Sparse Gaussian elimination on rows of weights, each of which sums the matrix's columns to zero.

    A row's `size` is the largest term, in the units of the data, that has gone into it. Errors are in proportion to it.
    """

    rows: Sparse
    size: Array
    peaks: Array  # Of the matrix's columns.
    error: float

    @classmethod
    def of(cls, rows: Sparse, peaks: Array, error: float) -> "_Equations":
        peaks = np.where(peaks > 0, peaks, 1)
        return cls(rows, _row_peaks(rows, peaks), peaks, error)

    def joined(self, rows: Sparse, size: Array) -> "_Equations":
        check_entries(self.rows.nnz + rows.nnz)
        return _Equations(sparse.vstack([self.rows, rows], "csr"), np.append(self.size, size), self.peaks, self.error)

    def combined(self, mix: Sparse) -> "_Equations":
        """The rows `mix @ rows`, without the weights that cancel to rounding error."""
        most_by_row = mix.astype(bool) @ np.diff(self.rows.indptr).astype(float)
        check_entries(np.minimum(most_by_row, self.rows.shape[1]).sum())
        rows = sparse.csr_array(mix @ self.rows)
        size = _row_peaks(mix, self.size)
        owner = np.repeat(np.arange(len(size)), np.diff(rows.indptr))
        small = np.flatnonzero(np.abs(rows.data) * self.peaks[rows.indices] <= self.error * size[owner])
        if len(small):
            # A term that was small to begin with is real, such as a millisecond beside epoch seconds.
            before_cancelling = (abs(mix) @ abs(self.rows))[owner[small], rows.indices[small]]
            rows.data[small[np.abs(rows.data[small]) < 1e-3 * before_cancelling]] = 0
            rows.eliminate_zeros()
        return _Equations(rows, size, self.peaks, self.error)

    def last_entries(self) -> tuple[Array, Array]:
        """Each row's last column, and its weight."""
        self.rows.sort_indices()
        ends = self.rows.indptr[1:] - 1
        return self.rows.indices[ends], self.rows.data[ends]

    def with_distinct_last_columns(self) -> "_Equations":
        """Echelon form. Of the rows that end in one column, the most accurate, or else the shortest, is its pivot.

        The others are cleared of all pivots' columns at once, or a long row would take a round for each.
        """
        equations = self
        n_rows = len(self.size)
        unit = sparse.eye_array(n_rows, format="csr")
        while True:
            last, weight = equations.last_entries()
            accuracy = np.round(np.log2(np.abs(weight) / equations.size))
            order = np.lexsort((np.diff(equations.rows.indptr), -accuracy, last))
            columns, firsts = np.unique(last[order], return_index=True)
            report("Ordering dependencies", len(columns), n_rows)
            if len(columns) == n_rows:
                return equations
            pivots = order[firsts]
            others = np.delete(order, firsts)
            multiples = equations.rows[others][:, columns] @ (unit[pivots] * (1 / weight))
            cleared = equations.combined(sparse.csr_array(unit[others] - multiples))
            equations = cleared.joined(equations.rows[pivots], equations.size[pivots])

    def solved(self) -> Dependencies:
        """Back-substitution, from echelon form. Each round doubles the length of the chains that are resolved."""
        last, weight = self.last_entries()
        order = np.argsort(last)
        columns = last[order]
        unit = sparse.eye_array(len(order), format="csr")
        equations = self.combined(sparse.csr_array(unit[order] * (1 / weight)))
        while (mentioned := sparse.tril(equations.rows[:, columns], -1, "csr")).nnz:
            equations = equations.combined(sparse.csr_array(unit - mentioned))
        equations.rows.sort_indices()
        weights = -equations.rows
        weights.data[weights.indptr[1:] - 1] = 0
        weights.eliminate_zeros()
        return Dependencies(columns, weights)


def _row_peaks(rows: Sparse, scale: Array) -> Array:
    """The largest absolute value in each row, once the columns are multiplied by `scale`. No row may be empty."""
    return np.asarray(np.maximum.reduceat(np.abs(rows.data) * scale[rows.indices], rows.indptr[:-1]))
