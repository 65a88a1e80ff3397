"""Divide a Spark frame into training rows and held-out rows, on the cluster.

The rules are those of `models/holdout.py`: a fifth of the rows at random, a fifth of the groups, the latest fifth in
time, or all of `new_data`. Spark first reduces the groups or the times to a summary of bounded size, so the driver's
memory does not follow the rows. The exception is a time written as text that is not ISO 8601, whose distinct values
are read on the driver. Each fit is a job on the cluster, so there is one split and the fifths take no turns.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import Column, DataFrame, functions, types

from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.response import MAX_CLASSES, Response, read_response
from aliaskit.io.frames import Table
from aliaskit.io.grouping import check_and_count
from aliaskit.models.holdout import N_BATCHES, N_FOLDS, ByGroup, ByTime, HoldOut, OnNewData, ValueCounts

# The columns that are added to the user's. KEY is the time or the group.
LABEL, WEIGHT, BATCH, SCORED, KEY = (f"aliaskit_{name}" for name in ("label", "weight", "batch", "scored", "key"))

_GROUP_BUCKETS = 2**14  # Groups are hashed into this many buckets, and a bucket is never split.
_RANK_ERROR = 1e-4  # The cut in time is within this share of the rows of the exact one.


@dataclass(frozen=True)
class SparkRows:
    """Both sides have the columns LABEL, WEIGHT and BATCH. `outcome` holds only a few values, and says what kind."""

    train: DataFrame
    test: DataFrame
    outcome: Response
    hold_out: HoldOut

    @classmethod
    def of(cls, data: DataFrame, kept: Sequence[str], roles: Mapping[str, Any], family: str) -> "SparkRows":
        """`kept` are the columns that the model's stages read. Rows with no outcome, weight or time are left out."""
        rng = np.random.default_rng(roles.get("random_state") or 0)
        seed = int(rng.integers(2**31))
        rows = _complete(data, kept, roles, "data")
        later = roles.get("new_data")
        if later is not None:
            named = {role: roles[role] for role in ("y", "weights") if roles.get(role) in later.columns}
            later = _complete(later, kept, named, "new_data")
            rows = rows.withColumn(SCORED, functions.lit(False))
            rows = rows.unionByName(later.withColumn(SCORED, functions.lit(True)))
        # Spark recomputes a frame for each job, and could draw other random numbers each time. So the rows are stored.
        rows = rows.withColumn(BATCH, functions.floor(functions.rand(seed) * N_BATCHES**2)).localCheckpoint()
        if rows.isEmpty():
            raise InputError("Every row of data has a missing outcome, weight or time, so no rows are left.")

        hold_out = HoldOut()
        if later is not None:
            hold_out = OnNewData(rows.filter(SCORED).count() / rows.count())
        elif roles.get("time") is not None:
            rows, hold_out = _by_time(rows, roles["time"])
        elif roles.get("groups") is not None:
            rows, hold_out = _by_group(rows, roles["groups"], rng)
        else:
            rows = rows.withColumn(SCORED, rows[BATCH] < N_BATCHES**2 / N_FOLDS)
        rows, outcome = _labelled(rows.withColumn(BATCH, rows[BATCH] % N_BATCHES), roles, family)
        train, test = rows.filter(~rows[SCORED]), rows.filter(SCORED)
        if train.isEmpty() or test.isEmpty():
            raise InputError("Too few rows have an outcome to train your model on some and score it on others.")
        return cls(train, test, outcome, hold_out)


def _named(name: str) -> Column:
    """Without the quotes, Spark would read a dot in the name as a path into a struct."""
    return functions.col("`" + name.replace("`", "``") + "`")


def _complete(frame: DataFrame, kept: Sequence[str], roles: Mapping[str, Any], argument: str) -> DataFrame:
    """The columns that are needed, in the rows that a model can use."""
    table = Table(frame, argument)
    added = {WEIGHT: functions.lit(1.0)}
    for role, alias in (("y", LABEL), ("weights", WEIGHT), ("groups", KEY), ("time", KEY)):
        if (name := roles.get(role)) is not None:
            if not isinstance(name, str):
                raise InputError(f"A Spark frame's rows have no order. Pass {option(role)} as the name of a column.")
            added[alias] = _named(*table.find(name, "column"))
    if roles.get("weights") is not None:
        check_and_count(table, None, roles["weights"])
    added[WEIGHT] = added[WEIGHT].cast("double")
    rows = frame.select(*map(_named, kept), *(column.alias(alias) for alias, column in added.items()))
    needed = [LABEL, WEIGHT] if roles.get("time") is None else [LABEL, WEIGHT, KEY]
    return rows.dropna(subset=needed).filter(rows[WEIGHT] > 0)


