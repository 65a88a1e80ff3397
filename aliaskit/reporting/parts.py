"""The parts that a page is made of."""

from dataclasses import dataclass, field

from aliaskit.reporting.style import Drawing
from aliaskit.reporting.tables import Grid

# In inches. A chart this wide fills a phone with its text still 12 pixels high, and a wider one scrolls there.
PHONE_WIDTH = 4.0


@dataclass(frozen=True)
class Chart:
    drawing: Drawing
    caption: str
    size: tuple[float, float] = (PHONE_WIDTH, 3.5)
    title: str = ""


@dataclass(frozen=True)
class Part:
    """A level's part of its column."""

    phrase: str
    is_negative: bool
    share: float


@dataclass(frozen=True)
class Stack:
    """A column, split between its heaviest levels and `n_others`."""

    column: int
    size: str
    parts: list[Part]
    n_others: int

    @property
    def others_share(self) -> float:
        return max(1 - sum(part.share for part in self.parts), 0)


@dataclass(frozen=True)
class Panel:
    """A section. `link` is its short name in the navigation, if it has a place there."""

    title: str
    text: str = ""
    bullets: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)
    formulas: list[str] = field(default_factory=list)
    link: str = ""
