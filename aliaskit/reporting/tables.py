"""Tables as labelled, formatted cells, which pages and the terminal both draw."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from aliaskit.analysis.result import flat
from aliaskit.base.wording import level_text, listing

Format = Callable[[Any], str]


def _share(value: float) -> str:
    return "<0.1%" if 0 < value < 0.0005 else f"{value:z.1%}"


def _chance(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _estimates(values: pd.Series) -> Format:
    """One number of decimals for a whole column, enough to show its typical figure."""
    sizes = values.abs()[values.abs() > 1e-9 * values.abs().max()]
    typical = sizes.quantile(0.75) if len(sizes) else 1.0
    places = max(1 - math.floor(math.log10(typical)), 3 if typical < 100 else 0)
    return ("{:.3g}" if places > 7 or typical >= 1e9 else f"{{:z,.{places}f}}").format


def _inflation(value: float) -> str:
    if math.isinf(value):
        return "infinite"
    return f"{value:,.2f}" if value < 1e6 else f"{value:.2g}"


def _sign(value: int) -> str:
    return {1: "+", -1: "−", 0: "none"}[value]


_whole: Format = "{:,.0f}".format
_TEXT: Format = level_text

# The header and format of each column. None marks an estimate, whose format follows its size.
_COLUMNS: dict[str, tuple[str, Format | None]] = {
    "feature": ("Feature", _TEXT),
    "level": ("Level", _TEXT),
    "covariate": ("Covariate", _TEXT),
    "encoder": ("Encoder", _TEXT),
    "members": ("Its levels", str),
    "pattern": ("Pattern", _TEXT),
    "column": ("Column", str),
    "sign": ("Sign", _sign),
    "count": ("Rows", _whole),
    "n_levels": ("Levels", _whole),
    "n_columns": ("Columns", _whole),
    "columns_used": ("Columns used", _whole),
    "levels_aliased": ("Levels aliased", _share),
    "levels_aliased_expected": ("Aliased, ideal hash", _share),
    "levels_identical": ("Identical if signed", _share),
    "levels_identical_expected": ("Identical, ideal hash", _share),
    "rows_aliased": ("Rows aliased", _share),
    "signal_lost": ("Signal lost", _share),
    "signal_lost_expected": ("Lost, ideal hash", _share),
    "signal_lost_floor": ("Lost, floor", _share),
    "part_of_loss": ("Part of all loss", _share),
    "p_zero_cv": ("All zero in a training fold", _share),
    "p_zero_bootstrap": ("All zero in a bootstrap", _share),
    "unseen_rows": ("Rows with a new level", _share),
    "unseen_rows_inherit": ("Inherit a coefficient", _share),
    "unseen_rows_empty": ("Land in an empty column", _share),
    "encoded": ("Encoded", None),
    "reference": ("One-hot", None),
    "reference_se": ("SE of one-hot", None),
    "shift": ("Shift", None),
    "shift_se": ("SE of shift", None),
    "bias": ("Bias", None),
    "bias_se": ("SE of bias", None),
    "sign_flipped": ("Sign flips", lambda value: "yes" if value else "no"),
    "coefficient": ("Coefficient", None),
    "se": ("SE", None),
    "p_value": ("p", _chance),
    "q_value": ("q", _chance),
    "test_score": ("Held-out score", "{:z.3f}".format),
    "test_score_se": ("SE", "{:z.3f}".format),
    "retained": ("Gain kept", _share),
    "retained_se": ("SE of gain kept", _share),
    "term": ("Term", _TEXT),
    "df": ("Degrees of freedom", _whole),
    "df_estimable": ("Estimable", _whole),
    "aliased_with": ("Aliased with", lambda terms: listing([level_text(term, 30) for term in terms], 3)),
    "gvif": ("Variance inflation", _inflation),
    "se_inflation": ("SE inflation", _inflation),
    "cell": ("Empty cell", lambda cell: level_text(cell, 120)),
    "fitted": ("Coefficient", _TEXT),
    "omitted": ("Omitted column", _TEXT),
    "weight": ("Weight", "{:z.3g}".format),
}


@dataclass(frozen=True)
class Cell:
    text: str
    number: float | None = None  # What the cell sorts by, if not its text.


@dataclass(frozen=True)
class Grid:
    headers: list[str]
    is_numeric: list[bool]
    rows: list[list[Cell]]
    n_omitted: int


def grid(frame: pd.DataFrame, columns: Sequence[str], most: int = 15, total: int | None = None) -> Grid:
    """The first `most` rows, of `total` if the frame is already cut. A figure that is absent shows as a dash."""
    shown = flat(frame[:most])
    names = [name for name in columns if name in shown]
    is_numeric = [shown[name].dtype.kind in "iuf" for name in names]
    formats = {name: _COLUMNS[name][1] or _estimates(shown[name]) for name in names}

    def cell(name: str, value: Any, numeric: bool) -> Cell:
        if numeric and pd.isna(value):
            return Cell("–")
        return Cell(formats[name](value), float(f"{min(value, 1e300):.12g}") if numeric else None)

    rows = [[*map(cell, names, row, is_numeric)] for row in shown[names].itertuples(index=False)]
    return Grid([_COLUMNS[name][0] for name in names], is_numeric, rows, (total or len(frame)) - len(rows))


def main_grid(result: Any) -> Grid:
    """The one short table that sums up a result."""
    if result.kind == "curves":
        columns = ["levels_aliased", "levels_aliased_expected", "levels_identical", "levels_identical_expected"]
        return grid(result.table.query("signed"), ["n_columns", "columns_used", *columns, "signal_lost"], 100)
    if result.kind == "structure":
        terms = result.terms.query("df > 0")
        if len(terms) > 40:  # Those that lose something must not be the ones left out.
            terms = terms.iloc[(terms["df"] == terms["df_estimable"]).argsort(kind="stable")]
        columns = ["term", "df", "df_estimable", "aliased_with", "gvif", "se_inflation"]
        return grid(terms.dropna(axis="columns", how="all"), columns, 40)
    if result.kind == "audit":
        features = result.features.sort_values("signal_lost", ascending=False, kind="stable")
        losses = ["signal_lost", "signal_lost_expected", "signal_lost_floor"]
        return grid(features, ["feature", "n_levels", "levels_aliased", "rows_aliased", *losses], 50)
    if result.kind == "comparison":
        scores = ["test_score", "test_score_se", "retained", "retained_se"]
        return grid(result.table, ["encoder", "n_columns", "columns_used", *scores], 100)
    if len(result.covariates):
        return grid(result.covariates, ["covariate", "reference", "encoded", "shift", "shift_se", "p_value"], 50)
    return biased_levels(result, 10)


def biased_levels(effects: Any, most: int) -> Grid:
    levels = effects.levels.query("biased")
    harm = (levels["bias"] ** 2 * levels["count"]).sort_values(ascending=False, kind="stable")
    columns = ["feature", "level", "count", "column", "reference", "reference_se", "encoded", "bias", "sign_flipped"]
    return grid(levels.loc[harm.index[:most]], columns, most, len(levels))
