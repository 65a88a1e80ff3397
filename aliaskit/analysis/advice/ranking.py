"""Decide what to advise: rank the remedies of one design, and join the results that share a page.

This is the only place where remedies are ranked, for `audit`, `compare` and the reports alike. It reads records, and
never rows or words.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from aliaskit.analysis.advice import sentences
from aliaskit.analysis.records import TOLERABLE_LOSS, Advice, Remedy, Standing

# Among several results, the earliest of these kinds leads.
LEADING_ORDER = ("audit", "comparison", "effects", "structure", "curves")
_SMALL_TABLE = 100_000  # Up to this many levels, a stored table is a smaller change than a wider hash.
_FEW_COLUMNS = 1024  # No model minds this many, so up to here one-hot counts as no wider.
_NEEDS_OUR_ENCODERS = ("hashes", "frequency", "effect", "one-hot")


@dataclass(frozen=True)
class Decision:
    """`advice` has the first remedy and then the alternatives. `remedies` are the records behind its first steps."""

    verdict: tuple[str, ...]
    advice: tuple[Advice, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    standing: Standing | None = None

    @property
    def sentence(self) -> str:
        """The headline."""
        return self.verdict[0]

    @property
    def remedy(self) -> Remedy | None:
        return self.remedies[0] if self.remedies else None


def decide(standing: Standing) -> Decision:
    remedies = ranked(standing)
    advice = [sentences.advice(remedy, standing, is_alternative=at > 0) for at, remedy in enumerate(remedies)]
    return Decision(
        tuple(sentences.verdict(standing)), (*advice, *sentences.left_out(standing)), tuple(remedies), standing
    )


def ranked(standing: Standing) -> list[Remedy]:
    """The remedies that are worth naming, best first. Keeping the design is one, unless the model would fail."""
    keep = Remedy.of(("keep",), standing.n_columns, standing.share, standing.basis == "measured", code=standing.code)
    if not standing.needs_change:
        return [keep]
    useful = sorted(
        (remedy for remedy in standing.remedies if remedy.is_refuted or is_useful(remedy, standing)),
        key=lambda remedy: _rank(remedy, standing),
    )
    if standing.must_change or standing.basis == "no repeats":
        return useful or [keep]
    confirmed = [remedy for remedy in useful if not remedy.is_unconfirmed]
    return [*useful, keep] if confirmed else [keep, *useful]


def is_useful(remedy: Remedy, standing: Standing) -> bool:
    """It must win back a tenth of the loss, and a point at least."""
    least = max(0.1 * standing.gain_lost, 0.01)
    return standing.basis == "no repeats" or standing.must_change or remedy.gain_lost <= standing.gain_lost - least


def _rank(remedy: Remedy, standing: Standing) -> tuple[float, ...]:
    """What the user's model confirmed; what their own tool can do; what is enough; then the smallest change."""
    is_foreign, disruption = order_of_trial(remedy, standing)
    shortfall = remedy.gain_lost if remedy.gain_lost > TOLERABLE_LOSS else 0.0
    return remedy.is_unconfirmed, math.isnan(remedy.gain_lost), is_foreign, shortfall, disruption, remedy.n_columns


def order_of_trial(remedy: Remedy, standing: Standing) -> tuple[bool, int]:
    """How remedies rank if all are enough. It needs no loss, so a search can try them in this order and stop early."""
    is_foreign = standing.tool is not None and remedy.kind in _NEEDS_OUR_ENCODERS
    return is_foreign, _disruption(remedy, standing)


def is_unbeatable(remedy: Remedy, standing: Standing) -> bool:
    """Whether no remedy that comes later in `order_of_trial` can outrank this one."""
    return remedy.gain_lost <= TOLERABLE_LOSS and is_useful(remedy, standing)


def _disruption(remedy: Remedy, standing: Standing) -> int:
    if not remedy.table_levels:
        if remedy.kind == "hashes":
            return 5
        return 4 if remedy.n_columns > standing.n_columns else 0
    if remedy.kind == "effect":  # It needs the outcome, cross-fitting, and coefficients that nobody reads.
        return 7
    if remedy.table_levels > _SMALL_TABLE:
        return 6
    if remedy.kind == "one-hot" and remedy.n_columns <= max(standing.n_columns, _FEW_COLUMNS):
        return 1
    if remedy.kind == "one-hot" and remedy.n_columns <= 2 * standing.n_columns:  # No wider than the least widening.
        return 3
    # The forecast for pooled levels misses by more than a hash's does.
    return 2 if remedy.n_columns <= standing.n_columns and remedy.is_measured else 6


def decide_together(results: Sequence[Any]) -> Decision:
    """For a page of results. The first audit leads, unless it has no outcome and a comparison measured its design."""
    leader = min(results, key=lambda result: LEADING_ORDER.index(result.kind))
    partners = partners_of(leader, results)
    decision = Decision(tuple(leader.verdict), tuple(leader.advice))
    if leader.kind == "comparison" and decision.advice:
        decision = replace(decide(leader.standing), verdict=decision.verdict)
    if leader.kind == "audit":
        standing = leader.standing
        if "comparison" in partners and "y" not in leader.parameters:
            compared = partners["comparison"]
            measured = compared.standing_of(leader.row_in(compared.parameters), standing.n_columns)
            if measured is not None:
                kept = {"faults": standing.faults, "tool": standing.tool, "code": standing.code}
                standing = replace(measured, remedies=measured.remedies or standing.remedies, **kept)
        decision = decide(standing)
    return _with_effects(decision, partners["effects"]) if "effects" in partners else decision


def partners_of(leader: Any, results: Sequence[Any]) -> dict[str, Any]:
    """The first result of each kind that bears on the leader."""
    partners: dict[str, Any] = {}
    for result in results:
        if _bears_on(leader, result):
            partners.setdefault(result.kind, result)
    return partners


def _bears_on(leader: Any, result: Any) -> bool:
    """Whether another result describes the leader's design, and so has a part in its decision."""
    if (leader.kind, result.kind) == ("audit", "comparison"):
        return leader.row_in(result.parameters) is not None
    if result.kind != "effects" or leader.kind not in ("audit", "comparison"):
        return False
    ours = leader.parameters
    theirs = result.parameters
    if leader.kind == "comparison":
        return set(ours["features"]) == set(theirs["features"]) and theirs["n_columns"] in ours["n_columns"]
    is_same_encoder = all(ours[name] == theirs[name] for name in ("encoder", "n_columns"))
    is_same_hash = leader.design.hasher == result.design.hasher
    return is_same_encoder and is_same_hash and set(ours["features"]) == set(result.design.levels.names)


def _with_effects(decision: Decision, effects: Any) -> Decision:
    """A coefficient that moves much gets a sentence after the rest. Its remedy leads only if prediction needs none."""
    if not effects.large_move:
        return decision
    verdict = (*decision.verdict, effects.large_move)
    if not decision.advice or decision.advice[0].kind == "keep":
        return Decision(verdict, tuple(effects.advice), (), decision.standing)
    others = [replace(step, is_alternative=True) for step in effects.advice]
    return replace(decision, verdict=verdict, advice=(*decision.advice, *others))
