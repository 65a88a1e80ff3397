"""A design is levels with their assignment. This module measures one."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add
from typing import Any

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.base.types import Array
from aliaskit.data.levels import Levels
from aliaskit.hashing.assignment import Assignment, Hasher
from aliaskit.io.frames import Table
from aliaskit.measures.ideal import Spectrum, expected_tallies
from aliaskit.measures.tallies import Sharing, Tally, signal_lost_floor

# A feature that loses less of its signal than this needs no action.
TOLERABLE_LOSS = 0.02


def open_encoding(encoder: Any, table: Table, names: list[str], counts: str | None = None, y: Any = None) -> Encoding:
    """The command line passes a bare Hasher, and so never waits for scikit-learn to load."""
    if encoder is None or isinstance(encoder, Hasher):
        return Encoding.of_hasher(encoder or Hasher.checked("sklearn", 1024, None, None))
    from aliaskit.adapters.reading import read_encoder

    return read_encoder(encoder, table, names, counts, y)


@dataclass(frozen=True)
class Design:
    levels: Levels
    assignment: Assignment

    @cached_property
    def sharing(self) -> Sharing:
        sign = self.assignment.sign if self.assignment.signed else None
        return Sharing(self.assignment.column, self.levels.weight, self.levels.feature_index, sign)

    @cached_property
    def tallies(self) -> list[Tally]:
        return [self.sharing.tally(span) for span in self.levels.spans]

    @cached_property
    def pooled_tally(self) -> Tally:
        return self.tallies[0] if len(self.tallies) == 1 else self.sharing.tally()

    def by_feature(self, measure: str) -> Array:
        return np.array([tally.measures()[measure] for tally in self.tallies])

    @cached_property
    def worst(self) -> int:
        """The feature that loses most. Easy features would dilute a pooled figure."""
        return int(self.by_feature("signal_lost").argmax())

    @property
    def worst_feature(self) -> str:
        return self.levels.names[self.worst]

    @cached_property
    def worst_loss(self) -> float:
        return float(self.by_feature("signal_lost").max())

    @property
    def measures_mixing_only(self) -> bool:
        return self.assignment.on_purpose and self.worst_loss >= TOLERABLE_LOSS

    @cached_property
    def occupied(self) -> tuple[Array, Array]:
        """The occupied columns in order, and each level's position among them (-1 if it writes nothing)."""
        columns, position = np.unique(self.assignment.column, return_inverse=True)
        n_silent = int(columns[0] < 0)
        return columns[n_silent:].astype(np.int64), position - n_silent

    def by_column(self, values: Array | None = None) -> Array:
        """Sums over the levels of each occupied column; without `values`, their number."""
        columns, position = self.occupied
        return np.bincount(position + 1, values, len(columns) + 1)[1:]

    def members(self, level: int, most: int | None = None) -> Array:
        """The levels that share a level's column, itself included, heaviest first."""
        found = np.flatnonzero(self.sharing.group == self.sharing.group[level])
        return self.levels.heaviest(found, self.levels.weight[found], most or len(found))

    def costliest(self, most: int) -> list[Array]:
        """The members of the columns that lose most signal, costliest column and heaviest level first."""
        sharing = self.sharing
        # Rounding lets ties go by column, whatever the order in which the sums ran.
        lost = np.bincount(sharing.group, sharing.lost).round(6)
        shared = np.flatnonzero(lost > 0)
        if len(shared) > most:
            shared = shared[lost[shared] >= np.partition(lost[shared], -most)[-most]]
        code = np.empty(len(lost), np.int64)
        code[sharing.group] = self.codes()
        return self.members_of(shared[np.lexsort((code[shared], -lost[shared]))[:most]], self.levels.weight)

    def codes(self) -> Array:
        """Each level's column, or a negative number for its feature's all-zero code."""
        return np.where(self.assignment.column < 0, -1 - self.levels.feature_index, self.assignment.column)

    def members_of(self, groups: Array, score: Array) -> list[Array]:
        """The levels of each of these groups of `sharing` in turn, highest score first."""
        group = self.sharing.group
        rank = np.full(group.max() + 1, -1)
        rank[groups] = np.arange(len(groups))
        found = np.flatnonzero(rank[group] >= 0)
        found = self.levels.heaviest(found, score[found], len(found))
        ranks = rank[group[found]]
        return np.split(found[np.argsort(ranks, kind="stable")], np.cumsum(np.bincount(ranks)))[:-1]

    def floor(self, span: slice, n_columns: int) -> float:
        is_silent = self.assignment.column[span] < 0
        n_zero_codes = len(np.unique(self.levels.feature_index[span][is_silent]))
        return signal_lost_floor(self.levels.weight[span], n_columns + n_zero_codes)

    @cached_property
    def _spectra(self) -> list[Spectrum]:
        weight, column = self.levels.weight, self.assignment.column
        return [Spectrum.of(weight[span][column[span] >= 0]) for span in self.levels.spans]

    @cached_property
    def _silent_tallies(self) -> list[Tally | None]:
        """No hash moves the levels that write nothing."""
        silent = [span.start + np.flatnonzero(self.assignment.column[span] < 0) for span in self.levels.spans]
        return [self.sharing.tally(found) if len(found) else None for found in silent]

    def ranges(self, n_columns: int | None = None) -> list[range]:
        """The columns that each feature may hash into, at this width or another."""
        width, hasher = n_columns or self.assignment.n_columns, self.assignment.hasher
        if hasher is None:
            return [range(width)] * len(self.levels.features)
        blocks = map(replace(hasher, n_columns=width).block, self.assignment.key_names)
        return [range(first, first + size) for first, size in blocks]

    def ideal(self, n_columns: int) -> tuple[list[Tally], Tally]:
        """The tallies that an ideal hash would give, by feature and pooled."""
        signed, ranges = self.assignment.signed, self.ranges(n_columns)
        if len(ranges[0]) == n_columns:
            tallies, pooled = expected_tallies(self._spectra, n_columns, signed)
        else:
            pairs = zip(self._spectra, ranges, strict=True)
            tallies = [expected_tallies([spectrum], len(block), signed)[1] for spectrum, block in pairs]
            pooled = reduce(add, tallies)
        silent = self._silent_tallies
        with_silent = [tally + extra if extra else tally for tally, extra in zip(tallies, silent, strict=True)]
        return with_silent, reduce(add, filter(None, silent), pooled)

    @property
    def keyed_levels(self) -> Levels:
        """The levels under the feature names that went into their keys, ready to hash again."""
        return self.levels.renamed(self.assignment.key_names)

    def take(self, order: Array) -> "Design":
        return Design(self.levels.take(order), self.assignment.take(order))
