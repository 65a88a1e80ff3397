"""Putting each row's entries in column order, and adding up those in one column.

An entry is packed as twice its column, plus 1 if its sign is negative. Column -1, for no entry, then sorts last.
"""

from functools import cache

import numpy as np
from numpy import uint32, uint64

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array

_TILE = 128  # The rows that are sorted side by side, few enough to stay in the fastest cache.
_NO_COLUMN = 2**31 - 1


def tiles(n_parts: int, n_rows: int) -> Array:
    """Room for packed entries, as tiles by parts by rows."""
    return np.empty((-(-n_rows // _TILE), n_parts, _TILE), np.uint32)


@kernel
def pack(column: Array, sign: Array, part: int, out: Array) -> None:
    for tile in range(len(out)):
        columns, signs, packed = column[tile * _TILE :][:_TILE], sign[tile * _TILE :], out[tile, part]
        for row in range(len(columns)):
            packed[row] = uint32(columns[row]) << uint32(1) | uint32(signs[row] < 0)


@kernel
def pack_lists(column: Array, sign: Array, ends: Array, first_slot: int, end_slot: int, out: Array) -> None:
    """Each row's entries go in its slots in turn, and the slots that are left over get no entry."""
    for tile in range(len(out)):
        out[tile, first_slot:end_slot] = 2**32 - 1
    # Marking where each row starts spares a mispredicted branch at the end of each.
    row_start = np.full(len(column) + 1, -1, np.int32)
    for row in range(len(ends) - 1):
        row_start[ends[row] - ends[0]] = (row // _TILE * out.shape[1] + first_slot) * _TILE + row % _TILE
    flat, place = out.ravel(), 0
    for entry in range(len(column)):
        place += _TILE + (row_start[entry] - place - _TILE) * (row_start[entry] >= 0)
        flat[uint64(place)] = uint32(column[entry]) << uint32(1) | uint32(sign[entry] < 0)


@cache
def _network(size: int) -> Array:
    """The pairs that Batcher's merge exchange sort compares (Knuth, The Art of Computer Programming, 5.2.2 M)."""
    pairs = []
    top = 1 << max((size - 1).bit_length() - 1, 0)
    stride = top
    while stride:
        span, offset, gap = top, 0, stride
        while True:
            pairs += [(at, at + gap) for at in range(size - gap) if at & stride == offset]
            if span == stride:
                break
            gap, offset, span = span - stride, stride, span // 2
        stride //= 2
    return np.array(pairs, np.uint32).reshape(-1, 2)


def merged(packed: Array, n_rows: int) -> tuple[Array, Array, Array]:
    """From `tiles`: each row's distinct columns in order, the sums of their signs, and where the rows end."""
    columns, sums = np.empty((2, packed.size + 1), np.int32)
    ends = np.empty(n_rows, np.int32)
    _sort_and_merge(packed, _network(packed.shape[1]), columns, sums, ends)
    return columns[: ends[-1]], sums[: ends[-1]], ends


@kernel
def _sort_and_merge(packed: Array, network: Array, columns: Array, sums: Array, ends: Array) -> None:
    """A network makes the same comparisons in every row, so it sorts a whole tile at once with no branches."""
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
            last, total = uint32(_NO_COLUMN), 0
            for part in range(len(tile)):
                column = uint32(tile[part, row] >> uint32(1))
                if column != last:
                    end += uint64(total != 0)
                    last, total = column, 0
                total += (1 - 2 * np.int64(tile[part, row] & 1)) * (column != _NO_COLUMN)
                columns[end] = column
                sums[end] = total
            end += uint64(total != 0)
            ends[at * _TILE + row] = end
