"""Cholesky's method on dense matrices, arranged so that threads can work on several at once.

It reads only a Gram matrix, which is quick and loses half the digits, so models centre their numbers first.
rank_basis.py serves columns that must be taken as they are, in their own order.
"""

import ctypes
import threading

import numpy as np
from numba.extending import get_cython_function_address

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
