"""Turn estimates and standard errors into p-values, and allow for the testing of many at once.

`effects` tests thousands of levels and columns, so some would pass a plain 5% test by chance alone.
"""

import numpy as np
from scipy.special import stdtr, stdtrit

from aliaskit.base.types import Array

FALSE_ALARM_RATE = 0.05  # Of the one test of the whole encoding.
FALSE_DISCOVERY_RATE = 0.05
_MOST_DF = 1e9  # As good as normal.


def two_sided(estimate: Array, error: Array, df: Array | float, negligible: Array | float) -> Array:
    """Student's t test. It is NaN where the estimate is blank or only rounding."""
    size = np.abs(estimate)
    t = np.divide(size, np.maximum(error, 1e-6 * size), out=np.full(len(size), np.nan), where=size > negligible)
    return np.asarray(2 * stdtr(np.minimum(df, _MOST_DF), -t))


def margin(error: Array, df: Array) -> Array:
    """Half the width of a 95% interval."""
    return np.asarray(error * stdtrit(np.minimum(df, _MOST_DF), 0.975))


def q_values(p_values: Array) -> Array:
    """Benjamini and Hochberg's adjustment (1995), over the m tests that were made.

    The i-th smallest p-value gets the least of m p_j / j over j >= i.

    SciPy has this too, in a module that takes longer to import than most fits take to run.
    """
    found = np.full(len(p_values), np.nan)
    tested = np.flatnonzero(~np.isnan(p_values))
    falling = tested[np.argsort(-p_values[tested])]
    found[falling] = np.minimum.accumulate(p_values[falling] * len(tested) / np.arange(len(tested), 0, -1))
    return found


def is_discovery(p_values: Array) -> Array:
    return q_values(p_values) < FALSE_DISCOVERY_RATE


def simes(p_values: Array) -> float:
    """One p-value for the null that all of several hold: the least of m p_j / j (Simes, Biometrika 73, 1986)."""
    return float(np.fmin.reduce(q_values(p_values), initial=np.nan))
