"""Partial aliasing: how much terms overlap where they are not exact combinations of each other.

The alias matrix gives the bias that omitted terms cause, variance inflation gives the precision that correlated terms
cost, and the correlations show which columns are involved. All three use the weights of the user's fit, if it has any.
"""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import qr

from aliaskit.analysis.structure.matrix import DOUBLE_PRECISION, Columns, ModelMatrix
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import Model
from aliaskit.linalg.rank_basis import OrderedBasis, check_entries, column_lengths, gram, ordered_basis
from aliaskit.linalg.rank_forest import column_peaks
from aliaskit.linalg.solver import factorise

MOST_INFLATED = 2000
MOST_CORRELATED = 100
# In a larger design, each column whose inflation is wanted takes a sparse least-squares fit and a dense residual.
_MOST_RESIDUALISED = 200
_MOST_RESIDUALISED_IF_CROWDED = 10
_MOST_RESIDUAL_CELLS = 50_000_000
_RESIDUAL_PRECISION = 1e-9


def alias_matrix(model: ModelMatrix, omitted: Columns, is_kept: Array) -> pd.DataFrame:
    """A = (X1'WX1)^-1 X1'WX2, so that E[b1] = beta1 + A beta2 (Box and Wilson, 1951). Dependent columns get NaN."""
    check_entries(4 * len(is_kept) * len(omitted.names))
    values = _weighted(model.columns.values[:, is_kept], model.weights)
    targets = _weighted(omitted.values, model.weights)
    basis = ordered_basis(values, DOUBLE_PRECISION * column_lengths(values))
    found = np.full((len(is_kept), len(omitted.names)), np.nan)
    found[is_kept] = basis.regress(targets, omitted.precision * column_lengths(targets))
    return pd.DataFrame(found, index=model.columns.names, columns=omitted.names)


def variance_inflation(model: ModelMatrix, is_kept: Array, is_aliased: Array) -> Array:
    """Each term's generalised variance inflation factor (Fox and Monette, 1992).

    With C the centred Gram matrix and T a term's columns, it is det(C[T, T]) det(inverse(C)[T, T]). It is infinite
    for a term that `is_aliased`, and NaN for a constant and for terms that add up to one.

    Past MOST_INFLATED columns, only the smallest terms get a value. The other terms are first regressed out of them,
    which leaves their block of inverse(C) as it was (the Frisch-Waugh-Lovell theorem).
    """
    values = model.columns.values
    is_varying = ~_is_constant(values)
    is_used = is_kept & is_varying
    widths = np.bincount(model.term, is_used, len(model.terms))
    found = np.where(is_aliased & (np.bincount(model.term, is_varying, len(widths)) > 0), np.inf, np.nan)
    wanted = np.flatnonzero((widths > 0) & ~is_aliased)
    is_large = is_used.sum() > MOST_INFLATED
    if is_large:
        wanted = _smallest(wanted, widths, _room_for_residuals(widths, values.shape[0]))
    if not len(wanted):
        return found

    is_dense = is_used & np.isin(model.term, wanted) if is_large else is_used
    columns = sparse.csc_array(values[:, is_dense])
    if is_large:
        basis = _beside_absorbed(columns.toarray(), values[:, is_used & ~is_dense], model.weights)
    else:
        basis = _beside_intercept(columns, model.weights)
    makes_intercept = np.abs(basis.null[1:]).sum(axis=1) > 0
    for term in wanted:
        own = np.flatnonzero(model.term[is_dense] == term)
        if not makes_intercept[own].any():
            # Both determinants are read off triangular factors, which never square the condition number.
            inverse_root = qr(basis.whitener[1 + own].T, mode="r")[0].diagonal()
            alone = _beside_intercept(columns[:, own], model.weights).whitener.diagonal()[1:]
            with np.errstate(over="ignore"):
                found[term] = max(np.exp(2 * np.log(np.abs(inverse_root) / alone).sum()), 1.0)
    return found


