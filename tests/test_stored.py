"""Results that 0.1.0 and 0.1.1 pickled. The fixtures were written by those releases, with the tables that they gave."""

import gzip
import pickle

import pandas as pd
import pytest

import aliaskit as ak
from tests.helpers import ROOT

STORED = pickle.loads(gzip.decompress((ROOT / "tests/data/results-0.1.1.pickle.gz").read_bytes()))
needs_pandas_3 = pytest.mark.skipif(pd.__version__.startswith("2."), reason="0.1 stored frames of pandas 3")


@pytest.fixture
def opened(tmp_path):
    def call(content):
        (tmp_path / "old.pickle").write_bytes(content)
        return ak.load_pickle(tmp_path / "old.pickle")

    return call


@needs_pandas_3
@pytest.mark.parametrize("at", range(len(STORED["pickles"])))
def test_every_table_opens_whole(opened, tmp_path, at):
    result = opened(STORED["pickles"][at])
    for found in (result, pickle.loads(pickle.dumps(result))):
        tables = found.to_dict(None)
        for name, old in STORED["tables"][at].items():
            if isinstance(old, dict):
                assert {key: tables[name][key] for key in old} == pytest.approx(old), name
            elif old and name not in ("findings", "notes"):
                assert len(tables[name]) == len(old)
                for new_row, old_row in zip(tables[name], old, strict=True):
                    assert {key: new_row[key] for key in old_row} == pytest.approx(old_row), name
    assert "<svg" in ak.write_report(tmp_path / "page.html", result).read_text("utf-8")


@needs_pandas_3
def test_methods_still_answer(opened):
    for at, weights in zip((6, 7), STORED["weights"], strict=True):
        effects = opened(STORED["pickles"][at])
        assert effects.alias_weights(effects.covariates.index[0])["weight"].tolist() == pytest.approx(weights, abs=1e-7)
    audit = opened(STORED["read"])
    recommendation = opened(STORED["recommendation"])
    assert audit.recommend(0.1).n_columns == recommendation.n_columns == recommendation.encoder.n_columns
    assert audit.best_seed(5).seed == opened(STORED["seed"]).encoder.seed
    assert opened(STORED["pickles"][3]).explain("city", "c:1").attrs["seen"]
    for at in (0, 1, 2, 4):
        assert not opened(STORED["pickles"][at]).explain("city", "new").attrs["seen"]


@needs_pandas_3
def test_results_of_the_first_release():
    (audit, effects), (_, weights) = ak.load_pickle(ROOT / "tests/data/results-0.1.0.pickle")
    assert isinstance(audit, ak.Audit)
    assert audit.levels["count"].sum() == audit.summary["n_rows"] * len(audit.features)
    assert effects.alias_weights("x")["weight"].tolist() == pytest.approx(weights, abs=1e-8)


def test_curves_open_with_plain_pickle():
    assert pickle.loads(STORED["pickles"][-1]).table["n_hashes"].tolist() == [1] * 4


def test_an_older_pandas_is_named(opened, monkeypatch):
    monkeypatch.setattr(pd, "__version__", "2.2.3")
    with pytest.raises(ak.InputError, match="frames of pandas 3, and pandas 2.2.3"):
        opened(STORED["pickles"][8])


def test_a_damaged_file_is_named(opened):
    with pytest.raises(ak.InputError, match="old.pickle' cannot be opened"):
        opened(STORED["pickles"][0][:100])
