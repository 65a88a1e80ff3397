"""Build the table of levels: each one's effect under both fits, its bias, and whether that is beyond noise.

A level is flagged by the t ratios that the table shows, `bias / bias_se` and `reference / reference_se`. Each error is
the textbook's variance at dispersion 1 (the *unit variance*), times the moderated dispersion of the levels whose noise
enters it. For one feature, `bias / bias_se` is the t by which the level's column is tested.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from aliaskit.analysis.effects import classical
from aliaskit.analysis.effects.column_tests import Entries, Misfits
from aliaskit.analysis.effects.noise import Noise
from aliaskit.analysis.effects.significance import FALSE_DISCOVERY_RATE, is_discovery, q_values, two_sided
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.base.threads import in_threads
from aliaskit.base.types import Array
from aliaskit.linalg.model_matrix import reciprocal
from aliaskit.linalg.solver import DirectSolver, Solver
from aliaskit.models.contrasts import DRAW_TOLERANCE, N_VARIANCE_DRAWS, random_scores


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """`misfits` are at the encoded fit's weights, and `noise` at one-hot's own. For gaussian fits those agree."""

    fits: TwoFits
    misfits: Misfits
    noise: Noise
    rng: np.random.Generator

    def table(self, has_tests: bool, does_harm: bool) -> pd.DataFrame:
        """`does_harm` says whether the whole encoding, or any column, was found to do harm."""
        fits = self.fits
        encoded = fits.encoded.known_effects
        reference = fits.reference.known_effects
        bias = encoded - reference
        bias_se = np.where(self._has_error & ~np.isnan(bias), self._bias_error(bias), np.nan)
        reference_se = np.where(self._has_error & ~np.isnan(reference), self._reference_error(), np.nan)

        # An indirect bias carries the noise of other levels' rows, which its error does not follow closely.
        is_tested = self.misfits.is_testable & has_tests & (does_harm | ~self._is_indirect)
        q_value = q_values(np.where(is_tested, self._p_values(bias, bias_se), np.nan))
        is_biased = q_value < FALSE_DISCOVERY_RATE
        # An encoded effect within one standard error of zero has been erased, and not reversed.
        is_opposite = (encoded * reference < 0) & (np.abs(encoded) > np.maximum(bias_se, fits.rounding))
        p_sign = two_sided(np.where(is_tested, reference, np.nan), reference_se, self.misfits.df, fits.rounding)
        assignment = fits.layout.design.assignment
        return fits.layout.levels.table(
            column=assignment.column.astype(np.int64),
            sign=assignment.sign.astype(np.int64),
            encoded=encoded,
            reference=reference,
            reference_se=reference_se,
            bias=bias,
            bias_se=bias_se,
            biased=is_biased,
            sign_flipped=is_opposite & is_biased & is_discovery(p_sign),
            estimable=~np.isnan(bias),
            q_value=q_value,
        )

    def _p_values(self, bias: Array, bias_se: Array) -> Array:
        """Wald's test overstates a burst of rare events, so a score test must agree. For least squares they are one."""
        misfits = self.misfits
        df = np.minimum(misfits.df, self._unit_bias_variance[1])
        score_error = np.sqrt(self._bias_variance(misfits.dispersion, misfits.cautious_dispersion))
        by_score = two_sided(misfits.value, score_error, df, self.fits.rounding)
        return np.asarray(np.maximum(two_sided(bias, bias_se, df, self.fits.rounding), by_score))

    @cached_property
    def _has_error(self) -> Array:
        """False throughout a feature none of whose levels shows any spread."""
        levels = self.fits.layout.levels
        return np.asarray(levels.by_feature(np.minimum(self.noise.own_df, 1)) > 0)[levels.feature_index]

    @cached_property
    def _encoded_solver(self) -> Solver:
        solver = self.fits.encoded.fit.unshrunk.solver
        return solver if self.fits.is_gaussian else solver.like(self.fits.misfit.solver.weights)

    @cached_property
    def _unit_bias_variance(self) -> tuple[Array, Array | float]:
        """With its degrees of freedom. The fits are nested, so it is one-hot's variance less the encoded model's."""
        solver = self._encoded_solver
        of_encoded, _ = self.fits.encoded.effects.variances(solver, self.rng)
        difference = np.maximum(self.misfits.unit_variance - of_encoded, 0)
        if isinstance(solver, DirectSolver) and isinstance(self.fits.misfit.solver, DirectSolver):
            return difference, np.inf
        # A small difference between sampled variances is mere noise, so there the bias itself is sampled.
        sampled = np.square(in_threads(self._bias_of_noise, self.rng.spawn(N_VARIANCE_DRAWS))).mean(axis=0)
        is_small = difference < of_encoded
        return np.where(is_small, sampled, difference), np.where(is_small, N_VARIANCE_DRAWS, np.inf)

    def _bias_of_noise(self, rng: np.random.Generator) -> Array:
        fits = self.fits
        left = self._encoded_solver.residualise(random_scores(self._encoded_solver.weights, rng), DRAW_TOLERANCE)
        return fits.reference.effects.values(fits.misfit.solver.regress(left, DRAW_TOLERANCE))

    @cached_property
    def _entries(self) -> tuple[Entries, Array, Array]:
        """The entries of levels that share their columns, the weight of each, and its share of its column."""
        layout = self.fits.layout
        entries = Entries.of(layout.assignment, layout.is_shared)
        weight = entries.value**2 * self.fits.misfit.solver.information[entries.level]
        others = entries.sum_of_others(weight)
        return entries, weight, (others > 0) * weight * reciprocal(weight + others)

    def _mean_by_level(self, values: Array) -> Array:
        level = self._entries[0].level
        n_levels = len(self.fits.layout.levels)
        return np.asarray(np.bincount(level, values, n_levels) / np.maximum(np.bincount(level, minlength=n_levels), 1))

    def _bias_variance(self, own: Array, as_partner: Array) -> Array:
        """A level with the share p of its column has 1 - p of its bias's noise from itself, and p from the others."""
        entries, weight, share = self._entries
        of_others = np.maximum(entries.mean_of_others(as_partner[entries.level], weight), 0)
        dispersion = own * (1 - self._mean_by_level(share)) + self._mean_by_level(share * of_others)
        return np.asarray(self._unit_bias_variance[0] * dispersion)

    @property
    def _is_indirect(self) -> Array:
        """Whether most of a bias's variance comes from collisions in other columns than the level's own."""
        direct = self.fits.layout.is_shared * (1 - self._mean_by_level(self._entries[2])) * self.misfits.unit_variance
        return np.asarray((self._unit_bias_variance[0] > 2 * direct) & (not self.fits.is_classical))

    @cached_property
    def _to_own_weights(self) -> Array:
        """The factor that takes a unit variance from the encoded fit's weights to one-hot's."""
        information = self.noise.information
        return np.asarray(self.fits.misfit.solver.information[: len(information)] * reciprocal(information))

    @cached_property
    def _unshrunk_share(self) -> Array:
        """What the ridge leaves of each effect: prior variance over prior plus sampling variance."""
        membership = self.fits.layout.membership
        share = self.fits.layout.share_of_centre
        centred_prior = 1 - 2 * share + membership @ (membership.T @ share**2)
        sampling = self.misfits.unit_variance * self._to_own_weights
        return np.asarray(centred_prior * reciprocal(centred_prior + self.fits.penalty * sampling))

    def _reference_error(self) -> Array:
        """Under a penalty it is the posterior standard deviation."""
        fits = self.fits
        fit = fits.reference.fit
        unit = self.misfits.unit_variance * self._to_own_weights * self._unshrunk_share
        if (fits.is_classical or not fits.penalty) and fit.ridge_solver is not fits.misfit.solver:
            unit, _ = fits.reference.effects.variances(fit.ridge_solver, self.rng)
        dispersion = classical.residual_variance(fits, fit) if fits.is_classical else self.noise.dispersion
        return np.asarray(np.sqrt(unit * dispersion))

    def _bias_error(self, bias: Array) -> Array:
        fits = self.fits
        reference = fits.reference.unshrunk_effects
        ratio = self._to_own_weights
        as_partner = self.noise.cautious(reference, self.misfits.unit_variance * ratio) * reciprocal(ratio)
        # By the delta method, where a level's weight differs between the fits. For least squares the ratio is 1.
        in_column = self._mean_by_level(self._entries[2])
        own = ratio * ((1 - in_column * reciprocal(ratio)) * reciprocal(1 - in_column)) ** 2
        variance = self._bias_variance(self.noise.dispersion * own, as_partner)
        # What shrinkage alone puts between the two fits is no evidence of bias, so it counts as error.
        share = self._unshrunk_share
        return np.asarray(
            np.hypot(share * np.sqrt(variance), bias - share * (fits.encoded.unshrunk_effects - reference))
        )
