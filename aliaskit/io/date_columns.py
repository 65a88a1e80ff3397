"""Notice a column of dates, so that a verdict on shuffled rows can say how to score later rows instead."""

import re
from collections.abc import Collection

import pandas as pd

from aliaskit.io.frames import Table

_COLUMNS_SEARCHED = 200
_ROWS_SEARCHED = 20
_DATE_TEXT = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?\b|\d\d?[-/.]\d\d?[-/.]\d{4}\b")
_USUAL_NAMES = ("timestamp", "datetime", "date", "ts", "year")


def find_date_column(table: Table, taken: Collection[str]) -> str | None:
    """A column outside `taken` that seems to hold each row's date: by its type or its text, or else by its name."""
    names = [name for name in table.names[:_COLUMNS_SEARCHED] if name not in taken and table.names.count(name) == 1]
    first_rows = _first_rows(table, names)
    found = [name for name, values in first_rows.items() if _holds_dates(values.dropna())]
    named = [name for usual in _USUAL_NAMES for name in names if name.lower() == usual]
    return next(iter([*found, *named]), None)


def _first_rows(table: Table, names: list[str]) -> dict[str, pd.Series]:
    if table.engine is None:
        return {name: pd.Series(table.column(name), copy=False).iloc[:_ROWS_SEARCHED] for name in names}
    schema = table.engine.collect_schema()
    names = [name for name in names if str(schema[name]).startswith(("Date", "String"))]
    if not names:
        return {}
    head = table.select(names).head(_ROWS_SEARCHED)
    rows = (head.collect() if table.is_lazy else head).to_pandas()
    return {name: rows.iloc[:, at] for at, name in enumerate(names)}


def _holds_dates(values: pd.Series) -> bool:
    held = pd.api.types.infer_dtype(values) if len(values) else "empty"
    return held in ("datetime64", "datetime", "date") or (held == "string" and all(map(_DATE_TEXT.match, values)))
