"""Complete aliasing against the SVD, with and without the forest that takes out large factors."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from scipy import sparse

import aliaskit as ak
from aliaskit.linalg import rank, rank_basis
from aliaskit.linalg.rank_echelon import Eliminator
from tests.analysis.structure.designs import assert_matches_svd, planted, weights_of

EPOCH = 1.7e9


@pytest.fixture(params=["dense", "forest"], autouse=True)
def method(request, monkeypatch):
    monkeypatch.setattr(rank_basis, "_BLOCK", 16)
    if request.param == "forest":
        monkeypatch.setattr(rank, "LEAST_ABSORBED", 2)


@pytest.fixture
def first_try(monkeypatch):
    """The dense method would otherwise cover for any fault of the forest."""
    around_factors = rank._around_factors

    def checked(*arguments):
        found = around_factors(*arguments)
        assert found is not None
        return found

    monkeypatch.setattr(rank, "_around_factors", checked)


@pytest.mark.parametrize("seed", range(40))
def test_planted_dependencies(seed, first_try):
    frame, formula = planted(np.random.default_rng(seed))
    expected = model_matrix(formula, frame)
    structure = ak.alias_structure(frame, formula)
    assert structure.columns == list(expected)
    assert_matches_svd(structure, expected.to_numpy(float))


@pytest.mark.parametrize("seed", range(10))
def test_sparse_matrices_in_any_units(seed, first_try):
    rng = np.random.default_rng(seed)
    matrix = rng.choice([0, 1, -1], (30, 45), p=[0.93, 0.05, 0.02]) * 10.0 ** rng.integers(-12, 13, 45)
    assert_matches_svd(ak.alias_structure(sparse.coo_array(matrix)), matrix)


def timed(span, seed=0):
    rng = np.random.default_rng(seed)
    group = rng.integers(4, size=500)
    columns = {"t": EPOCH + span * rng.random(500), "x": rng.normal(0.001, 0.0003, 500), "g": pd.Categorical(group)}
    return pd.DataFrame(columns | {"opened": EPOCH + span * rng.random(4)[group]})


@pytest.mark.parametrize("span", [60, 3600, 86400 * 365])
@pytest.mark.parametrize("formula", ["t + x", "t*x", "t*g", "t*x*g"])
def test_epoch_seconds_are_not_a_constant(span, formula):
    frame = timed(span)
    for data in (frame, frame.assign(t=frame["t"] * 1e9, x=frame["x"] * 1e-9)):
        assert ak.alias_structure(data, formula).dependencies.empty
    assert ak.alias_structure(model_matrix(formula, frame).to_numpy()).dependencies.empty


@pytest.mark.parametrize("span", [60, 3600, 86400 * 365])
def test_dependencies_among_epoch_seconds_are_exact(span):
    frame = timed(span).eval("later = t + 30").eval("end = t + x").eval("milliseconds = 1000 * t").eval("tx = t * x")
    assert ak.alias_structure(frame, "g + t + x + later + end + milliseconds").equations == [
        "later = 30 * Intercept + t",
        "end = t + x",
        "milliseconds = 1000 * t",
    ]
    assert ak.alias_structure(frame, "g + t + end + x").equations == ["x = -t + end"]
    assert ak.alias_structure(frame, "g + tx + t*x").equations == ["t:x = tx"]
    terms = ak.alias_structure(frame, "opened + t*g").terms
    assert terms.query("df_estimable < df")["aliased_with"].to_dict() == {"g": ["opened"]}


def test_a_term_far_smaller_than_the_rest_is_kept():
    frame = timed(3600).assign(wait=np.arange(500) % 2 / 1000).eval("end = t + wait")
    assert ak.alias_structure(frame, "g + t + end + wait").equations == ["wait = -t + end"]


def test_rounding_names_no_level(first_try):
    rng = np.random.default_rng(0)
    a = np.repeat(np.arange(40), 4)
    b = a + np.tile([0, 1], 80)
    frame = pd.DataFrame({"a": a, "b": b, "x": rng.normal(size=40)[a] * (a > 0) + 0.3 * (b == 7)})
    assert_matches_svd(
        ak.alias_structure(frame, "x + C(a) + C(b)"), model_matrix("x + C(a) + C(b)", frame).to_numpy(float)
    )


def test_a_tiny_weight_is_no_pivot(first_try):
    level = np.arange(24) % 6
    u = np.array([0, 0.7, 0, 0.3, 1.1, 1e-11])
    v = np.array([0, 0.9, 0.4, 1.3, 0.2, 0.6])
    frame = pd.DataFrame({"u": u[level], "v": v[level], "g": level})
    assert_matches_svd(ak.alias_structure(frame, "u + v + C(g)"), model_matrix("u + v + C(g)", frame).to_numpy(float))


def crowded(seed, n_rows=150):
    """More levels than rows, so that equations are long and take many steps."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({name: rng.integers(size, size=n_rows) for name, size in {"a": 60, "b": 70, "c": 90}.items()})
    return frame.assign(d=frame["b"] % 9).astype("category")


