import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GroupKFold, ShuffleSplit, TimeSeriesSplit, train_test_split
from sklearn.pipeline import make_pipeline

import aliaskit as ak
from aliaskit.data.response import Response
from aliaskit.encoders.effect.cross_fitting import CrossFit
from aliaskit.io.coding import code_rows
from aliaskit.io.frames import Table
from aliaskit.models.folds import lazy_splits
from simulations import datasets, leakage, quality
from tests.helpers import level_effects, random_frame


@pytest.fixture
def data(rng):
    frame = random_frame(rng, 6000, (200,), zipf=0)
    return frame, level_effects(rng, frame) + rng.normal(size=6000)


def effects_by_level(encoder, column="effect"):
    """Of one feature whose levels are integers."""
    return encoder.mapping_.astype({"level": int}).sort_values("level")[column].to_numpy()


def test_levels_of_one_effect_share_a_column_and_noise_gets_one(rng):
    code = rng.integers(60, size=9000)
    frame = pd.DataFrame({"signal": code, "noise": rng.integers(300, size=9000)})
    for y in (
        code % 3 * 3.0 + rng.normal(size=9000),
        np.where(rng.random(9000) < 0.05 + 0.45 * (code % 3), "yes", "no"),
    ):
        encoder = ak.EffectAwareEncoder(4).fit(frame, y)
        signal = encoder.mapping_.query("feature == 'signal'")
        assert (signal["column"] == signal["level"].astype(int) % 3).all()
        assert set(encoder.mapping_.query("feature == 'noise'")["column"]) == {3}
        assert encoder.transform({"signal": ["new"], "noise": ["new"]}).indices.tolist() == [1, 3]


@pytest.mark.parametrize(
    "effect",
    [[-2, 2] * 3, [-2, 2] * 100, [-2, 2] * 200 + [0.8], [0] * 95 + [5] * 5, np.linspace(-2, 2, 300)],
    ids=["few", "two kinds", "one odd level between", "skewed", "many"],
)
def test_an_unseen_level_is_predicted_as_a_typical_one(rng, effect):
    code = np.repeat(np.arange(len(effect)), 40)
    y = np.take(effect, code) + rng.normal(0, 0.3, len(code))
    encoder = ak.EffectAwareEncoder()
    trained = encoder.fit_transform(code[:, None], y)
    assert Ridge().fit(trained, y).predict(encoder.transform([[-1]]))[0] == pytest.approx(np.mean(effect), abs=0.35)
    [unseen] = encoder.unseen_columns_["x0"]
    assert not 0 < len(set(code[trained.indices == unseen])) < 20


def test_features_of_few_levels_pay_for_columns_for_unseen_levels(rng):
    frame = random_frame(rng, 20_000, (12, 12, 12), zipf=0)
    encoder = ak.EffectAwareEncoder()
    trained = encoder.fit_transform(frame, level_effects(rng, frame) + rng.normal(0, 0.1, 20_000))
    unseen = encoder.transform({name: ["new"] for name in frame}).indices
    assert encoder.n_columns_ == 32
    assert trained[:, unseen].nnz == 0
    assert encoder.get_feature_names_out()[unseen].tolist() == ["f0__unseen", "f1__unseen", "f2__unseen"]
    # For trees that read a column's number, unseen levels stand between the low groups and the high ones.
    columns = encoder.mapping_.groupby("feature")["column"]
    assert ((columns.min() < unseen) & (unseen < columns.max())).all()


def test_few_rows_score_within_two_hundredths_of_target_encoding():
    np.random.seed(0)  # noqa: NPY002  For TargetEncoder's folds.
    for spread in (0.3, 1):
        found = leakage.averaged(lambda trial: leakage.with_a_linear_model(trial, 64), (40, 10), spread, 20_000)
        assert found["optimism"] < 0.02
        assert found["over TargetEncoder"] > -0.02


def test_effects_are_joint(rng):
    cause = rng.integers(20, size=20_000)
    frame = pd.DataFrame(
        {"echo": np.where(rng.random(20_000) < 0.7, cause, rng.integers(20, size=20_000)), "cause": cause}
    )
    mapping = ak.EffectAwareEncoder(12).fit(frame, cause / 5 + rng.normal(size=20_000)).mapping_
    spread = mapping.groupby("feature")["effect"].std()
    assert spread["echo"] < 0.1 < 1 < spread["cause"]


