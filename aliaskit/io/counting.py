"""From a table to its levels: in memory for pandas, arrays and small polars frames, and otherwise by a group-by."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.threads import Done, in_threads, in_turn, n_threads
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data import distinct
from aliaskit.data.levels import Feature, Levels, Rows
from aliaskit.data.spelling import PYTHON, Spelling
from aliaskit.io.frames import Table, out_of_engine, require_rows


def code_feature(name: str, column: Any, spelling: Spelling = PYTHON) -> tuple[Feature, Array]:
    """A column's levels, and each row's position among them."""
    values, codes = distinct.factorize(distinct.plain(column))
    levels, kind = spelling.spell(name, values)
    if _may_repeat(values, levels, kind):
        levels, merged = distinct.merge_equal(levels)
        codes = distinct.gather(merged, codes)
    return Feature(name, levels, kind), codes


def each_feature(work: Callable[[str], Done], table: Table, names: Sequence[str], task: str = "") -> list[Done]:
    """With enough features, a core for each is quicker than all cores for one, whose parts must be merged."""
    is_parallel = not table.is_lazy and len(names) >= 2 * n_threads() and table.n_rows > distinct.LARGE // 4
    return (in_threads if is_parallel else in_turn)(work, names, task)


def code_rows(table: Table, names: Sequence[str], spelling: Spelling = PYTHON) -> Rows:
    coded = each_feature(lambda name: code_feature(name, table.column(name), spelling), table, names)
    features, codes = zip(*coded, strict=True)
    return Rows.counted(features, codes)


def count_levels(table: Table, names: Sequence[str], spelling: Spelling = PYTHON, counts: str | None = None) -> Levels:
    """The levels of the named features. `counts` names a column that says how many rows each row stands for."""
    is_in_engine = table.engine is not None and not (counts is None and _is_small_polars(table))
    if not is_in_engine:
        require_rows(table.n_rows, table.argument)
    repeats = read_counts(table.series(counts), counts) if counts and not is_in_engine else None

    def count_feature(name: str) -> tuple[Feature, Array]:
        if is_in_engine:
            values, count = _group_by(table, name, counts)
        elif repeats is None:
            values, count = distinct.count_values(distinct.plain(table.column(name)))
        else:
            values, codes = distinct.factorize(distinct.plain(table.column(name)))
            count = np.bincount(codes, repeats, len(values)).astype(np.int64)
        require_rows(int(count.sum()), table.argument)
        if not count.all():
            values, count = values.take(np.flatnonzero(count)), count[count > 0]
        levels, kind = spelling.spell(name, values)
        if _may_repeat(values, levels, kind):
            levels, count = distinct.add_up(levels, count)
        if len(count) > 1_000_000:  # Arrow would keep its hash tables' memory, several times that of the levels.
            pa.default_memory_pool().release_unused()
        return Feature(name, levels, kind), count

    task = "Counting levels"
    counted = in_turn(count_feature, names, task) if is_in_engine else each_feature(count_feature, table, names, task)
    features, totals = zip(*counted, strict=True)
    return Levels(features, np.concatenate(totals), int(totals[0].sum()))


def _is_small_polars(table: Table) -> bool:
    """polars takes longer to plan a group-by than we take to count such a frame."""
    return not table.is_lazy and table.engine.implementation.is_polars() and table.n_rows <= distinct.LARGE


def add_levels(first: Levels, second: Levels) -> Levels:
    """The levels of two chunks of rows taken together."""
    features, totals = [], []
    for at, feature in enumerate(first.features):
        levels, count = distinct.add_up(
            pa.concat_arrays([feature.levels, second.features[at].levels]),
            np.concatenate([first.count[first.spans[at]], second.count[second.spans[at]]]),
        )
        features.append(Feature(feature.name, levels, feature.kind))
        totals.append(count)
    return Levels(tuple(features), np.concatenate(totals), first.n_rows + second.n_rows)


def read_counts(column: pd.Series, name: str) -> Array:
    values: Array = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    is_count = (values >= 0) & (values < 2**53) & (values == np.floor(values))
    if not is_count.all():
        raise _not_counts(name, quoted(column.iloc[np.argmin(is_count)]))
    return values.astype(np.int64)


def _may_repeat(values: Any, levels: pa.Array, kind: str) -> bool:
    """Different values can have one spelling: 7 and 7.0, or None and NaN."""
    return not isinstance(values, pa.Array) or kind == "other" or levels.null_count > 1


def _not_counts(name: str, found: str) -> InputError:
    return InputError(f"counts must name a column of whole numbers, 0 or more; {quoted(name)} holds {found}.")


def _group_by(table: Table, name: str, counts: str | None) -> tuple[Any, Array]:
    """Count in the user's engine, so that only one row a level comes back."""
    import narwhals as nw

    frame, level = table.engine.lazy(), nw.col(name).alias("level")
    if counts is None:
        grouped = frame.select(level).group_by("level").agg(nw.len().alias("n"))
    else:
        if not frame.collect_schema()[counts].is_numeric():
            raise _not_counts(counts, "values that are not numbers")
        value = nw.col(counts).cast(nw.Float64)
        is_bad = (~((value >= 0) & (value < 2**53) & (value == value.round(0)))).fill_null(True)
        columns = frame.select(level, value.alias("n"), is_bad.cast(nw.Int64).alias("bad"))
        grouped = columns.group_by("level").agg(nw.col("n").sum(), nw.col("bad").sum())
    found = grouped.collect()
    require_rows(len(found), table.argument)
    if counts is not None and found["bad"].cast(nw.Int64).sum():
        raise _not_counts(counts, "missing, negative or fractional values")
    values = distinct.plain(out_of_engine(found["level"]))
    count = found["n"].to_numpy().astype(np.int64)
    if isinstance(values, pa.DictionaryArray):  # Arrow groups by code, and a dictionary may repeat a value.
        values, codes = distinct.factorize(values)
        return values, np.bincount(codes, count).astype(np.int64)
    return distinct.typed(values), count
