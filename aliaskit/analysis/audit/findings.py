"""What is wrong with a design, in plain sentences, each with its figure and what to do."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.analysis.design import TOLERABLE_LOSS, Design
from aliaskit.base.types import Array
from aliaskit.base.wording import counted, listing, percent, quoted
from aliaskit.data import distinct
from aliaskit.measures.ideal import surplus_share
from aliaskit.measures.resampling import chance_zero_in_bootstrap

# A share of the signal or rows at stake, which orders the findings, and the sentence.
Finding: TypeAlias = tuple[float, str]

# A level is swamped when one partner has at least this many times its weight.
SWAMPING_RATIO = 3
_MATERIAL_ROWS = 0.05


@dataclass(frozen=True)
class Context:
    design: Design
    remedy: str  # What to do about ordinary collisions.
    frequency_helps: bool  # As the verdict has it, so that no finding says otherwise.
    unseen: dict[str, float] | None  # The pooled figures for new rows, if any were given.


def find_all(context: Context) -> list[str]:
    design = context.design
    collision_checks = (_heaviest, _swamping, _across_features, _beyond_chance, _equal_keys, _empty_columns)
    checks = (_mixing,) if design.assignment.on_purpose else collision_checks
    found = [
        finding for check in (*checks, _constant, _look_alikes, _vanishing, _new_levels) for finding in check(context)
    ]
    if not found:
        return [
            f"This design is healthy: no feature is expected to lose more than {design.worst_loss:.1%} of its "
            "signal, and nothing needs changing."
        ]
    return [sentence for _, sentence in sorted(found, key=lambda finding: -round(finding[0], 9))]


def _worst_share(design: Design, values: Array) -> tuple[float, int]:
    """The largest share of a feature's weight that `values` add up to, and that feature."""
    shares = (design.levels.by_feature(values) / design.levels.by_feature(design.levels.weight)).round(12)
    return float(shares.max()), int(shares.argmax())


def _name(design: Design, at: int) -> str:
    return quoted(design.levels.names[at])


def _top(design: Design, is_candidate: Array, score: Array | None = None) -> int:
    found = np.flatnonzero(is_candidate)
    return int(design.levels.heaviest(found, (design.levels.weight if score is None else score)[found], 1)[0])


def _named(design: Design, members: Array) -> str:
    levels = design.levels
    unit = "occurrence" if levels.has_lists else "row"
    phrases = [f"{levels.phrase(level)} ({counted(levels.count[level], unit)})" for level in members[:3]]
    return listing(phrases, 3, len(members))


def _place(design: Design, level: int) -> str:
    column = design.assignment.column[level]
    return f"column {column}" if column >= 0 else "the all-zero code"


def _mixing(context: Context) -> Iterator[Finding]:
    design = context.design
    if design.measures_mixing_only:
        yield (
            1,
            (
                f"This encoder pools levels on purpose, and mixes {percent(design.worst_loss)} of "
                f"{quoted(design.worst_feature)}. That is no forecast of loss: measure it with compare."
            ),
        )


def _heaviest(context: Context) -> Iterator[Finding]:
    design = context.design
    if design.worst_loss >= TOLERABLE_LOSS:
        columns = [f"{_place(design, members[0])} holds {_named(design, members)}" for members in design.costliest(2)]
        yield (
            design.worst_loss,
            (
                f"Expect {quoted(design.worst_feature)} to lose about {percent(design.worst_loss)} of its signal. "
                f"The heaviest collisions: {'; '.join(columns)}. {context.remedy}"
            ),
        )


def _swamping(context: Context) -> Iterator[Finding]:
    design, sharing = context.design, context.design.sharing
    heaviest = np.zeros(sharing.group.max() + 1)
    np.maximum.at(heaviest, sharing.group, sharing.weight)
    partner = heaviest[sharing.group]
    is_swamped = (partner >= SWAMPING_RATIO * sharing.weight) & (partner > sharing.column_weight / 2)
    share, at = _worst_share(design, is_swamped * sharing.lost)
    if share >= TOLERABLE_LOSS / 2 or is_swamped.mean() >= 0.05:
        victim = _top(design, is_swamped & (design.levels.feature_index == at), sharing.lost)
        yield (
            share,
            (
                f"Frequent levels swamp {counted(is_swamped.sum(), 'rarer level')}, which mostly get a partner's "
                f"effect: {design.levels.phrase(victim)} has only {percent(sharing.column_share[victim])} of "
                f"{_place(design, victim)}, beside {design.levels.phrase(design.members(victim, 1)[0])}. That costs "
                f"{_name(design, at)} {percent(share)} of its signal. "
                + ("FrequencyAwareEncoder keeps them apart." if context.frequency_helps else context.remedy)
            ),
        )


