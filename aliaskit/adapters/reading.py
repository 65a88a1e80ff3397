"""Turn a single encoder, ours or another library's, into an `Encoding`, without changing the caller's object.

A hasher of a known class is read from its settings. Any other encoder is copied, fitted if it must be, and probed.
"""

import copy
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.utils.validation import check_is_fitted

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.probing import probe
from aliaskit.adapters.sklearn_hashers import of_feature_hasher, of_vectorizer
from aliaskit.base.checks import as_list
from aliaskit.base.errors import InputError
from aliaskit.base.types import Column, Estimator
from aliaskit.base.wording import listing, quoted
from aliaskit.data.levels import Levels
from aliaskit.data.outcome import as_series
from aliaskit.data.response import read_some_weights
from aliaskit.encoders.base import AllocatingEncoder, Encoder
from aliaskit.encoders.frequency_aware import FrequencyAwareEncoder
from aliaskit.encoders.hashed import HashEncoder
from aliaskit.hashing.options import HashOptions
from aliaskit.io.counting import read_counts
from aliaskit.io.covariates import covariate_forms
from aliaskit.io.frames import Table

_MAX_EXPANDED_ROWS = 20_000_000


def is_fitted(encoder: Estimator) -> bool:
    if not hasattr(encoder, "fit"):
        return True
    if not hasattr(encoder, "__sklearn_tags__"):
        return any(name.endswith("_") and not name.startswith("__") for name in vars(encoder))
    try:
        check_is_fitted(encoder)
    except NotFittedError:
        return False
    return True


def require_no_fit(encoder: Estimator) -> None:
    """Counts of several features make no rows to fit someone else's encoder on."""
    if not is_fitted(encoder):
        raise InputError(f"{type(encoder).__name__} cannot be fitted from these counts. Fit it first.")


def read_encoder(
    encoder: Estimator,
    table: Table,
    names: list[str],
    counts: str | None = None,
    y: Column = None,
    weights: str | Column = None,
) -> Encoding:
    """A fitted encoder is used as it is. An unfitted one is copied, and fitted on `table` if it must be."""
    if hasattr(encoder, "predict") and not hasattr(encoder, "transform"):
        raise InputError(
            f"encoder is a {type(encoder).__name__}, which is a model and cannot be audited as an encoder. Pass it as "
            "model. Only audit takes a Pipeline that ends in a model; for a search over one, pass its best_estimator_."
        )
    if isinstance(encoder, type) or not hasattr(encoder, "transform"):
        raise InputError(
            f"encoder must be a transformer, such as HashEncoder(n_columns=1024); got {quoted(encoder)}, which "
            "cannot be audited because it has no transform to call."
        )
    kind = encoder.__class__
    if kind is FeatureHasher:
        return of_feature_hasher(clone(encoder), table, names)
    if kind is HashingVectorizer:
        return of_vectorizer(clone(encoder), names)
    if kind is HashEncoder and not is_fitted(encoder):
        return Encoding.of_options(HashOptions.of(encoder), names, clone(encoder))
    if kind is FrequencyAwareEncoder and not is_fitted(encoder) and encoder.time is None:
        plan = encoder.plan_for(names)
        return FrequencyEncoding(_label(encoder), plan, None, clone(encoder), width_option="n_columns")
    if not isinstance(encoder, Encoder) or not is_fitted(encoder):
        adjusting = _also_read(encoder, table)
        named = [name for name in (y, weights, counts) if isinstance(name, str)]
        table = table.with_rows([*names, *adjusting, *named], f"Reading a {kind.__name__}")
        y, weights = (table.series(given) if isinstance(given, str) else given for given in (y, weights))
    encoder = copy.deepcopy(encoder) if is_fitted(encoder) else _fitted_copy(encoder, table, names, counts, y, weights)
    if kind is HashEncoder or (
        isinstance(encoder, AllocatingEncoder) and kind.transform is AllocatingEncoder.transform
    ):
        return _of_ours(encoder, names)
    if counts is not None:  # A level with a count of zero is one that the encoder has never met.
        table = Table(table.to_pandas(names)[read_counts(table.series(counts), counts) > 0])
    return _of_hashing_encoder(encoder, table, names) or probe(encoder, table, names)


