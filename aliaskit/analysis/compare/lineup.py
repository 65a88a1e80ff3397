"""The encoders that `compare` lines up, each able to encode a fold from that fold's training rows alone."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction import FeatureHasher
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.rows import Rows
from aliaskit.encoders.allocation import checked_budget
from aliaskit.encoders.effect_aware import EffectAwareEncoder
from aliaskit.encoders.frequency_aware import FrequencyAwareEncoder
from aliaskit.encoders.matrix import build_matrix, looked_up
from aliaskit.fitting.folds import Nesting
from aliaskit.hashing.assignment import Hasher
from aliaskit.io.counting import code_rows
from aliaskit.io.frames import Table

UNBUDGETED = ("none", "one-hot", "ordinal", "target")
HASHES = ("binary-hash", "signed-hash")
BUILT_IN = ("none", "one-hot", "ordinal", "pooled", "target", *HASHES, "frequency-aware", "effect-aware")
_CROSS_FITTING_FOLDS = 5


@dataclass(frozen=True)
class Inputs:
    """The features in the forms that encoders take. Coding them once learns nothing from held-out rows."""

    frame: pd.DataFrame
    y: Array
    nesting: Nesting

    @cached_property
    def rows(self) -> Rows:
        return code_rows(Table(self.frame), list(self.frame))

    @cached_property
    def codes(self) -> Array:
        """Integers in the levels' sorted order, which scikit-learn's encoders read as they would the levels."""
        pairs = zip(self.rows.levels.features, self.rows.codes, strict=True)
        return np.column_stack([np.argsort(feature.alphabetical()).astype(np.int32)[code] for feature, code in pairs])


@dataclass(frozen=True)
class Entry:
    name: str
    budget: int | None = None
    transformer: Any = None  # The user's own, unfitted.

    def encode(self, inputs: Inputs, train: Array, test: Array) -> tuple[Any, Any]:
        """The matrices of the training and of the held-out rows."""
        if self.transformer is not None:
            return _encode_own(self, inputs, train, test)
        if self.name == "none":
            return sparse.csr_array((len(train), 0)), sparse.csr_array((len(test), 0))
        if self.name in HASHES:
            hasher = Hasher("sklearn", self.budget or 0, self.name == "signed-hash")
            return _hashed(hasher, inputs.rows, train, test)
        encoder = _BUILDERS[self.name](self.budget or 0, inputs.codes, train)
        if isinstance(encoder, OneHotEncoder | OrdinalEncoder):
            first, second = _level_by_level(encoder, inputs.codes, train, test)
        else:
            first, second = _fit_and_apply(encoder, inputs, inputs.codes, train, test)
        if sparse.issparse(first):
            return first, second
        # A ridge must not depend on the units of a single numeric column.
        centre, scale = first.mean(axis=0), first.std(axis=0)
        scale = np.where(scale > 1e-12 * np.abs(centre), scale, np.inf)
        return (first - centre) / scale, (second - centre) / scale


def _hashed(hasher: Hasher, rows: Rows, train: Array, test: Array) -> tuple[Any, Any]:
    placed = list(map(hasher.place, rows.levels.features))

    def matrix(wanted: Array) -> Any:
        entries = [looked_up(codes[wanted], *place) for codes, place in zip(rows.codes, placed, strict=True)]
        return build_matrix(entries, len(wanted), hasher.n_columns, float)

    return matrix(train), matrix(test)


def _level_by_level(encoder: Any, codes: Array, train: Array, test: Array) -> tuple[Any, Any]:
    """These encoders search for each row's level, so ask them about each level once."""
    parts = []
    for column in codes.T:
        seen = column[train] if encoder.max_categories else np.flatnonzero(np.bincount(column[train]))
        by_level = encoder.fit(seen[:, None]).transform(np.arange(column.max() + 1)[:, None])
        parts.append((by_level[column[train]], by_level[column[test]]))
    join = partial(sparse.hstack, format="csr") if isinstance(encoder, OneHotEncoder) else np.hstack
    first, second = map(join, zip(*parts, strict=True))
    return first, second


