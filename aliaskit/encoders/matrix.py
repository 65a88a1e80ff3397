"""From each feature's columns and signs to the matrix that a transformer returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array, Output
from aliaskit.data.crosses import MAX_ENTRIES
from aliaskit.data.rows import Cells

MAX_DENSE_CELLS = 2_000_000_000


@dataclass(frozen=True)
class Part:
    """Entries of one feature. `place` gives the columns and signs of a run of them; column -1 writes nothing.

    `ends` and `values` are as in `Cells`, and every entry is multiplied by `scale`.
    """

    place: Callable[[slice], tuple[Array, Array | int]]
    ends: Array | None = None
    values: Array | None = None
    scale: float = 1.0

    def span(self, rows: slice) -> slice:
        """The entries of a run of rows."""
        return rows if self.ends is None else slice(int(self.ends[rows.start]), int(self.ends[rows.stop]))


Entries: TypeAlias = Part


def part_of(cells: Cells, column: Array, sign: Array | None = None) -> Part:
    """From the column and the sign of each level."""

    def place(span: slice) -> tuple[Array, Array | int]:
        level = cells.codes[span].astype(np.intp)
        return column.take(level), 1 if sign is None else sign.take(level)

    return Part(place, cells.ends, cells.values)


def looked_up(codes: Array, column: Array, sign: Array | None = None) -> Part:
    """`part_of` for one level a row."""
    return part_of(Cells(codes), column, sign)


def build_matrix(
    parts: Sequence[Part], n_rows: int, n_columns: int, dtype: DTypeLike, dense: bool = False, in_order: bool = False
) -> Output:
    """The sum of the parts. `in_order` promises that each part's columns come after those of the part before it."""
    _check_size(n_rows, n_columns, dense)
    n_entries = sum(part.span(slice(0, n_rows)).stop for part in parts)
    if n_entries > MAX_ENTRIES:
        raise InputError(
            f"The output would have {n_entries:,} entries, past the limit of {MAX_ENTRIES:,}. Transform it in chunks."
        )
    if np.dtype(dtype).kind == "i" and any(part.values is not None and (part.values % 1).any() for part in parts):
        raise InputError("dtype is an integer, and some levels have fractional values. Use a float.")
    indices = np.empty(n_entries, np.int32)
    data = np.empty(n_entries, dtype)
    ends = np.zeros(n_rows + 1, np.int32)
    is_regular = all(part.ends is None and part.values is None and part.scale == parts[0].scale for part in parts)

    def fill(rows: slice) -> bool:
        """Whether some entry of these rows writes nothing."""
        first, end = (sum(part.span(slice(0, row)).stop for part in parts) for row in (rows.start, rows.stop))
        if is_regular:
            _fill_regular(parts, rows, in_order, indices[first:end], data[first:end])
            ends[1:][rows] = np.arange(first + len(parts), end + 1, len(parts), dtype=np.int32)
        else:
            ends[1:][rows] = first + _fill_ragged(parts, rows, indices[first:end], data[first:end])
        has_gaps = bool(indices[first:end].min(initial=0) < 0)
        if has_gaps:
            indices[first:end][indices[first:end] < 0] = n_columns - 1
        return has_gaps

    rows_per_task = max(2**17 * n_rows // max(n_entries, 1), 2**14 if is_regular else 1)
    has_gaps = any(in_threads(fill, blocks(n_rows, rows_per_task)))
    matrix = _container()((data, indices, ends), shape=(n_rows, n_columns))
    return _finished(matrix, not is_regular or (len(parts) > 1 and not in_order), has_gaps, dense)


def _fill_regular(parts: Sequence[Part], rows: slice, in_order: bool, indices: Array, data: Array) -> None:
    """Every part has one entry a row."""
    indices = indices.reshape(-1, len(parts))
    data = data.reshape(-1, len(parts))
    if in_order or len(parts) == 1:
        for at, part in enumerate(parts):
            indices[:, at], data[:, at] = part.place(rows)
    else:
        indices[:], data[:] = _in_column_order(parts, rows)
    if parts[0].scale != 1:
        data *= parts[0].scale


def _in_column_order(parts: Sequence[Part], rows: slice) -> tuple[Array, Array]:
    """Columns and signs, as rows by parts. Sorting here, in cache and on every core, spares SciPy from it."""
    packed = np.empty((len(parts), rows.stop - rows.start), np.uint32)
    for out, part in zip(packed, parts, strict=True):
        column, sign = part.place(rows)
        np.left_shift(column, 1, out=out, casting="unsafe")
        out |= np.less(sign, 0)
    packed = np.ascontiguousarray(packed.T)
    packed.sort()
    writes = packed < 2**32 - 2  # Column -1 sorts last.
    column = (packed >> 1).view(np.int32)
    sign = 1 - 2 * (packed & 1).astype(np.int8)
    return (column, sign) if writes.all() else (np.where(writes, column, -1), sign * writes)


def _fill_ragged(parts: Sequence[Part], rows: slice, indices: Array, data: Array) -> Array:
    """Returns where each row's entries end."""
    n_rows = rows.stop - rows.start
    keys, values = [], []
    for part in parts:
        span = part.span(rows)
        column, sign = part.place(span)
        lengths = 1 if part.ends is None else np.diff(part.ends[rows.start : rows.stop + 1])
        keys.append(np.repeat(np.arange(n_rows) << 32, lengths) | column.astype(np.uint32))
        values.append((column >= 0) * sign * (part.scale if part.values is None else part.scale * part.values[span]))
    key = np.concatenate(keys)
    order = np.argsort(key)
    indices[:] = key[order].astype(np.int32)
    data[:] = np.concatenate(values)[order]
    return np.cumsum(np.bincount(key >> 32, minlength=n_rows))


def small_matrix(column: Array, sign: Array, per_row: int, n_columns: int, dtype: DTypeLike, dense: bool) -> Output:
    """From the column and the sign of each cell of a few rows, row after row."""
    n_rows = len(column) // per_row
    _check_size(n_rows, n_columns, dense)
    ends = np.arange(0, len(column) + 1, per_row, dtype=np.int32)
    matrix = _container()((sign.astype(dtype), column, ends), shape=(n_rows, n_columns))
    return _finished(matrix, per_row > 1, False, dense)


def _container() -> Callable[..., Output]:
    from sklearn import get_config

    return sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix


def _finished(matrix: Output, may_repeat: bool, has_gaps: bool, dense: bool) -> Output:
    if may_repeat or has_gaps:
        matrix.sum_duplicates()
    if has_gaps or (may_repeat and not matrix.data.all()):
        matrix.eliminate_zeros()
    return matrix.toarray() if dense else matrix


def _check_size(n_rows: int, n_columns: int, dense: bool) -> None:
    if dense and n_rows * n_columns > MAX_DENSE_CELLS:
        raise InputError(
            f"A dense output of {n_rows:,} rows by {n_columns:,} columns is past the limit of "
            f"{MAX_DENSE_CELLS:,} cells. Use sparse output, or fewer columns."
        )
