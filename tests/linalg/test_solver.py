import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest
from scipy import sparse

from aliaskit.base import threads
from aliaskit.linalg import elimination, model_matrix
from aliaskit.linalg.gram import Gram
from aliaskit.linalg.model_matrix import Model
from aliaskit.linalg.solver import DirectSolver, IterativeSolver, factorise
from aliaskit.models.contrasts import Contrasts


def tagged_model(rng, n_rows=80, n_columns=90):
    """Any columns may meet in a row, with any values, and there are more of them than rows."""
    z = sparse.random_array((n_rows, n_columns), density=0.025, rng=rng, format="csr")
    return Model(z, np.column_stack([np.ones(n_rows), rng.normal(size=n_rows)]))


def dense_gram(found, weights, penalty=0.0):
    x = np.hstack([found.z.toarray(), found.x])
    return x.T @ (x * weights[:, None]) + np.diag(found.ridge(penalty))


@pytest.mark.parametrize("small_core", [5, 1500])
@pytest.mark.parametrize("seed", range(5))
def test_rank_null_space_and_inverse_equal_dense_algebra(monkeypatch, seed, small_core):
    monkeypatch.setattr(elimination, "_SMALL_CORE", small_core)
    rng = np.random.default_rng(seed)
    found, weights = tagged_model(rng), rng.uniform(0.1, 2, 80)
    direct, gram = factorise(found, weights), dense_gram(found, weights)
    assert (len(direct.rounds) > 1) == (small_core == 5)
    assert direct.rank == np.linalg.matrix_rank(gram)
    assert np.abs(gram @ direct.probes).max() < 1e-8 < np.abs(direct.probes).max()
    assert gram @ direct.solve(gram[:, :3]) == pytest.approx(gram[:, :3], abs=1e-8)

    inverse, ridge = np.linalg.inv(dense_gram(found, weights, 0.5)), factorise(found, weights, 0.5)
    index = np.arange(found.size).reshape(4, -1)
    assert ridge.inverse_blocks(index) == pytest.approx(inverse[index[:, :, None], index[:, None, :]])
    contrasts = sparse.random_array((7, found.size), density=0.2, rng=rng, format="csr")
    assert ridge.variances(contrasts) == pytest.approx(np.diag(contrasts @ inverse @ contrasts.T))


def test_sampled_variances_are_unbiased(rng):
    found, weights = tagged_model(rng, 300, 200), rng.uniform(0.1, 2, 300)
    loading = sparse.csr_array(np.ones((200, 1)))
    contrasts = Contrasts(sparse.csr_array(sparse.eye_array(200, 202)), loading, rng.random((202, 1)) / 100)
    exact = contrasts.variances(factorise(found, weights, 0.1), rng)[0]
    sampled, _ = contrasts.variances(IterativeSolver(found, weights, 0.1), rng)
    assert np.mean(sampled / exact) == pytest.approx(1, abs=0.06)


def test_a_long_chain_of_levels_is_solved_directly(rng):
    first = rng.integers(8000, size=80_000)
    codes = np.column_stack([first, 8000 + first // 2 + rng.integers(3, size=80_000)])
    z = sparse.csr_array((np.ones(codes.size), codes.ravel(), np.arange(0, codes.size + 1, 2)))
    direct = factorise(Model(z, np.ones((80_000, 1))), np.ones(80_000))
    assert isinstance(direct, DirectSolver)
    assert len(direct.pivots) <= 1500
    assert direct.rank == len(np.unique(codes)) - 1


@pytest.mark.parametrize("n_features", [3, 20])
def test_large_features_that_overlap_are_iterated_on(rng, n_features):
    """Each feature adds up to the intercept. A small null space is counted, and a larger one estimated."""
    n_levels = 2100 // n_features
    codes = rng.integers(n_levels, size=(10_000, n_features)) + n_levels * np.arange(n_features)
    z = sparse.csr_array((np.ones(codes.size), codes.ravel(), np.arange(0, codes.size + 1, n_features)))
    found = factorise(Model(z, np.ones((10_000, 1))), np.ones(10_000))
    assert isinstance(found, IterativeSolver)
    assert found.rank_is_exact == (n_features == 3)
    assert found.rank == pytest.approx(2101 - n_features, abs=0 if found.rank_is_exact else 6)
    assert found.rough_rank == pytest.approx(2101 - n_features, abs=4 * np.sqrt(2 * n_features))
    assert np.abs(found.model.predict(found.probes)).max() < 1e-7 < np.abs(found.probes).max()


@pytest.mark.parametrize("most_entries", [0, 1, 3])
def test_a_long_design_has_the_products_of_dense_algebra(rng, monkeypatch, most_entries):
    monkeypatch.setattr(model_matrix, "_LEAST_ENTRIES_FOR_KERNEL", 0)
    ends = np.append(0, rng.integers(most_entries + 1, size=2500).cumsum())
    columns = rng.integers(30, size=ends[-1]) * 3 + np.arange(ends[-1]) % 3
    z = sparse.csr_array((rng.normal(size=ends[-1]), columns, ends), (2500, 90 * bool(most_entries)))
    found = Model(z, np.column_stack([np.ones(2500), rng.normal(size=(2500, 2))]))
    weights, vector = rng.random(2500), rng.normal(size=found.size)
    gram, dense = Gram.of(found, weights), dense_gram(found, weights)
    assert found.predict(vector) == pytest.approx(np.hstack([z.toarray(), found.x]) @ vector)
    assert found.gram(weights).toarray() == pytest.approx(dense)
    assert gram.times(vector) == pytest.approx(dense @ vector)
    assert gram.diagonal == pytest.approx(dense.diagonal())


def test_sorting_the_rows_for_the_cache_changes_no_solution(rng, monkeypatch):
    monkeypatch.setattr(model_matrix, "_MOST_COLUMNS_IN_CACHE", 0)
    found, weights = tagged_model(rng), rng.uniform(0.1, 2, 80)
    assert (found.sorted_for_cache[1] != np.arange(80)).any()
    rhs = rng.normal(size=found.size)
    exact = np.linalg.solve(dense_gram(found, weights, 0.5), rhs)
    assert IterativeSolver(found, weights, 0.5).solve(rhs) == pytest.approx(exact)


def test_conjugate_gradients_give_up_early_on_a_chain(monkeypatch):
    z = sparse.csr_array(sparse.eye_array(3000, 3001) + sparse.eye_array(3000, 3001, k=1))
    steps, times = [], Gram.times
    monkeypatch.setattr(Gram, "times", lambda gram, vector: steps.append(1) or times(gram, vector))
    assert IterativeSolver(Model(z, np.ones((3000, 1))), np.ones(3000), 0.0).quick_null_part is None
    assert len(steps) < 100


def test_a_fit_in_a_worker_ends_when_its_caller_is_interrupted(rng, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    found, has_started, endings = tagged_model(rng), threading.Event(), []

    def work(is_interrupted):
        if is_interrupted:
            has_started.wait()
            raise KeyboardInterrupt
        has_started.set()
        try:
            for _ in range(2000):
                Gram.of(found, np.ones(80)).solve(1.0, np.ones(92), 1e-8)
        except CancelledError:
            endings.append("stopped")

    with pytest.raises(KeyboardInterrupt):
        threads.in_threads(work, [True, False])
    assert endings == ["stopped"]
