"""Hashing a few rows key by key, as a server does.

The general path makes dozens of array calls for each feature and cross, which add up to milliseconds however few the
rows. This one takes only values that every tool spells alike, and leaves all others to that path.
"""

import math
from contextlib import suppress
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from aliaskit.base.types import Array, Frame
from aliaskit.data.levels import Feature, cross_name
from aliaskit.data.plan import Plan
from aliaskit.data.spelling import TEXT, python_float
from aliaskit.encoders.matrix import even_ends
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.crossing import key_part
from aliaskit.io.frames import few_cells

_MOST_ROWS = 16  # Past this many, arrays are quicker for all but plain designs.
_MOST_KEYS = 20_000
_LEVEL_TYPES = frozenset({str, int})
_NUMBER_TYPES = frozenset({int, float})


class Entries(NamedTuple):
    """The column and the value of each entry, row after row, and where the rows end."""

    column: Array
    value: Array
    ends: Array


class _UnusualError(Exception):
    """The rows are for the general path."""


def hash_few_rows(X: Frame, names: list[str], hasher: Hasher, plan: Plan, dtype: DTypeLike) -> Entries | None:
    """None unless `X` is a few rows of usual values. Most designs also need a scheme that hashes whole keys."""
    scheme = hasher.scheme
    has_whole_keys = scheme.has_text_keys and not scheme.cuts_at and not (plan.crosses and scheme.has_own_crosses)
    if plan.shared or not (has_whole_keys or plan.is_plain):
        return None
    cells = few_cells(X, names)
    with suppress(_UnusualError, UnicodeError, OverflowError):
        if not has_whole_keys:
            return _of_text_cells(cells, names, hasher)
        if cells and plan.is_plain and _LEVEL_TYPES.issuperset(map(type, cells)):
            return _of_plain_cells(cells, names, hasher)
        if 0 < len(cells) <= _MOST_ROWS * len(names) and np.dtype(dtype).kind == "f":
            return _of_any_cells(cells, names, hasher, plan)
    return None


def _of_text_cells(cells: list[Any], names: list[str], hasher: Hasher) -> Entries:
    """By the scheme's own rule, with each cell as a level."""
    if not 0 < len(cells) <= _MOST_ROWS * len(names) or set(map(type, cells)) != {str}:
        raise _UnusualError
    features = [Feature(name, pa.array(cells[at :: len(names)], TEXT)) for at, name in enumerate(names)]
    written = list(map(hasher.assign_feature, features))
    columns = np.hstack([part.columns for part in written])
    values = np.hstack([part.values for part in written])
    return Entries(np.maximum(columns.ravel(), 0), values.ravel(), even_ends(columns.size, columns.shape[1]))


def _of_plain_cells(cells: list[str | int], names: list[str], hasher: Hasher) -> Entries:
    prefixes = cycle(map(hasher.scheme.prefix, names))
    keys = [f"{prefix}{cell}".encode() for prefix, cell in zip(prefixes, cells, strict=False)]
    column, value = hasher.place_keys(keys, cycle(names))
    return Entries(column, value, even_ends(len(column), len(names) * hasher.n_hashes))


def _of_any_cells(cells: list[Any], names: list[str], hasher: Hasher, plan: Plan) -> Entries:
    columns = {name: _read(name, cells[at :: len(names)], hasher, plan) for at, name in enumerate(names)}
    prefixes = {
        name: "" if name in plan.numeric else hasher.scheme.prefix(name) for name in names if name not in plan.hidden
    }
    crosses = {cross_name(parents): parents for parents in plan.crosses}
    crossed = plan.crossed

    entries: list[tuple[str, bytes, float]] = []  # The feature, the key and the value.
    ends = [0]
    for row in range(len(cells) // len(names)):
        for name, prefix in prefixes.items():
            entries += [(name, f"{prefix}{level}".encode(), value) for level, value in columns[name][row]]
        parts = {name: [(key_part(name, level), value) for level, value in columns[name][row]] for name in crossed}
        for name, (first, *later) in crosses.items():
            found = parts[first]
            for parent in later:
                if len(entries) + len(found) * len(parts[parent]) > _MOST_KEYS:
                    raise _UnusualError
                found = [(key + part, value * factor) for key, value in found for part, factor in parts[parent]]
            entries += [(name, key, value) for key, value in found]
        ends.append(len(entries) * hasher.n_hashes)
    if not entries:
        raise _UnusualError
    features, keys, values = zip(*entries, strict=True)
    column, sign = hasher.place_keys(list(keys), features)
    return Entries(column, sign * np.array(values).repeat(hasher.n_hashes), np.array(ends, np.int32))


def _read(name: str, cells: list[Any], hasher: Hasher, plan: Plan) -> list[list[tuple[Any, float]]]:
    """The levels of each cell of a column, each with its value."""
    if name in plan.numeric:
        return [_valued({name: cell}) for cell in cells]
    kinds = {type(cell) for cell in cells if not _writes_nothing(cell, hasher)}
    is_joined = name in plan.split
    if not (kinds <= ({str} if is_joined else _LEVEL_TYPES) or kinds in ({list}, {dict})):
        raise _UnusualError
    return [_levels(cell, plan.split.get(name)) for cell in cells]


def _writes_nothing(cell: object, hasher: Hasher) -> bool:
    is_nan = type(cell) is float and math.isnan(cell) and hasher.spelling.floats is python_float
    return (cell is None or is_nan) and not hasher.writes_missing


def _levels(cell: Any, mark: str | None) -> list[tuple[Any, float]]:
    if type(cell) in _LEVEL_TYPES:
        return [(cell, 1.0)] if mark is None else [(piece, 1.0) for piece in cell.split(mark) if piece]
    if type(cell) not in (list, dict):  # It is missing.
        return []
    if len(cell) > _MOST_KEYS // _MOST_ROWS or not _LEVEL_TYPES.issuperset(map(type, cell)):
        raise _UnusualError
    return _valued(cell) if type(cell) is dict else [(level, 1.0) for level in cell]


def _valued(numbers: dict[Any, Any]) -> list[tuple[Any, float]]:
    found = []
    for level, number in numbers.items():
        if number is None:
            continue
        if type(number) not in _NUMBER_TYPES or math.isinf(number):
            raise _UnusualError
        if number and not math.isnan(number):
            found.append((level, float(number)))
    return found
