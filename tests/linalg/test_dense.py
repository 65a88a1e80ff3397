import os

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from aliaskit.base.blas import serial_blas
from aliaskit.linalg.rank_basis import ordered_basis
from aliaskit.linalg.solver import pivoted_factor


def test_only_the_ordered_basis_tells_epoch_seconds_from_a_constant(rng):
    """This is why there are two factorisations."""
    columns = np.column_stack([np.ones(100), 1.7e9 + rng.uniform(0, 10, 100)])
    columns /= np.linalg.norm(columns, axis=0)
    assert len(pivoted_factor(columns.T @ columns, 1e-14)[0]) == 1
    assert ordered_basis(sparse.csr_array(columns), np.full(2, 1e-14)).is_kept.all()


@pytest.mark.parametrize("rank", [0, 1, 60, 100])
def test_the_factor_of_the_pivoted_block(rng, rank):
    roots = rng.normal(size=(100, rank))
    matrix = roots @ roots.T
    factor, order = pivoted_factor(np.triu(matrix), 1e-9)
    assert len(factor) == rank
    assert np.tril(factor) @ np.tril(factor).T == pytest.approx(matrix[np.ix_(order, order)])


def test_overlapping_limits_on_blas_end_with_the_last_or_with_a_fork():
    def threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with threadpool_limits(2):
        first, second = serial_blas(), serial_blas()
        first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
        assert 1 in threads()
        if hasattr(os, "fork"):
            if not (child := os.fork()):
                os._exit(threads() != {2})
            assert os.waitpid(child, 0)[1] == 0
        second.__exit__(None, None, None)
        assert threads() == {2}
