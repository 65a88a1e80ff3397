import numpy as np
import pandas as pd
import polars as pl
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
    assert names[6] == "f1__hash_6"


def test_integers_beside_floats_keep_their_keys():
    mixed = ak.HashEncoder().fit_transform(pd.DataFrame({"zip": [501], "x": [1.5]}))
    assert (mixed != FeatureHasher(1024).transform([{"zip": "501", "x": "1.5"}])).nnz == 0


def test_sizes_that_cannot_be_held_are_refused():
    encoder = ak.HashEncoder(2**31 - 1, sparse_output=False).fit(TREES)
    with pytest.raises(ak.InputError, match="Use sparse output"):
        encoder.transform(TREES)
    with pytest.raises(ak.InputError, match="past the limit"):
        encoder.get_feature_names_out()


@pytest.mark.parametrize("scheme", ["sklearn", "sklearn-string", "r-featurehashing", "r-text2vec", "spark", "vw"])
@pytest.mark.parametrize("options", [{}, {"per_feature": True, "seed": 7}, {"signed": True}, {"dtype": np.int8}])
@pytest.mark.parametrize("form", [pd.DataFrame, pl.from_pandas, np.array, lambda frame: frame.to_dict("records")])
def test_a_few_rows_get_the_cells_that_they_get_among_many(rng, scheme, options, form):
    if options.get("signed") and scheme in ("spark", "vw"):
        options = {"seed": 2**32 - 1}
    frame = pd.DataFrame({"{a}": rng.choice(["é", "7", "東京", "oak"], 700), "b": rng.integers(-5, 2**62, 700)})
    frame["c"] = frame["{a}"].sample(frac=1, random_state=0).to_numpy()
    encoder = ak.HashEncoder(4 if scheme == "vw" else 5, scheme, **options).fit(form(frame))
    many = encoder.transform(form(frame))
    for rows in (slice(1), slice(1, 2), slice(100, 200)):
        few = encoder.transform(form(frame[rows]))
        few.check_format()
        assert (type(few), few.dtype, few.indices.dtype) == (type(many), many.dtype, np.int32)
        assert [part.tolist() for part in (few.data, few.indices)] == [
            part.tolist() for part in (many[rows].data, many[rows].indices)
        ]


@pytest.mark.parametrize(
    "values",
    [
        pd.to_datetime(["2024-01-01"]).as_unit("ns"),
        pd.to_timedelta([5]).as_unit("ns"),
        np.float32([0.1]),
        [True],
        pd.Categorical([2**60 + 1, None]),
        pd.array([2**60 + 1, None], "Int64"),
        ["oak", None],
    ],
)
def test_a_few_rows_of_any_type_are_spelled_as_many_are(values):
    few = pd.DataFrame({"a": values})
    many, encoder = pd.concat([few] * 700), ak.HashEncoder(2**20).fit(few)
    assert not (encoder.transform(few) != encoder.transform(many)[: len(few)]).nnz
