"""Alias chains and resolution of a regular two-level fraction (Box, Hunter and Hunter, Statistics for Experimenters).

With levels as bits, the contrast of an interaction is the exclusive or of its factors' columns. Two effects are
aliased when their contrasts are the same up to sign, so all of it is linear algebra over the field of two elements.
"""

import math
from collections.abc import Iterator, Mapping
from functools import reduce
from itertools import combinations
from operator import xor
from typing import TypeAlias, TypedDict

import numpy as np
import pandas as pd

from aliaskit.base.types import Array

# An effect's factors, none for the mean, and its sign against the first effect of its chain.
Effect: TypeAlias = tuple[tuple[str, ...], int]

_MOST_EFFECTS = 50_000


class Fraction(TypedDict):
    factors: list[str]
    n_generators: int
    resolution: int | None  # None if it is over twice `order`.
    order: int  # The chains hold every effect of up to this many factors.
    chains: list[list[Effect]]


def find_fraction(variables: Mapping[str, Array]) -> Fraction | None:
    """The fraction that the variables with two values form, if their distinct runs are a regular one."""
    is_high = _two_level_factors(variables)
    if len(is_high) < 3:
        return None
    packed = np.packbits(np.column_stack(list(is_high.values())), axis=1)
    replicates = pd.DataFrame(packed).value_counts(sort=False)
    runs = np.unpackbits(replicates.index.to_frame().to_numpy(np.uint8), axis=1, count=len(is_high))
    contrasts, rank = _in_base_factors(runs ^ runs[0])
    if len(runs) != 2**rank or rank == len(is_high):
        return None

    names = list(is_high)
    order = _highest_order(len(names))
    chains: dict[int, list[Effect]] = {}
    signs = (2 * runs[0].astype(int) - 1).tolist()
    for effect in _effects(len(names), order):
        chain = chains.setdefault(reduce(xor, (contrasts[at] for at in effect), 0), [])
        chain.append((tuple(names[at] for at in effect), math.prod(signs[at] for at in effect)))
    aliased = [[(factors, sign * chain[0][1]) for factors, sign in chain] for chain in chains.values() if chain[1:]]
    # The shortest word of the defining relation splits into two effects that open a chain.
    resolution = min((len(set(chain[0][0]) ^ set(chain[1][0])) for chain in aliased), default=None)
    if resolution == 2 and replicates.nunique() > 1:  # Observed data with a repeated column, and no design.
        return None
    return Fraction(factors=names, n_generators=len(names) - rank, resolution=resolution, order=order, chains=aliased)


def _two_level_factors(variables: Mapping[str, Array]) -> dict[str, Array]:
    """Whether each row is at the high level. Centre points, where factors all stand midway at once, are left out."""
    is_midway = {}
    for name, values in variables.items():
        is_inside = (values > values.min()) & (values < values.max())
        centre = (float(values.min()) + float(values.max())) / 2
        if values.min() < values.max() and np.allclose(values[is_inside], centre, rtol=1e-12, atol=0):
            is_midway[name] = is_inside
    centred = [rows for rows in is_midway.values() if rows.any()]
    has_centre_points = len(centred) > 1 and all(np.array_equal(rows, centred[0]) for rows in centred)
    corners = ~centred[0] if has_centre_points else slice(None)
    found = {name: variables[name][corners] for name, rows in is_midway.items() if not rows[corners].any()}
    return {name: values > values.min() for name, values in found.items() if values.min() < values.max()}


def _in_base_factors(bits: Array) -> tuple[list[int], int]:
    """Each column as the set of independent columns whose exclusive or it is, and the number of those."""
    base: list[tuple[int, int]] = []
    found = []
    for column in bits.T:
        rest = int.from_bytes(np.packbits(column).tobytes())
        members = 0
        for pivot, pivot_members in base:
            if rest ^ pivot < rest:
                rest ^= pivot
                members ^= pivot_members
        if rest:
            own = 1 << len(base)
            base.append((rest, members ^ own))
            members = own
        found.append(members)
    return found, len(base)


def _highest_order(n_factors: int) -> int:
    totals = np.cumsum([float(math.comb(n_factors, order)) for order in range(min(n_factors, 16) + 1)])
    return int((totals <= _MOST_EFFECTS).sum()) - 1


def _effects(n_factors: int, highest_order: int) -> Iterator[tuple[int, ...]]:
    for order in range(highest_order + 1):
        yield from combinations(range(n_factors), order)
