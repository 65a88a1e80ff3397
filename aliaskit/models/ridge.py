"""Fit a ridge model to any outcome, and choose its penalty by the deviance of held-out rows.

A number takes one linear solve, a binary or count outcome takes Newton steps, and several classes are fitted one
against the rest. The caller says how precise a fit must be, since ranking penalties needs less than a coefficient does.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.base.blas import dot
from aliaskit.base.types import Array, Sparse
from aliaskit.data.response import Response
from aliaskit.linalg.gram import ROUNDING, Gram
from aliaskit.linalg.model_matrix import Model
from aliaskit.models import glm

# In units of one row's information, which is the variance function at the mean.
PENALTIES = np.logspace(-2, 5, 15)
_NEGLIGIBLE = 1e-5  # A share of the held-out deviance.


@dataclass(frozen=True)
class Precision:
    """How far a fit is taken. A linear model is one solve, and the others take Newton steps."""

    linear_residual: float  # The share of the gradient that a solve may leave.
    newton_residual: float
    last_step: float  # A step that moves no row's predictor by more than this is the last.


# A ranking of penalties needs less than a score does, and a score less than a coefficient.
FOR_TUNING = Precision(1e-2, 0.1, 1.0)
FOR_SCORES = Precision(1e-2, 0.05, 0.3)
FOR_COEFFICIENTS = Precision(1e-6, 1e-3, 1e-3)


@dataclass(eq=False)
class Problem:
    """A design matrix and the response in its rows.

    Coefficients have a row for each of `outcomes`. Means have a column for each class, if there are several.
    """

    model: Model
    response: Response
    baseline: "Problem | None" = None  # The same without the penalised columns.
    # Before Python 3.12, a cached_property would make the threads take turns at this.
    _equations: "_LeastSquares | None" = field(default=None, init=False)

    def with_columns(self, encoded: Sparse) -> "Problem":
        """This problem, which has only covariates, with the penalised columns `encoded` before them."""
        if self.model.n_free:
            encoded = sparse.csr_array(sparse.hstack([encoded, self.model.z], "csr"))
        return Problem(replace(self.model, z=encoded), self.response, self)

    def take(self, rows: Array) -> "Problem":
        dense = self.model.x.T.take(rows, axis=1).T  # A model reads it column by column.
        return Problem(replace(self.model, z=self.model.z[rows], x=dense), self.response.take(rows))

    @property
    def _least_squares(self) -> "_LeastSquares":
        self._equations = self._equations or _LeastSquares.of(self.model, self.response)
        return self._equations

    @cached_property
    def _unpenalised(self) -> Array:
        return replace(self).fit(0.0, None, FOR_COEFFICIENTS)  # The copy takes the equations' memory with it.

    def without_features(self) -> Array:
        """The covariates' own fit, with 0 for every penalised column."""
        return np.pad((self.baseline or self)._unpenalised, ((0, 0), (self.model.n_penalised, 0)))

    def fit(self, penalty: float, start: Array | None, precision: Precision) -> Array:
        """By default it starts from the covariates' own fit, or a loose solve would spend its precision on them."""
        if start is None and self.baseline is not None and self.baseline.model.size > 1:
            start = self.without_features()
        starts = [None] * len(self.response.classes or [0]) if start is None else list(start)
        if self.response.family == "gaussian":
            return self._least_squares.solve(penalty, starts[0], precision.linear_residual)[None]
        pairs = zip(outcomes(self.response), starts, strict=True)
        return np.array([_by_newton(self.model, outcome, penalty, first, precision) for outcome, first in pairs])

    def gram(self, mean: Array) -> Gram:
        """X'WX, where W is each row's information at this mean."""
        if self.response.family == "gaussian":
            return self._least_squares.gram
        return Gram.of(self.model, glm.weighted(self.response, glm.FAMILIES[self.response.family].variance(mean)))

    def predict(self, coef: Array) -> Array:
        """The mean of each row. Classes are fitted one against the rest, and their chances scaled to add up to 1."""
        if self.response.family == "multinomial":
            chances = np.column_stack([glm.FAMILIES["binomial"].mean(self.model.predict(row)) for row in coef])
            # Scaling the token chance of a class that training lacks would reward any fit that lowers the others.
            is_absent = coef[:, self.model.n_sparse] == glm.FAMILIES["binomial"].link(np.zeros(1))
            return np.where(is_absent, chances, chances / chances.sum(axis=1, keepdims=True))
        return glm.fitted_mean(self.model, self.response, coef[0])


