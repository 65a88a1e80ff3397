"""Telling whoever watches how long work advances."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeAlias, TypeVar

Watcher: TypeAlias = Callable[[str, int, int], None]
Item = TypeVar("Item")

COMPILING = "Compiling"  # The task that watchers hear of when a kernel is not in the cache.
_watchers: list[Watcher] = []


def tracked(steps: Iterable[Item], total: int, task: str) -> Iterator[Item]:
    report(task, 0, total)
    for done, step in enumerate(steps, 1):
        yield step
        report(task, done, total)


def report(task: str, done: int, total: int) -> None:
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
