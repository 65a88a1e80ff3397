"""`indices` and `to_sql`, held against `transform` in real engines."""

import datetime
import sqlite3
from decimal import Decimal
from importlib.util import find_spec

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import aliaskit as ak
from aliaskit.encoders.sql import query as sql_query
from tests.helpers import HOSTILE

PLAIN = [
    "Paris",
    "paris",
    "PARIS ",
    "",
    "O'Brien",
    'a"b',
    "NULL",
    "-",
    "né\U0001f333",
    "a,b|c",
    "a*b",
    "?",
    ":x",
    "nan",
]
AWKWARD = [*HOSTILE, "'); DROP TABLE t; --", "a\\", "\\N", "${env:HOME}", "%s", "a\nb"]
ODD_NAME = 'a "b".`c\''
VALUES = {
    "city": PLAIN,
    ODD_NAME: AWKWARD,
    "code": [0, 7, -7, 12_345_678_901, 3],
    "long": [2**60 + 1, 2**60 + 2, -(2**60), 5],
    "price": [0.1, 2.0, -0.0, 1e-7, 1 / 3, 123456789.25, 2e7, 9.5],
    "flag": [True, False],
    "day": [datetime.date(2024, 1, day) for day in (1, 2, 3)],
}


def table(is_new, n_rows=240):
    """Each column's last value is unseen in the old rows. Every column has gaps."""
    rng = np.random.default_rng(int(is_new))
    columns = {"row": list(range(n_rows))}
    for name, values in VALUES.items():
        pool = [None, *(values if is_new else values[:-1])]
        columns[name] = [pool[at] for at in rng.integers(len(pool), size=n_rows)]
    return pa.table(columns)


OLD, NEW = table(False), table(True)
FEATURES = list(VALUES)
CROSSES = [("city", "code"), ("flag", ODD_NAME, "day")]


@pytest.fixture(scope="module")
def encoders():
    y = np.nan_to_num(OLD["price"].to_numpy()).clip(0, 2) + np.arange(len(OLD)) % 2 / 10
    return [
        ak.FrequencyAwareEncoder(160, crosses=CROSSES).fit(OLD.select(FEATURES)),
        ak.FrequencyAwareEncoder(16, reserve=0.2)
        .fit(OLD.select(["city", "code"]))
        .update(NEW.select(["city", "code"])),
        ak.EffectAwareEncoder(8).fit(OLD.select(["price", "day"]), y),
        ak.HashEncoder({"code": 5, "long": 1000}, "modulo").fit(OLD.select(["code", "long"])),
        ak.HashEncoder(101, "quotient-remainder", per_feature=True, missing="hash").fit(OLD.select(["code", "long"])),
    ]


def assert_are_the_columns(indices, encoder, rows=NEW):
    """`indices` has a row for each row, of integers and of lists of them."""
    matrix = encoder.transform(rows.select(encoder.features_))
    found = [sorted({int(column) for cell in row for column in np.atleast_1d(cell)} - {-1}) for row in indices]
    assert found == [row.indices.tolist() for row in matrix]


def as_rows(frame):
    """In the order of their first column, and without it."""
    return [row[1:] for row in sorted(map(tuple, frame), key=lambda row: row[0])]


LISTED = NEW.append_column(
    "tags", pa.array([[[1, None, 2**60 + 1], [], None, [2, 2]][at % 4] for at in range(len(NEW))])
)
LISTED = LISTED.append_column("joined", pa.array([["a,b", "", None][at % 3] for at in range(len(NEW))]))


@pytest.fixture(scope="module")
def beyond_sql():
    lists = {"crosses": [("tags", "city")], "split": {"joined": ","}}
    rows = LISTED.select(["city", "tags", "joined"])
    return [
        ak.FrequencyAwareEncoder(24, "hash", **lists).fit(rows[:7]),
        ak.HashEncoder(999, signed=False, n_hashes=2, **lists).fit(rows),
        ak.HashEncoder(999, "spark", numeric=["price"]).fit(LISTED.select(["flag", "price"])),
        ak.HashEncoder(999, "r-textrecipes", signed=False).fit(LISTED.select([ODD_NAME])),
    ]