@dataclass(frozen=True)
class _LeastSquares:
    """The normal equations of a linear model, which every penalty shares.

    They are of the outcome less its mean, so that a large mean costs no precision.
    """

    gram: Gram
    projection: Array  # X'W(y - mean).
    intercept: Array  # The coefficients that fit the mean alone.
    floor: float

    @classmethod
    def of(cls, model: Model, response: Response) -> "_LeastSquares":
        y = response.values if response.offset is None else response.values - response.offset
        intercept = np.zeros(model.size)
        intercept[model.n_sparse] = mean = np.average(y, weights=response.weights)
        centred = y - mean
        score = glm.weighted(response, centred)
        weights = np.ones(len(y)) if response.weights is None else response.weights
        floor = ROUNDING * dot(score, centred)
        return cls(Gram.of(model, weights), model.project(score), intercept, floor)

    def solve(self, penalty: float, start: Array | None, tolerance: float) -> Array:
        start = self.intercept if start is None else start
        gradient = self.projection - self.gram.times(start - self.intercept) - self.gram.model.ridge(penalty) * start
        return start + self.gram.solve(penalty, gradient, tolerance, self.floor)


def outcomes(response: Response) -> list[Response]:
    """The response itself, or each of its classes against the rest."""
    return [response.one_against_rest(at) for at in range(len(response.classes))] or [response]


def _by_newton(model: Model, outcome: Response, penalty: float, start: Array | None, precision: Precision) -> Array:
    family = glm.FAMILIES[outcome.family]
    if outcome.family == "binomial" and outcome.values.min() == outcome.values.max():
        coef = np.zeros(model.size)  # The intercept would run off without end.
        coef[model.n_sparse] = family.link(outcome.values[0])
        return coef
    return glm.fit(
        model,
        family,
        outcome.values,
        penalty,
        start,
        tolerance=precision.last_step**2,
        accuracy=precision.newton_residual,
        strict=False,
        weights=outcome.weights,
        offset=outcome.offset,
    )


def deviance(response: Response, mean: Array) -> Array:
    """Each row's deviance, times its weight."""
    if response.family == "multinomial":
        found = -2 * np.log(np.maximum(mean[np.arange(len(response)), response.values], 1e-15))
    else:
        found = glm.FAMILIES[response.family].deviance(response.values, mean)
    return glm.weighted(response, found)


def null_mean(response: Response) -> Array:
    """Each row's mean under a model of an intercept and the offset alone."""
    n_rows = len(response)
    if response.family == "multinomial":
        totals = np.bincount(response.values, response.weights, len(response.classes))
        return np.broadcast_to(totals / totals.sum(), (n_rows, len(totals)))
    if response.offset is None:
        return np.broadcast_to(np.average(response.values, weights=response.weights), n_rows)
    problem = Problem(Model(sparse.csr_array((n_rows, 0)), np.ones((n_rows, 1))), response)
    return problem.predict(problem.fit(0.0, None, FOR_COEFFICIENTS))


def _row_information(response: Response) -> float:
    means = [np.average(outcome.values, weights=outcome.weights) for outcome in outcomes(response)]
    family = glm.FAMILIES["binomial" if response.classes else response.family]
    return max(float(family.variance(np.array(means)).mean()), 0.01)


class _Path:
    """The held-out deviance at each of the penalties that have been tried. A fit starts from its neighbour's."""

    def __init__(self, folds: Sequence[tuple[Problem, Problem]]) -> None:
        self.folds = folds
        self.penalties = PENALTIES * _row_information(folds[0][0].response)
        self.losses: dict[int, float] = {}
        self.coefs: dict[int, list[Array]] = {}

    def loss(self, step: int) -> float:
        if step not in self.losses:
            starts = self.coefs.get(step + 1) or self.coefs.get(step - 1)
            self.losses[step] = 0.0
            self.coefs[step] = []
            for at, (train, held_out) in enumerate(self.folds):
                start = starts[at] if starts else None
                coef = train.fit(float(self.penalties[step]), start, FOR_TUNING)
                self.losses[step] += float(deviance(held_out.response, held_out.predict(coef)).sum())
                self.coefs[step].append(coef)
        return self.losses[step]

    def descend(self, step: int, direction: int) -> int:
        """Walk from `step` for as long as the loss falls by a share that matters, or falls ever faster."""
        last_fall = 0.0
        while 0 <= step + direction < len(self.penalties):
            fall = self.loss(step) - self.loss(step + direction)
            if not fall > 0:
                break
            step += direction
            if fall < min(last_fall, _NEGLIGIBLE * self.loss(step)):
                break
            last_fall = fall
        return step


def choose_penalty(folds: Sequence[tuple[Problem, Problem]]) -> tuple[float, Array | None]:
    """The penalty with the least held-out deviance over `folds` of training and held-out rows, and a fit at it.

    The search starts at a guess and walks downhill, which takes three or four fits where the whole path takes ten.
    """
    if not folds:
        return 1.0, None
    path = _Path(folds)
    encoded = folds[0][0].model.z
    # Features that overlap share one signal between them, so each needs more shrinking. Strong penalties are
    # the quick ones to fit, so the guess errs on that side.
    guess = 20 * max(encoded.nnz / encoded.shape[0], 1)
    first = int(np.abs(np.log(PENALTIES / guess)).argmin())
    best = path.descend(first, -1)
    if best == first:
        best = path.descend(first, +1)
    return float(path.penalties[best]), path.coefs[best][-1]
