"""A comparison's sections of a page: each encoder's held-out score, and the covariates' coefficients under each."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from itertools import cycle
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from aliaskit.analysis.compare.names import HASHES, OWN_ROW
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
from aliaskit.reporting.tables import grid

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
        _intervals(ax, rows, "test_score", "test_score_se", score)
    else:
        _against_width(ax, rows, score)


def _intervals(ax: Axes, rows: pd.DataFrame, value: str, error: str, x: str) -> None:
    """A row an encoder, with a line through the reference."""
    labels = []
    for at, ((name, row), is_repeated) in enumerate(zip(rows.iterrows(), rows.index.duplicated(False), strict=True)):
        colour, marker = (BLUE, "s") if at == _REFERENCE else (ORANGE, "o")
        ax.errorbar(row[value], at, xerr=1.96 * np.nan_to_num(row[error]), fmt=marker, color=colour, markersize=5)
        labels.append(label_text(str(name), 18) + f" {row['n_columns']:,.0f}" * bool(is_repeated))
    ax.axvline(rows[value].iloc[_REFERENCE], color=BLUE, linewidth=1, linestyle=DOTTED)
    label_rows(ax, labels, x)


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
    height = _height(comparison) if comparison.table.index.is_unique else 4.6
    chart = Chart(partial(main_figure, comparison), "Higher is better. Bars are 95% intervals.", (PHONE_WIDTH, height))
    yield Panel("Encoders compared", text, charts=[chart], grids=[main_grid(comparison)], link="Encoders")
    if terms := _terms_by_shift(comparison):
        yield _coefficients(comparison, terms)


def _height(comparison: Comparison) -> float:
    return 0.8 + 0.24 * len(comparison.table)


def _terms_by_shift(comparison: Comparison) -> list[str]:
    """The terms that hashing moves by most standard errors come first. A spline's mean nothing alone."""
    forms = comparison.parameters.get("covariate_forms", {})
    splines = tuple(f"{name}[" for name, form in forms.items() if form[0] == "spline")
    rows = comparison.covariates.dropna(subset="coefficient").reset_index()
    is_hash = rows["encoder"].isin([*HASHES, OWN_ROW])
    rows = rows[is_hash] if is_hash.any() else rows
    moves = (rows["shift"].abs() / rows["se"]).groupby(rows["covariate"], sort=False).max()
    return [term for term in moves.sort_values(ascending=False, kind="stable").index if not term.startswith(splines)]


def _coefficients(comparison: Comparison, terms: list[str]) -> Panel:
    text = (
        "These are the coefficients of the model that was scored. Its penalty biases them, even under one-hot, and "
        "an encoder that uses the outcome can absorb part of them. For a coefficient to report, use aliaskit's effects."
    )
    by_term = [comparison.covariates.xs(term, level="covariate") for term in terms]
    charts = [
        Chart(
            partial(_intervals, rows=rows, value="coefficient", error="se", x="Coefficient"),
            "In the predictive model. Bars are 95% intervals.",
            (PHONE_WIDTH, _height(comparison)),
            printable(term, 60),
        )
        for term, rows in zip(terms[:2], by_term, strict=False)
    ]
    table = pd.concat(by_term, keys=terms, names=["covariate"])
    columns = ["encoder", "covariate", "coefficient", "n_columns", "shift", "se"]
    grids = [grid(table, columns, 2 * len(comparison.table), headers={"coefficient": "Predictive coefficient"})]
    return Panel("Covariates in the predictive model", text, charts=charts, grids=grids, is_folded=True)
