"""Select and unpack columns in polars, DuckDB, Spark and Dask, without letting the engine reinterpret them.

Engines read some column names as patterns or as paths into a struct, and a collation can make them treat "Paris" and
"paris" as equal, which a hash does not. narwhals passes both through, so these steps use each engine's own interface.
"""

import re
from collections.abc import Sequence

from aliaskit.base.types import Column, Frame

# Arrow has no type for these, and DuckDB would hand over their raw bytes.
_DUCKDB_ONLY = ("uhugeint", "bignum", "bit")


def by_position(frame: Frame, positions: Sequence[int]) -> Frame:
    """Some columns of a narwhals frame, named c0, c1 and so on. Their text is compared byte by byte."""
    import narwhals as nw

    native = frame.to_native()
    aliases = {f"c{at}": position for at, position in enumerate(positions)}
    if frame.implementation.is_polars():
        import polars as pl

        chosen = native.select(pl.nth(position).alias(alias) for alias, position in aliases.items())
    elif frame.implementation.is_duckdb():
        types = native.types
        columns = (f"{_from_duckdb(f'#{at + 1}', types[at])} AS {alias}" for alias, at in aliases.items())
        return nw.from_native(native.project(", ".join(columns)))
    elif frame.implementation.is_spark_like():
        numbered = native.toDF(*(f"f{at}" for at in range(len(native.columns))))
        chosen = numbered.select(*(_from_spark(numbered, f"f{at}").alias(alias) for alias, at in aliases.items()))
    else:
        names = frame.collect_schema().names()
        return frame.select(nw.col(names[position]).alias(alias) for alias, position in aliases.items())
    return without_collations(nw.from_native(chosen))


def without_collations(frame: Frame) -> Frame:
    """A narwhals frame whose text is compared byte by byte. Its columns must have plain names."""
    import narwhals as nw

    schema = frame.collect_schema()
    native = frame.to_native()
    if frame.implementation.is_duckdb():
        columns = (f'{name} COLLATE "binary" AS {name}' if kind == nw.String else name for name, kind in schema.items())
        return nw.from_native(native.project(", ".join(columns)))
    if frame.implementation.is_spark_like():
        for column in native.schema:
            if getattr(column.dataType, "collation", "UTF8_BINARY") != "UTF8_BINARY":
                native = native.withColumn(column.name, native[column.name].cast("string collate UTF8_BINARY"))
        return nw.from_native(native)
    return frame


def unpacked_items(frame: Frame, name: str, mark: str | None) -> Frame:
    """A row for each item of a list, or each piece of text cut at `mark`.

    A missing cell gives one missing item, and an empty list no row.
    """
    import narwhals as nw

    native = frame.to_native()
    if frame.implementation.is_duckdb():
        items = name if mark is None else f"string_split({name}, {literal(mark)})"
        return nw.from_native(native.project(f"* REPLACE (unnest(coalesce({items}, [NULL])) AS {name})"))
    if frame.implementation.is_spark_like():
        from pyspark.sql import functions

        cells = native[name] if mark is None else functions.split(native[name], re.escape(mark))
        is_kept = cells.isNull() | (functions.size(cells) > 0)
        return nw.from_native(native.filter(is_kept).withColumn(name, functions.explode_outer(cells)))
    if mark is not None:
        frame = frame.with_columns(nw.col(name).str.split(mark))
    return frame.filter(nw.col(name).is_null() | (nw.col(name).list.len() > 0)).explode(name)


def literal(text: str | None) -> str:
    """Text as a literal in DuckDB's SQL."""
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


def _from_duckdb(column: str, kind: object) -> str:
    leaf, bracket, _ = str(kind).lower().partition("[")
    if leaf.startswith("map("):
        return f"map_entries({column})"
    if leaf.startswith("varchar") and not bracket:
        return f'{column} COLLATE "binary"'
    if leaf in _DUCKDB_ONLY:
        return f"CAST({column} AS VARCHAR{'[]' if bracket else ''})"
    return column


def _from_spark(frame: Frame, name: str) -> Column:
    from pyspark.sql import functions

    is_map = frame.schema[name].dataType.typeName() == "map"
    return functions.map_entries(frame[name]) if is_map else frame[name]
