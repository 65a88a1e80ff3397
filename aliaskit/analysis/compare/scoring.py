"""Turn each encoder's held-out predictions into its row of `compare`'s table.

A score is the share of held-out deviance that is explained, which for a number is R². All encoders are scored on the
same rows, so the standard error of a difference comes from the differences row by row, as in a paired test.
docs/methods/compare.md has the formulas.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from aliaskit.analysis.compare.fold import Fold
from aliaskit.analysis.compare.models import Prediction
from aliaskit.base.types import Array
from aliaskit.data.response import Response
from aliaskit.measures.standard_errors import error_of_sum, is_beyond_noise
from aliaskit.models.ridge import deviance, null_mean
from aliaskit.models.scores import mean_of_known, quoted_scores

_LEAST_ROWS = 10  # A smaller fold has no variance of its own to explain.


@dataclass(frozen=True)
class FoldScore:
    """What is kept of one encoder's fit on one fold."""

    train_deviance: float
    test_deviance: float
    test_shares: Array  # Each held-out row's share of that. Only errors read these, so single precision is enough.
    quoted: dict[str, float]  # The scores that engineers quote.
    width: int
    penalty: float

    @classmethod
    def of(cls, prediction: Prediction, fold: Fold) -> "FoldScore":
        test = fold.test.response
        by_row = deviance(test, prediction.test_mean)
        test_deviance = float(by_row.sum())
        shares = (by_row / (test_deviance or 1)).astype(np.float32)
        quoted = quoted_scores(test, prediction.test_mean)
        train_deviance = float(deviance(fold.train.response, prediction.train_mean).sum())
        return cls(train_deviance, test_deviance, shares, quoted, prediction.width, prediction.penalty)

    def by_row(self, factor: float) -> Array:
        """Each held-out row's deviance, times `factor`."""
        found = self.test_shares.astype(float)
        found *= factor * self.test_deviance / (found.sum() or 1)
        return found


@dataclass(frozen=True)
class NullDeviance:
    """A fold's deviance under an intercept and the offset alone, fitted to each side's own rows."""

    rows: Array
    train_deviance: float
    test_deviance: Array | None  # None if the held-out rows are too few or too alike.

    @classmethod
    def of(cls, fold: Fold) -> "NullDeviance":
        train = fold.train.response
        test = fold.test.response
        has_variance = len(test) >= _LEAST_ROWS and np.ptp(test.values) > 0
        test_deviance = deviance(test, null_mean(test)) if has_variance else None
        return cls(fold.test.rows, float(deviance(train, null_mean(train)).sum()), test_deviance)


@dataclass(frozen=True)
class Scorer:
    """Scores are means over folds of the share of deviance explained, so each is a sum over held-out rows."""

    starts: Array  # Where each fold begins among the held-out rows.
    scale: Array  # For each fold, what its deviances are multiplied by.
    null: Array  # Each held-out row's scaled deviance under the baseline. They add up to 1.
    cluster: Array | None  # Rows of one group, or repeats of one row, are not independent.

    @classmethod
    def of(cls, baselines: Sequence[NullDeviance], response: Response, groups: Array | None) -> "Scorer":
        nulls = [baseline.test_deviance for baseline in baselines if baseline.test_deviance is not None]
        if len(nulls) == len(baselines):
            scale = np.array([1 / (len(nulls) * null.sum()) for null in nulls])
        else:  # The folds are pooled.
            whole = deviance(response, null_mean(response))
            nulls = [whole[baseline.rows] for baseline in baselines]
            scale = np.full(len(nulls), 1 / sum(null.sum() for null in nulls))
        rows = np.concatenate([baseline.rows for baseline in baselines])
        starts = np.cumsum([0, *map(len, nulls[:-1])])
        return cls(starts, scale, np.concatenate(list(map(np.multiply, nulls, scale))), _clusters(rows, groups))

    def losses(self, scores: Sequence[FoldScore]) -> Array:
        """Each held-out row's part of one minus the score."""
        return np.concatenate(list(map(FoldScore.by_row, scores, self.scale)))

    def error(self, parts: Array) -> float:
        """The standard error of a sum over held-out rows: the larger of that between clusters and between folds."""
        total = parts.sum()
        by_fold = np.add.reduceat(parts, self.starts) - total * np.add.reduceat(self.null, self.starts)
        by_cluster = parts - total / len(parts)
        if self.cluster is not None:
            by_cluster = np.bincount(self.cluster, by_cluster)[np.bincount(self.cluster) > 0]
        return max(error_of_sum(by_cluster), error_of_sum(by_fold))


def _clusters(rows: Array, groups: Array | None) -> Array | None:
    if groups is not None:
        return np.asarray(groups[rows])
    return rows if np.bincount(rows).max() > 1 else None


def gains_beyond_noise(gain: float, error: float, n_rows: float) -> bool:
    """A gain of under one row's deviance can be the same in every row, and so have no error, by rounding alone."""
    return gain > 1 / n_rows and is_beyond_noise(gain, error, n_rows)


def score_table(
    labels: Sequence[tuple[str, int | None]],
    scores: Sequence[Sequence[FoldScore]],
    baselines: Sequence[NullDeviance],
    scorer: Scorer,
) -> pd.DataFrame:
    """A row for each name and budget of `labels`. The first has no features, and the second is the reference."""
    none = scorer.losses(scores[0])
    full_gain = none - scorer.losses(scores[1])
    has_gain = gains_beyond_noise(full_gain.sum(), scorer.error(full_gain), len(full_gain))
    null_train = np.array([baseline.train_deviance for baseline in baselines])
    rows = []
    for (_, budget), folds in zip(labels, scores, strict=True):
        loss = scorer.losses(folds)
        gain = none - loss
        difference = gain - full_gain
        retained = retained_se = np.nan
        if has_gain:
            retained = gain.sum() / full_gain.sum()
            retained_se = scorer.error(gain - retained * full_gain) / full_gain.sum()
        width = max(fold.width for fold in folds)
        row = {
            "n_columns": budget or width,
            "columns_used": width,
            "train_score": np.mean(1 - np.array([fold.train_deviance for fold in folds]) / null_train),
            "test_score": 1 - loss.sum(),
            "test_score_se": scorer.error(loss - loss.sum() * scorer.null),
            "retained": retained,
            "retained_se": retained_se,
            "difference": difference.sum(),
            "difference_se": scorer.error(difference),
            "gain": gain.sum(),
            "gain_se": scorer.error(gain),
            "penalty": np.median([fold.penalty for fold in folds]),
        }
        rows.append(row | {name: mean_of_known([fold.quoted[name] for fold in folds]) for name in folds[0].quoted})
    return pd.DataFrame(rows, index=pd.Index([name for name, _ in labels], name="encoder"))
