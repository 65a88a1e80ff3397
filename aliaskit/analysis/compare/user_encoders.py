"""Refit a user's own transformer in each fold, on the rows themselves, since its workings are unknown.

It is given its input in the form that it takes: a frame, documents or records. Its steps that learn from the outcome
are made to cross-fit on folds like the outer ones, so that groups and later rows do not leak.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.feature_extraction import FeatureHasher
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import TargetEncoder

from aliaskit.analysis.compare.fold import Encoded, Fold
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Estimator, Frame, Output, Sparse
from aliaskit.base.wording import quoted
from aliaskit.data.plan import Plan
from aliaskit.encoders.effect_aware import EffectAwareEncoder
from aliaskit.io.coding import code_features
from aliaskit.io.frames import Table


@dataclass(frozen=True)
class UserEncoder:
    name: str
    transformer: Estimator
    X: Frame  # Every row, in the form that the transformer takes.

    @classmethod
    def of(cls, name: str, transformer: Estimator, features: pd.DataFrame, plan: Plan) -> "UserEncoder":
        first = _first_step(transformer)
        if reads_text(first):
            return cls(name, transformer, features.iloc[:, 0].astype(object).fillna(""))
        if isinstance(first, FeatureHasher):
            return cls(name, transformer, _records(features, plan, first.input_type))
        return cls(name, transformer, features)

    def encode(self, fold: Fold) -> Encoded:
        train_rows, test_rows = (self.X.take(side.rows, axis=0) for side in (fold.train, fold.test))
        try:
            with config_context(transform_output="default"):
                encoder = _cross_fitting_like(clone(self.transformer, safe=False), fold)
                if encoder is None:
                    return fold.blank(1)
                train = _as_sparse(encoder.fit_transform(train_rows, fold.train.response.values))
                test = _as_sparse(encoder.transform(test_rows))
        except (ValueError, TypeError) as error:
            raise InputError(f"The encoder {quoted(self.name)} failed on a fold: {error}") from error
        if not (np.isfinite(train.data).all() and np.isfinite(test.data).all()):
            raise InputError(f"The encoder {quoted(self.name)} wrote NaN or infinite values. Have it fill them.")
        width = train.shape[1]
        if width > 4 * train.nnz:  # Time and memory follow the levels, not the width.
            used = np.union1d(train.indices, test.indices)
            train, test = (_on_columns(matrix, used) for matrix in (train, test))
        return Encoded(train, test, width)


def _first_step(transformer: Estimator) -> Estimator:
    return _first_step(transformer[0]) if isinstance(transformer, Pipeline) else transformer


def reads_text(transformer: Estimator) -> bool:
    return hasattr(_first_step(transformer), "build_analyzer")


def _as_sparse(output: Output) -> Sparse:
    given: Output = output if sparse.issparse(output) else np.asarray(output, float)
    matrix: Sparse = sparse.csr_array(given)
    return matrix.astype(float, copy=False)


def _on_columns(matrix: Sparse, used: Array) -> Sparse:
    parts = matrix.data, np.searchsorted(used, matrix.indices), matrix.indptr
    return sparse.csr_array(parts, (matrix.shape[0], max(len(used), 1)))


def _records(features: pd.DataFrame, plan: Plan, input_type: str) -> Array:
    """Each row as FeatureHasher takes it. Every value is a category, unless the plan calls it numeric."""
    records: list[list[tuple[str, float]]] = [[] for _ in range(len(features))]
    uncrossed = Plan(tuple(features.columns), numeric=plan.numeric, split=plan.split)
    for feature, cells in code_features(Table(features), uncrossed):
        prefix = "" if input_type == "string" or feature.is_numeric else f"{feature.name}="
        rows = cells.for_entries(np.arange(len(features))).tolist()
        values = [1.0] * len(rows) if cells.values is None else cells.values.tolist()
        for row, level, value in zip(rows, feature.take(cells.codes).levels.to_pylist(), values, strict=True):
            if level is not None:
                records[row].append((prefix + level, value))
    return np.fromiter((_in_form(pairs, input_type) for pairs in records), object, len(records))


def _in_form(pairs: list[tuple[str, float]], input_type: str) -> object:
    if input_type == "string":
        return [key for key, _ in pairs]
    return pairs if input_type == "pair" else dict(pairs)


def _cross_fitting_like(encoder: Estimator, fold: Fold) -> Estimator:
    """Have every step that learns from the outcome cross-fit on folds like the outer ones; None if there are none."""
    steps = {"": encoder, **(encoder.get_params() if hasattr(encoder, "get_params") else {})}
    learners = {name: step for name, step in steps.items() if isinstance(step, TargetEncoder | EffectAwareEncoder)}
    if not learners:
        return encoder
    splits = [make() for make in fold.cross_fitting_splits()]
    if not splits:
        return None
    has_classes = fold.train.response.family == "multinomial"
    for name, learner in learners.items():
        if isinstance(learner, EffectAwareEncoder):
            learner.set_params(cv=splits, **({"family": "multinomial"} if has_classes else {}))
            continue
        # Left to itself, it reads an integer outcome as classes.
        options = learner.get_params() | {"target_type": "multiclass" if has_classes else "continuous", "cv": splits}
        ready = _FoldByFoldTargetEncoder(**options)
        encoder = encoder.set_params(**{name: ready}) if name else ready
    return encoder


class _FoldByFoldTargetEncoder(TargetEncoder):  # type: ignore[misc]
    """TargetEncoder refuses folds that leave rows out, as folds in time order do. Those rows get the mean."""

    def fit_transform(self, X: Frame, y: Array) -> Array:
        splits = self.cv
        self.set_params(cv=5)  # `fit` uses no folds, and before scikit-learn 1.9 it accepts only a number.
        whole = self.fit(X, y).transform(X)
        n_classes = np.size(self.target_mean_)
        encoded = np.empty(whole.shape)
        encoded[:] = np.tile(self.target_mean_, whole.shape[1] // n_classes)
        for train, test in splits:
            if self.target_type == "continuous" or len(np.unique(y[train])) == n_classes:
                encoded[test] = clone(self).fit(X.take(train, axis=0), y[train]).transform(X.take(test, axis=0))
        return encoded
