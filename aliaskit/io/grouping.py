"""Run group-bys in the engine that holds a lazy frame, so that only one row for each level comes back.

The queries are written once, in narwhals, and run in polars, DuckDB, Dask and Spark.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.errors import InputError, option
from aliaskit.base.threads import Done
from aliaskit.base.types import Array, Column, Frame
from aliaskit.base.wording import quoted
from aliaskit.data.levels import cross_name
from aliaskit.data.plan import Plan
from aliaskit.data.response import read_some_weights
from aliaskit.io.cells import infinite_values
from aliaskit.io.engines import unpacked_items, without_collations
from aliaskit.io.frames import Table, out_of_engine

if TYPE_CHECKING:
    import narwhals as nw


@dataclass(frozen=True)
class Groups:
    """The result of a group-by: each group's values, its number of rows, and its weight (None if that is the same)."""

    columns: dict[str, Column]
    count: Array
    weight: Array | None


def not_counts(name: str, found: str) -> InputError:
    return InputError(
        f"{option('counts')} must name a column of whole numbers, 0 or more; {quoted(name)} holds {found}."
    )


def list_inputs(table: Table, plan: Plan) -> list[str]:
    """The columns in which a row can hold several levels."""
    kinds = table.select(plan.inputs).collect_schema().dtypes()
    return [name for name, kind in zip(plan.inputs, kinds, strict=True) if name in plan.split or kind.is_nested()]


def needs_partitions(table: Table, plan: Plan) -> bool:
    """Whether each of Dask's workers must count its partitions as pandas frames.

    Dask cannot unpack lists. Its group-by turns objects into floats if one is missing, and fails on some Arrow types.
    """
    native = table.engine.to_native()
    if not hasattr(native, "to_delayed"):
        return False
    kinds = [native.dtypes.iloc[table.names.index(name)] for name in plan.inputs]
    return bool(list_inputs(table, plan)) or not all(map(_is_grouped_exactly, kinds))


def _is_grouped_exactly(kind: object) -> bool:
    if isinstance(kind, pd.ArrowDtype):
        return kind.type in (str, int, bool)
    return kind != np.dtype(object)


def map_partitions(table: Table, columns: Sequence[str], work: Callable[[Table], Done]) -> list[Done]:
    """Run `work` on Dask's workers, once for each partition that has rows."""
    import dask

    def on_partition(part: Frame) -> list[Done]:
        return [work(Table(part))] if len(part) else []

    partitions = table.engine.to_native()[list(columns)].to_delayed()
    found = dask.compute(*map(dask.delayed(on_partition), partitions))  # type: ignore[attr-defined,no-untyped-call]
    return [result for results in found for result in results]


def check_and_count(table: Table, counts: str | None, weights: str | None) -> int:
    """Check the columns of counts and weights in the engine, and count the rows whose weight is above 0."""
    import narwhals as nw

    frame = table.select([*filter(None, [counts, weights])] or table.names[:1]).lazy()
    schema = frame.collect_schema()
    totals = {"n_rows": nw.len()}
    if weights:
        alias = schema.names()[-1]
        if not _holds_numbers(schema[alias]):
            raise InputError(f"{option('weights')} must hold numbers, and {quoted(weights)} does not. Cast it.")
        frame = _where_not_zero(frame, _number(alias))
        totals |= {"least": _number(alias).min(), "greatest": _number(alias).max()}
    if counts:
        if not schema["c0"].is_numeric():
            raise not_counts(counts, "values that are not numbers")
        count = _number("c0")
        is_count = (count >= 0) & (count < 2**53) & (count == count.round(0))
        totals |= {"n_rows": count.sum(), "n_bad": (~is_count).fill_null(True).cast(nw.Int64).sum()}
    [found] = frame.select(**totals).collect().rows(named=True)
    if counts and found["n_bad"]:
        raise not_counts(counts, "missing, negative or fractional values")
    if weights:  # If the extremes pass, all do.
        read_some_weights(pd.Series([found["least"], found["greatest"]]))
    return int(found["n_rows"] or 0)


