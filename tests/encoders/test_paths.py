"""The short cuts of a transform give what the general path gives."""

import subprocess
import sys
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher

import aliaskit as ak
from aliaskit.adapters.sklearn_hashers import as_frame
from aliaskit.encoders import few_rows, matrix
from aliaskit.encoders.matrix import FeatureEntries, build_matrix
from aliaskit.hashing import digests

DESIGNS = [
    {},
    {"crosses": 3, "numeric": ["price"]},
    {"crosses": 2, "n_hashes": 3, "split": {"words": ","}, "seed": 7},
    {"crosses": [("user", "tags")], "drop": ["user"], "per_feature": True, "n_hashes": 2, "numeric": ["price"]},
    {"crosses": 2, "scheme": "spark", "numeric": ["price"]},
    {"crosses": 2, "scheme": "sklearn-string", "signed": False},
    {"scheme": "r-featurehashing", "signed": True, "n_hashes": 2, "numeric": ["price"]},
    {"crosses": 2, "scheme": "r-text2vec", "signed": True, "n_hashes": 2},
]


def draw_rows(rng, n_rows, has_fractions):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    return [
        {
            "user": pick("ann", "é", "", 7, None),
            "tags": pick([], ["a"], ["a", "a", 3], ["b", "c"], None),
            "bag": pick({}, {"x": 2.5, "y": 0}, {"y": -1, "z": float("nan")}, {"x": None}, None),
            "words": pick("a,b", ",a,,a", "", None),
            "price": pick(0, 3, None, -0.25 if has_fractions else 4),
        }
        for _ in range(n_rows)
    ]


def by_the_general_path(encoder, rows, monkeypatch, method="transform"):
    with monkeypatch.context() as patch:
        patch.setattr(few_rows, "_MOST_ROWS", 0)
        return getattr(encoder, method)(rows)


def check_rows_one_by_one(encoder, rows, monkeypatch):
    """Returns the share of rows that took the short path."""
    expected = by_the_general_path(encoder, rows, monkeypatch).toarray()
    bags = by_the_general_path(encoder, rows, monkeypatch, "bags")
    n_short = 0
    for at, row in enumerate(rows):
        with suppress(few_rows.UnusualError):
            n_short += bool(encoder._row_encoder().encode(list(row.values())))
        for data in ([row], {name: [cell] for name, cell in row.items()}, pd.DataFrame([row], [7], dtype=object)):
            found = encoder.transform(data)
            assert found.has_canonical_format
            assert found.data.all()
            np.testing.assert_allclose(found.toarray()[0], expected[at], atol=1e-12)
        found = encoder.bags([{"other": 1} | row])
        assert list(found) == list(bags)
        for name, (values, offsets) in bags.items():
            own = values[offsets[at] : offsets[at + 1]].tolist()
            assert [(part.dtype, part.tolist()) for part in found[name]] == [(np.int64, own), (np.int64, [0, len(own)])]
    np.testing.assert_allclose(encoder.transform(rows[:5]).toarray(), expected[:5], atol=1e-12)
    return n_short / len(rows)


@pytest.mark.parametrize("design", DESIGNS, ids=str)
def test_a_few_rows_are_hashed_as_many_are(design, monkeypatch):
    rows = draw_rows(np.random.default_rng(0), 20, "numeric" in design)
    assert check_rows_one_by_one(ak.HashEncoder(61, **design).fit(rows), rows, monkeypatch) > 0.9


def draw_identifiers(seed, n_rows):
    rng = np.random.default_rng(seed)
    choices = {"user": [None, 2**62, *range(seed * 3 + 4)], "item": ["7", "12", None, f"-{seed}"], "last": [7, 5, None]}
    return [{name: cells[rng.integers(len(cells))] for name, cells in choices.items()} for _ in range(n_rows)]


@pytest.mark.parametrize(
    "encoder",
    [
        ak.HashEncoder(99, crosses=3, missing="hash", n_hashes=2, shared=[("item", "last")]),
        ak.HashEncoder({"user": 7, "item": 9}, "quotient-remainder", shared=[("item", "last")]),
        ak.HashEncoder(99, "modulo", crosses=2, per_feature=True, missing="hash"),
        ak.HashEncoder(99, "keras", per_feature=True, salt=3),
        ak.FrequencyAwareEncoder(60, crosses=3),
        ak.FrequencyAwareEncoder(
            {"user": 4, "item": 5, "last*user": 9}, crosses="last*user", shared=[("item", "last")]
        ),
        ak.EffectAwareEncoder(12, crosses=2),
    ],
    ids=str,
)
def test_one_row_has_the_indices_and_bags_that_it_has_among_many(encoder, monkeypatch):
    old, new = draw_identifiers(0, 60), draw_identifiers(1, 20)
    encoder.fit(old, [hash(row["user"] or 0) % 5 + at % 2 / 9 for at, row in enumerate(old)])
    assert check_rows_one_by_one(encoder, new, monkeypatch) > 0.9
    found = pd.concat(
        [encoder.indices(pd.DataFrame([row], [at], dtype=object), suffix="_") for at, row in enumerate(new)]
    )
    pd.testing.assert_frame_equal(found, encoder.indices(new, suffix="_"))


@pytest.mark.parametrize("tail", ["bands", "hash"])
def test_one_row_of_lists_is_looked_up_as_many_are(tail, monkeypatch):
    rows = draw_rows(np.random.default_rng(0), 20, False)
    encoder = ak.FrequencyAwareEncoder(40, tail, crosses=2, split={"words": ","}).fit(rows[:12])
    assert check_rows_one_by_one(encoder, rows, monkeypatch) > 0.5


