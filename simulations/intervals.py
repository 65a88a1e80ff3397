"""How often the 95% interval of `gain_lost` holds the loss, and how wide it is.  python -m simulations.intervals

Each setting fixes the levels' effects and draws new rows many times. The loss that an interval should hold is the ratio
of the mean deviances over all draws. Runs in which one-hot shows no gain give no interval, and are counted apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import aliaskit as ak
from simulations.datasets import draw_codes

N_RUNS = 300


@dataclass(frozen=True)
class Setting:
    """`spread` is the standard deviation of the levels' effects, beside noise of 1."""

    n_rows: int
    n_levels: int
    n_columns: int
    spread: float
    n_copies: int = 1
    is_binary: bool = False
    hold_out: str | None = None

    def draws(self) -> Callable[[int], dict[str, Any]]:
        effect = np.random.default_rng(self.n_levels).normal(0, self.spread, self.n_levels)

        def draw(seed: int) -> dict[str, Any]:
            rng = np.random.default_rng([seed, self.n_rows])
            level = draw_codes(rng, self.n_rows, self.n_levels, 0.5)
            group = rng.integers(self.n_rows // 20, size=self.n_rows)
            noise = rng.logistic(size=self.n_rows) if self.is_binary else rng.normal(size=self.n_rows)
            if self.hold_out == "groups":  # The rows of a group tend to share their level and their noise.
                level = np.where(rng.random(self.n_rows) < 0.5, level[group], level)
                noise = (noise + noise[group]) / 2**0.5
            y = effect[level] + noise
            columns = {"level": level, "y": y > 0 if self.is_binary else y, "time": group, "groups": group}
            rows = pd.concat([pd.DataFrame(columns)] * self.n_copies)[["level", "y", *filter(None, [self.hold_out])]]
            return {"data": rows, "features": "level", "y": "y"} | (
                {self.hold_out: self.hold_out} if self.hold_out else {}
            )

        return draw


SETTINGS = {
    "60 rows, 6 levels": Setting(60, 6, 4, 2.0),
    "60 rows, 12 levels": Setting(60, 12, 8, 3.0),
    "60 rows, 5 levels in 2 columns": Setting(60, 5, 2, 2.0),
    "300 rows, 40 levels": Setting(300, 40, 32, 1.0),
    "4,000 rows, 1,500 levels": Setting(4000, 1500, 1024, 1.0),
    "4,000 rows, 150 levels": Setting(4000, 150, 128, 0.7),
    "2,000 rows, binary": Setting(2000, 100, 64, 1.0, is_binary=True),
    "600 rows, each five times": Setting(600, 60, 32, 1.0, n_copies=5),
    "2,000 binary rows, each five times": Setting(2000, 100, 64, 1.0, n_copies=5, is_binary=True),
    "4,000 rows, by time": Setting(4000, 150, 128, 0.7, hold_out="time"),
    "4,000 rows, 200 groups": Setting(4000, 150, 128, 1.0, hold_out="groups"),
}


def coverage(setting: Setting, n_runs: int = N_RUNS) -> dict[str, float]:
    """The share of runs with an interval, the share of those that hold, and their width over what the spread needs."""
    draw = setting.draws()
    encoder = ak.HashEncoder(setting.n_columns)
    runs = pd.DataFrame([ak.audit(**draw(seed), encoder=encoder, random_state=seed).summary for seed in range(n_runs)])
    found = runs.dropna(subset="gain_lost")
    truth = np.average(found["gain_lost"], weights=found["gain"])
    holds = found["gain_lost_low"].le(truth) & found["gain_lost_high"].ge(truth)
    needed = 2 * 1.96 * found["gain_lost"].std()
    width = (found["gain_lost_high"] - found["gain_lost_low"]).mean()
    return {"with an interval": len(found) / n_runs, "loss": truth, "covers": holds.mean(), "width": width / needed}


def main() -> None:
    print(pd.DataFrame({name: coverage(setting) for name, setting in SETTINGS.items()}).T.round(2).to_string())


if __name__ == "__main__":
    main()
