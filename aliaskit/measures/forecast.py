"""Forecasting `gain_lost` from counts alone."""

import numpy as np

from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels

FORECAST_ERROR = 0.07


def _gain(levels: Levels, column: "np.ndarray") -> float:
    n = levels.count.astype(float)
    share = np.log(np.diff(levels.starts) + 1.0) * (levels.by_feature(n > 1) > 0)
    tau = (0.25 * share / max(share.sum(), 1e-300))[levels.feature_index]
    writes = column >= 0
    n, tau = n[writes], tau[writes]
    column = np.unique(column[writes], return_inverse=True)[1]
    total = np.bincount(column, n)
    own = np.bincount(column, n * (n - 1) * tau)
    mixed = total * np.bincount(column, n * n * tau) - np.bincount(column, n * (2 * n - 1) * tau) + total * (total - 1)
    return max(float((2 * own / (total - 1 + p) - mixed / (total - 1 + p) ** 2).sum()) for p in np.logspace(0, 4, 9))


def forecast_gain_lost(levels: Levels, assignment: Assignment) -> float:
    full = _gain(levels, np.arange(len(levels)))
    lost = 1 - _gain(levels, assignment.column) / full if full > 0 else 0.0
    return min(max(lost, 0.0), 1.0)
