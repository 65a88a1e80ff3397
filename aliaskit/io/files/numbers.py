"""Convert a column of text to numbers, with a decimal point or a decimal comma.

The decimal mark is the one under which every value is a number. Where both fit and give different numbers, or where
words are mixed with numbers, an error names the row. DuckDB does the work, so the column never has to fit in memory.
"""

import re

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.io.engines import literal
from aliaskit.io.files.source import Source

_MISSING = "('', 'na', 'n/a', '#n/a', 'nan', 'null', 'none', '<na>', '\\n')"
_GROUP_MARKS = "' \u00a0\u202f"
_NUMBER_WITH_UNIT = r"[-+(]?\s*[$€£¥]?\s*[-+]?[\d.,\s]*\d\s*[%$€£¥)]?"
_PLACEHOLDER = r"[^\pL\pN]+"  # Such as ? or --.


def as_numbers(source: Source, rows: str, cell: str, name: str, remedy: str = "") -> str:
    """The SQL for a column of text: as floats if it holds numbers, or as it is if it holds labels.

    A mixture is an error, to which `remedy` is added.
    """
    decimal = source.dialect.decimal
    expects_point = decimal == "." or (decimal is None and not source.has_semicolons)
    is_plain = f"isfinite(try_cast({cell} AS DOUBLE)) AND NOT contains({cell}, '_') AND NOT contains({cell}, '+-')"
    if expects_point and not source.query(
        f"FROM ({rows}) WHERE {cell} IS NOT NULL AND ({is_plain}) IS NOT true LIMIT 1"
    ):
        return f"{cell}::DOUBLE"  # Most columns hold nothing but plain numbers.

    text = _tidied(cell)
    values = f"SELECT {text} AS text, count(*) AS n FROM ({rows}) GROUP BY {cell} HAVING text IS NOT NULL"
    marks = [decimal] if decimal else [".", ","]
    n_misfits = ", ".join(f"count(*) FILTER (NOT {_fits('text', mark)})" for mark in marks)
    misfits = dict(zip(marks, source.query(f"SELECT {n_misfits} FROM ({values})")[0], strict=True))
    best = min(marks, key=misfits.__getitem__)
    if misfits[best]:
        if not _looks_numeric(source, values, best):
            return cell
        row, found = _first(source, rows, cell, f"NOT {_fits(text, best)}")
        raise InputError(
            f"{quoted(name)} looks numeric, but row {row:,} holds {quoted(found)}, which is not a plain number like "
            f"the rest. Correct it or leave the cell empty{remedy}."
        )
    if len(marks) > 1 and not any(misfits.values()):
        _check_one_reading(source, rows, cell, name, expects_point)
    return _value(text, best)


def _tidied(cell: str) -> str:
    text = f"replace(lower(trim({cell}, ' \t\r\n\u00a0\u202f')), '\u2212', '-')"
    unworded = f"CASE {text} WHEN 'true' THEN '1' WHEN 'false' THEN '0' ELSE {text} END"
    return f"CASE WHEN {text} NOT IN {_MISSING} THEN {unworded} END"


def _separators(decimal: str) -> str:
    return ".,".replace(decimal, "") + _GROUP_MARKS


def _fits(text: str, decimal: str) -> str:
    point = re.escape(decimal)
    whole = f"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{_separators(decimal)}][0-9]{{3}})+)"
    pattern = f"[-+]?(?:(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"
    return f"regexp_full_match({text}, {literal(pattern)})"


def _value(text: str, decimal: str) -> str:
    return f"translate({text}, {literal(decimal + _separators(decimal))}, '.')::DOUBLE"


def _looks_numeric(source: Source, values: str, decimal: str) -> bool:
    """Whether most rows, or most distinct values, are numbers. A placeholder is neither a number nor a label."""
    is_number = f"({_fits('text', decimal)} OR regexp_full_match(text, {literal(_NUMBER_WITH_UNIT)}))"
    [(is_numeric,)] = source.query(
        f"""SELECT sum(n) FILTER ({is_number}) > sum(n) / 2 OR count(*) FILTER ({is_number}) > count(*) / 2
        FROM ({values}) WHERE NOT regexp_full_match(text, {literal(_PLACEHOLDER)})"""
    )
    return bool(is_numeric)


def _check_one_reading(source: Source, rows: str, cell: str, name: str, expects_point: bool) -> None:
    """Every value fits both marks. A point is taken as decimal unless the file has semicolons."""
    text = _tidied(cell)
    is_in_doubt = f"contains({cell}, ',')" if expects_point else f"{_value(text, '.')} != {_value(text, ',')}"
    readings = source.query(
        f"SELECT {_value(text, '.')}, {_value(text, ',')} FROM ({rows}) WHERE {is_in_doubt} LIMIT 1"
    )
    for with_point, with_comma in readings:
        row, found = _first(source, rows, cell, is_in_doubt)
        raise InputError(
            f"{quoted(name)} holds {quoted(found)} in row {row:,}, which could be {with_point:g} or {with_comma:g}. "
            "Say which with --decimal . or --decimal ,"
        )


def _first(source: Source, rows: str, cell: str, condition: str) -> tuple[int, str]:
    numbered = f"SELECT row_number() OVER () AS number, {cell} FROM ({rows})"
    [(row, found)] = source.query(f"FROM ({numbered}) WHERE {condition} LIMIT 1")
    return row, found
