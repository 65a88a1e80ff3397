"""The estimates behind `effects`: both fits, what can be estimated from them, and their errors and tests."""

from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from aliaskit.analysis.design import Design
from aliaskit.analysis.effects import column_tests
from aliaskit.analysis.effects.column_tests import ColumnTests
from aliaskit.base.threads import in_threads, in_turn
from aliaskit.base.types import Array
from aliaskit.data.levels import Levels, Rows
from aliaskit.fitting import glm
from aliaskit.fitting.calibration import Calibration, calibrate, level_sums
from aliaskit.fitting.contrasts import Contrasts, Uncertainty, is_zero, main_connected_set
from aliaskit.fitting.model import Basis
from aliaskit.fitting.nested import Fit, Side
from aliaskit.fitting.solver import MAX_DENSE, Solver

# The least information (the variance of its outcome total) with which a binomial or Poisson level is tested.
_LEAST_INFORMATION = 1.5


def fits_at_once(levels: Levels) -> bool:
    """Whether the dense matrices are small enough that a core for each model beats BLAS's own threads."""
    return len(levels) - max(map(len, levels.features)) <= 2000


@dataclass(frozen=True)
class Estimates:
    """One model's fit, with its unpenalised linear counterpart, which carries the rank and the tests."""

    fit: Fit
    linear: Fit
    basis: Basis
    effects: Contrasts
    level_variance: Array
    sigma: float
    unshrunk: Array | None  # If set, the covariates are read from this and not from the ridge fit.

    @cached_property
    def terms(self) -> Array:
        return self.basis.terms(self.fit.side.model.n_sparse)

    @cached_property
    def solved_terms(self) -> Array:
        """Terms that are not estimable get zeros, since no solution exists for them."""
        solver = (
            self.fit.solver
            if self.unshrunk is None
            else Solver(self.fit.side.model, self.fit.solver.weights, self.term_penalty)
        )
        return solver.solve(self.terms * self.term_is_estimable)

    @property
    def term_penalty(self) -> float:
        return self.fit.solver.penalty if self.unshrunk is None else glm.token_penalty(self.fit.solver.weights)

    @cached_property
    def term_is_estimable(self) -> Array:
        unit = self.terms / np.maximum(np.linalg.norm(self.terms, axis=0), 1e-300)
        return np.asarray(self.basis.is_estimable & is_zero(unit.T @ self.linear.solver.probes))

    def covariates(self) -> tuple[Array, Array]:
        se = self.sigma * np.sqrt((self.terms * self.solved_terms).sum(axis=0).clip(0))
        coef = self.fit.coef if self.unshrunk is None else self.unshrunk
        return _where(self.term_is_estimable, coef @ self.terms), _where(self.term_is_estimable, se)

    def values(self, contrasts: Contrasts) -> Array:
        """NaN where the data cannot tell the value, even if a penalty would pick one."""
        return _where(is_zero(contrasts.values(self.linear.solver.probes)), contrasts.values(self.fit.coef))


def _where(is_known: Array, values: Array) -> Array:
    return np.where(is_known, values, np.nan)


