"""Answer questions about width on the user's own data: the least that is enough, the curve, and table sizes."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np
import pandas as pd

from aliaskit.analysis.advice.resizer import Resizer, first_bits
from aliaskit.analysis.advice.variants import MAX_BITS, code_of, resized_encoder
from aliaskit.analysis.design import Design
from aliaskit.analysis.records import TOLERABLE_LOSS
from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array, Estimator
from aliaskit.base.wording import listing, percent, quoted
from aliaskit.gain_lost.shares import Share

_MEASURES = ("signal_lost", "rows_aliased", "levels_aliased")


@dataclass(frozen=True)
class Recommendation:
    """A width and what it achieves.

    Attributes
    ----------
    n_columns : int
    signal_lost, rows_aliased, levels_aliased : float
        The worst feature's, at that width.
    worst_feature : str
    code : str
        Sets `encoder` to the audited one at this width.
    gain_lost : float
        The whole design's, measured if the audit had an outcome.
    encoder : transformer
        The same as an object, unfitted.

    Examples
    --------
    >>> import aliaskit as ak
    >>> audit = ak.audit({"id": list(range(100)) * 5}, encoder=ak.HashEncoder(16, "modulo"))
    >>> audit.recommend(max_signal_lost=0).n_columns
    128
    """

    n_columns: int
    signal_lost: float
    rows_aliased: float
    levels_aliased: float
    worst_feature: str
    code: str
    gain_lost: float
    encoder: Estimator = field(repr=False, compare=False)


def default_limit(resizer: Resizer) -> float:
    """The `gain_lost` to aim for. It allows for what missing values lose, since no width wins that back."""
    variant = resizer.variant
    if variant is None or variant.hasher.writes_missing or not resizer.design.levels.is_missing().any():
        return TOLERABLE_LOSS
    ample = 2**resizer.ample_bits
    least = resizer.loss(ample)
    if not least > TOLERABLE_LOSS:
        return TOLERABLE_LOSS
    filled = replace(resizer, variant=variant.changed(missing="hash"))
    if filled.loss(ample) > least / 2:  # Missing values are not the main cause.
        return TOLERABLE_LOSS
    warnings.warn(
        f"At any width this design loses {percent(least)}, mostly because missing values are skipped. The "
        f"recommended width loses at most {100 * TOLERABLE_LOSS:.0f} points more. The audit's advice has a remedy.",
        stacklevel=4,
    )
    return min(least + TOLERABLE_LOSS, 1.0)


def recommend(resizer: Resizer, limits: Mapping[str, float]) -> Recommendation:
    design = resizer.design
    if not resizer.is_possible:
        raise InputError(
            f"recommend must try other widths, and cannot tell what {resizer.encoding.label} would do at them. "
            "Audit a HashEncoder with the matching scheme, or a FrequencyAwareEncoder."
        )
    if "signal_lost" in limits:
        require_signal_lost(design)

    @cache
    def measures(bits: int) -> dict[str, Array]:
        candidate = resizer.at(2**bits)
        return {name: candidate.by_feature(name) for name in _MEASURES}

    def worst(name: str, bits: int) -> float:
        if name == "gain_lost":
            return resizer.loss(2 ** min(bits, resizer.ample_bits))
        return float(measures(bits)[name].max())

    def missed(bits: int) -> list[str]:
        return [name for name, limit in limits.items() if not worst(name, bits) <= limit + 1e-12]

    # Doubling one shared table only ever splits columns, so bisection is exact. Blocks are tried in turn.
    if design.hasher is not None and len(design.hasher.blocks) < 2:
        most = resizer.ample_bits if set(limits) == {"gain_lost"} else MAX_BITS
        bits = first_bits(lambda bits: not missed(bits), resizer.least_bits, most)
    else:
        tried = () if missed(MAX_BITS) else range(resizer.least_bits, MAX_BITS)
        bits = next((bits for bits in tried if not missed(bits)), MAX_BITS)
    names = design.levels.names
    for name in missed(bits):
        where = "" if name == "gain_lost" else f" for {quoted(names[measures(bits)[name].argmax()])}"
        raise InputError(
            f"No width meets max_{name}={limits[name]:g}: even at 2^{bits} columns it is {percent(worst(name, bits))}"
            f"{where}, because some levels have equal keys, are skipped or are denied a column. The audit's advice "
            "has a remedy; or raise the limit."
        )
    ranked_by = measures(bits)["signal_lost" if design.assignment.is_single else "rows_aliased"]
    encoder, code = resizer.encoder(2**bits)
    found = {name: worst(name, bits) for name in (*_MEASURES, "gain_lost")}
    return Recommendation(2**bits, **found, worst_feature=names[ranked_by.argmax()], code=code, encoder=encoder)


def require_signal_lost(design: Design) -> None:
    if not design.assignment.is_single:
        raise InputError(
            "signal_lost is blank where a level has several columns, so it can have no limit. Limit gain_lost, with "
            f"{option('max_gain_lost')}."
        )


def loss_curve(resizer: Resizer) -> pd.DataFrame:
    """Against width: the design's `gain_lost`, and the worst feature's `signal_lost`, its ideal and its floor."""
    design = resizer.design
    present = design.assignment.n_columns
    at = design.worst
    size = len(design.levels).bit_length()
    bits = range(max(size - 7, 1, resizer.least_bits), min(size + 6, MAX_BITS) + 1)
    widths = sorted({present, *(2**power for power in bits)})

    def row(width: int) -> dict[str, float]:
        is_known = design.assignment.is_single and (width == present or design.hasher is not None)
        actual = design if width == present or not is_known else resizer.at(width)
        return {
            "n_columns": width,
            "signal_lost": actual.signal_lost(at) if is_known else np.nan,
            "signal_lost_expected": design.ideal(width)[0][at].measures()["signal_lost"],
            "signal_lost_floor": design.floor(design.levels.spans[at], width),
        }

    candidates = {width: resizer.candidate(width) for width in widths if resizer.is_possible}
    candidates[present] = resizer.present
    has_share = resizer.losses.outcome.get("has_gain", True)
    found = resizer.losses.of_each(list(candidates.values())) if has_share else [Share()] * len(candidates)
    gains = pd.DataFrame([share[:2] for share in found], list(candidates), ["gain_lost", "gain_lost_se"])
    return pd.DataFrame(map(row, widths)).join(gains, on="n_columns")


@dataclass(frozen=True)
class TableSizes:
    """A width for each feature's table.

    Attributes
    ----------
    n_columns : dict
        The width of each feature and cross.
    cost : float
        What the tables cost together.
    gain_lost : float
        The design's at these widths, measured if the audit had an outcome.
    code : str
        Sets `encoder` to the audited one with these tables.
    encoder : transformer
        The same as an object, unfitted.

    Examples
    --------
    >>> import aliaskit as ak
    >>> audit = ak.audit({"id": list(range(100)) * 5}, encoder=ak.HashEncoder(16, "modulo"))
    >>> audit.size_tables(budget=100).n_columns
    {'id': 100}
    """

    n_columns: dict[str, int]
    cost: float
    gain_lost: float
    code: str
    encoder: Estimator = field(repr=False, compare=False)


def size_tables(resizer: Resizer, budget: float, cost: Mapping[str, float] | float | None) -> TableSizes:
    from aliaskit.analysis.audit import table_sizes

    variant = resizer.variant
    if resizer.encoding.width_option is None or resizer.encoding.reads_text:
        raise InputError(
            f"size_tables needs a hash of categories or a FrequencyAwareEncoder, and cannot resize "
            f"{resizer.encoding.label}."
        )
    costs = _checked_costs(cost, resizer.design.levels.names)
    widths, gain_lost = table_sizes.size_tables(resizer, checks.number("budget", budget, 0, 1e30), costs)
    spent = float(sum(width * costs[name] for name, width in widths.items()))

    # A feature that had no levels in these rows still needs a table, of the least width.
    least = 1 + bool(variant and variant.hasher.scheme.writes_quotient)
    keyed = variant.hasher.key_names if variant else resizer.encoding.fitted_names
    n_columns = {keyed.get(name, name): widths.get(name, least) for name in resizer.encoding.plan.names}
    if variant is None:
        encoder = resized_encoder(resizer.encoding, n_columns)
        return TableSizes(widths, spent, gain_lost, code_of(encoder), encoder)
    sized = variant.changed(n_columns=n_columns)
    return TableSizes(widths, spent, gain_lost, sized.code(), sized.encoder())


def _checked_costs(cost: Mapping[str, float] | float | None, names: list[str]) -> dict[str, float]:
    if isinstance(cost, Mapping):
        costs = {checks.choice("feature in cost:", str(name), names): value for name, value in cost.items()}
    else:
        costs = dict.fromkeys(names, 1 if cost is None else cost)
    if absent := [quoted(name) for name in names if name not in costs]:
        raise InputError(f"cost gives nothing for {listing(absent)}. Give each feature its cost a column.")
    return {name: checks.number(f"The cost of {quoted(name)}", costs[name], 1e-9, 1e18) for name in names}
