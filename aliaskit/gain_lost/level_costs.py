"""Find which levels are to blame for a design's loss, so that an audit can name the costliest collisions.

Levels that share a column get one coefficient between them. Given each level's effect as one-hot estimates it, the
squared error which that causes is known for each column, and is divided among its levels.
"""

from collections.abc import Callable

import numpy as np

from aliaskit.base.threads import blocks
from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.measures.tallies import renumbered

_LEVELS_AT_ONCE = 2**17  # Work on this many stays in the cache, and takes no memory to speak of.


def signal_lost(weight: Array, effects: Array, assignment: Assignment) -> Array:
    """For each level, its part of the squared error left when each column fits one coefficient to its levels' effects.

    With weights w, signs s and effects b, that error is sum(w b^2) - sum(w s b)^2 / W, where W = sum(w). It goes to the
    levels in proportion to w b^2 (1 - w / W): their signal, times the others' share of the column. A level with several
    columns loses what it does in its best, and one with none loses all. `effects` is outcomes by levels.
    """
    columns = renumbered(assignment.columns)
    n_columns = columns.max(initial=0) + 2  # What is written nowhere adds up in the last.
    pieces = blocks(len(weight), _LEVELS_AT_ONCE)

    def by_column(terms: Callable[[slice], Array], is_signed: bool = False) -> Array:
        total = np.zeros(n_columns)
        for span in pieces:
            of_levels = terms(span)
            for column, value in zip(columns[span].T, assignment.values[span].T, strict=True):
                np.add.at(total, column, of_levels * np.sign(value) if is_signed else of_levels)
        return total

    column_weight = by_column(lambda span: weight[span])
    column_weight[column_weight == 0] = 1
    lost = np.zeros(len(weight))

    def add_losses(effect: Array) -> None:
        def signal(span: slice) -> Array:
            return np.asarray(weight[span] * effect[span].astype(float) ** 2)

        all_signal = by_column(signal)
        fitted = by_column(lambda span: weight[span] * effect[span], is_signed=True) ** 2 / column_weight
        exposed = all_signal - by_column(lambda span: signal(span) * weight[span]) / column_weight
        ratio = np.divide(np.maximum(all_signal - fitted, 0), exposed, np.zeros(n_columns), where=exposed > 0)
        for span in pieces:
            column = columns[span]
            share_lost = np.where(column < 0, np.inf, (1 - weight[span, None] / column_weight[column]) * ratio[column])
            lost[span] += signal(span) * np.nan_to_num(share_lost.min(axis=1), posinf=1)

    for effect in effects:
        add_losses(effect)
    return lost
