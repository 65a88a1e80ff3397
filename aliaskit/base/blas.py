"""Keep BLAS to one thread while aliaskit runs threads of its own.

NumPy's linear algebra library starts a thread for each core, and those keep spinning for a while after each call. They
would take the cores from the threads that fit models side by side.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from aliaskit.base.types import Array


def dot(first: Array, second: Array) -> float:
    """Of two vectors, without BLAS."""
    return float(np.einsum("i,i", first, second))


class _Limit:
    """It holds for the whole process, so of several overlapping calls only the last to end lifts it."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.undo = ExitStack()
        self.n_holders = 0


_limit = _Limit()


def _lift_in_child() -> None:
    """The threads that hold the limit do not survive a fork."""
    global _limit
    inherited, _limit = _limit, _Limit()
    inherited.undo.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_lift_in_child)


@cache
def _libraries() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    limit = _limit
    with limit.lock:
        if not limit.n_holders:
            limit.undo.enter_context(_libraries().limit(limits=1))
        limit.n_holders += 1
    try:
        yield
    finally:
        with limit.lock:
            limit.n_holders -= 1
            if not limit.n_holders:
                limit.undo.close()
