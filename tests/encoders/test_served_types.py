"""One rule for what a level is: every fitted type against every served type, in Python and in real SQL engines."""

import datetime as dt
import pickle
import sqlite3
import uuid
from decimal import Decimal

import duckdb
import jinja2
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import aliaskit as ak

DAY, NEXT_DAY = dt.date(2024, 3, 10), dt.date(2024, 3, 20)
MIDNIGHT = dt.datetime(2024, 3, 10)
TWO, THREE = dt.datetime(2024, 3, 10, 2), dt.datetime(2024, 3, 10, 3)  # New York's clocks skip from one to the other.
FINE = dt.datetime(2024, 3, 10, 3, 0, 10, 500_000)
LONG = 2**60 + 1
NARROW = float(np.float32(26445.5625))  # DuckDB writes more of its digits than NumPy does.

FITTED = {
    "integer": pa.array([0, 1, 7, -7, 20_000, None]),
    "long": pa.array([7, LONG, -LONG, 10**18]),
    "float": pa.array([0.1, 1.0, 7.5, 1e-7, None]),
    "fine_float": pa.array([1 / 3, 263120.3909773583, 2e7, 7.0]),
    "real": pa.array([0.1, 7.0, NARROW, 1 / 3], pa.float32()),
    "decimal": pa.array([Decimal("7.50"), Decimal("0.10"), Decimal("1.00")]),
    "boolean": pa.array([True, False, None]),
    "date": pa.array([DAY, NEXT_DAY]),
    "timestamp": pa.array([MIDNIGHT, TWO, THREE, FINE]),
    "words": pa.array(["x", "é", "nan", "", None]),
    "text": pa.array(["007", "1.0", "7.50", "false", "2024-03-10T02:00", "2024-03-20", "x"]),
    "ambiguous": pa.array(["007", "07", "1", "1.0"]),
    "bytes": pa.array([b"x", "é".encode()]),
}
TEXTS = [
    "7",
    "007",
    "7.0",
    " +7",
    "-7",
    "7.5",
    "1",
    "1.0",
    "1e-7",
    ".1",
    "x",
    "é",
    "",
    "nan",
    "True",
    "FALSE",
    "t",
    "no",
]
TEXTS += [str(LONG), f"-0{LONG}.00", "263120.3909773583", "2024-03-10", "2024-03-10 00:00:00", "2024-03-10T02:00"]
TEXTS += ["2024-03-10 03:00:10.50", "2024-03-1", "2024-13-45", "1_000", "0x7", "inf"]
# The values, and their type in DuckDB, PostgreSQL and Spark.
SERVED = {
    "integer": (pa.array([0, 1, 7, -7, 8, LONG, LONG + 1, 10**18]), "BIGINT"),
    "float": (
        pa.array([-0.0, 1, 7, 7.5, 0.1, 1e-7, 1 / 3, 2e7, 263120.3909773583, NARROW, np.nan]),
        "DOUBLE PRECISION",
    ),
    "real": (pa.array([0.1, 7, 7.5, NARROW, 1 / 3, 20_000], pa.float32()), "REAL"),
    "decimal": (pa.array(map(Decimal, ["7.00", "7.50", "0.10", "0.00", f"{LONG}.00"])), "DECIMAL(30, 2)"),
    "boolean": (pa.array([True, False]), "BOOLEAN"),
    "date": (pa.array([DAY, NEXT_DAY, dt.date(2024, 3, 1)]), "DATE"),
    "timestamp": (pa.array([MIDNIGHT, TWO, THREE, FINE, dt.datetime(2024, 3, 20)]), "TIMESTAMP"),
    "zoned": (pa.array([MIDNIGHT.replace(tzinfo=dt.UTC)]), "TIMESTAMPTZ"),
    "text": (pa.array(TEXTS), "TEXT"),
    "zoned_text": (pa.array(["2024-03-10T02:00:00Z"]), "TEXT"),
    "bytes": (pa.array([b"x", "é".encode(), b"y"]), "BYTEA"),
}
SERVED = {name: (pa.concat_arrays([values, pa.nulls(1, values.type)]), kind) for name, (values, kind) in SERVED.items()}
# What SQL may refuse although Python matches it. All else must give Python's columns.
BEYOND_SQL = {
    *(("ambiguous", served) for served in SERVED if "text" not in served and served != "bytes"),
    *(("long", served) for served in ("float", "real")),
    ("fine_float", "real"),
}


def lookup_of(values):
    return ak.FrequencyAwareEncoder().fit({"a": values})


def levels_served(encoder, values):
    """The level that each value is given, which must be the same alone and among many, and by every method."""
    columns = encoder.transform({"a": values * 17}).indices[: len(values)].tolist()
    assert encoder.indices({"a": values})["a"].tolist() == columns
    assert [encoder.transform([{"a": value}]).indices[0] for value in values] == columns
    return [name.removeprefix("a=").removeprefix("a__") for name in encoder.get_feature_names_out()[columns]]


