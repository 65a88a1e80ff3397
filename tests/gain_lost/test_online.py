"""The online model's kernels against slow references, and the shuffle that feeds them."""

import numpy as np
import pytest
from scipy import optimize, sparse, special, stats

from aliaskit.data.assignment import Assignment
from aliaskit.data.rows import Cells
from aliaskit.gain_lost import online_ridge
from aliaskit.gain_lost.level_costs import signal_lost
from aliaskit.gain_lost.row_blocks import Block, encode, shuffled
from aliaskit.models.holdout import HoldOut

PRIORS = np.array([0.01, 0.03, 0.1, 0.2])
MEANS = {online_ridge.GAUSSIAN: lambda eta: eta, online_ridge.BINOMIAL: special.expit, online_ridge.POISSON: np.exp}


def learnt(x, y, family, weights=None, offset=None, priors=PRIORS):
    """Coefficients by priors, and each prior's deviance. The intercept is held at 0."""
    matrix = sparse.csr_array(x)
    state = np.zeros((2 * x.shape[1] + 2, online_ridge.N_LANES), np.float32)
    state[1:-2:2] = priors
    deviances = np.zeros((1, online_ridge.N_LANES))
    weights = np.ones(len(y)) if weights is None else weights
    offset = np.zeros(len(y)) if offset is None else offset
    entries = matrix.indptr.astype(np.int64), matrix.indices, matrix.data.astype(np.float32)
    online_ridge.learn(*entries, y, weights, offset, np.zeros(len(y), np.uint8), family, 0, len(y), state, deviances)
    return state[:-2:2], deviances.sum(axis=0)


def slow_filter(x, y, family, weights, offset, prior):
    mean = np.zeros(x.shape[1])
    variance = np.full(x.shape[1], prior)
    deviance = 0.0
    for row, outcome, weight, known in zip(x, y, weights, offset, strict=True):
        fitted = MEANS[family](row @ mean + known)
        bend, loss = {
            online_ridge.GAUSSIAN: lambda m=fitted, y=outcome: (1, (y - m) ** 2),
            online_ridge.BINOMIAL: lambda m=fitted, y=outcome: (m * (1 - m), -2 * stats.bernoulli.logpmf(y, m)),
            online_ridge.POISSON: lambda m=fitted, y=outcome: (m, 2 * special.kl_div(y, m)),
        }[family]()
        deviance += weight * loss
        damping = 1 + weight * bend * (row**2 @ variance)
        mean += variance * row * weight * (outcome - fitted) / damping
        variance -= (variance * row) ** 2 * weight * bend / damping
    return mean, deviance


@pytest.mark.parametrize("family", MEANS)
@pytest.mark.parametrize("is_compiled", [True, False])
def test_each_lane_is_a_diagonal_kalman_filter(rng, monkeypatch, family, is_compiled):
    x = rng.uniform(-1, 1, (80, 6)) * (rng.random((80, 6)) < 0.4)
    y = rng.integers(2, size=80).astype(float)
    weights = rng.uniform(0.5, 1.5, 80)
    offset = rng.normal(0, 0.2, 80)
    for name, kernel in list(vars(online_ridge).items()):
        if hasattr(kernel, "py_func") and not is_compiled:
            monkeypatch.setattr(online_ridge, name, kernel.py_func)
    coefficients, deviances = learnt(x, y, family, weights, offset)
    for lane, prior in enumerate(PRIORS):
        mean, deviance = slow_filter(x, y, family, weights, offset, prior)
        assert coefficients[:, lane] == pytest.approx(mean, abs=1e-5)
        assert deviances[lane] == pytest.approx(deviance, rel=1e-5)


def test_one_level_a_row_gives_the_exact_ridge(rng):
    x = np.eye(5)[rng.integers(5, size=60)]
    y = rng.normal(size=60)
    assert learnt(x, y, online_ridge.GAUSSIAN)[0] == pytest.approx(
        (x.T @ y)[:, None] / (x.sum(0)[:, None] + 1 / PRIORS), 1e-4
    )


def test_a_large_count_moves_the_model_to_the_mode_and_no_further():
    mode = optimize.brentq(lambda eta: 5000 - np.exp(eta) - eta / 0.2, 0, 20)
    assert learnt(np.ones((1, 1)), np.array([5000.0]), online_ridge.POISSON)[0][0, -1] == pytest.approx(mode, abs=0.01)


def test_a_huge_numeric_feature_goes_on_learning(rng):
    x = rng.normal(size=(2000, 1)) * 1e9
    y = x[:, 0] * 1e-9 + rng.normal(size=2000)
    assert learnt(x, y, online_ridge.GAUSSIAN)[0][0] * 1e9 == pytest.approx(1, abs=0.1)


def test_encoding_is_the_matrix_product_with_repeats_added_up(rng):
    rows = sparse.random_array((50, 30), density=0.3, format="csr", rng=rng, dtype=np.float32)
    writes = np.empty((30, 2), [("column", np.int32), ("value", np.float32)])
    writes["column"] = rng.integers(-1, 7, (30, 2))
    writes["value"] = rng.normal(size=(30, 2))
    ends, columns, values = encode(rows.indptr.astype(np.int64), rows.indices, rows.data, writes)
    expected = rows @ Assignment(writes["column"], writes["value"], 7).matrix()
    assert sparse.csr_array((values, columns, ends), (50, 7)).toarray() == pytest.approx(expected.toarray(), abs=1e-5)
    assert len(columns) == expected.nnz


def numbered_blocks(edges):
    """Row i has i % 3 entries of the code i."""
    for rows in np.split(np.arange(edges[-1]), edges[:-1]):
        cells = Cells(np.repeat(rows, rows % 3).astype(np.int32), np.append(0, np.cumsum(rows % 3)))
        yield Block(cells, np.tile(rows.astype(float), (3, 1)))


@pytest.mark.parametrize("n_buckets", [1, 7])
def test_the_shuffle_keeps_rows_whole_and_forgets_their_order(n_buckets):
    whole, other = (
        Block.stacked(list(shuffled(numbered_blocks(edges), n_buckets, HoldOut(), np.random.default_rng(0))))
        for edges in ([100, 2500, 3000], [1501, 3000])
    )
    order = whole.numbers[0].astype(int)
    assert sorted(order) == list(range(3000))
    assert whole.cells.codes.tolist() == np.repeat(order, order % 3).tolist()
    assert abs(np.corrcoef(order[:-1], order[1:])[0, 1]) < 0.06
    assert abs(np.corrcoef(order, np.arange(3000))[0, 1]) < 0.06
    assert other.numbers.tolist() == whole.numbers.tolist()


def test_signal_lost_adds_up_to_the_residual_of_least_squares(rng):
    weight = rng.uniform(1, 9, 40)
    effect = rng.normal(size=40)
    column = np.append(rng.integers(8, size=38), [-1, 8]).astype(np.int32)
    assignment = Assignment.single(column, (rng.choice([-1, 1], 40) * (column >= 0)).astype(np.int8), 9)
    root = np.sqrt(weight)
    residual = np.linalg.lstsq(assignment.matrix().toarray() * root[:, None], effect * root)[1]
    lost = signal_lost(weight, effect[None], assignment)
    assert lost.sum() == pytest.approx(residual[0])
    assert lost[-2:].tolist() == pytest.approx([weight[-2] * effect[-2] ** 2, 0])
