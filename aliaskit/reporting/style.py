"""What all figures share: colours that colour-blind readers can tell apart, and the look of axes and legends."""

from collections.abc import Callable
from typing import Any

from aliaskit.base.wording import printable

Drawing = Callable[[Any, Any], None]

# From Okabe and Ito's palette. In a page, each stands for the CSS variable of its name.
COLOURS = {
    "blue": "#0072b2",
    "orange": "#d55e00",
    "green": "#009e73",
    "ink": "#1c2128",
    "muted": "#5f6b78",
    "line": "#d9dee4",
}
BLUE, ORANGE, GREEN, INK, MUTED, LINE = COLOURS.values()


def label_text(text: str, most: int = 28) -> str:
    """Users' text must not be read as mathematics."""
    return printable(text, most).replace("$", r"\$")


def style_axes(ax: Any, x: str, y: str = "", grid: str = "y") -> None:
    ax.spines[["top", "right", "left"]].set_visible(False)
    ax.spines["bottom"].set_color(MUTED)
    ax.tick_params(colors=MUTED, labelcolor=INK, labelsize=9, left=False)
    ax.grid(axis=grid, color=LINE, linewidth=0.7)
    ax.set_axisbelow(True)
    ax.set_xlabel(x, color=INK, fontsize=10)
    ax.set_ylabel(y, color=INK, fontsize=10)


def add_legend(ax: Any, columns: int = 2) -> None:
    options = {"frameon": False, "fontsize": 9, "labelcolor": INK, "borderaxespad": 0.2, "columnspacing": 1.2}
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1.01), ncols=columns, **options)
