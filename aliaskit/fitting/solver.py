"""Generalised inverses of a Gram matrix: its rank, its null space, solutions and blocks of the inverse."""

from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from aliaskit.base.compiling import kernel
from aliaskit.base.threads import in_threads
from aliaskit.base.types import Array
from aliaskit.fitting.dense import inverse_from_factor, pivoted_factor
from aliaskit.fitting.model import Model, unsigned_arrays

# The most columns, outside the largest feature's own, that are factorised as a dense matrix.
MAX_DENSE = 8000
_N_PROBES = 8
_RANK_TOLERANCE = 1e-10
# A contrast that moves less than this along unit random null vectors is estimable.
ESTIMABLE = 1e-6


class Solver:
    """Solves by conjugate gradients, at any size. It has no blocks of the inverse."""

    has_inverse = False

    def __init__(self, model: Model, weights: Array, penalty: float) -> None:
        self.model, self.weights, self.penalty = model, weights, penalty

    def solve(self, rhs: Array) -> Array:
        """One solution for each column of `rhs`, or for the vector `rhs`."""
        if rhs.ndim == 1:
            return self.model.solve(self.weights, self.penalty, rhs, 1e-12)
        return np.array(in_threads(self.solve, rhs.T)).reshape(rhs.shape[::-1]).T

    def gram_times(self, vectors: Array) -> Array:
        return np.column_stack([self.model.project(self.weights * self.model.predict(v)) for v in vectors.T])

    @cached_property
    def _random_split(self) -> tuple[Array, float]:
        """The null parts of random vectors, and from their other parts an estimate of the rank."""
        scale = np.sqrt(self.model.information(self.weights))[:, None]
        rng = np.random.default_rng(self.model.size)
        # In the preconditioner's scale the split is orthogonal, so the trace of one part counts the rank.
        normal = rng.standard_normal((self.model.size, _N_PROBES))
        vectors = normal / np.where(scale > 0, scale, 1)
        null = vectors - self.solve(self.gram_times(vectors))
        nullity = (normal * null * np.where(scale > 0, scale, 1)).sum() / _N_PROBES
        return null * np.sqrt(self.weights.sum()), self.model.size - nullity

    @property
    def probes(self) -> Array:
        """Random vectors of the null space. A contrast is estimable if it is zero on all of them."""
        return self._random_split[0]

    @cached_property
    def _nullity(self) -> int:
        return int((np.linalg.svd(self.probes, compute_uv=False) > 1e-4).sum())

    @property
    def rank_is_exact(self) -> bool:
        return self._nullity < _N_PROBES

    @property
    def rank(self) -> int:
        if self.rank_is_exact:
            return self.model.size - self._nullity
        return min(round(self._random_split[1]), self.model.size - _N_PROBES)

    def invert(self) -> None:
        """Do the work behind `inverse_blocks` now, so that threads which call it do not each repeat it."""

    def inverse_blocks(self, index: Array) -> Array:
        """For each row of `index`, that square block of the inverse."""
        return np.full((*index.shape, index.shape[1]), np.nan)