def _looked_up(rows: DataFrame, name: str, keys: pa.Array, numbers: Array, new_name: str) -> DataFrame:
    """The rows, with the number that belongs to each one's value of `name` in the column `new_name`."""
    table = rows.sparkSession.createDataFrame(pa.table({name: keys, "aliaskit_number": numbers.astype(float)}))
    return rows.join(functions.broadcast(table), name).drop(new_name).withColumnRenamed("aliaskit_number", new_name)


def _labelled(rows: DataFrame, roles: Mapping[str, Any], family: str) -> tuple[DataFrame, Response]:
    """With the outcome as Spark's models take it. Its classes, or else its two extremes, show what kind it is."""
    is_number = isinstance(rows.schema[LABEL].dataType, types.NumericType)
    has_labels = family == "multinomial" or roles.get("event") is not None or not is_number
    extremes = rows.select(functions.explode(functions.array(functions.min(LABEL), functions.max(LABEL))).alias(LABEL))
    values = (rows.select(LABEL).distinct().limit(MAX_CLASSES + 1) if has_labels else extremes).toArrow()
    series = Table(values).series(LABEL)
    if len(series) > MAX_CLASSES or (has_labels and is_number and (series % 1).any()):
        raise InputError(
            f"The outcome {quoted(roles['y'])} is read as classes, and has fractions or over {MAX_CLASSES:,} values. "
            "To predict numbers, cast it to double and use a regression model."
        )
    outcome = read_response(series, family, roles["y"], event=roles.get("event"))
    if has_labels:
        return _looked_up(rows, LABEL, values[LABEL], outcome.values, LABEL), outcome
    return rows.withColumn(LABEL, rows[LABEL].cast("double")), outcome


def _by_group(rows: DataFrame, name: str, rng: np.random.Generator) -> tuple[DataFrame, HoldOut]:
    rows = rows.withColumn(KEY, functions.pmod(functions.xxhash64(KEY), _GROUP_BUCKETS))
    found = rows.groupBy(KEY).count().toArrow()
    hold_out = ByGroup.of(name, _tallies(found), rng)
    rows = _looked_up(rows, KEY, found[KEY], hold_out.place(found[KEY].to_pandas()), BATCH)
    return rows.withColumn(SCORED, rows[BATCH] % N_FOLDS == N_FOLDS - 1), hold_out


def _by_time(rows: DataFrame, name: str) -> tuple[DataFrame, HoldOut]:
    """The cut is just before or just after the time that lies four fifths of the way through the rows."""
    is_number = isinstance(rows.schema[KEY].dataType, types.NumericType)
    time = (rows[KEY] if is_number else rows[KEY].try_cast("timestamp")).cast("double")
    if not rows.filter(time.isNull()).isEmpty():  # Only the whole column shows the format of text such as 03/04/2024.
        found = rows.groupBy(KEY).count().toArrow()
        hold_out = ByTime.of(name, _tallies(found))
        rows = _looked_up(rows, KEY, found[KEY], hold_out.place(found[KEY].to_pandas()), KEY).dropna(subset=KEY)
        return rows.withColumn(SCORED, rows[KEY] > float(hold_out.shares[0])), hold_out
    rows = rows.withColumn(KEY, time)
    [near_cut] = rows.approxQuantile(KEY, [1 - 1 / N_FOLDS], _RANK_ERROR)
    sides = rows.groupBy(functions.signum(rows[KEY] - near_cut))
    found = sides.agg(functions.max(KEY).alias(KEY), functions.count(KEY).alias("count")).toArrow()
    hold_out = ByTime.of(name, _tallies(found))
    return rows.withColumn(SCORED, rows[KEY] > hold_out.cut), hold_out


def _tallies(found: pa.Table) -> list[ValueCounts]:
    return [(found[KEY].to_pandas(), found["count"].to_numpy())]
