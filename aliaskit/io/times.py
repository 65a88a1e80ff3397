"""Putting rows in order of time, whatever form the time column has.

Numbers, dates and ordered categories carry their own order. Text does not: "03/04/2024" sorts wrongly as text, and may
be in March or in April. So one format must read the whole column, and if several do, they must give the same order.
"""

import re
import warnings
from itertools import product

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal")
_DATES = ("datetime64", "datetime", "date")
_MISSING_TEXT = ("", "NA", "N/A", "NaN", "nan", "NaT", "None", "NULL", "null")
# Quarters, weeks and months, such as 2024Q1, 2024-W05, Q1 2024 and 03.2024. The last would pass for a number.
_PARTS_OF_YEARS = (
    r"^(?P<year>\d{4})[- ]?[QWM](?P<part>\d\d?)$",
    r"^Q(?P<part>\d)[-/ ]?(?P<year>\d{4})$",
    r"^(?P<part>0?[1-9]|1[0-2])\.(?P<year>(?:19|20)\d\d)$",
)
# Formats that pandas can read but does not always guess, mostly because their year has only two digits.
_DAY_FORMATS = (
    *("%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%m-%d-%y", "%d-%m-%y", "%y-%m-%d"),
    *("%d-%b-%y", "%d%b%Y", "%b-%y", "%m/%Y", "%B %Y", "%b %Y", "%Y %b"),
)
_CLOCK_FORMATS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_HALF_A_CENTURY = 50 * 365.25 * 86_400


def read_times(values: pd.Series, name: str) -> Array:
    """Floats that are in the order of the times, with NaN where a time is missing.

    Numbers stay as they are. Dates become seconds since 1970, and one with no zone is taken as UTC. Text is read in
    one format, so pass a whole column or all of its distinct values, never one chunk at a time. `name` is the
    column's, for errors.
    """
    if isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered:
        return np.where(values.isna(), np.nan, values.cat.codes).astype(float)
    if values.dtype.kind in "iufMm":
        return _typed_times(values, name)
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError) as error:
        raise _not_a_time(name, values.dropna().iloc[0]) from error
    times = _typed_times(pd.Series(np.asarray(distinct, object)), name)
    return np.asarray(np.append(times, np.nan)[codes])


def _typed_times(values: pd.Series, name: str) -> Array:
    held = pd.api.types.infer_dtype(values)
    if values.dtype.kind in "iuf" or held in (*_NUMBERS, "empty"):
        return _finite(values.to_numpy(float, na_value=np.nan), name)
    if values.dtype.kind == "M" or held in _DATES:
        return _seconds(pd.to_datetime(values, utc=True))
    if values.dtype.kind == "m" or held == "timedelta":
        return pd.to_timedelta(values).dt.total_seconds().to_numpy(float, na_value=np.nan)
    if held == "period":
        return _seconds(pd.Series(pd.PeriodIndex(values).to_timestamp().tz_localize("UTC")))
    text = values.astype(str).str.strip()
    is_present = ~text.isin(_MISSING_TEXT).to_numpy()
    times = np.full(len(text), np.nan)
    if is_present.any():
        times[is_present] = _text_times(text[is_present], name)
    return times


def _seconds(stamps: pd.Series) -> Array:
    instants = pd.DatetimeIndex(stamps).tz_convert(None).to_numpy()
    return np.asarray((instants - np.datetime64(0, "s")) / np.timedelta64(1, "s"))


def _finite(numbers: Array, name: str) -> Array:
    if np.isinf(numbers).any():
        raise InputError(f"The time {quoted(name)} holds infinite values. Remove those rows.")
    return numbers


def _text_times(text: pd.Series, name: str) -> Array:
    """Each way of reading is tried on one value first, because failing on a whole column is slow."""
    first = text.iloc[:1]
    for pattern in _PARTS_OF_YEARS:
        if first.str.match(pattern).all() and text.str.match(pattern).all():
            found = text.str.extract(pattern).astype(float)
            return (100 * found["year"] + found["part"]).to_numpy()
    if pd.to_numeric(first, errors="coerce").notna().all():
        numbers = pd.to_numeric(text, errors="coerce").to_numpy(float, na_value=np.nan)
        return _the_only_order([_finite(numbers, name)], text, name)
    if not np.isnan(_parsed(first, "ISO8601")).any():
        return _the_only_order([_parsed(text, "ISO8601")], text, name)
    formats = [form for form in _candidate_formats(text) if not np.isnan(_parsed(first, form)).any()]
    if not formats:
        raise _not_a_time(name, text.iloc[0])
    readings = {form: _parsed(text, form) for form in formats}
    fewest_unread = min(np.isnan(times).sum() for times in readings.values())
    plausible = [
        times
        for form, times in readings.items()
        if np.isnan(times).sum() == fewest_unread and ("%y" not in form or not np.ptp(times) > _HALF_A_CENTURY)
    ]
    if not plausible:
        raise InputError(
            f"The time {quoted(name)} has two-digit years whose century is unclear. Write all four digits."
        )
    return _the_only_order(plausible, text, name)


def _parsed(text: pd.Series, form: str) -> Array:
    return _seconds(pd.to_datetime(text, format=form, errors="coerce", utc=True))


def _candidate_formats(text: pd.Series) -> list[str]:
    """The formats that pandas guesses, and then the usual ones.

    A guess must have a year, and must not put the day straight after it, since nobody writes year, day, month. Several
    values are guessed from, because one can be ambiguous: "May" is both a month's full name and its short one.
    """
    examples = text.iloc[:: max(len(text) // 8, 1)]
    with warnings.catch_warnings(action="ignore"):  # pandas warns when a date contradicts `dayfirst`.
        guesses = [guess_datetime_format(value, dayfirst) for value, dayfirst in product(examples, (False, True))]
    guessed = [form for form in guesses if form and "%Y" in form and not re.match("%Y.%d", form)]
    return list(dict.fromkeys([*guessed, *map("".join, product(_DAY_FORMATS, _CLOCK_FORMATS))]))


def _the_only_order(readings: list[Array], text: pd.Series, name: str) -> Array:
    """The reading that understands every value. If there are several, they must agree on the order."""
    best = min(readings, key=lambda times: np.isnan(times).sum())
    if np.isnan(best).any():
        understood = text.iloc[np.argmin(np.isnan(best))]
        odd = text.iloc[np.argmax(np.isnan(best))]
        raise InputError(
            f"The time {quoted(name)} holds {quoted(odd)}, which is not a time in the format of {quoted(understood)}. "
            "Correct it, or convert the column to dates."
        )
    for other in readings:
        if other is best or np.isnan(other).any():
            continue
        differs = np.argsort(best, kind="stable") != np.argsort(other, kind="stable")
        if differs.any():
            raise InputError(
                f"The time {quoted(name)} has dates such as {quoted(text.iloc[np.argmax(best != other)])}, whose order "
                "depends on which number is the day. Write them as 2024-03-25, or convert them with "
                "pd.to_datetime(column, format=...)."
            )
    return best


def _not_a_time(name: str, value: object) -> InputError:
    return InputError(
        f"The time {quoted(name)} holds {quoted(value)}, which is not a date or a number. "
        "Pass numbers, dates, text such as 2024-03-25, or an ordered categorical."
    )
