"""Find what is wrong with how a design's levels share its columns, as records that give levels by their positions.

There can be a hundred million levels, so figures are worked out for one feature at a time, from its span of levels.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from aliaskit.analysis.design import Design
from aliaskit.analysis.records import SWAMPING_RATIO, TOLERABLE_LOSS, Finding
from aliaskit.base.types import Array
from aliaskit.measures.ideal import surplus_share
from aliaskit.measures.resampling import chance_zero_in_bootstrap
from aliaskit.measures.tallies import is_repeated

_MATERIAL_ROWS = 0.05
_BEYOND_CHANCE = 1e-6


def of_collisions(design: Design, cost: Array | None) -> Iterator[Finding]:
    """The ordinary collisions of a design that loses too much. `cost` is each level's measured part of the loss."""
    yield from _heaviest(design, cost)
    if design.assignment.is_single:
        yield from _swamping(design)
        yield from _across_features(design)
    yield from _empty_columns(design)
    if design.hasher is None and (is_silent := design.assignment.column < 0).any():
        share, at = worst_rows(design, is_silent)
        silent = np.flatnonzero(is_silent & (design.levels.feature_index == at))
        yield Finding("silent", share, {"feature": at, "share": share, **heaviest_of(design, silent)})


def of_pooling(design: Design) -> Iterator[Finding]:
    if design.worst_loss >= TOLERABLE_LOSS:
        share, at = worst_rows(design, design.aliased)
        yield Finding("pooled", 0.999, {"feature": at, "share": share})


def of_the_hash(design: Design) -> Iterator[Finding]:
    """What is worth knowing at any loss."""
    if design.hasher is not None:
        yield from _beyond_chance(design)
        yield from _equal_keys(design)
        yield from _constant(design)
    yield from _vanishing(design.by_entry)


def worst_share(design: Design, values: Callable[[slice], Array], of: Array) -> tuple[float, int]:
    """The largest share of a feature's total in `of` that the `values` of its span add up to; and that feature."""
    shares = np.round([values(span).sum() / of[span].sum() for span in design.levels.spans], 12)
    return float(shares.max()), int(shares.argmax())


def worst_rows(design: Design, is_counted: Array) -> tuple[float, int]:
    """The largest share of a feature's rows that some levels have, and that feature."""
    count = design.levels.count
    return worst_share(design, lambda span: count[span][is_counted[span]], count)


def top(design: Design, positions: Array, score: Array | None = None) -> int:
    """Of some levels, the one with the highest score, which by default is its weight."""
    return int(design.levels.heaviest(positions, design.levels.weight[positions] if score is None else score, 1)[0])


def heaviest_of(design: Design, positions: Array) -> dict[str, object]:
    """The first three of some levels, and their number."""
    shown = design.levels.heaviest(positions, design.levels.weight[positions], 3)
    return {"levels": shown.tolist(), "n_levels": len(positions)}


def _heaviest(design: Design, cost: Array | None) -> Iterator[Finding]:
    """The collisions of the feature that costs most or, without an outcome, that is most mixed."""
    entries = design.by_entry
    at = design.worst
    if cost is not None:  # What a level costs by writing nothing is no cost of collisions.
        writes = design.assignment.column >= 0
        by_feature = np.array([cost[span][writes[span]].sum() for span in design.levels.spans])
        at = int(by_feature.argmax())
    span = entries.levels.spans[at]
    mine = design.levels_of(np.arange(span.start, span.stop))
    stake = entries.sharing.lost(span) if cost is None else np.maximum(cost[mine], 0) * writes[mine]
    members = next(iter(entries.costliest(1, stake, span)), None)
    if members is None:
        return
    suspects = members[(members >= span.start) & (members < span.stop)]
    victim = suspects[np.argmax(stake[suspects - span.start])]
    shown = design.levels_of(np.append(victim, members[members != victim][:2])).tolist()
    measures = design.tallies[at].measures()
    figures = {"feature": at, **{name: measures[name] for name in ("signal_lost", "rows_aliased")}}
    figures |= {"column": int(entries.assignment.column[victim]), "levels": shown, "n_levels": len(members)}
    if cost is not None:
        figures["cost"] = float(by_feature[at])
    yield Finding("collisions", 0.999, figures)


def _swamping(design: Design) -> Iterator[Finding]:
    sharing = design.sharing
    levels = design.levels
    heaviest = np.zeros(sharing.n_groups)
    np.maximum.at(heaviest, sharing.group, sharing.weight)
    heaviest *= heaviest > sharing.group_weight / 2
    is_swamped = design.assignment.column >= 0
    for span in levels.spans:
        is_swamped[span] &= heaviest[sharing.group[span]] >= SWAMPING_RATIO * sharing.weight[span]
    share, at = worst_share(design, lambda span: is_swamped[span] * sharing.lost(span), levels.weight)
    if share >= TOLERABLE_LOSS / 2 or is_swamped.mean() >= 0.05:
        span = levels.spans[at]
        victim = top(design, span.start + np.flatnonzero(is_swamped[span]), sharing.lost(span)[is_swamped[span]])
        figures = {
            "n_levels": int(np.count_nonzero(is_swamped)),
            "level": victim,
            "column_share": float(sharing.weight[victim] / sharing.group_weight[sharing.group[victim]]),
            "partner": int(design.members(victim, 1)[0]),
        }
        yield Finding("swamping", share, figures)


