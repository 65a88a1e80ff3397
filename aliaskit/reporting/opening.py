"""The first screen of a report: what was analysed, the verdict, the scores behind it, and what to do.

Results about one design are joined into one `Case`, so that a page never gives two verdicts that disagree. Several
audits are several cases, which stand side by side. A command prints the same case on the terminal.
"""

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
from aliaskit.base.wording import capitalised, counted, listing, printable
from aliaskit.reporting.tables import Grid, grid

_NO_OUTCOME = "none given"
_SCORED = {"none": "No features", "one-hot": "One-hot", "encoder": "Your encoder", "first remedy": "As advised"}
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
            capitalised(clause),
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
        """The verdict after its headline, without what it says about drift."""
        return [sentence for sentence in self.decision.verdict[1:] if sentence not in self.drift]

    @property
    def drift(self) -> list[str]:
        """How the new rows differ from the old, and what to do about it. No encoder causes that, or cures it."""
        faults = self.decision.standing.faults if self.decision.standing else ()
        return [line for fault in faults if fault.kind == "drift" for line in sentences.of_drift(fault.figures)]

    @property
    def scores(self) -> Grid | None:
        """An audit's held-out scores, if it has an outcome."""
        scores = getattr(self.leader, "scores", None)
        if scores is None:
            return None
        if self.decision.remedy is None or self.decision.remedy.kind == "keep":
            scores = scores.drop("first remedy")
        family = self.leader.parameters["family"]
        first = "log_loss" if family == "binomial" else "test_score"  # The one that the headline quotes.
        headers = {"encoder": "Held-out scores", "test_score": "R²" if family == "gaussian" else "Deviance explained"}
        return grid(scores.rename(_SCORED), ["encoder", first, "auc", "rmse"], len(scores), headers=headers)

    @property
    def findings(self) -> list[str]:
        """An audit's findings or another result's notes, without the drift that is shown apart."""
        leader: Any = self.leader
        found = leader.findings_under(self.decision.remedy) if leader.kind == "audit" else getattr(leader, "notes", [])
        return [finding for finding in found if finding != " ".join(self.drift)]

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
    """The headline of one case, or the losses of two side by side."""
    if len(cases) == 1:
        return cases[0].decision.sentence
    if len(cases) == 2 and any(map(_loss, cases)):
        first, second = (f"{case.name} {_loss(case) or 'has no estimate of its loss'}" for case in cases)
        unit = " of what the features add"
        return f"{first}{unit}, and {second}." if _loss(cases[0]) else f"{second}{unit}, and {first}."
    return f"{counted(len(cases), _NOUNS[cases[0].leader.kind].lower())} side by side"


def _loss(case: Case) -> str:
    """Such as "loses 14%", or "" if the loss is unknown."""
    standing = case.decision.standing
    if standing is None or standing.must_change or standing.basis not in ("measured", "forecast"):
        return ""
    if standing.basis == "measured":
        return f"loses {sentences.with_interval(standing.share)[0]}"
    return f"is forecast to lose {sentences.about(standing.gain_lost)}"


def drift_of(cases: Sequence[Case]) -> list[str]:
    """Drift belongs to the data, so it is said once, apart from the cases. Otherwise one might seem to cure it."""
    said = list(dict.fromkeys(" ".join(case.drift) for case in cases if case.drift))
    if said and not all(case.drift == cases[0].drift for case in cases):
        said = [f"{case.name}: {' '.join(case.drift)}" for case in cases if case.drift]
        if unchecked := [case.name for case in cases if not getattr(case.leader, "has_new_rows", False)]:
            said.append(f"Drift belongs to the data, and not to an encoder. {listing(unchecked)} saw no new rows.")
    return said


def are_scored_alike(cases: Sequence[Case]) -> bool:
    """Whether the cases' losses come from the same model, outcome and held-out rows, as far as their settings tell."""
    names = ("n_rows", "gain_lost", "y", "model", "hold_out", "time", "groups")
    settings = [[case.leader.parameters.get(name) for name in names] for case in cases]
    return cases[0].leader.kind != "audit" or all(found == settings[0] for found in settings)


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
        names = listing([printable(str(name), 40) for name in features], 6)
        found["Features"] = "one unnamed input (x0)" if names == "x0" else names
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
