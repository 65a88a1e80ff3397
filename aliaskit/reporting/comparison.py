"""A comparison's section of a page: each encoder's held-out score, as a chart and as a table."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from aliaskit.analysis.compare.names import OWN_ROW
from aliaskit.base.wording import counted, printable, quoted
from aliaskit.reporting.parts import PHONE_WIDTH, Chart, Panel
from aliaskit.reporting.style import (
    BLUE,
    DOTTED,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    PURPLE,
    add_legend,
    label_rows,
    label_text,
    whole_ticks,
    width_axis,
)
from aliaskit.reporting.summaries import main_grid

if TYPE_CHECKING:
    from aliaskit.analysis.compare.result import Comparison

_REFERENCE = 1  # Its row, after the one with no features.
_CURVES = {
    "pooled": (MUTED, "x:"),
    "binary-hash": (ORANGE, "^--"),
    "signed-hash": (ORANGE, "v-"),
    "frequency-aware": (BLUE, "s-"),
    "effect-aware": (GREEN, "o-"),
}
_LINES = [(INK, "--"), (MUTED, "-."), (PURPLE, "-"), (BLUE, ":"), (GREEN, "-."), (PURPLE, ":"), (INK, "-")]


def main_figure(comparison: Comparison, ax: Axes) -> None:
    rows = comparison.table
    score = f"Held-out {comparison.summary['score']}"
    if rows.index.is_unique:
        _intervals(ax, rows, score)
    else:
        _against_width(ax, rows, score)


def _intervals(ax: Axes, rows: pd.DataFrame, score: str) -> None:
    """A row for each encoder, with a line through the score of one-hot."""
    labels = []
    for at, ((name, row), is_repeated) in enumerate(zip(rows.iterrows(), rows.index.duplicated(False), strict=True)):
        colour, marker = (BLUE, "s") if at == _REFERENCE else (ORANGE, "o")
        margin = 1.96 * np.nan_to_num(row["test_score_se"])
        ax.errorbar(row["test_score"], at, xerr=margin, fmt=marker, color=colour, markersize=5)
        labels.append(label_text(str(name), 18) + f" {row['n_columns']:,.0f}" * bool(is_repeated))
    ax.axvline(rows["test_score"].iloc[_REFERENCE], color=BLUE, linewidth=1, linestyle=DOTTED)
    label_rows(ax, labels, score)


def _against_width(ax: Axes, rows: pd.DataFrame, score: str) -> None:
    """An encoder that was tried at several widths is a curve, and any other is a level line."""
    lines = cycle(_LINES)
    for name, curve in rows[_REFERENCE:].groupby(level=0, sort=False):
        label = label_text(str(name), 16)
        if len(curve) == 1:
            colour, line = next(lines)
            ax.axhline(curve["test_score"].iloc[0], color=colour, linewidth=1.1, linestyle=line, label=label)
        else:
            colour, style = _CURVES.get(str(name), (INK, "D-"))
            points = curve["n_columns"], curve["test_score"], 1.96 * curve["test_score_se"]
            ax.errorbar(*points, fmt=style, color=colour, markersize=4, linewidth=1.3, elinewidth=0.7, label=label)
    width_axis(ax, rows.loc[rows.index.duplicated(False), "n_columns"], score)
    whole_ticks(ax.yaxis, 6)
    add_legend(ax)


def comparison_panels(comparison: Comparison) -> Iterator[Panel]:
    found = comparison.summary
    given = comparison.parameters
    text = (
        f"The same model ({given['model']}) was trained on each encoding, and scored on held-out rows ({given['cv']}). "
        f"The row 'none' leaves the features out. Gain kept puts that at 0%, and {printable(found['reference'])} at "
        "100%."
    )
    if OWN_ROW in comparison.table.index:
        text += f" The row {quoted(OWN_ROW)} is your own."
    if found["n_dropped"]:
        text += f" This leaves out {counted(found['n_dropped'], 'row')} with a missing outcome or input."
    height = 0.8 + 0.24 * len(comparison.table) if comparison.table.index.is_unique else 4.6
    chart = Chart(partial(main_figure, comparison), "Higher is better. Bars are 95% intervals.", (PHONE_WIDTH, height))
    yield Panel("Encoders compared", text, charts=[chart], grids=[main_grid(comparison)], link="Encoders")
