"""Timing and peak memory, for the benchmarks."""

import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, TypeAlias

# The task, our call, the peer's name and the peer's call; or a task and a figure that has no peer.
Race: TypeAlias = tuple[str, Callable[[], Any], str, Callable[[], Any]] | tuple[str, str]


def seconds(call: Callable[[], object], budget: float = 1.0) -> float:
    """The best time after a warm-up call, repeating for about `budget` seconds.

    A call that takes several times the budget is not repeated: nothing that warms up is that slow.
    """
    times: list[float] = []
    while len(times) < 3 or sum(times[1:]) < budget:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
        if min(times) > 8 * budget or (len(times) == 2 and times[1] > budget):
            break
    return min(times)


def run_python(*arguments: str) -> str:
    return subprocess.run([sys.executable, *arguments], check=True, capture_output=True, text=True).stdout


def peak_gigabytes(code: str, setup: str = "") -> float:
    """The peak resident memory of a fresh interpreter that runs `code`, beyond what `setup` left. Linux only."""
    read = "peak = lambda: int(next(line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line))"
    # Memory that is free but still held would hide what `code` needs.
    release = "import ctypes, pyarrow; pyarrow.default_memory_pool().release_unused(); ctypes.CDLL(None).malloc_trim(0)"
    start = f"{release}\nopen('/proc/self/clear_refs', 'wb', 0).write(b'5'); start = peak()" if setup else "start = 0"
    return (
        int(run_python("-c", "\n".join([read, setup, start, code, "print(peak() - start)"])).split()[-1]) * 1024 / 1e9
    )


def duration(value: float) -> str:
    return f"{value:.3g} s" if value >= 1 else f"{value * 1e3:.3g} ms"
