"""Levels, the table of (feature, level, count) that every analysis reads, and the row codes behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.types import Array
from aliaskit.base.wording import level_phrase
from aliaskit.data.distinct import count_codes, gather, merge_equal


@dataclass(frozen=True)
class Feature:
    """One feature's levels as text, null for the missing level, and the kind of values they came from."""

    name: str
    levels: pa.Array
    kind: str = "text"

    def __len__(self) -> int:
        return len(self.levels)

    def take(self, positions: Array | slice) -> "Feature":
        levels = self.levels[positions] if isinstance(positions, slice) else self.levels.take(positions)
        return Feature(self.name, levels, self.kind)

    def positions(self, levels: pa.Array) -> Array:
        """Where each of `levels` stands in this feature; -1 if it is not there."""
        if len(levels) == 1 and not levels.null_count:  # A scan is cheaper than a table of every level.
            return np.array([pc.index(self.levels, levels[0]).as_py()])
        values, codes = merge_equal(pa.concat_arrays([self.levels, levels]))
        position = np.full(len(values), -1, np.int32)
        position[codes[: len(self)]] = np.arange(len(self))
        return position.take(codes[len(self) :])

    def alphabetical(self) -> Array:
        """Positions in the order of the text, or of the numbers if the levels are integers."""
        is_integer = self.kind.startswith("int")
        return np.asarray(pc.sort_indices(self.levels.cast(pa.float64()) if is_integer else self.levels)).astype(
            np.intp
        )

    def ranking(self, count: Array) -> Array:
        """Positions from the most frequent level down. Ties go by text, so row order never matters."""
        table = pa.table({"count": count, "level": self.levels})
        order = pc.sort_indices(table, [("count", "descending"), ("level", "ascending")])
        return np.asarray(order).astype(np.intp)


@dataclass(frozen=True)
class Levels:
    """The levels of each feature in turn. Arrays with an entry a level follow this order."""

    features: tuple[Feature, ...]
    count: Array
    n_rows: int
    token_weight: Array | None = None
    token_rows: Array | None = None  # For text: the documents that hold each token.

    @property
    def is_text(self) -> bool:
        return self.token_rows is not None

    @property
    def rows(self) -> Array:
        """The rows that hold each level. Only a token can occur twice in one."""
        return self.count if self.token_rows is None else self.token_rows

    def __len__(self) -> int:
        return len(self.count)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @cached_property
    def weight(self) -> Array:
        return self.count.astype(float) if self.token_weight is None else self.token_weight

    @cached_property
    def starts(self) -> Array:
        return np.cumsum([0, *map(len, self.features)])

    @cached_property
    def spans(self) -> list[slice]:
        return [slice(*ends) for ends in zip(self.starts[:-1], self.starts[1:], strict=True)]

    @cached_property
    def feature_index(self) -> Array:
        return np.repeat(np.arange(len(self.features), dtype=np.int32), np.diff(self.starts))

    def by_feature(self, values: Array) -> Array:
        """Sums of `values` within each feature, along the last axis."""
        return np.stack([values[..., span].sum(axis=-1) for span in self.spans], axis=-1)

    def ranking(self) -> Array:
        """The order of tables: feature by feature, the most frequent level first."""
        pairs = zip(self.features, self.spans, strict=True)
        return np.concatenate([span.start + feature.ranking(self.count[span]) for feature, span in pairs])

    def heaviest(self, positions: Array, score: Array, most: int) -> Array:
        """The `most` of `positions` with the highest score, ties going by feature and text."""
        if len(positions) > most > 0:
            is_contender = score >= np.partition(score, -most)[-most]
            positions, score = positions[is_contender], score[is_contender]
        owner = self.feature_index[positions]
        table = pa.table({"score": score, "feature": owner, "level": self.text.take(positions)})
        order = pc.sort_indices(table, [("score", "descending"), ("feature", "ascending"), ("level", "ascending")])
        return positions[np.asarray(order[:most]).astype(np.intp)]

    @cached_property
    def text(self) -> pa.Array:
        parts = [feature.levels for feature in self.features]
        return parts[0] if len(parts) == 1 else pa.concat_arrays(parts)

    def take(self, positions: Array) -> "Levels":
        """A subset or reordering. `positions` must keep each feature's levels together and in turn."""
        owner = self.feature_index[positions]
        ends = np.searchsorted(owner, np.arange(len(self.features) + 1))
        features = tuple(
            feature.take(positions[ends[at] : ends[at + 1]] - self.starts[at])
            for at, feature in enumerate(self.features)
        )
        weight, rows = (
            None if values is None else values[positions] for values in (self.token_weight, self.token_rows)
        )
        return Levels(features, self.count[positions], self.n_rows, weight, rows)

    def renamed(self, names: Sequence[str]) -> "Levels":
        pairs = zip(self.features, names, strict=True)
        return replace(self, features=tuple(replace(feature, name=name) for feature, name in pairs))

    def phrase(self, position: int) -> str:
        return level_phrase(self.features[self.feature_index[position]].name, self.text[position].as_py())

    def table(self, positions: Array | None = None, **columns: Any) -> pd.DataFrame:
        """Feature, level and count, then `columns`, for the levels at `positions` or for all."""
        rows = np.arange(len(self)) if positions is None else positions
        found = {
            "feature": pd.array(pa.array(self.names).take(self.feature_index[rows]), dtype="str"),
            "level": pd.array(self.text.take(rows), dtype="str"),
            "count": self.count[rows],
        }
        return pd.DataFrame(found | {name: values[rows] for name, values in columns.items()}, copy=False)


@dataclass(frozen=True)
class Rows:
    """For each feature, the position of each row's level among that feature's levels."""

    levels: Levels
    codes: tuple[Array, ...]

    @classmethod
    def counted(cls, features: Sequence[Feature], codes: Sequence[Array]) -> "Rows":
        pairs = zip(features, codes, strict=True)
        count = np.concatenate([count_codes(code, len(feature)) for feature, code in pairs])
        return cls(Levels(tuple(features), count, len(codes[0])), tuple(codes))

    def level_index(self) -> Array:
        """Rows by features: each cell's position in `levels`."""
        found = np.empty((self.levels.n_rows, len(self.codes)), np.int32)
        for at, code in enumerate(self.codes):
            np.add(code, int(self.levels.starts[at]), out=found[:, at], casting="unsafe")
        return found

    def in_table_order(self) -> "Rows":
        order, levels = self.levels.ranking(), self.levels
        position = np.empty(len(order), np.int32)
        position[order] = np.arange(len(order)) - levels.starts[levels.feature_index]
        pairs = zip(levels.spans, self.codes, strict=True)
        return Rows(levels.take(order), tuple(gather(position[span], code) for span, code in pairs))
