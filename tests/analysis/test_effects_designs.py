"""`effects` on every kind of design, against least squares on the matrix that the encoder writes."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.feature_extraction.text import HashingVectorizer
from threadpoolctl import threadpool_info, threadpool_limits

import aliaskit as ak
from simulations.datasets import draw_codes

DESIGNS = {
    "crosses": (["user", "item"], ak.HashEncoder(16, crosses=2)),
    "lists and a numeric feature": (["user", "tags", "price"], ak.HashEncoder(16, numeric=["price"])),
    "three hashes": (["user", "item"], ak.HashEncoder(16, n_hashes=3, signed=False)),
    "a table each": (["user", "item"], ak.HashEncoder({"user": 7, "item": 3}, "modulo")),
    "text": ("text", HashingVectorizer(n_features=8, norm=None)),
}


@pytest.fixture
def frame(rng):
    tags = [[f"tag{code}" for code in rng.choice(20, rng.integers(4))] for _ in range(600)]
    found = pd.DataFrame({"user": draw_codes(rng, 600, 25, 0.5), "item": rng.integers(6, size=600), "tags": tags})
    effect = rng.normal(size=25)[found["user"]] + [cell.count("tag3") * 3 for cell in tags]
    found = found.assign(text=list(map(" ".join, tags)), price=rng.lognormal(size=600), x=rng.normal(size=600) + effect)
    return found.assign(y=effect + found["x"] + rng.normal(size=600))


def slope(matrix, frame):
    x = np.column_stack([frame["x"], np.ones(len(frame)), matrix[:, np.unique(matrix.indices)].toarray()])
    return np.linalg.lstsq(x, frame["y"], rcond=1e-10)[0][0], np.linalg.matrix_rank(x)


@pytest.mark.parametrize("name", DESIGNS)
def test_both_fits_equal_least_squares(frame, name):
    features, encoder = DESIGNS[name]
    wide = {"n_features": 2**22} if name == "text" else {"n_columns": 2**22, "scheme": "sklearn"}
    found = ak.effects(frame, features, "y", encoder=encoder, covariates="x")
    for fit, writer in (("encoded", clone(encoder)), ("reference", clone(encoder).set_params(**wide))):
        expected = slope(writer.fit_transform(frame[features]), frame)
        assert (found.covariates.loc["x", fit], found.summary[f"rank_{fit}"]) == pytest.approx(expected)
    assert found.summary["p_value"] < 0.01
    assert found.summary["columns_tested"] > 3

    restored = pickle.loads(pickle.dumps(found))
    assert restored.verdict == found.verdict
    assert restored.alias_weights("x")["weight"].tolist() == pytest.approx(found.alias_weights("x")["weight"].tolist())


def test_a_list_s_effects_are_not_centred_and_its_alias_weights_are_exact(frame):
    y = 5 + 2 * frame["x"] + [cell.count("tag3") * 3 for cell in frame["tags"]]
    found = ak.effects(frame, "tags", y, encoder=ak.HashEncoder(8), covariates="x")
    truth = 3.0 * (found.levels["level"] == "tag3")
    assert found.levels["reference"].to_numpy() == pytest.approx(truth, abs=1e-9)
    assert 2 + found.alias_weights("x")["weight"] @ truth == pytest.approx(found.covariates.loc["x", "encoded"])


def test_memory_follows_the_rows_of_a_categorical_covariate(rng):
    data = {"a": rng.integers(20, size=20_000), "c": rng.integers(150, size=20_000), "y": rng.normal(size=20_000)}
    ak.effects(data, "a", "y")
    tracemalloc.start()
    found = ak.effects(data, "a", "y", covariates={"c": "categorical"}, errors="classical")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(found.covariates) == 149
    assert peak < 20_000 * 149 * 8 / 2


def test_overlapping_calls_leave_blas_as_it_was(frame):
    ak.effects(frame, "user", "y")
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        list(pool.map(lambda _: ak.effects(frame, "user", "y", encoder=ak.HashEncoder(8)), range(8)))
        assert threadpool_info() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": "sandwich"}, "Unknown errors"),
        ({"errors": "classical", "clusters": "item"}, "independent"),
        ({"weights": "user"}, "both a feature and the weights"),
        ({"covariates": "gappy"}, r"numbers beside '\?'"),
    ],
)
def test_bad_options(frame, options, message):
    frame["gappy"] = np.where(frame["item"] > 2, frame["item"].astype(str), "?")
    with pytest.raises(ak.InputError, match=message):
        ak.effects(frame, "user", "y", **options)
