"""Whether a score cross-validated on `fit_transform` holds on new rows.  python -m simulations.leakage"""

import argparse
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import TargetEncoder

import aliaskit as ak
from aliaskit.base.types import Array
from aliaskit.encoders.effect.grouping import nearest, optimal_centres
from simulations.scoring import Ridge, Sample, predict_by_trees

# Levels, and rows a level.
SIZES = ((10, 20), (10, 50), (10, 200), (40, 10), (40, 50), (200, 10), (1000, 10), (10_000, 3))
SIZES_FOR_TREES = ((10, 200), (40, 50), (1000, 10))
SPREADS = (0, 0.15, 0.3, 0.5, 1)  # The SD of the effects. That of the noise is 1.
WIDTHS = (4, 16, 64)
_FOLDS = 5

Model = Callable[[Sample, Sample], Array]


def linear(train: Sample, test: Sample) -> Array:
    """A ridge at scikit-learn's default penalty, too weak to hide any overfitting."""
    return Ridge(train).fit(1.0).predict(test.matrix())


class Trial:
    """One feature with normal effects. Scores on new rows are exact, since the effects are known."""

    def __init__(self, n_levels: int, rows_a_level: int, spread: float, seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.effect = rng.normal(0, spread, n_levels)
        self.levels = np.arange(n_levels)[:, None]
        self.x = rng.permutation(np.repeat(self.levels, rows_a_level, axis=0))
        self.y = self.effect[self.x[:, 0]] + rng.normal(size=len(self.x))

    def encode(self, encoder: Any) -> tuple[Any, Any]:
        """The training rows, and one new row of each level."""
        return encoder.fit_transform(self.x, self.y), encoder.transform(self.levels)

    def target_encoded(self, width: int | None = None) -> tuple[Array, Array]:
        """Under 16 columns, TargetEncoder's values are cut optimally into as many groups."""
        trained, later = self.encode(TargetEncoder(target_type="continuous"))
        if width is None or width >= 16:
            return trained / trained.std(), later / trained.std()
        [centres] = optimal_centres([later], [None], width, 0.0)
        return np.eye(width)[nearest(centres, trained)], np.eye(width)[nearest(centres, later)]

    def on_new_rows(self, model: Model, trained: Any, later: Any) -> float:
        predicted = model(_sample(trained, self.y), _sample(later, self.effect))
        return float(1 - (1 + np.mean((predicted - self.effect) ** 2)) / (1 + self.effect.var()))

    def cross_validated(self, model: Model, trained: Any) -> float:
        sample = _sample(trained, self.y)
        fold = np.arange(len(self.y)) % _FOLDS
        predicted = np.empty(len(self.y))
        for at in range(_FOLDS):
            predicted[fold == at] = model(sample.take(fold != at), sample.take(fold == at))
        # The true effects' error on these rows has mean 1. Taking it out removes most of the luck of the sample.
        excess = np.mean((self.y - predicted) ** 2) - np.mean((self.y - self.effect[self.x[:, 0]]) ** 2)
        return float(1 - (1 + excess) / (1 + self.effect.var()))

    def optimism(self, model: Model, trained: Any, later: Any) -> float:
        return self.cross_validated(model, trained) - self.on_new_rows(model, trained, later)


def _sample(encoded: Any, y: Array) -> Sample:
    return Sample(encoded, np.empty((len(y), 0)), y)


def with_a_linear_model(trial: Trial, width: int) -> dict[str, float]:
    trained, later = trial.encode(ak.EffectAwareEncoder(width))
    score = trial.on_new_rows(linear, trained, later)
    return {
        "optimism": trial.cross_validated(linear, trained) - score,
        "over TargetEncoder": score - trial.on_new_rows(linear, *trial.target_encoded(width)),
    }


def with_trees(trial: Trial) -> dict[str, float]:
    """The optimism of LightGBM: alone, and when it is given the level too, which helps it to read the fold."""
    grouped = [matrix.indices[:, None] for matrix in trial.encode(ak.EffectAwareEncoder(32))]
    found = {}
    for name, (trained, later) in {"effect-aware": grouped, "TargetEncoder": trial.target_encoded()}.items():
        found[name] = trial.optimism(predict_by_trees, trained, later)
        beside = np.hstack([trial.x, trained]), np.hstack([trial.levels, later])
        found[f"{name} and the level"] = trial.optimism(partial(predict_by_trees, categories=1), *beside)
    return found


def with_trees_on_a_cross(shape: tuple[int, int], seed: int) -> dict[str, float]:
    """The optimism of LightGBM on two features and their cross, whose level it can work out from the two."""
    n_cells = shape[0] * shape[1]
    trial = Trial(n_cells, 2000 // n_cells, 0.3, seed)
    rng = np.random.default_rng([seed, 1])
    parents = np.column_stack(np.unravel_index(np.arange(n_cells), shape))
    main_effects = sum(rng.normal(0, 0.35, size)[parents[:, at]] for at, size in enumerate(shape))
    cell = trial.x[:, 0]
    trial.effect += main_effects
    trial.y += np.take(main_effects, cell)
    encoders = {
        "effect-aware": (ak.EffectAwareEncoder(64, crosses=2, sparse_output=False), parents),
        "TargetEncoder": (TargetEncoder(target_type="continuous"), np.hstack([parents, trial.levels])),
    }
    return {
        name: trial.optimism(predict_by_trees, encoder.fit_transform(table[cell], trial.y), encoder.transform(table))
        for name, (encoder, table) in encoders.items()
    }


def averaged(measure: Callable[[Trial], dict[str, float]], size: tuple[int, int], spread: float, rows: int) -> Any:
    """The mean over as many trials as hold `rows` rows in all."""
    seeds = range(max(rows // (size[0] * size[1]), 2))
    return pd.DataFrame([measure(Trial(*size, spread, seed)) for seed in seeds]).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000, help="rows over all the trials of one case")
    rows = parser.parse_args().rows
    np.random.seed(0)  # noqa: NPY002  TargetEncoder's folds have no other seed that every supported version takes.
    cases = {
        (*size, spread, width): averaged(partial(with_a_linear_model, width=width), size, spread, rows)
        for size, spread, width in product(SIZES, SPREADS, WIDTHS)
    }
    by_size = pd.DataFrame(cases).T.groupby(level=[0, 1])
    print("Linear model: the worst case of each size")
    print(by_size.agg({"optimism": "max", "over TargetEncoder": "min"}).round(4).to_string(), flush=True)
    trees = {
        (*size, spread): averaged(with_trees, size, spread, rows // 8) for size in SIZES_FOR_TREES for spread in SPREADS
    }
    print("\nLightGBM: optimism\n", pd.DataFrame(trees).T.round(4).to_string(), sep="")
    for shape in ((6, 8), (10, 20)):
        found = pd.DataFrame([with_trees_on_a_cross(shape, seed) for seed in range(rows // 4000)])
        print(f"A cross of {shape[0]} by {shape[1]} levels:", found.mean().round(4).to_dict())


if __name__ == "__main__":
    main()
