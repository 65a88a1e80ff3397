"""Find which levels share a column, and count what the measures of aliasing are made from.

A design can have a hundred million levels. So what is kept here has an entry for each column, and what concerns single
levels is worked out for one feature at a time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from aliaskit.base.threads import blocks, in_threads, in_turn
from aliaskit.base.types import Array

MEASURES = (
    "columns_used",
    "levels_aliased",
    "levels_identical",
    "columns_shared",
    "rows_aliased",
    "signal_lost",
)
_LEVELS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Tally:
    """Counts behind the measures, observed or expected. Fields are numbers, or arrays of one shape."""

    levels: Any
    weight: Any
    columns_used: Any
    columns_shared: Any
    levels_aliased: Any
    levels_identical: Any
    weight_aliased: Any
    weight_lost: Any

    @classmethod
    def of_equal_counts(cls, levels: Any, used: Any, alone: Any, alone_with_sign: Any) -> "Tally":
        aliased = levels - alone
        return cls(levels, levels, used, used - alone, aliased, levels - alone_with_sign, aliased, levels - used)

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))

    def measures(self) -> dict[str, Any]:
        return {
            "columns_used": self.columns_used,
            "levels_aliased": self.levels_aliased / self.levels,
            "levels_identical": self.levels_identical / self.levels,
            "columns_shared": self.columns_shared / np.maximum(self.columns_used, 1),
            "rows_aliased": self.weight_aliased / self.weight,
            "signal_lost": self.weight_lost / self.weight,
        }


@dataclass(frozen=True)
class Sharing:
    """For each level, what else its column holds.

    The levels of one feature that are encoded as all zeros (column -1) share that code, as if it were a column.
    """

    column: Array
    weight: Array
    feature_index: Array
    sign: Array | None = None

    @cached_property
    def group(self) -> Array:
        """Columns as small numbers, so that time and memory follow the levels and not the width."""
        group = renumbered(self.column)
        if self.column.min() >= 0:
            return group
        return np.where(group < 0, self.feature_index.astype(np.int32) + group.max() + 1, group)

    @cached_property
    def n_groups(self) -> int:
        return int(self.group.max()) + 1

    def by_group(self, values: Any, span: slice = slice(None)) -> Array:
        """For each group, the sum of `values` over its levels in `span`. `np.bincount` would copy both arrays."""
        total = np.zeros(self.n_groups, values.dtype)
        np.add.at(total, self.group[span], values)
        return total

    @cached_property
    def _group_levels(self) -> Array:
        return self.by_group(np.int32(1))

    @cached_property
    def group_weight(self) -> Array:
        return self.by_group(self.weight.astype(float, copy=False))

    @cached_property
    def is_shared(self) -> Array:
        """For each group, whether it has several levels."""
        return self._group_levels > 1

    def _slot(self, span: slice) -> Array:
        """A column with a sign."""
        return self.group[span] if self.sign is None else 2 * self.group[span].astype(np.intp) + (self.sign[span] < 0)

    @cached_property
    def _slot_is_shared(self) -> Array:
        if self.sign is None:
            return self.is_shared
        n_levels = np.zeros(2 * self.n_groups, np.int32)
        for span in blocks(len(self.column), _LEVELS_AT_ONCE):
            np.add.at(n_levels, self._slot(span), np.int32(1))
        return n_levels > 1

    @property
    def column_levels(self) -> Array:
        return np.asarray(self._group_levels[self.group])

    @cached_property
    def aliased(self) -> Array:
        return np.asarray(self.is_shared[self.group])

    @cached_property
    def identical(self) -> Array:
        return self._slot_is_shared.take(self._slot(slice(None)))

    @property
    def column_share(self) -> Array:
        return np.asarray(self.weight / self.group_weight[self.group])

    def lost(self, span: slice = slice(None)) -> Array:
        """Each level's weight times the share of its column that belongs to others."""
        weight = self.weight[span]
        return np.asarray(weight * (1 - weight / self.group_weight[self.group[span]]))

    def column_counts(self, span: slice = slice(None)) -> tuple[int, int]:
        """The columns that some levels occupy, and how many of those hold several levels."""
        used = distinct_columns(self.group[span][self.column[span] >= 0])
        return len(used), int(np.count_nonzero(self.is_shared[used]))

    def tallies(self, spans: Sequence[slice]) -> list[Tally]:
        """The tally of each run of levels. Their partners may be any levels."""
        _ = self.group_weight, self.is_shared, self._slot_is_shared  # Once, not in each thread.
        return (in_threads if len(self.column) > 200_000 else in_turn)(self.tally, spans)

    def tally(self, span: slice = slice(None)) -> Tally:
        weight = self.weight[span]
        aliased = self.is_shared.take(self.group[span])
        identical = aliased if self.sign is None else self._slot_is_shared.take(self._slot(span))
        n_used, n_shared = self.column_counts(span)
        return Tally(
            levels=len(weight),
            weight=ordered_sum(weight),
            columns_used=n_used,
            columns_shared=n_shared,
            levels_aliased=np.count_nonzero(aliased),
            levels_identical=np.count_nonzero(identical),
            weight_aliased=ordered_sum(weight * aliased),
            weight_lost=ordered_sum(self.lost(span)),
        )


