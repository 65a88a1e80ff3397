"""Give an audit's losses in the units that users know: R² and RMSE, or log loss and AUC.

A design's score follows from its `gain_lost`: it lies that share of the way from one-hot's score to the score without
features. So the table always agrees with the verdict, even for an encoder that had to be scored on other folds.
"""

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from aliaskit.gain_lost.losses import Losses
from aliaskit.gain_lost.trials import Trial


def _score_at(outcome: Mapping[str, Any], gain_lost: float) -> float:
    return float(outcome["score_one_hot"] - gain_lost * (outcome["score_one_hot"] - outcome["score_none"]))


def _from_deviance(outcome: Mapping[str, Any], score: float) -> dict[str, float]:
    """The scores that follow from the share of deviance explained, and so need no predictions."""
    deviance = (1 - score) * outcome["constant_deviance"]
    match outcome["family"]:
        case "gaussian":
            return {"test_score": score, "rmse": math.sqrt(max(deviance, 0))}
        case "binomial":
            return {"test_score": score, "log_loss": deviance / 2}
    return {"test_score": score}


def for_headline(outcome: Mapping[str, Any], gain_lost: float) -> dict[str, Any] | None:
    """One score's name, and its value under one-hot and under the design. An audit stored by 0.2 has none."""
    if "score_one_hot" not in outcome:
        return None
    one_hot, design = (_from_deviance(outcome, _score_at(outcome, share)) for share in (0, gain_lost))
    return headline_scores(outcome["family"], one_hot, design)


def headline_scores(family: str, one_hot: Any, design: Any) -> dict[str, Any]:
    """From two rows of scores, the one that a headline quotes for this family."""
    column = "log_loss" if family == "binomial" else "test_score"
    name = {"binomial": "log loss", "gaussian": "R²"}.get(family, "the deviance explained")
    return {"name": name, "one-hot": float(one_hot[column]), "design": float(design[column])}


def score_table(losses: Losses, keys: Mapping[str, str]) -> pd.DataFrame:
    """A row for no features, one for one-hot, and one for each label of `keys`, which gives its name in `losses`."""
    validator = losses.validator
    assert validator is not None
    outcome = losses.outcome

    def score(key: str) -> float:
        if key in ("none", "one-hot"):
            return _score_at(outcome, key == "none")
        if losses.is_measured:
            return _score_at(outcome, losses.known[key].gain_lost)
        (found,) = validator.deviances_of([losses.trials[key]])
        if found is None:
            return math.nan
        return _score_at(outcome, 0) + found.score(found.design) - found.score(found.one_hot)

    def row(key: str) -> dict[str, float]:
        found = _from_deviance(outcome, score(key))
        design: Trial | str = losses.trials.get(key, key)
        return found if "rmse" in found else validator.quoted_scores(design) | found

    keys = {"none": "none", "one-hot": "one-hot", **keys}
    rows = {key: row(key) for key in dict.fromkeys(keys.values())}
    found = pd.DataFrame([rows[key] for key in keys.values()], pd.Index(list(keys), name="encoder"))
    return found[[name for name in ("test_score", "log_loss", "auc", "rmse") if name in found]]
