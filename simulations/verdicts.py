"""How often the verdict of `compare` finds a gain or a loss that is not there, and one that is.

Run `python -m simulations.verdicts`.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

import aliaskit as ak
from aliaskit.analysis.compare.scoring import gains_beyond_noise
from aliaskit.base.types import Array
from simulations.datasets import draw_codes

N_RUNS = 100
N_ROWS = 3600
N_LEVELS = 120
N_COLUMNS = 16

Outcome = Callable[[np.random.Generator, Array], Array]
OUTCOMES: dict[str, Outcome] = {
    "Normal": lambda rng, effect: effect / 2 + rng.normal(size=N_ROWS),
    "Lognormal": lambda rng, effect: rng.lognormal(effect / 2),
    "3% events": lambda rng, effect: rng.random(N_ROWS) < 0.03 * np.exp(effect - effect.var() / 2),
}


def verdict(outcome: Outcome, has_effects: bool, seed: int) -> str:
    """One of "no gain", "loss", "small" and "unclear"."""
    rng = np.random.default_rng(seed)
    level = draw_codes(rng, N_ROWS, N_LEVELS, 1.0)
    y = outcome(rng, has_effects * rng.normal(size=N_LEVELS)[level])
    found = ak.compare({"level": level}, y=y, n_columns=N_COLUMNS)
    table = found.table
    if not any(map(gains_beyond_noise, table["gain"], table["gain_se"], [N_ROWS] * len(table))):
        return "no gain"
    margin = 1.96 * table.loc["signed-hash", "retained_se"]
    loss = 1 - table.loc["signed-hash", "retained"]
    return "small" if loss + margin <= 0.05 else "loss" if loss > margin else "unclear"


def main() -> None:
    print("| Outcome | No effects: finds a gain | Effects: finds the loss | Effects: says that the loss is small |")
    print("|---|--:|--:|--:|")
    for name, outcome in OUTCOMES.items():
        null = pd.Series([verdict(outcome, False, seed) for seed in range(N_RUNS)])
        real = pd.Series([verdict(outcome, True, seed) for seed in range(N_RUNS)])
        shares = (null != "no gain").mean(), (real == "loss").mean(), (real == "small").mean()
        print(f"| {name} | {' | '.join(f'{share:.0%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    main()
