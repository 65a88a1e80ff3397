"""Find where 64-bit keys stand in an array of distinct ones, as `pandas.Index.get_indexer` does.

Measuring a loss looks up every entry of every row. This hash table (open addressing, linear probing) does that about
twice as fast as pandas' own, and lets other threads run meanwhile.
"""

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.numba_internals import prefetch
from aliaskit.base.types import Array

_CACHED_KEYS = 2**15  # A larger table leaves the cache, so a slot and then its key are asked for some keys ahead.
_AHEAD = 16


class KeyIndex:
    """`keys` are integers, all of one type, and fewer than 2^31."""

    def __init__(self, keys: Array) -> None:
        self._keys = keys.astype(np.uint64, copy=False)
        self._slots = np.full(2 ** (2 * len(keys) + 1024).bit_length(), -1, np.int32)
        self.is_unique = _insert(self._keys, self._slots) == len(keys)

    def find(self, wanted: Array) -> Array:
        """Each key's position, or -1 if it is not there."""
        found = np.empty(len(wanted), np.int32)
        _look_up(self._keys, self._slots, np.require(wanted, np.uint64, ["C", "W"]), found)
        return found


@kernel
def _home(key: np.uint64, slots: Array) -> np.uint64:
    mixed = key * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
    return mixed >> np.uint64(32) & np.uint64(len(slots) - 1)


@kernel
def _slot_of(key: np.uint64, keys: Array, slots: Array) -> np.uint64:
    """The slot that holds the key's position, or the empty one where it belongs."""
    slot = _home(key, slots)
    while slots[slot] >= 0 and keys[np.uint32(slots[slot])] != key:
        slot = (slot + np.uint64(1)) & np.uint64(len(slots) - 1)
    return slot


@kernel
def _insert(keys: Array, slots: Array) -> int:
    n_distinct = 0
    for position in range(len(keys)):
        slot = _slot_of(keys[position], keys, slots)
        n_distinct += slots[slot] < 0
        slots[slot] = position
    return n_distinct


@kernel
def _look_up(keys: Array, slots: Array, wanted: Array, found: Array) -> None:
    for at in range(len(wanted)):
        if len(keys) > _CACHED_KEYS and at + 2 * _AHEAD < len(wanted):
            prefetch(slots, _home(wanted[at + 2 * _AHEAD], slots))
            prefetch(keys, slots[_home(wanted[at + _AHEAD], slots)])
        found[at] = slots[_slot_of(wanted[at], keys, slots)]
