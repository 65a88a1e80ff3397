"""Who shares a column with whom, and the measures that follow."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from aliaskit.base.types import Array

MEASURES = (
    "columns_used",
    "levels_aliased",
    "levels_identical",
    "columns_shared",
    "rows_aliased",
    "signal_lost",
)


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

    The levels of one feature that write nothing (column -1) share the all-zero code, as if it were a column.
    """

    column: Array
    weight: Array
    feature_index: Array
    sign: Array | None = None

    @cached_property
    def group(self) -> Array:
        """Columns as small numbers, so that time and memory follow the levels and not the width."""
        group = self.column.astype(np.intp)
        top = int(group.max())
        if group.min() < 0:
            group = np.where(group < 0, self.feature_index.astype(np.intp) + top + 1, group)
        if top <= 4 * len(group):
            return group
        # One sort of each column packed with its position is several times quicker than a hash table.
        packed = np.sort(group.astype(np.uint64) << 32 | np.arange(len(group), dtype=np.uint64))
        column = packed >> 32
        group[packed.astype(np.uint32)] = np.cumsum(np.append(False, column[1:] != column[:-1]))
        return group

    @property
    def column_levels(self) -> Array:
        return np.bincount(self.group).take(self.group)

    @cached_property
    def column_weight(self) -> Array:
        return np.bincount(self.group, self.weight).take(self.group)

    @cached_property
    def aliased(self) -> Array:
        return (np.bincount(self.group) > 1).take(self.group)

    @cached_property
    def identical(self) -> Array:
        if self.sign is None:
            return self.aliased
        slot = 2 * self.group + (self.sign < 0)
        return np.asarray(np.bincount(slot).take(slot) > 1)

    @property
    def column_share(self) -> Array:
        return np.asarray(self.weight / self.column_weight)

    @cached_property
    def lost(self) -> Array:
        """Each level's weight times the share of its column that belongs to others."""
        return np.asarray(self.weight * (1 - self.column_share))

    def tally(self, span: slice | Array = slice(None)) -> Tally:
        """The tally of some levels. Their partners may be any levels."""
        weight, aliased, group = self.weight[span], self.aliased[span], self.group[span]
        writes = self.column[span] >= 0
        return Tally(
            levels=len(weight),
            weight=ordered_sum(weight),
            columns_used=np.count_nonzero(np.bincount(group, writes)),
            columns_shared=np.count_nonzero(np.bincount(group, writes & aliased)),
            levels_aliased=np.count_nonzero(aliased),
            levels_identical=np.count_nonzero(self.identical[span]),
            weight_aliased=ordered_sum(weight * aliased),
            weight_lost=ordered_sum(self.lost[span]),
        )


def ordered_sum(values: Array) -> float:
    """A sum whose last digit does not depend on the order in which an engine returned the levels."""
    return float(np.sort(values).sum())


def signal_lost_floor(weight: Array, n_columns: int) -> float:
    """The least `signal_lost` of any assignment: the weight outside the `n_columns` heaviest levels."""
    ascending = np.sort(weight)
    return float(ascending[: max(len(weight) - n_columns, 0)].sum() / ascending.sum())
