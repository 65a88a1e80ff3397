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
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.typing import templates

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array, Word

GAUSSIAN = None  # numba drops the branches that None rules out, so this family never waits for the others' code.
BINOMIAL = 1
POISSON = 2
N_LANES = 4
# Scored rows are dealt into this many batches, whose spread gives the standard errors.
N_BATCHES = 256
# The intercept learns once in this many rows, so that the processor need not finish one row before the next.
_RUN = 8

Lanes: TypeAlias = Array  # A number a lane. In compiled code it is a vector, and each function below one instruction.
Compiler: TypeAlias = Any  # The objects of numba and LLVM, which have no type annotations.


def _load(array: Array, line: Word) -> Lanes:
    """A line of a contiguous array of lines by lanes."""
    return np.array(array[line])


def _store(array: Array, line: Word, lanes: Lanes) -> None:
    array[line] = lanes


def _in_every_lane(value: np.float32) -> Lanes:
    return np.full(N_LANES, value)


def _larger(first: Lanes, second: Lanes) -> Lanes:
    return np.maximum(first, second)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("aliaskit lanes")
_VECTOR = ir.VectorType(ir.FloatType(), N_LANES)
_LINES = types.float32[:, ::1]
extending.register_model(_LanesType)(lambda models, kind: extending.models.PrimitiveModel(models, kind, _VECTOR))


def _compile_as(function: Callable[..., object], signature: Compiler, emit: Callable[..., Compiler]) -> None:
    """Have numba compile calls of `function` to what `emit(context, builder, *arguments)` builds."""

    class Typing(templates.ConcreteTemplate):  # type: ignore[misc]
        key = function
        cases = (signature,)

    templates.infer_global(function)(Typing)
    lower = extending.lower_builtin(function, *signature.args)
    lower(lambda context, builder, _signature, given: emit(context, builder, *given))


def _address(context: Compiler, builder: Compiler, array: Compiler, line: Compiler) -> Compiler:
    data = context.make_array(_LINES)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [line])


def _emit_load(context: Compiler, builder: Compiler, array: Compiler, line: Compiler) -> Compiler:
    return builder.load(_address(context, builder, array, line), align=4)


def _emit_store(context: Compiler, builder: Compiler, array: Compiler, line: Compiler, lanes: Compiler) -> Compiler:
    builder.store(lanes, _address(context, builder, array, line), align=4)
    return context.get_dummy_value()


def _emit_in_every_lane(_context: Compiler, builder: Compiler, value: Compiler) -> Compiler:
    lanes = ir.Constant(_VECTOR, None)
    for lane in range(N_LANES):
        lanes = builder.insert_element(lanes, value, ir.IntType(32)(lane))
    return lanes


