import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import aliaskit as ak
from aliaskit.data.outcome import as_series
from aliaskit.data.response import read_response
from aliaskit.io.covariates import Terms
from aliaskit.io.sample import read_sample


@pytest.mark.parametrize(
    ("values", "options", "family", "numbers", "event"),
    [
        ([True, False], {}, "binomial", [1, 0], None),
        (["yes", "no"], {}, "binomial", [1, 0], "yes"),
        ([-1, 1], {}, "binomial", [0, 1], "1"),
        ([2, 1], {}, "binomial", [1, 0], "2"),
        ([2, 1], {"family": "gaussian"}, "gaussian", [2, 1], None),
        ([0, 1], {"family": "poisson"}, "poisson", [0, 1], None),
        ([2, -2], {}, "gaussian", [2, -2], None),
        ([2, -2], {"family": "binomial"}, "binomial", [1, 0], "2"),
        ([1, 2, 5], {}, "gaussian", [1, 2, 5], None),
        ([1, 2, 5], {"event": "2"}, "binomial", [0, 1, 0], "2"),
        ([True, False], {"event": False}, "binomial", [0, 1], "0"),
        (["late", "early", "on time"], {}, "multinomial", [1, 0, 2], None),
        (["late", "early", "on time"], {"event": "late"}, "binomial", [1, 0, 0], "late"),
        (pd.Categorical([10, 9, 11]), {}, "multinomial", [1, 0, 2], None),
        (pd.Categorical([10, 9], [8, 9, 10]), {}, "binomial", [1, 0], "10"),
        (pd.Categorical([10, 9, 11]), {"family": "gaussian"}, "gaussian", [10, 9, 11], None),
    ],
)
def test_the_rule_for_outcomes(values, options, family, numbers, event):
    response = read_response(as_series(values, "y", len(values)), **options)
    assert (response.family, response.values.tolist(), response.event) == (family, numbers, event)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        (["a", "b", "c"], {"event": "d"}, "which no row holds"),
        (["a", "b", "c"], {"family": "gaussian"}, "3 labels"),
        (["a", "b", "c"], {"offset": pd.Series([0, 1, 2])}, "no meaning"),
        ([*map(str, range(20)), "?"], {}, r"beside '\?'"),
        (["0", "1", "?"], {}, r"beside '\?'"),
        ([[1], [2]], {}, "one plain value"),
        ([1, 2], {"weights": pd.Series([1, -1])}, "0 or more"),
        ([1, 2], {"weights": pd.Series([0, 0])}, "zero in every row"),
        ([1, 2], {"weights": pd.Series(["a", "b"])}, "must hold numbers"),
        ([1, 2], {"offset": pd.Series([0, -np.inf])}, "infinite"),
        ([1, 2], {"clusters": [pd.Series([7, 7])]}, "one group"),
    ],
)
def test_bad_responses(values, options, message):
    with pytest.raises(ak.InputError, match=message):
        read_response(pd.Series(values), **options)


def test_incomplete_and_weightless_rows_are_dropped_and_cells_pass_through():
    frame = pd.DataFrame(
        {
            "tags": [["a"], ["b"], ["a", "b"], {"c": 2}, [], ["d"]],
            "y": [1, 2, 3, 4, 5, 6],
            "w": [0, None, 0.5, 1, 2, 1],
            "exposure": [1, 1, 1, 2, 3, None],
            "state": list("xxyzyz"),
        }
    )
    sample = read_sample(frame, None, "y", None, None, "test", weights="w", offset="exposure", clusters="state")
    assert sample.features.to_dict("list") == {"tags": [["a", "b"], {"c": 2}, []]}
    assert sample.response.weights.tolist() == [0.5, 1, 2]
    assert sample.response.clusters[0].tolist() == [0, 1, 0]
    assert sample.response.take(np.array([2])).offset.tolist() == [3]
    assert sample.describe().items() >= {"weights": "w", "n_dropped": 3}.items()


def test_terms_know_their_covariate_and_keep_the_users_order():
    frame = pd.DataFrame({"f": 0, "y": [1, 2, 3], "kind": list("cab"), "x[spline 1]": [5.0, 6, 7]})
    terms = Terms.of(read_sample(frame, "f", "y", ["kind", "x[spline 1]"], None, "test").covariates, 3)
    assert [(term.covariate, term.kind) for term in terms.described] == [
        ("kind", "categorical"),
        ("kind", "categorical"),
        ("x[spline 1]", "numeric"),
    ]
    assert terms.matrix().toarray().tolist() == [[0, 1, 5], [0, 0, 6], [1, 0, 7]]
    assert terms.indicators.nnz == 2


@pytest.mark.parametrize("name", ["y", "w", "x"])
def test_nan_among_floats_that_arrow_holds_is_a_gap(name, rng):
    columns = {"a": rng.integers(9, size=100), "y": rng.random(100), "w": rng.random(100), "x": rng.random(100)}
    columns[name][3] = np.nan
    rows = pa.table(columns).to_pandas(types_mapper=pd.ArrowDtype)
    expected = ak.effects(pd.DataFrame(columns), "a", "y", weights="w", covariates="x").summary
    for y in ("y", rows["y"]):
        pd.testing.assert_series_equal(ak.effects(rows, "a", y, weights="w", covariates="x").summary, expected)
