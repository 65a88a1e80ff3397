"""Every feature through every interface, small and large.  python -m simulations.interfaces [GROUP ...]

Each cell is our time and, in brackets, the speed-up over the peer. Growth is the last size's time over the one before.
Inputs vary one thing at a time from skewed short strings in pandas, with a level for every 20 rows.
"""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeAlias

import duckdb
import numpy as np
import pandas as pd
import polars as pl
from category_encoders import HashingEncoder
from sklearn.base import clone
from sklearn.feature_extraction import FeatureHasher
from sklearn.preprocessing import OneHotEncoder, TargetEncoder

import aliaskit as ak
from aliaskit.hashing.schemes import SCHEMES
from simulations.datasets import draw_codes, named
from simulations.timing import duration, peak_gigabytes, run_python, seconds

SIZES = (1, 1000, 1_000_000, 10_000_000)
Call: TypeAlias = Callable[[], Any]
Case: TypeAlias = tuple[str, Call, Call | None]
# A peer is left out where it would take minutes.
_MOST_PEER_CELLS = 30_000_000
_HASH_BY_HAND = """
from sklearn.feature_extraction import FeatureHasher
column = FeatureHasher(1024, input_type="string").transform([f"f0={level}"] for level in found["f0"].tolist()).indices
print(1 - (found["n"] ** 2 / found["n"].groupby(column).transform("sum")).sum() / found["n"].sum())
"""


