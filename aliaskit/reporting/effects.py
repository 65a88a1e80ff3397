"""Show a result of `effects` in a report: a panel each for the covariates, the levels and the harmful columns."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from aliaskit.analysis.effects.verdict import baseline_sentences
from aliaskit.base.wording import counted, listing, printable
from aliaskit.reporting.parts import PHONE_WIDTH, Chart, Panel
from aliaskit.reporting.style import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    add_legend,
    label_rows,
    label_text,
    style_axes,
    whole_ticks,
)
from aliaskit.reporting.summaries import beyond_noise, biased_levels, coefficient_grid, main_grid
from aliaskit.reporting.tables import grid

if TYPE_CHECKING:
    from aliaskit.analysis.effects.result import Effects

_MOST_POINTS = 600
_MOST_TERMS = 10
_FITS = (("reference", "One-hot", BLUE, "s"), ("encoded", "Encoded", ORANGE, "o"))
_MOVES = {"yes": "moves beyond noise", "no": "no move beyond noise", "not tested": "not tested"}


def main_figure(effects: Effects, ax: Axes) -> None:
    rows = effects.levels.query("estimable").nlargest(_MOST_POINTS, "count")
    kinds = (
        (~rows["biased"] & ~rows["sign_flipped"], BLUE, "o", 0.45, "Within noise"),
        (rows["biased"] & ~rows["sign_flipped"], ORANGE, "^", 0.7, "Biased"),
        (rows["sign_flipped"], INK, "x", 0.9, "Confirmed sign flip"),
    )
    ax.axline((0, 0), slope=1, color=MUTED, linewidth=1)
    for is_kind, colour, marker, alpha, label in kinds:
        points = rows.loc[is_kind, "reference"], rows.loc[is_kind, "encoded"]
        edge = float(marker == "x")
        ax.plot(*points, marker, color=colour, markersize=4, alpha=alpha, markeredgewidth=edge, label=label)
    style_axes(ax, "Effect under one-hot", "Effect as encoded", "both")
    whole_ticks(ax.xaxis)
    whole_ticks(ax.yaxis, 6)
    add_legend(ax)


def _coefficients(terms: pd.DataFrame, labels: list[str], ax: Axes) -> None:
    """Each term under both fits, one above the other."""
    for (fit, label, colour, marker), offset in zip(_FITS, (-0.17, 0.17), strict=True):
        places = np.arange(len(terms)) + offset
        ax.hlines(places, terms[f"{fit}_low"], terms[f"{fit}_high"], color=colour, linewidth=1.5)
        ax.plot(terms[fit], places, marker, color=colour, markersize=5, label=label)
    label_rows(ax, labels, "Coefficient")
    add_legend(ax)


def _spline(curve: pd.DataFrame, name: str, ax: Axes) -> None:
    for (fit, label, colour, _), line in zip(_FITS, ("-", "--"), strict=True):
        ax.fill_between(curve["x"], curve[f"{fit}_low"], curve[f"{fit}_high"], color=colour, alpha=0.18, linewidth=0)
        ax.plot(curve["x"], curve[fit], line, color=colour, linewidth=1.7, label=label)
    style_axes(ax, label_text(name), "Effect, centred")
    whole_ticks(ax.xaxis)
    whole_ticks(ax.yaxis, 6)
    add_legend(ax)


def _covariate_chart(effects: Effects, name: str, title: str) -> Chart | None:
    curve = effects.curves.query("covariate == @name")
    if len(curve):
        return Chart(partial(_spline, curve, name), "Bands are 95% intervals.", (PHONE_WIDTH, 2.9), title)
    terms = effects.covariates.query("belongs_to == @name and kind != 'spline'")
    if terms.empty:
        return None
    caption = "Bars are 95% intervals."
    if len(terms) > _MOST_TERMS:
        caption += f" These are the {_MOST_TERMS} of {len(terms):,} terms that move most clearly."
        least_move = np.maximum(terms["shift_low"], -terms["shift_high"]).to_numpy()
        terms = terms.iloc[np.sort(np.argsort(-least_move, kind="stable")[:_MOST_TERMS])]
    labels = [label_text(term.removeprefix(name).removeprefix("[").removesuffix("]"), 20) for term in terms.index]
    return Chart(partial(_coefficients, terms, labels), caption, (PHONE_WIDTH, 1.1 + 0.34 * len(terms)), title)


def _covariate_charts(effects: Effects) -> list[Chart]:
    """Those that the encoding misstates, up to eight, and then others up to two in all."""
    shifts = effects.shifts.dropna(subset=["reference_size", "encoded_size"], how="all")
    is_misstated = shifts["moved"] | shifts["from_collisions"]
    shown = pd.concat([shifts[is_misstated], shifts[~is_misstated]])[: np.clip(is_misstated.sum(), 2, 8)]
    moves = beyond_noise(shown).map(_MOVES).mask(shown["from_collisions"], "from collisions alone")
    charts = [
        _covariate_chart(effects, str(name), f"{printable(str(name), 40)}: {move}") for name, move in moves.items()
    ]
    return list(filter(None, charts))


def effects_panels(effects: Effects) -> Iterator[Panel]:
    yield _covariates(effects)
    yield _levels(effects)
    yield _harmful_columns(effects)
    if effects.notes:
        yield Panel("Notes on the two fits", bullets=effects.notes)


def _covariates(effects: Effects) -> Panel:
    found = effects.summary
    shifts = effects.shifts
    text = (
        f"The same {counted(found['n_rows'], 'row')} were fitted twice ({found['family']}): on the encoded columns, "
        f"and with a column for every level (one-hot). The encoding removes {found['rank_lost']:,} of one-hot's "
        f"{found['rank_reference']:,} free coefficients."
    )
    if not found["withheld"]:
        p_value = "p < 0.001" if found["p_value"] < 0.001 else f"p = {found['p_value']:.3f}"
        text += f" The test of the encoded model against one-hot ({found['test']}) gives {p_value}."
    grids = []
    if len(shifts):
        text += " Both fits use the same rows, so a shift can be beyond noise even where their intervals overlap."
        text = " ".join([text, *baseline_sentences(shifts)])
        grids.append(main_grid(effects))
    if (shifts["n_terms"] != 1).any():
        grids.append(coefficient_grid(effects))
    charts = _covariate_charts(effects)
    return Panel("What the encoding does to coefficients", text, charts=charts, grids=grids, link="Coefficients")


def _levels(effects: Effects) -> Panel:
    title = "Encoded against one-hot effects"
    levels = effects.levels.query("estimable")
    if levels.empty:
        return Panel(title, "No level's effect can be estimated under both fits. The notes below say why.")
    text = (
        "One-hot is noisy too, so a level counts as biased only when its two effects differ beyond noise. Of the "
        f"{counted(len(levels), 'level')} that both fits can estimate, {levels['biased'].sum():,} are biased. "
        f"For {levels['sign_flipped'].sum():,} of those, the encoding reverses a sign that is clear under one-hot."
    )
    caption = f"The most frequent levels, up to {_MOST_POINTS}. On the diagonal, the encoding changes nothing."
    return Panel(
        title, text, charts=[Chart(partial(main_figure, effects), caption)], grids=[biased_levels(effects, 10)]
    )


def _harmful_columns(effects: Effects) -> Panel:
    found = effects.summary
    entries = effects.design.by_entry

    def names(column: int) -> str:
        members = entries.members_in(column)
        return listing([entries.levels.phrase(level) for level in members[:3]], 3, len(members))

    harmful = effects.columns.query("harmful")
    top = harmful.sort_values(["p_value", "statistic"], ascending=[True, False], kind="stable")[:10]
    top = top.assign(
        members=list(map(names, top["column"])),
        pattern=np.select([top["swamping"], top["cancellation"]], ["swamping", "cancellation"], ""),
    )
    text = (
        f"Of the {counted(found['columns_tested'], 'column')} that could be tested, {found['columns_harmful']:,} hold "
        "levels that one coefficient clearly does not fit, at a false-discovery rate of 5%. In cancellation, "
        "opposite effects average out. In swamping, a frequent level's effect replaces a rare one's."
    )
    columns = ["column", "q_value", "pattern", "coefficient", "members"]
    return Panel("Harmful collisions", text, grids=[grid(top, columns, total=len(harmful))])
