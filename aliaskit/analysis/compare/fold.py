"""Prepare one fold's training rows and held-out rows once, for every encoder and the model to share.

A fold holds each side's level codes, outcome and covariates. It also makes the inner folds that tune the penalty and
cross-fit encoders, and these respect groups and time as the outer folds do.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import norm

from aliaskit.base.types import Array, Sparse
from aliaskit.data.response import Response
from aliaskit.data.rows import Rows
from aliaskit.io.covariates import Covariate, Terms
from aliaskit.linalg.model_matrix import Basis, reciprocal
from aliaskit.linalg.solver import factorise
from aliaskit.models.contrasts import is_zero
from aliaskit.models.folds import LazySplit, Nesting, Split
from aliaskit.models.glm import count_events
from aliaskit.models.holdout import N_FOLDS
from aliaskit.models.ridge import Problem

_CROSS_FITTING_FOLDS = 5
_TUNING_FOLDS = 3
_ENOUGH_HELD_OUT = 8_000  # With this many held-out rows, more folds would choose the same penalty.
# The best penalty is about the ratio of the noise to the effects' variance, which more rows do not change.
_ENOUGH_ROWS = 300_000
_ENOUGH_ROWS_PER_LEVEL = 2


@dataclass(frozen=True)
class Coded:
    """A design's features in the two sides of a fold. Both are over all levels, so some counts are 0."""

    train: Rows
    test: Rows
    train_matrix: Sparse
    test_matrix: Sparse

    @classmethod
    def of(cls, rows: Rows, train: Array, test: Array) -> "Coded":
        trained = rows.take(train)
        tested = rows.take(test)
        return cls(trained, tested, trained.matrix(), tested.matrix())

    def only(self, names: Sequence[str]) -> "Coded":
        """Some of the features."""
        kept = [at for at, name in enumerate(self.train.levels.names) if name in names]
        if len(kept) == len(self.train.cells):
            return self
        trained, tested = self.train.only(kept), self.test.only(kept)
        return Coded(trained, tested, trained.matrix(), tested.matrix())


@dataclass(frozen=True)
class Encoded:
    """What an encoder writes for the two sides of a fold. `width` counts columns that were left out as empty."""

    train: Sparse
    test: Sparse
    width: int


@dataclass(frozen=True)
class Side:
    rows: Array  # Positions in the sample.
    terms: Terms
    baseline: Problem  # The intercept and the covariates.

    @property
    def response(self) -> Response:
        return self.baseline.response


@dataclass(frozen=True)
class Fold:
    train: Side
    test: Side
    basis: Basis
    nesting: Nesting
    coded: Coded | None  # Of the design that the built-in rows share.

    @cached_property
    def is_estimable(self) -> Array:
        """For each term of the covariates, whether the others leave it a coefficient.

        An encoder's columns are penalised, and so take none away.
        """
        model = self.train.baseline.model
        terms = self.train.terms
        found = self.basis.has_term(terms)
        if model.n_free:
            contrasts = self.basis.contrasts(model, terms)
            probes = factorise(model, np.ones(len(model.x))).probes
            found &= is_zero(contrasts @ probes * reciprocal(norm(contrasts, axis=1))[:, None])
        return found

    def cross_fitting_splits(self) -> list[LazySplit]:
        """For encoders that learn from the outcome; none if nothing can be learnt without leaking."""
        if np.ptp(self.train.response.values) == 0:
            return []
        nesting = replace(self.nesting, time=None) if self.nesting.is_one_cut else self.nesting
        return nesting.splits(self.train.rows, _CROSS_FITTING_FOLDS)

    @cached_property
    def tuning_splits(self) -> list[Split]:
        """Positions among the training rows: as few folds, of as few rows, as choose the penalty well."""
        used = self._rows_to_tune_on()
        splits: list[Split] = []
        latest_first = self.nesting.splits(self.train.rows[used], _TUNING_FOLDS)[::-1]
        if self.nesting.is_one_cut:  # The last two fifths. Earlier ones have too few rows before them to be a guide.
            latest_first = self.nesting.splits(self.train.rows[used], N_FOLDS - 1)[::-1][:2]
        for make in latest_first:
            inner, held_out = make()
            splits.insert(0, (used[inner], used[held_out]))
            if sum(self._evidence(rows) for _, rows in splits) >= _ENOUGH_HELD_OUT:
                break
        return splits

    @cached_property
    def _tuning_baselines(self) -> list[tuple[Problem, Problem]]:
        return [(self.train.baseline.take(inner), self.train.baseline.take(held)) for inner, held in self.tuning_splits]

    def tuning_problems(self, encoded: Sparse) -> list[tuple[Problem, Problem]]:
        """Both sides of each of `tuning_splits`, with the columns that an encoder wrote for the training rows."""
        pairs = zip(self._tuning_baselines, self.tuning_splits, strict=True)
        return [
            (train.with_columns(encoded[inner]), test.with_columns(encoded[held]))
            for (train, test), (inner, held) in pairs
        ]

    def _evidence(self, rows: Array) -> int:
        """The rows' number, unless they hold so few events that those are what counts."""
        response = self.train.response
        if response.family not in ("binomial", "poisson"):
            return len(rows)
        return min(len(rows), 20 * count_events(response.take(rows)))

    def _rows_to_tune_on(self) -> Array:
        every = np.arange(len(self.train.rows))
        if self.coded is None or len(every) <= _ENOUGH_ROWS:
            return every
        rarity = len(every) / max(self._evidence(every), 1)
        n_levels = max(map(len, self.coded.train.levels.features))
        n_wanted = int(max(_ENOUGH_ROWS * rarity, _ENOUGH_ROWS_PER_LEVEL * n_levels))
        if n_wanted >= len(every):
            return every
        if self.nesting.in_time_order:
            return every[-n_wanted:]
        return np.sort(np.random.default_rng(self.nesting.seed).choice(len(every), n_wanted, replace=False))

    def blank(self, width: int = 0) -> Encoded:
        train, test = (sparse.csr_array((len(side.rows), width)) for side in (self.train, self.test))
        return Encoded(train, test, width)


@dataclass(frozen=True)
class Study:
    """All that folds are made from. Coding the rows once learns nothing from held-out ones."""

    rows: Rows | None  # None where only the user's own transformers are compared.
    response: Response
    covariates: Sequence[Covariate]
    nesting: Nesting

    def fold(self, train: Array, test: Array) -> Fold:
        train = self.nesting.in_order(train)
        terms = Terms.of(self.covariates, len(self.response), train)
        train_terms = terms.take(train)
        basis = Basis.of(train_terms.dense)

        def side(rows: Array, its_terms: Terms) -> Side:
            model = basis.model(sparse.csr_array((len(rows), 0)), its_terms)
            return Side(rows, its_terms, Problem(model, self.response.take(rows)))

        coded = None if self.rows is None else Coded.of(self.rows, train, test)
        return Fold(side(train, train_terms), side(test, terms.take(test)), basis, self.nesting, coded)
