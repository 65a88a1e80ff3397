"""Cutting the effects of several features into groups, under one budget, with the least weighted squared error.

This is k-means. For one outcome the effects lie on a line, where dynamic programming finds the optimum. For classes
they are points in space, where groups are halved in turn. Each next group goes to the feature that gains most by it.
"""

import heapq
from collections.abc import Sequence

import numpy as np
from scipy.cluster.vq import vq

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array

# As shares of all the signal: what any group must recover, and what one must recover to take a column held back.
_LEAST_SHARE = 1e-5
_VITAL_SHARE = 0.01
_N_BINS = 2**13
_MOST_POINTS = 10_000
_LLOYD_STEPS = 10


def optimal_centres(
    points: Sequence[Array], weights: Sequence[Array | None], budget: int, cost: float, n_held_back: int = 0
) -> list[Array]:
    """The centres of each feature's groups, with at most `budget` in all, and each group worth more than `cost`.

    A feature's points are rows by dimensions. On a line its error is convex in its number of groups, so giving each
    next group to the feature that gains most is exact. The last `n_held_back` columns have another use, and go only to
    groups that recover much of the signal.
    """
    groupings = list(map(_grouping, points, weights))
    signal = sum(grouping.signal for grouping in groupings)
    queue = sorted((-grouping.offer(), at) for at, grouping in enumerate(groupings))
    for n_left in range(budget - len(groupings), 0, -1):
        loss, at = heapq.heappop(queue)
        if -loss <= max(cost, signal * (_LEAST_SHARE if n_left > n_held_back else _VITAL_SHARE)):
            break
        groupings[at].accept()
        heapq.heappush(queue, (-groupings[at].offer(), at))
    return [grouping.centres() for grouping in groupings]


def nearest(centres: Array, points: Array) -> Array:
    """The position of each point's nearest centre."""
    if centres.shape[1] > 1:
        return np.asarray(vq(points, centres, check_finite=False)[0])
    cuts = (centres[1:, 0] + centres[:-1, 0]) / 2
    return _count_cuts_below(cuts, np.ascontiguousarray(points[:, 0], np.float32))


def _grouping(points: Array, weights: Array | None) -> "_OnALine | _InSpace":
    """One feature's groups, which are added one at a time.

    `signal` is the weighted sum of squares about the mean. `offer` says how much one more group would lower the squared
    error, and `accept` adds that group. `centres` gives groups by dimensions, in ascending order of the first.
    """
    if not len(points) or (weights is not None and not weights.any()):
        return _grouping(np.zeros((1, points.shape[1]), points.dtype), None)
    if points.shape[1] == 1:
        return _OnALine(np.ascontiguousarray(points[:, 0]), weights)
    return _InSpace(points, np.ones(len(points)) if weights is None else weights)


class _OnALine:
    """The optimum by dynamic programming, with cuts between narrow bins of the values."""

    def __init__(self, values: Array, weights: Array | None) -> None:
        bins = np.zeros((_N_BINS, 2))
        _add_to_bins(values, weights, float(values.min()), float(values.max()), bins)
        weight, total = bins[bins[:, 0] > 1e-12 * bins[:, 0].sum()].T
        self.weight = np.append(0.0, np.cumsum(weight))
        self.total = np.append(0.0, np.cumsum(total))
        self.best = self.total**2 / np.maximum(self.weight, 1e-300)
        self.signal = float((total**2 / weight).sum() - self.best[-1])
        self.starts = [np.zeros(len(self.weight), np.int64)]
        self.n_groups = 1

    def offer(self) -> float:
        if self.n_groups >= len(self.weight) - 1:
            return 0.0
        before = self.best
        self.best = np.zeros_like(before)
        start = np.zeros_like(self.starts[-1])
        _add_group(self.weight, self.total, before, self.starts[-1], self.best, start)
        self.starts.append(start)
        return float(self.best[-1] - before[-1])

    def accept(self) -> None:
        self.n_groups += 1

    def centres(self) -> Array:
        edges = [len(self.weight) - 1]
        for start in reversed(self.starts[: self.n_groups]):
            edges.append(int(start[edges[-1]]))
        cuts = np.unique(edges)
        return np.asarray(np.diff(self.total[cuts]) / np.diff(self.weight[cuts]))[:, None]


