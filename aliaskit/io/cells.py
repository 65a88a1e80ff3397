"""Read one column as a feature's distinct levels, and the codes of the levels in each row's cell.

A cell holds one level, a list of levels, levels with values (a dict or pairs), or the number of a numeric feature.
Lists of every form are flattened to one column of items, which is then coded as a plain column is.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain
from numbers import Real
from operator import itemgetter
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array, Column
from aliaskit.base.wording import quoted
from aliaskit.data import distinct
from aliaskit.data.crosses import Coded
from aliaskit.data.levels import Feature
from aliaskit.data.plan import Plan
from aliaskit.data.rows import Cells, ends_of
from aliaskit.data.spelling import INTEGERS, PYTHON, TEXT, LevelTypeError, Spelling

_CONTAINERS = (list, tuple, set, frozenset, np.ndarray, Mapping)


def code_feature(name: str, column: Column, spelling: Spelling = PYTHON) -> tuple[Feature, Array]:
    """The levels of a column with one value a row, and each row's position among them."""
    if not len(column):
        return Feature(name, pa.array([], TEXT)), np.empty(0, np.int32)
    values, codes = distinct.factorize(distinct.plain(column))
    levels, kind = spelling.spell(name, values)
    if may_repeat(values, levels, kind):
        levels, merged = distinct.merge_equal(levels)
        codes = distinct.gather(merged, codes)
    return Feature(name, levels, kind), codes


def may_repeat(values: Column, levels: pa.Array, kind: str) -> bool:
    """Different values can have one spelling: 7 and 7.0, or None and NaN."""
    return not isinstance(values, pa.Array) or kind not in ("text", *INTEGERS) or levels.null_count > 1


def read_cells(name: str, column: Column, plan: Plan, spelling: Spelling = PYTHON) -> Coded:
    """A missing list is the missing level, and an empty one has no entries."""
    if name in plan.numeric:
        return Feature.numeric(name), _numbers(name, column)
    if not is_list(name, column, plan):
        feature, codes = code_feature(name, column, spelling)
        return feature, Cells(codes)
    items, ends, values = flatten(name, column, plan)
    feature, codes = code_feature(name, items, spelling)
    return replace(feature, is_list=True), Cells(codes, ends, values)


def is_list(name: str, column: Column, plan: Plan) -> bool:
    return name in plan.split or holds_lists(column)


def holds_lists(column: Column) -> bool:
    """By its type, or by its first value that is not missing."""
    kind = getattr(column, "type", None) or getattr(getattr(column, "dtype", None), "pyarrow_dtype", None)
    if isinstance(kind, pa.DataType):
        return bool(pa.types.is_nested(kind))
    if getattr(column, "dtype", None) != np.dtype(object):
        return False
    for value in np.asarray(column):
        if isinstance(value, _CONTAINERS):
            return True
        if not pd.isna(value):
            return False
    return False


def flatten(name: str, column: Column, plan: Plan) -> tuple[Column, Array, Array | None]:
    """The items of all cells in turn, the cells' ends among them, and the items' values if they have any."""
    if not holds_lists(column):
        return _split(name, column, plan.split[name])
    if isinstance(column, pd.Series):
        column = pa.array(column) if isinstance(column.dtype, pd.ArrowDtype) else column.to_numpy()
    if isinstance(column, pa.ChunkedArray):
        column = distinct.in_one_piece(column)
    if isinstance(column, pa.Array) and pa.types.is_struct(column.type):
        column = np.fromiter(column.to_pylist(), object, len(column))
    items, lengths, values = _from_arrow(name, column) if isinstance(column, pa.Array) else _from_objects(name, column)
    ends = ends_of(lengths)
    if values is None:
        return items, ends, None
    _require_finite(name, values)
    is_kept = (values != 0) & ~np.isnan(values)
    if not is_kept.all():
        items = items.take(np.flatnonzero(is_kept))
        ends = ends_of(is_kept)[ends]
        values = values[is_kept]
    return items, ends, None if (values == 1).all() else values


def _split(name: str, column: Column, mark: str) -> tuple[Column, Array, None]:
    """Empty pieces are left out, and nothing is trimmed."""
    text, _ = PYTHON.spell(name, distinct.typed(distinct.plain(column)))
    items, lengths, _ = _from_arrow(name, pc.split_pattern(text, mark))
    is_kept = np.asarray(pc.not_equal(items, "").fill_null(True))
    return items.filter(is_kept), ends_of(is_kept)[ends_of(lengths)], None


