"""Try the audited design at other widths. Remedies, `recommend` and the curve all ask here, and share the answers."""

from bisect import bisect_left
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import SideBySide
from aliaskit.analysis.advice.branches import Branches
from aliaskit.analysis.advice.variants import MAX_BITS, Variant, code_as_it_is, code_of, resized_encoder
from aliaskit.analysis.design import Design
from aliaskit.base.types import Array, Estimator
from aliaskit.data.levels import Levels
from aliaskit.encoders.lookup import Lookup
from aliaskit.gain_lost.losses import Candidate, Losses
from aliaskit.gain_lost.shares import Share
from aliaskit.gain_lost.trials import ByEffect, ByFrequency, Fixed

PRESENT = "as audited"  # The name of the user's own design among the losses.


@dataclass(frozen=True)
class Resizer:
    """The audited design, or a `variant` of its hash, at any width. A FrequencyAwareEncoder has no variant."""

    design: Design
    encoding: Encoding
    losses: Losses
    variant: Variant | None = None

    @classmethod
    def of(cls, design: Design, encoding: Encoding, losses: Losses) -> "Resizer":
        if isinstance(encoding, SideBySide):
            audited = losses.trials.get(PRESENT)
            as_audited = audited.assign if isinstance(audited, Fixed) else lambda _: design.assignment
            return cls(design, encoding, losses, Branches.of_object(encoding, design.levels, as_audited))
        return cls(design, encoding, losses, Variant.of(encoding) if encoding.hasher else None)

    def code_as_it_is(self) -> str:
        """Keras's layers are built anew, so even keeping them takes a line for each."""
        origin = self.encoding.origin
        return self.variant.code() if self.variant and origin and origin.preamble else code_as_it_is(self.encoding)

    @property
    def is_possible(self) -> bool:
        return self.variant is not None or self.encoding.width_option is not None

    @property
    def covariates(self) -> object:
        """Those of the audit's model, as EffectAwareEncoder takes them."""
        forms = self.losses.outcome.get("covariate_forms", {})
        return forms if any(forms.values()) else list(forms)

    @property
    def least_bits(self) -> int:
        least = self.variant.hasher.least_width if self.variant else len(self.design.levels.features)
        return (least - 1).bit_length()

    @property
    def ample_bits(self) -> int:
        """A thousand columns a level. What is lost there, no width would win back."""
        needed = len(self.design.levels)
        if self.variant:
            needed *= max(len(self.variant.hasher.blocks), 1) * self.variant.hasher.stride
        return min(needed.bit_length() + 10, MAX_BITS)

    def at(self, width: int) -> Design:
        levels = self.design.levels
        if self.variant:
            return self.variant.resized(width).design(levels)
        return Design(levels, self.by_frequency(width).assign(levels))

    def table_widths(self, width: int) -> int | dict[str, int]:
        """The `n_columns` of the user's FrequencyAwareEncoder at a total width, of which each table keeps its share."""
        given = self.encoding.encoder.n_columns
        if not isinstance(given, Mapping):
            return width
        spare = width - len(given)
        return {name: 1 + size * spare // sum(given.values()) for name, size in given.items()}

    def by_frequency(self, width: int) -> ByFrequency:
        return self.trial_of(resized_encoder(self.encoding, self.table_widths(width)))

    def trial_of(self, encoder: Estimator) -> ByFrequency:
        """Of a FrequencyAwareEncoder. Where all audited rows train it, its recent weights are the audited one's."""
        fitted = self.encoding.rule
        trains_on_all = self.losses.outcome.get("hold_out") in (None, "new_data")
        if encoder.time is None or not trains_on_all or not isinstance(fitted, Lookup) or fitted.recent is None:
            return ByFrequency(encoder.lookup_for, encoder.time is not None)
        weights = np.split(fitted.recent, fitted.levels.starts[1:-1])

        def lookup_for(levels: Levels, _recent: Array | None) -> Lookup:
            features = zip(weights, fitted.levels.features, levels.features, strict=True)
            recent = [np.append(weight, 0)[known.find(feature)] for weight, known, feature in features]
            lookup: Lookup = encoder.lookup_for(levels, np.concatenate(recent))
            return lookup

        return ByFrequency(lookup_for)

    @property
    def present(self) -> Candidate:
        """Where rows are measured, the audit has said how the user's encoder is to be refitted."""
        assignment = self.design.assignment
        as_it_stands = ByEffect(assignment.n_columns) if assignment.uses_outcome else Fixed(lambda _: assignment)
        return PRESENT, self.losses.trials.get(PRESENT, as_it_stands)

    def candidate(self, width: int) -> Candidate:
        if not self.variant:
            return f"allocated {width}", self.by_frequency(width)
        resized = self.variant.resized(width)
        if resized.hasher == self.design.hasher and not resized.dropped:
            return self.present
        return resized.key, Fixed(resized.assign)

    def loss(self, width: int) -> float:
        return self.losses.of(*self.candidate(width)).gain_lost

    def measure_every_width(self) -> list[Share]:
        """The loss at each width that `recommend` can ask about."""
        widths = [2**bits for bits in range(self.least_bits, self.ample_bits + 1) if self.is_possible]
        return self.losses.of_each(list(map(self.candidate, widths)))

    def encoder(self, width: int) -> tuple[Estimator, str]:
        """An unfitted encoder of this width, and the code that makes it."""
        if self.variant:
            return self.variant.resized(width).encoder(), self.variant.resized(width).code()
        encoder = resized_encoder(self.encoding, self.table_widths(width))
        return encoder, code_of(encoder)


def first_bits(is_enough: Callable[[int], bool], least: int, most: int) -> int:
    """The fewest bits that are enough, by bisection; `most` if none are."""
    return least + bisect_left(range(least, most), True, key=is_enough)
