"""Whatever container, engine or file carries a value, it is the same level."""

import json
from contextlib import contextmanager
from itertools import pairwise

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import aliaskit as ak
from aliaskit.io.files.opening import open_files
from aliaskit.io.files.source import Dialect
from aliaskit.io.frames import Table
from tests.data.awkward import KINDS, counts_of, draw, expected, level_of


def containers(kind, values, array):
    table = pa.table({"f": array})
    yield from (values, tuple(values), {"f": values}, [{"f": value} for value in values], np.array(values, object))
    yield from (
        pd.Series(values, dtype=object),
        pd.Index(values, dtype=object),
        pd.Categorical(pd.Index(values, object)),
    )
    yield from (array, {"f": array}, table, table.to_batches()[0], table.to_pandas(types_mapper=pd.ArrowDtype))
    yield from (pa.chunked_array([array[:7], array[7:]]), pa.concat_tables([table[:7], table[7:]]))
    if kind != "uuid":
        yield pa.table({"f": pa.chunked_array([array[:7].dictionary_encode(), array[7:].dictionary_encode()])})
    if kind in ("int8", "int64", "uint64", "boolean"):
        masked = np.ma.array(array.fill_null(KINDS[kind][1][0]).to_numpy(False), mask=array.is_null().to_numpy(False))
        nullable = pd.array(values, {"uint64": "UInt64", "boolean": "boolean"}.get(kind, "Int64"))
        yield from (masked[:, None], {"f": masked}, nullable, pd.DataFrame({"f": nullable}).astype("category"))
    if kind not in ("int256", "uuid"):  # polars has no such types.
        frame = pl.from_arrow(table)
        yield from (frame, frame.lazy(), frame["f"], {"f": frame["f"]})
    if kind not in ("int256", "zoned"):  # Nor has DuckDB.
        yield duckdb.from_arrow(table)


def assert_levels(data, values):
    assert counts_of(ak.audit(data, "f")) == expected(values), type(data)
    encoder = ak.HashEncoder(2**20, "sklearn-string")
    text = np.array([level_of(value) for value in values], object)
    assert not (encoder.fit_transform(data) != encoder.fit_transform(text)).nnz, type(data)


@pytest.mark.parametrize("kind", KINDS)
def test_containers_and_engines(kind):
    values, array = draw(kind)
    for data in containers(kind, values, array):
        assert_levels(data, values)


@pytest.mark.parametrize("kind", KINDS)
def test_the_rows_of_a_model(kind):
    values, array = draw(kind)
    levels = ak.effects(pa.table({"f": array, "y": np.sin(np.arange(len(array)))}), "f", "y")
    assert counts_of(levels) == expected(values)


def write_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, max_chunksize=7)


def write_json(values, path):
    path.write_text("".join(json.dumps({"f": value}) + "\n" for value in values))


@contextmanager
def opened(path):
    (scratch := path.with_name(f"scratch-{path.name}")).mkdir()
    with open_files([path], scratch, Dialect(), ["f"], {}) as (relation, _):
        yield relation


def files(kind, values, array, folder):
    for write in (parquet.write_table, feather.write_feather, write_stream):
        write(pa.table({"other": np.arange(len(array)), "f": array}), folder / write.__name__)
        yield folder / write.__name__
    if kind.startswith(("text", "int", "uint", "float64", "boolean")):
        write_json(values, folder / "rows.jsonl")
        yield folder / "rows.jsonl"


@pytest.mark.parametrize("kind", KINDS)
def test_files(kind, tmp_path):
    values, array = draw(kind)
    text = pd.DataFrame({"f": [level_of(value) for value in values]}, dtype=object)
    text.to_csv(tmp_path / "rows.csv")
    for path in [tmp_path / "rows.csv", *files(kind, values, array, tmp_path)]:
        with opened(path) as relation:
            assert_levels(relation, values)


