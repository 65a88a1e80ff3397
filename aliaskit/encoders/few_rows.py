"""Encode one record at a time, as a service does.

The general path makes dozens of array calls for each feature and cross, which add up to milliseconds however few the
rows. This path turns the work on its side. The levels in one row's cells are its items, and every feature and cross is
a choice of items, so a few array calls encode the whole row.

What a level is, and how a hash becomes a column, are decided by the same code as for many rows. Whatever this path does
not cover, or finds a fault in, is left to the general path, which also words the errors.
"""

import math
import sys
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate, groupby, pairwise, product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Frame
from aliaskit.data.levels import Feature
from aliaskit.data.plan import Plan
from aliaskit.data.spelling import TEXT, Spelling
from aliaskit.encoders.lookup import Lookup
from aliaskit.hashing import crossing, digests
from aliaskit.hashing.assignment import Hasher

_MOST_ROWS = 16  # Past this many rows or entries, the general path is quicker.
_MOST_ENTRIES = 5000
_SCALARS = frozenset({str, int, float, bool, type(None)})
_ITEMS = frozenset({str, int, np.int64})


class UnusualError(Exception):
    """The rows are for the general path."""


def few_rows(X: Frame, inputs: Sequence[str], numeric: Sequence[str]) -> tuple[list[Any], list[Sequence[Any]]]:
    """The names of a short table's columns, and its rows' values of `inputs`."""
    names, rows = _names_and_rows(X)
    if names != inputs:
        if not set(inputs) <= set(names) or len(set(names)) < len(names):
            raise UnusualError
        positions = list(map(names.index, inputs))
        rows = [[row[at] for at in positions] for row in rows]
    if not 0 < len(rows) <= _MOST_ROWS:
        raise UnusualError
    for row in () if type(X) in (dict, list) else rows:  # A frame hands over its 32-bit floats widened.
        if any(_is_float(cell) and name not in numeric for name, cell in zip(inputs, row, strict=True)):
            raise UnusualError
    return names, rows


def _is_float(cell: object) -> bool:
    return type(cell) is float and not math.isnan(cell)


def _names_and_rows(X: Frame) -> tuple[list[Any], list[Sequence[Any]]]:
    if type(X) is dict:
        kinds = set(map(type, X.values()))
        if kinds <= _SCALARS:
            return list(X), [list(X.values())]
        if kinds == {list} and len(lengths := set(map(len, X.values()))) == 1 and max(lengths) <= _MOST_ROWS:
            return list(X), list(zip(*X.values(), strict=True))
    elif type(X) is list and 0 < len(X) <= _MOST_ROWS:
        if all(type(row) is dict and list(row) == list(X[0]) for row in X):
            return list(X[0]), [list(row.values()) for row in X]
    elif isinstance(X, pd.DataFrame) and len(X) <= _MOST_ROWS:
        return X.columns.tolist(), X.to_numpy(object).tolist()
    elif type(X) is np.ndarray and X.ndim == 2 and len(X) <= _MOST_ROWS and X.dtype.kind in "UOiu":
        return [f"x{at}" for at in range(X.shape[1])], X.tolist()
    elif type(X) is getattr(sys.modules.get("polars"), "DataFrame", None) and len(X) <= _MOST_ROWS:
        is_plain = not any(kind.is_temporal() or kind.is_nested() for kind in X.dtypes)
        if is_plain:  # polars panics at a date that Python cannot hold.
            return X.columns, X.rows()
    raise UnusualError


class RowLayout(NamedTuple):
    """The entries of any row whose cells have certain numbers of items, feature after feature."""

    inputs: list[str]  # For each item, the column that holds it.
    items: Array  # Parents by entries: the items that each entry combines, padded with the number of items.
    feature: Array  # For each entry.
    ends: Array  # Of each feature's entries, from 0.
    runs: list[tuple[int, slice]]  # Neighbouring entries that have the same number of parents, and that number.


class RowEntries(NamedTuple):
    """Entries by hashes: what one row writes. Column -1 is no entry."""

    layout: RowLayout
    column: Array
    value: Array
    has_lists: bool


