"""An audit with a Spark model, on a local cluster whose executors are processes of their own."""

import shutil
from importlib.util import find_spec


def test_what_reaches_the_driver_does_not_grow_with_the_rows(needs):
    needs(find_spec("pyspark") and shutil.which("java"), "needs the spark extra and Java")
    from simulations.user_models_spark import driver_memory, session

    with session("local-cluster[1,1,1024]") as spark:
        few, many = (driver_memory(spark, n_rows, max_iterations=1) for n_rows in (10_000, 100_000))
    assert 0.4 < many["gain_lost"] < 0.8  # 500 sites share 256 columns.
    # One number for each held-out row would add 0.14 MB.
    assert 0 < many["sent"] < few["sent"] + 0.07
