"""A design matrix of sparse level columns and a few dense ones, and conjugate gradients on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from aliaskit.base.compiling import kernel
from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks
from aliaskit.base.types import Array, Sparse
from aliaskit.io.covariates import Terms

_MOST_STEPS = 20_000
_RUN = 1024


class ConvergenceError(InputError):
    """A fit that did not converge."""


@dataclass(frozen=True)
class Basis:
    """An intercept and the covariates, made orthonormal so that their units and overlap cost no precision.

    `terms` turns coefficients on this basis back into those of the covariates, a row for each.
    """

    centre: Array
    rotation: Array
    is_estimable: Array  # False for a covariate that is constant, or a combination of the others.

    @classmethod
    def of(cls, covariates: Array) -> "Basis":
        centre = covariates.mean(axis=0)
        varies = (covariates != covariates[0]).any(axis=0)
        inverse_scale = np.divide(1, covariates.std(axis=0), out=np.zeros(len(centre)), where=varies)
        standard = (covariates - centre) * inverse_scale
        variance, direction = np.linalg.eigh(standard.T @ standard / len(standard))
        is_kept = variance > 1e-12 * len(centre)
        rotation = inverse_scale[:, None] * direction[:, is_kept] / np.sqrt(variance[is_kept])
        return cls(centre, rotation, np.abs(direction[:, ~is_kept]).sum(axis=1) < 1e-6)

    def matrix(self, covariates: Array) -> Array:
        found = np.ones((len(covariates), 1 + self.rotation.shape[1]), order="F")
        for rows in blocks(len(found), 2**15):
            found[rows, 1:] = (covariates[rows] - self.centre) @ self.rotation
        return found

    def terms(self, n_sparse: int) -> Array:
        """The covariates' coefficients as contrasts of a model's: its coefficients by covariates."""
        return np.vstack([np.zeros((n_sparse + 1, len(self.centre))), self.rotation.T])

    def model(self, z: Sparse, terms: Terms) -> "Model":
        """The model of the penalised columns `z`, an intercept and the covariates. The basis is of `terms.dense`."""
        n_free = terms.indicators.shape[1]
        if n_free:
            z = sparse.csr_array(sparse.hstack([z, terms.indicators], "csr"))
        return Model(z, self.matrix(terms.dense), n_free)

    def contrasts(self, model: "Model", terms: Terms) -> Sparse:
        """Terms by the model's coefficients: times those, it gives each term's own coefficient."""
        n_dense = len(self.centre)
        dense = sparse.hstack([sparse.csr_array((n_dense, model.n_sparse + 1)), sparse.csr_array(self.rotation)])
        indicators = sparse.eye_array(model.n_free, model.size, k=model.n_penalised)
        return sparse.csr_array(sparse.vstack([dense, indicators], "csr"))[terms.position]


@dataclass(frozen=True)
class Model:
    """Coefficients run over the columns of `z`, then over those of `x`, the first of which is all ones.

    A penalty shrinks the columns of `z` but for the last `n_free`, which are the indicators of covariates.
    """

    z: Any
    x: Array
    n_free: int = 0

    @classmethod
    def of_entries(cls, column: Array, value: Array, width: int, x: Array) -> "Model":
        """From rows by features of columns and float values, which it may overwrite. Entries in one cell add up."""
        ends = np.arange(0, column.size + 1, column.shape[1], dtype=np.int32 if column.size < 2**31 else np.int64)
        z = sparse.csr_array((value.ravel(), column.ravel().astype(ends.dtype, copy=False), ends), (len(x), width))
        z.sum_duplicates()
        z.eliminate_zeros()
        return cls(z, x)

    @property
    def n_sparse(self) -> int:
        return int(self.z.shape[1])

    @property
    def n_penalised(self) -> int:
        return self.n_sparse - self.n_free

    @property
    def size(self) -> int:
        return self.n_sparse + int(self.x.shape[1])

    @cached_property
    def _kernel_inputs(self) -> tuple[Array, Array, Array, Array]:
        return *unsigned_arrays(self.z), np.ascontiguousarray(self.x.T)

    def predict(self, coef: Array) -> Array:
        if coef.ndim == 2:
            return np.asarray(self.z @ coef[: self.n_sparse] + self.x @ coef[self.n_sparse :])
        found = np.empty(len(self.x))
        _predict(*self._kernel_inputs, np.ascontiguousarray(coef), found)
        return found

    def project(self, values: Array) -> Array:
        """The transposed design times a value for each row."""
        found = np.zeros(self.size)
        _project(*self._kernel_inputs, np.ascontiguousarray(values), found)
        return found

    def gram_columns(self, weights: Array, is_wanted: Array) -> Any:
        """Some columns of the sparse part's weighted Gram matrix."""
        wanted = self.z[:, is_wanted].T.tocsr()
        wanted.data *= weights[wanted.indices]
        return (wanted @ self.z).T.tocsr()

    def ridge(self, penalty: float) -> Array:
        """The penalty on each coefficient."""
        return np.repeat([float(penalty), 0.0], [self.n_penalised, self.size - self.n_penalised])

    def information(self, weights: Array) -> Array:
        """The diagonal of the weighted Gram matrix."""
        found = np.zeros(self.size)
        _gram_diagonal(*self._kernel_inputs, weights, found)
        return found

    def effective_size(self, weights: Array, penalty: float) -> float:
        """The degrees of freedom that a ridge fit uses, as if its columns were orthogonal."""
        information = self.information(weights)
        return float((information / (information + self.ridge(penalty))).sum())

    def solve(self, weights: Array, penalty: float, rhs: Array, tolerance: float) -> Array:
        """Solve (Gram + ridge) c = rhs without forming the Gram matrix, which may be singular."""
        found = np.zeros(self.size)
        if not _conjugate_gradients(*self._kernel_inputs, weights, self.ridge(penalty), rhs.copy(), tolerance, found):
            raise ConvergenceError(
                f"The fit did not converge in {_MOST_STEPS:,} steps, because the features barely overlap. "
                "Set a penalty, or fit fewer features."
            )
        return found


