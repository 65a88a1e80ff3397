"""Which levels lose their signal under an assignment, given one-hot's estimates of their effects."""

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment


def signal_lost(weight: Array, effects: Array, assignment: Assignment) -> Array:
    """For each level, its part of the squared error left when each column fits one coefficient to its levels' effects.

    With weights w, signs s and effects b, that error is sum(w b^2) - sum(w s b)^2 / W, where W = sum(w). It goes to the
    levels in proportion to w b^2 (1 - w / W): their signal, times the others' share of the column. A level with several
    columns loses what it does in its best, and one with none loses all. `effects` is outcomes by levels.
    """
    writes = assignment.columns >= 0
    level = np.nonzero(writes)[0]
    column = np.unique(assignment.columns[writes], return_inverse=True)[1]
    sign = np.sign(assignment.values[writes])
    column_weight = np.bincount(column, weight[level])
    others_share = 1 - weight[level] / column_weight[column]

    lost = np.zeros(len(weight))
    for effect in effects:
        signal = weight * effect**2
        fitted = np.bincount(column, (weight * effect)[level] * sign) ** 2 / column_weight
        error = np.maximum(np.bincount(column, signal[level]) - fitted, 0)
        exposed = signal[level] * others_share
        total = np.bincount(column, exposed)
        by_entry = np.full(writes.shape, np.inf)
        by_entry[writes] = exposed * np.divide(error, total, np.zeros(len(total)), where=total > 0)[column]
        lost += np.where(writes.any(axis=1), by_entry.min(axis=1), signal)
    return lost