_OF_TWO = _LANES(_LANES, _LANES)
_compile_as(_load, _LANES(_LINES, types.int64), _emit_load)
_compile_as(_store, types.none(_LINES, types.int64, _LANES), _emit_store)
_compile_as(_in_every_lane, _LANES(types.float32), _emit_in_every_lane)
_compile_as(_larger, _OF_TWO, lambda _, builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_compile_as(operator.add, _OF_TWO, lambda _, builder, a, b: builder.fadd(a, b))
_compile_as(operator.sub, _OF_TWO, lambda _, builder, a, b: builder.fsub(a, b))
_compile_as(operator.mul, _OF_TWO, lambda _, builder, a, b: builder.fmul(a, b))
_compile_as(operator.truediv, _OF_TWO, lambda _, builder, a, b: builder.fdiv(a, b))


@kernel
def _exp(eta: Lanes) -> Lanes:
    """exp(eta / 64) by its Taylor series, squared six times. It is good to five digits, and clipped to exp(±30)."""
    least = _in_every_lane(np.float32(-30))
    negated = _larger(_in_every_lane(np.float32(0)) - _larger(eta, least), least)
    small = negated * _in_every_lane(np.float32(-1 / 64))
    total = _in_every_lane(np.float32(1 / 5040))
    for coefficient in (1 / 720, 1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        total = total * small + _in_every_lane(np.float32(coefficient))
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
def _at_the_mode(family: int, y: float, weight: float, eta: float, spread: float) -> tuple[float, float]:
    """Where one linear step would overshoot: the slope and the bend of the parabola that leads to eta's mode."""
    step = 0.0
    curvature = 0.0
    for _ in range(40):
        odds = math.exp(_clipped(eta + step, 30.0))
        mean = odds if family == POISSON else odds / (1 + odds)
        curvature = weight * (mean if family == POISSON else mean / (1 + odds))
        change = (spread * weight * (y - mean) - step) / (1 + spread * curvature)
        step += _clipped(change, 1.0)
        if abs(change) < 0.05:
            break
    return step * (1 / spread + curvature), curvature


@kernel
def _without_overshoot(
    family: int, y: float, weight: float, lanes: tuple[Lanes, Lanes, Lanes, Lanes], scratch: Array
) -> tuple[Lanes, Lanes]:
    """From eta, spread, gradient and curvature, the last two anew in the lanes that are positive in `scratch[0]`."""
    for line in range(4):
        _store(scratch, line + 1, lanes[line])
    for lane in range(N_LANES):
        if scratch[0, lane] > 0:
            eta = np.float64(scratch[1, lane])
            scratch[3, lane], scratch[4, lane] = _at_the_mode(family, y, weight, eta, np.float64(scratch[2, lane]))
    return _load(scratch, 3), _load(scratch, 4)


def learn(
    ends: Array,
    columns: Array,
    values: Array,
    y: Array,
    weights: Array,
    offset: Array,
    family: int | None,
    start: int,
    stop: int,
    state: Array,
    deviances: Array,
) -> None:
    """Learn from the rows `start` to `stop` of a CSR matrix, and add to `deviances` unless that is empty.

    `deviances` is batches by lanes. `state` is lines by lanes: each column's mean and then its variance, with the
    intercept last.
    """
    scratch = np.empty((5, N_LANES), np.float32)  # Where lanes go to be worked on one at a time.
    _learn(ends, columns, values, y, weights, offset, family, start, stop, state, deviances, scratch)


@kernel
def _learn(
    ends: Array,
    columns: Array,
    values: Array,
    y: Array,
    weights: Array,
    offset: Array,
    family: int | None,
    start: int,
    stop: int,
    state: Array,
    deviances: Array,
    scratch: Array,
) -> None:
    zero = _in_every_lane(np.float32(0))
    one = _in_every_lane(np.float32(1))
    intercept = _load(state, len(state) - 2)
    intercept_variance = _load(state, len(state) - 1)
    for first in range(start, stop, _RUN):
        total_pull = total_shrink = squares = zero
        batch = first // _RUN % N_BATCHES
        last = first + _RUN if first + _RUN < stop else stop  # numba would compile `min` as a function.
        for row in range(np.uint64(first), np.uint64(last)):
            entries = range(np.uint64(ends[row]), np.uint64(ends[row + np.uint64(1)]))
            fitted = intercept
            spread = zero
            for entry in entries:
                line = 2 * np.int64(columns[entry])
                value = _in_every_lane(values[entry])
                fitted = fitted + value * _load(state, line)
                spread = spread + value * (value * _load(state, line + 1))

            weight = _in_every_lane(np.float32(weights[row]))
            if family is None:
                residual = _in_every_lane(np.float32(y[row] - offset[row])) - fitted
                curvature = weight
                gradient = weight * residual
                squares = squares + gradient * residual
            else:
                outcome = _in_every_lane(np.float32(y[row]))
                eta = _in_every_lane(np.float32(offset[row])) + fitted
                mean = fit = variance = _exp(eta)
                if family == BINOMIAL:
                    rest = one / (one + mean)
                    mean = mean * rest
                    variance = mean * rest
                    fit = outcome * mean + (one - outcome) * rest
                gradient = weight * (outcome - mean)
                curvature = weight * variance
                if len(deviances):
                    _store(scratch, 0, fit)
                    for lane in range(N_LANES):
                        deviances[batch, lane] += weights[row] * _deviance(family, y[row], scratch[0, lane])
                # Positive where a linear step would move eta by more than 1.
                _store(scratch, 0, (_larger(gradient, zero - gradient) - curvature) * spread - one)
                if scratch[0, 0] > 0 or scratch[0, 1] > 0 or scratch[0, 2] > 0 or scratch[0, 3] > 0:
                    gradient, curvature = _without_overshoot(
                        family, y[row], weights[row], (eta, spread, gradient, curvature), scratch
                    )
            damping = one / (one + curvature * spread)
            pull = gradient * damping
            shrink = curvature * damping

            for entry in entries:
                line = 2 * np.int64(columns[entry])
                value = _in_every_lane(values[entry])
                old_variance = _load(state, line + 1)
                reach = value * old_variance
                _store(state, line, _load(state, line) + reach * pull)
                # The bound holds exactly. It matters where a huge value would let rounding take all of the variance.
                _store(state, line + 1, old_variance * _larger(one - value * reach * shrink, damping))
            total_pull = total_pull + pull
            total_shrink = total_shrink + shrink
        intercept_variance = intercept_variance / (one + intercept_variance * total_shrink)
        intercept = intercept + intercept_variance * total_pull
        if len(deviances):
            _store(scratch, 0, squares)
            for lane in range(N_LANES):
                deviances[batch, lane] += scratch[0, lane]
    _store(state, len(state) - 2, intercept)
    _store(state, len(state) - 1, intercept_variance)
