"""Give one interface, `Table`, to everything that users pass as data.

That is a pandas frame, an array, a list, a dict of columns, or a frame of any library that narwhals reads. A lazy or
distributed frame stays in its engine, and is collected only when a caller asks for its rows.
"""

import sys
from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.extensions import ExtensionArray

from aliaskit.base.checks import as_list, choice
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Column, Frame
from aliaskit.base.wording import listing, quoted
from aliaskit.data import distinct
from aliaskit.data.outcome import with_nan_as_missing
from aliaskit.data.spelling import dates_in_range
from aliaskit.io.engines import by_position


class Table:
    """Named columns over a pandas frame, an array, a list, or any frame that narwhals reads.

    `rename` names the columns of data that has no names of its own.
    """

    def __init__(self, data: Any, argument: str = "data", rename: object = None) -> None:
        self.data = data
        self.argument = argument
        self.engine: Any = None
        self._local: Any = None
        self._labels: list[Any]
        data = data if isinstance(data, pd.DataFrame) else _framed(data, argument)
        if isinstance(data, pd.DataFrame):
            self._local = data
            self._labels = data.columns.tolist()
        elif (engine := _engine_frame(data)) is not None:
            self.engine = engine
            self._labels = engine.collect_schema().names()
        else:
            self._local = _matrix(data, argument)
            self._labels = list(range(self._local.shape[1]))
        self.is_named = bool(self._labels) and all(isinstance(label, str) for label in self._labels)
        self.names: list[str] = self._labels if self.is_named else self._default_names(rename)

    def _default_names(self, rename: object) -> list[str]:
        is_array = isinstance(self._local, np.ndarray)
        names = [f"x{at}" if is_array or label is None else str(label) for at, label in enumerate(self._labels)]
        wanted = as_list(rename)
        is_new = all(isinstance(name, str) and name not in names for name in wanted)
        return wanted if is_new and len(wanted) == len(names) else names

    @property
    def is_lazy(self) -> bool:
        return self.engine is not None and hasattr(self.engine, "collect")

    @property
    def n_rows(self) -> int:
        return len(self._local if self.engine is None else self.engine)

    def find(self, wanted: object, role: str = "feature") -> list[str]:
        """The names of the wanted columns, each of which must be there exactly once."""
        found = []
        for label in as_list(wanted):
            is_label = not isinstance(label, str) and label in self._labels
            name = self.names[self._labels.index(label)] if is_label else choice(role, label, self.names)
            if self.names.count(name) > 1:
                raise InputError(f"{self.argument} has two columns named {quoted(name)}. Rename one.")
            if name in found:
                raise InputError(f"The {role} {quoted(name)} is listed twice. List it once.")
            found.append(name)
        return found

    def features(self, wanted: object, other_roles: Mapping[str, Sequence[str]] | None = None) -> list[str]:
        """The wanted features, or by default every column that has no other role."""
        taken = {name: role for role, names in (other_roles or {}).items() for name in names}
        names = self.find([name for name in self.names if name not in taken] if wanted is None else wanted)
        if not names:
            raise InputError("features is empty. Name at least one column of categories.")
        for name in set(names) & set(taken):
            raise InputError(f"{quoted(name)} is both a feature and {taken[name]}. Remove it from features.")
        return names

    def column(self, name: str) -> Any:
        """One column, as a pandas Series, a NumPy array or an Arrow array."""
        if self.engine is not None:
            return out_of_engine(self.engine.get_column(name))
        at = self.names.index(name)
        return self._local[:, at] if isinstance(self._local, np.ndarray) else self._local[self._labels[at]]

    def series(self, name: str) -> pd.Series:
        """One column as a pandas Series, indexed from 0. Integers stay exact, and NaN is missing."""
        column = self.column(name)
        series = _from_arrow(name, column) if isinstance(column, pa.Array | pa.ChunkedArray) else pd.Series(column)
        return with_nan_as_missing(series).reset_index(drop=True).rename(name)

    def select(self, names: Sequence[str]) -> Frame:
        """The engine's frame of these columns, named c0, c1 and so on. Never hand an engine a user's name."""
        return by_position(self.engine, [self.names.index(name) for name in names])

    def is_all_missing(self, name: str) -> bool:
        """A lazy frame's engine answers this, and hands over no rows."""
        if not self.is_lazy:
            return bool(self.series(name).isna().all())
        import narwhals as nw

        present = self.select([name]).drop_nulls()
        if present.collect_schema()["c0"].is_float():
            present = present.filter(~nw.col("c0").is_nan())
        return not present.select(nw.len()).collect().item()

    def to_pandas(self, names: Sequence[str]) -> pd.DataFrame:
        return pd.DataFrame({name: self.series(name) for name in names})

    def with_rows(self, names: Sequence[str], purpose: str) -> "Table":
        """This table with its rows in memory. A distributed frame is refused, never collected."""
        table = self
        if self.is_lazy:
            implementation = self.engine.implementation
            if not (implementation.is_polars() or implementation.is_duckdb()):
                raise InputError(
                    f"{purpose} needs rows in memory, and {self.argument} is a distributed frame. Sample or "
                    f"collect {listing([quoted(name) for name in names])} yourself (.toPandas() in Spark, "
                    ".compute() in Dask) and pass that."
                )
            names = list(dict.fromkeys(names))
            rows = self.select(names).collect()
            table = Table(rows.rename(dict(zip(rows.columns, names, strict=True))), self.argument)
        require_rows(table.n_rows, self.argument)
        return table


