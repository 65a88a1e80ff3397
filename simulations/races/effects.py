"""The speed of `effects` beside pyfixest's one-hot fit, and on sparse designs that have no quick peer."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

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


# Rows, and the levels of each feature.
MANY_FEATURES: dict[str, tuple[int, Sequence[int]]] = {
    "3 features of up to 50,000 levels": (300_000, (50_000, 10_000, 3000)),
    "3 features of up to 200,000 levels": (1_000_000, (200_000, 50_000, 10_000)),
    "16 features of up to 5,000 levels": (50_000, np.geomspace(20, 5000, 16).astype(int).tolist()),
    "26 features of up to 5,000 levels": (200_000, np.geomspace(20, 5000, 26).astype(int).tolist()),
}


def many_feature_frame(n_rows: int, sizes: Sequence[int]) -> pd.DataFrame:
    """Features f0, f1, ... of skewed levels, a covariate, and an outcome named after each family."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=n_rows)})
    eta = 0.3 * frame["x"].to_numpy() - 0.5
    for at, n_levels in enumerate(sizes):
        frame[f"f{at}"] = draw_codes(rng, n_rows, n_levels, 1.0)
        eta += rng.normal(0, 0.3, n_levels)[frame[f"f{at}"]]
    return frame.assign(**{name: draw_outcome(rng, name, eta) for name in FAMILIES})


def read(table: str, *arguments: Any, **options: Any) -> object:
    """Tables are computed when they are read, so a race must read one."""
    return getattr(ak.effects(*arguments, **options), table)


def many_feature_races() -> Iterator[Race]:
    import pyfixest

    for name, (n_rows, sizes) in MANY_FEATURES.items():
        frame = many_feature_frame(n_rows, sizes)
        features = [f"f{at}" for at in range(len(sizes))]
        formula = f"~ x | {' + '.join(features)}"
        gaussian = partial(pyfixest.feols, f"gaussian {formula}", frame)
        cases = [("gaussian", "covariates", gaussian), ("gaussian", "verdict", gaussian)]
        # On the other shapes, the peer's logistic fit is too slow to repeat, or does not converge.
        if n_rows < 10**6 and len(sizes) == 3:
            cases.append(("binomial", "verdict", partial(pyfixest.feglm, f"binomial {formula}", frame, family="logit")))
        for family, table, peer in cases:
            ours = partial(read, table, frame, features, family, covariates="x")
            yield f"effects, {family}, {table}, {n_rows:,} rows, {name}", ours, "pyfixest, one-hot fit alone", peer


def races() -> Iterator[Race]:
    import pyfixest

    frame = two_feature_frame()
    peers = {
        "gaussian": lambda: pyfixest.feols("gaussian ~ x | user + item", frame).fixef(),
        "binomial": lambda: pyfixest.feglm("binomial ~ x | user + item", frame, family="logit"),
        "poisson": lambda: pyfixest.fepois("poisson ~ x | user + item", frame),
    }
    for family, peer in peers.items():
        ours = partial(read, "levels", frame, ["user", "item"], family, covariates="x", family=family)
        yield f"effects, {family}, 500,000 rows and 21,000 levels", ours, "pyfixest, one-hot fit alone", peer
    yield from many_feature_races()
    overlapping = partial(read, "verdict", overlapping_frame(), y="y", encoder=ak.HashEncoder(4096))
    yield "effects, binomial, 9 overlapping features in 33,000 rows", duration(seconds(overlapping))
    chained = partial(read, "verdict", chained_frame(), y="y", encoder=ak.HashEncoder(1024))
    yield "effects, a chain of 60,000 levels in 400,000 rows", duration(seconds(chained))
    setup = (
        "import aliaskit as ak, numpy as np; rng = np.random.default_rng(0); n = 100_000\n"
        "X = {'a': rng.integers(2000, size=n), 'c': rng.integers(500, size=n), 'y': rng.normal(size=n)}\n"
        "ak.effects(X, 'a', 'y').verdict"
    )
    peak = peak_gigabytes("ak.effects(X, 'a', 'y', covariates={'c': 'categorical'}).verdict", setup)
    yield "Memory for a categorical covariate of 500 levels on 100,000 rows", f"{peak:.2f} GB"
