"""The width that the user's own data needs, and the best seed at the width they have."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.design import Design
from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks, in_threads, n_threads
from aliaskit.base.types import Array
from aliaskit.base.wording import percent, quoted
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions

MAX_BITS = 30
MAX_TRIES = 1_000_000
_MAX_HASHES = 10**11


@dataclass(frozen=True)
class Recommendation:
    """A width, the worst feature's measures at that width, and the code that sets it."""

    n_columns: int
    signal_lost: float
    rows_aliased: float
    levels_aliased: float
    worst_feature: str
    code: str
    _encoding: Encoding = field(repr=False, compare=False)

    @property
    def encoder(self) -> Any:
        """An unfitted encoder like the audited one, at this width."""
        return resized_encoder(self._encoding, self.n_columns)


@dataclass(frozen=True)
class SeedChoice:
    """A seed and the worst feature's loss under it. `code` switches to HashEncoder, whose option this is."""

    seed: int
    signal_lost: float
    worst_feature: str
    code: str
    _hasher: Hasher = field(repr=False, compare=False)

    @property
    def encoder(self) -> Any:
        return hash_encoder(self._hasher)


def hash_encoder_code(hasher: Hasher) -> str:
    return f"ak.HashEncoder({', '.join(f'{name}={value!r}' for name, value in _arguments(hasher).items())})"


def _arguments(hasher: Hasher) -> dict[str, Any]:
    signed = None if hasher.signed == hasher.scheme.signed else hasher.signed
    return HashOptions(hasher.n_columns, hasher.scheme_name, signed, hasher.seed, bool(hasher.blocks)).arguments()


def hash_encoder(hasher: Hasher) -> Any:
    from aliaskit.encoders.hashed import HashEncoder

    return HashEncoder(**_arguments(hasher))


def resized_encoder(encoding: Encoding, n_columns: int) -> Any:
    from sklearn.base import clone

    if encoding.encoder is not None and encoding.width_option is not None:
        return clone(encoding.encoder).set_params(**{encoding.width_option: n_columns})
    assert encoding.hasher
    return hash_encoder(encoding.hasher.resized(n_columns))


def can_resize(encoding: Encoding) -> bool:
    return encoding.width_option is not None


def _reallocated(design: Design, encoding: Encoding, width: int) -> Design:
    return Design(design.levels, resized_encoder(encoding, width).lookup_for(design.levels).assign(design.levels))


def _rehasher(design: Design, hasher: Hasher) -> Callable[[int], Design]:
    return lambda width: Design.hashed(design.levels, hasher.resized(width))


def _least_width(design: Design) -> int:
    hasher = design.hasher
    return max(len(hasher.blocks), 1) if hasher else len(design.levels.features)


def recommend(design: Design, encoding: Encoding, limits: dict[str, float]) -> Recommendation:
    if not can_resize(encoding):
        raise InputError(
            f"recommend must try other widths, and cannot tell what {encoding.label} would do at them. "
            "Audit a HashEncoder with the matching scheme, or a FrequencyAwareEncoder."
        )
    hasher = design.hasher
    resized = _rehasher(design, hasher) if hasher else partial(_reallocated, design, encoding)

    @cache
    def measures(bits: int) -> dict[str, Array]:
        candidate = resized(2**bits)
        return {name: candidate.by_feature(name) for name in ("signal_lost", "rows_aliased", "levels_aliased")}

    def missed(bits: int) -> list[str]:
        return [name for name, limit in limits.items() if measures(bits)[name].max() > limit + 1e-12]

    tried = range((_least_width(design) - 1).bit_length(), MAX_BITS)
    # Doubling one shared table only ever splits columns, so bisection is exact. Blocks are tried in turn.
    if hasher is not None and len(hasher.blocks) < 2:
        bits = tried.start + bisect_left(tried, True, key=lambda bits: not missed(bits))
    else:
        bits = MAX_BITS if missed(MAX_BITS) else next((bits for bits in tried if not missed(bits)), MAX_BITS)
    found, names = measures(bits), design.levels.names
    if exceeded := missed(bits):
        name = exceeded[0]
        raise InputError(
            f"No width meets max_{name}={limits[name]:g}: even at 2^{MAX_BITS} columns it is "
            f"{percent(found[name].max())} for {quoted(names[found[name].argmax()])}, because some levels "
            "have equal keys or hashes, or are denied a column. Put the feature's name in the key "
            "(scheme='sklearn'), use FrequencyAwareEncoder, or raise the limit."
        )
    worst = {name: float(values.max()) for name, values in found.items()}
    feature, code = names[found["signal_lost"].argmax()], _width_code(encoding, hasher, bits)
    return Recommendation(2**bits, **worst, worst_feature=feature, code=code, _encoding=encoding)


