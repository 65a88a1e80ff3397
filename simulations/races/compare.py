"""The speed and memory of `compare` on many rows, and on many features that overlap."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import aliaskit as ak
from simulations.datasets import draw_codes
from simulations.timing import Race, duration, peak_gigabytes, seconds

SIZES = (7500, 4200, 130, 180, 450, 340, 2400, 70, 340)


def long_frame(n_rows: int) -> pd.DataFrame:
    """One skewed feature of mixed lengths, with a level for every 20 rows, and one covariate."""
    rng = np.random.default_rng(0)
    n_levels = n_rows // 20
    codes = draw_codes(rng, n_rows, n_levels, 1.0)
    names = np.array([f"{code:0{10 + code % 15}x}" for code in range(n_levels)], object)
    y = rng.normal(size=n_levels)[codes] + rng.normal(size=n_rows)
    return pd.DataFrame({"item": names[codes], "x": rng.normal(size=n_rows), "y": y})


def overlapping_frame(n_rows: int = 33_000) -> pd.DataFrame:
    """Nine skewed features, each of which follows one hidden role in four rows of five, and an event in 6% of rows."""
    rng = np.random.default_rng(0)
    role = draw_codes(rng, n_rows, 9000, 0.8)
    frame = pd.DataFrame()
    log_odds = np.zeros(n_rows)
    for at, size in enumerate(SIZES):
        by_role = draw_codes(rng, 9000, size, 1.0)[role]
        codes = np.where(rng.random(n_rows) < 0.8, by_role, draw_codes(rng, n_rows, size, 1.0))
        frame[f"f{at}"] = codes
        log_odds += rng.normal(0, 0.6, size)[codes]
    return frame.assign(y=rng.random(n_rows) < 1 / (1 + np.exp(3.8 - log_odds + log_odds.mean())))


def races() -> Iterator[Race]:
    wide = partial(ak.compare, overlapping_frame(), y="y", crosses=2, n_columns=[256, 2048, 16_384, 131_072])
    yield "compare at four widths, 9 features and their 36 pairs in 33,000 rows", duration(seconds(wide))
    for n_rows in (1_000_000, 10_000_000):
        long = partial(ak.compare, long_frame(n_rows), y="y", covariates="x")
        yield f"compare on {n_rows:,} rows", duration(seconds(long))
    setup = "import aliaskit as ak, simulations.races.compare as s; X = s.long_frame(10_000_000)"
    peak = peak_gigabytes("ak.compare(X, y='y', covariates='x')", setup)
    yield "Memory for compare on 10,000,000 rows", f"{peak:.1f} GB"
