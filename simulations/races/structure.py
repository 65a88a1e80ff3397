"""The speed and memory of `alias_structure`."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
import scipy.linalg

import aliaskit as ak
from aliaskit.base.types import Array
from simulations.datasets import draw_codes, load, named
from simulations.timing import Race, duration, peak_gigabytes, seconds

INSTEVAL = ["s", "d", "dept", "studage"]


def nested_design(n_rows: int) -> pd.DataFrame:
    """A user for every 10 rows and an item for every 40, both skewed, with each item in one of 1,000 brands."""
    rng = np.random.default_rng(0)

    def every_level(n_levels: int) -> Array:
        return rng.permutation(np.append(np.arange(n_levels), draw_codes(rng, n_rows - n_levels, n_levels, 0.8)))

    user = every_level(n_rows // 10)
    item = every_level(n_rows // 40)
    brand = rng.integers(1000, size=n_rows // 40)[item]
    return pd.DataFrame({"user": named(user), "item": named(item), "brand": named(brand)})


def panel_design(n_firms: int, n_years: int = 8) -> pd.DataFrame:
    """A balanced panel. `age` is the year less the firm's first, and `x` has 1% of its variance within firms."""
    rng = np.random.default_rng(0)
    firm, year = np.divmod(np.arange(n_firms * n_years), n_years)
    between = rng.normal(size=n_firms)[firm]
    noise = rng.normal(size=(n_firms, n_years))
    within = (noise - noise.mean(axis=0) - noise.mean(axis=1, keepdims=True) + noise.mean()).ravel()
    x = np.sqrt(99) * between / between.std() + within / within.std()
    return pd.DataFrame({"firm": firm, "year": year, "age": year + rng.integers(50, size=n_firms)[firm], "x": x})


def crowded_design(n_rows: int, most_levels: int = 50_000) -> pd.DataFrame:
    """26 skewed features, from 3 levels to `most_levels`, as in a log of clicks."""
    rng = np.random.default_rng(0)
    sizes = np.geomspace(3, most_levels, 26).astype(int)
    return pd.DataFrame({f"c{at}": named(draw_codes(rng, n_rows, size, 1.1)) for at, size in enumerate(sizes)})


def pivoted_rank(matrix: Array) -> int:
    pivots = np.abs(scipy.linalg.qr(matrix, mode="r", pivoting=True)[0].diagonal())
    return int((pivots > 1e-7 * pivots[0]).sum())


def races(n_rows: int = 73_421) -> Iterator[Race]:
    """InstEval's dense matrix takes 2.4 GB, and the peer needs two more copies. It is built before the clock starts."""
    frame = load("InstEval").frame[:n_rows][INSTEVAL].astype("category")
    dense = pd.get_dummies(frame, drop_first=True).assign(intercept=True).to_numpy(float)
    yield (
        f"Alias structure of InstEval, {dense.shape[0]:,} rows and {dense.shape[1]:,} columns",
        lambda: ak.alias_structure(frame, " + ".join(INSTEVAL)).terms,
        "SciPy's pivoted QR",
        partial(pivoted_rank, dense),
    )
    for size in (500_000, 1_000_000, 2_000_000):
        time = seconds(partial(ak.alias_structure, nested_design(size), "user + item + brand"))
        yield (
            f"Alias structure of {size // 10:,} users, {size // 40:,} items and a brand, {size:,} rows",
            duration(time),
        )
    time = seconds(partial(ak.alias_structure, panel_design(100_000), "age + x | firm + year"))
    yield "Alias structure and inflation beside 100,000 firms and 8 years", duration(time)
    crowded = crowded_design(1500, 1500)
    time = seconds(partial(ak.alias_structure, crowded, list(crowded.columns)))
    yield "Alias structure of 26 features with more levels than their 1,500 rows", duration(time)
    code = "import aliaskit as ak; from simulations.races.structure import nested_design; "
    code += "ak.alias_structure(nested_design(2_000_000), 'user + item + brand').to_dict()"
    yield "The same on 2,000,000 rows: peak memory of the whole process", f"{peak_gigabytes(code):.2f} GB"
