"""The scores that engineers quote for held-out predictions: AUC and log loss for classes, and RMSE for numbers."""

from collections.abc import Sequence

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.response import Response
from aliaskit.models.ridge import deviance, outcomes


def quoted_scores(response: Response, mean: Array) -> dict[str, float]:
    """`mean` has each row's predicted mean or, for several classes, its probability of each."""
    if response.family not in ("binomial", "multinomial"):
        return {"rmse": np.sqrt(np.average((response.values - mean) ** 2, weights=response.weights))}
    log_loss = float(deviance(response, mean).sum()) / 2 / _total_weight(response)
    return {"auc": _mean_auc(response, mean), "log_loss": log_loss}


def _total_weight(response: Response) -> float:
    return len(response) if response.weights is None else float(response.weights.sum())


def _mean_auc(response: Response, mean: Array) -> float:
    """Over the classes that can be scored, each against the rest."""
    chances = mean.reshape(len(response), -1).T
    return mean_of_known([_auc(outcome, chance) for outcome, chance in zip(outcomes(response), chances, strict=True)])


def _auc(outcome: Response, chance: Array) -> float:
    """The chance that an event outranks a non-event, with ties counting half; NaN if either is absent."""
    rank = np.unique(chance, return_inverse=True)[1]
    weights = 1.0 if outcome.weights is None else outcome.weights
    events = np.bincount(rank, weights * outcome.values)
    others = np.bincount(rank, weights * (1 - outcome.values))
    n_pairs = events.sum() * others.sum()
    return float((events * (np.cumsum(others) - others / 2)).sum() / n_pairs) if n_pairs else np.nan


def mean_of_known(values: Sequence[float]) -> float:
    known = [value for value in values if not np.isnan(value)]
    return float(np.mean(known)) if known else np.nan