def _across_features(context: Context) -> Iterator[Finding]:
    design, sharing = context.design, context.design.sharing
    if len(design.levels.features) == 1:
        return
    own = np.concatenate(
        [np.bincount(sharing.group[span], sharing.weight[span])[sharing.group[span]] for span in design.levels.spans]
    )
    foreign = sharing.weight * (1 - own / sharing.column_weight)
    share, at = _worst_share(design, foreign)
    if share >= TOLERABLE_LOSS:
        level = _top(design, design.levels.feature_index == at, foreign)
        other = next(found for found in design.members(level) if design.levels.feature_index[found] != at)
        yield (
            share * 0.99,
            (
                f"Collisions across features cost {_name(design, at)} {percent(share)} of its signal: "
                f"{design.levels.phrase(level)} shares {_place(design, level)} with {design.levels.phrase(other)}. "
                + _block_advice(design)
            ),
        )


def _block_advice(design: Design) -> str:
    """Blocks stop features from mixing, but an even split can starve the one with the most levels."""
    hasher, width = design.hasher, design.assignment.n_columns
    if hasher is None or width < len(design.levels.features):
        return "Give each feature columns of its own."
    in_blocks = replace(hasher, blocks=tuple(design.levels.names)).assign(design.levels)
    loss = Design(design.levels, in_blocks).worst_loss
    if loss < design.worst_loss:
        return f"Switch to HashEncoder(per_feature=True), under which the worst feature loses {percent(loss)}."
    return (
        "Switching to HashEncoder(per_feature=True) keeps features apart, but widen it too: at this width the worst "
        f"feature would lose {percent(loss)}."
    )


def _log_tail(observed: float, mean: float) -> float:
    """Chernoff's bound on the log chance that a sum of independent indicators reaches `observed`."""
    return observed - mean - observed * math.log(observed / max(mean, 1e-300)) if observed > mean else 0.0


def _beyond_chance(context: Context) -> Iterator[Finding]:
    design = context.design
    if design.hasher is None:
        return
    for at, (span, block) in enumerate(zip(design.levels.spans, design.ranges(), strict=True)):
        n_levels, width = int((design.assignment.column[span] >= 0).sum()), len(block)
        used, surplus = design.tallies[at].columns_used, n_levels * surplus_share(n_levels, width)
        expected = n_levels - surplus
        log_chance = min(_log_tail(n_levels - used, surplus), _log_tail(width - used, width - expected))
        if log_chance < math.log(1e-6) and used < (1 - TOLERABLE_LOSS) * expected:
            yield (
                1 + (1 - used / expected),
                (
                    f"Aliasing in {_name(design, at)} is far beyond chance: its {n_levels:,} levels fill "
                    f"{counted(used, 'column')} where an ideal hash would fill about {expected:,.0f}. The keys have "
                    "a pattern that this hash keeps. Put a letter before each level, or use a scheme that hashes "
                    "all text (vw-all in place of vw)."
                ),
            )


def _equal_keys(context: Context) -> Iterator[Finding]:
    design, hasher = context.design, context.design.hasher
    suspects = np.flatnonzero(design.sharing.aliased & (design.assignment.column >= 0))
    if hasher is None or not len(suspects):
        return
    if hasher.scheme.has_text_keys and len(design.levels.features) == 1:  # Distinct levels after one prefix.
        return
    key = np.full(len(design.levels), -1)
    key[suspects] = hasher.key_ids(design.levels.take(suspects))
    has_twin = np.isin(key, _repeated(key[suspects]))
    if has_twin.any():
        share, at = _worst_share(design, has_twin * design.levels.weight)
        twins = np.flatnonzero(key == key[_top(design, has_twin)])
        twins = design.levels.heaviest(twins, design.levels.weight[twins], len(twins))
        is_across = len(set(design.levels.feature_index[twins])) > 1
        yield (
            share + (share >= TOLERABLE_LOSS),
            (
                f"No width can separate {has_twin.sum():,} levels, because their keys are equal: "
                f"{_named(design, twins)} are one key. They hold {percent(share)} of the rows of {_name(design, at)}. "
                + (
                    "Put the feature's name and a separator before each level, as scheme='sklearn' does."
                    if is_across
                    else "Put a letter before each level, so that it is hashed as text."
                )
            ),
        )


def _repeated(values: Array) -> Array:
    ordered = np.sort(values)
    return np.unique(ordered[1:][ordered[1:] == ordered[:-1]])


