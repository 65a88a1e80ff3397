"""Audits of later rows and of whole pipelines, on awkward shapes at two sizes. Each is timed to its first advice."""

from collections.abc import Iterator
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import aliaskit as ak
from simulations.datasets import draw_codes
from simulations.timing import Race, duration

SIZES = (20_000, 200_000)


def rows(n_rows: int, n_features: int = 3, levels_per_row: float = 0.05, list_length: int = 0) -> pd.DataFrame:
    """Skewed features, or one list of them, with a time "t" and an outcome "y"."""
    rng = np.random.default_rng(0)
    n_levels = int(n_rows * levels_per_row)
    codes = draw_codes(rng, n_rows * (list_length or n_features), n_levels, 0.8).reshape(n_rows, -1)
    y = rng.normal(size=n_levels)[codes].sum(axis=1) / codes.shape[1] ** 0.5 + rng.normal(size=n_rows)
    frame = pd.DataFrame({"items": list(codes)}) if list_length else pd.DataFrame(codes).add_prefix("f")
    return frame.assign(t=np.arange(n_rows), y=y)


def _audits(n_rows: int) -> Iterator[tuple[str, pd.DataFrame, dict[str, Any]]]:
    plain = rows(n_rows)
    by_time = {"time": "t"}
    yield "by time", plain, by_time
    yield "by time, with date text", plain.assign(t=pd.to_datetime(plain["t"], unit="s").astype(str)), by_time
    yield "by group", plain.drop(columns="t"), {"features": ["f1", "f2"], "groups": "f0"}
    yield "by time, binary", plain.assign(y=plain["y"] > 1), by_time
    yield "by time, 20 classes", plain.assign(y=pd.qcut(plain["y"], 20, list("abcdefghijklmnopqrst"))), by_time
    yield "by time, 100 features", rows(n_rows, 100), by_time
    yield "by time, lists of 50", rows(n_rows, list_length=50), by_time
    yield "by time, more levels than rows", rows(n_rows, 10, 10), by_time
    yield "by time, a pipeline with Ridge", plain, by_time | {"encoder": make_pipeline(ak.HashEncoder(), Ridge())}


def races() -> Iterator[Race]:
    for _, frame, options in _audits(2000):  # So that compiling is not timed.
        _ = ak.audit(frame, y="y", **options).first_advice
    for n_rows in SIZES:
        for name, frame, options in _audits(n_rows):
            start = perf_counter()
            _ = ak.audit(frame, y="y", **options).first_advice
            yield f"Audit of {n_rows:,} rows {name}", duration(perf_counter() - start)
