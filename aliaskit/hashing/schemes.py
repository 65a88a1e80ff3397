"""The table of schemes: each tool's rule for turning a feature and a level into a column and a sign.

A `Scheme` says how the tool writes values, builds a key, hashes it and reduces the hash to a column. It also holds
every fact about the tool that an analysis or its advice needs, so no other code asks for a scheme by name. To add one,
add an entry to `SCHEMES` and test it against vectors from the real tool.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.conversion import value_of
from aliaskit.data.levels import Feature
from aliaskit.data.spelling import INTEGERS, KINDS, NoSpellingError, Spelling, python_float
from aliaskit.hashing import crossing, digests, vw


@dataclass(frozen=True)
class Scheme:
    spelling: Spelling
    # The text before the level in a key for MurmurHash3, with {} for the feature's name; or the tool's own digest.
    key: str | Callable[[Feature, Array], Array]
    reduce: Callable[[Array, Any], Array]
    width_code: str = ""  # How the tool sets its width, unless it `is_in_python`.
    seed: int | None = None  # The tool's own seed; None if its hash takes none.
    has_signs: bool = False
    sign_seed: int | None = None  # The seed of a second hash for the sign, if the first does not give it.
    signed: bool = False  # The tool's default.
    powers_of_two: bool = False
    constant: tuple[str, int] | None = None  # The name and hash of a constant that shares the table.
    hashes_missing: bool = False
    is_fast: bool = True  # Hashing every row beats finding the distinct levels first.
    cross: crossing.Crossing = crossing.by_digests
    has_numeric_features: bool = False
    has_self_crosses: bool = False
    needs_seed: bool = False  # Left to itself, the tool draws one at random.
    later_key: Callable[[Feature, Array], Array] | None = None  # For later hashes, if `key` does not mix all of a key.
    cuts_at: str | None = None  # The tool cuts each level here, and writes every piece.
    is_per_feature: bool = False  # The tool always gives each feature a block of its own.
    writes_quotient: bool = False  # Half of the width takes the hash's remainder, and half its quotient.
    has_salt_and_mask: bool = False
    is_remainder: bool = False  # An integer identifier is its own hash, so SQL can compute the column.
    is_in_python: bool = False  # HashEncoder can take the tool's place, so advice needs no steps in the tool.
    has_layers: bool = False  # The tool's users often give each feature a table of its own, all of one width.
    reads_numbers_as_numeric: bool = False  # The tool does not take a column of integers for categories.
    without_constant: str = ""  # The tool's setting that drops its constant.
    hashing_digits: str | None = None  # If the tool takes digits as their own hash, the scheme that hashes them too.
    tables_separate_keys: bool = False  # A table for each feature is the first remedy for keys that features share.
    key_is_level: bool = False  # `key` reads only the level's text, so it can take several features' at once.
    type_in_key: Literal["never", "in crosses", "always"] = "never"  # Whether 7 and "7" are hashed differently.

    def kinds_hashed_otherwise(self, kind: str, is_crossed: bool) -> frozenset[str]:
        """The kinds of values that get other columns than those of `kind`, even when they are written alike."""
        if self.type_in_key == "always":
            return frozenset(KINDS) - {kind}
        if self.type_in_key == "in crosses" and is_crossed:
            return frozenset(other for other in KINDS if (other == "text") != (kind == "text"))
        return frozenset()

    @property
    def has_own_crosses(self) -> bool:
        return self.cross is not crossing.by_digests

    @property
    def has_text_keys(self) -> bool:
        return isinstance(self.key, str)

    def prefix(self, name: str, is_numeric: bool = False) -> str:
        """The text before a level in its key. A numeric feature's only level is its name, which is the whole key."""
        # `format` would spell a name that is a member of an enum as Class.MEMBER.
        return "" if is_numeric else str(self.key).replace("{}", name)

    def digest(self, feature: Feature, seeds: Array) -> Array:
        """Hashes, as seeds by levels."""
        if isinstance(self.key, str):
            return digests.murmur(feature.levels, self.prefix(feature.name, feature.is_numeric), seeds)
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
    if feature.kind not in ("text", *INTEGERS):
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


def _identifier(name: str, level: str | None) -> int:
    """Text may write an integer in any way, as in 007 or 7.0."""
    if level is None or (len(level) < 20 and level.isascii() and level.isdigit()):
        return int(level or 0)
    value = None if level.strip().isalpha() else value_of(level)
    if value is None or value.family not in ("number", "long number") or value.key != int(value.key):
        raise _not_identifiers(name, quoted(level))
    return int(value.key)


def _integers(feature: Feature, _seeds: Array) -> Array:
    """Identifiers as their own hashes."""
    if feature.kind in INTEGERS or pc.all(pc.ascii_is_decimal(feature.levels)).as_py():
        with suppress(pa.ArrowInvalid):
            return np.array(feature.levels.fill_null("0").cast(pa.int64()))[None]
    identifiers = [_identifier(feature.name, level) for level in feature.levels.to_pylist()]
    for kind in (np.int64, np.uint64):
        with suppress(OverflowError):
            return np.array([identifiers], kind)
    raise _not_identifiers(feature.name, "integers of over 64 bits")


