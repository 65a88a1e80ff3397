"""From each feature's columns and signs to the matrix that a transformer returns."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn import get_config

from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array

# For a run of rows, one feature's column and sign in each. Sign 0 writes nothing.
Entries: TypeAlias = Callable[[slice], tuple[Array, Array | int]]

MAX_DENSE_CELLS = 2_000_000_000
_CONTAINERS = {"sparray": sparse.csr_array, "spmatrix": sparse.csr_matrix}


def looked_up(codes: Array, column: Array, sign: Array | None = None) -> Entries:
    def entries(rows: slice) -> tuple[Array, Array | int]:
        level = codes[rows].astype(np.intp)
        return column.take(level), 1 if sign is None else sign.take(level)

    return entries


def build_matrix(
    features: Sequence[Entries], n_rows: int, n_columns: int, dtype: Any, dense: bool = False, in_order: bool = False
) -> Any:
    """`in_order` promises that each feature's columns come after those of the feature before it."""
    _check_size(n_rows, n_columns, dense)
    per_row = len(features)
    index_type = np.int32 if n_rows * per_row < 2**31 else np.int64
    indices, data = np.empty((n_rows, per_row), index_type), np.empty((n_rows, per_row), dtype)
    ends = np.zeros(n_rows + 1, index_type)

    def fill(rows: slice) -> bool:
        """Whether some cell of these rows writes nothing."""
        if in_order or per_row == 1:
            for at, entries in enumerate(features):
                indices[rows, at], data[rows, at] = entries(rows)
        else:
            indices[rows], data[rows] = _in_column_order(features, rows)
        ends[1:][rows] = np.arange((rows.start + 1) * per_row, (rows.stop + 1) * per_row, per_row, dtype=index_type)
        has_gaps = bool(indices[rows].min() < 0)
        if has_gaps:
            indices[rows][indices[rows] < 0] = n_columns - 1
        return has_gaps

    has_gaps = any(in_threads(fill, blocks(n_rows, max(2**17 // per_row, 2**14))))
    matrix = _CONTAINERS[get_config()["sparse_interface"]](
        (data.ravel(), indices.ravel(), ends), shape=(n_rows, n_columns)
    )
    return _finished(matrix, per_row, has_gaps, dense)


def _in_column_order(features: Sequence[Entries], rows: slice) -> tuple[Array, Array]:
    """Columns and signs, as rows by features. Sorting here, in cache and on every core, spares SciPy from it."""
    packed = np.empty((len(features), rows.stop - rows.start), np.uint32)
    for out, entries in zip(packed, features, strict=True):
        column, sign = entries(rows)
        np.left_shift(column, 1, out=out, casting="unsafe")
        out |= np.less(sign, 0)
    packed = np.ascontiguousarray(packed.T)
    packed.sort()
    writes = packed < 2**32 - 2  # Column -1 sorts last.
    column, sign = (packed >> 1).view(np.int32), 1 - 2 * (packed & 1).astype(np.int8)
    return (column, sign) if writes.all() else (np.where(writes, column, -1), sign * writes)


def small_matrix(column: Array, sign: Array, per_row: int, n_columns: int, dtype: Any, dense: bool) -> Any:
    """From the column and the sign of each cell of a few rows, row after row."""
    n_rows = len(column) // per_row
    _check_size(n_rows, n_columns, dense)
    # SciPy's constructor takes longer to check its arguments than all the rest, so fill a copy of an empty matrix.
    empty = _empty(get_config()["sparse_interface"], n_rows, n_columns)
    matrix, ends = object.__new__(type(empty)), np.arange(0, len(column) + 1, per_row, dtype=np.int32)
    vars(matrix).update(vars(empty), data=sign.astype(dtype), indices=column, indptr=ends)
    return _finished(matrix, per_row, False, dense)


def _finished(matrix: Any, per_row: int, has_gaps: bool, dense: bool) -> Any:
    if per_row > 1:
        matrix.sum_duplicates()
    if has_gaps or (per_row > 1 and not matrix.data.all()):
        matrix.eliminate_zeros()
    return matrix.toarray() if dense else matrix


@lru_cache
def _empty(interface: str, n_rows: int, n_columns: int) -> Any:
    return _CONTAINERS[interface]((n_rows, n_columns))


def _check_size(n_rows: int, n_columns: int, dense: bool) -> None:
    if dense and n_rows * n_columns > MAX_DENSE_CELLS:
        raise InputError(
            f"A dense output of {n_rows:,} rows by {n_columns:,} columns is past the limit of "
            f"{MAX_DENSE_CELLS:,} cells. Use sparse output, or fewer columns."
        )
