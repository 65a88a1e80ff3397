"""The share of one-hot's gain that any design of the audited levels loses: measured if there is an outcome."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import nan
from typing import TYPE_CHECKING, Any, TypeAlias

from aliaskit.base.threads import blocks
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.gain_lost.forecast import forecast_gain_lost

if TYPE_CHECKING:
    from aliaskit.gain_lost.validator import Meter

# A name that is equal for equal designs, and a call that makes the assignment.
Candidate: TypeAlias = tuple[str, Callable[[], Assignment]]

_LEVELS_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Losses:
    """`outcome` describes the outcome and one-hot's gain on it. A stored audit has that and `known`, but no `meter`."""

    levels: Levels
    meter: "Meter | None" = None
    outcome: Mapping[str, Any] = field(default_factory=dict)
    known: dict[str, tuple[float, float]] = field(default_factory=dict)

    @classmethod
    def measured(cls, levels: Levels, meter: "Meter") -> "Losses":
        gain = {"gain": float(meter.gain), "gain_se": float(meter.gain_se), "has_gain": bool(meter.has_gain)}
        return cls(levels, meter, meter.describe() | gain)

    @property
    def is_measured(self) -> bool:
        """False also where one-hot gains nothing, so that widths can still be chosen, by the forecast."""
        return bool(self.outcome.get("has_gain"))

    def of_each(self, candidates: Sequence[Candidate]) -> list[tuple[float, float]]:
        """Each one's loss and its standard error."""
        new = [(key, make) for key, make in dict(candidates).items() if key not in self.known]
        for batch in blocks(len(new), _LEVELS_AT_ONCE // len(self.levels)):
            keys, makers = zip(*new[batch], strict=True)
            self.known.update(zip(keys, self._estimate([make() for make in makers]), strict=True))
        return [self.known[key] for key, _ in candidates]

    def of(self, key: str, make: Callable[[], Assignment]) -> tuple[float, float]:
        return self.of_each([(key, make)])[0]

    def _estimate(self, assignments: list[Assignment]) -> list[tuple[float, float]]:
        if not self.is_measured:
            return [(forecast_gain_lost(self.levels, assignment), nan) for assignment in assignments]
        if self.meter is None:
            return [(nan, nan)] * len(assignments)
        return [(float(loss.gain_lost), float(loss.se)) for loss in self.meter.losses(assignments)]
