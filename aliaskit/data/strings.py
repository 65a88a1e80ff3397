"""Copying a long array of Python strings into Arrow, in one pass through CPython's stable interface."""

import numpy as np
import pyarrow as pa
from numba import types

from aliaskit.base.compiling import addresses, kernel_with_gil
from aliaskit.base.types import Array
from aliaskit.data.spelling import TEXT

_as_utf8 = types.ExternalFunction("PyUnicode_AsUTF8AndSize", types.uintp(types.uintp, types.uintp))
_clear_error = types.ExternalFunction("PyErr_Clear", types.void())
_copy_bytes = types.ExternalFunction("memcpy", types.uintp(types.uintp, types.uintp, types.uintp))


def copy_strings(objects: Array) -> tuple[pa.Array, Array]:
    """The text, null for each object that is no valid string, and where those objects are."""
    pointers = addresses(objects)
    offsets = np.zeros(len(objects) + 1, np.int64)
    is_text = np.ones(len(objects), bool)
    data = np.empty(16 * len(objects), np.uint8)
    row = 0
    while (row := _copy(pointers, row, data, offsets, is_text)) < len(objects):
        copied = data[: offsets[row]]
        data = np.empty(3 * len(data), np.uint8)
        data[: len(copied)] = copied
    buffers = [np.packbits(is_text, bitorder="little"), offsets, data[: offsets[-1]]]
    return pa.Array.from_buffers(TEXT, len(objects), list(map(pa.py_buffer, buffers))), np.flatnonzero(~is_text)


@kernel_with_gil
def _copy(objects: Array, first: int, data: Array, offsets: Array, is_text: Array) -> int:
    """Go on from the row `first`, and return the row at which the rows or the room ended."""
    size, end, refused = np.zeros(1, np.int64), offsets[first], np.uintp(0)
    for row in range(first, len(objects)):
        # Missing values are mostly one object, and an error is slow to raise.
        text = np.uintp(0) if objects[row] == refused else _as_utf8(objects[row], size.ctypes.data)
        if not text:
            _clear_error()
            refused, is_text[row] = objects[row], False
        elif end + size[0] > len(data):
            return row
        else:
            _copy_bytes(data.ctypes.data + np.uintp(end), text, np.uintp(size[0]))
            end += size[0]
        offsets[row + 1] = end
    return len(objects)
