"""Find the distinct values of one column, with their counts or with an integer code for each row.

This is `pandas.factorize` and `value_counts` for every kind of column, and most of an audit's time is spent here.
`plain` first reduces a column to one of a few forms. A long one is then split among threads, each of which runs a hash
table (Arrow's, or for text and integers a compiled one), and their results are merged.
"""

import math
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.compiling import addresses, is_worth_a_kernel
from aliaskit.base.threads import blocks, in_threads, n_threads
from aliaskit.base.types import Array
from aliaskit.data.spelling import TEXT

LARGE = 100_000  # Below this many rows, starting threads costs more than it saves.
LEAST_SHARE = 300_000  # A thread with fewer rows saves less than merging its result costs.
_LEAST_FOR_KERNEL = 200_000  # Fewer rows are counted in less time than numba takes to load.


def plain(column: Any) -> Any:
    """A column as a pandas Categorical, a NumPy array of objects or integers, or one Arrow array."""
    if isinstance(column, pd.Series | pd.Index):
        column = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.array
    if isinstance(column, pd.Categorical):
        return column
    if isinstance(column, np.ndarray):
        column = column if column.dtype.isnative else column.astype(column.dtype.newbyteorder("="))
        if column.dtype.kind in "iu":
            return column
        if column.dtype.kind == "U":
            return _from_numpy_text(column)
        if column.dtype.kind in "Mm":  # pandas knows units that Arrow does not.
            return pa.array(pd.Series(column))
        return pa.array(column) if column.dtype.kind in "fb" else column.astype(object, copy=False)
    if isinstance(column, pd.arrays.ArrowExtensionArray):
        column = column.__arrow_array__()
    elif isinstance(column, pd.api.extensions.ExtensionArray):
        is_number = column.dtype.kind in "iufb" and hasattr(column, "__arrow_array__")
        return pa.array(column) if is_number else np.asarray(column, dtype=object)
    if column.type != TEXT and _holds_text(column.type):
        column = column.cast(TEXT)
    elif column.type == pa.binary_view():  # Arrow's hash table reads its nulls as empty.
        column = column.cast(pa.large_binary())
    elif pa.types.is_dictionary(column.type):
        column = _widened(column)
    if isinstance(column, pa.ChunkedArray):
        column = in_one_piece(column)
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.BaseExtensionType):
        return np.fromiter(column.to_pylist(), object, len(column))
    return column


def in_one_piece(column: pa.ChunkedArray) -> pa.Array:
    """`combine_chunks` would copy even a lone chunk."""
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _widened(column: pa.DictionaryArray | pa.ChunkedArray) -> pa.DictionaryArray | pa.ChunkedArray:
    """Chunks may have a dictionary each, and together more values than their narrow codes can number."""
    values = TEXT if _holds_text(column.type.value_type) else column.type.value_type
    is_chunked = isinstance(column, pa.ChunkedArray) and column.num_chunks != 1
    return column.cast(pa.dictionary(pa.int32() if is_chunked else column.type.index_type, values))


def _from_numpy_text(column: Array) -> Any:
    """NumPy's fixed-width text is numbered by its raw bytes, so that each distinct value is decoded only once."""
    column = np.ascontiguousarray(column)
    if not column.nbytes:
        return _decoded(column)
    raw = pa.Array.from_buffers(pa.binary(column.itemsize), len(column), [None, pa.py_buffer(column.view(np.uint8))])
    values, codes = _factorize_arrow(raw)
    text = _decoded(np.frombuffer(values.buffers()[1], column.dtype, len(values)))
    return text[codes] if isinstance(text, np.ndarray) else pa.DictionaryArray.from_arrays(codes, text, safe=False)


def _decoded(column: Array) -> Any:
    """Arrow is far quicker than making Python strings, but it cuts a level at its first NUL."""
    with suppress(UnicodeError, pa.ArrowException):
        if np.count_nonzero(column.view(np.uint32)) == np.strings.str_len(column).sum():
            parts = in_threads(lambda rows: plain(pa.array(column[rows], TEXT)), _shares(len(column)))
            return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)
    return column.astype(object)


def _holds_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.string_view(), pa.null())


