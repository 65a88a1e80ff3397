"""Fitting one encoder and the model on a fold, and scoring the folds with paired errors."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.utils import get_tags

from aliaskit.analysis.compare.lineup import Entry, Inputs
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.encoders.matrix import MAX_DENSE_CELLS
from aliaskit.fitting import glm
from aliaskit.fitting.folds import Split
from aliaskit.fitting.ridge import Problem, choose_penalty
from aliaskit.io.covariates import Covariate, covariate_terms

_TUNING_FOLDS = 3
_ENOUGH_TO_TUNE = 10_000  # With this many held-out rows, one fold chooses the penalty as well as three.


@dataclass(frozen=True)
class FoldFit:
    train_score: float
    test_deviance: Array
    width: int
    penalty: float


@dataclass(frozen=True)
class Trainer:
    """The model that is held fixed: the ridge of the outcome's family, or the user's own estimator."""

    inputs: Inputs
    covariates: list[Covariate]
    family: glm.Family
    model: Any

    def _matrices(self, entry: Entry, train: Array, test: Array) -> tuple[tuple[Any, Any], tuple[Array, Array]]:
        _, x = covariate_terms(self.covariates, len(self.inputs.y), train)
        with config_context(transform_output="default"):
            return entry.encode(self.inputs, train, test), (x[train], x[test])

    def _tune(self, entry: Entry, train: Array) -> float:
        y, folds = self.inputs.y, []
        splits = [] if entry.name == "none" else self.inputs.nesting.splits(train, _TUNING_FOLDS)
        for inner, held in splits[-1:] if splits and len(splits[-1][1]) >= _ENOUGH_TO_TUNE else splits:
            folds.append(
                (
                    Problem.of(*self._matrices(entry, train[inner], train[held])),
                    y[train[inner]],
                    y[train[held]],
                )
            )
        return choose_penalty(self.family, folds)

    def fit_fold(self, entry: Entry, split: Split) -> FoldFit:
        train, test = np.sort(split[0]), split[1]
        y, family, (encoded, x) = self.inputs.y, self.family, self._matrices(entry, train, test)
        if self.model is None:
            penalty, problem = self._tune(entry, train), Problem.of(encoded, x)
            coef = problem.fit(family, y[train], penalty)
            means = [family.mean(model.predict(coef)) for model in (problem.train, problem.test)]
        else:
            penalty, means = np.nan, self._fit_own(encoded, x, y[train])[1]
        null = family.deviance(y[train], y[train].mean()).sum()
        score = 1 - family.deviance(y[train], means[0]).sum() / null
        return FoldFit(score, family.deviance(y[test], means[1]), encoded[0].shape[1], penalty)

    def fit_all(self, entry: Entry, penalty: float, examples: Array) -> tuple[Array, Array, Array]:
        """On every row: the covariates' coefficients and errors, and the encoded part of `examples`' predictor."""
        y, (encoded, x) = self.inputs.y, self._matrices(entry, np.arange(len(self.inputs.y)), examples)
        if self.model is None:
            problem = Problem.of(encoded, x)
            coef = problem.fit(self.family, y, penalty, tolerance=1e-9)
            return *problem.covariates(self.family, y, penalty, coef), problem.test.z @ coef[: problem.test.n_sparse]
        width, n_terms = encoded[0].shape[1], x[0].shape[1]
        coef = np.ravel(getattr(self._fit_own(encoded, x, y)[0], "coef_", []))
        if len(coef) != width + n_terms:
            return np.full(n_terms, np.nan), np.full(n_terms, np.nan), np.full(len(examples), np.nan)
        return coef[width:], np.full(n_terms, np.nan), encoded[1] @ coef[:width]

    def _fit_own(self, encoded: tuple[Any, Any], x: tuple[Array, Array], y: Array) -> tuple[Any, list[Array]]:
        matrices = [
            sparse.hstack([sparse.csr_array(part), sparse.csr_array(terms)], "csr")
            for part, terms in zip(encoded, x, strict=True)
        ]
        if not matrices[0].shape[1]:
            return None, [np.full(matrix.shape[0], y.mean()) for matrix in matrices]
        if hasattr(self.model, "__sklearn_tags__") and not get_tags(self.model).input_tags.sparse:
            if np.prod(matrices[0].shape) > MAX_DENSE_CELLS // 4:
                raise InputError(
                    f"model needs dense input, and {matrices[0].shape} is too large. Use one that takes sparse."
                )
            matrices = [matrix.toarray() for matrix in matrices]
        try:
            fitted = clone(self.model, safe=False).fit(matrices[0], y)
        except (ValueError, TypeError) as error:
            raise InputError(f"model failed on this {self.family.name} outcome: {error}") from error
        if self.family.name == "binomial":
            return fitted, [fitted.predict_proba(matrix)[:, -1] for matrix in matrices]
        return fitted, [np.ravel(fitted.predict(matrix)) for matrix in matrices]


@dataclass(frozen=True)
class Scorer:
    """Scores are means over folds of the share of deviance explained, so each is a sum over held-out rows."""

    fold: Array
    cluster: Array  # Rows of one group, or repeats of one row, are not independent.
    null: Array  # Each held-out row's deviance from the mean, times its weight.
    weight: Array

    @classmethod
    def of(cls, family: glm.Family, y: Array, splits: list[Split], groups: Array | None) -> "Scorer":
        rows = np.concatenate([test for _, test in splits])
        fold = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        if all(len(test) >= 10 and np.ptp(y[test]) > 0 for _, test in splits):
            null = np.concatenate([family.deviance(y[test], y[test].mean()) for _, test in splits])
            weight = 1 / (len(splits) * np.bincount(fold, null))[fold]
        else:  # A fold this small has no variance of its own to explain, so the folds are pooled.
            null = family.deviance(y[rows], y.mean())
            weight = np.full(len(rows), 1 / null.sum())
        return cls(fold, rows if groups is None else groups[rows], null * weight, weight)

    def losses(self, fits: list[FoldFit]) -> Array:
        """Each held-out row's part of one minus the score."""
        return np.asarray(np.concatenate([fit.test_deviance for fit in fits]) * self.weight)

    def error(self, parts: Array) -> float:
        """The standard error of a sum over held-out rows: the larger of that between rows and between folds."""
        errors = [0.0]
        for unit, share in ((self.cluster, np.full(len(parts), 1 / len(parts))), (self.fold, self.null)):
            n_units = np.count_nonzero(np.bincount(unit))
            if n_units > 1:
                spread = np.bincount(unit, parts - parts.sum() * share)
                errors.append(float(np.sqrt((spread**2).sum() * n_units / (n_units - 1))))
        return max(errors)
