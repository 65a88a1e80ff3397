import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

import aliaskit as ak
from aliaskit.models.glm import FAMILIES
from simulations.datasets import draw_outcome
from tests.helpers import level_effects, random_frame

ROWS = [
    "none",
    "one-hot",
    "ordinal",
    "pooled",
    "target",
    "binary-hash",
    "signed-hash",
    "frequency-aware",
    "effect-aware",
]


@pytest.mark.parametrize("family", FAMILIES)
def test_the_line_up(rng, family):
    frame = random_frame(rng, 3000, (100,), zipf=0.5, gaps=0.02)
    effect = level_effects(rng, frame, 0.8)
    frame["x"] = effect + rng.normal(size=3000)
    y = draw_outcome(rng, family, effect + 0.3 * frame["x"].to_numpy())
    found = ak.compare(frame, "f0", y, n_columns=16, covariates="x", family=family)
    table, coefficient = found.table, found.covariates.xs("x", level="covariate")
    assert table.index.tolist() == ROWS
    assert table["retained"][:2].tolist() == [0, 1]
    assert table.loc["effect-aware", "retained"] > 0.8 > 0.5 > table.loc[["signed-hash", "ordinal"], "retained"].max()
    assert (table["columns_used"][3:] <= 16).all()
    assert coefficient.loc["one-hot", "coefficient"] == pytest.approx(0.3, abs=0.13)
    assert coefficient.loc["signed-hash", "shift"] > 0.1
    assert len(found.levels) == 9 * 101
    assert found.levels.query("encoder == 'signed-hash'")["effect"].abs().nunique() <= 33
    assert found.verdict[0].startswith("Hashing into 16 columns")
    assert found.advice[0].kind == "one-hot"
    assert json.dumps(found.to_dict()) == json.dumps(
        ak.compare(frame, "f0", y, n_columns=16, covariates="x", family=family).to_dict()
    )


def test_scores_equal_scikit_learns(data):
    folds = KFold(4, shuffle=True, random_state=0)
    own = ak.compare(
        *data[:1], y=data[1], n_columns=32, cv=folds, model=Ridge(2.0, tol=1e-10), encoders={"mine": FeatureHasher(32)}
    ).table
    tuned = ak.compare(*data[:1], y=data[1], n_columns=32, cv=folds).table
    for name, encoder in (("one-hot", OneHotEncoder(handle_unknown="ignore")), ("signed-hash", ak.HashEncoder(32))):
        assert own.loc[name, "test_score"] == pytest.approx(
            cross_val_score(make_pipeline(encoder, Ridge(2.0, tol=1e-10)), *data, cv=folds).mean()
        )
        search = GridSearchCV(make_pipeline(encoder, Ridge()), {"ridge__alpha": [0.3, 1, 3, 10, 30]}, cv=3)
        assert tuned.loc[name, "test_score"] == pytest.approx(
            cross_val_score(search, *data, cv=folds).mean(), abs=0.004
        )
    assert own.loc["mine", "test_score"] == pytest.approx(own.loc["signed-hash", "test_score"])


def test_noise_is_no_difference(rng, data):
    found = ak.compare(data[0], y=rng.normal(size=2000), n_columns=16)
    assert found.table["retained"].isna().all()
    assert (found.table["test_score"] < 0.005).all()
    assert found.verdict[0].startswith("No encoder predicts clearly better")
    assert found.advice == []
    assert ak.compare(data[0], y=data[1], n_columns=2**24).verdict[0].endswith("costs little or nothing.")


def test_paired_errors_are_smaller_than_each_scores(data):
    row = ak.compare(data[0], y=data[1], n_columns=105).table.loc["frequency-aware"]
    assert row["difference_se"] < row["test_score_se"] / 3


@pytest.mark.parametrize("cv", [4, GroupKFold(4)])
def test_groups_reach_the_inner_folds(rng, cv):
    user = rng.integers(80, size=2000)
    y = rng.normal(size=80)[user] + 0.1 * rng.normal(size=2000)
    table = ak.compare({"id": user, "user": user}, "id", y, groups="user", cv=cv, n_columns=16).table
    assert (table["test_score"] < 0.05).all()
    assert (table.loc[["target", "effect-aware"], "train_score"] < 0.2).all()


def test_time_order_reaches_the_inner_folds(rng):
    day = np.arange(3000) // 30
    y = rng.normal(size=100)[day] + 0.1 * rng.normal(size=3000)
    wrapped = {"wrapped": make_pipeline(TargetEncoder(), StandardScaler())}
    table = ak.compare({"day": day}, y=y, cv=TimeSeriesSplit(3), n_columns=16, encoders=wrapped).table
    assert (table.loc[["target", "effect-aware", "wrapped"], "train_score"] < 0.3).all()
    assert ak.compare({"day": day}, y=y, n_columns=16).table.loc["target", "train_score"] > 0.9


def test_listed_folds_refer_to_the_rows_as_given(data):
    frame, y = data
    folds = list(KFold(3).split(frame))
    gappy = ak.compare(frame, y=np.where(np.arange(2000) < 500, np.nan, y), cv=folds, encoders=["one-hot"])
    shifted = [(train[train >= 500] - 500, test[test >= 500] - 500) for train, test in folds]
    pd.testing.assert_frame_equal(
        gappy.table, ak.compare(frame[500:], y=y[500:], cv=shifted, encoders=["one-hot"]).table
    )
    assert gappy.summary["n_dropped"] == 500


