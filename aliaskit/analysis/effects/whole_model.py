"""Test the whole encoding against one-hot, and bound the share of the levels' effects that it loses.

The test's statistic is a variance ratio: the squared residual totals of levels that share columns, over the part of
those squares that comes from single rows or clusters. It is near 1 if the levels can share their columns, whatever
their noise. Its null distribution comes from a wild bootstrap (Wu, Annals of Statistics 14, 1986).

The share lost is L / (L + K). L is the sum of squares that one-hot fits and the encoded model does not, and K is what
the encoded model adds to the covariates. Each is estimated over all rows, less its noise, and has the confidence limit
of a noncentral chi-squared.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import ndtri, stdtr

from aliaskit.analysis.effects.column_tests import Misfits
from aliaskit.analysis.effects.noise import LEAST_DF, Noise, Units
from aliaskit.analysis.effects.two_fits import Layout, TwoFits
from aliaskit.base.threads import blocks, in_turn
from aliaskit.base.types import Array
from aliaskit.linalg.model_matrix import Model, reciprocal
from aliaskit.linalg.solver import factorise
from aliaskit.models.contrasts import DRAW_TOLERANCE
from aliaskit.models.nested import Linear
from aliaskit.models.sandwich import combine

SATURATED = "one-hot fits every row exactly, which leaves nothing to measure the noise by"
_Z = ndtri(0.975)  # Two limits of 97.5% hold together with a probability of at least 95%.


@dataclass(frozen=True)
class WholeTest:
    """`withheld` is the reason why there is no test, or ""."""

    name: str = "variance ratio, wild bootstrap"
    statistic: float = np.nan
    p_value: float = np.nan
    withheld: str = ""


class _ColumnFit:
    """The least-squares fit of each column's coefficient to some of its levels alone.

    `free_share` is the share of a level's noise that this fit leaves in its residual total.
    """

    def __init__(self, layout: Layout, information: Array, is_wanted: Array) -> None:
        self._codes = sparse.diags_array(is_wanted.astype(float)) @ layout.assignment
        self._inverse = reciprocal(self._codes.power(2).T @ information)
        self._information = information / np.maximum(np.diff(layout.assignment.indptr), 1)
        leverage = self._information * (self._codes.power(2) @ self._inverse)
        self.free_share = np.where(is_wanted & (leverage < 1 - 1e-9), 1 - leverage, 0)

    def residuals(self, totals: Array) -> Array:
        """`totals` is levels by draws."""
        coefficients = self._inverse[:, None] * (self._codes.T @ totals)
        return np.asarray(totals - self._information[:, None] * (self._codes @ coefficients))


def bootstrap_test(
    fits: TwoFits, parts: list[Units], units: Units, noise: Noise, rng: np.random.Generator
) -> WholeTest:
    """`parts` has the units of each part of the clustering, and `units` is the one whose clusters get random signs."""
    linear = fits.encoded.fit.unshrunk
    is_wanted = fits.layout.is_shared & (units.df(fits.weighted(linear.solver.weights)) >= LEAST_DF)
    columns = _ColumnFit(fits.layout, noise.information, is_wanted)
    if not columns.free_share.any():
        return WholeTest(withheld=_too_sparse(fits, units))
    # One event more for each level keeps a rare event in a rare level from ruling the sum.
    one_event = 0 if fits.is_gaussian else noise.prior
    weight = is_wanted * reciprocal(noise.prior * (noise.information + one_event))

    def ratios(residuals: Array, parts: list[Units]) -> Array:
        between = weight @ columns.residuals(units.totals(residuals)) ** 2
        squares = [part.products(residuals, 1, residuals, 1) for part in parts]
        expected, _ = combine([((weight * columns.free_share) @ each, np.inf) for each in squares])
        return np.asarray(between / np.maximum(expected, 1e-9 * is_wanted.sum()))

    def draw(batch: slice) -> Array:
        return ratios(_wild_residuals(linear, units.clusters, batch.stop - batch.start, rng), [units])

    n_rows = len(linear.residuals)
    n_draws = int(np.clip(1_000_000 // n_rows, 20, 100))
    # Draws share a pass over the rows, as many as memory allows.
    draws = np.concatenate(in_turn(draw, blocks(n_draws, 2**22 // n_rows), "Testing"))
    statistic = float(ratios(linear.residuals[:, None], parts)[0])
    return WholeTest(statistic=statistic, p_value=_p_value(statistic, draws, columns.free_share.sum()))


def _too_sparse(fits: TwoFits, units: Units) -> str:
    if units.clusters is not None:
        return "the test needs two levels that share a column and each appear in several clusters, and there are none"
    if fits.residual_df <= 0:
        return SATURATED
    return "the test needs two levels that share a column and each have several rows, and there are none"


def _wild_residuals(linear: Linear, clusters: Array | None, n_draws: int, rng: np.random.Generator) -> Array:
    """Rows by draws: the residuals of refits to outcomes whose residuals have a random sign in each row or cluster."""
    n_signs = len(linear.residuals) if clusters is None else int(clusters.max()) + 1
    signs = 2 * rng.integers(2, size=(n_signs, n_draws), dtype=np.int8) - 1
    if clusters is not None:
        signs = signs[clusters]
    return linear.solver.residualise(signs * linear.residuals[:, None], DRAW_TOLERANCE)


def _p_value(statistic: float, draws: Array, df: float) -> float:
    """The cube root of a sum of squares is close to normal (Wilson and Hilferty, 1931), so few draws are enough.

    The floor on the spread, half that of normal noise, is not standard. Where one outlier rules the sum, signs hardly
    change it, and without the floor that outlier alone would be significant.
    """
    roots = np.cbrt(draws)
    spread = max(roots.std(ddof=1) * np.sqrt(1 + 1 / len(draws)), max(roots.mean(), 0.1) * np.sqrt(2 / (9 * df)) / 2)
    return float(stdtr(len(draws) - 1, (roots.mean() - np.cbrt(statistic)) / spread))


def share_lost(fits: TwoFits, noise: Noise, misfits: Misfits, n_clusters: int) -> tuple[float, float]:
    """The share of the levels' effects, in variance, that the encoding cannot fit, and its upper 95% bound.

    A level with one row, or in one cluster, does not show its noise. The estimate takes it to be as noisy as the
    other rows. The bound assumes the worst: what the encoding misses there is all effect, and what it fits all noise.
    """
    free = _ColumnFit(fits.layout, noise.information, fits.layout.is_shared).free_share
    explained, explained_df = _explained(fits)
    likely = np.where(noise.own_df > 0, noise.own, noise.prior)
    most = np.where(noise.own_df > 0, noise.own, misfits.cautious_dispersion)

    def estimate(squares: float, df: int, shares: Array, dispersion: Array) -> float:
        return max(squares - df * float(np.average(dispersion, weights=shares + 1e-12)), 0)

    def limit(value: float, df: int, shares: Array, effects: Array, z: float) -> float:
        """The sum of squares S from which `value` lies z standard deviations, where the variance is 2 f (N + 2 S).

        N is the noise in the sum. f is the dispersion of the levels that make it up, with that of its own estimate.
        """
        chance = df * np.average(noise.dispersion, weights=shares + 1e-12)
        weights = shares * (noise.dispersion + effects**2 * noise.information) + 1e-300
        f = np.average(noise.dispersion * (1 + reciprocal(np.maximum(noise.own_df, 1))), weights=weights)
        chance *= max(df / n_clusters, 1)  # The noise has no more independent parts than there are clusters.
        return float(max(value + 2 * z**2 * f + z * np.sqrt(2 * f * (chance + 2 * value + 2 * z**2 * f)), 0))

    lost = estimate(fits.misfit_sum, fits.rank_lost, free, likely)
    kept = estimate(explained, explained_df, 1 - free, likely)
    most_lost = estimate(fits.misfit_sum, fits.rank_lost, free, noise.own)
    least_kept = estimate(explained, explained_df, 1 - free, most)
    most_lost = limit(most_lost, fits.rank_lost, free, misfits.value, _Z)
    least_kept = min(limit(least_kept, explained_df, 1 - free, np.zeros(1), -_Z), least_kept)
    return lost / (lost + kept or 1), most_lost / (most_lost + least_kept or 1)


def _explained(fits: TwoFits) -> tuple[float, int]:
    """The weighted sum of squares that the encoded columns add to the covariates, and its degrees of freedom."""
    fit = fits.encoded.fit
    model = fit.model
    covariates = factorise(Model(model.z[:, model.n_penalised :], model.x, model.n_free), fit.weights)
    predictor = model.predict(fit.unshrunk.coef)
    added = covariates.residualise(fit.weights * (predictor - predictor.mean()))
    return float((added**2 / fit.weights).sum()), fit.unshrunk.solver.rank - covariates.rank
