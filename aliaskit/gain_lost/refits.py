"""Fit an encoder again on a fold's training rows, so that it knows nothing of the rows that score it.

The rows are already coded, so the allocating encoders are refitted from codes and counts, with no second reading.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.data.response import Response
from aliaskit.data.rows import Cells, Rows
from aliaskit.encoders.allocation import recency
from aliaskit.encoders.lookup import Lookup
from aliaskit.gain_lost.folds import Fold
from aliaskit.gain_lost.passes import Passes
from aliaskit.gain_lost.row_blocks import FIRST_TARGET, PLACE, WEIGHT, Block
from aliaskit.gain_lost.training_rows import Training
from aliaskit.gain_lost.trials import ByFrequency
from aliaskit.models.holdout import N_FOLDS, ByGroup, ByTime


def counted_in(training: Training, blocks: Iterable[Block]) -> tuple[Levels, Array | None]:
    """The audited levels, counted in some of the rows; and their recent weights, if the rows have times."""
    levels = training.levels[0]
    n_codes = training.n_levels + 1 + training.n_terms
    count = np.zeros(n_codes, np.int64)
    squares = None if levels.squares is None else np.zeros(n_codes)
    recent = np.zeros(n_codes) if isinstance(training.hold_out, ByTime) else None
    n_rows = 0
    for block in blocks:
        n_rows += len(block)
        cells = block.cells
        np.add.at(count, cells.codes, 1)
        weights = block.numbers[WEIGHT] * training.mean_weight
        if squares is not None:
            _add_squares(squares, cells, weights)
        if recent is not None:
            share_later = np.maximum(1 - block.numbers[PLACE] / training.hold_out.shares[0], 0)
            _add_squares(recent, cells, weights * recency(share_later))
    audited = slice(len(levels))
    counted = Levels(levels.features, count[audited], n_rows, None if squares is None else squares[audited])
    return counted, None if recent is None else recent[audited]


def _add_squares(totals: Array, cells: Cells, row_weights: Array) -> None:
    weights = cells.for_entries(row_weights)
    np.add.at(totals, cells.codes, weights if cells.values is None else weights * cells.values**2)


def by_frequency(training: Training, trial: ByFrequency, counted: Levels, recent: Array | None) -> Assignment:
    """The columns of all levels, under a table that is made from what `counted_in` gave."""
    seen = np.flatnonzero(counted.count)
    recent = recent[seen] if recent is not None and trial.favours_recent else None
    return _served(training, trial.lookup_for(counted.take(seen), recent), seen)


def _served(training: Training, lookup: Lookup, seen: Array) -> Assignment:
    """The columns of all levels, under a table that was fitted to the audited levels at the positions `seen`."""
    levels, *later = training.levels
    return Assignment.stacked([lookup.assign_beyond(levels, seen), *map(lookup.assign, later)])


def can_group_by_effect(training: Training, n_columns: int) -> bool:
    features = training.levels[0].features
    is_too_small = n_columns < len(features) or training.n_rows < 2 * N_FOLDS
    return training.is_in_memory and not is_too_small and not any(feature.is_numeric for feature in features)


def by_effect(training: Training, n_columns: int, fold: Fold) -> Passes:
    """The rows as EffectAwareEncoder encodes them: cross-fitted for training, and from its table for scoring."""
    from aliaskit.encoders.effect.cross_fitting import CrossFit
    from aliaskit.models.folds import group_codes, lazy_splits

    learnt = Block.stacked(list(fold.learnt_blocks(training)))
    order = np.arange(len(learnt))
    if training.first_read is not None:  # In the user's own order, the encoder's folds are those that they will get.
        order = np.argsort(np.delete(training.first_read, fold.scored))
    learnt = learnt.take(order)
    rows = _as_rows(learnt, training.levels[0])
    seen = np.flatnonzero(rows.levels.count)
    response = _as_response(training, learnt.numbers)
    groups = group_codes(learnt.numbers[PLACE], len(learnt)) if isinstance(training.hold_out, ByGroup) else None
    groups = groups if groups is not None and groups.any() else None
    splits = lazy_splits(N_FOLDS, response.values, groups, np.random.default_rng(0))
    grouped = CrossFit.of(rows.with_levels(seen), response, splits).grouped(n_columns)

    width = grouped.lookup.n_columns
    fitted = grouped.matrix()[np.argsort(order)]
    (scored,) = fold.scored_blocks(training)
    served = _served(training, grouped.lookup, seen).encode(scored.cells.where(scored.cells.codes < training.n_levels))
    matrix = sparse.csr_array(sparse.vstack([fitted[: fold.scored.start], served, fitted[fold.scored.start :]]))
    # The encoded columns take the place of the levels, and the covariates' terms are numbered after them again.
    block = training.blocks[0]
    terms = block.cells.where(block.cells.codes > training.n_levels)
    terms = replace(terms, codes=terms.codes - training.n_levels + width)
    encoded = Block.side_by_side([Cells(matrix.indices, matrix.indptr, matrix.data), terms], block.numbers)
    return Passes(training.on([encoded]), Assignment.single(np.arange(width, dtype=np.int32), None, width))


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
    weights = numbers[WEIGHT] if np.ptp(numbers[WEIGHT]) else None
    outcomes = numbers[FIRST_TARGET::2]
    if len(outcomes) == 1:
        baseline = numbers[FIRST_TARGET + 1]
        return Response(outcomes[0], training.family, weights, baseline if np.ptp(baseline) else None)
    found, codes = np.unique(np.arange(1, len(outcomes) + 1) @ outcomes, return_inverse=True)
    return Response(codes, "multinomial", weights, classes=tuple(map(str, found)))
