"""Numbering the distinct byte strings of a long column.

A general hash table waits for memory at every row once it outgrows the cache. This one asks for the slots of a batch
of rows before it reads any, and packs a key of up to 31 bytes into four words, so that keys of mixed lengths take one
path and cost no mispredicted branches.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy import uint64

from aliaskit.base.compiling import kernel, key_buffers
from aliaskit.base.numba_internals import prefetch, uint64_at
from aliaskit.base.types import Array, Word

_BATCH = 256
_CACHED_KEYS = 2**14  # About as many as stay in a core's cache.
_MOST_PACKED = 31
# A packed key is its bytes, and then its length in the last byte. A longer one has a digest in `a`, its last bytes
# in `b`, where it starts in `c`, and its length in `d`. These bits of `d` mark it, and the missing value.
_KEY = np.dtype([("a", "u8"), ("b", "u8"), ("c", "u8"), ("d", "u8")])
_MISSING = 32 << 56
_LONG = 33 << 56
_KEPT = (np.tri(32, 32, -1, np.uint8) * np.uint8(255)).view(_KEY).ravel()  # For each length, a mask of its bytes.


class Numbered(NamedTuple):
    """Distinct values are numbered in the order of their first rows."""

    codes: Array  # For each row, its value's number.
    first: Array  # For each value, its first row.
    counts: Array  # For each value, how many rows hold it.


def number_keys(values: pa.Array) -> Numbered:
    """`values` is large text or of a fixed width, and has fewer than 2^31 rows. The missing value counts as one."""
    n_rows = len(values)
    data, offsets = key_buffers(values)
    width = 0 if len(offsets) else values.type.byte_width
    is_missing = np.asarray(values.is_null()) if values.null_count else np.empty(0, bool)
    # Only the pages that get written take up memory.
    found = Numbered(*(np.empty(n_rows, np.int32) for _ in Numbered._fields))
    keys = np.empty(n_rows, _KEY)
    room = np.empty(_BATCH + 1, np.int64), np.empty(_BATCH, _KEY), np.empty(_BATCH, np.uint64)
    row = n_keys = 0
    size = 2**17
    while row < n_rows:  # A table that is a quarter full gives way to a larger one, unless every row would fit.
        slots = np.full(size, -1, np.int32)
        most = n_rows if size >= 2 * n_rows else size // 4
        row, n_keys = _number(data, offsets, width, is_missing, slots, keys, *found, *room, row, n_keys, most)
        size *= 4 if size < n_rows else 2
    return Numbered(found.codes, found.first[:n_keys], found.counts[:n_keys])


@kernel
def _mix(word: Word) -> Word:
    word *= uint64(0x9E3779B97F4A7C15)
    return word ^ (word >> uint64(32))


@kernel
def _home(key: Any, mask: Word) -> Word:
    """The slot at which the search for a key starts."""
    third = key.c if key.d < uint64(_LONG) else uint64(0)
    mixed = _mix(_mix(key.a) ^ key.b) ^ _mix(third * uint64(3)) ^ key.d ^ (key.d >> uint64(32))
    return (mixed * uint64(0xD6E8FEB86659FD93) >> uint64(32)) & mask


@kernel
def _pack(data: Array, starts: Array, n_rows: Word, batch: Array) -> int:
    """Fill `batch` with the rows' keys, and return how many are long."""
    is_near_end = starts[n_rows] + 32 > len(data)  # Whole words would reach past the buffer.
    n_long = 0
    for at in range(n_rows):
        n_long += starts[at + uint64(1)] - starts[at] > _MOST_PACKED

    for at in range(uint64(0) if is_near_end or n_long == n_rows else n_rows):
        start = starts[at]
        length = uint64(starts[at + uint64(1)] - start) & uint64(31)
        kept = _KEPT[length]
        a = uint64_at(data, start) & kept.a
        b = uint64_at(data, start + 8) & kept.b
        c = uint64_at(data, start + 16) & kept.c
        d = uint64_at(data, start + 24) & kept.d
        key = batch[at]
        key.a, key.b, key.c, key.d = a, b, c, d | length << uint64(56)

    for at in range(n_rows if is_near_end or n_long else uint64(0)):
        start = starts[at]
        end = starts[at + uint64(1)]
        length = uint64(end - start)
        key = batch[at]
        a = b = c = d = uint64(0)
        if length > _MOST_PACKED:
            for byte in range(start, end - 8, 8):
                a = (a << uint64(23) | a >> uint64(41)) + _mix(uint64_at(data, byte))
            key.a, key.b, key.c, key.d = a, uint64_at(data, end - 8), uint64(start), uint64(_LONG) | length
        elif is_near_end:
            for byte in range(end - 1, start - 1, -1):
                d = d << uint64(8) | c >> uint64(56)
                c = c << uint64(8) | b >> uint64(56)
                b = b << uint64(8) | a >> uint64(56)
                a = a << uint64(8) | uint64(data[byte])
            key.a, key.b, key.c, key.d = a, b, c, d | length << uint64(56)
    return n_long