def in_pandas(rows):
    return rows.to_pandas(types_mapper=pd.ArrowDtype)


LIBRARIES = {
    "pandas": (in_pandas, lambda found: found.itertuples(index=False)),
    "arrow": (lambda rows: rows, lambda found: zip(*found.to_pydict().values(), strict=True)),
    "polars": (pl.from_arrow, lambda found: found.rows()),
    "lazy polars": (lambda rows: pl.from_arrow(rows).lazy(), lambda found: found.collect(engine="streaming").rows()),
    "duckdb": (lambda rows: duckdb.from_arrow(rows), lambda found: found.fetchall()),
}


def check_indices(frame, collect, encoders):
    for encoder in encoders:
        found = encoder.indices(frame, keep="row")
        assert type(found) is type(frame)
        assert_are_the_columns(as_rows(collect(found)), encoder, LISTED)


@pytest.mark.parametrize("library", LIBRARIES)
def test_indices_are_the_columns_of_transform(library, encoders, beyond_sql):
    make, collect = LIBRARIES[library]
    check_indices(make(LISTED), collect, encoders + beyond_sql)
    kept = encoders[0].indices(make(LISTED), keep=LISTED.column_names, suffix="_index")
    width = LISTED.num_columns
    assert repr([tuple(row)[:width] for row in collect(kept)]) == repr(list(map(tuple, collect(make(LISTED)))))


def test_indices_in_dask_run_only_when_asked(encoders, beyond_sql, needs):
    needs(find_spec("dask"), "needs the dask extra")
    import dask.dataframe as dd
    from dask.callbacks import Callback

    frame = dd.from_pandas(in_pandas(LISTED), npartitions=3)
    frame = frame.map_partitions(lambda part: part[: 0 if len(part) < 3 else None])
    with Callback(start=lambda _: pytest.fail("computed")):
        encoders[0].indices(frame)
    check_indices(frame, lambda found: found.compute().itertuples(index=False), encoders + beyond_sql)
    assert len(encoders[0].indices(frame[frame["row"] < 5]).compute()) == 5


def test_lazy_frames_are_not_run(encoders):
    failing = duckdb.sql("SELECT 'a' AS city, CAST('x' || i AS INTEGER) AS code FROM range(5) t(i)")
    found = encoders[1].indices(failing)
    with pytest.raises(duckdb.Error, match="x0"):
        found.fetchall()
    found = encoders[1].indices(pl.LazyFrame({"city": ["a"], "code": ["x"]}).cast({"code": pl.Int64}))
    assert found.collect_schema() == {"city": pl.Int64, "code": pl.Int64}


def test_duckdb_keeps_the_order_of_many_rows_and_reads_its_own_types():
    database = duckdb.connect()
    database.execute("CREATE TABLE t AS SELECT i, i * 7919 % 1000 AS code FROM range(300000) t(i)")
    found = ak.HashEncoder(64, "modulo").fit({"code": [1]}).indices(database.table("t")).fetchnumpy()["code"]
    assert (found == np.arange(300000) * 7919 % 1000 % 64).all()
    rows = database.sql(
        "SELECT (i / 10)::FLOAT a, (i / 2)::DECIMAL(6, 2) b, 'x'::ENUM('x') c, i::HUGEINT d, "
        "TIMESTAMP '2024-01-01 00:00:00.5' + TO_DAYS(i::INT) e, TIMESTAMPTZ '2024-01-01 00:00:00+02' f "
        "FROM range(3) t(i)"
    )
    encoder = ak.FrequencyAwareEncoder().fit(rows)
    assert np.ravel(encoder.indices(rows).fetchall()).tolist() == encoder.transform(rows).indices.tolist()
    with pytest.raises(ak.InputError, match="'a' has the type"):
        ak.HashEncoder().fit({"a": [1]}).indices(database.sql("SELECT INTERVAL 1 DAY AS a"))


