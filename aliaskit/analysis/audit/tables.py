"""Build the data frames of an `Audit`: its measures by feature, and a row for each level, column and collision.

The measures are worked out elsewhere, as arrays with an entry for each level. This module names them and orders them.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from aliaskit.analysis.audit import unseen
from aliaskit.analysis.design import Design
from aliaskit.base.text_columns import text_column
from aliaskit.base.types import Array, Sparse
from aliaskit.base.wording import listing
from aliaskit.measures import resampling
from aliaskit.measures.tallies import Tally, ordered_sum

_MOST_COLLISIONS = 50


@dataclass(frozen=True)
class Measures:
    """Each measure beside its value under an ideal hash. `new_levels` holds the counts of `unseen`."""

    design: Design
    new_levels: Mapping[str, Array]

    @cached_property
    def _ideal(self) -> tuple[list[Tally], Tally]:
        return self.design.ideal(self.design.assignment.n_columns)

    def _row(self, tally: Tally, ideal: Tally, levels: slice, features: slice) -> dict[str, float]:
        design = self.design
        width = self.design.assignment.n_columns
        found = {"n_rows": design.levels.n_rows, "n_levels": tally.levels, "n_columns": width}
        expected = ideal.measures()
        for name, value in tally.measures().items():
            found |= {name: value, f"{name}_expected": expected[name]}
        return found | {"signal_lost_floor": design.floor(levels, width)} | unseen.as_shares(self.new_levels, features)

    def pooled(self) -> dict[str, float]:
        return self._row(self.design.pooled_tally, self._ideal[1], slice(None), slice(None))

    def by_feature(self) -> list[dict[str, float]]:
        design = self.design
        return [
            self._row(design.tallies[at], self._ideal[0][at], span, slice(at, at + 1))
            for at, span in enumerate(design.levels.spans)
        ]


def level_table(design: Design, positions: Array) -> pd.DataFrame:
    """A level's further entries, if it has any, are column_2 and sign_2, and so on."""
    assignment = design.assignment
    found = {}
    for at in range(assignment.n_entries):
        suffix = f"_{at + 1}" if at else ""
        found[f"column{suffix}"] = assignment.columns[:, at].astype(np.int64)
        found[f"sign{suffix}"] = np.sign(assignment.values[:, at]).astype(np.int64)
    found |= {"aliased": design.aliased, "identical": design.identical, "column_share": design.column_share}
    if design.levels.squares is not None:
        found["weight"] = design.levels.squares
    return design.levels.table(positions, **found)


def column_table(design: Design, frequency_ratio: float, n_folds: int) -> pd.DataFrame:
    entries = design.by_entry
    n_rows = design.levels.n_rows
    levels = entries.levels
    weight = entries.by_column(levels.weight)
    rows = entries.by_column(levels.rows).astype(np.int64)
    negative = entries.by_column(levels.rows * (entries.assignment.sign < 0))
    ratio = resampling.frequency_ratio(rows - negative, negative, n_rows)
    lost = (weight**2 - entries.by_column(levels.weight**2)) / weight / design.pooled_tally.weight
    is_categorical = len(levels.features) == 1 and not (levels.has_lists or levels.features[0].is_numeric)
    return pd.DataFrame(
        {
            "column": entries.occupied[0],
            "n_levels": entries.by_column(),
            "count": entries.by_column(levels.count).astype(np.int64),
            "signal_lost": lost if design.assignment.is_single else np.nan,
            "frequency_ratio": ratio,
            "near_zero_variance": ratio > frequency_ratio,
            "p_zero_cv": resampling.chance_zero_in_fold(rows, n_rows, n_folds),
            "p_zero_bootstrap": resampling.chance_zero_in_bootstrap(rows, n_rows),
            "approximate": not is_categorical,
        },
        copy=False,
    )


def entry_costs(design: Design, level_costs: Array | None) -> Array | None:
    """Each level's cost, split evenly between its entries."""
    if level_costs is None or design.assignment.is_single:
        return level_costs
    return np.asarray((level_costs / np.bincount(design.entry_level))[design.entry_level])


def collision_table(design: Design, level_costs: Array | None) -> pd.DataFrame:
    entries = design.by_entry
    cost = entry_costs(design, level_costs)
    costliest = entries.costliest(_MOST_COLLISIONS, cost)
    lost = entries.sharing.lost()
    names = [listing(list(map(entries.levels.phrase, members[:3])), 3, len(members)) for members in costliest]
    return pd.DataFrame(
        {
            "column": np.array([entries.assignment.column[members[0]] for members in costliest], np.int64),
            "n_levels": np.array(list(map(len, costliest)), np.int64),
            "count": np.array([entries.levels.count[members].sum() for members in costliest], np.int64),
            "gain_lost": np.array([np.nan if cost is None else cost[members].sum() for members in costliest]),
            "part_of_mixing": np.array([lost[members].sum() for members in costliest]) / max(ordered_sum(lost), 1e-300),
            "members": text_column(names),
        }
    )


def alias_matrix(design: Design, row_numbers: Array) -> Sparse:
    """A level that writes v to a column of weight W has the weight v n / W there, where n is the level's weight."""
    from scipy import sparse

    entries = design.by_entry
    columns, position = entries.occupied
    writes = position >= 0
    size = np.sqrt(entries.levels.weight / design.levels.weight[design.entry_level])
    weights = entries.assignment.sign * entries.sharing.column_share / size
    places = position[writes], row_numbers[design.entry_level[writes]]
    return sparse.csr_array((weights[writes], places), (len(columns), len(design.levels)))
