"""Other people's encoders: the audit must describe what the object really does."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from category_encoders import HashingEncoder
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, PolynomialFeatures, TargetEncoder

import aliaskit as ak
from tests.helpers import ROOT, random_frame

DOCUMENTS = [
    "The cat sat on the mat.",
    "A dog, the DOG!\nnew\tline",
    "",
    "ash ash ash",
    "Ünï çödé ΟΔΟΣ x_y don't",
] * 2 + ["cat"]


def records(frame):
    return frame.to_dict("records")


def rebuilt(audit, frame):
    matrix = np.zeros((len(frame), int(audit.summary["n_columns"])))
    for row in audit.levels.itertuples():
        is_level = frame[row.feature].isna() if pd.isna(row.level) else frame[row.feature].astype(str) == row.level
        matrix[is_level.to_numpy(), row.column] += row.sign
    return matrix


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


@pytest.mark.parametrize(
    "encoder",
    [
        OneHotEncoder(),
        OneHotEncoder(drop="first", sparse_output=False),
        OneHotEncoder(drop="if_binary"),
        OneHotEncoder(max_categories=4),
        OneHotEncoder(min_frequency=10, drop="first"),
        HashingEncoder(n_components=12, max_process=1),
        HashingEncoder(n_components=12, max_process=1, hash_method="sha1"),
        make_pipeline(FunctionTransformer(records), FeatureHasher(16)),
        make_pipeline(FunctionTransformer(records), FeatureHasher(3)),
        make_pipeline(FunctionTransformer(records), DictVectorizer()),
        ak.HashEncoder(16, per_feature=True),
        ak.FrequencyAwareEncoder(16),
    ],
    ids=lambda encoder: type(encoder).__name__,
)
@pytest.mark.parametrize("is_fitted", [False, True])
def test_the_assignment_rebuilds_the_real_output(rng, encoder, is_fitted):
    frame, encoder = random_frame(rng, 300, (30, 8, 2, 1)), clone(encoder)
    if is_fitted:
        encoder.fit(frame)
    before = pickle.dumps(encoder)
    audit = ak.audit(frame, encoder=encoder)
    assert pickle.dumps(encoder) == before
    assert (rebuilt(audit, frame) == dense(encoder.fit_transform(frame))).all()
    assert audit.findings and audit.verdict and audit.advice


@pytest.mark.parametrize("encoder", [OneHotEncoder(), HashingEncoder(cols=["f0", "code"], max_process=1)])
def test_gaps_and_numbers_go_where_the_object_sends_them(rng, encoder):
    frame = random_frame(rng, 200, (9,), gaps=0.1).assign(code=rng.integers(9, size=200))
    assert (rebuilt(ak.audit(frame, encoder=encoder), frame) == dense(clone(encoder).fit_transform(frame))).all()


def test_feature_hasher(rng):
    frame = random_frame(rng)
    hasher = FeatureHasher(50, alternate_sign=False)
    assert (rebuilt(ak.audit(frame, encoder=hasher), frame) == dense(hasher.transform(records(frame)))).all()
    hasher = FeatureHasher(50, input_type="string")
    audit = ak.audit(frame[["f0"]], encoder=hasher)
    assert (rebuilt(audit, frame) == dense(hasher.transform(frame[["f0"]].to_numpy()))).all()
    assert audit.recommend().encoder.get_params() == hasher.get_params() | {"n_features": audit.recommend().n_columns}


def test_codes_hashed_as_numeric_features():
    with pytest.raises(ak.InputError, match="all land in one column. Cast them to text"):
        ak.audit({"zip": [501, 10001]}, encoder=FeatureHasher())


def test_a_fitted_encoder_is_used_as_it_is(rng):
    frame = random_frame(rng)
    for encoder in (ak.FrequencyAwareEncoder(8), OneHotEncoder(handle_unknown="ignore")):
        encoder.fit(frame[:40])
        assert (rebuilt(ak.audit(frame, encoder=encoder), frame) == dense(encoder.transform(frame))).all()
    on_array = ak.HashEncoder(16).fit(frame.to_numpy())
    assert (rebuilt(ak.audit(frame, encoder=on_array), frame) == dense(on_array.transform(frame.to_numpy()))).all()


def test_pooling_from_counts_equals_pooling_from_rows():
    found = ak.audit({"f": list("zabc"), "n": [0, 9, 1, 1]}, counts="n", encoder=OneHotEncoder(min_frequency=2))
    assert found.levels["aliased"].tolist() == [False, True, True]


@pytest.mark.parametrize(
    "encoder",
    [
        OrdinalEncoder(),
        TargetEncoder(),
        make_pipeline(OneHotEncoder(), PolynomialFeatures()),
        FunctionTransformer(),
        "spark",
        OneHotEncoder,
    ],
)
def test_anything_else_says_why(rng, encoder):
    with pytest.raises(ak.InputError, match="cannot be audited"):
        ak.audit(random_frame(rng), encoder=encoder)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"ngram_range": (1, 2)},
        {"analyzer": "char_wb", "ngram_range": (2, 3)},
        {"stop_words": "english", "strip_accents": "unicode"},
        {"binary": True},
    ],
)
def test_tokens_are_the_vectorizers_own(options):
    vectorizer = HashingVectorizer(n_features=2**24, **options)
    levels = ak.audit(DOCUMENTS, "text", encoder=vectorizer, weighting="tfidf").levels.set_index("level").sort_index()
    counter = CountVectorizer(**options).fit(DOCUMENTS)
    assert levels.index.tolist() == counter.get_feature_names_out().tolist()
    assert levels["count"].tolist() == counter.transform(DOCUMENTS).toarray().sum(axis=0).tolist()
    assert levels["weight"].to_numpy() == pytest.approx(
        (TfidfVectorizer(**options).fit_transform(DOCUMENTS).toarray() ** 2).sum(axis=0)
    )
    real = vectorizer.transform(DOCUMENTS)
    assert set(zip(levels["column"], levels["sign"], strict=True)) == set(
        zip(real.indices, np.sign(real.data), strict=True)
    )


def test_hashing_vectorizer_vectors():
    for case in json.loads((ROOT / "tests/data/vectors/sklearn_hashingvectorizer.json").read_text("utf-8"))["cases"]:
        if case["column"] is not None and "value" not in case:
            levels = ak.audit([case["level"]], encoder=HashingVectorizer(**case["params"])).levels
            assert levels[["column", "sign"]].to_numpy().tolist() == [[case["column"], case["sign"]]]


def test_repeats_are_not_collisions_and_weights_change_the_loss():
    assert ak.audit(["ash ash ash"], encoder=HashingVectorizer(n_features=8)).summary["levels_aliased"] == 0
    losses = [
        ak.audit(DOCUMENTS, encoder=HashingVectorizer(n_features=4), weighting=how).summary["signal_lost"]
        for how in (None, "tfidf")
    ]
    assert losses[0] != losses[1]
    with pytest.raises(ak.InputError, match="needs documents"):
        ak.audit(DOCUMENTS, weighting="tfidf")


def test_a_tokens_chance_of_vanishing_follows_its_documents():
    documents = pd.Series(["aa " * 5, pd.NA, *["cc"] * 98], dtype="string[python]")
    columns = ak.audit(documents, encoder=HashingVectorizer()).columns.set_index("count")
    assert columns.loc[5, ["p_zero_cv", "p_zero_bootstrap"]].tolist() == pytest.approx([0.2, 0.99**100])


def test_integers_that_hashing_encoder_turns_into_floats():
    frame = pd.DataFrame({"a": np.array([1, 2], np.uint64), "b": [3, 4]})
    encoder = HashingEncoder(cols=["a", "b"], n_components=64, max_process=1)
    assert (rebuilt(ak.audit(frame, encoder=encoder), frame) == dense(encoder.fit_transform(frame))).all()
