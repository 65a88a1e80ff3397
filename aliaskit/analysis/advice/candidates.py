"""The changes that are open to an audited design, each with the loss that it would leave."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import nan

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.advice.resizer import Resizer, first_bits
from aliaskit.analysis.advice.variants import MAX_BITS, Variant, output_arguments, snippet
from aliaskit.analysis.records import TOLERABLE_LOSS, Finding, Remedy
from aliaskit.base.checks import MAX_COLUMNS
from aliaskit.base.errors import InputError
from aliaskit.encoders.allocation import allocate

_LEAST_GAIN = 0.005  # A repair that wins back less is not worth its line of code.
_SEVERAL_HASHES = 3
# The columns at which grouping by effect is tried.
_LEAST_GROUPS = 32
_GROUPS_A_FEATURE = 8


def find_remedies(resizer: Resizer, findings: Sequence[Finding]) -> tuple[Remedy, ...]:
    found: list[Remedy] = []
    if resizer.variant:
        found += _by_hashing(_repaired(resizer, findings))
    elif resizer.is_possible:
        found += _by_wider_table(resizer)
    return (*found, *_by_table(resizer))


def wider_by_aliasing(resizer: Resizer, findings: Sequence[Finding]) -> tuple[Remedy, ...]:
    """For levels that each occur once: the width at which few would share, were they equally frequent."""
    if resizer.variant is None:
        return ()
    repair = _with_distinct_keys(_Repair(resizer), findings)

    def aliased(bits: int) -> float:
        return float(repair.resizer.at(2**bits).pooled_tally.measures()["levels_aliased"])

    present = resizer.design.assignment.n_columns
    bits = first_bits(lambda bits: aliased(bits) <= TOLERABLE_LOSS, (present - 1).bit_length(), MAX_BITS)
    if not repair.changes and resizer.design.pooled_tally.measures()["levels_aliased"] <= TOLERABLE_LOSS:
        return ()
    remedy = repair.at(2**bits, "wider" if 2**bits > present else None)
    return (
        replace(remedy, gain_lost=nan, gain_lost_se=nan, figures={**remedy.figures, "levels_aliased": aliased(bits)}),
    )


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

    def at(self, width: int, change: str | None = None) -> Remedy:
        variant = self.variant.resized(width)
        figures = dict(self.figures) | {"in_tool": variant.steps_in_tool()}
        changes = (*self.changes, change) if change else self.changes
        is_measured = self.resizer.losses.is_measured
        loss, error = self.resizer.loss_and_error(width)
        return Remedy(changes, width, loss, is_measured, 0, variant.code(), figures, error)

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
    if resizer.encoding.reads_text:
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
        width = leaner.variant.hasher.n_columns
        if leaner.resizer.loss(width) < repair.resizer.loss(repair.variant.hasher.n_columns) - _LEAST_GAIN:
            repair = leaner
    return repair


def _with_distinct_keys(repair: _Repair, findings: Sequence[Finding]) -> _Repair:
    """The smallest change under which equal or patterned keys part."""
    faults = [finding for finding in findings if finding.remedy == "keys" and finding.severity >= 1]
    if not faults or repair.resizer.encoding.reads_text:
        return repair
    is_across = any(finding.figures.get("is_across") for finding in faults)
    for way in _ways_to_part_keys(repair.variant, is_across):
        try:
            changed = repair.variant.changed(**way)
        except InputError:  # Such as a table too narrow to split.
            continue
        widest = changed.resized(2**MAX_BITS).design(repair.resizer.design.levels)
        if widest.pooled_tally.measures()["rows_aliased"] < TOLERABLE_LOSS:
            figures = {"scheme": way["scheme"]} if "scheme" in way else {}
            return repair.then("keys", changed, **figures)
    return repair


def _ways_to_part_keys(variant: Variant, is_across: bool) -> Iterator[dict[str, object]]:
    """Changes to the arguments of HashEncoder, first those that the user's own tool can make."""
    scheme = variant.hasher.scheme_name
    if scheme == "vw":
        yield {"scheme": "vw-all"}
    if is_across and scheme in ("keras", "sklearn"):
        yield {"per_feature": True}
    with_names: dict[str, object] = dict.fromkeys(("signed", "seed", "salt", "mask", "vw_options"))
    with_names["scheme"] = "sklearn"
    with_names["crosses"] = _features_as_arguments(variant.encoding).get("crosses")
    yield with_names
    if is_across:
        yield {"per_feature": True}
    yield with_names | {"per_feature": True}


