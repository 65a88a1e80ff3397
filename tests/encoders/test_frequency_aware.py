import duckdb
import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from tests.helpers import TREES, random_frame

TAILS = ["bands", "pool", "hash"]


@pytest.mark.parametrize("tail", TAILS)
def test_nothing_is_aliased_when_every_level_fits(tail):
    encoder = ak.FrequencyAwareEncoder(9, tail).fit(TREES)
    assert ak.audit(TREES, encoder=encoder).summary["levels_aliased"] == 0
    assert encoder.transform(["teak"]).indices[0] not in set(encoder.mapping_["column"])


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize("seed", range(15))
def test_promises_hold_on_random_data(tail, seed):
    rng = np.random.default_rng(seed)
    frame = random_frame(rng, 500, rng.integers(1, 120, rng.integers(1, 5)), rng.uniform(0, 1.5), gaps=0.03)
    budget = int(rng.integers(frame.shape[1], 100))
    encoder = ak.FrequencyAwareEncoder(budget, tail).fit(frame)
    mapping, names = encoder.mapping_, encoder.get_feature_names_out()
    assert len(set(names)) == len(names) == encoder.transform(frame).shape[1] <= budget
    assert (encoder.transform(frame) != ak.FrequencyAwareEncoder(budget, tail).fit_transform(frame)).nnz == 0

    is_own = np.array(["=" in name or name.endswith("__missing") for name in names])
    own = mapping[is_own[mapping["column"]]]
    assert own["column"].is_unique
    assert not mapping.drop(own.index)["count"].max() > own["count"].min()
    assert not is_own[encoder.transform({name: [f"new{at}" for at in range(30)] for name in frame}).indices].any()

    chunked = ak.FrequencyAwareEncoder(budget, tail)
    for chunk in np.array_split(rng.permutation(500), 4):
        chunked.partial_fit(frame.iloc[chunk])
    pd.testing.assert_frame_equal(chunked.mapping_, mapping)

    if tail == "pool":  # Each pool displaces one level, which is no more frequent than the rarest one kept.
        found, counts = ak.audit(frame, encoder=encoder).summary, np.sort(mapping["count"])[::-1]
        displaced = counts[budget - frame.shape[1] : budget].sum() / counts.sum()
        assert -1e-12 <= found["signal_lost"] - counts[budget:].sum() / counts.sum() <= displaced + 1e-12


def test_bands_hold_similar_counts_and_unseen_levels_join_the_rarest(rng):
    frame = random_frame(rng, 20_000, (2000,))
    encoder = ak.FrequencyAwareEncoder(64, n_bands=3).fit(frame)
    bands = encoder.mapping_.groupby("column")["count"].agg(["min", "max", "size"]).query("size > 1")
    assert len(bands) == 3
    assert (bands["min"].to_numpy()[:-1] > bands["max"].to_numpy()[1:]).all()
    assert encoder.transform({"f0": ["new"]}).indices[0] == bands.index[-1] == encoder.unseen_columns_["f0"][0]


def test_min_count_denies_a_column():
    names = ak.FrequencyAwareEncoder(50, "pool", min_count=3).fit(list("aaabbc")).get_feature_names_out()
    assert names.tolist() == ["x0=a", "x0__rare"]


def test_no_level_name_is_reserved():
    levels = ["other"] * 9 + ["rare"] * 8 + [None] * 7 + ["missing"] * 6 + ["a", "b"]
    names = ak.FrequencyAwareEncoder(5).fit({"f": levels}).get_feature_names_out()
    assert names.tolist() == ["f=other", "f=rare", "f__missing", "f=missing", "f__rare"]
    assert len(set(ak.FrequencyAwareEncoder().fit({"a": ["b=c"], "a=b": ["c"]}).get_feature_names_out())) == 4


def test_the_mapping_joins_in_sql(rng):
    rows = random_frame(rng, sizes=(60,), gaps=0.05).reset_index()
    encoder = ak.FrequencyAwareEncoder(16).fit(rows[["f0"]])
    connection = duckdb.connect()
    connection.register("rows", rows).register("mapping", encoder.mapping_)
    joined = connection.sql('SELECT "column" FROM rows JOIN mapping ON f0 IS NOT DISTINCT FROM level ORDER BY index')
    assert joined.fetchnumpy()["column"].tolist() == encoder.transform(rows[["f0"]]).indices.tolist()


def test_bad_options():
    with pytest.raises(ak.InputError, match="too small for 2 features"):
        ak.FrequencyAwareEncoder(1).fit({"a": ["x"], "b": ["y"]})
    with pytest.raises(ak.InputError, match="Did you mean 'bands'"):
        ak.FrequencyAwareEncoder(tail="band").fit(TREES)
