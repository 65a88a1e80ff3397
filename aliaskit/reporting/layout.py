"""From results to the HTML of one page.

The page opens with the verdict and the advice. Each result then adds its own sections, and the definitions come last.
This module collects those pieces, and templates/page.html arranges them.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import jinja2

import aliaskit
from aliaskit.analysis.result import Result
from aliaskit.base.wording import printable
from aliaskit.reporting import opening
from aliaskit.reporting.audit import audit_panels, side_by_side
from aliaskit.reporting.comparison import comparison_panels
from aliaskit.reporting.curves import curves_panels
from aliaskit.reporting.effects import effects_panels
from aliaskit.reporting.figures import inline_svg, labels_in
from aliaskit.reporting.glossary import Glossary
from aliaskit.reporting.opening import Case
from aliaskit.reporting.parts import Panel
from aliaskit.reporting.search import search_index
from aliaskit.reporting.structure import structure_panels

# What the search box of one page may weigh, which keeps the page under 3 MB.
_SEARCH_BYTES = 1_800_000
_NOTEBOOK_SEARCH_BYTES = 150_000
_PANELS: dict[str, Callable[[Any], Iterator[Panel]]] = {
    "effects": effects_panels,
    "comparison": comparison_panels,
    "structure": structure_panels,
    "curves": curves_panels,
}
_PAGE_ORDER = ("audit", *_PANELS)


@dataclass(frozen=True)
class Chapter:
    """One result's sections. `lead` is what the first screen has not already said of it."""

    result: Any
    name: str
    panels: list[Panel]
    facts: dict[str, str]
    lead: list[str]

    @property
    def named_columns(self) -> list[int]:
        numbers = (number for panel in self.panels for grid in panel.grids for number in grid.numbers("column"))
        return [int(number) for number in numbers if number is not None]

    @property
    def settings(self) -> str:
        given = (item for item in self.result.parameters.items() if item[0] not in ("gain", "gain_se"))
        return "; ".join(f"{name}: {_setting(value)}" for name, value in given if value not in (None, [], {}))


def render_page(
    results: Sequence[Result], title: str | None = None, data: str | None = None, in_notebook: bool = False
) -> str:
    results = sorted(results, key=lambda result: _PAGE_ORDER.index(result.kind))
    cases = opening.cases_of(results)
    names = opening.names_of(results)
    chapters = [_chapter(result, name, cases) for result, name in zip(results, names, strict=True)]
    facts = opening.shared_facts(cases, data)
    audits = {chapter.name: chapter.result for chapter in chapters if chapter.result.kind == "audit"}
    return _template().render(
        title=printable(title) if title else opening.title_of(cases, data),
        kicker=printable(title) if title else "Aliasing report",
        facts=facts,
        headline=opening.headline(cases),
        cases=cases,
        are_scored_alike=opening.are_scored_alike(cases),
        drift=opening.drift_of(cases),
        chapters=chapters,
        sections=[*((None, panel) for panel in side_by_side(audits)), *_sections(chapters)],
        searches=_searches(chapters, _NOTEBOOK_SEARCH_BYTES if in_notebook else _SEARCH_BYTES),
        in_notebook=in_notebook,
        glossary=Glossary(),
        svg=inline_svg,
        labels_in=labels_in,
        version=aliaskit.__version__,
    )


def _chapter(result: Any, name: str, cases: Sequence[Case]) -> Chapter:
    own = next((case for case in cases if case.leader is result), None)
    is_partner = any(result is partner for case in cases for partner in case.partners)
    if own is not None and result.kind == "audit":
        panels = list(audit_panels(result, own.findings))
    else:
        panels = list(_PANELS[result.kind](result))
    if name:  # One link a result keeps the navigation short.
        panels = [replace(panel, link="" if at else name) for at, panel in enumerate(panels)]
    # The decision has weighed a partner's scores against other remedies, so their own verdict could gainsay it.
    is_decided = own is not None or (is_partner and result.kind == "comparison")
    stands_apart = bool(name) or len(cases) > 1 or not (own or is_partner)
    facts = opening.facts_of([result]) if stands_apart else {}
    return Chapter(result, name, panels, facts, [] if is_decided else result.verdict)


def _sections(chapters: Sequence[Chapter]) -> list[tuple[Chapter, Panel]]:
    return [(chapter, panel) for chapter in chapters for panel in chapter.panels]


def _searches(chapters: Sequence[Chapter], budget: int) -> list[tuple[str, str]]:
    """An index for each audit or, without any, for each fit."""
    designed = [chapter for chapter in chapters if hasattr(chapter.result, "design")]
    searched = [chapter for chapter in designed if chapter.result.kind == designed[0].result.kind]
    named = [column for chapter in designed for column in chapter.named_columns]
    return [search_index(chapter.result.design, budget // len(searched), named, chapter.name) for chapter in searched]


def _setting(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(_setting, value))
    return f"{value:.4g}" if isinstance(value, float) else printable(str(value), 60)


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("aliaskit.reporting"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("page.html")
