"""Estimate each covariate under both fits, with standard errors, and test the shift between the two.

Rows of one level are often correlated, as one firm's years are, so by default errors are clustered by a feature. It is
the one with the fewest effective clusters for that covariate, as the usual advice is to cluster at the coarsest level.
Another feature joins it, for two-way errors, if its rows are correlated beyond noise. Taking the widest of all the
features' intervals would also cover, but it grows with the number of features even where rows are independent.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from aliaskit.analysis.effects import classical
from aliaskit.analysis.effects.significance import FALSE_ALARM_RATE
from aliaskit.analysis.effects.two_fits import Side, TwoFits
from aliaskit.analysis.structure.relations import groupings_of
from aliaskit.base.threads import stop_if_abandoned
from aliaskit.base.types import Array
from aliaskit.io.covariates import Terms
from aliaskit.models.contrasts import is_zero
from aliaskit.models.nested import Linear
from aliaskit.models.sandwich import Clustering, Clusters, Sandwich, combine, difference_variance, satterthwaite

_LEAST_LEVELS = 8  # Clustering by a feature with fewer would make every interval uselessly wide.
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
class _Estimates:
    """One fit's view of the covariates. A contrast here is a weight for each term."""

    fits: TwoFits
    side: Side
    terms: Terms

    @cached_property
    def _probed(self) -> Array:
        """Terms by probes: how each term's coefficient moves along directions that the data cannot see."""
        return np.asarray(self.side.terms @ self.side.fit.unshrunk.solver.probes)

    def is_estimable(self, contrast: Array) -> bool:
        size = np.linalg.norm(self.side.terms.T @ contrast)
        is_in_basis = self.fits.basis.has_term(self.terms)[contrast != 0].all()
        return bool(size and is_in_basis and is_zero(contrast @ self._probed / size))

    @cached_property
    def correction(self) -> Array:
        fits = self.fits
        if fits.response.family != "binomial" or fits.is_penalty_given:
            return np.zeros(len(self.terms))
        side = fits.reference if fits.removes_nothing else self.side  # Fits that are the same must stay so.
        return np.asarray(-side.terms @ side.fit.logistic_bias(fits.shrinkage.dispersion))

    def _sandwich(self, linear: Linear) -> Sandwich:
        is_numeric = ~self.terms.is_indicator
        is_numeric[is_numeric] = list(map(self.is_estimable, np.eye(len(self.terms))[is_numeric]))
        return Sandwich(linear, self.side.terms, is_numeric, self.fits.response.weights)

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

    def error(self, contrast: Array, influence: Array, clustering: Clustering) -> tuple[float, float]:
        """The standard error, and its degrees of freedom."""
        linear = self.reported.linear
        if not self.fits.is_classical:
            variance, df = combine([self.reported.variance(influence, part) for part in clustering.parts])
            return float(np.sqrt(variance)), df
        vector = self.side.terms.T @ contrast
        error = np.sqrt(max(vector @ linear.solver.solve(vector), 0) * self._variance)
        return float(error), self.side.fit.unshrunk.residual_df if self.fits.is_gaussian else np.inf


