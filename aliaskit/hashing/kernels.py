"""MurmurHash3 (x86, 32 bits) over Arrow buffers and over generated keys.

Everything that calls the mixing steps lives here, because numba's cache does not notice an edit to a
callee in another file. Each step is cast back to 32 bits, since numba widens integer arithmetic.
"""

import numpy as np
from numpy import uint32, uint64

from aliaskit.base.compiling import kernel
from aliaskit.base.numba_internals import uint32_at, uint64_at
from aliaskit.base.types import Array, Word

_TILE = 256


@kernel
def _scramble(word: Word) -> Word:
    word = uint32(word * uint32(0xCC9E2D51))
    rotated = uint32(uint32(word << uint32(15)) | uint32(word >> uint32(17)))
    return uint32(rotated * uint32(0x1B873593))


@kernel
def _absorb(state: Word, word: Word) -> Word:
    state = uint32(state ^ _scramble(word))
    rotated = uint32(uint32(state << uint32(13)) | uint32(state >> uint32(19)))
    return uint32(rotated * uint32(5) + uint32(0xE6546B64))


@kernel
def _avalanche(state: Word) -> Word:
    state = uint32(uint32(state ^ (state >> uint32(16))) * uint32(0x85EBCA6B))
    state = uint32(uint32(state ^ (state >> uint32(13))) * uint32(0xC2B2AE35))
    return uint32(state ^ (state >> uint32(16)))


