"""Each test here fails if one guard of the audit is switched off."""

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction import FeatureHasher

import aliaskit as ak
from simulations.advice import pasted
from tests.helpers import level_effects, random_frame

WIDE = ak.HashEncoder(2**22)


def kinds(audit):
    return {finding.kind: finding.figures for finding in audit.finding_records}


def levels(n_rows, n_rare, first_rare):
    """One common level, and some that each occur once."""
    return {"a": [0] * (n_rows - n_rare) + list(range(first_rare, first_rare + n_rare))}


@pytest.mark.parametrize(
    ("old", "new", "is_drift"),
    [
        ((20_000, 200), (20_000, 600), False),  # Beyond noise, but only two points.
        ((20_000, 200), (20_000, 2000), True),
        ((100, 5), (100, 20), False),  # Fifteen points, but both shares are noisy.
        ((100, 0), (20_000, 10_000), True),
        ((1000, 50), (1000, 200), True),
        ((1000, 40), (1, 1), False),  # One new row in 25 is unseen by chance.
        ((1000, 600), (2, 2), False),
        ((1000, 0), (2, 2), True),
        ((1000, 800), (20, 20), True),
    ],
)
def test_drift_is_beyond_noise_and_large(old, new, is_drift):
    audit = ak.audit(levels(*old, 1), encoder=WIDE, new_data=levels(*new, 10**6))
    assert ("drift" in kinds(audit)) == is_drift


def test_drift_is_blamed_on_a_parent_and_not_its_cross():
    old = pd.DataFrame({"a": np.arange(2000) % 20, "b": np.arange(2000) % 20})
    new = old.assign(a=np.where(old.index < 600, 99, old["a"]), b=(old["b"] + 1) % 20)
    assert kinds(ak.audit(old, encoder=ak.HashEncoder(2**22, crosses=2), new_data=new))["drift"]["feature"] == "a"


def test_the_expected_share_counts_levels_seen_once():
    audit = ak.audit({"a": [1, 2, 2, 3, 3, 3, 4, 4]}, new_data={"a": [1]})
    assert audit.summary["unseen_rows_expected"] == 1 / 8


def test_a_new_level_inherits_through_any_of_its_hashes():
    encoder = ak.HashEncoder(8192, n_hashes=3)
    expected = ak.audit({"a": range(1000)}, encoder=encoder).summary
    measured = ak.audit({"a": range(1000)}, encoder=encoder, new_data={"a": range(1000, 6000)}).summary
    assert expected["unseen_rows_inherit"] == pytest.approx(measured["unseen_rows_inherit"], abs=0.03)


def test_a_level_is_swamped_only_by_one_that_has_most_of_its_column():
    def audit(*counts):
        return ak.audit(ak.from_counts({"a": dict(enumerate(counts))}), encoder=ak.HashEncoder(1))

    assert "swamping" in kinds(audit(100, 10, 10))
    assert "swamping" not in kinds(audit(100, 90, 90, 10))


def test_what_gaps_cost_is_not_blamed_on_collisions(rng):
    frame = random_frame(rng, 8000, (3, 200))
    is_gap = rng.random(len(frame)) < 0.01
    y = level_effects(rng, frame[["f1"]]) + 40 * is_gap + rng.normal(size=len(frame))
    frame["f0"] = frame["f0"].mask(is_gap)
    audit = ak.audit(frame, encoder=ak.HashEncoder({"f0": 64, "f1": 4}), y=y)
    assert audit.features["gain_lost"].idxmax() == "f0"
    assert kinds(audit)["collisions"]["feature"] == 1


def test_rare_combinations_are_not_vanishing_columns(rng):
    frame = pd.DataFrame(rng.integers(60, size=(3000, 2)), columns=["a", "b"])
    assert "vanishing" not in kinds(ak.audit(frame, encoder=ak.HashEncoder(2**22, crosses=2)))


