"""The parts that a page is made of."""

from dataclasses import dataclass, field
from typing import Any

from aliaskit.reporting.style import Drawing
from aliaskit.reporting.tables import Grid


@dataclass(frozen=True)
class Chart:
    drawing: Drawing
    caption: str
    height: float = 3.6


@dataclass(frozen=True)
class Panel:
    title: str
    text: str = ""
    bullets: list[str] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    stacks: list[dict[str, Any]] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)
    has_search: bool = False
    formulas: list[str] = field(default_factory=list)