@pytest.mark.parametrize("kind", KINDS)
def test_the_items_of_lists(kind, tmp_path):
    values, array = draw(kind)
    ends = [0, 0, 1, 4, 4, 20, 60, 60]
    is_missing = pa.array([False] * 6 + [True])
    lists = pa.ListArray.from_arrays(ends, array, mask=is_missing)
    cells = [values[start:end] for start, end in pairwise(ends[:-1])] + [None]
    table = pa.table({"f": lists, "y": np.sin(np.arange(7))})
    for data in ({"f": cells}, table, table.to_pandas(types_mapper=pd.ArrowDtype)):
        assert counts_of(ak.audit(data, "f")) == expected([*values, None]), type(data)
    for path in files(kind, cells, lists, tmp_path):
        with opened(path) as relation:
            assert counts_of(ak.audit(relation, "f")) == expected([*values, None]), path.name
            collected = Table(relation).with_rows(["f"], "test").to_pandas(["f"])
            assert counts_of(ak.audit(collected)) == expected([*values, None]), path.name


def test_json_that_mixes_types(tmp_path):
    values = [value for kind in ("text", "int64", "int256", "float64", "boolean") for value in draw(kind)[0]]
    write_json(values, tmp_path / "rows.jsonl")
    with opened(tmp_path / "rows.jsonl") as relation:
        assert_levels(relation, values)


@pytest.mark.parametrize(
    ("kind", "digits"), [("HUGEINT", 2**127 - 1), ("UHUGEINT", 2**128 - 1), ("BIGNUM", 10**60 + 1), ("BIT", 101)]
)
def test_duckdb_types_that_arrow_lacks(kind, digits):
    assert_levels(duckdb.sql(f"SELECT '{digits}'::{kind} AS f"), [digits])


def test_dictionaries_that_overflow_their_codes_when_joined():
    parts = [pd.DataFrame({"f": pd.Categorical([f"{part}{at}" for at in range(100)]), "g": "x"}) for part in "ab"]
    table = pa.concat_tables(map(pa.table, parts))
    assert_levels(table.select(["f"]), [*parts[0]["f"], *parts[1]["f"]])
    assert counts_of(ak.audit(table, "g")) == {"x": 200}


@pytest.mark.parametrize("wrap", [pa.table, pl.DataFrame, pl.LazyFrame, lambda data: duckdb.from_arrow(pa.table(data))])
@pytest.mark.parametrize("name", ["^a.*$", "*", "a.b", 'a"b', "#1", "c1"])
def test_a_name_is_not_a_pattern_or_a_path(wrap, name):
    data = {"a": [{"b": "inner"}] * 3, "ab": ["p", "q", "r"], name: ["x", "x", "y"], "n.*": [1, 2, 4]}
    assert counts_of(ak.audit(wrap(data), name)) == {"x": 2, "y": 1}
    assert counts_of(ak.audit(wrap(data), name, counts="n.*")) == {"x": 3, "y": 4}
    assert counts_of(ak.effects(wrap(data), name, "n.*")) == {"x": 2, "y": 1}


@pytest.mark.parametrize("collation", ["NOCASE", "NOACCENT", "NFC"])
def test_duckdb_collations(collation):
    values, array = draw("text")
    with duckdb.connect() as connection:
        relation = connection.from_arrow(pa.table({"f": array}))
        assert_levels(relation.project(f"f COLLATE {collation} AS f"), values)
        connection.execute(f"SET default_collation = '{collation}'")
        assert_levels(relation, values)


@pytest.mark.parametrize("kind", [pa.date32(), pa.timestamp("s")])
def test_a_date_past_9999_is_named(kind):
    days = 3_000_000
    table = pa.table({"f": pa.array([days if kind == pa.date32() else days * 86_400] * 2, kind), "y": [0.5, 1.5]})
    for call in (lambda: ak.audit(table, "f"), lambda: ak.effects(table, "f", "y")):
        with pytest.raises(ak.InputError, match="'f' holds a date or time outside the years 1 to 9999"):
            call()
