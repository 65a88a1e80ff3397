"""Measuring `gain_lost`: the share of one-hot's held-out gain that an assignment gives up."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.audit.meter_passes import Layout, Passes, folds_of, tuned
from aliaskit.analysis.audit.meter_reading import Reader, Training, read_training
from aliaskit.base import checks
from aliaskit.base.threads import in_threads
from aliaskit.base.types import Array, Column
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.io.frames import Table

_NOISE = 3.0


class Loss(NamedTuple):
    gain_lost: float
    se: float


@dataclass(frozen=True, eq=False)
class Costs:
    by_feature: Array
    by_level: Array


def _error(parts: Array) -> float:
    return float(np.std(parts, ddof=1) * np.sqrt(parts.size))


class Meter:
    def __init__(self, training: Training, levels: Levels) -> None:
        self.training = training
        self.levels = levels
        self._folds = folds_of(training.n_rows, len(training.shelf))
        n = len(levels)
        self._one_hot_assignment = Assignment.single(np.arange(n, dtype=np.int32), None, n)
        self._none = (
            self._passes(Assignment.single(np.full(n, -1, np.int32), None, 0))
            .deviances(self._folds, [0])[0]
            .sum(axis=0)
        )
        self._step, found = tuned(partial(self._passes(self._one_hot_assignment).deviances, self._folds), -3)
        self._one_hot = found.sum(axis=0)
        self._gains = self._none - self._one_hot
        self.gain = float(self._gains.sum() / self._none.sum())
        self.gain_se = _error(self._gains - self.gain * self._none) / self._none.sum()
        self.has_gain = bool(self.gain > _NOISE * self.gain_se)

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
        rng = np.random.default_rng(checks.whole_number("random_state", random_state, 0, 2**63))
        given = {"y": y, "weights": weights, "offset": offset, "counts": counts}
        reader = Reader(table, encoding, levels, given, covariates, family, event)
        return cls(read_training(reader, rng), levels)

    def describe(self) -> dict[str, Any]:
        return dict(self.training.description)

    def _passes(self, assignment: Assignment) -> Passes:
        return Passes(self.training, Layout.of(assignment, len(self.training.term_spread)))

    def _deviances(self, assignment: Assignment) -> Array:
        if assignment.uses_outcome:
            return np.full(len(self._none), np.nan)
        return tuned(partial(self._passes(assignment).deviances, self._folds), round(self._step))[1].sum(axis=0)

    def _loss(self, deviances: Array, batches: slice = slice(None)) -> Loss:
        if not self.has_gain:
            return Loss(np.nan, np.nan)
        lost = (deviances - self._one_hot)[batches]
        gains = self._gains[batches]
        share = float(lost.sum() / gains.sum())
        return Loss(share, _error(lost - share * gains) / float(gains.sum()))

    def losses(self, assignments: Sequence[Assignment]) -> list[Loss]:
        return list(map(self._loss, in_threads(self._deviances, assignments, "Measuring")))

    def best_of(self, assignments: Sequence[Assignment]) -> tuple[int, Loss]:
        found = np.array(in_threads(self._deviances, assignments, "Measuring"))
        best = int(found[:, ::2].sum(axis=1).argmin())
        better = (found[0] - found[best])[1::2]
        if better.sum() > 2 * _error(better):
            return best, self._loss(found[best], slice(1, None, 2))
        return 0, self._loss(found[0])

    @cached_property
    def effects(self) -> Array:
        passes = self._passes(self._one_hot_assignment)
        learner = passes.learner(self._folds[0], self._step)
        passes.run([learner])
        return np.array([state[: len(self.levels), 0] for state in learner.states])

    def costs(self, assignment: Assignment) -> Costs:
        weight = self.levels.weight
        column = np.unique(assignment.column, return_inverse=True)[1]
        cost = np.zeros(len(weight))
        for effect in self.effects:
            shared = np.bincount(column, weight * assignment.sign * effect) / np.bincount(column, weight)
            cost += weight * (effect - assignment.sign * shared[column]) ** 2
        cost *= max(self.losses([assignment])[0].gain_lost, 0) / max(cost.sum(), 1e-300)
        return Costs(self.levels.by_feature(cost), cost)

    def effect_aware(self, n_columns: int) -> Loss | None:
        return None