@kernel
def _number(
    data: Array,
    offsets: Array,
    width: int,
    is_missing: Array,
    slots: Array,
    keys: Array,
    codes: Array,
    first: Array,
    count: Array,
    starts: Array,
    batch: Array,
    homes: Array,
    done: int,
    n_keys: int,
    most: int,
) -> tuple[int, int]:
    """Go on from row `done` in an empty table, until the rows end or it holds over `most` keys.

    `starts`, `batch` and `homes` are room for a batch of rows.
    """
    mask = uint64(len(slots) - 1)
    one = uint64(1)
    for code in range(n_keys):
        slot = _home(keys[code], mask)
        while slots[slot] >= 0:
            slot = (slot + one) & mask
        slots[slot] = code

    while done < len(codes) and n_keys <= most:
        base = uint64(done)
        n_batch = uint64(min(_BATCH, len(codes) - done))
        for at in range(n_batch + one):
            starts[at] = np.int64(base + at) * width if width else offsets[base + at]
        n_long = _pack(data, starts, n_batch, batch)
        for at in range(n_batch if len(is_missing) else uint64(0)):
            if is_missing[base + at]:
                key = batch[at]
                key.a, key.b, key.c, key.d = uint64(0), uint64(0), uint64(0), uint64(_MISSING)
        for at in range(n_batch):
            homes[at] = _home(batch[at], mask)

        # Once the keys outgrow the cache, ask for each slot, for its key, and for its text if many are long.
        if n_keys > _CACHED_KEYS:
            for at in range(n_batch):
                prefetch(slots, homes[at])
            for at in range(n_batch):
                codes[base + at] = max(slots[homes[at]], 0)
                prefetch(keys, codes[base + at])
                prefetch(count, codes[base + at])
            for at in range(n_batch if n_long > _BATCH // 2 else uint64(0)):
                known = keys[uint64(codes[base + at])]
                start = np.int64(known.c) if known.d >= uint64(_LONG) else 0
                prefetch(data, start)
                prefetch(data, start + starts[at + one] - starts[at])

        # Probe until the key or an empty slot turns up.
        for at in range(n_batch):
            key = batch[at]
            slot = homes[at]
            while True:
                if slots[slot] < 0:
                    found = uint64(n_keys)
                    slots[slot] = found
                    keys[found] = key
                    first[found] = base + at
                    count[found] = 0
                    n_keys += 1
                    break
                found = uint64(slots[slot])
                known = keys[found]
                differences = (known.a ^ key.a) | (known.b ^ key.b) | (known.d ^ key.d)
                if key.d < uint64(_LONG):
                    if not differences | (known.c ^ key.c):
                        break
                elif not differences:
                    byte = uint64(0)
                    last = (key.d ^ uint64(_LONG)) - uint64(8)
                    while byte < last and uint64_at(data, key.c + byte) == uint64_at(data, known.c + byte):
                        byte += uint64(8)
                    if byte >= last:
                        break
                slot = (slot + one) & mask
            codes[base + at] = found
            count[found] += 1
        done = min(done + _BATCH, len(codes))
    return done, n_keys
