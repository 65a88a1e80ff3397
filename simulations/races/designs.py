"""Crosses, lists, several hashes and the measured audit."""

import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import combinations

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from sklearn.feature_extraction import FeatureHasher

import aliaskit as ak
from simulations.datasets import NINE_SIZES, identifiers, load
from simulations.timing import Race, duration, peak_gigabytes, seconds

_ROWS = 1_000_000


def nine_features(n_rows: int = _ROWS) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    return pd.DataFrame({f"f{at}": identifiers(rng, n_rows, size) for at, size in enumerate(NINE_SIZES)})


def _joined(frame: pd.DataFrame) -> list[list[str]]:
    """Each row's strings as FeatureHasher takes them. Rows share the strings of equal levels, to fit in memory."""
    columns = [name + "=" + frame[name] for name in frame.columns]
    columns += [first + "*" + second for first, second in combinations(columns, 2)]
    factorized = [pd.factorize(column) for column in columns]
    found: list[list[str]] = np.column_stack([np.asarray(text, object)[codes] for codes, text in factorized]).tolist()
    return found


def crosses() -> Iterator[Race]:
    frame = nine_features()
    encoder = ak.HashEncoder(2**20, crosses=2).fit(frame)
    yield (
        "Hash 1,000,000 rows of 9 features and their 36 pairs",
        partial(encoder.transform, frame),
        "FeatureHasher on ready-joined strings",
        partial(FeatureHasher(2**20, input_type="string").transform, _joined(frame)),
    )
    yield (
        "Audit them",
        lambda: ak.audit(frame, encoder=encoder).summary,
        "pandas' group-by of each pair",
        lambda: [frame.groupby(list(pair)).size() for pair in combinations(frame.columns, 2)],
    )
    code = (
        "import aliaskit as ak; from simulations.races.designs import nine_features\n"
        "found = ak.audit(nine_features(), encoder=ak.HashEncoder(2**20, crosses=2)); found.verdict, found.findings"
    )
    yield "The same with its verdict and findings", f"{peak_gigabytes(code):.2f} GB"


def entries() -> Iterator[Race]:
    """The same number of entries written, so the ratio is that of the cost of each."""
    rng = np.random.default_rng(0)
    ends = np.append(0, np.cumsum(rng.integers(1, 10, 600_000)))
    plain = pd.DataFrame({"tag": identifiers(rng, int(ends[-1]), 10_000)})
    items = pa.chunked_array(plain["tag"].array.__arrow_array__()).combine_chunks()
    lists = pa.table({"tag": pa.LargeListArray.from_arrays(ends, items)})
    peer = partial(ak.HashEncoder(2**18).fit(plain).transform, plain)
    yield (
        "Hash 3,000,000 items in lists of 1 to 9",
        partial(ak.HashEncoder(2**18).fit(lists).transform, lists),
        "As many plain rows",
        peer,
    )
    third = plain[: len(plain) // 3]
    three = ak.HashEncoder(2**18, n_hashes=3).fit(third)
    yield "Hash 1,000,000 rows three times", partial(three.transform, third), "3,000,000 plain rows", peer


def measured() -> Iterator[Race]:
    ratings = load("InstEval").frame

    def curve() -> pd.DataFrame:
        return pd.DataFrame(ak.audit(ratings, ["s", "d"], encoder=ak.HashEncoder(4096), y="y").curve)

    widths = curve()["n_columns"].tolist()
    peer = partial(ak.compare, ratings, ["s", "d"], "y", n_columns=widths, encoders=["signed-hash"])
    yield f"Measured audit of InstEval, with its curve of {len(widths)} widths", curve, "compare at those widths", peer

    with tempfile.TemporaryDirectory() as folder:
        path, names = f"{folder}/clicks.parquet", [f"f{at}" for at in range(10)]
        _write_clicks(path, [*NINE_SIZES, 300_000])
        call = f"ak.audit(duckdb.read_parquet({path!r}), {names}, encoder=ak.HashEncoder(2**18), y='click').summary"
        audit = partial(ak.audit, duckdb.read_parquet(path), names, encoder=ak.HashEncoder(2**18))
        task = "Measured audit of 10,000,000 rows of 10 features, from Parquet"
        yield task, lambda: audit(y="click").summary, "The audit without y", lambda: audit().summary
        yield "The same", f"{peak_gigabytes(f'import aliaskit as ak, duckdb; {call}'):.2f} GB"
        yield "The same with its verdict and advice", duration(seconds(lambda: audit(y="click").advice))


def _write_clicks(path: str, sizes: list[int]) -> None:
    """Levels with chances that fall as one over their rank, and of 10 to 24 characters."""
    ranks = ", ".join(
        f"floor(pow({size}, hash(range, {at}) % 1000003 / 1000003)) AS r{at}" for at, size in enumerate(sizes)
    )
    levels = ", ".join(f"left(md5(r{at}::VARCHAR), 10 + r{at}::INT % 15) AS f{at}" for at in range(len(sizes)))
    effect = " + ".join(f"(hash(r{at}, {at}) % 1000 / 1000 - 0.5)" for at in range(len(sizes)))
    click = f"(hash(range, 99) % 1000 / 1000 < 1 / (1 + exp(2 - ({effect}))))::INT AS click"
    duckdb.sql(f"COPY (SELECT {levels}, {click} FROM (SELECT range, {ranks} FROM range(10000000))) TO '{path}'")


def races() -> Iterator[Race]:
    yield from crosses()
    yield from entries()
    yield from measured()
