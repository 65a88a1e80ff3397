"""Turn the two fits into the tables of `effects`, each when it is first read.

The covariates' tables take a few solves, and the levels' table can take many, so a user pays only for what they read.
Each table has a random seed of its own, so the order of reading changes nothing.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.audit.finding_words import look_alike_notes
from aliaskit.analysis.effects import classical
from aliaskit.analysis.effects.alias_weights import AliasWeights
from aliaskit.analysis.effects.column_table import column_table
from aliaskit.analysis.effects.column_tests import FEW_CLUSTERS, SPARSE, ColumnTests, Misfits, welch_tests
from aliaskit.analysis.effects.covariate_tables import CovariateTables, covariate_tables, describe_errors
from aliaskit.analysis.effects.level_effects import LevelEffects
from aliaskit.analysis.effects.noise import Noise, Units
from aliaskit.analysis.effects.significance import FALSE_ALARM_RATE
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.analysis.effects.verdict import baseline_sentences
from aliaskit.analysis.effects.whole_model import SATURATED, WholeTest, bootstrap_test, share_lost
from aliaskit.analysis.structure.relations import constant_within, describe_relation, find_relations
from aliaskit.base.errors import option
from aliaskit.base.wording import counted, listing, printable, quoted
from aliaskit.io.covariates import Terms
from aliaskit.linalg.model_matrix import reciprocal
from aliaskit.linalg.solver import DirectSolver
from aliaskit.models.contrasts import N_VARIANCE_DRAWS
from aliaskit.models.glm import count_events
from aliaskit.models.nested import Linear
from aliaskit.models.sandwich import Clustering
from aliaskit.models.separation import Separation


@dataclass(frozen=True, eq=False)
class Tables:
    """The fits, what else the tables are made from, and the tables themselves as properties."""

    fits: TwoFits
    terms: Terms
    separation: Separation
    clustering: Clustering
    n_dropped: int
    seed: int

    def _rng(self, stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream])

    @property
    def _withheld(self) -> str:
        """Why no test can be trusted, or ""."""
        fits = self.fits
        if fits.layout.design.assignment.uses_outcome:
            return "the encoder chose its columns from the outcome"
        if fits.is_classical and fits.residual_df <= 0 and fits.response.family != "poisson":
            return SATURATED
        return ""

    @cached_property
    def _units(self) -> list[Units]:
        return [Units(self.fits.layout.z, part.codes) for part in self.clustering.parts]

    def _noise_of(self, linear: Linear) -> Noise:
        fits = self.fits
        if fits.is_classical:
            return Noise.classical(
                fits, self._units[0].totals(linear.solver.weights, 2), classical.noise_variance(fits)
            )
        return Noise.of(fits, self._units, linear)

    @cached_property
    def _noise(self) -> Noise:
        return self._noise_of(self.fits.pure_error)

    @cached_property
    def _misfits(self) -> Misfits:
        """Where features nest, one-hot cannot tell their effects apart. A level's mean residual then stands in."""
        fits = self.fits
        variance, df = fits.reference.effects.variances(fits.misfit.solver, self._rng(0))
        found = Misfits.of(fits, self._noise, fits.level_misfits, variance, df)
        if fits.reference.has_effect.all():
            return found
        encoded = fits.encoded.fit.unshrunk
        noise = self._noise_of(encoded)
        inverse = reciprocal(noise.information)
        mean = self._units[0].totals(encoded.residuals) * inverse
        return found.where(fits.reference.has_effect, Misfits.of(fits, noise, mean, inverse, np.inf))

    @cached_property
    def _covariate_tables(self) -> CovariateTables:
        return covariate_tables(self.fits, self.separation, self.terms, self.clustering, not self._withheld)

    @property
    def covariates(self) -> pd.DataFrame:
        return self._covariate_tables.terms

    @property
    def shifts(self) -> pd.DataFrame:
        return self._covariate_tables.shifts

    @property
    def curves(self) -> pd.DataFrame:
        return self._covariate_tables.curves

    @cached_property
    def alias_weights(self) -> AliasWeights:
        return AliasWeights.of(self.fits)

    @cached_property
    def columns(self) -> pd.DataFrame:
        return column_table(self.fits, self._units, self._noise, self.column_tests, self._rng(1))

    @cached_property
    def column_tests(self) -> ColumnTests:
        """All that the verdict needs of `columns`, without the cost of the coefficients' errors."""
        fits = self.fits
        if self._withheld:
            return ColumnTests.none(fits.layout.assignment, self._withheld)
        if fits.removes_nothing:
            return ColumnTests.none(fits.layout.assignment, "no constraint: the encoding removes nothing")
        if fits.is_classical and classical.has_wald_tests(fits):
            return classical.wald_tests(fits, self._noise)
        return welch_tests(fits, self._misfits, SPARSE if self.clustering.is_by_row else FEW_CLUSTERS)

    @cached_property
    def levels(self) -> pd.DataFrame:
        fits = self.fits
        noise = self._noise if fits.is_gaussian else self._noise_of(fits.reference.fit.unshrunk)
        does_harm = bool(self.columns["harmful"].any()) or self._whole_test.p_value < FALSE_ALARM_RATE
        return LevelEffects(fits, self._misfits, noise, self._rng(2)).table(not self._withheld, does_harm)

    @cached_property
    def _whole_test(self) -> WholeTest:
        fits = self.fits
        if self._withheld or fits.removes_nothing:
            return WholeTest(withheld=self._withheld or "the encoding removes nothing")
        if fits.is_classical and (fits.is_gaussian or not fits.penalty):  # Shrunk fits have no textbook test.
            return classical.whole_test(fits, self._noise)
        # Under two-way clusters, each way gives the signs in turn, and the encoding must fail both tests.
        tests = [bootstrap_test(fits, self._units, way, self._noise, self._rng(3)) for way in self._units[:2]]
        return max(tests, key=lambda test: np.inf if test.withheld else test.p_value)

    def _share_lost(self) -> tuple[float, float]:
        fits = self.fits
        if fits.removes_nothing and not self._withheld:
            return 0.0, 0.0
        if self._whole_test.withheld:
            return np.nan, np.nan
        # A two-way variance errs on the high side, which would take too much from the loss.
        noise = self._noise if len(self._units) == 1 else Noise.of(fits, self._units[:1], fits.pure_error)
        return share_lost(fits, noise, self._misfits, min(self._n_clusters))

    @property
    def _n_clusters(self) -> list[int]:
        return [int(np.count_nonzero(way.sums(np.ones(len(self.fits.response))))) for way in self.clustering.ways]

    @cached_property
    def whole(self) -> dict[str, Any]:
        """The part of the summary that is about the encoding as a whole."""
        fits = self.fits
        lost, lost_high = self._share_lost()
        return {
            "family": fits.response.family,
            "n_rows": fits.layout.levels.n_rows,
            "n_events": np.nan if fits.is_gaussian else count_events(fits.response),
            "n_dropped": self.n_dropped,
            "n_levels": len(fits.layout.levels),
            "n_columns": fits.layout.design.assignment.n_columns,
            "penalty": fits.penalty,
            "test": self._whole_test.name,
            "statistic": self._whole_test.statistic,
            "df": fits.rank_lost,
            "p_value": self._whole_test.p_value,
            "withheld": self._whole_test.withheld,
            "effect_lost": lost,
            "effect_lost_high": lost_high,
        }

    @cached_property
    def summary(self) -> dict[str, Any]:
        fits = self.fits
        rank = fits.reference.fit.unshrunk.solver.rank
        full_rank = 1 + len(self.terms) + len(fits.layout.levels) - len(fits.layout.centred_features)
        errors = self.covariates["errors"].unique().tolist() or [describe_errors(fits, self.clustering)]
        return self.whole | {
            "rank_encoded": fits.encoded.fit.unshrunk.solver.rank,
            "rank_reference": rank,
            "rank_lost": fits.rank_lost,
            "rank_never_had": max(full_rank - rank, 0),
            "columns_tested": int(self.columns["p_value"].notna().sum()),
            "columns_harmful": int(self.columns["harmful"].sum()),
            "levels_biased": int(self.levels["biased"].sum()),
            "errors": "; ".join(errors),
            "n_set_aside": sum(self.separation.n_rows.values()),
        }

    @property
    def notes(self) -> list[str]:
        notes = [*self._notes_on_rows(), *self._notes_on_blanks(), *self._notes_on_errors()]
        return [*notes, *baseline_sentences(self.shifts), *look_alike_notes(self.fits.layout.design)]

    def _notes_on_rows(self) -> Iterator[str]:
        if self.n_dropped:
            response = self.fits.response
            optional = {"weight": response.weights, "offset": response.offset, "cluster": self.clustering.ways[0].codes}
            parts = ["outcome", "covariate", *(name for name, values in optional.items() if values is not None)]
            zero = "" if response.weights is None else ", or a weight of 0"
            missing = f"{', '.join(parts[:-1])} or {parts[-1]}"
            yield f"Dropped {counted(self.n_dropped, 'row')} with a missing {missing}{zero}."

    def _notes_on_blanks(self) -> Iterator[str]:
        fits = self.fits
        summary = self.summary
        if self._withheld:
            yield f"Tests are withheld: {self._withheld}."
        elif summary["withheld"]:
            yield f"The test against one-hot is withheld: {summary['withheld']}."
        elif n_untested := int((fits.layout.is_shared & (self._noise.own_df == 0)).sum()):
            yield (
                f"The noise of {counted(n_untested, 'aliased level')} cannot be measured, for lack of "
                f"{'rows' if self.clustering.is_by_row else 'clusters'}. The bound on the loss assumes the worst there."
            )
        for name, reason in self.shifts["blank"].items():
            if reason:
                yield f"The covariate {quoted(name)} has blank coefficients: {reason}."
        if n_blank := int((~self.levels["estimable"]).sum()):
            yield f"The effects of {counted(n_blank, 'level')} cannot be estimated, and are blank: {self._why_blank()}."
        if summary["rank_never_had"] and fits.ranks_are_exact:
            yield (
                f"One-hot itself lacks {counted(summary['rank_never_had'], 'dimension')}, because some levels or "
                "covariates add up from others. The encoding is not to blame for those."
            )
        if not fits.is_in_centre.all():
            yield "Effects are centred on each feature's main connected set of levels."

    def _why_blank(self) -> str:
        rows = self.fits.layout.rows
        reasons = [describe_relation(relation) for relation in find_relations(rows)]
        if any(feature.parents for feature in rows.levels.features):
            reasons.append("a cross's levels add up to its parents'")
        for covariate in self.separation.covariates:
            relations = constant_within(rows, covariate.name, covariate.values[self.separation.is_kept])
            reasons += map(describe_relation, relations[:1])
        return listing(reasons) or "on these rows they add up from other levels or from the covariates"

    def _notes_on_errors(self) -> Iterator[str]:
        fits = self.fits
        if fits.is_classical:
            yield "Errors are classical: they assume independent rows and the variance that the family gives."
        elif not self.clustering.is_by_row:
            n_clusters = " and within ".join(counted(count, "cluster") for count in self._n_clusters)
            yield f"Errors and tests allow for unequal variance, and for correlation within {n_clusters}."
        else:
            yield f"Tests between the two fits use robust errors. To cluster those tests, set {option('clusters')}."
        for errors, names in self.shifts.dropna(subset="encoded_size").groupby("errors").groups.items():
            yield f"For the coefficients of {listing(list(map(quoted, names)))}, errors are {printable(str(errors))}."
        dispersion = fits.pure_error.residual_sum / max(fits.residual_df, 1)
        if fits.is_classical and fits.response.family == "poisson" and dispersion > 1.25:
            yield (
                f"The counts vary {dispersion:.1f} times as much as Poisson allows, so classical errors are too "
                f"small. Leave {option('errors')} unset."
            )
        if not isinstance(fits.reference.fit.unshrunk.solver, DirectSolver):
            yield (
                f"The design is large, so the standard errors of levels are estimated from {N_VARIANCE_DRAWS} random "
                "draws. Those of the covariates need no draws."
            )
        if not fits.ranks_are_exact:
            yield "The ranks are estimates."
        if fits.penalty:
            yield f"Level effects are shrunk by a ridge of {fits.penalty:.3g}."
        if fits.response.family == "binomial" and len(self.terms):
            yield "A logistic coefficient moves toward zero when any signal is left out, even without confounding."