@pytest.mark.parametrize(
    ("fitted", "served", "expected"),
    [
        ([7, 1], ["007", "7.0", 7.0, Decimal("7.00"), True, "x", 7.5], ["7", "7", "7", "7", "1", "unseen", "unseen"]),
        (["1", "07"], [1.0, True, 7, "1.0", "7"], ["1", "1", "07", "unseen", "unseen"]),
        (["7", "007"], [7, 7.0], ["7", "7"]),
        ([True, False], [0, 1.0, "TRUE", "f", "yes", 2], ["False", "True", "True", "False", "True", "unseen"]),
        (["true", "false"], [True, 0], ["true", "false"]),
        ([DAY], [MIDNIGHT, "2024-03-10T00:00", TWO], ["2024-03-10", "2024-03-10", "unseen"]),
        ([MIDNIGHT], [DAY, "2024-03-10"], ["2024-03-10 00_00_00"] * 2),
        ([np.float32(0.1)], [0.1, float(np.float32(0.1)), 0.1000000001], ["0.1", "0.1", "unseen"]),
        ([LONG], [f"{LONG}.0", Decimal(LONG), LONG + 1], [str(LONG), str(LONG), "unseen"]),
        ([TWO.replace(tzinfo=dt.UTC)], ["2024-03-10T04:00+02"], ["2024-03-10 02_00_00+00_00"]),
    ],
)
def test_the_rule_by_hand(fitted, served, expected):
    assert levels_served(lookup_of(fitted), served) == expected


@pytest.mark.parametrize(
    ("fitted", "served", "message"),
    [
        (["007", "07"], 7, "could be any of the levels '007' and '07'"),
        ([LONG], float(LONG), "lost digits"),
        ([1 / 3], np.float32(1 / 3), "lost digits"),
        ([MIDNIGHT], MIDNIGHT.replace(tzinfo=dt.UTC), "with and without a zone"),
        ([MIDNIGHT.replace(tzinfo=dt.UTC)], DAY, "with and without a zone"),
    ],
)
@pytest.mark.parametrize("n_rows", [1, 20])
def test_what_is_ambiguous_is_refused(fitted, served, message, n_rows):
    with pytest.raises(ak.InputError, match=f"'a' holds .*{message}"):
        lookup_of(fitted).transform({"a": [served] * n_rows})


def test_crosses_lists_hashed_tails_and_stored_copies_follow_the_rule(tmp_path):
    old = pl.DataFrame({"day": [DAY, NEXT_DAY] * 10, "tags": [[at % 7] for at in range(20)]})
    new = pl.DataFrame({"day": [DAY, dt.date(2025, 1, 1)] * 10, "tags": [[at, 1] for at in range(20)]})
    retyped = new.cast({"tags": pl.List(pl.Float64)}).cast({"tags": pl.List(pl.String)}).to_pandas()
    assert retyped["day"].dtype.kind == "M"
    for tail in ("bands", "hash"):
        encoder = ak.FrequencyAwareEncoder(20, tail, crosses=2).fit(old)
        for copy in (encoder, ak.load(encoder.save(tmp_path / "a.json")), pickle.loads(pickle.dumps(encoder))):
            assert (copy.transform(retyped) != encoder.transform(new)).nnz == 0


def test_an_update_keeps_the_fitted_type():
    encoder = ak.FrequencyAwareEncoder(5, reserve=0.2).fit({"a": [1, 2, None] * 30})
    encoder.update({"a": ["1.0", "2.0", None, "3.0"] * 90})
    assert encoder.mapping_["level"].fillna("missing").tolist() == ["1", "2", "missing", "3"]
    assert encoder.changes_["level"].tolist() == ["3"]


def test_an_audit_of_a_fitted_table_reads_values_as_it_does():
    audit = ak.audit({"a": [1, 2] * 9}, encoder=lookup_of([1, 2]), new_data={"a": ["1.0", "02"] * 9})
    assert audit.summary["unseen_rows"] == 0


