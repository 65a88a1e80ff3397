"""Read scikit-learn's FeatureHasher and HashingVectorizer, and turn FeatureHasher's own input into a frame.

FeatureHasher takes a dict, a list of pairs or a list of tokens for each row. Where those have a fixed set of keys or
positions, each becomes a feature. Otherwise the whole row is one feature that holds a list.
"""

from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import dataclass, replace
from itertools import chain, pairwise, repeat
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer

from aliaskit.adapters.encoding import Encoding
from aliaskit.base import checks
from aliaskit.base.checks import as_list
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Frame
from aliaskit.data.levels import Levels
from aliaskit.data.rows import Rows, ends_of
from aliaskit.hashing.options import HashOptions
from aliaskit.io.cells import holds_lists
from aliaskit.io.counting import read_row_weights, require_counted_rows
from aliaskit.io.frames import Table
from aliaskit.io.tokens import code_tokens

_MOST_KEYS = 200  # Records with more distinct keys are bags of tokens, and so one list feature.


@dataclass(frozen=True)
class TextEncoding(Encoding):
    """A HashingVectorizer, whose one feature is a list of tokens."""

    reads_text: bool = True

    def count(self, table: Table, counts: str | None = None, weights: str | None = None) -> Levels:
        name = self.plan.inputs[0]
        table = table.with_rows([name, *filter(None, [counts, weights])], "Auditing text")
        repeats, weight = read_row_weights(table, counts, weights)
        levels = code_tokens(name, table.column(name), self.encoder, self.weighting, repeats, weight).levels
        require_counted_rows(levels, table, weights)
        return levels.without_weightless()

    def read(self, table: Table) -> Rows:
        name = self.plan.inputs[0]
        return code_tokens(name, table.column(name), self.encoder, self.weighting)


def of_vectorizer(encoder: HashingVectorizer, names: list[str]) -> TextEncoding:
    if len(names) > 1:
        raise InputError(f"A HashingVectorizer reads one text feature; got {len(names)}. Name one in features.")
    signed = encoder.alternate_sign and not encoder.binary  # binary=True overwrites every cell with 1, signs included.
    options = HashOptions(encoder.n_features, "sklearn-string", None if signed else False)
    hasher, plan = options.resolve(names)
    return TextEncoding("hashing (HashingVectorizer)", plan, hasher, encoder, hasher.spelling, options, "n_features")


def of_feature_hasher(encoder: FeatureHasher, table: Table, names: list[str]) -> Encoding:
    """In dict and pair mode a float is a numeric feature. Integers in a frame may be codes, so they are refused."""
    mode = checks.choice("input_type", encoder.input_type, ("dict", "pair", "string"))
    is_bare = mode == "string" or (len(names) == 1 and not table.is_lazy and _holds_records(table, names[0]))
    numeric = [] if is_bare else [name for name in names if _holds_floats(table, name)]
    signed = None if checks.flag("alternate_sign", encoder.alternate_sign) else False
    options = HashOptions(
        encoder.n_features, "sklearn-string" if is_bare else "sklearn", signed, numeric=numeric or None
    )
    hasher, plan = options.resolve(names)
    spelling = hasher.spelling
    if not is_bare:
        spelling = replace(spelling, tool="FeatureHasher in dict or pair mode", numbers_are_numeric_features=True)
    # The levels will show whether a category is ever missing, but they count a missing number as a zero.
    may_fail = [name for name in names if name not in numeric or _has_missing(table, name)]
    label = "hashing (FeatureHasher)"
    return Encoding(label, plan, hasher, encoder, spelling, options, "n_features", fails_on_missing=tuple(may_fail))


def _holds_floats(table: Table, name: str) -> bool:
    if table.engine is not None:
        return bool(table.engine.collect_schema()[name].is_float())
    column = table.column(name)
    return bool(column.dtype.kind == "f" or (column.dtype == object and pd.api.types.infer_dtype(column) == "floating"))


def _has_missing(table: Table, name: str) -> bool:
    if not table.is_lazy:
        return bool(table.series(name).isna().any())
    is_missing = nw.col("c0").is_null() | nw.col("c0").is_nan()
    return bool(len(table.select([name]).filter(is_missing).head(1).collect(backend="pyarrow")))


