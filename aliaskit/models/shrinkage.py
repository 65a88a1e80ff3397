"""One feature's level effects, shrunk by empirical Bayes under a one-way random-effects model.

A level of weight n, whose outcomes total t, has a mean t / n with variance noise * (ratio + 1 / n). The ratio is the
variance of the effects over that of the noise, and is estimated by restricted maximum likelihood on a grid.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array

_LEAST_NOISE = 1e-12  # As a share of the outcome's variance.
_EVIDENCE = 5.0  # Twice the gain in log-likelihood that counts as signal. Noise reaches it about once in 80 times.
_COARSE_RATIOS = np.concatenate([[0], np.logspace(-7, 6, 40)])
_FINE_STEPS = np.logspace(-1 / 3, 1 / 3, 21)  # Out to the coarse ratios on either side, in steps of 8%.
# Levels whose weights agree in their first six binary digits are of one size, to the likelihood.
_DROPPED_BITS = 47


@dataclass(frozen=True)
class Sizes:
    """Levels tallied by their weight, which is all that the likelihood needs of them."""

    size: Array
    n_levels: Array
    total: Array
    between: Array  # The sum of total^2 / weight.

    @classmethod
    def of(cls, weight: Array, total: Array) -> "Sizes":
        has_rows = weight > 0
        if not has_rows.all():
            weight = weight[has_rows]
            total = total[has_rows]
        size = weight.view(np.int64) >> _DROPPED_BITS
        size -= size.min(initial=2**16)
        n_levels = np.bincount(size)
        sums = [np.bincount(size, values)[n_levels > 0] for values in (weight, total, total**2 / weight)]
        n_levels = n_levels[n_levels > 0]
        return cls(sums[0] / n_levels, n_levels, sums[1], sums[2])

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
        """The ratio of restricted maximum likelihood, or 0 without enough evidence for effects."""
        if self.n_levels.sum() < 2:
            return 0.0
        coarse = deviance(_COARSE_RATIOS)
        ratios = _COARSE_RATIOS[coarse.argmin()] * _FINE_STEPS
        fine = deviance(ratios)
        if coarse[0] - fine.min() < _EVIDENCE:
            return 0.0
        return float(ratios[fine.argmin()])

    def _likelihood_terms(self, ratios: Array) -> tuple[Array, Array]:
        """For each ratio, the generalised sum of squares between levels, and the restricted log-determinant."""
        damping = 1 / (1 + ratios[:, None] * self.size)
        precision = damping @ (self.size * self.n_levels)
        between = damping @ self.between - (damping @ self.total) ** 2 / precision
        return np.maximum(between, 0), np.log(precision) - np.log(damping) @ self.n_levels


def shrunk_means(weight: Array, total: Array, ratio: float) -> tuple[Array, float]:
    """Each level's posterior mean effect, and the mean outcome of a typical level, from which effects are measured."""
    effect = np.empty(len(weight))
    return effect, _shrink(weight, total, ratio, effect)


@kernel
def _shrink(weight: Array, total: Array, ratio: float, effect: Array) -> float:
    """effect = ratio * (total - weight * centre) / (1 + weight * ratio)"""
    damped_total = 0.0
    damped_weight = 0.0
    for level in range(len(weight)):
        effect[level] = 1 / (1 + weight[level] * ratio)
        damped_total += effect[level] * total[level]
        damped_weight += effect[level] * weight[level]
    centre = damped_total / damped_weight
    for level in range(len(weight)):
        effect[level] *= ratio * (total[level] - weight[level] * centre)
    return centre
