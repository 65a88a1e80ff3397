"""Compiling kernels, spreading work over threads, and reporting progress."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias, TypeVar, cast

import numpy as np
import numpy.typing as npt

Array: TypeAlias = npt.NDArray[Any]
Watcher: TypeAlias = Callable[[str, int, int], None]
Item = TypeVar("Item")
Output = TypeVar("Output")
Function = TypeVar("Function", bound=Callable[..., Any])

COMPILING = "Compiling"  # The task that watchers hear of when a kernel is not in the cache.
_watchers: list[Watcher] = []
_thread = threading.local()


def kernel(function: Function) -> Function:
    """Compile on first call, serial and without the GIL: numba's own pools break under forks and threads."""
    return _compiled(function, nogil=True)


def kernel_with_gil(function: Function) -> Function:
    """A kernel that reads Python objects."""
    return _compiled(function, nogil=False)


def _compiled(function: Function, nogil: bool) -> Function:
    import numba

    _announce_compiling()
    try:
        return cast(Function, numba.njit(function, nogil=nogil, error_model="numpy", cache=True))
    except RuntimeError:  # No folder is writable, as in a read-only install.
        return cast(Function, numba.njit(function, nogil=nogil, error_model="numpy"))


def is_worth_a_kernel(size: int, warm: int, cold: int) -> bool:
    """Whether a job is larger than `cold`, where it repays the 0.3 s that numba takes to load, or than `warm` if
    that is already spent."""
    is_loaded = _announce_compiling.cache_info().currsize > 0
    return size > (warm if is_loaded else cold) and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"


def key_buffers(keys: Any) -> tuple[Array, Array]:
    """The bytes of an Arrow array for a kernel, and where each value starts; no starts if they have one width."""
    _, *offsets, data = (memoryview(buffer or b"").toreadonly() for buffer in keys.buffers())
    if offsets:
        return np.frombuffer(data, np.uint8), np.frombuffer(offsets[0], np.int64, len(keys) + 1, 8 * keys.offset)
    return np.frombuffer(data, np.uint8, offset=keys.offset * keys.type.byte_width), np.frombuffer(b"", np.int64)


def addresses(objects: Array) -> Array:
    """A view of an array of objects as their addresses. It keeps them alive."""
    return np.frombuffer(np.ascontiguousarray(objects).data.toreadonly(), np.uintp)


@cache
def _announce_compiling() -> None:
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        def on_start(self, _event: Any) -> None:
            _report(COMPILING, 0, 0)

        def on_end(self, _event: Any) -> None:
            return

    event.register("numba:compile", Announcer())


def n_threads() -> int:
    """The cores to spread over: one, for work that is itself part of a job on all of them."""
    if getattr(_thread, "is_one_of_many", False):
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(int(os.environ.get("NUMBA_NUM_THREADS") or cores or 1), 1)


def in_threads(work: Callable[[Item], Output], items: Iterable[Item], task: str = "") -> list[Output]:
    """`map` on all cores. The pool lives for one call, so a forked child never inherits it."""
    items = list(items)
    if len(items) < 2 or n_threads() == 1:
        return in_turn(work, items, task)
    pool = ThreadPoolExecutor(n_threads(), "aliaskit", setattr, (_thread, "is_one_of_many", len(items) >= n_threads()))
    try:
        return list(tracked(pool.map(work, items), len(items), task))
    finally:
        pool.shutdown(cancel_futures=True)


def in_turn(work: Callable[[Item], Output], items: Iterable[Item], task: str = "") -> list[Output]:
    """`in_threads` on one core."""
    items = list(items)
    return list(tracked(map(work, items), len(items), task))


def blocks(length: int, size: int) -> list[slice]:
    size = max(size, 1)
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def tracked(steps: Iterable[Item], total: int, task: str) -> Iterator[Item]:
    _report(task, 0, total)
    for done, step in enumerate(steps, 1):
        yield step
        _report(task, done, total)


def _report(task: str, done: int, total: int) -> None:
    for watcher in _watchers if task else ():
        watcher(task, done, total)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Send `(task, done, total)` to `watcher` as long work advances, from any thread."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)
