"""Encoders and results that 0.2.0 stored, beside what they gave then. data/write_fixtures_0_2.py wrote them."""

import gzip
import pickle

import numpy as np
import pytest
from scipy import sparse

import aliaskit as ak
from tests.data.write_fixtures_0_2 import frame_of
from tests.helpers import ROOT

STORED = pickle.loads(gzip.decompress((ROOT / "tests/data/stored-0.2.0.pickle.gz").read_bytes()))
LATER = frame_of(STORED["later"])
WORDS = ("findings", "notes", "verdict", "advice", "version")


@pytest.mark.parametrize("stored", STORED["encoders"], ids=range(len(STORED["encoders"])))
def test_an_encoder_keeps_its_arguments_columns_and_names(stored, tmp_path):
    path = tmp_path / "encoder.json"
    path.write_bytes(stored["json"])
    saved_again = ak.load(ak.load(path).save(tmp_path / "again.json"))
    for encoder in (ak.load(path), pickle.loads(stored["pickle"]), saved_again):
        matrix = encoder.transform(LATER[stored["columns"]])
        np.testing.assert_array_equal(sparse.csr_array(matrix).toarray(), stored["matrix"])
        assert encoder.get_feature_names_out().tolist() == stored["names"]
        assert encoder.get_params().items() >= stored["arguments"].items()
    assert pickle.loads(stored["unfitted"]).get_params().items() >= stored["arguments"].items()


def assert_holds(new, old, where):
    """Today's data may have more names, and keeps every old one with its value."""
    if isinstance(old, dict):
        for name in old.keys() - WORDS:
            assert_holds(new[name], old[name], (*where, name))
    elif isinstance(old, list):
        assert len(new) == len(old), where
        for at, (new_item, old_item) in enumerate(zip(new, old, strict=True)):
            assert_holds(new_item, old_item, (*where, at))
    else:
        assert new == pytest.approx(old), where


@pytest.mark.parametrize("name", STORED["results"])
def test_a_result_keeps_every_figure(name):
    content, old = STORED["results"][name]
    result = pickle.loads(content)
    if (
        name == "forecast audit"
    ):  # A forecast is made afresh from the stored counts, and missing values now cost nothing.
        assert 0.4 < result.summary["gain_lost"] < old["summary"]["gain_lost"]
        old = old | {"summary": {key: value for key, value in old["summary"].items() if key != "gain_lost"}}
    for found in (result, pickle.loads(pickle.dumps(result))):
        new = found.to_dict(None)
        assert_holds(new, old, ())
        assert new["verdict"]
        assert bool(new["advice"]) >= bool(old["advice"])


def test_results_make_a_report(tmp_path):
    results = [pickle.loads(STORED["results"][name][0]) for name in ("measured audit", "effects", "comparison")]
    assert "<svg" in ak.write_report(tmp_path / "page.html", *results).read_text("utf-8")


def test_records_open_and_a_stored_audit_gives_them_again():
    for content, old in STORED["records"]:
        record = pickle.loads(content)
        assert {name: getattr(record, name) for name in old} == old
    audit = pickle.loads(STORED["results"]["measured audit"][0])
    recommendation = pickle.loads(STORED["records"][0][0])
    assert audit.recommend().n_columns == recommendation.encoder.n_columns
    assert audit.recommend().gain_lost == recommendation.gain_lost
    assert audit.curve["gain_lost"].notna().all()