def out_of_engine(column: Any) -> Any:
    """A narwhals series as an Arrow array, unless it wraps pandas or has a type that Arrow lacks."""
    if isinstance(column.to_native(), pd.Series | pa.ChunkedArray):
        return column.to_native()
    if str(column.dtype) in ("Int128", "UInt128", "Object") and column.implementation.is_polars():
        return np.fromiter(column.to_list(), object, len(column))
    return column.to_arrow()


def _from_arrow(name: str, column: pa.Array | pa.ChunkedArray) -> pd.Series:
    """pandas would turn integers into floats if one is missing, inside lists too."""
    if pa.types.is_nested(column.type) or isinstance(column.type, pa.UuidType):
        return _as_series(column)
    if pa.types.is_dictionary(column.type):
        column = distinct.plain(column)
        if column.dictionary.null_count or len(column.dictionary.unique()) < len(column.dictionary):
            column = column.dictionary_decode()  # pandas' categories must be present and distinct.
    with dates_in_range(name, column.type):
        series: pd.Series = column.to_pandas(integer_object_nulls=True)
    return series


def require_rows(n_rows: int, argument: str) -> None:
    if n_rows == 0:
        raise InputError(f"{argument} has no rows (0 samples). Pass at least one row.")


def _framed(data: Any, argument: str) -> Any:
    """Series, dicts of columns and lists of records as a frame, and anything else as it is."""
    if "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data):
        raise InputError(f"{argument} is a sparse matrix. Pass the categories themselves, before encoding.")
    if isinstance(data, Mapping) and data and all(value is None or np.isscalar(value) for value in data.values()):
        data = [data]  # One record.
    if isinstance(data, Mapping):
        columns = {name: _as_series(values).reset_index(drop=True) for name, values in data.items()}
        if len(set(map(len, columns.values()))) > 1:
            raise InputError(f"The columns of {argument} differ in length. Give each a value for every row.")
        return pd.DataFrame(columns)
    if isinstance(data, list | tuple) and data and isinstance(data[0], Mapping):
        return pd.DataFrame(data, dtype=object)
    if isinstance(data, pa.RecordBatch):
        return pa.table(data)
    if isinstance(data, np.ma.MaskedArray):
        return _unmasked(data)
    series = _as_series(data) if isinstance(data, pa.Array | pa.ChunkedArray | ExtensionArray | pd.Index) else data
    return series.to_frame(series.name) if isinstance(series, pd.Series) else data


def _as_series(values: Column) -> pd.Series:
    """pandas would turn integers into floats if one is missing, which can change how they are hashed."""
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return pd.Series(pd.arrays.ArrowExtensionArray(values))
    if isinstance(values, np.ma.MaskedArray):
        values = _unmasked(values)
    elif isinstance(values, pd.Index):
        values = values.array
    elif type(values) is getattr(sys.modules.get("polars"), "Series", None):
        return Table(values).series(values.name or "x0")
    is_untyped = not hasattr(values, "dtype") or values.dtype == object
    return pd.Series(values, dtype=object if is_untyped else None)


def _unmasked(values: "np.ma.MaskedArray[Any, Any]") -> Array:
    cells = np.fromiter(values.data.flat, object, values.size).reshape(values.shape)
    cells[np.ma.getmaskarray(values)] = None
    return cells


def _engine_frame(data: Any) -> Any:
    if isinstance(data, np.ndarray | list | tuple):
        return None
    import narwhals as nw

    frame = nw.from_native(data, pass_through=True, allow_series=True)
    if isinstance(frame, nw.Series):
        return frame.alias(frame.name or "x0").to_frame()
    return frame if isinstance(frame, nw.DataFrame | nw.LazyFrame) else None


def _matrix(data: Any, argument: str) -> Any:
    if isinstance(data, str | PathLike):
        raise InputError(
            f"{argument} is the single text {quoted(str(data))}. Pass a data frame or a list; for a file, "
            "pass a DuckDB relation or use the aliaskit command."
        )
    matrix = np.asarray(data, dtype=object if isinstance(data, list | tuple) else None)
    if matrix.ndim not in (1, 2):
        raise InputError(f"{argument} must be a data frame, an array or a list; got {type(data).__name__}.")
    return matrix[:, None] if matrix.ndim == 1 else matrix
