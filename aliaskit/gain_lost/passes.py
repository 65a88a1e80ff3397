"""Passes of the online model over the shuffled rows, and the search for its penalty."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pandas as pd

from aliaskit.base.numba_internals import N_LANES
from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.data.rows import Cells
from aliaskit.gain_lost import online_ridge
from aliaskit.gain_lost.row_blocks import Block, encode, overlapped
from aliaskit.gain_lost.training_rows import Training

Matrix: TypeAlias = tuple[Array, Array, Array]  # The ends, columns and values of a CSR matrix.

_FAMILY_CODES = {"gaussian": online_ridge.GAUSSIAN, "binomial": online_ridge.BINOMIAL, "poisson": online_ridge.POISSON}
_UNSCORED = np.empty((0, N_LANES))
# Prior variances are in units of one row's noise. That of a feature's coefficient is _STEP ** step.
_STEP = 10**0.5
_LEAST_STEP = -16
_MOST_STEP = 8
_FREE_VARIANCE = 0.1  # Of the change from the baseline in the intercept, and in each covariate's term.
_MANY_ROWS = 200_000


@dataclass(frozen=True)
class Fold:
    """The model learns from the rows `learnt`, and is then scored on the rows `scored` as it goes on learning."""

    learnt: tuple[range, ...]
    scored: range


def usual_folds(training: Training) -> tuple[Fold, ...]:
    """A scored row comes after about four fifths of all rows, as in five-fold cross-validation.

    With few rows, each half is scored after the other, so that every row counts.
    """
    n_rows = training.n_rows
    if len(training.shelf) > 1 or n_rows > _MANY_ROWS:
        return (Fold((range(n_rows * 3 // 5),), range(n_rows * 3 // 5, n_rows)),)
    first = range(n_rows // 2)
    second = range(n_rows // 2, n_rows)
    return Fold((first,), second), Fold((second,), first)


def fifths(training: Training, n_enough: int = _MANY_ROWS // 2) -> tuple[Fold, ...]:
    """Folds for an encoder that is fitted to the other four fifths: as many as it takes to score `n_enough` rows."""
    n_rows = training.n_rows
    if len(training.shelf) > 1:  # Blocks are read in order, so only the last fifth can come last.
        n_enough = 1
    edges = [n_rows * at // 5 for at in range(6)]
    n_learnt = n_rows * 7 // 10
    folds = []
    for start, stop in reversed(list(pairwise(edges))):
        wrapped = range(min(n_rows + start - n_learnt, n_rows), n_rows)
        folds.append(Fold((wrapped, range(max(start - n_learnt, 0), start)), range(start, stop)))
        if n_rows - start >= n_enough:
            break
    return tuple(folds)


@dataclass(frozen=True, eq=False)
class Layout:
    """What each code of the training rows writes, in columns that are numbered closely. The terms' come last."""

    writes: Array
    n_penalised: int

    @classmethod
    def of(cls, assignment: Assignment, n_terms: int) -> "Layout":
        columns = assignment.columns
        width = assignment.n_columns
        if width > 2 * columns.size:  # Memory follows the levels, not the width.
            position, used = pd.factorize(columns.ravel())
            columns = np.where(columns < 0, -1, position.reshape(columns.shape))
            width = len(used)
        n_levels = len(assignment)
        # A column and its value lie side by side, so that looking up a level misses the cache only once.
        writes = np.empty((n_levels + 1 + n_terms, assignment.n_entries), [("column", np.int32), ("value", np.float32)])
        writes["column"][:n_levels] = columns
        writes["value"][:n_levels] = assignment.values
        writes[n_levels:] = (-1, 1)
        writes["column"][n_levels + 1 :, 0] = width + np.arange(n_terms)
        return cls(writes, width)

    def encode(self, block: Block) -> Matrix:
        cells = block.cells
        if self.writes["column"][-1, 0] < 0 and not self.n_penalised:  # No features and no terms.
            cells = Cells(cells.codes[:0], np.zeros(len(block) + 1, np.int64))
        amounts = np.empty(0, np.float32) if cells.values is None else cells.values
        return encode(cells.row_ends(), cells.codes, amounts, self.writes)


