import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from aliaskit import InputError
from aliaskit.io.times import read_times

# Out of order, each in a quarter of its own, and the last one missing.
STAMPS = pd.Series(
    pd.to_datetime(["2024-05-03 13:05", "2023-12-25 01:00", "2024-01-30 09:30", "2024-10-01 00:00", None])
)


def assert_in_the_order_of_the_stamps(values):
    times = read_times(values, "ts")
    assert times.dtype == np.float64
    np.testing.assert_array_equal(pd.Series(times).rank(), STAMPS.rank())


@pytest.mark.parametrize(
    "values",
    [
        STAMPS,
        STAMPS.dt.tz_localize("Asia/Tokyo"),
        STAMPS.dt.date,
        STAMPS.dt.to_period("M"),
        STAMPS - STAMPS[0],
        STAMPS.astype("category"),
        STAMPS.astype(pd.ArrowDtype(pa.timestamp("ms"))),
        STAMPS.astype(pd.ArrowDtype(pa.date32())),
        pd.Series([10, -1, 9, 100, None], dtype="Int64"),
        pd.Series([Decimal(10), Decimal(-1), Decimal(9), Decimal(100), None]),
        pd.Series(["10", "-1", " 9.5", "100", ""]),
        pd.Series(["2024Q2", "2023Q4", "2024Q1", "2024Q4", "NA"]),
        pd.Series(["2024-05-03", "2023-12-25T01:00:00Z", "2024-01-30 09:30", "2024-10-01T00:00:00.5+02:00", None]),
        pd.Series(pd.Categorical(["c", "z", "y", "a", None], list("zyca"), ordered=True)),
    ],
)
def test_every_type_of_time_is_ordered(values):
    assert_in_the_order_of_the_stamps(values)


@pytest.mark.parametrize(
    "form",
    [
        *("%F", "%Y/%m/%d %T", "%Y%m%d", "%Y-%m", "%G-W%V", "%F %T UTC", "%F %I:%M %p"),
        *("%m/%d/%Y", "%d/%m/%Y", "%d.%m.%Y", "%d.%m.%Y %H:%M", "%m/%d/%y", "%m/%d/%Y %I:%M %p", "%m.%Y", "%m/%Y"),
        *("%B %Y", "%b %Y", "%b %d, %Y", "%d %B %Y", "%d-%b-%y", "%a, %d %b %Y %T +0100"),
    ],
)
def test_ordinary_date_text_is_ordered(form):
    assert_in_the_order_of_the_stamps(STAMPS.dt.strftime(form))


def test_zones_are_compared_as_instants():
    text = pd.Series(["2024-03-25T10:00+09:00", "2024-03-25T05:00+00:00"])
    for values in (text, pd.Series([dt.datetime.fromisoformat(value) for value in text], dtype=object)):
        assert np.diff(read_times(values, "ts")).tolist() == [4 * 3600]


def test_day_and_month_may_be_unclear_if_the_order_is_not():
    assert np.argsort(read_times(pd.Series(["01/02/2024", "01/12/2023", "01/01/2024"]), "ts")).tolist() == [1, 2, 0]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["03/04/2024", "04/03/2024"], "which number is the day"),
        (["03/25/2024", "25/03/2024"], "'25/03/2024', which is not a time in the format of '03/25/2024'"),
        (["2024-03-25", "soon"], "'soon'"),
        (["1", "2", "?"], r"'\?'"),
        (["12/25/65", "12/25/75"], "century"),
        (["1/11/64", "1/13/68", "1/2/75"], "century"),
        (["March", "April"], "not a date or a number"),
        (["10:30", "11:30"], "not a date or a number"),
        ([True, False], "not a date or a number"),
        ([[1], [2]], "not a date or a number"),
        ([1.0, np.inf], "infinite"),
    ],
)
def test_what_has_no_clear_order_is_refused(values, message):
    with pytest.raises(InputError, match=f"'ts'.*{message}"):
        read_times(pd.Series(values), "ts")


def test_a_column_with_no_times_is_all_missing():
    assert np.isnan(read_times(pd.Series([None, None]), "ts")).all()
