import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import sparse
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit

import aliaskit as ak
from aliaskit.fitting import glm
from aliaskit.fitting.folds import Nesting, lazy_splits
from aliaskit.fitting.grouping import nearest, optimal_centres
from aliaskit.fitting.model import Model
from aliaskit.fitting.nested import Side
from aliaskit.fitting.shrinkage import shrink_effects
from aliaskit.io.counting import code_rows
from aliaskit.io.frames import Table
from tests.helpers import level_effects, random_frame


def least_error(values, weights, n_groups):
    order = np.argsort(values)

    def error(cuts):
        groups = np.split(order, cuts)
        return sum(weights[g] @ (values[g] - np.average(values[g], weights=weights[g])) ** 2 for g in groups)

    return min(map(error, itertools.combinations(range(1, len(values)), n_groups - 1)))


@pytest.mark.parametrize("seed", range(20))
def test_grouping_is_the_exact_optimum_across_features(seed):
    rng = np.random.default_rng(seed)
    values, weights = (
        [rng.normal(size=10), rng.normal(size=7).round(1)],
        [rng.integers(1, 50, n) * 1.0 for n in (10, 7)],
    )
    budget = int(rng.integers(2, 8))
    centres = optimal_centres(values, weights, budget)
    found = sum(w @ (v - c[nearest(c, v)]) ** 2 for v, w, c in zip(values, weights, centres, strict=True))
    best = min(
        least_error(values[0], weights[0], n) + least_error(values[1], weights[1], budget - n) for n in range(1, budget)
    )
    assert sum(map(len, centres)) <= budget
    assert found == pytest.approx(best)


@pytest.mark.parametrize("n_values", [16, 17, 31, 32, 33, 500])
def test_grouping_run_by_run_equals_grouping_at_once(rng, monkeypatch, n_values):
    values, weights = [rng.normal(size=n_values)], [rng.integers(1, 50, n_values) * 1.0]
    at_once = optimal_centres(values, weights, 9)[0]
    monkeypatch.setattr("aliaskit.fitting.grouping._RUN", 8)
    assert optimal_centres(values, weights, 9)[0].tolist() == at_once.tolist()


def test_shrinkage_equals_a_mixed_model(rng):
    frame = random_frame(rng, 1500, (80,))
    y = level_effects(rng, frame, 0.6) + rng.normal(size=1500)
    rows = code_rows(Table(frame), ["f0"])
    found = shrink_effects(rows, y, np.arange(1500))
    mixed = sm.MixedLM(y, np.ones(1500), rows.codes[0]).fit()
    expected = np.array([mixed.random_effects[level].iloc[0] for level in range(len(rows.levels))])
    assert found.ratio[0] == pytest.approx(mixed.cov_re[0, 0] / mixed.scale, rel=0.05)
    assert found.effect == pytest.approx(expected - np.average(expected, weights=found.count), abs=0.02)


@pytest.mark.parametrize("family", glm.FAMILIES)
def test_ridge_fits_equal_scikit_learns(rng, family):
    frame = random_frame(rng)
    z = sparse.csr_array(ak.HashEncoder(32).fit_transform(frame))
    y = glm.FAMILIES[family].draw(rng, glm.FAMILIES[family].mean(level_effects(rng, frame, 0.5)), 1.0)
    peer = {
        "gaussian": Ridge(3.0),
        "binomial": LogisticRegression(C=1 / 3, tol=1e-10, solver="newton-cholesky"),
        "poisson": PoissonRegressor(alpha=3 / len(y), tol=1e-10, solver="newton-cholesky"),
    }[family].fit(z.toarray(), y)
    found = glm.fit(Model(z, np.ones((len(y), 1))), glm.FAMILIES[family], y, 3.0)
    assert found == pytest.approx(np.append(peer.coef_, peer.intercept_), abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_rank_and_inverse_equal_dense_algebra(seed):
    rng = np.random.default_rng(seed)
    frame = random_frame(rng, 60, (40, 25, 3))
    side = Side.one_hot(code_rows(Table(frame), list(frame)), np.column_stack([np.ones(60), rng.normal(size=60)]))
    dense, weights = np.hstack([side.model.z.toarray(), side.x]), rng.uniform(0.1, 2, 60)
    assert side.solver(weights).rank == np.linalg.matrix_rank(dense)
    inverse = np.linalg.inv(dense.T @ (dense * weights[:, None]) + np.diag(side.model.ridge(0.5)))
    solver = side.solver(weights, 0.5)
    assert solver.inverse_blocks(np.arange(dense.shape[1])[None])[0] == pytest.approx(inverse)


def test_inner_folds_follow_groups_and_time(rng):
    y, groups = np.zeros(200), rng.integers(20, size=200)
    splits = [make() for make in lazy_splits(4, y, groups, rng)]
    rows = splits[0][0]
    for train, test in Nesting.like(splits, groups, rng).splits(rows, 3):
        assert not set(groups[rows[train]]) & set(groups[rows[test]])
    splits = [make() for make in lazy_splits(TimeSeriesSplit(3, gap=5), y, None, rng)]
    inner = Nesting.like(splits, None, rng).splits(splits[-1][0], 3)
    assert [test.min() - train.max() for train, test in inner] == [6, 6, 6]


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_that_ignores_groups_is_refused(rng):
    with pytest.raises(ak.InputError, match="leaks"):
        lazy_splits(KFold(3), np.zeros(60), np.arange(60) % 6, rng)
