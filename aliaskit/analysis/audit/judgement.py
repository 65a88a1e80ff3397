"""Judge an audited design: gather its loss, its findings and its remedies into one `Standing`.

Each step is worked out only when it is needed. The verdict needs the loss alone, the findings need the first remedy,
and only the full advice needs every remedy.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import isnan
from typing import Any

from aliaskit.analysis.advice import candidates, ranking
from aliaskit.analysis.advice.resizer import Resizer
from aliaskit.analysis.advice.variants import Variant
from aliaskit.analysis.audit import findings, level_findings, scores, unseen
from aliaskit.analysis.audit.own_model import OwnModel
from aliaskit.analysis.records import TOLERABLE_LOSS, Finding, Remedy, Standing
from aliaskit.base.checks import MAX_COLUMNS
from aliaskit.base.types import Array
from aliaskit.gain_lost.forecast import FORECAST_ERROR, FORECAST_ERROR_IF_POOLED
from aliaskit.gain_lost.shares import Share
from aliaskit.hashing.vw_labels import can_score_label

_REPAIRABLE = ("missing", "identifiers")


@dataclass(frozen=True)
class Judgement:
    """`from_rows` are the findings that needed the rows, and `new_levels` is what any later rows showed."""

    resizer: Resizer
    from_rows: tuple[Finding, ...]
    new_levels: Mapping[str, Array] | None
    own_model: OwnModel | None = None
    _tried: list[Remedy] = field(default_factory=list)

    @property
    def outcome(self) -> dict[str, Any]:
        """The outcome and one-hot's gain on it: with the user's own model if that is the judge, or else the ridge."""
        return {**self.resizer.losses.outcome, **(self.own_model.outcome if self.own_model else {})}

    @cached_property
    def loss(self) -> tuple[str, Share]:
        """Its basis, and the share that decides the advice."""
        design = self.resizer.design
        losses = self.resizer.losses
        if self.own_model is not None:
            has_gain = self.own_model.has_gain
            return ("measured", self.own_model.share) if has_gain else ("no gain", losses.of(*self.resizer.present))
        if losses.outcome.get("is_negligible"):
            return "no gain", Share()
        if not losses.outcome and design.levels.count.max() == 1 and design.pooled_tally.levels_aliased:
            return "no repeats", Share()
        if losses.outcome and not losses.is_measured:
            return "no gain", losses.of(*self.resizer.present)
        share = losses.of(*self.resizer.present)
        if isnan(share.gain_lost):
            return "uses outcome", share
        return "measured" if losses.is_measured else "forecast", share

    @property
    def loses_too_much(self) -> bool:
        basis, share = self.loss
        return share.gain_lost > TOLERABLE_LOSS or basis == "no repeats"

    @cached_property
    def _evident(self) -> list[Finding]:
        """The findings that take no search of the levels. Those that belong in a verdict are among them."""
        design = self.resizer.design
        is_by_time = bool(self.resizer.losses.outcome.get("unseen_by_time"))
        drift = unseen.find_drift(design, self.new_levels, is_by_time) if self.new_levels else ()
        return [*level_findings.fatal_missing(design.levels, self.resizer.encoding), *self.from_rows, *drift]

    @cached_property
    def _at_any_loss(self) -> list[Finding]:
        design = self.resizer.design
        of_the_levels = level_findings.of_the_levels(design, self.resizer.encoding)
        return [*findings.of_the_hash(design), *of_the_levels, *self._evident]

    @cached_property
    def as_it_is(self) -> Standing:
        """The standing without remedies, each of which costs as much to try as the design. A verdict needs no more."""
        basis, share = self.loss
        design = self.resizer.design
        variant = self.resizer.variant
        # Under `time` the loss already allows for new levels, so they are only a finding.
        faults = [
            finding
            for finding in self._evident
            if finding.kind == "writes NaN" or (finding.kind == "drift" and not finding.figures["is_by_time"])
        ]
        return Standing(
            variant.n_columns if variant else design.assignment.n_columns,
            variant is not None,
            basis,
            share.gain_lost,
            share.se,
            variant.tool if variant else None,
            self._figures(),
            tuple(sorted(faults, key=lambda fault: -fault.severity)),
            interval=(share.low, share.high),
        )

    @cached_property
    def _untried(self) -> Iterator[Remedy]:
        return candidates.find_remedies(self.resizer, self._at_any_loss, self.as_it_is)

    def with_remedies(self, only_first: bool = False) -> Standing:
        """With every remedy, or with just enough of them to know which ranks first."""
        standing = self.as_it_is
        judge = self.own_model if standing.basis == "measured" else None
        while standing.needs_change:
            if only_first and judge is None and any(ranking.is_unbeatable(remedy, standing) for remedy in self._tried):
                break
            try:
                self._tried.append(next(self._untried))
            except StopIteration:
                break
            except BaseException:  # Such as Ctrl-C, which ends the generator. The losses are remembered.
                self._tried.clear()
                del vars(self)["_untried"]
                raise
        remedies = tuple(remedy for remedy in self._tried if not remedy.figures.get("is_left_out"))
        left_out = [remedy.kind for remedy in self._tried if remedy.figures.get("is_left_out")]
        figures = {**standing.figures, "left_out": left_out}
        standing = replace(standing, remedies=remedies, figures=figures, code=self.resizer.code_as_it_is())
        return judge.checked(standing) if judge else standing

    def _figures(self) -> dict[str, Any]:
        design = self.resizer.design
        variant = self.resizer.variant
        outcome = self.outcome
        basis, share = self.loss
        miss = FORECAST_ERROR if design.hasher else FORECAST_ERROR_IF_POOLED
        figures: dict[str, Any] = {"is_unaliased": False, "forecast_error": miss}
        if not abs(share.gain_lost) > TOLERABLE_LOSS:  # Counting collisions takes time, so only where it is said.
            aliased = float(design.pooled_tally.measures()["levels_aliased"])
            is_encoded = (design.assignment.column >= 0) | design.levels.is_missing()
            figures["levels_aliased"] = aliased
            figures["is_unaliased"] = bool(not aliased and design.assignment.is_single and is_encoded.all())
        if variant is not None:
            figures["can_measure"] = can_score_label(variant.options.vw_options)
        if basis == "measured":
            own = self.own_model
            figures["scores"] = own.for_headline() if own else scores.for_headline(outcome, share.gain_lost)
        if variant is not None and variant.hasher.scheme.has_layers and not variant.hasher.blocks:
            figures |= self._with_a_layer_each(variant)
        return figures | outcome | {"remarks": [*outcome.get("remarks", ()), *self._of_the_ridge(share)]}

    def _of_the_ridge(self, share: Share) -> list[str]:
        """The curve and the search for a remedy rest on the ridge, so a reader must know if that disagrees."""
        losses = self.resizer.losses
        if self.own_model is None or not losses.is_measured:
            return []
        by_ridge = losses.of(*self.resizer.present).gain_lost
        is_different = abs(by_ridge - share.gain_lost) > TOLERABLE_LOSS
        return [f"The search for remedies uses a ridge model, for which the loss is {by_ridge:z.0%}."] * is_different

    def _with_a_layer_each(self, variant: Variant) -> dict[str, float]:
        """Keras's users give each feature a layer, so one width for several features has a second reading."""
        n_layers = len(self.resizer.encoding.plan.names)
        width = variant.hasher.n_columns * n_layers
        if n_layers == 1 or width > MAX_COLUMNS or self.resizer.encoding.origin is not None:
            return {}
        layers = replace(self.resizer, variant=variant.changed(per_feature=True, n_columns=width))
        return {"layer_each": layers.loss(width)}

    def findings(self, standing: Standing, cost: Array | None) -> list[Finding]:
        """Worst first. Ordinary collisions, a few missing values and identifiers count only if much is lost."""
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
    """Whether the loss comes from missing values, equal keys or identifiers, and not from ordinary collisions."""
    return any(
        remedy.gain_lost <= TOLERABLE_LOSS and set(remedy.changes) <= {"missing", "keys", "drop"}
        for remedy in standing.remedies
    )
