"""Choose which of the prepared rows train the online model, and which score it.

The rows lie in a random order within each part of the hold-out, so a fold is just ranges of row numbers. Shuffled rows
allow progressive validation, in which a row is scored and then learnt from. Later rows and new groups do not, because
the model would learn the very levels that are meant to be new to it.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aliaskit.gain_lost.row_blocks import Block
from aliaskit.gain_lost.training_rows import Training
from aliaskit.models.holdout import N_FOLDS

_MANY_ROWS = 200_000


@dataclass(frozen=True)
class Fold:
    """The model learns from the rows `learnt`, and is then scored on the rows `scored`."""

    learnt: tuple[range, ...]
    scored: range
    part: int = 0  # The part of the hold-out that is scored.
    goes_on_learning: bool = False

    def learnt_blocks(self, training: Training) -> Iterator[Block]:
        for rows in self.learnt:
            yield from _blocks_of(training, rows)

    def scored_blocks(self, training: Training) -> Iterator[Block]:
        return _blocks_of(training, self.scored)


def within(rows: range, held: range) -> slice:
    """Those of `rows` that a block holds, counted from its first."""
    start = max(rows.start, held.start) - held.start
    return slice(start, max(min(rows.stop, held.stop) - held.start, start))


def _blocks_of(training: Training, rows: range) -> Iterator[Block]:
    start = 0
    for at, length in enumerate(training.blocks.lengths):
        span = within(rows, range(start, start + length))
        if span.start < span.stop:
            yield training.blocks[at].between(span)
        start += length


def progressive_fold(n_rows: int) -> Fold:
    """Of the first `n_rows` rows, the last two fifths are each scored and then learnt from."""
    return Fold((range(n_rows * 3 // 5),), range(n_rows * 3 // 5, n_rows), goes_on_learning=True)


def usual_folds(training: Training) -> tuple[Fold, ...]:
    """Folds for a design that learns nothing from the rows.

    A shuffled row is scored after about four fifths of all rows, as in five-fold cross-validation. Where rows are few,
    each half is scored after the other, so that every row counts.
    """
    if len(training.part_sizes) > 1:
        return separate_folds(training)
    n_rows = training.n_rows
    if not training.is_in_memory or n_rows > _MANY_ROWS:
        return (progressive_fold(n_rows),)
    first = range(n_rows // 2)
    second = range(n_rows // 2, n_rows)
    return Fold((first,), second, goes_on_learning=True), Fold((second,), first, goes_on_learning=True)


def separate_folds(training: Training, n_enough: int = _MANY_ROWS // 2) -> tuple[Fold, ...]:
    """Folds that never learn from their scored rows: as many as it takes to score `n_enough` rows, last part first."""
    n_rows = training.n_rows
    edges = [0, *np.cumsum(training.part_sizes).tolist()]
    if len(training.part_sizes) == 1:
        edges = [n_rows * at // N_FOLDS for at in range(N_FOLDS + 1)]
    # Blocks on disk are read in order, so only the last part can be scored after all the others.
    if not (training.hold_out.takes_turns and training.is_in_memory):
        n_enough = 1
    folds = []
    for part in reversed(range(len(edges) - 1)):
        start, stop = edges[part : part + 2]
        if start < stop:
            folds.append(Fold((range(start), range(stop, n_rows)), range(start, stop), part))
        if n_rows - start >= n_enough:
            break
    return tuple(folds)
