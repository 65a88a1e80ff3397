import mmh3
import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from aliaskit.measures.tallies import MEASURES
from tests.helpers import slow_measures


@pytest.mark.parametrize(
    ("n_levels", "key_length", "zipf"), [(1500, 20, 0), (64, 1, 0), (1100, 2, 0.8), (300, 5, 0), (300, 7, 1.5)]
)
def test_mmh3_gets_the_same_counts_from_a_runs_keys(n_levels, key_length, zipf):
    widths = [1, 7, 64, 128, 192, 384, 1000, 1024, 4096, 2**20, 2**31 - 1, 2**31]
    curves = ak.collision_curves(n_levels, key_length, 2, widths, zipf, random_state=3)
    runs = []
    for repeat in range(2):
        keys = curves.keys(repeat)
        assert len(set(keys)) == n_levels
        assert set(map(len, keys)) == {key_length}
        hashes, count = np.array([mmh3.hash(key) for key in keys]), np.arange(1.0, n_levels + 1) ** -zipf
        levels = [
            pd.DataFrame(
                {
                    "feature": "",
                    "count": count,
                    "column": abs(hashes) % width,
                    "sign": np.where(signed & (hashes < 0), -1, 1),
                }
            )
            for width in widths
            for signed in (False, True)
        ]
        runs.append(pd.DataFrame(map(slow_measures, levels))[list(MEASURES)].to_numpy())
    assert curves.table[list(MEASURES)].to_numpy() == pytest.approx(np.mean(runs, axis=0), abs=1e-12)
    errors = curves.table[[f"{name}_se" for name in MEASURES]].to_numpy()
    assert errors == pytest.approx(abs(runs[0] - runs[1]) / 2, abs=1e-12)


@pytest.mark.parametrize("zipf", [0, 1.1])
def test_the_simulation_agrees_with_the_closed_forms(zipf):
    table = ak.collision_curves(2000, repeats=1500, n_columns=[1000, 2048, 2**15], zipf=zipf).table
    for name in MEASURES:
        assert ((table[name] - table[f"{name}_expected"]).abs() < 4 * table[f"{name}_se"]).all(), name


def test_the_default_is_the_books_experiment():
    curves = ak.collision_curves()
    assert (curves.n_levels, curves.key_length, curves.repeats) == (10_000, 20, 10)
    assert curves.table["n_columns"].unique().tolist() == [2**bits for bits in range(8, 21)]


def test_one_random_state_gives_one_result_at_any_number_of_threads(monkeypatch):
    tables = []
    for threads in ("1", "2", "7"):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        tables.append(ak.collision_curves(3000, repeats=23, zipf=0.5).table)
    assert tables[0].equals(tables[1])
    assert tables[0].equals(tables[2])
    assert not tables[0].equals(ak.collision_curves(3000, repeats=23, zipf=0.5, random_state=1).table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_columns": [16, 0]}, "n_columns must be a whole number of at least 1; got 0"),
        ({"n_columns": []}, "empty"),
        ({"key_length": 2}, "spells only 4,096"),
        ({"n_levels": 10**12}, "past the limit"),
        ({"n_levels": 10**8, "repeats": 10**4}, "past the limit"),
        ({"zipf": float("nan")}, "zipf must be"),
        ({"repeats": 2.5}, "repeats must be"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(ak.InputError, match=message):
        ak.collision_curves(**options)
