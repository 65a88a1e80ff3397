"""From the two fits to the tables of `effects`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.audit.finding_words import look_alike_notes
from aliaskit.analysis.effects import classical
from aliaskit.analysis.effects.column_table import column_table
from aliaskit.analysis.effects.column_tests import ColumnTests, run_column_tests
from aliaskit.analysis.effects.covariate_tables import CovariateTables, covariate_tables, describe_errors
from aliaskit.analysis.effects.level_effects import LevelEffects
from aliaskit.analysis.effects.noise import Noise, Units
from aliaskit.analysis.effects.significance import FALSE_ALARM_RATE
from aliaskit.analysis.effects.two_fits import TwoFits, side_by_side
from aliaskit.analysis.effects.whole_model import SATURATED, WholeTest, run_whole_test
from aliaskit.analysis.structure.relations import constant_within, describe_relation, find_relations
from aliaskit.base.errors import option
from aliaskit.base.wording import counted, listing, printable, quoted
from aliaskit.io.covariates import Terms
from aliaskit.linalg.solver import DirectSolver
from aliaskit.models.contrasts import N_VARIANCE_DRAWS
from aliaskit.models.glm import count_events
from aliaskit.models.sandwich import Clusters
from aliaskit.models.separation import Separation


@dataclass(frozen=True, eq=False)
class Study:
    """The fits, and what else the tables are made from."""

    fits: TwoFits
    terms: Terms
    separation: Separation
    clusters: Clusters
    n_dropped: int

    @property
    def withheld(self) -> str:
        """Why no test can be trusted, or ""."""
        fits = self.fits
        if fits.layout.design.assignment.uses_outcome:
            return "the encoder chose its columns from the outcome"
        if fits.is_classical and fits.residual_df <= 0 and fits.response.family != "poisson":
            return SATURATED
        return ""

    def tables(self, seed: int | None) -> dict[str, Any]:
        fits = self.fits
        for_levels, for_whole = np.random.default_rng(seed).spawn(2)
        units = Units.of(fits.layout.z, fits.response.clusters)
        noise = Noise.of(fits, units, fits.encoded.fit.unshrunk)

        jobs: list[Callable[[], Any]] = [
            lambda: LevelEffects(fits, units, noise, for_levels).figures(not self.withheld),
            lambda: self._whole_test(units, noise, for_whole),
            lambda: covariate_tables(fits, self.separation, self.terms, self.clusters, not self.withheld),
        ]
        figures, whole, covariates = side_by_side(fits.layout.levels, jobs, "Estimating errors")
        columns = column_table(fits, noise, self._column_tests(noise), figures.reference, for_levels)
        levels = figures.table(fits, has_misfit=whole.p_value < FALSE_ALARM_RATE or columns["harmful"].any())
        summary = self._summary(whole, levels, columns, covariates)
        notes = [*self._notes_on_rows(), *self._notes_on_blanks(summary, levels, covariates)]
        notes += [*self._notes_on_errors(covariates, noise), *look_alike_notes(fits.layout.design)]
        return {
            "levels": levels,
            "columns": columns,
            "covariates": covariates.terms,
            "shifts": covariates.shifts,
            "curves": covariates.curves,
            "summary": summary,
            "notes": notes,
        }

    def _whole_test(self, units: Units, noise: Noise, rng: np.random.Generator) -> WholeTest:
        fits = self.fits
        if self.withheld:
            return WholeTest(withheld=self.withheld)
        if not fits.rank_lost:
            return WholeTest(lost=0.0, lost_high=0.0, withheld="the encoding removes nothing")
        robust = run_whole_test(fits, units, noise, rng)
        return classical.whole_test(fits, noise, robust) if fits.is_classical else robust

    def _column_tests(self, noise: Noise) -> ColumnTests:
        fits = self.fits
        if self.withheld:
            return ColumnTests.none(fits.layout.assignment, self.withheld)
        if not fits.rank_lost:
            return ColumnTests.none(fits.layout.assignment, "no constraint: the encoding removes nothing")
        if fits.is_classical and classical.has_wald_tests(fits):
            return classical.wald_tests(fits, noise)
        return run_column_tests(fits, noise)

    def _summary(
        self, whole: WholeTest, levels: pd.DataFrame, columns: pd.DataFrame, covariates: CovariateTables
    ) -> dict[str, Any]:
        fits = self.fits
        layout = self.fits.layout
        rank = fits.reference.fit.unshrunk.solver.rank
        full_rank = 1 + len(self.terms) + len(layout.levels) - len(layout.centred_features)
        errors = covariates.terms["errors"].unique().tolist() or [describe_errors(fits, self.clusters)]
        return {
            "family": fits.response.family,
            "n_rows": layout.levels.n_rows,
            "n_events": np.nan if fits.is_gaussian else count_events(fits.response),
            "n_dropped": self.n_dropped,
            "n_levels": len(layout.levels),
            "n_columns": layout.design.assignment.n_columns,
            "penalty": fits.penalty,
            "test": whole.name,
            "statistic": whole.statistic,
            "df": fits.rank_lost,
            "p_value": whole.p_value,
            "withheld": whole.withheld,
            "rank_encoded": fits.encoded.fit.unshrunk.solver.rank,
            "rank_reference": rank,
            "rank_lost": fits.rank_lost,
            "rank_never_had": max(full_rank - rank, 0),
            "columns_tested": int(columns["p_value"].notna().sum()),
            "columns_harmful": int(columns["harmful"].sum()),
            "levels_biased": int(levels["biased"].sum()),
            "effect_lost": whole.lost,
            "effect_lost_high": whole.lost_high,
            "errors": "; ".join(errors),
            "n_set_aside": sum(self.separation.n_rows.values()),
        }

    def _notes_on_rows(self) -> Iterator[str]:
        if self.n_dropped:
            response = self.fits.response
            optional = {"weight": response.weights, "offset": response.offset, "cluster": response.clusters}
            parts = ["outcome", "covariate", *(name for name, values in optional.items() if values is not None)]
            zero = "" if response.weights is None else ", or a weight of 0"
            gaps = f"{', '.join(parts[:-1])} or {parts[-1]}"
            yield f"Dropped {counted(self.n_dropped, 'row')} with a missing {gaps}{zero}."

    def _notes_on_blanks(
        self, summary: dict[str, Any], levels: pd.DataFrame, covariates: CovariateTables
    ) -> Iterator[str]:
        fits = self.fits
        if self.withheld:
            yield f"Tests are withheld: {self.withheld}."
        elif summary["withheld"]:
            yield f"The test against one-hot is withheld: {summary['withheld']}."
        for name, reason in covariates.shifts["blank"].items():
            if reason:
                yield f"The covariate {quoted(name)} has blank coefficients: {reason}."
        if n_blank := int((~levels["estimable"]).sum()):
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

    def _notes_on_errors(self, covariates: CovariateTables, noise: Noise) -> Iterator[str]:
        fits = self.fits
        if fits.is_classical:
            yield "Errors are classical: they assume independent rows and the variance that the family gives."
        elif self.clusters.codes is not None:
            n_clusters = counted(len(np.unique(self.clusters.codes)), "cluster")
            yield f"Errors and tests allow for unequal variance, and for correlation within {n_clusters}."
        else:
            yield "Errors and tests allow for unequal variance, and take rows to be independent given their levels."
        for errors, names in covariates.shifts.dropna(subset="encoded_size").groupby("errors").groups.items():
            yield f"The errors of {listing([quoted(name) for name in names])} are {printable(str(errors))}."
        dispersion = float(np.median(noise.dispersion))
        if fits.is_classical and fits.response.family == "poisson" and dispersion > 1.25:
            yield (
                f"The counts vary {dispersion:.1f} times as much as Poisson allows, so classical errors are too "
                f"small. Leave {option('errors')} unset."
            )
        if not isinstance(fits.reference.fit.unshrunk.solver, DirectSolver):
            yield (
                f"The design is too large to factorise, so the errors of levels come from {N_VARIANCE_DRAWS} random "
                "draws. The covariates' errors do not."
            )
        if not fits.ranks_are_exact:
            yield "The ranks are estimates."
        if fits.penalty:
            yield f"Level effects are shrunk by a ridge of {fits.penalty:.3g}."
        if fits.response.family == "binomial" and len(self.terms):
            yield "A logistic coefficient moves toward zero when any signal is left out, even without confounding."
