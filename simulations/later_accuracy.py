"""Is an audit with `time` right about later rows, and is its first remedy?  python -m simulations.later_accuracy

The truth is an exact linear ridge that shares no code with the audit, so every outcome is taken as a number.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import aliaskit as ak
from aliaskit.base.types import Array
from aliaskit.measures.standard_errors import error_of_sum
from simulations.advice import pasted
from simulations.later_designs import DESIGNS, LaterDesign, Split, one_hot
from simulations.scoring import Ridge, Sample

PENALTIES = 10 ** np.arange(5, -1.6, -0.25)


def least_error(split: Split, train: Any, test: Any) -> float:
    """The mean squared error on the later rows at the best penalty. The search stops once weaker ones do worse."""

    def sample(matrix: Any, y: Array) -> Sample:
        return Sample(sparse.csr_array(matrix), np.empty((len(y), 0)), y)

    path = Ridge(sample(train, split.train["y"].to_numpy()))
    later = sample(test, split.test["y"].to_numpy())
    matrix = later.matrix()
    errors: list[float] = []
    for penalty in PENALTIES:
        errors.append(np.mean((later.y - path.fit(penalty).predict(matrix)) ** 2))
        if np.argmin(errors) < len(errors) - 5 and penalty < 10:
            break
    return min(errors)


def encoders(design: LaterDesign, width: int) -> dict[str, Any]:
    return {
        "signed-hash": ak.HashEncoder(width, **design.design),
        "frequency-aware": ak.FrequencyAwareEncoder(width, **design.design),
        "effect-aware": ak.EffectAwareEncoder(width, family="gaussian", **design.design),
    }


def accuracy(design: LaterDesign) -> pd.DataFrame:
    """For each width and encoder: the audit's loss, and that of two exact ridges on the same cut."""
    split = design.later
    model: dict[str, Any] = {"y": "y", "time": design.time, "family": "gaussian"}
    names = list(encoders(design, 1))
    compared = ak.compare(
        design.frame, design.features, n_columns=design.widths, encoders=names, **model, **design.design
    ).table.set_index("n_columns", append=True)
    best = least_error(split, *one_hot(split.train, split.test, design.features, **design.design))
    rows = []
    for width in design.widths:
        for name, encoder in encoders(design, width).items():
            measured = ak.audit(design.frame, design.features, encoder=encoder, **model).summary["gain_lost"]
            train = encoder.fit_transform(split.train[design.features], split.train["y"])
            error = least_error(split, train, encoder.transform(split.test[design.features]))
            exact = (error - best) / (split.constant_error - best)
            rows.append((name, width, measured, exact, 1 - compared["retained"][name, width]))
    return pd.DataFrame(rows, columns=["encoder", "width", "measured", "exact", "compare"])


def following(design: LaterDesign) -> pd.DataFrame:
    """The audit sees only the earliest 80%. Its first remedy is pasted, fitted to those, and scored on the rest."""
    split = design.later
    rows = []
    for width in design.widths:
        hashed = ak.HashEncoder(width, **design.design)
        first = ak.audit(split.train, design.features, encoder=hashed, y="y", time=design.time).first_advice
        before, after = split.squared_errors(hashed), split.squared_errors(pasted(first))
        change = after - before
        is_worse = change.sum() > 2 * error_of_sum(change - change.mean())
        gain = split.constant_error - split.one_hot_error
        losses = ((errors.mean() - split.one_hot_error) / gain for errors in (before, after))
        rows.append((width, first.kind, first.gain_lost, *losses, is_worse))
    return pd.DataFrame(rows, columns=["width", "remedy", "promised", "before", "after", "is_worse"])


def main() -> None:
    named = {("unseen" if design.is_unseen else "seen", design.name): design for design in DESIGNS}
    found = pd.concat({key: accuracy(design) for key, design in named.items()}, names=["set", "design", None])
    misses = 100 * found[["exact", "compare"]].sub(found["measured"], axis=0).abs().assign(
        encoder=found["encoder"]
    ).set_index("encoder", append=True)
    followed = pd.concat({key: following(design) for key, design in named.items()}, names=["set", "design", None])
    totals = {"before": "mean", "after": "mean", "is_worse": "sum", "width": "count"}
    for table in (
        found[(found["measured"] - found["exact"]).abs().fillna(1) > 0.04],
        misses.groupby(["encoder", "set"]).agg(["count", "mean", "max"]),
        misses.groupby("encoder").agg(["count", "mean", "max"]),
        followed,
        followed.groupby("set").agg(totals),
        followed.agg(totals),
    ):
        print(table.round(3).to_string(), end="\n\n")


if __name__ == "__main__":
    main()
