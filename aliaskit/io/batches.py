"""Add columns to a frame in its own library, by running a Python function on batches of its rows.

pandas and Arrow frames are one batch. polars, DuckDB, Dask and Spark each get the function through their own way of
mapping over batches, so a lazy frame stays lazy and its rows never gather in one place.
"""

import json
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Frame
from aliaskit.base.wording import quoted
from aliaskit.io.frames import Table

# From a frame in memory, which may have no rows, to columns of integers or of lists of them.
Derive: TypeAlias = Callable[[Frame], pa.Table]


@dataclass(frozen=True)
class _Job:
    """Columns are given by position, since engines read some names as patterns or paths."""

    derive: Derive
    inputs: list[str]  # What `derive` calls the columns at `read`.
    read: list[int]
    kept: list[int]
    kept_names: list[str]

    def names(self, derived: pa.Table) -> list[str]:
        names = [*self.kept_names, *derived.column_names]
        for name in {name for name in names if names.count(name) > 1}:
            raise InputError(
                f"The result would have two columns called {quoted(name)}. Pass a suffix, such as '_index'."
            )
        return names


def derive_columns(data: Frame, table: Table, sources: Mapping[str, str], kept: Sequence[str], derive: Derive) -> Frame:
    """The `kept` columns of `table`, then those that `derive` makes from `sources`, which it knows by their keys."""
    position = table.names.index
    job = _Job(derive, list(sources), list(map(position, sources.values())), list(map(position, kept)), list(kept))
    if table.engine is None:
        frame = data.to_frame() if isinstance(data, pd.Series) else data
        return _in_pandas(frame if isinstance(frame, pd.DataFrame) else table.to_pandas(table.names), job)
    native = table.engine.to_native()
    library = table.engine.implementation
    if library.is_polars():
        return _in_polars(native, job)
    if library.is_duckdb():
        return _in_duckdb(native, job)
    if hasattr(native, "mapInArrow"):
        return _in_spark(native, job)
    if hasattr(native, "map_partitions"):
        return native.map_partitions(_in_pandas, job, meta=_in_pandas(native._meta, job), enforce_metadata=False)
    if table.is_lazy:
        raise InputError(f"{table.argument} is a lazy frame of a library other than polars, DuckDB, Dask and Spark.")
    import narwhals as nw

    return nw.from_arrow(_in_arrow(table.engine.to_arrow(), job), backend=library).to_native()


def _in_pandas(frame: pd.DataFrame, job: _Job) -> pd.DataFrame:
    derived = job.derive(frame.iloc[:, job.read].set_axis(job.inputs, axis=1))
    kept = frame.iloc[:, job.kept].reset_index(drop=True)
    found = pd.concat([kept, derived.to_pandas()], axis=1)
    return found.set_axis(job.names(derived), axis=1).set_axis(frame.index)


def _in_arrow(frame: pa.Table, job: _Job) -> pa.Table:
    derived = job.derive(frame.select(job.read).rename_columns(job.inputs))
    return pa.table([*frame.select(job.kept).columns, *derived.columns], names=job.names(derived))


def _narrowed(job: _Job) -> _Job:
    """The job for a frame that has the columns to read, and then those to keep."""
    positions = list(range(len(job.read) + len(job.kept)))
    return _Job(job.derive, job.inputs, positions[: len(job.read)], positions[len(job.read) :], job.kept_names)


def _in_polars(frame: Frame, job: _Job) -> Frame:
    import polars as pl

    def on_batch(batch: pl.DataFrame) -> pl.DataFrame:
        columns = batch.get_columns()
        derived = job.derive(pl.DataFrame(dict(zip(job.inputs, columns, strict=False))))
        found = [*columns[len(job.inputs) :], *map(pl.Series, derived.columns)]
        return pl.DataFrame(dict(zip(job.names(derived), found, strict=True)))

    needed = frame.select(pl.nth(position).alias(f"c{at}") for at, position in enumerate([*job.read, *job.kept]))
    if isinstance(needed, pl.DataFrame):
        return on_batch(needed)
    schema = on_batch(pl.DataFrame(schema=needed.collect_schema())).schema
    return needed.map_batches(
        on_batch, schema=schema, streamable=True, predicate_pushdown=False, projection_pushdown=False
    )


