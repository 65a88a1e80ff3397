"""Published demonstrations, run through aliaskit, with our figure beside each.  python -m simulations.published

The original generators were not published, so only the pattern can agree, except where the data is fixed.
"""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import HashingVectorizer, TfidfVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.preprocessing import TargetEncoder

import aliaskit as ak
from simulations import datasets

# What is measured, our figure, and the published one (NaN where there is none).
Row: TypeAlias = tuple[str, float, float]


def book() -> Iterator[Row]:
    encoder = ak.HashEncoder(16, "r-featurehashing", signed=True)
    levels = ak.audit(datasets.BOOK_TOWNS, "where_town", encoder=encoder).levels
    yield "towns aliased", levels["aliased"].sum(), 14
    yield "towns identical when signed", levels["identical"].sum(), 7
    columns = ak.audit(["common"] * 990 + ["rare"] * 10).columns
    yield "frequency ratio of 990 zeros and 10 ones", columns["frequency_ratio"].max(), 99


def occupancy() -> Iterator[Row]:
    table = ak.collision_curves(2000, n_columns=[1024, 8192]).table.query("signed").set_index("n_columns")
    for width, used, expected in ((1024, 880, 879), (8192, 1775, 1775)):
        yield f"used of {width}", table.loc[width, "columns_used"], used
        yield f"expected of {width}", table.loc[width, "columns_used_expected"], expected


def ordinal_codes() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    code = rng.integers(6, size=4000)
    y = np.array([0, 3, -2, 1, -3, 2])[code] + rng.normal(0, 0.5, 4000)
    score = ak.compare({"level": code}, y=y, encoders=["ordinal"], model=LinearRegression()).table["test_score"]
    yield "one-hot R²", score["one-hot"], 0.947
    yield "ordinal R²", score["ordinal"], 0.008


def target_leakage(seeds: int = 20) -> Iterator[Row]:
    runs = []
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        x, noise = rng.normal(size=(6000, 3)), rng.integers(1000, size=(6000, 1))
        y = rng.random(6000) < 1 / (1 + np.exp(-x @ [1.2, -0.8, 0.5]))
        np.random.seed(seed)  # noqa: NPY002  TargetEncoder's folds have no other seed in every supported version.
        target, effect = TargetEncoder(), ak.EffectAwareEncoder(sparse_output=False)
        seen, later, y_seen = noise[:2000], noise[2000:], y[:2000]
        encodings = {
            "absent": (np.zeros((2000, 1)), np.zeros((4000, 1))),
            "leaky": (target.fit(seen, y_seen).transform(seen), target.transform(later)),
            "cross-fitted": (target.fit_transform(seen, y_seen), target.transform(later)),
            "effect-aware": (effect.fit_transform(seen, y_seen), effect.transform(later)),
        }
        for name, (first, second) in encodings.items():
            train, test = np.hstack([x[:2000], first]), np.hstack([x[2000:], second])
            model = LogisticRegression(C=np.inf).fit(train, y_seen)
            runs.append((name, model.score(train, y_seen), model.score(test, y[2000:]), model.coef_[0, -1]))
    means = pd.DataFrame(runs, columns=["encoding", "train", "test", "coefficient"]).groupby("encoding").mean()
    published = {
        "absent": (0.746, 0.752),
        "leaky": (0.854, 0.618, 7.8),
        "cross-fitted": (0.747, 0.751, -0.05),
        "effect-aware": (np.nan, np.nan),
    }
    for name, figures in published.items():
        for measure, figure in zip(means.columns, figures, strict=False):
            yield f"{name}: {measure}", float(means[measure][name]), figure


def curves() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.uniform(-3, 3, 4000), "nothing": "a"})
    y = np.sin(2 * frame["x"]) + rng.normal(0, 0.3, 4000)
    forms: dict[str, tuple[Any, float]] = {
        "raw": ("numeric", 0.14),
        "20 bins": (("bins", 20), 0.82),
        "8 knots": (("spline", 8), 0.85),
    }
    for name, (form, figure) in forms.items():
        table = ak.compare(frame, "nothing", y, covariates={"x": form}, encoders=["none"]).table
        yield f"{name} R²", table.loc["none", "test_score"], figure


def tfidf() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    words = datasets.draw_codes(rng, 3000, 150, 1.0).reshape(200, 15)
    documents = [" ".join(row) for row in datasets.named(words, "w{}")]
    ours = ak.audit(documents, encoder=HashingVectorizer(), weighting="tfidf").levels.set_index("level")["weight"]
    tf = pd.crosstab(np.arange(200).repeat(15), datasets.named(words, "w{}").ravel())
    formula = tf * (np.log((1 + len(tf)) / (1 + (tf > 0).sum())) + 1)
    formula = formula.div(np.linalg.norm(formula, axis=1), axis=0)
    peer = TfidfVectorizer(vocabulary=list(tf)).fit_transform(documents).toarray()
    for name, gap in (
        ("formula against scikit-learn", formula.to_numpy() - peer),
        ("audit weights against formula", ours - (formula**2).sum()),
    ):
        yield f"digits equal, {name}", np.floor(-np.log10(max(np.abs(gap).max(), 1e-16))), 12


def cancellation_and_swamping() -> Iterator[Row]:
    """yew and birch share column 6 of 8. The figures beside ours are the arithmetic of the book's two harms."""
    encoder = ak.HashEncoder(8, "sklearn-string")
    cancelled = ak.effects(["yew", "birch"] * 2, y=[2, -2] * 2, encoder=encoder)
    yield "effects 2 and -2: largest effect left", cancelled.levels["encoded"].abs().max(), 0
    swamped = ak.effects(["yew"] * 3 + ["birch"], y=[2, 2, 2, -2], encoder=encoder)
    yield "3 rows to 1: weight of the frequent level", swamped.alias_weights(6)["weight"][0], 0.75
    yield "3 rows to 1: bias of the rare level", swamped.levels["bias"][1], 3


def insteval() -> Iterator[Row]:
    for width, figure in ((4096, -0.12094), (1024, -0.11399)):
        found = ak.effects(
            datasets.load("InstEval").frame, ["s", "d"], "y", encoder=ak.HashEncoder(width), covariates="service"
        )
        yield f"service at {width} columns", found.covariates.loc["service", "encoded"], figure
    yield "service under one-hot", found.covariates.loc["service", "reference"], -0.07566


def main() -> None:
    studies = (book, occupancy, ordinal_codes, target_leakage, curves, tfidf, cancellation_and_swamping, insteval)
    rows = [(study.__name__.replace("_", " "), *row) for study in studies for row in study()]
    table = pd.DataFrame(rows, columns=["demonstration", "figure", "ours", "published"])
    print(table.set_index(["demonstration", "figure"]).round(5).to_string(na_rep="", float_format="{:.5g}".format))


if __name__ == "__main__":
    main()
