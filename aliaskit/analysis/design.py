"""Measure the aliasing in a design: the levels of some data, together with the columns that an encoder gives them.

`Design` says which levels share a column, how much of each feature that affects, and what an ideal hash of the same
width would give. It needs only the levels' counts, and no rows or outcome.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.hashing.assignment import Hasher
from aliaskit.measures.ideal import Spectrum, expected_tallies
from aliaskit.measures.tallies import Sharing, Tally, has_twin, signal_lost_floor


@dataclass(frozen=True, eq=False)
class Design:
    """`hasher` made the assignment, if one did, and can make it again at other widths.

    What concerns single columns (`sharing`, `occupied`, `members`, `costliest`) needs one entry a level, so read it
    from `by_entry`.
    """

    levels: Levels
    assignment: Assignment
    hasher: Hasher | None = None

    @property
    def stride(self) -> int:
        """The columns that a level takes up for its classes, where those share one table as in Vowpal Wabbit."""
        return 1 if self.hasher is None else self.hasher.stride

    def _places(self, n_columns: int) -> int:
        """How many different columns a level can be given among these."""
        return max(n_columns // self.stride, 1)

    @cached_property
    def _entries(self) -> tuple[Array, "Design"]:
        matrix = self.assignment.matrix()
        lengths = np.diff(matrix.indptr)
        level = np.repeat(np.arange(len(lengths)), np.maximum(lengths, 1))  # A level with none gets column -1.
        writes = lengths[level] > 0
        column = np.full(len(level), -1, np.int32)
        value = np.zeros(len(level))
        column[writes] = matrix.indices
        value[writes] = matrix.data
        levels = self.levels.take(level)
        levels = replace(levels, squares=levels.weight * np.where(writes, value**2, 1))
        sign = np.sign(value).astype(np.int8)
        return level, Design(levels, replace(self.assignment, columns=column[:, None], values=sign[:, None]))

    @property
    def by_entry(self) -> "Design":
        """This design with each level repeated for each column that it writes to, at its weight there."""
        return self if self.assignment.is_single else self._entries[1]

    @property
    def entry_level(self) -> Array:
        """For each level of `by_entry`, its position in `levels`."""
        return np.arange(len(self.levels)) if self.assignment.is_single else self._entries[0]

    def levels_of(self, entries: Array) -> Array:
        """The same for some of them."""
        return entries if self.assignment.is_single else self._entries[0][entries]

    def mean_of_entries(self, values: Array) -> Array:
        """From a value for each level of `by_entry` to one for each level."""
        if self.assignment.is_single:
            return values
        return np.asarray(np.bincount(self.entry_level, values) / np.bincount(self.entry_level))

    @cached_property
    def sharing(self) -> Sharing:
        sign = self.assignment.sign if self.assignment.signed else None
        return Sharing(self.assignment.column, self.levels.weight, self.levels.feature_index, sign)

    @cached_property
    def aliased(self) -> Array:
        """For each level, whether it has no column to itself."""
        return np.asarray(self.mean_of_entries(self.by_entry.sharing.aliased) == 1)

    @cached_property
    def identical(self) -> Array:
        """For each level, whether another has the same columns and signs."""
        if self.assignment.is_single:
            return self.sharing.identical
        entries = self.by_entry
        values = np.sqrt(entries.levels.weight / self.levels.weight[self.entry_level]) * entries.assignment.sign
        return has_twin(self.entry_level, entries.codes(), values)

    @property
    def column_share(self) -> Array:
        """For each level, its share of its column's weight, averaged over its columns."""
        return self.mean_of_entries(self.by_entry.sharing.column_share)

    def _with_levels_counted(self, by_entry: Tally, span: slice) -> Tally:
        """With several entries, least squares fits every level long before a ridge does, so the loss is blank."""
        weight = self.levels.weight[span]
        aliased = self.aliased[span]
        return replace(
            by_entry,
            levels=len(weight),
            weight=weight.sum(),
            levels_aliased=np.count_nonzero(aliased),
            levels_identical=np.count_nonzero(self.identical[span]),
            weight_aliased=weight[aliased].sum(),
            weight_lost=np.nan,
        )

    @cached_property
    def tallies(self) -> list[Tally]:
        if self.assignment.is_single:
            return self.sharing.tallies(self.levels.spans)
        return list(map(self._with_levels_counted, self.by_entry.tallies, self.levels.spans))

    @cached_property
    def pooled_tally(self) -> Tally:
        if len(self.tallies) == 1:
            return self.tallies[0]
        n_used, n_shared = self.by_entry.sharing.column_counts()
        return replace(reduce(add, self.tallies), columns_used=n_used, columns_shared=n_shared)

    def by_feature(self, measure: str) -> Array:
        return np.array([tally.measures()[measure] for tally in self.tallies])

    @cached_property
    def worst(self) -> int:
        """The feature that is most mixed. Easy features would dilute a pooled figure."""
        return int(self.by_feature("signal_lost" if self.assignment.is_single else "rows_aliased").argmax())

    @property
    def worst_feature(self) -> str:
        return self.levels.names[self.worst]

    @cached_property
    def worst_loss(self) -> float:
        return float(self.by_feature("signal_lost")[self.worst])

    def signal_lost(self, at: int) -> float:
        """Of one feature, with no tally of the others."""
        return float(self.sharing.tally(self.levels.spans[at]).measures()["signal_lost"])

    @cached_property
    def occupied(self) -> tuple[Array, Array]:
        """The occupied columns in order, and each level's position among them (-1 if it has no column)."""
        columns, position = np.unique(self.assignment.column, return_inverse=True)
        first = int(columns[0] < 0)
        return columns[first:].astype(np.int64), position - first

    def by_column(self, values: Array | None = None) -> Array:
        """Sums over the levels of each occupied column; without `values`, their number."""
        columns, position = self.occupied
        return np.bincount(position + 1, values, len(columns) + 1)[1:]

    def members(self, level: int, most: int | None = None) -> Array:
        """The levels that share a level's column, itself included, heaviest first."""
        found = np.flatnonzero(self.sharing.group == self.sharing.group[level])
        return self.levels.heaviest(found, self.levels.weight[found], most or len(found))

    def members_in(self, column: int) -> Array:
        """The levels of an occupied column, heaviest first."""
        return self.members(int(np.argmax(self.assignment.column == column)))

    def costliest(self, most: int, cost: Array | None = None, span: slice = slice(None)) -> list[Array]:
        """The members of the columns whose levels cost most, costliest column and heaviest level first.

        Only the levels in `span` count. `cost` has a value for each of those, by default the signal that it loses.
        """
        sharing = self.sharing
        total = sharing.by_group(sharing.lost(span) if cost is None else cost, span) * sharing.is_shared
        # Rounding lets ties go by column, whatever the order in which the sums ran.
        total = (total / max(total.max(), 1e-300)).round(10)
        shared = np.flatnonzero(total > 0)
        if len(shared) > most:
            shared = shared[total[shared] >= np.partition(total[shared], -most)[-most]]
        code = np.empty(len(total), np.int64)
        code[sharing.group[span]] = self.codes(span)
        return self.members_of(shared[np.lexsort((code[shared], -total[shared]))[:most]], self.levels.weight)

    def codes(self, span: slice = slice(None)) -> Array:
        """Each level's column, or a negative number for its feature's all-zero code."""
        column = self.assignment.column[span]
        return np.where(column < 0, -1 - self.levels.feature_index[span], column)

    def members_of(self, groups: Array, score: Array) -> list[Array]:
        """The levels of each of these groups of `sharing` in turn, highest score first."""
        group = self.sharing.group
        rank = np.full(self.sharing.n_groups, -1, np.int32)
        rank[groups] = np.arange(len(groups))
        found = np.flatnonzero((rank >= 0)[group])
        found = self.levels.heaviest(found, score[found], len(found))
        ranks = rank[group[found]]
        return np.split(found[np.argsort(ranks, kind="stable")], np.cumsum(np.bincount(ranks)))[:-1]

    def floor(self, span: slice, n_columns: int) -> float:
        if not self.assignment.is_single:
            return np.nan
        is_all_zeros = self.assignment.column[span] < 0
        n_zero_codes = len(np.unique(self.levels.feature_index[span][is_all_zeros]))
        return signal_lost_floor(self.levels.weight[span], self._places(n_columns) + n_zero_codes)

    @cached_property
    def _all_zeros(self) -> Array:
        return np.flatnonzero(self.assignment.column < 0)

    @cached_property
    def _spectra(self) -> list[Spectrum]:
        weight = self.levels.count if self.levels.squares is None else self.levels.squares
        if not len(self._all_zeros):
            return [Spectrum.of(weight[span]) for span in self.levels.spans]
        return [Spectrum.of(weight[span][self.assignment.column[span] >= 0]) for span in self.levels.spans]

    @cached_property
    def _all_zeros_tallies(self) -> dict[int, Tally]:
        """No hash moves the levels that are encoded as all zeros."""
        owner = self.levels.feature_index[self._all_zeros]
        sharing = Sharing(self.assignment.column[self._all_zeros], self.levels.weight[self._all_zeros], owner)
        features, starts = np.unique(owner, return_index=True)
        spans = list(map(slice, starts, [*starts[1:], None]))
        return dict(zip(features.tolist(), sharing.tallies(spans) if len(owner) else [], strict=True))

    def ranges(self, n_columns: int | None = None) -> list[range]:
        """The columns that each feature may hash into, at this width or another."""
        width = n_columns or self.assignment.n_columns
        if self.hasher is None:
            return [range(width)] * len(self.levels.features)
        return list(map(self.hasher.resized(width).block, self.levels.features))

    def ideal(self, n_columns: int) -> tuple[list[Tally], Tally]:
        """The tallies that an ideal hash would give, by feature and pooled."""
        ranges = self.ranges(n_columns)
        signed = self.assignment.signed
        n_hashes = self.assignment.usual_entries
        if len(ranges[0]) == n_columns:
            tallies, pooled = expected_tallies(self._spectra, self._places(n_columns), signed, n_hashes)
        else:
            tallies = [
                expected_tallies([spectrum], self._places(len(block)), signed, n_hashes)[1]
                for spectrum, block in zip(self._spectra, ranges, strict=True)
            ]
            pooled = reduce(add, tallies)
        for at, all_zeros in self._all_zeros_tallies.items():
            tallies[at] += all_zeros
            pooled += all_zeros
        return tallies, pooled

    def take(self, order: Array) -> "Design":
        return Design(self.levels.take(order), self.assignment.take(order), self.hasher)

    def state(self) -> dict[str, Any]:
        """Plain data, from which `from_state` makes the same design."""
        hasher = self.hasher and self.hasher.state()
        return {"levels": self.levels.state(), "assignment": self.assignment.state(), "hasher": hasher}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Design":
        hasher = state["hasher"] and Hasher.from_state(state["hasher"])
        return cls(Levels.from_state(state["levels"]), Assignment.from_state(state["assignment"]), hasher)
