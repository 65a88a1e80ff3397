"""Encode a fold without the outcome: by one-hot, by pooling rare levels, by a hash or by frequency.

The rows are already coded by level. So each encoding is a table from levels to columns, and one sparse product.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from aliaskit.analysis.compare.fold import Coded, Encoded
from aliaskit.base.types import Array, Sparse
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.encoders.frequency_aware import FrequencyAwareEncoder


def one_hot(coded: Coded) -> Encoded:
    """The columns of levels that training lacks stay empty there, and so get no weight."""
    return Encoded(coded.train_matrix, coded.test_matrix, int(np.count_nonzero(coded.train.levels.count)))


def assigned(coded: Coded, assignment: Assignment) -> Encoded:
    return Encoded(
        product(coded.train_matrix, assignment), product(coded.test_matrix, assignment), assignment.n_columns
    )


def product(matrix: Sparse, assignment: Assignment) -> Sparse:
    """Rows by levels times levels by columns. Entries that meet in a cell are not merged, which would take a sort."""
    columns = assignment.columns.clip(0).take(matrix.indices, axis=0)
    values = matrix.data[:, None]
    if not (assignment.n_entries == 1 and (assignment.values == 1).all()):
        values = values * assignment.values.take(matrix.indices, axis=0)
    ends: Array = matrix.indptr
    if assignment.n_entries > 1:
        ends = ends.astype(np.int32 if columns.size < 2**31 else np.int64) * assignment.n_entries
    return sparse.csr_array((values.ravel(), columns.ravel(), ends), (matrix.shape[0], assignment.n_columns))


def without_empty_columns(assignment: Assignment) -> Assignment:
    """A hash can have 2^31 columns, and time and memory must follow the levels."""
    if assignment.n_columns <= 4 * assignment.columns.size:
        return assignment
    used, position = np.unique(assignment.columns.clip(0), return_inverse=True)
    columns = position.reshape(assignment.columns.shape).astype(np.int32)
    return replace(assignment, columns=columns, n_columns=len(used))


def most_categories(levels: Levels, budget: int) -> int:
    """OneHotEncoder's largest `max_categories` whose total width fits the budget."""
    sizes = np.sort(levels.by_feature(levels.count > 0))
    spent = np.cumsum(sizes) - sizes
    return int(((budget - spent) // np.arange(len(sizes), 0, -1)).max())


def pooled(levels: Levels, budget: int) -> Assignment:
    """As OneHotEncoder with `max_categories`: a feature with that many levels pools its rarest, and unseen ones."""
    most = most_categories(levels, budget)
    column = np.full(len(levels), -1, np.int32)
    width = 0
    for span in levels.spans:
        count = levels.count[span]
        n_own = int(np.count_nonzero(count))
        if n_own >= most:
            n_own = most - 1
            column[span] = width
            width += 1
        column[span][np.argsort(count, kind="stable")[::-1][:n_own]] = width + np.arange(n_own)
        width += n_own
    return Assignment.single(column, (column >= 0).astype(np.int8), width)


def frequency_aware(levels: Levels, encoder: FrequencyAwareEncoder) -> Assignment:
    seen = np.flatnonzero(levels.count)
    return encoder.lookup_for(levels.take(seen)).assign_beyond(levels, seen)