def _of_ours(encoder: Estimator, names: list[str]) -> Encoding:
    names = [name for name in names if name in encoder.plan_.inputs or name not in encoder.features_]
    fitted_names = _fitted_names(encoder, names)
    plan = encoder.plan_.on({fitted_names.get(name, name): name for name in names})
    if isinstance(encoder, HashEncoder):
        hasher = replace(encoder.hasher_, key_names=fitted_names)
        return Encoding.of_hasher(hasher, plan, HashOptions.of(encoder), encoder)
    width_option = "n_columns" if isinstance(encoder, FrequencyAwareEncoder) else None
    return Encoding(
        _label(encoder), plan, encoder.lookup_, encoder, width_option=width_option, fitted_names=fitted_names
    )


def _label(encoder: Estimator) -> str:
    if isinstance(encoder, FrequencyAwareEncoder):
        return f"frequency-aware allocation (tail {encoder.tail})"
    return "effect-aware grouping"


def _fitted_names(encoder: Estimator, names: list[str]) -> dict[str, str]:
    inputs = encoder.plan_.inputs
    if not hasattr(encoder, "feature_names_in_") and len(names) == len(inputs):
        return {} if set(names) == set(inputs) else dict(zip(names, inputs, strict=True))
    for name in names:
        if name not in inputs:
            fitted = listing([quoted(feature) for feature in inputs], most=8)
            raise InputError(f"The encoder was fitted on {fitted}, not on {quoted(name)}. Pass an unfitted one.")
    return {}


def columns_only_for_fit(encoder: Estimator) -> list[str]:
    """The columns that one of our encoders learns from and does not write: its covariates, or its time."""
    if not isinstance(encoder, Encoder):
        return []
    return [*covariate_forms(getattr(encoder, "covariates", None)), *as_list(getattr(encoder, "time", None))]


def _also_read(encoder: Estimator, table: Table) -> list[str]:
    return table.find(columns_only_for_fit(encoder), "column for the encoder")


def _fitted_copy(
    encoder: Estimator, table: Table, names: list[str], counts: str | None, y: Column, weights: Column
) -> Estimator:
    frame = table.to_pandas(list(dict.fromkeys([*names, *_also_read(encoder, table)])))
    by_row = {}
    if weights is not None and counts is None and isinstance(encoder, AllocatingEncoder):
        by_row["sample_weight"] = read_some_weights(as_series(weights, "weights", table.n_rows))
    if isinstance(y, pd.Series) and y.hasnans:
        has_outcome = y.notna().to_numpy()
        frame = frame[has_outcome]
        y = y.dropna()
        by_row = {name: values[has_outcome] for name, values in by_row.items()}
    if counts is not None:
        repeats = read_counts(table.series(counts), counts)
        if y is not None or repeats.sum() > _MAX_EXPANDED_ROWS:
            raise InputError(f"{type(encoder).__name__} cannot be fitted from these counts. Fit it first.")
        frame = frame.iloc[np.repeat(np.arange(len(frame)), repeats)].reset_index(drop=True)
    fresh = clone(encoder, safe=False)
    try:
        fresh.fit(frame, y, **by_row)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{type(encoder).__name__} cannot be audited: fitting it to the features failed ({error}). "
            "If it needs an outcome, pass y or fit it first."
        ) from error
    return fresh


def _of_hashing_encoder(encoder: Estimator, table: Table, names: list[str]) -> Encoding | None:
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
    encoding = Encoding.of_options(HashOptions(encoder.n_components, "category-encoders"), names, encoder)
    return replace(encoding, label="hashing (HashingEncoder)", width_option="n_components")


@dataclass(frozen=True)
class FrequencyEncoding(Encoding):
    """An unfitted FrequencyAwareEncoder, which needs only counts and so no second pass over the rows."""

    def fitted_to(self, levels: Levels) -> Encoding:
        return replace(self, rule=self.encoder.lookup_for(levels.renamed(self.fitted_names)))
