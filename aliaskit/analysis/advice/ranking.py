"""The one decision: from the records of all results at hand, one sentence and one first remedy."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from aliaskit.analysis.advice import sentences as words
from aliaskit.analysis.records import TOLERABLE_LOSS, Advice, Remedy, Standing

# Among several results, the earliest of these kinds leads.
LEADING_ORDER = ("audit", "comparison", "effects", "structure", "curves")
# Up to this many levels, a stored table is a smaller change than a wider hash.
_SMALL_TABLE = 100_000
_NEEDS_OUR_ENCODERS = ("hashes", "frequency", "effect", "one-hot")
_ROWS_OF_A_COMPARISON = {"frequency": "frequency-aware", "effect": "effect-aware", "one-hot": "one-hot"}


@dataclass(frozen=True)
class Decision:
    """`advice` has the first remedy and then the alternatives, best first.

    Where an audit leads, `standing` is what was decided on, and `remedies` are the records behind the first steps.
    """

    sentence: str
    advice: tuple[Advice, ...] = ()
    remedies: tuple[Remedy, ...] = ()
    standing: Standing | None = None

    @property
    def remedy(self) -> Remedy | None:
        return self.remedies[0] if self.remedies else None


def decide(standing: Standing) -> Decision:
    remedies = ranked(standing)
    advice = [words.advice(remedy, standing, is_alternative=at > 0) for at, remedy in enumerate(remedies)]
    return Decision(words.verdict(standing), tuple(advice), tuple(remedies), standing)


def ranked(standing: Standing) -> list[Remedy]:
    """The remedies that are worth naming, best first."""
    faults = {fault.remedy for fault in standing.faults}
    must_change = "missing" in faults
    useful = [remedy for remedy in standing.remedies if _is_useful(remedy, standing, must_change)]
    useful.sort(key=lambda remedy: _rank(remedy, standing))
    keep = Remedy(("keep",), standing.n_columns, standing.gain_lost, standing.basis == "measured")
    needs_change = standing.gain_lost > TOLERABLE_LOSS or standing.basis == "no repeats"
    if "refit" in faults:
        return [Remedy(("refit",), standing.n_columns), *(useful if needs_change or must_change else [])]
    if must_change or standing.basis == "no repeats":
        return useful or [keep]
    if not needs_change:
        return [keep]
    is_any_known = any(not math.isnan(remedy.gain_lost) for remedy in useful)
    return [*useful, keep] if is_any_known else [keep, *useful]


def _is_useful(remedy: Remedy, standing: Standing, must_change: bool) -> bool:
    """It must win back a tenth of the loss, and a point at least."""
    least = max(0.1 * standing.gain_lost, 0.01)
    return must_change or not remedy.gain_lost > standing.gain_lost - least


def _rank(remedy: Remedy, standing: Standing) -> tuple[float, ...]:
    """Known first; what the user's own tool can do; enough; measured before forecast; then the smallest change."""
    is_unknown = math.isnan(remedy.gain_lost)
    is_foreign = standing.tool is not None and remedy.kind in _NEEDS_OUR_ENCODERS
    falls_short = remedy.gain_lost > TOLERABLE_LOSS
    shortfall = remedy.gain_lost if falls_short else 0.0
    is_forecast = not remedy.is_measured
    return is_unknown, is_foreign, shortfall, is_forecast, _disruption(remedy, standing), remedy.n_columns


def _disruption(remedy: Remedy, standing: Standing) -> int:
    is_wider = remedy.n_columns > standing.n_columns
    if remedy.kind == "effect":  # It needs the outcome, cross-fitting, and coefficients that nobody reads.
        return 6
    if remedy.kind == "frequency" and not remedy.is_measured:  # Its forecast misses by more than a hash's does.
        return 5
    if not remedy.table_levels:
        return (2 if remedy.kind == "hashes" else 0) if not is_wider else (4 if remedy.kind == "hashes" else 3)
    return 1 if not is_wider and remedy.table_levels <= _SMALL_TABLE else 5


def decide_together(results: Sequence[Any]) -> Decision:
    """For a page of results. The first audit leads, with a comparison's measurements in place of its forecasts."""
    leader = min(results, key=lambda result: LEADING_ORDER.index(result.kind))
    partners = partners_of(leader, results)
    if leader.kind != "audit":
        decision = Decision(leader.verdict[0], tuple(leader.advice))
    elif "comparison" in partners:
        decision = _with_comparison(leader, partners["comparison"])
    else:
        decision = decide(leader.standing)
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


def _with_comparison(audit: Any, comparison: Any) -> Decision:
    standing = _measured_by(audit.standing, comparison, audit.row_in(comparison.parameters))
    decision = decide(standing)
    # An audit that expected little loss looked for no remedy.
    if standing.gain_lost > TOLERABLE_LOSS and not (standing.remedies or standing.faults) and comparison.advice:
        return Decision(decision.sentence, tuple(comparison.advice), (), standing)
    return decision


def _measured_by(standing: Standing, comparison: Any, own_row: str) -> Standing:
    table = comparison.table

    def row(name: str, n_columns: int) -> Any:
        rows = table[table.index == name]
        rows = rows if name == "one-hot" else rows[rows["n_columns"] == n_columns]
        return rows.iloc[0] if len(rows) else None

    def measured(remedy: Remedy) -> Remedy:
        found = row(_ROWS_OF_A_COMPARISON.get(remedy.kind, ""), remedy.n_columns)
        if found is None or math.isnan(found["retained"]):
            return remedy
        return replace(remedy, gain_lost=1 - found["retained"], gain_lost_se=found["retained_se"], is_measured=True)

    standing = replace(standing, remedies=tuple(map(measured, standing.remedies)))
    own = row(own_row, standing.n_columns)
    if own is None or standing.basis == "uses outcome":
        return standing
    found = comparison.summary
    outcome = {"y": comparison.parameters["y"], "score": found["score"], "gain": found["gain"]}
    figures = {**standing.figures, **outcome, "gain_se": found["gain_se"]}
    basis = "no gain" if math.isnan(own["retained"]) else "measured"
    return replace(
        standing, basis=basis, gain_lost=1 - own["retained"], gain_lost_se=own["retained_se"], figures=figures
    )


def _with_effects(decision: Decision, effects: Any) -> Decision:
    """A coefficient that moves is part of the verdict. Its remedy leads only if prediction needs none."""
    if not effects.advice:
        return decision
    sentence = words.joined(decision.sentence, effects.verdict[0])
    needs_nothing = not decision.advice or decision.advice[0].kind == "keep"
    if needs_nothing:
        return Decision(sentence, tuple(effects.advice), (), decision.standing)
    others = [replace(step, is_alternative=True) for step in effects.advice]
    return replace(decision, sentence=sentence, advice=(*decision.advice, *others))
