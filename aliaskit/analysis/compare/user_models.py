"""Measure a design with the user's own model, trained by its own tool.

The ridge searches widths and remedies, because it is fast. The user's model is trained only four times on each
training set: on the covariates alone, with no collisions, as it is, and with the first remedy. A tool plugs in as a
`UserModel`. It is given a `Task` and a design, and returns the held-out loss as sums over batches of rows, so a
cluster never has to hand over its rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import ModelInput, branches_of
from aliaskit.adapters.reading import columns_only_for_fit
from aliaskit.analysis.compare.fold import Fold, Study
from aliaskit.base.types import Array, Frame
from aliaskit.io.frames import Table
from aliaskit.io.roles import Roles
from aliaskit.io.sample import Sample
from aliaskit.models.folds import Nesting, group_codes
from aliaskit.models.holdout import N_BATCHES, N_FOLDS, HoldOut, OnNewData, read_hold_out
from aliaskit.models.ridge import deviance, null_mean
from aliaskit.models.scores import quoted_scores

_PURPOSE = "Training your model"
_ROW_ROLES = ("y", "weights", "offset", "time", "groups")
_ENOUGH_SCORED = 20_000  # With fewer held-out rows than this, another fifth of the rows takes a turn.

# "none" leaves out the categorical features. "one-hot" gives each level of the training rows a column of its own.
# An Encoding is the audited design or a remedy. Its `hasher` has the widths, and is None if it is not one hash.
Trial: TypeAlias = Literal["none", "one-hot"] | Encoding


@dataclass(frozen=True)
class BatchLosses:
    """A model's loss on the held-out rows. The batches are independent, and are the same for every trial.

    Attributes
    ----------
    deviance : array
        For each batch, the sum of its rows' weighted deviances: squared errors, or twice the log losses.
    null_deviance : array
        The same for a constant prediction.
    scores : dict
        The figures that engineers quote: `log_loss` and `auc`, or `rmse`.
    share_scored : float
        The share of all rows that were held out, in one split or in several.
    """

    deviance: Array
    null_deviance: Array
    scores: Mapping[str, float]
    share_scored: float = 1 / N_FOLDS


@dataclass(frozen=True)
class Task:
    """What is to be predicted, and which rows are held out.

    A tool that trains where the rows are reads only the attributes. A tool that trains in memory uses `sample` and
    `held_out_losses`, which collect the rows.

    Attributes
    ----------
    data : frame
        The rows as they reach the encoders.
    encoding : Encoding
        The audited design.
    roles : dict
        These arguments of `audit`, each None if it was not given: y, covariates, family, event, weights, offset,
        time, groups, new_data and random_state. `new_data` is given only if it is what is scored.
    layout : ModelInput or None
        How a scikit-learn object puts its model's input together.
    """

    data: Frame
    encoding: Encoding
    roles: Mapping[str, Any]
    layout: ModelInput | None = None

    @cached_property
    def _rows(self) -> tuple[Roles, HoldOut, Array]:
        """The rows in memory, with those of `new_data` after them; the hold-out; and each row's place in that."""
        inputs = list(self.encoding.plan.inputs)
        given = {name: self.roles.get(name) for name in _ROW_ROLES}
        roles = Roles.resolve(Table(self.data, rename=inputs), inputs, self.roles.get("covariates"), **given)
        extra = [name for branch in branches_of(self.encoding) for name in columns_only_for_fit(branch.encoder)]
        names = list(dict.fromkeys([*inputs, *roles.named.values(), *roles.covariates, *extra]))
        roles = replace(roles, table=roles.table.with_rows(names, _PURPOSE))
        if self.roles.get("new_data") is None:
            hold_out = read_hold_out(roles, self._generator())
            return roles, hold_out, hold_out.places(roles)
        table = Table(self.roles["new_data"], "new_data", rename=inputs)
        present = [name for name in dict.fromkeys([*names, roles.outcome_name]) if name in table.names]
        later = table.with_rows(present, _PURPOSE).to_pandas(present)
        # Later rows that come without weights count equally.
        if "weights" in roles.named and roles.named["weights"] not in later:
            later[roles.named["weights"]] = 1.0
        arrays = {name: np.append(values, np.ones(len(later))) for name, values in roles.arrays.items()}
        if "y" in arrays:
            arrays["y"] = pd.concat([roles.arrays["y"], later[roles.outcome_name]])
        frame = pd.concat([roles.table.to_pandas(names), later], ignore_index=True)
        both = replace(roles, table=Table(frame), arrays=arrays)
        is_later = np.arange(both.table.n_rows) >= roles.table.n_rows
        return both, OnNewData(is_later.mean()), np.where(both.whole().is_complete(), is_later, np.nan)

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng(self.roles.get("random_state") or 0)

    @cached_property
    def sample(self) -> Sample:
        """The features, the response and the covariates of the complete rows."""
        return Sample.of(self._rows[0], self.roles.get("family"), self.roles.get("event"))

    def columns(self, names: Sequence[str]) -> pd.DataFrame:
        """Any columns of the table, for the rows of `sample`."""
        return self._rows[0].table.to_pandas(names)[self.sample.is_kept].reset_index(drop=True)

    @cached_property
    def folds(self) -> list[Fold]:
        """As many as it takes to score enough rows. Later rows and another table give only one."""
        _, hold_out, place = self._rows
        sample = self.sample
        rows = self.encoding.code(Table(sample.features))
        groups = group_codes(sample.groups, len(sample.response))
        study = Study(rows, sample.response, sample.covariates, Nesting(groups, 0))
        splits = hold_out.splits(place[sample.is_kept], self._generator())
        n_scored = np.cumsum([len(test) for _, test in splits])
        return [study.fold(*split) for split in splits[: np.searchsorted(n_scored, _ENOUGH_SCORED) + 1]]

    def held_out_losses(self, predict: Callable[[Fold], Array]) -> BatchLosses:
        """`predict` trains on `fold.train.rows`, and gives the mean or the probabilities for `fold.test.rows`."""
        _, hold_out, place = self._rows
        mean = np.concatenate([predict(fold) for fold in self.folds])
        scored = np.concatenate([fold.test.rows for fold in self.folds])
        response = self.sample.response.take(scored)
        order = self._generator().permutation(len(scored))
        batch = hold_out.batch(place[self.sample.is_kept][scored[order]])

        def by_batch(predicted: Array) -> Array:
            return np.bincount(batch, deviance(response, predicted)[order], N_BATCHES)

        return BatchLosses(
            by_batch(mean),
            by_batch(null_mean(response)),
            quoted_scores(response, mean),
            len(scored) / len(self.sample.response),
        )


class UserModel(Protocol):
    """A model that its own tool trains."""

    @property
    def name(self) -> str:
        """What the verdict calls it, after "Measured with": "your LogisticRegression", or "Vowpal Wabbit"."""

    def describe(self, task: Task) -> dict[str, Any]:
        """The `family` by which it is scored. A tool on a cluster adds `y`, `event` and the hold-out's description."""

    def losses(self, task: Task, trial: Trial) -> BatchLosses | None:
        """None if the tool cannot be given this remedy."""
