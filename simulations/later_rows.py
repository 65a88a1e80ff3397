"""How much of one-hot's gain each encoder loses on later rows.  python -m simulations.later_rows

Each design is trained on its earliest 80% and scored on the rest, by an exact ridge.
"""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from sklearn.model_selection import TimeSeriesSplit
from sklearn.preprocessing import TargetEncoder

import aliaskit as ak
from simulations.later_designs import COLUMNS_A_LEVEL, DESIGNS, LaterDesign, Split, predict_by_ridge


def by_counts(design: LaterDesign) -> pd.DataFrame:
    """Widths by encoders: the gain lost by the encoders that read no outcome."""
    rows = []
    for width in design.widths:
        encoders = {
            "hash": ak.HashEncoder(width, **design.design),
            "frequency-aware": ak.FrequencyAwareEncoder(width, **design.design),
            "with time": ak.FrequencyAwareEncoder(width, time=design.time, **design.design),
        }
        rows.append({name: design.later.gain_lost(encoder) for name, encoder in encoders.items()})
    return pd.DataFrame(rows, pd.Index(COLUMNS_A_LEVEL, name="columns a level"))


def by_outcome(design: LaterDesign) -> dict[str, float]:
    """The gain lost by the encoders that read the outcome. TargetEncoder takes no lists."""
    split = design.later
    width = 256 if "crosses" in design.design else 32
    has_lists = any(isinstance(cell, list) for cell in split.train.iloc[0])
    return {
        "effect-aware": split.gain_lost(ak.EffectAwareEncoder(width, **design.design)),
        "TargetEncoder": np.nan if has_lists else _lost_by_target_encoder(split),
        "folds in time order": split.gain_lost(ak.EffectAwareEncoder(width, TimeSeriesSplit(5), **design.design)),
    }


def _lost_by_target_encoder(split: Split) -> float:
    """It gets the same features and crosses, and its columns are standardised for the ridge."""
    crosses: Any = split.design.get("crosses", [])
    keys = [*combinations(split.features, 1), *(combinations(split.features, 2) if crosses == 2 else crosses)]
    rows = pd.concat([split.train, split.test])
    codes = np.column_stack([rows.groupby(list(key), dropna=False).ngroup() for key in keys])
    y = split.train["y"].to_numpy()
    np.random.seed(0)  # noqa: NPY002  Its folds have no other seed that every supported version takes.
    encoder = TargetEncoder(target_type="continuous")
    train = encoder.fit_transform(codes[: len(y)], y)
    test = encoder.transform(codes[len(y) :])
    mean, spread = train.mean(axis=0), train.std(axis=0)
    errors = (split.test["y"] - predict_by_ridge((train - mean) / spread, y, (test - mean) / spread)) ** 2
    return float((errors.mean() - split.one_hot_error) / (split.constant_error - split.one_hot_error))


def _with_ratios(means: pd.DataFrame) -> pd.DataFrame:
    return means.join(means.drop(columns="hash").div(means["hash"], axis=0), rsuffix=" / hash")


def main() -> None:
    named = {("unseen" if design.is_unseen else "seen", design.name): design for design in DESIGNS}
    counted = pd.concat({key: by_counts(design) for key, design in named.items()}, names=["set", "design"])
    table = counted.groupby(["set", "design"], sort=False).mean()
    table = table.join(pd.DataFrame([by_outcome(design) for design in named.values()], table.index))
    table.insert(0, "one-hot's gain", [design.later.gain for design in named.values()])
    with_target_encoder = table.dropna()[["effect-aware", "TargetEncoder", "folds in time order"]]
    for found in (
        table,
        _with_ratios(counted.groupby("set").mean()),
        _with_ratios(counted.groupby("columns a level").mean()),
        _with_ratios(counted.mean().to_frame("all").T),
        with_target_encoder.groupby("set").mean(),
        with_target_encoder.mean(),
    ):
        print(found.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