def test_names_and_shapes_of_indices():
    frame = pd.DataFrame({"y": [1, 2], "b": ["u", None], "a": [4, 5]}, index=[9, 9])
    encoder = ak.HashEncoder(64, crosses=2).fit(frame[["a", "b"]])
    found = encoder.indices(frame)
    assert (found.columns.tolist(), found.index.tolist()) == (["a", "b", "a*b"], [9, 9])
    assert found.iloc[1].tolist()[1:] == [-1, -1]
    assert (encoder.indices(frame[["a", "b"]].to_numpy()) == found.to_numpy()).all()
    assert encoder.indices(frame[:0]).shape == (0, 3)
    assert ak.HashEncoder(n_hashes=2).fit(frame[["a"]]).indices(frame).columns.tolist() == ["a_0", "a_1"]
    with pytest.raises(ak.InputError, match="X lacks 'a'"):
        encoder.indices(frame[["y", "b"]])
    with pytest.raises(ak.InputError, match="two columns called 'a'"):
        encoder.indices(frame, keep="a")
    with pytest.raises(ak.InputError, match="X has 3 columns"):
        encoder.indices(frame.to_numpy())


def test_indices_in_spark(spark, encoders, beyond_sql):
    frame = spark.createDataFrame(LISTED.rename_columns([f"c{at}" for at in range(LISTED.num_columns)]))
    frame = frame.toDF(*LISTED.column_names)
    jobs = spark.sparkContext.statusTracker().getJobIdsForGroup
    before = jobs()
    encoders[0].indices(frame)
    assert jobs() == before
    check_indices(frame, lambda found: found.collect(), [encoders[0], *beyond_sql[:2]])


# Where the engine has one, `city` gets a collation that would merge its levels. `code` is stored as floats.
TYPES = {"row": "INTEGER", "code": "DOUBLE PRECISION", "long": "BIGINT", "price": "DOUBLE PRECISION"}
TYPES |= {"flag": "BOOLEAN", "day": "DATE"}


def filled(connection, city, mark, convert=lambda value: value):
    types = TYPES | {"city": city}
    columns = ", ".join(
        f'"{name.replace(chr(34), chr(34) * 2)}" {types.get(name, "TEXT")}' for name in NEW.column_names
    )
    connection.execute(f'CREATE TABLE "my table" ({columns})')
    rows = [list(map(convert, row.values())) for row in NEW.to_pylist()]
    cursor = connection.cursor()
    cursor.executemany(f'INSERT INTO "my table" VALUES ({", ".join([mark] * NEW.num_columns)})', rows)
    return lambda query: cursor.execute(query).fetchall()


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres", "spark"])
def engine(request):
    """The dialect, the table, and a function that runs a query."""
    dialect = request.param
    if dialect == "duckdb":
        return dialect, "main.my table", filled(duckdb.connect(), "TEXT COLLATE NOCASE", "?")
    if dialect == "sqlite":
        dates_as_text = lambda value: str(value) if isinstance(value, datetime.date) else value  # noqa: E731
        return dialect, "my table", filled(sqlite3.connect(":memory:"), "TEXT COLLATE NOCASE", "?", dates_as_text)
    if dialect == "postgres":
        return dialect, ["public", "my table"], filled(request.getfixturevalue("postgres"), "TEXT", "%s")
    spark = request.getfixturevalue("spark")
    frame = spark.createDataFrame(NEW.rename_columns([f"c{at}" for at in range(NEW.num_columns)]))
    frame = frame.withColumn("c1", frame.c1.cast("STRING COLLATE UTF8_LCASE")).withColumn("c3", frame.c3.cast("DOUBLE"))
    frame.toDF(*NEW.column_names).createOrReplaceTempView("clicks")
    return dialect, "clicks", lambda query: spark.sql(query).collect()