def typed(values: Any) -> Any:
    """A plain column as an Arrow array, unless it holds objects of mixed or unusual types."""
    if isinstance(values, pd.Categorical):
        return _take_categories(values, values.codes)
    if isinstance(values, pa.DictionaryArray):
        return values.dictionary_decode()
    if not isinstance(values, np.ndarray):
        return values
    if values.dtype != object:
        return pa.array(values)
    try:
        return _as_text(values)
    except (pa.ArrowException, UnicodeError):
        is_integer = pd.api.types.infer_dtype(values, skipna=True) in ("integer", "integer-na")
    try:
        return pa.array(values, pa.int64(), from_pandas=True) if is_integer else values
    except (pa.ArrowException, OverflowError):
        return values


def _as_text(objects: Array) -> pa.Array:
    """Arrow decides what counts as text or as missing, and raises for the rest."""
    convert = partial(pa.array, type=TEXT, from_pandas=True)
    if _is_for_the_kernel(len(objects)):
        from aliaskit.data.strings import copy_strings

        convert(objects[:1000])
        text, others = copy_strings(objects)
        if convert(objects[others]).null_count == len(others):
            return text
    return convert(objects)


def factorize(column: Any) -> tuple[Any, Array]:
    """The distinct values of a plain column, and each row's position among them.

    Objects of mixed types are returned as they are, so those values can repeat.
    """
    if isinstance(column, pd.Categorical):
        used, codes = _factorize_integers(column.codes)
        return _take_categories(column, used), codes
    if isinstance(column, pa.DictionaryArray):
        used, codes = factorize(column.indices if column.null_count else column.indices.to_numpy())
        values, merged = factorize(plain(column.dictionary.take(used)))  # A dictionary may repeat a value.
        return values, codes if len(values) == len(used) else gather(merged, codes)
    if isinstance(column, np.ndarray) and column.dtype != object:
        used, codes = _factorize_integers(column)
        return pa.array(used), codes
    if isinstance(column, np.ndarray) and repeats_objects(column):
        _, codes = _factorize_arrow(pa.array(addresses(column)))
        values, merged = factorize(typed(column[example_rows(codes)]))
        return values, gather(merged, codes)
    column = typed(column)
    return (column, np.arange(len(column))) if isinstance(column, np.ndarray) else _factorize_arrow(column)


def count_values(column: Any) -> tuple[Any, Array]:
    """The same values as `factorize` gives, and how many rows hold each."""
    if not (isinstance(column, pa.Array) and column.type == TEXT):
        values, codes = factorize(column)
        return values, count_codes(codes, len(values))
    shares = in_threads(lambda rows: _count_share(column, rows), _shares_to_merge(column))
    if len(shares) == 1:
        return shares[0]
    return add_up(pa.concat_arrays([values for values, _ in shares]), np.concatenate([count for _, count in shares]))


def _count_share(text: pa.Array, rows: slice) -> tuple[pa.Array, Array]:
    if _is_for_the_kernel(len(text)):
        from aliaskit.data.numbering import number_keys

        numbered = number_keys(text[rows])
        return text[rows].take(numbered.first), numbered.counts.astype(np.int64)
    found = pc.value_counts(text[rows])
    return found.field("values"), found.field("counts").to_numpy()


def count_codes(codes: Array, n_levels: int) -> Array:
    """`np.bincount` on all cores, in runs short enough to stay in cache."""

    def count(rows: slice) -> Array:
        total = np.zeros(n_levels, np.int64)
        for run in blocks(rows.stop - rows.start, max(2**16, 8 * n_levels)):
            total += np.bincount(codes[rows][run], minlength=n_levels)
        return total

    return reduce(np.add, in_threads(count, _shares(len(codes))))


def _is_for_the_kernel(n_rows: int) -> bool:
    return is_worth_a_kernel(n_rows, _LEAST_FOR_KERNEL) and n_rows < 2**31


