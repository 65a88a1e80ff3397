"""Count collisions in thousands of hashed tables quickly, for the simulator and for the search over seeds.

These kernels give the counts that the measures of aliasing are made of: the columns in use, and the levels that share
one. Where only levels are counted, a table is a bit set. For each sign and each 64 columns it has one word for "holds a
level" and one for "holds several".
"""

import numpy as np
from numpy import uint32, uint64

from aliaskit.base.compiling import kernel
from aliaskit.base.numba_internals import count_bits
from aliaskit.base.types import Array, Word


@kernel
def _fill(hashes: Array, width: int, table: Array) -> None:
    table[: 4 * ((width + 63) // 64)] = 0
    for at in range(len(hashes)):
        column = _column(hashes[at], width)
        word = (column >> uint64(6)) * uint64(4) + uint64(hashes[at] >> uint32(31)) * uint64(2)
        bit, held = uint64(1) << (column & uint64(63)), table[word]
        table[word + uint64(1)] |= held & bit
        table[word] = held | bit


@kernel
def _halve(width: int, table: Array) -> None:
    """Column c of half the width is columns c and c + width / 2 together."""
    half = 4 * (width // 128)
    for word in range(0, half, 2):
        table[word + 1] |= table[half + word + 1] | (table[word] & table[half + word])
        table[word] |= table[half + word]


@kernel
def count_occupancy(hashes: Array, widths: Array, out: Array) -> None:
    """Fill `out`, repeats by widths, with the columns used, the levels alone in a column, and those alone
    in a column and sign. `widths` ascend. Columns and signs follow scikit-learn's rule."""
    table = np.empty(4 * ((widths[-1] + 63) // 64), uint64)
    for repeat in range(len(hashes)):
        filled = 0
        for at in range(len(widths) - 1, -1, -1):
            width = widths[at]
            while filled > width and filled % 128 == 0:
                _halve(filled, table)
                filled //= 2
            if filled != width:
                _fill(hashes[repeat], width, table)
                filled = width
            used = alone = alone_with_sign = 0
            for word in range(0, 4 * ((width + 63) // 64), 4):
                plus, pluses, minus, minuses = table[word], table[word + 1], table[word + 2], table[word + 3]
                used += count_bits(plus | minus)
                alone += count_bits((plus ^ minus) & ~(pluses | minuses))
                alone_with_sign += count_bits(plus ^ pluses) + count_bits(minus ^ minuses)
            out[repeat, at, 0], out[repeat, at, 1], out[repeat, at, 2] = used, alone, alone_with_sign


@kernel
def weigh_sharing(columns: Array, width: int, weight: Array, starts: Array) -> Array:
    """The weight aliased and the weight lost, for each row of `columns` and each run of levels.

    A level with column -1 is alone. Memory follows the levels: a wide table is folded, with probing.
    """
    size = 1
    while size < min(width, 8 * len(weight)):
        size *= 2
    owner, total = np.full(size, -1, np.int32), np.zeros(size)
    is_shared, slots = np.zeros(size, np.uint8), np.zeros(len(weight), uint32)
    found = np.zeros((2, len(columns), len(starts) - 1))
    for row in range(len(columns)):
        for level in range(len(weight)):
            column = columns[row, level]
            if column < 0:
                continue
            slot = uint32(column & (size - 1))
            while (owner[slot] != column) & (owner[slot] >= 0):
                slot = uint32((slot + 1 + 2 * (column // size)) & (size - 1))
            is_shared[slot] = owner[slot] >= 0
            owner[slot], slots[level] = column, slot
            total[slot] += weight[level]
        for run in range(len(starts) - 1):
            aliased = lost = 0.0
            for level in range(starts[run], starts[run + 1]):
                if columns[row, level] >= 0:
                    aliased += weight[level] * is_shared[slots[level]]
                    lost += weight[level] * (1 - weight[level] / total[slots[level]])
            found[0, row, run], found[1, row, run] = aliased, lost
        for slot in slots:
            owner[slot], total[slot] = -1, 0.0
    return found


@kernel
def _mixed(word: Word) -> Word:
    word = (word ^ (word >> uint64(31))) * uint64(0xBF58476D1CE4E5B9)
    return (word ^ (word >> uint64(29))) * uint64(0x94D049BB133111EB)


@kernel
def _column(hashed: Word, width: int) -> Word:
    size = uint32(abs(np.int64(np.int32(hashed))))
    return uint64(size & uint32(width - 1)) if width & (width - 1) == 0 else uint64(size % uint32(width))


@kernel
def _twins(hashes: Array, levels: Array, width: int, signed: bool) -> Array:
    """Those of `levels` that have the same columns as another of them, and with `signed` the same signs."""
    size = 2
    while size < 2 * len(levels):
        size *= 2
    owner = np.empty(size, uint64)
    count = np.zeros(size, np.uint8)
    slots = np.empty(len(levels), uint64)
    for at, level in enumerate(levels):
        digest = uint64(0)  # A sum, so that the order of a level's columns does not matter.
        for hashed in hashes[level]:
            digest += _mixed(uint64(2) * _column(hashed, width) + uint64(1) + uint64(signed * (hashed >> uint32(31))))
        slot = (digest >> uint64(24)) & uint64(size - 1)
        while count[slot] and owner[slot] != digest:
            slot = (slot + uint64(1)) & uint64(size - 1)
        owner[slot] = digest
        count[slot] = min(count[slot] + 1, 2)
        slots[at] = slot
    return levels[count[slots] > 1]


@kernel
def _fill_several(hashes: Array, width: int, held: Array, shared: Array) -> int:
    """Mark the columns that hold a level and those that hold several. Returns the number of the latter."""
    columns = np.empty(hashes.shape[1], uint64)
    n_shared = 0
    for level in range(len(hashes)):
        for which in range(len(columns)):
            column = columns[which] = _column(hashes[level, which], width)
            is_new = True
            for earlier in range(which):
                is_new &= columns[earlier] != column
            word, bit = column >> uint64(6), uint64(is_new) << (column & uint64(63))
            n_shared += (held[word] & ~shared[word] & bit) != 0
            shared[word] |= held[word] & bit
            held[word] |= bit
        if n_shared == width:  # A crowded table cannot change any more.
            break
    return n_shared


@kernel
def count_several(hashes: Array, widths: Array, weight: Array, out: Array) -> None:
    """For levels with several hashes each (levels by hashes), fill a row of `out` for each of the ascending `widths`.

    It holds the columns used and shared, the levels aliased and their weight, and the levels that are identical
    without signs and with them. Twins at one width are twins at any width that divides it, so few need be tried.
    """
    twins = np.arange(len(hashes))
    for at, width in enumerate(widths):
        held, shared = np.zeros((width + 63) // 64, uint64), np.zeros((width + 63) // 64, uint64)
        n_shared = _fill_several(hashes, width, held, shared)
        n_aliased, weight_aliased = 0, 0.0
        for level in range(len(hashes)):
            is_aliased = uint64(1)
            for which in range(hashes.shape[1] if n_shared < width else 0):
                column = _column(hashes[level, which], width)
                is_aliased &= shared[column >> uint64(6)] >> (column & uint64(63))
            n_aliased += int(is_aliased)
            weight_aliased += weight[level] * is_aliased
        n_used = 0
        for word in held:
            n_used += count_bits(word)
        twins = _twins(
            hashes, twins if at == 0 or width % widths[at - 1] == 0 else np.arange(len(hashes)), width, False
        )
        out[at, 0], out[at, 1], out[at, 2], out[at, 3] = n_used, n_shared, n_aliased, weight_aliased
        out[at, 4], out[at, 5] = len(twins), len(_twins(hashes, twins, width, True))
