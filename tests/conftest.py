import os
import shutil
import sys
from importlib.util import find_spec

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


@pytest.fixture(scope="module")
def spark(needs, pytestconfig):
    needs(find_spec("pyspark") and shutil.which("java"), "needs the spark extra and Java")
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    options = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.sql.shuffle.partitions": "2",
        "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",  # Starts sooner.
        "spark.executorEnv.PYTHONPATH": str(pytestconfig.rootpath),
    }
    session = SparkSession.builder.master("local[2]").config(map=options).getOrCreate()
    yield session
    session.stop()