def renumbered(columns: Array) -> Array:
    """Columns in the same order, with numbers that are at most a few times as many as the entries. -1 stays -1."""
    if columns.max(initial=0) <= 4 * columns.size:
        return columns
    # One sort of each column packed with its position is several times quicker than a hash table.
    packed = columns.ravel().astype(np.int64) << 32
    packed |= np.arange(columns.size, dtype=np.uint32)
    packed.sort()
    ordered = (packed >> 32).astype(np.int32)
    found = np.empty(columns.size, np.int32)
    found[packed.astype(np.uint32)] = np.cumsum(np.diff(ordered, prepend=np.int32(-1)) != 0, dtype=np.int32) - 1
    return found.reshape(columns.shape)


def distinct_columns(columns: Array) -> Array:
    """In order, and without -1. A sort is many times quicker than `np.unique`."""
    ordered = np.sort(columns, axis=None)
    is_first = ordered >= 0
    is_first[1:] &= ordered[1:] != ordered[:-1]
    return np.asarray(ordered[is_first])


def ordered_sum(values: Array) -> float:
    """A sum of values of 0 or more, whose last digit does not depend on the order in which an engine returned them.

    Each value is cut into whole multiples of two powers of two, which add up exactly.
    """
    top = float(values.max(initial=0))
    if not top > 0:
        return top
    n_bits = 52 - len(values).bit_length()
    unit = 2.0 ** (math.frexp(top)[1] - n_bits)
    scaled = values / unit
    whole = np.rint(scaled)
    scaled -= whole
    scaled *= 2.0**n_bits
    return float((whole.sum() + np.rint(scaled, out=scaled).sum() / 2.0**n_bits) * unit)


def has_twin(owner: Array, column: Array, value: Array) -> Array:
    """For each owner of entries, whether another has the same columns and values. `owner` ascends from 0."""
    mixed = column.astype(np.uint64) << np.uint64(32) | value.astype(np.float32).view(np.uint32)
    for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # SplitMix64, so that sums of entries differ.
        mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(multiplier)
    digest = np.add.reduceat(mixed ^ mixed >> np.uint64(31), np.flatnonzero(np.diff(owner, prepend=-1)))
    return is_repeated(digest)


def is_repeated(values: Array) -> Array:
    ordered = np.sort(values)
    return np.isin(values, ordered[1:][ordered[1:] == ordered[:-1]])


def signal_lost_floor(weight: Array, n_columns: int) -> float:
    """The least `signal_lost` of any assignment: the weight outside the `n_columns` heaviest levels."""
    ascending = np.sort(weight)
    return float(ascending[: max(len(weight) - n_columns, 0)].sum() / ascending.sum())