class Passes:
    """Runs models of one assignment. Where the rows are one block, it is encoded only once."""

    def __init__(self, training: Training, assignment: Assignment) -> None:
        self._training = training
        self._layout = Layout.of(assignment, training.n_terms)
        self._encoded = self._layout.encode(training.shelf[0]) if len(training.shelf) == 1 else None

    def run(self, fold: Fold, steps: Array, pace: Array | float = 1.0) -> tuple[Array, Array]:
        """A model for each of four steps of the prior variance, from one reading of the rows.

        `pace` multiplies the variance of the intercept and the covariates, in each model.
        Returns the coefficients (steps by targets by columns) and the deviances (steps by batches).
        """
        states = self._priors(steps, pace)
        deviances = np.zeros((online_ridge.N_BATCHES, N_LANES))
        stages = [*((rows, _UNSCORED) for rows in fold.learnt), (fold.scored, deviances)]
        family = _FAMILY_CODES[self._training.family]
        start = 0
        for block, matrix in self._blocks():
            held = range(start, start + len(block))
            weights = block.numbers[0]
            for state, y, offset in zip(states, block.numbers[1::2], block.numbers[2::2], strict=True):
                for rows, scores in stages:
                    part = within(rows, held)
                    online_ridge.learn(*matrix, y, weights, offset, family, part.start, part.stop, state, scores)
            start = held.stop
        return np.moveaxis(states[:, ::2], -1, 0), deviances.T

    def _priors(self, steps: Array, pace: Array | float) -> Array:
        curvature = self._training.curvature
        n_penalised = self._layout.n_penalised
        states = np.zeros((len(curvature), n_penalised + self._training.n_terms + 1, 2, N_LANES), np.float32)
        variance = _STEP**steps / curvature.mean()
        states[:, :n_penalised, 1] = variance
        # Levels that are seen once teach nothing, but they damp each step of the intercept and the covariates, and so
        # spare the model those steps' noise. That would pass for a gain, so the free variance makes up for it.
        noise = 1 / curvature[:, None, None] + self._training.lone * variance * bool(n_penalised)
        states[:, n_penalised:, 1] = _FREE_VARIANCE * noise * pace
        return states.reshape(len(curvature), -1, N_LANES)

    def _blocks(self) -> Iterable[tuple[Block, Matrix]]:
        shelf = self._training.shelf
        if self._encoded is not None:
            return [(shelf[0], self._encoded)]
        return overlapped(lambda block: (block, self._layout.encode(block)), shelf)


def least_pace(training: Training, step: float, levels: Levels) -> float:
    """How much one-hot with this prior can slow the intercept and the covariates: the mean of 1 / (1 + h s).

    After j of its k rows a level adds p / (1 + j p) to h s, where p is h times the prior variance. Over the rows
    after its first, that comes to at most log((1 + (k - 1/2) p) / (1 + p / 2)).
    """
    prior = _STEP**step
    peak = max(1 / training.curvature.mean(), 1)  # At the row of a rare event, h is far above its mean, and nears 1.
    later = peak * np.log1p((levels.count - 1) * prior / (1 + prior / 2)).sum() / levels.n_rows
    new_a_row = len(levels) / levels.n_rows
    with_new = min(new_a_row, 1)  # At most this share of the rows is the first of some level.
    first = peak * prior * new_a_row / with_new
    pace = with_new / (1 + first + later) + (1 - with_new) / (1 + later)
    return min(float(pace * (1 + training.lone * prior)), 1.0)  # The free variance has made up for lone levels.


def within(rows: range, held: range) -> slice:
    """Those of `rows` that a block holds, counted from its first."""
    start = max(rows.start, held.start) - held.start
    return slice(start, max(min(rows.stop, held.stop) - held.start, start))


def cross_validated(runs: Sequence[tuple[Fold, Passes]], guess: float) -> tuple[float, Array]:
    """The best step of the prior variance, and each batch's deviance there, summed over the folds.

    The search tries the four whole steps around `guess`, and goes on outwards while the best is at an end. A parabola
    through the best and its neighbours then refines it.
    """
    found: dict[int, Array] = {}
    first = math.floor(guess) - 1
    while True:
        steps = np.arange(first, first + N_LANES)
        deviances = np.sum([passes.run(fold, steps)[1] for fold, passes in runs], axis=0)
        found |= dict(zip(steps.tolist(), deviances, strict=True))
        best = min(sorted(found), key=lambda step: found[step].sum())
        if min(found) < best < max(found):
            break
        if not _LEAST_STEP < best < _MOST_STEP:
            return best, found[best]
        first = best + 1 if best == max(found) else best - N_LANES
    around = np.array([found[step] for step in (best - 1, best, best + 1)])
    below, middle, above = around.sum(axis=1)
    shift = float((below - above) / (2 * (below - 2 * middle + above)))
    lagrange = np.array([shift * (shift - 1) / 2, 1 - shift**2, shift * (shift + 1) / 2])
    return best + shift, lagrange @ around