def _across_features(design: Design) -> Iterator[Finding]:
    sharing = design.sharing
    levels = design.levels
    if len(levels.features) == 1:
        return

    def foreign(span: slice) -> Array:
        """Each level's weight times the share of its column that belongs to other features."""
        group = sharing.group[span]
        own = sharing.by_group(sharing.weight[span], span)[group]
        return np.asarray(sharing.weight[span] * (1 - own / sharing.group_weight[group]))

    share, at = worst_share(design, foreign, levels.weight)
    if share >= TOLERABLE_LOSS:
        span = levels.spans[at]
        level = top(design, np.arange(span.start, span.stop), foreign(span))
        other = next(found for found in design.members(level) if not span.start <= found < span.stop)
        figures = {"feature": at, "share": share, "level": level, "partner": int(other)}
        yield Finding("across features", share * 0.99, figures)


def _empty_columns(design: Design) -> Iterator[Finding]:
    """Empty columns are what a wide design pays for. They matter only while levels are short of room."""
    width = design.assignment.n_columns
    tally = design.pooled_tally
    n_empty = int(width - tally.columns_used * design.stride)
    if n_empty >= 0.05 * width and tally.columns_shared and tally.levels_aliased:
        yield Finding("empty columns", 0, {"n_empty": n_empty, "n_aliased": int(tally.levels_aliased)})


def _log_tail(observed: float, mean: float) -> float:
    """Chernoff's bound on the log chance that a sum of independent indicators reaches `observed`."""
    return observed - mean - observed * math.log(observed / max(mean, 1e-300)) if observed > mean else 0.0


def _log_chance_of_so_few(used: int, n_levels: int, width: int) -> float:
    """The least of three bounds on the log chance that an ideal hash fills no more than `used` columns.

    Two are Chernoff's, on the levels that join a column and on the empty columns. The third is the union bound
    C(m, u) (u / m)^k, which is the tight one for a few levels in very few columns.
    """
    surplus = n_levels * surplus_share(n_levels, width)
    log_choices = math.lgamma(width + 1) - math.lgamma(used + 1) - math.lgamma(width - used + 1)
    return min(
        _log_tail(n_levels - used, surplus),
        _log_tail(width - used, width - (n_levels - surplus)),
        log_choices + n_levels * math.log(used / width),
    )


def _beyond_chance(design: Design) -> Iterator[Finding]:
    if design.hasher is None or not design.assignment.is_single:
        return
    for at, (span, block) in enumerate(zip(design.levels.spans, design.ranges(), strict=True)):
        parents = [parent.name for parent in design.levels.features[at].parents]
        if len(set(parents)) < len(parents):  # Vowpal Wabbit's self-crosses reach few columns, whatever the levels are.
            continue
        n_levels = int((design.assignment.column[span] >= 0).sum())
        width = max(len(block) // design.stride, 1)
        used = int(design.tallies[at].columns_used)
        expected = n_levels * (1 - surplus_share(n_levels, width))
        is_short = used < (1 - TOLERABLE_LOSS) * expected
        if is_short and _log_chance_of_so_few(used, n_levels, width) < math.log(_BEYOND_CHANCE):
            figures = {"feature": at, "n_levels": n_levels, "used": used, "expected": expected}
            yield Finding("beyond chance", 2 - used / expected, figures, "keys")


def _equal_keys(design: Design) -> Iterator[Finding]:
    hasher = design.hasher
    levels = design.levels
    assert hasher is not None
    if hasher.is_plain and (len(levels.features) == 1 or _have_distinct_prefixes(design)):
        return
    suspects = np.flatnonzero(design.aliased & (design.assignment.column >= 0))
    if not len(suspects):
        return
    key = np.full(len(levels), -1)
    key[suspects] = hasher.key_ids(levels.take(suspects))
    has_twin = np.zeros(len(levels), bool)
    has_twin[suspects] = is_repeated(key[suspects])
    if has_twin.any():
        share, at = worst_rows(design, has_twin)
        twins = np.flatnonzero(key == key[top(design, np.flatnonzero(has_twin))])
        figures = {"feature": at, "share": share, "n_twins": int(has_twin.sum()), **heaviest_of(design, twins)}
        figures["is_across"] = len(set(levels.feature_index[twins])) > 1
        yield Finding("equal keys", share + (share >= TOLERABLE_LOSS), figures, "keys")


def _have_distinct_prefixes(design: Design) -> bool:
    """Then no two features can spell one key. A cross's key is distinct unless the tool makes it."""
    assert design.hasher is not None
    scheme = design.hasher.scheme
    features = design.levels.features
    if any(feature.is_numeric or (feature.parents and scheme.has_own_crosses) for feature in features):
        return False
    prefixes = sorted(scheme.prefix(feature.name) for feature in features if not feature.parents)
    return not any(map(str.startswith, prefixes[1:], prefixes))


def _constant(design: Design) -> Iterator[Finding]:
    hasher = design.hasher
    entries = design.by_entry
    if hasher is None or hasher.scheme.constant is None or not hasher.has_constant:
        return
    name, _ = hasher.scheme.constant
    lands = entries.assignment.column == hasher.constant_column
    if lands.any():
        share, at = worst_rows(entries, lands)
        figures = {"name": name, "column": hasher.constant_column, "feature": at, "share": share}
        yield Finding(
            "constant", share, figures | heaviest_of(design, design.levels_of(np.flatnonzero(lands))), "constant"
        )


def _vanishing(design: Design) -> Iterator[Finding]:
    levels = design.levels
    is_fragile = chance_zero_in_bootstrap(design.sharing.by_group(levels.rows), levels.n_rows) >= 0.1
    is_counted = is_fragile[design.sharing.group] & (design.assignment.column >= 0)
    for feature, span in zip(levels.features, levels.spans, strict=True):
        is_counted[span] &= not feature.parents  # Nobody reads a rare combination's coefficient.
    share, at = worst_rows(design, is_counted)
    if share >= _MATERIAL_ROWS:
        yield Finding("vanishing", share / 10, {"feature": at, "share": share}, "none")
