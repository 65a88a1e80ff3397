"""Each headline task beside its best peer, in one run.  python -m simulations.benchmark [GROUP ...]

Needs the benchmark extra. Times are the best of several calls, after a warm-up.
"""

import argparse
import pkgutil
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import duckdb
import mmh3
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, TargetEncoder
from typer.testing import CliRunner

import aliaskit as ak
from aliaskit.cli.app import app
from simulations import races
from simulations.datasets import draw_codes, load, named, spelled
from simulations.timing import Race, duration, peak_gigabytes, run_python, seconds

WIDTHS = [2**bits for bits in range(8, 19)]


def _column(n_levels: int) -> tuple[pd.DataFrame, Any]:
    """2,000,000 skewed identifiers of 10 to 24 characters, and an outcome."""
    rng = np.random.default_rng(0)
    codes = draw_codes(rng, 2_000_000, n_levels, 1.0)
    return pd.DataFrame({"city": spelled(rng, codes)}), rng.normal(size=n_levels)[codes] + rng.normal(size=len(codes))


def _flights() -> dict[str, pd.DataFrame]:
    """Three features of real data, in each of pandas' two ways to hold text."""
    frame = load("flights").frame[["tailnum", "route", "dest"]]
    return {"default strings": frame.astype("str"), "objects": frame.astype("category").astype(object)}


def plain_simulation(n_levels: int, repeats: int) -> list[tuple[int, ...]]:
    rng, found = np.random.default_rng(0), []
    for _ in range(repeats):
        keys = rng.integers(48, 112, (n_levels, 20), np.uint8).view("S20")[:, 0].tolist()
        hashes = np.fromiter(map(mmh3.hash, keys), np.int64, n_levels)
        size, is_negative = np.abs(hashes), hashes < 0
        for width in WIDTHS:
            slots = np.bincount((size & (width - 1)) + width * is_negative, minlength=2 * width)
            columns = slots[:width] + slots[width:]
            found.append(tuple(int(np.count_nonzero(test)) for test in (columns > 0, columns == 1, slots == 1)))
    return found


def simulator() -> Iterator[Race]:
    def curves(n_levels: int, repeats: int) -> Any:
        return ak.collision_curves(n_levels, repeats=repeats, n_columns=WIDTHS).table

    for size in ((10_000, 100), (1_000_000, 4)):
        task = "Simulate {:,} levels x {}".format(*size)
        yield task, partial(curves, *size), "mmh3 and bincount", partial(plain_simulation, *size)
    with tempfile.TemporaryDirectory() as folder:
        command = partial(run_python, "-m", "aliaskit.simulate", "--output", f"{folder}/curves.csv")
        yield (
            "Default simulation to CSV, whole process",
            command,
            "import numba, pandas",
            partial(run_python, "-c", "import numba, pandas"),
        )
    ten = pd.DataFrame({"city": list("abcdefghij")})
    yield (
        "Audit 10 levels in 2^31 - 1 columns",
        duration(seconds(lambda: ak.audit(ten, encoder=ak.HashEncoder(2**31 - 1)).summary)),
    )


def hashing() -> Iterator[Race]:
    frame, _ = _column(10_000)
    encoder, hasher = ak.HashEncoder(1024).fit(frame), FeatureHasher(1024, input_type="string")
    ready, row = [[f"city={level}"] for level in frame["city"].tolist()], frame[:1]
    objects = frame.astype("category").astype(object)
    for kind, rows in (
        ("default strings", frame),
        ("objects", objects),
        ("objects, none shared", frame.astype(object)),
    ):
        yield (
            f"Hash 2,000,000 rows, {kind}",
            partial(encoder.transform, rows),
            "FeatureHasher on lists",
            partial(hasher.transform, ready),
        )
    for kind, flights in _flights().items():
        named_rows = [[f"{name}={level}" for name, level in row.items()] for row in flights.to_dict("records")]
        ours = partial(ak.HashEncoder(1024).fit(flights).transform, flights)
        yield f"Hash flights' 3 features, {kind}", ours, "FeatureHasher on lists", partial(hasher.transform, named_rows)
    by_dict = FeatureHasher(1024)
    yield (
        "Hash one row",
        partial(encoder.transform, row),
        "to_dict and FeatureHasher",
        lambda: by_dict.transform(row.to_dict("records")),
    )


