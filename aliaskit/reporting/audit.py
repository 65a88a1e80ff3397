"""An audit's sections of a page: its findings, the loss at other widths, the worst collisions and unseen levels.

Sections that rarely change a decision are folded, so that they are one click away.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import cycle
from math import isnan
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes

from aliaskit.analysis.design import Design
from aliaskit.base.types import Array
from aliaskit.base.wording import counted, percent
from aliaskit.reporting.curves import SEVERAL_HASHES, SIGNS, draw_closed_form, series_of
from aliaskit.reporting.parts import PHONE_WIDTH, Chart, Panel, Segment, Stack
from aliaskit.reporting.style import BLUE, GREEN, INK, ORANGE, PURPLE, add_legend, mark_width, share_axis, width_axis
from aliaskit.reporting.summaries import count_unit, main_grid, share_unit, unit_headers, unseen_grid
from aliaskit.reporting.tables import grid

if TYPE_CHECKING:
    from aliaskit.analysis.audit.result import Audit

_RIVALS = {
    "hashes": ("Three hashes", GREEN, "^"),
    "frequency": ("Frequency-aware", BLUE, "s"),
    "effect": ("Effect-aware", PURPLE, "D"),
}
_NO_SHARING = "No level shares a column."


def main_figure(audit: Audit, ax: Axes) -> None:
    """Gain lost against width, or the nearest thing to it that this audit has."""
    if not isnan(audit.summary["gain_lost"]):
        _gain_lost(audit, ax)
    elif audit.design.assignment.is_single:
        _signal_lost(audit, ax)
    else:
        _levels_aliased(audit, ax)


def _mark_design(audit: Audit, ax: Axes, share: float) -> None:
    width = audit.design.assignment.n_columns
    ax.plot([width], [share], "*", color=ORANGE, markersize=15, markeredgecolor=INK, label="Your design")


def _gain_lost(audit: Audit, ax: Axes) -> None:
    curve = audit.curve.dropna(subset="gain_lost")
    widths = curve["n_columns"].tolist()
    loss = curve["gain_lost"]
    if len(curve) > 1:
        line = "Other widths" if audit.parameters.get("model", "ridge") == "ridge" else "A ridge model"
        margin = 1.96 * curve["gain_lost_se"].fillna(0)
        ax.fill_between(widths, loss - margin, loss + margin, color=ORANGE, alpha=0.2, linewidth=0)
        ax.plot(widths, loss, "o-", color=ORANGE, linewidth=1.5, markersize=3.5, label=line)
    _mark_design(audit, ax, audit.summary["gain_lost"])
    for remedy in audit.standing.remedies:
        if remedy.kind in _RIVALS and not isnan(remedy.gain_lost):
            label, colour, marker = _RIVALS[remedy.kind]
            ax.plot([remedy.n_columns], [remedy.gain_lost], marker, color=colour, markersize=7, label=label)
            widths.append(remedy.n_columns)
    width_axis(ax, widths, f"Gain lost, {audit.parameters['gain_lost']}")
    share_axis(ax)
    add_legend(ax)


def _signal_lost(audit: Audit, ax: Axes) -> None:
    curve = audit.curve.set_index("n_columns")
    ax.plot(curve["signal_lost_expected"], "--", color=BLUE, linewidth=1.5, label="Ideal hash")
    ax.plot(curve["signal_lost_floor"], "-.", color=GREEN, linewidth=1.5, label="Best possible")
    if curve["signal_lost"].notna().all():
        ax.plot(curve["signal_lost"], "o", color=ORANGE, markersize=3.5, label="Other widths")
    _mark_design(audit, ax, audit.worst_signal_lost)
    word = "Mixing" if audit.design.assignment.on_purpose else "Signal lost"
    width_axis(ax, curve.index, f"{word}, worst feature")
    share_axis(ax)
    add_legend(ax)


def _levels_aliased(audit: Audit, ax: Axes) -> None:
    widths = audit.curve["n_columns"]
    hasher = audit.design.hasher
    several = hasher.n_hashes if hasher and hasher.n_hashes > 1 else 3
    for series in series_of([1, several]):
        draw_closed_form(ax, series, len(audit.design.levels), widths.min(), widths.max())
    width_axis(ax, widths, "Share of levels, ideal hash")
    share_axis(ax)
    mark_width(ax, audit.design.assignment.n_columns, "Your width")
    add_legend(ax, 1)


def _several(audits: Mapping[str, Audit], ax: Axes) -> None:
    widths = []
    styles = cycle([(ORANGE, "-"), (BLUE, "--"), (GREEN, "-."), (PURPLE, ":"), (INK, "-")])
    for (name, audit), (colour, line) in zip(audits.items(), styles, strict=False):
        curve = audit.curve.dropna(subset="gain_lost")
        label = f"{name}, {audit.parameters['gain_lost']}"
        ax.plot(curve["n_columns"], curve["gain_lost"], line, color=colour, linewidth=1.7, label=label)
        ax.plot([audit.summary["n_columns"]], [audit.summary["gain_lost"]], "*", color=colour, markersize=14)
        widths += curve["n_columns"].tolist()
    width_axis(ax, widths, "Gain lost")
    share_axis(ax)
    add_legend(ax, 1)


def side_by_side(audits: Mapping[str, Audit]) -> Iterator[Panel]:
    """The audits that have a gain lost, in one chart, if there are several."""
    known = {name: audit for name, audit in audits.items() if not isnan(audit.summary["gain_lost"])}
    if len(known) > 1:
        text = (
            "Each loss is a share of what one-hot gains with that audit's own features and rows. If the audits differ "
            "in those, the one with the smaller loss may not be the better model."
        )
        chart = Chart(partial(_several, known), "Stars mark the audited widths.", (PHONE_WIDTH, 3.2 + 0.2 * len(known)))
        yield Panel("The audits side by side", text, charts=[chart], link="Side by side")


def audit_panels(audit: Audit, findings: list[str]) -> Iterator[Panel]:
    yield Panel("Findings", bullets=findings, grids=[main_grid(audit)], link="Findings")
    yield _width(audit)
    yield from _collisions(audit)
    yield _unseen(audit)
    yield _vanishing(audit)
    if audit.design.hasher is not None:
        caption = f"In theory, for {counted(len(audit.design.levels), 'level')} in one table."
        chart = Chart(partial(_levels_aliased, audit), caption, (PHONE_WIDTH, 4.0))
        yield Panel("Would signs or more hashes help?", bullets=[SIGNS, SEVERAL_HASHES], charts=[chart], is_folded=True)


def _width(audit: Audit) -> Panel:
    if isnan(audit.summary["gain_lost"]):
        text = "This audit has no estimate of the gain lost, so the chart shows how much the levels are mixed."
    elif audit.parameters["gain_lost"] == "measured":
        text = "The line is the gain lost by a ridge model, with its 95% interval. Chance can make it jump."
        if (model := audit.parameters.get("model", "ridge")) != "ridge":
            text += f" The star was measured with {model}, so it can lie off the line."
    else:
        text = "Each loss in the chart is a forecast from the levels' counts alone."
    caption = "Lower is better. The advice is the smallest change that is enough, and may not be the lowest point."
    chart = Chart(partial(main_figure, audit), caption, (PHONE_WIDTH, 3.8))
    return Panel("The loss at other widths", text, charts=[chart], link="Width")


def _stack(entries: Design, members: Array) -> Stack:
    levels = entries.levels
    shown = members[:5]
    shares = entries.sharing.column_share
    segments = [Segment(levels.phrase(at), entries.assignment.sign[at] < 0, shares[at]) for at in shown]
    is_one_per_row = len(np.unique(levels.feature_index[members])) == 1
    size = counted(levels.count[members].sum(), count_unit(levels) if is_one_per_row else "occurrence")
    return Stack(int(entries.assignment.column[members[0]]), size, segments, len(members) - len(shown))


def _collisions(audit: Audit) -> Iterator[Panel]:
    design = audit.design
    entries = design.by_entry
    worst = audit.collisions
    if worst.empty:
        text = "No shared column costs anything that can be measured." if design.aliased.any() else _NO_SHARING
        yield Panel("The worst collisions", text, link="Collisions")
        return
    stacks = [_stack(entries, entries.members_in(column)) for column in worst["column"][:6]]
    text = (
        f"Each bar is one column, split between its levels by their {share_unit(design.levels)}. The levels share "
        "one coefficient, which mostly reflects the largest of them."
    )
    if any(segment.is_negative for stack in stacks for segment in stack.segments):
        text += " A level marked − gets it with the sign reversed."
    if not design.assignment.is_single:
        text += " Each level also has other columns, which can make up for this one."
    yield Panel("Who shares a column", text, stacks=stacks, link="Collisions")

    if worst["gain_lost"].notna().any():
        harm, text = "gain_lost", "These columns lose the most gain. Each figure is a rough estimate."
    else:
        harm, text = "part_of_mixing", "These columns account for the largest shares of the signal lost."
    columns = ["column", harm, "n_levels", "count", "members"]
    n_shared = max(design.pooled_tally.columns_shared, len(worst))
    table = grid(worst, columns, 10, n_shared, _column_headers(design))
    yield Panel("The worst collisions", text, grids=[table], is_folded=True)


def _column_headers(design: Design) -> dict[str, str]:
    """Levels of two features can meet in one row, so their counts do not add up to rows."""
    return unit_headers(design.levels) if len(design.levels.features) == 1 else {"count": "Occurrences"}


def _unseen(audit: Audit) -> Panel:
    shares = audit.features["unseen_rows"]
    levels = audit.design.levels
    at = int(shares.argmax())
    worst = levels.feature_phrase(at)
    share = f"{percent(shares.max())} of the {'occurrences' if levels.features[at].is_list else 'rows'}"
    if audit.has_new_rows:
        text = f"In the later data, {share} have a level of {worst} that was unseen in training."
    else:
        text = f"In later data, expect {share} to have an unseen level of {worst}."
        text += " That assumes that the data does not drift."
    if len(shares) > 1:
        text += " No other feature has more."
    if audit.design.hasher is not None:
        text += " If the hash puts an unseen level in another level's column, it gets that level's coefficient."
    return Panel("Unseen levels", text, grids=[unseen_grid(audit)], link="Unseen", is_folded=not audit.has_new_rows)


def _vanishing(audit: Audit) -> Panel:
    columns = audit.columns
    fragile = columns[columns["p_zero_bootstrap"] >= 0.01].sort_values("count", kind="stable")
    headers = _column_headers(audit.design)
    text = "A column with very few rows can be all zeros in a resample, and then it has no coefficient. "
    if fragile.empty:
        text += "Every column here has enough rows to make that unlikely."
    else:
        share = percent(fragile["count"].sum() / columns["count"].sum())
        text += (
            f"That happens in at least 1% of bootstrap samples to {len(fragile):,} of the "
            f"{counted(len(columns), 'occupied column')}, with {share} of the {headers['count'].lower()}."
        )
        if columns["approximate"].any():
            text += " The chances are approximate, because each row is in several columns."
    if n_sparse := columns["near_zero_variance"].sum():
        text += (
            f" A filter for near-zero variance would flag {counted(n_sparse, 'column')}, in which one value is over "
            f"{audit.parameters['frequency_ratio']:g} times as frequent as the next. That is normal, so keep them."
        )
    table = grid(fragile, ["column", "p_zero_bootstrap", "p_zero_cv", "n_levels", "count"], 5, headers=headers)
    return Panel("Columns with very few rows", text, grids=[table], is_folded=True)
