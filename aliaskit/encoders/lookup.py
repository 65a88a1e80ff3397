"""A learned table from levels to columns, which is the whole state of an allocating encoder."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Feature, Levels
from aliaskit.hashing.assignment import Hasher


@dataclass(frozen=True)
class Lookup:
    levels: Levels
    column: Array
    n_columns: int
    unseen: tuple[range, ...]  # For each feature, the columns that unseen levels go to.
    pools: dict[int, tuple[int, str]]  # The feature and the description of each column meant for sharing.
    on_purpose: bool = False
    uses_outcome: bool = False
    details: dict[str, Array] = field(default_factory=dict)  # Further columns for `table`.

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_dictionaries"}

    @cached_property
    def _dictionaries(self) -> list[dict[str | None, int]]:
        return [{level: at for at, level in enumerate(known.levels.to_pylist())} for known in self.levels.features]

    def place(self, at: int, feature: Feature) -> Array:
        """The column of each level of `feature`, read as the fitted feature number `at`."""
        known = self.levels.features[at]
        if 100 * len(feature) <= len(known) or len(feature) < 10:
            # Serving a few rows must not cost a pass over every fitted level.
            dictionary = self._dictionaries[at]
            position = np.array([dictionary.get(level, -1) for level in feature.levels.to_pylist()], np.intp)
        else:
            position = known.find(feature)
        column: Array = (
            np.append(self.column[self.levels.spans[at]], 0)[position]
            if not len(known)
            else self.column[self.levels.spans[at]][position]
        )
        if position.min(initial=0) < 0:
            is_unseen = position < 0
            unseen = feature.take(np.flatnonzero(is_unseen))
            column[is_unseen] = spread(unseen, self.unseen[at])
        return column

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
        return self.levels.table(self.levels.ranking(), column=self.column.astype(np.int64), **self.details)

    def column_names(self, features: list[str]) -> list[str]:
        """`feature=level` for a level's own column and `feature:description` for the rest."""
        names = [""] * self.n_columns
        own = np.flatnonzero(~np.isin(self.column, list(self.pools)))
        for at, level in zip(own, self.levels.text_at(own).to_pylist(), strict=True):
            names[self.column[at]] = features[self.levels.feature_index[at]] + (
                ":missing" if level is None else f"={level}"
            )
        for column, (owner, description) in self.pools.items():
            names[column] = f"{features[owner]}:{description}"
        # Only features with = or : in their own names can clash.
        return names if len(set(names)) == len(names) else [f"{name}#{at}" for at, name in enumerate(names)]


def spread(feature: Feature, columns: range) -> Array | int:
    """The column of each level within a run of columns: by hash if there are several."""
    if len(columns) == 1:
        return columns.start
    hashed, _ = Hasher("sklearn", len(columns), signed=False).place(feature)
    return np.asarray(columns.start + np.maximum(hashed, 0))
