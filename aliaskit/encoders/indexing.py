"""Each feature's column as an integer, for rows in memory or in an engine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Frame
from aliaskit.base.wording import listing, quoted
from aliaskit.data.levels import Feature
from aliaskit.data.plan import Plan
from aliaskit.data.rows import Cells
from aliaskit.data.spelling import PYTHON
from aliaskit.encoders.lookup import Lookup
from aliaskit.hashing.assignment import Hasher
from aliaskit.io.batches import derive_columns
from aliaskit.io.coding import code_features
from aliaskit.io.frames import Table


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
        spelling = self.rule.spelling if isinstance(self.rule, Hasher) else PYTHON
        coded = enumerate(code_features(Table(batch, "X"), self.plan, spelling))
        named = [pair for at, (feature, cells) in coded for pair in self._of_feature(at, feature, cells)]
        return pa.table([indices for _, indices in named], names=[name for name, _ in named])

    def _of_feature(self, at: int, feature: Feature, cells: Cells) -> Iterator[tuple[str, pa.Array]]:
        if isinstance(self.rule, Lookup):
            indices = [_by_row(self.rule.place(at, feature), cells, feature.is_list)]
        elif self.rule.scheme.cuts_at and not feature.parents:
            written = self.rule.assign_feature(feature).encode(cells)
            indices = [_lists(Cells(written.indices, written.indptr))]
        else:
            indices = [
                _by_row(column, cells, feature.is_list) for column in self.rule.assign_feature(feature).columns.T
            ]
        return zip(index_names(feature.name, len(indices), self.suffix), indices, strict=True)


def _by_row(column: Array, cells: Cells, is_list: bool) -> pa.Array:
    """From the column of each level. A row that writes nothing has -1, or an empty list."""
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
