"""`shared`, `bags` and `table_sizes_`."""

import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.feature_extraction import FeatureHasher

import aliaskit as ak

SHARED = [("item", "history")]


def visits(seed, n_items, n_rows=300):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": [f"u{user}" for user in rng.integers(20, size=n_rows)],
            "history": [rng.integers(n_items, size=size).tolist() for size in rng.integers(4, size=n_rows)],
            "item": rng.integers(n_items, size=n_rows),
        }
    )


OLD, NEW = visits(0, 30), visits(1, 40)
Y = OLD["item"] % 3 + np.random.default_rng(0).normal(size=len(OLD))
AS_ONE_LIST = OLD[["user"]].assign(item=[[item, *seen] for item, seen in zip(OLD["item"], OLD["history"], strict=True)])


def as_lists(bag):
    values, offsets = bag
    assert values.dtype == offsets.dtype == np.int64
    assert (offsets[0], offsets[-1]) == (0, len(values))
    return [part.tolist() for part in np.split(values, offsets[1:-1])]


def test_shared_features_are_hashed_under_the_first_name():
    keys = [[f"user={row.user}", *(f"item={item}" for item in row.item)] for row in AS_ONE_LIST.itertuples()]
    expected = FeatureHasher(64, input_type="string").transform(keys)
    assert (ak.HashEncoder(64, shared=SHARED).fit_transform(OLD) != expected).nnz == 0


@pytest.mark.parametrize("kind", [ak.FrequencyAwareEncoder, ak.EffectAwareEncoder])
def test_a_shared_table_is_learned_as_one_list(kind):
    shared, as_list = kind(24, shared=SHARED).fit(OLD, Y), kind(24).fit(AS_ONE_LIST, Y)
    assert (shared.transform(OLD) != as_list.transform(AS_ONE_LIST)).nnz == 0
    columns = ["feature", "level", "count", "column"]
    pd.testing.assert_frame_equal(shared.mapping_[columns], as_list.mapping_[columns])


@pytest.mark.parametrize("wrap", [pd.DataFrame, lambda rows: pl.LazyFrame(rows.to_dict("list")), duckdb.from_df])
def test_equal_levels_in_a_shared_table_are_no_collision(wrap):
    rows = wrap(OLD[["item", "history"]])
    audit = ak.audit(rows, encoder=ak.HashEncoder({"item": 32}, "modulo", shared=SHARED))
    assert audit.summary[["n_levels", "levels_aliased", "n_rows"]].tolist() == [30, 0, 300]
    assert audit.levels["count"].sum() == AS_ONE_LIST["item"].map(len).sum()
    assert ak.audit(rows, encoder=ak.HashEncoder(32, "modulo")).summary["levels_aliased"] == 1


def test_counts_made_elsewhere_are_merged_too():
    counts = ak.from_counts({"item": {1: 5, 2: 5}, "history": {2: 3, 3: 1}})
    levels = ak.audit(counts, encoder=ak.HashEncoder(8, "modulo", shared=SHARED)).levels
    assert dict(zip(levels["level"], levels["count"], strict=True)) == {"1": 5, "2": 8, "3": 1}


@pytest.mark.parametrize("analysis", [ak.audit, ak.effects, ak.compare])
def test_analyses_and_their_advice_keep_the_shared_table(analysis):
    def table(rows, **options):
        result = analysis(rows, list(rows), y=Y, encoder=ak.HashEncoder(16, **options))
        assert all(("shared" in advice.code) == bool(options) for advice in result.advice if advice.code)
        return result.table[["test_score"]] if analysis is ak.compare else result.levels

    pd.testing.assert_frame_equal(table(OLD, shared=SHARED), table(AS_ONE_LIST), atol=1e-3)


ENCODERS = {
    "one hash": ak.HashEncoder(50, signed=False),
    "tables": ak.HashEncoder({"item": 17, "user": 9}, signed=False, shared=SHARED, n_hashes=2),
    "blocks": ak.HashEncoder(90, "spark", per_feature=True, crosses=[("user", "history")], shared=SHARED),
    "dropped": ak.HashEncoder({"user*item": 11, "user": 5}, "spark", crosses=["user*item"], shared=SHARED, drop="item"),
    "one budget": ak.FrequencyAwareEncoder(30, crosses=[("user", "item")]),
    "widths": ak.FrequencyAwareEncoder({"user": 8, "item": 12}, shared=SHARED, reserve=0.2),
    "effects": ak.EffectAwareEncoder(9, shared=SHARED),
}


