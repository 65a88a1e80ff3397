"""Train the model that is held fixed while the encoding varies: a ridge with a tuned penalty, or the user's estimator.

Each is given one fold's encoded columns and covariates. It returns its predictions, or the covariates' coefficients.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from aliaskit.analysis.compare.fold import Encoded, Fold, Side, Study
from aliaskit.analysis.compare.lineup import Contender
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Estimator, Sparse
from aliaskit.data.response import Response
from aliaskit.encoders.matrix import MAX_DENSE_CELLS
from aliaskit.models import glm
from aliaskit.models.ridge import FOR_COEFFICIENTS, FOR_SCORES, Problem, choose_penalty, null_mean
from aliaskit.models.sandwich import Clusters

_ROWS_SAMPLED = 1000
_MOST_INDICATOR_ERRORS = 60  # Each error takes a solve.


@dataclass(frozen=True)
class Prediction:
    train_mean: Array
    test_mean: Array
    width: int
    penalty: float = np.nan


@dataclass(frozen=True)
class Coefficients:
    """The covariates' terms with their errors, and the encoder's part of the held-out rows' linear predictor."""

    coefficient: Array
    se: Array
    effect: Array


class Learner(Protocol):
    def predict(self, contender: Contender, fold: Fold) -> Iterator[Prediction]: ...

    def coefficients(self, encoded: Encoded, fold: Fold, penalty: float) -> Coefficients: ...


@dataclass(frozen=True)
class Ridge:
    study: Study

    def predict(self, contender: Contender, fold: Fold) -> Iterator[Prediction]:
        for encoded in contender.encode(fold):
            encoded = _centred(encoded)
            train = fold.train.baseline.with_columns(encoded.train)
            if not encoded.width:
                penalty = np.nan
                coef = train.without_features()
            elif contender.is_refitted:
                penalty = self._tune_with_encoder(contender, fold)
                coef = train.fit(penalty, None, FOR_COEFFICIENTS)
            else:
                penalty, start = choose_penalty(fold.tuning_problems(encoded.train))
                coef = train.fit(penalty, start, FOR_SCORES)
            test = fold.test.baseline.with_columns(encoded.test)
            yield Prediction(train.predict(coef), test.predict(coef), encoded.width, penalty)

    def _tune_with_encoder(self, contender: Contender, fold: Fold) -> float:
        problems = []
        for inner, held_out in fold.tuning_splits:
            inner_fold = self.study.fold(fold.train.rows[inner], fold.train.rows[held_out])
            problems += [_problems(encoded, inner_fold) for encoded in contender.encode(inner_fold)]
        return choose_penalty(problems)[0]

    def coefficients(self, encoded: Encoded, fold: Fold, penalty: float) -> Coefficients:
        encoded = _centred(encoded)
        train = fold.train.baseline.with_columns(encoded.train)
        coef = train.fit(penalty, None, FOR_COEFFICIENTS)
        terms = fold.train.terms
        contrasts = fold.basis.contrasts(train.model, terms)
        is_known = fold.is_estimable
        has_error = is_known & (~terms.is_indicator | (terms.is_indicator.sum() <= _MOST_INDICATOR_ERRORS))
        se = np.full(len(terms), np.nan)
        if has_error.any():
            se[has_error] = _errors(train, coef, penalty, contrasts[np.flatnonzero(has_error)], fold)
        effect = encoded.test @ coef[0, : train.model.n_penalised]
        return Coefficients(np.where(is_known, contrasts @ coef[0], np.nan), se, effect)


def _problems(encoded: Encoded, fold: Fold) -> tuple[Problem, Problem]:
    encoded = _centred(encoded)
    return fold.train.baseline.with_columns(encoded.train), fold.test.baseline.with_columns(encoded.test)


