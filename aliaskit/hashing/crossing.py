"""Each tool's rule for the hash of a cross, which comes from the hashes of its parents.

A rule takes the parents and prepares their hashes once. It returns a function from the parents' codes to the hashes
that give the columns and those whose top bits give the signs.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, reduce
from typing import TypeAlias
from weakref import WeakKeyDictionary

import mmh3
import numpy as np
import pyarrow as pa

from aliaskit.base.types import Array
from aliaskit.data.levels import Feature
from aliaskit.hashing import digests

Digest: TypeAlias = Callable[[Feature, int], Array]
Combine: TypeAlias = Callable[[Sequence[Array]], tuple[Array, Array]]
Crossing: TypeAlias = Callable[[Sequence[Feature], Digest, int, int | None], Combine]

_FNV_PRIME = np.uint32(16777619)
_KERAS_START = 0xDECAFCAFFE
_KERAS_MULTIPLIER = np.uint64(0xC6A4A7935BD1E995)

# A parent is in many crosses, and its digests do not depend on the scheme or the seed.
_known_digests: WeakKeyDictionary[Feature, Array] = WeakKeyDictionary()


def by_digests(parents: Sequence[Feature], _digest: Digest, seed: int, sign_seed: int | None) -> Combine:
    """For tools with no crosses of their own. The key is eight bytes for each parent's name and level, in order."""
    parts = list(map(_wide_digests, parents))

    def combine(codes: Sequence[Array]) -> tuple[Array, Array]:
        words = list(map(np.take, parts, codes))
        hashes = digests.murmur_words(words, seed)
        return hashes, hashes if sign_seed is None else digests.murmur_words(words, sign_seed)

    return combine


def _wide_digests(parent: Feature) -> Array:
    """MurmurHash3 under seeds 0 and 1 of LENGTH:NAME=LEVEL, or of LENGTH:NAME for the missing level."""
    if (known := _known_digests.get(parent)) is not None:
        return known
    name = _counted_name(parent.name)
    halves = digests.murmur(parent.levels, f"{name}=", np.arange(2))
    if parent.has_missing:
        halves[:, parent.is_missing()] = [digests.murmur_each([name.encode()], seed) for seed in (0, 1)]
    found = _known_digests[parent] = _side_by_side(*halves)
    return found


def wide_digests_of_items(names: Sequence[str], levels: Sequence[str | None]) -> Array:
    """The same for one level of each of several features."""
    starts = map(_counted_name, names)
    keys = [
        (start if level is None else f"{start}={level}").encode() for start, level in zip(starts, levels, strict=True)
    ]
    return np.frombuffer(b"".join([mmh3.mmh3_32_digest(key, seed) for key in keys for seed in (0, 1)]), "<u8")


@lru_cache(4096)
def _counted_name(name: str) -> str:
    return f"{len(name.encode())}:{name}"


def _side_by_side(first: Array, second: Array) -> Array:
    return np.asarray(first.astype(np.uint64) | second.astype(np.uint64) << np.uint64(32))


def as_vowpal_wabbit(parents: Sequence[Feature], digest: Digest, seed: int, _sign_seed: int | None) -> Combine:
    """(16777619 * first) xor second, from the left."""
    parts = [digest(parent, seed) for parent in parents]

    def combine(codes: Sequence[Array]) -> tuple[Array, Array]:
        hashes = reduce(lambda first, second: first * _FNV_PRIME ^ second, map(np.take, parts, codes))
        return hashes, hashes

    return combine


def as_r(parents: Sequence[Feature], digest: Digest, seed: int, sign_seed: int | None) -> Combine:
    """The hash of the two hashes' bytes, from the left. The sign is the product of theirs and of those bytes'."""
    parts = [digest(parent, seed) for parent in parents]
    sign_parts = [digest(parent, sign_seed) for parent in parents] if sign_seed is not None else []

    def combine(codes: Sequence[Array]) -> tuple[Array, Array]:
        hashes, *later = map(np.take, parts, codes)
        signs = list(map(np.take, sign_parts, codes))
        for part in later:
            words = [_side_by_side(hashes, part)]
            hashes = digests.murmur_words(words, seed)
            if sign_seed is not None:
                signs.append(digests.murmur_words(words, sign_seed))
        return hashes, reduce(np.bitwise_xor, signs) if signs else hashes

    return combine


def as_keras(parents: Sequence[Feature], _digest: Digest, _seed: int, _sign_seed: int | None) -> Combine:
    """HashedCrossing, which takes no salt and folds in an integer as it is."""
    parts = [_shift_mix(_keras_input(parent) * _KERAS_MULTIPLIER) * _KERAS_MULTIPLIER for parent in parents]

    def combine(codes: Sequence[Array]) -> tuple[Array, Array]:
        hashes = np.full(len(codes[0]), _KERAS_START, np.uint64)
        for part in map(np.take, parts, codes):
            hashes = (hashes ^ _KERAS_MULTIPLIER ^ part) * _KERAS_MULTIPLIER
            hashes = _shift_mix(_shift_mix(hashes) * _KERAS_MULTIPLIER)
        return hashes, hashes

    return combine


def _shift_mix(values: Array) -> Array:
    return np.asarray(values ^ (values >> np.uint64(47)))


def _keras_input(parent: Feature) -> Array:
    try:
        numbers = None if parent.kind == "text" else parent.levels.fill_null("0").cast(pa.int64())
    except pa.ArrowInvalid:  # Booleans, or a mixture with text.
        numbers = None
    found = digests.fingerprint64(parent.levels)[0] if numbers is None else np.asarray(numbers).astype(np.uint64)
    found[parent.is_missing()] = digests.missing_hash(parent.name, 0)
    return found