@pytest.mark.parametrize(
    ("values", "is_identifier"),
    [([*range(1000)], True), ([*range(500), *[None] * 500], True), ([*range(800), *[0] * 200], False)],
)
def test_an_identifier_is_a_feature_whose_values_never_repeat(values, is_identifier):
    audit = ak.audit({"id": pd.Series(values, dtype=object), "tree": ["oak", "elm"] * 500})
    assert ("identifiers" in kinds(audit)) == is_identifier


def test_a_gap_that_breaks_featurehasher_is_mended_however_little_it_loses():
    audit = ak.audit({"tree": ["oak", "elm"] * 5000 + [None]}, encoder=FeatureHasher(2**20))
    assert pasted(audit.advice[0]).missing == "hash"


def test_a_change_of_keys_is_advised_only_if_it_parts_them():
    same = ["oak", "elm", "ash"] * 20
    rows = {"a": [f"b={tree}" for tree in same], "a=b": same}
    audit = ak.audit(rows, encoder=ak.HashEncoder(2**20, "spark"))
    assert audit.advice[0].text.startswith("Give each feature its own columns.")
    assert ak.audit(rows, encoder=pasted(audit.advice[0])).summary["levels_aliased"] == 0


@pytest.mark.parametrize("options", [{"numeric": ["n"], "crosses": 2}, {"drop": ["n"]}])
def test_no_table_is_advised_for_a_design_that_it_cannot_write(rng, options):
    frame = random_frame(rng, 2000).assign(n=rng.normal(size=2000))
    advice = ak.audit(frame, encoder=ak.HashEncoder(16, **options)).advice
    assert advice[0].kind == "wider"
    assert not any(step.table_levels for step in advice)


def test_the_advised_one_hot_aliases_nothing(rng):
    frame = random_frame(rng, 2000)
    (one_hot,) = (step for step in ak.audit(frame, encoder=ak.HashEncoder(16)).advice if step.kind == "one-hot")
    assert ak.audit(frame, encoder=pasted(one_hot)).summary["levels_aliased"] == 0


def test_collisions_are_not_blamed_for_equal_keys(rng):
    frame = pd.DataFrame(rng.integers(50, size=(2000, 2)), columns=["user", "item"])
    assert set(kinds(ak.audit(frame, encoder=ak.HashEncoder(2**20, "keras")))) == {"equal keys"}


def test_the_best_seed_is_never_worse_than_the_present_one(rng):
    frame = random_frame(rng)
    good = ak.audit(frame, encoder=ak.HashEncoder(64)).best_seed(200)
    assert good.seed > 1
    assert ak.audit(frame, encoder=good.encoder).best_seed(2).seed == good.seed


def test_with_an_outcome_a_seed_is_kept_unless_another_is_measured_as_better(rng):
    frame = random_frame(rng, 4000, (2, 300))
    y = 3 * (frame["f0"] == frame["f0"][0]) + rng.normal(size=4000)
    encoder = ak.HashEncoder(4096)
    assert ak.audit(frame, encoder=encoder).best_seed(30).seed != 0
    assert ak.audit(frame, encoder=encoder, y=y).best_seed(30).seed == 0


@pytest.mark.parametrize("seed", range(4))
def test_rare_events_that_the_baselines_sample_misses(monkeypatch, seed):
    """One level in 50 has events, in a tenth of its rows, so the share of deviance to explain has a closed form."""
    from scipy.stats import bernoulli

    monkeypatch.setattr("aliaskit.gain_lost.training_rows._SAMPLE_ROWS", 200)
    rng = np.random.default_rng(0)
    level = rng.integers(50, size=60_000)
    y = rng.random(len(level)) < 0.1 * (level == 0)
    gain = ak.audit({"a": level}, encoder=ak.HashEncoder(8), y=y, random_state=seed).summary["gain"]
    assert gain == pytest.approx(1 - bernoulli.entropy(0.1) / 50 / bernoulli.entropy(0.1 / 50), abs=0.05)
