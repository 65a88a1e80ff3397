"""Figures. Each draws on the axes it is given."""

import io
import re
import threading
import warnings
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullLocator, PercentFormatter

from aliaskit.measures.ideal import expected_aliasing
from aliaskit.reporting.structure import main_figure
from aliaskit.reporting.style import (
    BLUE,
    COLOURS,
    GREEN,
    INK,
    MUTED,
    ORANGE,
    Drawing,
    add_legend,
    label_text,
    style_axes,
)

_MOST_POINTS = 600
_rc_lock = threading.Lock()  # matplotlib's settings are global.


def _width_axes(ax: Any, widths: Any, y: str) -> None:
    style_axes(ax, "Columns", y)
    ax.set_xscale("log", base=2)
    low, high = int(np.floor(np.log2(min(widths)))), int(np.ceil(np.log2(max(widths))))
    ax.set_xticks(2.0 ** np.arange(low, high + 1, -(-(high - low + 1) // 5)))
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.0f}"))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.set_ylim(-0.02, 1.04)


def _mark_width(ax: Any, width: float, label: str) -> None:
    ax.axvline(width, color=MUTED, linewidth=1, linestyle=(0, (2, 2)))
    low, high = np.log(ax.get_xlim())
    side = 1 if np.log(width) < low + 0.65 * (high - low) else -1
    options = {"ha": "left" if side > 0 else "right", "va": "top", "fontsize": 9, "color": MUTED}
    ax.annotate(label, (width, 0.95), xytext=(4 * side, 0), textcoords="offset points", **options)


def _ideal_curves(ax: Any, n_levels: int, low: float, high: float, labels: tuple[str | None, str | None]) -> None:
    widths = np.unique(np.geomspace(low, high, 80).round()).astype(np.int64)
    ideal = pd.DataFrame([expected_aliasing(n_levels, width, signed=True) for width in widths.tolist()])
    ax.plot(widths, ideal["levels_aliased"], color=ORANGE, linewidth=1.5, label=labels[0])
    ax.plot(widths, ideal["levels_identical"], color=BLUE, linewidth=1.5, linestyle="--", label=labels[1])


def collision_curves(curves: Any, ax: Any) -> None:
    rows = curves.table.query("signed")
    span = [
        max(min(rows["n_columns"].min(), curves.n_levels) / 1.3, 1),
        max(rows["n_columns"].max(), curves.n_levels) * 1.3,
    ]
    _ideal_curves(ax, curves.n_levels, span[0], span[1], ("Closed form, aliased", "Closed form, identical"))
    series = (
        ("levels_aliased", ORANGE, "o", "Aliased: binary or signed"),
        ("levels_identical", BLUE, "s", "Identical: signed"),
    )
    for name, colour, marker, label in series:
        error = 2 * rows[f"{name}_se"].fillna(0)
        ax.errorbar(
            rows["n_columns"], rows[name], error, fmt=marker, color=colour, markersize=4, capsize=3, label=label
        )
    _width_axes(ax, span, "Share of levels (±2 SE)")
    _mark_width(ax, curves.n_levels, "Full dummy coding")
    add_legend(ax)


def simulated_loss(curves: Any, ax: Any) -> None:
    rows = curves.table.query("signed")
    ax.plot(rows["n_columns"], rows["signal_lost_expected"], color=GREEN, linewidth=1.5, label="Closed form")
    error = 2 * rows["signal_lost_se"].fillna(0)
    ax.errorbar(
        rows["n_columns"],
        rows["signal_lost"],
        error,
        fmt="D",
        color=GREEN,
        markersize=4,
        capsize=3,
        label="Simulated: binary or signed",
    )
    _width_axes(ax, [*rows["n_columns"], curves.n_levels], "Signal lost (±2 SE)")
    _mark_width(ax, curves.n_levels, "Full dummy coding")
    add_legend(ax)


def loss_against_width(audit: Any, ax: Any) -> None:
    curve, width = audit.curve.set_index("n_columns"), audit.design.assignment.n_columns
    ax.plot(curve["signal_lost_expected"], color=BLUE, linewidth=1.5, linestyle="--", label="Ideal hash")
    ax.plot(curve["signal_lost_floor"], color=GREEN, linewidth=1.5, linestyle="-.", label="Floor: best possible")
    if curve["signal_lost"].notna().all():
        ax.plot(curve["signal_lost"], "o", color=ORANGE, markersize=3.5, label="Your hash, other widths")
    ax.plot(
        [width], [audit.worst_signal_lost], "*", color=ORANGE, markersize=15, markeredgecolor=INK, label="Your design"
    )
    word = "Mixing" if audit.design.assignment.on_purpose else "Signal lost"
    _width_axes(ax, curve.index, f"{word} in {label_text(audit.worst_feature, 20)}")
    add_legend(ax)


def signs(audit: Any, ax: Any) -> None:
    widths, found = audit.curve["n_columns"], audit.summary
    labels = ("Aliased: binary or signed", "Identical: signed")
    _ideal_curves(ax, int(found["n_levels"]), widths.min(), widths.max(), labels)
    _width_axes(ax, widths, "Share of levels, ideal hash")
    _mark_width(ax, found["n_columns"], "Your width")
    add_legend(ax)


def level_effects(effects: Any, ax: Any) -> None:
    rows = effects.levels.query("estimable").nlargest(_MOST_POINTS, "count")
    kinds = (
        (~rows["biased"] & ~rows["sign_flipped"], BLUE, "o", 0.45, "Within noise"),
        (rows["biased"] & ~rows["sign_flipped"], ORANGE, "^", 0.7, "Biased"),
        (rows["sign_flipped"], INK, "x", 0.9, "Sign flipped"),
    )
    ax.axline((0, 0), slope=1, color=MUTED, linewidth=1)
    for is_kind, colour, marker, alpha, label in kinds:
        points = rows.loc[is_kind, "reference"], rows.loc[is_kind, "encoded"]
        ax.plot(
            *points, marker, color=colour, markersize=4, alpha=alpha, markeredgewidth=float(marker == "x"), label=label
        )
    style_axes(ax, "Effect under one-hot", "Effect as encoded", "both")
    add_legend(ax, 3)


def _intervals(ax: Any, labels: list[str], values: Any, errors: Any, is_reference: Any, x: str) -> None:
    for at, (value, error, reference) in enumerate(zip(values, np.nan_to_num(errors), is_reference, strict=True)):
        colour, marker = (BLUE, "s") if reference else (ORANGE, "o")
        ax.errorbar(value, at, xerr=1.96 * error, fmt=marker, color=colour, markersize=5, capsize=3)
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    style_axes(ax, x, grid="x")
    ax.locator_params(axis="x", nbins=5)


def covariate_shift(effects: Any, ax: Any, name: str) -> None:
    row = effects.covariates.loc[name]
    values, errors = row[["reference", "encoded"]].astype(float), row[["reference_se", "encoded_se"]].astype(float)
    _intervals(
        ax, ["one-hot", "encoded"], values, errors, [True, False], f"Coefficient of {label_text(name)} (95% interval)"
    )


def _encoder_labels(names: Any, widths: Any) -> list[str]:
    repeats = pd.Index(names).duplicated(keep=False)
    return [
        label_text(name) + f" {width:,}" * bool(repeat)
        for name, width, repeat in zip(names, widths, repeats, strict=True)
    ]


def covariate_by_encoder(comparison: Any, ax: Any, name: str) -> None:
    rows = comparison.covariates.xs(name, level="covariate")
    labels, is_reference = _encoder_labels(rows.index, rows["n_columns"]), np.arange(len(rows)) == 1
    _intervals(
        ax, labels, rows["coefficient"], rows["se"], is_reference, f"Coefficient of {label_text(name)} (95% interval)"
    )
    ax.axvline(rows["coefficient"].iloc[1], color=BLUE, linewidth=1, linestyle=(0, (2, 2)))


def encoder_scores(comparison: Any, ax: Any) -> None:
    rows, score = comparison.table, f"Held-out {comparison.summary['score']}"
    if rows.index.is_unique:
        labels, is_reference = [label_text(name) for name in rows.index], np.arange(len(rows)) == 1
        _intervals(ax, labels, rows["test_score"], rows["test_score_se"], is_reference, f"{score} (95% interval)")
        ax.axvline(rows["test_score"].iloc[1], color=BLUE, linewidth=1, linestyle=(0, (2, 2)))
        return
    curves = rows[rows.index.duplicated(keep=False)]
    styles = {
        "pooled": (MUTED, "x:"),
        "binary-hash": (ORANGE, "^--"),
        "signed-hash": (ORANGE, "v-"),
        "frequency-aware": (BLUE, "s-"),
        "effect-aware": (GREEN, "o-"),
    }
    for name, curve in curves.groupby(level=0, sort=False):
        colour, style = styles[name]
        ax.errorbar(
            curve["n_columns"],
            curve["test_score"],
            curve["test_score_se"],
            fmt=style,
            color=colour,
            markersize=4,
            linewidth=1.3,
            label=name,
        )
    ax.axhline(
        rows["test_score"].iloc[1], color=INK, linewidth=1, linestyle=(0, (2, 2)), label=label_text(rows.index[1])
    )
    limits = ax.get_ylim()
    _width_axes(ax, curves["n_columns"], f"{score} (±1 SE)")
    ax.set_ylim(limits)
    ax.yaxis.set_major_formatter("{x:.3g}")
    add_legend(ax, 3)


MAIN: dict[str, Drawing] = {
    "curves": collision_curves,
    "audit": loss_against_width,
    "effects": level_effects,
    "comparison": encoder_scores,
    "structure": main_figure,
}


def plot_result(result: Any, ax: Any = None) -> Any:
    if ax is None:
        from matplotlib import pyplot  # Only a figure that pyplot knows shows itself in a notebook.

        ax = pyplot.figure(figsize=(6.4, 4.2), layout="constrained").subplots()
    MAIN[result.kind](result, ax)
    return ax


def render(drawing: Drawing, result: Any, kind: str, size: tuple[float, float] = (6.4, 4.2), salt: str = "") -> bytes:
    """A figure as PNG, SVG or PDF: the same bytes for the same result, whatever the user's settings."""
    undated = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}}
    with _rc_lock, matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": f"aliaskit{salt}"})
        figure, stream = Figure(figsize=size, layout="constrained"), io.BytesIO()
        drawing(result, figure.subplots())
        figure.savefig(stream, format=kind, dpi=160, metadata=undated.get(kind))
    return stream.getvalue()


def inline_svg(drawing: Drawing, result: Any, height: float, salt: str) -> str:
    """SVG for a page: colours and font follow the page's own, and ids do not clash with other figures'."""
    svg = render(drawing, result, "svg", (5.4, height), salt).decode()

    def restyle(tag: re.Match[str]) -> str:
        text = re.sub(r' xmlns(:\w+)?="[^"]*"|(?<=<g) id="[^"]*"|font-family: [^;"]*;?', "", tag[0])
        text = text.replace("fill: #ffffff", "fill: none")  # A white ground would hide the labels of a dark page.
        for name, colour in COLOURS.items():
            text = text.replace(f": {colour}", f": var(--{name})")
        return text

    return re.sub(r"<[^>]+>", restyle, svg[svg.index("<svg") :])
