"""Count the levels that training never saw, and notice when later rows differ from what was expected.

With later rows at hand, unseen levels are counted. Without them, their share is estimated from the levels that were
seen once, as Good and Turing proposed.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from aliaskit.analysis.design import Design
from aliaskit.analysis.records import TOLERABLE_LOSS, Finding
from aliaskit.base.types import Array
from aliaskit.data.levels import Levels

UNSEEN = ("unseen_rows", "unseen_rows_inherit", "unseen_rows_empty")
UNSEEN_LEVELS = ("unseen_levels", "unseen_levels_inherit", "unseen_levels_empty")
_NEARLY_ALL = 0.9
_LEAST_NEW_ROWS = 10
_CHANCE = 0.005


def expected_share(levels: Levels) -> Array:
    """Good and Turing's estimate for each feature: the share of its entries whose level was seen once."""
    return np.asarray(levels.by_feature(levels.count == 1) / np.maximum(levels.by_feature(levels.count), 1))


def observed(old: Design, new: Design, names: list[str]) -> dict[str, Array]:
    """For each of the features `names`: the rows and the levels of `new` that are unseen, and where they land.

    A new level inherits a coefficient if a column of it is occupied. In empty columns, or encoded as all zeros, it gets
    none. Rows are counts here; `total` turns them into shares.
    """
    known = dict(zip(old.levels.names, old.levels.features, strict=True))
    is_new = np.concatenate(
        [
            known[feature.name].find(feature) < 0 if feature.name in known else np.ones(len(feature), bool)
            for feature in new.levels.features
        ]
    )
    inherits = np.asarray(np.isin(new.assignment.columns, old.by_entry.occupied[0]).any(axis=1))
    return _tallied(old.levels, new.levels, is_new, inherits, names)


def after_the_cut(design: Design, earlier: Levels, later: Levels) -> dict[str, Array]:
    """The same for the design's own levels, counted before and after a cut in time. Only a hash lends effects."""
    columns = design.assignment.columns
    is_old = earlier.count > 0
    inherits = np.asarray(np.isin(columns, columns[is_old][columns[is_old] >= 0]).any(axis=1))
    inherits &= design.hasher is not None
    return _tallied(earlier, later, ~is_old & (later.count > 0), inherits, design.levels.names)


def _tallied(old: Levels, new: Levels, is_new: Array, inherits: Array, names: list[str]) -> dict[str, Array]:
    kinds = (is_new, is_new & inherits, is_new & ~inherits)
    sums = {name: kind * new.count for name, kind in zip(UNSEEN, kinds, strict=True)}
    sums |= dict(zip(UNSEEN_LEVELS, kinds, strict=True)) | {"total": new.count}

    def for_names(levels: Levels, values: Array) -> Array:
        by_name = dict(zip(levels.names, values, strict=True))
        return np.array([by_name.get(name, 0) for name in names])

    found = {name: for_names(new, new.by_feature(values)) for name, values in sums.items()}
    return found | {"unseen_rows_expected": for_names(old, expected_share(old)) * found["total"]}


def find_constant_features(old: Levels, new: Levels) -> Iterator[Finding]:
    """Features that have one known level in all new rows, or are always missing there, though they used to vary.

    That is what a broken join or a default value looks like, and it brings no unseen level to give it away.
    """
    later = dict(zip(new.names, new.features, strict=True))
    for at, (feature, span) in enumerate(zip(old.features, old.spans, strict=True)):
        found = later.get(feature.name)
        if feature.parents or feature.is_numeric or new.n_rows < _LEAST_NEW_ROWS or len(found or ()) > 1:
            continue
        position = feature.find(found)[0] if found else -1
        is_missing = not found or found.has_missing
        share = old.rows[span][position] / old.n_rows if position >= 0 else 0.0
        if (is_missing or position >= 0) and share**new.n_rows < _CHANCE and share < _NEARLY_ALL:
            level = None if is_missing else int(span.start + position)
            yield Finding("constant in new rows", 2.5, {"feature": at, "level": level, "share": float(share)}, "none")