def unsigned_arrays(matrix: Any) -> tuple[Array, Array, Array]:
    """The row ends, columns and values of a CSR matrix. Unsigned indices spare numba its check for negative ones."""
    kind = np.uint32 if matrix.nnz < 2**32 else np.uint64
    ends, columns = (
        part.view(kind) if part.itemsize == kind().itemsize else part.astype(kind)
        for part in (matrix.indptr, matrix.indices)
    )
    return ends, columns, matrix.data


# The kernels take the dense columns as the rows of `x`, and work on a run of rows that fits the cache.


@kernel
def _predict_run(ends: Array, columns: Array, values: Array, x: Array, first: int, coef: Array, out: Array) -> None:
    ends, intercept = ends[first:], coef[len(coef) - len(x)]
    for row in range(len(out)):
        total, at = intercept, np.uint64(ends[row])
        while at < ends[row + 1]:  # A `for` would be unrolled, which is slower for a few entries.
            total += values[at] * coef[columns[at]]
            at += np.uint64(1)
        out[row] = total
    for term in range(1, len(x)):
        column, factor = x[term, first:], coef[len(coef) - len(x) + term]
        for row in range(len(out)):
            out[row] += factor * column[row]


@kernel
def _project_run(ends: Array, columns: Array, values: Array, x: Array, first: int, by_row: Array, out: Array) -> None:
    ends = ends[first:]
    for row in range(len(by_row)):
        value, at, end = by_row[row], np.uint64(ends[row]), ends[row + 1]
        while at < end:
            out[columns[at]] += values[at] * value
            at += np.uint64(1)
    for term in range(len(x)):
        out[len(out) - len(x) + term] += np.dot(x[term, first : first + len(by_row)], by_row)


@kernel
def _predict(ends: Array, columns: Array, values: Array, x: Array, coef: Array, out: Array) -> None:
    for first in range(0, len(out), _RUN):
        _predict_run(ends, columns, values, x, first, coef, out[first : first + _RUN])


@kernel
def _project(ends: Array, columns: Array, values: Array, x: Array, by_row: Array, out: Array) -> None:
    for first in range(0, len(by_row), _RUN):
        _project_run(ends, columns, values, x, first, by_row[first : first + _RUN], out)


@kernel
def _add_gram_times(ends: Array, columns: Array, values: Array, x: Array, weights: Array, v: Array, out: Array) -> None:
    buffer = np.empty(_RUN)
    for first in range(0, len(weights), _RUN):
        weight = weights[first : first + _RUN]
        run = buffer[: len(weight)]
        _predict_run(ends, columns, values, x, first, v, run)
        for row in range(len(run)):
            run[row] *= weight[row]
        _project_run(ends, columns, values, x, first, run, out)


@kernel
def _gram_diagonal(ends: Array, columns: Array, values: Array, x: Array, weights: Array, out: Array) -> None:
    for row in range(len(weights)):
        for at in range(ends[row], ends[row + 1]):
            out[columns[at]] += weights[row] * values[at] ** 2
    for term in range(len(x)):
        total = 0.0
        for row in range(len(weights)):
            total += weights[row] * x[term, row] ** 2
        out[len(out) - len(x) + term] += total


@kernel
def _conjugate_gradients(
    ends: Array,
    columns: Array,
    values: Array,
    x: Array,
    weights: Array,
    ridge: Array,
    residual: Array,
    tolerance: float,
    out: Array,
) -> bool:
    scale, direction, image = ridge.copy(), np.zeros(len(out)), np.empty(len(out))
    _gram_diagonal(ends, columns, values, x, weights, scale)
    for at in range(len(out)):
        scale[at] = 1 / scale[at] if scale[at] > 0 else 0.0
    target = last_size = 0.0
    for step in range(_MOST_STEPS):
        size = 0.0
        for at in range(len(out)):
            size += residual[at] ** 2 * scale[at]
        if step == 0:
            target, last_size = size * tolerance**2, size
        if size <= target:
            return True
        for at in range(len(out)):
            direction[at] = residual[at] * scale[at] + size / last_size * direction[at]
            image[at] = ridge[at] * direction[at]
        _add_gram_times(ends, columns, values, x, weights, direction, image)
        curvature = 0.0
        for at in range(len(out)):
            curvature += direction[at] * image[at]
        if not curvature > 0:
            return False
        for at in range(len(out)):
            out[at] += size / curvature * direction[at]
            residual[at] -= size / curvature * image[at]
        last_size = size
    return False
