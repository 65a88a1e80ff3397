import pickle

import pytest

from tests.helpers import ROOT


def test_results_pickled_by_the_first_release_still_answer():
    """They carry cached attributes, so a cache whose form changes needs a new name."""
    (audit, effects), (verdict, weights) = pickle.loads((ROOT / "tests/data/results-0.1.0.pickle").read_bytes())
    assert audit.verdict == verdict
    assert effects.alias_weights("x")["weight"].tolist() == pytest.approx(weights, abs=1e-10)
