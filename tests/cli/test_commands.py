import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import TimeSeriesSplit

import aliaskit as ak
from aliaskit.base.errors import on_command_line
from tests.helpers import HOSTILE, ROOT, level_effects, python, random_frame


@pytest.fixture
def frame(rng, run):
    found = random_frame(rng, gaps=0.02)
    found = found.assign(
        y=level_effects(rng, found) + rng.normal(size=400), x=rng.normal(size=400), n=rng.integers(4, size=400)
    )
    found.to_csv("rows.csv", index=False)
    return found


def without_code(found):
    """The command line advises the scheme's own tool, and the library its HashEncoder."""
    return found | {"advice": None}


def test_simulate_with_no_arguments(tmp_path):
    done = python("-m", "aliaskit.simulate", cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)})
    assert done.returncode == 0, done.stderr
    assert "1,048,576" in done.stdout
    assert str(tmp_path.resolve() / "collision-curves.html") in done.stdout
    assert "Full dummy coding" in (tmp_path / "collision-curves.html").read_text("utf-8")


def test_simulate_equals_the_library(run):
    found = run("simulate --levels 500 --key-length 6 --repeats 3 --widths 100,2^9 --zipf 1.2 --random-state 4 --json")
    assert found.json == ak.collision_curves(500, 6, 3, [100, 512], 1.2, 4, n_hashes=[1, 3]).to_dict()
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("options", "encoder", "counts"),
    [
        ("--scheme spark -n 50", ak.HashEncoder(50, "spark"), None),
        ("--unsigned --seed 3 --per-feature --counts n", ak.HashEncoder(signed=False, seed=3, per_feature=True), "n"),
    ],
)
def test_audit_equals_the_library(run, frame, options, encoder, counts):
    frame[:50].assign(f0="new").to_csv("new.csv", index=False)
    found = run(f"audit rows.csv --features f0,f1 --new-data new.csv --json {options}")
    expected = ak.audit(frame, ["f0", "f1"], encoder=encoder, counts=counts, new_data=frame[:50].assign(f0="new"))
    with on_command_line():  # Where sentences name options and not arguments.
        assert without_code(found.json) == without_code(expected.to_dict())


def test_effects_and_compare_equal_the_library(run, frame):
    forms = {"x": "spline", "n": "categorical"}
    found = run("effects rows.csv -f f0,f1 --y y --covariates x:spline,n:categorical -n 16 --penalty 2 --json")
    with on_command_line():
        expected = ak.effects(frame, ["f0", "f1"], "y", encoder=ak.HashEncoder(16), covariates=forms, penalty=2)
        assert found.json == expected.to_dict()
    found = run("compare rows.csv -f f0 --y n --family poisson -n 8,32 --cv 3 --time-order --json")
    assert (
        found.json == ak.compare(frame, "f0", "n", n_columns=[8, 32], family="poisson", cv=TimeSeriesSplit(3)).to_dict()
    )


@pytest.mark.parametrize(
    "command", ["audit", "effects --y y", "effects --y y --covariates x", "compare --y y --groups f1"]
)
def test_commands_print_the_verdict_and_write_the_page(run, frame, command):
    found = run(f"{command} rows.csv -f f0 -n 8 -o page.html")
    assert found.status == 0
    assert found.out.split("\n")[0].replace("'", "&#39;") in Path("page.html").read_text("utf-8")
    assert "page.html" in found.out.splitlines()[-1]


def test_the_limit_is_on_the_worst_feature(run, frame):
    audit = ak.audit(frame, ["f0", "f1"], encoder=ak.HashEncoder(64))
    between = (audit.summary["signal_lost"] + audit.worst_signal_lost) / 2
    failed = run(f"audit rows.csv -f f0,f1 -n 64 --max-signal-lost {between} -o page.html")
    assert (failed.status, Path("page.html").exists()) == (1, True)
    assert audit.worst_feature in failed.err
    assert run(f"audit rows.csv -f f0,f1 -n 64 --max-signal-lost {audit.worst_signal_lost + 0.001}").status == 0


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("simulate --n-columns 0", "--n-columns must be a whole number of at least 1; got 0"),
        ("simulate --n-columns 1,024", "takes widths such as"),
        ("simulate --key-length 1", "spells only 64"),
        ("simulate --levels 100000000 --repeats 90 -o nowhere/a.html", "cannot be written"),
        ("audit rows.csv -f f3x", "no column 'f3x'"),
        ("audit rows.csv -f f0 --scheme sprak", "Did you mean 'spark'"),
        ("audit rows.csv -f f0 --max-signal-lost 5", "--max-signal-lost must be a number from 0 to 1"),
        ("audit rows.csv -f f0 -o ./rows.csv", "also an input"),
        ("audit *.csv -f f0 -o rows.csv", "also an input"),
        ("audit absent.csv -f f0", "No file matches"),
        ("audit rows.csv -f f0 --encoding klingon", "Unknown --encoding"),
        ("effects rows.csv -f f0 --y f0", "both a feature and the outcome"),
    ],
)
def test_bad_input_is_status_2(run, frame, line, message):
    before, found = Path("rows.csv").read_bytes(), run(line)
    assert (found.status, found.out) == (2, "")
    assert message in found.err
    assert Path("rows.csv").read_bytes() == before


@pytest.mark.parametrize("command", ["", "simulate", "audit", "effects", "compare"])
def test_help_has_an_example(run, command):
    assert f"Example: aliaskit {command}" in run(f"{command} --help").out


def test_levels_stay_text_on_the_terminal(run):
    for level in HOSTILE:
        pd.DataFrame({"[bold]\x07": np.repeat([level, "z"], 9)}).to_csv("rows.csv", index=False)
        found = run("audit rows.csv -n 1 -f", "[bold]\x07")
        assert level.replace("\x1b", "\\x1b") in found.out
        assert "[bold]\\x07" in found.out
        assert not {"\x1b", "\x07"} & set(found.out)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal(tmp_path):
    command = [
        sys.executable,
        "-m",
        "aliaskit",
        "simulate",
        "--levels",
        "500000",
        "--n-hashes",
        "1",
        "--repeats",
        "600",
        "-o",
        str(tmp_path / "a.csv"),
    ]
    done = python("-c", f"import pty; pty.spawn({command!r})", cwd=ROOT, env=os.environ | {"TERM": "xterm"}, input="")
    assert "━" in done.stdout
    assert "Of 500,000 levels" in done.stdout


def test_a_reader_that_stops_early_does_not_change_the_status(tmp_path):
    command = [sys.executable, "-m", "aliaskit", "simulate", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=ROOT) as process:
        process.stdout.close()
    assert process.returncode == 0


def test_counts_with_plain_new_rows(run, frame):
    frame[["f0"]].to_csv("new.csv", index=False)
    assert (
        run("audit rows.csv -f f0 -n 2^18 --counts n --new-data new.csv --json").json["summary"]["n_columns"] == 2**18
    )
