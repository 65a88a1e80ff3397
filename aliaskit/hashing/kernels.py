"""MurmurHash3 (x86, 32 bits) over Arrow buffers and over generated keys.

Everything that calls the mixing steps lives here, because numba's cache does not notice an edit to a
callee in another file. Each step is cast back to 32 bits, since numba widens integer arithmetic.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import uint32, uint64

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array, Word


def _unaligned_word(_context: Any, data: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(start, [arguments[1]]), ir.IntType(32).as_pointer())
        return builder.load(address, align=1)

    return types.uint32(data, at), emit


_word_at = intrinsic(_unaligned_word)


@kernel
def _rotate(word: Word, bits: int) -> Word:
    return uint32(uint32(word << uint32(bits)) | uint32(word >> uint32(32 - bits)))


@kernel
def _scramble(word: Word) -> Word:
    return uint32(_rotate(uint32(word * uint32(0xCC9E2D51)), 15) * uint32(0x1B873593))


@kernel
def _absorb(state: Word, word: Word) -> Word:
    return uint32(_rotate(uint32(state ^ _scramble(word)), 13) * uint32(5) + uint32(0xE6546B64))


@kernel
def _avalanche(state: Word) -> Word:
    state = uint32(uint32(state ^ (state >> uint32(16))) * uint32(0x85EBCA6B))
    state = uint32(uint32(state ^ (state >> uint32(13))) * uint32(0xC2B2AE35))
    return uint32(state ^ (state >> uint32(16)))


@kernel
def hash_keys(data: Array, offsets: Array, prefix: Array, seeds: Array, out: Array) -> None:
    """Fill `out[s, i]` with the hash of `prefix` and key `i` joined, under seed `s`."""
    n_held = len(prefix) % 4
    held_bits = uint64(8 * n_held)
    held = uint64(0)
    for at in range(n_held):
        held |= uint64(prefix[len(prefix) - n_held + at]) << uint64(8 * at)
    for row in range(len(seeds)):
        opening = uint32(seeds[row])
        for at in range(0, len(prefix) - 3, 4):
            opening = _absorb(opening, _word_at(prefix, at))
        found, end = out[row], offsets[0]
        for key in range(uint64(len(found))):
            at, end = end, offsets[key + uint64(1)]
            length = end - at + len(prefix)
            state, pending = opening, held
            while at + 4 <= end:
                pending |= uint64(_word_at(data, at)) << held_bits
                state = _absorb(state, uint32(pending))
                pending >>= uint64(32)
                at += 4
            n_left = end - at
            if at + 4 <= len(data):
                last = uint64(_word_at(data, at)) & ((uint64(1) << uint64(8 * n_left)) - uint64(1))
            else:
                last = uint64(0)
                for byte in range(n_left):
                    last |= uint64(data[at + byte]) << uint64(8 * byte)
            pending |= last << held_bits
            if n_left + n_held >= 4:
                state = _absorb(state, uint32(pending))
                pending >>= uint64(32)
            found[key] = _avalanche(uint32(state ^ _scramble(uint32(pending)) ^ uint32(length)))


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