class RowEncoder:
    """What is worked out once about a fitted encoder, so that each row takes little work."""

    def __init__(self, plan: Plan, rule: Hasher | Lookup, spelling: Spelling, writes_missing: bool) -> None:
        self.plan = plan
        self.rule = rule
        self.spelling = spelling
        self.writes_missing = writes_missing
        self.inputs = list(plan.inputs)
        self.names = tuple(plan.apart.names)
        self.tables = {name: plan.table_of(name) for name in [*plan.inputs, *self.names]}
        blocks = [rule.block_named(self.tables[name]) for name in self.names]
        self.starts = np.array([block.start for block in blocks])
        self.widths = np.array(list(map(len, blocks)))
        self._parents = [list(map(self.inputs.index, parents)) for parents in plan.apart.parents]
        self._layout = lru_cache(256)(self._make_layout)

    def encode(self, row: Sequence[Any], is_for_bags: bool = False) -> RowEntries:
        try:
            levels, values, lengths, has_lists = self._read(row)
            layout = self._layout(tuple(lengths))
            column, value = self._place(layout, levels, is_for_bags)
        except (InputError, UnicodeError, OverflowError) as error:
            raise UnusualError from error
        if values:
            by_item = np.ones(len(levels) + 1)
            by_item[list(values)] = list(values.values())
            value = value * by_item[layout.items].prod(axis=0)[:, None]
        return RowEntries(layout, column, value, has_lists)

    def _place(self, layout: RowLayout, levels: list[str | None], is_for_bags: bool) -> tuple[Array, Array]:
        raise NotImplementedError

    def _read(self, row: Sequence[Any]) -> tuple[list[str | None], dict[int, float], list[int], bool]:
        """Each item's level, the values of the items that have one, each cell's number of items, and any lists."""
        levels: list[str | None] = []
        values: dict[int, float] = {}
        lengths = []
        has_lists = bool(self.plan.split)
        level_of = self.spelling.level
        for name, cell in zip(self.inputs, row, strict=True):
            n_before = len(levels)
            if name in self.plan.numeric or type(cell) is dict:
                has_lists |= type(cell) is dict
                for item, value in _valued({name: cell} if name in self.plan.numeric else cell):
                    values[len(levels)] = value
                    levels.append(level_of(name, item))
            elif type(cell) in (list, np.ndarray) or (name in self.plan.split and cell is not None):
                has_lists = True
                levels += [level_of(name, item) for item in _items(cell, self.plan.split.get(name))]
            elif (level := level_of(name, cell)) is not None or self.writes_missing:
                levels.append(level)
            lengths.append(len(levels) - n_before)
        return levels, values, lengths, has_lists

    def _make_layout(self, lengths: tuple[int, ...]) -> RowLayout:
        sizes = [math.prod(lengths[at] for at in parents) for parents in self._parents]
        if not 0 < sum(sizes) <= _MOST_ENTRIES:
            raise UnusualError
        cells = [range(*ends) for ends in pairwise(accumulate(lengths, initial=0))]
        entries = [entry for parents in self._parents for entry in product(*(cells[at] for at in parents))]
        items = np.full((max(map(len, self._parents)), len(entries)), sum(lengths))
        runs: list[tuple[int, slice]] = []
        for n_parents, group in groupby(entries, len):
            alike = list(group)
            start = runs[-1][1].stop if runs else 0
            runs.append((n_parents, slice(start, start + len(alike))))
            items[:n_parents, runs[-1][1]] = np.transpose(alike)
        inputs = [name for name, length in zip(self.inputs, lengths, strict=True) for _ in range(length)]
        return RowLayout(inputs, items, np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes]), runs)


def _items(cell: Any, separator: str | None) -> Sequence[Any]:
    if type(cell) is str:
        return list(filter(None, cell.split(separator)))
    if type(cell) not in (list, np.ndarray) or len(cell) > _MOST_ENTRIES or not _ITEMS.issuperset(map(type, cell)):
        raise UnusualError
    return list(cell)


def _valued(numbers: dict[Any, Any]) -> list[tuple[Any, float]]:
    """Without the numbers that are zero or missing, which are encoded as all zeros."""
    given = {item: number for item, number in numbers.items() if number is not None}
    are_numbers = all(type(number) in (int, float) and not math.isinf(number) for number in given.values())
    if not (are_numbers and _ITEMS.issuperset(map(type, given))):
        raise UnusualError
    return [(item, number) for item, number in given.items() if number and not math.isnan(number)]


