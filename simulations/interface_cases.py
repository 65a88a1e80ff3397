"""The calls that simulations/interfaces.py times, each beside what a user would do without aliaskit.

Inputs vary one thing at a time from three features of skewed identifiers in pandas. A peer starts from the same
input as we do, unless its name says that the input is ready.
"""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import combinations, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from category_encoders import HashingEncoder
from scipy import sparse
from sklearn.base import clone
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import Ridge
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, TargetEncoder

import aliaskit as ak
from aliaskit.base.types import Array, Frame
from aliaskit.hashing.schemes import SCHEMES
from simulations.datasets import draw_codes, identifiers
from simulations.timing import run_python

_WIDTH = 2**18
_LEAST_TO_FIT = 1000  # Fewer rows are transformed by encoders that were fitted on this many.
_NAMES = ["f0", "f1", "f2"]
_BY_DICT = FeatureHasher(_WIDTH)
_BY_STRING = FeatureHasher(_WIDTH, input_type="string")
_HASH_BY_HAND = """
from sklearn.feature_extraction import FeatureHasher
column = FeatureHasher(1024, input_type="string").transform([f"f0={level}"] for level in found["f0"].tolist()).indices
print(1 - (found["n"] ** 2 / found["n"].groupby(column).transform("sum")).sum() / found["n"].sum())
"""


class Case(NamedTuple):
    task: str
    ours: Callable[[], object]
    peer_name: str = ""
    peer: Callable[[], object] | None = None