@pytest.mark.parametrize(
    ("options", "fitted", "alike", "moved"),
    [
        ({}, [7], [7.0, "7", Decimal(7)], ["007", "7.0", True, float(LONG)]),
        ({}, [DAY], ["2024-03-10"], [MIDNIGHT]),
        ({}, [MIDNIGHT], ["2024-03-10 00:00:00"], [DAY, MIDNIGHT.replace(tzinfo=dt.UTC)]),
        ({}, [True], ["True"], [1, "true"]),
        ({}, ["1"], [1, 1.0], [True]),
        ({}, ["007"], [], [7]),
        ({}, ["2024-03-10"], [DAY], [MIDNIGHT]),
        ({}, [np.float32(0.1)], [0.1], [float(np.float32(0.1))]),
        ({}, [0.1], [np.float32(0.1)], [np.float32(1 / 3)]),
        ({"scheme": "spark"}, [7], ["7"], [7.0]),
        ({"scheme": "spark-hashingtf"}, [7], [], ["7"]),
        ({"scheme": "keras"}, [7], ["7"], []),
        ({"scheme": "keras", "crosses": 2}, [7], [7.0], ["7"]),
        ({"scheme": "modulo"}, [7], ["007", "7.0", 7.0], [float(LONG)]),
    ],
)
def test_a_fitted_hash_refuses_a_type_that_would_move_a_level(options, fitted, alike, moved, tmp_path):
    def rows(value, n_rows=1):
        return [{"a": value, "b": "5"}] * n_rows

    fresh = ak.HashEncoder(**options).fit(rows(None, 150) + rows(*fitted) if not options else rows(*fitted))
    encoder = ak.load(fresh.save(tmp_path / "a.json"))
    for n_rows in (1, 20):
        for value in alike:
            assert (encoder.transform(rows(value, n_rows)) != fresh.transform(rows(*fitted, n_rows))).nnz == 0
        for value in moved:
            for method in (encoder.transform, encoder.indices, encoder.bags):
                with pytest.raises(ak.InputError, match="'a' holds .* the type that it had at training"):
                    method(rows(value, n_rows))


def test_a_hash_that_was_fitted_on_a_lazy_frame_knows_its_types():
    relation = duckdb.sql("SELECT DATE '2024-03-10' AS a")
    encoder = ak.HashEncoder().fit(relation)
    assert encoder.transform(relation.pl()).nnz == 1
    with pytest.raises(ak.InputError, match="fitted on date values"):
        encoder.transform(relation.df())


class Engine:
    """Makes a table `t` with a number for each row, and runs queries on it."""

    def __init__(self, dialect, request):
        self.dialect = dialect
        connect = {"duckdb": duckdb.connect, "sqlite": lambda: sqlite3.connect(":memory:")}
        self.link = connect[dialect]() if dialect in connect else request.getfixturevalue(dialect)
        if dialect == "spark":
            self.link.conf.set("spark.sql.session.timeZone", "America/New_York")

    def run(self, query):
        rows = self.link.sql(query).collect() if self.dialect == "spark" else self.link.execute(query).fetchall()
        return sorted(map(tuple, rows), key=lambda row: row[0])

    def fill(self, names, values, kind):
        """Each of the columns `names` holds the values."""
        if self.dialect == "spark":
            table = pa.table({"n": range(len(values))} | dict.fromkeys(names, values))
            is_naive = pa.types.is_timestamp(values.type) and values.type.tz is None
            schema = ", ".join(["n LONG", *(f"`{name}` TIMESTAMP_NTZ" for name in names)]) if is_naive else None
            self.link.createDataFrame(table, schema).createOrReplaceTempView("t")
            return
        cells = values.to_pylist()
        if self.dialect == "sqlite":
            cells = [str(cell) if isinstance(cell, dt.date | Decimal) else cell for cell in cells]
        self.link.execute("DROP TABLE IF EXISTS t")
        kind = "" if self.dialect == "sqlite" else kind
        self.link.execute(f"""CREATE TABLE t (n INTEGER, {", ".join(f'"{name}" {kind}' for name in names)})""")
        marks = ", ".join(["%s" if self.dialect == "postgres" else "?"] * (len(names) + 1))
        link = self.link.cursor() if self.dialect == "postgres" else self.link
        link.executemany(f"INSERT INTO t VALUES ({marks})", [[n, *[cell] * len(names)] for n, cell in enumerate(cells)])

    def indices(self, encoder):
        n_inputs = len(encoder.features_)
        return [list(row[-n_inputs:]) for row in self.run(encoder.to_sql("t", self.dialect))]


@pytest.fixture(scope="module", params=["duckdb", "sqlite", "postgres", "spark"])
def engine(request):
    return Engine(request.param, request)


def in_python(encoder, values):
    try:
        return encoder.indices(pa.table(dict.fromkeys(encoder.features_, values))).to_pandas().to_numpy().tolist()
    except ak.InputError:
        return None


def encoder_of(names):
    columns = {name: FITTED[name].take(np.arange(7) % len(FITTED[name])) for name in names}
    return ak.FrequencyAwareEncoder().fit(pa.table(columns))