def group_by(
    table: Table, parents: Sequence[str], plan: Plan, lists: Collection[str], counts: str | None, weights: str | None
) -> Groups:
    """The distinct combinations of the columns `parents`, with their counts and weights.

    A list is first unpacked to a row for each item. A group's weight is the sum of count * weight * value² over its
    rows, where the value is that of a numeric feature or of a (level, value) pair, and otherwise 1.
    """
    import narwhals as nw

    names = list(dict.fromkeys(parents))
    frame = table.select([*names, *filter(None, [counts, weights])]).lazy()
    aliases = frame.collect_schema().names()
    # A row adds the product of `repeats` to its group's count, and that times the product of `factors` to its weight.
    repeats = [_number(aliases[len(names)])] if counts else []
    factors = [_number(aliases[-1])] if weights else []
    if weights:
        frame = _where_not_zero(frame, factors[0])
    keys: dict[str, str] = {}
    unpacked = []
    for name, alias in zip(names, aliases, strict=False):
        value = None
        if name in plan.numeric:
            if not _holds_numbers(frame.collect_schema()[alias]):
                raise InputError(f"{quoted(name)} is in {option('numeric')}, and does not hold numbers. Cast it.")
            value = _number(alias)
        else:
            keys[name] = alias
        # A list that is crossed with itself needs the order of its items, so it is grouped whole.
        if name in lists and parents.count(name) == 1 and _can_unpack(frame.collect_schema()[alias], name, plan):
            frame, value = _unpacked(frame, alias, plan.split.get(name))
            unpacked.append(name)
        if value is not None:
            frame = _where_not_zero(frame, value)
            factors += [value, value] * parents.count(name)

    sums = {"n": repeats} if counts else {}
    if factors:
        sums["weight"] = [*repeats, *factors]
    if sums:
        frame = frame.select(*keys.values(), *(reduce(mul, terms).alias(name) for name, terms in sums.items()))
    if unpacked:  # The items of a list have a collation of their own.
        frame = without_collations(frame)
    totals = [nw.col(name).sum() for name in sums] + ([] if counts else [nw.len().alias("n")])
    grouped = frame.group_by(*keys.values()).agg(*totals) if keys else frame.select(*totals)
    found = grouped.collect()
    columns = {name: np.ones(len(found)) for name in names}
    columns |= {name: out_of_engine(found[alias]) for name, alias in keys.items()}
    columns |= {name: _one_item_each(columns[name]) for name in unpacked if name not in plan.split}
    count = found["n"].fill_null(0).to_numpy().astype(np.int64)
    if not factors:
        return Groups(columns, count, None)
    weight = found["weight"].fill_null(0).to_numpy().astype(float)
    if not np.isfinite(weight).all():
        raise infinite_values(cross_name(parents))
    return Groups(columns, count, weight)


def _number(alias: str) -> "nw.Expr":
    import narwhals as nw

    return nw.col(alias).cast(nw.Float64)


def _where_not_zero(frame: Frame, value: "nw.Expr") -> Frame:
    """A missing value counts as zero."""
    return frame.filter((value != 0) & ~value.is_nan())


def _holds_numbers(kind: "nw.dtypes.DType") -> bool:
    import narwhals as nw

    return kind.is_numeric() or kind == nw.Boolean


def _can_unpack(kind: "nw.dtypes.DType", name: str, plan: Plan) -> bool:
    """Any other column is grouped as it is, and its distinct cells are unpacked here."""
    import narwhals as nw

    return kind == (nw.String if name in plan.split else nw.List)


def _unpacked(frame: Frame, alias: str, mark: str | None) -> tuple[Frame, "nw.Expr | None"]:
    """A row for each item, and the items' values if they are (level, value) pairs."""
    import narwhals as nw

    frame = unpacked_items(frame, alias, mark)
    kind = frame.collect_schema()[alias]
    if not isinstance(kind, nw.Struct) or len(kind.fields) != 2 or not kind.fields[1].dtype.is_numeric():
        return frame, None
    item = nw.col(alias)
    level, number = (item.struct.field(field.name) for field in kind.fields)
    value = nw.when(item.is_null()).then(1.0).otherwise(number.cast(nw.Float64))
    return frame.with_columns(level.alias(alias), value.alias(f"{alias}_value")), nw.col(f"{alias}_value")


def _one_item_each(items: Column) -> Column:
    """Each item as a list of one, so that the feature is still read as a list."""
    if isinstance(items, np.ndarray):
        return np.fromiter(([item] for item in items), object, len(items))
    items = items.combine_chunks() if isinstance(items, pa.ChunkedArray) else pa.array(items)
    return pa.LargeListArray.from_arrays(np.arange(len(items) + 1), items)
