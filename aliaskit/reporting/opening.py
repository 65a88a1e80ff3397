"""A page's first screen: what was analysed, and the one decision. The terminal shows the same decision."""

from collections import ChainMap
from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from string import ascii_uppercase
from typing import Any

from aliaskit.analysis.advice import sentences
from aliaskit.analysis.advice.ranking import LEADING_ORDER, Decision, decide_together, partners_of
from aliaskit.analysis.records import Advice, Remedy
from aliaskit.analysis.result import Result
from aliaskit.base.wording import counted, listing, printable

_NO_OUTCOME = "none given"
_NOUNS = {"audit": "Audit", "comparison": "Comparison", "effects": "Fit", "structure": "Design", "curves": "Simulation"}


@dataclass(frozen=True)
class Alternative:
    """A row of the table of alternatives."""

    action: str
    gain_lost: str
    basis: str
    n_columns: str
    table: str
    code: str

    @classmethod
    def of(cls, remedy: Remedy) -> "Alternative":
        clause = sentences.action(remedy)
        if in_tool := remedy.figures.get("in_tool"):
            clause += f" ({in_tool})"
        basis = "measured" if remedy.is_measured else "forecast"
        if remedy.kind == "one-hot":
            basis = "by definition"
        table = counted(remedy.table_levels, "level") if remedy.table_levels else "none"
        is_known = not isnan(remedy.gain_lost)
        return cls(
            clause[0].upper() + clause[1:],
            sentences.exactly(remedy.gain_lost) if is_known else "unknown",
            basis if is_known else "",
            f"{remedy.n_columns:,}",
            "as now" if remedy.kind == "keep" else table,
            remedy.code,
        )


@dataclass(frozen=True)
class Case:
    """A result that leads, with the results that bear on it. `name` tells it from others that lead."""

    leader: Result
    partners: list[Result]
    decision: Decision
    name: str = ""

    @classmethod
    def of(cls, leader: Result, others: Sequence[Result] = (), name: str = "") -> "Case":
        partners = list(partners_of(leader, others).values())
        return cls(leader, partners, decide_together([leader, *partners]), name)

    @property
    def remarks(self) -> list[str]:
        """The verdict, after its headline."""
        return list(self.decision.verdict[1:])

    @property
    def first(self) -> Advice | None:
        return self.decision.advice[0] if self.decision.advice else None

    @property
    def alternatives(self) -> list[Alternative]:
        return list(map(Alternative.of, self.decision.remedies[1:]))

    @property
    def further(self) -> Sequence[Advice]:
        """Advice that is no change of design to rank, such as which coefficient to report."""
        return self.decision.advice[max(len(self.decision.remedies), 1) :]

    @property
    def facts(self) -> dict[str, str]:
        return facts_of([self.leader, *self.partners])


def names_of(results: Sequence[Result]) -> list[str]:
    """Such as "Audit B" for the second of several audits, and "" for the only one of its kind."""
    kinds = [result.kind for result in results]

    def name(at: int, kind: str) -> str:
        number = kinds[:at].count(kind)
        return f"{_NOUNS[kind]} {ascii_uppercase[number] if number < 26 else number + 1}"

    return [name(at, kind) if kinds.count(kind) > 1 else "" for at, kind in enumerate(kinds)]


def cases_of(results: Sequence[Result]) -> list[Case]:
    """One for each result of the leading kind."""
    leading = min((result.kind for result in results), key=LEADING_ORDER.index)
    named = zip(results, names_of(results), strict=True)
    return [Case.of(result, results, name) for result, name in named if result.kind == leading]


def headline(cases: Sequence[Case]) -> str:
    if len(cases) == 1:
        return cases[0].decision.sentence
    clauses = []
    for case in cases:
        standing = case.decision.standing
        if standing is None or standing.faults or isnan(standing.gain_lost):
            return f"{listing([case.name for case in cases])} each have a verdict of their own."
        if standing.basis == "measured":
            loss = sentences.exactly(standing.gain_lost)
            clauses.append(f"{case.name} loses {loss} (±{200 * standing.gain_lost_se:.1f})")
        else:
            clauses.append(f"{case.name} is forecast to lose {sentences.about(standing.gain_lost)}")
    return f"Of what one-hot gains, {listing(clauses, len(clauses))}."


def facts_of(results: Sequence[Result]) -> dict[str, str]:
    """The data, features, outcome and encoder, each from the first result that knows it."""
    known = ChainMap(*map(_facts, results))
    if results[0].kind == "audit":
        known.maps.append({"Outcome": _NO_OUTCOME})
    return {label: known[label] for label in ("Data", "Model", "Features", "Outcome", "Encoder") if label in known}


def shared_facts(cases: Sequence[Case], data: str | None) -> dict[str, str]:
    """What holds for every case, with the name of the data."""
    first, *others = (case.facts for case in cases)
    shared = {label: text for label, text in first.items() if all(facts.get(label) == text for facts in others)}
    if data:
        rows = shared.pop("Data", None)
        return {"Data": ", ".join(filter(None, [printable(data, 90), rows])), **shared}
    return shared


def _facts(result: Any) -> dict[str, str]:
    given = result.parameters
    if result.kind == "curves":
        counts = f"skewed counts (Zipf, exponent {given['zipf']:g})" if given["zipf"] else "equal counts"
        return {"Data": f"{counted(given['n_levels'], 'simulated level')} with {counts}"}
    found = {"Data": counted(given["n_rows"], "row")}
    if given.get("formula"):
        found["Model"] = printable(given["formula"], 120)
    if features := result.design.levels.names if hasattr(result, "design") else given.get("features"):
        found["Features"] = listing([printable(str(name), 40) for name in features], 6)
    if features is not None and list(features) == ["x0"]:
        found["Features"] = "one unnamed input (x0)"
    if given.get("y") is not None:
        is_named_event = given.get("event") not in (None, 1)
        found["Outcome"] = (
            printable(str(given["y"]), 40) + f" = {printable(str(given.get('event')), 40)}" * is_named_event
        )
    if hasattr(result, "design"):
        found["Encoder"] = f"{printable(given['encoder'], 60)}, {counted(given['n_columns'], 'column')}"
    return found


def title_of(cases: Sequence[Case], data: str | None) -> str:
    """Where cases differ, the first speaks for all."""
    facts = cases[0].facts | shared_facts(cases, data)
    subject = facts.get("Model") or facts.get("Features")
    if subject is None:
        return f"Aliasing in {facts['Data']}"
    has_outcome = facts.get("Outcome", _NO_OUTCOME) != _NO_OUTCOME
    outcome = f", predicting {facts['Outcome']}" if has_outcome else ""
    return f"Aliasing of {subject}{outcome}, in {facts['Data']}"
