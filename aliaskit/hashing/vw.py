"""Hash the tokens of a namespace as Vowpal Wabbit does.

With h(text, seed) for MurmurHash3, a token's hash is h(token, h(namespace, seed)). Unless `--hash all` is set, text of
digits alone is not hashed but added to the seed. A chained token, `name:word`, hashes the word with the name's hash
as its seed.
"""

import re

import mmh3
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.levels import Feature
from aliaskit.data.namespaces import namespaces_in
from aliaskit.data.spelling import TEXT
from aliaskit.hashing import digests

_SYNTAX = r"[\x00-\x20:|]"
# Lists come from `read_vw`, whose tokens may also be chained, as in tree:oak, or unnamed and numbered, as in :0.
_NOT_A_TOKEN = r"[\x00-\x20|]|^$|^[^:]*:$|^[^:]+:[-+]?\.?[0-9]"


def digest(reads_digits: bool, feature: Feature, seeds: Array) -> Array:
    """Seeds by levels."""
    namespaces = namespaces_in(feature.name)
    if re.search(_SYNTAX, "".join(namespaces)) or (len(namespaces) > 1 and not feature.is_list):
        raise _not_writable(feature.name, feature)
    if len(namespaces) == 1:
        return _in_namespace(reads_digits, feature, feature.levels, namespaces[0], seeds)
    hashes = np.zeros((len(seeds), len(feature)), np.uint32)
    is_placed = feature.is_missing().copy()
    for namespace in namespaces:
        is_inside = np.asarray(pc.starts_with(feature.levels, f"{namespace}|").fill_null(False))
        tokens = pc.utf8_slice_codeunits(feature.levels.filter(is_inside), len(namespace) + 1)
        hashes[:, is_inside] = _in_namespace(reads_digits, feature, tokens, namespace, seeds)
        is_placed |= is_inside
    if not is_placed.all():
        raise _not_writable(feature.name, feature)
    return hashes


def digest_as_dftovw(feature: Feature, seeds: Array) -> Array:
    """DFtoVW writes `name=level`, or `name:number`, in the unnamed namespace, with _ for a space, colon or bar."""
    keys = _as_dftovw_writes(pa.array([feature.name], TEXT))
    if not feature.is_numeric:
        levels = _as_dftovw_writes(feature.levels)
        _refuse(feature, levels, f"{_SYNTAX}|^$")
        keys = pc.binary_join_element_wise(keys[0], levels, pa.scalar("=", TEXT))
    return _hashed(True, keys, _hashed(False, pa.array([""], TEXT), seeds)[:, 0])


def _as_dftovw_writes(text: pa.Array) -> pa.Array:
    return pc.replace_substring(pc.utf8_trim_whitespace(pc.replace_substring_regex(text, "[:|]", " ")), " ", "_")


def _in_namespace(reads_digits: bool, feature: Feature, tokens: pa.Array, namespace: str, seeds: Array) -> Array:
    _refuse(feature, tokens, _NOT_A_TOKEN if feature.is_list else f"{_SYNTAX}|^$")
    starts = _hashed(reads_digits, pa.array([namespace], TEXT), seeds)[:, 0]
    hashes = _hashed(reads_digits, tokens, starts)
    has_colon = np.asarray(pc.match_substring(tokens, ":").fill_null(False)) if feature.is_list else np.zeros(0, bool)
    if has_colon.any():
        chains = [token.split(":", 1) for token in tokens.filter(has_colon).to_pylist()]
        for row, start in zip(hashes, starts.tolist(), strict=True):
            row[has_colon] = [_chained(reads_digits, name, word, start) for name, word in chains]
    return hashes


def _chained(reads_digits: bool, name: str, word: str, start: int) -> int:
    if not name and word.isascii() and word.isdigit():  # The namespace's unnamed values take its columns in turn.
        return (start + int(word)) % 2**32
    if reads_digits and re.fullmatch("[0-9]*", name):
        return mmh3.hash(word, (start + int(name[-32:] or 0)) % 2**32, signed=False)
    return mmh3.hash(word, mmh3.hash(name, start, signed=False), signed=False)


def _hashed(reads_digits: bool, texts: pa.Array, seeds: Array) -> Array:
    hashes = digests.murmur(texts, "", seeds)
    if reads_digits:
        is_number = np.asarray(pc.ascii_is_decimal(texts).fill_null(False))
        if is_number.any():
            hashes[:, is_number] = _wrapped(texts.filter(is_number)) + seeds.astype(np.uint32)[:, None]
    return hashes


def _wrapped(digits: pa.Array) -> Array:
    """Digit strings modulo 2^32, which only their last 32 digits affect."""
    if pc.max(pc.binary_length(digits)).as_py() < 20:
        return np.asarray(digits.cast(pa.uint64())).astype(np.uint32)
    return np.array([int(text[-32:]) % 2**32 for text in digits.to_pylist()], np.uint32)


def _refuse(feature: Feature, tokens: pa.Array, pattern: str) -> None:
    for token in tokens.filter(pc.match_substring_regex(tokens, pattern))[:1].to_pylist():
        raise _not_writable(token, feature)


def _not_writable(text: str, feature: Feature) -> InputError:
    return InputError(
        f"Vowpal Wabbit's text format cannot hold {quoted(text)} of feature {quoted(feature.name)}: a colon, a bar "
        "or a space is syntax, and a token cannot be empty. Replace them as your pipeline does, often with _."
    )
