"""Each level's effect under both fits, with errors that follow the noise of the rows that decide it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from aliaskit.analysis.effects import classical
from aliaskit.analysis.effects.column_tests import Entries
from aliaskit.analysis.effects.noise import Noise, Units
from aliaskit.analysis.effects.significance import is_discovery, two_sided
from aliaskit.analysis.effects.two_fits import Side, TwoFits
from aliaskit.base.threads import in_threads
from aliaskit.base.types import Array
from aliaskit.linalg.model_matrix import reciprocal
from aliaskit.linalg.solver import DirectSolver
from aliaskit.models.contrasts import N_VARIANCE_DRAWS


@dataclass(frozen=True)
class LevelFigures:
    """An entry a level in each array. `is_indirect` marks a bias that comes mostly from other features' collisions."""

    encoded: Array
    reference: Array
    reference_se: Array
    bias_se: Array
    p_bias: Array
    p_sign: Array  # Of one-hot's effect.
    is_indirect: Array

    def table(self, fits: TwoFits, has_misfit: bool) -> pd.DataFrame:
        """An indirect bias rests on rows whose noise its error cannot follow, so it counts only if `has_misfit`."""
        bias = self.encoded - self.reference
        p_bias = np.where(self.is_indirect & (not has_misfit), np.nan, self.p_bias)
        # A flip needs a real bias, and a one-hot effect whose own sign is beyond doubt.
        is_opposite = (self.encoded * self.reference < 0) & (np.abs(self.encoded) > fits.rounding)
        p_flip = np.maximum(p_bias, self.p_sign)
        assignment = fits.layout.design.assignment
        return fits.layout.levels.table(
            column=assignment.column.astype(np.int64),
            sign=assignment.sign.astype(np.int64),
            encoded=self.encoded,
            reference=self.reference,
            reference_se=np.where(np.isnan(self.reference), np.nan, self.reference_se),
            bias=bias,
            bias_se=np.where(np.isnan(bias), np.nan, self.bias_se),
            biased=is_discovery(p_bias),
            sign_flipped=is_opposite & is_discovery(np.where(is_opposite | np.isnan(p_flip), p_flip, 1)),
            estimable=~np.isnan(bias),
        )


