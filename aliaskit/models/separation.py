"""Covariates that predict a binomial or Poisson outcome perfectly on some rows.

Their coefficients are infinite, and those rows say nothing about any other. So the rows are set aside, which gives
the limit of the likelihood (Correia, Guimaraes and Zylkin, The Stata Journal 20, 2020).
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aliaskit.base.errors import option
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.response import Response
from aliaskit.io.covariates import Covariate
from aliaskit.linalg.model_matrix import ConvergenceError


@dataclass(frozen=True)
class Separation:
    covariates: list[Covariate]  # Each categorical one has a baseline that keeps some rows.
    is_kept: Array
    n_rows: dict[str, int]  # The rows set aside for each covariate that has any.


def find_separation(covariates: Sequence[Covariate], response: Response) -> Separation:
    """Look at one covariate at a time, until setting rows aside reveals no more."""
    is_kept = np.ones(len(response), bool)
    n_rows: dict[str, int] = {}
    is_settled = response.family == "gaussian"
    while not is_settled:
        is_settled = True
        for covariate in covariates:
            kept = np.flatnonzero(is_kept) if n_rows else slice(None)
            is_certain = _certain_rows(covariate, response, kept)
            if not is_certain.any():
                continue
            is_settled = False
            is_kept[kept] = ~is_certain
            n_rows[covariate.name] = n_rows.get(covariate.name, 0) + int(is_certain.sum())
            if not is_kept.any():
                raise ConvergenceError(
                    f"The fit did not converge: {quoted(covariate.name)} predicts the outcome perfectly in every "
                    f"row, so nothing is left to estimate. Remove it from {option('covariates')}."
                )
    return Separation([_with_kept_baseline(covariate, is_kept) for covariate in covariates], is_kept, n_rows)


def _certain_rows(covariate: Covariate, response: Response, rows: Array | slice) -> Array:
    is_event = response.values[rows] > 0
    is_binomial = response.family == "binomial"
    if covariate.kind in ("categorical", "bins"):
        codes = covariate.codes()[rows]
        n_events = np.bincount(codes, is_event)
        is_certain = (n_events == 0) | (is_binomial & (n_events == np.bincount(codes)))
        return np.asarray(is_certain[codes])

    values = covariate.values[rows]
    for signed in (values, -values):
        # No row without an event may lie above the lowest event. For counts, all events must lie on that line too.
        line = signed[is_event].min()
        top = signed[~is_event].max(initial=-np.inf)
        if is_binomial and top < line:
            return np.ones(len(values), bool)
        if top <= line and (is_binomial or signed[is_event].max() == line) and (signed != line).any():
            return np.asarray(signed != line)
    return np.zeros(len(values), bool)


def _with_kept_baseline(covariate: Covariate, is_kept: Array) -> Covariate:
    if covariate.kind != "categorical":
        return covariate
    first = int(covariate.values[is_kept].min())
    order = [first, *range(first), *range(first + 1, len(covariate.labels))]
    labels = tuple(covariate.labels[at] for at in order)
    return replace(covariate, values=np.argsort(order)[covariate.values], labels=labels)
