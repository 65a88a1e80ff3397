"""What happens to levels that the audited rows do not hold."""

import numpy as np

from aliaskit.analysis.design import Design
from aliaskit.base.types import Array

UNSEEN = ("unseen_rows", "unseen_rows_inherit", "unseen_rows_empty")
UNSEEN_LEVELS = ("unseen_levels", "unseen_levels_inherit", "unseen_levels_empty")


def observed(design: Design, new: Design) -> dict[str, Array]:
    """By feature: the rows and the levels of `new` that are unseen, and where they land.

    A new level inherits a coefficient if its column is occupied. In an empty column, or writing nothing, it
    gets none. Rows are counts here; `total` turns them into shares.
    """
    pairs = zip(design.levels.features, new.levels.features, strict=True)
    is_new = np.concatenate([old.find(feature) < 0 for old, feature in pairs])
    inherits = np.isin(new.assignment.column, design.occupied[0])
    kinds = (is_new, is_new & inherits, is_new & ~inherits)
    found = {name: new.levels.by_feature(kind * new.levels.count) for name, kind in zip(UNSEEN, kinds, strict=True)}
    found |= {name: new.levels.by_feature(kind) for name, kind in zip(UNSEEN_LEVELS, kinds, strict=True)}
    return found | {"total": new.levels.by_feature(new.levels.count)}


def good_turing(design: Design) -> dict[str, Array]:
    """The same without new rows: the share of rows whose level was seen once estimates the share of new ones."""
    levels, assignment = design.levels, design.assignment
    once = levels.by_feature(levels.count == 1)
    found = {"unseen_rows": once, "total": levels.by_feature(levels.count)}
    targets = assignment.unseen or (design.ranges() if design.hasher else None)
    if targets is None:  # Nothing says what a foreign encoder does with a level that it has not met.
        return found
    if len(targets[0]) == assignment.n_columns:
        occupied = np.array(design.pooled_tally.columns_used / assignment.n_columns)
    else:
        ends = np.searchsorted(design.occupied[0], [[target.start, target.stop] for target in targets])
        occupied = np.diff(ends)[:, 0] / [len(target) for target in targets]
    return found | {"unseen_rows_inherit": once * occupied, "unseen_rows_empty": once * (1 - occupied)}


def as_shares(counts: dict[str, Array], span: slice) -> dict[str, float]:
    total = counts["total"][span].sum()
    return {
        name: float(values[span].sum() / (total if name in UNSEEN else 1))
        for name, values in counts.items()
        if name != "total"
    }
