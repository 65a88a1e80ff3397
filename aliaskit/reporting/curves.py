"""The panels and figures of the simulator."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from aliaskit.base.checks import MAX_COLUMNS
from aliaskit.base.wording import counted
from aliaskit.measures.ideal import expected_aliasing
from aliaskit.reporting.parts import PHONE_WIDTH, Chart, Panel
from aliaskit.reporting.style import BLUE, GREEN, INK, ORANGE, PURPLE, add_legend, mark_width, share_axis, width_axis
from aliaskit.reporting.summaries import main_grid

if TYPE_CHECKING:
    from aliaskit.analysis.simulation import Curves

SIGNS = (
    "A signed hash gives each level +1 or −1. Two levels with opposite signs in one column are no longer identical, "
    "but they still have one coefficient: the model must now give them opposite effects instead of equal ones. "
    "So fewer levels are identical, while the share aliased and the signal lost stay as they were."
)
SEVERAL_HASHES = (
    "With several hashes a level writes to several columns, and is aliased only if it has none to itself. Three hashes "
    "leave fewer aliased than one from about three columns a level, and far fewer in wider tables, with no stored "
    "table. In a narrower one they leave more aliased, though fewer identical, and may or may not lose less."
)


class Series(NamedTuple):
    measure: str
    n_hashes: int
    label: str
    colour: str
    marker: str
    line: str


def series_of(numbers: list[int]) -> Iterator[Series]:
    """Aliased and identical levels for each number of hashes; with many numbers, identical ones for the first alone."""
    colours = cycle([ORANGE, BLUE, GREEN, PURPLE, INK])
    for n_hashes in numbers:
        signs = "binary or signed" if n_hashes == 1 else f"{n_hashes} hashes"
        yield Series("levels_aliased", n_hashes, f"Aliased: {signs}", next(colours), "o" if n_hashes == 1 else "^", "-")
        if n_hashes == numbers[0] or len(numbers) < 3:
            signs = "signed" if n_hashes == 1 else f"{n_hashes} hashes, signed"
            yield Series("levels_identical", n_hashes, f"Identical: {signs}", next(colours), "s", "--")


def draw_closed_form(ax: Axes, series: Series, n_levels: int, low: float, high: float) -> None:
    widths = np.unique(np.geomspace(low, high, 60).round()).astype(np.int64).tolist()
    shares = [expected_aliasing(n_levels, width, True, series.n_hashes)[series.measure] for width in widths]
    ax.plot(widths, shares, series.line, color=series.colour, linewidth=1.5, label=series.label)


def main_figure(curves: Curves, ax: Axes) -> None:
    table = curves.table.query("signed")
    widths = [*table["n_columns"], curves.n_levels]
    for series in series_of(curves.n_hashes):
        draw_closed_form(ax, series, curves.n_levels, max(min(widths) / 1.3, 1), max(widths) * 1.3)
        rows = table[table["n_hashes"] == series.n_hashes]
        error = 2 * rows[f"{series.measure}_se"].fillna(0)
        shares = rows[series.measure]
        ax.errorbar(rows["n_columns"], shares, error, fmt=series.marker, color=series.colour, markersize=4)
    width_axis(ax, widths, "Share of levels")
    ax.set_xlabel("Columns\nPoints: simulated. Lines: closed form.")
    share_axis(ax)
    mark_width(ax, curves.n_levels, "Full dummy coding")
    add_legend(ax, 1 if ax.figure.bbox.width / ax.figure.dpi < 6 else 2)


def _wide_tables(curves: Curves, ax: Axes) -> None:
    """On a log scale, each doubling of the width visibly gains more with more hashes."""
    widths = [curves.n_levels, 64 * curves.n_levels]
    for series in series_of(curves.n_hashes):
        if series.measure == "levels_aliased":
            draw_closed_form(ax, series, curves.n_levels, *widths)
    width_axis(ax, widths, "Share of levels, log scale")
    ax.set(yscale="log", xlim=widths, ylim=(5e-4, 1.2))
    ax.set_yticks([0.001, 0.01, 0.1, 1], ["0.1%", "1%", "10%", "100%"])
    ax.set_yticks([], minor=True)
    add_legend(ax, 1)


def _signal_lost(curves: Curves, ax: Axes) -> None:
    rows = curves.table.query("signed and n_hashes == 1")
    widths = rows["n_columns"]
    error = 2 * rows["signal_lost_se"].fillna(0)
    ax.plot(widths, rows["signal_lost_expected"], "o", color=INK, fillstyle="none", markersize=8, label="Closed form")
    label = "Simulated: binary or signed"
    ax.errorbar(widths, rows["signal_lost"], error, fmt="o", color=ORANGE, markersize=4, label=label)
    width_axis(ax, [*widths, curves.n_levels], "Signal lost")
    share_axis(ax)
    mark_width(ax, curves.n_levels, "Full dummy coding")
    add_legend(ax, 1)


def curves_panels(curves: Curves) -> Iterator[Panel]:
    text = (
        f"Each of {counted(curves.repeats, 'repeat')} draws {counted(curves.n_levels, 'distinct random key')} of "
        f"{counted(curves.key_length, 'character')} and hashes them with MurmurHash3, as scikit-learn does. "
        "This repeats the experiment of Kuhn and Johnson (Feature Engineering and Selection, 2019, section 5.2), "
        "which states neither its widths nor its denominator. Closed forms are the theory for an ideal hash. In the "
        "table, aliased levels are the same binary or signed, and identical ones are counted with signs."
    )
    size = (PHONE_WIDTH, 4.2)
    charts = [Chart(partial(main_figure, curves), "Bars reach two standard errors.", size, "Levels that collide")]
    if 1 in curves.n_hashes:
        caption = "With one hash. Bars reach two standard errors."
        charts.append(Chart(partial(_signal_lost, curves), caption, size, "What that is expected to cost"))
    yield Panel("Collisions against width", text, charts=charts, grids=[main_grid(curves)], link="Simulation")
    yield Panel("Why signs do not remove aliasing", SIGNS, link="Signs")
    if curves.n_hashes[-1] > 1 and 1 < curves.n_levels <= MAX_COLUMNS // 64:
        chart = Chart(partial(_wide_tables, curves), "Closed forms, from one column a level to 64.")
        yield Panel("How more hashes reduce it", SEVERAL_HASHES, charts=[chart], link="More hashes")
