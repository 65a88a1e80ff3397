"""Grouping levels by effect, and giving each training row a column that its own outcome did not choose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array, Sparse
from aliaskit.data.response import Response
from aliaskit.data.rows import Cells, Rows, determines
from aliaskit.encoders.allocation import checked_budget
from aliaskit.encoders.effect.calibration import Curve, calibrate
from aliaskit.encoders.effect.grouping import optimal_centres
from aliaskit.encoders.effect.held_out import AnySplit, FeatureEffects, cross_fit
from aliaskit.encoders.effect.placing import Groups, place_levels
from aliaskit.encoders.lookup import Lookup
from aliaskit.encoders.matrix import Part, build_matrix
from aliaskit.io.covariates import Terms
from aliaskit.models.backfitting import Predictors
from aliaskit.models.working_response import Working, working_outcomes

# A column costs the model that follows one parameter. A group must recover this many times that cost, since from
# finer groups trees begin to read a row's fold.
_COLUMN_COST = 2.5
# On few rows so coarse a grouping loses much R², so there a lone feature's group need only recover this much of it.
_SHARE_WHEN_ALONE = 1 / 800
_MATERIAL = 0.005  # The cost of all columns, as a share of the signal, past which groups are calibrated and placed.
_ARRIVALS_SHARE = 0.25  # The most of the spare columns that go to levels which arrive late.
_ROWS_FOR_NESTING = 20_000


@dataclass(frozen=True)
class Grouped:
    """The table for later use, and the cross-fitted columns of the training rows."""

    lookup: Lookup
    parts: list[Part]

    def matrix(self) -> Sparse:
        """Training rows by columns."""
        return _matrix(self.parts, self.lookup.levels.n_rows, self.lookup.n_columns)


@dataclass(frozen=True)
class CrossFit:
    """Level effects fitted on all rows and on each fold, from which groups of any width are cut."""

    rows: Rows
    outcomes: list[Working]
    effects: dict[int, FeatureEffects]  # By position, for the features that show any signal.
    noise: float
    terms: Terms | None

    @classmethod
    def of(cls, rows: Rows, response: Response, splits: Sequence[AnySplit], terms: Terms | None = None) -> "CrossFit":
        """`splits` are (train, test) positions among the rows, or calls that give them. `terms` are covariates."""
        terms = terms or None
        outcomes = working_outcomes(response, terms) if splits else []
        return cls(rows, outcomes, *cross_fit(rows, outcomes, splits, terms), terms)

    def grouped(self, budget: int) -> Grouped:
        """At most `budget` columns. The groups are cut on the held-out effects, so each has training rows."""
        levels = self.rows.levels
        spare = checked_budget(budget, len(levels.features)) - len(levels.features)
        own = self._granted({at: effects.claims for at, effects in self.effects.items()}, _ARRIVALS_SHARE * spare)
        curves = self._curves if self._is_noise_material(budget) else {}
        centres = self._centres(own, spare, curves)
        left = spare - sum(len(own[at]) + len(centres[at]) - 1 for at in own)
        frequent = self._granted({at: self._claims_by_count(at, len(centres[at]), own[at]) for at in own}, left)
        if any(map(len, frequent.values())):
            own = {at: np.append(own[at], frequent[at]) for at in own}
            centres = self._centres(own, spare, curves)
        return self._laid_out(centres, own, curves)

    def _laid_out(self, centres: dict[int, Array], own: dict[int, Array], curves: dict[int, Curve]) -> Grouped:
        levels = self.rows.levels
        pools: dict[int, tuple[int, str]] = {}
        groups: dict[int, Groups] = {}
        parts = []
        firsts = [0]
        for at, cells in enumerate(self.rows.cells):
            first = firsts[-1]
            if at in self.effects:
                groups[at] = Groups(cells, self.effects[at], centres[at], own[at], first)
                names = self._group_names(at, centres[at])
                parts.append(Part(groups[at].training_columns, cells.ends, cells.values))
            else:
                names = ["group_0" if len(self.outcomes) > 1 else "group_0(+0)"]
                parts.append(Part(partial(_one_column, first), cells.ends, cells.values))
            pools |= {first + slot: (at, name) for slot, name in enumerate(names)}
            firsts.append(first + len(names) + len(own.get(at, ())))
        width = firsts.pop()

        column = np.repeat(np.array(firsts, np.int32), list(map(len, levels.features)))
        unseen = [range(first, first + 1) for first in firsts]
        for at, group in self._serving_groups(groups, curves, parts, width).items():
            served = groups[at].level_columns(group)
            column[levels.spans[at]] = served[:-1]
            unseen[at] = range(int(served[-1]), int(served[-1]) + 1)
        lookup = Lookup(
            levels, column, width, tuple(unseen), pools, on_purpose=True, uses_outcome=True, details=self._details()
        )
        return Grouped(lookup, parts)

    def _serving_groups(
        self, groups: dict[int, Groups], curves: dict[int, Curve], parts: list[Part], width: int
    ) -> dict[int, Array]:
        """For each feature with signal, the group of each level and then of unseen ones."""
        if not curves:
            return {at: feature.nearest_group for at, feature in groups.items()}
        trained = _matrix(parts, self.rows.levels.n_rows, width)
        placed = place_levels([groups[at] for at in curves], [*curves.values()], trained, self.outcomes[0], self.terms)
        return dict(zip(curves, placed, strict=True))

    def _is_noise_material(self, budget: int) -> bool:
        """With many rows a model learns each group all but exactly, and refining them would only take time."""
        if len(self.outcomes) != 1:
            return False
        levels = self.rows.levels
        signal = 0.0
        for at, effects in self.effects.items():
            signal += float(np.einsum("l,ld->", levels.count[levels.spans[at]], (effects.served - effects.mean) ** 2))
        return signal > 0 and budget * self.noise > _MATERIAL * signal

    @cached_property
    def _curves(self) -> dict[int, Curve]:
        return calibrate(Predictors(self.rows, self.terms), self.outcomes[0], self.effects, self.noise)

    def _claims_by_count(self, at: int, n_groups: int, taken: Array) -> dict[int, float]:
        """What a column of its own would gain each level, where that is positive. Its own outcomes play no part.

        Grouping costs a feature about one unit of noise a group, which its levels bear by their rows. A level's own
        coefficient is not shrunk, and that costs 1 / (1 + count * ratio).
        """
        count = self.rows.levels.count[self.rows.levels.spans[at]]
        gain = (n_groups - 1) * count / count.sum() - 1 / (1 + count * self.effects[at].ratio)
        gain[taken] = 0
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

    def _granted(self, claims: dict[int, dict[int, float]], most: float) -> dict[int, Array]:
        """For each feature, its levels among the `most` strongest claims."""
        ranked = sorted((-claim, at, level) for at, found in claims.items() for level, claim in found.items())
        granted = ranked[: math.ceil(most)]
        return {at: np.array([level for _, owner, level in granted if owner == at], int) for at in claims}

    def _centres(self, own: dict[int, Array], spare: int, curves: dict[int, Curve]) -> dict[int, Array]:
        if not self.effects:
            return {}
        points = [effects.held_out for effects in self.effects.values()]
        weights = [self._entry_weights(at, own[at], curves.get(at)) for at in self.effects]
        budget = len(points) + spare - sum(map(len, own.values()))
        cost = _COLUMN_COST
        if len(self.effects) == len(self.outcomes) == 1:
            cost = min(cost, _SHARE_WHEN_ALONE * self.rows.levels.n_rows)
        centres = optimal_centres(points, weights, budget, cost * self.noise)
        return dict(zip(self.effects, centres, strict=True))

    def _entry_weights(self, at: int, own: Array, curve: Curve | None) -> Array | None:
        """How much an error in each entry's effect counts; None if equally."""
        cells = self.rows.cells[at]
        factors = []
        if self.outcomes[0].weights is not None:
            factors.append(cells.for_entries(self.outcomes[0].weights))
        if cells.values is not None:
            factors.append(cells.values.astype(float) ** 2)
        if curve is not None:
            factors.append(curve.slope_at(self.effects[at].held_out[:, 0]) ** 2)
        if len(own):
            is_grouped = np.ones(len(self.rows.levels.features[at]))
            is_grouped[own] = 0
            factors.append(is_grouped.take(cells.codes))
        return math.prod(factors[1:], start=factors[0]) if factors else None

    def _group_names(self, at: int, centres: Array) -> list[str]:
        if len(self.outcomes) > 1:
            return [f"group_{slot}" for slot in range(len(centres))]
        effects = (centres - self.effects[at].mean)[:, 0] * self.outcomes[0].unit
        return [f"group_{slot}({effect + 0.0:+.3g})" for slot, effect in enumerate(effects)]

    def _details(self) -> dict[str, Array]:
        """Effects as users see them: on the outcome's scale, and measured from the mean over rows."""
        levels = self.rows.levels
        details = {outcome.name: np.zeros(len(levels)) for outcome in self.outcomes}
        for at, effects in self.effects.items():
            centred = effects.served - effects.mean
            for outcome, values in zip(self.outcomes, centred.T, strict=True):
                details[outcome.name][levels.spans[at]] = values * outcome.unit
        return details or {"effect": np.zeros(len(levels))}


def _matrix(parts: list[Part], n_rows: int, n_columns: int) -> Sparse:
    return sparse.csr_array(build_matrix(parts, n_rows, n_columns, float, in_order=True))


def _divides(finer: Cells, coarser: Cells, n_levels: int) -> bool:
    """Whether each level of `finer` lies in one level of `coarser`, going by rows spread over the data."""
    if finer.ends is not None or coarser.ends is not None:
        return False
    some = slice(None, None, max(finer.n_rows // _ROWS_FOR_NESTING, 1))
    return determines(finer.codes[some], n_levels, coarser.codes[some])


def _one_column(column: int, span: slice) -> tuple[Array, int]:
    return np.full(span.stop - span.start, column, np.int32), 1