def _holds_records(table: Table, name: str) -> bool:
    if not holds_lists(table.column(name)):
        return False
    cells = (cell for cell in table.series(name) if isinstance(cell, Sized) and len(cell))
    first: Any = next(cells, [""])
    return isinstance(first, Mapping) or not np.isscalar(next(iter(first)))


def as_frame(data: Frame, features: object, encoder: FeatureHasher) -> Frame:
    """FeatureHasher's own input, an iterable of lists, dicts or pairs, as a frame. Other data is left as it is."""
    rows = list(data) if isinstance(data, Iterator) else data
    if not isinstance(rows, list | tuple) or not rows or isinstance(rows[0], str) or not isinstance(rows[0], Iterable):
        return rows
    names = as_list(features)
    lone_name = names[0] if len(names) == 1 else "x0"
    if encoder.input_type == "string":
        cells = [row if type(row) is list else list(row) for row in rows]
        return cells if _is_table(cells, names) else {lone_name: cells}
    if set(map(type, rows)) == {dict}:
        records = rows
        keys = list(chain.from_iterable(rows))
        values = list(chain.from_iterable(map(dict.values, rows)))
    else:
        records = [list(row.items() if isinstance(row, Mapping) else row) for row in rows]
        pairs = list(chain.from_iterable(records))
        if not all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs):
            return rows
        keys = [key for key, _ in pairs]
        values = [value for _, value in pairs]
    columns = _columns_by_key(keys, values, list(map(len, records)))
    if columns is None or (len(names) == 1 and lone_name not in columns):
        return {lone_name: records}
    return pd.DataFrame(columns)


def _is_table(cells: list[list[object]], names: list[object]) -> bool:
    """Whether each place in the lists is a feature. Unless told, that needs each string to keep to one place."""
    if len(names) == 1 or len(set(map(len, cells))) > 1 or not cells[0]:
        return False
    if names:
        return True
    by_place = [{value for value in place if isinstance(value, str)} for place in zip(*cells, strict=True)]
    return sum(map(len, by_place)) == len(set().union(*by_place))


def as_later_frame(data: Frame, names: list[str], numeric: tuple[str, ...], encoder: FeatureHasher) -> Frame:
    """`as_frame` for later rows. Records may lack a key that earlier ones had, which is then encoded as all zeros."""
    rows = list(data) if isinstance(data, Iterator) else data
    frame = as_frame(rows, names, encoder)
    if frame is rows or not isinstance(frame, pd.DataFrame):
        return frame
    for name in names:
        if name not in frame:
            frame[name] = 0.0 if name in numeric else pd.Series([[]] * len(frame), dtype=object)
    return frame


def _columns_by_key(keys: list[str], values: list[Any], lengths: list[int]) -> dict[str, pd.Series] | None:
    """A feature for each key, unless there are too many, or some key has both text and numbers.

    `keys` and `values` are those of all records in turn, and each record has `lengths` of them.
    """
    names = dict.fromkeys(keys)
    if len(names) > _MOST_KEYS:
        return None
    numbers = {name: number for number, name in enumerate(names)}
    key = np.fromiter(map(numbers.get, keys), np.int16, len(keys))
    value = np.fromiter(values, object, len(values))
    is_text = np.fromiter(map(isinstance, values, repeat(str)), bool, len(values))
    row = np.repeat(np.arange(len(lengths)), lengths)
    columns = {}
    for name, number in numbers.items():
        found = np.flatnonzero(key == number)
        others = value[found[~is_text[found]]]
        if len(others) == len(found):
            columns[name] = pd.Series(np.bincount(row[found], others.astype(float), len(lengths)))
        elif pd.isna(others).all():
            columns[name] = _text_by_row(value[found], np.bincount(row[found], minlength=len(lengths)))
        else:
            return None
    return columns or None


def _text_by_row(items: Array, lengths: Array) -> pd.Series:
    if (lengths == 1).all():
        return pd.Series(items, dtype=object)
    listed = items.tolist()
    return pd.Series([listed[start:end] for start, end in pairwise(ends_of(lengths).tolist())], dtype=object)