class Shifts:
    """The covariates under both fits. `given` is the user's clustering, or single rows."""

    def __init__(self, fits: TwoFits, terms: Terms, given: Clustering) -> None:
        self.fits = fits
        self.given = given
        self.encoded = _Estimates(fits, fits.encoded, terms)
        self.reference = _Estimates(fits, fits.reference, terms)

    @cached_property
    def _candidates(self) -> list[Clusters]:
        return [
            Clusters(grouping.name, grouping.codes.astype(np.intp))
            for grouping in groupings_of(self.fits.layout.rows)
            if _LEAST_LEVELS <= grouping.size < len(grouping.codes)
        ]

    def choose_clustering(self, contrasts: Array) -> Clustering:
        """The clustering for one covariate, whose terms these contrasts pick out."""
        if not self.given.is_by_row or self.fits.is_classical or not self._candidates:
            return self.given
        for estimates in (self.reference, self.encoded):
            known = [contrast for contrast in contrasts if estimates.is_estimable(contrast)]
            if known:
                step = -(-len(known) // _MOST_TERMS_TO_CHOOSE_BY)
                return self._default_clustering(estimates.reported, known[::step])
        return self.given

    def _default_clustering(self, sandwich: Sandwich, contrasts: list[Array]) -> Clustering:
        """A design effect is the clustered variance over that of independent rows. Without correlation it is about
        chi-squared over its degrees of freedom, which count the effective clusters."""
        candidates = self._candidates
        df, design_effect = np.zeros((2, len(contrasts), len(candidates)))
        for row, contrast in enumerate(contrasts):
            influence = sandwich.influence(contrast)
            independent, _ = sandwich.variance(influence, Clusters())
            for column, clusters in enumerate(candidates):
                df[row, column] = satterthwaite(sandwich.expected_squares(influence, clusters))
                squares = clusters.sums(influence * sandwich.linear.residuals) ** 2
                design_effect[row, column] = squares.sum() / (independent or np.inf)
        coarsest = int(np.median(df, axis=0).argmin())
        p_value = np.median(chdtrc(df, df * design_effect), axis=0)
        p_value[coarsest] = 1
        other = int(p_value.argmin())
        is_correlated = p_value[other] < FALSE_ALARM_RATE / max(len(candidates) - 1, 1)
        return Clustering(tuple(candidates[at] for at in (sorted([coarsest, other]) if is_correlated else [coarsest])))

    def figures(self, contrasts: Array, clustering: Clustering) -> pd.DataFrame:
        """A row of FIGURES for each contrast, blank where it cannot be estimated."""
        rows = [self._figures(contrast, clustering) for contrast in contrasts]
        return pd.DataFrame(rows, columns=FIGURES, dtype=float)

    def _figures(self, contrast: Array, clustering: Clustering) -> dict[str, float]:
        stop_if_abandoned()
        found = {"correction": 0.0}
        influences = []
        for name, estimates in (("encoded", self.encoded), ("reference", self.reference)):
            if estimates.is_estimable(contrast):
                influences.append(estimates.reported.influence(contrast))
                found[name] = estimates.value(contrast, estimates.reported)
                found[f"{name}_se"], found[f"{name}_df"] = estimates.error(contrast, influences[-1], clustering)
        if len(influences) < 2:
            return found
        found["correction"] = float(contrast @ self.reference.correction)
        found["shift"] = found["encoded"] - found["reference"]

        if self.reference.reported is not self.reference.unshrunk:
            influences = [estimates.unshrunk.influence(contrast) for estimates in (self.encoded, self.reference)]
        error, found["shift_df"] = self._shift_error(influences[0] - influences[1])
        # A correction is approximate, so half of it counts as error, and so does all that a ridge adds to the shift.
        doubt = contrast @ (self.encoded.correction - self.reference.correction) / 2
        encoded, reference = (
            estimates.value(contrast, estimates.unshrunk) for estimates in (self.encoded, self.reference)
        )
        found["shift_se"] = float(np.linalg.norm([error, doubt, found["shift"] - (encoded - reference)]))
        return found

    def _shift_error(self, influence: Array) -> tuple[float, float]:
        """A shift is made by the level effects that these rows have, so levels are never its clusters unasked."""
        fits = self.fits
        if not fits.is_classical:
            sandwiches = self.encoded.unshrunk, self.reference.unshrunk
            variance, df = combine([difference_variance(*sandwiches, influence, part) for part in self.given.parts])
            return float(np.sqrt(variance)), df
        variance = (fits.reference.fit.weights * influence**2).sum() * classical.noise_variance(fits)
        return float(np.sqrt(variance)), fits.residual_df if fits.is_gaussian else np.inf
