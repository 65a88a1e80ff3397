"""The audited design at other widths, and what it loses there."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.advice.variants import MAX_BITS, Variant, code_of, resized_encoder
from aliaskit.analysis.design import Design
from aliaskit.base.types import Estimator
from aliaskit.gain_lost.losses import Candidate, Losses

PRESENT = "as audited"  # The key of the user's own design among the losses.


@dataclass(frozen=True)
class Resizer:
    """The audited design, or a variant of it, at any width."""

    design: Design
    encoding: Encoding
    losses: Losses
    variant: Variant | None = None

    @classmethod
    def of(cls, design: Design, encoding: Encoding, losses: Losses) -> "Resizer":
        return cls(design, encoding, losses, Variant.of(encoding) if encoding.hasher else None)

    @property
    def is_possible(self) -> bool:
        return self.encoding.width_option is not None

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
        return Design(levels, resized_encoder(self.encoding, width).lookup_for(levels).assign(levels))

    def candidate(self, width: int) -> Candidate:
        if not self.variant:
            return f"allocated {width}", lambda: self.at(width).assignment
        resized = self.variant.resized(width)
        if resized.hasher == self.design.hasher and not resized.dropped:
            return PRESENT, lambda: self.design.assignment
        return resized.key, lambda: resized.assign(self.design.levels)

    def loss(self, width: int) -> float:
        return self.loss_and_error(width)[0]

    def loss_and_error(self, width: int) -> tuple[float, float]:
        return self.losses.of(*self.candidate(width))

    def measure_every_width(self) -> list[tuple[float, float]]:
        """The loss at each width that `recommend` can ask about."""
        widths = [2**bits for bits in range(self.least_bits, self.ample_bits + 1) if self.is_possible]
        return self.losses.of_each(list(map(self.candidate, widths)))

    def encoder(self, width: int) -> tuple[Estimator, str]:
        if self.variant:
            return self.variant.resized(width).encoder(), self.variant.resized(width).code()
        encoder = resized_encoder(self.encoding, width)
        return encoder, code_of(encoder)


def first_bits(is_enough: Callable[[int], bool], least: int, most: int) -> int:
    """The fewest bits that are enough, by bisection; `most` if none are."""
    return least + bisect_left(range(least, most), True, key=is_enough)
