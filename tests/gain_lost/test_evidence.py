"""What an audit says when the rows are few, repeated or noise."""

import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from aliaskit.gain_lost import reading
from aliaskit.gain_lost.shares import Deviances
from aliaskit.gain_lost.trials import Fixed
from simulations.intervals import SETTINGS, coverage

HASH = ak.HashEncoder(16)


def test_too_few_events_leave_the_advice_to_the_forecast(rng):
    rows = {"id": rng.integers(3000, size=4000), "y": rng.random(4000) < 0.005}
    audit = ak.audit(rows, y="y", encoder=ak.HashEncoder(2))
    assert audit.verdict[0].startswith("There are too few events")
    assert "forecast" in audit.verdict[2]
    assert np.isnan(audit.summary["gain_lost"])
    assert audit.summary["gain_lost_forecast"] > 0.9
    assert audit.advice[0] == ak.audit(rows, "id", encoder=ak.HashEncoder(2)).advice[0]


def test_a_gain_is_called_negligible_only_if_it_is(rng):
    def n_negligible(n_rows, share_explained):
        levels = rng.integers(100, size=(12, n_rows))
        outcomes = (rng.normal(0, share_explained**0.5, 100)[level] + rng.normal(size=n_rows) for level in levels)
        verdicts = (ak.audit({"a": a}, y=y, encoder=HASH).verdict[0] for a, y in zip(levels, outcomes, strict=True))
        return sum("almost nothing" in headline for headline in verdicts)

    assert n_negligible(20_000, 0) == 12
    assert n_negligible(500, 0.03) == n_negligible(2000, 0.03) == 0


@pytest.mark.parametrize("copied", [1, 0.6])
@pytest.mark.parametrize("entries_a_block", [2**22, 3000])
def test_repeated_rows_are_no_gain_and_hide_none(rng, copied, entries_a_block, monkeypatch):
    monkeypatch.setattr(reading, "ENTRIES_PER_BLOCK", entries_a_block)
    rows = pd.DataFrame({"a": rng.integers(1000, size=2000), "y": rng.normal(size=2000)})
    repeated = pd.concat([rows, rows[: int(2000 * copied)]])
    audit = ak.audit(repeated, y="y", encoder=HASH)
    assert np.isnan(audit.summary["gain_lost"])
    assert f"{len(repeated) - 2000:,} repeated rows were left out" in audit.verdict[-1]
    repeated["y"] += rng.normal(0, 2, 1000)[repeated["a"]]
    assert ak.audit(repeated, y="y", encoder=HASH).summary["gain_lost"] > 0.9


def test_a_row_number_does_not_hide_copies_from_audit_or_compare(rng):
    rows = pd.DataFrame({"a": rng.integers(500, size=1000), "y": rng.normal(size=1000)})
    twice = pd.concat([rows, rows]).assign(row=range(2000))
    assert ak.audit(twice[:1900], "a", y="y", encoder=HASH).parameters["n_copies"] == 900
    found = ak.compare(twice, "a", "y", n_columns=16, encoders=["signed-hash"])
    assert found.table["retained"].isna().all()
    assert "Every row is repeated 2 times" in found.verdict[-1]


@pytest.mark.parametrize("outcome", [lambda effect, noise: effect + noise > 0, lambda effect, _: effect])
def test_rows_that_are_equal_by_their_nature_stay(rng, outcome):
    level = rng.zipf(1.3, 5000) % 400
    audit = ak.audit({"a": level}, y=outcome(rng.normal(size=400)[level], rng.normal(size=5000)), encoder=HASH)
    assert "n_copies" not in audit.parameters
    assert audit.summary["gain_lost"] > 0.1


@pytest.mark.parametrize("name", ["60 rows, 6 levels", "4,000 rows, 1,500 levels", "600 rows, each five times"])
def test_the_interval_holds_and_is_not_too_wide(name):
    found = coverage(SETTINGS[name], 80)
    assert found["covers"] >= 0.9
    assert found["width"] <= 1.5


def test_the_interval_is_where_a_paired_t_test_does_not_reject(rng):
    from scipy.stats import ttest_1samp

    gains = rng.normal(1, 1, 20)
    lost = 0.3 * gains + rng.normal(0, 0.5, 20)
    share = Deviances(np.ones(20), gains, np.zeros(20), lost).share()
    for end in (share.low, share.high):
        assert ttest_1samp(lost - end * gains, 0).pvalue == pytest.approx(0.05)


def test_a_seed_is_judged_on_rows_that_it_was_not_chosen_on(rng, monkeypatch):
    level = rng.integers(50, size=2000)
    validator = ak.audit({"a": level}, y=level % 7 + rng.normal(size=2000))._losses.validator
    zeros = np.zeros(254)
    present = Deviances(zeros + 1, zeros + 1, zeros, rng.normal(0.5, 0.01, 254))

    def best_of(saved_where_chosen, saved_elsewhere):
        saved = np.tile([saved_where_chosen, saved_elsewhere], 127) + rng.normal(0, 0.01, 254)
        other = Deviances(zeros + 1, zeros + 1, zeros, present.design - saved)
        monkeypatch.setattr(validator, "deviances_of", lambda _: [present, other])
        at, share = validator.best_of([Fixed(None)] * 2)
        return at, round(share.gain_lost, 1)

    assert best_of(0.4, 0) == (0, 0.5)
    assert best_of(0.4, 0.1) == (1, 0.4)
