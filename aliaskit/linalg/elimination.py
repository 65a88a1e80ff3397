"""Gaussian elimination on a sparse Gram matrix, a set of unconnected columns at a time.

Columns that never meet in a row form a diagonal block, so they are eliminated at once. One feature's levels are
such a set. Where levels are rare, further rounds of low degree leave only a small core to factorise densely
(multiple minimum degree: Liu, ACM Transactions on Mathematical Software 11, 1985).
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aliaskit.base.compiling import kernel
from aliaskit.base.threads import blocks, stop_if_abandoned
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import unsigned_arrays

# A pivot below this, as a share of its column's own diagonal, marks a column that the others add up to.
RANK_TOLERANCE = 1e-9
_SMALL_CORE = 1500  # Sparse rounds would cost more than they save.
_MOST_DEGREE = 150
_LEAST_PROGRESS = 0.02
_LEAST_FILL_ALLOWED = 4_000_000


@dataclass(frozen=True)
class Round:
    """With G split into the `gone` columns' diagonal D, their coupling C to the `kept`, and the rest K:

    G^- = diag(1 / D, 0) + [back; I] (K - C' C / D)^- [back; I]', where back = -C / D.
    """

    gone: Array
    kept: Array
    inverse_pivots: Array  # 0 for a column that earlier rounds' columns add up to.
    back: Sparse

    @classmethod
    def of(cls, gram: Sparse, is_gone: Array) -> "Round":
        gone = np.flatnonzero(is_gone)
        kept = np.flatnonzero(~is_gone)
        pivots = gram.diagonal()[gone]
        inverse_pivots = np.divide(1, pivots, out=np.zeros(len(gone)), where=pivots > RANK_TOLERANCE)
        return cls(gone, kept, inverse_pivots, _scale_rows(gram[gone][:, kept], -inverse_pivots))

    def sparse_complement(self, gram: Sparse) -> Sparse:
        rows = gram[self.kept]
        return sparse.csr_array(rows[:, self.kept] + rows[:, self.gone] @ self.back)

    def dense_complement(self, gram: Sparse) -> Array:
        """Only its upper triangle is filled."""
        found: Array = gram[self.kept][:, self.kept].toarray()
        self.back.sort_indices()
        ends, columns, values = unsigned_arrays(self.back)
        pivots = gram.diagonal()[self.gone]
        for rows in short_runs(self.back):
            stop_if_abandoned()
            _subtract_squares(ends[rows.start : rows.stop + 1], columns, values, pivots[rows], found)
        return found


def reduce_to_core(gram: Sparse, most: int) -> tuple[list[Round], Array] | None:
    """The rounds, and the dense matrix that they leave; None if that would have over `most` columns."""
    rounds: list[Round] = []
    most_fill = max(_LEAST_FILL_ALLOWED, gram.nnz // 2)
    most_entries = gram.nnz + most_fill
    while True:
        degree = np.diff(gram.indptr)
        if rounds and (degree > _MOST_DEGREE).sum() > 1.1 * most:  # Fill has won, and later rounds only add to it.
            return None
        order = np.argsort(degree, kind="stable")
        is_apart = _unconnected_columns(gram, order)
        n_left = len(order) - int(is_apart.sum())

        fill = np.zeros(len(order))
        fill[order] = np.cumsum((degree.astype(float) ** 2 * is_apart)[order])
        is_cheap = is_apart & (degree <= _MOST_DEGREE) & (fill <= most_fill)
        has_stalled = is_cheap.sum() < _LEAST_PROGRESS * len(order) or gram.nnz > most_entries
        if n_left <= min(_SMALL_CORE, most) or has_stalled:
            break
        rounds.append(Round.of(gram, is_cheap))
        gram = rounds[-1].sparse_complement(gram)
    if n_left > most:
        return None
    last = Round.of(gram, is_apart)
    return [*rounds, last], last.dense_complement(gram)


def _unconnected_columns(gram: Sparse, order: Array) -> Array:
    """A set of columns with no entry between any two, taken greedily in this order."""
    is_taken = np.zeros(len(order), bool)
    ends, columns, _ = unsigned_arrays(gram)
    _take_unconnected(ends, columns, order, np.zeros(len(order), bool), is_taken)
    return is_taken


def _scale_rows(matrix: Sparse, factors: Array) -> Sparse:
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices.copy(), matrix.indptr), matrix.shape)


def short_runs(matrix: Sparse) -> list[slice]:
    """Runs of rows with few enough pairs of entries that a kernel returns to Python within a moment."""
    longest = int(np.diff(matrix.indptr).max(initial=1))
    return blocks(matrix.shape[0], 2**28 // max(longest, 1) ** 2)


@kernel
def _take_unconnected(ends: Array, columns: Array, order: Array, is_blocked: Array, is_taken: Array) -> None:
    for position in range(len(order)):
        row = order[position]
        if not is_blocked[row]:
            is_taken[row] = True
            for at in range(ends[row], ends[row + 1]):
                is_blocked[columns[at]] = True


@kernel
def _subtract_squares(ends: Array, columns: Array, values: Array, factors: Array, out: Array) -> None:
    """Take each row's outer product with itself, times its factor, from the upper triangle of `out`."""
    for row in range(len(factors)):
        end = ends[row + 1]
        for left in range(ends[row], end):
            target = columns[left]
            factor = values[left] * factors[row]
            for right in range(left, end):
                out[target, columns[right]] -= factor * values[right]
