"""Crosses, lists, numeric features, several hashes and tables, against the tools' vectors and slow references."""

import itertools
import json
import struct

import mmh3
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.feature_extraction import FeatureHasher

import aliaskit as ak
from aliaskit.data import crosses
from aliaskit.hashing.schemes import SCHEMES
from tests.helpers import ROOT, random_frame

SEEDED = [name for name, scheme in SCHEMES.items() if scheme.seed is not None]


def vectors(name):
    return json.loads((ROOT / "tests/data/vectors" / f"{name}.json").read_text(encoding="utf-8"))["cases"]


def written(matrix):
    return sorted(zip(matrix.indices.tolist(), matrix.data.tolist(), strict=True))


@pytest.mark.parametrize("name", ["vw_interactions", "r_featurehashing_interactions", "keras_hashed_crossing"])
def test_crosses_match_the_tool(name):
    for case in vectors(name):
        params, names = case["params"], case["feature"] or list("abc"[: len(case["level"])])
        if name.startswith("vw"):
            options = 2 ** params["bits"], "vw" if params["hash"] == "strings" else "vw-all"
        elif name.startswith("r_"):
            options = params["hash.size"], "r-featurehashing", params["signed.hash"]
        else:
            options = params["num_bins"], "keras"
        row = {feature: [level] for feature, level in zip(names, case["level"], strict=True)}
        cross = ak.HashEncoder(*options, crosses=[names]).fit_transform(row) - ak.HashEncoder(*options).fit_transform(
            row
        )
        assert written(cross) == ([] if case["column"] is None else [(case["column"], case["sign"])]), case


def test_textrecipes_writes_every_piece():
    for case in vectors("r_textrecipes"):
        encoder = ak.HashEncoder(case["params"]["num_terms"], "r-textrecipes", case["params"]["signed"])
        expected = case.get(
            "entries", [] if case["column"] is None else [[case["column"], case.get("value", case["sign"])]]
        )
        assert written(encoder.fit_transform({case["feature"]: [case["level"]]})) == list(map(tuple, expected)), case


@pytest.mark.parametrize(
    ("name", "scheme"),
    [("sklearn_pair", "sklearn"), ("river_0_28", "river"), ("r_featurehashing", "r-featurehashing"),
     ("spark_featurehasher", "spark")],
)  # fmt: skip
def test_numeric_features_match_the_tool(name, scheme):
    cases = [case for case in vectors(name) if isinstance(case["level"], int | float)]
    cases = [
        case for case in cases if not case["params"].get("categorical") and case["params"].get("dtype") != "boolean"
    ]
    assert len(cases) > 3
    for case in cases:
        params = case["params"]
        width = params.get("n_features") or params.get("hash.size") or params["numFeatures"]
        signed = params.get("alternate_sign", params.get("signed.hash"))
        encoder = ak.HashEncoder(width, scheme, signed, params.get("seed"), numeric=[case["feature"]])
        expected = [] if case["column"] is None else [(case["column"], case.get("value", case["sign"]))]
        assert written(encoder.fit_transform({case["feature"]: [case["level"]]})) == expected, case


@pytest.mark.parametrize("n_rows", [30, 13_000])
def test_other_schemes_cross_by_the_documented_rule(rng, n_rows):
    frame = random_frame(rng, n_rows)
    expected = ak.HashEncoder(1000).fit_transform(frame).toarray()
    for row, levels in enumerate(frame.itertuples(index=False)):
        parts = [f"{len(name)}:{name}={level}" for name, level in zip(frame, levels, strict=True)]
        value = mmh3.hash(b"".join(struct.pack("<ii", mmh3.hash(part, 0), mmh3.hash(part, 1)) for part in parts))
        expected[row, abs(value) % 1000] += np.sign(value)
    assert (ak.HashEncoder(1000, crosses=2).fit_transform(frame).toarray() == expected).all()


@pytest.mark.parametrize("scheme", ["sklearn", "sklearn-string", "spark", "category-encoders"])
def test_no_two_combinations_share_a_key(scheme):
    awkward = ["", "a", "b", "ab", "a*b", "a\\", "*", "\\N", "a=b", "1:a=", None]
    frame = pd.DataFrame(itertools.product(awkward, awkward), columns=["a", "b"], dtype=object).assign(c=lambda f: f.b)
    levels = ak.audit(frame, encoder=ak.HashEncoder(2**30, scheme, crosses=2, missing="hash")).levels
    crossed = levels[levels["feature"].isin(["a*b", "a*c"])]
    assert crossed["column"].nunique() == len(crossed) == 2 * len(frame)
    assert crossed["level"].nunique() == len(frame)


