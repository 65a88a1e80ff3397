import datetime
import enum
from decimal import Decimal

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import aliaskit as ak

TEXT = ["b", None, "a", "é", "", "a", "NA", "nan", " a"]
NUMBERS = [7, None, 7, -3, 100, 100, 100]


def counts(data, **options):
    levels = ak.audit(data, "f", **options).levels
    return dict(zip(levels["level"].astype(object).where(levels["level"].notna(), None), levels["count"], strict=True))


def storages(values, dtypes):
    table = pa.table({"f": values})
    yield from (pd.DataFrame({"f": pd.Series(values, dtype=dtype)}) for dtype in [object, "category", *dtypes])
    yield from (values, {"f": values}, [{"f": value} for value in values], np.array(values, dtype=object))
    yield from (table, pl.from_arrow(table), pl.from_arrow(table)["f"], table.to_pandas(types_mapper=pd.ArrowDtype))
    yield pa.table({"f": pa.chunked_array([pa.array(values[:1] * 3 + values[:3])[3:], pa.array(values[3:])])})
    yield pa.table({"f": table["f"].dictionary_encode()})
    yield from (pl.from_arrow(table).lazy(), duckdb.from_arrow(table))


@pytest.mark.parametrize(
    ("values", "dtypes", "expected"),
    [
        (
            TEXT,
            ["str", "string", "string[python]"],
            {"a": 2, "b": 1, None: 1, "é": 1, "": 1, "NA": 1, "nan": 1, " a": 1},
        ),
        (NUMBERS, ["float64", "float32", "Int64", "Int16", "Float64"], {"100": 3, "7": 2, "-3": 1, None: 1}),
        ([True, None, True, False], ["boolean"], {"True": 2, "False": 1, None: 1}),
    ],
)
@pytest.mark.parametrize("repeats", [1, 30_000])
def test_storage_never_changes_a_result(values, dtypes, expected, repeats):
    matrix = ak.HashEncoder().fit_transform({"f": values})
    for data in storages(values * repeats, dtypes):
        assert counts(data) == {level: count * repeats for level, count in expected.items()}, type(data)
        if not isinstance(data, list | np.ndarray):
            assert (ak.HashEncoder().fit_transform(data)[-len(values) :] != matrix).nnz == 0, type(data)


def test_missing_is_spelled_four_ways_and_nan_is_a_level():
    assert counts([None, np.nan, pd.NA, "nan"]) == {None: 3, "nan": 1}
    assert counts([pd.NaT, None]) == counts(pd.Series([None, None], dtype="category")) == {None: 2}


def test_mixed_objects():
    values = [7, 7.0, "7", True, 1, 1.5, 2**70, b"7", datetime.date(2020, 1, 2)]
    assert counts(values) == {"7": 4, "True": 1, "1": 1, "1.5": 1, str(2**70): 1, "2020-01-02": 1}


def test_integers_keep_every_digit():
    assert counts(np.array([2**53 + 1, 2**53, -(2**63)])).keys() == {str(2**53 + 1), str(2**53), str(-(2**63))}
    assert counts(np.array([2**64 - 1, 2**64 - 2], np.uint64)).keys() == {str(2**64 - 1), str(2**64 - 2)}
    assert counts(np.array([-128, 127] * 100, np.int8)) == {"-128": 100, "127": 100}


def test_unused_categories_are_not_levels():
    assert counts(pd.Series(pd.Categorical(["a"], ["z", "a"]))) == {"a": 1}


def test_a_name_is_not_split_into_letters():
    assert ak.audit({"city": ["oslo", "rome"], "c": ["x", "y"]}, "city").features.index.tolist() == ["city"]
    assert ak.audit(["oslo", "rome"]).summary["n_levels"] == 2