def _from_arrow(name: str, column: pa.Array) -> tuple[Column, Array, Array | None]:
    if pa.types.is_map(column.type):
        column = column.cast(pa.list_(pa.struct([column.type.key_field, column.type.item_field])))
    items = pc.list_flatten(column)
    lengths = np.asarray(pc.list_value_length(column).fill_null(1))
    if column.null_count:  # Each missing cell gets one missing item.
        is_item = np.repeat(np.asarray(column.is_valid()), lengths)
        items = items.take(pa.array(np.cumsum(is_item) - 1, mask=~is_item))
    if not pa.types.is_struct(items.type):
        return items, lengths, None
    if items.type.num_fields != 2:
        raise _not_levels(name, "list of records")
    keys, numbers = items.flatten()
    if pa.types.is_integer(numbers.type) or pa.types.is_floating(numbers.type):
        values = numbers.cast(pa.float64(), safe=False).fill_null(np.nan)
        return keys, lengths, np.where(np.asarray(items.is_null()), 1.0, np.asarray(values))
    pairs = [None if item is None else tuple(item.values()) for item in items.to_pylist()]
    named, values = _valued(name, pairs)
    return named, lengths, values


def _from_objects(name: str, column: Array) -> tuple[Column, Array, Array | None]:
    cells = column.tolist()
    kinds = set(map(type, cells))
    if not kinds <= {list, tuple, set, np.ndarray} and kinds != {dict}:
        cells = [_as_sequence(name, cell) for cell in cells]
    lengths = np.fromiter(map(len, cells), np.int64, len(cells))
    items = np.fromiter(chain.from_iterable(cells), object, int(lengths.sum()))
    if kinds == {dict}:
        named, values = _keyed(name, items, list(chain.from_iterable(map(dict.values, cells))))
    elif holds_lists(items):
        named, values = _valued(name, items.tolist())
    else:
        return items, lengths, None
    return named, lengths, values


def _as_sequence(name: str, cell: object) -> list[object]:
    if isinstance(cell, Mapping):
        return list(cell.items())
    if isinstance(cell, list | tuple | set | frozenset | np.ndarray):
        return list(cell)
    if pd.isna(cell):
        return [None]
    raise _not_levels(name, f"list in some rows and the {type(cell).__name__} {quoted(cell)} in another")


def _valued(name: str, pairs: Sequence[Any]) -> tuple[Array, Array]:
    if not {tuple, list}.issuperset(map(type, pairs)) or set(map(len, pairs)) != {2}:
        pairs = [_as_pair(name, pair) for pair in pairs]
    keys = np.fromiter(map(itemgetter(0), pairs), object, len(pairs))
    return _keyed(name, keys, list(map(itemgetter(1), pairs)))


def _as_pair(name: str, pair: object) -> Sequence[object]:
    if pair is None:
        return None, 1.0
    parts = list(pair.values()) if isinstance(pair, Mapping) else pair
    if not isinstance(parts, list | tuple) or len(parts) != 2:
        raise _not_levels(name, "list of lists")
    return parts


def _keyed(name: str, keys: Array, values: list[Any]) -> tuple[Array, Array]:
    """As in FeatureHasher, (key, number) is the level key with that value, and (key, text) the level key=text."""
    kinds = set(map(type, values))
    for kind in kinds:
        if not issubclass(kind, str | Real | np.bool_ | NoneType):
            raise _not_levels(name, f"pair whose value is a {kind.__name__}")
    if any(issubclass(kind, str) for kind in kinds):
        pairs = zip(keys.tolist(), values, strict=True)
        keys = np.fromiter((f"{key}={value}" if isinstance(value, str) else key for key, value in pairs), object)
        values = [1.0 if isinstance(value, str) else value for value in values]
    return keys, np.fromiter(values, float, len(values))


def _not_levels(name: str, found: str) -> LevelTypeError:
    return LevelTypeError(
        f"{quoted(name)} holds a {found}. Each value of the argument must be a string, a number, a boolean or a "
        "date; or each a list of those, or of (level, value) pairs."
    )


def _numbers(name: str, column: Column) -> Cells:
    """A number that is zero or missing has no entry."""
    series = column.to_pandas() if isinstance(column, pa.Array | pa.ChunkedArray) else pd.Series(column)
    series = series.infer_objects()
    if series.dtype.kind not in "biuf":
        is_odd = series.notna() & ~series.map(lambda value: pd.api.types.is_number(value)).astype(bool)
        if is_odd.any():
            raise InputError(
                f"{quoted(name)} is in {option('numeric')}, and holds {quoted(series[is_odd].iloc[0])}, which is "
                "not a number. Convert it, or hash it as a category."
            )
    values = series.to_numpy(float, na_value=np.nan)
    _require_finite(name, values)
    return Cells(np.zeros(len(values), np.int32), None, values).where((values != 0) & ~np.isnan(values))


def _require_finite(name: str, values: Array) -> None:
    if np.isinf(values).any():
        raise infinite_values(name)


def infinite_values(name: str) -> InputError:
    return InputError(f"{quoted(name)} holds infinite values, on which no model can train. Make them missing.")
