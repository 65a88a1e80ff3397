"""The test of the whole encoding against one-hot, and how much of the levels' effects it loses.

The statistic is a variance ratio: the squared residual totals of levels that share columns, over the part of those
squares that comes from single units. It is near 1 if the levels can share their columns, whatever their noise. Its
null distribution comes from a wild bootstrap (Wu, Annals of Statistics 14, 1986), with one sign a row or cluster.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import stdtr, stdtrit

from aliaskit.analysis.effects.column_tests import Entries
from aliaskit.analysis.effects.noise import Noise, Units
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.base.threads import blocks, in_turn
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import Model, reciprocal
from aliaskit.linalg.solver import factorise
from aliaskit.models.nested import Linear

NAME = "variance ratio, wild bootstrap"
SATURATED = "one-hot fits every row exactly, which leaves nothing to measure the noise by"


@dataclass(frozen=True)
class WholeTest:
    """`lost` estimates the share of one-hot's level effects, in variance, that the encoding cannot fit.

    `lost_high` is its upper 95% bound.
    """

    name: str = NAME
    statistic: float = np.nan
    p_value: float = np.nan
    lost: float = np.nan
    lost_high: float = np.nan
    withheld: str = ""


@dataclass(frozen=True)
class _Contest:
    """Some levels, each set against the others in its columns. Silent levels are set against zero."""

    writes: Sparse  # Entries by columns.
    level: Array
    information: Array
    free_share: Array  # Of a level's variance, what its column's coefficient does not absorb.

    @classmethod
    def among(cls, fits: TwoFits, noise: Noise, is_wanted: Array) -> "_Contest":
        entries = Entries.of(fits.layout.assignment, is_wanted)
        silent = np.flatnonzero(is_wanted & fits.layout.is_silent)
        level = np.concatenate([entries.level, silent])
        parts = entries.value, (np.arange(len(entries.level)), entries.column)
        writes = sparse.csr_array(parts, (len(level), entries.n_columns))
        information = noise.information[level]
        squares = writes.power(2)
        absorbed = information * (squares @ reciprocal(squares.T @ information))
        return cls(writes, level, information, np.where(absorbed < 1 - 1e-9, 1 - absorbed, 0))

    def gaps(self, totals: Array) -> Array:
        """Residual totals, a column for each draw, less what a refit to these levels alone would take."""
        totals = totals[self.level]
        common = (self.writes.T @ totals) * reciprocal(self.writes.power(2).T @ self.information)[:, None]
        return np.asarray(totals - self.information[:, None] * (self.writes @ common))


def run_whole_test(fits: TwoFits, units: Units, noise: Noise, rng: np.random.Generator) -> WholeTest:
    contest = _Contest.among(fits, noise, fits.layout.is_shared & noise.has_several_units)
    scale = noise.pooled
    if not fits.is_gaussian:  # One event more for each level keeps a rare event in a rare level from ruling the sum.
        scale = scale * (1 + reciprocal(noise.precision))
    weight = reciprocal(scale)[contest.level]
    unit_weight = weight * contest.free_share
    if not unit_weight.any():
        return WholeTest(withheld=_too_sparse(fits))

    def ratios(residuals: Array) -> Array:
        between = weight @ contest.gaps(units.totals(residuals)) ** 2
        expected = unit_weight @ units.products(residuals, 1, residuals, 1)[contest.level]
        return np.asarray(between / np.maximum(expected, 1e-9 * unit_weight.size))

    linear = fits.encoded.fit.unshrunk
    statistic = float(ratios(linear.residuals[:, None])[0])
    n_rows = len(linear.residuals)
    n_draws = int(np.clip(1_000_000 // n_rows, 20, 100))
    # Draws share a pass over the rows, as many as memory allows.
    at_once = max(2**18 // n_rows, 4) if n_rows < 2**20 else 1

    def draw(batch: slice) -> Array:
        return ratios(_wild_residuals(linear, fits.response.clusters, batch.stop - batch.start, rng))

    draws = np.concatenate(in_turn(draw, blocks(n_draws, at_once), "Testing"))

    # A ratio of 1 more than under the null goes with this mean square of the levels' unfitted effects.
    sensitivity = unit_weight @ (noise.information**2 - noise.concentration)[contest.level]
    per_ratio = unit_weight @ noise.squares[contest.level] / sensitivity
    lost, lost_high = _shares_lost(fits, noise, per_ratio * _excess(statistic, draws))
    return WholeTest(NAME, statistic, _p_value(statistic, draws, contest.free_share.sum()), lost, lost_high)


def _too_sparse(fits: TwoFits) -> str:
    if fits.response.clusters is not None:
        return "no two levels that share a column each lie in several clusters, so effects cannot be told from noise"
    if fits.residual_df <= 0:
        return SATURATED
    return "no two levels that share a column each have several rows, and one row cannot tell an effect from an outlier"


def _wild_residuals(linear: Linear, clusters: Array | None, n_draws: int, rng: np.random.Generator) -> Array:
    """Rows by draws: the residuals of refits to outcomes whose residuals have random signs."""
    n_signs = len(linear.residuals) if clusters is None else int(clusters.max()) + 1
    bits = np.unpackbits(np.frombuffer(rng.bytes(n_signs * n_draws // 8 + 1), np.uint8), count=n_signs * n_draws)
    signs = (2 * bits.view(np.int8) - 1).reshape(n_signs, n_draws)
    if clusters is not None:
        signs = signs[clusters]
    return linear.solver.residualise(signs * linear.residuals[:, None], 1e-4)


def _p_value(statistic: float, draws: Array, df: float) -> float:
    """The cube root of a sum of squares is close to normal (Wilson and Hilferty, 1931), so few draws are enough.

    Where one outlier rules the sum, signs hardly change it. The spread is then held to half that of normal noise.
    """
    roots = np.cbrt(draws)
    spread = max(roots.std(ddof=1) * np.sqrt(1 + 1 / len(draws)), max(roots.mean(), 0.1) * np.sqrt(2 / (9 * df)) / 2)
    return float(stdtr(len(draws) - 1, (roots.mean() - np.cbrt(statistic)) / spread))


def _excess(statistic: float, draws: Array) -> Array:
    """How far the ratio's mean lies above the null's, and an upper 95% bound of that.

    As for a noncentral chi-squared, an excess e multiplies the variance by 1 + 2 e / mean. The bound is the e that
    lies t of its own standard deviations above the estimate.
    """
    mean = max(draws.mean(), 1e-9)
    excess = max(statistic - mean, 0)
    reach = stdtrit(len(draws) - 1, 0.95) ** 2 * draws.var(ddof=1) * (1 + 1 / len(draws))
    centre = excess + reach / mean
    return np.array([excess, centre + np.sqrt(centre**2 - excess**2 + reach)])


def _shares_lost(fits: TwoFits, noise: Noise, mean_squares: Array) -> tuple[float, float]:
    """From the mean square of unfitted effects and its bound, the share L / (L + K) of what levels explain."""
    shared = _Contest.among(fits, noise, fits.layout.is_shared)
    n_entries = np.bincount(shared.level)[shared.level]
    free_information = shared.information * shared.free_share * noise.absorbed[shared.level] / n_entries
    lost, most_lost = mean_squares * free_information.sum()
    kept, least_kept = _explained(fits, noise)
    return float(lost / (lost + kept or 1)), float(most_lost / (most_lost + least_kept or 1))


def _explained(fits: TwoFits, noise: Noise) -> tuple[float, float]:
    """The weighted sum of squares that the encoded columns add to the covariates, less chance; and a lower bound."""
    fit = fits.encoded.fit
    model = fit.model
    covariates = factorise(Model(model.z[:, model.n_penalised :], model.x, model.n_free), fit.weights)
    predictor = model.predict(fit.unshrunk.coef)
    added = covariates.residualise(fit.weights * (predictor - predictor.mean()))
    chance = float(np.mean(noise.pooled * noise.absorbed * reciprocal(noise.information)))
    df = fit.unshrunk.solver.rank - covariates.rank
    kept = max(float((added**2 / fit.weights).sum()) - chance * df, 0)
    # Three standard deviations of the normal theory, since heavy tails widen it.
    return kept, max(kept - 3 * np.sqrt(2 * chance * (chance * df + 2 * kept)), 0)
