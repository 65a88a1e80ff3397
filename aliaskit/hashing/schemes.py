"""The table of schemes: each tool's rule for turning a feature and a level into a column and a sign."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.levels import Feature
from aliaskit.data.spelling import TEXT, NoSpellingError, Spelling, python_float
from aliaskit.hashing import digests


@dataclass(frozen=True)
class Scheme:
    spelling: Spelling
    # The text before the level in a key for MurmurHash3, with {} for the feature's name; or the tool's own digest.
    key: str | Callable[[Feature, Array], Array]
    reduce: Callable[[Array, int], Array]
    width_code: str  # How the tool sets its width.
    seed: int | None = None  # The tool's own seed; None if its hash takes none.
    has_signs: bool = False
    sign_seed: int | None = None  # The seed of a second hash for the sign, if the first does not give it.
    signed: bool = False  # The tool's default.
    powers_of_two: bool = False
    constant: tuple[str, int] | None = None  # The name and hash of a constant that shares the table.
    hashes_missing: bool = False
    is_fast: bool = True  # Hashing every row beats finding the distinct levels first.

    @property
    def has_text_keys(self) -> bool:
        return isinstance(self.key, str)

    def prefix(self, name: str) -> str:
        """Not by `format`, which would spell a name that is a member of an enum as Class.MEMBER."""
        return str(self.key).replace("{}", name)

    def digest(self, feature: Feature, seeds: Array) -> Array:
        """Hashes, as seeds by levels."""
        if isinstance(self.key, str):
            return digests.murmur(feature.levels, self.prefix(feature.name), seeds)
        return self.key(feature, seeds)


def _whole_float(value: float) -> str | None:
    if not (np.isnan(value) or (value.is_integer() and abs(value) < 2**63)):
        raise NoSpellingError
    return python_float(value)


def _java_float(value: float) -> str:
    """Java's digits are certain only for small whole numbers, and NaN may reach Spark as NaN or as null."""
    if not (value.is_integer() and abs(value) < 1e7):
        raise NoSpellingError
    return f"{value:.1f}"


def _hashingtf(feature: Feature, seeds: Array) -> Array:
    """Integers are hashed as 4 or 8 bytes, by their type, and a null hashes to the seed."""
    keys = feature.levels
    if feature.kind == "other":
        raise InputError(f"{quoted(feature.name)} mixes types, which Spark cannot hold. Cast it to text.")
    if feature.kind != "text":
        try:
            numbers = keys.fill_null("0").cast(feature.kind)
        except pa.ArrowInvalid:
            raise InputError(f"{quoted(feature.name)} overflows Spark's long. Cast it to text.") from None
        keys = numbers.view(pa.binary(numbers.type.byte_width)).cast(pa.large_binary())
    hashes = digests.murmur(keys, "", seeds)
    if feature.levels.null_count:
        hashes[:, np.asarray(feature.levels.is_null())] = seeds[:, None]
    return hashes


_VW_SYNTAX = r"[\x00-\x20:|]"


def _vw(reads_digits: bool, feature: Feature, seeds: Array) -> Array:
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


_SKLEARN = Scheme(
    Spelling("scikit-learn"),
    "{}=",
    digests.absolute_remainder,
    "feature_hasher.set_params(n_features={width})",
    seed=0,
    has_signs=True,
    signed=True,
)
_R = Scheme(
    Spelling("R", booleans=None, floats=_whole_float, dates=False),
    "{}",
    digests.remainder,
    "hashed.model.matrix(..., hash.size = {width})",
    seed=3120602769,
    has_signs=True,
    sign_seed=79193439,
    constant=("R's intercept", 0),
)
_VW = Scheme(
    Spelling("Vowpal Wabbit"),
    partial(_vw, True),
    digests.remainder,
    "vw -b {bits}",
    seed=0,
    powers_of_two=True,
    constant=("Vowpal Wabbit's constant", 11650396),
    is_fast=False,
)

SCHEMES = {
    "sklearn": _SKLEARN,
    "sklearn-string": replace(_SKLEARN, key=""),
    "r-featurehashing": _R,
    "r-text2vec": replace(
        _R,
        key="",
        constant=None,
        width_code="hash_vectorizer(..., hash_size = {width})",
    ),
    "spark": Scheme(
        Spelling("Spark", booleans=("false", "true"), floats=_java_float, dates=False),
        "{}=",
        digests.signed_remainder,
        "hasher.setNumFeatures({width})",
        seed=42,
    ),
    "spark-hashingtf": Scheme(
        Spelling("Spark's HashingTF", booleans=None, floats=None, dates=False),
        _hashingtf,
        digests.signed_remainder,
        "hashing_tf.setNumFeatures({width})",
        seed=42,
        hashes_missing=True,
    ),
    "vw": _VW,
    "vw-all": replace(_VW, key=partial(_vw, False), width_code="vw --hash all -b {bits}"),
    "keras": Scheme(
        Spelling("Keras", booleans=("false", "true"), floats=_whole_float, dates=False),
        lambda feature, _seeds: digests.fingerprint64(feature.levels),
        digests.remainder,
        "keras.layers.Hashing(num_bins={width})",
        is_fast=False,
    ),
    "category-encoders": Scheme(
        Spelling("category_encoders", floats=None, dates=False, missing=False),
        lambda feature, _seeds: digests.md5(feature.levels),
        digests.wide_remainder,
        "hashing_encoder.set_params(n_components={width})",
        is_fast=False,
    ),
}
