"""The one writer of code: whatever it writes runs, sets `encoder`, and changes only what it should."""

import numpy as np
import pytest
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import OneHotEncoder

import aliaskit as ak
from aliaskit.adapters.opening import open_encoding
from aliaskit.analysis.advice.variants import TableVariant, Variant, code_as_it_is
from aliaskit.io.frames import Table
from tests.helpers import random_frame


@pytest.fixture
def frame(rng):
    return random_frame(rng, 300, (30, 8))


def opened(encoder, frame):
    return open_encoding(encoder, Table(frame), list(frame))


def run(code, **names):
    exec(code, names)
    return names["encoder"]


@pytest.mark.parametrize(
    "encoder",
    [
        ak.HashEncoder(16, "keras", salt=(1, 2), mask="v0", crosses=2),
        ak.HashEncoder({"f0": 8, "f1": 4}, signed=False, seed=3, dtype="float32"),
        ak.FrequencyAwareEncoder(12, "pool", crosses=2),
        FeatureHasher(16, alternate_sign=False),
        OneHotEncoder(max_categories=4),
    ],
)
def test_keeping_a_design_keeps_every_setting(frame, encoder):
    assert run(code_as_it_is(opened(encoder, frame))).get_params() == encoder.get_params()


def test_another_tools_setting_keeps_the_salt_the_mask_the_crosses_and_the_signs(frame):
    def wider(**settings):
        return Variant.of(opened(ak.HashEncoder(**settings), frame)).resized(96).steps_in_tool()

    hashing = "keras.layers.Hashing(num_bins={}, salt=7, mask_value='')"
    assert wider(n_columns=12, scheme="keras", salt=7, mask="") == hashing.format(96)
    assert wider(n_columns=12, scheme="keras", salt=7, mask="", crosses=2, per_feature=True) == (
        f"{hashing.format(32)} for 'f0' and 'f1'; keras.layers.HashedCrossing(num_bins=32) for 'f0*f1'"
    )
    assert wider(n_columns=12, scheme="river", seed=5, signed=False).endswith("96, seed=5, alternate_sign=False)")


def test_one_hot_gives_each_level_and_each_numeric_feature_a_column(frame, rng):
    frame = frame.assign(price=rng.normal(size=len(frame)))
    encoding = opened(ak.HashEncoder(8, numeric=["price"], crosses=[("f0", "f1")]), frame)
    levels = encoding.count(Table(frame))
    matrix = run(TableVariant.one_hot(encoding, len(levels)).code()).fit_transform(frame)
    assert np.count_nonzero(abs(matrix).sum(axis=0)) == len(levels)


def test_one_hot_for_text_is_a_vocabulary_with_the_same_tokens_and_values():
    documents = {"text": ["a cat sat", "The cat, the CAT", "dogs sat down"]}
    hashing = HashingVectorizer(n_features=2**20, ngram_range=(1, 2), alternate_sign=False, stop_words={"the"})
    vocabulary = run(TableVariant.one_hot(opened(hashing, documents), 0).code())
    hashed = hashing.set_params(stop_words=["the"]).transform(documents["text"])
    assert sorted(vocabulary.fit_transform(documents["text"]).data) == pytest.approx(sorted(hashed.data))


def test_an_encoder_that_holds_a_function_is_widened_in_place():
    hashing = HashingVectorizer(n_features=8, tokenizer=lambda text: text.split("|"), token_pattern=None)
    code = Variant.of(opened(hashing, {"text": ["a|b"]})).resized(64).code()
    assert run(code, encoder=hashing).get_params() == hashing.get_params() | {"n_features": 64}


def test_a_table_is_not_offered_for_features_that_only_a_hash_can_make(frame):
    assert TableVariant.frequency_aware(opened(ak.HashEncoder(8, crosses=2, drop=["f0"]), frame), 8) is None