def random_lists(rng, n_rows=300):
    return [[f"t{code}" for code in rng.integers(20, size=rng.integers(5))] for _ in range(n_rows)]


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_lists_in_any_container_are_what_featurehasher_writes(rng, n_rows):
    lists = random_lists(rng, n_rows)
    expected = FeatureHasher(16, input_type="string").transform(lists).toarray()
    containers = [
        {"tags": lists},
        pd.DataFrame({"tags": map(tuple, lists)}),
        pa.table({"tags": lists}).to_pandas(),
        pa.table({"tags": lists}).to_pandas(types_mapper=pd.ArrowDtype),
        pl.DataFrame({"tags": lists}),
        pl.LazyFrame({"tags": lists}),
    ]
    for data in containers:
        found = ak.HashEncoder(16, "sklearn-string").fit_transform(data)
        assert found.has_canonical_format
        assert found.data.all()
        assert (found.toarray() == expected).all()
    joined = ak.HashEncoder(16, "sklearn-string", split={"tags": ", "}).fit_transform(
        {"tags": list(map(", ".join, lists))}
    )
    assert (joined.toarray() == expected).all()


def test_dicts_and_pairs_are_what_featurehasher_writes():
    records = [{"city": "Paris", "price": 2.5}, {}, {"price": 0, "n": -3, "city": "Oslo"}]
    expected = FeatureHasher(8).transform(records).toarray()
    for cells in (records, [list(record.items()) for record in records]):
        assert (ak.HashEncoder(8, "sklearn-string").fit_transform({"x": cells}).toarray() == expected).all()


def test_a_cross_of_lists_is_every_pair_of_their_items(rng):
    data = {"a": random_lists(rng), "b": random_lists(rng), "price": rng.normal(size=300)}
    options = {"n_columns": 64, "scheme": "vw", "numeric": ["price"]}
    encoder = ak.HashEncoder(**options, crosses=[("a", "b", "price")]).fit(data)
    plain = ak.HashEncoder(**options).fit(data)
    found = (encoder.transform(data) - plain.transform(data)).toarray()
    for row in range(40):
        pairs = list(itertools.product(data["a"][row], data["b"][row], [data["price"][row]]))
        singles = pd.DataFrame(pairs, columns=list(data))
        expected = (encoder.transform(singles) - plain.transform(singles)).sum(axis=0) if pairs else np.zeros((1, 64))
        assert found[row] == pytest.approx(np.ravel(expected))


@pytest.mark.parametrize("scheme", SEEDED)
def test_later_hashes_are_independent_of_the_first(scheme):
    """Numbers 1,024 apart share Vowpal Wabbit's first column under every seed."""
    data = {"id": [str(1024 * number) for number in range(1, 200)]}
    first = ak.HashEncoder(1024, scheme, False, 5).fit_transform(data)
    three = ak.HashEncoder(1024, scheme, False, 5, n_hashes=3).fit_transform(data)
    later = three * np.sqrt(3) - first
    later.data = later.data.round()
    later.eliminate_zeros()
    assert later.min() == 0
    assert (later.sum(axis=1) == 2).all()
    assert len(set(later.indices)) == pytest.approx(1024 * (1 - (1 - 1 / 1024) ** 398), abs=25)