def good_turing(design: Design) -> dict[str, Array]:
    """The same without new rows, from the estimate alone."""
    levels = design.levels
    assignment = design.assignment
    once = levels.by_feature(levels.count == 1)
    found = {"unseen_rows": once, "unseen_rows_expected": once, "total": levels.by_feature(levels.count)}
    targets = assignment.unseen or (design.ranges() if design.hasher else None)
    if targets is None:  # Nothing says what a foreign encoder does with a level that it has not met.
        return found
    if len(targets[0]) == assignment.n_columns:
        occupied = np.array(design.pooled_tally.columns_used / assignment.n_columns)
    else:
        ends = np.searchsorted(design.by_entry.occupied[0], [[target.start, target.stop] for target in targets])
        occupied = np.diff(ends)[:, 0] / [len(target) for target in targets]
    if design.hasher is not None:
        occupied = 1 - (1 - np.minimum(occupied * design.hasher.stride, 1)) ** design.hasher.n_entries
    return found | {"unseen_rows_inherit": once * occupied, "unseen_rows_empty": once * (1 - occupied)}


def as_shares(counts: Mapping[str, Array], span: slice) -> dict[str, float]:
    total = max(counts["total"][span].sum(), 1)
    return {
        name: float(values[span].sum() / (1 if name in UNSEEN_LEVELS else total))
        for name, values in counts.items()
        if name != "total"
    }


def find_drift(design: Design, counts: Mapping[str, Array], is_by_time: bool) -> Iterator[Finding]:
    """Drift is far more unseen levels than expected, or new rows of which nearly nothing is known."""
    features = design.levels.features
    n_new = np.maximum(counts["total"], 1)
    unseen = counts["unseen_rows"] / n_new
    expected = counts["unseen_rows_expected"] / n_new
    inherit = counts["unseen_rows_inherit"] / n_new
    is_far = _is_far_above(unseen, n_new, expected, design.levels.by_feature(design.levels.count))

    is_input = np.array([not feature.parents for feature in features])
    is_unknown = (unseen >= _NEARLY_ALL) & ((n_new >= _LEAST_NEW_ROWS) | (expected >= _NEARLY_ALL))
    if is_input.any() and is_unknown[is_input].all():
        is_far = is_input
    if (is_far & is_input).any():  # A cross drifts when its parent does, and the parent is the cause.
        is_far = is_far & is_input

    score = np.where(is_far, unseen - expected, -np.inf) if is_far.any() else inherit * is_input
    at = int(score.argmax())
    figures = {"feature": features[at].name, "is_list": features[at].is_list, "is_by_time": is_by_time}
    figures |= {"unseen": float(unseen[at]), "expected": float(expected[at]), "inherit": float(inherit[at])}
    if is_far.any():
        yield Finding("drift", 2 + unseen[at], figures, "none")
    elif design.hasher is not None and inherit[at] >= TOLERABLE_LOSS:
        yield Finding("unseen", inherit[at], figures, "none")


def _is_far_above(unseen: Array, n_new: Array, expected: Array, n_old: Array) -> Array:
    """Whether each share is above its expectation both beyond noise and by enough to matter.

    Both shares are estimates, so the noise is sqrt(p (1 - p) (1 / n_new + 2 / n_old)) at the pooled share p. That
    normal approximation fails on a few new rows, so the binomial tail at the expected share must be small too.
    """
    from scipy.special import betainc

    pooled = (unseen * n_new + expected * n_old + 1) / (n_new + n_old + 2)
    noise = np.sqrt(pooled * (1 - pooled) * (1 / n_new + 2 / n_old))
    n_unseen = np.maximum(unseen * n_new, 1)
    chance = betainc(n_unseen, n_new - n_unseen + 1, (expected * n_old + 1) / (n_old + 2))
    excess = unseen - expected
    is_material = excess > np.clip(expected, 0.05, 0.25)
    return np.asarray((excess > 4 * noise) & (chance < _CHANCE) & is_material)