@pytest.mark.parametrize("wrap", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_a_table_of_counts_equals_its_rows(wrap):
    table = {"f": ["a", "b", "a", "never"], "n": [2, 5, 1, 0]}
    assert ak.audit(wrap(table), counts="n").to_dict() == ak.audit({"f": list("aaabbbbb")}).to_dict()
    for bad in (-1.0, 0.5, None):
        with pytest.raises(ak.InputError, match="whole numbers"):
            ak.audit(wrap({"f": ["a", "a"], "n": [3.0, bad]}), counts="n")


@pytest.mark.parametrize(
    ("data", "features", "message"),
    [
        ({"city": ["a"]}, "cty", "Did you mean 'city'"),
        ({"city": []}, "city", "no rows"),
        (pl.LazyFrame({"city": []}), "city", "no rows"),
        ({"city": ["a"]}, [], "features is empty"),
        ({"city": ["a"]}, ["city", "city"], "listed twice"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a", "two columns named"),
        ({"city": [["a"], "b"]}, "city", "holds a list"),
        (pl.DataFrame({"city": [[["a"]], [["b"]]]}), "city", "holds a list"),
        ({"city": ["\ud800"]}, "city", "not UTF-8"),
        ("data.csv", "city", "DuckDB relation"),
        (None, "city", "must be a data frame"),
    ],
)
def test_bad_data(data, features, message):
    with pytest.raises(ak.InputError, match=message):
        ak.audit(data, features)


def test_equal_values_are_one_level_in_any_unit():
    moment = pd.Series(pd.to_datetime(["2020-01-01 09:00+09:00"]))
    assert counts(moment.rename("f")) == counts(moment.dt.tz_convert("UTC").rename("f"))
    assert counts(np.array([1], "timedelta64[D]")) == counts(np.array([86400 * 10**9], "timedelta64[ns]"))
    assert counts(np.array(["2020-02"], "datetime64[M]")) == {"2020-02-01 00:00:00": 1}
    assert counts([Decimal("1.50"), Decimal("1.5"), 1.5, Decimal("100"), Decimal("100.0")]) == {"1.5": 3, "100": 2}
    assert counts(np.array(["a\0b", "a"])) == {"a\0b": 1, "a": 1}


def test_arrow_chunks_with_different_dictionaries():
    parts = [pa.table({"f": pa.array(values).dictionary_encode()}) for values in (["a", "b"], ["c", "a"])]
    assert counts(pa.concat_tables(parts)) == {"a": 2, "b": 1, "c": 1}


def test_columns_named_by_numbers_keep_their_names():
    frame = pd.DataFrame([["a", "x"], ["b", "y"]])
    assert ak.audit(frame, [1]).levels["column"].tolist() == ak.HashEncoder().fit_transform(frame[[1]]).indices.tolist()
    assert ak.audit(frame, new_data=frame[[1, 0]]).summary["unseen_rows"] == 0
    assert ak.audit(frame).explain(1, "x")["level"].tolist() == ["x"]
    with pytest.raises(ak.InputError, match="same order"):
        ak.HashEncoder().fit(frame).transform(frame[[1, 0]])


@pytest.mark.parametrize("odd", ["a\0b", "", None, 7.0, "é"])
def test_a_long_column_of_separate_objects(odd):
    values = [f"k{at % 3}" for at in range(120_000)]
    values[100_000] = odd
    assert counts(values) == {"k0": 40_000, "k1": 39_999, "k2": 40_000} | counts([odd])


def test_a_name_from_an_enum_is_its_text():
    city = enum.Enum("Name", {"CITY": "city"}, type=str).CITY
    plain = pd.DataFrame({"city": list("abc")})
    named = plain.set_axis(pd.Index([city], dtype=object), axis=1)
    assert ak.audit(plain, [city]).levels["column"].tolist() == [167, 57, 48]
    assert ak.HashEncoder().fit_transform(named).indices.tolist() == [167, 57, 48]


@pytest.mark.parametrize(
    ("data", "levels"),
    [
        (pa.table({"a": pa.array([b"x", None, b"x"], pa.binary_view())}), ["x", None, "x"]),
        (pa.table({"a": pa.DictionaryArray.from_arrays([0, 1, 2], ["x", "x", "y"])}), ["x", "x", "y"]),
        (nw.from_native(pd.DataFrame({"a": pd.period_range("2020-01", periods=2, freq="M")})), ["2020-01", "2020-02"]),
        (np.array([[7], [2**40], [7]], ">i8"), ["7", str(2**40), "7"]),
    ],
)
def test_unusual_storage_gives_the_same_levels(data, levels):
    text, columns = pd.DataFrame({"a": levels}), ["level", "count"]
    pd.testing.assert_frame_equal(
        ak.FrequencyAwareEncoder().fit(data).mapping_[columns], ak.FrequencyAwareEncoder().fit(text).mapping_[columns]
    )
    encoder = ak.FrequencyAwareEncoder()
    assert encoder.fit_transform(data).indices.tolist() == encoder.fit_transform(text).indices.tolist()
