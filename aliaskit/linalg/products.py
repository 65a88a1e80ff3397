"""Multiply a vector by X'WX in one reading of the rows of X. Conjugate gradients spend nearly all their time here.

X is a CSR matrix (`ends`, `columns`, `values`) beside some dense columns. Those are the rows of `x`, and the first of
them is all ones.
"""

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array


@kernel
def add_gram_times(
    ends: Array, columns: Array, values: Array, x: Array, weights: Array, v: Array, run: Array, out: Array
) -> None:
    """Add X'WX v to `out`. Rows go by in runs of the length of `run`, which fits the cache."""
    intercept = len(v) - len(x)
    first = np.uint64(0)
    while first < len(weights):
        length = np.uint64(len(run) if first + len(run) < len(weights) else len(weights) - first)
        run[:] = v[intercept]
        for term in range(1, len(x)):
            factor = v[intercept + term]
            for row in range(length):
                run[row] += factor * x[term, first + row]
        for row in range(length):
            total = run[row]
            at = start = np.uint64(ends[first + row])
            end = ends[first + row + np.uint64(1)]
            while at < end:  # A `for` would be unrolled, which is slower for a few entries.
                total += values[at] * v[columns[at]]
                at += np.uint64(1)
            total *= weights[first + row]
            while start < end:
                out[columns[start]] += values[start] * total
                start += np.uint64(1)
            run[row] = total
        for term in range(len(x)):
            out[intercept + term] += np.dot(run[:length], x[term, first : first + length])
        first += length
