import shutil

import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from tests.helpers import HOSTILE, TREES, level_effects

LONG = "/shop/" + "a" * 90 + "middle" + "z" * 90
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="session")
def results():
    """One result of each kind, on data whose every name is hostile."""
    rng, feature, covariate = np.random.default_rng(0), "$f$ <i>", "$\\bad{ <u>x"
    levels = [*HOSTILE, *TREES, "東京", "-5", None, "oak ", LONG]
    frame = pd.DataFrame(
        {feature: rng.choice(np.array(levels, object), 1500, p=rng.dirichlet(np.full(len(levels), 4)))}
    )
    effect = level_effects(rng, frame)
    frame = frame.assign(**{covariate: effect + rng.normal(size=1500), "y": effect + rng.normal(size=1500)})
    encoder = ak.HashEncoder(8, "sklearn-string")
    return (
        ak.audit(frame, feature, encoder=encoder),
        ak.effects(frame, feature, "y", encoder=encoder, covariates=covariate),
        ak.compare(frame, feature, "y", n_columns=8, covariates=covariate, cv=3),
        ak.collision_curves(100, n_columns=[16, 1000], n_hashes=[1, 3]),
    )


@pytest.fixture(scope="session")
def report(results, tmp_path_factory):
    """The path of one page with all of `results`."""
    return ak.write_report(tmp_path_factory.mktemp("page") / "report.html", *results[::-1], data="<b>woods.csv")


@pytest.fixture(scope="module")
def browser(needs):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    needs(program, "no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)
