"""Encoders that learn from the rows, fitted again without the rows on which they are scored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias, get_args

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.data.response import Response
from aliaskit.data.rows import Cells, Rows
from aliaskit.gain_lost.passes import Fold, Passes, within
from aliaskit.gain_lost.row_blocks import Block
from aliaskit.gain_lost.training_rows import Training

Frequency: TypeAlias = Literal["count", "weight"]

_INNER_FOLDS = 5


@dataclass(frozen=True, eq=False)
class FrequencyTable:
    """An assignment that pools some levels, and keeps apart just those that are most frequent in these rows.

    Scored as it stands, it would know which levels the held-out rows have.
    """

    levels: Levels
    assignment: Assignment
    frequency: Frequency
    unseen: Array  # For each feature, the column of a level that is new.

    @classmethod
    def of(cls, levels: Levels, assignment: Assignment) -> "FrequencyTable | None":
        """None if the assignment is of another kind, or was made from other rows."""
        column = assignment.column
        is_compact = column.min() >= 0 and column.max() < 2 * len(levels) + len(levels.features)
        if assignment.signed or not assignment.is_single or not is_compact:
            return None
        is_pooled = np.bincount(column)[column] > 1
        unseen = assignment.unseen or _lone_pools(levels, column, is_pooled)
        if unseen is None or not is_pooled.any():
            return None
        for span, columns in zip(levels.spans, unseen, strict=True):
            is_pooled[span] |= (column[span] >= columns.start) & (column[span] < columns.stop)
        for frequency in get_args(Frequency):
            found = cls(levels, assignment, frequency, np.array([columns.start for columns in unseen], np.int32))
            if all(_pools_the_rarest(found.overall[span], is_pooled[span]) for span in levels.spans):
                return found
        return None

    @property
    def overall(self) -> Array:
        return self.levels.weight if self.frequency == "weight" else self.levels.count

    @cached_property
    def _columns_by_rank(self) -> Array:
        column = self.assignment.column
        return column[np.lexsort((column, -self.overall, self.levels.feature_index))]

    def reranked(self, ranking: Array) -> Assignment:
        """The level of each rank in `ranking` gets the column that the level of that rank among all rows has now."""
        column = self.unseen[self.levels.feature_index]
        is_seen = ranking >= 0
        column[ranking[is_seen]] = self._columns_by_rank[is_seen]
        return Assignment.single(column, None, self.assignment.n_columns)


def _lone_pools(levels: Levels, column: Array, is_pooled: Array) -> tuple[range, ...] | None:
    """Each feature's one shared column, as OneHotEncoder makes for infrequent levels; None if a feature has more."""
    pools = []
    for span in levels.spans:
        shared = column[span][is_pooled[span]]
        if len(shared) and np.ptp(shared):
            return None
        pools.append(range(shared[0], shared[0] + 1) if len(shared) else range(-1, 0))
    return tuple(pools)


def _pools_the_rarest(frequency: Array, is_pooled: Array) -> bool:
    return bool(frequency[is_pooled].max(initial=0) <= frequency[~is_pooled].min(initial=frequency.max()))


def ranking_without(training: Training, levels: Levels, fold: Fold, frequency: Frequency) -> Array:
    """Each feature's levels from the most frequent down, in the rows that a fold does not score.

    Ties go by first appearance among the shuffled rows, which is random, and yet the same on every run. Levels
    that those rows lack are unseen, and stand as -1.
    """
    count = np.zeros(len(levels) + 1 + training.n_terms)
    first_seen = np.full(len(count), np.iinfo(np.int64).max)
    start = 0
    n_entries = 0
    for block in training.shelf:
        ends = block.cells.row_ends()
        scored = within(fold.scored, range(start, start + len(block)))
        unread = slice(ends[min(scored.start, len(block))], ends[min(scored.stop, len(block))])
        codes = np.delete(block.cells.codes, unread).astype(np.intp)
        weight = None
        if frequency == "weight":
            squares = 1 if block.cells.values is None else block.cells.values**2
            weight = np.delete(block.cells.for_entries(block.numbers[0]) * squares, unread)
        count += np.bincount(codes, weight, len(count))
        np.minimum.at(first_seen, codes, np.arange(n_entries, n_entries + len(codes)))
        start += len(block)
        n_entries += len(codes)
    order = np.lexsort((first_seen[: len(levels)], -count[: len(levels)], levels.feature_index))
    return np.where(count[order] > 0, order, -1)


def grouped_by_effect(training: Training, levels: Levels, n_columns: int, fold: Fold) -> Passes:
    """The rows as EffectAwareEncoder writes them, when it is fitted to those that the fold does not score."""
    from aliaskit.encoders.effect.cross_fitting import CrossFit
    from aliaskit.models.folds import lazy_splits

    block = training.shelf[0]
    test = np.arange(fold.scored.start, fold.scored.stop)
    train = np.delete(np.arange(len(block)), test)
    rows = _as_rows(block, levels)
    response = _as_response(training, block.numbers[:, train])
    splits = lazy_splits(_INNER_FOLDS, response.values, None, np.random.default_rng(0))
    grouped = CrossFit.of(rows.take(train), response, splits).grouped(n_columns)

    width = grouped.lookup.n_columns
    fitted = grouped.matrix()
    held_out = Assignment.single(grouped.lookup.column, None, width).encode_rows(rows.take(test))
    matrix = sparse.csr_array(sparse.vstack([fitted[: fold.scored.start], held_out, fitted[fold.scored.start :]]))
    terms = block.cells.where(block.cells.codes > len(levels))
    parts = [Cells(matrix.indices, matrix.indptr, matrix.data), replace(terms, codes=terms.codes - len(levels) + width)]
    own_columns = Assignment.single(np.arange(width, dtype=np.int32), None, width)
    return Passes(training.on(Block.side_by_side(parts, block.numbers)), own_columns)


def _as_rows(block: Block, levels: Levels) -> Rows:
    parts = []
    for span in levels.spans:
        cells = block.cells.where((block.cells.codes >= span.start) & (block.cells.codes < span.stop))
        ends = None if (cells.lengths() == 1).all() else cells.ends
        values = None if cells.values is None or (cells.values == 1).all() else cells.values.astype(float)
        parts.append(Cells(cells.codes - np.int32(span.start), ends, values))
    return Rows.counted(levels.features, parts)


def _as_response(training: Training, numbers: Array) -> Response:
    """The baseline's prediction is the offset, so the groups are adjusted for the covariates."""
    weights = numbers[0] if np.ptp(numbers[0]) else None
    outcomes = numbers[1::2]
    if len(outcomes) == 1:
        return Response(outcomes[0], training.family, weights, numbers[2] if np.ptp(numbers[2]) else None)
    found, codes = np.unique(np.arange(1, len(outcomes) + 1) @ outcomes, return_inverse=True)
    return Response(codes, "multinomial", weights, classes=tuple(map(str, found)))
