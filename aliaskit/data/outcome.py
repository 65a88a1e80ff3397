"""Outcomes: the one rule for their family and their numeric form."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.base.checks import choice
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import listing, quoted

FAMILIES = ("gaussian", "binomial", "poisson")
_NUMERIC = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty", "integer-na")


@dataclass(frozen=True)
class Outcome:
    values: Array
    family: str
    event: str | None = None  # The label that counts as 1, when there are two.


def as_series(values: Any, argument: str, n_rows: int) -> pd.Series:
    """One value a row, matched by position."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    elif isinstance(values, pd.Categorical | pd.CategoricalIndex):
        values = pd.Series(values)
    elif not isinstance(values, pd.Series):
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
        if array.ndim != 1:
            raise InputError(f"{argument} must hold one value a row; got the shape {array.shape}.")
        values = pd.Series(array, copy=False)
    if len(values) != n_rows:
        raise InputError(f"{argument} has {len(values):,} values and the data has {n_rows:,} rows.")
    series: pd.Series = values
    return series.reset_index(drop=True)


def as_numbers(series: pd.Series, what: str) -> Array | None:
    """Floats, or None if the values are labels. There must be no gaps."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if series.dtype.kind not in "biuf" and pd.api.types.infer_dtype(series) not in _NUMERIC:
        return None
    numbers: Array = series.to_numpy(float)
    if np.isinf(numbers).any():
        raise InputError(f"{what} holds infinite values. Remove those rows, or make the values missing.")
    return numbers


def read_outcome(series: pd.Series, family: str | None = None, name: str = "y") -> Outcome:
    """Booleans, 0/1 and two text labels are binomial, and other numbers gaussian, unless `family` says."""
    what = f"The outcome {quoted(name)}"
    if family is not None:
        choice("family", family, FAMILIES)
    if gaps := int(series.isna().sum()):
        raise InputError(f"{what} is missing (NaN) in {gaps:,} of its rows. Drop those rows first.")
    values, event = as_numbers(series, what), None
    if values is None:
        codes, found = pd.factorize(series)
        labels = sorted(map(str, found))
        if len(labels) > 2:
            raise InputError(
                f"{what} has {len(labels):,} labels ({listing([quoted(label) for label in labels])}). "
                "Pass numbers, or reduce it to two labels, such as one class against the rest."
            )
        event = labels[-1]
        values = np.array([str(label) == event for label in found], float)[codes]
    low, high = float(values.min()), float(values.max())
    if low == high:
        raise InputError(
            f"{what} is constant (one class, or 1 sample): every row holds {quoted(series.iloc[0])}. "
            "There are no effects to estimate."
        )
    is_binary = (family == "binomial" or (low, high) == (0, 1)) and ((values == low) | (values == high)).all()
    family = family or ("binomial" if is_binary else "gaussian")
    if family == "binomial":
        if not is_binary:
            raise InputError(f"{what} takes more than two values, so family cannot be 'binomial'.")
        if (low, high) != (0, 1):
            values, event = (values == high).astype(float), f"{high:g}"
    if family == "poisson" and low < 0:
        raise InputError(f"{what} holds {low:g}, and family='poisson' needs counts of 0 or more.")
    return Outcome(values, family, event)
