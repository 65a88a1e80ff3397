"""The textbook tests, for independent rows whose noise is normal with one variance, binomial or Poisson.

A column's null is that each level's effect is its feature's offset plus its sign times the column's coefficient,
with the offsets as the encoded model estimates them. Under it, the levels' biases differ only by noise, whose
covariance is one-hot's less the encoded model's, since one model nests the other.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, fdtrc

from aliaskit.analysis.effects.column_tests import SPARSE, ColumnTests, Entries
from aliaskit.analysis.effects.noise import Noise
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.analysis.effects.whole_model import WholeTest
from aliaskit.base.errors import option
from aliaskit.base.threads import blocks, in_turn
from aliaskit.base.types import Array
from aliaskit.linalg.gram import Gram
from aliaskit.linalg.model_matrix import reciprocal
from aliaskit.linalg.solver import DirectSolver, Solver
from aliaskit.models import glm
from aliaskit.models.contrasts import Contrasts, is_zero
from aliaskit.models.nested import Fit

MAX_LEVELS_IN_TEST = 2000
# The least information (the variance of its outcome total) with which a binomial or Poisson level is tested.
_LEAST_INFORMATION = 1.5

CROWDED = f"over {MAX_LEVELS_IN_TEST:,} levels"
INESTIMABLE = "not estimable: its levels are nested or disconnected"
NO_FREEDOM = "no constraint: the features' offsets fit its levels exactly"


def residual_variance(fits: TwoFits, fit: Fit) -> float:
    """One fit's own estimate of a row's variance at unit weight. It is 1 unless the outcome is gaussian."""
    if not fits.is_gaussian:
        return 1.0
    used: float = fit.unshrunk.solver.rank
    if fit.penalty:
        used = min(used, Gram.of(fit.model, fit.weights).effective_size(fit.penalty))
    left = len(fit.mean) - used
    return float((fit.weights * (fits.response.values - fit.mean) ** 2).sum() / left) if left > 0 else np.nan


def noise_variance(fits: TwoFits) -> float:
    """The variance that tests use: one-hot's, without shrinkage."""
    if not fits.is_gaussian:
        return 1.0
    if fits.residual_df <= 0:
        return np.nan
    return max(fits.misfit.residual_sum / fits.residual_df, fits.rounding**2)


def tail_probability(fits: TwoFits, chi_square: Array, df: Array) -> Array:
    """An F test when the noise variance is estimated, and chi-squared when the family fixes it."""
    return np.asarray(fdtrc(df, fits.residual_df, chi_square / df) if fits.is_gaussian else chdtrc(df, chi_square))


def whole_test(fits: TwoFits, noise: Noise) -> WholeTest:
    """The F test, or the likelihood ratio of unpenalised fits."""
    df = fits.rank_lost
    if fits.is_gaussian:
        chi_square = fits.misfit_sum / noise_variance(fits)
        test = WholeTest("F", chi_square / df)
    elif (1 / (6 * noise.information)).sum() > 0.15 * np.sqrt(2 * df):
        # Each level inflates the likelihood ratio by about 1 / (6 information), after Bartlett.
        reason = f"levels are too sparse for a likelihood-ratio test; leave {option('penalty')} unset"
        return WholeTest("likelihood ratio", withheld=reason)
    else:
        chi_square = max(_deviance(fits, fits.encoded.fit) - _deviance(fits, fits.reference.fit), 0.0)
        test = WholeTest("likelihood ratio", chi_square)
    return replace(test, p_value=float(tail_probability(fits, np.array(chi_square), np.array(df))))


def _deviance(fits: TwoFits, fit: Fit) -> float:
    return float(fits.weighted(glm.FAMILIES[fits.response.family].deviance(fits.response.values, fit.mean)).sum())


def has_wald_tests(fits: TwoFits) -> bool:
    is_single = fits.layout.design.assignment.is_single and fits.layout.rows.is_single
    return is_single and all(isinstance(fit.solver, DirectSolver) for fit in (fits.misfit, fits.encoded.fit.unshrunk))


@dataclass(frozen=True)
class _Centring:
    """The part of the covariance of levels' effects that comes from the means they are centred on."""

    loading: Array
    solved_means: Array
    covariance: Array

    @classmethod
    def of(cls, effects: Contrasts, solver: Solver) -> "_Centring":
        solved = solver.solve(effects.means)
        return cls(effects.loading.toarray(), solved, effects.means.T @ solved)

    def of_means(self, members: Array) -> Array:
        loading = self.loading[members]
        return np.asarray(loading @ self.covariance @ loading.swapaxes(1, 2))


