import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.stats import chi2_contingency
from sklearn.preprocessing import OneHotEncoder
from statsmodels.stats.multitest import multipletests

import aliaskit as ak
from aliaskit.linalg import solver
from simulations.datasets import draw_outcome
from tests.helpers import level_effects, random_frame, tree_encoder

PEERS = {"gaussian": sm.families.Gaussian(), "binomial": sm.families.Binomial(), "poisson": sm.families.Poisson()}
FEATURES = ["f0", "f1"]


def simulated(rng, family="gaussian", n_rows=4000):
    frame = random_frame(rng, n_rows, (30, 8), zipf=0.3)
    effect = level_effects(rng, frame, 0.4)
    frame["x"], frame["kind"] = rng.normal(size=n_rows) + effect, rng.choice(list("abc"), n_rows)
    return frame.assign(y=draw_outcome(rng, family, effect + 0.3 * frame["x"].to_numpy()))


def dense_designs(frame, encoder):
    x = np.column_stack([np.ones(len(frame)), frame["x"], frame["kind"] == "b", frame["kind"] == "c"])
    hashed = encoder.fit_transform(frame[FEATURES]).toarray()
    hashed = hashed[:, hashed.any(axis=0)]
    dummies = pd.get_dummies(frame[FEATURES], drop_first=True, dtype=float)
    return np.hstack([x, hashed if encoder.signed else hashed[:, 1:]]), np.hstack([x, dummies]), dummies.columns


def test_insteval(ratings):
    for width, expected in ((4096, [-0.12094, 0.01289]), (1024, [-0.11399, 0.01141])):
        found = ak.effects(
            ratings, ["s", "d"], y="y", encoder=ak.HashEncoder(width), covariates=["service"], errors="classical"
        )
        row = found.covariates.loc["service", ["encoded", "encoded_se", "reference", "reference_se"]]
        assert row.tolist() == pytest.approx([*expected, -0.07566, 0.01465], abs=6e-6)
    assert found.verdict[0] == "The coefficient of service moves from -0.076 to -0.114."


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("family", PEERS)
def test_unpenalised_fits_equal_statsmodels(rng, family, signed):
    frame, encoder = simulated(rng, family), ak.HashEncoder(16, signed=signed)
    found = ak.effects(
        frame, FEATURES, "y", encoder=encoder, covariates=["x", "kind"], family=family, penalty=0, errors="classical"
    )
    hashed, one_hot, names = dense_designs(frame, encoder)
    first, second = (sm.GLM(frame["y"].to_numpy(), x, PEERS[family]).fit(method="newton") for x in (hashed, one_hot))
    assert found.covariates.index.tolist() == ["x", "kind[b]", "kind[c]"]
    for name, fit in (("encoded", first), ("reference", second)):
        assert found.covariates[name].to_numpy() == pytest.approx(fit.params[1:4], abs=1e-8)
        assert found.covariates[f"{name}_se"].to_numpy() == pytest.approx(fit.bse[1:4], abs=1e-8)
    if signed:
        assert found.columns["coefficient"].to_numpy() == pytest.approx(first.params[4:], abs=1e-8)
        assert found.columns["se"].to_numpy() == pytest.approx(first.bse[4:], abs=1e-8)
    else:
        assert np.diff(found.columns["coefficient"]) == pytest.approx(np.diff(first.params[4:], prepend=0), abs=1e-8)

    levels = found.levels
    picks = ((levels["feature"] + "_" + levels["level"]).to_numpy()[:, None] == names.to_numpy()).astype(float)
    weights = (
        (levels["feature"].to_numpy()[:, None] == levels["feature"].to_numpy())
        * levels["count"].to_numpy()
        / len(frame)
    )
    centred = second.t_test(np.hstack([np.zeros((len(levels), 4)), picks - weights @ picks]))
    assert levels["reference"].to_numpy() == pytest.approx(centred.effect, abs=1e-8)
    assert levels["reference_se"].to_numpy() == pytest.approx(centred.sd, abs=1e-8)

    df, gap = one_hot.shape[1] - hashed.shape[1], first.deviance - second.deviance
    assert found.summary["df"] == df
    assert found.summary["statistic"] == pytest.approx(gap / df / second.scale if family == "gaussian" else gap)


def test_a_binary_columns_test_is_the_f_test_of_equal_effects(rng):
    frame = simulated(rng)
    found = ak.effects(frame, "f0", "y", encoder=ak.HashEncoder(8, signed=False), covariates="x", errors="classical")
    fit = sm.OLS(frame["y"], pd.get_dummies(frame[["f0", "x"]], prefix="", prefix_sep="", dtype=float)).fit()
    tested = found.columns.dropna(subset="p_value")
    for row in tested.itertuples():
        members = found.levels.query("column == @row.column")["level"]
        expected = fit.f_test(" = ".join(members))
        assert (row.statistic, row.p_value) == pytest.approx((float(expected.fvalue), float(expected.pvalue)))
    assert len(tested) > 5
    assert tested["q_value"].to_numpy() == pytest.approx(multipletests(tested["p_value"], method="fdr_bh")[1])


