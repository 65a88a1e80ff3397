"""Show an alias structure in a report: its terms, equations, alias chains, bias and correlations.

The main figure is a colour map of the correlations between columns. A design with too many columns for that gets a bar
for each term instead, showing the share of its columns that can be estimated.
"""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from matplotlib.ticker import MaxNLocator

from aliaskit.analysis.structure.words import baselines
from aliaskit.base.types import Array
from aliaskit.base.wording import capitalised, counted
from aliaskit.reporting.parts import PHONE_WIDTH, Chart, Panel
from aliaskit.reporting.style import BLUE, FONT_SIZE, INK, LINE, ORANGE, add_legend, row_labels, style_axes
from aliaskit.reporting.summaries import main_grid
from aliaskit.reporting.tables import grid

if TYPE_CHECKING:
    from aliaskit.analysis.structure.result import AliasStructure

_MOST_LINES = 20
_MOST_BARS = 15
_MOST_LABELS = 34
_SHADES = 20


def main_figure(structure: "AliasStructure", ax: Axes) -> None:
    """The colour map, unless it would leave out most of the design."""
    is_mapped = 2 * len(structure.correlations) >= max(structure.summary["rank"], 3)
    (colour_map if is_mapped else degrees_of_freedom)(structure, ax)


def colour_map(structure: "AliasStructure", ax: Axes) -> None:
    """Each cell is one colour, more or less opaque, so the map suits a light or a dark page."""
    correlations = structure.correlations
    size = len(correlations)
    shades = np.round(correlations.to_numpy() * _SHADES)
    for shade in np.unique(shades[shades != 0]):
        ax.add_artist(PathPatch(_squares(*np.nonzero(shades == shade)), **_fill(shade / _SHADES)))
    ticks = np.arange(0, size, -(-size // _MOST_LABELS))
    labels = row_labels(list(correlations.index[ticks]), 18)
    ax.set_xticks(ticks, labels, rotation=90)
    ax.set_yticks(ticks, labels)
    room = 0.6 * ax.bbox.height * 72 / ax.figure.dpi / len(ticks)  # In points, for each label.
    ax.tick_params(length=0, labelcolor=INK, labelsize=min(FONT_SIZE, 1.25 * room))
    ax.set(xlim=(-0.5, size - 0.5), ylim=(size - 0.5, -0.5), aspect="equal")
    ax.spines[:].set_color(LINE)
    if structure.alias_matrix is not None:
        edge = size - correlations.index.isin(structure.alias_matrix.columns).sum() - 0.5
        ax.axvline(edge, color=INK, linewidth=0.8)
        ax.axhline(edge, color=INK, linewidth=0.8)
    keys = [Patch(label=f"{value:g}".replace("-", "−"), **_fill(value)) for value in (1, 0.5, 0.2, -0.2, -0.5, -1)]
    legend = ax.legend(
        handles=keys,
        title="Correlation",
        loc="upper left",
        bbox_to_anchor=(1, 1),
        frameon=False,
        fontsize=FONT_SIZE,
        labelcolor=INK,
        handlelength=1,
    )
    legend.get_title().set(color=INK, fontsize=FONT_SIZE)


def degrees_of_freedom(structure: "AliasStructure", ax: Axes) -> None:
    terms = structure.terms.query("df > 0")
    share = terms["df_estimable"] / terms["df"]
    shown = np.sort(share.argsort(kind="stable").to_numpy()[:_MOST_BARS])
    terms = terms.iloc[shown]
    share = share.iloc[shown]
    places = np.arange(len(terms))
    ax.barh(places, share, 0.6, color=BLUE, label="Estimable")
    ax.barh(places, 1 - share, 0.6, left=share, color=ORANGE, label="Aliased or empty")
    counts = zip(row_labels(list(terms.index), 15), terms["df_estimable"], terms["df"], strict=True)
    ax.set_yticks(places, [f"{name}: {kept:,} of {df:,}" for name, kept, df in counts])
    ax.set(xlim=(0, 1), ylim=(len(terms) - 0.5, -0.5))
    style_axes(ax, "Share of its columns", grid="x")
    ax.xaxis.set_major_locator(MaxNLocator(2))
    ax.xaxis.set_major_formatter("{x:.0%}")
    add_legend(ax)


def structure_panels(structure: "AliasStructure") -> Iterator[Panel]:
    summary = structure.summary
    n_dependent = summary["n_columns"] - summary["rank"]
    text = f"The rank is {summary['rank']:,}, of {counted(summary['n_columns'], 'column')}."
    if n_dependent:
        text += " Where columns are aliased, the earlier ones keep the degrees of freedom."
    if np.isinf(structure.terms["gvif"]).any():
        text += " Inflation is infinite for terms that are aliased, since their coefficients are not unique."
    caption = "What each term adds to the columns before it."
    height = 1.2 + 0.25 * min(len(structure.terms), _MOST_BARS)
    charts = [Chart(partial(degrees_of_freedom, structure), caption, (PHONE_WIDTH, height))] if n_dependent else []
    names = [*structure.short_equations[:_MOST_LINES], *structure.correlations, *structure.partial_aliases["column"]]
    notes = baselines(structure._baselines, names)
    yield Panel("What can be estimated", text, notes, charts=charts, grids=[main_grid(structure)], link="Terms")
    if n_dependent:
        yield _complete_aliasing(structure, n_dependent)
    if chains := structure.alias_chains:
        text = "The effects in one line cannot be told apart. Factors are coded −1 and +1, and I stands for the mean."
        if len(chains) > _MOST_LINES:
            text += f" These are the first {_MOST_LINES} of {len(chains):,} chains."
        yield Panel("Alias chains", text, formulas=chains[:_MOST_LINES], link="Chains")
    if structure.alias_matrix is not None:
        aliases = structure.partial_aliases.rename(columns={"column": "fitted"})
        aliases = aliases.iloc[(-aliases["weight"].abs().round(9)).argsort(kind="stable")]
        text = (
            "On average a fitted coefficient is its own effect, plus each weight times the effect of the omitted "
            f"column. Weights that are not zero: {len(aliases):,} of {structure.alias_matrix.count().sum():,}."
        )
        yield Panel("Bias from omitted terms", text, grids=[grid(aliases, list(aliases), _MOST_LINES)], link="Bias")
    if (size := len(structure.correlations)) > 1:
        caption = f"The correlations of {size} columns. Blank is under 0.025, and full colour is ±1."
        if structure.alias_matrix is not None:
            caption += " Omitted columns lie past the lines."
        text = "Correlated columns are partly aliased, which costs precision. At ±1 they cannot be told apart."
        text += " Unlike inflation, these correlations depend on how the factors are coded."
        longest = min(max(map(len, structure.correlations)), 18)
        side = 1 + 0.1 * longest + 0.22 * min(max(size, 7), _MOST_LABELS)
        chart = Chart(partial(colour_map, structure), caption, (side + 1, side))
        yield Panel("Correlations between columns", text, charts=[chart], link="Correlations")


def _complete_aliasing(structure: "AliasStructure", n_dependent: int) -> Panel:
    equations = structure.short_equations[:_MOST_LINES]
    text = "Each equation holds on every row, so no outcome can separate its two sides. " * bool(equations)
    if len(equations) < n_dependent:
        text += f"The table 'dependencies' has every column that adds nothing, {n_dependent:,} in all."
    meanings = [f"{capitalised(meaning)}." for meaning in structure.relations["meaning"][:_MOST_LINES]]
    cells = grid(structure.empty_cells, ["term", "cell"], 10, int(structure.terms["n_empty_cells"].sum()))
    return Panel("Complete aliasing", text.strip(), meanings, grids=[cells], formulas=equations, link="Aliases")


def _fill(correlation: float) -> dict[str, Any]:
    return {"facecolor": BLUE if correlation > 0 else ORANGE, "alpha": abs(correlation), "linewidth": 0}


def _squares(rows: Array, columns: Array) -> Path:
    corners = 0.47 * np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]])
    return Path.make_compound_path_from_polys(np.column_stack([columns, rows])[:, None] + corners)
