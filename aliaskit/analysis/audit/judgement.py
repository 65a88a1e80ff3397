"""From an audited design to its records: its standing, and its findings."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan, nan
from typing import Any

from aliaskit.analysis.advice import candidates
from aliaskit.analysis.advice.resizer import PRESENT, Resizer
from aliaskit.analysis.advice.variants import Variant
from aliaskit.analysis.audit import findings, level_findings, unseen
from aliaskit.analysis.records import TOLERABLE_LOSS, Finding, Standing
from aliaskit.base.checks import MAX_COLUMNS
from aliaskit.base.types import Array
from aliaskit.gain_lost.forecast import FORECAST_ERROR, FORECAST_ERROR_IF_POOLED

_FAULTS = ("writes NaN", "drift")
_REPAIRABLE = ("missing", "identifiers")


@dataclass(frozen=True)
class Judgement:
    """`from_rows` are the findings that needed the rows, and `new_levels` is what any new rows showed."""

    resizer: Resizer
    from_rows: tuple[Finding, ...]
    new_levels: Mapping[str, Array] | None

    @cached_property
    def loss(self) -> tuple[str, float, float]:
        """Its basis, the loss, and its standard error."""
        design = self.resizer.design
        losses = self.resizer.losses
        if losses.outcome and not losses.is_measured:
            return "no gain", nan, nan
        if not losses.outcome and design.levels.count.max() == 1 and design.pooled_tally.levels_aliased:
            return "no repeats", nan, nan
        loss, error = losses.of(PRESENT, lambda: design.assignment)
        if isnan(loss):
            return ("uses outcome", nan, nan) if design.assignment.uses_outcome else ("forecast", 0.0, nan)
        return "measured" if losses.is_measured else "forecast", loss, error

    @property
    def loses_too_much(self) -> bool:
        basis, loss, _ = self.loss
        return loss > TOLERABLE_LOSS or basis == "no repeats"

    @cached_property
    def _evident(self) -> list[Finding]:
        """The findings that take no search of the levels. The faults that can lead a verdict are among them."""
        design = self.resizer.design
        drift = unseen.find_drift(design, self.new_levels) if self.new_levels else ()
        return [*level_findings.fatal_gaps(design.levels, self.resizer.encoding), *self.from_rows, *drift]

    @cached_property
    def _at_any_loss(self) -> list[Finding]:
        design = self.resizer.design
        of_the_levels = level_findings.of_the_levels(design, self.resizer.encoding)
        return [*findings.of_the_hash(design), *of_the_levels, *self._evident]

    @cached_property
    def as_it_is(self) -> Standing:
        """The standing without remedies, each of which costs as much to try as the design. A verdict needs no more."""
        basis, loss, error = self.loss
        design = self.resizer.design
        variant = self.resizer.variant
        faults = [finding for finding in self._evident if finding.kind in _FAULTS]
        return Standing(
            design.assignment.n_columns,
            design.hasher is not None,
            basis,
            loss,
            error,
            variant.tool if variant else None,
            self._figures(),
            tuple(sorted(faults, key=lambda fault: -fault.severity)),
        )

    def with_remedies(self) -> Standing:
        standing = self.as_it_is
        if standing.basis == "no repeats":
            return replace(standing, remedies=candidates.wider_by_aliasing(self.resizer, self._at_any_loss))
        if self.loses_too_much or any(fault.remedy == "missing" for fault in standing.faults):
            return replace(standing, remedies=candidates.find_remedies(self.resizer, self._at_any_loss))
        return standing

    def _figures(self) -> dict[str, Any]:
        design = self.resizer.design
        variant = self.resizer.variant
        aliased = float(design.pooled_tally.measures()["levels_aliased"])
        is_unaliased = not aliased and design.assignment.is_single and design.assignment.column.min() >= 0
        miss = FORECAST_ERROR if design.hasher else FORECAST_ERROR_IF_POOLED
        figures = {"levels_aliased": aliased, "is_unaliased": is_unaliased, "forecast_error": miss}
        if variant is not None and variant.hasher.scheme_name == "keras" and not variant.hasher.blocks:
            figures |= self._with_a_layer_each(variant)
        return figures | dict(self.resizer.losses.outcome)

    def _with_a_layer_each(self, variant: Variant) -> dict[str, float]:
        """Keras's users give each feature a layer, so one width for several features has a second reading."""
        n_layers = len(self.resizer.encoding.plan.names)
        width = variant.hasher.n_columns * n_layers
        if n_layers == 1 or width > MAX_COLUMNS:
            return {}
        layers = replace(self.resizer, variant=variant.changed(per_feature=True, n_columns=width))
        return {"layer_each": layers.loss(width)}

    def findings(self, standing: Standing, cost: Array | None) -> list[Finding]:
        """Worst first. Ordinary collisions, small gaps and identifiers count only if the design loses too much."""
        design = self.resizer.design
        found = self._at_any_loss
        if design.assignment.on_purpose:
            found = [*found, *findings.of_pooling(design)]
        elif self.loses_too_much and not _is_mended_in_place(standing):
            found = [*found, *findings.of_collisions(design, cost)]
        found = [finding for finding in found if self._is_material(finding)]
        if self.resizer.losses.outcome.get("n_dropped"):
            found.append(Finding("rows left out", -1, self.resizer.losses.outcome, "none"))
        return sorted(found, key=lambda finding: -round(finding.severity, 9))

    def _is_material(self, finding: Finding) -> bool:
        if finding.kind == "missing" and self.resizer.losses.outcome and not self.loses_too_much:
            return False
        return finding.kind not in _REPAIRABLE or finding.severity >= TOLERABLE_LOSS / 2


def _is_mended_in_place(standing: Standing) -> bool:
    """Whether the loss comes from gaps, equal keys or identifiers, so that ordinary collisions are not its cause."""
    return any(
        remedy.gain_lost <= TOLERABLE_LOSS and set(remedy.changes) <= {"missing", "keys", "drop"}
        for remedy in standing.remedies
    )
