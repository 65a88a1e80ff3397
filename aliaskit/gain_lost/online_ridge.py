"""Kernels of a ridge model that learns one row at a time, and is scored on each row before it learns from it.

Each coefficient keeps a mean m and a variance v, as in a Kalman filter that ignores covariances. A row x with weight w
has the linear predictor eta = offset + sum(x m), of variance s = sum(x^2 v). With g = w (y - mean(eta)), and with
h = w variance(eta) its curvature,

    m += v x g / (1 + h s),        v -= (v x)^2 h / (1 + h s).

The prior variance of a coefficient is one over the ridge penalty. Four priors run side by side, each in a lane of
one vector register, so a search for the penalty waits for memory no more than one model does. numba does not find
those instructions by itself. See docs/methods/gain-lost.md.
"""

import math

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.numba_internals import N_LANES, Lanes, in_every_lane, larger, load_lanes, prefetch, store_lanes
from aliaskit.base.types import Array

GAUSSIAN = None  # numba drops the branches that None rules out, so this family never waits for the others' code.
BINOMIAL = 1
POISSON = 2
# The intercept learns once in this many rows, so that the processor need not finish one row before the next.
_RUN = 8
_AHEAD = np.uint64(48)  # A coefficient is asked for this many entries before it is needed.


@kernel
def _exp(eta: Lanes) -> Lanes:
    """exp(eta / 64) by its Taylor series, squared six times. It is good to five digits, and clipped to exp(±30)."""
    least = in_every_lane(np.float32(-30))
    negated = larger(in_every_lane(np.float32(0)) - larger(eta, least), least)
    small = negated * in_every_lane(np.float32(-1 / 64))
    total = in_every_lane(np.float32(1 / 5040))
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        total = total * small + in_every_lane(np.float32(coefficient))
    for _ in range(6):
        total = total * total
    return total


@kernel
def _deviance(family: int, y: float, fit: np.float32) -> float:
    """`fit` is the chance of the binomial outcome that occurred, or the Poisson mean."""
    if family == BINOMIAL:
        return -2 * float(np.log(fit))
    return 2 * float(y * math.log(y / fit) - y + fit) if y > 0 else 2 * float(fit)


@kernel
def _clipped(value: float, limit: float) -> float:
    return math.copysign(limit, value) if abs(value) > limit else value


@kernel
def _at_the_mode(family: int, y: float, weight: float, eta: float, eta_variance: float) -> tuple[float, float]:
    """Where one linear step would overshoot: the gradient and curvature that lead to the mode of eta instead."""
    step = 0.0
    curvature = 0.0
    for _ in range(40):
        odds = math.exp(_clipped(eta + step, 30.0))
        mean = odds if family == POISSON else odds / (1 + odds)
        curvature = weight * (mean if family == POISSON else mean / (1 + odds))
        change = (eta_variance * weight * (y - mean) - step) / (1 + eta_variance * curvature)
        step += _clipped(change, 1.0)
        if abs(change) < 0.05:
            break
    return step * (1 / eta_variance + curvature), curvature


@kernel
def _without_overshoot(
    family: int, y: float, weight: float, lanes: tuple[Lanes, Lanes, Lanes, Lanes], scratch: Array
) -> tuple[Lanes, Lanes]:
    """`lanes` are eta, its variance, gradient and curvature. The last two are renewed where `scratch[0]` > 0."""
    for line in range(4):
        store_lanes(scratch, line + 1, lanes[line])
    for lane in range(N_LANES):
        if scratch[0, lane] > 0:
            eta = np.float64(scratch[1, lane])
            scratch[3, lane], scratch[4, lane] = _at_the_mode(family, y, weight, eta, np.float64(scratch[2, lane]))
    return load_lanes(scratch, 3), load_lanes(scratch, 4)


def learn(
    ends: Array,
    columns: Array,
    values: Array,
    y: Array,
    weights: Array,
    offset: Array,
    batches: Array,
    family: int | None,
    start: int,
    stop: int,
    state: Array,
    deviances: Array,
    spare: int = -1,
) -> None:
    """Learn from the rows `start` to `stop` of a CSR matrix, and add to `deviances` unless that is empty.

    `batches` has each row's batch, and `deviances` is batches by lanes. `state` is lines by lanes: each column's
    mean and then its variance, with the intercept last. Where all variances are 0, the model is only scored.
    The column `spare`, if there is one, is new in every row, so it returns to its prior after each.
    """
    scratch = np.empty((5, N_LANES), np.float32)  # Where lanes go to be worked on one at a time.
    _learn(ends, columns, values, y, weights, offset, batches, family, start, stop, state, deviances, spare, scratch)