def test_cross_fitting_is_seeded_and_leaves_the_state_of_fit(data):
    encoder = ak.EffectAwareEncoder(8)
    first = encoder.fit_transform(*data)
    assert (first != ak.EffectAwareEncoder(8).fit_transform(*data)).nnz == 0
    assert (first != ak.EffectAwareEncoder(8, random_state=1).fit_transform(*data)).nnz > 0
    assert (first != encoder.transform(data[0])).nnz > 0
    pd.testing.assert_frame_equal(encoder.mapping_, ak.EffectAwareEncoder(8).fit(*data).mapping_)


@pytest.mark.parametrize("cv", [2, GroupKFold(2)])
@pytest.mark.parametrize("size", [2, 500])
def test_no_row_is_encoded_from_its_own_group(cv, size):
    x, groups, y = (np.repeat(pair, size) for pair in (["a", "b"], [1, 2], [0, 10]))
    assert len(set(ak.EffectAwareEncoder(4, cv).fit_transform(x, y, groups=groups).indices)) == 1


def test_a_feature_that_is_the_groups_gets_one_column(data):
    frame, y = data
    group = frame["f0"].str[-1]
    assert ak.EffectAwareEncoder().fit(group, y + group.astype(int), groups=group).n_columns_ == 1


def test_a_covariate_that_is_the_outcome_leaves_nothing_to_group(data):
    frame, y = data
    assert ak.EffectAwareEncoder(covariates="x").fit(frame.assign(x=y), y).n_columns_ == 1


def test_rows_that_no_fold_covers_are_unseen(data):
    encoder = ak.EffectAwareEncoder(8, TimeSeriesSplit(5))
    columns = encoder.fit_transform(*data).indices
    assert set(columns[:1000]) == set(encoder.unseen_columns_["f0"])
    assert len(set(columns[1000:])) == 8


@pytest.mark.parametrize("split", range(3))
def test_a_dominant_level_keeps_one_column(split):
    data = datasets.load("hotel_rates")
    X, _, y, _ = train_test_split(data.frame[data.features], data.frame[data.y], random_state=split)
    encoder = ak.EffectAwareEncoder(16 + 8 * split)
    trained, later = encoder.fit_transform(X, y), encoder.transform(X)
    is_dominant = (X["company"] == X["company"].mode()[0]).to_numpy()
    assert len({*trained.indices[2::3][is_dominant], *later.indices[2::3][is_dominant]}) == 1
    assert (trained.sum(axis=0) >= 0.2 * later.sum(axis=0)).all()


@pytest.mark.parametrize("width", [4, 32])
def test_a_cross_validated_score_holds_on_new_rows(width):
    found = leakage.averaged(lambda trial: leakage.with_a_linear_model(trial, width), (40, 50), 0.15, 30_000)
    assert found["optimism"] < 0.005
    assert found["over TargetEncoder"] > -0.005


@pytest.mark.parametrize("design", [{}, {"crosses": 2, "covariates": "x"}])
def test_a_row_does_not_choose_its_own_column(rng, design):
    """The same noise is added to some rows and then taken from them. Their groups must not follow it."""
    frame = random_frame(rng, 3000, (600, 4), zipf=0)
    y = level_effects(rng, frame) + level_effects(rng, (frame["f0"] + frame["f1"]).to_frame()) + rng.normal(size=3000)
    frame["x"] = rng.normal(size=3000) if design else "same"
    noise = rng.choice([-1.0, 1.0], 3000)
    moves = []
    for sign in (1, -1):
        encoder = ak.EffectAwareEncoder(24, **design)
        trained = encoder.fit_transform(frame, y + sign * noise)
        worth = Ridge().fit(encoder.transform(frame), y).coef_
        moves.append(np.array([trained @ worth, encoder.transform(frame) @ worth]))
    cross_fitted, leaky = (moves[0] - moves[1]) @ noise / 3000
    assert abs(cross_fitted) < 0.05 < 0.25 < leaky


def test_trees_gain_little_from_reading_the_fold():
    pytest.importorskip("lightgbm")
    assert np.mean([leakage.with_trees_on_a_cross((10, 20), seed)["effect-aware"] for seed in range(6)]) < 0.02


def test_frequent_levels_get_spare_columns_unless_a_finer_feature_divides_them(rng):
    frame = random_frame(rng, 4000, (8, 20), zipf=0)
    joined = (frame["f0"] + frame["f1"]).to_frame("joined")
    y = level_effects(rng, frame) + level_effects(rng, joined, 0.5) + rng.normal(size=4000)

    def n_own(table, **design):
        encoder = ak.EffectAwareEncoder(64, **design).fit(table, y)
        return encoder.lookup_.is_own[: 8 + 20].sum()

    assert n_own(frame) == 28
    assert n_own(frame, crosses=2) == n_own(frame.join(joined)) == 0


