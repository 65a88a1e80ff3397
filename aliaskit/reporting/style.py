"""What all figures share: colours that colour-blind readers can tell apart, and the look of axes and legends."""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import Literal, TypeAlias

from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from aliaskit.base.wording import printable

Drawing: TypeAlias = Callable[[Axes], None]

# From Okabe and Ito's palette. In a page, each stands for the CSS variable of its name.
COLOURS = {
    "blue": "#0072b2",
    "orange": "#d55e00",
    "green": "#009e73",
    "purple": "#cc79a7",
    "ink": "#1c2128",
    "muted": "#5f6b78",
    "line": "#d9dee4",
}
BLUE, ORANGE, GREEN, PURPLE, INK, MUTED, LINE = COLOURS.values()
FONT_SIZE = 10.5
DOTTED = (0, (2, 2))


def label_text(text: str, most: int = 22) -> str:
    """Users' text must not be read as mathematics, nor hidden from a legend by a leading underscore."""
    text = printable(text, most).replace("$", r"\$")
    return f" {text}" if text.startswith("_") else text


def row_labels(texts: Sequence[str], most: int = 22) -> list[str]:
    """Short labels that stay distinct.

    Where shortening would make labels equal, they show the place at which their texts first differ. Any that are still
    equal get their row's number.
    """
    short = [printable(text, most) for text in texts]
    labels = []
    for text, label in zip(texts, short, strict=True):
        alike = {other for other, its_label in zip(texts, short, strict=True) if its_label == label}
        shared = os.path.commonprefix(list(alike))  # noqa: RUF071 (these are not paths)
        start = max(len(shared) - 3, 0)
        labels.append(label_text(f"{text[: most // 4]}…{text[start:]}" if len(alike) > 1 else text, most))
    return [f"{label} ({row})" if labels.count(label) > 1 else label for row, label in enumerate(labels, 1)]


def style_axes(ax: Axes, x: str, y: str = "", grid: Literal["x", "y", "both"] = "y") -> None:
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(MUTED)
    ax.tick_params(colors=MUTED, labelcolor=INK, labelsize=FONT_SIZE, left=False)
    ax.grid(axis=grid, color=LINE, linewidth=0.7)
    ax.set_axisbelow(True)
    ax.set_xlabel(x, color=INK, fontsize=FONT_SIZE)
    ax.set_ylabel(y, color=INK, fontsize=FONT_SIZE)


def whole_ticks(axis: Axis, most: int = 4) -> None:
    """Each tick spells its whole value, so there is no offset in a corner to miss or to collide with a label."""

    def spelled(value: float, _position: float) -> str:
        low, high = axis.get_view_interval()
        is_zero = abs(value) < 1e-9 * abs(high - low)
        return "0" if is_zero else f"{value:,.9g}".replace("-", "−")

    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(spelled)


def width_axis(ax: Axes, widths: Iterable[float], y: str) -> None:
    """Columns on a scale of doublings, with few enough ticks to spell each out."""
    style_axes(ax, "Columns", y)
    ax.set_xscale("log", base=2)
    bits = [math.log2(width) for width in widths]
    powers = range(math.floor(min(bits)), math.ceil(max(bits)) + 1)
    most = 4 if powers[-1] < 24 else 2
    ax.set_xticks([2**power for power in powers[:: math.ceil(len(powers) / most)]])
    ax.set_xticks([], minor=True)
    ax.xaxis.set_major_formatter("{x:,.0f}")


def share_axis(ax: Axes) -> None:
    """From nothing up to what was drawn, and to 10% at least, so that a trifle looks like one."""
    top = max(ax.get_ylim()[1], 0.1)
    ax.set_ylim(min(ax.get_ylim()[0], -0.03 * top), top)
    ax.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter("{x:z.0%}")


def mark_width(ax: Axes, width: float, label: str) -> None:
    """The label goes in the legend, where no curve can cross it."""
    ax.axvline(width, color=MUTED, linewidth=1, linestyle=DOTTED, label=label)


def label_rows(ax: Axes, labels: Sequence[str], x: str) -> None:
    """For a chart with a row for each label, from the top down."""
    ax.set_yticks(range(len(labels)), labels)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    style_axes(ax, x, grid="x")
    whole_ticks(ax.xaxis)


def add_legend(ax: Axes, columns: int = 2) -> None:
    """Above the plot and flush with its right edge, since labels push the left one in."""
    ax.legend(
        loc="lower right",
        bbox_to_anchor=(1, 1.01),
        ncols=columns,
        frameon=False,
        fontsize=FONT_SIZE,
        labelcolor=INK,
        borderaxespad=0.1,
        borderpad=0.1,
        columnspacing=0.9,
        handlelength=1.5,
        handletextpad=0.4,
        labelspacing=0.3,
    )