@kernel
def _learn(
    ends: Array,
    columns: Array,
    values: Array,
    y: Array,
    weights: Array,
    offset: Array,
    batches: Array,
    family: int | None,
    start: int,
    stop: int,
    state: Array,
    deviances: Array,
    spare: int,
    scratch: Array,
) -> None:
    zero = in_every_lane(np.float32(0))
    one = in_every_lane(np.float32(1))
    intercept = load_lanes(state, len(state) - 2)
    intercept_variance = load_lanes(state, len(state) - 1)
    spare_prior = load_lanes(state, 2 * spare + 1) if spare >= 0 else zero
    for first in range(start, stop, _RUN):
        total_gradient = total_curvature = zero
        last = first + _RUN if first + _RUN < stop else stop  # numba would compile `min` as a function.
        for row in range(np.uint64(first), np.uint64(last)):
            entries = range(np.uint64(ends[row]), np.uint64(ends[row + np.uint64(1)]))
            fitted = intercept
            eta_variance = zero
            for entry in entries:
                line = 2 * np.int64(columns[entry])
                value = in_every_lane(values[entry])
                if entry + _AHEAD < np.uint64(len(columns)):
                    prefetch(state, 2 * N_LANES * np.int64(columns[entry + _AHEAD]))
                fitted = fitted + value * load_lanes(state, line)
                eta_variance = eta_variance + value * (value * load_lanes(state, line + 1))

            weight = in_every_lane(np.float32(weights[row]))
            if family is None:
                residual = in_every_lane(np.float32(y[row] - offset[row])) - fitted
                curvature = weight
                gradient = weight * residual
                if len(deviances):
                    store_lanes(scratch, 0, gradient * residual)
                    for lane in range(N_LANES):
                        deviances[batches[row], lane] += scratch[0, lane]
            else:
                outcome = in_every_lane(np.float32(y[row]))
                eta = in_every_lane(np.float32(offset[row])) + fitted
                mean = fit = variance = _exp(eta)
                if family == BINOMIAL:
                    rest = one / (one + mean)
                    mean = mean * rest
                    variance = mean * rest
                    fit = outcome * mean + (one - outcome) * rest
                gradient = weight * (outcome - mean)
                curvature = weight * variance
                if len(deviances):
                    store_lanes(scratch, 0, fit)
                    for lane in range(N_LANES):
                        deviances[batches[row], lane] += weights[row] * _deviance(family, y[row], scratch[0, lane])
                # Positive where a linear step would move eta by more than 1.
                store_lanes(scratch, 0, (larger(gradient, zero - gradient) - curvature) * eta_variance - one)
                if scratch[0, 0] > 0 or scratch[0, 1] > 0 or scratch[0, 2] > 0 or scratch[0, 3] > 0:
                    gradient, curvature = _without_overshoot(
                        family, y[row], weights[row], (eta, eta_variance, gradient, curvature), scratch
                    )
            damping = one / (one + curvature * eta_variance)
            gradient = gradient * damping
            curvature = curvature * damping

            for entry in entries:
                line = 2 * np.int64(columns[entry])
                value = in_every_lane(values[entry])
                old_variance = load_lanes(state, line + 1)
                covariance = value * old_variance
                store_lanes(state, line, load_lanes(state, line) + covariance * gradient)
                # The bound holds exactly. It matters where a huge value would let rounding take all of the variance.
                store_lanes(state, line + 1, old_variance * larger(one - value * covariance * curvature, damping))
            if spare >= 0:
                store_lanes(state, 2 * spare, zero)
                store_lanes(state, 2 * spare + 1, spare_prior)
            total_gradient = total_gradient + gradient
            total_curvature = total_curvature + curvature
        intercept_variance = intercept_variance / (one + intercept_variance * total_curvature)
        intercept = intercept + intercept_variance * total_gradient
    store_lanes(state, len(state) - 2, intercept)
    store_lanes(state, len(state) - 1, intercept_variance)