@pytest.mark.parametrize("most_listed", [0, 2000])
def test_sql_gives_what_indices_gives(engine, encoders, most_listed, monkeypatch):
    monkeypatch.setattr(sql_query, "_MOST_LISTED", most_listed)
    dialect, name, run = engine
    for encoder in encoders if most_listed else encoders[:1]:
        query = encoder.to_sql(name, dialect=dialect)
        assert ";" not in query
        found = [list(row[NEW.num_columns - 1 :]) for row in as_rows(run(query))]
        assert found == encoder.indices(in_pandas(NEW)).to_numpy().tolist()
        assert_are_the_columns(found, encoder)


@pytest.mark.parametrize("levels", [[5, 1, None, 9], [3, -(2**25), 4], ["7", "0", "12"], [2.0, 2.0**30, 8.0]])
def test_the_quick_way_for_integers_writes_the_same_query(levels, monkeypatch):
    encoder = ak.FrequencyAwareEncoder(10).fit({"id": levels})
    quick = encoder.to_sql("rows")
    monkeypatch.setattr("aliaskit.encoders.sql.keys._SHORT_INTEGER", "^never$")
    assert encoder.to_sql("rows") == quick


def test_sql_reads_nan_as_missing_and_narrow_floats_by_their_digits():
    encoder = ak.FrequencyAwareEncoder().fit({"a": [0.1, 0.1, None], "b": [Decimal("1.50"), Decimal(2), None]})
    database = duckdb.connect()
    database.execute("CREATE TABLE t AS FROM (VALUES (0.1::FLOAT, 1.500), ('nan'::FLOAT, 2.000)) v(a, b)")
    found = database.sql(encoder.to_sql("t"))
    assert found.columns == ["a", "b", "a_index", "b_index"]
    names = encoder.get_feature_names_out()
    assert [names[list(row[2:])].tolist() for row in found.fetchall()] == [["a=0.1", "b=1.5"], ["a__missing", "b=2"]]


@pytest.mark.parametrize("level", ["a;b", "${env:HOME}", "%s", "a\\", "{{campaign}}"])
def test_marks_that_clients_read_inside_literals_stay_out_of_the_query(level):
    assert level not in ak.FrequencyAwareEncoder().fit({"a": [level]}).to_sql("t", "spark")


def test_a_level_with_a_nul_is_not_the_text_before_it():
    encoder = ak.FrequencyAwareEncoder().fit({"a": ["x\0y", "x\0y", "x"]})
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE t AS SELECT ? AS a UNION ALL SELECT 'x'", ["x\0y"])
    assert [index for _, index in database.execute(encoder.to_sql("t", "sqlite"))] == [0, 1]


@pytest.mark.parametrize(
    ("encoder", "rows", "message"),
    [
        (ak.HashEncoder(), {"a": ["x"]}, "the scheme 'sklearn'"),
        (ak.HashEncoder(8, "modulo", crosses=2), {"a": [1], "b": [2]}, "the cross 'a\\*b'"),
        (ak.FrequencyAwareEncoder(5, "hash"), {"a": list("abcdefgh")}, "tail='hash'.* of 'a'"),
        (ak.FrequencyAwareEncoder(), {"a": [["x"]]}, "'a' is a list feature"),
        (ak.HashEncoder(8, "modulo", split={"a": ","}), {"a": ["1,2"]}, "'a' is a list feature"),
        (ak.FrequencyAwareEncoder(), {"a": [datetime.timedelta(1)]}, "cannot match the levels of 'a'"),
        (ak.FrequencyAwareEncoder(crosses=2), {name: ["x"] for name in "abcdefghijk"}, "66 joins"),
    ],
)
def test_what_sql_cannot_compute_is_refused_by_name(encoder, rows, message):
    with pytest.raises(ak.InputError, match=message):
        encoder.fit(rows).to_sql("t", "sqlite")


def test_bad_arguments_of_to_sql(encoders):
    with pytest.raises(ak.InputError, match="Did you mean 'postgres'"):
        encoders[0].to_sql("t", "postgre")
    with pytest.raises(ak.InputError, match="table must be a name"):
        encoders[0].to_sql("")
