"""Cholesky's method on dense matrices, arranged so that threads can work on several at once.

It reads only a Gram matrix, which is quick and loses half the digits, so models centre their numbers first.
rank_basis.py serves columns that must be taken as they are, in their own order.
"""

import ctypes
import threading

import numpy as np
from numba.extending import get_cython_function_address

from aliaskit.base.compiling import kernel
from aliaskit.base.threads import blocks, stop_if_abandoned
from aliaskit.base.types import Array

_LEAST_SLOW_SIZE = 2500


def _lapack(name: str, *arguments: Array) -> None:
    """Call a routine on lower triangles, in place, with their size first. SciPy's wrappers would hold the GIL."""
    signature = ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_void_p] * len(arguments))
    routine = signature(get_cython_function_address("scipy.linalg.cython_lapack", name))

    def call() -> None:
        routine(b"L", *(argument.ctypes.data for argument in arguments))

    if arguments[0] < _LEAST_SLOW_SIZE:
        call()
        return
    # LAPACK cannot be interrupted, but a wait for it can.
    worker = threading.Thread(target=call, daemon=True)
    worker.start()
    while worker.is_alive():
        stop_if_abandoned()
        worker.join(0.1)


def pivoted_factor(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """Overwrite the upper triangle of a C-ordered matrix. Returns the lower factor of the rows and columns whose
    pivots exceed `tolerance`, in Fortran order, and all positions with those first."""
    size, rank, status = (np.array(value, np.intc) for value in (len(matrix), 0, 0))
    pivots = np.arange(1, len(matrix) + 1, dtype=np.intc)
    if matrix.diagonal().max(initial=0) > tolerance:  # LAPACK takes the first pivot untested.
        _lapack("dpstrf", size, matrix, size, pivots, rank, np.array(tolerance), np.empty(2 * len(matrix)), status)
    return np.ascontiguousarray(matrix[:rank, :rank]).T, pivots - 1


def inverse_from_factor(factor: Array) -> Array:
    inverse = factor.T.copy()
    size = np.array(len(factor), np.intc)
    if size:
        _lapack("dpotri", size, inverse, size, np.array(0, np.intc))
    _mirror(inverse)
    return inverse


def _mirror(matrix: Array) -> None:
    """Copy the upper triangle to the lower, in strips that fit the cache."""
    for rows in blocks(len(matrix), 64):
        corner = np.triu(matrix[rows, rows])
        matrix[rows.stop :, rows] = matrix[rows, rows.stop :].T
        matrix[rows, rows] = corner + np.triu(corner, 1).T


@kernel
def chi_squares(vectors: Array, covariances: Array, negligible: Array) -> tuple[Array, Array]:
    """For each vector v and covariance C, which may be singular: v' C^- v, and the rank of C.

    Cholesky's method pivots on the variance left in each entry over its `negligible` one, until none exceeds it.
    """
    n_groups, size = vectors.shape
    found = np.zeros(n_groups)
    rank = np.zeros(n_groups)
    factor = np.empty((size, size))
    for group in range(n_groups):
        gap = vectors[group].copy()
        least = negligible[group].copy()
        rest = np.diag(covariances[group])
        order = np.arange(size)
        for step in range(size):
            pivot = -1
            most = 1.0
            for at in range(step, size):
                if rest[at] > most * least[at] > 0:
                    pivot = at
                    most = rest[at] / least[at]
            if pivot < 0:
                break
            for values in (gap, least, rest):
                values[step], values[pivot] = values[pivot], values[step]
            order[step], order[pivot] = order[pivot], order[step]
            later = range(np.uint64(step + 1), np.uint64(size))
            row = factor[step]
            source = covariances[group, order[step]]
            for at in later:
                row[at] = source[order[at]]
            for earlier in factor[:step]:
                # The pivot's swap, without writing back the entry that is never read again.
                weight, earlier[pivot] = earlier[pivot], earlier[step]
                for at in later:
                    row[at] -= weight * earlier[at]
            scale = 1 / np.sqrt(rest[step])
            score = gap[step] * scale
            for at in later:
                row[at] *= scale
                rest[at] -= row[at] ** 2
                gap[at] -= row[at] * score
            found[group] += score**2
            rank[group] += 1
    return found, rank