@pytest.mark.parametrize(
    "options",
    [
        {"n_hashes": 3},
        {"crosses": 2, "missing": "hash"},
        {"crosses": 3, "n_hashes": 2, "scheme": "r-featurehashing", "signed": True},
        {"crosses": 2, "scheme": "vw", "n_hashes": 2},
        {"scheme": "r-textrecipes", "crosses": 2},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_rows", [200, 40_000])
def test_transform_is_rows_times_assignment(rng, options, n_rows):
    from aliaskit.adapters.opening import open_encoding
    from aliaskit.io.frames import Table

    frame = random_frame(rng, n_rows, gaps=0.1)
    for table in (Table(frame), Table(frame.assign(tags=random_lists(rng, n_rows)))):
        encoder = ak.HashEncoder(64, **options)
        encoding = open_encoding(encoder, table, table.names)
        rows = encoding.code(table)
        expected = rows.matrix() @ encoding.assign(rows.levels, table).matrix()
        assert abs(encoder.fit_transform(table.to_pandas(table.names)) - expected).max() < 1e-12


def test_a_table_for_each_feature_in_the_given_order():
    encoder = ak.HashEncoder({"item": 5, "user": 10}, "modulo").fit({"user": [13], "item": [-1]})
    assert written(encoder.transform({"user": [13], "item": [-1]})) == [(4, 1), (5 + 3, 1)]
    assert encoder.get_feature_names_out()[[0, 5]].tolist() == ["item__hash_0", "user__hash_5"]


def test_quotient_and_remainder_tell_every_identifier_apart():
    found = ak.HashEncoder(20, "quotient-remainder").fit_transform({"id": range(100)})
    assert found.indices.reshape(100, 2).tolist() == [[number % 10, 10 + number // 10] for number in range(100)]
    assert found.data == pytest.approx(0.5**0.5)


def test_a_hashed_missing_value_is_no_text():
    texts = [None, "", "nan", "None", "NA", "\xff"]
    for scheme in ("sklearn", "keras", "category-encoders"):
        found = ak.HashEncoder(2**30, scheme, missing="hash").fit_transform({"a": texts})
        assert len(set(found.indices)) == len(texts)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"crosses": ("a", "b")}, "two or more features"),
        ({"crosses": [("a", "bb")]}, "Did you mean 'b'"),
        ({"crosses": [("a", "a")]}, "names a feature twice"),
        ({"crosses": ["a*b", "a*b"]}, "Two features would be called"),
        ({"numeric": "b"}, "not a number"),
        ({"numeric": "a", "scheme": "keras"}, "only categories"),
        ({"n_hashes": 2, "scheme": "keras"}, "takes no seed"),
        ({"n_hashes": 2, "dtype": int}, "write fractions"),
        ({"n_columns": {"a": 4}}, "no width for 'b'"),
        ({"scheme": "modulo"}, "integer identifiers"),
        ({"scheme": "river"}, "at random"),
        ({"salt": 3}, "belong to the scheme 'keras'"),
    ],
)
def test_bad_designs(options, message):
    with pytest.raises(ak.InputError, match=message):
        ak.HashEncoder(**options).fit_transform({"a": [1], "b": ["x"]})


def test_designs_past_the_limits_are_refused_before_the_work(monkeypatch):
    monkeypatch.delattr(crosses, "every_entry")
    with pytest.raises(ak.InputError, match="19,900 crosses"):
        ak.HashEncoder(crosses=2).fit(np.zeros((1, 200), int))
    long = [list(range(2000))]
    for run in (
        ak.HashEncoder(crosses=3).fit_transform,
        lambda data: ak.audit(data, encoder=ak.HashEncoder(crosses=3)),
    ):
        with pytest.raises(ak.InputError, match="8,000,000,000 entries"):
            run({"a": long, "b": long, "c": long})


def test_an_iterator_is_refused_where_a_second_reading_would_find_it_empty():
    rows = {"a": ["u", "v"], "b": ["w", "x"], "age": [1, 2], "y": [0.5, 2]}
    for name, items in {"crosses": [("a", "b")], "numeric": ["age"], "drop": ["b"]}.items():
        with pytest.raises(ak.InputError, match=f"{name} is an iterator"):
            ak.HashEncoder(**{name: iter(items)}).fit(rows)
    with pytest.raises(ak.InputError, match="covariates is an iterator"):
        ak.EffectAwareEncoder(covariates=iter(["age"])).fit(rows, rows["y"])


def test_an_analysis_reads_an_iterator_of_covariates_once(rng):
    rows = {"a": rng.integers(20, size=400), "age": rng.normal(size=400)}
    rows["y"] = rows["a"] / 10 + rows["age"] + rng.normal(size=400)
    for analysis in (ak.audit, ak.effects, ak.compare):
        found, expected = (
            analysis(rows, "a", y="y", encoder=ak.HashEncoder(8), covariates=kind(["age"])) for kind in (iter, list)
        )
        assert found.to_dict() == expected.to_dict()
