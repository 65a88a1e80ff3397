"""Search the changes that are open to an audited design, and find the loss that each would leave.

There are two families. A hash can be repaired, widened, or given three hashes. Or a stored table can take its place:
one-hot, by frequency, or by effect. Each trial costs a pass over the rows, so remedies are tried in the order in which
they would rank, and only when they are asked for.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np

from aliaskit.adapters.objects import SideBySide
from aliaskit.analysis.advice.branches import FEW_ALIASED, Branches
from aliaskit.analysis.advice.ranking import order_of_trial
from aliaskit.analysis.advice.resizer import Resizer, first_bits
from aliaskit.analysis.advice.variants import MAX_BITS, TableVariant, Variant, features_as_arguments
from aliaskit.analysis.records import TOLERABLE_LOSS, Finding, Remedy, Standing
from aliaskit.base.checks import MAX_COLUMNS
from aliaskit.base.errors import InputError
from aliaskit.base.memory import machine_memory
from aliaskit.encoders.allocation import allocate
from aliaskit.gain_lost.shares import Share
from aliaskit.gain_lost.trials import ByEffect, ByFrequency, Trial

# What kind of remedy it would be, and a call that tries it. The call gives None if it comes to nothing.
Lead: TypeAlias = tuple[Remedy, Callable[[], Remedy | None]]

_LEAST_GAIN = 0.005  # A repair that wins back less is not worth its line of code.
_SEVERAL_HASHES = 3
# The columns at which grouping by effect is tried.
_LEAST_GROUPS = 32
_GROUPS_PER_FEATURE = 8
# The most memory that an audit takes while it tries the remedies that need much more than the audited design did.
_BYTES_PER_LEVEL = {"hashes": 180, "frequency": 150}
_LEAST_MEMORY = 2**29  # Any machine has this much, so it need not be asked.


def find_remedies(resizer: Resizer, findings: Sequence[Finding], standing: Standing) -> Iterator[Remedy]:
    """`findings` are the faults that no width would mend. A remedy that does not fit in memory `is_left_out`."""
    if standing.basis == "no repeats":
        yield from _wider_by_aliasing(resizer, findings)
        return
    leads = list(_one_hot_in_branches(resizer) if isinstance(resizer.encoding, SideBySide) else _by_table(resizer))
    if resizer.variant:
        try:
            repair = _repaired(resizer, findings)
        except MemoryError:
            repair = _Repair(resizer)
            yield _left_out(Remedy(("repair",), standing.n_columns))
        leads += _by_hashing(repair, standing)
    for sketch, attempt in sorted(leads, key=lambda lead: order_of_trial(lead[0], standing)):
        try:
            remedy = attempt() if _may_fit(sketch, resizer) else _left_out(sketch)
        except MemoryError:
            remedy = _left_out(sketch)
        if remedy is not None:
            yield remedy


def _may_fit(sketch: Remedy, resizer: Resizer) -> bool:
    """A container kills a process that takes too much memory, with no error to catch. So some are never tried."""
    n_bytes = len(resizer.design.levels) * _BYTES_PER_LEVEL.get(sketch.kind, 0)
    return n_bytes < _LEAST_MEMORY or n_bytes < machine_memory()


def _left_out(sketch: Remedy) -> Remedy:
    return replace(sketch, figures={"is_left_out": True})


def _wider_by_aliasing(resizer: Resizer, findings: Sequence[Finding]) -> Iterator[Remedy]:
    """For levels that each occur once: the width at which few would share, were they equally frequent."""
    if resizer.variant is None:
        return
    repair = _with_distinct_keys(_Repair(resizer), findings)

    def aliased(bits: int) -> float:
        return float(repair.resizer.at(2**bits).pooled_tally.measures()["levels_aliased"])

    present = resizer.design.assignment.n_columns
    bits = first_bits(lambda bits: aliased(bits) <= TOLERABLE_LOSS, (present - 1).bit_length(), MAX_BITS)
    if repair.changes or resizer.design.pooled_tally.measures()["levels_aliased"] > TOLERABLE_LOSS:
        changes = (*repair.changes, "wider") if 2**bits > present else repair.changes
        variant = repair.variant.resized(2**bits)
        figures = dict(repair.figures) | {"in_tool": variant.steps_in_tool(), "levels_aliased": aliased(bits)}
        yield Remedy(changes, 2**bits, code=variant.code(), figures=figures, variant=variant)


@dataclass(frozen=True)
class _Repair:
    """A hashed design, and the changes that made it from the audited one."""

    resizer: Resizer
    changes: tuple[str, ...] = ()
    figures: tuple[tuple[str, object], ...] = ()

    @property
    def variant(self) -> Variant:
        assert self.resizer.variant is not None
        return self.resizer.variant

    def then(self, change: str, variant: Variant, **figures: object) -> "_Repair":
        resizer = replace(self.resizer, variant=variant)
        return _Repair(resizer, (*self.changes, change), (*self.figures, *figures.items()))

    @property
    def loss_when_ample(self) -> float:
        return self.resizer.loss(2**self.resizer.ample_bits)

    def as_remedy(self) -> Remedy:
        variant = self.variant
        figures = dict(self.figures) | {"in_tool": variant.steps_in_tool()}
        key, trial = self.resizer.candidate(variant.n_columns)
        losses = self.resizer.losses
        details = {"code": variant.code(), "figures": figures, "key": key, "variant": variant}
        return Remedy.of(self.changes, variant.n_columns, losses.of(key, trial), losses.is_measured, **details)

    def widened(self, width: int) -> "_Repair":
        """At a greater width, except that a table stops growing once hardly any of its rows collide."""
        wide = self.variant.resized(width)
        names = wide.hasher.blocks
        if len(names) < 2:
            return self.then("wider", wide)
        present = {name: len(self.variant.hasher.block_named(name)) for name in names}
        widths = {name: self._table_width(name, present[name], len(wide.hasher.block_named(name))) for name in names}
        if sum(widths.values()) in (width, self.variant.n_columns):
            return self.then("wider", wide)
        audited_names = {known: name for name, known in wide.hasher.key_names.items()}
        grown = {audited_names.get(name, name): widths[name] for name in names if widths[name] > present[name]}
        return self.then("wider", wide.changed(n_columns=widths), tables=grown)

    def _table_width(self, name: str, least: int, most: int) -> int:
        hasher = self.variant.hasher
        levels = self.resizer.design.levels
        mine = [at for at, feature in enumerate(levels.features) if hasher.block(feature) == hasher.block_named(name)]
        width = least
        while mine and width < most:
            alone = replace(self.variant, hasher=replace(hasher, n_columns=width, blocks=(), widths=()))
            if alone.design(levels.only(mine)).pooled_tally.measures()["rows_aliased"] <= FEW_ALIASED:
                break
            width *= 2
        return min(width, most)

    @cached_property
    def enough_width(self) -> int:
        width = self.variant.n_columns
        # A small loss halves as the width doubles.
        return self.least_width(width * self.resizer.loss(width) / TOLERABLE_LOSS, 2**self.resizer.ample_bits)

    def least_width(self, guess: float, most: int) -> int:
        """The narrowest table from the present one to about `most` that loses little, or nearly as little as any.

        Each width that is tried costs a pass over the rows, so the search starts at `guess` and walks from there.
        """
        present = self.variant.hasher.n_columns
        widths = [present, *(2**bits for bits in range(present.bit_length(), (most - 1).bit_length() + 1))]
        loss = self.resizer.loss

        def is_enough(at: int) -> bool:
            if at == len(widths) - 1 or loss(widths[at]) <= TOLERABLE_LOSS:
                return True
            # The next width mostly shows that more can be won, and spares a trial of the widest.
            return all(loss(widths[at]) <= loss(wider) + _LEAST_GAIN for wider in (widths[at + 1], widths[-1]))

        at = bisect_left(widths[:-1], guess)
        while not is_enough(at):
            at += 1
        while at > 0 and is_enough(at - 1):
            at -= 1
        return widths[at]


def _repaired(resizer: Resizer, findings: Sequence[Finding]) -> _Repair:
    """The design without the faults that a wider table would not mend, or only at great width."""
    repair = _with_distinct_keys(_Repair(resizer), findings)
    if repair.variant.can_only_resize:
        return repair
    kinds = {finding.kind for finding in findings if finding.remedy == "missing"}
    if kinds:
        filled = repair.then("missing", repair.variant.changed(missing="hash"))
        if "writes NaN" in kinds or filled.loss_when_ample < repair.loss_when_ample - _LEAST_GAIN:
            repair = filled
    identifiers = tuple(
        name for finding in findings if finding.remedy == "drop" for name in finding.figures["features"]
    )
    if identifiers:
        leaner = repair.then("drop", repair.variant.without(identifiers), dropped=identifiers)
        if leaner.resizer.loss(leaner.variant.n_columns) < repair.resizer.loss(repair.variant.n_columns) - _LEAST_GAIN:
            repair = leaner
    return repair


def _with_distinct_keys(repair: _Repair, findings: Sequence[Finding]) -> _Repair:
    """The smallest change that stops systematic collisions. One that leaves every column as it is does not count."""
    faults = [finding for finding in findings if finding.remedy == "keys" and finding.severity >= 1]
    if not faults or repair.variant.can_only_resize:
        return repair
    design = repair.resizer.design
    is_across = any(finding.figures.get("is_across") for finding in faults)
    for arguments in _changes_of_hash(repair.variant, is_across):
        try:
            changed = repair.variant.changed(**arguments)
        except InputError:  # Such as a table too narrow to split.
            continue
        if np.array_equal(changed.assign(design.levels).columns, design.assignment.columns):
            continue
        if changed.resized(2**MAX_BITS).design(design.levels).pooled_tally.measures()["rows_aliased"] < TOLERABLE_LOSS:
            named = {name: arguments[name] for name in ("scheme", "seed") if arguments.get(name) is not None}
            return repair.then("keys", changed, **named)
    return repair


def _changes_of_hash(variant: Variant, is_across: bool) -> Iterator[dict[str, object]]:
    """Changes to the arguments of HashEncoder, first those that the user's own tool can make."""
    hasher = variant.hasher
    if hasher.scheme.hashing_digits:
        yield {"scheme": hasher.scheme.hashing_digits}
    if is_across and hasher.scheme.tables_separate_keys:
        yield {"per_feature": True}
    with_names: dict[str, object] = dict.fromkeys(("signed", "seed", "salt", "mask"))
    with_names |= {"scheme": "sklearn", "crosses": features_as_arguments(variant.encoding).get("crosses")}
    # The options of a Vowpal Wabbit job also choose its features, which another scheme would not keep.
    can_switch = variant.options.vw_options is None and hasher.scheme_name != with_names["scheme"]
    if can_switch:
        yield with_names
    if is_across:
        yield {"per_feature": True}
    if can_switch:
        yield with_names | {"per_feature": True}
    if hasher.scheme.seed is not None:
        yield {"seed": (hasher.seed_in_force + 1) % 2**31}


