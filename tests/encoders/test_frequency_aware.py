from importlib.util import find_spec

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import aliaskit as ak
from tests.helpers import HOSTILE, TREES, level_effects, random_frame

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


def test_bands_hold_similar_counts(rng):
    frame = random_frame(rng, 20_000, (2000,))
    encoder = ak.FrequencyAwareEncoder(64, n_bands=3).fit(frame)
    bands = encoder.mapping_.groupby("column")["count"].agg(["min", "max", "size"]).query("size > 1")
    assert len(bands) == 3
    assert (bands["min"].to_numpy()[:-1] > bands["max"].to_numpy()[1:]).all()


@pytest.mark.parametrize("seed", range(6))
def test_unseen_levels_share_a_column_with_no_level_or_with_all(seed):
    rng = np.random.default_rng(seed)
    frame = random_frame(rng, 300, rng.integers(1, 25, 3), rng.uniform(0, 1.5))
    n_levels = frame.nunique().sum()
    for budget in range(3, n_levels + 5):
        encoder = ak.FrequencyAwareEncoder(budget).fit(frame)
        assert min(budget - 1, n_levels) * 0.6 <= encoder.n_columns_ <= budget
        for name, columns in encoder.mapping_.groupby("feature")["column"]:
            assert columns.isin(encoder.unseen_columns_[name]).nunique() == 1
    assert encoder.mapping_["column"].is_unique


def test_later_ratings_are_predicted_better_than_under_a_hash():
    from simulations.later_designs import BY_NAME

    frame = BY_NAME["movielens"].frame
    train, test = frame[:80_000], frame[80_000:]

    def later_log_loss(encoder, columns):
        model = make_pipeline(encoder, LogisticRegression(solver="liblinear")).fit(train[columns], train["y"])
        return log_loss(test["y"], model.predict_proba(test[["userId", "movieId"]]))

    hashed = later_log_loss(ak.HashEncoder(2048), ["userId", "movieId"])
    by_count = later_log_loss(ak.FrequencyAwareEncoder(2048), ["userId", "movieId"])
    by_time = later_log_loss(ak.FrequencyAwareEncoder(2048, time="timestamp"), ["userId", "movieId", "timestamp"])
    assert max(by_time, by_count) < min(hashed, np.log(2))


