"""The audit command's design options, outcome and gates."""

import pandas as pd
import pytest

import aliaskit as ak
from tests.helpers import level_effects, random_frame


@pytest.fixture
def rows(rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = random_frame(rng, 4000, (200, 10))
    frame = frame.assign(
        y=(level_effects(rng, frame) + rng.normal(size=4000)).round(3), price=rng.integers(5, size=4000)
    )
    frame["tags"] = frame["f1"] + "," + frame["f0"]
    frame.to_csv("rows.csv", index=False)
    frame.assign(f0=frame["f0"] + "!").to_csv("later.csv", index=False)
    return frame


def test_the_command_gives_the_librarys_audit(run, rows):
    options = "-n f0=64,f1=8,tags=32,price=1,f0*f1=128 --crosses f0*f1 --split tags:, --numeric price --n-hashes 2"
    done = run("audit", "rows.csv", "-f", "f0,f1,tags,price", "--y", "y", "--json", *options.split())
    widths = {"f0": 64, "f1": 8, "tags": 32, "price": 1, "f0*f1": 128}
    encoder = ak.HashEncoder(widths, crosses=["f0*f1"], split={"tags": ","}, numeric=["price"], n_hashes=2)
    expected = ak.audit(rows, ["f0", "f1", "tags", "price"], encoder=encoder, y="y").to_dict()
    found = done.json
    # Sums of fractions run in the engine's order, so their last digits can differ.
    pd.testing.assert_frame_equal(pd.DataFrame(found["levels"]), pd.DataFrame(expected["levels"]), rtol=1e-12)
    assert found["summary"]["gain_lost"] == pytest.approx(expected["summary"]["gain_lost"], abs=0.03)


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("-n 32 --y y --max-gain-lost 0.05", 1),
        ("-n 65536 --y y --max-gain-lost 0.05", 0),
        ("-n 32 --max-gain-lost 0.05", 1),
        ("--new-data later.csv --max-unseen-rows 0.1", 1),
        ("--new-data rows.csv --max-unseen-rows 0", 0),
        ("--max-unseen-rows 0.1", 2),
        ("--n-hashes 3 --max-signal-lost 0.1", 2),
    ],
)
def test_gates(run, rows, options, status):
    assert run("audit", "rows.csv", "-f", "f0,f1", *options.split()).status == status


def test_drift_shows_in_the_terminal(run, rows):
    assert "Of the new rows, 100% have" in run("audit", "rows.csv", "-f", "f0,f1", "--new-data", "later.csv").out


def test_new_files_against_a_saved_encoder(run, rows):
    ak.FrequencyAwareEncoder(64).fit(rows[["f0", "f1"]]).save("encoder.json")
    gate = "--encoder", "encoder.json", "--max-unseen-rows", "0.01"
    assert run("audit", "rows.csv", *gate).status == 0
    assert run("audit", "later.csv", *gate).status == 1
    assert run("audit", "rows.csv", *gate, "-n", "8").status == 2


@pytest.mark.parametrize("options", [[], ["-f", "user"]])
def test_a_vowpal_wabbit_file_is_hashed_as_that_tool_does_by_default(run, tmp_path, options):
    (tmp_path / "train.vw").write_text("1 |user ann 42\n-1 |user bob\n")
    expected = ak.audit(ak.read_vw("train.vw"), encoder=ak.HashEncoder.from_vw("")).to_dict()
    assert run("audit", "train.vw", "--json", *options).json["levels"] == expected["levels"]


@pytest.mark.parametrize(
    ("options", "arguments"),
    [("--time day", {"time": "day"}), ("--groups day", {"groups": "day"}), ("--new-data last.csv", {})],
)
def test_held_out_rows_are_those_of_python(run, rows, rng, options, arguments):
    days = pd.Timestamp("2024-01-20") + pd.to_timedelta(rng.integers(30, size=len(rows)), "D")
    dated = rows.assign(day=days.strftime("%d/%m/%Y"), z=rng.normal(size=len(rows)))
    dated.to_csv("dated.csv", index=False)
    dated[:900].to_csv("last.csv", index=False)
    model = {"y": "y", "covariates": "z", "encoder": ak.HashEncoder(32)} | (arguments or {"new_data": dated[:900]})
    found = run("audit", "dated.csv", "-f", "f0,f1", "-n", "32", "-y", "y", "--covariates", "z", *options.split())
    assert ak.audit(dated, ["f0", "f1"], **model).verdict[1] in " ".join(found.out.split())


def test_the_gate_fails_where_events_are_too_few_to_tell(run, rng):
    pd.DataFrame({"id": rng.integers(3000, size=4000), "y": rng.random(4000) < 0.005}).to_csv("rare.csv", index=False)
    found = run("audit", "rare.csv", "-f", "id", "-y", "y", "-n", "2", "--max-gain-lost", "0.05")
    assert found.status == 1
    assert "The forecast loss is" in found.err
