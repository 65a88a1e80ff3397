"""Progress of long work: code reports how far it is, and rich draws one bar for whoever is waiting.

Loops call `tracked` or `report`, which cost next to nothing unless a watcher is registered. Each public function wraps
itself in `showing_progress`, which registers a watcher and draws from a background thread. The bar's clock therefore
keeps running while the main thread is in compiled code.
"""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, TypeAlias, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Watcher: TypeAlias = Callable[[str, int, int], None]
Item = TypeVar("Item")

COMPILING = "Compiling"  # The task that is reported when a kernel is not in numba's cache.
_QUIET_SECONDS = 2.0
_SECONDS_PER_FRAME = 0.2
_watchers: list[Watcher] = []
_drawing = threading.Lock()  # Held by the outermost call, so that nested calls share its bar.


def tracked(steps: Iterable[Item], total: int, task: str) -> Iterator[Item]:
    """Yield each of `steps`, and report progress on `task` after it."""
    report(task, 0, total)
    for done, step in enumerate(steps, 1):
        yield step
        report(task, done, total)


def report(task: str, done: int, total: int) -> None:
    """Tell every watcher that `done` of the `total` steps of `task` are finished. A task with no name is not shown."""
    for watcher in tuple(_watchers) if task else ():
        watcher(task, done, total)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Send `(task, done, total)` to `watcher` as long work advances, from any thread."""
    _watchers.append(watcher)
    try:
        yield
    finally:
        _watchers.remove(watcher)


@contextmanager
def showing_progress(title: str, delay: float | None = None) -> Iterator[None]:
    """Show a progress bar once the work has taken two seconds, and clear it afterwards. It also works as a decorator.

    Nothing is shown in a pipe or a log, nor for calls from other threads or from worker processes.
    """
    if _drawing.locked() or not _is_watched():
        yield
        return
    unfinished: dict[str, tuple[int, int]] = {}

    def record(task: str, done: int, total: int) -> None:
        if threading.current_thread() is threading.main_thread():
            if done < total:
                unfinished[task] = done, total
            else:
                unfinished.pop(task, None)

    finished = threading.Event()
    arguments = title, unfinished, finished, _QUIET_SECONDS if delay is None else delay
    drawer = threading.Thread(target=_draw, args=arguments, daemon=True)
    with _drawing, watching(record):
        drawer.start()
        try:
            yield
        finally:
            finished.set()
            drawer.join()


def _is_watched() -> bool:
    processes = sys.modules.get("multiprocessing")
    if threading.current_thread() is not threading.main_thread() or (processes and processes.parent_process()):
        return False
    ipython = sys.modules.get("IPython")
    is_open = not getattr(sys.stderr, "closed", True)  # Programs set stderr to None, and to loggers.
    return hasattr(ipython and ipython.get_ipython(), "kernel") or (is_open and getattr(sys.stderr, "isatty", bool)())


def _draw(title: str, unfinished: dict[str, tuple[int, int]], finished: threading.Event, delay: float) -> None:
    """Show the innermost unfinished task, or else `title` with no percentage, until the work has finished."""
    start = time.monotonic()
    if finished.wait(delay):
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(24), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
    bar.add_task(title, total=None)
    (task,) = bar.tasks
    task.start_time = start
    with suppress(OSError, ValueError), _displayed(bar) as refresh:  # A closed terminal must not disturb the work.
        while not finished.is_set():
            task.description, (task.completed, task.total) = [(title, (0, None)), *unfinished.copy().items()][-1]
            refresh()
            finished.wait(_SECONDS_PER_FRAME)


@contextmanager
def _displayed(bar: "Progress") -> Iterator[Callable[[], None]]:
    """Yield a function that redraws `bar`. In a notebook, rich's own live display would need ipywidgets."""
    if bar.console.is_jupyter:
        output = sys.modules["IPython"].display.display(bar, display_id=True)
        yield lambda: output.update(bar)
        output.update({"text/plain": ""}, raw=True)
    else:
        with bar:
            yield bar.refresh
