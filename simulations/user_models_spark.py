"""Spark ML's part in `simulations.user_models`, and the driver's memory.  python -m simulations.user_models_spark

The second runs on a local cluster with two executors, each a process of its own. The rows are made on the executors.
"""

import os
import sys
import tracemalloc
from functools import partial
from itertools import combinations
from types import SimpleNamespace
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.ml import Pipeline, feature
from pyspark.ml.classification import LogisticRegression
from pyspark.sql import DataFrame, SparkSession
from sklearn.metrics import log_loss

import aliaskit as ak
from simulations.later_designs import LaterDesign

MOST_ROWS = 20_000
CLUSTER = "local-cluster[2,1,1024]"
_QUICK_START = "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m"  # Short jobs do not repay full compiling.


def session(master: str) -> SparkSession:
    """Everything listens on 127.0.0.1 only."""
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    options: dict[str, Any] = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
        "spark.driver.extraJavaOptions": _QUICK_START,
        "spark.executor.extraJavaOptions": _QUICK_START,
    }
    return SparkSession.builder.master(master).config(map=options).getOrCreate()


def in_spark(design: LaterDesign, width: int) -> Any:
    """A `Trainer` of the study. Lists go to a HashingTF, and other features to a FeatureHasher."""
    spark = session("local[1]")
    rows = design.frame.sample(min(len(design.frame), MOST_ROWS), random_state=0)
    lists = [name for name in design.features if isinstance(rows[name].iloc[0], list)]
    plain = [name for name in design.features if name not in lists]
    rows = rows.astype(dict.fromkeys(plain, "string"))
    for first, second in combinations(list(plain), 2) if "crosses" in design.design else ():
        plain.append(f"{first}_by_{second}")
        rows[plain[-1]] = rows[first] + "&" + rows[second]
    split = design.cut(rows)
    whole, train, test = (spark.createDataFrame(pa.table(part)).cache() for part in (rows, split.train, split.test))

    each = width // (len(lists) + bool(plain))
    hashers: list[Any] = [feature.HashingTF(numFeatures=each, inputCol=name, outputCol=f"{name}_x") for name in lists]
    one_hot: list[Any] = [feature.CountVectorizer(inputCol=name, outputCol=f"{name}_x") for name in lists]
    if plain:
        hashers.append(feature.FeatureHasher(numFeatures=each, inputCols=plain, outputCol="plain_x"))
        indices, indicators = ([f"{name}_{suffix}" for name in plain] for suffix in "iv")
        one_hot += [
            feature.StringIndexer(inputCols=plain, outputCols=indices, handleInvalid="keep"),
            feature.OneHotEncoder(inputCols=indices, outputCols=indicators),  # The last level is the unseen one.
            feature.VectorAssembler(inputCols=indicators, outputCol="plain_x"),
        ]
    joining = feature.VectorAssembler(inputCols=[stage.getOutputCol() for stage in hashers], outputCol="features")
    model = LogisticRegression(labelCol="y", regParam=3 / len(split.train), standardization=False, maxIter=30)
    pipeline = Pipeline(stages=[*hashers, joining, model])

    def loss(whole_pipeline: Pipeline) -> float:
        scored = whole_pipeline.fit(train).transform(test).select("y", "probability").collect()
        return float(log_loss([y for y, _ in scored], [chances[1] for _, chances in scored]))

    def by_hand(remedy: str) -> tuple[float, float, float]:
        names = {"pipeline": pipeline.copy()}
        exec(remedy, names)
        if isinstance(names["encoder"], Pipeline):
            loss(names["encoder"])
        zero = feature.SQLTransformer(statement="SELECT y, 0 AS zero FROM __THIS__")
        none = Pipeline(stages=[zero, feature.VectorAssembler(inputCols=["zero"], outputCol="features"), model])
        return loss(none), loss(Pipeline(stages=[*one_hot, joining, model])), loss(pipeline)

    audit = partial(ak.audit, whole, y="y", time=design.time)
    by_ridge = partial(audit, encoder=Pipeline(stages=hashers))
    return SimpleNamespace(audit=partial(audit, encoder=pipeline), audit_without_model=by_ridge, by_hand=by_hand)


def clicks(spark: SparkSession, n_rows: int) -> DataFrame:
    """Every row has a time of its own, and one of 500 sites."""
    rows = spark.range(n_rows, numPartitions=2).selectExpr("id AS second", "pmod(xxhash64(id), 500) AS site")
    return rows.selectExpr("second", "string(site) AS site", "int(rand(0) < 0.1 + site % 9 / 10) AS label")


def driver_memory(spark: SparkSession, n_rows: int, max_iterations: int = 10) -> dict[str, float]:
    """In MB: what all tasks of an audit sent to the driver, Python's peak, and the JVM's live heap afterwards."""
    context: Any = spark.sparkContext
    group = f"audit of {n_rows} rows"
    context.setJobGroup(group, group)
    hasher = feature.FeatureHasher(numFeatures=256, inputCols=["site"], outputCol="features")
    pipeline = Pipeline(stages=[hasher, LogisticRegression(maxIter=max_iterations, tol=0)])
    tracemalloc.start()
    found = ak.audit(clicks(spark, n_rows), encoder=pipeline, y="label", time="second")
    _ = found.advice
    python_peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    context._jsc.sc().listenerBus().waitUntilEmpty()
    tracker = context.statusTracker()
    stages = {stage for job in tracker.getJobIdsForGroup(group) for stage in tracker.getJobInfo(job).stageIds}
    sent = sum(context._jsc.sc().statusStore().lastStageAttempt(stage).resultSize() for stage in stages)
    runtime = context._jvm.Runtime.getRuntime()
    runtime.gc()
    sizes = {"sent": sent, "python_peak": python_peak, "jvm_heap": runtime.totalMemory() - runtime.freeMemory()}
    return {"n_rows": n_rows, "gain_lost": found.summary["gain_lost"]} | {
        name: size / 1e6 for name, size in sizes.items()
    }


def main() -> None:
    with session(CLUSTER) as spark:
        driver_memory(spark, 10_000)  # Imports and compiling are no part of any size.
        print(
            pd.DataFrame([driver_memory(spark, 2 * 10**power) for power in (4, 5, 6)]).round(2).to_string(index=False)
        )


if __name__ == "__main__":
    main()
