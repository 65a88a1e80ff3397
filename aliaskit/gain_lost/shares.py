"""Turn held-out deviances into `gain_lost` and its 95% interval, whichever model they came from.

With N, O and D the deviances without the features, with one-hot and with the design,

    gain_lost = (D - O) / (N - O)

Each is a sum over independent batches of rows, and the spread between batches gives the uncertainty. The interval is
Fieller's for a ratio. Unlike one that adds and subtracts a standard error, it holds when the denominator is noisy.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.levels import Levels
from aliaskit.measures.standard_errors import error_of_sum, is_beyond_noise

NEGLIGIBLE_GAIN = 0.01  # As a share of the deviance that the covariates leave.
_LEAST_GAIN = 1e-9  # Below this it is rounding, as when a covariate is the outcome in other units.
_FEW_ROWS_PER_LEVEL = 3


class Share(NamedTuple):
    """A share of one-hot's gain, with its standard error and 95% interval. It is negative where one-hot does worse.

    A forecast has no error or interval, and a share that is not known is NaN.
    """

    gain_lost: float = math.nan
    se: float = math.nan
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def around(cls, gain_lost: float, se: float) -> "Share":
        """With the normal interval, where only a standard error is known."""
        return cls(gain_lost, se, gain_lost - 1.96 * se, gain_lost + 1.96 * se)


def variance_inflation(levels: Levels, share_scored: float) -> float:
    """By how much the spread between scored rows understates the variance, because training rows vary too.

    A row whose level has few others moves their predictions as much as it moves its own score. If every row both trains
    and scores, that doubles the variance. With many rows a level, it adds nothing. This correction is our own: without
    it, intervals in `simulations.intervals` hold as rarely as 79% of the time.
    """
    share_rare = np.minimum(levels.count, _FEW_ROWS_PER_LEVEL).sum() / levels.count.sum()
    return float(1 + share_scored * share_rare)


@dataclass(frozen=True, eq=False)
class Deviances:
    """Each batch's deviance on held-out rows under four models. Every batch must have rows."""

    constant: Array  # An intercept and the offset, fitted to the held-out rows. Scores are shares of this.
    none: Array  # The covariates alone.
    one_hot: Array
    design: Array
    inflation: float = 1.0  # Multiplies the variance of a share. See `variance_inflation`.
    n_tuned_on: float = math.inf  # The scored rows, if the design's penalty was chosen on them.
    do_outcomes_vary: bool = True

    @classmethod
    def of(
        cls,
        constant: Array,
        none: Array,
        one_hot: Array,
        design: Array,
        *,
        inflation: float = 1.0,
        n_tuned_on: float = math.inf,
    ) -> "Deviances":
        """Where the held-out outcomes are all equal, there is nothing to explain, and all four are taken as `none`."""
        if not constant.sum() > _LEAST_GAIN * none.sum():
            return cls(none, none, none, none, do_outcomes_vary=False)
        return cls(constant, none, one_hot, design, inflation, n_tuned_on)

    def take(self, batches: slice) -> "Deviances":
        return replace(
            self, **{name: getattr(self, name)[batches] for name in ("constant", "none", "one_hot", "design")}
        )

    def score(self, deviances: Array) -> float:
        """R², or the share of deviance explained, of one of these models."""
        return float(1 - deviances.sum() / max(self.constant.sum(), np.finfo(float).tiny))

    def gain(self) -> tuple[float, float]:
        """How much higher one-hot's score is than that of the covariates alone, and the standard error of that."""
        total = max(float(self.constant.sum()), np.finfo(float).tiny)
        gains = (self.none - self.one_hot) / total
        return float(gains.sum()), error_of_sum(gains - gains.sum() * self.constant / total)

    @property
    def has_gain(self) -> bool:
        """Whether one-hot gains beyond noise. Otherwise there is nothing to take a share of."""
        gain, error = self.gain()
        return gain > _LEAST_GAIN and is_beyond_noise(gain, error, len(self.none))

    def share(self) -> Share:
        """The design's `gain_lost`."""
        gains = self.none - self.one_hot
        lost = self.design - self.one_hot
        if not gains.sum() > 0 or len(gains) < 2:
            return Share()
        share = float(lost.sum() / gains.sum())
        error = math.sqrt(self.inflation) * error_of_sum(lost - share * gains) / float(gains.sum())
        return Share(share, error, *self._interval(lost, gains))

    def _interval(self, lost: Array, gains: Array) -> tuple[float, float]:
        """The shares s for which Σ lost - s Σ gains is within t standard errors of 0: the roots of a quadratic."""
        from scipy.special import stdtrit

        n_batches = len(gains)
        totals = np.array([lost.sum(), gains.sum()])
        # A batch is expected to add to each total in proportion to its size.
        deviations = np.array([lost, gains]) - np.outer(totals, self.constant / self.constant.sum())
        covariance = self.inflation * deviations @ deviations.T * n_batches / (n_batches - 1)
        # A penalty that is tuned until the design predicts nothing would leave no spread at all. Tuning is worth about
        # one parameter, which moves a deviance by a chi-square of variance 2, in units of one row's.
        covariance[0, 0] += 2 * (totals[0] / self.n_tuned_on) ** 2
        (c, b), (_, a) = np.outer(totals, totals) - stdtrit(n_batches - 1, 0.975) ** 2 * covariance
        if a <= 0:  # The gain could be 0, and then the share could be anything.
            return -math.inf, math.inf
        half_width = math.sqrt(max(b * b - a * c, 0))
        return float((b - half_width) / a), float((b + half_width) / a)
