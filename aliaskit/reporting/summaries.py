"""The short tables that sum up each result, in a page and in the terminal alike."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from aliaskit.analysis.result import Result
from aliaskit.reporting.tables import Grid, grid

if TYPE_CHECKING:
    from aliaskit import AliasStructure, Audit, Comparison, Curves, Effects
    from aliaskit.data.levels import Levels


def count_unit(levels: "Levels") -> str:
    """What a level's count counts. A list can hold several levels in one row."""
    return "occurrence" if levels.has_lists else "row"


def share_unit(levels: "Levels") -> str:
    """What a share of a column or of a feature is a share of."""
    return f"{count_unit(levels)}s" if levels.squares is None else "weight"


def unit_headers(levels: "Levels") -> dict[str, str]:
    counts = f"{count_unit(levels).capitalize()}s"
    shares = share_unit(levels).capitalize()
    return {"count": counts, "rows_aliased": f"{shares} aliased", "unseen_rows": f"{counts} unseen"}


def _audit(audit: "Audit") -> Grid:
    order = ["gain_lost", "signal_lost", "rows_aliased"]
    features = audit.features.sort_values(order, ascending=False, kind="stable")
    columns = ["feature", "gain_lost", "rows_aliased", "levels_aliased", "n_levels"]
    if features["gain_lost"].isna().all():  # Beside a measured loss, the signal lost would read as a rival figure.
        columns = ["feature", "signal_lost", *columns[2:], "signal_lost_expected", "signal_lost_floor"]
    return grid(features, columns, 50, headers=unit_headers(audit.design.levels))


def unseen_grid(audit: "Audit") -> Grid:
    """What new rows showed beside what was expected, or else the expectation alone."""
    features = audit.features.sort_values("unseen_rows", ascending=False, kind="stable")
    measured = ["unseen_rows_expected", "unseen_levels"] if audit.has_new_rows else []
    columns = ["feature", "unseen_rows", *measured, "unseen_rows_inherit", "unseen_rows_empty"]
    return grid(features, columns, 50, headers=unit_headers(audit.design.levels))


def _curves(curves: "Curves") -> Grid:
    """A row for each width: binary beside signed, then the same in theory, then the other numbers of hashes."""
    table = curves.table.set_index(["n_hashes", "signed", "n_columns"]).sort_index()
    binary, signed = (table.loc[curves.n_hashes[0], is_signed] for is_signed in (False, True))
    columns = {
        "Binary": binary["levels_identical"],
        "Signed": signed["levels_identical"],
        "Binary in theory": binary["levels_identical_expected"],
        "Signed in theory": signed["levels_identical_expected"],
    }
    for n_hashes in sorted(set(curves.n_hashes) - {1}):
        columns[f"Aliased with {n_hashes} hashes"] = table.loc[n_hashes, True]["levels_aliased"]
    if curves.zipf:  # Skewed counts change none of the figures above.
        columns["Signal lost"] = signed["signal_lost"]
    found = grid(pd.DataFrame(columns), ["n_columns", *columns], 100)
    return replace(found, title="Levels that collide, which means that another level has the same code:")


def _structure(structure: "AliasStructure") -> Grid:
    terms = structure.terms.query("df > 0")
    if len(terms) > 40:  # Those that lose something must not be the ones left out.
        terms = terms.iloc[(terms["df"] == terms["df_estimable"]).argsort(kind="stable")]
    partners = ["aliased_with"] if terms["aliased_with"].map(len).any() else []
    return grid(terms, ["term", "df", "df_estimable", *partners, "gvif", "se_inflation"], 40)


def _comparison(comparison: "Comparison") -> Grid:
    columns = ["encoder", "retained", "retained_se", "n_columns", "columns_used", "test_score"]
    if comparison.table["retained"].isna().all():
        columns.append("test_score_se")
    return grid(comparison.table, [*columns, "auc", "log_loss", "rmse"], 100)


def _effects(effects: "Effects") -> Grid:
    """Coefficients if every covariate has just one, and otherwise each covariate as a whole."""
    shifts = effects.shifts
    if shifts.empty:
        return biased_levels(effects, 10)
    if (shifts["n_terms"] == 1).all():
        return coefficient_grid(effects)
    shifts["beyond_noise"] = beyond_noise(shifts)
    return grid(shifts, ["covariate", "move", "beyond_noise", "reference_size", "q_value"], 50)


def beyond_noise(shifts: pd.DataFrame) -> "pd.Series[str]":
    return shifts["moved"].map({True: "yes", False: "no"}).where(shifts["p_value"].notna(), "not tested")


def coefficient_grid(effects: "Effects") -> Grid:
    """What moved comes first. A spline's coefficients mean nothing alone, so they are left out."""
    shifts = effects.shifts
    terms = effects.covariates.query("kind != 'spline'")
    terms = terms.iloc[np.argsort(shifts.index.get_indexer(terms["belongs_to"]), kind="stable")]
    if (shifts["n_terms"] == 1).all():
        terms["beyond_noise"] = terms["belongs_to"].map(beyond_noise(shifts))
    columns = ["covariate", "reference", "encoded", "beyond_noise", "shift", "shift_se", "reference_se", "p_value"]
    return grid(terms, columns, 40)


def biased_levels(effects: "Effects", most: int) -> Grid:
    levels = effects.levels.query("biased")
    harm = (levels["bias"] ** 2 * levels["count"]).sort_values(ascending=False, kind="stable")
    worst = levels.loc[harm.index[:most]]
    is_opposite = worst["reference"] * worst["encoded"] < 0
    worst = worst.assign(flip=np.select([worst["sign_flipped"], is_opposite], ["yes, confirmed", "yes"], "no"))
    columns = ["feature", "level", "reference", "encoded", "bias", "flip", "reference_se", "count", "column"]
    return grid(worst, columns, most, len(levels), unit_headers(effects.design.levels))


_MAIN: dict[str, Callable[[Any], Grid]] = {
    "audit": _audit,
    "comparison": _comparison,
    "curves": _curves,
    "effects": _effects,
    "structure": _structure,
}


def main_grid(result: Result) -> Grid:
    return _MAIN[result.kind](result)
