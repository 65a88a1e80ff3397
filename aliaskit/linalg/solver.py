"""Solve the normal equations G b = c of a model whose Gram matrix G = X'WX is large, sparse and singular.

There are two solvers. The direct one eliminates sparse columns and factorises the dense core that is left, so it knows
the rank and any part of the inverse exactly. Its cost grows with the cube of that core, which is large when several
features have many levels. The iterative one uses conjugate gradients, and estimates the rank from random vectors.

Both tell whether a contrast c'b is estimable: it is if it vanishes on a random vector of G's null space.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from aliaskit.base.compiling import kernel
from aliaskit.base.threads import in_threads, stop_if_abandoned
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.elimination import RANK_TOLERANCE, Round, reduce_to_core, short_runs
from aliaskit.linalg.gram import Gram
from aliaskit.linalg.model_matrix import ConvergenceError, Model, reciprocal, unsigned_arrays

SMALL = 2000  # A dense matrix of this many columns is factorised in about a tenth of a second.
MAX_DENSE = 8000  # The most columns that are ever factorised as a dense matrix.
_MOST_PRODUCTS = 10**8  # To form a Gram matrix that may well prove too large.
_QUICK_PACE = 0.76  # Conjugate gradients at this pace take 200 steps. Features that overlap well need under 100.
_N_RANK_PROBES = 8
# A contrast that moves less than this along unit random null vectors is estimable.
ESTIMABLE = 1e-6


@dataclass(frozen=True, eq=False)
class Solver(ABC):
    """Of the matrix X' diag(weights) X + ridge."""

    model: Model
    weights: Array
    penalty: float

    @abstractmethod
    def solve(self, rhs: Array, tolerance: float = 1e-11) -> Array:
        """One solution for each column of `rhs`, or for the vector `rhs`."""

    @property
    @abstractmethod
    def probes(self) -> Array:
        """Random vectors of the null space, as columns. A contrast is estimable if it is zero on all of them."""

    @property
    @abstractmethod
    def rank(self) -> int: ...

    @abstractmethod
    def like(self, weights: Array, penalty: float = 0.0) -> "Solver":
        """A solver of the same kind and model, for other weights or another ridge."""

    @property
    def rank_is_exact(self) -> bool:
        return True

    @property
    def rough_rank(self) -> int:
        """The rank to within a few times the square root of the nullity, at no further cost."""
        return self.rank

    @cached_property
    def information(self) -> Array:
        """The matrix's diagonal."""
        return self.model.information(self.weights) + self.model.ridge(self.penalty)

    def regress(self, scores: Array, tolerance: float = 1e-11) -> Array:
        """The coefficients that best fit weighted residuals: a vector of them, or each column of a matrix."""
        return self.solve(self.model.project(scores), tolerance)

    def residualise(self, scores: Array, tolerance: float = 1e-11) -> Array:
        """What the model leaves of weighted residuals."""
        fitted = self.model.predict(self.regress(scores, tolerance))
        fitted *= self.weights if scores.ndim == 1 else self.weights[:, None]
        return np.subtract(scores, fitted, out=fitted)


def factorise(model: Model, weights: Array, penalty: float = 0.0, *, prefer_direct: bool = False) -> Solver:
    """Conjugate gradients for a large model on which they converge quickly, and otherwise a direct solver.

    Conjugate gradients are also the last resort, where the dense core would be too large.
    """
    iterative = IterativeSolver(model, weights, penalty)
    if model.size > SMALL and not prefer_direct and iterative.quick_null_part is not None:
        return iterative
    n_products = float(np.square(np.diff(model.z.indptr), dtype=float).sum())
    if model.size > MAX_DENSE and n_products > _MOST_PRODUCTS:
        return iterative

    gram = model.gram(weights)
    if penalty:
        gram = sparse.csr_array(gram + sparse.diags_array(model.ridge(penalty)))
    scale = np.sqrt(reciprocal(gram.diagonal()))
    gram.data *= np.repeat(scale, np.diff(gram.indptr)) * scale[gram.indices]
    reduced = reduce_to_core(gram, MAX_DENSE)
    if reduced is None:
        return iterative
    rounds, core = reduced
    return DirectSolver(model, weights, penalty, scale, rounds, *pivoted_factor(core, RANK_TOLERANCE))