class HashedRows(RowEncoder):
    rule: Hasher

    def __init__(self, plan: Plan, hasher: Hasher) -> None:
        scheme = hasher.scheme
        has_plain_keys = (scheme.has_text_keys or scheme.key_is_level) and hasher.mask is None
        if not has_plain_keys or scheme.cuts_at or (plan.crosses and scheme.has_own_crosses):
            raise UnusualError
        super().__init__(plan, hasher, hasher.spelling, hasher.writes_missing)
        self._prefixes = {name: scheme.prefix(self.tables[name], name in plan.numeric) for name in plan.inputs}

    def _place(self, layout: RowLayout, levels: list[str | None], _is_for_bags: bool) -> tuple[Array, Array]:
        hasher = self.rule
        words = crossing.wide_digests_of_items(layout.inputs, levels) if self.plan.crosses else None
        column = np.empty((len(layout.feature), hasher.n_entries), np.int32)
        value = np.empty(column.shape)
        starts, widths = self.starts[layout.feature], self.widths[layout.feature]

        def digest(items: Array, seed: int) -> Array:
            if words is not None and len(items) > 1:
                return digests.murmur_words(words[items], seed)
            return np.asarray(self._digest_items(layout.inputs, levels, seed).take(items[0]))

        for which in range(hasher.n_entries):
            seed, sign_seed = hasher.seeds(which)
            for n_parents, run in layout.runs:
                items = layout.items[:n_parents, run]
                hashes = digest(items, seed)
                column[run, which] = hasher.columns_in(hashes, starts[run], widths[run].astype(hashes.dtype), which)
                value[run, which] = hasher.signs(hashes if sign_seed is None else digest(items, sign_seed))
        return column, value if hasher.n_entries == 1 else value * hasher.scale

    def _digest_items(self, inputs: list[str], levels: list[str | None], seed: int) -> Array:
        scheme = self.rule.scheme
        if scheme.has_text_keys:
            keys = [f"{self._prefixes[name]}{level}".encode() for name, level in zip(inputs, levels, strict=True)]
            hashes = digests.murmur_each(keys, seed)
        else:
            hashes = scheme.digest(Feature("", pa.array(levels, TEXT)), np.array([seed]))[0]
        for at in range(len(levels)) if None in levels else ():
            if levels[at] is None:
                hashes[at] = digests.missing_hash(self.tables[inputs[at]], seed)
        return hashes


class LookedUpRows(RowEncoder):
    """Every fitted level has one integer key, so one binary search finds the levels of all features and crosses.

    The digits of a key are the positions of the level's parts in their vocabularies, counted from 1. So a part that
    was never seen is 0, and is in no key. Each feature's keys start where those of the one before end.
    """

    rule: Lookup

    def __init__(self, plan: Plan, lookup: Lookup) -> None:
        super().__init__(plan, lookup, lookup.spelling_for(plan), writes_missing=True)
        vocabularies = [lookup.vocabularies[self.tables[name]] for name in self.inputs]
        self._positions = {name: found.positions for name, found in zip(self.inputs, vocabularies, strict=True)}
        fitted = [lookup.levels.names.index(self.tables[name]) for name in self.names]
        bases = [[len(vocabularies[at].feature) + 1 for at in parents] for parents in self._parents]
        *firsts, end = accumulate(map(math.prod, bases), initial=0)
        if end >= 2**63:
            raise UnusualError
        self._firsts = np.array(firsts)
        self._place_values = np.zeros((max(map(len, bases)), len(bases)), np.int64)
        keys = []
        for number, (at, parents) in enumerate(zip(fitted, self._parents, strict=True)):
            feature = lookup.levels.features[at]
            self._place_values[: len(parents), number] = np.cumprod([1, *bases[number][:-1]])
            parts = zip(parents, feature.parents, feature.parent_codes, strict=False)
            digits = [vocabularies[parent].feature.find(part)[codes] for parent, part, codes in parts]
            place_values = self._place_values[: len(parents), number]
            keys.append(firsts[number] + place_values @ (np.array(digits or [np.arange(len(feature))]) + 1))
        order = np.argsort(every_key := np.concatenate([*keys, [end]]))
        self._keys = every_key[order]
        level = np.append(lookup.levels.positions_of(fitted), -1)[order]
        self._columns, self._trained = (np.append(each, -1)[level] for each in (lookup.column, lookup.trained_column))
        self._unseen = np.array([lookup.unseen[at].start if len(lookup.unseen[at]) == 1 else -1 for at in fitted])

    def _place(self, layout: RowLayout, levels: list[str | None], is_for_bags: bool) -> tuple[Array, Array]:
        digits = [self._positions[name].get(level, -1) + 1 for name, level in zip(layout.inputs, levels, strict=True)]
        by_entry = np.array([*digits, 0])[layout.items] * self._place_values.take(layout.feature, axis=1)
        key = self._firsts[layout.feature] + by_entry.sum(axis=0)
        found = self._keys.searchsorted(key)
        is_known = self._keys[found] == key
        if is_for_bags:
            column = np.where(is_known, self._trained[found], -1)
        elif (column := np.where(is_known, self._columns[found], self._unseen[layout.feature])).min() < 0:
            raise UnusualError  # An unseen level has to be hashed.
        return column[:, None], np.ones((len(column), 1))
