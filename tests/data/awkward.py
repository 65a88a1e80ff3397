"""Awkward values of each type, and a slow reference for the levels that docs/schemes.md gives them."""

import datetime as dt
import math
import uuid
from collections import Counter
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa

MOMENT = dt.datetime(2020, 1, 2, 3, 4, 5)
TWINS = ["Paris", "paris", "PARIS", "paris ", "é", "e\u0301", "e", "007", "7", "7.0", "NA", "nan", "None", "true"]

# Each has its Arrow type and some values.
KINDS = {
    "text": (pa.string(), [*TWINS, 'a"b', "a,b", "東京", "1e3", "2020-01-02"]),
    "int8": (pa.int8(), [-128, 127, 0, 7]),
    "int64": (pa.int64(), [2**60 + 1, 2**60 + 2, -(2**63), 2**63 - 1, 2**53 + 1, 7]),
    "uint64": (pa.uint64(), [2**64 - 1, 2**64 - 2, 2**63, 7]),
    "int128": (pa.decimal128(38, 0), [10**37 + 1, 10**37 + 2, -(10**20), 10**20 + 1, 7]),
    "int256": (pa.decimal256(60, 0), [10**50 + 1, 10**50 + 2, 7]),
    "decimal": (pa.decimal128(30, 8), [*map(Decimal, ["1.50", "100", "0", "1e-8", "123456789012345678.00000001"])]),
    "float64": (pa.float64(), [7.0, 0.1, -0.0, 0.0, 1e22, 1e-7, 2.0**60, math.nan, math.inf]),
    "float32": (pa.float32(), [*map(np.float32, [7, 0.1, 1e-7, math.nan])]),
    "boolean": (pa.bool_(), [True, False]),
    "date": (pa.date32(), [MOMENT.date(), dt.date(1, 1, 1), dt.date(9999, 12, 31)]),
    "moment": (pa.timestamp("us"), [MOMENT, MOMENT.replace(microsecond=1), dt.datetime(2020, 1, 2)]),
    "zoned": (pa.timestamp("ns", "Asia/Tokyo"), [pd.Timestamp(10**18 + step, tz="Asia/Tokyo") for step in range(3)]),
    "duration": (pa.duration("us"), [dt.timedelta(days=1), dt.timedelta(seconds=90), dt.timedelta(microseconds=-1)]),
    "uuid": (pa.uuid(), [uuid.UUID(int=1), uuid.UUID(int=2**127)]),
}


def draw(kind, n_rows=60):
    """Values with gaps, in Python and in Arrow."""
    arrow_type, choices = KINDS[kind]
    choices = [*choices, None]
    values = [choices[at] for at in np.random.default_rng(len(kind)).permutation(np.arange(n_rows) % len(choices))]
    stored = [value.bytes if isinstance(value, uuid.UUID) else value for value in values]
    return values, pa.array(stored, arrow_type)


def level_of(value):
    if value is None or value != value:
        return None
    if isinstance(value, float | np.floating | Decimal) and math.isfinite(value) and value == int(value):
        return str(int(value))
    if isinstance(value, Decimal):
        return f"{value:f}".rstrip("0")
    if isinstance(value, dt.timedelta):
        return str(pd.Timedelta(value))
    if getattr(value, "tzinfo", None):
        return str(value.astimezone(dt.UTC))
    return str(value)


def expected(values):
    return dict(Counter(map(level_of, values)))


def counts_of(audit):
    levels = audit.levels
    return {
        level if isinstance(level, str) else None: n for level, n in zip(levels["level"], levels["count"], strict=True)
    }