@dataclass(frozen=True)
class TwoFits:
    design: Design
    family: glm.Family
    y: Array
    working_y: Array  # The outcome, linearised at the encoded fit.
    penalty: float
    encoded: Estimates
    reference: Estimates
    is_in_centre: Array
    seed: np.random.SeedSequence = field(repr=False)

    @classmethod
    def fitted(
        cls,
        design: Design,
        rows: Rows,
        covariates: Array,
        family: glm.Family,
        y: Array,
        penalty: float | None,
        seed: int | None,
    ) -> "TwoFits":
        basis = Basis.of(covariates)
        x, is_linear = basis.matrix(covariates), family.name == "gaussian"
        sides = (
            Side(rows, np.maximum(design.occupied[1], 0), design.assignment.sign.astype(float), x),
            Side.one_hot(rows, x),
        )
        unshrinks = penalty is None and not is_linear and covariates.size > 0
        if penalty is None:
            penalty = 0.0 if is_linear else glm.estimate_penalty(sides[1].model, family, y)
        each = in_threads if len(y) > 5000 and fits_at_once(rows.levels) else in_turn
        fits = each(partial(Side.fit, family=family, y=y, penalty=penalty), sides, "Fitting")

        # Tests use variances at the encoded fit, shrunk only lightly so that each column's own rate decides.
        eta = fits[0].eta
        if penalty > 1 and not is_linear:
            eta = sides[0].model.predict(glm.fit(sides[0].model, family, y, 1.0, fits[0].coef, 1e-6))
        weights = family.variance(family.mean(eta))
        working = y if is_linear else eta + (y - family.mean(eta)) / weights
        linear = (
            fits
            if is_linear and not penalty
            else each(lambda side: Fit.least_squares(side, side.solver(weights), working), sides)
        )

        is_in_centre = main_connected_set(rows.levels, linear[1].solver.probes)

        def estimate(at: int) -> Estimates:
            fit, plain = fits[at], linear[at]
            sigma = _sigma(fit, plain, y) if is_linear else 1.0
            unshrunk = glm.unshrunk(fit.side.model, family, y, fit.coef) if unshrinks else None
            effects = fit.side.level_effects(is_in_centre)
            variance = Uncertainty.of(effects, fit.solver).variances()
            return Estimates(fit, plain, basis, effects, variance, sigma, unshrunk)

        both = each(estimate, (0, 1))
        return cls(design, family, y, working, penalty, both[0], both[1], is_in_centre, np.random.SeedSequence(seed))

    @property
    def is_linear(self) -> bool:
        return self.family.name == "gaussian"

    @property
    def df(self) -> int:
        """The rank that the encoding removed."""
        return max(self.reference.linear.solver.rank - self.encoded.linear.solver.rank, 0)

    @property
    def residual_df(self) -> int:
        return len(self.y) - self.reference.linear.solver.rank

    @cached_property
    def noise_variance(self) -> float:
        """For tests. It is floored, so that rounding in a noiseless outcome is not mistaken for bias."""
        if not self.is_linear:
            return 1.0
        if self.residual_df <= 0:
            return np.nan
        return max(self.reference.linear.residual_sum(self.y) / self.residual_df, 1e-14 * float(self.y.var()))

    @cached_property
    def dispersion(self) -> float:
        """How far Poisson counts vary beyond what the family allows; 1 where the data cannot say."""
        if self.family.name != "poisson" or self.residual_df <= 0:
            return 1.0
        mean = self.family.mean(self.reference.fit.eta)
        pearson = float(((self.y - mean) ** 2 / self.family.variance(mean)).sum())
        return min(pearson, self.reference.linear.residual_sum(self.working_y)) / self.residual_df

    @cached_property
    def calibration(self) -> Calibration | None:
        if not (self.penalty and self.df):
            return None
        encoded, reference = self.encoded, self.reference
        sigma = reference.sigma if np.isfinite(reference.sigma) else 0.0
        terms, effects = (encoded.terms, reference.terms), (encoded.effects, reference.effects)
        return calibrate(encoded.fit, reference.fit, self.family, self.y, sigma, terms, effects, self.seed)

    @cached_property
    def withheld(self) -> str:
        """Why no test can be trusted, or ""."""
        if self.design.assignment.uses_outcome:
            return "the encoder chose its columns from the outcome"
        if self.residual_df <= 0 and self.family.name != "poisson":
            return "one-hot fits every row exactly, which leaves nothing to measure the noise by"
        if self.family.name == "poisson" and (self.y % 1).any():
            return "the outcome is not whole counts, so Poisson errors do not apply to it"
        if self.dispersion > max(1.25, 1 + 6 * np.sqrt(2 / max(self.residual_df, 1))):
            return f"the counts vary {self.dispersion:.1f} times as much as Poisson allows, so errors are too small"
        return ""

    @cached_property
    def information(self) -> Array:
        return level_sums(self.encoded.fit.side, self.encoded.linear.solver.weights)

    def whole_test(self) -> tuple[str, float, float, str]:
        """The name, statistic and p-value of the test against one-hot, and why it is withheld if it is."""
        name = "F" if self.is_linear else "score, calibrated by simulation" if self.penalty else "likelihood ratio"
        if self.withheld or not self.df:
            return name, np.nan, np.nan, self.withheld or "the encoding removes nothing"
        if self.is_linear:
            gap = float(((self.reference.linear.eta - self.encoded.linear.eta) ** 2).sum()) / self.noise_variance
            return (
                name,
                gap / self.df,
                float(column_tests.tail_probability(np.array(gap), self.df, self.residual_df)),
                "",
            )
        if self.calibration:
            return name, self.calibration.statistic, self.calibration.p_value, ""
        # Each level inflates the likelihood ratio by about 1 / (6 information), after Bartlett.
        if (1 / (6 * self.information)).sum() > 0.15 * np.sqrt(2 * self.df):
            return (
                name,
                np.nan,
                np.nan,
                "levels are too sparse for a likelihood-ratio test; leave penalty unset",
            )
        first, second = (
            self.family.deviance(self.y, self.family.mean(side.fit.eta)).sum()
            for side in (self.encoded, self.reference)
        )
        ratio = max(first - second, 0.0)
        return name, ratio, float(column_tests.tail_probability(np.array(ratio), self.df, None)), ""

    def column_tests(self) -> ColumnTests:
        encoded, reference = self.encoded, self.reference
        if self.withheld or not (encoded.linear.solver.has_inverse and reference.linear.solver.has_inverse):
            return ColumnTests.none(
                self.design, self.withheld or f"over {MAX_DENSE:,} levels outside the largest feature"
            )
        is_usable = np.ones(len(self.design.levels), bool) if self.is_linear else self.information >= _LEAST_INFORMATION
        tests = column_tests.run_column_tests(
            self.design,
            is_usable,
            encoded.effects.values(encoded.linear.coef) - reference.effects.values(reference.linear.coef),
            np.hstack([side.effects.values(side.linear.solver.probes) for side in (encoded, reference)]),
            *(Uncertainty.of(side.effects, side.linear.solver) for side in (encoded, reference)),
        )
        scale = 1 / self.noise_variance if self.is_linear else self._tail_correction(is_usable)
        return ColumnTests(tests.chi_square * scale, tests.df, tests.withheld)

    def _tail_correction(self, is_usable: Array) -> Array:
        """Score tests overstate a burst of rare events, and deviance does not, so take the lesser of the two."""
        side, levels = self.encoded.fit.side, self.design.levels
        residual = level_sums(side, self.encoded.linear.solver.weights * (self.working_y - self.encoded.linear.eta))
        observed = level_sums(side, self.y)
        cells = [(observed, observed - residual)]
        if self.family.name == "binomial":
            cells.append((levels.count - observed, levels.count - observed + residual))
        cells = [(seen, np.maximum(expected, 1e-3)) for seen, expected in cells]
        deviance = sum(glm.FAMILIES["poisson"].deviance(*cell) for cell in cells)
        pearson = sum((seen - expected) ** 2 / expected for seen, expected in cells)
        by_column = self.design.by_column
        return np.asarray(
            np.minimum(by_column(deviance * is_usable) / (by_column(pearson * is_usable) + 1e-300), 1).clip(0)
        )

    def shift_error(self) -> Array:
        """The standard error of encoded minus one-hot for unpenalised fits, from each row's pull on both."""
        pull = [side.fit.side.model.predict(side.solved_terms) for side in (self.encoded, self.reference)]
        variance = (self.reference.fit.solver.weights[:, None] * (pull[0] - pull[1]) ** 2).sum(axis=0)
        return np.asarray(np.sqrt(variance * self.noise_variance))

    def bias_error(self) -> Array:
        if self.calibration:
            return np.asarray(np.sqrt(self.calibration.bias_mean_square))
        variance = self.reference.level_variance - self.encoded.level_variance
        if not self.is_linear:  # Each fit has its own weights, so the difference can fall short.
            plain = [
                Uncertainty.of(side.effects, side.linear.solver).variances() for side in (self.reference, self.encoded)
            ]
            variance = np.maximum(variance, plain[0] - plain[1])
        return np.asarray(np.sqrt(np.maximum(variance, 0) * self.noise_variance))


def _sigma(fit: Fit, linear: Fit, y: Array) -> float:
    used: float = linear.solver.rank
    if penalty := fit.solver.penalty:
        used = min(used, fit.side.model.effective_size(fit.solver.weights, penalty))
    return float(np.sqrt(fit.residual_sum(y) / (len(y) - used))) if used < len(y) else np.nan
