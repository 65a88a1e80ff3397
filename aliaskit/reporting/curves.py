"""The simulator's sections of a page: collisions against width, simulated and in theory, and what they mean."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from aliaskit.base.wording import counted
from aliaskit.measures.ideal import expected_aliasing
from aliaskit.reporting.parts import PHONE_WIDTH, Chart, Panel
from aliaskit.reporting.style import BLUE, GREEN, INK, ORANGE, PURPLE, add_legend, mark_width, share_axis, width_axis
from aliaskit.reporting.summaries import main_grid

if TYPE_CHECKING:
    from aliaskit.analysis.simulation import Curves

SIGNS = (
    "A signed hash gives each level +1 or −1. Two levels with opposite signs in one column have different codes, but "
    "they still share one coefficient. The model must now give them opposite effects instead of equal ones. "
    "So a sign separates the codes and not the coefficients, and just as many levels are aliased."
)
SEVERAL_HASHES = (
    "With several hashes, each level gets several columns. It is aliased only if it shares every one of them. "
    "Three hashes leave fewer levels aliased than one hash once there are about three columns for each level. "
    "In a narrower table they leave more aliased."
)


class Series(NamedTuple):
    """One curve of a figure: a measure of the signed hash with `n_hashes` hashes, and how to draw it."""

    measure: str
    n_hashes: int
    label: str
    colour: str
    marker: str
    line: str


def series_of(numbers: list[int]) -> Iterator[Series]:
    """With one hash, the levels that collide when binary are exactly those that are aliased, with signs or without."""
    if 1 in numbers:
        yield Series("levels_aliased", 1, "Binary hash: collide", ORANGE, "o", "-")
        yield Series("levels_identical", 1, "Signed hash: collide", BLUE, "s", "--")
    for n_hashes, colour in zip(sorted(set(numbers) - {1}), cycle([GREEN, PURPLE, INK]), strict=False):
        yield Series("levels_aliased", n_hashes, f"{n_hashes} hashes: aliased", colour, "^", ":")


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
        error = 1.96 * rows[f"{series.measure}_se"].fillna(0)
        shares = rows[series.measure]
        ax.errorbar(rows["n_columns"], shares, error, fmt=series.marker, color=series.colour, markersize=4)
    width_axis(ax, widths, "Share of levels")
    ax.set_xlabel("Columns\nPoints: simulated. Lines: in theory.")
    share_axis(ax)
    mark_width(ax, curves.n_levels, "Full dummy coding")
    add_legend(ax, 1 if ax.figure.bbox.width / ax.figure.dpi < 6 else 2)


def curves_panels(curves: Curves) -> Iterator[Panel]:
    text = (
        f"Each of {counted(curves.repeats, 'repeat')} draws {counted(curves.n_levels, 'distinct random key')} of "
        f"{counted(curves.key_length, 'character')} and hashes them with MurmurHash3, as scikit-learn does. "
        "The theory is that of an ideal hash. This repeats the experiment of Kuhn and Johnson (Feature Engineering "
        "and Selection, 2019, section 5.2). For the collisions of real data, run an audit."
    )
    chart = Chart(partial(main_figure, curves), "Bars reach 1.96 standard errors each way.", (PHONE_WIDTH, 4.2))
    yield Panel("Collisions against width", text, charts=[chart], grids=[main_grid(curves)], link="Simulation")
    yield Panel("Why signs do not remove aliasing", SIGNS, link="Signs")
    if curves.n_hashes[-1] > 1:
        yield Panel("How more hashes reduce it", SEVERAL_HASHES, link="More hashes")
