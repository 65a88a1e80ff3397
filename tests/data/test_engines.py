"""Counting inside the user's engine, on a real local Spark session and a real Dask cluster."""

from importlib.util import find_spec

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import aliaskit as ak
from aliaskit.data.plan import Plan
from aliaskit.io.counting import count_levels
from aliaskit.io.frames import Table
from tests.data.awkward import KINDS, counts_of, draw, expected
from tests.helpers import random_frame


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    found = random_frame(rng, 3000, (300, 20), gaps=0.05)
    return found.assign(code=rng.integers(50, size=3000), flag=rng.random(3000) < 0.3, n=rng.integers(4, size=3000))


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


@pytest.fixture(scope="module")
def design_rows():
    """Each kind of feature, with gaps, empty lists, repeats and zeros."""
    rng = np.random.default_rng(1)

    def column(cell, gap=None):
        return [gap if rng.random() < 0.1 else cell() for _ in range(300)]

    def words():
        return rng.choice(["oak", "Oak", "elm", "a.b"], rng.integers(4)).tolist()

    def pairs():
        return [{"name": word, "value": rng.choice([0.0, 1.0, -2.5, rng.normal()])} for word in words()]

    return pa.table(
        {
            "user": column(lambda: f"u{rng.integers(5)}"),
            "tags": column(words),
            "ids": column(lambda: [2**60 + int(at) for at in rng.integers(3, size=rng.integers(3))]),
            "joined": column(lambda: "|".join([*words(), *[""] * rng.integers(2)])),
            "valued": column(pairs),
            "price": column(lambda: rng.choice([0.0, np.nan, 3.0, rng.normal()])),
            "n": rng.integers(3, size=300),
            "w": column(lambda: rng.choice([0.0, np.nan, *rng.random(6)])),
        }
    )


def assert_same_design(data, rows, inputs=("user", "tags", "ids", "joined", "valued", "price")):
    crosses = [("user", "tags"), ("tags", "ids"), ("tags", "tags"), ("joined", "price"), ("valued", "user", "price")]
    crosses = [parents for parents in [*crosses, ("price", "price")] if set(parents) <= set(inputs)]
    plan = Plan(tuple(inputs), tuple(crosses), ("price",), {"joined": "|"})
    in_memory = {name: rows[name].to_pylist() for name in rows.column_names}
    for options in ({}, {"counts": "n", "weights": "w"}):
        found, wanted = (count_levels(Table(table), plan, **options) for table in (data, in_memory))
        assert found.n_rows == wanted.n_rows
        assert len(wanted) > 20
        tables = [levels.table(size=levels.weight).sort_values(["feature", "level"]) for levels in (found, wanted)]
        pd.testing.assert_frame_equal(*(table.reset_index(drop=True) for table in tables))


@pytest.mark.parametrize("wrap", [pa.table, pl.from_arrow, lambda rows: pl.from_arrow(rows).lazy(), duckdb.from_arrow])
def test_crosses_lists_and_numeric_features_in_local_engines(design_rows, wrap):
    assert_same_design(wrap(design_rows), design_rows)


@pytest.mark.parametrize(
    "wrap", [pa.Table.to_pandas, pa.table, lambda rows: pl.from_arrow(rows).lazy(), duckdb.from_arrow]
)
def test_a_row_whose_weight_is_zero_or_missing_is_left_out(wrap):
    def rows(weights):
        return wrap(pa.table({"tree": ["oak", "oak", "oak", "ash", "ash", "yew"], "w": weights}))

    weighted = rows([1.5, 0, None, 1, 1, np.nan])
    found = ak.audit(weighted, weights="w")
    assert (counts_of(found), found.summary["n_rows"]) == ({"oak": 1, "ash": 2}, 3)
    encoder = ak.FrequencyAwareEncoder(4, min_count=2).fit(weighted, sample_weight="w")
    assert encoder.get_feature_names_out().tolist() == ["tree=ash", "tree__rare", "tree__unseen"]
    for weights, cause in [
        ([1, 2, 3, 4, 5, -1], "holds -1"),
        ([1, 2, 3, 4, 5, np.inf], "infinite"),
        (list("abcdef"), "must hold numbers"),
        ([0.0, None] * 3, "no rows whose weight 'w' is above 0"),
    ]:
        with pytest.raises(ak.InputError, match=cause):
            ak.audit(rows(weights), weights="w")


def test_duckdb_maps_and_collated_lists():
    rows = duckdb.sql("SELECT MAP {'a': 2.0::DOUBLE, 'A': 0} AS m, ['x' COLLATE NOCASE, 'X'] AS f FROM range(3)")
    assert counts_of(ak.audit(rows, ["m", "f"])) == {"a": 3, "x": 3, "X": 3}


def test_an_infinite_numeric_feature_is_refused_in_an_engine():
    with pytest.raises(ak.InputError, match="'x' holds infinite values"):
        ak.audit(pl.LazyFrame({"x": [1, np.inf]}, {"x": pl.Float64}), encoder=ak.HashEncoder(numeric=["x"]))


def test_designs_and_awkward_values_in_dask(design_rows):
    dask = pytest.importorskip("dask")
    dd = pytest.importorskip("dask.dataframe")

    def partitioned(table):
        return dd.from_pandas(table.to_pandas(types_mapper=pd.ArrowDtype), npartitions=3)

    assert_same_design(partitioned(design_rows), design_rows)
    for kind in KINDS:
        values, array = draw(kind)
        assert counts_of(ak.audit(partitioned(pa.table({"^a.b$": array})))) == expected(values), kind
    values = draw("int64")[0]
    with dask.config.set({"dataframe.convert-string": False}):
        objects = dd.from_pandas(pd.DataFrame({"f": values}, dtype=object), npartitions=3)
        assert counts_of(ak.audit(objects)) == expected(values)


def test_designs_and_awkward_values_in_spark(design_rows, spark):
    assert_same_design(spark.createDataFrame(design_rows).cache(), design_rows)
    for kind in ("text", "int64", "int128", "decimal", "float64", "float32", "date", "duration"):
        values, array = draw(kind)
        assert counts_of(ak.audit(spark.createDataFrame(pa.table({"a.`b": array})))) == expected(values), kind
    twins = spark.sql("SELECT x COLLATE UTF8_LCASE AS f FROM VALUES ('Paris'), ('paris'), ('PARIS') AS t(x)")
    for cell in ("f", "array(f)", "map(f, 2)"):
        assert counts_of(ak.audit(twins.selectExpr(f"{cell} AS g"))) == {"Paris": 1, "paris": 1, "PARIS": 1}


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


@pytest.mark.parametrize("values", [[None, None], [np.nan, None], [np.nan, 1.0], [None, "no"]])
def test_an_engine_tells_whether_a_column_is_all_missing(values):
    rows = pa.table({"y": pa.array(values, None if any(values) else pa.int64())})
    for data in (rows, pl.from_arrow(rows).lazy(), duckdb.from_arrow(rows)):
        assert Table(data).is_all_missing("y") == (values[1] is None)
