"""Turning a result's tables into text that a page and a terminal can both show.

`grid` picks columns from a data frame, and gives each a heading in plain words and a format that suits its figures.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.result import flat
from aliaskit.base.wording import level_text, listing, quoted

Format = Callable[[Any], str]


def _share(value: float) -> str:
    if 0 < value < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= value < 1 else f"{value:z.1%}"


def _chance(value: float) -> str:
    return "<0.001" if value < 0.001 else f"{value:.3f}"


def _estimates(values: pd.Series) -> Format:
    """Decimals that suit a column's typical figure, so that it lines up. A smaller figure keeps its own digits."""
    sizes = values.abs()[(values != 0) & np.isfinite(values)]
    typical = sizes.quantile(0.75) if len(sizes) else 1.0
    places = max(1 - math.floor(math.log10(typical)), 3 if typical < 100 else 0)

    def text(value: float) -> str:
        if places > 7 or abs(value) >= 1e9:
            return f"{value:z.3g}"
        return f"{value:#.2g}".rstrip(".") if 0 < abs(value) < 10 ** (1 - places) else f"{value:z,.{places}f}"

    return text


def _inflation(value: float) -> str:
    if math.isinf(value):
        return "infinite"
    return f"{value:,.2f}" if value < 1e6 else f"{value:.2g}"


def _level(level: object) -> str:
    """Quotes show where a level ends, if it is empty or has a space at an end."""
    is_padded = isinstance(level, str) and (not level or level != level.strip())
    return quoted(level) if is_padded else level_text(level)


_whole: Format = "{:,.0f}".format
_TEXT: Format = level_text

# The header and format of each column. None marks an estimate, whose format follows its size.
_COLUMNS: dict[str, tuple[str, Format | None]] = {
    "feature": ("Feature", _TEXT),
    "level": ("Level", _level),
    "covariate": ("Covariate", _TEXT),
    "encoder": ("Encoder", _TEXT),
    "members": ("Its levels", str),
    "pattern": ("Pattern", _TEXT),
    "column": ("Column", lambda column: str(column) if column >= 0 else "none"),
    "count": ("Rows", _whole),
    "n_levels": ("Levels", _whole),
    "n_columns": ("Columns", _whole),
    "columns_used": ("Columns used", _whole),
    "levels_aliased": ("Levels aliased", _share),
    "rows_aliased": ("Rows aliased", _share),
    "signal_lost": ("Signal lost", _share),
    "signal_lost_expected": ("Signal lost, ideal hash", _share),
    "signal_lost_floor": ("Signal lost, best possible", _share),
    "gain_lost": ("Gain lost", _share),
    "part_of_mixing": ("Share of the signal lost", _share),
    "p_zero_cv": ("Chance of all zeros, training fold", _share),
    "p_zero_bootstrap": ("Chance of all zeros, bootstrap", _share),
    "unseen_rows": ("Rows unseen", _share),
    "unseen_rows_expected": ("Expected by chance", _share),
    "unseen_levels": ("Unseen levels", _whole),
    "unseen_rows_inherit": ("In another level's column", _share),
    "unseen_rows_empty": ("In an empty column", _share),
    "encoded": ("Encoded", None),
    "reference": ("One-hot", None),
    "reference_se": ("SE of one-hot", None),
    "shift": ("Shift", None),
    "shift_se": ("SE of shift", None),
    "bias": ("Bias", None),
    "flip": ("Sign flips", str),
    "beyond_noise": ("Beyond noise", str),
    "move": ("Typical move", None),
    "reference_size": ("Typical effect, one-hot", None),
    "coefficient": ("Coefficient", None),
    "p_value": ("p", _chance),
    "q_value": ("q", _chance),
    "test_score": ("Held-out score", "{:z.4f}".format),
    "test_score_se": ("SE of score", None),
    "auc": ("AUC", "{:.4f}".format),
    "log_loss": ("Log loss", "{:.4f}".format),
    "rmse": ("RMSE", None),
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
    """A formatted table. `names` are the frame's own names for the columns, and `headers` are those shown."""

    names: list[str]
    headers: list[str]
    is_numeric: list[bool]
    rows: list[list[Cell]]
    n_omitted: int = 0
    title: str = ""

    @property
    def key(self) -> int:
        """The column that names each row. It stays in view when a phone scrolls the table sideways."""
        return self.names.index("level") if "level" in self.names else 0

    def numbers(self, name: str) -> list[float | None]:
        return [row[self.names.index(name)].number for row in self.rows] if name in self.names else []


def grid(
    frame: pd.DataFrame,
    columns: Sequence[str],
    most: int = 15,
    total: int | None = None,
    headers: Mapping[str, str] | None = None,
) -> Grid:
    """The first `most` rows, of `total` if the frame is already cut. `headers` replace the usual ones.

    A column that is not in `_COLUMNS` holds shares, and its name is its header.

    A figure that is absent shows as a dash, and a column with no figures is left out. A phone shows only the first
    three columns or so without scrolling, so put the key figure second.
    """
    shown = flat(frame[:most])
    names = [name for name in columns if name in shown and (name == "level" or shown[name].notna().any())]
    is_numeric = [shown[name].dtype.kind in "iuf" for name in names]
    styles = {name: _COLUMNS.get(name, (name, _share)) for name in names}
    formats = {name: styles[name][1] or _estimates(shown[name]) for name in names}

    def cell(name: str, value: Any, numeric: bool) -> Cell:
        if numeric and pd.isna(value):
            return Cell("–")
        return Cell(formats[name](value), float(f"{min(value, 1e300):.12g}") if numeric else None)

    rows = [[*map(cell, names, row, is_numeric)] for row in shown[names].itertuples(index=False)]
    labels = [(headers or {}).get(name, styles[name][0]) for name in names]
    return Grid(names, labels, is_numeric, rows, (total or len(frame)) - len(rows))
