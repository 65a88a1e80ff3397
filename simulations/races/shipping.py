"""The speed of FrequencyAwareEncoder with crosses, of encoding one record, and of serving a million levels."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import combinations

import duckdb
import numpy as np
import pandas as pd
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import OneHotEncoder

import aliaskit as ak
from simulations.datasets import draw_codes, named
from simulations.timing import Race, duration, seconds

LEVELS = (100_000, 20_000, 5000, 1000, 300, 50, 24, 7, 3)
PATTERNS = ("{}", "level_{}", "https://example.org/pages/{}")


def nine_features(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    columns = [named(draw_codes(rng, n_rows, size, 1.0), PATTERNS[at % 3]) for at, size in enumerate(LEVELS)]
    return pd.DataFrame({f"f{at}": column for at, column in enumerate(columns)})


def with_joined_pairs(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(**{f"{a}*{b}": frame[a] + "*" + frame[b] for a, b in combinations(frame.columns, 2)})


def races(n_rows: int = 1_000_000) -> Iterator[Race]:
    frame = nine_features(n_rows)
    ours = ak.FrequencyAwareEncoder(4096, crosses=2)
    peer = OneHotEncoder(max_categories=4096 // 45)
    yield (
        f"Frequency-aware fit, {n_rows:,} rows of 9 features and their 36 pairs",
        partial(ours.fit, frame),
        "OneHotEncoder, on joined text",
        partial(peer.fit, with_joined_pairs(frame)),
    )
    yield from _one_row(frame[:20_000], frame[20_000:21_000])
    yield from _serving(n_rows)


def _one_row(train: pd.DataFrame, later: pd.DataFrame) -> Iterator[Race]:
    """The peer is handed its pairs already joined."""
    outcome = np.random.default_rng(0).normal(size=len(train)) + train["f8"].factorize()[0]
    peer = partial(_one_by_one, FeatureHasher(2**18).transform, with_joined_pairs(later).to_dict("records"))
    for kind, width in ((ak.HashEncoder, 2**18), (ak.FrequencyAwareEncoder, 4096), (ak.EffectAwareEncoder, 256)):
        encoder = kind(width, crosses=2).fit(train, outcome)
        for method in ("transform", "indices", "bags"):
            ours = partial(_one_by_one, getattr(encoder, method), later.to_dict("records"))
            name = f"{kind.__name__}.{method}, {len(later):,} single records of 9 features and their 36 pairs"
            yield name, ours, "FeatureHasher", peer


def _one_by_one(encode: Callable[[object], object], records: Sequence[object]) -> None:
    for record in records:
        encode([record])


def _serving(n_levels: int) -> Iterator[Race]:
    """Every level has a column of its own, so the query has to hold them all."""
    users = pd.DataFrame({"user": named(np.random.default_rng(0).permutation(n_levels))})
    encoder = ak.FrequencyAwareEncoder(n_levels + 1).fit(users)
    size = f"{n_levels:,} levels"
    with tempfile.TemporaryDirectory() as folder:
        yield f"Save and load, {size}", duration(seconds(lambda: ak.load(encoder.save(f"{folder}/encoder.json"))))
    yield f"to_sql, {size}", duration(seconds(partial(encoder.to_sql, "users")))

    in_duckdb = duckdb.connect().register("users", users)
    in_sqlite = sqlite3.connect(":memory:")
    users.to_sql("users", in_sqlite, index=False)
    for name, execute in (("DuckDB", in_duckdb.execute), ("SQLite", in_sqlite.execute)):
        query = f"CREATE TABLE encoded AS {encoder.to_sql('users', name.lower())}"

        def run(execute: Callable[[str], object] = execute, query: str = query) -> None:
            execute(query)
            execute("DROP TABLE encoded")

        yield f"That query in {name}, on as many rows", duration(seconds(run))