def correlations(model: ModelMatrix) -> pd.DataFrame:
    """Pearson's, between the columns that vary, of as many terms as fit, the smallest first; then omitted columns."""
    is_varying = ~_is_constant(model.columns.values)
    sizes = np.bincount(model.term, is_varying, len(model.terms))
    terms = _smallest(np.arange(len(sizes)), sizes, MOST_CORRELATED)
    columns = model.columns.take(np.flatnonzero(is_varying & np.isin(model.term, terms)))
    if model.omitted is not None:
        room = MOST_CORRELATED - len(columns.names)
        columns = Columns.joined(
            [columns, model.omitted.take(np.flatnonzero(~_is_constant(model.omitted.values))[:room])]
        )
    n_rows = columns.values.shape[0]
    # Subtracting a mean afterwards would cancel the digits of a column that is far from zero in every row.
    is_full = np.bincount(columns.values.indices, minlength=len(columns.names)) == n_rows
    shifted = columns.values.copy()
    shifted.data -= (is_full * columns.values[:1].toarray()[0])[shifted.indices]
    weights = np.ones(n_rows) if model.weights is None else model.weights
    sums = weights @ shifted
    products = gram(_weighted(shifted, model.weights)) - np.outer(sums, sums) / weights.sum()
    spread = np.sqrt(products.diagonal())
    found = np.clip(products / np.outer(spread, spread), -1, 1).round(12)
    return pd.DataFrame(found + 0.0, index=columns.names, columns=columns.names)


def _is_constant(values: Sparse) -> Array:
    """To within rounding. A column with some zeros and some other values varies."""
    n_entries = np.bincount(values.indices, minlength=values.shape[1])
    differences = values.copy()
    differences.data -= values[:1].toarray()[0][values.indices]
    is_level = column_peaks(differences) <= 10 * DOUBLE_PRECISION * column_peaks(values)
    return np.asarray(is_level & np.isin(n_entries, (0, values.shape[0])))


def _room_for_residuals(widths: Array, n_rows: int) -> int:
    """How many columns of a large design get an inflation. Each fit is slow beside many features of many levels."""
    if widths.max() == 1:  # A plain matrix has no small terms beside large ones.
        return 0
    is_crowded = np.sort(widths)[:-2].sum() > MOST_INFLATED
    return min(_MOST_RESIDUALISED_IF_CROWDED if is_crowded else _MOST_RESIDUALISED, _MOST_RESIDUAL_CELLS // n_rows)


def _smallest(terms: Array, widths: Array, room: int) -> Array:
    """As many of the terms as have `room` columns in all."""
    order = terms[np.argsort(widths[terms], kind="stable")]
    return np.asarray(order[np.cumsum(widths[order]) <= room])


def _weighted(values: Sparse, weights: Array | None) -> Sparse:
    """Ordinary least squares on these rows is weighted least squares on the given ones."""
    return values if weights is None else sparse.csr_array(sparse.diags_array(np.sqrt(weights)) @ values)


def _beside_intercept(values: "sparse.csc_array[np.float64]", weights: Array | None) -> OrderedBasis:
    matrix = _weighted(sparse.hstack([sparse.csc_array(np.ones((values.shape[0], 1))), values], "csc").tocsr(), weights)
    return ordered_basis(matrix, DOUBLE_PRECISION * column_lengths(matrix))


def _beside_absorbed(columns: Array, absorbed: Sparse, weights: Array | None) -> OrderedBasis:
    """The basis of an intercept, and of what is left of `columns` after a regression on it and on `absorbed`."""
    ones = np.ones((len(columns), 1))
    weights = ones[:, 0] if weights is None else weights
    centred = columns - np.average(columns, axis=0, weights=weights)
    solver = factorise(Model(absorbed, ones), weights)
    residuals = solver.residualise(weights[:, None] * centred) / weights[:, None]
    noise = _RESIDUAL_PRECISION * np.sqrt(weights @ np.hstack([ones, centred]) ** 2)
    return ordered_basis(_weighted(sparse.csr_array(np.hstack([ones, residuals])), weights), noise)
