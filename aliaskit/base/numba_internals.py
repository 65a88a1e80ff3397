"""Every use of numba's and LLVM's internals: instructions that numba does not emit by itself.

They make counting levels and the online ridge three to four times as fast. A new numba can break them, which
tests/test_numba_internals.py shows. numba's cache does not notice edits to this file, so after one, delete the *.nbi
files under `__pycache__`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import event
from numba.core.typing import templates

from aliaskit.base.types import Array, Word

N_LANES = 4

Lanes: TypeAlias = Array  # Four floats. In compiled code they are one vector register, and each operation one step.
Compiler: TypeAlias = Any  # The objects of numba and LLVM, which have no type annotations.


def on_compiling(announce: Callable[[], None]) -> None:
    """Call `announce` whenever numba starts to compile, as it does not when it loads from its cache."""

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _event: object) -> None:
            announce()

        def on_end(self, _event: object) -> None:
            return

    event.register("numba:compile", Listener())


# Reading memory.


def _byte_address(context: Compiler, builder: Compiler, signature: Compiler, given: Compiler, bits: int) -> Compiler:
    start = context.make_array(signature.args[0])(context, builder, given[0]).data
    return builder.bitcast(builder.gep(start, [given[1]]), ir.IntType(bits).as_pointer())


def _unaligned_load(kind: Compiler) -> Compiler:
    def load(_context: Compiler, data: Compiler, at: Compiler) -> Compiler:
        def emit(context: Compiler, builder: Compiler, signature: Compiler, given: Compiler) -> Compiler:
            return builder.load(_byte_address(context, builder, signature, given, kind.bitwidth), align=1)

        return kind(data, at), emit

    return extending.intrinsic(load)


def _prefetch(_context: Compiler, data: Compiler, at: Compiler) -> Compiler:
    def emit(context: Compiler, builder: Compiler, signature: Compiler, given: Compiler) -> Compiler:
        address = _byte_address(context, builder, signature, given, 8)
        flag = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
        builder.call(builder.module.declare_intrinsic("llvm.prefetch.p0", (), kind), [address, *map(flag, (0, 3, 1))])

    return types.void(data, at), emit


def _count_bits(_context: Compiler, _word: Compiler) -> Compiler:
    return types.int64(types.uint64), lambda _context, builder, _signature, given: builder.ctpop(given[0])


uint32_at = _unaligned_load(types.uint32)  # (bytes, position): the four bytes from there on, as one number.
uint64_at = _unaligned_load(types.uint64)
count_bits = extending.intrinsic(_count_bits)
_compiled_prefetch = extending.intrinsic(_prefetch)


def prefetch(data: Array, at: Word | int) -> None:
    """Start to load an item of a contiguous array into the cache. Outside compiled code it does nothing."""


extending.overload(prefetch, inline="always")(lambda data, at: lambda data, at: _compiled_prefetch(data, at))


# Vectors of four floats. Each function has a plain Python body, which says what it does and runs without the compiler.


def load_lanes(array: Array, line: Word) -> Lanes:
    """A line of a contiguous array of lines by lanes."""
    return np.array(array[line])


def store_lanes(array: Array, line: Word, lanes: Lanes) -> None:
    array[line] = lanes


def in_every_lane(value: np.float32) -> Lanes:
    return np.full(N_LANES, value)


def larger(first: Lanes, second: Lanes) -> Lanes:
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


def _line_address(context: Compiler, builder: Compiler, array: Compiler, line: Compiler) -> Compiler:
    data = context.make_array(_LINES)(context, builder, array).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [line])


def _emit_load(context: Compiler, builder: Compiler, array: Compiler, line: Compiler) -> Compiler:
    return builder.load(_line_address(context, builder, array, line), align=4)


def _emit_store(context: Compiler, builder: Compiler, array: Compiler, line: Compiler, lanes: Compiler) -> Compiler:
    builder.store(lanes, _line_address(context, builder, array, line), align=4)
    return context.get_dummy_value()


def _emit_in_every_lane(_context: Compiler, builder: Compiler, value: Compiler) -> Compiler:
    lanes = ir.Constant(_VECTOR, None)
    for lane in range(N_LANES):
        lanes = builder.insert_element(lanes, value, ir.IntType(32)(lane))
    return lanes


_OF_TWO = _LANES(_LANES, _LANES)
_compile_as(load_lanes, _LANES(_LINES, types.int64), _emit_load)
_compile_as(store_lanes, types.none(_LINES, types.int64, _LANES), _emit_store)
_compile_as(in_every_lane, _LANES(types.float32), _emit_in_every_lane)
_compile_as(larger, _OF_TWO, lambda _, builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_compile_as(operator.add, _OF_TWO, lambda _, builder, a, b: builder.fadd(a, b))
_compile_as(operator.sub, _OF_TWO, lambda _, builder, a, b: builder.fsub(a, b))
_compile_as(operator.mul, _OF_TWO, lambda _, builder, a, b: builder.fmul(a, b))
_compile_as(operator.truediv, _OF_TWO, lambda _, builder, a, b: builder.fdiv(a, b))
