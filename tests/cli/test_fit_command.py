import sqlite3
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from tests.helpers import level_effects, random_frame


@pytest.fixture
def frame(run, rng):
    found = random_frame(rng, 800, gaps=0.03)
    found = found.assign(y=level_effects(rng, found, 2), w=rng.random(800), id=rng.integers(99, size=800), t="a;b")
    found.to_csv("clicks.csv", index=False)
    return found


def assert_same_columns(path, encoder, rows):
    assert (ak.load(path).transform(rows) != encoder.transform(rows)).nnz == 0


def test_frequency_aware_by_default(run, frame):
    done = run("fit clicks.csv -f f0,f1,t -n 32 --crosses f0*f1 --split t:; --weights w --tail pool -o e.json.gz")
    assert done.status == 0, done.err
    rows = frame[["f0", "f1", "t"]]
    encoder = ak.FrequencyAwareEncoder(32, "pool", crosses=["f0*f1"], split={"t": ";"})
    assert_same_columns("e.json.gz", encoder.fit(rows, sample_weight=frame["w"]), rows)
    assert "FrequencyAwareEncoder: 4 features in 32 columns." in done.out
    assert "Levels with a column of their own: 28," in done.out


def test_an_outcome_asks_for_effect_aware(run, frame):
    frame.loc[:4, "y"] = np.nan
    frame.to_csv("clicks.csv", index=False)
    done = run("fit clicks.csv -f f0,f1 --y y -n 8 -o e.json")
    assert "Left out 5 rows" in done.err
    rows = frame[["f0", "f1"]]
    assert_same_columns("e.json", ak.EffectAwareEncoder(8).fit(rows[5:], frame["y"][5:]), rows)


def test_covariates_and_weights_reach_the_effects(run, frame):
    assert run("fit clicks.csv -f f0 --y y --covariates id:spline --weights w -n 8 -o e.json").status == 0
    expected = ak.EffectAwareEncoder(8, covariates={"id": "spline"})
    expected.fit(frame[["f0", "id"]], frame["y"], sample_weight=frame["w"])
    pd.testing.assert_frame_equal(ak.load("e.json").mapping_, expected.mapping_)


def test_a_scheme_asks_for_hashing(run, frame):
    assert run("fit clicks.csv -f f0,w --numeric w --scheme vw -n 64 -o e.json").status == 0
    rows = frame[["f0", "w"]]
    expected = ak.HashEncoder(64, "vw", numeric=["w"]).fit_transform(rows).toarray()
    np.testing.assert_array_equal(ak.load("e.json").transform(rows).toarray(), expected)


def test_sql_reads_a_table_named_after_the_file(run, frame):
    assert run("fit clicks.csv -f f0,id -n 24 --dialect sqlite -o e.sql").status == 0
    database = sqlite3.connect(":memory:")
    frame.to_sql("clicks", database, index=False)
    found = pd.read_sql(Path("e.sql").read_text("utf-8"), database)[["f0_index", "id_index"]]
    run("fit clicks.csv -f f0,id -n 24 -o e.json")
    assert (found.to_numpy() == ak.load("e.json").indices(frame).to_numpy()).all()


