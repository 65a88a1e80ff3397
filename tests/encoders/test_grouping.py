"""Shrinkage, joint fits and groups, each against a slow or outside reference."""

import itertools

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize
from sklearn.cluster import KMeans

from aliaskit.data.plan import Plan
from aliaskit.encoders.effect.grouping import nearest, optimal_centres
from aliaskit.encoders.effect.held_out import cross_fit
from aliaskit.io.coding import code_rows
from aliaskit.io.covariates import Covariate, Terms
from aliaskit.io.frames import Table
from aliaskit.models.backfitting import Backfit, Predictors
from aliaskit.models.variance_components import estimate_variances
from aliaskit.models.working_response import Working
from tests.helpers import level_effects, random_frame


def predictors_of(frame, terms=None, **design):
    return Predictors(code_rows(Table(frame), Plan.checked(list(frame), **design)), terms)


def least_error(values, weights, n_groups):
    order = np.argsort(values)

    def error(cuts):
        groups = np.split(order, cuts)
        return sum(weights[g] @ (values[g] - np.average(values[g], weights=weights[g])) ** 2 for g in groups)

    return min(map(error, itertools.combinations(range(1, len(values)), n_groups - 1)))


def squared_error(points, weights, centres):
    return weights @ ((points - centres[nearest(centres, points)]) ** 2).sum(axis=1)


@pytest.mark.parametrize("seed", range(20))
def test_grouping_is_the_optimum_across_features(seed):
    rng = np.random.default_rng(seed)
    values = [rng.normal(size=10), rng.normal(size=7).round(1)]
    weights = [rng.integers(1, 50, n) * 1.0 for n in (10, 7)]
    budget = int(rng.integers(2, 8))
    points = [line[:, None] for line in values]
    centres = optimal_centres(points, weights, budget, 0.0)
    best = min(
        least_error(values[0], weights[0], n) + least_error(values[1], weights[1], budget - n) for n in range(1, budget)
    )
    assert sum(map(len, centres)) <= budget
    assert sum(map(squared_error, points, weights, centres)) == pytest.approx(best)


@pytest.mark.parametrize(("cost", "n_groups"), [(0.4, 3), (0.6, 2), (61, 1)])
def test_a_group_must_be_worth_its_cost(cost, n_groups):
    # The first cut gains 60.2, and the second 0.5.
    assert len(optimal_centres([np.array([[0.0], [1], [10]])], [None], 3, cost)[0]) == n_groups


@pytest.mark.parametrize("n_points", [500, 15_000])
def test_groups_in_space_are_about_as_good_as_k_means(rng, n_points):
    points = rng.normal(size=(n_points, 3)) * [3, 2, 1]
    weights = rng.uniform(0, 2, n_points)
    [centres] = optimal_centres([points], [weights], 12, 0.0)
    peer = KMeans(12, n_init=1, random_state=0).fit(points, sample_weight=weights)
    assert squared_error(points, weights, centres) < 1.06 * peer.inertia_


def test_columns_that_are_held_back_go_only_to_groups_that_recover_much():
    # The cuts recover 176.3, 8.2 and 0.5 of a signal of 185.
    points = [np.array([[0.0], [1], [4], [17]])]
    assert [len(optimal_centres(points, [None], 4, 0.0, n_held_back)[0]) for n_held_back in (0, 1, 2)] == [4, 3, 3]


@pytest.mark.parametrize("n_centres", [1, 2, 13])
def test_the_nearest_centre_on_a_line(rng, n_centres):
    centres = np.sort(rng.normal(size=n_centres))
    points = rng.normal(size=(1000, 1))
    assert (nearest(centres[:, None], points) == np.abs(points - centres).argmin(axis=1)).all()


def test_shrinkage_equals_a_mixed_model(rng):
    frame = random_frame(rng, 1500, (80,))
    outcome = Working(level_effects(rng, frame, 0.6) + rng.normal(size=1500), None, 1)
    predictors = predictors_of(frame)
    ratios, noise = estimate_variances(predictors, outcome)
    fit = Backfit(predictors, outcome, np.ones(1500, bool), ratios)
    fit.solve()
    mixed = sm.MixedLM(outcome.values, np.ones(1500), predictors.rows.codes[0]).fit()
    assert ratios[0] == pytest.approx(mixed.cov_re[0, 0] / mixed.scale, rel=0.05)
    assert noise == pytest.approx(mixed.scale, rel=0.02)
    assert fit.effects[0] == pytest.approx([effect.iloc[0] for effect in mixed.random_effects.values()], abs=0.02)


