"""The verdict on a design and the advice that follows from it."""

from dataclasses import dataclass, replace
from functools import cached_property

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.audit import sizing
from aliaskit.analysis.design import TOLERABLE_LOSS, Design
from aliaskit.analysis.result import Advice
from aliaskit.base.errors import InputError
from aliaskit.base.wording import counted, percent, printable
from aliaskit.encoders.allocation import allocate


def _about(share: float) -> str:
    return "none" if share == 0 else "under 1%" if share < 0.01 else f"about {percent(share)}"


@dataclass(frozen=True)
class _Rival:
    """What a verdict needs of another design, which may be too large to keep."""

    worst_loss: float
    measures_mixing_only: bool
    rows_aliased: float


@dataclass(frozen=True)
class Judgement:
    design: Design
    encoding: Encoding

    @property
    def is_healthy(self) -> bool:
        return self.design.worst_loss < TOLERABLE_LOSS

    @cached_property
    def wider(self) -> sizing.Recommendation | None:
        """The width that makes the loss tolerable, if one is needed and exists."""
        if self.is_healthy or not sizing.can_resize(self.encoding):
            return None
        try:
            return sizing.recommend(self.design, self.encoding, {"signal_lost": TOLERABLE_LOSS})
        except InputError:
            return None

    @cached_property
    def _rival(self) -> _Rival | None:
        """The same width spent by frequency, where that is an option the user has not taken."""
        levels, assignment = self.design.levels, self.design.assignment
        if self.is_healthy or levels.has_lists or assignment.unseen or assignment.n_columns < len(levels.features):
            return None
        rival = Design(levels, allocate(levels, assignment.n_columns).assign(levels))
        return _Rival(rival.worst_loss, rival.measures_mixing_only, rival.pooled_tally.measures()["rows_aliased"])

    @property
    def _counts_are_flat(self) -> bool:
        """Whether the worst feature's counts vary little more than chance would make equal ones vary."""
        count = self.design.levels.count[self.design.levels.spans[self.design.worst]]
        return bool(count.var() - count.mean() < 0.1 * count.mean() ** 2)

    @property
    def frequency_helps(self) -> bool:
        if self._rival is None:
            return False
        now, then = self.design.worst_loss, self._rival.worst_loss
        return then <= 0.6 * now or (not self._counts_are_flat and (then <= 0.8 * now or 1 - then >= 1.25 * (1 - now)))

    def verdict(self) -> list[str]:
        design, width = self.design, counted(self.design.assignment.n_columns, "column")
        feature = printable(design.worst_feature, 40)
        if design.measures_mixing_only:
            return [
                f"At {width}, this encoder pools on purpose, and mixes {percent(design.worst_loss)} of {feature}.",
                "Mixing is no forecast of what a model gives up. Measure that with compare.",
            ]
        if design.worst_loss == 0:
            return [f"At {width}, no level shares a column, so no signal is lost."]
        method = "hashing" if design.hasher else "this encoding"
        found = [f"At {width}, expect {method} to lose {_about(design.worst_loss)} of the signal in {feature}."]
        rival = self._rival
        if rival is None:
            return found
        if not self.frequency_helps:
            reason = "The counts are flat, so frequency" if self._counts_are_flat else "Frequency"
            return [
                *found,
                f"{reason}-aware allocation would do no better than hashing to speak of at this width.",
            ]
        if not rival.measures_mixing_only:
            return [
                *found,
                f"Frequency-aware allocation at this width would lose {_about(rival.worst_loss)}.",
            ]
        alone = 1 - rival.rows_aliased
        return [
            *found,
            f"Frequency-aware allocation at this width would give {percent(alone)} of all values a column of "
            f"their own, against {percent(1 - design.pooled_tally.measures()['rows_aliased'])} now.",
        ]

    def remedy(self) -> str:
        options = [f"widen to {self.wider.n_columns:,} columns"] if self.wider else []
        options += ["switch to FrequencyAwareEncoder"] * self.frequency_helps
        return f"To fix it, {' or '.join(options or ['give these levels keys or columns of their own'])}."

    def advice(self) -> list[Advice]:
        design, width = self.design, self.design.assignment.n_columns
        if self.is_healthy:
            return [Advice("Keep this width. Audit again as new levels arrive.")]
        steps = []
        if self.frequency_helps:
            text = "Keep the width, and give the most frequent levels columns of their own."
            steps.append(Advice(text, f"ak.FrequencyAwareEncoder(n_columns={width})"))
        hasher = design.hasher
        if self.wider and not design.measures_mixing_only:
            verb, loss = "Or use" if steps else "Use", _about(self.wider.signal_lost)
            text = f"{verb} {self.wider.n_columns:,} columns, where the worst feature would lose {loss}."
            steps.append(Advice(text, self.wider.code))
        elif hasher is not None:
            named = replace(hasher, scheme_name="sklearn", signed=True, seed=None)
            text = "No width is enough, because some keys are equal. Switch to keys that carry the feature's name."
            steps.insert(0, Advice(text, sizing.hash_encoder_code(named)))
        if not design.levels.has_lists:
            text = "If you have an outcome, measure what each encoder costs on held-out rows."
            steps.append(Advice(text, f'ak.compare(data, {design.levels.names!r}, y="outcome", n_columns={width})'))
        return steps
