"""Dividing a budget between tables."""

import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from simulations.datasets import load

FEATURES = ["userId", "movieId", "year"]


@pytest.fixture(scope="module")
def movies():
    frame = load("movielens").frame
    return frame.assign(year=frame["year"].fillna(0).astype(int))


@pytest.mark.parametrize("y", [None, "rating"])
@pytest.mark.parametrize(("budget", "least_saving"), [(1024, 0.08), (65_536, -0.001)])
def test_it_beats_the_even_split_on_held_out_rows(movies, y, budget, least_saving):
    sizes = ak.audit(movies, FEATURES, encoder=ak.HashEncoder(scheme="modulo"), y=y).size_tables(budget)
    assert sum(sizes.n_columns.values()) <= budget
    even = ak.HashEncoder(dict.fromkeys(FEATURES, budget // 3), "modulo")
    encoders = {"one-hot": "one-hot", "sized": sizes.encoder, "even": even}
    retained = ak.compare(movies, FEATURES, "rating", encoders=encoders, cv=3).table["retained"]
    assert retained["sized"] > retained["even"] + least_saving


@pytest.fixture
def pair(rng):
    return pd.DataFrame({"a": rng.integers(300, size=9000), "b": rng.integers(300, size=9000)})


def test_a_dear_feature_gets_fewer_columns(pair):
    widths = ak.audit(pair).size_tables(4000, {"a": 16, "b": 0.5}).n_columns
    assert 3000 < 16 * widths["a"] + 0.5 * widths["b"] <= 4000
    assert widths["b"] > 4 * widths["a"]


def test_an_outcome_moves_the_budget_to_the_feature_that_matters(pair, rng):
    y = rng.normal(size=300)[pair["b"]] + rng.normal(size=9000)
    widths = ak.audit(pair, y=y).size_tables(600).n_columns
    assert widths["b"] > 4 * widths["a"]


def test_real_identifiers_matter_under_modulo(pair):
    """Multiples of 64 fill a sixty-fourth of the even split's 512 columns."""
    audit = ak.audit(pair * 64, encoder=ak.HashEncoder(scheme="modulo"))
    for name, width in audit.size_tables(1024).n_columns.items():
        assert (pair[name] * 64 % width).nunique() == 300


@pytest.mark.parametrize("budget", [4, 5, 1e15])
def test_any_budget_that_can_be_met_is(pair, budget):
    sizes = ak.audit(pair, encoder=ak.HashEncoder(scheme="quotient-remainder")).size_tables(budget)
    assert sizes.encoder.fit_transform(pair).shape[1] <= budget
    assert np.isfinite(sizes.gain_lost)


def test_a_budget_that_cannot_be_met_is_refused(pair):
    with pytest.raises(ak.InputError, match="budget"):
        ak.audit(pair).size_tables(10, {"a": 10, "b": 1})
