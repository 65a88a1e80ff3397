"""Spark ML's hashers, pipelines and models, in a real Spark session."""

import pickle
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge

import aliaskit as ak
from aliaskit.adapters.opening import read_object
from aliaskit.analysis.advice.variants import Variant
from aliaskit.analysis.compare.user_models import Task
from aliaskit.io.frames import Table
from aliaskit.models.holdout import ByTime
from tests.helpers import ROOT

ml = pytest.importorskip("pyspark.ml")

from pyspark.ml import classification, feature, regression  # noqa: E402

from aliaskit.analysis.compare.spark_learner import SparkLearner  # noqa: E402
from aliaskit.analysis.compare.spark_rows import BATCH, SparkRows  # noqa: E402


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    n_rows = 1500
    site = rng.integers(20, size=n_rows)
    price = rng.normal(size=n_rows)
    signal = rng.normal(size=20)[site] + price / 2
    return pd.DataFrame(
        {
            "site": pd.Series([f"s{level}" for level in site]).where(site > 0),
            "code": rng.integers(4, size=n_rows),
            "ratio": rng.integers(3, size=n_rows) / 7 * 1e8,
            "flag": rng.random(n_rows) < 0.5,
            "text": [f"a w{level} a w{level % 3}" for level in site],
            "price": price,
            "weight": rng.integers(3, size=n_rows),
            "day": rng.integers(30, size=n_rows),
            "amount": signal + rng.normal(size=n_rows),
            "visits": rng.poisson(np.exp(signal / 2)),
            "click": np.where(signal + rng.logistic(size=n_rows) > 0, "yes", "no"),
        }
    )


@pytest.fixture(scope="module")
def data(spark, rows):
    return spark.createDataFrame(pa.table(rows)).coalesce(1).localCheckpoint()


def site_hasher(width=8, output="hashed"):
    return feature.FeatureHasher(inputCols=["site"], outputCol=output, numFeatures=width)


def with_price(model):
    joining = feature.VectorAssembler(inputCols=["hashed", "price"], outputCol="features")
    return ml.Pipeline(stages=[site_hasher(), joining, model])


def test_a_feature_hasher_is_read_with_its_own_settings(data):
    names = ["site", "code", "ratio", "flag", "price"]
    hasher = feature.FeatureHasher(inputCols=names, categoricalCols=["code", "ratio"], numFeatures=64)
    reading = read_object(hasher, data, None, {})
    assert reading.encoding.plan.numeric == ("price",)
    table = Table(reading.data)
    levels = reading.encoding.count(table)
    assert list(map(len, levels.features)) == [20, 4, 3, 2, 1]
    used = {
        int(at) for (vector,) in hasher.transform(data).select(hasher.getOutputCol()).collect() for at in vector.indices
    }
    assert set(reading.encoding.assign(levels, table).column) - {-1} == used


def test_a_hasher_that_departs_from_its_settings_is_refused(data, monkeypatch):
    monkeypatch.setattr(
        feature.FeatureHasher, "transform", lambda _, rows: ml.Transformer.transform(site_hasher(7), rows)
    )
    with pytest.raises(ak.InputError, match="output differs"):
        read_object(site_hasher(), data, None, {})


def test_what_cannot_be_read_is_refused_by_name(data, rows):
    for stage, reason in [
        (feature.PCA(k=2, inputCol="hashed", outputCol="features"), "may mix or drop"),
        (feature.SQLTransformer(statement="SELECT * FROM __THIS__"), "which columns it reads"),
        (feature.TargetEncoder(inputCol="code", outputCol="mean", labelCol="amount"), "learns from the outcome"),
        (feature.Tokenizer(inputCol="absent", outputCol="words"), "could not run.*absent"),
        (site_hasher(output="again"), "also encodes 'site'"),
    ]:
        with pytest.raises(ak.InputError, match=f"'{stage.uid}'.*{reason}"):
            read_object(ml.Pipeline(stages=[site_hasher(), stage]), data, None, {})
    with pytest.raises(ak.InputError, match="createDataFrame"):
        read_object(site_hasher(), rows, None, {})
    with pytest.raises(ak.InputError, match="Only audit reads"):
        ak.effects(rows, ["site"], y="amount", encoder=site_hasher())
    with pytest.raises(ak.InputError, match="Leave out features"):
        read_object(site_hasher(), data, ["code"], {})


def measuring(pipeline, data, **roles):
    reading = read_object(pipeline, data, None, roles)
    if "new_data" in roles:
        roles["new_data"] = reading.prepare(roles["new_data"])
    return SparkLearner(reading.model), Task(reading.data, reading.encoding, {"random_state": 0, **roles})


def matrices(rows, trial):
    """What each trial should give the model, built without Spark."""
    if trial == "one-hot":
        sites = pd.get_dummies(rows["site"]).to_numpy(float)
    else:
        sites = np.empty((len(rows), 0)) if trial == "none" else trial.fit_transform(rows[["site"]]).toarray()
    return np.column_stack([sites, rows["price"]])