def _in_spark(frame: Frame, job: _Job) -> Frame:
    from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
    from pyspark.sql.types import StructType

    numbered = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))
    needed = numbered.selectExpr(*(f"c{position} AS n{at}" for at, position in enumerate([*job.read, *job.kept])))
    narrowed = _narrowed(job)
    empty = _in_arrow(to_arrow_schema(needed.schema).empty_table(), narrowed)
    derived = from_arrow_schema(empty.schema).fields[len(job.kept) :]
    schema = StructType([*needed.schema.fields[len(job.read) :], *derived])

    def on_batches(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            found = _in_arrow(pa.Table.from_batches([batch]), narrowed)
            yield from found.rename_columns(schema.names).to_batches()

    return needed.mapInArrow(on_batches, schema).toDF(*empty.column_names)


def _in_duckdb(relation: Frame, job: _Job) -> Frame:
    """DuckDB passes batches through pandas, which rounds large integers beside a null. So values travel as text."""
    import duckdb

    empty = relation.project(", ".join(f"#{position + 1}" for position in job.read)).limit(0).to_arrow_table()
    kinds = list(map(_readable_from_text, job.inputs, empty.schema.types))
    derived = job.derive(empty.rename_columns(job.inputs))
    names = job.names(derived)

    sent = [*map(_as_text, job.read, kinds), *map(_as_text, job.kept)]
    sent.append("ROW_NUMBER() OVER ()")  # Otherwise threads would hand back the batches in any order.
    batches = relation.project(", ".join(f"{sql} AS sent{at}" for at, sql in enumerate(sent)))

    # For each column that comes back: the type that it travels in, and SQL that restores it.
    returned = [
        ("VARCHAR", f"CAST(SUBSTR(NULLIF(c{at}, ''), 2) AS {relation.types[position]})")
        for at, position in enumerate(job.kept)
    ]
    for at, kind in enumerate(derived.schema.types, len(job.kept)):
        returned.append(("VARCHAR", f"CAST(c{at} AS BIGINT[])") if pa.types.is_list(kind) else ("BIGINT", f"c{at}"))
    schema = {f"c{at}": duckdb.sqltype(carrier) for at, (carrier, _) in enumerate(returned)}
    restored = [duckdb.SQLExpression(sql).alias(name) for (_, sql), name in zip(returned, names, strict=True)]
    return batches.map(_on_duckdb_batch(job, kinds), schema=schema).select(*restored)


def _on_duckdb_batch(job: _Job, kinds: list[pa.DataType]) -> Callable[[pd.DataFrame], pd.DataFrame]:
    # DuckDB goes on reading a batch's memory after it has let go of the frame, so each thread's last few are held.
    held: defaultdict[int, deque[pd.DataFrame]] = defaultdict(lambda: deque(maxlen=4))

    def on_batch(batch: pd.DataFrame) -> pd.DataFrame:
        sent = [column for _, column in batch.items()][:-1]
        read = [_from_text(column, kind) for column, kind in zip(sent, kinds, strict=False)]
        derived = job.derive(pa.table(read, names=job.inputs))
        columns = [*(column.astype(object) for column in sent[len(kinds) :]), *map(_for_duckdb, derived.columns)]
        found = pd.DataFrame({f"c{at}": column for at, column in enumerate(columns)})
        held[threading.get_ident()].append(found)
        return found

    return on_batch


def _readable_from_text(name: str, kind: pa.DataType) -> pa.DataType:
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        if not pa.types.is_nested(kind.value_type):
            return pa.list_(_readable_from_text(name, kind.value_type))
    elif pa.types.is_dictionary(kind) or kind in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
        return pa.string()
    elif any(test(kind) for test in _PARSED):
        return kind
    raise InputError(
        f"{quoted(name)} has the type {kind}, which cannot be read from a DuckDB relation. Cast it to text."
    )


_PARSED = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_decimal,
    pa.types.is_boolean,
    pa.types.is_date,
    pa.types.is_timestamp,
)


def _as_text(position: int, kind: pa.DataType | None = None) -> str:
    """SQL for a column as text that is never null: empty for null, and otherwise a mark and the value."""
    column = f"#{position + 1}"
    if kind is not None and pa.types.is_list(kind):
        column = f"TO_JSON(CAST({column} AS VARCHAR[]))"
    return f"COALESCE('=' || CAST({column} AS VARCHAR), '')"


def _from_text(column: pd.Series, kind: pa.DataType) -> pa.Array:
    if pa.types.is_list(kind):
        lists = [json.loads(text[1:]) if text else None for text in column.tolist()]
        return pa.array(lists, pa.list_(pa.string())).cast(kind)
    marked = pa.array(column)
    return pc.if_else(pc.equal(marked, ""), None, pc.utf8_replace_slice(marked, 0, 1, "")).cast(kind)


def _for_duckdb(column: pa.ChunkedArray) -> pd.Series | Array:
    if pa.types.is_list(column.type):
        return pd.Series(list(map(str, column.to_pylist())), dtype=object)
    return np.asarray(column)
