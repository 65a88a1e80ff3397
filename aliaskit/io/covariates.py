"""Turn covariates, the columns of a model that are not hashed, into columns of a model matrix.

A covariate enters as a number, as indicators of its categories or bins, or as a spline. `Covariate` holds one as it
was read, and `Terms` the matrix of several. Knots and bin edges come from the training rows alone.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array, Sparse
from aliaskit.base.wording import listing, quoted
from aliaskit.data.outcome import as_numbers, marks_among_numbers
from aliaskit.io.cells import code_feature

FORMS = ("numeric", "categorical", "spline", "bins")
MAX_TERMS = 500
_DEFAULT_SIZE = {"spline": 8, "bins": 10}


@dataclass(frozen=True)
class Term:
    """One column of a model that belongs to a covariate."""

    name: str  # Such as "age", "year[1999]" or "age[spline 2]".
    covariate: str
    kind: str  # One of FORMS.

    @property
    def is_indicator(self) -> bool:
        return self.kind in ("categorical", "bins")


@dataclass(frozen=True)
class Covariate:
    """One covariate's value in each row, and the form in which it enters a model."""

    name: str
    kind: str  # One of FORMS.
    values: Array  # Numbers, or codes into `labels`.
    size: int = 0
    labels: tuple[str, ...] = ()

    @classmethod
    def read(cls, series: pd.Series, form: object) -> "Covariate":
        """`form` is None, a kind, or a kind and its number of knots or bins."""
        name = str(series.name)
        kind, size = form if isinstance(form, tuple | list) and len(form) == 2 else (form or "auto", None)
        kind = checks.choice(f"form for the covariate {quoted(name)}:", kind, ("auto", *FORMS))
        if kind == "categorical" or (kind == "auto" and isinstance(series.dtype, pd.CategoricalDtype)):
            return cls._of_categories(name, series)
        numbers = as_numbers(series, f"The covariate {quoted(name)}")
        if numbers is None and kind == "auto":
            _refuse_numbers_with_placeholders(name, series)
            return cls._of_categories(name, series)
        if numbers is None:
            raise InputError(f"The covariate {quoted(name)} holds text, and {kind!r} needs numbers. Convert it.")
        if size is None:
            size = _DEFAULT_SIZE.get(kind, 2)
        size = checks.whole_number(f"The size of {quoted(name)}", size, 2, MAX_TERMS)
        return cls(name, "numeric" if kind == "auto" else kind, numbers, size)

    @classmethod
    def _of_categories(cls, name: str, series: pd.Series) -> "Covariate":
        feature, codes = code_feature(name, series)
        if len(feature) > MAX_TERMS:
            raise InputError(
                f"The covariate {quoted(name)} has {len(feature):,} levels, past the limit of {MAX_TERMS}. List it "
                f"in {option('features')}, or convert it to numbers if it is numeric."
            )
        order = feature.alphabetical()
        labels = tuple(feature.take(order).levels.to_pylist())
        return cls(name, "categorical", np.argsort(order)[codes], labels=labels)

    def columns(self, train: Array | slice) -> tuple[list[Term], "Array | Sparse"]:
        """Its terms and their values, with knots and edges from the rows `train`.

        The first category, bin or spline is the baseline, and gets no column. Indicators are sparse.
        """
        if self.kind == "categorical":
            return self._terms(self.labels[1:]), _indicators(self.values, len(self.labels))
        if self.kind == "bins":
            edges = _bin_edges(self.values[train], self.size)
            labels = [f"bin {at + 2}: over {edge:.4g}" for at, edge in enumerate(edges)]
            return self._terms(labels), _indicators(np.searchsorted(edges, self.values), len(edges) + 1)
        if self.kind == "spline" and np.ptp(self.values[train]) > 0:
            basis = self.spline_basis(self.values, train)
            return self._terms([f"spline {at + 1}" for at in range(basis.shape[1])]), basis
        return [Term(self.name, self.name, "numeric")], self.values[:, None]

    def codes(self) -> Array:
        """Each row's category or bin."""
        if self.kind == "bins":
            return np.searchsorted(_bin_edges(self.values, self.size), self.values)
        return self.values

    def spline_basis(self, points: Array, train: Array | slice = slice(None)) -> Array:
        """Cubic B-splines at `points`, less the first, with knots at quantiles of the rows `train`."""
        from sklearn.preprocessing import SplineTransformer

        knots = np.unique(np.quantile(self.values[train], np.linspace(0, 1, self.size)))
        splines = SplineTransformer(knots=knots[:, None]).set_output(transform="default")
        return np.asarray(splines.fit_transform(points[:, None])[:, 1:])

    def _terms(self, labels: Sequence[str]) -> list[Term]:
        return [Term(f"{self.name}[{label}]", self.name, self.kind) for label in labels]


