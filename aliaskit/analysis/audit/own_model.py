"""Make the user's own model the judge of an audit: train it, and let it confirm the first remedy.

Three fits give the headline: on the covariates alone, with no collisions, and with the design as it is. The ridge, or
on a cluster the forecast, still searches the remedies. The best of those gets the fourth fit, and is put first only if
the model gains from it too. If not, the next two may get a fit each.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from aliaskit.analysis.advice import ranking
from aliaskit.analysis.audit.scores import headline_scores
from aliaskit.analysis.records import Remedy, Standing
from aliaskit.base.progress import report
from aliaskit.base.types import Array
from aliaskit.data.levels import Levels
from aliaskit.gain_lost.shares import NEGLIGIBLE_GAIN, Deviances, Share, variance_inflation

if TYPE_CHECKING:  # Training needs scikit-learn, which an audit without a model never loads.
    from aliaskit.analysis.compare.user_models import BatchLosses, Task, Trial, UserModel

_TASK = "Training your model"
_MOST_REMEDIES_TRAINED = 3


@dataclass(frozen=True)
class OwnModel:
    """What the user's model showed. A stored audit has the first three attributes, and cannot train it again.

    Attributes
    ----------
    outcome : dict
        The model's name, the outcome, the held-out rows and one-hot's gain, under the names that the ridge gives them.
    share : Share
        The audited design's `gain_lost`.
    scores : dict
        The rows of `Audit.scores`.
    """

    outcome: Mapping[str, Any]
    share: Share
    scores: dict[str, dict[str, float]]
    _trainer: "tuple[UserModel, Task, Deviances, Array] | None" = field(default=None, repr=False)

    @classmethod
    def trained(cls, model: "UserModel", task: "Task", levels: Levels) -> "OwnModel":
        trials: dict[str, Trial] = {"none": "none", "one-hot": "one-hot", "encoder": task.encoding}
        losses = {}
        for at, (label, trial) in enumerate(trials.items()):
            report(_TASK, at, len(trials))
            found = model.losses(task, trial)
            assert found is not None  # Only a remedy can be beyond a tool.
            losses[label] = found
        report(_TASK, len(trials), len(trials))
        by_batch = np.array([losses["none"].null_deviance, *(found.deviance for found in losses.values())])
        has_rows = np.flatnonzero(by_batch.any(axis=0))
        inflation = variance_inflation(levels, losses["none"].share_scored)
        deviances = Deviances.of(*by_batch[:, has_rows], inflation=inflation)
        gain, error = deviances.gain()
        outcome = {"model": model.name, "gain": gain, "gain_se": error, "has_gain": deviances.has_gain}
        outcome |= model.describe(task)
        outcome["is_negligible"] = not deviances.has_gain and gain + 2 * error < NEGLIGIBLE_GAIN
        outcome["score"] = "R²" if outcome["family"] == "gaussian" else "deviance explained"
        scores = {label: _scores(found, deviances) for label, found in losses.items()}
        return cls(outcome, deviances.share(), scores, (model, task, deviances, has_rows))

    @property
    def has_gain(self) -> bool:
        return bool(self.outcome["has_gain"])

    def for_headline(self) -> dict[str, Any]:
        return headline_scores(self.outcome["family"], self.scores["one-hot"], self.scores["encoder"])

    def score_table(self, first: Remedy) -> pd.DataFrame:
        label = {"keep": "encoder", "one-hot": "one-hot"}.get(first.kind, "remedy")
        rows = {name: self.scores[name] for name in ("none", "one-hot", "encoder")}
        table = pd.DataFrame.from_dict(rows | {"first remedy": self.scores.get(label, {})}, orient="index")
        columns = [name for name in ("test_score", "log_loss", "auc", "rmse") if name in table]
        return table[columns].rename_axis("encoder")

    def checked(self, standing: Standing) -> Standing:
        """The standing, in which only a remedy that this model confirms can rank first.

        Remedies are tried from the best down, until the model gains from one. One-hot has been trained already.
        """
        found = []
        n_fits_left = _MOST_REMEDIES_TRAINED
        is_settled = False
        for remedy in ranking.ranked(standing):
            if remedy.kind == "keep":
                continue
            if remedy.kind == "one-hot":
                is_confirmed = not is_settled and standing.tool is None
            elif not is_settled and n_fits_left and (share := self._share_with(remedy)) is not None:
                n_fits_left -= 1
                remedy = replace(remedy.with_share(share), is_measured=True)
                is_confirmed = ranking.is_useful(remedy, standing)
                remedy = replace(remedy, is_refuted=not is_confirmed)
            else:
                is_confirmed = False
            is_settled |= is_confirmed
            found.append(replace(remedy, is_unconfirmed=not is_confirmed))
        return replace(standing, remedies=tuple(found))

    def _share_with(self, remedy: Remedy) -> Share | None:
        """None if the tool cannot be given this remedy."""
        assert self._trainer is not None
        model, task, audited, has_rows = self._trainer
        report(_TASK, 0, 1)
        losses = model.losses(task, remedy.variant.as_encoding())
        report(_TASK, 1, 1)
        if losses is None:
            return None
        deviances = replace(audited, design=losses.deviance[has_rows])
        self.scores["remedy"] = _scores(losses, deviances)
        return deviances.share()

    def state(self) -> dict[str, Any]:
        """Plain data, from which `from_state` makes the same figures."""
        return {"outcome": dict(self.outcome), "share": tuple(self.share), "scores": self.scores}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "OwnModel":
        return cls(state["outcome"], Share(*state["share"]), state["scores"])


def _scores(losses: "BatchLosses", deviances: Deviances) -> dict[str, float]:
    return {"test_score": deviances.score(losses.deviance), **losses.scores}