@dataclass(frozen=True, eq=False)
class LevelEffects:
    """A *unit variance* is what the textbook gives at dispersion 1. A *scale* is a level's own dispersion.

    `noise` is of the encoded fit.
    """

    fits: TwoFits
    units: Units
    noise: Noise
    rng: np.random.Generator

    def figures(self, has_tests: bool) -> LevelFigures:
        encoded = _known_effects(self.fits.encoded)
        reference = _known_effects(self.fits.reference)
        bias = encoded - reference
        p_bias, p_sign = self._p_values(~np.isnan(bias) & has_tests)
        is_indirect = (self._unit_bias_variance > 2 * self._local_unit_variance) & (not self.fits.is_classical)
        errors = self._reference_error(), self._bias_error(bias)
        return LevelFigures(encoded, reference, *errors, p_bias, p_sign, is_indirect)

    @cached_property
    def _unit_variance(self) -> Array:
        """Of one-hot's unshrunk effects, at the encoded fit's weights."""
        return self.fits.reference.effects.variances(self.fits.misfit.solver, self.rng)

    @cached_property
    def _unit_bias_variance(self) -> Array:
        """The fits are nested, so at equal dispersion the variance of their gap is the gap between their variances."""
        encoded = self.fits.encoded
        if not self._is_exact:  # Two sampled variances cannot be subtracted, so the gap itself is sampled.
            seeds = self.rng.spawn(N_VARIANCE_DRAWS)
            return np.asarray(np.mean(np.square(in_threads(self._bias_of_noise, seeds)), axis=0))
        gap = self._unit_variance - encoded.effects.variances(encoded.fit.unshrunk.solver, self.rng)
        return np.asarray(np.maximum(gap, 0))

    def _bias_of_noise(self, rng: np.random.Generator) -> Array:
        fits = self.fits
        fit = self.fits.encoded.fit
        left = fit.unshrunk.solver.residualise(np.sqrt(fit.weights) * rng.standard_normal(len(fit.weights)), 1e-4)
        return fits.reference.effects.values(fits.misfit.solver.regress(left, 1e-4))

    @cached_property
    def _local_unit_variance(self) -> Array:
        return self._local_variance(np.ones(len(self.fits.layout.levels)))

    @cached_property
    def _unshrunk_bias(self) -> Array:
        return -self.fits.reference.effects.values(self.fits.misfit.coef)

    @cached_property
    def _is_exact(self) -> bool:
        fits = self.fits
        return all(isinstance(linear.solver, DirectSolver) for linear in (fits.misfit, fits.encoded.fit.unshrunk))

    def _p_values(self, is_wanted: Array) -> tuple[Array, Array]:
        """For the bias, and for the sign of one-hot's effect."""
        fits = self.fits
        df = np.inf if self._is_exact else N_VARIANCE_DRAWS
        if fits.is_classical:
            scale = np.full(len(is_wanted), classical.noise_variance(fits))
            df = min(df, fits.residual_df) if fits.is_gaussian else df
            is_wanted = is_wanted & (fits.is_gaussian | self.noise.is_testable(fits.is_gaussian))
        else:
            scale = self.noise.for_tests()
            is_wanted = is_wanted & self.noise.is_testable(fits.is_gaussian)
        bias = np.where(is_wanted, self._unshrunk_bias, np.nan)
        reference = fits.encoded.effects.values(fits.encoded.fit.unshrunk.coef) - bias
        return (
            two_sided(bias, np.sqrt(self._bias_variance(scale)), df, fits.rounding),
            two_sided(reference, np.sqrt(self._unit_variance * scale), df, fits.rounding),
        )

    def _bias_variance(self, scale: Array) -> Array:
        """A bias has noise from the level's own rows, from its partners in its column, and from other features.

        The first two have the variance (1 - p)^2 s / I + sum_k v^2 v_k^2 s_k I_k / N^2, where I is a level's
        information, v its value, s its scale, N the column's information and p the level's share of that. The
        rest of the unit variance is scaled by the other levels that this one meets in its rows.
        """
        unit = self._unit_bias_variance
        if self.fits.is_classical:
            return np.asarray(unit * scale)
        local_unit = self._local_unit_variance
        local = self._local_variance(scale)
        local_part = np.minimum(unit, local_unit)
        met = self._over_neighbours(local) * reciprocal(self._over_neighbours(local_unit))
        return np.asarray(local_part * local * reciprocal(local_unit) + (unit - local_part) * np.maximum(met, scale))

    def _local_variance(self, scale: Array) -> Array:
        layout = self.fits.layout
        information = self.noise.information
        entries = Entries.of(layout.assignment, layout.is_shared)
        level = entries.level
        own = entries.value**2 * information[level]
        inverse_total = reciprocal(entries.by_column(own))[entries.column]
        partners = np.maximum(entries.by_column(own * scale[level])[entries.column] - own * scale[level], 0)
        by_entry = (1 - own * inverse_total) ** 2 * (scale * reciprocal(information))[level]
        by_entry += partners * (entries.value * inverse_total) ** 2
        mean = np.bincount(level, by_entry, len(scale)) / np.maximum(np.bincount(level, minlength=len(scale)), 1)
        return np.where(layout.is_silent, scale * reciprocal(information), mean)

    def _over_neighbours(self, values: Array) -> Array:
        """For each level, the sum over its rows of the values of the other levels there."""
        fits = self.fits
        by_row = fits.reference.fit.model.squares[:, : len(values)] @ values
        everything = self.units.totals(by_row * fits.encoded.fit.weights, 2)
        others = everything - values * self.units.totals(fits.encoded.fit.weights, 4)
        return np.where(others > 1e-9 * everything, others, 0)

    @cached_property
    def _reference_noise(self) -> Noise:
        return Noise.of(self.fits, self.units, self.fits.reference.fit.unshrunk)

    @cached_property
    def _error_scale(self) -> Array:
        """Each level's dispersion under one-hot. It is blank for a feature none of whose levels has two units."""
        fits = self.fits
        noise = self._reference_noise
        levels = self.fits.layout.levels
        if fits.residual_df <= 0:
            return np.full(len(levels), np.nan if fits.is_gaussian else 1.0)
        has_spread = levels.by_feature(noise.n_units - 1) > 0.5
        return np.where(has_spread[levels.feature_index], noise.for_errors(fits.is_gaussian), np.nan)

    @cached_property
    def _information_ratio(self) -> Array:
        """Each level's information under one-hot's weights, over that under the encoded fit's."""
        own = self.fits.reference.fit.unshrunk.solver.information[: len(self.noise.information)]
        return np.asarray(own * reciprocal(self.noise.information))

    @cached_property
    def _own_unit_variance(self) -> Array:
        return np.asarray(self._unit_variance * reciprocal(self._information_ratio))

    @cached_property
    def _unshrunk_share(self) -> Array:
        """What the ridge leaves of each effect: prior variance over prior plus sampling variance."""
        layout = self.fits.layout
        membership = layout.membership
        share = layout.mass * (membership @ reciprocal(membership.T @ layout.mass))
        centred_prior = 1 - 2 * share + membership @ (membership.T @ share**2)
        return np.asarray(centred_prior * reciprocal(centred_prior + self.fits.penalty * self._own_unit_variance))

    def _reference_error(self) -> Array:
        """Under a penalty it is the posterior standard deviation."""
        fits = self.fits
        fit = self.fits.reference.fit
        if fits.is_gaussian and not fits.penalty:
            unit = self._unit_variance
        elif fits.is_classical or not fits.penalty:
            unit = fits.reference.effects.variances(fit.ridge_solver, self.rng)
        else:
            unit = self._own_unit_variance * self._unshrunk_share
        scale = classical.residual_variance(fits, fit) if fits.is_classical else self._error_scale
        return np.asarray(np.sqrt(unit * scale))

    def _bias_error(self, bias: Array) -> Array:
        fits = self.fits
        if fits.is_classical:
            scale = np.full(len(bias), classical.noise_variance(fits))
        else:
            scale = self._error_scale * self._information_ratio
        error = np.where(np.isnan(scale), np.nan, np.sqrt(self._bias_variance(np.nan_to_num(scale))))
        if not fits.penalty:
            return np.asarray(error)
        # What shrinkage alone puts between the two fits is no evidence of bias, so it counts as error.
        share = self._unshrunk_share
        return np.asarray(np.hypot(share * error, bias - share * self._unshrunk_bias))


def _known_effects(side: Side) -> Array:
    return np.where(side.has_effect, side.effects.values(side.fit.coef), np.nan)