def test_errors_of_shift_and_bias_equal_their_spread_over_noise(rng):
    frame = simulated(rng, n_rows=600)
    signal = level_effects(rng, frame[FEATURES])
    fits = [
        ak.effects(frame, FEATURES, signal + rng.normal(size=600), encoder=ak.HashEncoder(16), covariates="x")
        for _ in range(150)
    ]
    for table, name in (("covariates", "shift"), ("levels", "bias")):
        values, errors = (np.array([getattr(fit, table)[column] for fit in fits]) for column in (name, f"{name}_se"))
        assert values.std(axis=0) == pytest.approx(errors.mean(axis=0), rel=0.17)


@pytest.mark.parametrize(("signed", "penalty"), [(True, 0), (False, 0), (True, 4)])
def test_alias_weights_are_exact(rng, signed, penalty):
    frame, options = (
        simulated(rng, n_rows=500),
        {"encoder": ak.HashEncoder(16, signed=signed), "covariates": "x", "penalty": penalty},
    )
    levels = ak.effects(frame, FEATURES, "y", **options).levels.assign(truth=lambda table: rng.normal(size=len(table)))
    levels["truth"] -= (levels["truth"] * levels["count"]).groupby(levels["feature"]).transform("sum") / 500
    y = (
        5
        + 2 * frame["x"]
        + sum(frame[name].map(rows.set_index("level")["truth"]) for name, rows in levels.groupby("feature"))
    )
    found = ak.effects(frame, FEATURES, y, **options)
    assert 2 + found.alias_weights("x")["weight"] @ levels["truth"] == pytest.approx(
        found.covariates.loc["x", "encoded"]
    )
    for row in found.columns.itertuples():
        assert found.alias_weights(row.column)["weight"] @ levels["truth"] == pytest.approx(row.coefficient)


def test_a_frequent_level_swamps_a_rare_one():
    found = ak.effects(["yew"] * 3 + ["birch"], "tree", [2, 2, 2, -2], encoder=tree_encoder(), errors="classical")
    assert found.levels["bias"].tolist() == pytest.approx([-1, 3])
    assert found.alias_weights(6)["weight"].tolist() == pytest.approx([0.75, 0.25])
    assert found.columns["swamping"].tolist() == [True]


@pytest.mark.parametrize("family", PEERS)
def test_a_harmful_collision_stands_out(rng, family):
    truth = {"yew": 1, "birch": -1, "pine": 0.7, "larch": 0.7, "oak": -0.7, "elm": -0.7}
    trees = np.repeat(list(truth), 500)
    y = draw_outcome(rng, family, np.repeat(list(truth.values()), 500).astype(float))
    y[trees == "larch"] = y[trees == "pine"]  # Their column is harmless in this very sample.
    found = ak.effects(trees, "tree", y, encoder=tree_encoder(signed=False), family=family)
    columns = found.columns.set_index("column")
    assert columns["p_value"].notna().sum() == 2
    assert columns.query("harmful").index.tolist() == columns.query("cancellation").index.tolist() == [6]
    assert found.summary["p_value"] < 1e-6


def test_a_binomial_columns_test_is_pearsons(rng):
    trees = rng.choice(["pine", "larch", "oak"], 3000)
    y = rng.random(3000) < np.where(trees == "pine", 0.55, 0.5)
    expected = chi2_contingency(pd.crosstab(trees, y).drop("oak"), correction=False).statistic
    found = ak.effects(trees, "tree", y, encoder=tree_encoder(signed=False), errors="classical")
    assert found.columns["statistic"][0] == pytest.approx(expected, rel=0.01)


def test_a_real_flip_is_reported_and_noise_is_not(rng):
    trees = np.repeat(["yew", "birch", "oak"], [900, 100, 1000])
    y = np.repeat([1.0, -1, -0.8], [900, 100, 1000]) + rng.normal(size=2000)
    assert ak.effects(trees, "tree", y, encoder=tree_encoder()).levels.query("sign_flipped")["level"].tolist() == [
        "birch"
    ]
    levels = ak.effects(random_frame(rng, 5000, (500,)), y=rng.normal(size=5000), encoder=ak.HashEncoder(64)).levels
    assert (levels["encoded"] * levels["reference"] < 0).sum() > 100
    assert not levels[["biased", "sign_flipped"]].any(axis=None)