def hash_keys(data: Array, offsets: Array, prefix: bytes, seeds: Array) -> Array:
    """Seeds by keys: the hash of `prefix` and each key joined.

    The prefix's whole words are hashed once. Its last few bytes are held, to start each key's first word. Arrays are
    made here, since a kernel that makes them takes far longer to compile.
    """
    n_opened = len(prefix) // 4 * 4
    opening_words = np.frombuffer(prefix, "<u4", n_opened // 4)
    held = int.from_bytes(prefix[n_opened:], "little")
    words = np.empty((16, _TILE), np.uint64)
    tails, lengths = np.empty((2, _TILE), np.uint32)
    out = np.empty((len(seeds), len(offsets) - 1), np.uint32)
    _hash_keys(data, offsets, opening_words, held, len(prefix), seeds.astype(np.uint32), words, tails, lengths, out)
    return out


@kernel
def _hash_keys(
    data: Array,
    offsets: Array,
    opening_words: Array,
    held: int,
    n_prefix: int,
    openings: Array,
    words: Array,
    tails: Array,
    lengths: Array,
    out: Array,
) -> None:
    """`openings` come as the seeds. `words`, `tails` and `lengths` are room for a tile of keys."""
    n_held = n_prefix % 4
    for row in range(len(openings)):
        for at in range(len(opening_words)):
            openings[row] = _absorb(openings[row], opening_words[at])

    for first in range(0, out.shape[1], _TILE):
        starts = offsets[first : first + _TILE + 1]
        n_keys = len(starts) - 1
        longest = 0
        for key in range(n_keys):
            lengths[key] = starts[key + 1] - starts[key] + n_held
            longest = max(longest, lengths[key])
        n_pairs = (longest // 4 + 1) // 2
        is_in_buffer = starts[0] >= n_held and starts[n_keys] + 8 * n_pairs + 4 <= len(data)
        is_even = n_pairs <= len(words) and n_keys * longest <= 3 * (starts[n_keys] - starts[0]) + 16 * n_keys
        if is_in_buffer and is_even:
            _load_tile(data, starts, n_held, uint32(held), lengths, words[:n_pairs], tails)
        for row in range(len(openings)):
            found = out[row, first : first + n_keys]
            if is_in_buffer and is_even:
                _hash_tile(words[:n_pairs], tails, lengths, openings[row], n_prefix - n_held, found)
            else:
                _hash_one_by_one(data, starts, uint64(held), n_prefix, openings[row], found)


@kernel
def _load_tile(data: Array, starts: Array, n_held: int, held: Word, lengths: Array, words: Array, tails: Array) -> None:
    """Each key's words, two at a time, and its last bytes. What lies past a key's end is loaded too, and not used."""
    n_keys = len(starts) - 1
    not_held = uint64(0) - (uint64(1) << uint64(8 * n_held))
    for pair in range(len(words)):
        loaded = words[pair]
        for key in range(n_keys):
            loaded[key] = uint64_at(data, starts[key] + (8 * pair - n_held))
    for key in range(n_keys if len(words) else 0):
        words[0, key] = words[0, key] & not_held | held
    for key in range(n_keys):
        tails[key] = uint32_at(data, starts[key + 1] - (lengths[key] & 3))
    for key in range(n_keys):
        tail = uint32(tails[key] & uint32(not_held) | held) if lengths[key] < 4 else tails[key]
        tails[key] = tail & uint32(
            uint32(uint32(1) << uint32(uint32(lengths[key] & uint32(3)) * uint32(8))) - uint32(1)
        )


@kernel
def _hash_tile(words: Array, tails: Array, lengths: Array, opening: Word, n_opened: int, out: Array) -> None:
    """Every key takes every step, and keeps those within its length. So lengths cost no mispredicted branches."""
    for key in range(len(out)):
        out[key] = opening
    for pair in range(len(words)):
        loaded, first_end, second_end = words[pair], uint32(8 * pair + 4), uint32(8 * pair + 8)
        for key in range(len(out)):
            first = _absorb(out[key], uint32(loaded[key]))
            second = _absorb(first, uint32(loaded[key] >> uint64(32)))
            state = first if lengths[key] >= first_end else out[key]
            out[key] = second if lengths[key] >= second_end else state
    for key in range(len(out)):
        out[key] = _avalanche(uint32(out[key] ^ _scramble(tails[key]) ^ uint32(lengths[key] + uint32(n_opened))))


@kernel
def _hash_one_by_one(data: Array, starts: Array, held: Word, n_prefix: int, opening: Word, out: Array) -> None:
    for key in range(len(out)):
        at, end = starts[key], starts[key + 1]
        state, pending, n_pending = uint32(opening), held, n_prefix % 4
        while at < end:
            n_bytes = 4 if at + 4 <= end else 1
            pending |= (uint64(uint32_at(data, at)) if n_bytes == 4 else uint64(data[at])) << uint64(8 * n_pending)
            at += n_bytes
            n_pending += n_bytes
            if n_pending >= 4:
                state = _absorb(state, uint32(pending))
                pending >>= uint64(32)
                n_pending -= 4
        out[key] = _avalanche(uint32(state ^ _scramble(uint32(pending)) ^ uint32(end - starts[key] + n_prefix)))


@kernel
def absorb_words(words: Array, state: Array) -> None:
    """Eight more bytes of each key."""
    for key in range(len(state)):
        state[key] = _absorb(_absorb(state[key], uint32(words[key])), uint32(words[key] >> uint64(32)))


@kernel
def finish_words(length: int, state: Array) -> None:
    for key in range(len(state)):
        state[key] = _avalanche(uint32(state[key] ^ uint32(length)))


@kernel
def _shuffle(first: int, salts: Array, key_length: int, out: Array) -> None:
    """A salted permutation of the keys' numbers. Their first five characters spell it, so keys are distinct."""
    bits = 6 * min(key_length, 5)
    mask, half = uint32((1 << bits) - 1), uint32(bits // 2)
    for key in range(len(out)):
        out[key] = uint32(first + key)
    for step in range(4):
        salt = salts[step]
        for key in range(len(out)):
            mixed = uint32(uint32(uint32(out[key] + salt) * uint32(0x9E3779B5)) & mask)
            out[key] = mixed ^ (mixed >> half)


@kernel
def _spell(shuffled: Array, salts: Array, word: int, key_length: int, out: Array) -> None:
    """Four characters of each key, from the 64 that start at '0' in ASCII."""
    salt = salts[4 + word]
    kept = uint32((1 << 8 * min(key_length - 4 * word, 4)) - 1)
    random_bits = uint32(0 if word == 0 else 0x3F3F3F00 if word == 1 else 0x3F3F3F3F)
    numbered_bits = uint32(uint32(0x3F3F3F3F) ^ random_bits)
    skipped = uint32(24 * min(word, 1))
    for key in range(len(out)):
        number = uint32(shuffled[key] >> skipped)
        spread = uint32((number & uint32(0xFFF)) | ((number << uint32(4)) & uint32(0xFFF0000)))
        spread = uint32((spread & uint32(0x3F003F)) | ((spread << uint32(2)) & uint32(0x3F003F00)))
        letters = uint32((spread & numbered_bits) | (_avalanche(uint32(shuffled[key] ^ salt)) & random_bits))
        out[key] = uint32(letters + uint32(0x30303030)) & kept


@kernel
def random_keys(salts: Array, key_length: int, out: Array) -> None:
    """Fill `out`, words by keys, with the keys that `hash_random_keys` hashes."""
    shuffled = np.empty(out.shape[1], uint32)
    _shuffle(0, salts, key_length, shuffled)
    for word in range(out.shape[0]):
        _spell(shuffled, salts, word, key_length, out[word])


@kernel
def hash_random_keys(salts: Array, key_length: int, seed: int, out: Array) -> None:
    """Fill `out`, repeats by keys, with their hashes. A word of many keys at a time vectorises."""
    shuffled, letters = np.empty(1024, uint32), np.empty(1024, uint32)
    for repeat in range(out.shape[0]):
        for first in range(0, out.shape[1], 1024):
            state = out[repeat, first : first + 1024]
            state[:] = seed
            _shuffle(first, salts[repeat], key_length, shuffled)
            for word in range((key_length + 3) // 4):
                _spell(shuffled, salts[repeat], word, key_length, letters)
                if 4 * word + 4 <= key_length:
                    for key in range(len(state)):
                        state[key] = _absorb(state[key], letters[key])
                else:
                    for key in range(len(state)):
                        state[key] ^= _scramble(letters[key])
            for key in range(len(state)):
                state[key] = _avalanche(uint32(state[key] ^ uint32(key_length)))