@pytest.mark.parametrize("name", ENCODERS)
def test_bags_hold_the_columns_of_transform_within_each_table(name, tmp_path):
    encoder = ENCODERS[name].fit(OLD, Y)
    rule = getattr(encoder, "hasher_", None) or encoder.lookup_
    bags = encoder.bags(OLD)
    assert list(bags) == list(encoder.table_sizes_)
    found = np.zeros((len(OLD), encoder.n_columns_))
    for feature, (values, offsets) in bags.items():
        assert 0 <= values.min() <= values.max() < encoder.table_sizes_[feature]
        start = rule.block_named(encoder.plan_.table_of(feature)).start
        np.add.at(found, (np.repeat(np.arange(len(OLD)), np.diff(offsets)), start + values), 1)
    np.testing.assert_allclose(found / getattr(encoder, "n_hashes", 1) ** 0.5, encoder.transform(OLD).toarray())

    expected = {feature: as_lists(bag) for feature, bag in encoder.bags(NEW).items()}
    for copy in (ak.load(encoder.save(tmp_path / "encoder.json")), pickle.loads(pickle.dumps(encoder))):
        assert (copy.plan_, copy.table_sizes_) == (encoder.plan_, encoder.table_sizes_)
        for rows in (NEW.assign(other=1), pl.LazyFrame(NEW.to_dict("list")), NEW.to_numpy()):
            assert {feature: as_lists(bag) for feature, bag in copy.bags(rows).items()} == expected
    assert [len(offsets) for _, offsets in encoder.bags(NEW[:0]).values()] == [1] * len(bags)


def test_bags_by_hand():
    rows = {"item": [7, None], "history": [[7, 23, 7], None]}
    encoder = ak.HashEncoder({"item": 10}, "quotient-remainder", shared=SHARED).fit(rows)
    bags = encoder.bags(rows)
    assert as_lists(bags["item"]) == [[2, 6], []]  # 7 is 1 * 5 + 2, and quotients start at row 5.
    assert as_lists(bags["history"]) == [[2, 6, 3, 9, 2, 6], []]
    assert encoder.table_sizes_ == {"item": 10, "history": 10}
    assert list(encoder.indices(rows)) == ["item_0", "item_1", "history_0", "history_1"]


@pytest.mark.parametrize("tail", ["bands", "pool", "hash"])
def test_an_unseen_level_is_an_empty_bag(tail):
    encoder = ak.FrequencyAwareEncoder({"user": 8, "item": 12}, tail, shared=SHARED).fit(OLD)
    bags = encoder.bags({"user": ["new", "u1"], "item": [3, 99], "history": [[98], [99, 3]]})
    assert list(map(len, as_lists(bags["user"]))) == [0, 1]
    assert as_lists(bags["history"]) == as_lists(bags["item"])[::-1] == [[], bags["item"][0].tolist()]


def test_a_level_that_an_update_gave_no_row_is_an_empty_bag():
    encoder = ak.FrequencyAwareEncoder(3).fit({"a": ["x", "y"] * 50}).update({"a": ["x", "y"] * 50 + ["z"]})
    assert as_lists(encoder.bags({"a": ["z", "y"]})["a"]) == [[], [1]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shared": ("item", "history")}, "groups of two or more"),
        ({"shared": [("item", "histry")]}, "Did you mean 'history'"),
        ({"shared": [("item", "history"), ("user", "item")]}, "names 'item' twice"),
        ({"shared": SHARED, "numeric": ["item"]}, "no levels to share"),
        ({"shared": SHARED, "n_columns": {"item": 8, "history": 8, "user": 8}}, "'history' uses the table of 'item'"),
        ({"shared": SHARED, "scheme": "vw", "vw_options": "-q ::"}, "each namespace on its own"),
    ],
)
def test_bad_groups(options, message):
    with pytest.raises(ak.InputError, match=message):
        ak.HashEncoder(**options).fit(OLD)


def test_a_level_is_explained_under_either_name():
    audit = ak.audit(OLD, encoder=ak.HashEncoder(16, shared=SHARED))
    pd.testing.assert_frame_equal(audit.explain("history", 5), audit.explain("item", 5))
