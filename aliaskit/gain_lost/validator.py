"""Measure `gain_lost` on held-out rows, for as many designs as the search for a remedy needs.

The rows are read once. Each design then costs a pass or two of the online ridge model, whose deviance is set against
that of one-hot and of no features on the same rows. docs/methods/gain-lost.md has the formulas.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from aliaskit.base.numba_internals import N_LANES
from aliaskit.base.progress import report
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.gain_lost import refits, scores
from aliaskit.gain_lost.folds import Fold, progressive_fold, separate_folds, usual_folds
from aliaskit.gain_lost.level_costs import signal_lost
from aliaskit.gain_lost.passes import MOST_STEP, Passes, cross_validated, min_learning_rate, step_of
from aliaskit.gain_lost.shares import NEGLIGIBLE_GAIN, Deviances, Share, variance_inflation
from aliaskit.gain_lost.training_rows import Training
from aliaskit.gain_lost.trials import ByEffect, ByFrequency, ByOwnFit, Fixed, Trial
from aliaskit.measures.standard_errors import error_of_sum, is_beyond_noise

_DECISIVE = 6  # A difference in deviance that is a likelihood ratio of 20.
_USUAL_STEP = -2.5
_CROWDING = 0.4  # Shared columns call for a stronger penalty, so their search starts this far below one-hot's step.
_ROWS_FOR_EFFECT_AWARE = 12_000  # Each fold costs a fit of that encoder, so no more are scored than this needs.
_MANY_BLOCKS = 6
_LARGE_RUNS_AT_ONCE = 2
_TASK = "Measuring"


@dataclass(frozen=True, eq=False)
class _Reference:
    """What designs are set against on some folds. In `deviances`, the design is one-hot itself."""

    deviances: Deviances
    weights: Array  # Of the rows in each batch.
    step: float  # One-hot's best.
    slowed: Array  # Without the features, at the rate to which their variance can slow the rest of the model.


class _Plan(NamedTuple):
    """How to run one trial: the folds, and for each the rows as the design encodes them."""

    folds: tuple[Fold, ...]
    passes: Callable[[Fold], Passes]
    n_entries: int = 1


class Validator:
    """Scores a ridge model on held-out rows under any design of the audited `levels`.

    Unless one-hot gains beyond noise, `has_gain` is false and no design has a share to lose.
    """

    def __init__(self, training: Training) -> None:
        self.training = training
        self.levels = training.levels[0]
        self._folds = usual_folds(training)
        self._references: dict[tuple[tuple[Fold, ...], int], _Reference] = {}
        self._counted: dict[Fold, tuple[Levels, Array | None]] = {}
        self._steps: dict[Trial, float] = {}
        self._guess = self._first_guess()
        self._most = self._weakest_penalty()
        self._usual = self._reference(self._folds)
        self._guess = self._usual.step - _CROWDING
        # What a lower learning rate alone gains is no merit of the features, so they must beat the better of the two.
        usual = self._usual.deviances
        strict = replace(usual, none=min(usual.none, self._usual.slowed, key=np.sum))
        self.has_gain = strict.has_gain
        self.deviances = usual if self.has_gain else strict
        self.gain, self.gain_se = self.deviances.gain()

    @classmethod
    def of(cls, training: Training) -> "Validator":
        """Exact copies of rows count once if every row has them, or if they explain most of the gain."""
        if training.copies.n_each > 1:
            return cls(training.without_copies())
        found = cls(training)
        if found.has_gain and training.copies.has_surplus and training.hold_out.kind == "shuffled":
            without_copies = cls(training.without_copies())
            return without_copies if without_copies.gain < found.gain / 2 else found
        return found

    def describe(self) -> dict[str, Any]:
        """The settings and one-hot's gain, for a result's `parameters` and its verdict."""
        found = {"gain": self.gain, "gain_se": self.gain_se, "has_gain": self.has_gain}
        found["is_negligible"] = not self.has_gain and self._is_negligible()
        # A binary outcome's curvature is p (1 - p).
        found["has_rare_events"] = self.training.family == "binomial" and bool(self.training.curvature.max() < 0.09)
        found["score_one_hot"] = self.deviances.score(self.deviances.one_hot)
        found["score_none"] = self.deviances.score(self.deviances.none)
        found["constant_deviance"] = float(self.deviances.constant.sum() / self._usual.weights.sum())
        return self.training.description | {"model": "ridge"} | found

    def _is_negligible(self) -> bool:
        """Whether the rows show that the features gain under 1%, and not just that they are too few to show a gain.

        The tuned model proves nothing here, since it shrinks to no model at all. So this tries the prior under which
        the features would explain 1%. That must do decisively worse than no features.
        """
        if not self._usual.deviances.do_outcomes_vary:
            return False
        if self._share_of_known_levels() < NEGLIGIBLE_GAIN:
            return True
        none = self.deviances.none
        per_row = none.sum() / sum(len(fold.scored) for fold in self._folds) / len(self.training.curvature)
        if not per_row > 1e-12 * self.deviances.constant.mean():  # The covariates leave nothing to explain.
            return True
        dispersion = per_row if self.training.family == "gaussian" else 1.0
        entries_per_row = self.levels.count.sum() / self.levels.n_rows
        steps = np.full(N_LANES, step_of(NEGLIGIBLE_GAIN * per_row / dispersion / entries_per_row))
        # Scored from the first row on, shuffled rows give the likelihood ratio of the two models.
        every_row = Fold((), range(self.training.n_rows), goes_on_learning=True)
        folds = (every_row,) if self.training.hold_out.kind == "shuffled" else self._folds

        def deviances(assignment: Assignment) -> Array:
            passes = Passes(self.training, assignment)
            return np.asarray(np.sum([passes.run(fold, steps)[1][0] for fold in folds], axis=0))

        worse = deviances(self._own_columns(1)) - deviances(self._no_columns)
        return bool(worse.sum() > max(_DECISIVE * dispersion, error_of_sum(worse - worse.mean())))

    def _share_of_known_levels(self) -> float:
        """Of the entries in scored rows, the share whose level is in a training row: at most, by the rule of three."""
        fold = separate_folds(self.training)[0]
        own = self._own_columns(1).column
        is_known = np.append(self.counted(fold)[0].count > 0, False)[own]
        codes = next(fold.scored_blocks(self.training)).cells.codes
        codes = codes[codes < len(own)]
        return float((is_known[codes].sum() + 3) / max(len(codes), 1))

    def counted(self, fold: Fold) -> tuple[Levels, Array | None]:
        """The levels of a fold's training rows, as `refits.counted_in` gives them."""
        if fold not in self._counted:
            self._counted[fold] = refits.counted_in(self.training, fold.learnt_blocks(self.training))
        return self._counted[fold]

    def earlier_and_later(self) -> tuple[Levels, Levels]:
        """The audited levels, counted in the training rows and in the scored rows of the last part."""
        fold = separate_folds(self.training)[0]
        return self.counted(fold)[0], refits.counted_in(self.training, fold.scored_blocks(self.training))[0]

    def shares(self, trials: Sequence[Trial]) -> list[Share]:
        """Each design's `gain_lost`. It is NaN for one that cannot be refitted on these rows."""
        return [Share() if found is None else found.share() for found in self.deviances_of(trials)]

    def deviances_of(self, trials: Sequence[Trial]) -> list[Deviances | None]:
        found: list[Deviances | None] = []
        # Each running model holds blocks of rows and a state for each level, so few large ones run at once.
        n_at_once = len(trials) if self.training.is_in_memory else _LARGE_RUNS_AT_ONCE
        for batch in blocks(len(trials), n_at_once):
            report(_TASK, batch.start, len(trials))
            found += in_threads(lambda run: run(), list(map(self._prepared, trials[batch])))
            report(_TASK, batch.stop, len(trials))
        return found

    def best_of(self, trials: Sequence[Fixed]) -> tuple[int, Share]:
        """The best on half of the scored rows, and its loss on the others; or the first, unless they confirm it."""
        found = [each for each in self.deviances_of(trials) if each is not None]
        choosing = slice(0, None, 2)
        judging = slice(1, None, 2)
        best = int(np.argmin([each.design[choosing].sum() for each in found]))
        saved = (found[0].design - found[best].design)[judging]
        if is_beyond_noise(saved.sum(), error_of_sum(saved - saved.mean()), len(saved)):
            return best, found[best].take(judging).share()
        return 0, found[0].share()

    def quoted_scores(self, design: Trial | str) -> dict[str, float]:
        """AUC and log loss, or RMSE, of a design that has been tried, or of "none" or "one-hot"."""
        if isinstance(design, str):
            assignment = self._own_columns(1) if design == "one-hot" else self._no_columns
            plan, step = self._plan_of(assignment), self._usual.step
        else:
            found = self._plan(design)
            if found is None:
                return {}
            plan, step = found, self._steps.get(design, self._guess)
        folds = separate_folds(self.training) if plan.folds[0].goes_on_learning else plan.folds
        return scores.from_predictions(self.training, folds, plan.passes, step)

    def costs(self, assignment: Assignment, gain_lost: float) -> Array:
        """`gain_lost`, divided among the levels in proportion to the signal that each loses."""
        effects = Passes(self.training, self._own_columns(1)).effects(self._folds[0], self._usual.step)
        effects *= np.sqrt(self.training.curvature)[:, None]  # In units of a row's noise.
        by_level = signal_lost(self.levels.weight, effects[:, : len(self.levels)], assignment)
        by_level *= max(gain_lost, 0) / (by_level.sum() or 1.0)
        return np.round(by_level, 13, out=by_level)  # Rounding hides the order in which the levels came.

    @cached_property
    def _known_positions(self) -> list[Array]:
        """For each feature of `new_data`, where its levels stand among the audited ones; -1 if they are unseen."""
        found = []
        for feature in (feature for later in self.training.levels[1:] for feature in later.features):
            if feature.name not in self.levels.names:  # A list that was always empty before.
                found.append(np.full(len(feature), -1))
                continue
            at = self.levels.names.index(feature.name)
            position = self.levels.features[at].find(feature)
            found.append(np.where(position < 0, -1, position + self.levels.starts[at]))
        return found

    def _own_columns(self, n_entries: int) -> Assignment:
        """One-hot, with each level written to several columns.

        To an exact ridge that makes no difference. The online model learns a little more slowly from several columns,
        so several hashes are set against a one-hot with the same handicap.
        """
        columns = np.arange(len(self.levels) * n_entries, dtype=np.int32).reshape(-1, n_entries)
        if later := [np.where(position[:, None] < 0, -1, columns[position]) for position in self._known_positions]:
            columns = np.concatenate([columns, *later])
        return Assignment(columns, np.broadcast_to(n_entries**-0.5, columns.shape), len(self.levels) * n_entries)

    @property
    def _no_columns(self) -> Assignment:
        shape = (self.training.n_levels, 1)
        return Assignment(np.broadcast_to(np.int32(-1), shape), np.broadcast_to(np.int8(0), shape), 0)

    def _first_guess(self) -> float:
        """One block can spare a pass over all of them. It cannot settle the prior, since few of its levels repeat."""
        if len(self.training.blocks) < _MANY_BLOCKS:
            return _USUAL_STEP
        first = self.training.on([self.training.blocks[0]])
        return cross_validated([(progressive_fold(first.n_rows), Passes(first, self._own_columns(1)))], _USUAL_STEP)[0]

    def _weakest_penalty(self) -> int:
        """The highest step that a design may be tuned to on later rows: about one-hot's best on the earlier ones.

        A weaker penalty could suit the later rows by luck, and nobody who tuned on the past would have chosen it.
        """
        if self.training.hold_out.takes_turns:
            return MOST_STEP
        runs = [(progressive_fold(int(self.training.part_sizes[0])), Passes(self.training, self._own_columns(1)))]
        return math.ceil(cross_validated(runs, self._guess)[0])

    def _reference(self, folds: tuple[Fold, ...], n_entries: int = 1) -> _Reference:
        if (folds, n_entries) not in self._references:
            passes = Passes(self.training, self._own_columns(n_entries))
            step, one_hot = cross_validated([(fold, passes) for fold in folds], self._guess, self._most)
            del passes  # Two at once would set the peak of memory.
            passes = Passes(self.training, self._no_columns)
            rates = np.ones(N_LANES)
            rates[1] = min_learning_rate(self.training, step)
            none, slowed, *_ = np.sum([passes.run(fold, np.zeros(N_LANES), rates)[1] for fold in folds], axis=0)
            constant, weights = scores.of_a_constant(self.training, folds)
            has_rows = weights > 0
            n_scored = sum(len(fold.scored) for fold in folds)
            inflation = variance_inflation(self.levels, n_scored / self.training.n_rows)
            by_batch = (each[has_rows] for each in (constant, none, one_hot, one_hot))
            deviances = Deviances.of(*by_batch, inflation=inflation, n_tuned_on=n_scored)
            self._references[folds, n_entries] = _Reference(deviances, weights, step, slowed[has_rows])
        return self._references[folds, n_entries]

    def _plan_of(self, assignment: Assignment) -> _Plan:
        encoded: list[Passes] = []
        waiting = [assignment]  # Once it is encoded, its memory is given back.

        def passes(_: Fold) -> Passes:
            if not encoded:
                encoded.append(Passes(self.training, waiting.pop()))
            return encoded[0]

        return _Plan(self._folds, passes, assignment.usual_entries)

    def _plan(self, trial: Trial) -> _Plan | None:
        training = self.training
        match trial:
            case Fixed():
                return self._plan_of(Assignment.stacked(list(map(trial.assign, training.levels))))
            case ByOwnFit():
                return _Plan(self._folds, lambda fold: Passes(training, trial.assign_without(fold.part)))
            case ByFrequency():
                return _Plan(
                    separate_folds(training),
                    lambda fold: Passes(training, refits.by_frequency(training, trial, *self.counted(fold))),
                )
            case ByEffect() if refits.can_group_by_effect(training, trial.n_columns):
                folds = separate_folds(training, _ROWS_FOR_EFFECT_AWARE)
                return _Plan(folds, partial(refits.by_effect, training, trial.n_columns))
        return None

    def _prepared(self, trial: Trial) -> Callable[[], Deviances | None]:
        """The reference that several trials share is worked out here, before the threads start."""
        plan = self._plan(trial)
        if plan is None:
            return lambda: None
        reference = self._reference(plan.folds, plan.n_entries)

        def run() -> Deviances:
            runs = [(fold, plan.passes(fold)) for fold in plan.folds]
            self._steps[trial], found = cross_validated(runs, self._guess, self._most)
            return replace(reference.deviances, design=found[reference.weights > 0])

        if isinstance(trial, ByEffect) and (fitted := trial.fitted) is not None:
            # Groups that were fitted to this outcome look too good on it, so they count as no better than a refit.
            # If they do worse than that as they stand, they came from other rows or another outcome.
            as_it_stands = self._prepared(Fixed(lambda _: fitted))
            return lambda: max(filter(None, [run(), as_it_stands()]), key=Deviances.share)
        return run
