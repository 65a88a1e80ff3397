"""Merge features that use one vocabulary and table on purpose, as an item and a history of items do.

A linear model on such a table gives a level one coefficient, whichever of the features holds it. That is exactly a
list feature whose cell holds the entries of them all. So the features are read one by one and then merged into one
list under the first name. Equal levels become one level, and no analysis can take them for a collision.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from aliaskit.data.crosses import Coded
from aliaskit.data.levels import Levels
from aliaskit.data.plan import Plan
from aliaskit.data.rows import Cells, ends_of, runs


def merged_cells(members: Sequence[Coded]) -> Coded:
    """One feature whose cell in each row holds the entries of each member in turn."""
    return reduce(_side_by_side, members)


def _side_by_side(first: Coded, second: Coded) -> Coded:
    feature, *new_codes = first[0].united(second[0])
    both = [first[1], second[1]]
    ends = ends_of(both[0].lengths() + both[1].lengths())
    codes = np.empty(ends[-1], np.int32)
    values = None if all(cells.values is None for cells in both) else np.ones(ends[-1])
    starts = ends[:-1]
    for cells, new_code in zip(both, new_codes, strict=True):
        entries = runs(starts, cells.lengths())
        codes[entries] = new_code[cells.codes]
        if values is not None and cells.values is not None:
            values[entries] = cells.values
        starts = starts + cells.lengths()
    return replace(feature, is_list=True), Cells(codes, ends, values)


def merged_levels(apart: Levels, plan: Plan) -> Levels:
    """The levels of `plan`, from those that were counted for `plan.apart`."""
    if not plan.shared:
        return apart
    parts = []
    for name in plan.names:
        members = [apart.only([apart.names.index(member)]) for member in plan.members_of(name)]
        total = reduce(add, members)
        feature = replace(total.features[0], is_list=True) if len(members) > 1 else total.features[0]
        parts.append(replace(total, features=(feature,), n_rows=apart.n_rows))
    return Levels.joined(parts)
