"""Hold each feature's distinct levels and their counts, which is the table that every analysis reads.

A `Feature` has its levels as Arrow text. A cross has only its parents' codes, and is written as text only when it is
shown. `Levels` puts the features end to end, and that order numbers the levels in every array that has one entry for
each.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.text_columns import text_column
from aliaskit.base.types import Array
from aliaskit.base.wording import level_phrase, printable, quoted
from aliaskit.data.combinations import number_combinations, spell_combinations
from aliaskit.data.distinct import merge_equal
from aliaskit.data.spelling import TEXT


@dataclass(frozen=True, eq=False)
class Feature:
    """One feature's levels, and the kind of values that they came from.

    A cross has no `text` of its own. Its level i combines the levels `parent_codes[k][i]` of each of `parents`.
    A numeric feature (`is_numeric`) has one level, which is its name. `kind` is one of `spelling.KINDS`.
    """

    name: str
    text: pa.Array | None
    kind: str = "text"
    is_list: bool = False
    is_numeric: bool = False
    parents: tuple["Feature", ...] = ()
    parent_codes: tuple[Array, ...] = ()

    @classmethod
    def crossing(cls, parents: Sequence["Feature"], parent_codes: Sequence[Array]) -> "Feature":
        return cls(
            cross_name([parent.name for parent in parents]),
            None,
            is_list=any(parent.is_list for parent in parents),
            is_numeric=all(parent.is_numeric for parent in parents),
            parents=tuple(parents),
            parent_codes=tuple(parent_codes),
        )

    @classmethod
    def numeric(cls, name: str) -> "Feature":
        """A feature that is a number. Its one level is its name, and each row has a value for that."""
        return cls(name, pa.array([name], TEXT), is_numeric=True)

    @cached_property
    def levels(self) -> pa.Array:
        """The levels as text, null for the missing one. A cross is spelled only when this is read."""
        if self.text is not None:
            return self.text
        return spell_combinations([parent.levels for parent in self.parents], self.parent_codes)

    def parent_levels(self, at: int) -> pa.Array:
        return self.parents[at].levels.take(self.parent_codes[at])

    def __len__(self) -> int:
        return len(self.parent_codes[0] if self.parents else self.levels)

    @property
    def has_missing(self) -> bool:
        return any(parent.has_missing for parent in self.parents) if self.parents else bool(self.levels.null_count)

    def is_missing(self) -> Array:
        """For each level, whether it is missing or, in a cross, has a part that is."""
        if not self.parents:
            return np.asarray(self.levels.is_null())
        found = np.zeros(len(self), bool)
        for parent, codes in zip(self.parents, self.parent_codes, strict=True):
            if parent.has_missing:
                found |= parent.is_missing()[codes]
        return found

    def take(self, positions: Array | slice) -> "Feature":
        if self.parents:
            return replace(self, parent_codes=tuple(codes[positions] for codes in self.parent_codes))
        text = self.levels[positions] if isinstance(positions, slice) else self.levels.take(positions)
        return Feature(self.name, text, self.kind, self.is_list, self.is_numeric)

    def renamed(self, names: Mapping[str, str]) -> "Feature":
        if self.parents:
            return Feature.crossing([parent.renamed(names) for parent in self.parents], self.parent_codes)
        name = names.get(self.name, self.name)
        return Feature.numeric(name) if self.is_numeric else replace(self, name=name)

    def united(self, other: "Feature") -> tuple["Feature", Array, Array]:
        """The levels of both, and where this feature's and the other's stand among them."""
        if self.parents:
            unions = [mine.united(theirs) for mine, theirs in zip(self.parents, other.parents, strict=True)]
            stacked = [
                np.concatenate([mine[self.parent_codes[at]], theirs[other.parent_codes[at]]])
                for at, (_, mine, theirs) in enumerate(unions)
            ]
            parents = [union[0] for union in unions]
            parent_codes, codes = number_combinations(stacked, list(map(len, parents)))
            union = Feature.crossing(parents, parent_codes)
        else:
            text, codes = merge_equal(pa.concat_arrays([self.levels, other.levels]))
            kind = self.kind if self.levels.null_count < len(self) else other.kind
            union = replace(self, text=text, kind=kind, is_list=self.is_list or other.is_list)
        return union, codes[: len(self)], codes[len(self) :]

    def find(self, other: "Feature") -> Array:
        """Where each of the other's levels stands in this feature; -1 if it is not there."""
        union, mine, theirs = self.united(other)
        position = np.full(len(union), -1, np.int32)
        position[mine] = np.arange(len(self))
        return position.take(theirs)

    def alphabetical(self) -> Array:
        """Positions in the order of the text, or of the numbers if the levels are integers."""
        if self.kind.startswith("int"):
            with suppress(pa.ArrowInvalid):  # Text may have joined them, from later rows or a shared table.
                return np.asarray(pc.sort_indices(self.levels.cast(pa.float64()))).astype(np.intp)
        return _sorted_by(self._sort_keys())

    def ranking(self, score: Array) -> Array:
        """Positions from the highest score down. Ties go by text, so the order of the rows never matters."""
        return _sorted_by([-score, *self._sort_keys()])

    @cached_property
    def _text_ranks(self) -> Array:
        return np.asarray(pc.rank(self.levels, tiebreaker="first")).astype(np.int32)

    def _sort_keys(self) -> list[Any]:
        if not self.parents:
            return [self.levels]
        return [parent._text_ranks[codes] for parent, codes in zip(self.parents, self.parent_codes, strict=True)]

    def phrase(self, position: int) -> str:
        """A level as sentences name it: city='Paris', or for a cross each of its parents in that way."""
        if self.parents:
            pairs = zip(self.parents, self.parent_codes, strict=True)
            return " × ".join(parent.phrase(int(codes[position])) for parent, codes in pairs)
        if self.is_numeric:
            return f"the numeric feature {printable(self.name, 40)}"
        return level_phrase(self.name, self.levels[position].as_py())

    def state(self) -> dict[str, Any]:
        """Plain data, from which `from_state` makes the same feature."""
        if self.parents:
            return {"parents": [parent.state() for parent in self.parents], "codes": list(self.parent_codes)}
        flags = {"is_list": self.is_list, "is_quantity": self.is_numeric}  # The name that is stored.
        return {"name": self.name, "kind": self.kind, "levels": self.levels.to_pylist(), **flags}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Feature":
        if "parents" in state:
            codes = [np.asarray(part, np.int32) for part in state["codes"]]
            return cls.crossing([cls.from_state(parent) for parent in state["parents"]], codes)
        text = pa.array(state["levels"], TEXT)
        return cls(state["name"], text, state["kind"], state["is_list"], state["is_quantity"])


