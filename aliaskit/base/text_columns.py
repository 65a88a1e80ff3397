"""Columns of text for the results' tables, in which a missing value is NaN under every supported version of pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.types import Array

# pandas 3 calls this type "str". Before that, "str" turns a missing value into the text "None".
TEXT_DTYPE: Any = (
    pd.api.types.pandas_dtype("string[pyarrow_numpy]")
    if pd.__version__.startswith("2.2")
    else pd.StringDtype("pyarrow", na_value=np.nan)
)


def text_column(values: "pa.Array | Array | Sequence[str | None]") -> Any:
    return pd.array(values, dtype=TEXT_DTYPE)