def _frame(
    n_rows: int, zipf: float = 0.9, pattern: str | None = "sku{}", n_features: int = 1, dtype: Any = None
) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    n_levels = max(n_rows // 20 // n_features, 5)

    def column() -> pd.Series:
        codes = draw_codes(rng, n_rows, n_levels, zipf)
        return pd.Series(codes * 7919 if pattern is None else named(codes, pattern), dtype=dtype)

    return pd.DataFrame({f"f{at}": column() for at in range(n_features)})


INPUTS: dict[str, Callable[[int], Any]] = {
    "strings": _frame,
    "object": partial(_frame, dtype=object),
    "categorical": partial(_frame, dtype="category"),
    "integer": partial(_frame, pattern=None),
    "polars": lambda n_rows: pl.from_pandas(_frame(n_rows)),
    "NumPy": lambda n_rows: _frame(n_rows).to_numpy().astype(str),
    "flat": partial(_frame, zipf=0.0),
    "long": partial(_frame, pattern="https://example.org/catalogue/2026/kitchen/appliances/small/item?ref=home&id={}"),
    "non-ASCII": partial(_frame, pattern="東京都é{}"),
    "30 features": partial(_frame, n_features=30),
}


def _outcome(data: Any) -> Any:
    first = np.asarray(data[:, 0] if isinstance(data, np.ndarray) else data["f0"])
    codes, rng = pd.factorize(first)[0], np.random.default_rng(2)
    return rng.normal(size=codes.max() + 1)[codes] + rng.normal(size=len(codes))


def _records(data: Any) -> Any:
    if isinstance(data, np.ndarray):
        return [{"x0": level} for level in data[:, 0].tolist()]
    if isinstance(data, pl.DataFrame):
        return data.to_dicts()
    return (data.astype(str) if data["f0"].dtype.kind == "i" else data).to_dict("records")


def _audit_by_hand(data: Any) -> Any:
    """The pooled signal_lost alone, from counts, FeatureHasher and a group-by."""
    frame = pd.DataFrame(data) if isinstance(data, np.ndarray) else data
    counts = []
    for name in frame.columns:
        found = frame[name].value_counts()
        pairs = found.iter_rows() if isinstance(found, pl.DataFrame) else found.items()
        counts += [(f"{name}={level}", count) for level, count in pairs]
    table = pd.DataFrame(counts, columns=["key", "n"])
    table["column"] = (
        FeatureHasher(2**18, input_type="string").transform([key] for key in table["key"].tolist()).indices
    )
    return 1 - (table["n"] ** 2 / table.groupby("column")["n"].transform("sum")).sum() / table["n"].sum()


def _encoder_cases(name: str, data: Any, training: Any) -> Iterator[Case]:
    hashed, hasher = ak.HashEncoder(2**18).fit(data), FeatureHasher(2**18)
    yield f"HashEncoder.transform, {name}", partial(hashed.transform, data), lambda: hasher.transform(_records(data))
    yield f"audit, {name}", lambda: ak.audit(data, encoder=hashed).summary, partial(_audit_by_hand, data)
    pooled = OneHotEncoder(max_categories=1024 // data.shape[1], handle_unknown="infrequent_if_exist")
    y = _outcome(training)
    for ours, peer in ((ak.FrequencyAwareEncoder(), pooled), (ak.EffectAwareEncoder(64), TargetEncoder())):
        kind = type(ours).__name__
        # Fitting comes first, so the encoders are ready by the time that transform is timed.
        yield (
            f"{kind}.fit_transform, {name}",
            partial(ours.fit_transform, training, y),
            partial(peer.fit_transform, training, y),
        )
        yield f"{kind}.transform, {name}", partial(ours.transform, data), partial(peer.transform, data)
        if name == "strings":
            yield f"{kind}.fit, {name}", partial(clone(ours).fit, training, y), partial(clone(peer).fit, training, y)


def encoders(n_rows: int) -> Iterator[Case]:
    """One row is transformed by encoders that were fitted on 1,000."""
    for name, make in INPUTS.items():
        training = make(max(n_rows, 1000))
        has_peer = n_rows * training.shape[1] <= _MOST_PEER_CELLS
        for task, ours, peer in _encoder_cases(name, training[:n_rows], training):
            if n_rows == 1 and ".fit" in task:
                ours(), peer and peer()
            else:
                yield task, ours, peer if has_peer else None


def schemes(n_rows: int) -> Iterator[Case]:
    data = _frame(n_rows)
    for scheme in SCHEMES:
        peer: Call | None = None
        if scheme == "category-encoders" and n_rows <= 1_000_000:
            peer = partial(HashingEncoder(n_components=64, max_process=1).fit(data[:10]).transform, data)
        yield f"HashEncoder.transform, {scheme}", partial(ak.HashEncoder(64, scheme).fit(data).transform, data), peer
    yield "HashEncoder.fit", partial(ak.HashEncoder().fit, data), None


def analyses(n_rows: int) -> Iterator[Case]:
    data, encoder = _frame(n_rows), ak.HashEncoder(4096)
    audit, coef = partial(ak.audit, data, encoder=encoder), np.ones(4096)
    done = audit()
    yield "audit, every table and finding", lambda: audit().to_dict(), None
    pooled = OneHotEncoder(max_categories=512)
    yield "audit of a OneHotEncoder", lambda: ak.audit(data, encoder=pooled).summary, None
    yield "for scale, that OneHotEncoder's own fit", partial(clone(pooled).fit, data), None
    codes = pd.factorize(data["f0"])[0]
    yield "for scale, np.bincount of ready codes", partial(np.bincount, codes), None
    yield "for scale, value_counts", data["f0"].value_counts, None
    yield "explain", partial(done.explain, "f0", "sku0"), None
    yield "alias_matrix", done.alias_matrix, None
    yield "unhash", partial(done.unhash, coef), None
    yield "recommend", done.recommend, None
    yield "best_seed(100)", partial(done.best_seed, 100), None
    yield "collision_curves, as many levels", partial(ak.collision_curves, n_rows), None
    yield "collision_curves, Zipf", partial(ak.collision_curves, n_rows, zipf=1.0), None
    yield "columns_needed", partial(ak.columns_needed, n_rows, 0.05), None
    with tempfile.TemporaryDirectory() as folder:
        yield "audit and write_report", lambda: ak.write_report(f"{folder}/page.html", audit()), None
    if n_rows > 1:
        y = _outcome(data)
        data = data.assign(x=np.random.default_rng(3).normal(size=n_rows))
        for family, outcome in (("gaussian", y), ("binomial", y > 0)):
            yield f"effects, {family}", partial(ak.effects, data, "f0", outcome, encoder=encoder, covariates="x"), None
        growing = ak.HashEncoder(max(n_rows // 250, 4))
        yield (
            "effects, gaussian, 12 levels a column",
            partial(ak.effects, data, "f0", y, encoder=growing, covariates="x"),
            None,
        )
        yield "compare", partial(ak.compare, data, "f0", y, covariates="x"), None


def commands(n_rows: int) -> Iterator[Case]:
    """Whole processes. The peer is a process that audits by hand, from DuckDB's group-by."""
    data = _frame(n_rows)
    command = partial(run_python, "-m", "aliaskit")
    yield "aliaskit simulate, as many levels", partial(command, "simulate", "--levels", str(n_rows), "--json"), None
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("csv", "csv.gz", "jsonl", "parquet"):
            path = f"{folder}/rows.{kind}"
            duckdb.from_df(data.assign(y=_outcome(data))).query("rows", f"COPY rows TO '{path}'")
            bare = f"import duckdb; found = duckdb.sql(\"SELECT f0, count(*) AS n FROM '{path}' GROUP BY f0\").df()"
            by_hand = partial(run_python, "-c", f"{bare}\n{_HASH_BY_HAND}")
            yield f"aliaskit audit, {kind}", partial(command, "audit", path, "-f", "f0"), by_hand
            yield f"for scale, the group-by alone, {kind}", partial(run_python, "-c", bare), None
        for name in ("effects", "compare") if n_rows > 1 else ():
            yield f"aliaskit {name}, csv", partial(command, name, f"{folder}/rows.csv", "-f", "f0", "--y", "y"), None


def memory() -> None:
    """Beyond the input and the libraries, which a call on fewer rows loads first."""
    calls = {
        "audit, every table and finding": "ak.audit(X).to_dict()",
        "HashEncoder": "ak.HashEncoder().fit_transform(X)",
        "FrequencyAwareEncoder": "ak.FrequencyAwareEncoder().fit_transform(X)",
        "EffectAwareEncoder": "ak.EffectAwareEncoder().fit_transform(X, y)",
        "effects": "ak.effects(X, y=y, encoder=ak.HashEncoder(4096))",
        "compare": "ak.compare(X, y=y)",
    }
    make = "X = s._frame({}); y = s._outcome(X)"
    print("\n| Further MB at the peak | 1,000,000 | 10,000,000 | Growth |\n|---|--:|--:|--:|")
    for name, call in calls.items():
        setup = (
            f"import aliaskit as ak, simulations.interfaces as s; ak.collision_curves(9); {make.format(30_000)}; {call}"
        )
        small, large = (1000 * peak_gigabytes(call, f"{setup}; {make.format(size)}") for size in SIZES[2:])
        print(f"| {name} | {small:.0f} | {large:.0f} | {large / small:.0f}x |", flush=True)


def _print_times(group: Callable[[int], Iterator[Case]], sizes: list[int]) -> None:
    cells: dict[str, dict[int, str]] = {}
    times: dict[tuple[str, int], float] = {}
    for n_rows in sizes:
        for task, ours, peer in group(n_rows):
            times[task, n_rows] = time = seconds(ours, 0.3)
            ratio = f" ({seconds(peer, 0.1) / time:.3g}x)" if peer else ""
            cells.setdefault(task, {})[n_rows] = duration(time) + ratio
    print(
        f"\n| {group.__name__} |",
        *(f"{n_rows:,} |" for n_rows in sizes),
        "Growth |\n|---" + "|--:" * len(sizes) + "|--:|",
    )
    for task in sorted(cells, key=lambda task: task.split(",")[0]):
        last = [times[task, n_rows] for n_rows in sizes[-2:] if (task, n_rows) in times]
        growth = f"{last[1] / last[0]:.0f}x" if len(last) == 2 else ""
        print(f"| {task} |", *(f"{cells[task].get(n_rows, '')} |" for n_rows in sizes), f"{growth} |", flush=True)


def main() -> None:
    groups = {group.__name__: group for group in (encoders, schemes, analyses, commands)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"any of {', '.join(groups)}, memory; all by default")
    parser.add_argument("--rows", type=int, nargs="+", default=SIZES)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.groups or [*groups, "memory"]:
        if name == "memory":
            memory()
        else:
            _print_times(groups[name], options.rows)


if __name__ == "__main__":
    main()
