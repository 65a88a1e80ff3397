"""Closed forms for an ideal hash that gives each level several columns, drawn independently.

Such a level is aliased only if other levels write to every one of its columns, and identical to another only if they
have all columns and signs in common. Its own draws can repeat, so both chances are sums over the ways that they can.
"""

import math
from collections import Counter
from collections.abc import Iterator
from decimal import Decimal, localcontext


def chance_aliased(n_others: int, n_columns: int, n_hashes: int) -> float:
    """The chance that other levels write to every column of a given level.

    If the level has d distinct columns, and the others make M = n_others * n_hashes throws at m columns, inclusion and
    exclusion give the sum over j of (-1)^j C(d, j) (1 - j/m)^M.
    """
    if not n_others:
        return 0.0
    with localcontext(prec=80):  # In a wide table the terms cancel to many digits.
        missed = [(1 - Decimal(j) / n_columns) ** (n_others * n_hashes) for j in range(min(n_hashes, n_columns) + 1)]
        all_hit = [sum((-1) ** j * math.comb(d, j) * missed[j] for j in range(d + 1)) for d in range(len(missed))]
    found = sum(chance * float(all_hit[len(pattern)]) for pattern, chance in _patterns(n_hashes, n_columns))
    return min(max(found, 0.0), 1.0)


def chance_identical(n_others: int, n_slots: int, n_hashes: int) -> float:
    """The chance that another level draws the same slots, in any order. A slot is a column with a sign."""
    found = 0.0
    for pattern, chance in _patterns(n_hashes, n_slots):
        same = _orderings(pattern) / n_slots**n_hashes
        found += chance * (-math.expm1(n_others * math.log1p(-same)) if same < 1 else float(n_others > 0))
    return found


def _patterns(n_draws: int, n_slots: int) -> Iterator[tuple[tuple[int, ...], float]]:
    """Each way that draws can repeat, such as (2, 1) for a pair and a single, with its chance."""
    for pattern in _partitions(n_draws, n_draws):
        if len(pattern) <= n_slots:
            n_choices = math.perm(n_slots, len(pattern)) // math.prod(map(math.factorial, Counter(pattern).values()))
            yield pattern, n_choices * _orderings(pattern) / n_slots**n_draws


def _orderings(pattern: tuple[int, ...]) -> int:
    return math.factorial(sum(pattern)) // math.prod(map(math.factorial, pattern))


def _partitions(total: int, largest: int) -> Iterator[tuple[int, ...]]:
    if not total:
        yield ()
    for first in range(min(total, largest), 0, -1):
        for rest in _partitions(total - first, first):
            yield first, *rest
