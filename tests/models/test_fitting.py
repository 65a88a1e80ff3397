import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge
from sklearn.model_selection import KFold, TimeSeriesSplit

import aliaskit as ak
from aliaskit.linalg.model_matrix import Model
from aliaskit.models import glm
from aliaskit.models.folds import Nesting, lazy_splits
from simulations.datasets import draw_outcome
from tests.helpers import level_effects, random_frame


@pytest.mark.parametrize("family", glm.FAMILIES)
def test_ridge_fits_equal_scikit_learns(rng, family):
    frame = random_frame(rng)
    z = sparse.csr_array(ak.HashEncoder(32).fit_transform(frame))
    y = draw_outcome(rng, family, level_effects(rng, frame, 0.5))
    peer = {
        "gaussian": Ridge(3.0),
        "binomial": LogisticRegression(C=1 / 3, tol=1e-10, solver="newton-cholesky"),
        "poisson": PoissonRegressor(alpha=3 / len(y), tol=1e-10, solver="newton-cholesky"),
    }[family].fit(z.toarray(), y)
    found = glm.fit(Model(z, np.ones((len(y), 1))), glm.FAMILIES[family], y, 3.0)
    assert found == pytest.approx(np.append(peer.coef_, peer.intercept_), abs=1e-5)


def test_inner_folds_follow_groups_and_time(rng):
    y, groups = np.zeros(200), rng.integers(20, size=200)
    splits = [make() for make in lazy_splits(4, y, groups, rng)]
    rows = splits[0][0]
    for train, test in (make() for make in Nesting.like(splits, len(y), groups, 0).splits(rows, 3)):
        assert not set(groups[rows[train]]) & set(groups[rows[test]])
    splits = [make() for make in lazy_splits(TimeSeriesSplit(3, gap=5), y, None, rng)]
    inner = [make() for make in Nesting.like(splits, len(y), None, 0).splits(splits[-1][0], 3)]
    assert [test.min() - train.max() for train, test in inner] == [6, 6, 6]


@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_a_splitter_that_ignores_groups_is_refused(rng):
    with pytest.raises(ak.InputError, match="leaks"):
        lazy_splits(KFold(3), np.zeros(60), np.arange(60) % 6, rng)
