"""Orthogonalise columns in their given order, to find which are combinations of earlier ones, to the data's digits.

A pivoted factorisation picks its own order, and a Gram matrix alone loses half the digits: it cannot tell an hour of
epoch seconds from a constant. So the Gram matrix here settles only the clear cases. Each other column is judged by
its residual on the rows themselves, and if that is more than rounding, the residual stands in for the column in a
further pass. docs/methods/structure.md has the rule.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aliaskit.base.errors import InputError
from aliaskit.base.progress import tracked
from aliaskit.base.threads import blocks
from aliaskit.base.types import Array, Sparse

MAX_FACTORISED = 10_000
MAX_ENTRIES = 200_000_000
# The Gram matrix is believed where a squared residual is over this share of the squared weights that gave it.
_CLEAR = 1e-8
_BLOCK = 128
_CELLS_AT_ONCE = 2**22
_MOST_REFINEMENTS = 8
# Whole numbers first; then halves to sixteenths, thirds, sevenths, ninths and thousandths.
_DENOMINATORS = (1, 126_000)


@dataclass(frozen=True)
class OrderedBasis:
    """The columns that are no combination of earlier ones, and how the others follow from them.

    Attributes
    ----------
    is_kept : for each column, whether it adds something to those before it.
    whitener : upper triangular; the matrix times it has orthonormal columns where kept, and zeros elsewhere.
    null : for each column that is not kept, a column of weights that sum the matrix to zero. Its own weight is 1,
        and the rest fall on earlier kept columns.
    """

    is_kept: Array
    whitener: Array
    null: Array
    _last_pass: "_Pass"

    def regress(self, targets: Sparse, noise: Array) -> Array:
        """Least-squares weights of each target on the columns, all of which must be kept."""
        columns = sparse.csc_array(targets)
        found = np.empty((len(self.is_kept), len(noise)))
        for part in self._last_pass.parts(len(noise)):
            weights, _ = self._last_pass.regress(columns[:, part].toarray(), np.array([len(self.is_kept)]))
            slack = noise[part] + self._last_pass.noise @ np.abs(weights)
            found[:, part] = _simplified(self._last_pass.recipe @ weights, self.whitener, slack)
        return found


def ordered_basis(matrix: Sparse, noise: Array) -> OrderedBasis:
    """`noise` is, for each column, the length of the error that rounding may have left in it."""
    if matrix.shape[1] > MAX_FACTORISED:
        raise InputError(
            f"The design leaves {matrix.shape[1]:,} columns to be factorised together, past the limit of "
            f"{MAX_FACTORISED:,}. Leave out a term with many levels, or pool its rare levels."
        )
    current = _Pass(matrix, noise, sparse.eye_array(matrix.shape[1], format="csr"))
    while (following := current.settle_doubts()) is not None:
        current = following
    return current.basis()


def check_entries(n_entries: float) -> None:
    if n_entries > MAX_ENTRIES:
        raise InputError(
            f"The design needs a matrix of {n_entries:,.0f} entries, past the limit of {MAX_ENTRIES:,}. Use fewer "
            "rows or fewer terms."
        )


def column_lengths(matrix: Sparse) -> Array:
    return np.sqrt(np.bincount(matrix.indices, matrix.data**2, matrix.shape[1]))


def gram(matrix: Sparse) -> Array:
    n_rows, size = matrix.shape
    if 10 * matrix.nnz < n_rows * size:
        return np.asarray((matrix.T @ matrix).toarray())
    found = np.zeros((size, size))
    for rows in blocks(n_rows, _CELLS_AT_ONCE // max(size, 1)):
        dense = matrix[rows].toarray()
        found += dense.T @ dense
    return found


class _Pass:
    """One factorisation of `matrix`, whose columns are the original ones times the triangular `recipe`."""

    def __init__(self, matrix: Sparse, noise: Array, recipe: Sparse) -> None:
        self.matrix = matrix
        self.noise = noise
        self.recipe = recipe
        self.lengths = column_lengths(matrix)
        self.whitener = _whitener(gram(matrix), noise)
        self.is_kept = self.whitener.diagonal() > 0
        self.doubtful = np.flatnonzero(~self.is_kept)
        self.weights = np.zeros((len(noise), len(self.doubtful)))

    def parts(self, n_targets: int) -> list[slice]:
        return blocks(n_targets, _CELLS_AT_ONCE // max(self.matrix.shape))

    def regress(self, targets: Array, before: Array) -> tuple[Array, Array]:
        """Weights and residuals of each target on the kept columns `before` a position, by iterative refinement."""
        kept = np.flatnonzero(self.is_kept[: before.max()])
        whitener = self.whitener[np.ix_(kept, kept)]
        is_allowed = kept[:, None] < before
        weights = np.zeros((len(self.noise), targets.shape[1]))
        residuals = targets
        floor = np.finfo(float).eps * np.linalg.norm(targets, axis=0)
        for _ in range(_MOST_REFINEMENTS):
            step = is_allowed * (whitener.T @ (self.matrix.T @ residuals)[kept])
            rounding = floor + np.finfo(float).eps * (self.lengths @ np.abs(weights))
            if (np.linalg.norm(step, axis=0) <= 2 * rounding).all():
                break
            weights[kept] += whitener @ step
            residuals = targets - self.matrix @ weights
        return weights, residuals

    def settle_doubts(self) -> "_Pass | None":
        """The pass to make next, or None if every doubtful column is a combination of earlier ones."""
        columns = sparse.csc_array(self.matrix[:, self.doubtful])
        is_new = np.zeros(len(self.doubtful), bool)
        stand_ins = []
        parts = self.parts(len(self.doubtful))
        for part in tracked(parts, len(parts), "Checking dependencies"):
            self.weights[:, part], residuals = self.regress(columns[:, part].toarray(), self.doubtful[part])
            is_new[part] = np.linalg.norm(residuals, axis=0) > self._slack(part)
            check_entries(float(is_new.sum()) * len(residuals))
            stand_ins.append(sparse.csr_array(residuals[:, is_new[part]]))
        if not is_new.any():
            return None
        size = len(self.noise)
        replaced = self.doubtful[is_new]
        source = np.arange(size)
        source[replaced] = size + np.arange(len(replaced))
        recipes = sparse.csr_array(self._residual_recipes()[:, is_new])
        return _Pass(
            sparse.hstack([self.matrix, *stand_ins], "csr")[:, source],
            np.append(self.noise, self._slack(is_new))[source],
            sparse.hstack([self.recipe, recipes], "csr")[:, source],
        )

    def basis(self) -> OrderedBasis:
        null = self._residual_recipes()
        whitener = self.recipe @ self.whitener
        # A stand-in may be made of a column that only a later pass found to be dependent.
        for at in np.flatnonzero(np.diff(self.recipe.indptr)[self.doubtful] > 1)[::-1]:
            column = self.doubtful[at]
            null[:, at + 1 :] -= np.outer(null[:, at], null[column, at + 1 :])
            whitener -= np.outer(null[:, at], whitener[column])
        own = (self.doubtful, np.arange(len(self.doubtful)))
        null[own] = 0
        null = _simplified(null, whitener, self._slack(slice(None)))
        null[own] = 1
        return OrderedBasis(self.is_kept, whitener, null, self)

    def _slack(self, which: slice | Array) -> Array:
        """The residual that rounding alone could leave: that of the column, and of all that is subtracted from it."""
        return np.asarray(self.noise[self.doubtful[which]] + self.noise @ np.abs(self.weights[:, which]))

    def _residual_recipes(self) -> Array:
        """The residuals of the doubtful columns, as weights of the original columns."""
        return np.asarray(self.recipe[:, self.doubtful].toarray() - self.recipe @ self.weights)


def _whitener(products: Array, noise: Array) -> Array:
    """The inverse of the Cholesky factor of a Gram matrix, passing over each column that is not clearly new."""
    size = len(products)
    kept = np.empty(0, np.intp)
    packed = np.zeros((size, size))  # Its first rows and columns are those of `kept`, so the others cost no time.
    parts = blocks(size, _BLOCK)
    for part in tracked(parts, len(parts), "Factorising"):
        earlier = packed[: len(kept), : len(kept)]
        overlap = earlier.T @ products[kept, part]
        left_over = products[part, part] - overlap.T @ overlap
        recipes = np.vstack([earlier @ -overlap, np.eye(len(left_over))])
        columns = np.append(kept, np.arange(part.start, part.stop))
        squares = products.diagonal()[columns]
        within = np.zeros_like(left_over)
        for at in range(len(within)):
            mix = -within @ (left_over[at] @ within)
            mix[at] = 1
            weights = recipes @ mix
            residual = mix @ left_over @ mix
            if residual > max(_CLEAR * (squares @ weights**2), (noise[columns] @ np.abs(weights)) ** 2):
                within[:, at] = mix / np.sqrt(residual)
        is_new = within.diagonal() > 0
        is_kept = np.append(np.ones(len(kept), bool), is_new)
        packed[: is_kept.sum(), len(kept) : is_kept.sum()] = recipes[is_kept] @ within[:, is_new]
        kept = columns[is_kept]
    found = np.zeros((size, size))
    found[np.ix_(kept, kept)] = packed[: len(kept), : len(kept)]
    return found


def _simplified(weights: Array, whitener: Array, slack: Array) -> Array:
    """Move each weight to zero or to a simple fraction, where that changes the fit by less than `slack`.

    From the last column back, the earlier weights make up for each move, as in Babai's nearest-plane rounding
    (Combinatorica 6, 1986). Otherwise a slope of 1 + 1e-10 on epoch seconds would leave a false intercept.
    """
    if not weights.size:
        return weights
    for part in reversed(blocks(len(weights), _BLOCK // 4)):
        moves = np.zeros_like(weights[part])
        directions = whitener[part, part]
        for at in np.flatnonzero(directions.diagonal())[::-1]:
            scale = directions[at, at]
            exact = weights[part.start + at] + directions[at] @ moves
            weights[part.start + at] = _nearest_simple(exact, slack * scale)
            moves[at] = (weights[part.start + at] - exact) / scale
        if moves.any():
            weights[: part.start] += whitener[: part.start, part] @ moves
    return weights


def _nearest_simple(values: Array, room: Array) -> Array:
    found = values
    for denominator in reversed(_DENOMINATORS):
        fraction = np.round(values * denominator) / denominator
        is_near = (np.abs(fraction - values) <= np.minimum(room, 0.01 / denominator)) & (fraction != 0)
        found = np.where(is_near, fraction, found)
    return np.where(np.abs(values) <= room, 0.0, found)
