"""Values that come one a row, such as an outcome or weights, as a series and as numbers."""

from typing import Any

import numpy as np
import pandas as pd

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array

_NUMERIC = ("integer", "floating", "mixed-integer-float", "boolean", "decimal", "empty", "integer-na")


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
