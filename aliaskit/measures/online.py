"""Kernels of a ridge model that learns one row at a time, and is scored on each row before it learns from it.

Each coefficient keeps a mean m and a variance v, as in a Kalman filter that ignores covariances. A row x with weight w
has the linear predictor eta = offset + sum(x m), of variance s = sum(x^2 v). With g = w (y - mean(eta)), and with
h = w variance(eta) its curvature,

    m += v x g / (1 + h s),        v -= (v x)^2 h / (1 + h s).

The prior variance of a coefficient is one over the ridge penalty. See docs/methods/gain-lost.md.
"""

import math

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array

GAUSSIAN = 0
BINOMIAL = 1
POISSON = 2
# Scored rows are dealt into this many batches, whose spread gives the standard errors.
N_BATCHES = 256
# The intercept learns once in this many rows, so that the processor need not finish one row before the next.
_RUN = 8


@kernel
def _mean_and_variance(family: int, eta: float) -> tuple[float, float]:
    odds = math.exp(min(max(eta, -30.0), 30.0))
    if family == POISSON:
        return odds, odds
    mean = odds / (1 + odds)
    return mean, mean * (1 - mean)


@kernel
def _deviance(family: int, y: float, mean: float) -> float:
    if family == GAUSSIAN:
        return (y - mean) ** 2
    if family == BINOMIAL:
        return -2 * math.log(mean if y > 0 else 1 - mean)
    return 2 * (y * math.log(y / mean) - y + mean) if y > 0 else 2 * mean


@kernel
def _long_step(family: int, y: float, weight: float, eta: float, spread: float) -> tuple[float, float]:
    """Where one linear step would overshoot: the gradient and the curvature at the posterior mode of eta."""
    step = 0.0
    curvature = 0.0
    for _ in range(40):
        mean, variance = _mean_and_variance(family, eta + step)
        curvature = weight * variance
        change = (spread * weight * (y - mean) - step) / (1 + spread * curvature)
        step += min(max(change, -1.0), 1.0)
        if abs(change) < 0.05:
            break
    return step / spread, curvature


@kernel
def learn(
    ends: Array,
    columns: Array,
    values: Array,
    y: Array,
    weights: Array,
    offset: Array,
    family: int,
    start: int,
    stop: int,
    state: Array,
    deviances: Array,
) -> None:
    """Learn from the rows `start` to `stop` of a CSR matrix, and add their deviances to the batches, if any are given.

    `state` is columns by (mean, variance), with the intercept last.
    """
    intercept = np.float64(state[-1, 0])
    intercept_variance = np.float64(state[-1, 1])
    for first in range(start, stop, _RUN):
        total_pull = 0.0
        total_shrink = 0.0
        deviance = 0.0
        for row in range(np.uint64(first), np.uint64(min(first + _RUN, stop))):
            entries = range(np.uint64(ends[row]), np.uint64(ends[row + np.uint64(1)]))
            eta = intercept + offset[row]
            spread = 0.0
            for entry in entries:
                column = np.uint32(columns[entry])
                value = np.float64(values[entry])
                eta += value * state[column, 0]
                spread += value * value * state[column, 1]

            mean, variance = (eta, 1.0) if family == GAUSSIAN else _mean_and_variance(family, eta)
            weight = weights[row]
            if len(deviances):
                deviance += weight * _deviance(family, y[row], mean)
            curvature = weight * variance
            damping = 1 / (1 + curvature * spread)
            pull = weight * (y[row] - mean) * damping
            if family != GAUSSIAN and abs(pull * spread) > 1:
                pull, curvature = _long_step(family, y[row], weight, eta, spread)
                damping = 1 / (1 + curvature * spread)
            shrink = curvature * damping

            for entry in entries:
                column = np.uint32(columns[entry])
                value = np.float64(values[entry])
                reach = value * state[column, 1]
                state[column, 0] += reach * pull
                # The bound holds exactly. It matters where a huge value would let rounding take all of the variance.
                state[column, 1] *= max(1 - value * reach * shrink, damping)
            total_pull += pull
            total_shrink += shrink
        intercept_variance /= 1 + intercept_variance * total_shrink
        intercept += intercept_variance * total_pull
        if len(deviances):
            deviances[first // _RUN % N_BATCHES] += deviance
    state[-1, 0] = intercept
    state[-1, 1] = intercept_variance


@kernel
def encode(ends: Array, levels: Array, amounts: Array, writes: Array) -> tuple[Array, Array, Array]:
    """Rows by levels times levels by columns, as CSR. Without `amounts`, every level in a row counts 1.

    `writes` is levels by entries, each a column and a value.
    Entries of one row in one column are added up. Kept apart, they would count as independent evidence.
    """
    out_ends = np.zeros(len(ends), np.int64)
    out_columns = np.empty(len(levels) * writes.shape[1], np.int32)
    out_values = np.empty(len(out_columns), np.float32)
    # Where each column was last written, by its low bits so that the table stays in the cache. A clash between two
    # columns of one row can only leave a repeat unmerged.
    last_written = np.zeros(4096, np.int64)
    n_written = 0
    for row in range(len(ends) - 1):
        first = n_written
        for entry in range(np.uint64(ends[row]), np.uint64(ends[row + 1])):
            level = np.uint32(levels[entry])
            amount = amounts[entry] if len(amounts) else np.float32(1)
            for which in range(writes.shape[1]):
                column = writes[level, which]["column"]
                value = amount * writes[level, which]["value"]
                if column < 0:
                    continue
                earlier = last_written[column & 4095]
                if first <= earlier < n_written and out_columns[earlier] == column:
                    out_values[earlier] += value
                    continue
                last_written[column & 4095] = n_written
                out_columns[np.uint64(n_written)] = column
                out_values[np.uint64(n_written)] = value
                n_written += 1
        out_ends[row + 1] = n_written
    return out_ends, out_columns[:n_written], out_values[:n_written]


@kernel
def copy_runs(source: Array, starts: Array, lengths: Array, targets: Array, out: Array) -> None:
    """Copy each row's run of entries to its place in `out`."""
    for row in range(len(starts)):
        start = np.uint64(starts[row])
        target = np.uint64(targets[row])
        for at in range(np.uint64(lengths[row])):
            out[target + at] = source[start + at]