def test_update(run, frame):
    run("fit clicks.csv -f f0 -n 20 --reserve 0.1 -o e.json")
    frame.assign(f0="new").to_csv("later.csv", index=False)
    done = run("fit later.csv --update e.json --weights w -o e.json")
    assert "Columns whose meaning changed: 18." in done.out
    assert ak.load("e.json").changes_["level"].tolist() == ["new"]
    assert "Leave out --n-columns" in run("fit later.csv --update e.json -n 9 -o e.json").err
    assert "Leave out --features" in run("fit later.csv --update e.json -f f1 -o e.json").err


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("-f f0 -o e.pickle", "must end in .json, .json.gz or .sql"),
        ("-o e.json", "--features is needed"),
        ("-f f0 --n-hashes 2 -o e.json", "frequency-aware encoder does not take --n-hashes"),
        ("-f f0 --y y --reserve 0.1 -o e.json", "effect-aware encoder does not take --reserve"),
        ("-f f0 --encoder effect-aware -o e.json", "needs an outcome"),
        ("-f f0,y --y y -o e.json", "both a feature and the outcome"),
        ("-f f0 --encoder hash -o e.sql", "SQL cannot compute the hash"),
        ("-f f0 --scheme modulo -o e.json", "needs integer identifiers"),
        ("-f f0 --dialect oracle -o e.sql", "Unknown dialect"),
    ],
)
def test_bad_options_write_nothing(run, frame, line, message):
    done = run(f"fit clicks.csv {line}")
    assert done.status == 2
    assert message in done.err
    assert [path.name for path in Path().iterdir()] == ["clicks.csv"]


def test_the_input_is_not_replaced(run):
    Path("rows.json").write_text('{"a": "x"}\n')
    assert "is also an input" in run("fit rows.json -f a -o rows.json").err


@pytest.mark.parametrize("times", [np.arange(200), pd.date_range("2024-01-01", periods=200)])
def test_time_prefers_recent_levels(run, times):
    pd.DataFrame({"a": ["old"] * 120 + ["other"] * 20 + ["new"] * 60, "ts": times})[::-1].to_csv("a.csv", index=False)
    for option, level in (("", "old"), ("--time ts", "new")):
        assert run(f"fit a.csv -f a -n 3 {option} -o e.json").status == 0
        assert ak.load("e.json").get_feature_names_out()[0] == f"a={level}"
    assert run("fit a.csv --update e.json -o e.json").status == 0
    assert "does not take --time" in run("fit a.csv -f a --time ts --scheme vw -o e.json").err


@pytest.mark.parametrize("first", ["in Python", [1, 2], [1, 2, None]])
@pytest.mark.parametrize("later", [[1, 2], [1, 2, None]])
def test_an_update_knows_an_integer_that_pandas_saved_as_a_float(run, first, later):
    if first == "in Python":
        ak.FrequencyAwareEncoder(4).fit({"a": [1, 2, None]}).save("e.json")
    else:
        pd.DataFrame({"a": first, "b": 0}).to_csv("first.csv", index=False)
        run("fit first.csv -f a -n 4 -o e.json")
    pd.DataFrame({"a": later * 200, "b": 0}).to_csv("later.csv", index=False)
    assert run("fit later.csv --update e.json -o e.json").status == 0
    assert sorted(ak.load("e.json").mapping_.dropna(subset="level")["count"]) == [201, 201]


@pytest.mark.parametrize("cells", [["True", "False"], ["yes", "no"], ["1.50", "2"], ["2024-03-10T02:00:00"]])
def test_sql_knows_the_levels_in_duckdbs_own_reading_of_the_file(run, cells):
    Path("a.csv").write_text("\n".join(["a", *cells]))
    assert run("fit a.csv -f a -o e.sql").status == 0
    database = duckdb.connect().execute("CREATE TABLE a AS FROM 'a.csv'")
    assert database.table("a").types != ["VARCHAR"]
    assert sorted(index for _, index in database.sql(Path("e.sql").read_text()).fetchall()) == list(range(len(cells)))


def test_shared(run):
    Path("a.csv").write_text("item,history\n1,2;3\n2,1\n")
    assert run("fit a.csv -f item,history --shared item+history --split history:; -n item=9 -o e.json").status == 0
    assert ak.load("e.json").table_sizes_ == {"item": 4, "history": 4}
    gate = "audit a.csv -f item,history --split history:; --scheme modulo --max-signal-lost 0"
    assert (run(gate).status, run(f"{gate} --shared item+history").status) == (1, 0)
    assert "as in item+history" in run("fit a.csv -f item,history --shared item,history -o e.json").err