def _not_identifiers(name: str, found: str) -> InputError:
    return InputError(
        f"A remainder needs integer identifiers, and {quoted(name)} holds {found}. Number the levels as your "
        "pipeline does, or use a scheme that hashes text."
    )


@cache
def _river_seed(seed: int) -> int:
    return int(np.random.RandomState(seed).randint(0, 2**32, dtype=np.uint32))


def _river(feature: Feature, seeds: Array) -> Array:
    prefix = "" if feature.is_numeric else f"{feature.name}="
    return digests.murmur(feature.levels, prefix, np.array(list(map(_river_seed, seeds.tolist()))))


_SKLEARN = Scheme(
    Spelling("scikit-learn"),
    "{}=",
    digests.absolute_remainder,
    seed=0,
    has_signs=True,
    signed=True,
    has_numeric_features=True,
    is_in_python=True,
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
    without_constant="- 1 in the formula",
    cross=crossing.as_r,
    has_numeric_features=True,
)
_VW = Scheme(
    Spelling("Vowpal Wabbit"),
    partial(vw.digest, True),
    digests.remainder,
    "vw -b {bits}, with the other options as they are",
    seed=0,
    powers_of_two=True,
    constant=("Vowpal Wabbit's constant", 11650396),
    without_constant="--noconstant",
    is_fast=False,
    cross=crossing.as_vowpal_wabbit,
    has_numeric_features=True,
    has_self_crosses=True,
    later_key=partial(vw.digest, False),
)
_TEXT2VEC = replace(
    _R,
    key="",
    constant=None,
    width_code="hash_vectorizer(..., hash_size = {width})",
    cross=crossing.by_digests,
    has_numeric_features=False,
)
_MODULO = Scheme(
    Spelling("a remainder", booleans=None, floats=_whole_float, dates=False, reads_integers=True),
    _integers,
    digests.remainder,
    is_remainder=True,
    key_is_level=True,
    is_in_python=True,
    is_fast=False,
)

SCHEMES = {
    "sklearn": replace(_SKLEARN, tables_separate_keys=True),
    "sklearn-string": replace(_SKLEARN, key=""),
    "r-featurehashing": _R,
    "r-text2vec": _TEXT2VEC,
    "r-textrecipes": replace(
        _TEXT2VEC,
        width_code="step_dummy_hash(..., num_terms = {each})",
        signed=True,
        hashes_missing=True,
        is_fast=False,
        cuts_at=" ",
        is_per_feature=True,
        has_layers=True,
    ),
    "spark": Scheme(
        Spelling("Spark", booleans=("false", "true"), floats=_java_float, dates=False),
        "{}=",
        digests.signed_remainder,
        "hasher.setNumFeatures({width})",
        seed=42,
        has_numeric_features=True,
        reads_numbers_as_numeric=True,
    ),
    "spark-hashingtf": Scheme(
        Spelling("Spark's HashingTF", booleans=None, floats=None, dates=False),
        _hashingtf,
        digests.signed_remainder,
        "hashing_tf.setNumFeatures({width})",
        seed=42,
        hashes_missing=True,
        type_in_key="always",
    ),
    "vw": replace(_VW, hashing_digits="vw-all"),
    "vw-all": replace(
        _VW, key=partial(vw.digest, False), width_code="vw --hash all -b {bits}, with the other options as they are"
    ),
    "vw-dftovw": replace(_VW, spelling=Spelling("DFtoVW", floats=None), key=vw.digest_as_dftovw, later_key=None),
    "keras": Scheme(
        Spelling("Keras", booleans=("false", "true"), floats=_whole_float, dates=False),
        lambda feature, _seeds: digests.fingerprint64(feature.levels),
        digests.remainder,
        "keras.layers.Hashing(num_bins={each})",
        is_fast=False,
        cross=crossing.as_keras,
        type_in_key="in crosses",
        key_is_level=True,
        has_salt_and_mask=True,
        has_layers=True,
        tables_separate_keys=True,
    ),
    "category-encoders": Scheme(
        Spelling("category_encoders", floats=None, dates=False, missing=False),
        lambda feature, _seeds: digests.md5(feature.levels),
        digests.wide_remainder,
        is_in_python=True,
        is_fast=False,
    ),
    "river": replace(
        _SKLEARN,
        spelling=Spelling("river"),
        key=_river,
        reduce=digests.signed_remainder,
        width_code="preprocessing.FeatureHasher(n_features={width}, seed={seed}, alternate_sign={signed})",
        needs_seed=True,
        is_in_python=False,
    ),
    "modulo": _MODULO,
    "quotient-remainder": replace(_MODULO, writes_quotient=True),
}
