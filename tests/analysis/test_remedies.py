"""Pasted code keeps the user's design, and takes the user's input."""

import numpy as np
import pytest

import aliaskit as ak
from simulations.advice import pasted
from tests.helpers import level_effects, random_frame


@pytest.fixture
def frame(rng):
    return random_frame(rng, 4000, (300, 20, 3))


@pytest.mark.parametrize("scheme", ["sklearn", "sklearn-string"])
def test_code_for_an_encoder_fitted_on_an_array_takes_that_array(frame, rng, scheme):
    rows = frame.to_numpy()
    audit = ak.audit(frame, encoder=ak.HashEncoder(128, scheme, crosses=[(0, 2)]).fit(rows))
    assert len(audit.advice) > 3
    for step in audit.advice[:-1]:
        assert pasted(step).fit(rows, rng.normal(size=len(rows))).plan_.crosses == (("x0", "x2"),)


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_code_keeps_the_form_of_the_output(frame, rng, dtype):
    audit = ak.audit(frame, encoder=ak.HashEncoder(64, sparse_output=False, dtype=dtype))
    for step in audit.advice[:-1]:
        written = pasted(step).fit_transform(frame[:200], rng.normal(size=200))
        needs_fractions = step.kind == "hashes" and dtype == np.int8
        assert isinstance(written, np.ndarray)
        assert written.dtype == (np.float64 if needs_fractions else dtype)


@pytest.mark.parametrize("spelling", ["-b 6", "-b6", "--bit_precision=6", "--bit_precision 6"])
def test_a_wider_vowpal_wabbit_job_has_options_that_agree_with_its_width(frame, spelling):
    audit = ak.audit(frame, encoder=ak.HashEncoder.from_vw(f"--noconstant {spelling}"))
    wider = pasted(audit.advice[0])
    assert ak.HashEncoder.from_vw(wider.vw_options).n_columns == wider.n_columns > 64
    assert "--noconstant" in wider.vw_options


def test_a_frequency_aware_encoder_is_widened_with_its_own_settings(frame):
    audit = ak.audit(frame, encoder=ak.FrequencyAwareEncoder(32, crosses=2, reserve=0.1))
    first = audit.advice[0]
    assert (first.kind, pasted(first).reserve, pasted(first).crosses) == ("wider", 0.1, 2)
    after = ak.audit(frame, encoder=pasted(first)).summary
    assert after["n_columns"] == first.n_columns < after["n_levels"]
    assert after["gain_lost"] == first.gain_lost <= 0.02


def test_another_tools_users_hear_each_step_that_they_must_take_there(rng):
    frame = random_frame(rng, 4000, (30, 5), gaps=0.2)
    y = level_effects(rng, frame) + 3 * frame["f0"].isna() + rng.normal(size=4000)
    first = ak.audit(frame, encoder=ak.HashEncoder(2**18, "spark"), y=y).advice[0]
    assert "(in Spark: fill in missing values before hashing)" in first.text
    assert "setNumFeatures" not in first.code
    first = ak.audit(frame.assign(id=range(4000)), encoder=ak.HashEncoder(8, "spark"), y=y).advice[0]
    assert "before hashing, and leave out 'id', and hasher.setNumFeatures(" in first.text
    assert "In Spark" not in ak.audit(frame, encoder=ak.HashEncoder(32, "spark")).best_seed(20).code


def test_the_default_width_allows_for_gaps_and_not_for_equal_keys(rng):
    frame = random_frame(rng, 4000, (300, 20), gaps=0.2)
    y = level_effects(rng, frame) + 3 * frame["f0"].isna() + rng.normal(size=4000)
    audit = ak.audit(frame, y=y)
    with pytest.warns(UserWarning, match="missing values are skipped") as caught:
        found = audit.recommend()
    assert caught[0].filename == __file__
    least = ak.audit(frame, encoder=ak.HashEncoder(2**24), y=y).summary["gain_lost"]
    assert least > 0.02
    assert found.gain_lost == pytest.approx(least, abs=0.021)
    with pytest.raises(ak.InputError, match="No width"):
        audit.recommend(max_gain_lost=0.02)
    with pytest.raises(ak.InputError, match="No width"):
        ak.audit(random_frame(rng, gaps=0.01), encoder=ak.HashEncoder(scheme="sklearn-string")).recommend()


def test_a_verdict_tries_no_remedy_and_advice_tries_few_widths(rng):
    found = ak.audit(random_frame(rng, 20_000, (3000, 200)), encoder=ak.HashEncoder(1024))
    assert found.verdict
    assert len(found._losses.known) == 1
    (wider,) = (step for step in found.advice if step.kind == "wider")
    assert len(found._losses.known) <= 9
    assert wider.n_columns == found.recommend().n_columns


def test_a_remedy_that_was_measured_roughly_says_so(rng):
    level = rng.integers(100, size=3000)
    effect = rng.normal(size=100)[level]

    def advice(noise):
        y = effect + noise * rng.normal(size=3000)
        return ak.audit({"f": level}, y=y, encoder=ak.HashEncoder(16)).advice

    rough = {step.kind: step.text for step in advice(4)}
    assert "95% interval" in rough["hashes"]
    assert "under 1%" not in rough["hashes"]
    assert "interval" not in {step.kind: step.text for step in advice(0.1)}["wider"]
