"""Measure a design with the user's own model, trained by its own tool.

The ridge searches widths and remedies, because it is fast. The user's model is trained only four times on each
training set: on the covariates alone, with no collisions, as it is, and with the first remedy. A tool plugs in as a
`UserModel`. It is given a `Task` and a design, and returns the held-out loss as sums over batches of rows, so a
cluster never has to hand over its rows.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.compare.fold import Fold, Study
from aliaskit.analysis.compare.scoring import quoted_scores
from aliaskit.base.types import Array, Frame
from aliaskit.io.frames import Table
from aliaskit.io.sample import Sample, read_sample
from aliaskit.models.folds import Nesting, Split
from aliaskit.models.ridge import deviance, null_mean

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
    """

    deviance: Array
    null_deviance: Array
    scores: Mapping[str, float]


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
        time, groups, new_data and random_state.
    splits : function
        Gives the training rows and the held-out rows of each split, as positions in `sample`.
    """

    data: Frame
    encoding: Encoding
    roles: Mapping[str, Any]
    splits: Callable[[Sample], Sequence[Split]]

    @cached_property
    def sample(self) -> Sample:
        """The features, the response and the covariates of the complete rows."""
        given = {name: self.roles.get(name) for name in ("y", "covariates", "family", "weights", "offset", "event")}
        return read_sample(self.data, self.encoding.plan.inputs, purpose="Training your model", **given)

    @cached_property
    def folds(self) -> list[Fold]:
        rows = self.encoding.code(Table(self.sample.features))
        study = Study(rows, self.sample.response, self.sample.covariates, Nesting(None, 0))
        return [study.fold(train, test) for train, test in self.splits(self.sample)]

    def held_out_losses(self, predict: Callable[[Fold], Array]) -> BatchLosses:
        """`predict` trains on `fold.train.rows`, and gives the mean or the probabilities for `fold.test.rows`."""
        mean = np.concatenate([predict(fold) for fold in self.folds])
        response = self.sample.response.take(np.concatenate([fold.test.rows for fold in self.folds]))
        null = deviance(response, null_mean(response))
        return BatchLosses(deviance(response, mean), null, quoted_scores(response, mean))


class UserModel(Protocol):
    """A model that its own tool trains."""

    @property
    def name(self) -> str:
        """What the verdict calls it, after "Measured with": "your LogisticRegression", or "Vowpal Wabbit"."""

    def losses(self, task: Task, trial: Trial) -> BatchLosses | None:
        """None if the tool cannot be given this remedy."""
