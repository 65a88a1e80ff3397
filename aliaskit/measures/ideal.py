"""Work out in closed form the aliasing under an ideal hash, which sends each level to a column at random.

That is the yardstick for a real hash: one that does much worse has systematic collisions. The same formulas, searched
over the width, give the number of columns that a limit on aliasing needs.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.measures import several_hashes
from aliaskit.measures.tallies import Tally

_MAX_LEVELS = 10**15
_MAX_WIDTH = 2**62
_MOST_WEIGHTS = 4096


def _chance_hit(others: int, slots: int) -> float:
    """The chance that at least one of `others` levels lands in a given slot: 1 - (1 - 1/slots)^others."""
    if others <= 0 or slots == 1:
        return float(others > 0)
    return -math.expm1(others * math.log1p(-1 / slots))


def surplus_share(n_levels: int, n_columns: int) -> float:
    """One minus the expected columns used per level: 1 - m (1 - (1 - 1/m)^k) / k."""
    if n_levels > n_columns / 100:
        return 1 - n_columns * _chance_hit(n_levels, n_columns) / n_levels if n_levels > 1 else 0.0
    # The difference above cancels in a nearly empty table, so sum the binomial series.
    term = -1.0
    total = 0.0
    for order in range(2, 12):
        term *= -max(n_levels - order + 1, 0) / (order * n_columns)
        total += term
    return total


def equal_count_tally(
    n_levels: int, n_columns: int, signed: bool, in_table: int | None = None, n_hashes: int = 1
) -> Tally:
    """The expected tally of `n_levels` equally frequent levels, among `in_table` that share the columns."""
    others = (n_levels if in_table is None else in_table) - 1
    if n_hashes > 1:
        return _several_hashes_tally(n_levels, others, n_columns, signed, n_hashes)
    aliased = _chance_hit(others, n_columns)
    used = n_columns * _chance_hit(n_levels, n_columns)
    if n_levels > n_columns:  # Each form of the difference cancels at the other extreme.
        shared = used - n_levels * _chance_alone(others, n_columns)
    else:
        shared = n_levels * (aliased - surplus_share(n_levels, n_columns))
    return Tally(
        levels=n_levels,
        weight=n_levels,
        columns_used=used,
        columns_shared=shared,
        levels_aliased=n_levels * aliased,
        levels_identical=n_levels * _chance_hit(others, n_columns * (1 + signed)),
        weight_aliased=n_levels * aliased,
        weight_lost=n_levels * surplus_share(others + 1, n_columns),
    )


def _several_hashes_tally(n_levels: int, others: int, n_columns: int, signed: bool, n_hashes: int) -> Tally:
    """A level is absent from a given column with chance (1 - 1/m)^h, whatever the other levels do."""
    aliased = n_levels * several_hashes.chance_aliased(max(others, 0), n_columns, n_hashes)
    identical = n_levels * several_hashes.chance_identical(max(others, 0), n_columns * (1 + signed), n_hashes)
    used = n_columns * _chance_hit(n_levels * n_hashes, n_columns)
    alone = n_levels * n_columns * _chance_hit(n_hashes, n_columns) * _chance_alone(others * n_hashes, n_columns)
    return Tally(n_levels, n_levels, used, max(used - alone, 0.0), aliased, identical, aliased, math.nan)


def _chance_alone(others: int, slots: int) -> float:
    return math.exp(others * math.log1p(-1 / slots)) if slots > 1 else float(others == 0)


@dataclass(frozen=True)
class Spectrum:
    """The distinct weights of some levels, and how many levels have each."""

    weight: Array
    n_levels: Array

    @classmethod
    def of(cls, weights: Array) -> "Spectrum":
        if weights.dtype.kind == "i" and weights.max(initial=0) < 4 * len(weights):  # Quicker than a sort.
            n_levels = np.bincount(weights)
            weight: Array = np.flatnonzero(n_levels)
            n_levels = n_levels[weight]
        else:
            weight, n_levels = np.unique(weights, return_counts=True)
        if len(weight) > _MOST_WEIGHTS:
            # Weights within 0.2% of each other act as their mean, to about one part in ten million.
            _, first = np.unique(np.floor(np.log(weight) / 0.002), return_index=True)
            total = np.add.reduceat(weight * n_levels, first)
            n_levels = np.add.reduceat(n_levels, first)
            weight = total / n_levels
        return cls(weight.astype(float), n_levels)


def expected_tallies(
    spectra: Sequence[Spectrum], n_columns: int, signed: bool, n_hashes: int = 1
) -> tuple[list[Tally], Tally]:
    """The expected tally of each of several features that share one table, and of all together."""
    in_table = sum(int(spectrum.n_levels.sum()) for spectrum in spectra)
    together = equal_count_tally(in_table, n_columns, signed, n_hashes=n_hashes)
    aliased = together.levels_aliased / max(in_table, 1)
    losses = _expected_loss(spectra, n_columns) if n_hashes == 1 else [math.nan] * len(spectra)
    tallies = []
    for spectrum, lost in zip(spectra, losses, strict=True):
        weight = float(spectrum.weight @ spectrum.n_levels)
        tally = equal_count_tally(int(spectrum.n_levels.sum()), n_columns, signed, in_table, n_hashes)
        tallies.append(replace(tally, weight=weight, weight_aliased=weight * aliased, weight_lost=lost))
    pooled = replace(reduce(add, tallies), columns_used=together.columns_used, columns_shared=together.columns_shared)
    return tallies, pooled


def _expected_loss(spectra: Sequence[Spectrum], n_columns: int) -> list[float]:
    """The expected weight lost in each feature.

    A level of weight w loses the integral over t > 0 of w exp(-t w) (1 - P(t)), where P is the product over
    the other levels of 1 - (1 - exp(-t w_j)) / m. The trapezoid rule in log t converges geometrically.
    """
    weight = np.concatenate([spectrum.weight for spectrum in spectra])
    n_levels = np.concatenate([spectrum.n_levels for spectrum in spectra])
    total = float(weight @ n_levels)
    if n_columns == 1 or not len(weight):
        lost = 1 - weight / (total or 1)
    else:
        step = 0.375
        first = 1e-5 / max(weight.max(), total / n_columns)  # What lies outside these ends is under 1e-10 of the whole.
        last = 30 / weight.min()
        exposure = np.exp(np.arange(math.log(first), math.log(last), step))[:, None] * weight
        # In place, since fresh arrays of this size cost more than the arithmetic.
        work = np.negative(exposure)
        np.expm1(work, out=work)
        work /= n_columns
        log_factor = np.log1p(work, out=work)
        log_others = np.subtract(np.einsum("ij,j->i", log_factor, n_levels)[:, None], log_factor, out=work)
        np.expm1(np.minimum(log_others, 0, out=work), out=work)
        work *= exposure
        work *= np.exp(np.negative(exposure, out=exposure), out=exposure)
        lost = 0.0 - step * work.sum(axis=0)
    ends = np.cumsum([len(spectrum.weight) for spectrum in spectra])[:-1]
    return [float(part.sum()) for part in np.split(lost * weight * n_levels, ends)]


def expected_aliasing(n_levels: int, n_columns: int, signed: bool = False, n_hashes: int = 1) -> dict[str, float]:
    """Every measure for equally frequent levels under an ideal hash, in closed form.

    Parameters
    ----------
    n_levels, n_columns : int
    signed : bool
        Whether levels write -1 as well as +1.
    n_hashes : int
        The columns that each level writes to. With several, `signal_lost` is NaN.

    Returns
    -------
    dict
        columns_used, levels_aliased, levels_identical, columns_shared, rows_aliased and signal_lost.

    Examples
    --------
    >>> round(expected_aliasing(100, 1024)["columns_used"], 3)
    95.317
    """
    n_levels = checks.whole_number("n_levels", n_levels, most=_MAX_LEVELS)
    n_columns = checks.whole_number("n_columns", n_columns, most=_MAX_WIDTH)
    n_hashes = checks.whole_number("n_hashes", n_hashes, most=checks.MAX_HASHES)
    measures = equal_count_tally(n_levels, n_columns, checks.flag("signed", signed), n_hashes=n_hashes).measures()
    return {name: float(value) for name, value in measures.items()}


def columns_needed(
    n_levels: int,
    max_levels_aliased: float | None = None,
    *,
    max_signal_lost: float | None = None,
    max_rows_aliased: float | None = None,
    max_levels_identical: float | None = None,
    signed: bool = False,
    n_hashes: int = 1,
) -> int:
    """The fewest columns at which an ideal hash of equally frequent levels meets every limit, on average.

    For your own counts and your own hash, use `audit(...).recommend`.

    Parameters
    ----------
    n_levels : int
    max_levels_aliased, max_signal_lost, max_rows_aliased, max_levels_identical : float or None
        Limits on those measures, as shares. Set at least one.
    signed, n_hashes
        As for `expected_aliasing`.

    Returns
    -------
    int

    Examples
    --------
    >>> columns_needed(100, max_levels_aliased=0.05)
    1931
    """
    limits = checks.limits(
        max_levels_aliased=max_levels_aliased,
        max_signal_lost=max_signal_lost,
        max_rows_aliased=max_rows_aliased,
        max_levels_identical=max_levels_identical,
    )

    if n_hashes != 1 and "signal_lost" in limits:
        raise InputError("signal_lost is blank with several hashes. Limit levels_aliased, or audit for gain_lost.")

    def is_enough(n_columns: int) -> bool:
        measures = expected_aliasing(n_levels, n_columns, signed, n_hashes)
        return all(measures[name] <= limit for name, limit in limits.items())

    if not is_enough(_MAX_WIDTH):
        raise InputError(
            f"No width meets that limit for {n_levels:,} levels: a hash can always collide. Raise the limit, "
            f"or give each level its own column with FrequencyAwareEncoder(n_columns={n_levels + 1})."
        )
    return 1 + bisect_left(range(1, _MAX_WIDTH), True, key=is_enough)