def test_sparse_levels_do_not_inflate_a_logistic_coefficient(rng):
    x = rng.normal(size=6000)
    y = rng.random(6000) < 1 / (1 + np.exp(-x))
    row = ak.effects(
        {"g": np.arange(6000) // 2, "x": x}, "g", y, encoder=ak.HashEncoder(64), covariates="x"
    ).covariates.loc["x"]
    assert row["reference"] == pytest.approx(1, abs=0.13)
    assert abs(row["shift"]) < 3 * row["shift_se"]


def test_the_logistic_reference_removes_confounding(rng):
    trait = rng.normal(size=1000).repeat(6)
    x = trait + rng.normal(size=6000)
    y = rng.random(6000) < 1 / (1 + np.exp(-x - trait))
    row = ak.effects(
        {"g": np.arange(6000) // 6, "x": x}, "g", y, encoder=ak.HashEncoder(64), covariates="x"
    ).covariates.loc["x"]
    assert row["reference"] == pytest.approx(1, abs=0.15)
    assert row["shift"] > 5 * row["shift_se"]


@pytest.mark.parametrize("family", ["gaussian", "binomial"])
def test_what_one_hot_never_had(rng, family):
    lecturer = rng.integers(40, size=2000)
    frame = pd.DataFrame({"lecturer": lecturer, "dept": lecturer // 10, "x": rng.normal(size=2000), "one": 1.0})
    y = rng.random(2000) < 0.5
    found = ak.effects(frame, ["lecturer", "dept"], y, encoder=ak.HashEncoder(16), covariates="x", family=family)
    assert found.summary[["rank_reference", "rank_never_had"]].tolist() == [41, 3]
    assert found.levels[["reference", "bias", "bias_se"]].isna().all(axis=None)
    found = ak.effects(frame, "lecturer", y, encoder=ak.HashEncoder(16), covariates=["dept", "one", "x"], family=family)
    assert found.covariates["reference"].notna().tolist() == [False, False, True]
    assert found.covariates["encoded"].notna().tolist() == [True, False, True]


def test_disconnected_features(rng):
    island = rng.integers(2, size=3000)
    frame = pd.DataFrame({name: island * 10 + rng.integers(10, size=3000) for name in "ab"})
    found = ak.effects(
        frame, y=rng.normal(size=3000), encoder=ak.HashEncoder(12, signed=False, per_feature=True), errors="classical"
    )
    spans_islands = (found.levels["level"].astype(int) // 10).groupby(found.levels["column"]).nunique() > 1
    assert found.columns["withheld"].str.contains("disconnected").tolist() == spans_islands.tolist()
    assert found.columns["p_value"][spans_islands.to_numpy()].isna().all()


def test_one_stray_row_does_not_blank_every_effect(rng):
    frame = simulated(rng)
    frame.loc[0, FEATURES] = "stray"
    assert ak.effects(frame, FEATURES, "y").levels.query("not estimable")["level"].tolist() == ["stray", "stray"]


def test_tests_are_withheld_with_the_reason(rng):
    frame = simulated(rng)
    found = ak.effects(frame, FEATURES, "y", encoder=ak.EffectAwareEncoder(6), covariates="x")
    assert "from the outcome" in found.summary["withheld"]
    assert np.isnan(found.summary["p_value"])
    assert found.columns["p_value"].isna().all()
    assert (
        "every row exactly"
        in ak.effects(np.arange(50), y=rng.normal(size=50), encoder=ak.HashEncoder(8)).summary["withheld"]
    )


@pytest.mark.parametrize(("family", "penalty"), [("gaussian", None), ("binomial", None), ("binomial", 0)])
def test_past_the_dense_limit_covariates_stay_exact(rng, monkeypatch, family, penalty):
    frame = simulated(rng, family)
    options = {"encoder": ak.HashEncoder(16), "covariates": ["x", "kind"], "penalty": penalty}
    direct = ak.effects(frame, FEATURES, "y", **options)
    direct.to_dict()
    monkeypatch.setattr(solver, "reduce_to_core", lambda _gram, _most: None)
    iterative = ak.effects(frame, FEATURES, "y", **options)
    estimates = ["encoded", "reference", "shift"]
    pd.testing.assert_frame_equal(iterative.covariates[estimates], direct.covariates[estimates], rtol=1e-6)
    errors = [f"{name}_se" for name in estimates]  # These allow for the rank, which one random vector estimates.
    pd.testing.assert_frame_equal(iterative.covariates[errors], direct.covariates[errors], rtol=1e-3)
    assert iterative.levels["bias"].to_numpy() == pytest.approx(direct.levels["bias"].to_numpy())
    assert iterative.summary["df"] == direct.summary["df"]
    assert iterative.levels["reference_se"].to_numpy() == pytest.approx(
        direct.levels["reference_se"].to_numpy(), rel=0.1
    )
    assert any("random draws" in note for note in iterative.notes)


def test_splines_and_bins_remove_a_curved_confounder(rng):
    age = rng.uniform(-3, 3, 4000)
    frame = pd.DataFrame({"g": rng.integers(20, size=4000), "age": age, "x": np.sin(2 * age) + rng.normal(size=4000)})
    y = 2 * np.sin(2 * age) + rng.normal(size=4000)
    found = {
        form: ak.effects(frame, "g", y, covariates={"x": None, "age": form}).covariates
        for form in ("numeric", "spline", ("bins", 40))
    }
    assert [round(abs(table.loc["x", "reference"]), 1) for table in found.values()] == [0.6, 0, 0]
    assert [len(table) for table in found.values()] == [2, 10, 40]


def test_units_and_gaps_change_nothing(rng):
    frame = simulated(rng)
    clean = ak.effects(frame[10:], FEATURES, "y", encoder=ak.HashEncoder(16), covariates="x")
    frame = frame.assign(x=frame["x"] * 1e-6 + 1, y=frame["y"] + 1e6)
    frame.loc[:4, "y"], frame.loc[5:9, "x"] = np.nan, None
    found = ak.effects(frame, FEATURES, "y", encoder=ak.HashEncoder(16), covariates="x")
    assert found.summary[["n_rows", "n_dropped"]].tolist() == [3990, 10]
    assert found.covariates.iloc[0, :6].tolist() == pytest.approx(
        (clean.covariates.iloc[0, :6] * 1e6).tolist(), rel=1e-6
    )
    assert json.dumps(pickle.loads(pickle.dumps(found)).to_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.ones(400)}, "constant"),
        ({"y": "kind"}, "3 labels"),
        ({"y": "f0"}, "both a feature and the outcome"),
        ({"y": np.r_[np.inf, np.arange(399)]}, "infinite"),
        ({"y": "y", "family": "binomial"}, "more than two values"),
        ({"y": "y", "family": "poisson"}, "counts of 0 or more"),
        ({"y": "y", "covariates": "z"}, "Unknown covariate"),
        ({"y": "y", "covariates": {"kind": "spline"}}, "needs numbers"),
        ({"y": "high", "covariates": "x"}, "did not converge"),
        ({"y": "first", "penalty": 0}, "did not converge"),
    ],
)
def test_bad_input(rng, options, message):
    frame = simulated(rng, n_rows=400)
    frame = frame.assign(high=frame["x"] > 0, first=(frame["f0"] == "level_0") | (frame["y"] > 0))
    with pytest.raises(ak.InputError, match=message):
        ak.effects(frame, FEATURES, **options)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("encoder", [ak.HashEncoder(2**22), ak.HashEncoder(2**13), OneHotEncoder(drop="first")])
def test_a_level_that_writes_nothing_is_no_source_of_bias(rng, family, encoder):
    code = rng.integers(1, 300, 3000) * (rng.random(3000) > 0.2)
    effect = np.append(1.5, rng.normal(0, 0.1, 299))[code]
    frame = pd.DataFrame({"f": np.where(code, code, np.nan), "x": rng.normal(size=3000) + effect})
    y = draw_outcome(rng, family, effect + 0.3 * frame["x"].to_numpy() - 1)
    found = ak.effects(frame, "f", y, encoder=encoder, covariates="x", family=family)
    if found.summary["rank_lost"]:  # A few real collisions must not move the hundreds of levels that have none.
        alone = found.levels.drop_duplicates("column", keep=False).dropna(subset="level")
        assert alone["bias"].abs().median() < 0.02
    else:
        assert found.levels["bias"].abs().max() < 1e-6 > abs(found.covariates.loc["x", "shift"])
        assert not found.levels["biased"].any()


def test_gaps_in_a_feature_against_statsmodels(rng):
    frame, encoder = simulated(rng), ak.HashEncoder(16, signed=True)
    frame.loc[:400, "f0"] = None
    found = ak.effects(frame, FEATURES, "y", encoder=encoder, covariates=["x", "kind"], errors="classical")
    fit = sm.OLS(frame["y"].to_numpy(), dense_designs(frame, encoder)[0]).fit()
    assert pytest.approx(np.array([fit.params[4:], fit.bse[4:]])) == found.columns[["coefficient", "se"]].to_numpy().T


def test_tied_top_values_get_a_bin(rng):
    frame = simulated(rng, "poisson")
    capped = frame.assign(x=np.minimum(frame["x"], -2))
    assert len(ak.effects(capped, FEATURES, "y", covariates={"x": "bins"}).covariates) == 1