def test_a_bare_record_may_have_a_missing_value(monkeypatch):
    record = {"a": "x", "b": None}
    encoder = ak.HashEncoder().fit([record])
    assert encoder.transform(record).nnz == by_the_general_path(encoder, record, monkeypatch).nnz == 1


def test_one_row_follows_an_update():
    encoder = ak.FrequencyAwareEncoder(4, reserve=0.25).fit({"tree": ["oak", "ash"] * 50})
    assert encoder.indices({"tree": "yew"})["tree"].tolist() == [2]
    assert encoder.update({"tree": ["oak", "yew"] * 50}).indices({"tree": "yew"})["tree"].tolist() == [3]


@pytest.mark.parametrize(
    ("design", "cell"),
    [
        ({"missing": "hash"}, None),
        ({"scheme": "r-featurehashing"}, "x"),
        ({"scheme": "spark"}, True),
        ({"split": {"a": "1"}}, 213),
        ({}, 7.0),
        ({}, [7.0]),
        ({}, {"colour": "red"}),
        ({}, [("x", 2.0)]),
    ],
    ids=str,
)
def test_unusual_rows_are_hashed_as_many_are(design, cell, monkeypatch):
    rows = [{"a": cell, "b": "y"}]
    encoder = ak.HashEncoder(1024, crosses=2, **design).fit(rows)
    assert (encoder.transform(rows) != by_the_general_path(encoder, rows, monkeypatch)).nnz == 0


@pytest.mark.parametrize(
    ("design", "cells", "cause"),
    [
        ({"numeric": ["a"]}, [float("inf")], "infinite"),
        ({"scheme": "spark"}, [float("nan")], "cannot be told"),
        ({"numeric": ["a"]}, ["3"], "not a number"),
        ({}, [["x"], "y"], "list in some rows"),
        ({}, [["\ud800"]], "not UTF-8"),
        ({"dtype": np.int32}, [{"x": 0.5}], "fractional"),
    ],
)
def test_a_few_bad_rows_are_refused(design, cells, cause):
    encoder = ak.HashEncoder(64, **design).fit([{"a": 1, "b": "y"}])
    kind = float if isinstance(cells[0], float) else object
    with pytest.raises(ak.InputError, match=cause):
        encoder.transform(pd.DataFrame({"a": pd.Series(cells, dtype=kind), "b": "y"}))


@pytest.mark.parametrize("least_for_kernel", [0, 10**9], ids=["network", "SciPy"])
@pytest.mark.parametrize("has_values", [False, True])
@pytest.mark.parametrize("lowest", [0, 2**31 - 7])
def test_parts_add_up_as_in_scipy(least_for_kernel, has_values, lowest, monkeypatch):
    monkeypatch.setattr(matrix, "LEAST_FOR_KERNEL", least_for_kernel)
    monkeypatch.setattr(matrix, "_ENTRIES_PER_BLOCK", 2000)
    monkeypatch.setattr(matrix, "_ENTRIES_PER_PART", 1)
    rng = np.random.default_rng(0)
    n_rows = 1000
    parts = []
    expected = np.zeros((n_rows, 6))
    for at, is_list in enumerate([False, True, False, True]):
        lengths = rng.integers(0, 6, n_rows) if is_list else np.ones(n_rows, int)
        row = np.repeat(np.arange(n_rows), lengths)
        offset = rng.integers(-1, 6, len(row))
        column = np.where(offset < 0, -1, lowest + offset).astype(np.int32)
        sign = rng.choice(np.array([-1, 1], np.int32), len(row))
        values = rng.integers(1, 4, len(row)) / 4 if has_values and at < 2 else None
        np.add.at(expected, (row, offset), 0.5 * sign * (offset >= 0) * (1 if values is None else values))
        ends = np.append(0, np.cumsum(lengths)) if is_list else None
        parts.append(
            FeatureEntries(lambda span, column=column, sign=sign: (column[span], sign[span]), ends, values, 0.5)
        )

    found = build_matrix(parts, n_rows, lowest + 6, float)
    reference = sparse.csr_array(expected)
    np.testing.assert_array_equal(found.indptr, reference.indptr)
    np.testing.assert_array_equal(found.indices - lowest, reference.indices)
    np.testing.assert_array_equal(found.data, reference.data)


def test_many_parts_are_each_hashed_in_runs_long_enough_for_the_kernel():
    spans = matrix._row_blocks(n_rows=100_000, n_entries=5_500_000, n_parts=55)
    assert min(span.stop - span.start for span in spans) >= digests.LEAST_FOR_KERNEL


def test_a_small_transform_does_not_wait_for_numba():
    code = (
        "import sys, aliaskit as ak\n"
        "rows = {name: [f'{name}{row % 500}' for row in range(30_000)] for name in 'abc'}\n"
        "ak.HashEncoder().fit_transform(rows)\n"
        "sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("input_type", ["dict", "pair"])
def test_dicts_are_read_as_feature_hasher_reads_them(input_type):
    rng = np.random.default_rng(0)
    choices = {"city": ["Oslo", "Lima"], "price": [0, 2, -1.5], "is_new": [True, False], "size": [np.float32(0.5)]}
    records = [
        {key: values[rng.integers(len(values))] for key, values in choices.items() if rng.random() < 0.7}
        for _ in range(200)
    ]
    if input_type == "pair":
        records = [[*record.items(), *list(record.items())[:1]] for record in records]
    peer = FeatureHasher(64, input_type=input_type)
    expected = peer.transform(records).toarray()
    as_cells = ak.HashEncoder(64, "sklearn-string").fit_transform({"bag": records})
    np.testing.assert_array_equal(as_cells.toarray(), expected)
    by_key = ak.HashEncoder(64, numeric=["price", "is_new", "size"]).fit_transform(as_frame(records, None, peer))
    np.testing.assert_array_equal(by_key.toarray(), expected)
