"""The model matrix that `alias_structure` analyses: its named columns, its terms and the variables behind them.

Every kind of input is read into a `ModelMatrix`. This module also reads the simplest kind, a matrix that the user has
already built. Each column carries the relative error of its type of number, which decides what counts as exact.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from aliaskit.analysis.structure.relations import Grouping
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Frame, Sparse
from aliaskit.base.wording import quoted
from aliaskit.io.frames import Table, require_rows
from aliaskit.linalg.rank_basis import check_entries

INTERCEPT = "Intercept"
MAX_COLUMNS = 2**22
# The relative error allowed in a value: enough for numbers that were written out with 15 digits.
DOUBLE_PRECISION = 1e-14
SINGLE_PRECISION = 2e-7
# Sums of squares of anything in this range neither overflow nor vanish.
_SMALLEST = 1e-100
_LARGEST = 1e100
_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "date", "datetime")


@dataclass(frozen=True)
class Columns:
    """Named columns, each with the relative error that its type of number allows."""

    names: list[str]
    values: Sparse
    precision: Array

    @classmethod
    def exact(cls, names: list[str], values: Sparse) -> "Columns":
        return cls(names, values, np.full(len(names), DOUBLE_PRECISION))

    @classmethod
    def joined(cls, parts: Sequence["Columns"]) -> "Columns":
        names = [name for part in parts for name in part.names]
        check_entries(sum(part.values.nnz for part in parts))
        values = sparse.hstack([part.values for part in parts], "csr")
        return cls(names, values, np.concatenate([part.precision for part in parts]))

    @classmethod
    def of_products(cls, products: Sequence[Sequence["Columns"]], n_rows: int) -> "Columns":
        """Side by side, the interaction of each sequence of coded variables. That of none is the intercept."""
        intercept = cls.exact([INTERCEPT], sparse.csr_array(np.ones((n_rows, 1))))
        blocks = [reduce(_interaction, product) if product else intercept for product in products]
        return cls.joined(blocks or [intercept.take(np.empty(0, int))])

    def take(self, positions: Array) -> "Columns":
        return Columns([self.names[at] for at in positions], self.values[:, positions], self.precision[positions])

    def checked(self) -> "Columns":
        size = np.abs(self.values.data)
        is_bad = ~((size >= 0) & (size <= _LARGEST))
        if is_bad.any():
            name = self.names[self.values.indices[is_bad.argmax()]]
            raise InputError(
                f"The column {quoted(name)} holds {self.values.data[is_bad.argmax()]:g}, and values must be finite "
                f"and under {_LARGEST:g}. Drop or correct those rows."
            )
        is_tiny = np.zeros(len(self.names), bool)
        is_tiny[self.values.indices] = True
        is_tiny[self.values.indices[size >= _SMALLEST]] = False
        if is_tiny.any():
            raise InputError(
                f"The column {quoted(self.names[is_tiny.argmax()])} is all under {_SMALLEST:g}. Rescale it."
            )
        check_names(self.names)
        return self


@dataclass(frozen=True)
class ModelMatrix:
    """What is analysed, whatever it was read from.

    Attributes
    ----------
    columns : the fitted columns.
    terms : the variables of each term, by the term's name. A column of a plain matrix is its own term and variable.
    term : for each column, the position of its term.
    source : the arguments, for the result's `parameters`.
    groupings, labels : the categorical variables, and their levels' names by variable.
    numeric : the columns of each numeric variable. One such as `poly(x, 2)` has several.
    omitted, omitted_terms : the columns that `against` names, and the variables of each of its terms.
    n_dropped, most_missing : the rows left out, and the variable most often missing, or None if their weight is zero.
    weights : each row's weight in the user's fit, if they differ.
    """

    columns: Columns
    terms: dict[str, list[str]]
    term: Array
    source: dict[str, Any]
    groupings: list[Grouping] = field(default_factory=list)
    labels: dict[str, pd.Index] = field(default_factory=dict)
    numeric: dict[str, Columns] = field(default_factory=dict)
    omitted: Columns | None = None
    omitted_terms: list[list[str]] = field(default_factory=list)
    n_dropped: int = 0
    most_missing: str | None = None
    weights: Array | None = None

    @cached_property
    def numbers(self) -> dict[str, Array]:
        """The values of each numeric variable that has one column."""
        return {name: each.values.toarray()[:, 0] for name, each in self.numeric.items() if len(each.names) == 1}

    def with_two_level_factors(self) -> "ModelMatrix":
        """A number that takes two values, such as -1 and 1, is a factor too, like one that is written as text."""
        groupings = list(self.groupings)
        labels = dict(self.labels)
        for name, values in self.numbers.items():
            low, high = values.min(), values.max()
            if low < high and ((values == low) | (values == high)).all():
                groupings.append(Grouping(name, (values == high).astype(np.int32), 2))
                labels[name] = pd.Index([f"{low:g}", f"{high:g}"])
        names = [name for variables in self.terms.values() for name in variables] if groupings else []
        groupings.sort(key=lambda grouping: [*names, grouping.name].index(grouping.name))
        return replace(self, groupings=groupings, labels=labels)


def check_columns(n_columns: int, what: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise InputError(f"{what} has {n_columns:,} columns, past the limit of {MAX_COLUMNS:,}. Use a smaller design.")


def is_number(series: pd.Series) -> bool:
    if series.dtype == object:
        return pd.api.types.infer_dtype(series.dropna()) in _NUMBERS
    return series.dtype.kind in "biufmM"


def as_floats(series: pd.Series) -> Array:
    """Numbers, with times as seconds since 1970, and NaN for a missing value."""
    if series.dtype.kind == "M" or pd.api.types.infer_dtype(series) in ("date", "datetime"):
        series = pd.to_datetime(series, utc=True) - pd.Timestamp(0, tz="UTC").as_unit("s")
    if series.dtype.kind == "m":
        series = series.dt.total_seconds()
    return series.to_numpy(float, na_value=np.nan)


def precision_of(values: Sparse, is_single: Array | bool) -> Array:
    """Whole numbers, such as indicators, are exact in single precision too."""
    has_fractions = np.zeros(values.shape[1], bool)
    if np.any(is_single):
        has_fractions[values.indices[(values.data != np.round(values.data)) | (np.abs(values.data) > 2**24)]] = True
    return np.where(has_fractions & is_single, SINGLE_PRECISION, DOUBLE_PRECISION)


def is_single_precision(dtype: Any) -> bool:
    return bool(dtype.kind == "f" and getattr(dtype, "subtype", dtype).itemsize < 8)


def read_columns(data: Frame, names: Sequence[str] | None, argument: str) -> Columns:
    """A dense or sparse matrix, or a frame of numbers."""
    columns = _sparse_columns(data, argument) if sparse.issparse(data) else _dense_columns(data, argument)
    require_rows(columns.values.shape[0], argument)
    if names is None:
        return columns.checked()
    if isinstance(names, str) or len(names) != len(columns.names):
        raise InputError(f"names must list a name for each of the {len(columns.names):,} columns; got {quoted(names)}.")
    return replace(columns, names=[str(name) for name in names]).checked()


def read_matrix(data: Frame, names: Sequence[str] | None) -> ModelMatrix:
    """A matrix that patsy or formulaic made knows its terms."""
    layout = vars(data).get("design_info") if isinstance(data, pd.DataFrame) else getattr(data, "design_info", None)
    if type(data).__module__.startswith("formulaic"):
        layout = data.model_spec
        data = data.__wrapped__
    if names is None and layout is not None:
        names = list(layout.column_names)
    return with_terms(read_columns(data, names, "data"), layout, {"input": "matrix"})


def with_terms(columns: Columns, layout: Any, source: dict[str, Any]) -> ModelMatrix:
    """`layout` is patsy's DesignInfo or formulaic's ModelSpec. Without one, each column is a term."""
    if getattr(layout, "term_slices", None) is None:
        terms = {name: [name] for name in columns.names}
        return ModelMatrix(columns, terms, np.arange(len(terms)), source)
    terms = {}
    groupings = []
    numeric = {}
    term = np.empty(len(columns.names), np.intp)
    for at, (key, span) in enumerate(layout.term_slices.items()):
        variables = [name for factor in key.factors if (name := getattr(factor, "code", None) or str(factor)) != "1"]
        terms[":".join(variables) or INTERCEPT] = variables
        term[span] = at
        if len(variables) != 1:
            continue
        name = variables[0]
        block = columns.take(np.arange(span.start, span.stop))
        if name.startswith("C(") or (len(block.names) > 1 and indicator_codes(block.values) is not None):
            # Under any contrasts, the rows of one level are equal, and so are their weighted sums.
            sums, codes = np.unique(block.values @ np.exp(np.linspace(0, 1, len(block.names))), return_inverse=True)
            groupings.append(Grouping(name, codes, len(sums)))
        else:
            numeric[name] = block
    return ModelMatrix(columns, terms, term, source, groupings, numeric=numeric)


def indicator_codes(block: Sparse) -> Array | None:
    """The column that each row marks, or one past the last if it marks none. None if these are not indicators."""
    n_marked = np.diff(block.indptr)
    if (n_marked > 1).any() or (block.data != 1).any():
        return None
    codes = np.full(block.shape[0], block.shape[1])
    codes[n_marked == 1] = block.indices
    return codes


def _interaction(first: Columns, second: Columns) -> Columns:
    """The product of every column of one with every column of the other, with the first changing fastest."""
    left = first.values
    right = second.values
    n_left = np.diff(left.indptr)
    n_pairs = n_left * np.diff(right.indptr)
    ends = np.append(0, np.cumsum(n_pairs))
    row = np.repeat(np.arange(len(n_pairs)), n_pairs)
    at_right, at_left = np.divmod(np.arange(ends[-1]) - ends[row], n_left[row])
    at_left += left.indptr[row]
    at_right += right.indptr[row]
    with np.errstate(over="ignore"):  # Infinite values are reported later, with the column's name.
        values = left.data[at_left] * right.data[at_right]
    columns = left.indices[at_left] + left.shape[1] * right.indices[at_right]
    names = [f"{inner}:{outer}" for outer in second.names for inner in first.names]
    precision = np.maximum.outer(second.precision, first.precision).ravel()
    return Columns(names, sparse.csr_array((values, columns, ends), (len(n_pairs), len(names))), precision)


def _sparse_columns(data: Frame, argument: str) -> Columns:
    if data.ndim != 2 or data.dtype.kind not in "biuf" or not data.shape[1]:
        raise InputError(f"{argument} must have columns of real numbers; got shape {data.shape} of {data.dtype}.")
    check_columns(data.shape[1], argument)
    values: Sparse = sparse.csr_array(data).astype(float)
    values.sum_duplicates()
    values.eliminate_zeros()
    names = [f"x{at}" for at in range(values.shape[1])]
    return Columns(names, values, precision_of(values, is_single_precision(data.dtype)))


def _dense_columns(data: Frame, argument: str) -> Columns:
    table = Table(data, argument)
    if not table.names:
        raise InputError(f"{argument} has no columns. Pass at least one.")
    check_names(table.names)
    table = table.with_rows(table.names, "alias_structure")
    columns = [table.series(name) for name in table.names]
    values = sparse.hstack([_numeric_column(column, argument) for column in columns], "csc").tocsr()
    is_single = np.array([is_single_precision(column.dtype) for column in columns])
    return Columns(table.names, values, precision_of(values, is_single))


def check_names(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"Two columns are named {quoted(Counter(names).most_common(1)[0][0])}. Rename one.")


def _numeric_column(series: pd.Series, argument: str) -> "sparse.csc_array[Any]":
    if not is_number(series.infer_objects()):
        raise InputError(
            f"The column {quoted(series.name)} of {argument} is not numeric. For a table of categories, pass a formula "
            "such as 'a + b', or a list of features."
        )
    return sparse.csc_array(as_floats(series)[:, None])
