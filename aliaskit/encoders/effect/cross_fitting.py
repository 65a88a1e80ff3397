"""Sharing out a budget of columns by effect, and giving each training row a column that its outcome did not choose.

Effects are fitted once, on all rows and on each fold. For any budget, the held-out effects are then cut into groups by
k-means. Columns that no group is worth go to frequent levels. The result is a table from levels to columns for new
rows, and the cross-fitted columns of the training rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array, Sparse
from aliaskit.data.response import Response
from aliaskit.data.rows import Cells, Rows, determines
from aliaskit.encoders.allocation import checked_budget
from aliaskit.encoders.effect.columns import FeatureColumns
from aliaskit.encoders.effect.grouping import optimal_centres
from aliaskit.encoders.effect.held_out import AnySplit, FeatureEffects, cross_fit
from aliaskit.encoders.lookup import Lookup
from aliaskit.encoders.matrix import FeatureEntries, build_matrix
from aliaskit.io.covariates import Terms
from aliaskit.models.working_response import Working, working_outcomes

# A column costs the model that follows one parameter. A group must recover this many times that cost, since from
# finer groups trees begin to read a row's fold.
_COLUMN_COST = 2.5
_ARRIVALS_SHARE = 0.25  # The most of the spare columns that go to levels which arrive late.
_ROWS_FOR_NESTING = 20_000


@dataclass(frozen=True)
class Grouped:
    """The table for later use, and the cross-fitted columns of the training rows."""

    lookup: Lookup
    parts: list[FeatureEntries]

    def matrix(self) -> Sparse:
        """Training rows by columns."""
        shape = self.lookup.levels.n_rows, self.lookup.n_columns
        return sparse.csr_array(build_matrix(self.parts, *shape, float, in_order=True))


@dataclass(frozen=True)
class CrossFit:
    """Level effects fitted on all rows and on each fold, from which groups of any width are cut."""

    rows: Rows
    outcomes: list[Working]
    effects: dict[int, FeatureEffects]  # By position, for the features with signal, from the fewest levels up.
    noise: float

    @classmethod
    def of(cls, rows: Rows, response: Response, splits: Sequence[AnySplit], terms: Terms | None = None) -> "CrossFit":
        """`splits` are (train, test) positions among the rows, or calls that give them. `terms` are covariates."""
        terms = terms or None
        outcomes = working_outcomes(response, terms) if splits else []
        return cls(rows, outcomes, *cross_fit(rows, outcomes, splits, terms))

    def grouped(self, budget: int) -> Grouped:
        """At most `budget` columns. The groups are cut on the held-out effects, so each has training rows."""
        n_features = len(self.rows.cells)
        spare = checked_budget(budget, n_features) - n_features  # Each feature has one column anyway.
        n_held_back = 0
        while True:  # Holding columns back for unseen levels changes the groups, and then more features may need one.
            columns = self._cut(spare, n_held_back)
            unused = spare - sum(feature.width - 1 for feature in columns.values())
            in_need = [at for at, feature in columns.items() if feature.needs_unseen_column]
            if len(in_need) <= max(unused, n_held_back):
                break
            n_held_back = len(in_need)
        # If there are too few for all, the features with the most levels are the likeliest to meet new ones.
        return self._laid_out(columns, in_need[::-1][:unused])

    def _cut(self, spare: int, n_held_back: int) -> dict[int, FeatureColumns]:
        """The groups and single levels of each feature with signal, in `spare` columns beyond one for each."""
        arrivals = {at: effects.late_arrivals for at, effects in self.effects.items()}
        columns = self._with_groups(_best_levels(arrivals, _ARRIVALS_SHARE * spare), spare, n_held_back)
        unused = spare - n_held_back - sum(feature.width - 1 for feature in columns.values())
        if unused <= 0:
            return columns
        frequent = _best_levels({at: self._gains_by_count(at, feature) for at, feature in columns.items()}, unused)
        if not any(map(len, frequent.values())):
            return columns
        return self._with_groups({at: np.append(columns[at].own, frequent[at]) for at in columns}, spare, n_held_back)

    def _with_groups(self, own: dict[int, Array], spare: int, n_held_back: int) -> dict[int, FeatureColumns]:
        """Given the levels that have columns of their `own`, group the others."""
        points = [self.effects[at].held_out for at in own]
        weights = [self._entry_weights(at, own[at]) for at in own]
        budget = len(own) + spare - sum(map(len, own.values()))
        found = optimal_centres(points, weights, budget, _COLUMN_COST * self.noise, n_held_back) if own else []
        return {
            at: FeatureColumns(self.rows.cells[at], self.effects[at], centres, own[at])
            for at, centres in zip(own, found, strict=True)
        }

    def _laid_out(self, columns: dict[int, FeatureColumns], with_unseen_column: list[int]) -> Grouped:
        levels = self.rows.levels
        unit = self.outcomes[0].unit if len(self.outcomes) == 1 else None
        column = np.empty(len(levels), np.int32)
        pools: dict[int, tuple[int, str]] = {}
        unseen = []
        parts = []
        width = 0
        for at, cells in enumerate(self.rows.cells):
            if at in columns:
                feature = replace(columns[at], first=width, has_unseen_column=at in with_unseen_column)
                column[levels.spans[at]] = feature.of_levels
                pools |= {shared: (at, name) for shared, name in feature.pools(unit).items()}
                unseen.append(range(feature.of_unseen, feature.of_unseen + 1))
                parts.append(FeatureEntries(feature.of_training, cells.ends, cells.values))
                width += feature.width
            else:
                column[levels.spans[at]] = width
                pools[width] = at, "group_0" if len(self.outcomes) > 1 else "group_0(+0)"
                unseen.append(range(width, width + 1))
                parts.append(FeatureEntries(partial(_one_column, width), cells.ends, cells.values))
                width += 1
        lookup = Lookup(
            levels, column, width, tuple(unseen), pools, on_purpose=True, uses_outcome=True, details=self._details()
        )
        return Grouped(lookup, parts)

    def _gains_by_count(self, at: int, feature: FeatureColumns) -> dict[int, float]:
        """What a column of its own would gain each level, where that is positive. Its own outcomes play no part.

        Grouping costs a feature about one unit of noise a group, which its levels bear by their rows. A level's own
        coefficient is not shrunk, and that costs 1 / (1 + count * ratio).
        """
        count = self.rows.levels.count[self.rows.levels.spans[at]]
        gain = (len(feature.centres) - 1) * count / count.sum() - 1 / (1 + count * self.effects[at].ratio)
        gain[feature.own] = 0
        if gain.max() <= 0 or self._has_finer_feature(at):
            return {}
        return {int(level): float(gain[level]) for level in np.flatnonzero(gain > 0)}

    def _has_finer_feature(self, at: int) -> bool:
        """Whether a feature with signal divides this one's levels, as a cross does its parents'.

        Columns of their own would then show a tree which finer level a row has. Given that, a higher group means
        that the other folds' outcomes were higher, and so that the row's own fold was lower.
        """
        features = self.rows.levels.features
        cells = self.rows.cells
        return any(
            features[at].name in [parent.name for parent in features[other].parents]
            or _divides(cells[other], cells[at], len(features[other]))
            for other in self.effects
            if other != at
        )

    def _entry_weights(self, at: int, own: Array) -> Array | None:
        """How much an error in each entry's effect counts; None if equally."""
        cells = self.rows.cells[at]
        factors = []
        if self.outcomes[0].weights is not None:
            factors.append(cells.for_entries(self.outcomes[0].weights))
        if cells.values is not None:
            factors.append(cells.values.astype(float) ** 2)
        if len(own):
            is_grouped = np.ones(len(self.rows.levels.features[at]))
            is_grouped[own] = 0
            factors.append(is_grouped.take(cells.codes))
        return math.prod(factors[1:], start=factors[0]) if factors else None

    def _details(self) -> dict[str, Array]:
        """Effects as users see them: on the outcome's scale, and measured from the mean over rows."""
        levels = self.rows.levels
        details = {outcome.name: np.zeros(len(levels)) for outcome in self.outcomes}
        for at, effects in self.effects.items():
            centred = effects.full - effects.mean
            for outcome, values in zip(self.outcomes, centred.T, strict=True):
                details[outcome.name][levels.spans[at]] = values * outcome.unit
        return details or {"effect": np.zeros(len(levels))}


def _best_levels(gains: dict[int, dict[int, float]], most: float) -> dict[int, Array]:
    """For each feature, those of its levels that are among the `most` with the largest gains of all."""
    ranked = sorted((-gain, at, level) for at, found in gains.items() for level, gain in found.items())
    best = ranked[: math.ceil(most)]
    return {at: np.array([level for _, owner, level in best if owner == at], int) for at in gains}


def _divides(finer: Cells, coarser: Cells, n_levels: int) -> bool:
    """Whether each level of `finer` lies in one level of `coarser`, going by rows spread over the data."""
    if finer.ends is not None or coarser.ends is not None:
        return False
    some = slice(None, None, max(finer.n_rows // _ROWS_FOR_NESTING, 1))
    return determines(finer.codes[some], n_levels, coarser.codes[some])


def _one_column(column: int, span: slice) -> tuple[Array, int]:
    return np.full(span.stop - span.start, column, np.int32), 1
