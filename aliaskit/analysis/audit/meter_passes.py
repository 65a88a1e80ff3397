"""Passes of the online model over the shuffled rows, and the search for its penalty."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from aliaskit.analysis.audit.meter_reading import Training
from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.measures import online
from aliaskit.measures.online_rows import Block

Matrix: TypeAlias = tuple[Array, Array, Array]  # The ends, columns and values of a CSR matrix.

_FAMILY_CODES = {"gaussian": online.GAUSSIAN, "binomial": online.BINOMIAL, "poisson": online.POISSON}
_NOTHING = np.empty(0)
# The prior variance of a coefficient is STEP ** step, in units of one row's noise.
STEP = 10**0.5
_LEAST_STEP = -14
_MOST_STEP = 6
TUNE = dict(free=0.1, rot=5, lo=0.7, hi=0.9)


@dataclass(frozen=True)
class Fold:
    """The model learns from the rows `learnt`, and is then scored on the rows `scored` as it goes on learning."""

    learnt: tuple[range, ...]
    scored: range


def folds_of(n_rows: int, n_blocks: int) -> list[Fold]:
    """Rows are scored when the model has seen four fifths of all on average, as in five-fold cross-validation.

    With few rows, the order is rotated until each has been scored once.
    """
    if n_blocks > 1 or TUNE["rot"] == 1:
        return [Fold((range(n_rows * 3 // 5),), range(n_rows * 3 // 5, n_rows))]
    n_folds = TUNE["rot"]
    edges = [n_rows * at // n_folds for at in range(n_folds + 1)]
    n_learnt = min(int(n_rows * (0.8 - 0.5 / n_folds)), n_rows - -(-n_rows // n_folds))
    folds = []
    for start, stop in zip(edges, edges[1:], strict=False):
        wrapped = range(min(n_rows + start - n_learnt, n_rows), n_rows)
        folds.append(Fold((wrapped, range(max(start - n_learnt, 0), start)), range(start, stop)))
    return folds


@dataclass(frozen=True, eq=False)
class Layout:
    """What each code of the training rows writes, in columns that are numbered closely. The terms' come last."""

    columns: Array
    values: Array
    n_penalised: int

    @classmethod
    def of(cls, assignment: Assignment, n_terms: int) -> "Layout":
        columns = assignment.columns
        width = assignment.n_columns
        if width > 4 * columns.size:  # Memory follows the levels, not the width.
            from aliaskit.data.distinct import factorize

            used, position = factorize(columns.ravel())
            columns = np.where(columns < 0, -1, position.reshape(columns.shape))
            width = len(used)
        n_levels = len(assignment)
        all_columns = np.full((n_levels + 1 + n_terms, assignment.n_entries), -1, np.int32)
        all_columns[:n_levels] = columns
        all_columns[n_levels + 1 :, 0] = width + np.arange(n_terms)
        values = np.ones(all_columns.shape, np.float32)
        values[:n_levels] = assignment.values
        return cls(all_columns, values, width)

    def encode(self, block: Block) -> Matrix:
        cells = block.cells
        amounts = np.empty(0, np.float32) if cells.values is None else cells.values
        return online.encode(cells.row_ends(), cells.codes, amounts, self.columns, self.values)


@dataclass(eq=False)
class Learner:
    """One model on one fold, with a state for each target."""

    fold: Fold
    states: list[Array]
    deviances: Array


class Passes:
    """Runs models of one layout. Where the rows are one block, it is encoded only once."""

    def __init__(self, training: Training, layout: Layout) -> None:
        self.training = training
        self.layout = layout
        self._encoded = layout.encode(training.shelf[0]) if len(training.shelf) == 1 else None

    def learner(self, fold: Fold, step: float) -> Learner:
        n_penalised = self.layout.n_penalised
        states = []
        for curvature in self.training.curvature:
            state = np.zeros((n_penalised + len(self.training.term_spread) + 1, 2))
            state[:n_penalised, 1] = STEP**step / self.training.curvature.mean()
            state[n_penalised:, 1] = TUNE["free"] / curvature
            states.append(state)
        return Learner(fold, states, np.zeros(online.N_BATCHES))

    def _blocks(self) -> Iterator[tuple[range, Block, Matrix]]:
        start = 0
        for block in self.training.shelf:
            yield range(start, start + len(block)), block, self._encoded or self.layout.encode(block)
            start += len(block)

    def run(self, learners: Sequence[Learner]) -> None:
        for held, block, matrix in self._blocks():
            for learner in learners:
                for rows in learner.fold.learnt:
                    self._learn(learner, block, matrix, _within(rows, held), _NOTHING)
                self._learn(learner, block, matrix, _within(learner.fold.scored, held), learner.deviances)

    def _learn(self, learner: Learner, block: Block, matrix: Matrix, rows: range, deviances: Array) -> None:
        family = _FAMILY_CODES[self.training.family]
        weights = block.numbers[0]
        for target, state in enumerate(learner.states if rows else []):
            y, offset = block.numbers[1 + 2 * target : 3 + 2 * target]
            online.learn(*matrix, y, weights, offset, family, rows.start, rows.stop, state, deviances)

    def deviances(self, folds: Sequence[Fold], steps: Sequence[float]) -> Array:
        """Steps by folds by batches."""
        groups = [[(fold, step) for step in steps for fold in folds]]
        if self._encoded is not None:  # Nothing is gained by sharing a pass, so one state at a time will do.
            groups = [[pair] for pair in groups[0]]
        found = []
        for group in groups:
            learners = [self.learner(fold, step) for fold, step in group]
            self.run(learners)
            found += [learner.deviances for learner in learners]
        return np.reshape(found, (len(steps), len(folds), online.N_BATCHES))


def _within(rows: range, held: range) -> range:
    """Those of `rows` that a block holds, counted from its first."""
    return range(max(rows.start, held.start) - held.start, min(rows.stop, held.stop) - held.start)


def tuned(deviances: Callable[[Sequence[float]], Array], start: int) -> tuple[float, Array]:
    """The best step of the prior variance, and the deviances there.

    The search walks downhill from `start`, and a parabola through the best step and its neighbours refines it.
    """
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
