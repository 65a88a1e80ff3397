"""Vowpal Wabbit's hash of a feature in a namespace."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.levels import Feature
from aliaskit.data.spelling import TEXT
from aliaskit.hashing import digests

_VW_SYNTAX = r"[\x00-\x20:|]"


def digest(reads_digits: bool, feature: Feature, seeds: Array) -> Array:
    name, levels = feature.name, feature.levels
    refused = levels.filter(pc.match_substring_regex(levels, f"{_VW_SYNTAX}|^$"))[:1].to_pylist()
    for text in [name] if re.search(_VW_SYNTAX, name) else refused:
        raise InputError(
            f"Vowpal Wabbit's text format cannot hold {quoted(text)} of feature {quoted(name)}: a colon, a bar "
            "or a space is syntax, and a token cannot be empty. Replace them as your pipeline does, often with _."
        )
    if reads_digits and name.isascii() and name.isdigit():
        namespace = ((seeds.astype(np.int64) + int(name[-32:]) % 2**32) % 2**32).astype(np.uint32)
    else:
        namespace = digests.murmur(pa.array([name], TEXT), "", seeds)[:, 0]
    hashes = digests.murmur(levels, "", namespace)
    if reads_digits:
        is_number = np.asarray(pc.ascii_is_decimal(levels).fill_null(False))
        if is_number.any():
            hashes[:, is_number] = _wrapped(levels.filter(is_number)) + namespace[:, None]
    return hashes


def _wrapped(digits: pa.Array) -> Array:
    """Digit strings modulo 2^32, which only their last 32 digits affect."""
    if pc.max(pc.binary_length(digits)).as_py() < 20:
        return np.asarray(digits.cast(pa.uint64())).astype(np.uint32)
    return np.array([int(text[-32:]) % 2**32 for text in digits.to_pylist()], np.uint32)
