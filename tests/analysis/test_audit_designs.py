"""Audits of crosses, lists, numeric features, several hashes and tables, against what the encoder really writes."""

from collections import Counter

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import FunctionTransformer

import aliaskit as ak
from tests.helpers import random_frame, slow_measures


def test_a_list_is_audited_by_its_items():
    cells = [["yew", "oak"], ["birch"], ["oak", "yew", "elm"]]
    for data in (cells, iter(cells), {"x0": cells}):
        audit = ak.audit(data, encoder=FeatureHasher(8, input_type="string"))
        assert dict(zip(audit.levels["level"], audit.levels["count"], strict=True)) == Counter(np.concatenate(cells))
        assert set(audit.explain("x0", "yew")["level"]) == {"yew", "birch"}


@pytest.mark.parametrize("mode", ["dict", "pair"])
@pytest.mark.parametrize("n_keys", [5, 500])
def test_featurehashers_real_inputs(rng, mode, n_keys):
    records = [{f"k{rng.integers(n_keys)}": rng.normal(), "city": f"c{rng.integers(9)}", "n": 3} for _ in range(900)]
    records = records if mode == "dict" else [list(record.items()) for record in records]
    hasher = FeatureHasher(2**24, input_type=mode)
    audit = ak.audit(records, encoder=hasher)
    written = hasher.transform(records)
    levels = audit.levels
    assert levels["weight"].tolist() == pytest.approx(np.ravel(written.power(2).sum(axis=0))[levels["column"]])
    assert set(levels["column"]) == set(written.indices)
    assert not audit.standing.faults


def test_crosses_count_as_a_group_by_does(rng):
    frame = random_frame(rng, 2000, (30, 20, 4), gaps=0.05)
    audit = ak.audit(frame, encoder=ak.HashEncoder(256, crosses=3, missing="hash"))
    levels = audit.levels
    for name, found in levels.groupby("feature"):
        expected = frame.fillna("\\N").groupby(name.split("*")).size()
        spelled = ["*".join(np.atleast_1d(key)) for key in expected.index]
        assert dict(zip(found["level"].fillna("\\N"), found["count"], strict=True)) == dict(
            zip(spelled, expected, strict=True)
        )
        for measure, value in slow_measures(levels, name).items():
            assert audit.features.loc[name, measure] == pytest.approx(value)
    first = frame.dropna().iloc[0]
    assert audit.explain("f0*f1", (first["f0"], first["f1"])).attrs["seen"]
    unseen = audit.explain("f0*f1", ("new", first["f1"]))
    assert f"f0='new' × f1='{first['f1']}' is unseen" in unseen.columns.name


@pytest.mark.parametrize("options", [{"n_hashes": 3}, {"n_hashes": 2, "signed": False}, {"crosses": 2, "n_hashes": 2}])
@pytest.mark.parametrize("width", [8, 256])
def test_several_hashes_by_their_definitions(rng, options, width):
    frame = random_frame(rng, 300, (40, 6))
    encoder = ak.HashEncoder(width, **options).fit(frame)
    audit = ak.audit(frame, encoder=encoder)
    levels, n_hashes = audit.levels, options["n_hashes"]
    written = np.zeros((len(levels), width))
    for suffix in ["", "_2", "_3"][:n_hashes]:
        np.add.at(written, (levels.index, levels[f"column{suffix}"]), levels[f"sign{suffix}"] / np.sqrt(n_hashes))
    assert levels["count"] @ written == pytest.approx(np.ravel(encoder.transform(frame).sum(axis=0)))
    writes = written.round(9) != 0
    is_written = writes.any(axis=1)
    assert (levels["aliased"] == ~(writes & (writes.sum(axis=0) == 1)).any(axis=1))[is_written].all()
    assert (levels["identical"] == pd.DataFrame(written.round(9) + 0.0).duplicated(keep=False))[is_written].all()
    assert np.isnan(audit.summary["signal_lost"])
    assert audit.columns["n_levels"].tolist() == writes.sum(axis=0)[writes.any(axis=0)].tolist()
    coef = rng.normal(size=width) * writes.any(axis=0)
    assert audit.unhash(coef)["effect"].tolist() == pytest.approx(written @ coef)
    assert audit.best_seed(3).encoder.n_hashes == n_hashes


def test_several_hashes_agree_with_their_closed_forms():
    table = ak.collision_curves(60, repeats=400, n_columns=[3, 64, 256], n_hashes=[2, 3], zipf=0.5).table
    assert table["signal_lost"].isna().all()
    for name in ("columns_used", "levels_aliased", "levels_identical", "rows_aliased"):
        assert (abs(table[name] - table[f"{name}_expected"]) <= 4 * table[f"{name}_se"] + 1e-3).all(), name


def test_the_simulator_hashes_as_the_encoder_does():
    curves = ak.collision_curves(500, repeats=1, n_columns=1024, n_hashes=3)
    audit = ak.audit(curves.keys(), encoder=ak.HashEncoder(1024, "sklearn-string", False, n_hashes=3))
    for name in ("columns_used", "columns_shared", "levels_aliased", "levels_identical"):
        assert audit.summary[name] == pytest.approx(curves.table[name][0])


