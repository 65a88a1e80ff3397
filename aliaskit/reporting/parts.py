"""What a page is made of: sections that hold sentences, charts, bars and tables.

Each kind of result describes its sections with these plain records, and the templates turn them into HTML.
"""

from dataclasses import dataclass, field

from aliaskit.reporting.style import Drawing
from aliaskit.reporting.tables import Grid

# In inches. A chart this wide fills a phone with its text still 12 pixels high, and a wider one scrolls there.
PHONE_WIDTH = 4.0


@dataclass(frozen=True)
class Chart:
    """A figure that is drawn when the page is written. `size` is in inches."""

    drawing: Drawing
    caption: str
    size: tuple[float, float] = (PHONE_WIDTH, 3.5)
    title: str = ""


@dataclass(frozen=True)
class Segment:
    """One level's share of a column, as a segment of a bar."""

    phrase: str
    is_negative: bool
    share: float


@dataclass(frozen=True)
class Stack:
    """A stacked bar: one column, split between its most frequent levels and `n_others` more."""

    column: int
    size: str
    segments: list[Segment]
    n_others: int

    @property
    def others_share(self) -> float:
        return max(1 - sum(segment.share for segment in self.segments), 0)


@dataclass(frozen=True)
class Panel:
    """A section of a page.

    `link` is its short name in the navigation, if it has a place there. A folded section shows only its title until
    the reader opens it.
    """

    title: str
    text: str = ""
    bullets: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)
    formulas: list[str] = field(default_factory=list)
    link: str = ""
    is_folded: bool = False
