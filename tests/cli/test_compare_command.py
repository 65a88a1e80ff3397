import numpy as np
import pandas as pd
import pytest

import aliaskit as ak


@pytest.fixture
def frame(rng, tmp_path):
    frame = pd.DataFrame({"a": rng.choice(list("pqrst"), 400), "tags": rng.choice(["u;v", "v", "w;u"], 400)})
    frame["price"] = rng.integers(1, 9, size=400) / 4
    frame["w"] = rng.integers(1, 9, size=400) / 2
    frame["state"] = np.where(frame["a"] < "r", "late", rng.choice(["early", "lost"], 400))
    frame.to_csv(tmp_path / "rows.csv", index=False)
    return frame


def test_the_design_and_the_outcome_reach_compare(run, frame):
    found = run(
        "compare rows.csv -f a,tags,price --y state --event late --weights w --crosses a*tags --split tags:; "
        "--numeric price --n-hashes 2 --missing hash -n 8,16 --cv 2 --encoders signed-hash,pooled --json"
    )
    design = {
        "crosses": [("a", "tags")],
        "split": {"tags": ";"},
        "numeric": ["price"],
        "n_hashes": 2,
        "missing": "hash",
    }
    options = {"event": "late", "weights": "w", "n_columns": [8, 16], "cv": 2, "encoders": ["signed-hash", "pooled"]}
    assert found.json == ak.compare(frame, ["a", "tags", "price"], "state", **design, **options).to_dict()


def test_tables_and_an_offset(run, frame):
    found = run("compare rows.csv -f a,tags --y price --offset w -n a=3,tags=2 --cv 2 --encoders signed-hash --json")
    options = {"offset": "w", "n_columns": {"a": 3, "tags": 2}, "cv": 2, "encoders": ["signed-hash"]}
    assert found.json == ak.compare(frame, ["a", "tags"], "price", **options).to_dict()


def test_a_vowpal_wabbit_job(run, rng, tmp_path):
    user, ad = rng.integers(12, size=(2, 1500))
    label = np.where(rng.normal(size=(12, 12))[user, ad] > 0, 1, -1)
    lines = [f"{y} {1 + at % 2} |u u{a} |a a{b}" for at, (y, a, b) in enumerate(zip(label, user, ad, strict=True))]
    (tmp_path / "train.vw").write_text("\n".join(lines))
    found = run("compare train.vw --cv 2 --encoders binary-hash --json --vw", "-b 5 -q ua").json
    assert [row["n_columns"] for row in found["table"]] == [0, 12 + 12 + 144, 32]
    assert found["parameters"]["weights"] == "weight"
    names = {}
    exec(found["advice"][0]["code"], names)
    after = ak.compare(
        ak.read_vw(tmp_path / "train.vw"), y="label", encoder=names["encoder"], cv=2, encoders=["one-hot"]
    )
    assert after.table.loc["encoder", "retained"] > 0.95 > 0.5 > found["table"][2]["retained"]
