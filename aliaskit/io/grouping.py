"""Group-bys in the user's own engine, so that only one row a level comes back."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import and_, mul
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from aliaskit.base.errors import InputError, option
from aliaskit.base.threads import Done
from aliaskit.base.types import Array, Column, Frame
from aliaskit.base.wording import quoted
from aliaskit.data.plan import Plan
from aliaskit.io.frames import Table, out_of_engine

if TYPE_CHECKING:
    import narwhals as nw


@dataclass(frozen=True)
class Groups:
    """A row a group, with the rows that it stands for and, unless that is the same, what they weigh."""

    columns: dict[str, Column]
    count: Array
    weight: Array | None


def not_counts(name: str, found: str) -> InputError:
    return InputError(
        f"{option('counts')} must name a column of whole numbers, 0 or more; {quoted(name)} holds {found}."
    )


def not_weights(name: str, found: str) -> InputError:
    return InputError(f"{option('weights')} must name a column of numbers, 0 or more; {quoted(name)} holds {found}.")


def list_inputs(table: Table, plan: Plan) -> list[str]:
    schema = table.engine.collect_schema()
    return [name for name in plan.inputs if name in plan.split or schema[name].is_nested()]


def needs_partitions(table: Table, plan: Plan) -> bool:
    """Dask has no lists of its own to unpack, so there each worker counts its partitions as pandas frames."""
    import narwhals as nw

    native = table.engine.to_native()
    if not hasattr(native, "to_delayed"):
        return False
    schema = table.engine.collect_schema()
    return bool(list_inputs(table, plan)) or any(schema[name] == nw.Object for name in plan.inputs)


def map_partitions(table: Table, columns: Sequence[str], work: Callable[[Table], Done]) -> list[Done]:
    import dask

    def on_partition(part: Frame) -> list[Done]:
        return [work(Table(part))] if len(part) else []

    partitions = table.engine.to_native()[list(columns)].to_delayed()
    found = dask.compute(*map(dask.delayed(on_partition), partitions))  # type: ignore[attr-defined,no-untyped-call]
    return [result for results in found for result in results]


def _number(name: str) -> "nw.Expr":
    import narwhals as nw

    return nw.col(name).cast(nw.Float64)


def check_and_count(table: Table, counts: str | None, weights: str | None) -> int:
    """The number of rows, once the counts and weights are known to be usable."""
    import narwhals as nw

    frame, refusals = table.engine.lazy(), []
    totals = [nw.len().alias("n")]
    for name, refuse in ((counts, not_counts), (weights, not_weights)):
        if name is None:
            continue
        if not frame.collect_schema()[name].is_numeric():
            raise refuse(name, "values that are not numbers")
        value = _number(name)
        is_good = (value >= 0) & (value < 2**53)
        if refuse is not_counts:
            is_good &= value == value.round(0)
            totals[0] = value.sum().alias("n")
        totals.append((~is_good).fill_null(True).cast(nw.Int64).sum().alias(f"bad{len(refusals)}"))
        refusals.append(refuse(name, "missing, negative or fractional values"))
    n_rows, *n_bad = frame.select(*totals).collect().row(0)
    for bad, refusal in zip(n_bad, refusals, strict=True):
        if bad:
            raise refusal
    return int(n_rows or 0)


def group_by(
    table: Table, parents: Sequence[str], plan: Plan, lists: Collection[str], counts: str | None, weights: str | None
) -> Groups:
    """The distinct combinations of a feature's columns. A list is unpacked first, and a quantity is summed."""
    import narwhals as nw

    names = list(dict.fromkeys(parents))
    keys = {name: f"key{at}" for at, name in enumerate(names) if name not in plan.numeric}
    quantities = [_number(name) for name in parents if name in plan.numeric]
    frame = table.engine.lazy()
    for name in set(names) & set(plan.numeric):
        if not (frame.collect_schema()[name].is_numeric() or frame.collect_schema()[name] == nw.Boolean):
            raise InputError(f"{quoted(name)} is in {option('numeric')}, and does not hold numbers. Cast it.")
    if quantities:
        frame = frame.filter(reduce(and_, [(value != 0) & ~value.is_nan() for value in quantities]))

    repeats = [_number(counts)] if counts else []
    factors = [*quantities, *quantities, *([_number(weights)] if weights else [])]
    sums = {"n": repeats, "weight": factors and [*repeats, *factors]}
    sums = {name: terms for name, terms in sums.items() if terms}
    selected = [nw.col(name).alias(key) for name, key in keys.items()]
    frame = frame.select(*selected, *(reduce(mul, terms).alias(name) for name, terms in sums.items()))
    # A list that is crossed with itself needs the order of its items, so it is grouped whole.
    unpacked = [name for name in keys if name in lists and parents.count(name) == 1]
    for name in unpacked:
        frame = _unpacked(frame, keys[name], plan.split.get(name))

    totals = [nw.col(name).sum() for name in sums] + ([] if counts else [nw.len().alias("n")])
    found = (frame.group_by(*keys.values()).agg(*totals) if keys else frame.select(*totals)).collect()
    columns = {name: np.ones(len(found)) for name in names}
    columns |= {name: out_of_engine(found[key]) for name, key in keys.items()}
    columns |= {name: _one_item_each(columns[name]) for name in unpacked if name not in plan.split}
    weight = np.nan_to_num(found["weight"].to_numpy().astype(float)) if factors else None
    return Groups(columns, np.nan_to_num(found["n"].to_numpy().astype(float)).astype(np.int64), weight)


def _unpacked(frame: Frame, key: str, mark: str | None) -> Frame:
    """A row an item. A missing list gives a missing item, and an empty one no row."""
    import narwhals as nw

    if not frame.collect_schema()[key].is_nested():
        frame = frame.with_columns(nw.col(key).cast(nw.String).str.split(mark or ""))
    return frame.filter(nw.col(key).is_null() | (nw.col(key).list.len() > 0)).explode(key)


def _one_item_each(items: Column) -> Column:
    if isinstance(items, np.ndarray):
        return np.fromiter(([item] for item in items), object, len(items))
    items = items.combine_chunks() if isinstance(items, pa.ChunkedArray) else pa.array(items)
    return pa.LargeListArray.from_arrays(np.arange(len(items) + 1), items)
