"""Measuring rows that come in many chunks, from any engine and in any order."""

import tempfile
import tracemalloc

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import aliaskit as ak
from aliaskit.gain_lost import reading, training_rows
from aliaskit.io.streaming import Recorder
from tests.helpers import level_effects, random_frame

FEATURES = ["f0", "a.b"]
ENCODER = ak.HashEncoder(512, crosses=2)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reading, "ENTRIES_PER_BLOCK", 16_000)
    monkeypatch.setattr(training_rows, "_SAMPLE_ROWS", 3000)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(5)
    frame = random_frame(rng, 20_000, (300, 8), gaps=0.02).set_axis(FEATURES, axis=1)
    y = level_effects(rng, frame) + rng.normal(size=len(frame))
    grade = np.array(["low", "mid", "top"])[np.digitize(y, np.quantile(y, [0.3, 0.7]))]
    return frame.assign(
        y=np.where(rng.random(len(y)) < 0.01, np.nan, y), grade=grade, shop=rng.choice(["x", "z"], len(y))
    )


def figures(data, y="y", encoder=ENCODER):
    summary = ak.audit(data, FEATURES, encoder=encoder, y=y, covariates=["shop"]).summary
    return summary["gain_lost"], summary["gain_lost_se"]


def as_dask(frame):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=3)


@pytest.mark.parametrize(
    "carrier",
    [
        pa.table,
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).lazy(),
        lambda frame: duckdb.from_arrow(pa.table(frame)),
        as_dask,
    ],
)
def test_every_engine_gives_the_same_figures(data, carrier):
    assert figures(carrier(data)) == figures(data)
    assert figures(carrier(data), "grade", ak.FrequencyAwareEncoder(64)) == figures(
        data, "grade", ak.FrequencyAwareEncoder(64)
    )


def test_duckdb_gives_the_same_figures_from_hashes_of_its_text(data):
    awkward = data.assign(f0=data["f0"].replace({"level_0": "", "level_1": "LEVEL_2", "level_3": "é" * 40}))
    awkward["a.b"] = pd.factorize(awkward["a.b"])[0]
    rows = duckdb.from_arrow(pa.table(awkward)).project("* REPLACE (f0 COLLATE nocase AS f0)")
    assert figures(rows, encoder=ak.HashEncoder(128)) == figures(awkward, encoder=ak.HashEncoder(128))


def test_spark_streams_its_rows(data, spark):
    assert figures(spark.createDataFrame(pa.table(data))) == figures(data)


@pytest.mark.parametrize("y", ["y", "grade"])
def test_sorted_rows_and_rows_in_one_block_agree_within_the_error(data, monkeypatch, y):
    found = [figures(data.sort_values(key), y) for key in ("f0", "shop", y)]
    monkeypatch.undo()
    whole, _ = figures(data, y)
    assert whole > 0.05
    for gain_lost, se in found:
        assert abs(gain_lost - whole) < 3 * se


def test_memory_does_not_follow_the_rows_and_no_file_is_left(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(reading, "ENTRIES_PER_BLOCK", 50_000)

    def peak(n_rows):
        rows = duckdb.sql(f"select hash(i) % 50 as a, a + hash(i + 1) % 99 as y from range({n_rows}) as t(i)")
        tracemalloc.start()
        audit = ak.audit(rows, "a", y="y", encoder=ak.HashEncoder(16))
        assert audit.summary["gain_lost"] > 0.3
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert not list(tmp_path.iterdir())
        return found

    peak(100_000)  # Loads the kernels.
    assert peak(800_000) < 1.5 * peak(200_000)


def test_values_cannot_be_matched_to_a_lazy_frame(data):
    with pytest.raises(ak.InputError, match="names of its columns"):
        figures(pl.from_pandas(data).lazy(), data["y"].to_numpy())


def test_a_third_value_in_a_late_chunk_changes_the_family(data):
    y = (data["y"] > 0).astype(float)
    assert ak.audit(data, FEATURES, y=y).parameters["family"] == "binomial"
    y[19_999] = 0.5
    assert ak.audit(data, FEATURES, y=y).parameters["family"] == "gaussian"


@pytest.mark.parametrize("order", [1, -1])
def test_numbers_in_one_chunk_and_text_in_another_are_refused(order):
    first, second = [pd.Series([1, 2], dtype=object), pd.Series(["?", 2])][::order]
    recorder = Recorder("y")
    recorder.record(first)
    if order == 1:
        with pytest.raises(ak.InputError, match="numbers in some rows and text in others"):
            recorder.record(second)
    else:
        assert recorder.record(second).tolist() == [2, 1]