def test_the_manuals_example_matches_scikit_learn_on_the_same_rows(data, rows):
    [example] = re.findall(r"```text\n(.*?)```", (ROOT / "docs/large-data.md").read_text("utf-8"), re.S)
    names = {"ak": ak, "orders": data, "Pipeline": ml.Pipeline, **vars(feature), **vars(regression)}
    exec(example, names)
    found = names["found"]
    assert "your LinearRegression in Spark" in " ".join(found.verdict)
    assert pickle.loads(pickle.dumps(found)).verdict == found.verdict
    assert names["hasher"].getNumFeatures() == 8
    exec(found.advice[0].code, names)
    width = names["hasher"].getNumFeatures()
    assert width > 8

    is_later = (rows["day"] > ByTime.of("day", [(rows["day"], np.ones(len(rows)))]).cut).to_numpy()
    y = rows["amount"]
    designs = "none", "one-hot", ak.HashEncoder(8, "spark"), ak.HashEncoder(width, "spark")
    for design, (_, scores) in zip(designs, found.scores.iterrows(), strict=True):
        matrix = matrices(rows, design)
        predicted = Ridge(1e-6).fit(matrix[~is_later], y[~is_later]).predict(matrix[is_later])
        assert scores["rmse"] == pytest.approx(metrics.root_mean_squared_error(y[is_later], predicted), rel=1e-3)
        assert scores["test_score"] == pytest.approx(metrics.r2_score(y[is_later], predicted), abs=1e-3)


def test_advice_widens_each_hasher_of_a_nested_pipeline(data):
    words = feature.HashingTF(inputCol="words", outputCol="counts", numFeatures=4, binary=True)
    text = ml.Pipeline(stages=[feature.Tokenizer(inputCol="text", outputCol="words"), words])
    pipeline = ml.Pipeline(stages=[site_hasher(), text])
    found = ak.audit(data, encoder=pipeline)
    assert found.levels.set_index("level")["count"]["a"] == 1500  # It is twice in each row, and counts once.
    assert found.summary["gain_lost"] > 0.3
    exec(found.advice[0].code, {"pipeline": pipeline})
    assert ak.audit(data, encoder=pipeline.fit(data)).summary["gain_lost"] < 0.03


def test_a_fitted_classifier_is_trained_again_and_scored_on_new_data(data, rows):
    indexer = feature.StringIndexer(inputCol="click", outputCol="label")
    model = classification.LogisticRegression(regParam=0.05, standardization=False, maxIter=1, weightCol="weight")
    fitted = ml.Pipeline(stages=[indexer, with_price(model)]).fit(data.limit(50))
    last = fitted.stages[1].stages[-1]
    last.set(last.maxIter, 15)
    before = last.coefficients, last.extractParamMap()
    learner, task = measuring(fitted, data.filter("day < 20"), y="click", new_data=data.filter("day >= 20"))
    found = learner.losses(task, task.encoding)
    assert (last.coefficients, last.extractParamMap()) == before

    assert learner.losses(task, Variant.of(task.encoding).changed(n_hashes=3).as_encoding()) is None

    table = rows.assign(y=rows["click"] == "yes")
    train, test = table[table["day"] < 20], table[table["day"] >= 20]
    hasher = ak.HashEncoder(8, "spark")
    peer = LogisticRegression(C=1 / (0.05 * train["weight"].sum()))
    chance = peer.fit(matrices(train, hasher), train["y"], train["weight"]).predict_proba(matrices(test, hasher))[:, 1]
    y, weighted = test["y"], {"sample_weight": test["weight"]}
    assert found.scores["log_loss"] == pytest.approx(metrics.log_loss(y, chance, **weighted), rel=1e-3)
    assert found.scores["auc"] == pytest.approx(metrics.roc_auc_score(y, chance, **weighted), abs=1e-3)
    constant = np.full(len(y), np.average(y, weights=test["weight"]))
    assert found.null_deviance.sum() == pytest.approx(2 * metrics.log_loss(y, constant, normalize=False, **weighted))


def test_a_poisson_model_beside_a_lone_hasher(data, rows):
    model = regression.GeneralizedLinearRegression(family="poisson", regParam=1e-6)
    later = data.filter("day >= 20")
    roles = {"y": "visits", "covariates": ["price"], "model": model, "new_data": later}
    learner, task = measuring(site_hasher(), data.filter("day < 20"), **roles)
    is_later = (rows["day"] >= 20).to_numpy()
    peer = PoissonRegressor(alpha=0).fit(rows[~is_later][["price"]], rows["visits"][~is_later])
    expected = metrics.mean_poisson_deviance(rows["visits"][is_later], peer.predict(rows[is_later][["price"]]))
    assert learner.losses(task, "none").deviance.sum() / is_later.sum() == pytest.approx(expected, rel=1e-3)


def test_rows_are_held_out_at_random_or_by_group(data):
    for roles in ({}, {"groups": "site"}):
        split = SparkRows.of(data, ["site", "price"], {"y": "amount", "random_state": 0, **roles}, "gaussian")
        train, test = (side.select("site", "price", BATCH).toArrow().to_pandas() for side in (split.train, split.test))
        assert len(train) + len(test) == len({*train["price"], *test["price"]}) == 1500
        assert len(test) == pytest.approx(300, abs=50)
    assert not set(train["site"].fillna("")) & set(test["site"].fillna(""))
    assert (test.groupby("site", dropna=False)[BATCH].nunique() == 1).all()


def test_times_as_text_are_put_in_order(data):
    days = "date_add(date'2024-01-20', cast(day AS int))"
    dated = data.selectExpr(
        "amount", "day", f"cast({days} AS string) AS iso", f"date_format({days}, 'dd/MM/yyyy') AS uk"
    )
    for time in ("iso", "uk"):
        split = SparkRows.of(dated, ["day"], {"y": "amount", "time": time}, "gaussian")
        assert {row.day for row in split.test.collect()} == set(range(24, 30))


def test_an_outcome_that_does_not_suit_the_model_is_refused(data):
    with pytest.raises(ak.InputError, match="'site' has 19 labels"):
        SparkRows.of(data, [], {"y": "site"}, "gaussian")
    with pytest.raises(ak.InputError, match="'ratio' is read as classes"):
        SparkRows.of(data, [], {"y": "ratio"}, "multinomial")
