"""Measuring `gain_lost`: the share of one-hot's held-out gain that an assignment gives up.

docs/methods/gain-lost.md has the formulas, and `python -m simulations.accuracy` checks them against `compare`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.base import checks
from aliaskit.base.numba_internals import N_LANES
from aliaskit.base.progress import report
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array, Column
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.gain_lost import refits as refits
from aliaskit.gain_lost.level_costs import signal_lost
from aliaskit.gain_lost.passes import Fold, Passes, cross_validated, fifths, least_pace, usual_folds
from aliaskit.gain_lost.reading import Reader
from aliaskit.gain_lost.training_rows import Training, read_training
from aliaskit.io.frames import Table
from aliaskit.measures.standard_errors import error_of_sum

_NOISE = 3.0  # Standard errors that a gain must exceed. The penalty is tuned on the scored rows, so 2 would not do.
_LEAST_GAIN = 1e-9  # Below this it is rounding, as when a covariate is the outcome in other units.
_USUAL_STEP = -2.5
_CROWDING = 0.4  # Shared columns call for a stronger penalty, so their search starts this far below one-hot's step.
_ROWS_FOR_EFFECT_AWARE = 12_000  # Each fold costs a fit of that encoder, so no more are scored than this needs.
_MANY_BLOCKS = 6
_LARGE_RUNS_AT_ONCE = 2
_TASK = "Measuring"


class Loss(NamedTuple):
    """A share of one-hot's gain, with its standard error. It is negative where one-hot does worse."""

    gain_lost: float
    se: float


@dataclass(frozen=True, eq=False)
class Costs:
    """The loss, divided among the features and among the levels."""

    by_feature: Array
    by_level: Array


@dataclass(frozen=True, eq=False)
class _OneHot:
    """Each batch's deviance without the features and with a column a level, and the prior that served best.

    `slowed` is without the features too, but at the pace to which their variance can slow the rest of the model.
    """

    none: Array
    slowed: Array
    deviances: Array
    step: float


@dataclass(frozen=True, eq=False)
class _Trial:
    """For each batch of scored rows, what one-hot gains in deviance, and how much of that an assignment loses."""

    gains: Array
    lost: Array

    def loss(self, batches: slice = slice(None)) -> Loss:
        """A ratio of sums, whose error is by the delta method."""
        gains = self.gains[batches]
        lost = self.lost[batches]
        if not gains.sum() > 0:
            return Loss(math.nan, math.nan)
        share = float(lost.sum() / gains.sum())
        return Loss(share, error_of_sum(lost - share * gains) / float(gains.sum()))


