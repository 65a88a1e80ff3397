"""Contrasts of the covariates' terms under both fits, with their errors and the error of the shift between them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from aliaskit.analysis.effects import classical
from aliaskit.analysis.effects.two_fits import Side, TwoFits
from aliaskit.analysis.structure.relations import groupings_of
from aliaskit.base.threads import stop_if_abandoned
from aliaskit.base.types import Array
from aliaskit.io.covariates import Terms
from aliaskit.models.contrasts import is_zero
from aliaskit.models.nested import Linear
from aliaskit.models.sandwich import Clusters, Sandwich, difference_error, satterthwaite

# With fewer effective clusters than this, a feature's levels are not taken as clusters unasked.
LEAST_EFFECTIVE_CLUSTERS = 10
_MOST_TERMS_TO_CHOOSE_BY = 5
FIGURES = (
    *("encoded", "encoded_se", "encoded_df", "reference", "reference_se", "reference_df"),
    *("shift", "shift_se", "shift_df", "correction"),
)


def _covariate_estimate(fits: TwoFits, side: Side) -> Linear:
    """Covariates stand as fitted under a penalty that the user chose. An estimated one is only a means."""
    fit = side.fit
    if not (fits.is_penalty_given and fits.penalty):
        return fit.unshrunk
    return Linear(fit.ridge_solver, fit.coef, fits.weighted(fits.response.values - fit.mean))


@dataclass(frozen=True, eq=False)
class _Reading:
    """One fit's view of the covariates. A contrast here is a weight for each term."""

    fits: TwoFits
    side: Side
    terms: Terms

    @cached_property
    def _probed(self) -> Array:
        """Terms by probes: how each term's coefficient moves along directions that the data cannot see."""
        return np.asarray(self.side.terms @ self.side.fit.unshrunk.solver.probes)

    @cached_property
    def _is_in_basis(self) -> Array:
        return self.fits.basis.has_term(self.terms)

    def is_estimable(self, contrast: Array) -> bool:
        size = np.linalg.norm(self.side.terms.T @ contrast)
        return bool(size and self._is_in_basis[contrast != 0].all() and is_zero(contrast @ self._probed / size))

    @cached_property
    def correction(self) -> Array:
        fits = self.fits
        if fits.response.family != "binomial" or fits.is_penalty_given:
            return np.zeros(len(self.terms))
        side = self.side if fits.rank_lost else fits.reference  # Fits that are the same must stay so.
        return np.asarray(-side.terms @ side.fit.logistic_bias(fits.shrinkage.dispersion))

    def _sandwich(self, linear: Linear) -> Sandwich:
        each = np.eye(len(self.terms))
        numeric = [at for at in np.flatnonzero(~self.terms.is_indicator) if self.is_estimable(each[at])]
        return Sandwich(linear, self.side.terms[numeric].toarray().T, self.fits.response.weights)

    @cached_property
    def unshrunk(self) -> Sandwich:
        return self._sandwich(self.side.fit.unshrunk)

    @cached_property
    def reported(self) -> Sandwich:
        linear = _covariate_estimate(self.fits, self.side)
        return self.unshrunk if linear is self.unshrunk.linear else self._sandwich(linear)

    @cached_property
    def _variance(self) -> float:
        return classical.residual_variance(self.fits, self.side.fit)

    def value(self, contrast: Array, sandwich: Sandwich) -> float:
        return float(contrast @ (self.side.terms @ sandwich.linear.coef + self.correction))

    def pull(self, contrast: Array, sandwich: Sandwich) -> Array:
        return sandwich.pull(self.side.terms.T @ contrast)

    def error(self, contrast: Array, pull: Array, clusters: Clusters) -> tuple[float, float]:
        """The standard error, and its degrees of freedom."""
        linear = self.reported.linear
        if not self.fits.is_classical:
            return self.reported.error(pull, clusters)
        vector = self.side.terms.T @ contrast
        error = np.sqrt(max(vector @ linear.solver.solve(vector), 0) * self._variance)
        return float(error), self.side.fit.unshrunk.residual_df if self.fits.is_gaussian else np.inf