def pooled_encoder(budget: int, codes: Array) -> OneHotEncoder:
    """Pooling with the largest `max_categories` whose total width fits the budget."""
    sizes = np.sort([len(pd.unique(column)) for column in codes.T])
    spent = np.cumsum(sizes) - sizes
    most = ((budget - spent) // np.arange(len(sizes), 0, -1)).max()
    return OneHotEncoder(max_categories=int(most), handle_unknown="infrequent_if_exist")


_BUILDERS: dict[str, Callable[[int, Array, Array], Any]] = {
    "one-hot": lambda *_: OneHotEncoder(handle_unknown="ignore"),
    "ordinal": lambda *_: OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    "pooled": lambda budget, codes, train: pooled_encoder(budget, codes[train]),
    "target": lambda *_: TargetEncoder(),
    "frequency-aware": lambda budget, *_: FrequencyAwareEncoder(budget),
    "effect-aware": lambda budget, *_: EffectAwareEncoder(budget),
}


class _FoldByFoldTargetEncoder(TargetEncoder):  # type: ignore[misc]
    """TargetEncoder refuses folds that leave rows out, as folds in time order do. Those rows get the mean."""

    def fit_transform(self, X: Any, y: Array) -> Array:
        encoded = np.full(X.shape, y.mean())
        for earlier, later in self.cv:
            encoded[later] = self.fit(X.take(earlier, axis=0), y[earlier]).transform(X.take(later, axis=0))
        self.fit(X, y)
        return encoded


def _fit_and_apply(encoder: Any, inputs: Inputs, X: Any, train: Array, test: Array) -> tuple[Any, Any]:
    """Encoders that learn from the outcome, at any depth, cross-fit on folds made like the outer ones."""
    y, parts = inputs.y[train], {"": encoder, **(encoder.get_params() if hasattr(encoder, "get_params") else {})}
    learners = {name: part for name, part in parts.items() if isinstance(part, TargetEncoder | EffectAwareEncoder)}
    splits = inputs.nesting.splits(train, _CROSS_FITTING_FOLDS) if learners else []
    if learners and (not splits or y.min() == y.max()):  # Nothing can be learnt without leaking.
        return sparse.csr_array((len(train), 1)), sparse.csr_array((len(test), 1))
    for name, learner in learners.items():
        learner.set_params(cv=splits)
        if isinstance(learner, TargetEncoder):
            # Left to itself, it reads an integer outcome as classes.
            options = learner.get_params() | {"target_type": "continuous"}
            ready = (_FoldByFoldTargetEncoder if inputs.nesting.in_time_order else TargetEncoder)(**options)
            encoder = encoder.set_params(**{name: ready}) if name else ready
    return encoder.fit_transform(X.take(train, axis=0), y), encoder.transform(X.take(test, axis=0))


def _first_step(transformer: Any) -> Any:
    return _first_step(transformer[0]) if isinstance(transformer, Pipeline) else transformer


def reads_text(transformer: Any) -> bool:
    return hasattr(_first_step(transformer), "build_analyzer")


def _encode_own(entry: Entry, inputs: Inputs, train: Array, test: Array) -> tuple[Any, Any]:
    X, first = inputs.frame, _first_step(entry.transformer)
    if reads_text(first):
        X = X.iloc[:, 0].astype(object).fillna("")
    elif isinstance(first, FeatureHasher):
        X = _hasher_rows(inputs.rows, first.input_type)
    try:
        encoded = _fit_and_apply(clone(entry.transformer, safe=False), inputs, X, train, test)
        found = [sparse.csr_array(part if sparse.issparse(part) else np.asarray(part, float)) for part in encoded]
    except (ValueError, TypeError) as error:
        raise InputError(f"The encoder {quoted(entry.name)} failed on a fold: {error}") from error
    if not all(np.isfinite(part.data).all() for part in found):
        raise InputError(f"The encoder {quoted(entry.name)} wrote NaN or infinite values. Have it fill them.")
    return found[0], found[1]


def _hasher_rows(rows: Rows, input_type: str) -> Array:
    """Each row as FeatureHasher takes it, with every value as a category."""
    columns = [
        feature.take(code).levels.to_pylist() for feature, code in zip(rows.levels.features, rows.codes, strict=True)
    ]
    records = (
        {name: level for name, level in zip(rows.levels.names, row, strict=True) if level is not None}
        for row in zip(*columns, strict=True)
    )
    forms: dict[str, Callable[[Any], Any]] = {"string": dict.values, "pair": dict.items}
    return np.fromiter(map(forms.get(input_type, dict), records), object, rows.levels.n_rows)


def line_up(encoders: Any, widths: list[int], n_features: int) -> list[Entry]:
    """`none`, then the reference, then the rest.

    The user's transformers join the built-in ones, unless some of those are named or the feature is text.
    """
    if isinstance(encoders, Mapping):
        given = list(encoders.items())
    else:
        several = [] if encoders is None else encoders if isinstance(encoders, list | tuple) else [encoders]
        given = [item if isinstance(item, tuple) else (type(item).__name__, item) for item in several]
    named = [checks.choice("encoder", item, BUILT_IN) for _, item in given if isinstance(item, str)]
    own = [Entry(str(name), transformer=item) for name, item in given if not isinstance(item, str)]
    for entry in own:
        if not hasattr(entry.transformer, "fit_transform") or isinstance(entry.transformer, type):
            raise InputError(f"The encoder {quoted(entry.name)} must be a transformer with fit_transform.")
    is_text = any(reads_text(entry.transformer) for entry in own)
    if is_text and n_features > 1:
        raise InputError(f"A vectorizer reads one text feature; got {n_features}. Name one in features.")
    wanted = {"none", *named} | (set() if is_text else {"one-hot"} if named else set(BUILT_IN))
    names = [entry.name for entry in own]
    for name in names:
        if names.count(name) > 1 or name == "none":
            raise InputError(f"Two encoders are called {quoted(name)}. Pass encoders as a dict of distinct names.")
    if wanted & {"pooled", "frequency-aware", "effect-aware"}:
        checked_budget(widths[0], n_features)
    built_in = [name for name in BUILT_IN if name in wanted and name not in names]
    entries = [Entry(name, width) for name in built_in for width in ([None] if name in UNBUDGETED else widths)] + own
    return sorted(entries, key=lambda entry: (entry.name != "none", entry.name != "one-hot"))
