import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction import FeatureHasher

import aliaskit as ak
from tests.helpers import TREES, random_frame, tree_encoder


@pytest.mark.parametrize("n_rows", [1, 500, 140_000])
@pytest.mark.parametrize(("width", "signed"), [(7, True), (1024, False), (2**31 - 1, True)])
def test_equals_feature_hasher_cell_for_cell(rng, n_rows, width, signed):
    frame = random_frame(rng, n_rows, (5000, 30, 4), gaps=0.1)
    records = [
        {name: level for name, level in row.items() if isinstance(level, str)} for row in frame.to_dict("records")
    ]
    for scheme, rows, input_type in (
        ("sklearn", records, "dict"),
        ("sklearn-string", [row.values() for row in records], "string"),
    ):
        expected = FeatureHasher(width, input_type=input_type, alternate_sign=signed).transform(rows)
        expected.eliminate_zeros()
        found = ak.HashEncoder(width, scheme, signed).fit_transform(frame)
        assert found.shape == expected.shape
        for part in ("indptr", "indices", "data"):
            assert np.array_equal(getattr(found, part), getattr(expected, part))


def test_opposite_signs_cancel_within_a_row():
    row = {"a": ["elm"], "b": ["ash"]}
    assert tree_encoder(4).fit_transform(row)[0, 3] == 0
    assert tree_encoder(4, signed=False).fit_transform(row)[0, 3] == 2


def test_a_sign_is_no_cure():
    def coefficient(signed, effects):
        column = tree_encoder(4, signed=signed).fit_transform(["elm", "ash"]).toarray()[:, 3]
        return column @ effects / (column @ column)

    assert [coefficient(signed, effects) for effects in ([2, 2], [2, -2]) for signed in (True, False)] == [0, 2, 2, 0]


def test_seeds_change_the_hash():
    assert [len(set(tree_encoder(seed=seed).fit_transform(TREES).indices)) for seed in range(4)] == [6, 4, 4, 5]


def test_per_feature_blocks(rng):
    frame = random_frame(rng, 2000, (300, 300, 300), zipf=0)
    encoder = ak.HashEncoder(20, per_feature=True).fit(frame)
    columns, names = encoder.transform(frame).indices.reshape(-1, 3), encoder.get_feature_names_out()
    assert [sorted(set(block)) for block in columns.T] == [list(range(6)), list(range(6, 13)), list(range(13, 20))]
    assert len(set(names)) == 20
    assert names[6] == "f1:hash_6"


def test_integers_beside_floats_keep_their_keys():
    mixed = ak.HashEncoder().fit_transform(pd.DataFrame({"zip": [501], "x": [1.5]}))
    assert (mixed != FeatureHasher(1024).transform([{"zip": "501", "x": "1.5"}])).nnz == 0


def test_sizes_that_cannot_be_held_are_refused():
    encoder = ak.HashEncoder(2**31 - 1, sparse_output=False).fit(TREES)
    with pytest.raises(ak.InputError, match="Use sparse output"):
        encoder.transform(TREES)
    with pytest.raises(ak.InputError, match="past the limit"):
        encoder.get_feature_names_out()
