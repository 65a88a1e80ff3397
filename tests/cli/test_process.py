"""An exit status means one thing, and nothing of the user's data is left behind."""

import gzip
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import aliaskit
from tests.helpers import ROOT

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs signals and resource limits")

# A command whose audit says that it has begun, and then runs for ever in the way that is named.
STUCK = """
import hashlib, sys, aliaskit
from aliaskit.cli.app import main

def audit(data, *_, **__):
    print("begun")
    {work}

aliaskit.audit = audit
main()
"""
WORK = {
    "duckdb": "data.query('t', 'SELECT count(*) FROM range(10000000000000) WHERE hash(range) = 1').fetchall()",
    "compiled": "hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)",
}


@pytest.fixture
def start(tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(b"f,g\n" + b"a,x\nb,y\n" * 20_000))
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path / "scratch")}
    started = []

    def call(program, line, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        started.append(
            subprocess.Popen([sys.executable, *program, *line.split()], cwd=tmp_path, env=environment, **options)
        )
        return started[-1]

    yield call
    for process in started:
        process.kill()
        process.wait()


@pytest.mark.parametrize(("work", "name"), [("duckdb", "SIGINT"), ("compiled", "SIGINT"), ("compiled", "SIGTERM")])
def test_a_signal_stops_it_quietly(start, tmp_path, work, name):
    program = ["-c", "import signal; signal.signal(2, signal.default_int_handler)" + STUCK.format(work=WORK[work])]
    process = start(program, "audit rows.csv.gz -f f")
    assert process.stdout.readline() == "begun\n"
    assert list((tmp_path / "scratch").iterdir())
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(0.2)
    process.send_signal(number := getattr(signal, name))
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == 128 + number
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(("line", "status"), [("-f f -o out.json", 0), ("-f absent", 2), ("--nonsense", 2)])
def test_a_closed_pipe_changes_nothing(start, tmp_path, line, status):
    (tmp_path / "title.csv").write_text("A title\nf,g\na,x\n")
    reading, writing = os.pipe()
    os.close(reading)
    process = start(["-m", "aliaskit"], f"audit title.csv {line}", stdout=writing, stderr=writing)
    os.close(writing)
    assert process.wait() == status
    assert (tmp_path / "out.json").exists() == (status == 0)


def test_a_full_temporary_folder_is_not_blamed_on_the_input(start, tmp_path):
    limited = (
        "import resource as r; r.setrlimit(r.RLIMIT_FSIZE, (9999, 9999)); from aliaskit.cli.app import main; main()"
    )
    process = start(["-B", "-c", limited], "audit rows.csv.gz -f f")
    _, message = process.communicate()
    assert (process.returncode, "TMPDIR" in message, "rows.csv" in message) == (4, True, False)
    assert not list((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize(("error", "status"), [(MemoryError(), 4), (EOFError(), 3), (KeyError(), 3)])
def test_no_fault_exits_with_the_status_of_a_gate(monkeypatch, tmp_path, error, status):
    from aliaskit.cli.app import main

    def fail(*_, **__):
        raise error

    monkeypatch.setattr(aliaskit, "collision_curves", fail)
    monkeypatch.setattr(sys, "argv", ["aliaskit", "simulate", "--json"])
    with pytest.raises(SystemExit) as stop:
        main()
    assert stop.value.code == status


def test_a_bad_number_of_threads_is_named(run, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "auto")
    found = run("simulate --json")
    assert (found.status, "NUMBA_NUM_THREADS is 'auto'" in found.err) == (2, True)


def test_a_name_in_an_error_is_unchanged(run):
    Path("rows.csv").write_text("f,my n_levels\na,1\nb,x\nc,2\n")
    assert "'my n_levels' looks numeric" in run("effects rows.csv -f f -y", "my n_levels").err


def test_a_glob_is_not_expanded_on_windows(run, monkeypatch):
    import typer.core

    for name in ("rows.csv", "later1.csv", "later2.csv"):
        Path(name).write_text("f\na\n")
    windows = type(os)("os")
    vars(windows).update(vars(os), name="nt")
    monkeypatch.setattr(typer.core, "os", windows)
    assert run("audit rows.csv -f f --json --new-data later*.csv").json["summary"]["n_rows"] == 1