@pytest.mark.parametrize("served", SERVED)
def test_sql_follows_the_rule_or_fails(engine, served):
    values, kind = SERVED[served]
    engine.fill(FITTED, values, kind)
    if engine.dialect == "sqlite":  # It keeps dates and decimals as text, booleans as integers and floats as doubles.
        values = pa.array([row[1] for row in engine.run("SELECT * FROM t")])
        served = {"string": "text", "double": "float"}.get(str(values.type), served)
    is_refused = {
        name: (name, served) in BEYOND_SQL or in_python(encoder_of([name]), values) is None for name in FITTED
    }
    encoder = encoder_of([name for name in FITTED if not is_refused[name]])
    assert engine.indices(encoder) == in_python(encoder, values)
    for name in filter(is_refused.get, FITTED):
        with pytest.raises(Exception, match=f"aliaskit: the column {name} "):
            engine.indices(encoder_of([name]))


@pytest.mark.parametrize(
    ("values", "kind", "is_refused"),
    [
        (["7", "007", "7.0", "-7", "7e2", str(LONG), str(-(2**63)), None], "TEXT", False),
        ([7.0, -7.0, 2e7, 1e15, np.nan], "DOUBLE PRECISION", False),
        ([7.5], "DOUBLE PRECISION", True),
        ([float(LONG)], "DOUBLE PRECISION", True),
        (["abc"], "TEXT", True),
        (["nan"], "TEXT", True),
        ([str(2**64)], "TEXT", True),
    ],
)
def test_a_remainder_in_sql_is_pythons_or_an_error(engine, values, kind, is_refused):
    encoder = ak.HashEncoder(1009, "modulo").fit({"a": [1]})
    engine.fill(["a"], pa.array(values), kind)
    assert (in_python(encoder, pa.array(values)) is None) == is_refused
    if is_refused:
        with pytest.raises(Exception, match="no integer identifier"):
            engine.indices(encoder)
    else:
        assert engine.indices(encoder) == in_python(encoder, pa.array(values))


def test_a_table_that_already_has_an_index_fails(engine):
    engine.fill(["a", "a_index"], pa.array([1]), "INTEGER")
    for encoder in (lookup_of([1]), ak.HashEncoder(8, "modulo").fit({"a": [1]})):
        with pytest.raises(Exception, match=r"(?i)ambiguous"):
            engine.indices(encoder)


def test_features_that_share_a_table_in_sql(engine):
    rows = {"a": ["x", "y", "x"], "b": ["y", "z", "z"]}
    encoder = ak.FrequencyAwareEncoder(shared=[("b", "a")], crosses=2).fit(rows)
    values = pa.array(["x", "y", "z", "new", None])
    engine.fill("ab", values, "TEXT")
    assert [list(row[3:]) for row in engine.run(encoder.to_sql("t", engine.dialect))] == in_python(encoder, values)


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_types_that_only_postgres_has(engine):
    engine.fill(["a"], pa.array(["ab", "cd"]), "CHAR(4)")
    assert engine.indices(lookup_of(["ab"])) == [[0], [1]]
    with pytest.raises(Exception, match="is CHAR"):
        engine.indices(lookup_of(["ab  "]))
    engine.fill(["a"], pa.array([[1]]), "INTEGER[]")
    with pytest.raises(Exception, match="holds lists"):
        engine.indices(lookup_of([1]))
    engine.fill(["a"], pa.array([str(identifier := uuid.UUID(int=171))]), "UUID")
    assert engine.indices(lookup_of([identifier])) == [[0]]


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_many_crosses_of_one_row_are_not_worth_compiling_to_postgres(engine):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.zipf(1.5, (1000, 9)), columns=list("abcdefghi")).astype(str)
    query = ak.FrequencyAwareEncoder(4096, crosses=2).fit(rows).to_sql("t", "postgres")
    engine.fill(rows.columns, pa.array(["1"]), "TEXT")
    [([plan],)] = engine.link.execute(f"EXPLAIN (FORMAT JSON) {query}").fetchall()
    assert plan["Plan"]["Total Cost"] < 100_000  # The default of jit_above_cost.


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite", "postgres", "spark"])
def test_a_query_is_not_changed_by_jinja(dialect):
    rows = {"a": ["{{campaign}}", "{% if x %}", "{# x #}"], "b": [LONG, 1, 0], "c": [DAY] * 3}
    query = ak.FrequencyAwareEncoder().fit(rows).to_sql("t", dialect)
    assert jinja2.Template(query).render() == query


@pytest.mark.parametrize(
    ("names", "dialect", "suffix"),
    [(["x" * 62, "b", "c"], "postgres", "_i"), (["a", "A_index"], "duckdb", "_index"), (["a"], "sqlite", "")],
)
def test_names_that_an_engine_would_confuse_are_refused(names, dialect, suffix):
    encoder = ak.FrequencyAwareEncoder(crosses=2).fit({name: ["x"] for name in names})
    with pytest.raises(ak.InputError, match="would have one name"):
        encoder.to_sql("t", dialect, suffix=suffix)
