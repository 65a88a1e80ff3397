"""Encode each feature as one number: its level's alphabetical rank, or its level's mean outcome.

These give what scikit-learn's OrdinalEncoder and TargetEncoder give, but from level codes, so they also take lists,
crosses, weights and offsets.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from aliaskit.analysis.compare.fold import Coded, Encoded, Fold
from aliaskit.base.types import Array, Sparse
from aliaskit.data.response import Response
from aliaskit.data.rows import Cells
from aliaskit.models import glm
from aliaskit.models.folds import LazySplit
from aliaskit.models.ridge import null_mean, outcomes


def ordinal(coded: Coded) -> Encoded:
    """As OrdinalEncoder: a level's rank in alphabetical order among the training levels, or -1 if it is unseen."""
    levels = coded.train.levels
    trained = []
    tested = []
    for at, span in enumerate(levels.spans):
        is_seen = levels.count[span] > 0
        rank = np.where(is_seen, np.cumsum(is_seen) - 1.0, -1.0)
        if levels.features[at].is_numeric:
            rank[:] = 1
        trained.append(_cell_scores(coded.train.cells[at], rank))
        tested.append(_cell_scores(coded.test.cells[at], rank))
    return _standardised(trained, tested)


def target(fold: Fold, coded: Coded) -> Encoded:
    """As TargetEncoder: each level's shrunken mean outcome, cross-fitted in training. Each class gets a column."""
    levels = coded.train.levels
    splits = fold.cross_fitting_splits()
    if not splits:
        return fold.blank(len(levels.features))
    is_numeric = [feature.is_numeric for feature in levels.features]
    trained = []
    tested = []
    for at in np.flatnonzero(is_numeric):
        trained.append(_cell_scores(coded.train.cells[at], np.ones(1)))
        tested.append(_cell_scores(coded.test.cells[at], np.ones(1)))
    for outcome in outcomes(fold.train.response):
        y, weights = _less_offset(outcome)
        for at in np.flatnonzero(np.logical_not(is_numeric)):
            n_levels = len(levels.features[at])
            out_of_fold, means = _cross_fitted(coded.train.cells[at], n_levels, y, weights, splits)
            trained.append(out_of_fold)
            tested.append(_cell_scores(coded.test.cells[at], means))
    return _standardised(trained, tested)


def _less_offset(outcome: Response) -> tuple[Array, Array | None]:
    """The centred outcome and its weights. With an offset, the working residual and weights of the null model."""
    mean = null_mean(outcome)
    if outcome.offset is None:
        return outcome.values - mean, outcome.weights
    variance = glm.FAMILIES[outcome.family].variance(mean)
    weights = glm.weighted(outcome, variance)
    return (outcome.values - mean) / variance, weights / weights.mean()


def _cross_fitted(
    cells: Cells, n_levels: int, y: Array, weights: Array | None, splits: Sequence[LazySplit]
) -> tuple[Array, Array]:
    """Each row's score from the other folds, and each level's from all rows. Rows that no fold tests get the mean."""
    whole = _moments(cells, n_levels, y, weights, slice(None))
    scores = np.zeros(len(y))
    for make in splits:
        train, test = make()
        if len(train) + len(test) == len(y):
            moments = whole - _moments(cells, n_levels, y, weights, test)
        else:
            moments = _moments(cells, n_levels, y, weights, train)
        scores[test] = _cell_scores(cells.take(test), _shrunken_means(moments))
    return scores, _shrunken_means(whole)


def _moments(cells: Cells, n_levels: int, y: Array, weights: Array | None, rows: Array | slice) -> Array:
    """For each level, the weighted sums of 1, y and y² over its entries in `rows`."""
    cells = cells.take(rows)
    values = cells.for_entries(y[rows])
    weight = None if weights is None else cells.for_entries(weights[rows])
    weighted = values if weight is None else weight * values
    return np.array(
        [np.bincount(cells.codes, terms, n_levels) for terms in (weight, weighted, weighted * values)], float
    )


def _shrunken_means(moments: Array) -> Array:
    """m + λ (m_i - m), with λ = n_i s² / (n_i s² + s_i²), where m and s² are the mean and variance over all levels.

    This is Micci-Barreca's (2001) empirical Bayes rule, which TargetEncoder calls `smooth="auto"`.
    """
    count, total, squares = moments
    is_seen = count > 1e-9
    if not is_seen.any():
        return np.zeros(len(count))
    mean = total.sum() / count.sum()
    variance = squares.sum() / count.sum() - mean**2
    count = np.where(is_seen, count, 1)
    level_mean = total / count
    level_variance = np.maximum(squares / count - level_mean**2, 0)
    trust = np.divide(
        count * variance, count * variance + level_variance, out=np.zeros(len(count)), where=is_seen & (variance > 0)
    )
    return np.asarray(mean + trust * (level_mean - mean))


def _cell_scores(cells: Cells, by_level: Array) -> Array:
    """For each row, the sum of its levels' scores times their values."""
    return np.asarray(by_level[cells.codes] if cells.is_single else cells.matrix(len(by_level)) @ by_level)


def _standardised(trained: Sequence[Array], tested: Sequence[Array]) -> Encoded:
    """A ridge must not depend on the units of a single numeric column."""
    for train, test in zip(trained, tested, strict=True):
        centre = train.mean()
        spread = train.std()
        factor = 1 / spread if spread > 1e-12 * max(abs(centre), np.abs(test).max()) else 0.0
        for column in (train, test):
            column -= centre
            column *= factor
    return Encoded(_full_matrix(trained), _full_matrix(tested), len(trained))


def _full_matrix(columns: Sequence[Array]) -> Sparse:
    values = np.column_stack(columns)
    n_rows, width = values.shape
    ends = np.arange(0, values.size + 1, width, dtype=np.int32 if values.size < 2**31 else np.int64)
    return sparse.csr_array((values.ravel(), np.tile(np.arange(width, dtype=np.int32), n_rows), ends), values.shape)
