"""The effect-aware encoding, on rows that are already coded."""

from collections.abc import Sequence

import numpy as np

from aliaskit.analysis.compare.by_level import over_all_levels, product
from aliaskit.analysis.compare.fold import Coded, Encoded, Fold
from aliaskit.data.rows import Cells, Rows
from aliaskit.encoders.cross_fitting import group_by_effect


def effect_aware(fold: Fold, coded: Coded, budgets: Sequence[int]) -> list[Encoded]:
    splits = fold.cross_fitting_splits()
    if not splits or not coded.train.is_single or fold.train.response.classes:
        return [fold.blank(1) for _ in budgets]
    levels = coded.train.levels
    seen = np.flatnonzero(levels.count)
    rows = coded.train.with_levels(seen)
    found = []
    for budget in budgets:
        lookup, training = group_by_effect(rows, fold.train.response.values, budget, splits)
        from scipy import sparse

        index = np.column_stack([column[group] for group, column in training]).astype(np.int32)
        train = sparse.csr_array(
            (coded.train_matrix.data, index.ravel(), coded.train_matrix.indptr), (len(index), lookup.n_columns)
        )
        found.append(
            Encoded(train, product(coded.test_matrix, over_all_levels(lookup, levels, seen)), lookup.n_columns)
        )
    return found
