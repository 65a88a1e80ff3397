"""Run the online model over the rows under one assignment, and search for its penalty.

The penalty is one over the prior variance of a coefficient. It is given as a step on a grid of half decades, and one
pass tries four steps at once.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy import sparse

from aliaskit.base.numba_internals import N_LANES
from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.response import Response
from aliaskit.gain_lost import online_ridge
from aliaskit.gain_lost.folds import Fold, within
from aliaskit.gain_lost.layout import Layout, Matrix
from aliaskit.gain_lost.row_blocks import FIRST_TARGET, PLACE, WEIGHT, Block, overlapped
from aliaskit.gain_lost.training_rows import Training
from aliaskit.linalg.model_matrix import Model
from aliaskit.models.holdout import N_BATCHES
from aliaskit.models.ridge import Precision, Problem

_FAMILY_CODES = {"gaussian": online_ridge.GAUSSIAN, "binomial": online_ridge.BINOMIAL, "poisson": online_ridge.POISSON}
_UNSCORED = np.empty((0, N_LANES))
# Prior variances are in units of one row's noise. That of a feature's coefficient is _STEP ** step.
_STEP = 10**0.5
_LEAST_STEP = -16
MOST_STEP = 8
# An error in the intercept leaves only a small gradient, so the solve must go further than one for scores usually does.
_EXACT_ENOUGH = Precision(1e-3, 1e-2, 0.1)
_ENTRIES_AT_ONCE = 2**19  # Once encoded, this many stay in the cache until the model has read them.
_MANY_SINGLETONS = 0.05  # In an average row.
_FREE_VARIANCE = 0.1  # Of the change from the baseline in the intercept, and in each covariate's term.


def step_of(prior_variance: float) -> float:
    return math.log(prior_variance, _STEP)


class Passes:
    """Runs models of one assignment. Where the rows are one block, it is encoded only once."""

    def __init__(self, training: Training, assignment: Assignment) -> None:
        self._training = training
        self._layout = Layout.of(assignment, training.n_terms, training.is_singleton)
        self._encoded = self._layout.encode(training.blocks[0]) if training.is_in_memory else None

    def run(self, fold: Fold, steps: Array, learning_rate: Array | float = 1.0) -> tuple[Array, Array]:
        """A model for each of four steps of the prior variance, from one reading of the rows.

        `learning_rate` multiplies the variance of the intercept and the covariates, in each model.
        Returns the coefficients (steps by targets by columns) and the deviances (steps by batches).
        """
        states = self._priors(steps, learning_rate)
        deviances = np.zeros((N_BATCHES, N_LANES))
        family = _FAMILY_CODES[self._training.family]
        penalties = self._training.curvature.mean() / _STEP**steps
        start = 0
        for block, matrix in self._blocks():
            held = range(start, start + len(block))
            batches = self._training.hold_out.batch(block.numbers[PLACE], start)
            targets = block.numbers[FIRST_TARGET:]
            for state, y, baseline in zip(states, targets[::2], targets[1::2], strict=True):
                rows = (*matrix, y, block.numbers[WEIGHT], baseline, batches, family)
                for span in (within(learnt, held) for learnt in fold.learnt):
                    online_ridge.learn(*rows, span.start, span.stop, state, _UNSCORED, self._layout.spare)
                span = within(fold.scored, held)
                if fold.scored.start in held and not fold.goes_on_learning:
                    state[1::2] = 0
                    if self._is_solved_exactly:
                        state[::2] = _solved(self._problem(fold, block, y, baseline), state[::2], penalties)
                online_ridge.learn(*rows, span.start, span.stop, state, deviances, self._layout.spare)
            start = held.stop
        return np.moveaxis(states[:, ::2], -1, 0), deviances.T

    @property
    def _is_solved_exactly(self) -> bool:
        """The online model divides the mean only roughly between the intercept and the levels.

        That matters little until many scored rows have unseen levels. Later rows do, and so do shuffled ones if many
        levels occur once. There its coefficients only start an exact solve, if the rows are in memory.
        """
        training = self._training
        has_unseen_levels = not training.hold_out.takes_turns or training.singleton_squares > _MANY_SINGLETONS
        return training.is_in_memory and has_unseen_levels

    def _problem(self, fold: Fold, block: Block, y: Array, baseline: Array) -> Problem:
        assert self._encoded is not None
        ends, columns, values = self._encoded
        width = self._layout.n_penalised + self._training.n_terms
        rows = np.concatenate([np.arange(span.start, span.stop) for span in fold.learnt])
        matrix = sparse.csr_array((values.astype(float), columns, ends), (len(block), width))[rows]
        response = Response(y[rows], self._training.family, block.numbers[WEIGHT, rows], baseline[rows])
        return Problem(Model(matrix, np.ones((len(rows), 1)), self._training.n_terms), response)

    def effects(self, fold: Fold, step: float) -> Array:
        """Targets by codes: the coefficient of each one's first column. It is 0 where that is the spare one."""
        coefficients = self.run(fold, np.full(N_LANES, step))[0][0]
        return np.asarray(coefficients[:, self._layout.entries["column"][:, 0]])

    def predict(self, fold: Fold, step: float, most_rows: int) -> tuple[Array, Array]:
        """The numbers of up to about `most_rows` scored rows, and each target's linear predictor in those rows."""
        coefficients = np.asfortranarray(self.run(fold, np.full(N_LANES, step))[0][0])  # A copy, without variances.
        numbers: list[Array] = []
        predictors: list[Array] = []
        for block in _in_pieces(fold.scored_blocks(self._training)):
            ends, columns, values = self._layout.encode(block)
            matrix = sparse.csr_array((values, columns, ends), (len(block), coefficients.shape[1]))
            intercepts = coefficients[:, -1:]
            numbers.append(block.numbers)
            predictors.append(block.numbers[FIRST_TARGET + 1 :: 2] + intercepts + (matrix @ coefficients.T).T)
            if sum(part.shape[1] for part in numbers) >= most_rows:
                break
        return np.concatenate(numbers, axis=1), np.concatenate(predictors, axis=1)

    def _priors(self, steps: Array, learning_rate: Array | float) -> Array:
        curvature = self._training.curvature
        n_penalised = self._layout.n_penalised
        states = np.zeros((len(curvature), n_penalised + self._training.n_terms + 1, 2, N_LANES), np.float32)
        variance = _STEP**steps / curvature.mean()
        states[:, :n_penalised, 1] = variance
        # Levels that are seen once teach nothing, but they damp each step of the intercept and the covariates, and so
        # spare the model those steps' noise. That would pass for a gain, so the free variance makes up for it.
        noise = 1 / curvature[:, None, None] + self._training.singleton_squares * variance * bool(n_penalised)
        states[:, n_penalised:, 1] = _FREE_VARIANCE * noise * learning_rate
        return states.reshape(len(curvature), -1, N_LANES)

    def _blocks(self) -> Iterable[tuple[Block, Matrix]]:
        if self._encoded is not None:
            return [(self._training.blocks[0], self._encoded)]
        return overlapped(lambda piece: (piece, self._layout.encode(piece)), _in_pieces(self._training.blocks))


