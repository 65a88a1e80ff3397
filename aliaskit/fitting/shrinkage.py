"""One feature's level effects, shrunk by empirical Bayes under a one-way random-effects model.

A level of weight n, whose outcomes total t, has a mean t / n with variance noise * (ratio + 1 / n).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array

# Twice the gain in log-likelihood that a feature needs to count as signal. Noise passes about once in 80.
EVIDENCE = 5.0
_LEAST_NOISE = 1e-12  # As a share of the outcome's variance.
_COARSE_RATIOS = np.concatenate([[0], np.logspace(-7, 6, 40)])
_FINE_STEPS = np.logspace(-1 / 3, 1 / 3, 21)
# Levels whose weights agree in their first six binary digits are of one size, to the likelihood.
_DROPPED_BITS = 47
_LEAST_SIZE = int(np.float64(2.0**-30).view(np.int64)) >> _DROPPED_BITS
_N_SIZES = 64 * 32


@dataclass(frozen=True)
class Sizes:
    """Levels tallied by their weight, which is all that the likelihood needs of them."""

    size: Array
    n_levels: Array
    total: Array
    between: Array  # The sum of total^2 / weight.

    @classmethod
    def of(cls, weight: Array, total: Array) -> "Sizes":
        tally = _tally_by_size(weight, weight.view(np.int64), total)
        n_levels, weights, totals, between = tally[tally[:, 0] > 0].T
        return cls(weights / n_levels, n_levels, totals, between)

    def ratio_and_noise(self, squares: float, n_rows: int) -> tuple[float, float]:
        """The variance ratio and the noise of a feature on its own. `squares` is the outcome's sum of squares."""
        df_within = n_rows - self.n_levels.sum()
        if df_within < 1:  # With one row a level, effects look like noise.
            return 0.0, squares / n_rows
        within = max(squares - self.between.sum(), _LEAST_NOISE * squares, 1e-100)

        def deviance(ratios: Array) -> Array:
            between, log_determinant = self._likelihood_terms(ratios)
            return np.asarray((n_rows - 1) * np.log(within + between) + log_determinant)

        return self._likeliest(deviance), float(within / df_within)

    def ratio_given(self, noise: float) -> float:
        """The variance ratio when the noise is known."""

        def deviance(ratios: Array) -> Array:
            between, log_determinant = self._likelihood_terms(ratios)
            return between / max(noise, 1e-100) + log_determinant

        return self._likeliest(deviance)

    def _likeliest(self, deviance: Callable[[Array], Array]) -> float:
        """The ratio of restricted maximum likelihood, or 0 unless the evidence for effects reaches EVIDENCE."""
        if self.n_levels.sum() < 2:
            return 0.0
        coarse = deviance(_COARSE_RATIOS)
        ratios = _COARSE_RATIOS[coarse.argmin()] * _FINE_STEPS
        fine = deviance(ratios)
        if coarse[0] - fine.min() < EVIDENCE:
            return 0.0
        return float(ratios[fine.argmin()])

    def _likelihood_terms(self, ratios: Array) -> tuple[Array, Array]:
        """For each ratio, the generalised sum of squares between levels, and the restricted log-determinant."""
        damping = 1 / (1 + ratios[:, None] * self.size)
        precision = damping @ (self.size * self.n_levels)
        between = damping @ self.between - (damping @ self.total) ** 2 / precision
        return np.maximum(between, 0), np.log(precision) - np.log(damping) @ self.n_levels


@kernel
def _tally_by_size(weight: Array, bits: Array, total: Array) -> Array:
    tally = np.zeros((_N_SIZES, 4))
    for level in range(len(weight)):
        if weight[level] > 0:
            size = min(max((bits[level] >> _DROPPED_BITS) - _LEAST_SIZE, 0), _N_SIZES - 1)
            tally[size, 0] += 1
            tally[size, 1] += weight[level]
            tally[size, 2] += total[level]
            tally[size, 3] += total[level] ** 2 / weight[level]
    return tally


@kernel
def shrunk_means(weight: Array, total: Array, ratio: float) -> tuple[Array, float]:
    """Each level's posterior mean effect, and the mean outcome of a typical level, from which effects are measured."""
    damped_total = 0.0
    damped_weight = 0.0
    effect = np.empty(len(weight))
    for level in range(len(weight)):
        effect[level] = 1 / (1 + weight[level] * ratio)
        damped_total += effect[level] * total[level]
        damped_weight += effect[level] * weight[level]
    centre = damped_total / damped_weight
    for level in range(len(weight)):
        effect[level] *= ratio * (total[level] - weight[level] * centre)
    return effect, centre
