"""Calibrating held-out effects, and choosing the group that serves each level."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit

import aliaskit as ak
from aliaskit.data.response import Response
from aliaskit.encoders.effect.calibration import calibrate
from aliaskit.encoders.effect.cross_fitting import CrossFit
from aliaskit.io.coding import code_rows
from aliaskit.io.frames import Table
from aliaskit.models.backfitting import Predictors
from aliaskit.models.folds import lazy_splits
from simulations import leakage


def fitted_slopes(code, y, cv=5):
    rows = code_rows(Table({"f": code}), ["f"])
    fit = CrossFit.of(rows, Response(y, "gaussian"), lazy_splits(cv, y, None, np.random.default_rng(0)))
    return calibrate(Predictors(rows, None), fit.outcomes[0], fit.effects, fit.noise)[0].slopes


def crossed(rng, n_rows=3000):
    """Three features with weak effects, alone and in pairs. The mean is that of each cell of the full table."""
    shape = (8, 10, 12)
    mean = sum(rng.normal(0, 0.2, np.where(kept, shape, 1)) for kept in [*np.eye(3), *(1 - np.eye(3))])
    cells = pd.DataFrame(np.indices(shape).reshape(3, -1).T, columns=list("abc"))
    drawn = rng.integers(len(cells), size=n_rows)
    return cells.iloc[drawn], mean.ravel()[drawn] + rng.normal(size=n_rows), cells, mean.ravel()


def test_normal_effects_need_no_calibration(rng):
    code = rng.integers(300, size=6000)
    slopes = fitted_slopes(code, rng.normal(0, 0.5, 300)[code] + rng.normal(size=6000))
    assert np.ptp(slopes) == 0
    assert slopes[0] == pytest.approx(1, abs=0.08)


def test_a_few_strong_levels_flatten_the_middle(rng):
    code = rng.integers(200, size=8000)
    _, middle, high = fitted_slopes(code, 2.0 * (code < 10) + rng.normal(size=8000))
    assert middle < 0.4 < 1 < high


def test_fading_effects_get_a_gentle_slope(rng):
    code = rng.integers(100, size=6000)
    by_period = 0.3 * rng.normal(size=100) + 0.6 * rng.normal(size=(6, 100))
    y = by_period[np.arange(6000) // 1000, code] + rng.normal(size=6000)
    assert fitted_slopes(code, y, TimeSeriesSplit(5)).max() < 0.7


def test_a_few_strong_levels_leave_the_rest_in_few_groups(rng):
    code = rng.integers(100, size=4000)
    mapping = ak.EffectAwareEncoder(16).fit(code[:, None], 2.0 * (code < 5) + rng.normal(size=4000)).mapping_
    assert mapping.loc[mapping["level"].astype(int) >= 5, "column"].nunique() <= 6


@pytest.mark.parametrize(("size", "spread"), [((40, 10), 0.3), ((40, 10), 1), ((200, 10), 1)])
def test_few_rows_score_within_a_hundredth_of_target_encoding(size, spread):
    np.random.seed(0)  # noqa: NPY002  For TargetEncoder's folds.
    found = leakage.averaged(lambda trial: leakage.with_a_linear_model(trial, 64), size, spread, 30_000)
    assert found["optimism"] < 0.01
    assert found["over TargetEncoder"] > -0.01


def test_placing_brings_a_model_of_crosses_nearer_the_truth(rng, monkeypatch):
    def error(train, y, cells, mean):
        encoder = ak.EffectAwareEncoder(128, crosses=2)
        model = Ridge().fit(encoder.fit_transform(train, y), y)
        return np.mean((model.predict(encoder.transform(cells)) - mean) ** 2)

    trials = [crossed(rng) for _ in range(6)]
    placed = np.mean([error(*trial) for trial in trials])
    monkeypatch.setattr("aliaskit.encoders.effect.placing._SWEEPS", 0)
    assert placed < 0.96 * np.mean([error(*trial) for trial in trials])


def test_among_several_features_a_level_moves_only_to_where_it_was_trained(rng, monkeypatch):
    train, y, _, _ = crossed(rng)
    encoder = ak.EffectAwareEncoder(128, crosses=2)
    trained = encoder.fit_transform(train, y).indices
    placed = encoder.transform(train).indices
    monkeypatch.setattr("aliaskit.encoders.effect.placing._SWEEPS", 0)
    assert (encoder.fit_transform(train, y).indices == trained).all()
    has_moved = placed != encoder.transform(train).indices

    level = code_rows(Table(train), encoder.plan_for(list(train))).level_index().ravel()
    assert has_moved.any()
    assert set(zip(level[has_moved], placed[has_moved], strict=True)) <= set(zip(level, trained, strict=True))


def test_a_level_that_fills_its_group_is_served_there(rng):
    """Its few rows are shrunk well away from its group's coefficient, and a neighbour's would often be nearer."""
    n_checked = 0
    for _ in range(30):
        code = np.repeat(np.arange(12), 30)
        encoder = ak.EffectAwareEncoder(8)
        trained = encoder.fit_transform(code[:, None], rng.normal(0, 0.3, 12)[code] + rng.normal(size=360)).indices
        served = encoder.transform(np.arange(12)[:, None]).indices
        together = pd.crosstab(code, trained).reindex(columns=range(8), fill_value=0).to_numpy()
        level, column = np.nonzero((together == 30) & (2 * together > together.sum(axis=0)))
        assert served[level].tolist() == column.tolist()
        n_checked += len(level)
    assert n_checked > 5
