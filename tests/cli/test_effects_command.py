import numpy as np
import pandas as pd
import pytest

import aliaskit as ak


def test_the_model_s_options_reach_the_fit(run, rng):
    frame = pd.DataFrame({name: rng.integers(size, size=400) for name, size in (("a", 20), ("b", 4), ("site", 30))})
    frame = frame.assign(x=rng.normal(size=400), w=rng.uniform(0.2, 2, 400), known=rng.normal(size=400))
    frame["state"] = rng.choice(["early", "late", "on time"], 400)
    frame.to_csv("rows.csv", index=False)
    line = "effects rows.csv -f a,b -y state --covariates x -n 16 --crosses a*b --json"
    found = run(f"{line} --event late --weights w --offset known --clusters site").json
    options = {"event": "late", "weights": "w", "offset": "known", "clusters": "site"}
    encoder = ak.HashEncoder(16, crosses=[("a", "b")])
    expected = ak.effects(frame, ["a", "b"], "state", encoder=encoder, covariates="x", **options).covariates
    for name in ("encoded", "reference_se"):
        assert np.array([found["covariates"][0][name]]) == pytest.approx(expected[name].to_numpy(), rel=1e-4)
    assert found["summary"]["errors"] == "clustered by site"
    assert run(f"{line} --event late --errors classical").json["summary"]["errors"] == "classical"
    assert run(f"{line} --event late --clusters site,b").json["summary"]["errors"] == "clustered by site and b"
    assert "--event" in run(line).err


def test_a_vowpal_wabbit_file_needs_no_names(run, tmp_path):
    (tmp_path / "train.vw").write_text(
        "".join(f"{(-1, 1)[at % 3 > 0]} |u u{at % 7} |a a{at % 5}\n" for at in range(70))
    )
    found = run("effects train.vw --json --vw", "-b 3").json
    assert (found["summary"]["family"], found["summary"]["n_levels"]) == ("binomial", 12)
    assert "--features is missing" in run("effects rows.csv -y label").err
