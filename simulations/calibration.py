"""Do the tests and errors of `effects` hold their nominal rates?  python -m simulations.calibration"""

import argparse
import itertools
from dataclasses import astuple, dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

import aliaskit as ak
from aliaskit.base.types import Array
from aliaskit.fitting.glm import FAMILIES
from simulations.datasets import draw_codes

N_LEVELS, N_COLUMNS = 240, 64
_SLOPE = {"gaussian": 1.0, "binomial": 1.0, "poisson": 0.3}


@dataclass(frozen=True)
class Scenario:
    family: str
    signed: bool
    n_features: int
    zipf: float
    rows_per_level: int
    effect_size: float = 0.5

    def draw(self, rng: np.random.Generator, harmful: bool) -> tuple[ak.Effects, pd.DataFrame]:
        """One data set, fitted. Unless `harmful`, each level's effect is its sign times its column's.

        The covariate is partly a trait of the first feature's levels, so that it can be confounded.
        """
        n_levels = N_LEVELS // self.n_features
        n_rows = n_levels * self.rows_per_level
        frame = pd.DataFrame({f"f{at}": self._codes(rng, n_levels) for at in range(self.n_features)})
        encoder = ak.HashEncoder(N_COLUMNS, signed=self.signed, seed=int(rng.integers(2**31)))
        levels = ak.audit(frame, encoder=encoder).levels
        shared = levels["sign"] * rng.normal(0, self.effect_size, N_COLUMNS)[levels["column"]]
        levels["truth"] = rng.normal(0, self.effect_size, len(levels)) if harmful else shared
        parts = [
            frame[name].astype(str).map(rows.set_index("level")["truth"]).to_numpy()
            for name, rows in levels.groupby("feature")
        ]
        x = rng.normal(size=n_rows) + parts[0] / self.effect_size / 2
        family = FAMILIES[self.family]
        y = family.draw(rng, family.mean(_SLOPE[self.family] * x + np.sum(parts, axis=0)), 1.0)
        found = ak.effects(frame.assign(x=x), list(frame), y, encoder=encoder, covariates=["x"], family=self.family)
        return found, levels

    def _codes(self, rng: np.random.Generator, n_levels: int) -> Array:
        if self.zipf:
            return draw_codes(rng, n_levels * self.rows_per_level, n_levels, self.zipf)
        return rng.permutation(np.repeat(np.arange(n_levels), self.rows_per_level))


def null_rates(scenario: Scenario, repeats: int, seed: int = 0) -> dict[str, float]:
    """Rates of rejection at 5% when aliasing does no harm. A rate is NaN where its figure is always withheld."""
    rng, whole, columns, alarms, z = np.random.default_rng(seed), [], [], [], []
    for _ in range(repeats):
        try:
            found, _levels = scenario.draw(rng, harmful=False)
        except ak.InputError:
            continue
        whole.append(found.summary["p_value"])
        columns.extend(found.columns["p_value"])
        alarms.append(found.columns["harmful"].any() or found.levels["sign_flipped"].any())
        shift = found.covariates.loc["x"]
        z.append((shift["shift"] / shift["shift_se"] if shift["shift_se"] > 0 else np.nan, shift["p_value"]))

    def rate(p_values: Any) -> float:
        return float(pd.Series(p_values, dtype=float).dropna().lt(0.05).mean())

    return {
        "whole_test": rate(whole),
        "column_tests": rate(columns),
        "any_discovery": float(np.mean(alarms)),
        "shift_test": rate([p_value for _, p_value in z]),
        "mean_shift_z": float(pd.Series([value for value, _ in z], dtype=float).mean()),
        "refused": 1 - len(whole) / repeats,
    }


def bias_against_weights(scenario: Scenario, repeats: int, seed: int = 0) -> dict[str, float]:
    """With known level effects: the covariate's measured bias, and what its alias weights predict.

    The weights are exact for gaussian outcomes. For the others they hold to first order in the effects' size.
    """
    rng, measured, predicted = np.random.default_rng(seed), [], []
    for _ in range(repeats):
        found, levels = scenario.draw(rng, harmful=True)
        measured.append(found.covariates.loc["x", "encoded"] - _SLOPE[scenario.family])
        predicted.append(found.alias_weights("x")["weight"] @ levels["truth"])
    error = float(np.std(np.subtract(measured, predicted), ddof=1) / np.sqrt(repeats))
    return {
        "measured": float(np.mean(measured)),
        "predicted": float(np.mean(predicted)),
        "difference_se": error,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100)
    repeats, names = parser.parse_args().repeats, [field.name for field in fields(Scenario)]
    grid = [Scenario(*cell) for cell in itertools.product(FAMILIES, (False, True), (1, 3), (0.0, 1.0), (1, 3, 10, 30))]
    rates = pd.DataFrame([null_rates(scenario, repeats, seed) for seed, scenario in enumerate(grid)])
    rates.index = pd.MultiIndex.from_tuples(map(astuple, grid), names=names)
    print("No harmful aliasing: rejections at 5%\n", rates.round(3).to_string(), sep="\n")
    print(
        "\nAveraged\n",
        rates.groupby(["family", "rows_per_level"], sort=False).mean().round(3).to_string(),
        sep="\n",
    )
    grid = [Scenario(*cell) for cell in itertools.product(FAMILIES, (False, True), (1, 3), (0.0,), (30,), (0.05, 0.5))]
    bias = pd.DataFrame([bias_against_weights(scenario, max(repeats // 2, 2)) for scenario in grid])
    bias.index = pd.MultiIndex.from_tuples(map(astuple, grid), names=names)
    print("\nKnown effects: bias of the covariate\n", bias.round(4).to_string(), sep="\n")


if __name__ == "__main__":
    main()
