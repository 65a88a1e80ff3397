"""How a command behaves as a process.

Ctrl-C must stop it promptly even inside compiled code, and leave no temporary files. A pipe that closes early, as with
`| head`, must not change its exit status, which a pipeline may use as a gate.
"""

import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any, TextIO

_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_SECONDS_TO_UNWIND = 0.5
_SHOW_CURSOR = b"\x1b[?25h\n"
_scratch_folders: set[str] = set()


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder that goes when the block ends, or when a signal ends the process."""
    with tempfile.TemporaryDirectory(prefix="aliaskit-") as folder:
        _scratch_folders.add(folder)
        yield Path(folder)
    _scratch_folders.discard(folder)


@contextmanager
def stopped_by_signals() -> Iterator[None]:
    """On Ctrl-C or SIGTERM, clean up and exit without a word.

    Python runs a handler only once compiled code returns, which may take minutes. So a thread hears of the signal too,
    gives the main thread a moment to unwind, and ends the process whether or not it has.
    """
    listening, waking = socket.socketpair()
    waking.setblocking(False)
    has_unwound = threading.Event()
    watcher = threading.Thread(target=_watch, args=(listening, has_unwound), daemon=True)
    watcher.start()
    wakeup = signal.set_wakeup_fd(waking.fileno())
    heeded = [number for number in _SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # As under nohup.
    handlers = {number: signal.signal(number, signal.default_int_handler) for number in heeded}
    try:
        yield
    finally:
        has_unwound.set()
        signal.set_wakeup_fd(wakeup)
        waking.close()
        watcher.join()
        listening.close()
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _watch(listening: socket.socket, has_unwound: threading.Event) -> None:
    for (number,) in iter(lambda: listening.recv(1), b""):
        if number not in _SIGNALS:
            continue
        if os.isatty(2):
            os.write(2, _SHOW_CURSOR)  # A progress bar hides it.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        has_unwound.wait(_SECONDS_TO_UNWIND)
        for folder in list(_scratch_folders):
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(128 + number)


class _TolerantStream:
    """A standard stream whose reader may leave, as `head` does, without changing what the command does."""

    def __init__(self, stream: TextIO, ignored: type[OSError]) -> None:
        self._stream = stream
        self._ignored = ignored
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            # Python flushes once more as it exits, and a failure then would change the status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
            if not isinstance(error, self._ignored):
                raise
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def tolerating_closed_pipes() -> Iterator[None]:
    """Ignore a closed pipe on standard output, and any failure to write a message to standard error."""
    with (
        Path(os.devnull).open("w", encoding="utf-8") as nowhere,  # For a stream that was closed from the start.
        redirect_stdout(_TolerantStream(sys.stdout or nowhere, BrokenPipeError)),
        redirect_stderr(_TolerantStream(sys.stderr or nowhere, OSError)),
    ):
        yield