class _InSpace:
    """Groups of a sample of the points: each next group halves one along its main axis, and Lloyd's steps end it."""

    def __init__(self, points: Array, weights: Array) -> None:
        if np.count_nonzero(weights) > _MOST_POINTS:
            drawn = np.random.default_rng(0).choice(len(points), _MOST_POINTS, p=weights / weights.sum())
            points = points[drawn]
            weights = np.full(_MOST_POINTS, weights.sum() / _MOST_POINTS)
        self.points = points[weights > 0].astype(float)
        self.weights = weights[weights > 0]
        everything = np.arange(len(self.points))
        self.signal = float(self.weights @ ((self.points - self._mean(everything)) ** 2).sum(axis=1))
        self.groups = [everything]
        self.halvings = [self._halving(everything)]

    def offer(self) -> float:
        return max(gain for gain, _ in self.halvings)

    def accept(self) -> None:
        at = int(np.argmax([gain for gain, _ in self.halvings]))
        _, halves = self.halvings.pop(at)
        del self.groups[at]
        self.groups += halves
        self.halvings += map(self._halving, halves)

    def centres(self) -> Array:
        centres = np.array(list(map(self._mean, self.groups)))
        for _ in range(_LLOYD_STEPS):
            group = nearest(centres, self.points)
            centres = np.array([self._mean(np.flatnonzero(group == at)) for at in np.unique(group)])
        return centres[np.argsort(centres[:, 0])]

    def _mean(self, members: Array) -> Array:
        return np.asarray(self.weights[members] @ self.points[members] / self.weights[members].sum())

    def _halving(self, members: Array) -> tuple[float, list[Array]]:
        """The gain from the best cut across a group's main axis, and the two halves."""
        weights = self.weights[members]
        centred = self.points[members] - self._mean(members)
        _, axes = np.linalg.eigh(centred.T @ (centred * weights[:, None]))
        along = centred @ axes[:, -1]
        line = _OnALine(along, weights)
        gain = line.offer()
        if gain <= 0:
            return 0.0, []
        line.accept()
        is_high = along > line.centres().mean()
        return gain, [members[~is_high], members[is_high]]


@kernel
def _add_to_bins(values: Array, weights: Array | None, low: float, high: float, bins: Array) -> None:
    """The weight and the weighted total of the values in each of equal bins."""
    scale = (_N_BINS - 1) / (high - low) if high > low else 0.0
    for at in range(len(values)):
        weight = 1.0 if weights is None else weights[at]
        slot = np.uint32((values[at] - low) * scale)
        bins[slot, 0] += weight
        bins[slot, 1] += weight * values[at]


@kernel
def _add_group(weight: Array, total: Array, before: Array, earliest: Array, best: Array, start: Array) -> None:
    """One layer of the dynamic programme, over cumulative weights and totals.

    `best[j]` is the largest sum of total^2 / weight over groupings of the first j values, and `start[j]` is
    where its last group starts. Starts rise with j and with the layer, which bounds each search.
    """
    n = len(weight) - 1
    stride = 1
    while 2 * stride <= n:
        stride *= 2
    while stride >= 1:
        for end in range(stride, n + 1, 2 * stride):
            last = end - 1 if end + stride > n else min(start[end + stride], end - 1)
            first = min(max(start[end - stride], earliest[end]), last)
            top = -1.0
            where = first
            for cut in range(np.uint64(first), np.uint64(last + 1)):
                in_group = total[end] - total[cut]
                value = before[cut] + in_group * in_group / (weight[end] - weight[cut])
                if value > top:
                    top = value
                    where = np.int64(cut)
            best[end] = top
            start[end] = where
        stride //= 2


@kernel
def _count_cuts_below(cuts: Array, values: Array) -> Array:
    """A binary search that takes one step for all values at a time, which leaves no branch to mispredict."""
    found = np.zeros(len(values), np.int32)
    left = len(cuts) + 1
    while left > 1:
        half = left // 2
        for at in range(len(values)):
            found[at] += half * (cuts[np.uint32(found[at] + half - 1)] < values[at])
        left -= half
    return found
