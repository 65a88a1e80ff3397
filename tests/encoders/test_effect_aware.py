import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, TimeSeriesSplit, train_test_split

import aliaskit as ak
from simulations import datasets, quality
from tests.helpers import level_effects, random_frame


@pytest.fixture
def data(rng):
    frame = random_frame(rng, 6000, (200,), zipf=0)
    return frame, level_effects(rng, frame) + rng.normal(size=6000)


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


def test_rows_that_no_fold_covers_are_unseen(data):
    encoder = ak.EffectAwareEncoder(8, TimeSeriesSplit(5))
    columns = encoder.fit_transform(*data).indices
    assert set(columns[:1000]) == set(encoder.unseen_columns_["f0"])
    assert len(set(columns[1000:])) == 8


@pytest.mark.parametrize("split", range(6))
def test_a_dominant_level_keeps_one_column(split):
    data = datasets.load("hotel_rates")
    X, _, y, _ = train_test_split(data.frame[data.features], data.frame[data.y], random_state=split)
    encoder = ak.EffectAwareEncoder()
    trained, later = encoder.fit_transform(X, y), encoder.transform(X)
    is_dominant = (X["company"] == X["company"].mode()[0]).to_numpy()
    assert len({*trained.indices[2::3][is_dominant], *later.indices[2::3][is_dominant]}) == 1
    assert (trained.sum(axis=0) >= 0.2 * later.sum(axis=0)).all()


def test_quality_on_real_data():
    makers = {
        kind: quality.at_width(kind, width)
        for kind, width in (("effect-aware", 32), ("frequency-aware", 128), ("signed hash", 128))
    }
    kept = quality.retained("restaurants", makers, 2).mean()
    assert kept["effect-aware"] > 0.98
    assert kept["frequency-aware"] > 2 * kept["signed hash"]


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