def merge_equal(values: pa.Array, share_of: int = 0) -> tuple[pa.Array, Array]:
    """The distinct values and each value's position among them, in one pass. The missing value counts as one.

    `share_of` is the length of the whole column, if `values` is one thread's part of it.
    """
    is_bytes = values.type == TEXT or pa.types.is_integer(values.type) or pa.types.is_fixed_size_binary(values.type)
    if is_bytes and _is_for_the_kernel(share_of or len(values)):
        from aliaskit.data.numbering import number_keys

        numbered = number_keys(values)
        return values.take(numbered.first), numbered.codes
    encoded = pc.dictionary_encode(values, null_encoding="encode")
    return encoded.dictionary, encoded.indices.to_numpy()


def add_up(values: pa.Array, count: Array) -> tuple[pa.Array, Array]:
    """The distinct values, each with the total of its counts."""
    values, codes = merge_equal(values)
    return values, np.bincount(codes, count).astype(np.int64)


def example_rows(codes: Array) -> Array:
    """A row that holds each code."""
    rows = np.empty(int(codes.max()) + 1, np.intp)
    rows[codes] = np.arange(len(codes))
    return rows


def gather(table: Array, codes: Array, out: Array | None = None) -> Array:
    """`table[codes]` on all cores."""
    found = np.empty(len(codes), table.dtype) if out is None else out
    in_threads(lambda rows: table.take(codes[rows], out=found[rows], mode="clip"), blocks(len(codes), 2**17))
    return found


def _shares(n_rows: int) -> list[slice]:
    """The rows of each thread."""
    n_shares = max(min(n_threads(), n_rows // LEAST_SHARE), 1)
    return blocks(n_rows, math.ceil(n_rows / n_shares)) or [slice(0, 0)]


def _shares_to_merge(column: pa.Array) -> list[slice]:
    """One share if values rarely repeat, since merging the threads' results would then redo all their work."""
    shares = _shares(len(column))
    n_sampled = 16 * math.isqrt(len(column))
    # Among k equally likely values, s rows hold about s^2 / 2k repeats: 512 when there are 4 rows a value.
    if len(shares) > 1 and n_sampled - len(pc.unique(column[:n_sampled])) < 512:
        return [slice(0, len(column))]
    return shares


def _factorize_arrow(column: pa.Array) -> tuple[pa.Array, Array]:
    """Each thread numbers its own rows, and their values are then merged."""
    shares = _shares_to_merge(column)
    parts = in_threads(lambda rows: merge_equal(column[rows], len(column)), shares)
    if len(parts) == 1:
        return parts[0]
    values, position = merge_equal(pa.concat_arrays([values for values, _ in parts]))
    starts = np.cumsum([len(values) for values, _ in parts])
    codes = np.empty(len(column), np.int32)
    codes[shares[0]] = parts[0][1]  # Values are in the order of their first rows, so these codes stand.
    for start, (_, local), rows in zip(starts, parts[1:], shares[1:], strict=False):
        gather(position[start:], local, codes[rows])
    return values, codes


def _factorize_integers(column: Array) -> tuple[Array, Array]:
    """Integers in a narrow range index an array directly, and need no hash table."""
    low, high = int(column.min()), int(column.max())
    if high - low > 4 * len(column) or high >= 2**63:
        values, codes = _factorize_arrow(pa.array(column))
        return values.to_numpy(), codes
    shifted = np.subtract(column, low, dtype=np.intp, casting="unsafe")
    is_used = np.zeros(high - low + 1, bool)
    is_used[shifted] = True
    position = np.cumsum(is_used, dtype=np.int32) - 1
    return (np.flatnonzero(is_used) + low).astype(column.dtype), gather(position, shifted)


def _take_categories(column: pd.Categorical, positions: Array) -> Any:
    is_missing = positions < 0
    if is_missing.all():
        return pa.nulls(len(positions), TEXT)
    categories = plain(column.categories)
    if isinstance(categories, np.ndarray) and categories.dtype == object:
        return typed(np.append(categories, np.array(None))[positions])
    return typed(categories).take(pa.array(positions, mask=is_missing))


def repeats_objects(column: Array) -> bool:
    """Whether rows mostly point at shared objects, so that each object need be read only once."""
    if len(column) < LARGE:
        return False
    sample = np.sort(addresses(column[: max(len(column) // 16, LARGE // 2)]))
    return bool(np.count_nonzero(sample[1:] != sample[:-1]) < 0.7 * len(sample))
