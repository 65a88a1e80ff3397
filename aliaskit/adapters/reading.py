"""Reading the design out of any encoder, ours or not, without changing the caller's object."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.utils.validation import check_is_fitted

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.probing import probe
from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.wording import listing, quoted
from aliaskit.data.levels import Levels, Rows
from aliaskit.encoders.base import AllocatingEncoder, Encoder
from aliaskit.encoders.frequency_aware import FrequencyAwareEncoder
from aliaskit.encoders.hashed import HashEncoder
from aliaskit.hashing.assignment import Hasher
from aliaskit.io.counting import read_counts
from aliaskit.io.frames import Table
from aliaskit.io.tokens import count_tokens

_MAX_EXPANDED_ROWS = 20_000_000


def is_fitted(encoder: Any) -> bool:
    if not hasattr(encoder, "fit"):
        return True
    if not hasattr(encoder, "__sklearn_tags__"):
        return any(name.endswith("_") and not name.startswith("__") for name in vars(encoder))
    try:
        check_is_fitted(encoder)
    except NotFittedError:
        return False
    return True


def read_encoder(encoder: Any, table: Table, names: list[str], counts: str | None = None, y: Any = None) -> Encoding:
    """A fitted encoder is used as it is. An unfitted one is copied, and fitted on `table` if it must be."""
    if isinstance(encoder, type) or not hasattr(encoder, "transform"):
        raise InputError(
            f"encoder must be a transformer, such as HashEncoder(n_columns=1024); got {quoted(encoder)}, which "
            "cannot be audited because it has no transform to call."
        )
    kind = type(encoder)
    if kind is FeatureHasher or kind is HashingVectorizer:
        return _of_sklearn_hasher(clone(encoder), names)
    if kind is HashEncoder and not is_fitted(encoder):
        return Encoding.of_hasher(encoder.hasher_for(names), clone(encoder))
    if kind is FrequencyAwareEncoder and not is_fitted(encoder):
        return FrequencyEncoding(_label(encoder), None, clone(encoder), width_option="n_columns")
    if not isinstance(encoder, Encoder) or not is_fitted(encoder):
        table = table.with_rows([*names, *filter(None, [counts])], f"Reading a {kind.__name__}")
    encoder = copy.deepcopy(encoder) if is_fitted(encoder) else _fitted_copy(encoder, table, names, counts, y)
    if kind is HashEncoder:
        return replace(Encoding.of_hasher(encoder.hasher_, encoder), fitted_names=_fitted_names(encoder, names))
    if isinstance(encoder, AllocatingEncoder) and kind.transform is AllocatingEncoder.transform:
        width_option = "n_columns" if kind is FrequencyAwareEncoder else None
        fitted_names = _fitted_names(encoder, names)
        return Encoding(_label(encoder), encoder.lookup_, encoder, width_option=width_option, fitted_names=fitted_names)
    if counts is not None:  # A level with a count of zero is one that the encoder has never met.
        table = Table(table.to_pandas(names)[read_counts(table.series(counts), counts) > 0])
    return _of_hashing_encoder(encoder, table, names) or probe(encoder, table, names)


def _label(encoder: Any) -> str:
    if isinstance(encoder, FrequencyAwareEncoder):
        return f"frequency-aware allocation (tail {encoder.tail})"
    return "effect-aware grouping"


def _fitted_names(encoder: Any, names: list[str]) -> dict[str, str] | None:
    if not hasattr(encoder, "feature_names_in_") and len(names) == len(encoder.features_):
        return None if set(names) == set(encoder.features_) else dict(zip(names, encoder.features_, strict=True))
    for name in names:
        if name not in encoder.features_:
            fitted = listing([quoted(feature) for feature in encoder.features_], most=8)
            raise InputError(f"The encoder was fitted on {fitted}, not on {quoted(name)}. Pass an unfitted one.")
    return None


def _fitted_copy(encoder: Any, table: Table, names: list[str], counts: str | None, y: Any) -> Any:
    frame = table.to_pandas(names)
    if counts is not None:
        repeats = read_counts(table.series(counts), counts)
        if y is not None or repeats.sum() > _MAX_EXPANDED_ROWS:
            raise InputError(f"{type(encoder).__name__} cannot be fitted from these counts. Fit it first.")
        frame = frame.iloc[np.repeat(np.arange(len(frame)), repeats)].reset_index(drop=True)
    fresh = clone(encoder, safe=False)
    try:
        fresh.fit(frame, y)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{type(encoder).__name__} cannot be audited: fitting it to the features failed ({error}). "
            "If it needs an outcome, pass y or fit it first."
        ) from error
    return fresh


def _of_sklearn_hasher(encoder: Any, names: list[str]) -> Encoding:
    label, is_text = type(encoder).__name__, isinstance(encoder, HashingVectorizer)
    is_bare = is_text or checks.choice("input_type", encoder.input_type, ("dict", "pair", "string")) == "string"
    # binary=True overwrites every cell with 1, signs included.
    signed = encoder.alternate_sign and not (is_text and encoder.binary)
    hasher = Hasher.checked("sklearn-string" if is_bare else "sklearn", encoder.n_features, signed, None)
    if is_text and len(names) > 1:
        raise InputError(f"A HashingVectorizer reads one text feature; got {len(names)}. Name one in features.")
    spelling = replace(hasher.scheme.spelling, tool=f"{label} in dict or pair mode", numbers_are_quantities=True)
    kind = TextEncoding if is_text else Encoding
    return kind(f"hashing ({label})", hasher, encoder, hasher.scheme.spelling if is_bare else spelling, "n_features")


def _of_hashing_encoder(encoder: Any, table: Table, names: list[str]) -> Encoding | None:
    """category_encoders' HashingEncoder as its scheme, which can rehash, where the two must agree."""
    if (type(encoder).__module__, type(encoder).__name__) != ("category_encoders.hashing", "HashingEncoder"):
        return None
    for name in names:
        if name not in encoder.cols:
            raise InputError(
                f"HashingEncoder passes {quoted(name)} through unhashed, so it cannot be audited. Name it in "
                "cols, or cast it to text."
            )
    frame = table.to_pandas(encoder.cols if set(encoder.cols) <= set(table.names) else names)
    is_plain = encoder.hash_method == "md5" and not (encoder.drop_invariant or getattr(encoder, "min_group_size", None))
    dtypes = [*frame.dtypes, frame[:1].to_numpy().dtype]  # It hashes one array, where integers can become floats.
    if not is_plain or frame.isna().any(axis=None) or any(dtype.kind in "fmM" for dtype in dtypes):
        return None
    hasher = Hasher.checked("category-encoders", encoder.n_components, None, None)
    return Encoding("hashing (HashingEncoder)", hasher, encoder, hasher.scheme.spelling, "n_components")


@dataclass(frozen=True)
class FrequencyEncoding(Encoding):
    """An unfitted FrequencyAwareEncoder, which needs only counts and so no second pass over the rows."""

    def fitted_to(self, levels: Levels) -> Encoding:
        return replace(self, rule=self.encoder.lookup_for(levels))


@dataclass(frozen=True)
class TextEncoding(Encoding):
    """A HashingVectorizer, whose levels are tokens."""

    def count(self, table: Table, names: Sequence[str], counts: str | None = None, tfidf: bool = False) -> Levels:
        table = table.with_rows([*names, *filter(None, [counts])], "Auditing text")
        repeats = None if counts is None else read_counts(table.series(counts), counts)
        return count_tokens(names[0], table.column(names[0]), self.encoder, tfidf, repeats)

    def code(self, table: Table, names: Sequence[str]) -> Rows:
        raise InputError("effects needs one level a row, and text has many. Use compare(encoders=...) for text.")
