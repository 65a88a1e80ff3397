"""Count how often each level of each feature occurs, which is all that an audit without an outcome needs.

A table in memory is counted here. A lazy frame (polars, DuckDB, Dask or Spark) is counted by its own engine, with one
group-by for each feature or cross, so that only one row for each level comes back. With very many crosses, a local
frame is collected instead.
"""

from collections.abc import Sequence
from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.threads import in_turn
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data import crosses, distinct
from aliaskit.data.levels import Feature, Levels
from aliaskit.data.plan import Plan
from aliaskit.data.response import read_some_weights
from aliaskit.data.shared_tables import merged_levels
from aliaskit.data.spelling import PYTHON, Spelling
from aliaskit.io import grouping
from aliaskit.io.cells import is_list, may_repeat, read_cells
from aliaskit.io.coding import each_feature, read_inputs
from aliaskit.io.frames import Table, require_rows
from aliaskit.io.grouping import not_counts

_TASK = "Counting levels"
_MOST_COLLECTED_CELLS = 2**26


def count_levels(
    table: Table,
    wanted: Plan | Sequence[str],
    spelling: Spelling = PYTHON,
    counts: str | None = None,
    weights: str | None = None,
) -> Levels:
    """The levels of a plan's features.

    `counts` names a column that says how many rows each row stands for, and `weights` one with each such row's weight.
    A row whose weight is 0 or missing is left out.
    """
    plan = Plan.of(wanted).apart
    columns = list(dict.fromkeys([*plan.inputs, *filter(None, [counts, weights])]))
    if not table.is_lazy or _is_better_collected(table, plan):
        levels = _count_in_memory(table.with_rows(columns, _TASK), plan, spelling, counts, weights)
    elif grouping.needs_partitions(table, plan):
        parts = grouping.map_partitions(
            table, columns, lambda part: _count_in_memory(part, plan, spelling, counts, weights)
        )
        require_rows(len(parts), table.argument)
        levels = reduce(add, parts)
    else:
        levels = _count_in_engine(table, plan, spelling, counts, weights)
    require_counted_rows(levels, table, weights)
    if len(levels) > 1_000_000:  # Arrow would keep its hash tables' memory, several times that of the levels.
        pa.default_memory_pool().release_unused()
    return merged_levels(levels, Plan.of(wanted)).without_weightless()


def _is_better_collected(table: Table, plan: Plan) -> bool:
    """With more crosses than columns, the engine's groups would take more time and memory than the rows do.

    Each group comes back with the text of its parents, while rows in memory are coded once for all crosses.
    """
    implementation = table.engine.implementation
    if len(plan.crosses) <= len(plan.inputs) or not (implementation.is_polars() or implementation.is_duckdb()):
        return False
    return grouping.check_and_count(table, None, None) * len(plan.inputs) <= _MOST_COLLECTED_CELLS


def require_counted_rows(levels: Levels, table: Table, weights: str | None) -> None:
    if weights and not levels.n_rows:
        raise InputError(f"{table.argument} has no rows whose weight {quoted(weights)} is above 0. Pass at least one.")
    require_rows(levels.n_rows, table.argument)


def read_row_weights(table: Table, counts: str | None, weights: str | None) -> tuple[Array | None, Array | None]:
    """For each row, how many rows it stands for and their total weight. None means 1 in every row."""
    repeats = read_counts(table.series(counts), counts) if counts else None
    if weights is None:
        return repeats, None
    weight = read_some_weights(table.series(weights))
    if repeats is None:
        return None if weight.all() else (weight > 0).astype(np.int64), weight
    return repeats * (weight > 0), repeats * weight


def _count_in_memory(table: Table, plan: Plan, spelling: Spelling, counts: str | None, weights: str | None) -> Levels:
    require_rows(table.n_rows, table.argument)
    repeats, weight = read_row_weights(table, counts, weights)
    inputs = read_inputs(table, plan.crossed, plan, spelling)
    crosses.check_size(plan.crosses, inputs, are_kept=False)

    def count(parents: tuple[str, ...]) -> Levels:
        if len(parents) > 1:
            return crosses.count_feature([inputs[name] for name in parents], repeats, weight)
        name = parents[0]
        column = table.column(name)
        is_plain = name not in plan.numeric and not is_list(name, column, plan)
        if is_plain and name not in inputs and repeats is None and weight is None:  # No row needs its code.
            return _levels_of(name, *distinct.count_values(distinct.plain(column)), spelling)
        return crosses.count_feature([inputs.get(name) or read_cells(name, column, plan, spelling)], repeats, weight)

    return Levels.joined(each_feature(count, table, plan.parents, _TASK))


def _levels_of(name: str, values: pa.Array, count: Array, spelling: Spelling) -> Levels:
    """One feature's levels, from its distinct values and their counts. Values with the same text are one level."""
    levels, kind = spelling.spell(name, values)
    if may_repeat(values, levels, kind):
        levels, count = distinct.add_up(levels, count)
    return Levels((Feature(name, levels, kind),), count, int(count.sum()))


def _count_in_engine(table: Table, plan: Plan, spelling: Spelling, counts: str | None, weights: str | None) -> Levels:
    """One group-by for each feature. Its groups are then read as rows that each stand for many."""
    lists = grouping.list_inputs(table, plan)
    is_single = not (lists or plan.numeric)
    n_rows = grouping.check_and_count(table, counts, weights) if counts or weights or not is_single else None

    def count(parents: tuple[str, ...]) -> Levels:
        groups = grouping.group_by(table, parents, plan, lists, counts, weights)
        if n_rows is None:
            require_rows(len(groups.count), table.argument)
        if n_rows is None and len(parents) == 1:
            values = distinct.plain(groups.columns[parents[0]])
            if not isinstance(values, pa.DictionaryArray):  # The groups are distinct, unless a dictionary repeats one.
                return _levels_of(parents[0], distinct.typed(values), groups.count, spelling)
        coded = {name: read_cells(name, column, plan, spelling) for name, column in groups.columns.items()}
        return crosses.count_feature([coded[name] for name in parents], groups.count, groups.weight)

    levels = Levels.joined(in_turn(count, plan.parents, _TASK))
    return levels if n_rows is None else Levels(levels.features, levels.count, n_rows, levels.squares)


def read_counts(column: pd.Series, name: str) -> Array:
    """A column that says how many rows each row stands for, as integers."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    is_count = (values >= 0) & (values < 2**53) & (values == np.floor(values))
    if not is_count.all():
        raise not_counts(name, quoted(column.iloc[np.argmin(is_count)]))
    return values.astype(np.int64)
