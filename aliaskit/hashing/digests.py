"""Hash arrays of keys, and reduce the hashes to columns, in each of the ways that other tools do.

The hash functions are MurmurHash3, SipHash, FarmHash and MD5. Tools that use the same one can still give different
columns, because they read a hash as signed or as unsigned before they take its remainder by the width.
"""

import hashlib
import struct
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.compiling import is_worth_a_kernel, key_buffers
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array

LEAST_FOR_KERNEL = 12_000  # mmh3 hashes fewer keys in a millisecond, with no wait for numba.
_MD5 = np.dtype([("high", ">u8"), ("low", ">u8")])


def _as_bytes(keys: pa.Array, prefix: bytes = b"") -> list[bytes]:
    binary = (keys.fill_null("") if keys.null_count else keys).view(pa.large_binary())
    return list((pc.binary_replace_slice(binary, 0, 0, prefix) if prefix else binary).to_numpy(False).tolist())


def murmur_each(keys: list[bytes], seed: int) -> Array:
    return np.fromiter(map(mmh3.mmh3_32_uintdigest, keys, repeat(seed)), np.uint32, len(keys))


def murmur(keys: pa.Array, prefix: str, seeds: Array) -> Array:
    """Unsigned MurmurHash3 of `prefix` joined to each key: seeds by keys."""
    start = prefix.encode()
    if not is_worth_a_kernel(len(keys) * len(seeds), LEAST_FOR_KERNEL):
        whole = _as_bytes(keys, start)
        return np.array([murmur_each(whole, seed) for seed in seeds.tolist()])
    from aliaskit.hashing.kernels import hash_keys

    return hash_keys(*key_buffers(keys), start, seeds)


def murmur_words(words: Sequence[Array] | Array, seed: int) -> Array:
    """Unsigned MurmurHash3 of keys of 64-bit words, little-endian. `words` has an array for each position."""
    if not is_worth_a_kernel(len(words[0]), LEAST_FOR_KERNEL):
        keys = np.ascontiguousarray(np.asarray(words).T, "<u8").view(f"V{8 * len(words)}")
        return murmur_each(keys.ravel().tolist(), seed)
    from aliaskit.hashing.kernels import absorb_words, finish_words

    state = np.full(len(words[0]), seed, np.uint32)
    for word in words:
        absorb_words(word, state)
    finish_words(8 * len(words), state)
    return state


def missing_hash(feature: str, seed: int) -> int:
    """The hash of a feature's name and a byte that no text holds."""
    return mmh3.mmh3_32_uintdigest(feature.encode() + b"\xff", seed)


def later_seed(seed: int, which: int) -> int:
    """The seed of a level's hash number `which`, counted from 0."""
    return mmh3.mmh3_32_uintdigest(bytes([which]), seed) if which else seed


def siphash(keys: pa.Array, salt: tuple[int, int]) -> Array:
    try:
        from siphash24 import siphash24
    except ImportError:
        raise InputError("A salt needs SipHash. Install aliaskit's keras extra, or: pip install siphash24") from None
    secret = struct.pack("<QQ", *salt)
    hashes = (siphash24(key, key=secret).intdigest() for key in _as_bytes(keys))
    return np.fromiter(hashes, np.int64, len(keys)).view(np.uint64)[None]


def md5(keys: pa.Array) -> Array:
    digests = [hashlib.md5(key, usedforsecurity=False).digest() for key in _as_bytes(keys)]
    return np.frombuffer(bytearray().join(digests), _MD5)[None]


def fingerprint64(keys: pa.Array) -> Array:
    try:
        from farmhash import Fingerprint64
    except ImportError:
        raise InputError(
            "The 'keras' scheme needs FarmHash. Install aliaskit's keras extra, or: pip install cityhash"
        ) from None
    return np.fromiter(map(Fingerprint64, _as_bytes(keys)), np.uint64, len(keys))[None]


def remainder(hashes: Array, width: Any) -> Array:
    """`width` is a number, or an array with one for each hash."""
    if isinstance(width, np.ndarray):
        return np.asarray(hashes % width)
    if width & (width - 1) == 0:
        return np.asarray(hashes & (width - 1))
    return np.asarray(hashes - hashes // width * width)  # NumPy vectorises division by a scalar, and not `%`.


def absolute_remainder(hashes: Array, width: int) -> Array:
    """Read back as unsigned, the overflow of abs(-2^31) is the right answer."""
    return remainder(np.abs(hashes.view(np.int32)).view(np.uint32), width)


def signed_remainder(hashes: Array, width: int) -> Array:
    return remainder(hashes.view(np.int32), width)


def wide_remainder(hashes: Array, width: int) -> Array:
    if hashes.dtype != _MD5:  # The hashes of a cross.
        return remainder(hashes, width)
    return remainder(hashes["high"] % width * (2**64 % width) + hashes["low"] % width, width)


def top_bit_sign(hashes: Array) -> Array:
    return (hashes.view(np.int32) >> 31) | 1
