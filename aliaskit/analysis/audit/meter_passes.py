"""Passes of the online model over the shuffled rows, and the search for its penalty."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from aliaskit.analysis.audit.meter_training import Training
from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.distinct import factorize
from aliaskit.data.rows import Cells
from aliaskit.measures import online
from aliaskit.measures.online_rows import Block, overlapped

Matrix: TypeAlias = tuple[Array, Array, Array]  # The ends, columns and values of a CSR matrix.

_FAMILY_CODES = {"gaussian": online.GAUSSIAN, "binomial": online.BINOMIAL, "poisson": online.POISSON}
_UNSCORED = np.empty(0)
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
            used, position = factorize(columns.ravel())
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
        return online.encode(cells.row_ends(), cells.codes, amounts, self.writes)


@dataclass(frozen=True, eq=False)
class Learner:
    """One model: targets by columns by (mean, variance), and the deviance of each batch of its scored rows."""

    states: Array
    deviances: Array


class Passes:
    """Runs models of one layout. Where the rows are one block, it is encoded only once."""

    def __init__(self, training: Training, layout: Layout) -> None:
        self._training = training
        self._layout = layout
        self._encoded = layout.encode(training.shelf[0]) if len(training.shelf) == 1 else None

    @classmethod
    def of(cls, training: Training, assignment: Assignment) -> "Passes":
        return cls(training, Layout.of(assignment, training.n_terms))

    def tuned(self, fold: Fold, start: int) -> tuple[float, Array]:
        """The best step of the prior variance, and each batch's deviance there.

        The best prior hardly depends on the number of rows, so with very many it is chosen on the first of them.
        """
        pilot = self._training.pilot
        if pilot is None:
            return _tuned(partial(self.deviances, fold), start)
        step, _ = Passes(pilot, self._layout).tuned(usual_folds(pilot)[0], start)
        return step, self.deviances(fold, [step])[0]

    def _learner(self, step: float) -> Learner:
        curvature = self._training.curvature
        n_penalised = self._layout.n_penalised
        states = np.zeros((len(curvature), n_penalised + self._training.n_terms + 1, 2), np.float32)
        states[:, :n_penalised, 1] = _STEP**step / curvature.mean()
        states[:, n_penalised:, 1] = _FREE_VARIANCE / curvature[:, None]
        return Learner(states, np.zeros(online.N_BATCHES))

    def run(self, fold: Fold, steps: Sequence[float]) -> list[Learner]:
        """A model for each step of the prior variance, all from one reading of the rows."""
        learners = list(map(self._learner, steps))
        start = 0
        for block, matrix in self._blocks():
            held = range(start, start + len(block))
            for learner in learners:
                self._learn(fold, held, block, matrix, learner)
            start = held.stop
        return learners

    def _blocks(self) -> Iterable[tuple[Block, Matrix]]:
        shelf = self._training.shelf
        if self._encoded is not None:
            return [(shelf[0], self._encoded)]
        return overlapped(lambda block: (block, self._layout.encode(block)), shelf)

    def _learn(self, fold: Fold, held: range, block: Block, matrix: Matrix, learner: Learner) -> None:
        family = _FAMILY_CODES[self._training.family]
        weights = block.numbers[0]
        stages = [*((rows, _UNSCORED) for rows in fold.learnt), (fold.scored, learner.deviances)]
        for target, state in enumerate(learner.states):
            y, offset = block.numbers[1 + 2 * target : 3 + 2 * target]
            for rows, deviances in stages:
                part = within(rows, held)
                online.learn(*matrix, y, weights, offset, family, part.start, part.stop, state, deviances)

    def deviances(self, fold: Fold, steps: Sequence[float]) -> list[Array]:
        return [learner.deviances for learner in self.run(fold, steps)]


def within(rows: range, held: range) -> slice:
    """Those of `rows` that a block holds, counted from its first."""
    start = max(rows.start, held.start) - held.start
    return slice(start, max(min(rows.stop, held.stop) - held.start, start))


def cross_validated(folds: Sequence[Fold], passes: Callable[[Fold], Passes], start: int) -> tuple[float, Array]:
    """The step of the prior variance that is best on the first fold, and each batch's deviance over all folds."""
    step, deviances = passes(folds[0]).tuned(folds[0], start)
    for fold in folds[1:]:
        deviances = deviances + passes(fold).deviances(fold, [step])[0]
    return step, deviances


def _tuned(deviances: Callable[[Sequence[float]], list[Array]], start: int) -> tuple[float, Array]:
    """Walk downhill from `start`, and refine the best step by a parabola through it and its neighbours."""
    best = min(max(start, _LEAST_STEP + 1), _MOST_STEP - 1)
    found: dict[int, Array] = {}
    while True:
        around = [best - 1, best, best + 1]
        wanted = [step for step in around if step not in found]
        found |= dict(zip(wanted, deviances(wanted), strict=True))
        below, middle, above = (float(found[step].sum()) for step in around)
        if middle <= min(below, above):
            break
        best += 1 if above < below else -1
        if best in (_LEAST_STEP, _MOST_STEP):
            return best, found[best]
    bend = below - 2 * middle + above
    shift = (below - above) / (2 * bend) if bend > 0 else 0.0
    lagrange = shift * (shift - 1) / 2, 1 - shift**2, shift * (shift + 1) / 2
    return best + shift, np.tensordot(lagrange, [found[step] for step in around], 1)