class DirectSolver(Solver):
    """Eliminates the diagonal block of the columns `is_diagonal`, and factorises the rest with pivoting.

    The inverse is diag(1 / d) + T S^-1 T', where S is the Schur complement and T maps it back.
    """

    has_inverse = rank_is_exact = True
    _inverse: Array | None = None

    def __init__(self, model: Model, weights: Array, penalty: float, is_diagonal: Array) -> None:
        super().__init__(model, weights, penalty)
        diagonal = model.information(weights) + model.ridge(penalty)
        kept = np.append(np.flatnonzero(~is_diagonal), np.arange(model.n_sparse, model.size))
        n_kept = len(kept) - model.x.shape[1]
        weighted = np.multiply(model.x, weights[:, None], order="C")
        level_block = model.gram_columns(weights, ~is_diagonal)
        coupling = sparse.hstack([level_block, sparse.csr_array(model.z.T @ weighted)], "csr")
        schur = np.zeros((len(kept), len(kept)))
        coupling[kept[:n_kept]].toarray(out=schur[:n_kept])
        schur[n_kept:, n_kept:] = model.x.T @ weighted
        np.fill_diagonal(schur, diagonal[kept])

        self._reciprocal = np.zeros(model.size)
        self._reciprocal[: model.n_sparse][is_diagonal] = 1 / diagonal[: model.n_sparse][is_diagonal]
        scale = np.divide(1, np.sqrt(diagonal[kept]), out=np.zeros(len(kept)), where=diagonal[kept] > 0)
        coupling.sort_indices()
        _eliminate(*unsigned_arrays(coupling), self._reciprocal, scale, schur)
        self._factor, pivots = pivoted_factor(schur, _RANK_TOLERANCE)
        rank = len(self._factor)
        self._rank = int(is_diagonal.sum() + rank)

        coupling.resize(model.size, len(kept))
        coupling.data *= -np.repeat(self._reciprocal, np.diff(coupling.indptr))
        identity = sparse.csr_array((np.ones(len(kept)), (kept, np.arange(len(kept)))), coupling.shape)
        back = coupling + identity
        back.data *= scale[back.indices]
        self._back, self._dropped = back[:, pivots[:rank]], kept[pivots[rank:]]
        self._back_arrays = unsigned_arrays(self._back)

    @property
    def rank(self) -> int:
        return self._rank

    def solve(self, rhs: Array) -> Array:
        found = (rhs.T * self._reciprocal).T
        if self._factor.size and rhs.size:
            found = found + self._back @ lapack.dpotrs(self._factor, self._back.T @ rhs, lower=True)[0]
        return np.asarray(found)

    @cached_property
    def probes(self) -> Array:
        vectors = np.zeros((self.model.size, 2))
        vectors[self._dropped] = np.random.default_rng(self.model.size).standard_normal((len(self._dropped), 2))
        return vectors - self.solve(self.gram_times(vectors)) if len(self._dropped) else vectors

    def invert(self) -> None:
        if self._inverse is None:
            self._inverse = inverse_from_factor(self._factor)

    def inverse_blocks(self, index: Array) -> Array:
        self.invert()
        assert self._inverse is not None
        found, index = np.empty((*index.shape, index.shape[1])), np.ascontiguousarray(index, np.intp)
        _sandwich(*self._back_arrays, self._inverse, self._reciprocal, index, found)
        return found


def factorise(model: Model, weights: Array, penalty: float, is_diagonal: Array) -> Solver:
    """`is_diagonal` marks sparse columns no two of which meet in a row, such as one feature's own."""
    if can_factorise(model, is_diagonal):
        return DirectSolver(model, weights, penalty, is_diagonal)
    return Solver(model, weights, penalty)


def can_factorise(model: Model, is_diagonal: Array) -> bool:
    return bool(model.size - is_diagonal.sum() <= MAX_DENSE)


@kernel
def _eliminate(ends: Array, columns: Array, values: Array, reciprocal: Array, scale: Array, schur: Array) -> None:
    """Subtract each diagonal column's part from the upper triangle, then scale to the original diagonal."""
    for row in range(len(ends) - 1):
        if reciprocal[row]:
            for left in range(ends[row], ends[row + 1]):
                target, factor = schur[columns[left]], values[left] * reciprocal[row]
                for right in range(left, ends[row + 1]):
                    target[columns[right]] -= factor * values[right]
    for row in range(len(schur)):
        for column in range(np.uint64(row), np.uint64(len(schur))):
            schur[row, column] *= scale[row] * scale[column]


@kernel
def _sandwich(
    ends: Array, columns: Array, values: Array, inverse: Array, diagonal: Array, index: Array, out: Array
) -> None:
    """Fill out[g] with the rows and columns index[g] of diag(diagonal) + T inverse T'."""
    image = np.empty(len(inverse))
    for group in range(len(index)):
        n_entries = 0
        for i in range(index.shape[1]):
            start, end = ends[index[group, i]], ends[index[group, i] + 1]
            n_entries += int(end - start)
            is_dense = 4 * n_entries > len(image)  # Then one dense image is cheaper than a gather for each pair.
            if is_dense:
                image[:] = 0
                for left in range(start, end):
                    row, factor = inverse[columns[left]], values[left]
                    for at in range(len(image)):
                        image[at] += factor * row[at]
            for j in range(i + 1):
                total = diagonal[index[group, i]] if index[group, i] == index[group, j] else 0.0
                for right in range(ends[index[group, j]], ends[index[group, j] + 1]):
                    if is_dense:
                        total += values[right] * image[columns[right]]
                        continue
                    row, partial = inverse[columns[right]], 0.0
                    for left in range(start, end):
                        partial += values[left] * row[columns[left]]
                    total += values[right] * partial
                out[group, i, j] = out[group, j, i] = total
