"""The standard error of a total over independent units, and the one meaning of "beyond noise"."""

import math

from aliaskit.base.blas import dot
from aliaskit.base.types import Array


def error_of_sum(deviations: Array) -> float:
    """√(G / (G - 1) Σ d²), for the deviations d of G independent units."""
    n_units = len(deviations)
    return math.sqrt(dot(deviations, deviations) * n_units / (n_units - 1)) if n_units > 1 else 0.0


def is_beyond_noise(value: float, error: float, n_units: float = math.inf) -> bool:
    """Whether an estimate is above 0 by three standard errors, or by Student's equivalent if the units are few.

    Every decision uses this one test. Two errors would not do, because designs and penalties are chosen on the very
    rows that score them.
    """
    from scipy.special import ndtr, stdtrit

    return bool(n_units > 1 and value > stdtrit(min(n_units - 1, 1e9), float(ndtr(3))) * error)
