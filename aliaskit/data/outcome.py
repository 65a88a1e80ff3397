"""Read a column that has one plain value for each row, such as an outcome or weights, as numbers or as labels.

Users pass these as lists, arrays or series of any library, and a placeholder can have turned numbers into text.
"""

from typing import Any

import numpy as np
import pandas as pd

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted

_NUMERIC = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty", "integer-na")


def as_series(values: Any, argument: str, n_rows: int) -> pd.Series:
    """An argument with one value for each row, as a series. Rows are matched by position, never by index."""
    if isinstance(values, pd.DataFrame) and values.shape[1] == 1:
        values = values.iloc[:, 0]
    elif isinstance(values, pd.Categorical | pd.CategoricalIndex):
        values = pd.Series(values)
    elif not isinstance(values, pd.Series):
        array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
        array = array[:, 0] if array.ndim == 2 and array.shape[1] == 1 else array
        if array.ndim != 1:
            raise InputError(f"{argument} must hold one value for each row; got the shape {array.shape}.")
        values = pd.Series(array, copy=False)
    if len(values) != n_rows:
        raise InputError(f"{argument} has {len(values):,} values and the data has {n_rows:,} rows.")
    return with_nan_as_missing(values).reset_index(drop=True)


def with_nan_as_missing(series: pd.Series) -> pd.Series:
    """Arrow's floats and nullable ones can hold a NaN that `isna` and `dropna` pass over."""
    if series.dtype.kind != "f" or isinstance(series.dtype, np.dtype):
        return series
    return series.mask(np.isnan(series.to_numpy(float, na_value=np.nan)))


def as_numbers(series: pd.Series, what: str) -> Array | None:
    """Floats, or None if the values are labels. No value may be missing."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object)
    if series.dtype.kind not in "biuf" and pd.api.types.infer_dtype(series) not in _NUMERIC:
        return None
    numbers: Array = series.to_numpy(float)
    if np.isinf(numbers).any():
        raise InputError(f"{what} holds infinite values. Remove those rows, or make the values missing.")
    return numbers


def number_labels(series: pd.Series, what: str) -> tuple[Array, pd.Index]:
    """Each row's position among the distinct labels, and those labels."""
    try:
        return pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise InputError(f"{what} must hold one plain value for each row; got {quoted(series.iloc[0])}.") from error


def is_number(labels: list[str]) -> Array:
    return pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").notna().to_numpy()


def marks_among_numbers(labels: list[str]) -> list[str]:
    """The few placeholders, such as "?" or "n/a", that have turned a column of numbers into text.

    A word among a few numbers is more likely a category, as in 1, 2, "more". So a word counts only among many.
    """
    marks = [label for label, is_fine in zip(labels, is_number(labels), strict=True) if not is_fine]
    has_word = any(letter.isalnum() for mark in marks for letter in mark)
    least_numbers = 11 if has_word else 2
    return marks if len(marks) <= 3 and len(labels) - len(marks) >= least_numbers else []
