"""One self-contained page for any results, and the front door for every kind of output file."""

import os
from collections.abc import Sequence
from functools import cache
from html import escape
from pathlib import Path
from typing import Any

import aliaskit
from aliaskit.analysis.result import Advice, Result
from aliaskit.base.errors import InputError
from aliaskit.base.wording import printable
from aliaskit.base.writing import write_whole
from aliaskit.reporting import exports

# What the search boxes of one page may weigh together, which keeps the page under 3 MB.
_SEARCH_BYTES = 1_800_000
_NOTEBOOK_SEARCH_BYTES = 150_000


def write_report(path: str | os.PathLike[str], *results: Result) -> Path:
    """Write the results of `audit`, `effects`, `compare`, `alias_structure` and `collision_curves` as one HTML page.

    The page loads nothing from outside, and the same results give the same bytes. For one result, the
    extension may also be .png, .svg or .pdf (its main figure), .csv (its main table) or .json (all tables).
    The file appears whole or not at all. Returns its path.
    """
    target = exports.checked_output(path)
    kind = target.suffix.lower()[1:]
    for result in results or [None]:
        if not isinstance(result, Result):
            raise InputError(
                "write_report takes results of audit, effects, compare, alias_structure or collision_curves after the "
                f"path; got {type(result).__name__ if results else 'none'}."
            )
    if kind in ("html", "htm"):
        content = render_page(results).encode()
    elif len(results) > 1:
        raise InputError(f"A .{kind} file holds one result; got {len(results)}. Write an .html page, or a file each.")
    else:
        content = exports.export(results[0], kind)
    write_whole(target, content)
    return target


@cache
def _template() -> Any:
    import jinja2

    loader = jinja2.PackageLoader("aliaskit.reporting")
    options = {"autoescape": True, "trim_blocks": True, "lstrip_blocks": True, "undefined": jinja2.StrictUndefined}
    return jinja2.Environment(loader=loader, **options).get_template("page.html")  # type: ignore[arg-type]


def render_page(results: Sequence[Any], search_bytes: int = _SEARCH_BYTES) -> str:
    from aliaskit.reporting.figures import inline_svg
    from aliaskit.reporting.panels import PANELS
    from aliaskit.reporting.search import search_index

    results = sorted(results, key=lambda result: list(PANELS).index(result.kind))
    kinds = [result.kind for result in results]
    searched = "audit" if "audit" in kinds else "effects"
    sections: list[dict[str, Any]] = []
    for result in results:
        # With several results of one kind, each title says which it belongs to.
        label = result.parameters.get("encoder") if kinds.count(result.kind) > 1 else None
        for panel in PANELS[result.kind](result):
            salt = f"{len(sections)}."
            charts = [
                {"svg": inline_svg(chart.drawing, result, chart.height, f"{salt}{at}"), "caption": chart.caption}
                for at, chart in enumerate(panel.charts)
            ]
            has_search = panel.has_search and result.kind == searched
            search = search_index(result.design, search_bytes // kinds.count(searched)) if has_search else None
            title = f"{panel.title}: {label}, {result.parameters['n_columns']:,} columns" if label else panel.title
            sections.append({"title": title, "panel": panel, "charts": charts, "search": search})
    advice: dict[str, Advice] = {}
    for step in (step for result in results for step in result.advice):
        if not ("comparison" in kinds and step.code.startswith("ak.compare")):
            advice.setdefault(step.code or step.text, step)
    page: str = _template().render(
        verdict=[sentence for result in results for sentence in result.verdict],
        advice=list(advice.values()),
        sections=sections,
        kinds=kinds,
        parameters=[(result.kind, _described(result.parameters)) for result in results],
        version=aliaskit.__version__,
    )
    return page


def _described(parameters: dict[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(map(text, value))
        return f"{value:.4g}" if isinstance(value, float) else printable(str(value), 60)

    return "; ".join(f"{name}: {text(value)}" for name, value in parameters.items() if value not in (None, []))


def notebook_view(result: Result) -> str:
    """The page in a frame of its own, so that its styles and the notebook's do not meet."""
    page = escape(render_page([result], _NOTEBOOK_SEARCH_BYTES))
    style = "width:100%;height:36rem;border:0"
    return f'<iframe title="aliaskit report" sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'
