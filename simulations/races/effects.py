"""The speed of `effects` beside pyfixest's one-hot fit, and on sparse designs that have no quick peer."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import aliaskit as ak
from aliaskit.models.glm import FAMILIES
from simulations.datasets import draw_codes, draw_outcome
from simulations.races.compare import overlapping_frame
from simulations.timing import Race, duration, peak_gigabytes, seconds


def two_feature_frame(n_rows: int = 500_000) -> pd.DataFrame:
    """20,000 and 1,000 skewed levels of mixed lengths, a covariate, and an outcome named after each family."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=n_rows)})
    eta = 0.3 * frame["x"].to_numpy() - 0.5
    for name, n_levels in (("user", 20_000), ("item", 1000)):
        codes = draw_codes(rng, n_rows, n_levels, 1.0)
        frame[name] = np.array([f"{code:0{4 + code % 15}x}" for code in range(n_levels)], object)[codes]
        eta += rng.normal(0, 0.5, n_levels)[codes]
    return frame.assign(**{name: draw_outcome(rng, name, eta) for name in FAMILIES})


def chained_frame(n_rows: int = 400_000) -> pd.DataFrame:
    """Each level meets only its neighbours, so conjugate gradients would need a step for each."""
    rng = np.random.default_rng(0)
    first = rng.integers(n_rows // 10, size=n_rows)
    return pd.DataFrame({"a": first, "b": first // 2 + rng.integers(3, size=n_rows), "y": rng.normal(size=n_rows)})


def races() -> Iterator[Race]:
    import pyfixest

    frame = two_feature_frame()
    peers = {
        "gaussian": lambda: pyfixest.feols("gaussian ~ x | user + item", frame).fixef(),
        "binomial": lambda: pyfixest.feglm("binomial ~ x | user + item", frame, family="logit"),
        "poisson": lambda: pyfixest.fepois("poisson ~ x | user + item", frame),
    }
    for family, peer in peers.items():
        ours = partial(ak.effects, frame, ["user", "item"], family, covariates="x", family=family)
        yield f"effects, {family}, 500,000 rows and 21,000 levels", ours, "pyfixest, one-hot fit alone", peer
    overlapping = partial(ak.effects, overlapping_frame(), y="y", encoder=ak.HashEncoder(4096))
    yield "effects, binomial, 9 overlapping features in 33,000 rows", duration(seconds(overlapping))
    chained = partial(ak.effects, chained_frame(), y="y", encoder=ak.HashEncoder(1024))
    yield "effects, a chain of 60,000 levels in 400,000 rows", duration(seconds(chained))
    setup = (
        "import aliaskit as ak, numpy as np; rng = np.random.default_rng(0); n = 100_000\n"
        "X = {'a': rng.integers(2000, size=n), 'c': rng.integers(500, size=n), 'y': rng.normal(size=n)}\n"
        "ak.effects(X, 'a', 'y')"
    )
    peak = peak_gigabytes("ak.effects(X, 'a', 'y', covariates={'c': 'categorical'})", setup)
    yield "Memory for a categorical covariate of 500 levels on 100,000 rows", f"{peak:.2f} GB"