def test_an_integer_outcome_is_a_regression(rng, data):
    found = ak.compare(data[0], y=rng.choice([1, 2, 5], 2000), encoders=["target"])
    assert found.summary["family"] == "gaussian"
    assert found.table["n_columns"].to_dict() == {"none": 0, "one-hot": 110, "target": 2}


def test_several_widths_give_curves(data):
    found = ak.compare(data[0], y=data[1], n_columns=[8, 64, 512], cv=3)
    assert found.table.loc["signed-hash", "n_columns"].tolist() == [8, 64, 512]
    assert found.table.loc["signed-hash", "test_score"].is_monotonic_increasing
    assert {text.get_text() for text in found.plot().get_legend().get_texts()} == set(found.table.index) - {"none"}


def test_a_global_request_for_frames_changes_nothing(rng, data, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    frame, options = data[0].assign(x=rng.normal(size=2000)), {"y": data[1], "covariates": {"x": "spline"}, "cv": 2}
    with sklearn.config_context(transform_output="pandas"):
        found = ak.compare(frame, **options).table
    pd.testing.assert_frame_equal(found, ak.compare(frame, **options).table)


def test_text(rng):
    words = rng.integers(200, size=(800, 12))
    frame = pd.DataFrame({"text": [" ".join(f"w{word}" for word in row) for row in words]})
    encoders = {"tfidf": TfidfVectorizer(), "hashed": HashingVectorizer(n_features=32)}
    table = ak.compare(frame, y=rng.normal(size=200)[words].sum(axis=1), encoders=encoders, cv=3).table
    assert table.index.tolist() == ["none", "tfidf", "hashed"]
    assert table.loc["tfidf", "retained"] == 1 > 0.5 > table.loc["hashed", "retained"]


def test_a_model_that_needs_dense_input(data):
    model = HistGradientBoostingClassifier(max_iter=10)
    table = ak.compare(data[0], y=data[1] > 0, model=model, encoders=["target"], cv=2).table
    assert table.loc["target", "test_score"] > 0.1
    with pytest.raises(ak.InputError, match="predict_proba"):
        ak.compare(data[0], y=data[1] > 0, model=Ridge())


def test_noise_is_not_taken_for_equivalence():
    rng = np.random.default_rng(15)
    code = rng.integers(40, size=600)
    y = 0.55 * rng.normal(size=40)[code] + rng.normal(size=600)
    found = ak.compare({"f": code}, y=y, n_columns=8, encoders=["signed-hash"])
    assert found.table.loc["signed-hash", "retained"] < 0.5
    assert "little or nothing" not in found.verdict[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.arange(2000) > 1900, "cv": TimeSeriesSplit(3)}, "all have one outcome"),
        ({"cv": KFold}, "cv cannot split"),
        ({"cv": 1}, "cv must be"),
        ({"model": HistGradientBoostingClassifier()}, "model failed on this gaussian outcome"),
        ({"encoders": ["onehot"]}, "Did you mean 'one-hot'"),
        ({"n_columns": 1}, "too small for 2 features"),
        ({"n_columns": 2, "crosses": 2}, "too small for 3 features"),
        ({"encoder": ak.HashEncoder(8), "crosses": 2}, "leave out crosses"),
        ({"scheme": "vw", "encoders": ["signed-hash"]}, "has no signs"),
        ({"scheme": "vw", "n_columns": [100, 128]}, "powers of two"),
        ({"y": np.arange(2000) % 101, "family": "multinomial"}, "101 classes"),
        ({"model": KNeighborsRegressor(), "weights": np.arange(1, 2001)}, "sample_weight"),
    ],
)
def test_bad_input(data, options, message):
    with pytest.raises(ak.InputError, match=message):
        ak.compare(data[0], **{"y": data[1]} | options)


def test_a_result_is_plain_data(data):
    found = ak.compare(data[0], "f0", data[1], n_columns=np.int64(8), seed=np.int64(3), encoders=["signed-hash"])
    assert b"aliaskit." not in pickle.dumps(found._state())
    assert ak.Comparison._from_state(found._state()).to_dict() == found.to_dict()
    assert json.loads(json.dumps(found.parameters))["design"] == {"scheme": "sklearn", "seed": 3}


def test_a_covariate_with_many_categories_is_never_dense(rng):
    n_rows = 10_000
    frame = pd.DataFrame({"f": rng.integers(20, size=n_rows), "shop": rng.integers(400, size=n_rows).astype(str)})
    y = rng.normal(size=400)[frame["shop"].astype(int)] + rng.normal(size=n_rows)
    options = {"covariates": {"shop": "categorical"}, "encoders": ["one-hot"], "cv": 2}
    ak.compare(frame, "f", y, **options)  # Compiling takes memory too.
    tracemalloc.start()
    found = ak.compare(frame, "f", y, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < n_rows * 400 * 8 / 4
    assert found.table.loc["none", "test_score"] > 0.35
