"""`compare` gives the audit's advice, and its verdict claims no more than its table shows."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

import aliaskit as ak
from aliaskit.analysis.compare.verdict import verdict
from simulations.advice import pasted

FOLDS = KFold(3, shuffle=True, random_state=0)
PARAMETERS = {"n_rows": 100, "y": "y", "model": "ridge", "family": "gaussian"}


def test_compare_and_audit_give_one_advice(ratings):
    compared = ak.compare(ratings[:20_000], ["s", "d"], "y", n_columns=512, encoders=["signed-hash"], cv=3)
    audited = ak.audit(ratings[:20_000], ["s", "d"], encoder=ak.HashEncoder(512), y="y")
    assert compared.advice[:-1] == audited.advice[:-1]  # The last is to keep the design, at the loss that each found.
    assert pickle.loads(pickle.dumps(compared)).advice == compared.advice


@pytest.mark.parametrize(
    ("features", "options"),
    [
        (["a"], {"n_columns": 12}),
        (["a", "b"], {"crosses": 2, "n_columns": 32}),
        (["joined"], {"split": {"joined": ","}, "n_columns": 8}),
        (["tags", "price"], {"numeric": ["price"], "n_columns": 12}),
        (["tags", "price"], {"numeric": ["price"], "crosses": 2, "n_columns": 12}),
        (["a", "b"], {"encoder": ak.HashEncoder(32, "vw", crosses=["a*b", "a*a"])}),
        (["a", "b"], {"crosses": ["a*b"], "drop": "b", "n_columns": 32}),
        (["joined"], {"encoder": HashingVectorizer(n_features=8, norm=None)}),
    ],
)
def test_the_first_remedy_runs_as_pasted_and_scores_as_one_hot_does(clicks, features, options):
    X = clicks[features]
    y = clicks["y"]
    if features[0] == "a":  # Without the tags and the price, a loss would not show through their noise.
        y = y + pd.factorize(X.sum(axis=1))[0] * 3 % 7
    found = ak.compare(
        X, y=y, cv=FOLDS, model=Ridge(), encoders=["signed-hash"] * ("encoder" not in options), **options
    )
    rows = X["joined"] if "Vectorizer" in found.advice[0].code else X
    score = cross_val_score(make_pipeline(pasted(found.advice[0]), Ridge()), rows, y, cv=FOLDS).mean()
    assert score == pytest.approx(found.table.loc["one-hot", "test_score"], abs=0.03)


def test_the_effect_aware_remedy_takes_the_covariates(clicks):
    found = ak.compare(clicks, "tags", "y", covariates={"price": ("spline", 4)}, n_columns=8, cv=3)
    (encoder,) = (pasted(step) for step in found.advice if step.kind == "effect")
    assert list(encoder.covariates["price"]) == ["spline", 4]
    assert encoder.fit_transform(clicks[["tags", "price"]], clicks["y"]).shape[1] <= 8


def test_a_loss_from_missing_values_has_a_remedy_that_still_hashes(rng):
    level = rng.integers(200, size=3000)
    X = pd.DataFrame({"title": pd.Series(level).astype(str).mask(level < 20)})
    y = 0.2 * rng.normal(size=200)[level] - 2.0 * (level < 20) + rng.normal(size=3000)
    found = ak.compare(X, y=y, n_columns=4096, cv=3, encoders=["signed-hash"])
    assert found.table.loc["signed-hash", "retained"] < 0.95
    assert found.advice[0].kind == "missing"
    after = ak.compare(X, y=y, encoder=pasted(found.advice[0]), cv=3, encoders=["one-hot"])
    assert after.table.loc["encoder", "retained"] > 0.98
    assert after.advice == []


def test_folds_in_time_order_get_advice_for_later_rows(rng):
    """The first half of the levels stop arriving, and the second half only then begin."""
    level = np.append(rng.integers(2000, size=6000), 2000 + rng.integers(40, size=6000))
    y = rng.normal(size=2040)[level] + rng.normal(size=12_000)
    found = ak.compare(
        {"f": level}, y=y, n_columns=16, cv=[np.split(np.arange(12_000), [9600])], encoders=["signed-hash"]
    )
    by_time = ak.audit({"f": level}, y=y, encoder=ak.HashEncoder(16), time=np.arange(12_000))
    assert found.advice[0] == by_time.advice[0] != ak.audit({"f": level}, y=y, encoder=ak.HashEncoder(16)).advice[0]


def test_the_verdict_is_about_the_users_own_hash(data):
    options = {"y": data[1], "n_columns": 64, "cv": 2, "encoders": ["binary-hash", "signed-hash"]}
    for signed, name in ((True, "signed-hash"), (False, "binary-hash")):
        found = ak.compare(data[0], signed=signed, **options)
        assert found.standing.gain_lost == 1 - found.table.loc[name, "retained"]
    assert "into 8 columns" in ak.compare(data[0], encoder=ak.HashEncoder(8), **options).verdict[0]


@pytest.mark.parametrize(
    ("retained", "error", "words"),
    [
        (0.99, 0.01, "costs little or nothing"),
        (0.99, 0.03, "loses at most 7% of what these features add, and perhaps nothing"),
        (0.99, 0.06, "too few rows to tell"),
        (0.70, 0.20, "30% of what these features add (95% interval -9% to 69%)"),
        (1.20, 0.02, "raises R² from 0.50 to 0.60. That is better than one-hot, by 20%"),
        (0.90, 0.02, "lowers R² from 0.50 to 0.45. That is 10% of what these features add (95% interval 6% to 14%)"),
    ],
)
def test_no_sentence_claims_more_than_the_interval(retained, error, words):
    kept = np.array([0, 1, retained])
    errors = np.array([0, 0, error])
    columns = {"n_columns": [0, 100, 16], "test_score": kept / 2, "gain": kept / 2, "difference": (kept - 1) / 2}
    columns |= {"retained": kept, "retained_se": errors, "difference_se": errors / 2}
    assert words in " ".join(verdict(pd.DataFrame(columns, ["none", "one-hot", "signed-hash"]), PARAMETERS, "R²"))


def test_a_gain_by_rounding_is_no_gain():
    columns = {"test_score": [0, -0.2, 1e-4], "gain": [0, -0.2, 1e-4], "gain_se": [0, 0.2, 1e-9], "retained": np.nan}
    table = pd.DataFrame(columns, index=["none", "one-hot", "target"])
    assert verdict(table, PARAMETERS, "R²")[0].startswith("No encoder")
    assert verdict(table, PARAMETERS | {"n_rows": 10**6}, "R²")[0].startswith("The best encoder is target")