def _empty_columns(context: Context) -> Iterator[Finding]:
    design, width = context.design, context.design.assignment.n_columns
    n_empty = width - design.pooled_tally.columns_used
    # Empty columns are what a wide design pays for. They matter only while levels are short of room.
    if design.worst_loss >= TOLERABLE_LOSS and n_empty >= 0.05 * width:
        yield (
            0,
            (
                f"{n_empty:,} of the {width:,} columns {'is' if n_empty == 1 else 'are'} empty while "
                f"{design.pooled_tally.levels_aliased:,} levels share. "
                + ("FrequencyAwareEncoder puts every column to use." if context.frequency_helps else context.remedy)
            ),
        )


def _constant(context: Context) -> Iterator[Finding]:
    design, hasher = context.design, context.design.hasher
    if hasher is None or hasher.scheme.constant is None:
        return
    name, value = hasher.scheme.constant
    column = value % hasher.n_columns
    lands = design.assignment.column == column
    if lands.any():
        share, at = _worst_share(design, lands * design.levels.weight)
        sharers = _named(design, design.members(_top(design, lands)))
        yield (
            share,
            (
                f"Column {column} holds {name}, and also {sharers}: "
                f"{percent(share)} of the rows of {_name(design, at)}. Drop the constant (- 1 in an R formula, "
                "--noconstant in Vowpal Wabbit) or change the width."
            ),
        )


def _folded(levels: pa.Array) -> pa.Array:
    """Text without its differences of case, spacing and Unicode form."""
    if not pc.all(pc.string_is_ascii(levels)).as_py():
        levels = pc.utf8_lower(pc.utf8_normalize(levels, "NFKC"))
    levels = pc.utf8_trim_whitespace(pc.ascii_lower(levels))
    letters = np.frombuffer(levels.buffers()[2] or b"", np.uint8)
    # A regular expression is slow, and most features have no space for it to find.
    return pc.replace_substring_regex(levels, r"\s+", " ") if (letters <= ord(" ")).any() else levels


def _look_alikes(context: Context) -> Iterator[Finding]:
    return look_alikes(context.design)


def look_alikes(design: Design) -> Iterator[Finding]:
    for feature, span in zip(design.levels.features, design.levels.spans, strict=True):
        folded = _folded(feature.levels) if feature.kind in ("text", "other") else feature.levels
        if folded.equals(feature.levels):
            continue
        _, form = distinct.factorize(folded)
        has_twin = np.zeros(len(design.levels), bool)
        has_twin[span] = np.bincount(form)[form] > 1
        if has_twin.any():
            share, at = _worst_share(design, has_twin * design.levels.weight)
            twins = span.start + np.flatnonzero(form == form[_top(design, has_twin) - span.start])
            twins = design.levels.heaviest(twins, design.levels.weight[twins], len(twins))
            yield (
                min(share, TOLERABLE_LOSS * 0.9),
                (
                    f"{has_twin.sum():,} levels of {_name(design, at)} differ only in case, spacing or Unicode form, "
                    f"such as {_named(design, twins)}. They hold {percent(share)} of its rows and are encoded as "
                    "different levels. If they mean the same, normalise them before encoding."
                ),
            )


def _vanishing(context: Context) -> Iterator[Finding]:
    design = context.design
    column_count = np.bincount(design.sharing.group, design.levels.rows)
    is_fragile = chance_zero_in_bootstrap(column_count, design.levels.n_rows) >= 0.1
    rows = is_fragile[design.sharing.group] * (design.assignment.column >= 0) * design.levels.count
    share, at = _worst_share(Design(replace(design.levels, squares=None), design.assignment), rows)
    if share >= _MATERIAL_ROWS:
        yield (
            share / 10,
            (
                f"{percent(share)} of the rows of {_name(design, at)} sit in columns of near-zero variance, which a "
                "bootstrap sample leaves all zero at least one time in ten. Pool rare levels inside each resample, "
                "as FrequencyAwareEncoder(min_count=5) does."
            ),
        )


def _new_levels(context: Context) -> Iterator[Finding]:
    unseen = context.unseen
    if unseen and context.design.hasher and unseen["unseen_rows_inherit"] >= TOLERABLE_LOSS:
        yield (
            unseen["unseen_rows_inherit"],
            (
                f"In new_data, {percent(unseen['unseen_rows'])} of the values are unseen levels, and "
                f"{percent(unseen['unseen_rows_inherit'])} inherit another level's coefficient. Widen the table, or "
                "use FrequencyAwareEncoder, which sends unseen levels to the pool of rare ones."
            ),
        )
