"""What is wrong with how a design's levels share its columns, as records. Levels are given by their positions."""

import math
from collections.abc import Iterator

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
        share, at = worst_share(design, is_silent * design.levels.count, design.levels.count)
        silent = np.flatnonzero(is_silent & (design.levels.feature_index == at))
        yield Finding("silent", share, {"feature": at, "share": share, **heaviest_of(design, silent)})


def of_pooling(design: Design) -> Iterator[Finding]:
    if design.worst_loss >= TOLERABLE_LOSS:
        share, at = worst_share(design, design.aliased * design.levels.count, design.levels.count)
        yield Finding("pooled", 0.999, {"feature": at, "share": share})


def of_the_hash(design: Design) -> Iterator[Finding]:
    """What is worth knowing at any loss."""
    if design.hasher is not None:
        yield from _beyond_chance(design)
        yield from _equal_keys(design)
        yield from _constant(design)
    yield from _vanishing(design.by_entry)


def worst_share(design: Design, values: Array, of: Array | None = None) -> tuple[float, int]:
    """The largest share of a feature's weight, or of `of`, that `values` add up to; and that feature."""
    levels = design.levels
    shares = (levels.by_feature(values) / levels.by_feature(levels.weight if of is None else of)).round(12)
    return float(shares.max()), int(shares.argmax())


def top(design: Design, is_candidate: Array, score: Array | None = None) -> int:
    found = np.flatnonzero(is_candidate)
    return int(design.levels.heaviest(found, (design.levels.weight if score is None else score)[found], 1)[0])


def heaviest_of(design: Design, positions: Array) -> dict[str, object]:
    """The first three of some levels, and their number."""
    shown = design.levels.heaviest(positions, design.levels.weight[positions], 3)
    return {"levels": shown.tolist(), "n_levels": len(positions)}


def _heaviest(design: Design, cost: Array | None) -> Iterator[Finding]:
    """The collisions of the feature that costs most or, without an outcome, that is most mixed."""
    entries = design.by_entry
    if cost is not None:  # What a level costs by writing nothing is no cost of collisions.
        cost = cost * (design.assignment.column >= 0)
    at = design.worst if cost is None else int(design.levels.by_feature(cost).argmax())
    is_mine = entries.levels.feature_index == at
    stake = (entries.sharing.lost if cost is None else np.maximum(cost, 0)[design.entry_level]) * is_mine
    members = next(iter(entries.costliest(1, stake)), None)
    if members is None:
        return
    victim = members[np.argmax(stake[members])]
    shown = design.entry_level[[victim, *members[members != victim][:2]]].tolist()
    measures = design.tallies[at].measures()
    figures = {"feature": at, **{name: measures[name] for name in ("signal_lost", "rows_aliased")}}
    figures |= {"column": int(entries.assignment.column[victim]), "levels": shown, "n_levels": len(members)}
    if cost is not None:
        figures["cost"] = float(design.levels.by_feature(cost)[at])
    yield Finding("collisions", 0.999, figures)


def _swamping(design: Design) -> Iterator[Finding]:
    sharing = design.sharing
    heaviest = np.zeros(sharing.group.max() + 1)
    np.maximum.at(heaviest, sharing.group, sharing.weight)
    partner = heaviest[sharing.group]
    is_swamped = (partner >= SWAMPING_RATIO * sharing.weight) & (partner > sharing.column_weight / 2)
    is_swamped &= design.assignment.column >= 0
    share, at = worst_share(design, is_swamped * sharing.lost)
    if share >= TOLERABLE_LOSS / 2 or is_swamped.mean() >= 0.05:
        victim = top(design, is_swamped & (design.levels.feature_index == at), sharing.lost)
        figures = {
            "n_levels": int(is_swamped.sum()),
            "level": victim,
            "column_share": float(sharing.weight[victim] / sharing.column_weight[victim]),
            "partner": int(design.members(victim, 1)[0]),
        }
        yield Finding("swamping", share, figures)


def _across_features(design: Design) -> Iterator[Finding]:
    sharing = design.sharing
    levels = design.levels
    if len(levels.features) == 1:
        return
    own = np.concatenate(
        [np.bincount(sharing.group[span], sharing.weight[span])[sharing.group[span]] for span in levels.spans]
    )
    foreign = sharing.weight * (1 - own / sharing.column_weight)
    share, at = worst_share(design, foreign)
    if share >= TOLERABLE_LOSS:
        level = top(design, levels.feature_index == at, foreign)
        other = next(found for found in design.members(level) if levels.feature_index[found] != at)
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
        share, at = worst_share(design, has_twin * levels.count, levels.count)
        twins = np.flatnonzero(key == key[top(design, has_twin)])
        figures = {"feature": at, "share": share, "n_twins": int(has_twin.sum()), **heaviest_of(design, twins)}
        figures["is_across"] = len(set(levels.feature_index[twins])) > 1
        yield Finding("equal keys", share + (share >= TOLERABLE_LOSS), figures, "keys")


def _have_distinct_prefixes(design: Design) -> bool:
    """Then no two features can spell one key. A cross's key is distinct unless the tool makes it."""
    assert design.hasher is not None
    scheme = design.hasher.scheme
    features = design.levels.features
    if any(feature.is_quantity or (feature.parents and scheme.has_own_crosses) for feature in features):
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
        share, at = worst_share(entries, lands * entries.levels.count, entries.levels.count)
        figures = {"name": name, "column": hasher.constant_column, "feature": at, "share": share}
        yield Finding("constant", share, figures | heaviest_of(design, design.entry_level[lands]), "constant")


def _vanishing(design: Design) -> Iterator[Finding]:
    levels = design.levels
    column_rows = np.bincount(design.sharing.group, levels.rows)
    is_fragile = chance_zero_in_bootstrap(column_rows, levels.n_rows) >= 0.1
    rows = is_fragile[design.sharing.group] * (design.assignment.column >= 0) * levels.count
    shares = levels.by_feature(rows) / levels.by_feature(levels.count)
    shares *= [not feature.parents for feature in levels.features]  # Nobody reads a rare combination's coefficient.
    if shares.max() >= _MATERIAL_ROWS:
        yield Finding("vanishing", shares.max() / 10, {"feature": int(shares.argmax()), "share": shares.max()}, "none")