class Shifts:
    """`given` are the user's clusters, or single rows."""

    def __init__(self, fits: TwoFits, terms: Terms, given: Clusters) -> None:
        self.fits = fits
        self.given = given
        self.encoded = _Reading(fits, fits.encoded, terms)
        self.reference = _Reading(fits, fits.reference, terms)

    @cached_property
    def _candidates(self) -> list[Clusters]:
        return [
            Clusters(grouping.name, grouping.codes.astype(np.intp))
            for grouping in groupings_of(self.fits.layout.rows)
            if LEAST_EFFECTIVE_CLUSTERS < grouping.size < len(grouping.codes)
        ]

    def choose_clusters(self, contrasts: Array) -> Clusters:
        """For one covariate's contrasts: of the features with enough effective clusters, the one that errs most."""
        if self.given.codes is not None or self.fits.is_classical or not self._candidates:
            return self.given
        for reading in (self.reference, self.encoded):
            known = [contrast for contrast in contrasts if reading.is_estimable(contrast)]
            if known:
                step = -(-len(known) // _MOST_TERMS_TO_CHOOSE_BY)
                return self._worst_candidate(reading, known[::step])
        return self.given

    def _worst_candidate(self, reading: _Reading, contrasts: list[Array]) -> Clusters:
        sandwich = reading.reported
        df, inflation = np.zeros((2, len(contrasts), len(self._candidates)))
        for row, contrast in enumerate(contrasts):
            pull = reading.pull(contrast, sandwich)
            for column, clusters in enumerate(self._candidates):
                expected = sandwich.expected_squares(pull, clusters)
                df[row, column] = satterthwaite(expected)
                inflation[row, column] = (clusters.sums(pull * sandwich.linear.residuals) ** 2).sum() / expected.sum()
        has_enough = np.median(df, axis=0) >= LEAST_EFFECTIVE_CLUSTERS - 1e-6
        if not has_enough.any():
            return self.given
        return self._candidates[int(np.where(has_enough, inflation.mean(axis=0), -1).argmax())]

    def figures(self, contrasts: Array, clusters: Clusters) -> pd.DataFrame:
        """A row of FIGURES for each contrast, blank where it cannot be estimated."""
        return pd.DataFrame([self._figures(contrast, clusters) for contrast in contrasts], columns=FIGURES, dtype=float)

    def _figures(self, contrast: Array, clusters: Clusters) -> dict[str, float]:
        stop_if_abandoned()
        found = {"correction": 0.0}
        pulls = []
        for name, reading in (("encoded", self.encoded), ("reference", self.reference)):
            if reading.is_estimable(contrast):
                pulls.append(reading.pull(contrast, reading.reported))
                found[name] = reading.value(contrast, reading.reported)
                found[f"{name}_se"], found[f"{name}_df"] = reading.error(contrast, pulls[-1], clusters)
        if len(pulls) < 2:
            return found
        found["correction"] = float(contrast @ self.reference.correction)
        found["shift"] = found["encoded"] - found["reference"]

        if self.reference.reported is not self.reference.unshrunk:
            pulls = [reading.pull(contrast, reading.unshrunk) for reading in (self.encoded, self.reference)]
        error, found["shift_df"] = self._shift_error(pulls[0] - pulls[1])
        # A correction is approximate, so half of it counts as error, and so does all that a ridge adds to the shift.
        doubt = contrast @ (self.encoded.correction - self.reference.correction) / 2
        encoded, reference = (reading.value(contrast, reading.unshrunk) for reading in (self.encoded, self.reference))
        found["shift_se"] = float(np.linalg.norm([error, doubt, found["shift"] - (encoded - reference)]))
        return found

    def _shift_error(self, pull: Array) -> tuple[float, float]:
        """A shift is made by the level effects that these rows have, so levels are never its clusters unasked."""
        fits = self.fits
        if not fits.is_classical:
            return difference_error(self.encoded.unshrunk, self.reference.unshrunk, pull, self.given)
        variance = (fits.reference.fit.weights * pull**2).sum() * classical.noise_variance(fits)
        return float(np.sqrt(variance)), fits.residual_df if fits.is_gaussian else np.inf
