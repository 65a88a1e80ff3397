"""All three transformers, as scikit-learn's users expect them to behave."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils import estimator_checks

import aliaskit as ak
from tests.helpers import level_effects, random_frame

KINDS = [ak.HashEncoder, ak.FrequencyAwareEncoder, ak.EffectAwareEncoder]


@pytest.fixture(params=KINDS)
def encoder(request):
    return request.param(n_columns=16)


@pytest.fixture
def data(rng):
    frame = random_frame(rng, 600, gaps=0.02)
    return frame, level_effects(rng, frame, 2) + rng.normal(size=600) > 0


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("sparse_output", [True, False])
def test_check_estimator(encoder, sparse_output):
    expected = encoder.expected_failed_checks() if isinstance(encoder, ak.EffectAwareEncoder) else {}
    expected["check_sample_weight_equivalence_on_sparse_data"] = "scikit-learn 1.6 runs it whatever the tags say"
    encoder.set_params(n_columns=64, sparse_output=sparse_output)  # The checks of weights have 30 features.
    estimator_checks.check_estimator(encoder, expected_failed_checks=expected)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        "check_dataframe_column_names_consistency",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_get_feature_names_out_error",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_global_output_transform_pandas",
        "check_set_output_transform_polars",
    ],
)
def test_checks_that_check_estimator_skips(encoder, check):
    getattr(estimator_checks, check)(type(encoder).__name__, encoder.set_params(sparse_output=False))


def test_in_a_searched_pipeline(encoder, data):
    frame, y = data
    steps = [
        ("columns", ColumnTransformer([("levels", encoder, ["f0", "f1"])])),
        ("model", LogisticRegression(solver="liblinear")),
    ]
    search = GridSearchCV(Pipeline(steps), {"columns__levels__n_columns": [2, 64]}, cv=3, error_score="raise").fit(
        frame, y
    )
    assert search.best_params_ == {"columns__levels__n_columns": 64}
    assert len(search.best_estimator_[0].get_feature_names_out()) == search.best_estimator_[1].coef_.size


def test_output_containers(encoder, data):
    frame, y = data
    matrix = encoder.fit(frame, y).transform(frame)
    assert isinstance(matrix, sparse.csr_matrix)
    assert matrix.indices.dtype == np.int32
    SGDClassifier().fit(matrix, y)
    if "sparse_interface" in sklearn.get_config():
        with sklearn.config_context(sparse_interface="sparray"):
            assert isinstance(encoder.transform(frame), sparse.csr_array)
    dense = clone(encoder).set_params(sparse_output=False, dtype=np.float32).fit(frame, y).transform(frame)
    assert dense.dtype == np.float32
    assert (dense == matrix.toarray()).all()
    assert (pickle.loads(pickle.dumps(encoder)).transform(pl.from_pandas(frame)) != matrix).nnz == 0
    assert (sparse.vstack([encoder.transform(frame[at : at + 1]) for at in range(20)]) != matrix[:20]).nnz == 0


def test_an_odd_index_survives(encoder, data):
    frame, y = data
    rows = frame[:3].set_axis([9, 2, 9])
    expected = encoder.fit(frame, y).transform(rows).toarray()
    found = clone(encoder.set_output(transform="pandas")).fit(frame, y).transform(rows)
    assert found.index.tolist() == [9, 2, 9]
    assert found.columns.is_unique
    assert (found.to_numpy() == expected).all()


def test_other_features_than_those_fitted(encoder, data):
    encoder.fit(*data)
    with pytest.raises(ValueError, match="unseen at fit time:\n- g"):
        encoder.transform(data[0].rename(columns={"f1": "g"}))
    with pytest.raises(ValueError, match="same order"):
        encoder.transform(data[0][["f1", "f0"]])
    with pytest.raises(ak.InputError, match="no rows"):
        encoder.transform(pd.DataFrame({"f0": [], "f1": []}))
