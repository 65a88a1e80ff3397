"""Kernels that multiply by a design X in one reading of its rows, with no temporary array of their length.

X is a CSR matrix (`ends`, `columns`, `values`) beside some dense columns. Those are the rows of `x`, and the first of
them is all ones.
"""

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array


@kernel
def write_product(ends: Array, columns: Array, values: Array, x: Array, v: Array, out: Array) -> None:
    """Write X v to `out`."""
    intercept = len(v) - len(x)
    for first in range(0, len(out), 1024):  # A run of rows stays in the cache from one loop to the next.
        rows = range(np.uint64(first), np.uint64(min(first + 1024, len(out))))
        constant = v[intercept]
        for row in rows:
            out[row] = constant
        for term in range(1, len(x)):
            factor = v[intercept + term]
            for row in rows:
                out[row] += factor * x[term, row]
        if len(values):
            for row in rows:
                total = out[row]
                at = np.uint64(ends[row])
                while at < ends[row + np.uint64(1)]:
                    total += values[at] * v[columns[at]]
                    at += np.uint64(1)
                out[row] = total


@kernel
def add_border(
    ends: Array, columns: Array, values: Array, x: Array, weights: Array, by_column: Array, corner: Array
) -> None:
    """Add the parts of X'WX that do not pair two sparse columns.

    A row of `by_column` gets a sparse column's products with each dense one, and then with itself. The lower
    triangle of `corner` gets those of the dense columns.
    """
    n_dense = np.uint64(len(x))
    for row in range(np.uint64(len(weights))):
        weight = weights[row]
        at = np.uint64(ends[row])
        while at < ends[row + np.uint64(1)]:
            column = columns[at]
            weighted = weight * values[at]
            by_column[column, 0] += weighted
            by_column[column, n_dense] += weighted * values[at]
            term = np.uint64(1)
            while term < n_dense:
                by_column[column, term] += weighted * x[term, row]
                term += np.uint64(1)
            at += np.uint64(1)
    for first in range(0, len(weights), 1024):
        rows = slice(first, first + 1024)
        for left in range(len(x)):
            weighted_run = weights[rows] * x[left, rows]
            for right in range(left + 1):
                corner[left, right] += np.dot(weighted_run, x[right, rows])


@kernel
def add_gram_times(
    ends: Array, columns: Array, values: Array, x: Array, weights: Array, v: Array, run: Array, out: Array
) -> None:
    """Add X'WX v to `out`. Rows go by in runs of the length of `run`, which fits the cache."""
    intercept = len(v) - len(x)
    first = np.uint64(0)
    while first < len(weights):
        length = np.uint64(len(run) if first + len(run) < len(weights) else len(weights) - first)
        for row in range(length):
            run[row] = v[intercept]
        for term in range(1, len(x)):
            factor = v[intercept + term]
            for row in range(length):
                run[row] += factor * x[term, first + row]
        run_total = 0.0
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
            run_total += total
        out[intercept] += run_total
        for term in range(1, len(x)):
            run_total = 0.0
            for row in range(length):
                run_total += run[row] * x[term, first + row]
            out[intercept + term] += run_total
        first += length
