"""Find the distinct combinations of several features' levels, and write or read a combination as text.

Each row's codes are packed into one integer, so that finding combinations is finding distinct integers.
"""

import math
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.types import Array
from aliaskit.data import distinct
from aliaskit.data.spelling import TEXT


def _packed(codes: Sequence[Array], sizes: Sequence[int]) -> Array:
    """One integer for each combination: its codes as the digits of a number with mixed bases."""
    key: Array = codes[0].astype(np.int32 if math.prod(sizes) < 2**31 else np.int64)
    for code, size in zip(codes[1:], sizes[1:], strict=True):
        key *= size
        np.add(key, code, out=key, casting="unsafe")
    return key


def _unpacked(keys: Array, sizes: Sequence[int]) -> list[Array]:
    """The inverse of `_packed`."""
    digits = []
    for size in reversed(sizes[1:]):
        rest = keys // size
        digits.append((keys - rest * size).astype(np.int32))
        keys = rest
    return [keys.astype(np.int32), *reversed(digits)]


def number_combinations(codes: Sequence[Array], sizes: Sequence[int]) -> tuple[list[Array], Array]:
    """The codes of each distinct combination, and each entry's position among those.

    `codes` has an array for each parent, and `sizes` that parent's number of levels.
    """
    if not len(codes[0]):
        return list(codes), codes[0]
    if math.prod(sizes) >= 2**63:  # Too many for 64 bits, so first replace two features by their combinations.
        first, position = number_combinations(codes[:2], sizes[:2])
        rest, position = number_combinations([position, *codes[2:]], [len(first[0]), *sizes[2:]])
        return [*(part[rest[0]] for part in first), *rest[1:]], position
    keys, position = distinct.factorize(_packed(codes, sizes))
    return _unpacked(keys.to_numpy(), sizes), position


def count_combinations(codes: Sequence[Array], sizes: Sequence[int]) -> tuple[list[Array], Array]:
    """The codes of each distinct combination, and how often it occurs."""
    if math.prod(sizes) >= 2**63 or not len(codes[0]):
        found, position = number_combinations(codes, sizes)
        return found, np.bincount(position)
    keys = _packed(codes, sizes)
    keys.sort()  # Several times quicker than a hash table, when no entry needs its position.
    firsts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    return _unpacked(keys[firsts], sizes), np.diff(firsts, append=len(keys))


def spell_combinations(levels: Sequence[pa.Array], codes: Sequence[Array]) -> pa.Array:
    r"""The parents' levels joined by *. A backslash goes before their own * and \, and \N is a missing one."""

    def escaped(text: pa.Array) -> pa.Array:
        return pc.replace_substring(pc.replace_substring(text, "\\", "\\\\"), "*", "\\*").fill_null("\\N")

    parts = [
        escaped(text).take(code) if len(text) < len(code) else escaped(text.take(code))
        for text, code in zip(levels, codes, strict=True)
    ]
    return pc.binary_join_element_wise(*parts, pa.scalar("*", TEXT))


def split_combination(text: str) -> list[str | None]:
    """The parents' levels, from a level that `spell_combinations` wrote."""
    parts = re.findall(r"((?:[^\\*]|\\.)*)\*", f"{text}*", re.DOTALL)
    return [None if part == "\\N" else re.sub(r"\\(.)", r"\1", part, flags=re.DOTALL) for part in parts]