def cross_name(parents: Sequence[str]) -> str:
    return "*".join(parents)


def _sorted_by(keys: Sequence[Any]) -> Array:
    table = pa.table(list(keys), names=[str(at) for at in range(len(keys))])
    order = pc.sort_indices(table, [(name, "ascending") for name in table.column_names])
    return np.asarray(order).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of each feature in turn. Arrays with an entry a level follow this order.

    `count` is how often a level occurs. `squares` is the sum of its squared values times their rows' weights, and
    `holders` the rows that hold it; each is None where it equals the count.
    """

    features: tuple[Feature, ...]
    count: Array
    n_rows: int
    squares: Array | None = None
    holders: Array | None = None

    @classmethod
    def joined(cls, parts: Sequence["Levels"]) -> "Levels":
        """The features of all parts, which describe the same rows."""
        if len(parts) == 1:
            return parts[0]
        features = tuple(feature for part in parts for feature in part.features)
        count = np.concatenate([part.count for part in parts])
        is_weighted = any(part.squares is not None for part in parts)
        squares = np.concatenate([part.weight for part in parts]) if is_weighted else None
        return cls(features, count, parts[0].n_rows, squares)

    def __len__(self) -> int:
        return len(self.count)

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def has_lists(self) -> bool:
        return any(feature.is_list for feature in self.features)

    @cached_property
    def rows(self) -> Array:
        """The rows that hold each level. Only in a list can one occur twice in a row."""
        if self.holders is not None:
            return self.holders
        return np.minimum(self.count, self.n_rows) if self.has_lists else self.count

    @cached_property
    def weight(self) -> Array:
        """Each level's sum of squared values, which is its weight in its column's least-squares coefficient."""
        return self.count.astype(float) if self.squares is None else self.squares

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

    def is_missing(self) -> Array:
        return np.concatenate([feature.is_missing() for feature in self.features])

    def ranking(self) -> Array:
        """The order of tables: feature by feature, the most frequent level first."""
        pairs = zip(self.features, self.spans, strict=True)
        return np.concatenate([span.start + feature.ranking(self.count[span]) for feature, span in pairs])

    def heaviest(self, positions: Array, score: Array, most: int) -> Array:
        """The `most` of `positions` with the highest score, ties going by feature and text."""
        if len(positions) > most > 0:
            is_contender = score >= np.partition(score, -most)[-most]
            positions = positions[is_contender]
            score = score[is_contender]
        ranked = [np.empty(0, np.intp)]
        for feature, where, local in self._by_owner(positions):
            ranked.append(where[feature.take(local).ranking(score[where])])
        order = np.concatenate(ranked)
        return positions[order[np.argsort(-score[order], kind="stable")[:most]]]

    def _by_owner(self, positions: Array) -> list[tuple[Feature, Array, Array]]:
        """Each feature that has some of `positions`, where they stand in that array, and where in the feature."""
        owner = np.searchsorted(self.starts, positions, side="right") - 1
        groups = np.split(np.argsort(owner, kind="stable"), np.cumsum(np.bincount(owner)))
        return [
            (self.features[at], where, positions[where] - self.starts[at])
            for at, where in enumerate(groups)
            if len(where)
        ]

    def text_at(self, positions: Array) -> pa.Array:
        """The text of some levels. No other level of a cross is spelled."""
        parts = self._by_owner(positions)
        text = pa.concat_arrays([pa.array([], TEXT), *(feature.take(local).levels for feature, _, local in parts)])
        order = np.concatenate([np.empty(0, np.intp), *(where for _, where, _ in parts)])
        return text if (np.diff(order) > 0).all() else text.take(np.argsort(order))

    def take(self, positions: Array) -> "Levels":
        """A subset or reordering. `positions` must keep each feature's levels together and in turn."""
        ends = np.searchsorted(self.feature_index[positions], np.arange(len(self.features) + 1))
        features = tuple(
            feature.take(positions[ends[at] : ends[at + 1]] - self.starts[at])
            for at, feature in enumerate(self.features)
        )
        return self._subset(features, positions)

    def without_weightless(self) -> "Levels":
        return self if self.weight.all() else self.take(np.flatnonzero(self.weight))

    def positions_of(self, kept: Sequence[int]) -> Array:
        """The positions of all levels of the features numbered `kept`."""
        return np.concatenate([np.arange(self.starts[at], self.starts[at + 1]) for at in kept])

    def only(self, kept: Sequence[int]) -> "Levels":
        """The features numbered `kept`."""
        if list(kept) == list(range(len(self.features))):
            return self
        return self._subset(tuple(self.features[at] for at in kept), self.positions_of(kept))

    def _subset(self, features: tuple[Feature, ...], positions: Array) -> "Levels":
        squares = None if self.squares is None else self.squares[positions]
        holders = None if self.holders is None else self.holders[positions]
        return Levels(features, self.count[positions], self.n_rows, squares, holders)

    def renamed(self, names: Mapping[str, str]) -> "Levels":
        return replace(self, features=tuple(feature.renamed(names) for feature in self.features)) if names else self

    def __add__(self, other: "Levels") -> "Levels":
        """The levels of two chunks of rows taken together."""
        parts = []
        for at, feature in enumerate(self.features):
            union, *places = feature.united(other.features[at])
            place = np.concatenate(places)
            mine, theirs = self.spans[at], other.spans[at]
            count = np.bincount(place, np.concatenate([self.count[mine], other.count[theirs]]), len(union))
            squares = None
            if self.squares is not None or other.squares is not None:
                squares = np.bincount(place, np.concatenate([self.weight[mine], other.weight[theirs]]), len(union))
            parts.append(Levels((union,), count.astype(np.int64), self.n_rows + other.n_rows, squares))
        return Levels.joined(parts)

    @property
    def is_unnamed(self) -> bool:
        """Whether the only feature has just the default name, as a list of texts does. Sentences leave that out."""
        return list(self.names) == ["x0"]

    def phrase(self, position: int) -> str:
        at = int(np.searchsorted(self.starts, position, side="right")) - 1
        phrase = self.features[at].phrase(int(position - self.starts[at]))
        return phrase.removeprefix("x0=") if self.is_unnamed else phrase

    def feature_phrase(self, at: int) -> str:
        return "the input" if self.is_unnamed else quoted(self.names[at])

    def table(self, positions: Array | None = None, **columns: Any) -> pd.DataFrame:
        """Feature, level and count, then `columns`, for the levels at `positions` or for all."""
        rows = np.arange(len(self)) if positions is None else positions
        found = {
            "feature": text_column(pa.array(self.names, TEXT).take(self.feature_index[rows])),
            "level": text_column(self.text_at(rows)),
            "count": self.count[rows],
        }
        return pd.DataFrame(found | {name: values[rows] for name, values in columns.items()}, copy=False)

    def state(self) -> dict[str, Any]:
        """Plain data, from which `from_state` makes the same levels."""
        arrays = {"count": self.count, "squares": self.squares, "holders": self.holders}
        return {"features": [feature.state() for feature in self.features], "n_rows": self.n_rows, **arrays}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Levels":
        features = tuple(map(Feature.from_state, state["features"]))
        return cls(features, np.asarray(state["count"], np.int64), state["n_rows"], state["squares"], state["holders"])