class Meter:
    """Holds a table's rows in a random order, and scores a ridge model on them under any assignment of `levels`.

    `gain` is the held-out share of deviance that one-hot features explain beyond the covariates. Unless it is beyond
    noise, `has_gain` is false and every loss is NaN.
    """

    def __init__(self, training: Training, levels: Levels) -> None:
        self.levels = levels
        self._training = training
        self._folds = usual_folds(training)
        self._one_hots: dict[tuple[tuple[Fold, ...], int], _OneHot] = {}
        self._rankings: dict[tuple[Fold, refits.Frequency], Array] = {}
        self._known: WeakKeyDictionary[Assignment, _Trial] = WeakKeyDictionary()
        self._guess = self._first_guess()
        one_hot = self._one_hot(self._folds)
        self._guess = one_hot.step - _CROWDING

        # What a slower pace alone gains is no merit of the features, so they must beat the better of the two.
        self.gain, self.gain_se = self._gain(min(one_hot.none, one_hot.slowed, key=np.sum), one_hot.deviances)
        self.has_gain = self.gain > max(_NOISE * self.gain_se, _LEAST_GAIN)
        if self.has_gain:
            self.gain, self.gain_se = self._gain(one_hot.none, one_hot.deviances)

    def _gain(self, without: Array, with_features: Array) -> tuple[float, float]:
        """(N - O) / N from each batch's deviances, as a share of what the covariates started from; and its error."""
        total = max(float(without.sum()), np.finfo(float).tiny)
        gains = (without - with_features) / total
        error = error_of_sum(gains - gains.sum() * without / total)
        return float(gains.sum()) * self._training.unexplained, error * self._training.unexplained

    @classmethod
    def read(
        cls,
        table: Table,
        encoding: Encoding,
        levels: Levels,
        y: str | Column,
        *,
        covariates: object = None,
        family: str | None = None,
        weights: str | Column = None,
        offset: str | Column = None,
        event: object = None,
        counts: str | None = None,
        random_state: int = 0,
    ) -> "Meter":
        """Read the rows once. `levels` are those that `encoding` counts in `table`."""
        rng = np.random.default_rng(checks.whole_number("random_state", random_state, 0, 2**63))
        given = {"y": y, "weights": weights, "offset": offset, "counts": counts}
        reader = Reader(table, encoding, levels, given, covariates, family, event)
        return cls(read_training(reader, rng), levels)

    def describe(self) -> dict[str, Any]:
        """The settings, for a result's `parameters`."""
        return dict(self._training.description)

    def losses(self, assignments: Sequence[Assignment]) -> list[Loss]:
        if not self.has_gain:
            return [Loss(math.nan, math.nan)] * len(assignments)
        return [trial.loss() for trial in self._trials(assignments)]

    def best_of(self, assignments: Sequence[Assignment]) -> tuple[int, Loss]:
        """The best on half of the scored rows, and its loss on the others; or the first, unless they confirm it."""
        if not self.has_gain:
            return 0, Loss(math.nan, math.nan)
        trials = self._trials(assignments)
        choosing = slice(0, None, 2)
        judging = slice(1, None, 2)
        best = int(np.argmin([trial.lost[choosing].sum() for trial in trials]))
        saved = (trials[0].lost - trials[best].lost)[judging]
        if saved.sum() > 2 * error_of_sum(saved - saved.mean()):
            return best, trials[best].loss(judging)
        return 0, trials[0].loss()

    def effect_aware(self, n_columns: int) -> Loss | None:
        """The loss of an EffectAwareEncoder of this width; None if it cannot be fitted to these rows in memory."""
        trial = self._effect_aware(n_columns) if self.has_gain else None
        return None if trial is None else trial.loss()

    def costs(self, assignment: Assignment) -> Costs:
        """The loss, divided in proportion to the signal that each level loses."""
        by_level = signal_lost(self.levels.weight, self._effects, assignment)
        loss = np.maximum(self.losses([assignment])[0].gain_lost, 0)
        # Rounding hides the order in which the levels came.
        shares = np.round(by_level * loss / (by_level.sum() or 1.0), 13)
        return Costs(self.levels.by_feature(shares), shares)

    @cached_property
    def _effects(self) -> Array:
        """Targets by levels: one-hot's coefficients after all rows, in units of a row's noise."""
        passes = Passes(self._training, self._own_columns(1))
        coefficients, _ = passes.run(self._folds[0], np.full(N_LANES, self._one_hot(self._folds).step))
        return np.asarray(coefficients[0, :, : len(self.levels)] * np.sqrt(self._training.curvature)[:, None])

    def _own_columns(self, n_entries: int) -> Assignment:
        """One-hot, with each level written to several columns.

        To an exact ridge that makes no difference. The online model learns a little more slowly from several columns,
        so several hashes are set against a one-hot with the same handicap.
        """
        width = len(self.levels) * n_entries
        columns = np.arange(width, dtype=np.int32).reshape(-1, n_entries)
        return Assignment(columns, np.broadcast_to(n_entries**-0.5, columns.shape), width)

    def _first_guess(self) -> float:
        """One block can spare a pass over all of them. It cannot settle the prior, since few of its levels repeat."""
        if len(self._training.shelf) < _MANY_BLOCKS:
            return _USUAL_STEP
        part = self._training.on(self._training.shelf[0])
        return cross_validated([(usual_folds(part)[0], Passes(part, self._own_columns(1)))], _USUAL_STEP)[0]

    def _one_hot(self, folds: tuple[Fold, ...], n_entries: int = 1) -> _OneHot:
        if (folds, n_entries) not in self._one_hots:
            passes = Passes(self._training, self._own_columns(n_entries))
            step, deviances = cross_validated([(fold, passes) for fold in folds], self._guess)
            nothing = Passes(self._training, Assignment.single(np.full(len(self.levels), -1, np.int32), None, 0))
            pace = np.ones(N_LANES)
            pace[1] = least_pace(self._training, step, self.levels)
            none, slowed, *_ = np.sum([nothing.run(fold, np.zeros(N_LANES), pace)[1] for fold in folds], axis=0)
            self._one_hots[folds, n_entries] = _OneHot(none, slowed, deviances, step)
        return self._one_hots[folds, n_entries]

    def _trial(self, folds: tuple[Fold, ...], one_hot: _OneHot, passes: Callable[[Fold], Passes]) -> _Trial:
        deviances = cross_validated([(fold, passes(fold)) for fold in folds], self._guess)[1]
        return _Trial(one_hot.none - one_hot.deviances, deviances - one_hot.deviances)

    def _trials(self, assignments: Sequence[Assignment]) -> list[_Trial]:
        new = [assignment for assignment in assignments if assignment not in self._known]
        # Each running model holds blocks of rows and a state for each level, so few large ones run at once.
        n_at_once = _LARGE_RUNS_AT_ONCE if len(self._training.shelf) > 1 else len(new)
        for batch in blocks(len(new), n_at_once):
            report(_TASK, batch.start, len(new))
            trials = in_threads(lambda run: run(), list(map(self._planned, new[batch])))
            self._known.update(zip(new[batch], trials, strict=True))
            report(_TASK, batch.stop, len(new))
        return [self._known[assignment] for assignment in assignments]

    def _planned(self, assignment: Assignment) -> Callable[[], _Trial]:
        """What several trials share is worked out here, before the threads start."""
        if assignment.uses_outcome:
            return partial(self._without_leak, assignment)
        if table := refits.FrequencyTable.of(self.levels, assignment):
            folds = fifths(self._training)
            for key in {(fold, table.frequency) for fold in folds} - set(self._rankings):
                self._rankings[key] = refits.ranking_without(self._training, self.levels, *key)
            return partial(self._trial, folds, self._one_hot(folds), partial(self._recounted, table))
        return partial(self._as_it_is, assignment, self._one_hot(self._folds, _usual_entries(assignment)))

    def _as_it_is(self, assignment: Assignment, one_hot: _OneHot) -> _Trial:
        passes = Passes(self._training, assignment)
        return self._trial(self._folds, one_hot, lambda _: passes)

    def _recounted(self, table: refits.FrequencyTable, fold: Fold) -> Passes:
        return Passes(self._training, table.reranked(self._rankings[fold, table.frequency]))

    def _effect_aware(self, n_columns: int) -> _Trial | None:
        features = self.levels.features
        is_too_small = n_columns < len(features) or self._training.n_rows < 10
        if len(self._training.shelf) > 1 or is_too_small or any(feature.is_quantity for feature in features):
            return None
        folds = fifths(self._training, _ROWS_FOR_EFFECT_AWARE)
        passes = partial(refits.grouped_by_effect, self._training, self.levels, n_columns)
        return self._trial(folds, self._one_hot(folds), passes)

    def _without_leak(self, assignment: Assignment) -> _Trial:
        """Groups that were fitted to this outcome look too good on it, so they count as no better than a refit.

        If they do worse than that as they stand, they came from other rows or another outcome.
        """
        as_it_is = self._as_it_is(assignment, self._one_hot(self._folds))
        refitted = self._effect_aware(assignment.n_columns) if assignment.on_purpose else None
        if refitted is None:
            return _Trial(as_it_is.gains, np.full(len(as_it_is.lost), np.nan))
        return max(refitted, as_it_is, key=_Trial.loss)


def _usual_entries(assignment: Assignment) -> int:
    if assignment.n_entries == 1:
        return 1
    n_writing = int(np.count_nonzero(assignment.column >= 0))
    return max(round(int(np.count_nonzero(assignment.columns >= 0)) / max(n_writing, 1)), 1)
