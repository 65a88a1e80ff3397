"""Find how much memory this process may use, so that work can be sized, or left out, before it is started."""

from functools import cache


@cache
def machine_memory() -> float:
    """In bytes. DuckDB knows the limits of containers and batch schedulers, and its default is 80% of the memory."""
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        [(default,)] = connection.execute("SELECT current_setting('memory_limit')").fetchall()
    size, unit = default.split()
    return float(float(size) * 1024 ** "bKMGTP".index(unit[0]) / 0.8)