def _width_code(encoding: Encoding, hasher: Hasher | None, bits: int) -> str:
    if hasher is None or encoding.width_option != "n_columns":
        return f"encoder.set_params({encoding.width_option}={2**bits})"
    ours = hash_encoder_code(replace(hasher, n_columns=2**bits))
    if hasher.seed is not None or hasher.blocks:  # Options that only HashEncoder has.
        return ours
    own_tool = hasher.scheme.width_code.format(
        width=2**bits, bits=bits, each=2**bits, half=2**bits // 2, seed=hasher.seed
    )
    if encoding.encoder is None:
        return own_tool
    return (
        ours if hasher.scheme_name.startswith("sklearn") else f"{ours}  # in {hasher.scheme.spelling.tool}: {own_tool}"
    )


def best_seed(design: Design, encoding: Encoding, tries: int) -> SeedChoice:
    from aliaskit.hashing.occupancy import weigh_sharing

    hasher = design.hasher
    tries = checks.whole_number("tries", tries, most=MAX_TRIES)
    if hasher is None or hasher.scheme.seed is None or design.levels.has_lists:
        raise InputError(f"best_seed needs a hash that takes a seed, and {encoding.label} has none to set.")
    levels = design.levels
    if tries * len(levels) > _MAX_HASHES:
        raise InputError(f"tries times the levels is {tries * len(levels):,}, past the limit of {_MAX_HASHES:,}.")
    # The present seed comes last, so the answer is never worse than what the user has.
    seeds = np.append(np.arange(tries, dtype=np.uint32), np.uint32(hasher.seed_in_force))
    totals = levels.by_feature(levels.weight)

    def worst_losses(span: slice) -> Array:
        parts = [hasher.columns_by_seed(feature, seeds[span]) for feature in levels.features]
        columns = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        lost = weigh_sharing(columns, hasher.n_columns, levels.weight, levels.starts)[1]
        return np.asarray((lost / totals).max(axis=1))

    per_task = min(2**19 // len(levels), -(-len(seeds) // n_threads()))
    losses = np.concatenate(in_threads(worst_losses, blocks(len(seeds), per_task), "Trying seeds"))
    seed = int(seeds[losses.round(12).argmin()])
    chosen = replace(hasher, seed=seed)
    best = Design(design.levels, chosen.assign(levels))
    return SeedChoice(seed, best.worst_loss, best.worst_feature, hash_encoder_code(chosen), chosen)


def loss_curve(design: Design) -> pd.DataFrame:
    """The worst feature's loss against width: under this hash, under an ideal one, and at the floor."""
    hasher, present, at = design.hasher, design.assignment.n_columns, design.worst
    size = len(design.levels).bit_length()
    widths = sorted({present, *(2**bits for bits in range(max(size - 7, 1), min(size + 6, MAX_BITS) + 1))})
    widths = [width for width in widths if width >= _least_width(design) or width == present]
    resized = _rehasher(design, hasher) if hasher else None
    rows = []
    for width in widths:
        actual = design if width == present else resized(width) if resized else None
        rows.append(
            {
                "n_columns": width,
                "signal_lost": actual.by_feature("signal_lost")[at] if actual else np.nan,
                "signal_lost_expected": design.ideal(width)[0][at].measures()["signal_lost"],
                "signal_lost_floor": design.floor(design.levels.spans[at], width),
            }
        )
    return pd.DataFrame(rows)
