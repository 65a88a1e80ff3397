"""Turn users' arguments into Python's own types, so that they can be written as code or as JSON.

An argument may arrive as a NumPy array, a NumPy scalar or a set, and neither `repr` nor `json` writes those usably.
"""

from collections.abc import Mapping, Set, ValuesView
from typing import Any

import numpy as np


def plain(value: Any) -> Any:
    """A value whose `repr` is code, if it has such a form. Tuples stay tuples, and other collections become lists."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return np.dtype(value).name
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    if isinstance(value, tuple):
        return tuple(map(plain, value))
    if isinstance(value, list | range | Set | ValuesView):
        return list(map(plain, value))
    return value
