"""Counting inside the user's engine, on a real local Spark session and a real Dask cluster."""

import os
import shutil
import sys
from importlib.util import find_spec

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import aliaskit as ak
from tests.helpers import random_frame


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    found = random_frame(rng, 3000, (300, 20), gaps=0.05)
    return found.assign(code=rng.integers(50, size=3000), flag=rng.random(3000) < 0.3, n=rng.integers(4, size=3000))


@pytest.fixture(scope="module")
def spark(needs):
    needs(find_spec("pyspark") and shutil.which("java"), "needs the spark extra and Java")
    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    from pyspark.sql import SparkSession

    builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.driver.host", "127.0.0.1").config("spark.driver.bindAddress", "127.0.0.1")
    session = builder.config("spark.sql.shuffle.partitions", 2).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="module")
def cluster(needs):
    needs(find_spec("distributed"), "needs the dask extra")
    from distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as workers, Client(workers) as client:
        assert len(client.nthreads()) == 2
        yield client


def assert_same_as_pandas(data, frame):
    features = ["f0", "f1", "code", "flag"]
    for options in ({"encoder": ak.HashEncoder(64)}, {"encoder": ak.FrequencyAwareEncoder(64), "counts": "n"}):
        assert ak.audit(data, features, **options).to_dict() == ak.audit(frame, features, **options).to_dict()
    pd.testing.assert_frame_equal(*(ak.FrequencyAwareEncoder(64).fit(rows).mapping_ for rows in (data, frame)))


def assert_rows_are_not_collected(data):
    calls = (
        lambda: ak.effects(data, "f0", y="n"),
        lambda: ak.compare(data, "f0", y="n"),
        lambda: ak.HashEncoder().fit_transform(data),
    )
    for call in calls:
        with pytest.raises(ak.InputError, match="needs rows in memory"):
            call()


@pytest.mark.parametrize(
    "wrap",
    [
        pa.table,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: duckdb.from_arrow(pa.table(frame)),
    ],
)
def test_local_engines(frame, wrap):
    assert_same_as_pandas(wrap(frame), frame)


def test_dask(frame, cluster):
    import dask.dataframe as dd

    data = dd.from_pandas(frame, npartitions=4)
    assert_same_as_pandas(data, frame)
    assert_rows_are_not_collected(data)


def test_spark(frame, spark):
    data = spark.createDataFrame(pa.table(frame))
    assert_same_as_pandas(data, frame)
    assert_rows_are_not_collected(data)


def test_the_spark_scheme_against_the_live_feature_hasher(frame, spark):
    from pyspark.ml.feature import FeatureHasher

    rows = frame[:300].assign(n=lambda rows: rows["n"].astype(float))
    data = spark.createDataFrame(pa.table(rows))
    hasher = FeatureHasher(inputCols=list(rows), categoricalCols=["code", "n"], outputCol="out", numFeatures=1000)
    live = np.array([row.out.toArray() for row in hasher.transform(data).collect()])
    encoder = ak.HashEncoder(1000, "spark")
    assert (encoder.fit_transform(rows).toarray() == live).all()
    columns = ak.audit(data, encoder=encoder).columns
    assert (np.bincount(columns["column"], columns["count"], 1000) == live.sum(axis=0)).all()


@pytest.mark.parametrize("kind", [pl.Int128, pl.UInt128, pl.Object])
@pytest.mark.parametrize("repeats", [1, 40_000])
def test_polars_types_that_arrow_lacks(kind, repeats):
    frame = pl.DataFrame({"id": pl.Series([7, 2**100, None] * repeats, dtype=kind)})
    text = pd.DataFrame({"id": ["7", str(2**100), None] * repeats})
    for data in (frame, frame.lazy()):
        pd.testing.assert_frame_equal(ak.audit(data).levels, ak.audit(text).levels)
        assert not (ak.HashEncoder().fit_transform(data) != ak.HashEncoder().fit_transform(text)).nnz
