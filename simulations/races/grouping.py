"""The speed of EffectAwareEncoder with crosses."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.preprocessing import TargetEncoder

import aliaskit as ak
from simulations.races.shipping import nine_features, with_joined_pairs
from simulations.timing import Race


def races(n_rows: int = 1_000_000) -> Iterator[Race]:
    """Every feature and every pair has signal, which is the slowest case."""
    frame = nine_features(n_rows)
    joined = with_joined_pairs(frame)
    rng = np.random.default_rng(1)
    y = rng.normal(size=n_rows)
    for name in joined:
        codes, levels = pd.factorize(joined[name])
        y += rng.normal(0, 0.3 if name in frame else 0.1, len(levels))[codes]
    yield (
        f"Effect-aware, {n_rows:,} rows of 9 features and their 36 pairs",
        partial(ak.EffectAwareEncoder(256, crosses=2).fit_transform, frame, y),
        "TargetEncoder, on joined text",
        partial(TargetEncoder().fit_transform, joined, y),
    )