def pivoted_factor(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """The lower Cholesky factor of the columns whose pivots exceed `tolerance`, and their positions.

    It overwrites `matrix`, and reads only its upper triangle. Factorising a Gram matrix is quick but loses half the
    digits, so models centre their numbers first. rank_basis.py serves columns that must be taken as they are.
    """
    if not matrix.diagonal().max(initial=0) > tolerance:  # LAPACK takes the first pivot untested.
        return np.zeros((0, 0)), np.zeros(0, int)
    factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tolerance, lower=True, overwrite_a=True)
    return np.asfortranarray(factor[:rank, :rank]), pivots[:rank] - 1


@dataclass(frozen=True, eq=False)
class IterativeSolver(Solver):
    """Conjugate gradients, at any size. It has no parts of the inverse."""

    @cached_property
    def _gram(self) -> Gram:
        model, order = self.model.sorted_for_cache
        return Gram(model, np.ascontiguousarray(self.weights[order], float), self.model.information(self.weights))

    def solve(self, rhs: Array, tolerance: float = 1e-11) -> Array:
        if rhs.ndim == 1:
            return self._gram.solve(self.penalty, rhs, tolerance)
        solutions = in_threads(lambda column: self.solve(column, tolerance), rhs.T)
        return np.array(solutions).reshape(rhs.shape[::-1]).T

    def regress(self, scores: Array, tolerance: float = 1e-11) -> Array:
        """The tolerance is a share of the residuals, since their projection may be mere rounding."""
        if scores.ndim == 2:
            return np.column_stack(in_threads(lambda column: self.regress(column, tolerance), scores.T))
        floor = tolerance**2 * (scores**2 / self.weights).sum()
        return self._gram.solve(self.penalty, self.model.project(scores), tolerance, floor)

    def like(self, weights: Array, penalty: float = 0.0) -> Solver:
        return IterativeSolver(self.model, weights, penalty)

    @cached_property
    def _scale(self) -> Array:
        return np.sqrt(np.where(self.information > 0, self.information, 1))

    def _null_part(self, seed: int, pace: float = np.inf) -> Array:
        """A standard normal vector projected on the null space, in the scale that gives G a unit diagonal.

        Its expected squared length is the dimension of that space (Hutchinson's estimate of a trace).
        """
        vector = np.random.default_rng(seed).standard_normal(self.model.size) / self._scale
        image = self._gram.times(vector) + self.model.ridge(self.penalty) * vector
        return (vector - self._gram.solve(self.penalty, image, 1e-12, pace=pace)) * self._scale

    @cached_property
    def quick_null_part(self) -> Array | None:
        """None if it takes many steps to find, as when the levels form long chains."""
        try:
            return self._null_part(0, _QUICK_PACE)
        except ConvergenceError:
            return None

    @cached_property
    def _first_null_part(self) -> Array:
        return self._null_part(0) if self.quick_null_part is None else self.quick_null_part

    @property
    def probes(self) -> Array:
        return np.asarray(self._first_null_part / self._scale * np.sqrt(self.weights.sum()))[:, None]

    @property
    def rough_rank(self) -> int:
        return self.model.size - round(float((self._first_null_part**2).sum()))

    @cached_property
    def _singular_values(self) -> Array:
        """Of several null parts. If any is zero, they span the whole null space."""
        parts = [self._first_null_part, *in_threads(self._null_part, range(1, _N_RANK_PROBES))]
        return np.linalg.svd(np.column_stack(parts), compute_uv=False)

    @property
    def rank_is_exact(self) -> bool:
        return bool(self._singular_values[-1] < ESTIMABLE)

    @property
    def rank(self) -> int:
        if self.rank_is_exact:
            return self.model.size - int((self._singular_values >= ESTIMABLE).sum())
        return self.model.size - max(round((self._singular_values**2).mean()), _N_RANK_PROBES)


