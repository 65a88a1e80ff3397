"""Measure how fragile a rarely used column is, from the number of rows in which it is not zero.

Such a column has near-zero variance. A fold of cross-validation or a bootstrap sample can miss all of its rows, and a
model that is trained there has no coefficient for it.
"""

import numpy as np

from aliaskit.base.types import Array


def frequency_ratio(n_positive: Array, n_negative: Array, n_rows: int) -> Array:
    """How many times as frequent a column's commonest value is as its next; infinite if it is constant."""
    n_zero = np.maximum(n_rows - n_positive - n_negative, 0)
    _, second, first = np.sort([n_zero, n_positive, n_negative], axis=0)
    return np.asarray(np.divide(first, second, out=np.full(len(first), np.inf), where=second > 0))


def chance_zero_in_fold(n_nonzero: Array, n_rows: int, n_folds: int) -> Array:
    """The chance that one training set of a shuffled cross-validation misses every non-zero row.

    With k such rows among n, and f held out, it is C(f, k) / C(n, k), averaged over the sizes of the folds.
    """
    n_folds = min(n_folds, n_rows)
    small, n_large = divmod(n_rows, n_folds)
    chance = np.zeros(len(n_nonzero))
    drawn = np.arange(min(n_rows, 1100))  # Past that many rows the chance underflows.
    for held_out, how_many in ((small, n_folds - n_large), (small + 1, n_large)):
        all_held_out = np.cumprod(np.maximum(held_out - drawn, 0) / (n_rows - drawn))
        chance += how_many / n_folds * all_held_out[np.minimum(n_nonzero, len(drawn)) - 1]
    return chance


def chance_zero_in_bootstrap(n_nonzero: Array, n_rows: int) -> Array:
    """The chance that n draws with replacement miss all k non-zero rows: (1 - k/n)^n."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.exp(n_rows * np.log1p(-np.minimum(n_nonzero / n_rows, 1))))
