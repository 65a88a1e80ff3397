"""Numbers that a text file holds as text, with a decimal point or a decimal comma."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted

_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "\\n"]
_BOOLEANS = {"true": "1", "false": "0"}
_NUMBER_WITH_UNIT = r"[-+(]?\s*[$€£¥]?\s*[-+]?[\d.,\s]*\d\s*[%$€£¥)]?"


def _pattern(decimal: str) -> str:
    point, group = re.escape(decimal), "[,' \u00a0\u202f]" if decimal == "." else "[.' \u00a0\u202f]"
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+)"
    return rf"[-+]?(?:(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity)"


def _as_floats(text: pd.Series, decimal: str) -> pd.Series:
    """Of text that fits the pattern."""
    for separator in ".,' \u00a0\u202f".replace(decimal, ""):
        text = text.str.replace(separator, "")
    return pd.Series(np.asarray(pa.array(text.str.replace(decimal, ".")).cast(pa.float64())), text.index)


def read_numbers(column: pd.Series, decimal: str | None, expects_point: bool, remedy: str) -> pd.Series:
    """The column as floats if it holds numbers, or as it is if it holds labels. A mixture is an error.

    `expects_point` settles values such as 1.234, which a file with semicolons leaves in doubt.
    """
    if not pd.api.types.is_string_dtype(column.dtype) or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    if decimal == "." or (decimal is None and expects_point):
        with suppress(pa.ArrowInvalid):  # Most columns hold nothing but plain numbers.
            plain = pa.array(column.astype("str")).cast(pa.float64())
            numbers = np.asarray(plain)
            if np.isnan(numbers).sum() == plain.null_count:  # Arrow reads more spellings of NaN than count as missing.
                return pd.Series(numbers, column.index, name=column.name)
    codes, found = pd.factorize(column.astype("str"))
    text = pd.Series(found).str.strip().str.lower().str.replace("\u2212", "-").replace(_BOOLEANS)
    text = text[~text.isin(_MISSING)]
    marks = [decimal] if decimal else [".", ","]
    fits = {mark: text.str.fullmatch(_pattern(mark)) for mark in marks}
    readings = {mark: _as_floats(text, mark) for mark in marks if fits[mark].all()}
    name = quoted(column.name)
    if not readings:
        looks_numeric = text.str.fullmatch(_NUMBER_WITH_UNIT) | fits[marks[0]]
        if np.isin(codes, text.index[looks_numeric]).sum() <= np.isin(codes, text.index).sum() / 2:
            return column
        odd = text.index[~max(fits.values(), key=lambda fit: fit.sum())][0]
        raise InputError(
            f"{name} looks numeric, but row {np.argmax(codes == odd) + 1:,} holds {quoted(found[odd])}, which is not "
            f"a plain number like the rest. Correct it or leave the cell empty{remedy}."
        )
    first, *other = readings.values()
    if other and not first.equals(other[0]) and (text.str.contains(",").any() or not expects_point):
        odd = (first != other[0]).idxmax()
        raise InputError(
            f"{name} holds {quoted(found[odd])} in row {np.argmax(codes == odd) + 1:,}, which could be "
            f"{first[odd]:g} or {other[0][odd]:g}. Say which with --decimal . or --decimal ,"
        )
    return pd.Series(first.reindex(range(len(found) + 1)).to_numpy()[codes], column.index, name=column.name)