def _by_hashing(repair: _Repair, standing: Standing) -> Iterator[Lead]:
    hasher = repair.variant.hasher
    present = hasher.n_columns

    def wider() -> Remedy | None:
        width = repair.enough_width
        if not repair.changes and repair.resizer.loss(present) <= TOLERABLE_LOSS < standing.gain_lost:
            # Only the user's own model loses much, so go by the rule that a small loss halves as the width doubles.
            width = 2 ** min(math.ceil(math.log2(present * standing.gain_lost / TOLERABLE_LOSS)), MAX_BITS)
        return repair.widened(width).as_remedy() if width > present else None

    def with_several_hashes() -> Remedy | None:
        width = repair.enough_width
        several = repair.then("hashes", repair.variant.changed(n_hashes=_SEVERAL_HASHES))
        if width == present or (narrower := several.least_width(guess=width / 4, most=width)) == width:
            return None
        return repair.then("hashes", several.variant.resized(narrower)).as_remedy()

    if repair.changes:
        yield Remedy(repair.changes, present), repair.as_remedy
    yield Remedy(("wider",), MAX_COLUMNS), wider
    if hasher.scheme.seed is not None and hasher.n_hashes == 1 and not repair.variant.can_only_resize:
        yield Remedy(("hashes",), present), with_several_hashes


