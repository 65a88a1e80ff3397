"""Encode rows as integers in place of a sparse matrix, which is what embeddings and trees take.

`indices_of` gives a frame with each feature's output column, in the library that holds the rows. `bags_of` gives each
feature's rows of its own embedding table, in the ragged form of values and offsets.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Frame
from aliaskit.base.wording import listing, quoted
from aliaskit.data.crosses import Coded
from aliaskit.data.levels import Feature
from aliaskit.data.plan import Plan
from aliaskit.data.rows import Cells, ends_of
from aliaskit.encoders.few_rows import RowEncoder, UnusualError
from aliaskit.encoders.lookup import Lookup
from aliaskit.hashing.assignment import Hasher
from aliaskit.io.batches import derive_columns
from aliaskit.io.coding import code_features
from aliaskit.io.frames import Table

Bag: TypeAlias = tuple[Array, Array]  # Values, and offsets.


def index_names(feature: str, n_entries: int, suffix: str) -> list[str]:
    """A level that writes several columns has an index for each."""
    return [f"{feature}{suffix}"] if n_entries == 1 else [f"{feature}{suffix}_{which}" for which in range(n_entries)]


@dataclass(frozen=True)
class Indexer:
    """From a batch of rows to their indices. An engine sends it to its workers."""

    plan: Plan
    rule: Hasher | Lookup
    suffix: str

    def __call__(self, batch: Frame) -> pa.Table:
        named = [pair for name, coded in self._read(Table(batch, "X")) for pair in self._indices(name, *coded)]
        return pa.table([indices for _, indices in named], names=[name for name, _ in named])

    def bags(self, table: Table) -> dict[str, Bag]:
        return {name: self._bag(*coded) for name, coded in self._read(table)}

    def _read(self, table: Table) -> Iterator[tuple[str, Coded]]:
        """Each feature's own name, and its levels under the name of the table that it uses."""
        spelling = self.rule.spelling if isinstance(self.rule, Hasher) else self.rule.spelling_for(self.plan)
        for feature, cells in code_features(table, self.plan.apart, spelling):
            yield feature.name, (replace(feature, name=self.plan.table_of(feature.name)), cells)

    def _indices(self, name: str, feature: Feature, cells: Cells) -> Iterator[tuple[str, pa.Array]]:
        if isinstance(self.rule, Lookup):
            column = self.rule.place(self.rule.levels.names.index(feature.name), feature)
            indices = [_by_row(column, cells, feature.is_list)]
        elif self.rule.scheme.cuts_at and not feature.parents:
            written = self.rule.assign_feature(feature).encode(cells)
            indices = [_lists(Cells(written.indices, written.indptr))]
        else:
            indices = [
                _by_row(column, cells, feature.is_list) for column in self.rule.assign_feature(feature).columns.T
            ]
        return zip(index_names(name, len(indices), self.suffix), indices, strict=True)

    def _bag(self, feature: Feature, cells: Cells) -> Bag:
        if isinstance(self.rule, Lookup):
            by_level = self.rule.place_trained(self.rule.levels.names.index(feature.name), feature)[:, None]
        else:
            by_level = self.rule.assign_feature(feature).columns
        columns = by_level[cells.codes].ravel()
        bag = Cells(columns, cells.row_ends() * by_level.shape[1]).where(columns >= 0)
        return bag.codes.astype(np.int64) - self.rule.block_named(feature.name).start, bag.row_ends().astype(np.int64)


def _by_row(column: Array, cells: Cells, is_list: bool) -> pa.Array:
    """From the column of each level. A row that is encoded as all zeros has -1, or an empty list."""
    by_entry = column.astype(np.int64)[cells.codes]
    if is_list:
        return _lists(Cells(by_entry, cells.ends).where(by_entry >= 0))
    if cells.ends is None:
        return pa.array(by_entry)
    by_row = np.full(cells.n_rows, -1, np.int64)
    by_row[cells.lengths() > 0] = by_entry
    return pa.array(by_row)


def _lists(cells: Cells) -> pa.Array:
    return pa.ListArray.from_arrays(cells.row_ends().astype(np.int32), cells.codes.astype(np.int64))


def indices_of(X: Frame, indexer: Indexer, fitted: Sequence[str], is_named: bool, keep: object) -> Frame:
    """`fitted` are the columns that the encoder was fitted on, and `is_named` whether those names were the data's."""
    table = Table(X, "X")
    inputs = list(indexer.plan.inputs)
    sources = _sources(table, inputs, list(fitted), is_named)
    found = derive_columns(X, table, dict(zip(inputs, sources, strict=True)), table.find(keep, "column"), indexer)
    is_array = isinstance(found, pd.DataFrame) and table.engine is None and not table.is_named
    return found.to_numpy() if is_array and not isinstance(X, pd.DataFrame | pd.Series) else found


def bags_of(X: Frame, indexer: Indexer, fitted: Sequence[str], is_named: bool) -> dict[str, Bag]:
    table = Table(X, "X")
    inputs = list(indexer.plan.inputs)
    sources = _sources(table, inputs, list(fitted), is_named)
    if table.is_lazy:
        table = table.with_rows(sources, "bags")
    if sources != inputs:
        table = Table(table.to_pandas(sources).set_axis(inputs, axis=1), "X")
    return indexer.bags(table)


def indices_of_row(X: Frame, row: Sequence[object], encoder: RowEncoder, suffix: str) -> pd.DataFrame:
    entries = encoder.encode(row)
    if entries.has_lists:
        raise UnusualError
    found = np.full((len(encoder.names), entries.column.shape[1]), -1, np.int64)
    found[entries.layout.feature] = entries.column
    names = _names_of_indices(encoder.names, found.shape[1], suffix).view()
    return pd.DataFrame(found.reshape(1, -1), X.index if isinstance(X, pd.DataFrame) else None, names, copy=False)


@lru_cache(64)
def _names_of_indices(features: tuple[str, ...], n_entries: int, suffix: str) -> pd.Index:
    return pd.Index([name for feature in features for name in index_names(feature, n_entries, suffix)])


def bags_of_row(row: Sequence[object], encoder: RowEncoder) -> dict[str, Bag]:
    layout, column, _, _ = encoder.encode(row, is_for_bags=True)
    is_kept = column >= 0
    values = (column - encoder.starts[layout.feature, None])[is_kept]
    ends = ends_of(is_kept.ravel())[layout.ends * column.shape[1]]
    offsets = np.zeros((len(encoder.names), 2), np.int64)
    offsets[:, 1] = ends[1:] - ends[:-1]
    by_feature = [values[start:end] for start, end in pairwise(ends.tolist())]
    return dict(zip(encoder.names, zip(by_feature, offsets, strict=True), strict=True))


def _sources(table: Table, inputs: list[str], fitted: list[str], is_named: bool) -> list[str]:
    """The table's column for each input: by name if both have names, and otherwise by position."""
    if table.is_named and (is_named or set(inputs) <= set(table.names)):
        if absent := [quoted(name) for name in inputs if name not in table.names]:
            raise InputError(f"X lacks {listing(absent)}, which the encoder was fitted on.")
        return table.find(inputs)
    if len(table.names) == len(fitted):
        return [table.names[fitted.index(name)] for name in inputs]
    if len(table.names) == len(inputs):
        return table.names
    raise InputError(
        f"X has {len(table.names)} columns and the encoder was fitted on {len(fitted)}. Without names on both, they "
        "are matched by position."
    )
