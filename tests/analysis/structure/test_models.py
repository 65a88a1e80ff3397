"""Fixed effects, formulas that R would read differently, statsmodels' kinds of model, and crowded designs."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from formulaic import model_matrix
from statsmodels.discrete.conditional_models import ConditionalLogit

import aliaskit as ak
from aliaskit.analysis.structure import partial
from aliaskit.linalg import rank_echelon
from simulations.races.structure import crowded_design, panel_design


@pytest.fixture
def panel():
    frame = panel_design(30).sample(frac=0.8, random_state=0)
    rng = np.random.default_rng(0)
    extra = {name: rng.normal(size=len(frame)) for name in ("y", "z")}
    return frame.assign(g=rng.choice(list("pqr"), len(frame)), n=rng.poisson(2, len(frame)), **extra)


@pytest.mark.parametrize("formula", ["age + x | firm + year", "C(firm) + C(year) + age + x"])
def test_inflation_beside_thousands_of_levels(formula):
    structure = ak.alias_structure(panel_design(2500), formula)
    assert structure.terms.loc["x", "gvif"] == pytest.approx(100)
    assert structure.terms.loc["age", "df_estimable"] == 0
    assert len(structure.terms.loc["age", "aliased_with"]) == 2
    assert "standard error of 'x' by 10.0" in structure.verdict[-1]


def test_absorbing_gives_the_inflation_of_the_dense_method(panel, monkeypatch):
    model = smf.wls("y ~ C(firm) + C(year) + g*z + x + age", panel, weights=1 + panel["n"])
    expected = ak.alias_structure(model).terms["gvif"]
    monkeypatch.setattr(partial, "MOST_INFLATED", 20)
    pd.testing.assert_series_equal(ak.alias_structure(model).terms["gvif"], expected)
    monkeypatch.setattr(partial, "MOST_INFLATED", 2)
    monkeypatch.setattr(partial, "_MOST_RESIDUALISED_IF_CROWDED", 2)
    crowded = ak.alias_structure(model).terms["gvif"]
    assert crowded[np.isfinite(crowded)].to_dict() == pytest.approx(expected[["x", "z"]].to_dict())


@pytest.mark.parametrize(
    ("formula", "plain"),
    [
        ("y ~ age + x + g | firm + year", "C(firm) + C(year) + age + x + g"),
        ("x | firm + g^year", "C(firm) + C(g):C(year) + x"),
        ("year + x:year | C(firm) + year", "C(firm) + C(year) + year + x:year"),
        ("1 | `firm`", "C(firm)"),
    ],
)
def test_fixed_effects_are_categories_that_come_first(panel, formula, plain):
    structure = ak.alias_structure(panel, formula)
    assert structure.summary["rank"] == np.linalg.matrix_rank(model_matrix(plain, panel))
    assert structure.terms.index[1] == "firm"


def test_covariates_give_way_to_fixed_effects_and_to_earlier_covariates(panel):
    formula = "age + x + z + twice | firm + year"
    structure = ak.alias_structure(panel.eval("twice = 2 * x - z"), formula)
    assert [name for name in structure.independent_columns if "[" not in name] == ["Intercept", "x", "z"]
    assert len(structure.independent_columns) == structure.summary["rank"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("n + I(n^2)", "write **"),
        ("{(n + 1)^2}", "write **"),
        ("np.log(n^2) ~ x", "write **"),
        ("x + z + x**2", "write I(x**2)"),
        ("g*(z + x^3)", "write I(x**3)"),
        ("x + x:x", "write I(x**2)"),
        ("I(n > 1 & year)", "in brackets"),
        ("I((x > 0) + (z > 0))", "as 'or'"),
        ("factor(n)", "C(x)"),
        ("y ~ x + (1 | firm)", "random effects"),
        ("y ~ x | firm | z ~ n", "instruments"),
        ("x | firm[z]", "varying slope"),
        ("x |", "fixed effects"),
        ("x | frim", "Did you mean 'firm'"),
    ],
)
def test_formulas_that_would_be_misread(panel, formula, message):
    with pytest.raises(ak.InputError, match=re.escape(message)):
        ak.alias_structure(panel, formula)


def test_powers_as_they_should_be_written():
    doses = pd.DataFrame({"dose": np.array([0, 16, 32] * 2, np.uint8), "a^b": [0, 0, 0, 1, 1, 1]})
    assert ak.alias_structure(doses, "dose + I(dose**2)").summary["rank"] == 3  # In bytes, each square is 0.
    assert ak.alias_structure(doses, "(dose + `a^b`)^2").summary["rank"] == 4


@pytest.mark.filterwarnings("ignore:invalid value")
def test_rows_whose_outcome_cannot_be_computed_are_dropped(panel):
    panel["y"] = panel["y"].mask(panel["g"] == "r", -1)
    structure = ak.alias_structure(panel, "np.log(y) ~ g")
    assert structure.summary["n_rows"] == smf.ols("np.log(y) ~ g", panel).nobs
    assert structure.columns == ["Intercept", "g[T.q]"]


def test_models_whose_exog_is_not_their_design_are_refused(panel):
    exog = panel[["x", "age"]]
    for model in (
        sm.ZeroInflatedPoisson(panel["n"], exog),
        ConditionalLogit(1 * (panel["y"] > 0), exog, groups=panel["year"]),
        sm.PHReg(panel["n"] + 1, exog, strata=panel["year"]),
    ):
        with pytest.raises(ak.InputError, match=f"cannot read a statsmodels {type(model).__name__}"):
            ak.alias_structure(model)


def test_models_with_correlated_rows_get_exact_aliasing_alone(panel):
    for make in (smf.mixedlm, smf.gee):
        model = make("y ~ x + I(2 * x) + z", data=panel, groups="firm")
        structure = ak.alias_structure(model)
        assert structure.equations == ["I(2 * x) = 2 * x"]
        assert structure.terms["gvif"].isna().all()
        with pytest.raises(ak.InputError, match="with against"):
            ak.alias_structure(model, against="age")


def test_weights_count_as_repeated_rows(panel):
    weighted = ak.alias_structure(smf.glm("y ~ g*x + z", panel, freq_weights=panel["n"]).fit(), against="age")
    repeated = ak.alias_structure(panel.loc[panel.index.repeat(panel["n"])], "g*x + z", against="age")
    np.testing.assert_allclose(weighted.terms["gvif"].sort_index(), repeated.terms["gvif"].sort_index())
    for name in ("correlations", "alias_matrix"):
        pd.testing.assert_frame_equal(getattr(weighted, name), getattr(repeated, name), check_like=True)
    assert "not fitted" in ak.alias_structure(smf.poisson("n ~ x", panel)).verdict[-1]


def test_a_model_that_calls_the_user_s_own_function(panel):
    def cube(values):
        return values**3

    found = ak.alias_structure(smf.ols("y ~ g * cube(z)", panel)).terms["gvif"]
    np.testing.assert_allclose(found, ak.alias_structure(panel, "g * I(z**3)").terms["gvif"])


def test_more_levels_than_rows_are_answered_or_refused_without_slow_elimination(monkeypatch):
    monkeypatch.delattr(rank_echelon.Eliminator, "reduce")
    frame = crowded_design(5000)
    for rows in (frame, pd.concat([frame, frame])):
        with pytest.raises(ak.InputError, match="only 5,000 distinct rows"):
            ak.alias_structure(rows, list(frame))
    few = frame.iloc[:350, -3:]
    assert ak.alias_structure(few, list(few)).summary["rank"] == np.linalg.matrix_rank(1.0 * pd.get_dummies(few))
