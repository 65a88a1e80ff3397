"""Telling whoever watches how long work advances, and showing it in a terminal or a notebook."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TextIO, TypeAlias, TypeVar

Watcher: TypeAlias = Callable[[str, int, int], None]
Screen: TypeAlias = Callable[[str], None]  # It shows one line in place of the last, and "" clears it.
Item = TypeVar("Item")

COMPILING = "Compiling"  # The task that watchers hear of when a kernel is not in the cache.
_QUIET_SECONDS = 2.0
_SECONDS_A_FRAME = 0.2
_BAR_WIDTH = 24
_watchers: list[Watcher] = []
_meters: list["_Meter"] = []  # At most one: that of the outermost call.


def tracked(steps: Iterable[Item], total: int, task: str) -> Iterator[Item]:
    report(task, 0, total)
    for done, step in enumerate(steps, 1):
        yield step
        report(task, done, total)


def report(task: str, done: int, total: int) -> None:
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
    """Show a line of progress once the work has taken two seconds, and clear it afterwards. It also decorates.

    It stays quiet unless a person is watching, and in calls from other threads and from worker processes.
    """
    screen = None if _meters or not _is_in_foreground() else _screen()
    if screen is None:
        yield
        return
    meter = _Meter(title, screen)
    drawer = threading.Thread(target=meter.run, args=[_QUIET_SECONDS if delay is None else delay], daemon=True)
    drawer.start()
    _meters.append(meter)
    try:
        with watching(meter.hear):
            yield
    finally:
        _meters.remove(meter)
        meter.finished.set()
        drawer.join()


@contextmanager
def progress_hidden() -> Iterator[None]:
    """Take the line away while something else is printed."""
    with ExitStack() as held:
        for meter in tuple(_meters):
            held.enter_context(meter.lock)
            meter.screen("")
        yield


class _Meter:
    """The latest unfinished task of one call. A thread of its own draws it, so the clock runs through silent steps."""

    def __init__(self, title: str, screen: Screen) -> None:
        self.title = title
        self.screen = screen
        self.lock = threading.Lock()
        self.finished = threading.Event()
        self._start = time.monotonic()
        self._shares: dict[str, float] = {}

    def hear(self, task: str, done: int, total: int) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        if done < total:
            self._shares[task] = done / total
        else:
            self._shares.pop(task, None)

    def run(self, delay: float) -> None:
        with suppress(OSError, ValueError):  # A terminal that has gone is no reason to disturb the work.
            while not self.finished.wait(delay):
                with self.lock:
                    self.screen(self._line())
                delay = _SECONDS_A_FRAME
            self.screen("")

    def _line(self) -> str:
        elapsed = time.monotonic() - self._start
        clock = f"{elapsed // 60:.0f}:{int(elapsed % 60):02}"
        if tasks := list(self._shares.items()):
            task, share = tasks[-1]
            return f"{task} {'━' * int(share * _BAR_WIDTH):·<{_BAR_WIDTH}} {share:.0%} {clock}"
        place = int(elapsed / _SECONDS_A_FRAME) % (_BAR_WIDTH - 2)
        return f"{self.title} {'·' * place + '━━━':·<{_BAR_WIDTH}} {clock}"


def _is_in_foreground() -> bool:
    processes = sys.modules.get("multiprocessing")
    is_worker = processes is not None and processes.parent_process() is not None
    return threading.current_thread() is threading.main_thread() and not is_worker


def _screen() -> Screen | None:
    ipython = sys.modules.get("IPython")
    if ipython is not None and hasattr(ipython.get_ipython(), "kernel"):
        return _NotebookLine()
    is_open = not getattr(sys.stderr, "closed", True)  # Programs set stderr to None, and to loggers.
    is_terminal = is_open and getattr(sys.stderr, "isatty", bool)()
    return _TerminalLine(sys.stderr) if is_terminal and os.environ.get("TERM") != "dumb" else None


class _TerminalLine:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._length = 0

    def __call__(self, line: str) -> None:
        if not (line or self._length):
            return
        import shutil

        if "utf" not in self._stream.encoding.lower():
            line = line.replace("━", "#").replace("·", ".")
        line = line[: shutil.get_terminal_size().columns - 1]  # A line that wraps cannot be overwritten.
        self._stream.write(f"\r{line:<{self._length}}\r")
        self._stream.flush()
        self._length = len(line)


class _NotebookLine:
    def __init__(self) -> None:
        self._output: Any = None

    def __call__(self, line: str) -> None:
        content = {"text/plain": line}
        if self._output is not None:
            self._output.update(content, raw=True)
        elif line:
            self._output = sys.modules["IPython"].display.display(content, raw=True, display_id=True)