def test_the_origin_of_effects_does_not_mark_the_fold(rng):
    code = np.append(np.zeros(9000, int), rng.integers(1, 30, 60))
    y = rng.normal(0, 5, 30)[code] + rng.normal(size=len(code))
    rows = code_rows(Table({"f": code}), ["f"])
    fit = CrossFit.of(rows, Response(y, "gaussian"), lazy_splits(5, y, None, rng))
    assert np.ptp(fit.effects[0].held_out[:9000]) * fit.outcomes[0].unit < 0.03


@pytest.mark.parametrize("width", [4, 32])
def test_a_strong_level_that_arrives_last_gets_a_column(rng, width):
    code = rng.integers(50, size=6000)
    code[4500:][rng.random(1500) < 0.5] = 50
    y = np.append(rng.normal(0, 0.3, 50), 6)[code] + rng.normal(size=6000)
    model = make_pipeline(ak.EffectAwareEncoder(width, TimeSeriesSplit(5)), Ridge()).fit(code[:5000, None], y[:5000])
    assert model.score(code[5000:, None], y[5000:]) > 0.87


def test_folds_that_overlap_give_the_same_columns_every_time(data, monkeypatch):
    encoder = ak.EffectAwareEncoder(8, ShuffleSplit(6, test_size=0.5, random_state=0))
    in_threads = encoder.fit_transform(*data)
    monkeypatch.setattr("aliaskit.base.threads.n_threads", lambda: 1)
    assert (encoder.fit_transform(*data) != in_threads).nnz == 0


def test_the_order_of_features_does_not_matter(rng):
    frame = random_frame(rng, 3000, (100, 30, 5))
    frame["coarse"] = frame["f0"].str[-1]
    y = level_effects(rng, frame.assign(pair=frame["f1"] + frame["f2"])) + rng.normal(size=3000)
    predicted = [
        make_pipeline(ak.EffectAwareEncoder(64, crosses=2, sparse_output=False), Ridge()).fit(table, y).predict(table)
        for table in (frame, frame.iloc[:, ::-1])
    ]
    assert predicted[0] == pytest.approx(predicted[1])


def test_covariates_adjust_the_effects_and_are_not_written(rng):
    level = rng.integers(400, size=8000)
    u, v = rng.normal(size=(2, 400))
    frame = pd.DataFrame({"x": 2 * u[level] + rng.normal(size=8000), "level": level})
    y = frame["x"] + 0.5 * v[level] + rng.normal(size=8000)
    encoder = ak.EffectAwareEncoder(covariates="x").fit(frame, y)
    assert np.corrcoef(effects_by_level(encoder), v)[0, 1] > 0.88
    assert (encoder.transform(frame) != encoder.transform(frame[["level"]])).nnz == 0
    assert encoder.transform(frame).nnz == 8000


def test_a_missing_covariate_has_an_effect_of_its_own(rng):
    level = rng.integers(30, size=6000)
    is_missing = rng.random(6000) < level / 40
    x = rng.normal(size=6000)
    frame = pd.DataFrame({"level": level, "x": np.where(is_missing, np.nan, x)})
    encoder = ak.EffectAwareEncoder(covariates={"x": "spline"})
    assert encoder.fit_transform(frame, np.where(is_missing, 5, x**2) + rng.normal(size=6000)).shape == (6000, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"covariates": "z"}, "'z'"),
        ({"covariates": ["f", "x", "empty"]}, "at least one column"),
        ({"covariates": "empty"}, "missing in every row"),
        ({"covariates": "x", "crosses": [("f", "x")]}, "'x'"),
    ],
)
def test_bad_covariates(options, message):
    frame = pd.DataFrame({"f": list("abab"), "x": [1.0, 2, 4, 3], "empty": np.nan})
    with pytest.raises(ak.InputError, match=message):
        ak.EffectAwareEncoder(**options).fit(frame, [1, 2, 3, 5])


def test_weights_are_routed_and_their_scale_does_not_matter(rng):
    level = rng.integers(50, size=4000)
    counts = rng.random(4000) < 0.5
    u, v = rng.normal(size=(2, 50))
    y = np.where(counts, u[level], 9 * v[level]) + rng.normal(size=4000)
    weights = counts * rng.uniform(1, 2, 4000)
    with sklearn.config_context(enable_metadata_routing=True):
        encoder = ak.EffectAwareEncoder().set_fit_request(sample_weight=True)
        make_pipeline(encoder, Ridge().set_fit_request(sample_weight=True)).fit(
            level[:, None], y, sample_weight=weights
        )
    assert np.corrcoef(effects_by_level(encoder), u)[0, 1] > 0.97
    scaled = ak.EffectAwareEncoder().fit(level[:, None], y, sample_weight=1e-9 * weights)
    pd.testing.assert_frame_equal(scaled.mapping_, encoder.mapping_)