def _centred(encoded: Encoded) -> Encoded:
    """A numeric feature such as a year is nearly a multiple of the intercept, and an iterative solve would overlook it.

    The intercept has no penalty, so taking a constant from a column changes no prediction.
    """
    every = encoded.train.shape[0]
    sample = encoded.train[np.arange(0, every, 1 + every // _ROWS_SAMPLED)]
    sample.sum_duplicates()
    n_rows, width = sample.shape
    mean = np.bincount(sample.indices, sample.data, width) / n_rows
    mean_square = np.bincount(sample.indices, sample.data**2, width) / n_rows
    is_nearly_constant = mean**2 > 0.99 * mean_square
    if not is_nearly_constant.any():
        return encoded
    shift = sparse.csr_array((mean * is_nearly_constant)[None])

    def shifted(matrix: Sparse) -> Sparse:
        return sparse.csr_array(matrix - shift[np.zeros(matrix.shape[0], int)])

    return replace(encoded, train=shifted(encoded.train), test=shifted(encoded.test))


def _errors(problem: Problem, coef: Array, penalty: float, contrasts: Sparse, fold: Fold) -> list[float]:
    """Standard errors that treat the ridge as a prior, and are robust to unequal variance and within groups.

    For the contrast c, v = (X'WX + Λ)⁻¹c, and row i has the influence h_i = x_i'v on the estimate. Over the groups g,
    with the scores s_g = Σ w_i r_i h_i and the information I_g = Σ W_i h_i², the variance is

        Σ s_g² n / (n - df) + φ Σ I_g² / Σ I_g + φ v'Λv.

    The second term is noise that the estimate itself has taken out of the residuals: all of it, for a category of
    one row.
    """
    model = problem.model
    response = problem.response
    mean = problem.predict(coef)
    gram = problem.gram(mean)
    residual = response.values - mean
    score = glm.weighted(response, residual)
    n_spare = max(len(response) - gram.effective_size(penalty), 1)
    dispersion = score @ residual / n_spare if response.family == "gaussian" else 1.0
    groups = Clusters(codes=None if fold.nesting.groups is None else fold.nesting.groups[fold.train.rows])

    def error(contrast: Array) -> float:
        direction = gram.solve(penalty, contrast, 1e-4)
        influence = model.predict(direction)
        scores = groups.sums(score * influence)
        information = groups.sums(gram.weights * influence**2)
        from_noise = scores @ scores * len(response) / n_spare
        absorbed = information @ information / information.sum()
        from_prior = model.ridge(penalty) @ direction**2
        return float(np.sqrt(from_noise + dispersion * (absorbed + from_prior)))

    return [error(contrasts[[at]].toarray()[0]) for at in range(contrasts.shape[0])]


@dataclass(frozen=True)
class EstimatorLearner:
    estimator: Estimator

    @classmethod
    def checked(cls, estimator: Estimator, response: Response) -> "EstimatorLearner":
        method = "predict_proba" if _has_classes(response) else "predict"
        if isinstance(estimator, type) or not hasattr(estimator, method):
            raise InputError(
                f"model must be an estimator with {method} for a {response.family} outcome; got {estimator!r}."
            )
        if response.offset is not None and response.family == "binomial":
            raise InputError("model cannot be given an offset for a binomial outcome. Make it a covariate instead.")
        if _without_offset(response)[1] is not None and not has_fit_parameter(estimator, "sample_weight"):
            raise InputError("model must take sample_weight in fit, to be given weights or a Poisson offset.")
        return cls(estimator)

    def predict(self, contender: Contender, fold: Fold) -> Iterator[Prediction]:
        for encoded in contender.encode(fold):
            train = self._matrix(encoded.train, fold.train)
            fitted = self._fit(train, fold.train.response)
            train_mean = _mean(fitted, train, fold.train.response)
            test_mean = _mean(fitted, self._matrix(encoded.test, fold.test), fold.test.response)
            yield Prediction(train_mean, test_mean, encoded.width)

    def held_out_means(self, train: Sparse, test: Sparse, fold: Fold) -> Array:
        """From the model's whole input for each side of the fold."""
        fitted = self._fit(as_input_for(self.estimator, train), fold.train.response)
        return _mean(fitted, as_input_for(self.estimator, test), fold.test.response)

    def coefficients(self, encoded: Encoded, fold: Fold, penalty: float) -> Coefficients:
        """Blank, unless the estimator has `coef_`."""
        width = encoded.train.shape[1]
        n_terms = len(fold.train.terms)
        fitted = self._fit(self._matrix(encoded.train, fold.train), fold.train.response)
        coef = np.ravel(getattr(fitted, "coef_", []))
        if len(coef) != width + n_terms:
            coef = np.full(width + n_terms, np.nan)
        return Coefficients(coef[width:], np.full(n_terms, np.nan), encoded.test @ coef[:width])

    def _matrix(self, encoded: Sparse, side: Side) -> "Sparse | Array":
        matrix = sparse.csr_array(sparse.hstack([encoded, side.terms.matrix()], "csr"), copy=True)
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        return as_input_for(self.estimator, matrix)

    def _fit(self, matrix: "Sparse | Array", response: Response) -> Estimator:
        y, weights = _without_offset(response)
        if not matrix.shape[1]:
            return _Constant(null_mean(replace(response, values=y, weights=weights, offset=None))[0])
        options = {} if weights is None else {"sample_weight": weights}
        if _has_classes(response):  # Numbered 0, 1, 2 and so on, though a fold may lack a class.
            classes, y = np.unique(y, return_inverse=True)
        try:
            fitted = clone(self.estimator, safe=False).fit(matrix, y, **options)
        except (ValueError, TypeError) as error:
            raise InputError(f"model failed on this {response.family} outcome: {error}") from error
        return _Classifier(fitted, classes.astype(int), len(response.classes)) if response.classes else fitted


def as_input_for(estimator: Estimator, matrix: Sparse) -> "Sparse | Array":
    """Sparse with 32-bit indices, which tree libraries need; or dense, if it takes nothing else."""
    if not hasattr(estimator, "__sklearn_tags__") or get_tags(estimator).input_tags.sparse:
        parts = matrix.data, matrix.indices, matrix.indptr
        return sparse.csr_matrix(parts, matrix.shape)  # type: ignore[return-value]
    n_rows, width = matrix.shape
    if n_rows * width > MAX_DENSE_CELLS // 4:
        raise InputError(
            f"{type(estimator).__name__} needs dense input, and {n_rows:,} rows by {width:,} columns is too large. "
            "Use a model that takes sparse input, or leave the model out."
        )
    return matrix.toarray()


@dataclass(frozen=True)
class _Constant:
    mean: Array


@dataclass(frozen=True)
class _Classifier:
    fitted: Estimator
    classes: Array
    n_classes: int


def _has_classes(response: Response) -> bool:
    return response.family in ("binomial", "multinomial")


def _without_offset(response: Response) -> tuple[Array, Array | None]:
    """An outcome and weights with the same likelihood. For counts, that is the rate weighted by the exposure."""
    if response.offset is None:
        return response.values, response.weights
    if response.family == "gaussian":
        return response.values - response.offset, response.weights
    exposure = np.exp(response.offset)
    return response.values / exposure, glm.weighted(response, exposure)


def _mean(fitted: Estimator, matrix: "Sparse | Array", response: Response) -> Array:
    if isinstance(fitted, _Constant):
        mean = np.broadcast_to(fitted.mean, (len(response), *np.shape(fitted.mean)))
    elif isinstance(fitted, _Classifier):
        mean = np.zeros((len(response), fitted.n_classes))
        mean[:, fitted.classes] = fitted.fitted.predict_proba(matrix)
    elif response.family == "binomial":
        mean = fitted.predict_proba(matrix)[:, -1].astype(float)
    else:
        mean = np.ravel(fitted.predict(matrix)).astype(float)
    if response.offset is None:
        return mean
    return np.asarray(mean + response.offset if response.family == "gaussian" else mean * np.exp(response.offset))
