"""Which column each level of one feature goes to, once the centres of its groups are known.

A level goes to the centre nearest its effect, unless it has a column of its own. An unseen level has the effect of a
typical level. It can join the nearest group if that group is typical too. Otherwise it needs a column that no training
row writes, so that a model gives it no effect and never that of a few unrelated levels.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.rows import Cells
from aliaskit.encoders.effect.grouping import nearest
from aliaskit.encoders.effect.held_out import FeatureEffects

# A typical group has this many levels, and its centre is within this many standard deviations of the typical effect.
_MANY_LEVELS = 30
_NEAR = 0.5


@dataclass(frozen=True)
class FeatureColumns:
    """One feature's columns, from `first` on: its groups in order of effect, and then its `own` levels.

    The column for unseen levels, if there is one, stands among the groups in that order. So a tree that reads the
    column's number treats an unseen level like its neighbours.
    """

    cells: Cells
    effects: FeatureEffects
    centres: Array
    own: Array  # The levels that have a column each.
    first: int = 0
    has_unseen_column: bool = False

    @property
    def width(self) -> int:
        return len(self.centres) + self.has_unseen_column + len(self.own)

    @property
    def needs_unseen_column(self) -> bool:
        """It does not if all levels share one column, or if none shares any and so the one group is empty."""
        if self.width == 1 or len(self.own) == len(self.effects.full):
            return False
        [group] = nearest(self.centres, self.effects.unseen)
        n_levels = np.count_nonzero(self.of_levels == self.first + group)
        variance = np.mean(np.sum((self.effects.full - self.effects.unseen) ** 2, axis=1))
        is_near = np.sum((self.centres[group] - self.effects.unseen) ** 2) <= _NEAR**2 * variance
        return bool(n_levels < _MANY_LEVELS or not is_near)

    @cached_property
    def of_levels(self) -> Array:
        """Each level's column for new rows, which follows its effect on all training rows."""
        return self._columns(self.effects.full, slice(None))

    @property
    def of_unseen(self) -> int:
        if self.has_unseen_column:
            return self.first + int(np.searchsorted(self.centres[:, 0], self.effects.unseen[0, 0]))
        return self.first + int(nearest(self.centres, self.effects.unseen)[0])

    def of_training(self, span: slice) -> tuple[Array, int]:
        """The column of each training entry in `span`, which follows its held-out effect; and its sign."""
        column = self._columns(self.effects.held_out[span], self.cells.codes[span])
        if self.effects.is_untested is not None:
            column[self.effects.is_untested[span] & (self._own_columns[self.cells.codes[span]] == 0)] = self.of_unseen
        return column, 1

    def pools(self, unit: float | None) -> dict[int, str]:
        """The name of each shared column. With the outcome's `unit`, a group's name shows its effect."""
        names = [f"group_{slot}" for slot in range(len(self.centres))]
        if unit is not None:
            effects = (self.centres - self.effects.mean)[:, 0] * unit
            names = [f"{name}({effect + 0.0:+.3g})" for name, effect in zip(names, effects, strict=True)]
        if self.has_unseen_column:
            names.insert(self.of_unseen - self.first, "unseen")
        return dict(enumerate(names, self.first))

    def _columns(self, effects: Array, levels: Array | slice) -> Array:
        column = self.first + nearest(self.centres, effects)
        if self.has_unseen_column:
            column += column >= self.of_unseen
        return np.maximum(column, self._own_columns[levels]) if len(self.own) else column

    @cached_property
    def _own_columns(self) -> Array:
        """Each level's own column, which is above that of any group; or 0."""
        column = np.zeros(len(self.effects.full), np.int32)
        column[self.own] = self.first + np.arange(self.width - len(self.own), self.width)
        return column
