"""Find the seed under which a hash of the user's width loses least.

Seeds are first ranked by how much they mix levels, which needs only counts. With an outcome, the best few are measured.
"""

from dataclasses import dataclass, field

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.advice.variants import Variant
from aliaskit.analysis.design import Design
from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks, in_threads, n_threads
from aliaskit.base.types import Array, Estimator
from aliaskit.data.levels import Levels
from aliaskit.gain_lost.losses import Losses
from aliaskit.gain_lost.trials import Fixed
from aliaskit.hashing.assignment import Hasher

MAX_TRIES = 1_000_000
_MAX_HASHES = 10**11
_FINALISTS = 16


@dataclass(frozen=True)
class SeedChoice:
    """A seed and what it achieves.

    Attributes
    ----------
    seed : int
    signal_lost : float
        The worst feature's, under this seed.
    worst_feature : str
    code : str
        Sets `encoder` to a HashEncoder with this seed, since most tools have no such option.
    gain_lost : float
        With an outcome, it is measured on rows that played no part in the choice. Otherwise it is a forecast.
    encoder : HashEncoder
        The same as an object, unfitted.

    Examples
    --------
    >>> import aliaskit as ak
    >>> audit = ak.audit({"id": list(range(100)) * 5}, encoder=ak.HashEncoder(16, "sklearn"))
    >>> audit.best_seed(20).signal_lost <= audit.worst_signal_lost
    True
    """

    seed: int
    signal_lost: float
    worst_feature: str
    code: str
    gain_lost: float
    encoder: Estimator = field(repr=False, compare=False)


def best_seed(design: Design, encoding: Encoding, losses: Losses, tries: int) -> SeedChoice:
    hasher = design.hasher
    levels = design.levels
    tries = checks.whole_number("tries", tries, most=MAX_TRIES)
    if hasher is None or hasher.scheme.seed is None or encoding.reads_text:
        raise InputError(f"best_seed needs a hash that takes a seed, and {encoding.label} has none to set.")
    if tries * len(levels) > _MAX_HASHES:
        raise InputError(f"tries times the levels is {tries * len(levels):,}, past the limit of {_MAX_HASHES:,}.")
    # The present seed comes last, so the answer is never worse than what the user has.
    seeds = np.append(np.arange(tries, dtype=np.uint32), np.uint32(hasher.seed_in_force))
    present = Variant.of(encoding)

    def seeded(seed: int) -> Variant:
        return present.changed(seed=int(seed))

    def worst_rows_aliased(seed: int) -> float:
        return float(seeded(seed).design(levels).by_feature("rows_aliased").max())

    if design.assignment.is_single:
        mixing = _worst_signal_lost(levels, hasher, seeds)
    else:
        mixing = np.array(in_threads(worst_rows_aliased, seeds.tolist(), "Trying seeds"))
    ranked = seeds[np.argsort(mixing.round(12), kind="stable")]
    if losses.is_measured and losses.validator is not None:
        finalists = list(map(seeded, dict.fromkeys([seeds[-1], *ranked[:_FINALISTS]])))
        at, share = losses.validator.best_of([Fixed(variant.assign) for variant in finalists])
        best = finalists[at]
    else:
        best = seeded(ranked[0])
        share = losses.of(best.key, Fixed(best.assign))
    chosen = best.design(levels)
    seed = best.hasher.seed_in_force
    return SeedChoice(seed, chosen.worst_loss, chosen.worst_feature, best.code(), share.gain_lost, best.encoder())


def _worst_signal_lost(levels: Levels, hasher: Hasher, seeds: Array) -> Array:
    from aliaskit.hashing.occupancy import weigh_sharing

    totals = levels.by_feature(levels.weight)

    def worst_losses(span: slice) -> Array:
        parts = [hasher.columns_by_seed(feature, seeds[span]) for feature in levels.features]
        columns = parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)
        lost = weigh_sharing(columns, hasher.n_columns, levels.weight, levels.starts)[1]
        return np.asarray((lost / totals).max(axis=1))

    per_task = min(2**19 // len(levels), -(-len(seeds) // n_threads()))
    return np.concatenate(in_threads(worst_losses, blocks(len(seeds), per_task), "Trying seeds"))