def test_a_numeric_feature_weighs_its_sum_of_squares():
    data = {"price": [3.0, -4.0, 0, None], "tree": ["oak"] * 4, "w": [1, 2, 5, 0.5]}
    audit = ak.audit(data, ["price", "tree"], encoder=ak.HashEncoder(1, numeric=["price"]))
    assert audit.levels[["count", "weight", "column_share"]].to_numpy().tolist() == [[2, 25, 25 / 29], [4, 4, 4 / 29]]
    assert ak.audit(data, encoder=ak.HashEncoder(1, numeric=["price"]), weights="w").levels["weight"].tolist() == [
        41,
        8.5,
    ]
    assert ak.audit(data, "tree", weights=data["w"]).levels["weight"].tolist() == [8.5]


@pytest.mark.parametrize("norm", ["l2", "l1", None])
def test_tokens_weigh_what_the_vectorizer_writes(norm):
    documents = ["short", "short note", " ".join(f"word{at % 50}" for at in range(400))]
    vectorizer = HashingVectorizer(n_features=2**22, norm=norm)
    levels = ak.audit(documents, encoder=vectorizer).levels
    squares = np.ravel(vectorizer.transform(documents).power(2).sum(axis=0))
    assert levels["weight"].tolist() == pytest.approx(squares[levels["column"]])


@pytest.mark.parametrize("options", [{}, {"crosses": 2, "scheme": "vw"}, {"n_hashes": 2}])
def test_counts_give_the_audit_of_the_rows(rng, options):
    frame = random_frame(rng, gaps=0.05).replace("level_1", "a*b\\")
    encoder = ak.HashEncoder(64, **options)
    audit = ak.audit(frame, encoder=encoder)
    by_name = {name: frame[name].value_counts(dropna=False) for name in frame}
    by_name |= {("f0", "f1"): frame.value_counts(dropna=False)} if "crosses" in options else {}
    for counts in (audit.levels, by_name):
        again = ak.audit(ak.from_counts(counts), encoder=encoder)
        pd.testing.assert_frame_equal(again.levels, audit.levels)
        pd.testing.assert_series_equal(again.summary, audit.summary)


def test_transformers_that_return_an_index(rng):
    frame = pd.DataFrame(rng.integers(200, size=(3000, 2)), columns=["user", "item"])
    found = ak.audit(frame, encoder=FunctionTransformer(lambda rows: rows.to_numpy() % [50, 8]))
    expected = ak.audit(frame, encoder=ak.HashEncoder({"user": 50, "item": 8}, "modulo"))
    pd.testing.assert_frame_equal(found.levels, expected.levels)


def test_transformers_with_several_entries_a_level(rng):
    frame = random_frame(rng, 2000)
    ours = ak.HashEncoder(256, n_hashes=3).fit(frame)
    found, expected = (ak.audit(frame, encoder=encoder) for encoder in (FunctionTransformer(ours.transform), ours))
    assert found.levels["aliased"].tolist() == expected.levels["aliased"].tolist()
    pd.testing.assert_frame_equal(found.columns, expected.columns)


def test_weights_from_another_hash(rng):
    frame = random_frame(rng)
    audit = ak.audit(frame, encoder=ak.HashEncoder(4096))

    def weights(encoder, rows):
        return np.ravel(abs(encoder.fit_transform(rows)).sum(axis=0))

    with pytest.warns(UserWarning, match="scheme is probably wrong"):
        audit.unhash(weights(ak.HashEncoder(4096, "spark"), frame))
    with pytest.warns(UserWarning, match="Audit the rows that it was trained on"):
        audit.unhash(weights(ak.HashEncoder(4096), pd.concat([frame, random_frame(rng, 2000, (600, 15))])))


def test_lists_of_one_length_are_bags_if_their_strings_move(rng):
    hasher = FeatureHasher(2**18, input_type="string")
    bags = [[f"tag{at}" for at in rng.choice(20, 3, replace=False)] for _ in range(200)]
    audit = ak.audit(bags, encoder=hasher, new_data=[["tag1"], ["tag2", "other"]])
    assert audit.summary[["n_levels", "levels_aliased", "unseen_levels"]].tolist() == [20, 0, 1]
    assert len(ak.audit(bags, ["a", "b", "c"], encoder=hasher).features) == 3
    assert len(ak.audit([["oak", "clay"], ["elm", "clay"]], encoder=hasher).features) == 2


def test_later_records_may_lack_a_key():
    records = [{"tree": "oak", "soil": "clay", "height": 3.0}] * 9
    audit = ak.audit(records, encoder=FeatureHasher(), new_data=iter([{"tree": "elm"}, {"tree": "oak"}]))
    assert audit.features["unseen_rows"].to_dict() == {"tree": 0.5, "soil": 0, "height": 0}


@pytest.mark.parametrize(
    "lazy", [lambda table: pl.from_arrow(table).lazy(), duckdb.from_arrow], ids=["polars", "duckdb"]
)
@pytest.mark.parametrize(("last", "fails"), [(0.0, False), (np.nan, True), (None, True)])
def test_a_gap_in_a_lazy_numeric_feature_breaks_featurehasher(lazy, last, fails):
    rows = lazy(pa.table({"tree": ["oak"] * 3, "height": [1.0, 2.0, last]}))
    assert ("writes NaN" in ak.audit(rows, encoder=FeatureHasher()).verdict[0]) == fails


def test_a_gap_in_later_rows_breaks_featurehasher():
    trees = ["oak", "elm"] * 500
    audit = ak.audit({"tree": trees}, encoder=FeatureHasher(), new_data={"tree": [*trees, None]})
    assert "writes NaN" in audit.verdict[0]
    assert audit.advice[0].kind == "missing"