def auditing() -> Iterator[Race]:
    from eli5.sklearn import InvertableHashingVectorizer

    frame, _ = _column(10_000)
    encoder = ak.HashEncoder(4096, "sklearn-string")
    yield (
        "Audit 2,000,000 rows, 10,000 levels",
        lambda: ak.audit(frame, encoder=encoder).summary,
        "value_counts",
        frame["city"].value_counts,
    )

    def summary(rows: pd.DataFrame) -> Any:
        return ak.audit(rows, encoder=encoder).summary

    def count_each(rows: pd.DataFrame) -> Any:
        return [rows[name].value_counts() for name in rows]

    for kind, flights in _flights().items():
        task = f"Audit flights' 3 features, {kind}"
        yield task, partial(summary, flights), "value_counts", partial(count_each, flights)

    words = named(draw_codes(np.random.default_rng(0), 2_000_000, 50_000, 1.0), "word{}").reshape(-1, 40)
    documents, vectorizer = [" ".join(row) for row in words], HashingVectorizer(n_features=2**16)
    yield (
        "Audit 50,000 documents",
        lambda: ak.audit(documents, encoder=vectorizer).levels,
        "eli5",
        lambda: InvertableHashingVectorizer(vectorizer).fit(documents).get_feature_names_out(),
    )

    audit = ak.audit(frame, encoder=encoder)
    keys, count = [key.encode() for key in audit.levels["level"]], audit.levels["count"].to_numpy(float)

    def loss(seed: int) -> float:
        column = np.abs(np.array([mmh3.hash(key, seed) for key in keys])) % 4096
        return float(1 - (count**2 / np.bincount(column, count)[column]).sum() / count.sum())

    yield "Search 1,000 seeds, 10,000 levels", audit.best_seed, "mmh3 and NumPy", lambda: min(range(1000), key=loss)
    code = (
        "import aliaskit as ak, numpy as np, pandas as pd\n"
        "ids = 'user_' + pd.Series(np.arange(5_000_000)).astype('str')\n"
        "a = ak.audit(ids.to_frame('id'), encoder=ak.HashEncoder(2**20)); a.summary"
    )
    yield "Audit 5,000,000 distinct levels", f"{peak_gigabytes(code):.2f} GB"
    yield (
        "The same, with every table and finding",
        f"{peak_gigabytes(code + ', a.levels, a.columns, a.findings'):.2f} GB",
    )


def allocating() -> Iterator[Race]:
    for n_levels in (10_000, 1_000_000):
        frame, y = _column(n_levels)
        size = f"2,000,000 rows, {n_levels:,} levels"
        ours, peer = ak.FrequencyAwareEncoder(1024), OneHotEncoder(max_categories=1024)
        yield (
            f"Frequency-aware, {size}",
            partial(ours.fit_transform, frame),
            "OneHotEncoder",
            partial(peer.fit_transform, frame),
        )
        effect, target = ak.EffectAwareEncoder(), TargetEncoder()
        yield (
            f"Effect-aware, {size}",
            partial(effect.fit_transform, frame, y),
            "TargetEncoder",
            partial(target.fit_transform, frame, y),
        )


