"""Is the audit's figure for a user's model the one they would get by hand?  python -m simulations.user_models [MODEL]

Each design's earliest four fifths train the model, and the rest score it. By hand, the model is trained with its own
tool and with no code from aliaskit: without the features, with one-hot, as it is, and with the audit's first remedy.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import psutil
from lightgbm import LGBMClassifier
from sklearn.base import clone
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import aliaskit as ak
from simulations.later_designs import BY_NAME, LaterDesign
from simulations.user_models_vw import in_vowpal_wabbit

Done = TypeVar("Done")

# Those with a yes-or-no outcome. Each is hashed into about a quarter of a column for each level.
DESIGNS = ("movielens", "hotels, pairs", "use of force", "pets", "tweets, words", "bird strikes")


@dataclass(frozen=True)
class Trainer:
    """One tool's part in the study, for one design.

    `audit` runs the audit with the model, and `audit_without_model` runs it with the ridge alone. `by_hand` is given
    the first remedy's code, and returns the held-out losses with no features, with one-hot and as it is. It trains the
    model with the remedy too, so that its time is that of all four fits.
    """

    audit: Callable[[], ak.Audit]
    audit_without_model: Callable[[], ak.Audit]
    by_hand: Callable[[str], tuple[float, float, float]]


def tokens(rows: pd.DataFrame, has_pairs: bool) -> list[list[str]]:
    """Such as "country=PRT", as a user would make them for FeatureHasher."""
    found = []
    for row in rows.to_dict("records"):
        cells = {name: cell if isinstance(cell, list) else [cell] for name, cell in row.items()}
        singles = [f"{name}={value}" for name, values in cells.items() for value in values]
        found.append(singles + ["&".join(pair) for pair in combinations(singles, 2) if has_pairs])
    return found


def in_scikit_learn(model: Any, design: LaterDesign, width: int) -> Trainer:
    to_tokens = FunctionTransformer(partial(tokens, has_pairs="crosses" in design.design))
    pipeline = make_pipeline(to_tokens, FeatureHasher(width, input_type="string"), model)
    train, test = design.later.train, design.later.test

    def loss(whole: Any) -> float:
        fitted = clone(whole).fit(train[design.features], train["y"])
        return float(log_loss(test["y"], fitted.predict_proba(test[design.features])))

    def by_hand(remedy: str) -> tuple[float, float, float]:
        names = {"pipeline": clone(pipeline)}
        exec(remedy, names)
        loss(names["encoder"])
        one_hot = make_pipeline(to_tokens, CountVectorizer(analyzer=list, dtype=np.float64), model)
        return loss(DummyClassifier()), loss(one_hot), loss(pipeline)

    audit = partial(ak.audit, design.frame, design.features, y="y", time=design.time)
    return Trainer(partial(audit, encoder=pipeline), partial(audit, encoder=pipeline[:-1]), by_hand)


def in_spark(design: LaterDesign, width: int) -> Any:
    from simulations import user_models_spark  # Only this part needs the spark extra.

    return user_models_spark.in_spark(design, width)


_TUNED_LOGISTIC = GridSearchCV(
    LogisticRegression(max_iter=1000),
    {"C": [0.03, 0.1, 0.3, 1, 3]},
    scoring="neg_log_loss",
    cv=KFold(3, shuffle=True, random_state=0),
)

TRAINERS: dict[str, Callable[[LaterDesign, int], Trainer]] = {
    "logistic": partial(in_scikit_learn, _TUNED_LOGISTIC),
    "lightgbm": partial(in_scikit_learn, LGBMClassifier(n_jobs=1, verbose=-1, random_state=0)),
    "vw": in_vowpal_wabbit,
    "spark": in_spark,
}


def timed(work: Callable[[], Done]) -> tuple[Done, float]:
    """With the CPU seconds of this process and of its children, such as Spark's JVM."""

    def clock() -> float:
        process = psutil.Process()
        return float(sum(sum(each.cpu_times()[:4]) for each in (process, *process.children(recursive=True))))

    start = clock()
    return work(), clock() - start


def _with_advice(audit: Callable[[], ak.Audit]) -> ak.Audit:
    found = audit()
    _ = found.advice
    return found


def study(model: str, design: LaterDesign) -> dict[str, Any]:
    """Losses are in percent of one-hot's gain. `cost` is the audit's time over that of the four fits and the ridge."""
    width = design.widths[1]
    trainer = TRAINERS[model](design, width)
    ridge, ridge_time = timed(partial(_with_advice, trainer.audit_without_model))
    audit, audit_time = timed(partial(_with_advice, trainer.audit))
    (none, one_hot, hashed), hand_time = timed(partial(trainer.by_hand, audit.advice[0].code))
    return {
        "model": model,
        "design": design.name,
        "n_columns": width,
        "by_hand": 100 * (hashed - one_hot) / (none - one_hot),
        "audit": 100 * audit.summary["gain_lost"],
        "low": 100 * audit.summary["gain_lost_low"],
        "high": 100 * audit.summary["gain_lost_high"],
        "ridge": 100 * ridge.summary["gain_lost"],
        "cost": audit_time / (hand_time + ridge_time),
        "first_remedy": audit.advice[0].kind,
        "ridge_remedy": ridge.advice[0].kind,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(TRAINERS), help=", ".join(TRAINERS))
    parser.add_argument("--designs", nargs="*", default=DESIGNS)
    arguments = parser.parse_args()
    _with_advice(partial(ak.audit, {"a": [0, 1, 2] * 99}, y=[0, 1, 1] * 99))  # Loading kernels is no part of any cost.
    rows = []
    for model, name in product(arguments.models, arguments.designs):
        rows.append(study(model, BY_NAME[name]))
        print(rows[-1], file=sys.stderr)
    table = pd.DataFrame(rows)
    print(table.round(2).to_string(index=False))
    misses = table[["audit", "ridge"]].sub(table["by_hand"], axis=0).abs()
    print("\nPoints from the figure by hand:", misses.groupby(table["model"]).agg(["mean", "max"]).round(1), sep="\n")


if __name__ == "__main__":
    main()
