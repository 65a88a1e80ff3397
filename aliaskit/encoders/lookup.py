"""A learned table from levels to columns, which is the whole state of an allocating encoder."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Feature, Levels
from aliaskit.hashing.assignment import Hasher


class Change(NamedTuple):
    """A column that an update gave to a level. One that was reserved has no previous feature."""

    column: int
    feature: str
    level: str | None
    previous_feature: str | None
    previous_level: str | None


@dataclass(frozen=True)
class Lookup:
    """Each column is a pool, is reserved, or is one level's own."""

    levels: Levels
    column: Array
    n_columns: int
    unseen: tuple[range, ...]  # For each feature, the columns that unseen levels go to.
    pools: dict[int, tuple[int, str]]  # The feature and the description of each column meant for sharing.
    on_purpose: bool = False
    uses_outcome: bool = False
    details: dict[str, Array] = field(default_factory=dict)  # Further columns for `table`.
    reserved: tuple[int, ...] = ()  # Columns that nothing writes until an update gives them out.
    tables: tuple[range, ...] = ()  # Each feature's columns, if it has a width of its own. An update keeps to them.
    recent: Array | None = None  # With a time or after an update: each level's weight, older rows counting less.
    recent_rows: float = 0.0  # The rows behind `recent`, counted in the same way.
    changes: tuple[Change, ...] = ()  # Those of the last update.

    def __getstate__(self) -> dict[str, Any]:
        """An engine's workers are sent no cache."""
        return {name: value for name, value in vars(self).items() if name != "_dictionaries"}

    @cached_property
    def _dictionaries(self) -> dict[int, dict[str | None, int]]:
        return {}

    @cached_property
    def is_own(self) -> Array:
        """For each level, whether it has a column of its own."""
        is_pool = np.zeros(self.n_columns, bool)
        is_pool[list(self.pools)] = True
        return np.asarray(~is_pool[self.column])

    @cached_property
    def is_in_order(self) -> bool:
        """Whether each feature's columns come after those of the feature before it, as they do until an update."""
        last = -1
        for span, unseen in zip(self.levels.spans, self.unseen, strict=True):
            if self.column[span].min(initial=unseen[0]) <= last:
                return False
            last = self.column[span].max(initial=unseen[-1])
        return True

    def place(self, at: int, feature: Feature) -> Array:
        """The column of each level of `feature`, read as the fitted feature number `at`."""
        position = self._positions(at, feature)
        is_known = position >= 0
        column = np.empty(len(feature), np.int32)
        column[is_known] = self.column[self.levels.spans[at]][position[is_known]]
        if not is_known.all():
            column[~is_known] = spread(feature.take(np.flatnonzero(~is_known)), self.unseen[at])
        return column

    def place_trained(self, at: int, feature: Feature) -> Array:
        """The same, with -1 for each level that training never wrote to its column."""
        position = self._positions(at, feature)
        column = np.full(len(feature), -1, np.int32)
        column[position >= 0] = self.trained_column[self.levels.spans[at]][position[position >= 0]]
        return column

    @cached_property
    def trained_column(self) -> Array:
        """Each level's column, or -1 if an update has left it in a column that is kept for unseen levels."""
        untrained = [column for column, (_, name) in self.pools.items() if name == "unseen"]
        return np.where(np.isin(self.column, untrained), np.int32(-1), self.column)

    def block_named(self, name: str) -> range:
        """The columns of a feature's table. With one budget, an update can give any column to any feature."""
        return self.tables[self.levels.names.index(name)] if self.tables else range(self.n_columns)

    def _positions(self, at: int, feature: Feature) -> Array:
        known = self.levels.features[at]
        if len(feature) >= 10 and 20 * len(feature) > len(known):
            return known.find(feature)
        dictionary = self._dictionary(at)
        return np.array([dictionary.get(level, -1) for level in feature.levels.to_pylist()], np.intp)

    def _dictionary(self, at: int) -> dict[str | None, int]:
        """Each level's position. Serving a few rows must not cost a pass over every fitted level."""
        if at not in self._dictionaries:
            levels = self.levels.features[at].levels.to_pylist()
            self._dictionaries[at] = {level: position for position, level in enumerate(levels)}
        return self._dictionaries[at]

    def place_cells(self, cells: Sequence[str | int]) -> Array | None:
        """The column of each string or integer of a table, row after row; None if one of them has to be hashed."""
        n_features = len(self.unseen)
        found = np.empty(len(cells), np.int32)
        for at, (span, unseen) in enumerate(zip(self.levels.spans, self.unseen, strict=True)):
            dictionary = self._dictionary(at)
            positions = [dictionary.get(str(cell), -1) for cell in cells[at::n_features]]
            if len(unseen) > 1 and -1 in positions:
                return None
            column = self.column[span]
            found[at::n_features] = [unseen.start if position < 0 else column[position] for position in positions]
        return found

    def assign(self, levels: Levels) -> Assignment:
        fitted = [self.levels.names.index(name) for name in levels.names]
        column = self.column if levels is self.levels else np.concatenate([*map(self.place, fitted, levels.features)])
        return Assignment.single(
            column,
            None,
            self.n_columns,
            unseen=tuple(self.unseen[at] for at in fitted),
            on_purpose=self.on_purpose,
            uses_outcome=self.uses_outcome,
        )

    def table(self) -> pd.DataFrame:
        weights = {} if self.levels.squares is None else {"weight": self.levels.weight}
        return self.levels.table(self.levels.ranking(), column=self.column.astype(np.int64), **weights, **self.details)


def spread(feature: Feature, columns: range) -> Array | int:
    """The column of each level within a run of columns: by hash if there are several."""
    if len(columns) == 1:
        return columns.start
    hashed, _ = Hasher("sklearn", len(columns), signed=False).place(feature)
    return np.asarray(columns.start + np.maximum(hashed, 0))