@pytest.mark.parametrize("seed", range(3))
def test_more_levels_than_rows(seed, first_try):
    frame = crowded(seed)
    assert_matches_svd(ak.alias_structure(frame, "d + a + b + c"), model_matrix("d + a + b + c", frame).to_numpy(float))


@pytest.mark.parametrize("fault", ["a wrong weight", "a level that is rounding error"])
def test_equations_that_elimination_spoils_are_found_again(fault, monkeypatch):
    frame = timed(60).eval("u = opened - 1.7e9").eval("v = 2 * u")
    expected = ak.alias_structure(frame, "u + v + g").equations
    combine = Eliminator.combine

    def spoiled(self, mix, rows):
        found = combine(self, mix, rows).toarray()
        if rows.shape[0] < rows.shape[1] and len(found) == 1:
            found[0, 1 if fault == "a wrong weight" else 3] += 1e-3 if fault == "a wrong weight" else 1e-13
        return sparse.csr_array(found)

    monkeypatch.setattr(Eliminator, "combine", spoiled)
    assert ak.alias_structure(frame, "u + v + g").equations == expected


def test_powers_of_a_year():
    year = np.tile(np.arange(1990.0, 2021), 3)
    matrix = np.column_stack([*(year**power for power in range(5)), (year - 2000) ** 2])
    assert ak.alias_structure(matrix).equations == ["x5 = 4000000 * x0 - 4000 * x1 + x2"]


def test_a_column_that_only_a_doubtful_one_explains():
    """x2 looks new until x1 is found to differ from x0, and x3's stand-in is by then made of x2."""
    a, b, c = np.random.default_rng(0).normal(size=(3, 40))
    matrix = np.column_stack([a, a + 2.0**-20 * b, b, b + 2.0**-20 * c, c])
    dependent, weights = weights_of(ak.alias_structure(matrix[:, :4]))
    assert dependent == [2]
    np.testing.assert_allclose(weights[:, 0], [-(2**20), 2**20, 0, 0], rtol=1e-8)
    dependent, weights = weights_of(ak.alias_structure(np.column_stack([matrix[:, :4], matrix[:, 3] + a])))
    assert dependent == [2, 4]
    np.testing.assert_allclose(weights[:, 1], [1, 0, 0, 1, 0], atol=1e-8)


def test_one_row_breaks_a_dependency():
    frame = timed(3600).eval("y = 2 * x")
    frame.loc[499, "y"] += 1e-12
    frame.loc[498, "opened"] += 0.1
    assert ak.alias_structure(frame, "g + x + y + opened").dependencies.empty


def test_rounded_values():
    frame = timed(60).eval("celsius = 20000 * x").eval("fahrenheit = 32 + 1.8 * celsius")
    formula = "g + celsius + fahrenheit"
    equations = ["fahrenheit = 32 * Intercept + 9/5 * celsius"]
    assert ak.alias_structure(frame, formula).equations == equations
    assert ak.alias_structure(frame.astype({"celsius": "f4", "fahrenheit": "f4"}), formula).summary["rank"] == 5
    written = frame.assign(fahrenheit=[float(f"{value:.15g}") for value in frame["fahrenheit"]])
    assert ak.alias_structure(written, formula).equations == equations
    rounded = ak.alias_structure(frame.round(4), formula)
    assert rounded.summary["rank"] == 6
    assert rounded.terms.loc["celsius", "se_inflation"] > 1e4
    assert ak.alias_structure(frame.round(4), formula, tolerance=1e-5).summary["rank"] == 5


def test_a_long_chain_of_levels():
    rng = np.random.default_rng(0)
    a = np.repeat(np.arange(20_000), 4)
    b = a + np.tile([0, 1], 40_000) + (a >= 15_000)
    of_both = rng.normal(size=20_000)[a] + rng.normal(size=20_002)[b]
    frame = pd.DataFrame({"a": a, "b": b, "of_both": of_both, "x": rng.normal(size=len(a))})
    structure = ak.alias_structure(frame, "C(a) + C(b) + of_both + x")
    assert (structure.terms["df"] - structure.terms["df_estimable"]).tolist() == [0, 0, 1, 1, 0]
    assert "fall into 2 disconnected sets" in structure.verdict[1]
