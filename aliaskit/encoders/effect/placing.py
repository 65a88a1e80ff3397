"""Which of its feature's groups serves each level on later rows.

A linear model learns each group's coefficient from the training rows, noise included. Those coefficients can be
worked out beforehand, so a level near a cut goes to the side whose coefficient suits it. The training rows keep
their columns, and so nothing leaks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array, Sparse
from aliaskit.data.rows import Cells
from aliaskit.encoders.effect.calibration import Curve
from aliaskit.encoders.effect.grouping import nearest
from aliaskit.encoders.effect.held_out import FeatureEffects
from aliaskit.io.covariates import Terms
from aliaskit.linalg.gram import Gram
from aliaskit.linalg.model_matrix import Model
from aliaskit.models.working_response import Working

_PENALTY = 1.0  # scikit-learn's default.
_TOLERANCE = 1e-3
_ROWS_TO_TRUST = 5  # A level of this weight takes on half of the error that other features make in its rows.
_SWEEPS = 2
_STEPS = np.array([0, -1, 1])  # From a level's nearest group to those that may serve it.


@dataclass(frozen=True)
class Groups:
    """One feature's columns from `first` on: a column for each centre, and then one for each of its `own` levels."""

    cells: Cells
    effects: FeatureEffects
    centres: Array
    own: Array
    first: int

    @property
    def columns(self) -> slice:
        """The columns of the groups."""
        return slice(self.first, self.first + len(self.centres))

    @cached_property
    def effect(self) -> Array:
        """A row for each level, and a last one for unseen levels."""
        return np.vstack([self.effects.served, self.effects.unseen])

    @cached_property
    def nearest_group(self) -> Array:
        """For each row of `effect`."""
        return nearest(self.centres, self.effect)

    def level_columns(self, group: Array) -> Array:
        """The column for each row of `effect`, given its group."""
        return np.asarray(np.maximum(self.first + group, self._own_column))

    def training_columns(self, span: slice) -> tuple[Array, int]:
        """The column of each training entry in `span`, which follows its held-out effect; and its sign."""
        column = self.first + nearest(self.centres, self.effects.held_out[span])
        if len(self.own):
            column = np.maximum(column, self._own_column.take(self.cells.codes[span]))
        return column, 1

    @cached_property
    def _own_column(self) -> Array:
        """For each row of `effect`, its own column, which is above that of any group; or 0."""
        column = np.zeros(len(self.effect), np.int32)
        column[self.own] = self.columns.stop + np.arange(len(self.own))
        return column


def place_levels(
    features: Sequence[Groups], curves: Sequence[Curve], trained: Sparse, outcome: Working, terms: Terms | None
) -> list[Array]:
    """For each feature, coarsest first, the group that serves each row of its `effect`.

    A ridge on the `trained` columns has coefficients b. The groups lower, one feature at a time,

        sum over rows of weight * (sum over features of (curve(effect) + offset - b[group]))^2

    so a cross also makes up for what its parents' groups miss.
    """
    weights = outcome.row_weights()
    coef = _fit_ridge(trained, outcome.values, weights, terms)
    sizes = trained.T @ weights
    placings = []
    for groups, curve in zip(features, curves, strict=True):
        choices = _choices(groups, weights, is_alone=len(features) == 1)
        placings.append(_Placing(groups, choices, _wanted(groups, curve, coef, sizes), coef, weights))

    singles = []
    row_error = np.zeros(len(weights))
    for placing in placings:
        if placing.groups.cells.is_single:
            singles.append(placing)
            row_error += placing.error().take(placing.groups.cells.codes)
        else:  # The levels of a list share rows, and would each make up for the same error.
            placing.choose(placing.wanted)
    for placing in singles * _SWEEPS:
        row_error -= np.average(row_error, weights=weights)
        placing.make_up_for(row_error)
    return [placing.group for placing in placings]


def _fit_ridge(trained: Sparse, values: Array, weights: Array, terms: Terms | None) -> Array:
    """The coefficients of the trained columns, in a model with an intercept and the covariates."""
    model = Model.of(trained, terms)
    return Gram.of(model, weights).solve(_PENALTY, model.project(weights * values), _TOLERANCE)[: model.n_penalised]


def _wanted(groups: Groups, curve: Curve, coef: Array, sizes: Array) -> Array:
    """The coefficient that each level would best have: curve(effect), on the origin of the groups' coefficients."""
    size = sizes[groups.columns]
    gap = coef[groups.columns] - curve(groups.centres[:, 0])
    offset = size @ gap / size.sum() if size.any() else 0.0
    return np.asarray(curve(groups.effect[:, 0]) + offset)


def _choices(groups: Groups, weights: Array, is_alone: bool) -> Array:
    """Levels by `_STEPS`: the groups that may serve each level. A step that is barred gives its nearest group.

    Where features overlap, a model may divide the signal among their columns in many ways, and is pinned down only
    on the combinations that it trained on. So there a level moves only to where some of its training rows went.
    """
    home = groups.nearest_group[:, None]
    trained = groups.training_columns(slice(None))[0] - groups.first
    shape = (len(home), len(groups.centres) + len(groups.own))
    went = sparse.csr_array((groups.cells.for_entries(weights), (groups.cells.codes, trained)), shape)
    choices = np.clip(home + _STEPS, 0, len(groups.centres) - 1)
    if not is_alone:
        choices = np.where(went[np.arange(len(home))[:, None], choices].toarray() > 0, choices, home)

    # If a level and a group are each most of the other, what a model learns of the group is about that level.
    pairs = went.tocoo()
    is_most = pairs.data > np.maximum(went.sum(axis=1)[pairs.row], went.sum(axis=0)[pairs.col]) / 2
    choices[pairs.row[is_most]] = pairs.col[is_most, None]
    return np.asarray(choices)


class _Placing:
    """The group of each level of one feature, which starts as its first choice."""

    def __init__(self, groups: Groups, choices: Array, wanted: Array, coef: Array, weights: Array) -> None:
        self.groups = groups
        self.choices = choices
        self.wanted = wanted
        self.coef = coef
        self.weights = weights
        self.group = choices[:, 0]

    def error(self) -> Array:
        """What each level's coefficient lacks."""
        return np.asarray(self.wanted - self.coef[self.groups.level_columns(self.group)])

    def choose(self, wanted: Array) -> None:
        offered = self.coef[self.groups.first + self.choices]
        best = np.abs(offered - wanted[:, None]).argmin(axis=1)
        self.group = self.choices[np.arange(len(best)), best]

    def make_up_for(self, row_error: Array) -> None:
        """Choose again, given all features' error in each row, and bring that up to date."""
        codes = self.groups.cells.codes
        before = self.error()
        level_weight = np.bincount(codes, self.weights, len(before))
        of_others = np.bincount(codes, self.weights * row_error, len(before)) - level_weight * before
        self.choose(self.wanted + of_others / (level_weight + _ROWS_TO_TRUST))
        row_error += (self.error() - before).take(codes)