def test_the_variances_of_a_cross_and_its_parents_are_near_exact_reml(rng):
    frame = random_frame(rng, 900, (90, 3), zipf=0)
    predictors = predictors_of(frame, crosses=2)
    codes = predictors.rows.codes
    y = sum(rng.normal(0, 0.6, code.max() + 1)[code] for code in codes) + rng.normal(size=900)
    y -= y.mean()
    z = predictors.rows.matrix().toarray()
    z -= z.mean(axis=0)
    gram, totals = z.T @ z, z.T @ y

    def deviance(logs):
        penalty = np.exp(-logs)[predictors.rows.levels.feature_index]
        factor = np.linalg.cholesky(gram + np.diag(penalty))
        squares = y @ y - (np.linalg.solve(factor, totals) ** 2).sum()
        return 899 * np.log(squares) + 2 * np.log(factor.diagonal()).sum() - np.log(penalty).sum()

    ratios, _ = estimate_variances(predictors, Working(y, None, 1))
    assert deviance(np.log(ratios + 1e-9)) < minimize(deviance, -np.ones(3), tol=0.01).fun + 3


def test_the_joint_fit_equals_a_dense_ridge(rng, monkeypatch):
    monkeypatch.setattr("aliaskit.models.backfitting._TOLERANCE", 1e-12)
    monkeypatch.setattr("aliaskit.models.backfitting._MOST_SWEEPS", 2000)
    frame = random_frame(rng, 500, (40, 6))
    frame["tags"] = [list(map(str, rng.integers(12, size=size))) for size in rng.integers(4, size=500)]
    x = 3 * level_effects(rng, frame[["f0"]]) + rng.normal(size=500)
    shifts = pd.Series(rng.choice(list("abc"), 500), name="shift")
    terms = Terms.of([Covariate.read(pd.Series(x, name="x"), None), Covariate.read(shifts, None)], 500)
    predictors = predictors_of(frame, terms, crosses=[("f0", "f1")])
    outcome = Working(x + level_effects(rng, frame[["f0", "f1"]]) + rng.normal(size=500), rng.uniform(0.2, 2, 500), 1)
    is_train = rng.random(500) < 0.8
    ratios = np.array([1, 0.5, 0.2, 0.1])
    fit = Backfit(predictors, outcome, is_train, ratios)
    fit.solve()

    levels = predictors.rows.levels
    dense = np.column_stack([predictors.rows.matrix().toarray(), terms.matrix().toarray(), np.ones(500)])
    weighted = dense.T * outcome.weights * is_train
    penalty = np.append(1 / ratios[levels.feature_index], np.zeros(4))
    expected = np.linalg.solve(weighted @ dense + np.diag(penalty), weighted @ outcome.values)
    assert np.concatenate(fit.effects) == pytest.approx(expected[: len(levels)], abs=0.005)


def test_noise_is_seldom_evidence_of_effects(rng):
    predictors = predictors_of(random_frame(rng, 1000, (100,)))
    found = [estimate_variances(predictors, Working(rng.normal(size=1000), None, 1))[0][0] for _ in range(200)]
    assert np.count_nonzero(found) <= 8


def test_a_fold_owes_nothing_but_a_constant_to_its_test_rows(rng, monkeypatch):
    monkeypatch.setattr("aliaskit.encoders.effect.held_out.estimate_variances", lambda *_: (np.ones(3), 1.0))
    monkeypatch.setattr("aliaskit.models.backfitting._MOST_SWEEPS", 2)
    rows = predictors_of(random_frame(rng, 600, (8, 4), zipf=0), crosses=2).rows
    folds = [(np.arange(100, 600), np.arange(100))]
    y = rng.normal(size=600)
    changed = np.append(9 * rng.normal(size=100), y[100:])
    first, second = (cross_fit(rows, [Working(values, None, 1)], folds, None)[0] for values in (y, changed))
    for at in range(3):
        assert np.ptp(first[at].held_out[:100] - second[at].held_out[:100]) < 1e-5