def _by_hashing(repair: _Repair) -> Iterator[Remedy]:
    hasher = repair.variant.hasher
    # A small loss halves as the width doubles.
    guess = hasher.n_columns * repair.resizer.loss(hasher.n_columns) / TOLERABLE_LOSS
    width = repair.least_width(guess, most=2**repair.resizer.ample_bits)
    if width > hasher.n_columns:
        yield repair.at(width, "wider")
    if repair.changes:
        yield repair.at(hasher.n_columns)
    can_add_hashes = hasher.scheme.seed is not None and hasher.n_hashes == 1 and not repair.resizer.encoding.reads_text
    if can_add_hashes and width > hasher.n_columns:
        several = repair.then("hashes", repair.variant.changed(n_hashes=_SEVERAL_HASHES))
        if (narrower := several.least_width(guess=width / 4, most=width)) < width:
            yield several.at(narrower)


def _by_table(resizer: Resizer) -> Iterator[Remedy]:
    """Our allocating encoders take categories and lists of them, but no text, quantities or self-crosses."""
    encoding = resizer.encoding
    plan = encoding.plan
    has_self_crosses = any(len(set(parents)) < len(parents) for parents in plan.crosses)
    if encoding.reads_text or plan.numeric or plan.hidden or has_self_crosses:
        return
    losses = resizer.losses
    levels = resizer.design.levels
    width = resizer.design.assignment.n_columns
    kept = _features_as_arguments(encoding) | output_arguments(encoding)

    def remedy(kind: str, name: str, n_columns: int, loss: float = nan, error: float = nan) -> Remedy:
        code = snippet(name, {"n_columns": n_columns, **kept})
        return Remedy((kind,), n_columns, loss, losses.is_measured, len(levels), code, gain_lost_se=error)

    full_width = len(levels) + len(plan.names)
    if full_width <= MAX_COLUMNS:
        yield remedy("one-hot", "FrequencyAwareEncoder", full_width, 0.0)
    if not len(plan.names) <= width < full_width:
        return
    loss, error = losses.of(f"by frequency {width}", lambda: allocate(levels, width).assign(levels))
    yield remedy("frequency", "FrequencyAwareEncoder", width, loss, error)
    narrow = min(width, max(_LEAST_GROUPS, _GROUPS_A_FEATURE * len(plan.names)))
    grouped = losses.meter.effect_aware(narrow) if losses.is_measured and losses.meter else None
    yield remedy("effect", "EffectAwareEncoder", narrow, *grouped or ())


def _features_as_arguments(encoding: Encoding) -> dict[str, object]:
    """`crosses`, `split` and `shared`. An encoder that was fitted on an array knows its features by their positions."""
    plan = encoding.plan
    is_by_position = bool(encoding.hasher.key_names if encoding.hasher else encoding.fitted_names)

    def known_as(name: str) -> str | int:
        return plan.inputs.index(name) if is_by_position else name

    options = encoding.options or encoding.encoder
    given = getattr(options, "crosses", None)
    is_every_cross = isinstance(given, int) and not getattr(options, "drop", None)
    arguments = {
        "crosses": given if is_every_cross else [tuple(map(known_as, parents)) for parents in plan.crosses],
        "split": {known_as(name): mark for name, mark in plan.split.items()},
        "shared": [tuple(map(known_as, group)) for group in plan.shared],
    }
    return {name: value for name, value in arguments.items() if value}


def _by_wider_table(resizer: Resizer) -> Iterator[Remedy]:
    """The user's own FrequencyAwareEncoder, with enough columns but fewer than one-hot."""
    n_levels = len(resizer.design.levels)
    least = resizer.design.assignment.n_columns.bit_length()
    too_many = (n_levels - 1).bit_length()
    bits = first_bits(lambda bits: resizer.loss(2**bits) <= TOLERABLE_LOSS, least, too_many)
    if bits < too_many:
        _, code = resizer.encoder(2**bits)
        width = resizer.at(2**bits).assignment.n_columns
        loss, error = resizer.loss_and_error(2**bits)
        yield Remedy(("wider",), width, loss, resizer.losses.is_measured, n_levels, code, gain_lost_se=error)
