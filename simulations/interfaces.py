"""Every feature through every interface, small and large.  python -m simulations.interfaces [GROUP ...] [--quick]

Each cell is our time and, in brackets, the speed-up over the peer. Growth is the last size's time over the one before.
Last come the paths that are slower than their peer, and those whose cost grows much faster than their input.
"""

import argparse
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from simulations.interface_cases import GROUPS, Case
from simulations.timing import duration, peak_gigabytes, seconds

SIZES = (1, 1000, 100_000, 1_000_000)
QUICK_SIZES = (1, 1000, 20_000, 200_000)
_STEEP = 2  # Growth is steep when it is this many times that of the input.
_SLOWER = "Slower than their peer, from the most time lost"
_STEEPER = f"Costs that grow over {_STEEP} times as fast as the input"
_CALLS_FOR_MEMORY = {
    "audit, every table and finding": "ak.audit(X).to_dict()",
    "audit, crosses": "ak.audit(X, encoder=ak.HashEncoder(crosses=2)).verdict",
    "measured audit": "ak.audit(X, y=y).verdict",
    "HashEncoder": "ak.HashEncoder().fit_transform(X)",
    "HashEncoder, crosses and 3 hashes": "ak.HashEncoder(crosses=2, n_hashes=3).fit_transform(X)",
    "FrequencyAwareEncoder": "ak.FrequencyAwareEncoder().fit_transform(X)",
    "EffectAwareEncoder": "ak.EffectAwareEncoder().fit_transform(X, y)",
    "effects": "ak.effects(X, y=y, encoder=ak.HashEncoder(4096)).verdict",
    "compare": "ak.compare(X, y=y)",
}


class Gap(NamedTuple):
    kind: str
    seconds: float
    line: str


@dataclass(frozen=True)
class Timing:
    n_rows: int
    ours: float
    peer: float | None
    before: "Timing | None"  # The same task on fewer rows.

    @property
    def is_slower(self) -> bool:
        return self.peer is not None and self.ours > self.peer

    @property
    def is_steep(self) -> bool:
        before = self.before
        return before is not None and self.ours / before.ours > _STEEP * self.n_rows / before.n_rows

    def cell(self) -> str:
        return duration(self.ours) + (f" ({self.peer / self.ours:.3g}x)" if self.peer else "")

    def growth(self) -> str:
        return f"{self.ours / self.before.ours:.0f}x" if self.before else ""


def _timed(case: Case, n_rows: int, before: Timing | None, budget: float) -> Timing:
    """A bad result is timed again, since a first call may have waited for a compiler."""
    peer = seconds(case.peer, budget) if case.peer else None
    timing = Timing(n_rows, seconds(case.ours, budget), peer, before)
    if timing.is_slower or timing.is_steep:
        return Timing(n_rows, min(timing.ours, seconds(case.ours, budget)), peer, before)
    return timing


def _sweep(group: Callable[[int], Iterator[Case]], sizes: Sequence[int], only: str, budget: float) -> list[Gap]:
    """Print a group's table, and return its gaps."""
    timings: dict[str, dict[int, Timing]] = {}
    peers: dict[str, str] = {}
    for n_rows in sizes:
        for case in group(n_rows):
            if re.search(only, case.task):
                row = timings.setdefault(case.task, {})
                row[n_rows] = _timed(case, n_rows, row[max(row)] if row else None, budget)
                peers[case.task] = case.peer_name

    print(f"\n| {group.__name__} | Peer |", *(f"{n_rows:,} |" for n_rows in sizes), "Growth |")
    print("|---|---" + "|--:" * len(sizes) + "|--:|")
    for task, row in timings.items():
        cells = [row[n_rows].cell() if n_rows in row else "" for n_rows in sizes]
        print("|", " | ".join([task, peers[task], *cells, row[max(row)].growth()]), "|", flush=True)
    return [gap for task, row in timings.items() for timing in row.values() for gap in _gaps(task, timing)]


def _gaps(task: str, timing: Timing) -> Iterator[Gap]:
    if timing.peer and timing.is_slower:
        yield Gap(_SLOWER, timing.ours - timing.peer, f"{task}, {timing.n_rows:,} rows: {timing.cell()}")
    if timing.before and timing.is_steep:
        sizes = f"from {timing.before.n_rows:,} to {timing.n_rows:,} rows"
        yield Gap(_STEEPER, timing.ours, f"{task}, {sizes}: {timing.growth()}, to {duration(timing.ours)}")


def _print_gaps(gaps: list[Gap]) -> None:
    for kind in (_SLOWER, _STEEPER):
        lines = [f"- {gap.line}" for gap in sorted(gaps, reverse=True) if gap.kind == kind]
        print(f"\n{kind}:", *lines or ["None."], sep="\n")


def _memory(small: int, large: int, only: str) -> list[Gap]:
    """Beyond the input and the libraries, which a call on other rows loads first."""
    imports = "import aliaskit as ak, simulations.interface_cases as cases; ak.collision_curves(9)"
    make = "X = cases.frame({}); y = cases.outcome(X)"
    gaps = []
    print(f"\n| Further MB at the peak | {small:,} | {large:,} | Growth |\n|---|--:|--:|--:|")
    for task, call in _CALLS_FOR_MEMORY.items():
        if not re.search(only, task):
            continue
        setup = f"{imports}; {make.format(small)}; {call}"
        low, high = (1000 * peak_gigabytes(call, f"{setup}; {make.format(size)}") for size in (small, large))
        growth = high / max(low, 1)
        print(f"| {task} | {low:.0f} | {high:.0f} | {growth:.0f}x |", flush=True)
        if growth > _STEEP * large / small:
            gaps.append(Gap(_STEEPER, 0, f"Memory of {task}, from {small:,} to {large:,} rows: {growth:.0f}x"))
    return gaps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(GROUPS)}, memory; all by default")
    parser.add_argument("--quick", action="store_true", help="fewer rows and repeats, and no memory by default")
    parser.add_argument("--rows", type=int, nargs="+", help="the sizes, in place of the usual ones")
    parser.add_argument("--only", default="", help="a regular expression for the tasks to time")
    options = parser.parse_args()
    sizes = sorted(options.rows or (QUICK_SIZES if options.quick else SIZES))
    warnings.simplefilter("ignore")
    gaps = []
    for name in options.groups or (GROUPS if options.quick else [*GROUPS, "memory"]):
        if name == "memory":
            gaps += _memory(max(sizes[-1] // 10, 1000), sizes[-1], options.only)
        else:
            gaps += _sweep(GROUPS[name], sizes, options.only, 0.02 if options.quick else 0.3)
    _print_gaps(gaps)


if __name__ == "__main__":
    main()