@cache
def frame(n_rows: int, seed: int = 1) -> pd.DataFrame:
    """The features have a level for every 5 and every 100 rows, and 30 levels."""
    rng = np.random.default_rng(seed)
    sizes = (max(n_rows // 5, 5), max(n_rows // 100, 5), 30)
    return pd.DataFrame({name: identifiers(rng, n_rows, size) for name, size in zip(_NAMES, sizes, strict=True)})


def outcome(data: pd.DataFrame) -> Array:
    rng = np.random.default_rng(2)
    codes = pd.factorize(data["f0"])[0]
    return np.asarray(rng.normal(size=codes.max() + 1)[codes] + rng.normal(size=len(codes)))


def _integers(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(1)
    return pd.DataFrame({name: 7919 * draw_codes(rng, n_rows, max(n_rows // 20, 5), 1.0) for name in _NAMES})


def _tags(n_rows: int) -> list[list[str]]:
    """Lists of 1 to 9 items, each a string of its own as when they are parsed from a file."""
    rng = np.random.default_rng(1)
    ends = np.append(0, np.cumsum(rng.integers(1, 10, n_rows))).tolist()
    items = identifiers(rng, ends[-1], max(n_rows // 5, 20)).tolist()
    return [items[start:end] for start, end in pairwise(ends)]


def _records(data: Frame) -> Any:
    if isinstance(data, list):
        return data
    if isinstance(data, np.ndarray):
        return [dict(zip(_NAMES, row, strict=True)) for row in data.tolist()]
    if isinstance(data, pl.DataFrame):
        return data.to_dicts()
    return (data.astype(str) if data["f0"].dtype.kind == "i" else data).to_dict("records")


def _with_pairs(data: Frame) -> Iterator[dict[str, Any]]:
    pairs = [(f"{first}*{second}", first, second) for first, second in combinations(_NAMES, 2)]
    return (row | {name: f"{row[first]}*{row[second]}" for name, first, second in pairs} for row in _records(data))


def _joined(data: pd.DataFrame) -> pd.DataFrame:
    return data.assign(**{f"{a}*{b}": data[a] + "*" + data[b] for a, b in combinations(_NAMES, 2)})


def _hash_records(data: Frame) -> object:
    return _BY_DICT.transform(_records(data))


def _audit_counts(counts: dict[str, "pd.Series[int]"]) -> float:
    """The pooled signal_lost alone, from FeatureHasher and a group-by."""
    keys = ([f"{name}={level}"] for name, found in counts.items() for level in found.index.tolist())
    count = pd.Series(np.concatenate(list(counts.values())))
    total = count.groupby(_BY_STRING.transform(keys).indices).transform("sum")
    return float(1 - (count**2 / total).sum() / count.sum())


def _counts(data: Frame) -> dict[str, "pd.Series[int]"]:
    if isinstance(data, duckdb.DuckDBPyRelation):
        tables = {name: data.aggregate(f"{name}, count(*) AS count").df() for name in _NAMES}
    elif isinstance(data, pl.DataFrame | pl.LazyFrame):
        tables = {name: data.lazy().group_by(name).len("count").collect().to_pandas() for name in _NAMES}
    else:
        return {str(name): column.value_counts() for name, column in pd.DataFrame(data).items()}
    return {name: table.set_index(name)["count"] for name, table in tables.items()}


def _audit_by_hand(data: Frame) -> float:
    return _audit_counts(_counts(data))


def _summary(data: Frame, encoder: object, **arguments: Any) -> object:
    return ak.audit(data, encoder=encoder, **arguments).summary


def _transform(data: Frame, n_columns: Any = _WIDTH, **options: Any) -> Callable[[], object]:
    return partial(ak.HashEncoder(n_columns, **options).fit(data).transform, data)


def inputs(n_rows: int) -> Iterator[Case]:
    """One level a cell, in each kind of table."""
    text = frame(n_rows)
    tables = {
        "strings": text,
        "object": text.astype(object),
        "categorical": text.astype("category"),
        "integer": _integers(n_rows),
        "long and not ASCII": "https://example.org/東京都/kitchen/appliances/small/item?ref=home&id=" + text,
        "polars": pl.from_pandas(text),
        "NumPy": text.to_numpy().astype(str),
        "records": _records(text),
    }
    for name, data in tables.items():
        yield Case(f"Hash, {name}", _transform(data), "FeatureHasher", partial(_hash_records, data))
    tables |= {"lazy polars": pl.from_pandas(text).lazy(), "DuckDB": duckdb.from_arrow(pa.table(text))}
    for name, data in tables.items():
        audit = partial(_summary, data, ak.HashEncoder(_WIDTH))
        yield Case(f"audit, {name}", audit, "by hand", partial(_audit_by_hand, data))


def designs(n_rows: int) -> Iterator[Case]:
    text = frame(n_rows)
    priced = text.assign(price=np.random.default_rng(3).lognormal(size=n_rows))
    gapped = text.mask(np.random.default_rng(4).random(text.shape) < 0.2)
    tables = {name: FeatureHasher(2**16, input_type="string") for name in _NAMES}

    def thrice(data: Frame) -> object:
        rows = _records(data)
        return _BY_STRING.transform([f"{at}{name}={row[name]}" for name in _NAMES for at in range(3)] for row in rows)

    def without_gaps(data: Frame) -> object:
        return _BY_DICT.transform({k: v for k, v in row.items() if isinstance(v, str)} for row in _records(data))

    def table_each(data: Frame) -> object:
        rows = _records(data)
        return sparse.hstack([hasher.transform([row[name]] for row in rows) for name, hasher in tables.items()])

    kinds: dict[str, tuple[pd.DataFrame, dict[str, Any], Callable[[Frame], object]]] = {
        "crosses": (text, {"crosses": 2}, lambda data: _BY_DICT.transform(_with_pairs(data))),
        "a numeric feature": (priced, {"numeric": ["price"]}, _hash_records),
        "3 hashes": (text, {"n_hashes": 3}, thrice),
        "missing values": (gapped, {}, without_gaps),
        "a table each": (text, {"n_columns": dict.fromkeys(_NAMES, 2**16)}, table_each),
    }
    for kind, (rows, options, peer) in kinds.items():
        for name, data in {"pandas": rows, "polars": pl.from_pandas(rows), "records": _records(rows)}.items():
            yield Case(f"Hash, {kind}, {name}", _transform(data, **options), "FeatureHasher", partial(peer, data))
        by_hand = (lambda: _audit_by_hand(_joined(text))) if "crosses" in options else None
        audit = partial(_summary, rows, ak.HashEncoder(_WIDTH).set_params(**options))
        yield Case(f"audit, {kind}", audit, "by hand" if by_hand else "", by_hand)
    wide = pd.concat([frame(n_rows, seed).add_suffix(f"_{seed}") for seed in (1, 2, 3)] + [priced["price"]], axis=1)
    yield Case("Hash, 9 features, a numeric feature and their pairs", _transform(wide, crosses=2, numeric=["price"]))
    for name, data in {"lazy polars": pl.from_pandas(text).lazy(), "DuckDB": duckdb.from_arrow(pa.table(text))}.items():
        yield Case(f"audit, crosses, {name}", partial(_summary, data, ak.HashEncoder(_WIDTH, crosses=2)))


def lists(n_rows: int) -> Iterator[Case]:
    tags = _tags(n_rows)
    in_pandas = pd.DataFrame({"tags": tags})
    in_polars = pl.DataFrame({"tags": tags})
    joined = pd.DataFrame({"tags": [" ".join(row) for row in tags]})
    valued = pd.DataFrame({"tags": [{tag: len(tag) / 7 for tag in row} for row in tags]})
    forms: dict[str, tuple[Frame, dict[str, Any], Callable[[], object]]] = {
        "Python lists": (in_pandas, {}, lambda: _BY_STRING.transform(in_pandas["tags"])),
        "Arrow lists": (in_polars, {}, lambda: _BY_STRING.transform(in_polars["tags"].to_list())),
        "joined text": (joined, {"split": {"tags": " "}}, lambda: _BY_STRING.transform(map(str.split, joined["tags"]))),
        "dicts": (valued, {}, lambda: _BY_DICT.transform(valued["tags"])),
    }

    def by_hand() -> float:
        return _audit_counts({"tags": in_pandas["tags"].explode().value_counts()})

    for name, (data, options, peer) in forms.items():
        yield Case(f"Hash, {name}", _transform(data, scheme="sklearn-string", **options), "FeatureHasher", peer)
        audit = partial(_summary, data, ak.HashEncoder(_WIDTH, **options))
        yield Case(f"audit, {name}", audit, "by hand, from lists", by_hand)

    users = in_pandas.assign(user=frame(n_rows)["f0"])
    yield Case(
        "Hash, a list crossed with a feature",
        _transform(users, crosses=2),
        "FeatureHasher",
        lambda: _BY_STRING.transform(
            [user, *row, *(f"{tag}*{user}" for tag in row)] for row, user in zip(tags, users["user"], strict=True)
        ),
    )
    yield Case("audit, FeatureHasher's strings", partial(_summary, tags, _BY_STRING), "by hand", by_hand)
    for name, records in {"records": _records(frame(n_rows)), "bags": valued["tags"].tolist()}.items():
        yield Case(f"audit, FeatureHasher's {name}", partial(_summary, records, _BY_DICT))
    documents = joined["tags"].tolist()
    yield Case("audit, HashingVectorizer", partial(_summary, documents, HashingVectorizer()))


def schemes(n_rows: int) -> Iterator[Case]:
    """Most of these tools are not Python's, so FeatureHasher stands in for them."""
    for scheme in SCHEMES:
        data = _integers(n_rows) if scheme in ("modulo", "quotient-remainder") else frame(n_rows)
        ours = _transform(data, 64, scheme=scheme, seed=1 if scheme == "river" else None)
        if scheme == "category-encoders":
            peer = HashingEncoder(n_components=64, max_process=1).fit(data[:10])
            yield Case(f"Hash, {scheme}", ours, "HashingEncoder", partial(peer.transform, data))
        else:
            yield Case(f"Hash, {scheme}", ours, "FeatureHasher", partial(_hash_records, data))


def learning(n_rows: int) -> Iterator[Case]:
    """The encoders that learn a table, and what ships one."""
    training = frame(max(n_rows, _LEAST_TO_FIT))
    data = training[:n_rows]
    y = outcome(training)
    pooled = OneHotEncoder(max_categories=1024 // 3, handle_unknown="infrequent_if_exist")
    rivals: list[tuple[str, Any, Any, Callable[..., pd.DataFrame]]] = [
        ("Frequency-aware", ak.FrequencyAwareEncoder(), pooled, pd.DataFrame),
        ("Frequency-aware with crosses", ak.FrequencyAwareEncoder(crosses=2), clone(pooled), _joined),
        ("Effect-aware", ak.EffectAwareEncoder(64), TargetEncoder(), pd.DataFrame),
    ]
    for kind, ours, peer, prepared in rivals:
        yield from _fit_and_transform(kind, ours, peer, prepared, training, y, n_rows)

    encoder = ak.FrequencyAwareEncoder(reserve=0.1).fit(training)
    ordinal = OrdinalEncoder(max_categories=1024 // 3).fit(training)
    numbered = partial(ordinal.transform, data)
    in_duckdb = duckdb.from_arrow(pa.table(data))
    yield Case("indices, pandas", partial(encoder.indices, data), "OrdinalEncoder", numbered)
    yield Case("indices, polars", partial(encoder.indices, pl.from_pandas(data)), "OrdinalEncoder", numbered)
    yield Case("indices, DuckDB", lambda: encoder.indices(in_duckdb).fetchnumpy())
    yield Case("indices, hashed", partial(ak.HashEncoder().fit(data).indices, data), "OrdinalEncoder", numbered)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "encoder.json")
        yield Case("save and load", lambda: ak.load(encoder.save(path)))
        yield Case("pickle", lambda: pickle.loads(pickle.dumps(encoder)))
    refit = partial(clone(pooled).fit, pd.concat([training, data]))
    yield Case("update", partial(encoder.update, data), "OneHotEncoder, fitted again", refit)


def _fit_and_transform(
    kind: str, ours: Any, peer: Any, prepared: Callable[..., pd.DataFrame], training: Frame, y: Array, n_rows: int
) -> Iterator[Case]:
    name = type(peer).__name__
    data = training[:n_rows]
    if n_rows >= _LEAST_TO_FIT:
        fit = partial(ours.fit_transform, training, y)
        yield Case(f"{kind}, fit_transform", fit, name, lambda: peer.fit_transform(prepared(training), y))
    ours.fit(training, y)
    peer.fit(prepared(training), y)
    yield Case(f"{kind}, transform", partial(ours.transform, data), name, lambda: peer.transform(prepared(data)))


def analyses(n_rows: int) -> Iterator[Case]:
    data = frame(n_rows)
    encoder = ak.HashEncoder(4096)
    audit = partial(ak.audit, data, encoder=encoder)
    done = audit()
    counts = _counts(data)
    yield Case("audit, verdict", lambda: audit().verdict)
    yield Case("audit, every table and finding", lambda: audit().to_dict())
    yield Case(
        "from_counts", lambda: _summary(ak.from_counts(counts), encoder), "by hand", partial(_audit_counts, counts)
    )
    yield Case("audit of a OneHotEncoder", partial(_summary, data, OneHotEncoder(max_categories=512)))
    yield Case("unhash", partial(done.unhash, np.ones(4096)))
    yield Case("recommend", lambda: audit().recommend())
    yield Case("best_seed(100)", partial(done.best_seed, 100))
    yield Case("collision_curves, as many levels", partial(ak.collision_curves, n_rows, zipf=1.0))
    with tempfile.TemporaryDirectory() as folder:
        yield Case("audit and write_report", lambda: ak.write_report(f"{folder}/page.html", audit()))
    if n_rows < _LEAST_TO_FIT:
        return

    y = outcome(data)

    def two_ridges() -> list[float]:
        half = n_rows // 2
        matrices = (OneHotEncoder().fit_transform(data), FeatureHasher(4096).transform(_records(data)))
        return [Ridge().fit(rows[:half], y[:half]).score(rows[half:], y[half:]) for rows in matrices]

    yield Case("measured audit", lambda: audit(y=y).summary, "two ridge fits", two_ridges)
    yield Case("measured audit, with advice", lambda: audit(y=y).advice)
    with_y = data.assign(y=y)
    for name, rows in {"polars": pl.from_pandas(with_y), "DuckDB": duckdb.from_arrow(pa.table(with_y))}.items():
        yield Case(f"measured audit, {name}", partial(_summary, rows, encoder, y="y"))
    yield Case("effects", lambda: ak.effects(data, "f0", y, encoder=encoder).verdict)
    yield Case("compare", partial(ak.compare, data, "f0", y))


def commands(n_rows: int) -> Iterator[Case]:
    """Whole processes. The peer is a process that audits by hand, from DuckDB's group-by."""
    if 1 < n_rows < 100_000:  # Starting takes nearly all of the time.
        return
    data = frame(n_rows)
    command = partial(run_python, "-m", "aliaskit")
    yield Case("aliaskit simulate, as many levels", partial(command, "simulate", "--levels", str(n_rows), "--json"))
    with tempfile.TemporaryDirectory() as folder:
        for kind in ("csv", "jsonl", "parquet"):
            path = f"{folder}/rows.{kind}"
            duckdb.from_df(data.assign(y=outcome(data))).query("rows", f"COPY rows TO '{path}'")
            count = f"import duckdb; found = duckdb.sql(\"SELECT f0, count(*) AS n FROM '{path}' GROUP BY f0\").df()"
            by_hand = partial(run_python, "-c", f"{count}\n{_HASH_BY_HAND}")
            yield Case(f"aliaskit audit, {kind}", partial(command, "audit", path, "-f", "f0"), "by hand", by_hand)
        for name in ("audit", "effects", "compare") if n_rows > 1 else ():
            yield Case(f"aliaskit {name} --y, parquet", partial(command, name, path, "-f", "f0", "--y", "y"))


GROUPS = {group.__name__: group for group in (inputs, designs, lists, schemes, learning, analyses, commands)}
