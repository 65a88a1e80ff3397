"""The kinds of design that can be put on trial, which differ in what they learn from the rows.

A hash learns nothing, so one assignment serves every fold. The others would look too good if they had seen the rows
that score them, so they say how to fit them again on each fold's training rows. `refits.py` does that.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.encoders.lookup import Lookup


@dataclass(frozen=True)
class Fixed:
    """A hash, or a table that was learnt from other rows."""

    assign: Callable[[Levels], Assignment]


@dataclass(frozen=True)
class ByFrequency:
    """A table that is made from counts. `lookup_for` takes levels, and their recent weights if `favours_recent`."""

    lookup_for: Callable[[Levels, Array | None], Lookup]
    favours_recent: bool = False

    def assign(self, levels: Levels) -> Assignment:
        return self.lookup_for(levels, None).assign(levels)


@dataclass(frozen=True)
class ByEffect:
    """Groups of levels with similar effects, as EffectAwareEncoder makes them.

    `fitted` is the user's table, if it is not known which rows and outcome that came from.
    """

    n_columns: int
    fitted: Assignment | None = None


@dataclass(frozen=True)
class ByOwnFit:
    """Someone else's encoder. `assign_without` fits a copy to all rows outside one part of the hold-out."""

    assign_without: Callable[[int], Assignment]


Trial: TypeAlias = Fixed | ByFrequency | ByEffect | ByOwnFit