@pytest.mark.parametrize("by_name", [True, False])
def test_an_audit_fits_the_encoder_with_its_weights(rng, by_name):
    level = rng.integers(40, size=4000)
    counts = rng.random(4000) < 0.5
    y = np.where(counts, level % 2, 9.0 * (level < 20)) + rng.normal(0, 0.3, 4000)
    rows = pd.DataFrame({"f": level, "y": np.append(np.nan, y[1:]), "w": np.where(counts, 1, 1e-3)})
    weights = "w" if by_name else rows["w"].to_numpy()
    found = ak.audit(rows, "f", encoder=ak.EffectAwareEncoder(2), y="y", weights=weights).levels
    assert (found["column"] == found["level"].astype(int) % 2).all()


def test_uneven_weights_are_not_taken_for_signal(rng):
    frame = random_frame(rng, 6000, (300,), zipf=0)
    fit = ak.EffectAwareEncoder().fit
    widths = [fit(frame, rng.normal(size=6000), None, rng.choice([1, 10], 6000)).n_columns_ for _ in range(5)]
    assert np.median(widths) == 1


def test_an_offset_is_not_taken_for_an_effect(rng):
    level = rng.integers(40, size=8000)
    exposure = np.exp(rng.normal(size=40))[level]
    rate = np.where(level % 2, 2.0, 1.0)
    response = Response(rng.poisson(exposure * rate) * 1.0, "poisson", offset=np.log(exposure))
    rows = code_rows(Table({"f": level}), ["f"])
    lookup = CrossFit.of(rows, response, lazy_splits(5, level, None, rng)).grouped(2).lookup
    assert np.mean(lookup.column[rows.codes[0]] == level % 2) > 0.95


@pytest.mark.parametrize("n_classes", [4, 20])
def test_levels_are_grouped_by_their_mix_of_classes(rng, n_classes):
    level = rng.integers(5 * n_classes, size=6000)
    y = np.char.add(
        "c", np.where(rng.random(6000) < 0.7, level % n_classes, rng.integers(n_classes, size=6000)).astype(str)
    )
    model = make_pipeline(ak.EffectAwareEncoder(n_classes), LogisticRegression()).fit(level[:, None], y)
    assert model[0].family_ == "multinomial"
    assert model.score(level[:, None], y) > 0.68
    if n_classes == 4:
        expected = np.where(np.arange(20) % 4 == 1, 0.7 * 0.75, -0.7 * 0.25)
        assert effects_by_level(model[0], "effect_c1") == pytest.approx(expected, abs=0.1)


def test_tags_that_come_together_are_told_apart(rng):
    effect = np.append(rng.normal(size=30), np.zeros(30))
    cells = [rng.choice(30, size, replace=False) for size in rng.integers(4, size=4000)]
    cells = [np.append(tags, tags[rng.random(len(tags)) < 0.7] + 30) for tags in cells]
    y = np.array([effect[tags].sum() for tags in cells]) + rng.normal(size=4000)
    frame = pd.DataFrame({"tags": [",".join(map(str, tags)) or None for tags in cells]})
    encoder = ak.EffectAwareEncoder(16, split={"tags": ","})
    trained = encoder.fit_transform(frame, y)
    found = encoder.mapping_.dropna().astype({"level": int}).sort_values("level")["effect"]
    assert np.corrcoef(found, effect)[0, 1] > 0.93  # Each tag's plain mean would give about 0.75.
    assert (trained.sum(axis=1) == encoder.transform(frame).sum(axis=1)).all()


def test_quality_on_real_data():
    makers = {
        kind: quality.at_width(kind, width)
        for kind, width in (("effect-aware", 32), ("frequency-aware", 128), ("signed hash", 128))
    }
    kept = quality.retained("restaurants", makers, 2).mean()
    assert kept["effect-aware"] > 0.98
    assert kept["frequency-aware"] > 2 * kept["signed hash"]


def test_quality_with_all_pairs():
    task = quality.Task("hotel_rates", quality.PAIRED["hotel_rates"], has_pairs=True)
    assert quality.retained(task, {"ours": quality.effect_aware}, 2)["ours"].mean() > 0.98


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        ([1, 1, 1], "constant"),
        ([1, None, 2], "missing"),
        ([1, np.inf, 2], "infinite"),
        ([1, 2], "2 values and the data has 3 rows"),
    ],
)
def test_bad_outcomes(y, message):
    with pytest.raises(ak.InputError, match=message):
        ak.EffectAwareEncoder().fit(["a", "b", "a"], y)
