"""Sort each row's entries by column and add up those in one column, as a CSR matrix needs, faster than SciPy does.

An entry is packed in one word: its column above, and below that a tag, which is its position in a table of values.
Where all values are 1 or -1 the tag takes one bit and the word 32, so that twice as many are compared at once.
Column -1, for no entry, sorts last.
"""

from functools import cache

import numpy as np
from numpy import uint64

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array

SIGNS = np.array([1, -1], np.int32)
_TILE = 128  # The rows that are sorted side by side, few enough to stay in the fastest cache.
_NO_COLUMN = 2**31 - 1


def tiles(n_slots: int, n_rows: int, has_values: bool) -> Array:
    """Room for packed entries, as tiles by slots by rows."""
    return np.empty((-(-n_rows // _TILE), n_slots, _TILE), np.uint64 if has_values else np.uint32)


@kernel
def pack(column: Array, tag: Array, slot: int, out: Array) -> None:
    tag_bits = uint64(8 * out.itemsize - 31)
    for tile in range(len(out)):
        columns, tags, packed = column[tile * _TILE :][:_TILE], tag[tile * _TILE :], out[tile, slot]
        for row in range(len(columns)):
            packed[row] = uint64(columns[row]) << tag_bits | uint64(tags[row])


@kernel
def pack_lists(column: Array, tag: Array, ends: Array, first_slot: int, end_slot: int, out: Array) -> None:
    """Each row's entries go in its slots in turn, and the slots that are left over get no entry."""
    tag_bits = uint64(8 * out.itemsize - 31)
    for tile in range(len(out)):
        out[tile, first_slot:end_slot] = uint64(_NO_COLUMN) << tag_bits
    # Marking where each row starts spares a mispredicted branch at the end of each.
    row_start = np.full(len(column) + 1, -1, np.int32)
    for row in range(len(ends) - 1):
        row_start[ends[row] - ends[0]] = (row // _TILE * out.shape[1] + first_slot) * _TILE + row % _TILE
    flat, place = out.ravel(), 0
    for entry in range(len(column)):
        place += _TILE + (row_start[entry] - place - _TILE) * (row_start[entry] >= 0)
        flat[uint64(place)] = uint64(column[entry]) << tag_bits | uint64(tag[entry])


@cache
def _network(size: int) -> Array:
    """The pairs that Batcher's merge exchange sort compares (Knuth, The Art of Computer Programming, 5.2.2 M)."""
    pairs = []
    top = 1 << max((size - 1).bit_length() - 1, 0)
    stride = top
    while stride:
        span, offset, distance = top, 0, stride
        while True:
            pairs += [(at, at + distance) for at in range(size - distance) if at & stride == offset]
            if span == stride:
                break
            distance, offset, span = span - stride, stride, span // 2
        stride //= 2
    return np.array(pairs, np.uint32).reshape(-1, 2)


def merged(packed: Array, values: Array, n_rows: int) -> tuple[Array, Array, Array]:
    """From `tiles`: each row's distinct columns in order, the sums of their values, and where the rows end."""
    columns = np.empty(packed.size + 1, np.int32)
    sums = np.empty(packed.size + 1, values.dtype)
    ends = np.empty(n_rows, np.int32)
    _sort_and_merge(packed, _network(packed.shape[1]), values, columns, sums, ends)
    return columns[: ends[-1]], sums[: ends[-1]], ends


@kernel
def _sort_and_merge(packed: Array, network: Array, values: Array, columns: Array, sums: Array, ends: Array) -> None:
    """A network makes the same comparisons in every row, so it sorts a whole tile at once with no branches."""
    tag_bits = uint64(8 * packed.itemsize - 31)
    tag_mask = (uint64(1) << tag_bits) - uint64(1)
    end = uint64(0)
    for at in range(len(packed)):
        tile = packed[at]
        for pair in range(len(network)):
            first, second = tile[network[pair, 0]], tile[network[pair, 1]]
            for row in range(_TILE):
                low, high = min(first[row], second[row]), max(first[row], second[row])
                first[row] = low
                second[row] = high
        for row in range(min(_TILE, len(ends) - at * _TILE)):
            last, total = uint64(_NO_COLUMN), 0
            for slot in range(len(tile)):
                column = uint64(tile[slot, row]) >> tag_bits
                if column != last:
                    end += uint64(total != 0)
                    last, total = column, 0
                total += values[uint64(tile[slot, row]) & tag_mask] * (column != uint64(_NO_COLUMN))
                columns[end] = column
                sums[end] = total
            end += uint64(total != 0)
            ends[at * _TILE + row] = end
