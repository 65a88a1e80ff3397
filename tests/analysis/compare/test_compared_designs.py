"""Each row's score equals that of the real encoder in a scikit-learn pipeline."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler, TargetEncoder

import aliaskit as ak

FOLDS = KFold(3, shuffle=True, random_state=0)
MODEL = Ridge(2.0, tol=1e-10)


def scores(frame, y, **options):
    return ak.compare(frame, y=y, cv=FOLDS, model=MODEL, **options).table["test_score"]


def piped(X, y, *steps):
    return pytest.approx(cross_val_score(make_pipeline(*steps, MODEL), X, y, cv=FOLDS).mean(), abs=1e-6)


@pytest.mark.parametrize(
    ("features", "design"),
    [
        (["a", "b"], {"crosses": 2}),
        (["a", "tags"], {"crosses": [("a", "tags")], "n_hashes": 3}),
        (["a", "price", "valued"], {"numeric": ["price"], "crosses": ["a*price"]}),
        (["joined"], {"split": {"joined": ","}, "seed": 5}),
        (["a", "b"], {"crosses": 2, "scheme": "vw"}),
        (["a", "b", "tags"], {"crosses": ["a*b", "a*tags"], "drop": ["b", "a*tags"]}),
        (["a", "b"], {"per_feature": True, "missing": "hash"}),
    ],
)
def test_hashed_rows_are_what_the_encoder_writes(clicks, features, design):
    X, y = clicks[features].copy(), clicks["y"]
    if "a" in X:
        X.loc[::7, "a"] = None
    encoder = ak.HashEncoder(32, **design)
    expected = piped(X, y, encoder)
    row = "binary-hash" if "scheme" in design else "signed-hash"
    assert scores(X, y, n_columns=32, encoders=[row], **design)[row] == expected
    by_encoder = scores(X, y, encoder=encoder, encoders=[row])
    assert by_encoder["encoder"] == by_encoder[row] == expected
    assert scores(X, y, encoders=["one-hot", ("mine", encoder)])["mine"] == expected
    assert by_encoder["one-hot"] == piped(X, y, ak.HashEncoder(2**18, **design | {"missing": "hash", "n_hashes": 1}))


def test_tables(clicks):
    X, y = clicks[["a", "b"]], clicks["y"]
    tables = {"b": 5, "a": 7}
    assert scores(X, y, n_columns=tables)["signed-hash"] == piped(X, y, ak.HashEncoder(tables))


def test_every_built_in_row_sees_the_crosses_lists_and_numeric_features(clicks):
    found = ak.compare(clicks, ["a", "b", "tags", "price"], "y", crosses=["a*b"], numeric="price", n_columns=2048, cv=3)
    table = found.table
    assert table.loc["one-hot", "n_columns"] == 12 + 8 + 30 + 1 + 96
    assert table.loc["one-hot", "test_score"] > 0.88
    assert (table["retained"].drop(["none", "ordinal"]) > 0.85).all()  # Each of the three carries a quarter or more.
    assert found.parameters["design"] == {"scheme": "sklearn", "crosses": [["a", "b"]], "numeric": ["price"]}


def test_rows_on_codes_equal_scikit_learns_encoders(data):
    X, y = data
    X = X.assign(rare=[f"r{at}" if at < 30 else "common" for at in range(len(X))])
    found = scores(X, y, n_columns=40)
    pooled = OneHotEncoder(max_categories=15, handle_unknown="infrequent_if_exist")
    ordinal = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    assert found["pooled"] == piped(X, y, pooled)
    assert found["ordinal"] == piped(X, y, ordinal, StandardScaler())
    assert found["frequency-aware"] == piped(X, y, ak.FrequencyAwareEncoder(40))
    own = {"target": "target", "theirs": make_pipeline(TargetEncoder(), StandardScaler())}
    found = scores(X, y, encoders=own)
    assert found["target"] == pytest.approx(found["theirs"], abs=1e-6)


def test_own_encoders_keep_their_own_crosses(clicks):
    X, y = clicks[["a", "b"]], clicks["y"]
    hashed_tail = ak.FrequencyAwareEncoder(64, "hash", crosses=2)
    own = {"tail": hashed_tail, "grouped": ak.EffectAwareEncoder(16, crosses=2), "plain": ak.EffectAwareEncoder(16)}
    found = scores(X, y, encoders={"one-hot": "one-hot"} | own)
    assert found["tail"] == piped(X, y, hashed_tail)
    assert found["grouped"] > 0.1 + max(found["plain"], found["one-hot"])


def test_a_feature_hasher_with_its_own_input(clicks):
    lists, hasher = clicks["tags"].tolist(), FeatureHasher(16, input_type="string")
    found = scores(lists, clicks["y"], encoder=hasher, encoders=["one-hot", ("listed", hasher)])
    assert found["encoder"] == piped(lists, clicks["y"], hasher)
    assert found["listed"] == piped(lists, clicks["y"], hasher)


def test_text_is_a_list_of_tokens(clicks):
    text, vectorizer = clicks["joined"], HashingVectorizer(n_features=16)
    found = scores(text.to_frame(), clicks["y"], encoder=vectorizer)
    assert found["encoder"] == piped(text, clicks["y"], vectorizer)
    assert found["one-hot"] == piped(text, clicks["y"], TfidfVectorizer(use_idf=False))
    assert found["effect-aware"] > 0.9 * found["one-hot"]


def test_the_effect_aware_row_adjusts_for_covariates(rng):
    level = rng.integers(200, size=5000)
    x = 2 * rng.normal(size=200)[level] + rng.normal(size=5000)
    y = x + 0.5 * rng.normal(size=200)[level] + rng.normal(size=5000)
    own = {"blind": ak.EffectAwareEncoder(16), "adjusted": ak.EffectAwareEncoder(16, covariates=["x"])}
    frame = pd.DataFrame({"level": level, "x": x})
    found = ak.compare(frame, y=y, covariates="x", n_columns=16, cv=3, encoders={"built-in": "effect-aware"} | own)
    retained = found.table["retained"]
    assert retained["adjusted"] == retained["effect-aware"] > 0.9 > 0.7 > retained["blind"]


def test_a_leaky_transformer_is_refitted_while_the_penalty_is_tuned(rng):
    class LevelMeans:
        def fit_transform(self, X, y):
            self.means = pd.Series(y).groupby(X["id"].to_numpy()).mean()
            return self.transform(X)

        def transform(self, X):
            return X["id"].map(self.means).fillna(0).to_numpy()[:, None]

    frame = pd.DataFrame({"id": rng.integers(400, size=1000)})
    table = ak.compare(frame, y=rng.normal(size=1000), cv=2, encoders=["one-hot", ("leaky", LevelMeans())]).table
    assert table.loc["leaky", "test_score"] > -0.05


def test_the_order_of_rows_changes_nothing(data):
    X, y = data
    folds = list(FOLDS.split(X))
    flipped = [(len(y) - 1 - train, len(y) - 1 - test) for train, test in folds]
    options = {"n_columns": 24, "model": MODEL, "encoders": ["pooled", "ordinal", "frequency-aware"]}
    forward = ak.compare(X, y=y, cv=folds, **options).table
    assert np.allclose(ak.compare(X[::-1], y=y[::-1], cv=flipped, **options).table["test_score"], forward["test_score"])


@pytest.mark.parametrize("is_binomial", [False, True])
def test_a_numeric_feature_far_from_zero_is_fitted(rng, is_binomial):
    frame = pd.DataFrame({"shop": rng.integers(30, size=2000), "day": 45_000 + rng.normal(size=2000)})
    y = frame["day"] - 45_000 + rng.normal(size=30)[frame["shop"]] + rng.normal(size=2000)
    options = {"y": y > 0 if is_binomial else y, "numeric": "day", "cv": 2, "encoders": ["signed-hash"]}
    centred = ak.compare(frame.assign(day=frame["day"] - 45_000), **options).table["test_score"]
    assert ak.compare(frame, **options).table["test_score"].tolist() == pytest.approx(centred.tolist(), abs=0.002)


def test_the_ordinal_row_is_tuned_for_levels_that_it_has_not_seen(rng):
    """The rank of a cross with a level a row follows its first parent in training, and is -1 afterwards."""
    frame = pd.DataFrame({"a": rng.integers(50, size=2000), "id": np.arange(2000)})
    y = np.sqrt(frame["a"]) + rng.normal(size=2000)
    table = ak.compare(frame, y=y, crosses=2, drop=["a", "id"], cv=2, encoders=["ordinal"]).table
    assert table.loc["ordinal", "test_score"] > -0.01
