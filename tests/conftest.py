import os

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

os.environ.setdefault("MPLBACKEND", "agg")


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread_a_worker():
    """BLAS's threads spin while they wait, which makes tests in several processes up to 100 times slower."""
    import scipy.linalg  # noqa: F401  It brings a BLAS of its own.

    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None):
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture(scope="session")
def ratings():
    from simulations.datasets import load

    return load("InstEval").frame


@pytest.fixture(scope="session")
def needs():
    """Skip for want of an optional tool, except where CI has promised to install it."""

    def check(is_there, reason):
        if not is_there:
            (pytest.fail if os.environ.get("ALIASKIT_TEST_EVERYTHING") else pytest.skip)(reason)

    return check
