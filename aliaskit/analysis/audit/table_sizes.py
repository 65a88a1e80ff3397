"""Dividing a budget between the tables of several features."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from aliaskit.analysis.design import Design
from aliaskit.measures.forecast import forecast_gain_lost

if TYPE_CHECKING:
    from aliaskit.analysis.audit.meter import Meter


def size_tables(
    design: Design, budget: float, cost: Mapping[str, float] | None = None, meter: "Meter | None" = None
) -> tuple[dict[str, int], float]:
    assert design.hasher is not None
    names = design.levels.names
    widths = [max(int(budget / len(names) / (cost or {}).get(name, 1)), 1) for name in names]
    hasher = replace(design.hasher, n_columns=sum(widths), blocks=tuple(names), widths=tuple(widths))
    assignment = hasher.assign(design.levels)
    lost = meter.losses([assignment])[0].gain_lost if meter else forecast_gain_lost(design.levels, assignment)
    return dict(zip(names, widths, strict=True)), lost