def coefficients() -> Iterator[Race]:
    import pyfixest
    from statsmodels.api import OLS

    ratings = load("InstEval").frame

    def effects(width: int) -> Any:
        return ak.effects(ratings, ["s", "d"], "y", encoder=ak.HashEncoder(width), covariates="service").summary

    hashed = ak.HashEncoder(1024, sparse_output=False).fit_transform(ratings[["s", "d"]])
    dense = np.column_stack([np.ones(len(ratings)), ratings["service"], hashed])
    yield (
        "effects on InstEval, 1,024 columns",
        partial(effects, 1024),
        "statsmodels, hashed fit alone",
        lambda: OLS(ratings["y"], dense).fit().bse,
    )
    for width in (1024, 4096):
        task = f"effects on InstEval, {width:,} columns"
        yield (
            task,
            partial(effects, width),
            "pyfixest, one-hot fit alone",
            lambda: pyfixest.feols("y ~ service | s + d", ratings).fixef(),
        )
    code = (
        "import aliaskit as ak, numpy as np; rng = np.random.default_rng(0); n = 2_000_000\n"
        "data = {'a': rng.integers(100_000, size=n), 'b': rng.integers(100_000, size=n), 'x': rng.normal(size=n)}\n"
        "ak.effects(data, ['a', 'b'], rng.normal(size=n), encoder=ak.HashEncoder(2**18), covariates='x').levels"
    )
    yield "effects, 2,000,000 rows, 200,000 levels", f"{peak_gigabytes(code):.2f} GB"


def pipelines(ratings: pd.DataFrame) -> list[float]:
    """compare's line-up with scikit-learn alone, on both cores, and a grid of penalties half as fine."""
    records = FunctionTransformer(lambda rows: rows.astype(str).to_dict("records"))
    encoders = [
        "drop",
        OneHotEncoder(handle_unknown="ignore"),
        OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
        OneHotEncoder(max_categories=512, handle_unknown="infrequent_if_exist"),
        TargetEncoder(target_type="continuous"),
        *(make_pipeline(records, FeatureHasher(1024, alternate_sign=signed)) for signed in (False, True)),
        ak.FrequencyAwareEncoder(1024),
        ak.EffectAwareEncoder(1024),
    ]
    scores = []
    for encoder in encoders:
        columns = ColumnTransformer([("levels", encoder, ["s", "d"]), ("covariate", "passthrough", ["service"])])
        search = GridSearchCV(make_pipeline(columns, Ridge()), {"ridge__alpha": np.logspace(-1, 4, 6)}, cv=3)
        found = cross_validate(search, ratings, ratings["y"], cv=KFold(5, shuffle=True, random_state=0), n_jobs=-1)
        scores.append(found["test_score"].mean())
    return scores


def comparing() -> Iterator[Race]:
    ratings = load("InstEval").frame
    ours = partial(ak.compare, ratings, ["s", "d"], "y", covariates="service")
    yield "compare on InstEval", ours, "Pipeline and GridSearchCV", partial(pipelines, ratings)


def files() -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/clicks.parquet"
        duckdb.sql(f"COPY (SELECT 'site_' || hash(range) % 1000000 AS site FROM range(100000000)) TO '{path}'")
        line = ["audit", path, "--features", "site", "--n-columns", str(2**20)]
        yield (
            "Audit command, Parquet, 100,000,000 rows",
            lambda: CliRunner().invoke(app, line, catch_exceptions=False),
            "DuckDB's bare group-by",
            lambda: duckdb.execute(f"SELECT site, count(*) FROM '{path}' GROUP BY site").to_arrow_table(),
        )
        code = f"from aliaskit.cli.app import app; app({line!r}, standalone_mode=False)"
        yield "The same, 1,000,000 levels", f"{peak_gigabytes(code):.2f} GB"


def main() -> None:
    groups = {
        group.__name__: group for group in (simulator, hashing, auditing, allocating, coefficients, comparing, files)
    }
    for module in pkgutil.iter_modules(races.__path__):
        groups[module.name] = import_module(f"{races.__name__}.{module.name}").races
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(groups)}; all by default")
    warnings.simplefilter("ignore")
    print("| Task | aliaskit | Peer | Its time | Speed-up |\n|---|--:|---|--:|--:|")
    for name in parser.parse_args().groups or groups:
        for race in groups[name]():
            if len(race) == 2:
                print(f"| {race[0]} | {race[1]} | | | |", flush=True)
                continue
            ours, theirs = seconds(race[1], 2), seconds(race[3], 2)
            print(
                f"| {race[0]} | {duration(ours)} | {race[2]} | {duration(theirs)} | {theirs / ours:.3g}x |", flush=True
            )


if __name__ == "__main__":
    main()
