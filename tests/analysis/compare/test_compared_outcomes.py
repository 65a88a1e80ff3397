"""Weights, offsets, classes, the quoted scores, and the errors."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import d2_tweedie_score, log_loss, r2_score, roc_auc_score, root_mean_squared_error
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import aliaskit as ak
from aliaskit.analysis.compare import fold, models
from aliaskit.models import ridge

FOLDS = KFold(3, shuffle=True, random_state=0)


def one_hot_row(X, y, **options):
    return ak.compare(X, y=y, **{"cv": FOLDS, "encoders": ["one-hot"]} | options).table.loc["one-hot"]


def held_out(X, y, weights, model, method, metric):
    matrix = OneHotEncoder().fit_transform(X)
    found = []
    for train, test in FOLDS.split(X):
        fitted = clone(model).fit(matrix[train], y[train], sample_weight=weights[train])
        found.append(metric(y[test], getattr(fitted, method)(matrix[test]), sample_weight=weights[test]))
    return np.mean(found)


@pytest.fixture
def weights(rng):
    weights = rng.lognormal(size=2000)
    return weights / weights.mean()


def test_weighted_r2_and_rmse(data, weights):
    X, y = data
    model = Ridge(2.0, tol=1e-10)
    row = one_hot_row(X, y, weights=50 * weights, model=model)
    assert row["test_score"] == pytest.approx(held_out(X, y, weights, model, "predict", r2_score))
    assert row["rmse"] == pytest.approx(held_out(X, y, weights, model, "predict", root_mean_squared_error))
    tuned = one_hot_row(X, y, weights=weights)
    at_its_penalty = held_out(X, y, weights, Ridge(tuned["penalty"]), "predict", r2_score)
    assert tuned["test_score"] == pytest.approx(at_its_penalty, abs=0.006)
    pd.testing.assert_series_equal(one_hot_row(X, y, weights=1e6 * weights), tuned, atol=1e-5)


def test_weighted_auc_and_log_loss(data, weights):
    X, y = data[0][["f1"]], data[1] > 1  # With few levels, most pairs of rows tie.
    model = LogisticRegression(tol=1e-10)
    row = one_hot_row(X, y, weights=weights, model=model)

    def auc(y, chances, sample_weight):
        return roc_auc_score(y, chances[:, 1], sample_weight=sample_weight)

    assert row["auc"] == pytest.approx(held_out(X, y, weights, model, "predict_proba", auc))
    assert row["log_loss"] == pytest.approx(held_out(X, y, weights, model, "predict_proba", log_loss))
    assert one_hot_row(X, y, weights=weights)["log_loss"] == pytest.approx(row["log_loss"], abs=0.005)


def test_several_classes(data):
    X, y = data[0], np.array(["low", "mid", "top"])[np.digitize(data[1], [-0.5, 1])]
    found = ak.compare(X, y=y, cv=FOLDS, n_columns=32)
    row = found.table.loc["one-hot"]
    model = make_pipeline(OneHotEncoder(), OneVsRestClassifier(LogisticRegression(C=1 / row["penalty"])))
    chances = [
        (y[test], clone(model).fit(X.iloc[train], y[train]).predict_proba(X.iloc[test]))
        for train, test in FOLDS.split(X)
    ]
    assert row["log_loss"] == pytest.approx(np.mean([log_loss(*pair) for pair in chances]), abs=0.004)
    assert row["auc"] == pytest.approx(
        np.mean([roc_auc_score(*pair, multi_class="ovr") for pair in chances]), abs=0.004
    )
    assert found.summary["family"] == "multinomial"
    assert (
        found.table.loc[["target", "effect-aware"], "retained"].min() > 0.8 > found.table.loc["signed-hash", "retained"]
    )
    pd.testing.assert_series_equal(one_hot_row(X, y, event="top"), one_hot_row(X, y == "top"))


def test_an_identifier_gains_nothing_on_classes_of_one_row():
    found = ak.compare(np.arange(45), y=[f"c{row}" for row in range(45)], encoders=["signed-hash"], n_columns=16)
    assert found.table["gain"].tolist() == pytest.approx([0, 0, 0], abs=1e-9)
    assert found.table["retained"].isna().all()


def test_a_class_that_a_fold_never_trains_on(data):
    y = np.where(data[1] > 0, "b", "c")
    y[0] = "a"
    for model in (None, LogisticRegression()):
        assert one_hot_row(data[0], y, model=model)["auc"] > 0.65


def test_an_offset_is_not_credited_to_the_features(rng):
    region = rng.integers(30, size=3000)
    years = rng.lognormal(size=30)[region]
    claims = rng.poisson(years)
    options = {"y": claims, "family": "poisson", "cv": 3, "encoders": ["target", "effect-aware"]}
    assert ak.compare({"region": region}, **options).summary["gain"] > 0.3
    for model in (None, PoissonRegressor(alpha=0.01)):
        table = ak.compare({"region": region}, offset=np.log(years), model=model, **options).table
        assert table["test_score"].abs().max() < 0.02


def test_encoders_that_learn_from_the_outcome_take_out_the_offset(rng):
    region = rng.integers(30, size=3000)
    log_years = rng.normal(size=30)[region]
    claims = rng.poisson(np.exp(log_years + 0.3 * rng.normal(size=30)[region]))
    options = {"family": "poisson", "offset": log_years, "cv": 3, "encoders": ["target", "effect-aware"]}
    assert ak.compare({"region": region}, y=claims, **options).table["retained"][1:].min() > 0.85


def test_an_offset_scores_as_the_rate_weighted_by_exposure(rng, data):
    X, exposure = data[0], rng.lognormal(size=2000)
    counts = rng.poisson(exposure * np.exp(data[1] / 4))
    model = PoissonRegressor(alpha=0.001, tol=1e-9, max_iter=1000)

    def explained(y, mean, sample_weight):
        return d2_tweedie_score(y, mean, power=1, sample_weight=sample_weight)

    options = {"family": "poisson", "offset": np.log(exposure)}
    expected = held_out(X, counts / exposure, exposure, model, "predict", explained)
    assert one_hot_row(X, counts, model=model, **options)["test_score"] == pytest.approx(expected, abs=1e-4)
    table = ak.compare(X, y=counts, cv=FOLDS, encoders=["target"], **options).table
    assert table["test_score"][1:].tolist() == pytest.approx([expected] * 2, abs=0.03)


def test_lightgbm(data, weights):
    lightgbm = pytest.importorskip("lightgbm")
    settings = {"n_estimators": 10, "learning_rate": 0.3, "min_child_samples": 5, "verbose": -1, "n_jobs": 1}
    for model, y in ((lightgbm.LGBMRegressor, data[1]), (lightgbm.LGBMClassifier, data[1] > 0)):
        options = {"n_columns": 16, "cv": 2, "weights": weights, "encoders": ["signed-hash", "effect-aware"]}
        table = ak.compare(data[0], y=y, model=model(**settings), **options).table
        assert table.loc["effect-aware", "test_score"] > max(table.loc["signed-hash", "test_score"], 0)


@pytest.mark.parametrize("repeats", ["groups", "folds"])
def test_copies_of_a_row_do_not_shrink_the_errors(rng, repeats):
    """With one fold, the error between folds cannot stand in for that between clusters."""
    level = rng.integers(10, size=400)
    y = rng.normal(size=10)[level] + rng.normal(size=400)
    train, test = np.arange(0, 400, 2), np.arange(1, 400, 2)
    options = {"model": Ridge(1e-6), "encoders": ["one-hot"]}
    once = ak.compare({"level": level}, y=y, cv=[(train, test)], **options)
    if repeats == "folds":
        copied = ak.compare({"level": level}, y=y, cv=[(train, test)] * 9, **options)
    else:
        row = np.arange(400).repeat(9)
        cv = [(np.flatnonzero(row % 2 == 0), np.flatnonzero(row % 2 == 1))]
        copied = ak.compare({"level": level[row]}, y=y[row], cv=cv, groups=row, **options)
    assert copied.summary["gain_se"] == pytest.approx(once.summary["gain_se"], rel=0.01)


def test_the_error_of_a_gain_is_that_of_a_paired_mean(rng):
    level = rng.integers(10, size=400)
    y = rng.normal(size=10)[level] + rng.normal(size=400)
    train, test = np.arange(0, 400, 2), np.arange(1, 400, 2)
    found = ak.compare({"level": level}, y=y, cv=[(train, test)], model=Ridge(1e-9, tol=1e-12), encoders=["one-hot"])
    means = pd.Series(y[train]).groupby(level[train]).mean()[level[test]].to_numpy()
    gains = ((y[test] - y[train].mean()) ** 2 - (y[test] - means) ** 2) / y[test].var()
    assert found.summary["gain"] == pytest.approx(gains.mean())
    assert found.summary["gain_se"] == pytest.approx(gains.std(ddof=1) / np.sqrt(200))


def test_folds_that_disagree_widen_the_error(rng):
    level = rng.integers(2, size=3000)
    y = level * np.repeat([0.0, 2.0, 4.0], 1000) + rng.normal(size=3000)
    by_fold = [one_hot_row({"level": level}, y, cv=[split], model=Ridge())["gain"] for split in KFold(3).split(y)]
    row = one_hot_row({"level": level}, y, cv=KFold(3), model=Ridge())
    assert row["gain_se"] == pytest.approx(np.std(by_fold, ddof=1) / np.sqrt(3), rel=0.05)


def test_a_covariates_error_is_clustered_by_group(rng):
    statsmodels = pytest.importorskip("statsmodels.api")
    group = np.arange(2000) // 20
    x = rng.normal(size=100)[group]
    y = x + rng.normal(size=100)[group] + rng.normal(size=2000)
    frame = pd.DataFrame({"f": rng.integers(3, size=2000), "x": x})
    found = ak.compare(frame, y=y, covariates="x", groups=group, cv=2, encoders=["one-hot"]).covariates.loc[
        ("none", "x")
    ]
    expected = statsmodels.OLS(y, statsmodels.add_constant(x)).fit(cov_type="cluster", cov_kwds={"groups": group})
    assert found["coefficient"] == pytest.approx(expected.params[1])
    assert found["se"] == pytest.approx(expected.bse[1], rel=0.01)


@pytest.mark.parametrize("spread", [0.03, 0.3, 5.0])
def test_the_penalty_is_near_the_ratio_of_variances(rng, monkeypatch, spread):
    monkeypatch.setattr(fold, "_ENOUGH_ROWS", 24_000)  # So that it is tuned on some of the rows.
    n_levels = int(np.clip(2000 * spread, 20, 10_000))
    level = rng.integers(n_levels, size=60_000)
    y = spread * rng.normal(size=n_levels)[level] + rng.normal(size=60_000)
    assert 0.2 < one_hot_row({"level": level}, y)["penalty"] * spread**2 < 5


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
def test_covariates_that_add_up_are_fitted_and_blank(rng, family):
    town = rng.integers(6, size=400)
    frame = pd.DataFrame({"f": rng.integers(30, size=400), "town": town.astype(str), "x": rng.normal(size=400)})
    frame["county"] = (town // 3).astype(str)
    y = rng.random(400) < 0.2 + 0.1 * town
    found = ak.compare(frame, "f", y, covariates=["town", "county", "x"], family=family, n_columns=8)
    alone = ak.compare(frame, "f", y, covariates=["town", "x"], family=family, n_columns=8)
    assert found.table["test_score"].tolist() == pytest.approx(alone.table["test_score"].tolist(), abs=0.003)
    terms = found.covariates.loc["none", ["coefficient", "se"]].dropna(how="all")
    assert terms.index.tolist() == ["town[1]", "town[2]", "x"]
    assert terms.to_numpy() == pytest.approx(alone.covariates.loc["none"].loc[terms.index, terms.columns], rel=0.01)


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_a_category_of_one_row_is_fitted_and_has_that_rows_noise(rng, family):
    """It is the baseline, so without it a fold's one indicator is the intercept."""
    frame = pd.DataFrame({"f": rng.integers(30, size=4000), "c": ["a"] + ["b"] * 3999})
    y = rng.normal(size=4000) if family == "gaussian" else rng.random(4000) < 0.5
    error = ak.compare(frame, "f", y, covariates="c", n_columns=8).covariates.loc[("none", "c[b]"), "se"]
    assert error == pytest.approx(1, abs=0.05) if family == "gaussian" else error > 100


def test_strong_covariates_do_not_hide_a_small_gain(rng, monkeypatch):
    town, level = rng.integers(40, size=5000), rng.integers(200, size=5000)
    frame = pd.DataFrame({"f": level, "town": town.astype(str), "x": rng.normal(size=5000) + town / 5})
    y = rng.poisson(np.exp(3 + rng.normal(size=40)[town] + 0.3 * frame["x"] + rng.normal(0, 0.02, 200)[level]))
    rough = one_hot_row(frame, y, covariates=["town", "x"], family="poisson")
    monkeypatch.setattr(ridge, "FOR_TUNING", ridge.FOR_COEFFICIENTS)
    monkeypatch.setattr(models, "FOR_SCORES", ridge.FOR_COEFFICIENTS)
    exact = one_hot_row(frame, y, covariates=["town", "x"], family="poisson")
    assert rough["gain"] == pytest.approx(exact["gain"], abs=exact["gain_se"] / 2)
