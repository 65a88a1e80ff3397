"""Covariates: the unhashed columns of a model, as numbers, categories, splines or bins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.outcome import as_numbers
from aliaskit.io.counting import code_feature

FORMS = ("numeric", "categorical", "spline", "bins")
MAX_TERMS = 500
_DEFAULT_SIZE = {"spline": 8, "bins": 10}


@dataclass(frozen=True)
class Covariate:
    name: str
    kind: str
    values: Array  # Numbers, or codes into `labels`.
    size: int = 0
    labels: tuple[str, ...] = ()

    @classmethod
    def read(cls, series: pd.Series, form: Any) -> "Covariate":
        """`form` is a kind, or a kind and its number of knots or bins."""
        name = str(series.name)
        kind, size = form if isinstance(form, tuple | list) and len(form) == 2 else (form or "auto", None)
        checks.choice(f"form for the covariate {quoted(name)}:", kind, ("auto", *FORMS))
        is_categorical = kind == "categorical" or (kind == "auto" and isinstance(series.dtype, pd.CategoricalDtype))
        numbers = None if is_categorical else as_numbers(series, f"The covariate {quoted(name)}")
        if numbers is not None:
            size = _DEFAULT_SIZE.get(kind, 2) if size is None else size
            return cls(name, kind, numbers, checks.whole_number(f"The size of {quoted(name)}", size, 2, MAX_TERMS))
        if kind not in ("auto", "categorical"):
            raise InputError(f"The covariate {quoted(name)} holds text, and {kind!r} needs numbers. Convert it.")
        feature, codes = code_feature(name, series)
        if len(feature) > MAX_TERMS:
            raise InputError(
                f"The covariate {quoted(name)} has {len(feature):,} levels, past the limit of {MAX_TERMS}. List it "
                "in features, or convert it to numbers if it is a quantity."
            )
        order = feature.alphabetical()
        return cls(
            name,
            "categorical",
            np.argsort(order)[codes],
            labels=tuple(feature.take(order).levels.to_pylist()),
        )

    def terms(self, train: Array | slice) -> tuple[list[str], Array]:
        """Names and values of its columns, with knots and edges from the rows `train`. The first category,
        bin or spline is the baseline, and gets no column."""
        if self.kind == "categorical":
            return [f"{self.name}[{label}]" for label in self.labels[1:]], _indicators(self.values, len(self.labels))
        seen = self.values[train]
        if self.kind == "bins":
            edges = np.quantile(seen, np.arange(1, self.size) / self.size, method="inverted_cdf")
            # Nothing lies above an edge at the maximum, so it moves down to give the tied top values a bin.
            edges = np.unique(np.minimum(edges, seen[seen < seen.max()].max(initial=seen.min())))
            names = [f"{self.name}[bin {at + 2}: over {edge:.4g}]" for at, edge in enumerate(edges)]
            return names, _indicators(np.searchsorted(edges, self.values), len(edges) + 1)
        knots = np.unique(np.quantile(seen, np.linspace(0, 1, self.size))) if self.kind == "spline" else ()
        if len(knots) < 2:
            return [self.name], self.values[:, None]
        from sklearn.preprocessing import SplineTransformer

        splines = SplineTransformer(knots=np.array(knots)[:, None]).set_output(transform="default")
        basis = splines.fit_transform(self.values[:, None])[:, 1:]
        return [f"{self.name}[spline {at + 1}]" for at in range(basis.shape[1])], basis


def is_spline_term(name: str) -> bool:
    """One basis function's coefficient means little alone, so verdicts and figures pass over it."""
    return "[spline " in name


def _indicators(codes: Array, size: int) -> Array:
    return np.asarray(codes[:, None] == np.arange(1, size), dtype=float)


def covariate_forms(covariates: Any) -> dict[Any, Any]:
    """A name, a list of names, or a mapping from name to form, as that mapping."""
    if isinstance(covariates, Mapping):
        return dict(covariates)
    return dict.fromkeys([] if covariates is None else [covariates] if isinstance(covariates, str) else covariates)


def covariate_terms(covariates: list[Covariate], n_rows: int, train: Array | slice) -> tuple[list[str], Array]:
    parts = [covariate.terms(train) for covariate in covariates]
    return [name for names, _ in parts for name in names], np.hstack([np.empty((n_rows, 0)), *(x for _, x in parts)])
