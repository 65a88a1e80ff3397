"""Run a function over many items on all cores, with progress reported and Ctrl-C obeyed.

Threads are enough, because NumPy, Arrow and the compiled kernels release the GIL. Work that is already one of many
parallel jobs starts no threads of its own. The variable NUMBA_NUM_THREADS sets how many cores are used.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

from aliaskit.base.errors import InputError
from aliaskit.base.progress import tracked
from aliaskit.base.wording import quoted

Item = TypeVar("Item")
Done = TypeVar("Done")

_thread = threading.local()


def n_threads() -> int:
    """How many threads to start. Inside a worker whose pool already uses every core, it is 1."""
    if getattr(_thread, "pool_fills_the_cores", False):
        return 1
    if asked := os.environ.get("NUMBA_NUM_THREADS", "").strip():
        if not asked.isdecimal() or int(asked) < 1:
            raise InputError(f"The variable NUMBA_NUM_THREADS is {quoted(asked)}. Set it to a number, or unset it.")
        return int(asked)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def in_threads(work: Callable[[Item], Done], items: Iterable[Item], task: str = "") -> list[Done]:
    """`map` on all cores. The pool lives for one call, so a forked child never inherits it."""
    items = list(items)
    if len(items) < 2 or n_threads() == 1:
        return in_turn(work, items, task)
    fills_the_cores = len(items) >= n_threads()
    abandoned = threading.Event()
    pool = ThreadPoolExecutor(n_threads(), "aliaskit", _start_worker, (fills_the_cores, abandoned))
    try:
        return list(tracked(pool.map(work, items), len(items), task))
    finally:
        abandoned.set()
        pool.shutdown(cancel_futures=True)


def _start_worker(pool_fills_the_cores: bool, abandoned: threading.Event) -> None:
    _thread.pool_fills_the_cores = pool_fills_the_cores
    _thread.abandoned = abandoned


def stop_if_abandoned() -> None:
    """Only the main thread hears Ctrl-C, and it waits for its workers. So long work calls this now and then."""
    if hasattr(_thread, "abandoned") and _thread.abandoned.is_set():
        raise CancelledError


def in_turn(work: Callable[[Item], Done], items: Iterable[Item], task: str = "") -> list[Done]:
    """`in_threads` on one core."""
    items = list(items)
    done = []
    for item in tracked(items, len(items), task):
        stop_if_abandoned()
        done.append(work(item))
    return done


def blocks(length: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]