@dataclass(frozen=True, eq=False)
class DirectSolver(Solver):
    """Rounds of sparse elimination and then a pivoted Cholesky factor, of the matrix scaled to a unit diagonal."""

    scale: Array
    rounds: list[Round]
    factor: Array
    pivots: Array  # The columns of the core that `factor` covers. They add up to the others.

    def like(self, weights: Array, penalty: float = 0.0) -> Solver:
        return factorise(self.model, weights, penalty, prefer_direct=True)

    @property
    def rank(self) -> int:
        return len(self.pivots) + sum(int(np.count_nonzero(step.inverse_pivots)) for step in self.rounds)

    def solve(self, rhs: Array, tolerance: float = 1e-11) -> Array:
        rest = self.scale[:, None] * rhs.reshape(len(rhs), rhs.size // len(rhs))
        set_aside = []
        for step in self.rounds:
            set_aside.append(rest[step.gone])
            rest = rest[step.kept] + step.back.T @ set_aside[-1]

        found: Array = np.zeros_like(rest)
        if self.factor.size and rest.size:
            found[self.pivots] = lapack.dpotrs(self.factor, rest[self.pivots], lower=True)[0]

        for step in reversed(self.rounds):
            whole = np.empty((len(step.gone) + len(step.kept), found.shape[1]))
            whole[step.kept] = found
            whole[step.gone] = step.inverse_pivots[:, None] * set_aside.pop() + step.back @ found
            found = whole
        return (self.scale[:, None] * found).reshape(rhs.shape)

    @cached_property
    def probes(self) -> Array:
        vectors = np.zeros((self.model.size, 2))
        dependent = self._dependent_columns()
        vectors[dependent] = np.random.default_rng(self.model.size).standard_normal((len(dependent), 2))
        return vectors - self.regress(self.weights[:, None] * self.model.predict(vectors))

    def _dependent_columns(self) -> Array:
        left = np.arange(self.model.size)
        found = []
        for step in self.rounds:
            found.append(left[step.gone[step.inverse_pivots == 0]])
            left = left[step.kept]
        return np.concatenate([*found, np.delete(left, self.pivots)])

    @cached_property
    def _core_inverse(self) -> Array:
        lower = lapack.dpotri(self.factor, lower=True)[0] if self.factor.size else self.factor
        return np.where(np.tri(len(lower), dtype=bool), lower, lower.T)

    def _split(self, contrasts: Sparse) -> tuple[list[Sparse], Sparse]:
        """Matrices F and B such that C G^- C' is the sum of each F F', plus B (the core's inverse) B'."""
        rest = sparse.csr_array(contrasts @ sparse.diags_array(self.scale))
        factors = []
        for step in self.rounds:
            gone = rest[:, step.gone]
            rest = sparse.csr_array(rest[:, step.kept] + gone @ step.back)
            gone.data *= np.sqrt(step.inverse_pivots)[gone.indices]
            factors.append(gone)
        return factors, rest[:, self.pivots]

    def variances(self, contrasts: Sparse) -> Array:
        """The diagonal of C G^- C'."""
        factors, core = self._split(contrasts)
        found = np.sum([factor.power(2).sum(axis=1) for factor in factors], axis=0)
        core = sparse.csr_array(core.tocsc().tocsr())  # The quickest way to sort its indices.
        ends, columns, values = unsigned_arrays(core)
        for rows in short_runs(core):
            stop_if_abandoned()
            _add_quadratic_forms(ends[rows.start : rows.stop + 1], columns, values, self._core_inverse, found[rows])
        return np.asarray(found)

    @cached_property
    def _split_identity(self) -> tuple[Sparse, Sparse]:
        factors, core = self._split(sparse.csr_array(sparse.eye_array(self.model.size)))
        return sparse.csr_array(sparse.hstack(factors, "csr")), core

    def inverse_blocks(self, index: Array) -> Array:
        """For each row of `index`, that square block of the inverse."""
        factor, core = self._split_identity
        found = _block_products(factor[index.ravel()], index.shape[1])
        rows = core[index.ravel()]
        shape = *index.shape, core.shape[1]
        return np.asarray(
            found + (rows @ self._core_inverse).reshape(shape) @ rows.toarray().reshape(shape).swapaxes(1, 2)
        )


def _block_products(matrix: Sparse, size: int) -> Array:
    """The diagonal blocks of M M', each of `size` rows."""
    entries = matrix.tocoo()
    # With columns of its own for each block, the product has nothing outside the blocks.
    keys = entries.row.astype(np.int64) // size * matrix.shape[1] + entries.col
    distinct, column = np.unique(keys, return_inverse=True)
    apart = sparse.csr_array((entries.data, (entries.row, column)), (matrix.shape[0], len(distinct)))
    product = (apart @ apart.T).tocoo()
    found = np.zeros((matrix.shape[0] // size, size, size))
    found[product.row // size, product.row % size, product.col % size] = product.data
    return found


@kernel
def _add_quadratic_forms(ends: Array, columns: Array, values: Array, matrix: Array, out: Array) -> None:
    """Add b M b' for each sparse row b, whose columns are sorted."""
    for row in range(len(out)):
        start = ends[row]
        total = 0.0
        for left in range(start, ends[row + 1]):
            source = columns[left]
            partial = 0.0
            for right in range(start, left):
                partial += values[right] * matrix[source, columns[right]]
            total += values[left] * (2 * partial + values[left] * matrix[source, source])
        out[row] += total
