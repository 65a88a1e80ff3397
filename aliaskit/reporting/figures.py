"""Drawing figures: on the user's own axes, into a PNG, SVG or PDF file, or as SVG inside a page.

A drawing is a function that takes matplotlib axes. Files are drawn with matplotlib's default settings and carry no
date, so the same result always gives the same bytes.
"""

import io
import re
import threading
import warnings
from collections.abc import Callable
from functools import partial
from html import unescape
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from aliaskit.analysis.result import Result
from aliaskit.reporting import audit, comparison, curves, effects, structure
from aliaskit.reporting.parts import Chart
from aliaskit.reporting.style import COLOURS, Drawing

_SIZE = (6.4, 4.2)
_MAIN: dict[str, Callable[[Any, Axes], None]] = {
    "audit": audit.main_figure,
    "comparison": comparison.main_figure,
    "curves": curves.main_figure,
    "effects": effects.main_figure,
    "structure": structure.main_figure,
}
_rc_lock = threading.Lock()  # matplotlib's settings are global.


def main_drawing(result: Result) -> Drawing:
    return partial(_MAIN[result.kind], result)


def plot_result(result: Result, ax: Axes | None = None) -> Axes:
    if ax is None:
        from matplotlib import pyplot  # Only a figure that pyplot knows shows itself in a notebook.

        ax = pyplot.figure(figsize=_SIZE, layout="constrained").subplots()
    main_drawing(result)(ax)
    return ax


def render(drawing: Drawing, kind: str, size: tuple[float, float] = _SIZE, salt: str = "") -> bytes:
    """A figure as PNG, SVG or PDF: the same bytes for the same result, whatever the user's settings."""
    undated = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}}
    stream = io.BytesIO()
    with _rc_lock, matplotlib.rc_context(), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        matplotlib.rcdefaults()
        matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": f"aliaskit{salt}"})
        figure = Figure(figsize=size, layout="constrained")
        drawing(figure.subplots())
        figure.savefig(stream, format=kind, dpi=160, metadata=undated.get(kind))
    return stream.getvalue()


def inline_svg(chart: Chart, salt: str) -> str:
    """SVG for a page: colours and font follow the page's own, and ids do not clash with other figures'."""
    svg = render(chart.drawing, "svg", chart.size, salt).decode()

    def restyle(tag: re.Match[str]) -> str:
        text = re.sub(r' xmlns(:\w+)?="[^"]*"|(?<=<g) id="[^"]*"|font-family: [^;"]*;?', "", tag[0])
        text = text.replace("fill: #ffffff", "fill: none")  # A white ground would hide the labels of a dark page.
        for name, colour in COLOURS.items():
            text = text.replace(f": {colour}", f": var(--{name})")
        return text

    return re.sub(r"<[^>]+>", restyle, svg[svg.index("<svg") :])


def labels_in(svg: str) -> list[str]:
    """The text of a figure's labels, ticks and legend."""
    return [unescape(text) for text in re.findall(r">([^<]+)</text>", svg)]