def _one_hot_in_branches(resizer: Resizer) -> Iterator[Lead]:
    """Of the encoders that store a table, only one-hot is tried in the place of an object's several encoders."""
    if isinstance(resizer.variant, Branches) and (found := resizer.variant.one_hot()):
        code, n_levels, width = found
        no_loss = Share(0.0, 0.0, 0.0, 0.0)
        details = {"table_levels": n_levels, "code": code, "key": "one-hot"}
        remedy = Remedy.of(("one-hot",), width, no_loss, resizer.losses.is_measured, **details)
        yield remedy, lambda: remedy


def _by_table(resizer: Resizer) -> Iterator[Lead]:
    encoding = resizer.encoding
    losses = resizer.losses
    n_levels = len(resizer.design.levels)
    n_features = len(encoding.plan.names)
    width = resizer.design.assignment.n_columns
    full_width = n_levels + n_features - len(encoding.plan.numeric)

    def lead(kind: str, n_columns: int, attempt: Callable[[Remedy], Remedy | None]) -> Lead:
        sketch = Remedy((kind,), n_columns, is_measured=losses.is_measured, table_levels=n_levels)
        return sketch, partial(attempt, sketch)

    def tried(variant: TableVariant, key: str, trial: Trial | None, sketch: Remedy) -> Remedy | None:
        share = Share(0.0, 0.0, 0.0, 0.0) if trial is None else losses.of(key, trial)
        figures = {"favours_recent": "time" in variant.arguments, "is_ours": variant.name == "FrequencyAwareEncoder"}
        found = replace(sketch, code=variant.code(), figures=figures, key=key, variant=variant).with_share(share)
        return None if np.isnan(share.gain_lost) else found

    if full_width <= MAX_COLUMNS and (variant := TableVariant.one_hot(encoding, n_levels)):
        yield lead("one-hot", full_width, partial(tried, variant, "one-hot", None))
    if not resizer.variant and resizer.is_possible:
        yield lead("wider", MAX_COLUMNS, partial(_wider_table, resizer))
    if not n_features <= width < full_width:
        return
    if variant := TableVariant.frequency_aware(encoding, width, losses.outcome.get("time_column")):
        favours_recent = "time" in variant.arguments
        trial = ByFrequency(lambda levels, recent: allocate(levels, width, recent=recent), favours_recent)
        if resizer.is_possible and not resizer.variant:  # The user's own, of which only the time is new.
            trial = replace(resizer.by_frequency(width), favours_recent=favours_recent)
        yield lead("frequency", width, partial(tried, variant, f"by frequency {width}", trial))
    narrow = min(width, max(_LEAST_GROUPS, _GROUPS_PER_FEATURE * n_features))
    if losses.is_measured and (variant := TableVariant.effect_aware(encoding, narrow, resizer.covariates)):
        yield lead("effect", narrow, partial(tried, variant, f"by effect {narrow}", ByEffect(narrow)))


def _wider_table(resizer: Resizer, sketch: Remedy) -> Remedy | None:
    """The user's own FrequencyAwareEncoder, with enough columns but fewer than one-hot."""
    least = resizer.design.assignment.n_columns.bit_length()
    too_many = (sketch.table_levels - 1).bit_length()
    bits = first_bits(lambda bits: resizer.loss(2**bits) <= TOLERABLE_LOSS, least, too_many)
    variant = TableVariant.frequency_aware(resizer.encoding, resizer.table_widths(2**bits))
    if bits >= too_many or variant is None:
        return None
    key, trial = resizer.candidate(2**bits)
    found = replace(sketch, n_columns=2**bits, code=variant.code(), key=key, variant=variant)
    return found.with_share(resizer.losses.of(key, trial))