def test_time_ranks_levels_by_their_recent_rows_in_any_engine(rng):
    frame = random_frame(rng, 600, (40,)).assign(day=rng.integers(0, 50, 600), w=rng.integers(3, size=600))
    frame["f0"] += (frame["day"] // 10).astype(str)
    counted = frame.query("w > 0")
    share_later = (counted["day"].to_numpy() > counted[["day"]].to_numpy()).mean(axis=1)
    recent = (counted["w"] * 0.5 ** (10 * share_later)).groupby(counted["f0"]).sum()
    expected = [f"f0={level}" for level in recent.nlargest(7).index]

    dates = (pd.Timestamp("2023-12-10") + pd.to_timedelta(frame["day"], "D")).dt.strftime("%m/%d/%Y")
    dated = pl.from_pandas(frame.assign(day=dates))
    encoder = ak.FrequencyAwareEncoder(8, "pool", time="day")
    for data in (frame, dated.lazy(), duckdb.from_arrow(dated.to_arrow())):
        assert encoder.fit(data, sample_weight="w").get_feature_names_out()[:7].tolist() == expected
    written = encoder.fit_transform(frame[["day", "f0"]], sample_weight=frame["w"])
    assert encoder.get_feature_names_out()[:7].tolist() == expected
    assert (written != encoder.transform(frame[["f0"]])).nnz == 0


def test_rows_with_no_time_count_as_the_earliest():
    frame = {"f": list("aaab"), "t": [None, None, None, 1]}
    assert ak.FrequencyAwareEncoder(2, "pool", time="t").fit(frame).get_feature_names_out()[0] == "f=b"


@pytest.mark.parametrize("tail", TAILS)
def test_a_width_for_each_feature_is_an_encoder_for_each(tail, rng):
    frame = random_frame(rng, 500, (60, 30))
    widths = {"f1": 12, "f0": 20}
    encoder = ak.FrequencyAwareEncoder(widths, tail, reserve=0.1).fit(frame[:300])
    each = [ak.FrequencyAwareEncoder(widths[name], tail, reserve=0.1).fit(frame[[name]][:300]) for name in frame]
    expected = sparse.hstack([one.transform(frame[one.feature_names_in_]) for one in each])
    assert (encoder.transform(frame) != expected).nnz == 0


def test_min_count_denies_a_column():
    names = ak.FrequencyAwareEncoder(50, "pool", min_count=3).fit(list("aaabbc")).get_feature_names_out()
    assert names.tolist() == ["x0=a", "x0__rare"]


def test_no_level_name_is_reserved():
    levels = ["other"] * 9 + ["rare"] * 8 + [None] * 7 + ["missing"] * 6 + ["a", "b"]
    names = ak.FrequencyAwareEncoder(5, "pool").fit({"f": levels}).get_feature_names_out()
    assert names.tolist() == ["f=other", "f=rare", "f__missing", "f=missing", "f__rare"]
    assert len(set(ak.FrequencyAwareEncoder().fit({"a": ["b=c"], "a=b": ["c"]}).get_feature_names_out())) == 4


@pytest.mark.parametrize("tail", TAILS)
def test_a_few_rows_get_the_columns_that_many_do(tail, rng):
    frame = pd.DataFrame({"a": rng.choice(TREES, 700), "b": rng.zipf(1.5, 700)})
    encoder = ak.FrequencyAwareEncoder(24, tail, reserve=0.2).fit(frame[400:]).update(frame[400:].assign(a="new"))
    few = [encoder.transform(frame[at : at + 2].to_dict("records")) for at in range(0, 200, 2)]
    assert (sparse.vstack(few) != encoder.transform(frame)[:200]).nnz == 0


def test_bad_options():
    with pytest.raises(ak.InputError, match="too small for 2 features"):
        ak.FrequencyAwareEncoder(1).fit({"a": ["x"], "b": ["y"]})
    with pytest.raises(ak.InputError, match="gives no width for 'b'"):
        ak.FrequencyAwareEncoder({"a": 4}).fit({"a": ["x"], "b": ["y"]})
    with pytest.raises(ak.InputError, match="Unknown time column 'ts'"):
        ak.FrequencyAwareEncoder(time="ts").fit({"a": ["x"], "t": [1]})
    with pytest.raises(ak.InputError, match="time must name a column of X; got a Series"):
        ak.FrequencyAwareEncoder(time=pd.Series([1])).fit({"a": ["x"]})
    with pytest.raises(ak.InputError, match="'t' is missing in every row"):
        ak.FrequencyAwareEncoder(time="t").fit({"a": ["x"], "t": [None]})
    with pytest.raises(ak.InputError, match="partial_fit cannot be used with time"):
        ak.FrequencyAwareEncoder(time="t").partial_fit({"a": ["x"], "t": [1]})
    with pytest.raises(ak.InputError, match="Did you mean 'bands'"):
        ak.FrequencyAwareEncoder(tail="band").fit(TREES)
    with pytest.raises(ak.InputError, match="Reserve a smaller share"):
        ak.FrequencyAwareEncoder(reserve=1).fit(TREES)
    with pytest.raises(ak.InputError, match="no rows whose weight 'w' is above 0"):
        ak.FrequencyAwareEncoder().fit({"a": ["x"], "w": [0]}, sample_weight="w")
    with pytest.raises(ak.InputError, match="sample_weight holds -1"):
        ak.FrequencyAwareEncoder().fit(["a"], sample_weight=[-1])


def test_crosses_and_lists_equal_their_joined_and_counted_text(rng):
    frame = random_frame(rng, 500, (12, 5))
    frame["tags"] = [list(rng.choice(TREES, size)) for size in rng.integers(4, size=500)]
    encoder = ak.FrequencyAwareEncoder(4096, crosses=[("f0", "f1"), ("f1", "tags")])
    matrix = encoder.fit_transform(frame).toarray()
    names = encoder.get_feature_names_out()
    for row, (f0, f1, tags) in zip(matrix, frame.itertuples(index=False), strict=True):
        expected = [f"f0={f0}", f"f1={f1}", f"f0*f1={f0}*{f1}"]
        expected += [name for tag in tags for name in (f"tags={tag}", f"f1*tags={f1}*{tag}")]
        assert sorted(np.repeat(names, row.astype(int))) == sorted(expected)


@pytest.mark.parametrize("tail", TAILS)
def test_whole_weights_are_repeated_rows_in_any_engine(tail, rng):
    frame = random_frame(rng, 400, (60, 5, 4), gaps=0.03)
    frame["f2"] = frame["f2"] + ",x"
    weights = rng.integers(4, size=400)
    encoder = ak.FrequencyAwareEncoder(50, tail, crosses=[("f0", "f1"), ("f1", "f2")], split={"f2": ","})
    expected = encoder.fit(frame.iloc[np.repeat(np.arange(400), weights)]).transform(frame).toarray()
    names = encoder.get_feature_names_out().tolist()
    assert not np.array_equal(encoder.fit_transform(frame).toarray(), expected)
    assert np.array_equal(encoder.fit_transform(frame, sample_weight=weights / 8).toarray(), expected)
    weighted = pl.from_pandas(frame.assign(w=weights))
    for data in (weighted, weighted.lazy(), duckdb.from_arrow(weighted.to_arrow())):
        assert np.array_equal(encoder.fit(data, sample_weight="w").transform(frame).toarray(), expected)
        assert encoder.get_feature_names_out().tolist() == names
    encoder.fit(frame[:99], sample_weight=weights[:99]).partial_fit(frame[99:], sample_weight=weights[99:])
    assert np.array_equal(encoder.transform(frame).toarray(), expected)


def test_weights_are_routed():
    with sklearn.config_context(enable_metadata_routing=True):
        encoder = ak.FrequencyAwareEncoder(2, "pool", min_count=4).set_fit_request(sample_weight=True)
        pipeline = make_pipeline(encoder, Ridge().set_fit_request(sample_weight=True))
        pipeline.fit([["a"], ["a"], ["b"]], [0, 0, 1], sample_weight=np.array([1, 1, 5]))
    assert encoder.get_feature_names_out().tolist() == ["x0=b", "x0__rare"]
    assert encoder.mapping_["weight"].tolist() == [2, 5]


@pytest.mark.parametrize(
    "encoder",
    [ak.FrequencyAwareEncoder(400, crosses=2), ak.HashEncoder(8, per_feature=True), ak.EffectAwareEncoder(8)],
    ids=lambda encoder: type(encoder).__name__,
)
def test_boosters_take_the_names(encoder, rng, needs):
    needs(find_spec("lightgbm") and find_spec("xgboost"), "needs LightGBM and XGBoost")
    import lightgbm
    import xgboost

    levels = [
        *HOSTILE,
        "c d",
        "c_d",
        "a_b",
        "a:b",
        "a_b#3",
        "a\nb",
        "a\0b",
        'a"b',
        "a,b",
        "[0, 5)",
        "\\",
        "",
        "é",
        None,
    ]
    frame = pd.DataFrame({"a:[b]": rng.choice(np.array(levels), 600), "a_(b)": rng.choice(["{", "(", None], 600)})
    y = level_effects(rng, frame)
    encoded = encoder.set_output(transform="pandas").fit_transform(frame, y)
    assert encoded.columns.is_unique
    booster = lightgbm.LGBMRegressor(n_estimators=2, n_jobs=1, verbose=-1).fit(encoded, y).booster_
    reread = lightgbm.Booster(model_str=booster.model_to_string())
    assert reread.dump_model()["feature_names"] == [name.replace(" ", "_") for name in encoded]
    assert xgboost.XGBRegressor(n_estimators=2, n_jobs=1).fit(encoded, y).predict(encoded).std() > 0