def _in_pieces(blocks: Iterable[Block]) -> Iterable[Block]:
    return (piece for block in blocks for piece in block.pieces(_ENTRIES_AT_ONCE))


def _solved(problem: Problem, online: Array, penalties: Array) -> Array:
    """The exact coefficients at each penalty, as columns by penalties, starting from those of the online model."""
    found: dict[float, Array] = {}
    for penalty, start in zip(penalties, online.T.astype(float), strict=True):
        if penalty not in found:
            found[penalty] = problem.fit(penalty, start[None], _EXACT_ENOUGH)[0]
    return np.transpose([found[penalty] for penalty in penalties])


def min_learning_rate(training: Training, step: float) -> float:
    """How much one-hot with this prior can slow the intercept and the covariates: the mean of 1 / (1 + h s).

    After j of its k rows a level adds p / (1 + j p) to h s, where p is h times the prior variance. Over the rows
    after its first, that comes to at most log((1 + (k - 1/2) p) / (1 + p / 2)).
    """
    levels = training.levels[0]
    prior = _STEP**step
    peak = max(1 / training.curvature.mean(), 1)  # At the row of a rare event, h is far above its mean, and nears 1.
    repeated = levels.count[levels.count > 1]
    later = peak * np.log1p((repeated - 1) * prior / (1 + prior / 2)).sum() / levels.n_rows
    new_per_row = len(levels) / levels.n_rows
    with_new = min(new_per_row, 1)  # At most this share of the rows is the first of some level.
    first = peak * prior * new_per_row / with_new
    rate = with_new / (1 + first + later) + (1 - with_new) / (1 + later)
    return min(
        float(rate * (1 + training.singleton_squares * prior)), 1.0
    )  # The free variance has made up for singletons.


def cross_validated(runs: Sequence[tuple[Fold, Passes]], guess: float, most: int = MOST_STEP) -> tuple[float, Array]:
    """The best step of the prior variance up to `most`, and each batch's deviance there, summed over the folds.

    The search tries the four whole steps around `guess`, and goes on outwards while the best is at an end. A parabola
    through the best and its neighbours then refines it.
    """
    found: dict[int, Array] = {}
    first = min(math.floor(guess) - 1, most + 1 - N_LANES)
    while True:
        steps = np.arange(first, first + N_LANES)
        deviances = np.sum([passes.run(fold, steps)[1] for fold, passes in runs], axis=0)
        found |= {step: each for step, each in zip(steps.tolist(), deviances, strict=True) if step <= most}
        best = min(sorted(found), key=lambda step: found[step].sum())
        if min(found) < best < max(found):
            break
        if not _LEAST_STEP < best < most:
            return best, found[best]
        first = best + 1 if best == max(found) else best - N_LANES
    around = np.array([found[step] for step in (best - 1, best, best + 1)])
    below, middle, above = around.sum(axis=1)
    shift = float((below - above) / (2 * (below - 2 * middle + above)))
    lagrange = np.array([shift * (shift - 1) / 2, 1 - shift**2, shift * (shift + 1) / 2])
    return best + shift, lagrange @ around