def wald_tests(fits: TwoFits, noise: Noise) -> ColumnTests:
    layout = fits.layout
    solver = fits.misfit.solver
    assert isinstance(solver, DirectSolver)
    encoded_solver = fits.encoded.fit.unshrunk.solver
    encoded = _Centring.of(fits.encoded.effects, encoded_solver)
    reference = _Centring.of(fits.reference.effects, solver)
    null_bias = np.hstack(
        [fits.encoded.effects.values(encoded_solver.probes), fits.reference.effects.values(solver.probes)]
    )

    entries = Entries.of(layout.assignment, fits.is_gaussian | (noise.information >= _LEAST_INFORMATION))
    order = np.lexsort((-layout.levels.count[entries.level], entries.column))
    sizes = entries.by_column()
    starts = np.cumsum(sizes) - sizes
    tests = ColumnTests.none(layout.assignment, SPARSE)
    tests.withheld[sizes > MAX_LEVELS_IN_TEST] = CROWDED

    def test(columns: Array) -> None:
        """Columns with equally many usable levels."""
        at = order[starts[columns, None] + np.arange(sizes[columns[0]])]
        members = entries.level[at]
        sign = entries.value[at]
        cross = reference.solved_means[members] @ reference.loading[members].swapaxes(1, 2)
        covariance = solver.inverse_blocks(members) - cross - cross.swapaxes(1, 2) + reference.of_means(members)
        chi_square, df = _wald(sign, fits.level_misfits[members], covariance, encoded.of_means(members))
        is_estimable = is_zero(_against_first(sign, null_bias[members])).all(axis=1)
        is_tested = is_estimable & (df > 0)
        tests.withheld[columns] = np.select([is_tested, is_estimable], ["", NO_FREEDOM], INESTIMABLE)
        tests.statistic[columns[is_tested]] = chi_square[is_tested]
        tests.df[columns[is_tested]] = df[is_tested]

    in_turn(test, _batches_of_one_size(sizes), "Testing")
    chi_square = tests.statistic / noise_variance(fits)
    if not fits.is_gaussian:
        chi_square *= _tail_correction(fits, entries)
    statistic = chi_square / tests.df if fits.is_gaussian else chi_square
    return ColumnTests(statistic, tests.df, tail_probability(fits, chi_square, tests.df), tests.withheld)


def _batches_of_one_size(sizes: Array) -> list[Array]:
    batches = []
    for size in np.unique(sizes[(sizes > 1) & (sizes <= MAX_LEVELS_IN_TEST)]).tolist():
        columns = np.flatnonzero(sizes == size)
        batches += [columns[span] for span in blocks(len(columns), 2048 // size)]
    return batches


def _against_first(sign: Array, values: Array) -> Array:
    """Signed differences from each group's first level. The column's own coefficient drops out of them."""
    signed = sign[:, :, None] * values
    return np.asarray(signed[:, 1:] - signed[:, :1])


def _wald(sign: Array, bias: Array, reference: Array, offsets: Array) -> tuple[Array, Array]:
    """Each column's chi-squared and degrees of freedom.

    A direction counts as free if the offsets leave it more than rounding's share of one-hot's variance.
    """
    own = np.diagonal(reference, axis1=1, axis2=2)
    whole = own[:, 1:] + own[:, :1] - 2 * sign[:, 1:] * sign[:, :1] * reference[:, 0, 1:]
    covariance = _against_first(sign, _against_first(sign, reference - offsets).swapaxes(1, 2))
    scale = np.sqrt(reciprocal(whole))[:, :, None]
    variance, direction = np.linalg.eigh(scale * covariance * scale.swapaxes(1, 2))
    variance[variance < 1e-8] = 0
    along = (direction * scale * _against_first(sign, bias[:, :, None])).sum(axis=1)
    return (along**2 * reciprocal(variance)).sum(axis=1), np.count_nonzero(variance, axis=1)


def _tail_correction(fits: TwoFits, entries: Entries) -> Array:
    """Score tests overstate a burst of rare events, and deviance does not, so take the lesser of the two."""
    observed = fits.layout.z.T @ fits.weighted(fits.response.values)
    residual = fits.layout.z.T @ fits.encoded.fit.unshrunk.residuals
    cells = [(observed, observed - residual)]
    if fits.response.family == "binomial":
        others = np.maximum(fits.layout.mass - observed, 0)
        cells.append((others, others + residual))
    cells = [(seen[entries.level], np.maximum(expected[entries.level], 1e-3)) for seen, expected in cells]
    deviance = np.sum([glm.FAMILIES["poisson"].deviance(*cell) for cell in cells], axis=0)
    pearson = np.sum([(seen - expected) ** 2 / expected for seen, expected in cells], axis=0)
    return np.asarray(np.clip(entries.by_column(deviance) / (entries.by_column(pearson) + 1e-300), 0, 1))
