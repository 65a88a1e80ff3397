"""A design matrix of sparse level columns and a few dense ones, and conjugate gradients on it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from aliaskit.data.checks import InputError
from aliaskit.data.runtime import Array, kernel

_MOST_STEPS = 20_000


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
        return np.hstack([np.ones((len(covariates), 1)), (covariates - self.centre) @ self.rotation])

    def terms(self, n_sparse: int) -> Array:
        """The covariates' coefficients as contrasts of a model's: its coefficients by covariates."""
        return np.vstack([np.zeros((n_sparse + 1, len(self.centre))), self.rotation.T])


@dataclass(frozen=True)
class Model:
    """Coefficients run over the columns of `z`, which a penalty shrinks, then over those of `x`."""

    z: Any
    x: Array

    @classmethod
    def of_entries(cls, column: Array, value: Array, width: int, x: Array) -> "Model":
        """From rows by features of columns and values. Entries that share a cell add up."""
        ends = np.arange(0, column.size + 1, column.shape[1], dtype=np.int32 if column.size < 2**31 else np.int64)
        z = sparse.csr_array((value.ravel().astype(float), column.ravel().astype(ends.dtype), ends), (len(x), width))
        z.sum_duplicates()
        z.eliminate_zeros()
        return cls(z, x)

    @property
    def n_sparse(self) -> int:
        return int(self.z.shape[1])

    @property
    def size(self) -> int:
        return self.n_sparse + int(self.x.shape[1])

    @cached_property
    def _arrays(self) -> tuple[Array, Array, Array, Array]:
        z = self.z
        return z.indptr.astype(np.uint64), z.indices.astype(np.uint32), z.data, np.ascontiguousarray(self.x)

    @cached_property
    def _transposed(self) -> tuple[Any, Array]:
        return self.z.T, np.ascontiguousarray(self.x.T)

    def predict(self, coef: Array) -> Array:
        # einsum keeps BLAS's own threads out of code that already runs on every core.
        dense = np.einsum("ji,j...->i...", self._transposed[1], coef[self.n_sparse :])
        return np.asarray(self.z @ coef[: self.n_sparse] + dense)

    def project(self, values: Array) -> Array:
        """The transposed design times a value for each row."""
        z, x = self._transposed
        return np.concatenate([z @ values, np.einsum("ji,i->j", x, values)])

    def ridge(self, penalty: float) -> Array:
        """The penalty on each coefficient."""
        return np.repeat([float(penalty), 0.0], [self.n_sparse, self.x.shape[1]])

    def information(self, weights: Array) -> Array:
        """The diagonal of the weighted Gram matrix."""
        found = np.zeros(self.size)
        _gram_diagonal(*self._arrays, weights, found)
        return found

    def effective_size(self, weights: Array, penalty: float) -> float:
        """The degrees of freedom that a ridge fit uses, as if its columns were orthogonal."""
        information = self.information(weights)
        return float((information / (information + self.ridge(penalty))).sum())

    def solve(self, weights: Array, penalty: float, rhs: Array, tolerance: float) -> Array:
        """Solve (Gram + ridge) c = rhs without forming the Gram matrix, which may be singular."""
        found = np.zeros(self.size)
        if not _conjugate_gradients(*self._arrays, weights, self.ridge(penalty), rhs.copy(), tolerance, found):
            raise ConvergenceError(
                f"The fit did not converge in {_MOST_STEPS:,} steps, because the features barely overlap. "
                "Set a penalty, or fit fewer features."
            )
        return found


@kernel
def _gram_diagonal(ends: Array, columns: Array, values: Array, x: Array, weights: Array, out: Array) -> None:
    dense = out[len(out) - x.shape[1] :]
    for row in range(len(x)):
        for at in range(ends[row], ends[row + 1]):
            out[columns[at]] += weights[row] * values[at] ** 2
        for at in range(len(dense)):
            dense[at] += weights[row] * x[row, at] ** 2


@kernel
def _add_gram_times(ends: Array, columns: Array, values: Array, x: Array, weights: Array, v: Array, out: Array) -> None:
    first = len(v) - x.shape[1]
    v_dense, out_dense = v[first:], out[first:]
    intercept = 0.0  # The first dense column is all ones.
    for row in range(len(x)):
        total = v_dense[0]
        for at in range(ends[row], ends[row + 1]):
            total += values[at] * v[columns[at]]
        for at in range(1, len(v_dense)):
            total += x[row, at] * v_dense[at]
        total *= weights[row]
        intercept += total
        for at in range(ends[row], ends[row + 1]):
            out[columns[at]] += values[at] * total
        for at in range(1, len(v_dense)):
            out_dense[at] += x[row, at] * total
    out_dense[0] += intercept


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
