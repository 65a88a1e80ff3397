"""The exact weighted k-means grouping of numbers on a line, for several features under one budget."""

import heapq
from collections.abc import Sequence
from functools import partial

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array

# A group that would recover less than this share of all the signal is not worth a column.
_LEAST_GAIN = 1e-5
_RUN = 2**14  # Once the starts at the ends of a run are known, it is a task of its own that fits the cache.


@kernel
def _add_group(
    weight: Array, total: Array, before: Array, earliest: Array, best: Array, start: Array, ends: tuple[int, int, int]
) -> None:
    """Part of one layer of the dynamic programme, over cumulative weights and totals.

    `best[j]` is the largest sum of total^2 / weight over groupings of the first j values, and `start[j]` is
    where its last group starts. Starts rise with j and with the layer, which bounds each search. `ends` is
    (low, high, step): fill every step-th j between those two, whose own starts are known.
    """
    n, (low, high, step) = len(weight) - 1, ends
    stride = step
    while low + 2 * stride < high:
        stride *= 2
    while stride >= step:
        for end in range(low + stride, high, 2 * stride):
            last = end - 1 if end + stride > n else min(start[end + stride], end - 1)
            first = min(max(start[end - stride], earliest[end]), last)
            top, where = -1.0, first
            for cut in range(np.uint64(first), np.uint64(last + 1)):
                value = before[cut] + (total[end] - total[cut]) ** 2 / (weight[end] - weight[cut])
                if value > top:
                    top, where = value, np.int64(cut)
            best[end], start[end] = top, where
        stride //= 2


class _Grouping:
    """One feature's optimal groupings, extended a group at a time."""

    def __init__(self, values: Array, weights: Array) -> None:
        order = np.argsort(values)
        values, weights = values[order], weights[order]
        ends = np.append(np.flatnonzero(np.diff(values)), len(values) - 1)
        self.weight = np.append(0.0, np.cumsum(weights)[ends])
        self.total = np.append(0.0, np.cumsum(weights * values)[ends])
        self.best = self.total**2 / np.maximum(self.weight, 1e-300)
        self.signal = float((weights * values**2).sum() - self.best[-1])
        self.starts = [np.zeros(len(self.weight), np.int32)]
        self.n_groups = 1

    def gain_of_next_group(self) -> float:
        if self.n_groups >= len(self.weight) - 1:
            return 0.0
        before, self.best = self.best, np.zeros(len(self.best))
        self.starts.append(np.zeros(len(self.best), np.int32))
        fill = partial(_add_group, self.weight, self.total, before, self.starts[-2], self.best, self.starts[-1])
        is_long = len(self.best) > 2 * _RUN
        fill((0, len(self.best), _RUN if is_long else 1))
        if is_long:
            in_threads(fill, [(run.start, run.stop, 1) for run in blocks(len(self.best), _RUN)])
        return float(self.best[-1] - before[-1])

    def centres(self) -> Array:
        edges = [len(self.weight) - 1]
        for start in reversed(self.starts[: self.n_groups]):
            edges.append(int(start[edges[-1]]))
        cuts = np.unique(edges)
        return np.asarray(np.diff(self.total[cuts]) / np.diff(self.weight[cuts]))


def optimal_centres(values: Sequence[Array], weights: Sequence[Array], budget: int) -> list[Array]:
    """Ascending group means for each feature that minimise the weighted squared error with `budget` groups.

    Each feature's error is convex in its number of groups, so giving each next group to the feature that
    gains most is exact.
    """
    groupings = [_Grouping(*pair) for pair in zip(values, weights, strict=True)]
    least = _LEAST_GAIN * sum(grouping.signal for grouping in groupings)
    queue = sorted((-grouping.gain_of_next_group(), at) for at, grouping in enumerate(groupings))
    for left in range(budget - len(groupings), 0, -1):
        gain, at = heapq.heappop(queue)
        if -gain <= least:
            break
        groupings[at].n_groups += 1
        if left > 1:
            heapq.heappush(queue, (-groupings[at].gain_of_next_group(), at))
    return [grouping.centres() for grouping in groupings]


@kernel
def nearest(centres: Array, values: Array) -> Array:
    """A binary search that takes one step for all values at a time, which leaves no branch to mispredict."""
    cuts, found, left = (centres[1:] + centres[:-1]) / 2, np.zeros(len(values), np.int32), len(centres)
    while left > 1:
        half = left // 2
        for at in range(len(values)):
            found[at] += half * (cuts[np.uint32(found[at] + half - 1)] < values[at])
        left -= half
    return found