@dataclass(frozen=True)
class Terms:
    """The columns that covariates add to a model. Memory follows the rows, however many categories there are."""

    described: tuple[Term, ...]  # In the user's order.
    dense: Array  # Rows by the numeric and spline terms.
    indicators: Sparse  # Rows by the terms of categories and bins.

    @classmethod
    def of(cls, covariates: Sequence[Covariate], n_rows: int, train: Array | slice = slice(None)) -> "Terms":
        described: list[Term] = []
        dense = [np.empty((n_rows, 0))]
        indicators = []
        for covariate in covariates:
            terms, values = covariate.columns(train)
            described += terms
            if isinstance(values, np.ndarray):
                dense.append(values)
            else:
                indicators.append(values)
        stacked = sparse.hstack(indicators, "csr") if indicators else sparse.csr_array((n_rows, 0))
        return cls(tuple(described), np.hstack(dense), sparse.csr_array(stacked))

    def __len__(self) -> int:
        return len(self.described)

    @property
    def names(self) -> list[str]:
        return [term.name for term in self.described]

    @property
    def is_indicator(self) -> Array:
        return np.array([term.is_indicator for term in self.described], bool)

    @property
    def position(self) -> Array:
        """Each term's column, were `dense` and then `indicators` set side by side."""
        return np.argsort(np.argsort(self.is_indicator, kind="stable"))

    def take(self, rows: Array | slice) -> "Terms":
        return replace(self, dense=self.dense[rows], indicators=self.indicators[rows])

    def columns(self, positions: Array) -> "Array | Sparse":
        """Rows by some terms of one covariate."""
        if self.is_indicator[positions].any():
            return sparse.csr_array(self.indicators[:, self.position[positions] - self.dense.shape[1]])
        return self.dense[:, self.position[positions]]

    def matrix(self) -> Sparse:
        """Rows by terms, in the order of `described`."""
        both = sparse.hstack([sparse.csr_array(self.dense), self.indicators], "csr")
        return sparse.csr_array(both)[:, self.position]


def _refuse_numbers_with_placeholders(name: str, series: pd.Series) -> None:
    """Numbers that a placeholder such as "?" has turned into text would be read as categories by mistake."""
    feature, _ = code_feature(name, series)
    if marks := marks_among_numbers(feature.levels.to_pylist()):
        raise InputError(
            f"The covariate {quoted(name)} holds numbers beside {listing([quoted(mark) for mark in marks])}. Make "
            "those missing and convert it to numbers, or give it the form 'categorical'."
        )


def _bin_edges(values: Array, n_bins: int) -> Array:
    edges = np.quantile(values, np.arange(1, n_bins) / n_bins, method="inverted_cdf")
    # Nothing lies above an edge at the maximum, so it moves down to give the tied top values a bin.
    below_top = values[values < values.max()].max(initial=values.min())
    return np.unique(np.minimum(edges, below_top))


def _indicators(codes: Array, size: int) -> Sparse:
    """A column for each code but 0."""
    has_column = codes > 0
    ends = np.concatenate([[0], np.cumsum(has_column)]).astype(np.int32)
    columns = (codes[has_column] - 1).astype(np.int32)
    return sparse.csr_array((np.ones(len(columns)), columns, ends), shape=(len(codes), size - 1))


def covariate_forms(covariates: Any) -> dict[Any, object]:
    """A name, a list of names, or a mapping from name to form, as that mapping."""
    if isinstance(covariates, Mapping):
        return dict(covariates)
    return dict.fromkeys(checks.as_list(covariates))
