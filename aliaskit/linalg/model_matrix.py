"""Hold a model's design matrix, and multiply by it.

Levels and categories are sparse columns, so memory follows the rows. The intercept and the numeric covariates are dense
columns, made orthonormal first so that normal equations lose no precision to their units.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.base.compiling import is_worth_a_kernel
from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks
from aliaskit.base.types import Array, Sparse
from aliaskit.io.covariates import Terms
from aliaskit.linalg import products

_LEAST_ENTRIES_FOR_KERNEL = 50_000
_MOST_COLUMNS_IN_CACHE = 2**16  # A product reads one vector and writes another, which then fill a megabyte.


class ConvergenceError(InputError):
    """A fit that did not converge."""


@dataclass(frozen=True)
class Basis:
    """An intercept and the numeric covariates, made orthonormal so that their units and overlap cost no precision."""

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

    def model(self, z: Sparse, terms: Terms) -> "Model":
        """The model of the penalised columns `z`, an intercept and the covariates. The basis is of `terms.dense`."""
        n_free = terms.indicators.shape[1]
        if n_free:
            z = sparse.csr_array(sparse.hstack([z, terms.indicators], "csr"))
        return Model(z, self.matrix(terms.dense), n_free)

    def has_term(self, terms: Terms) -> Array:
        """For each term: False if it is a numeric one that is not estimable."""
        found = np.ones(len(terms), bool)
        found[~terms.is_indicator] = self.is_estimable
        return found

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

    z: Sparse
    x: Array
    n_free: int = 0

    @classmethod
    def of(cls, z: Sparse, terms: Terms | None) -> "Model":
        """`Basis.model`, where no coefficient of a covariate will be read back."""
        terms = terms or Terms.of([], z.shape[0])
        return Basis.of(terms.dense).model(z, terms)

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
    def squares(self) -> Sparse:
        """The square of each entry of `z`."""
        return sparse.csr_array((self.z.data**2, self.z.indices, self.z.indptr), self.z.shape)

    @cached_property
    def _transposed(self) -> "sparse.csc_array[np.float64]":
        return self.z.T

    @cached_property
    def _kernel_inputs(self) -> tuple[Array, Array, Array, Array]:
        return *unsigned_arrays(self.z), np.ascontiguousarray(self.x.T)

    @cached_property
    def sorted_for_cache(self) -> "tuple[Model, Array | slice]":
        """The same rows in order of their rarest column, and that order. It spares most of a product's cache misses."""
        if self.size <= _MOST_COLUMNS_IN_CACHE:
            return self, slice(None)
        count_then_column = np.bincount(self.z.indices, minlength=self.size) * self.size + np.arange(self.size)
        rarest = np.minimum.reduceat(np.append(count_then_column[self.z.indices], 0), self.z.indptr[:-1]) % self.size
        order = np.argsort(rarest)
        return Model(self.z[order], self.x.T.take(order, axis=1).T, self.n_free), order

    def predict(self, coef: Array) -> Array:
        """The design times a vector of coefficients, or times each column of a matrix of them."""
        found: Array = self.z @ coef[: self.n_sparse]
        found += self.x @ coef[self.n_sparse :]
        return found

    def project(self, values: Array) -> Array:
        """The transposed design times a value for each row, or times each column of a matrix of them."""
        return np.concatenate([self._transposed @ values, self.x.T @ values])

    def ridge(self, penalty: float) -> Array:
        """The penalty on each coefficient."""
        return np.repeat([float(penalty), 0.0], [self.n_penalised, self.size - self.n_penalised])

    def information(self, weights: Array) -> Array:
        """The diagonal of the weighted Gram matrix."""
        return np.concatenate([self.squares.T @ weights, np.einsum("i,ij,ij->j", weights, self.x, self.x)])

    def gram(self, weights: Array) -> Sparse:
        """The weighted Gram matrix of all columns."""
        weighted = self._transposed.tocsr()
        weighted.data *= weights[weighted.indices]
        border = self.project(weights[:, None] * self.x)
        levels = sparse.hstack([weighted @ self.z, sparse.csr_array(border[: self.n_sparse])], "csr")
        return sparse.csr_array(sparse.vstack([levels, sparse.csr_array(border.T)], "csr"))

    def gram_times(self, weights: Array, vector: Array) -> Array:
        if not is_worth_a_kernel(self.z.nnz, _LEAST_ENTRIES_FOR_KERNEL):
            return self.project(weights * self.predict(vector))
        found = np.zeros(self.size)
        products.add_gram_times(*self._kernel_inputs, weights, vector, np.empty(1024), found)
        return found


def reciprocal(values: Array) -> Array:
    """One over each positive value, and 0 for the others."""
    return np.asarray(np.divide(1, values, out=np.zeros(values.shape), where=values > 0))


def unsigned_arrays(matrix: Sparse) -> tuple[Array, Array, Array]:
    """The row ends, columns and values of a CSR matrix. Unsigned indices spare numba its check for negative ones."""
    kind = np.uint32 if matrix.nnz < 2**32 else np.uint64

    def unsigned(part: Array) -> Array:
        return part.view(kind) if part.itemsize == kind().itemsize else part.astype(kind)

    return unsigned(matrix.indptr), unsigned(matrix.indices), matrix.data
