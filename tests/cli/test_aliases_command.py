import pandas as pd
import pytest

import aliaskit as ak
from tests.analysis.structure.designs import factorial


@pytest.fixture(autouse=True)
def files(tmp_path):
    runs = factorial("ABC", D="A * B * C")
    runs.assign(day=["01", "1"] * 4, dose=range(8), y=[None, *range(7)]).to_csv(tmp_path / "runs.csv", index=False)
    pd.DataFrame({"=1+1": list("aabb"), "I(1/0)": [7, 7, 8, 8]}).to_csv(tmp_path / "names.csv", index=False)


def test_a_formula(run):
    done = run("aliases runs.csv --formula", "(A + B + C + D)**2")
    assert done.status == 0
    assert "resolution IV" in done.out
    assert "\nC:D = A:B\n" in done.out
    found = run("aliases runs.csv --json --formula A+B --against", "A:B + B:C:D + bs(dose, df=3)").json
    assert {"column": "A", "omitted": "B:C:D", "weight": 1} in found["partial_aliases"]


@pytest.mark.parametrize(
    ("suffix", "formula", "against"),
    [
        ("csv", "y ~ .", None),
        ("parquet", "y ~ . - x | dose", None),
        ("jsonl", "y ~ . + C(dose)", None),
        ("csv", "y ~ C(dose) + x", "."),
        ("csv", "C(dose) + C(n, contr.sum) + I(n & 1)", None),
        ("csv", "np.log(y) ~ Q('a b') + x | dose^n", None),
        ("csv", "1", None),
    ],
)
def test_the_command_takes_what_python_takes(run, suffix, formula, against):
    columns = {"dose": [5, 20, 100] * 4, "x": [0.5, 2, 10] * 4, "a b": list("pq") * 6, "n": [1, 2, 2, 3] * 3}
    frame = pd.DataFrame(columns | {"y": [None, -1.5, *range(1, 11)]})
    frame.to_csv("all.csv", index=False, na_rep="NA")
    frame.to_parquet("all.parquet")
    frame.to_json("all.jsonl", orient="records", lines=True)
    found = run(f"aliases all.{suffix} --json --formula", formula, *["--against", against] * bool(against)).json
    assert found == ak.alias_structure(frame, formula, against).to_dict()


def test_hashed_columns(run):
    found = run("aliases runs.csv --json -f A,B --crosses 2 -n 4096").json
    assert [found["summary"][name] for name in ("n_columns", "rank", "n_empty")] == [4096, 4, 4088]


def test_an_outcome_only_drops_rows(run):
    assert run("aliases runs.csv --json --formula y~A").json["summary"]["n_dropped"] == 1
    assert run("aliases runs.csv --json --formula absent~A").json["summary"]["n_dropped"] == 0


def test_categories_are_read_as_written(run):
    assert run("aliases runs.csv --json -f day").json["summary"]["n_columns"] == 2
    assert run("aliases runs.csv --json --formula C(day)").json["summary"]["n_columns"] == 2


def test_names_from_a_file_are_neither_code_nor_spreadsheet_formulas(run):
    done = run("aliases names.csv -f =1+1,I(1/0) -o terms.csv")
    assert "'=1+1' and 'I(1/0)' are one feature under two names" in done.out
    assert pd.read_csv("terms.csv")["aliased_with"].dropna().tolist() == ["'=1+1"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "one of --formula"),
        ("--formula A -n 8", "go with --features"),
        ("--formula A+Z", "'Z'"),
        ("--formula A --against A", "--against has no term"),
    ],
)
def test_bad_input(run, line, message):
    done = run(f"aliases runs.csv {line}")
    assert done.status == 2
    assert message in done.err
