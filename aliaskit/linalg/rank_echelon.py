"""Rewrite the dependencies among a matrix's columns so that each gives one later column in terms of earlier ones.

Absorbing a factor finds dependencies in no useful order. This is sparse Gaussian elimination on them, from the last
column back, to reduced echelon form. Many rows are eliminated in each round, so that SciPy does the work.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aliaskit.base.progress import report
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.rank_basis import check_entries

_TASK = "Ordering dependencies"


@dataclass(frozen=True)
class Eliminator:
    """Works on rows of weights, each of which sums a matrix's columns to zero.

    `peaks` are the columns' largest absolute values, so a weight times its peak is a term in the units of the data.
    What is left when terms cancel is rounding if it is under `error` times the largest term of the sum.
    """

    peaks: Array
    error: float

    def sizes(self, rows: Sparse) -> Array:
        """Each row's largest term."""
        return _row_peaks(rows, self.peaks)

    def combine(self, mix: Sparse, rows: Sparse) -> Sparse:
        """`mix @ rows`, without the weights that cancel to rounding error."""
        most_by_row = mix.astype(bool) @ np.diff(rows.indptr).astype(float)
        check_entries(np.minimum(most_by_row, rows.shape[1]).sum())
        used = np.unique(mix.indices)
        mix = mix[:, used]
        rows = rows[used]
        found = sparse.csr_array(mix @ rows)
        found.sort_indices()
        owner = np.repeat(np.arange(found.shape[0]), np.diff(found.indptr))
        rounding = self.error * _row_peaks(mix, self.sizes(rows))
        small = np.flatnonzero(np.abs(found.data) * self.peaks[found.indices] <= rounding[owner])
        if len(small):
            # A term that was small to begin with is real, such as a millisecond beside epoch seconds.
            before_cancelling = (abs(mix) @ abs(rows))[owner[small], found.indices[small]]
            found.data[small[np.abs(found.data[small]) < 1e-3 * before_cancelling]] = 0
            found.eliminate_zeros()
        return found

    def reduce(self, rows: Sparse) -> Sparse:
        """Rows that each end in a 1, in a column that no other row has, in the order of those columns."""
        rows = self._with_distinct_ends(rows)
        last, weight = last_entries(rows)
        rows.data /= np.repeat(weight, np.diff(rows.indptr))
        return self._substituted(rows[np.argsort(last)])

    def _with_distinct_ends(self, rows: Sparse) -> Sparse:
        """Of the rows that end in one column, the pivot is that with the largest share there, or else the shortest."""
        n_rows = rows.shape[0]
        unit = sparse.eye_array(n_rows, format="csr")
        while True:
            last, weight = last_entries(rows)
            size = self.sizes(rows)
            order = np.lexsort((np.diff(rows.indptr), -np.round(np.log2(np.abs(weight) / size)), last))
            columns, firsts = np.unique(last[order], return_index=True)
            report(_TASK, len(columns), n_rows)
            if len(columns) == n_rows:
                return rows
            pivots = order[firsts]
            others = np.delete(order, firsts)
            multiples = sparse.coo_array(rows[others][:, columns] @ (unit[pivots] * (1 / weight)))
            # A long row would take a round for each pivot that it meets, so it is also cleared of any that is safe:
            # one that brings in no other pivot's column and no larger term.
            is_alone = np.diff(rows[:, columns].indptr) == 1
            target = others[multiples.row]
            is_safe = is_alone[multiples.col] & (np.abs(multiples.data) * size[multiples.col] <= 2 * size[target])
            multiples.data *= is_safe | (last[multiples.col] == last[target])
            multiples.eliminate_zeros()
            cleared = self.combine(sparse.csr_array(unit[others] - multiples), rows)
            rows = sparse.vstack([rows[pivots], cleared], "csr")

    def _substituted(self, rows: Sparse) -> Sparse:
        """Back-substitution. Each round finishes the rows that mention only finished rows."""
        n_rows = rows.shape[0]
        unit = sparse.eye_array(n_rows, format="csr")
        mentioned = sparse.tril(rows[:, last_entries(rows)[0]], -1, "csr")
        is_open = np.diff(mentioned.indptr) > 0
        while is_open.any():
            ready = np.flatnonzero(is_open & (abs(mentioned) @ is_open == 0))
            finished = self.combine(sparse.csr_array(unit[ready] - mentioned[ready]), rows)
            check_entries(rows.nnz + finished.nnz)
            source = np.arange(n_rows)
            source[ready] = n_rows + np.arange(len(ready))
            rows = sparse.vstack([rows, finished], "csr")[source]
            is_open[ready] = False
            report(_TASK, int((~is_open).sum()), n_rows)
        return rows


def last_entries(rows: Sparse) -> tuple[Array, Array]:
    """Each row's last column, and its weight. It sorts each row's entries."""
    rows.sort_indices()
    ends = rows.indptr[1:] - 1
    return rows.indices[ends], rows.data[ends]


def _row_peaks(rows: Sparse, scale: Array) -> Array:
    """The largest absolute value in each row, once the columns are multiplied by `scale`. No row may be empty."""
    return np.asarray(np.maximum.reduceat(np.abs(rows.data) * scale[rows.indices], rows.indptr[:-1]))
