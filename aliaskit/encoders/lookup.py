"""Hold a learned table from levels to columns, and look levels up in it.

The table is the whole state of a `FrequencyAwareEncoder` or an `EffectAwareEncoder`. They differ in how they choose the
columns, and serve in the same way.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.conversion import Vocabulary
from aliaskit.data.levels import Feature, Levels
from aliaskit.data.plan import Plan
from aliaskit.data.spelling import PYTHON, Spelling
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

    @cached_property
    def vocabularies(self) -> dict[str, Vocabulary]:
        return {feature.name: Vocabulary(feature) for feature in self.levels.features}

    def spelling_for(self, plan: Plan, fitted_names: Mapping[str, str] | None = None) -> Spelling:
        """The spelling that reads served values as fitted levels. `fitted_names` is for columns that were renamed."""
        tables = {name: (fitted_names or {}).get(plan.table_of(name), plan.table_of(name)) for name in plan.inputs}
        fitted = {name: self.vocabularies[table] for name, table in tables.items() if table in self.vocabularies}
        return replace(PYTHON, fitted=fitted)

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
        """Each level's position among the fitted ones, or -1. A few rows must not cost a pass over all of those."""
        known = self.levels.features[at]
        if 20 * len(feature) > len(known):
            return known.find(feature)
        positions = self.vocabularies[known.name].positions
        return np.array([positions.get(level, -1) for level in feature.levels.to_pylist()], np.intp)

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

    def assign_beyond(self, levels: Levels, seen: Array) -> Assignment:
        """`assign`, for a table that was fitted on `levels.take(seen)`. No level has to be looked up by its text."""
        column = np.full(len(levels), -1, np.int32)
        column[seen] = self.column
        for feature, span, unseen in zip(levels.features, levels.spans, self.unseen, strict=True):
            is_new = column[span] < 0
            column[span][is_new] = spread(feature.take(np.flatnonzero(is_new)), unseen)
        return Assignment.single(column, None, self.n_columns)

    def table(self) -> pd.DataFrame:
        weights = {} if self.levels.squares is None else {"weight": self.levels.weight}
        return self.levels.table(self.levels.ranking(), column=self.column.astype(np.int64), **weights, **self.details)


def spread(feature: Feature, columns: range) -> Array | int:
    """The column of each level within a run of columns: by hash if there are several."""
    if len(columns) == 1:
        return columns.start
    hashed, _ = Hasher("sklearn", len(columns), signed=False).place(feature)
    return np.asarray(columns.start + np.maximum(hashed, 0))
