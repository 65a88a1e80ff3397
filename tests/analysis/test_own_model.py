"""The user's own model as the judge: its figure is the one that training it by hand gives."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from lightgbm import LGBMClassifier
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.compose import ColumnTransformer
from sklearn.dummy import DummyRegressor
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import aliaskit as ak
from aliaskit.analysis.audit.own_model import OwnModel
from aliaskit.analysis.compare.user_models import BatchLosses
from tests.helpers import level_effects, random_frame

N_ROWS, N_TRAINED = 4000, 3200
PAIR = ["user", "item"]


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(7)
    found = random_frame(rng, N_ROWS, (150, 40, 4)).set_axis([*PAIR, "day"], axis=1)
    price = rng.normal(100, 30, N_ROWS)
    y = level_effects(rng, found) + price / 40 + rng.normal(size=N_ROWS)
    return found.assign(price=price, y=y, click=(y > np.median(y)) * 1, ts=np.arange(N_ROWS))


def as_dicts(frame):
    return frame.to_dict("records")


def whole(hasher, model):
    branches = [
        ("ids", make_pipeline(FunctionTransformer(as_dicts), hasher), PAIR),
        ("days", OneHotEncoder(), ["day"]),
        ("numbers", StandardScaler(), ["price"]),
    ]
    return make_pipeline(ColumnTransformer(branches, sparse_threshold=1, transformer_weights={"ids": 0.5}), model)


def predicted(pipeline, frame, y):
    fitted = clone(pipeline).fit(frame[:N_TRAINED], frame[y][:N_TRAINED])
    return fitted.predict_proba(frame[N_TRAINED:])[:, 1] if y == "click" else fitted.predict(frame[N_TRAINED:])


def pasted(advice, pipeline):
    names = {"pipeline": clone(pipeline)}
    exec(advice.code, names)
    return names["encoder"]


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (LogisticRegression(C=0.3, tol=1e-6, max_iter=500), 1e-3),
        (LGBMClassifier(n_estimators=30, n_jobs=1, verbose=-1), 0.02),
        (XGBClassifier(n_estimators=20, max_depth=3, n_jobs=1), 0.02),
    ],
    ids=["logistic", "LightGBM", "XGBoost"],
)
def test_the_four_fits_are_those_that_the_user_would_make_by_hand(frame, model, tolerance):
    pipeline = whole(FeatureHasher(32), model)
    audit = ak.audit(frame, encoder=pipeline, y="click", time="ts")
    alone = make_pipeline(ColumnTransformer([("numbers", StandardScaler(), ["price"])]), model)
    by_hand = [alone, whole(DictVectorizer(), model), pipeline, pasted(audit.advice[0], pipeline)]
    chances = [predicted(each, frame, "click") for each in by_hand]
    truth = frame["click"][N_TRAINED:]
    none, one_hot, hashed, _ = losses = [log_loss(truth, chance) for chance in chances]
    assert audit.summary["gain_lost"] == pytest.approx((hashed - one_hot) / (none - one_hot), abs=tolerance)
    assert audit.scores["log_loss"].tolist() == pytest.approx(losses, rel=tolerance)
    assert audit.scores["auc"].tolist() == pytest.approx(
        [roc_auc_score(truth, each) for each in chances], rel=tolerance
    )
    assert f"with your {type(model).__name__}, predicting 'click' on the latest" in " ".join(audit.verdict)
    stored = pickle.loads(pickle.dumps(audit))
    assert (stored.verdict, stored.advice) == (audit.verdict, audit.advice)
    assert stored.scores.equals(audit.scores)


def test_text_is_rescaled_after_hashing_as_in_the_pipeline(frame):
    frame = frame.assign(text=frame["user"] + " of " + frame["item"] + "x")
    words = make_pipeline(HashingVectorizer(n_features=32, alternate_sign=False), TfidfTransformer())
    pipeline = make_pipeline(ColumnTransformer([("words", words, "text")]), Ridge(tol=1e-8))
    audit = ak.audit(frame[:N_TRAINED], encoder=pipeline, y="y", new_data=frame[N_TRAINED:])
    error = mean_squared_error(frame["y"][N_TRAINED:], predicted(pipeline, frame, "y"))
    assert audit.scores.loc["encoder", "rmse"] == pytest.approx(error**0.5, rel=1e-4)


def test_a_stored_table_is_learnt_again_from_the_training_rows(frame):
    frame = frame.assign(user=frame["user"] + np.where(frame["ts"] < 3000, "", "b"))
    encoder = ak.FrequencyAwareEncoder(40, time="ts", crosses=2)
    audit = ak.audit(frame, PAIR, encoder=encoder, y="y", model=Ridge(tol=1e-8))
    by_hand = make_pipeline(ColumnTransformer([("ids", encoder, [*PAIR, "ts"])]), Ridge(tol=1e-8))
    error = mean_squared_error(frame["y"][N_TRAINED:], predicted(by_hand, frame, "y"))
    assert audit.scores.loc["encoder", "rmse"] == pytest.approx(error**0.5, rel=1e-4)


class Wayward(RegressorMixin, BaseEstimator):
    """A ridge that learns nothing from negative entries in a wide input. It notes each fit."""

    widths = []  # noqa: RUF012

    def fit(self, X, y):
        self.widths.append(X.shape[1])
        self.model_ = (DummyRegressor() if X.shape[1] > 32 and X.min() < 0 else Ridge()).fit(X, y)
        return self

    def predict(self, X):
        return self.model_.predict(X)


def test_a_remedy_that_the_model_does_not_confirm_is_not_first(rng):
    frame = random_frame(rng, 8000, (1500,), zipf=0.6)
    frame = frame.assign(y=level_effects(rng, frame) + rng.normal(size=8000), ts=np.arange(8000))
    given = {"encoder": ak.HashEncoder(32), "y": "y", "time": "ts"}
    assert ak.audit(frame, **given).advice[0].kind == "wider"
    Wayward.widths.clear()
    first, *others = ak.audit(frame, **given, model=Wayward()).advice
    assert first.kind in ("one-hot", "frequency", "effect")
    assert "But with your Wayward, that still loses about 100%" in next(a.text for a in others if a.kind == "wider")
    assert len(Wayward.widths) <= 5  # With no covariates, the mean needs no fit.


class Fragile(Ridge):
    """A ridge whose slopes shrink if any column holds both signs."""

    def fit(self, X, y):
        super().fit(X, y)
        self.coef_ *= 0.6 if ((X > 0).sum(axis=0).A1 * (X < 0).sum(axis=0).A1).any() else 1
        return self


def test_a_wider_hash_is_tried_where_only_the_users_model_loses(rng):
    frame = random_frame(rng, 8000, (300,), zipf=0)
    frame = frame.assign(y=level_effects(rng, frame) + rng.normal(size=8000), ts=np.arange(8000))
    given = {"encoder": ak.HashEncoder(2**14), "y": "y", "time": "ts"}
    assert ak.audit(frame, **given).advice[0].kind == "keep"
    assert "wider" in [step.kind for step in ak.audit(frame, **given, model=Fragile()).advice]


def test_a_model_that_gains_nothing_leaves_the_figure_to_the_ridge(frame):
    given = {"encoder": ak.HashEncoder(32), "y": "y", "time": "ts"}
    audit = ak.audit(frame, PAIR, **given, model=DummyRegressor())
    assert audit.summary["gain_lost"] == ak.audit(frame, PAIR, **given).summary["gain_lost"]
    assert "with a ridge model" in audit.verdict[2]
    assert audit.verdict[-1].startswith("Your DummyRegressor was trained too, but it shows no clear gain")


def test_the_model_is_not_scored_on_copies_of_its_training_rows(frame, rng):
    twice = frame.assign(y=rng.normal(size=N_ROWS)).iloc[np.arange(2 * 600) // 2]
    audit = ak.audit(twice, PAIR, encoder=ak.HashEncoder(64, crosses=2), y="y", model=Ridge())
    assert np.isnan(audit.summary["gain_lost"])
    assert "Your Ridge was not trained" in audit.verdict[-1]


@pytest.mark.parametrize(
    ("model", "y", "family", "name"),
    [
        (Ridge(), "click", "gaussian", "your Ridge"),
        (LogisticRegression(), "stars", "multinomial", "your LogisticRegression"),
        (LogisticRegression(class_weight="balanced"), "rare", "binomial", "your LogisticRegression"),
        (LinearSVC(), "click", "binomial", "your LinearSVC, calibrated to give probabilities"),
    ],
)
def test_any_kind_of_estimator_is_scored_by_a_loss_that_suits_it(frame, model, y, family, name):
    rank = frame["y"].rank(pct=True)
    frame = frame.assign(stars=np.ceil(3 * rank).astype(int), rare=rank > 0.93)
    audit = ak.audit(frame, PAIR, encoder=ak.HashEncoder(16), y=y, time="ts", model=model)
    assert (audit.parameters["family"], audit.parameters["model"]) == (family, name)
    assert 0.1 < audit.summary["gain_lost"] < 0.9


def test_the_groups_reach_the_model(frame, rng):
    labelled = frame.assign(y=level_effects(rng, frame[["user"]]))
    given = {"encoder": ak.HashEncoder(16), "y": "y", "model": Ridge()}
    assert ak.audit(labelled, "user", **given).summary["gain_lost"] > 0.2
    assert np.isnan(ak.audit(labelled, "user", **given, groups="user").summary["gain_lost"])


def test_a_model_needs_an_outcome_and_must_be_an_estimator(frame):
    with pytest.raises(ak.InputError, match="needs an outcome"):
        ak.audit(frame, PAIR, model=Ridge())
    with pytest.raises(ak.InputError, match="model must be an estimator"):
        ak.audit(frame, PAIR, y="y", model=Ridge)


@pytest.mark.parametrize(("noise", "is_negligible"), [(0.001, True), (0.3, False)])
def test_no_gain_is_told_from_too_few_rows(frame, rng, noise, is_negligible):
    def losses(_task, _trial):
        deviance = 1 + noise * rng.normal(size=255)
        return BatchLosses(deviance / deviance.mean(), np.ones(255), {})

    model = SimpleNamespace(name="a model", losses=losses, describe=lambda _: {"family": "gaussian"})
    found = OwnModel.trained(model, SimpleNamespace(encoding=None), ak.audit(frame, PAIR).design.levels)
    assert not found.has_gain
    assert found.outcome["is_negligible"] == is_negligible
