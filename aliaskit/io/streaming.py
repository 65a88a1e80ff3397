"""Read a table one chunk of rows at a time, from any engine, so that memory need not hold all of it.

`chunks` yields the pieces. `Recorder` turns an outcome or a covariate into numbers as its chunks arrive.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks
from aliaskit.base.types import Array, Frame
from aliaskit.base.wording import quoted
from aliaskit.data.levels import Feature
from aliaskit.data.outcome import as_numbers, number_labels
from aliaskit.io.frames import Table

if TYPE_CHECKING:
    from aliaskit.data.key_index import KeyIndex

_BATCH_ROWS = 2**16  # An engine holds several batches of its own at a time, so they are kept small.


def chunks(table: Table, names: Sequence[str], n_rows: int, as_fingerprints: Collection[str] = ()) -> Iterator[Table]:
    """Tables in memory with the columns `names` and about `n_rows` rows each, in the table's own order.

    The columns `as_fingerprints` come as DuckDB's hashes of their text, to be looked up in `fingerprints`.
    """
    names = list(dict.fromkeys(names))
    if not table.is_lazy:
        yield from _slices(table, names, n_rows)
        return
    frame = table.select(names)
    native = frame.to_native()
    if as_fingerprints:
        columns = (f"hash(c{at})" if name in as_fingerprints else f"c{at}" for at, name in enumerate(names))
        native = native.project(", ".join(columns))
    if frame.implementation.is_polars():
        for part in native.collect_batches(chunk_size=n_rows):
            if len(part):
                yield Table(part.rename(dict(zip(part.columns, names, strict=True))))
    elif hasattr(native, "to_delayed"):
        for partition in native.to_delayed():
            yield from _slices(Table(partition.compute().set_axis(names, axis=1)), names, n_rows)
    else:
        for part in _gathered(_arrow_batches(frame, native, min(n_rows, _BATCH_ROWS)), n_rows):
            yield Table(part.rename_columns(names))


def fingerprints(table: Table, features: Sequence[Feature]) -> dict[str, "KeyIndex"]:
    """DuckDB's own 64-bit hash of each level, for the text features of a relation in which those hashes all differ.

    DuckDB hands over hashes several times as fast as text, and they are quicker to look up.
    """
    if not (table.is_lazy and table.engine.implementation.is_duckdb()):
        return {}
    import duckdb

    from aliaskit.data.key_index import KeyIndex

    found = {}
    with duckdb.connect() as connection:
        for feature in features:
            # The kind is not text if some of the column's values were converted to those that an encoder was fitted on.
            if feature.kind == "text" and table.select([feature.name]).to_native().types[0] == "VARCHAR":
                levels = connection.from_arrow(pa.table({"level": feature.levels}))
                found[feature.name] = KeyIndex(levels.project("hash(level) AS hash").fetchnumpy()["hash"])
    return {name: index for name, index in found.items() if index.is_unique}


def _slices(table: Table, names: list[str], n_rows: int) -> Iterator[Table]:
    if 0 < table.n_rows <= n_rows:
        yield table
        return
    n_slices = max(math.ceil(table.n_rows / n_rows), 1)
    for span in blocks(table.n_rows, math.ceil(table.n_rows / n_slices)):
        if table.engine is None:
            yield Table(pd.DataFrame({name: pd.Series(table.column(name), copy=False).iloc[span] for name in names}))
        else:
            yield Table(table.engine[span].to_native())


def _arrow_batches(frame: Frame, native: Frame, n_rows: int) -> Iterable[pa.RecordBatch]:
    if frame.implementation.is_duckdb():
        reader: Iterable[pa.RecordBatch] = native.arrow(n_rows)
        return reader
    if frame.implementation.is_pyspark() or frame.implementation.is_pyspark_connect():
        return _spark_batches(native)
    return list(frame.collect().to_arrow().to_batches(n_rows))


def _spark_batches(frame: Frame) -> Iterator[pa.RecordBatch]:
    """Spark hands over one partition at a time only as rows, so each row here is a whole Arrow batch."""

    def packed(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield pa.record_batch({"batch": [sink.getvalue().to_pybytes()]})

    for row in frame.mapInArrow(packed, "batch binary").toLocalIterator():
        yield from pa.ipc.open_stream(row["batch"])


def _gathered(batches: Iterable[pa.RecordBatch], n_rows: int) -> Iterator[pa.Table]:
    """Join small batches into tables of at least `n_rows` rows. The last may be shorter."""
    held: list[pa.RecordBatch] = []
    n_held = 0
    for batch in batches:
        held.append(batch)
        n_held += len(batch)
        if n_held >= n_rows:
            yield pa.Table.from_batches(held)
            held = []
            n_held = 0
    if n_held:
        yield pa.Table.from_batches(held)


class Recorder:
    """Turns the chunks of one column into floats: its numbers, or else codes for its labels.

    Whether a column is binary, continuous or a set of classes depends on all of its rows. So the recorder keeps a
    few values, its `witness`, that lead to the same decision as the whole column would.
    """

    def __init__(self, name: str, as_labels: bool = False) -> None:
        self.name = name
        self.has_labels = as_labels
        self._is_categorical = False
        self._seen: pd.Index = pd.Index([], dtype=object)

    def record(self, series: pd.Series) -> Array:
        """The next chunk as floats. It must have no missing values."""
        self._is_categorical = isinstance(series.dtype, pd.CategoricalDtype)
        is_settled = len(self._seen) > 0
        if not (self.has_labels or self._is_categorical):
            numbers = as_numbers(series, f"The column {quoted(self.name)}")
            if numbers is not None:
                self._seen = pd.Index(_extremes_and_another(np.append(self._seen.to_numpy(float), numbers)))
                return numbers
            if is_settled:
                raise InputError(f"{quoted(self.name)} holds numbers in some rows and text in others. Convert it.")
        self.has_labels = True
        codes, labels = number_labels(series, quoted(self.name))
        found = pd.Index(labels.astype(object), dtype=object)
        self._seen = self._seen.append(found[~found.isin(self._seen)]).astype(object)
        return np.asarray(self._seen.get_indexer(found)[codes], float)

    def witness(self) -> pd.Series:
        """Every label in the order of its code; or the least number, the greatest and, if there is one, another."""
        series = pd.Series(self._seen, name=self.name)
        return series.astype("category") if self._is_categorical else series


def _extremes_and_another(numbers: Array) -> Array:
    low = numbers.min()
    high = numbers.max()
    between = numbers[np.argmax((numbers > low) & (numbers < high))]
    return np.unique([low, between, high])
