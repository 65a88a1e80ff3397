"""Give the `gain_lost` of any design of the audited levels, and remember it.

It is measured where one-hot gains on an outcome. Otherwise it is forecast from the counts. Callers ask in the same way
in both cases, so the search for a remedy is written once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

from aliaskit.base.threads import blocks
from aliaskit.data.levels import Levels
from aliaskit.gain_lost.forecast import forecast_gain_lost
from aliaskit.gain_lost.shares import Share
from aliaskit.gain_lost.trials import ByFrequency, Fixed, Trial

if TYPE_CHECKING:
    from aliaskit.gain_lost.validator import Validator

Candidate: TypeAlias = tuple[str, Trial]  # The name is equal for equal designs.

_LEVELS_AT_ONCE = 20_000_000


@dataclass(frozen=True)
class Losses:
    """`outcome` describes the outcome and one-hot's gain on it. A stored audit has that and `known`, but no rows."""

    levels: Levels
    validator: "Validator | None" = None
    outcome: Mapping[str, Any] = field(default_factory=dict)
    known: dict[str, Share] = field(default_factory=dict)
    trials: dict[str, Trial] = field(default_factory=dict)  # Those that were asked about, by name.

    @property
    def is_measured(self) -> bool:
        """False also where one-hot shows no gain, so that widths can still be chosen, by the forecast."""
        return bool(self.outcome.get("has_gain"))

    def of_each(self, candidates: Sequence[Candidate]) -> list[Share]:
        self.trials.update(candidates)
        new = [key for key in dict(candidates) if key not in self.known]
        for batch in blocks(len(new), _LEVELS_AT_ONCE // len(self.levels)):
            self.known.update(zip(new[batch], self._estimate([self.trials[key] for key in new[batch]]), strict=True))
        return [self.known[key] for key, _ in candidates]

    def of(self, key: str, trial: Trial) -> Share:
        return self.of_each([(key, trial)])[0]

    def _estimate(self, trials: list[Trial]) -> list[Share]:
        if not self.is_measured:
            return list(map(self._forecast, trials))
        return [Share()] * len(trials) if self.validator is None else self.validator.shares(trials)

    def _forecast(self, trial: Trial) -> Share:
        if isinstance(trial, Fixed | ByFrequency):
            return Share(forecast_gain_lost(self.levels, trial.assign(self.levels)))
        return Share()
