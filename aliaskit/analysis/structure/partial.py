"""Partial aliasing: the alias matrix, variance inflation and correlations."""

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.linalg import qr

from aliaskit.analysis.structure.matrix import DOUBLE_PRECISION, Columns, ModelMatrix
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.rank import Dependencies
from aliaskit.linalg.rank_basis import OrderedBasis, check_entries, column_lengths, gram, ordered_basis
from aliaskit.linalg.rank_forest import column_peaks

MOST_INFLATED = 2000
MOST_CORRELATED = 100


def alias_matrix(fitted: Columns, omitted: Columns, is_kept: Array) -> pd.DataFrame:
    """A = (X1'X1)^-1 X1'X2, so that E[b1] = beta1 + A beta2 (Box and Wilson, 1951). Dependent columns get NaN."""
    check_entries(4 * len(fitted.names) * len(omitted.names))
    values = fitted.values[:, is_kept]
    basis = ordered_basis(values, DOUBLE_PRECISION * column_lengths(values))
    weights = np.full((len(fitted.names), len(omitted.names)), np.nan)
    weights[is_kept] = basis.regress(omitted.values, omitted.precision * column_lengths(omitted.values))
    return pd.DataFrame(weights, index=fitted.names, columns=omitted.names)


def variance_inflation(model: ModelMatrix, is_kept: Array, is_aliased: Array) -> Array:
    """Each term's generalised variance inflation factor (Fox and Monette, 1992); infinite where `is_aliased`.

    With C the centred Gram matrix and T a term's columns, it is det(C[T, T]) det(inverse(C)[T, T]). It is NaN for a
    constant, for terms that add up to one, and in a design of over MOST_INFLATED independent columns.
    """
    values = model.columns.values
    is_varying = ~_is_constant(values)
    has_spread = np.bincount(model.term, is_varying, len(model.terms)) > 0
    found = np.where(is_aliased & has_spread, np.inf, np.nan)
    columns = np.flatnonzero(is_kept & is_varying)
    wanted = np.flatnonzero(has_spread & ~is_aliased)
    if not len(wanted) or len(columns) > MOST_INFLATED:
        return found
    by_column = sparse.csc_array(values[:, columns])
    basis = _beside_intercept(by_column)
    makes_intercept = np.abs(basis.null[1:]).sum(axis=1) > 0
    for term in wanted:
        own = np.flatnonzero(model.term[columns] == term)
        if not makes_intercept[own].any():
            # Both determinants are read off triangular factors, which never square the condition number.
            inverse_root = qr(basis.whitener[1 + own].T, mode="r")[0].diagonal()
            alone = _beside_intercept(by_column[:, own]).whitener.diagonal()[1:]
            with np.errstate(over="ignore"):
                found[term] = max(np.exp(2 * np.log(np.abs(inverse_root) / alone).sum()), 1.0)
    return found


def aliased_terms(model: ModelMatrix, dependencies: Dependencies) -> Array:
    """Whether each term is on either side of a dependency. A column of zeros involves no other."""
    is_sum = np.diff(dependencies.weights.indptr) > 0
    columns = np.concatenate([dependencies.columns[is_sum], dependencies.weights.indices])
    return np.bincount(model.term[columns], minlength=len(model.terms)) > 0


def correlations(model: ModelMatrix) -> pd.DataFrame:
    """Pearson's, between the columns that vary, of as many terms as fit, the smallest first; then omitted columns."""
    is_varying = ~_is_constant(model.columns.values)
    sizes = np.bincount(model.term, is_varying, len(model.terms))
    order = np.argsort(sizes, kind="stable")
    terms = order[np.cumsum(sizes[order]) <= MOST_CORRELATED]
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
    sums = np.bincount(shifted.indices, shifted.data, len(columns.names))
    products = gram(shifted) - np.outer(sums, sums) / n_rows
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


def _beside_intercept(values: "sparse.csc_array[np.float64]") -> OrderedBasis:
    matrix = sparse.hstack([sparse.csc_array(np.ones((values.shape[0], 1))), values], "csc").tocsr()
    return ordered_basis(matrix, DOUBLE_PRECISION * column_lengths(matrix))
