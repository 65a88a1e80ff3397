"""Compile inner loops (kernels) with numba, and let them read Arrow and object arrays without a copy.

numba is imported only when a module with a kernel is, so work that needs none never waits for it.
"""

import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from aliaskit.base.progress import COMPILING, report
from aliaskit.base.types import Array

if TYPE_CHECKING:
    import pyarrow as pa

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first call, serial and without the GIL: numba's own pools break under forks and threads."""
    return _compiled(function, nogil=True)


def kernel_with_gil(function: Function) -> Function:
    """A kernel that reads Python objects."""
    return _compiled(function, nogil=False)


def _compiled(function: Function, nogil: bool) -> Function:
    import numba

    _announce_compiling()
    try:
        return cast(Function, numba.njit(function, nogil=nogil, error_model="numpy", cache=True))
    except RuntimeError:  # No folder is writable, as in a read-only install.
        return cast(Function, numba.njit(function, nogil=nogil, error_model="numpy"))


def is_worth_a_kernel(size: int, least: int) -> bool:
    """Small jobs take a library call, and so never wait the 0.3 s that numba takes to load."""
    return size >= least and os.environ.get("NUMBA_DISABLE_JIT", "0") == "0"


def key_buffers(keys: "pa.Array") -> tuple[Array, Array]:
    """The bytes of an Arrow array for a kernel, and where each value starts; no starts if they have one width."""
    _, *offsets, data = (memoryview(buffer or b"").toreadonly() for buffer in keys.buffers())
    if offsets:
        return np.frombuffer(data, np.uint8), np.frombuffer(offsets[0], np.int64, len(keys) + 1, 8 * keys.offset)
    return np.frombuffer(data, np.uint8, offset=keys.offset * keys.type.byte_width), np.frombuffer(b"", np.int64)


def addresses(objects: Array) -> Array:
    """A view of an array of objects as their addresses. It keeps them alive."""
    return np.frombuffer(np.ascontiguousarray(objects).data.toreadonly(), np.uintp)


@cache
def _announce_compiling() -> None:
    from aliaskit.base.numba_internals import on_compiling

    on_compiling(lambda: report(COMPILING, 0, 0))
