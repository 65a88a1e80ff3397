"""Build the sparse or dense matrix that a transformer returns, from each feature's columns and signs.

A CSR matrix needs each row's entries in column order, with those in one column added up. Rows are handled in blocks
that fit in the cache, on several threads. A large matrix is sorted by a compiled kernel and a small one by SciPy, and
entries that are already in order are not sorted at all.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from aliaskit.base.compiling import is_worth_a_kernel
from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array, Output
from aliaskit.data.crosses import MAX_ENTRIES
from aliaskit.data.rows import Cells, ends_of

MAX_DENSE_CELLS = 2_000_000_000
_ENTRIES_PER_BLOCK = 2**17
_ENTRIES_PER_PART = 2**14
LEAST_FOR_KERNEL = 100_000  # Fewer entries take a few milliseconds with no kernel, and numba takes 0.3 s to load.
_MOST_PADDING = 8
_MOST_SLOTS = 4096  # Longer rows would leave most of a tile empty, and need a huge network.


@dataclass(frozen=True)
class FeatureEntries:
    """Entries of one feature. `place` gives the columns and signs of a run of them; column -1 is no entry.

    `ends` and `values` are as in `Cells`, and every entry is multiplied by `scale`.
    """

    place: Callable[[slice], tuple[Array, Array | int]]
    ends: Array | None = None
    values: Array | None = None
    scale: float = 1.0

    def span(self, rows: slice) -> slice:
        """The entries of a run of rows."""
        return rows if self.ends is None else slice(int(self.ends[rows.start]), int(self.ends[rows.stop]))

    def lengths(self, rows: slice) -> Array | int:
        return 1 if self.ends is None else np.diff(self.ends[rows.start : rows.stop + 1])

    def written(self, span: slice, sign: Array | int) -> Array | float:
        """What a run of entries with these signs writes."""
        scaled = self.scale * sign
        return scaled if self.values is None else scaled * self.values[span]


def entries_by_level(cells: Cells, column: Array, sign: Array | None = None) -> FeatureEntries:
    """From the column and the sign of each level."""

    def place(span: slice) -> tuple[Array, Array | int]:
        level = cells.codes[span].astype(np.intp)
        return column.take(level), 1 if sign is None else sign.take(level)

    return FeatureEntries(place, cells.ends, cells.values)


def build_matrix(
    parts: Sequence[FeatureEntries],
    n_rows: int,
    n_columns: int,
    dtype: DTypeLike,
    dense: bool = False,
    in_order: bool = False,
) -> Output:
    """The sum of `parts`, each some entries of one feature.

    `in_order` promises that each part's columns come after those of the part before it.
    """
    _check_size(n_rows, n_columns, dense)
    n_entries = sum(part.span(slice(0, n_rows)).stop for part in parts)
    if n_entries > MAX_ENTRIES:
        raise InputError(
            f"The output would have {n_entries:,} entries, past the limit of {MAX_ENTRIES:,}. Transform it in chunks."
        )
    if np.dtype(dtype).kind == "i" and any(part.values is not None and (part.values % 1).any() for part in parts):
        raise InputError("dtype is an integer, and some levels have fractional values. Use a float.")
    has_values = any(part.values is not None or part.scale != parts[0].scale for part in parts)
    is_regular = not has_values and all(part.ends is None for part in parts)
    make_block: Callable[[Sequence[FeatureEntries], slice], _Block]
    if is_regular and (in_order or len(parts) == 1):
        make_block = _in_turn
    elif is_worth_a_kernel(n_entries, LEAST_FOR_KERNEL):
        make_block = partial(_sorted_by_network, has_values)
    else:
        make_block = _sorted_by_scipy
    arrays = _assembled(partial(make_block, parts), _row_blocks(n_rows, n_entries, len(parts)), n_entries, dtype)
    matrix = _container()(arrays, shape=(n_rows, n_columns))
    matrix.has_canonical_format = True
    return matrix.toarray() if dense else matrix


def _row_blocks(n_rows: int, n_entries: int, n_parts: int) -> list[slice]:
    """Even blocks that fit in cache, unless each part's share of one would be too short to hash quickly."""
    n_blocks = max(n_entries // max(_ENTRIES_PER_BLOCK, _ENTRIES_PER_PART * n_parts), 1)
    return blocks(n_rows, -(-n_rows // n_blocks))


class _Block(NamedTuple):
    """Some rows, with their columns ascending and distinct. Each value is still to be multiplied by `scale`."""

    columns: Array
    values: Array | int
    ends: Array
    scale: float = 1.0


def _assembled(
    make_block: Callable[[slice], _Block], spans: list[slice], most_entries: int, dtype: DTypeLike
) -> tuple[Array, Array, Array]:
    """A CSR matrix's arrays. Each block is copied into place while it is in cache, once the one before has its size."""
    indices = np.empty(most_entries, np.int32)
    data = np.empty(most_entries, dtype)
    ends = np.empty(spans[-1].stop + 1, np.int32)
    ends[0] = 0
    starts: list[Future[int]] = [Future() for _ in range(len(spans) + 1)]
    starts[0].set_result(0)

    def fill(at: int) -> None:
        try:
            block = make_block(spans[at])
            first = starts[at].result()
        except BaseException as error:  # Later blocks must not wait for ever.
            starts[at + 1].set_exception(error)
            raise
        entries = slice(first, first + len(block.columns))
        starts[at + 1].set_result(entries.stop)
        indices[entries] = block.columns
        data[entries] = block.values
        if block.scale != 1:
            data[entries] *= block.scale
        np.add(block.ends, first, out=ends[1:][spans[at]], casting="unsafe")

    in_threads(fill, range(len(spans)))
    return data[: ends[-1]], indices[: ends[-1]], ends


def _in_turn(parts: Sequence[FeatureEntries], rows: slice) -> _Block:
    """Each part has one entry a row, and its columns come after those of the part before."""
    columns, signs = parts[0].place(rows)
    if len(parts) > 1:  # Only tables of levels promise an order, and they have no signs.
        columns = np.column_stack([columns, *(part.place(rows)[0] for part in parts[1:])]).ravel()
    ends = np.arange(len(parts), len(columns) + 1, len(parts), dtype=np.int32)
    if columns.min() >= 0:
        return _Block(columns, signs, ends, parts[0].scale)
    writes = columns >= 0
    return _Block(columns[writes], np.broadcast_to(signs, len(writes))[writes], ends_of(writes)[ends], parts[0].scale)


def _sorted_by_network(has_values: bool, parts: Sequence[FeatureEntries], rows: slice) -> _Block:
    """Any parts. Each list is padded to the longest, unless that would waste most of the work."""
    from aliaskit.encoders import merging

    n_rows = rows.stop - rows.start
    slots = ends_of(np.array([np.max(part.lengths(rows)) for part in parts]))
    spans = [part.span(rows) for part in parts]
    firsts = ends_of(np.array([span.stop - span.start for span in spans]))
    if not 0 < slots[-1] * n_rows <= _MOST_PADDING * firsts[-1] or slots[-1] > _MOST_SLOTS:
        return _sorted_by_scipy(parts, rows)
    packed = merging.tiles(int(slots[-1]), n_rows, has_values)
    values = np.empty(firsts[-1]) if has_values else merging.SIGNS
    for at, (part, span) in enumerate(zip(parts, spans, strict=True)):
        column, sign = part.place(span)
        if has_values:
            tag = np.arange(firsts[at], firsts[at + 1])
            values[firsts[at] : firsts[at + 1]] = part.written(span, sign)
        else:
            tag = np.zeros(len(column), bool) if isinstance(sign, int) else sign < 0
        if part.ends is None:
            merging.pack(column, tag, slots[at], packed)
        else:
            merging.pack_lists(column, tag, part.ends[rows.start : rows.stop + 1], slots[at], slots[at + 1], packed)
    return _Block(*merging.merged(packed, values, n_rows), 1.0 if has_values else parts[0].scale)


def _sorted_by_scipy(parts: Sequence[FeatureEntries], rows: slice) -> _Block:
    """Any parts, with no kernel."""
    every_row = np.arange(rows.stop - rows.start, dtype=np.int32)
    entries = []
    for part in parts:
        span = part.span(rows)
        column, sign = part.place(span)
        row = every_row if part.ends is None else np.repeat(every_row, part.lengths(rows))
        entries.append((row, column, np.full(len(column), part.written(span, sign))))
    row, column, value = map(np.concatenate, zip(*entries, strict=True))
    value[column < 0] = 0
    cells = row, np.maximum(column, 0)
    found = sparse.coo_array((value, cells), (len(every_row), 2**31 - 1)).tocsr()
    found.eliminate_zeros()
    return _Block(found.indices, found.data, found.indptr[1:])


def small_matrix(column: Array, value: Array, ends: Array, n_columns: int, dtype: DTypeLike, dense: bool) -> Output:
    """From the column and the value of each entry of a few rows, row after row, and where the rows end."""
    n_rows = len(ends) - 1
    _check_size(n_rows, n_columns, dense)
    matrix = _container()((value.astype(dtype), column, ends), shape=(n_rows, n_columns))
    matrix.sum_duplicates()
    if np.count_nonzero(matrix.data) < len(matrix.data):
        matrix.eliminate_zeros()
    return matrix.toarray() if dense else matrix


def _container() -> Callable[..., Output]:
    from sklearn import get_config

    return sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix


def _check_size(n_rows: int, n_columns: int, dense: bool) -> None:
    if dense and n_rows * n_columns > MAX_DENSE_CELLS:
        raise InputError(
            f"A dense output of {n_rows:,} rows by {n_columns:,} columns is past the limit of "
            f"{MAX_DENSE_CELLS:,} cells. Use sparse output, or fewer columns."
        )
