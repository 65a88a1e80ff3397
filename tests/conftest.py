import os

import numpy as np
import pytest

os.environ.setdefault("MPLBACKEND", "agg")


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
