"""Read the model matrix of a statsmodels model or fit, with the weights that the fit gives its rows.

A model's `exog` is not always its whole design. Some models add strata, thresholds or a second equation. So each kind
of model that is understood is listed here by name, and any other is refused.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.structure.matrix import ModelMatrix, read_columns, with_terms
from aliaskit.analysis.structure.sources import read_omitted
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.io.frames import Table

# The variance of the coefficients is proportional to inverse(X'WX), with W the weights that the user gave, if any.
_LINEAR = ("OLS", "WLS", "RLM", "QuantReg")
# The same, with W the working weights, which depend on the fitted means.
_GENERALISED = ("GLM", "Logit", "Probit", "Poisson", "NegativeBinomial")
# Exact aliasing depends on X alone, but the variance has no such form.
_EXACT_ONLY = ("GLS", "GLSAR", "GEE", "MixedLM", "MNLogit")
_LEAST_WEIGHT = 1e-12  # As a share of the largest. Under separation, working weights can round to zero.


def is_statsmodels(data: object) -> bool:
    return any(kind.__module__.startswith("statsmodels.") for kind in type(data).__mro__)


def read_statsmodels(model_or_fit: Any, against: Any) -> ModelMatrix:
    model = getattr(model_or_fit, "model", model_or_fit)
    kind = type(model).__name__
    if kind not in _LINEAR + _GENERALISED + _EXACT_ONLY or (kind in _EXACT_ONLY and against is not None):
        raise InputError(
            f"alias_structure cannot read a statsmodels {kind}{' with against' * (kind in _EXACT_ONLY)}. Pass the "
            "frame and a formula, with any strata or groups after a bar, as in 'a + x | stratum'."
        )
    if model.exog is None:
        raise InputError(f"The statsmodels {kind} has no regressors (exog). Pass a regression model.")
    # A row of weight zero says nothing about any coefficient.
    weights = _prior_weights(model)
    is_used = weights != 0
    is_fitted = model is not model_or_fit
    if kind in _GENERALISED and is_fitted:
        weights = _working_weights(model, np.asarray(model_or_fit.params))

    names = list(model.data.xnames)[: model.exog.shape[1]]  # NegativeBinomial adds its dispersion.
    columns = read_columns(model.exog[is_used], names, "The model's exog")
    layout = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    source = {"input": "statsmodels", "model": kind, "formula": getattr(model, "formula", None)}
    source |= {"weights_unknown": kind in _EXACT_ONLY, "needs_fit": kind in _GENERALISED and not is_fitted}
    found = replace(with_terms(columns, layout, source), n_dropped=int((~is_used).sum()))
    if np.ptp(weights[is_used]):
        found = replace(found, weights=np.maximum(weights[is_used] / weights.max(), _LEAST_WEIGHT))
    if source["formula"] is not None:
        frame = pd.DataFrame(model.data.frame)
        rows = np.delete(np.arange(len(frame)), getattr(model.data, "missing_row_idx", []))[is_used]
        found = _with_variables(found, Table(frame.iloc[rows]), against)
    if against is None or found.omitted is not None:
        return found
    omitted = read_omitted(against, columns, len(is_used))
    return replace(found, omitted=replace(omitted, values=omitted.values[is_used]))


def _prior_weights(model: Any) -> Array:
    """Only in WLS are `weights` the user's. Other models keep the last step of a fit under that name."""
    weights = np.ones(len(model.exog))
    for name in ("weights",) if type(model).__name__ in ("WLS", "GEE") else ("iweights", "n_trials"):
        if getattr(model, name, None) is not None:
            weights = weights * getattr(model, name)
    return weights


def _working_weights(model: Any, parameters: Array) -> Array:
    """(dμ/dη)² / Var(y), times any prior weight: the expected information of each row, as in R's `glm`."""
    kind = type(model).__name__
    if kind == "GLM":
        return np.asarray(model.hessian_factor(parameters, scale=1.0, observed=False))
    mean = np.asarray(model.predict(parameters))
    if kind in ("Logit", "Probit"):
        slope = model.pdf(model.predict(parameters, which="linear"))
        return np.asarray(slope**2 / np.maximum(mean * (1 - mean), np.finfo(float).eps))
    method = getattr(model, "loglike_method", "poisson")
    excess_variance = {"poisson": 0, "geometric": mean, "nb1": parameters[-1], "nb2": parameters[-1] * mean}[method]
    return np.asarray(mean / (1 + excess_variance))


def _with_variables(model: ModelMatrix, table: Table, against: Any) -> ModelMatrix:
    """Add what the matrix does not show: levels' names, variables with no main effect, and the terms of `against`."""
    from aliaskit.analysis.structure.formula import read_formula

    groupings = {grouping.name: grouping for grouping in model.groupings}
    labels = {}
    numeric = dict(model.numeric)
    for name in dict.fromkeys(name for variables in model.terms.values() for name in variables):
        # A variable may call the user's own functions, which are not known here. Its columns then stay as they are.
        with suppress(InputError):
            alone = read_formula(table, f"0 + {name}", None)
            if alone.groupings and not alone.n_dropped:
                groupings[name] = replace(alone.groupings[0], name=name)
                labels[name] = next(iter(alone.labels.values()))
                numeric.pop(name, None)
            elif not alone.n_dropped and name not in groupings:
                numeric.setdefault(name, alone.columns)
    if isinstance(against, str):
        both = read_formula(table, model.source["formula"].rpartition("~")[2], against)
        if both.n_dropped:
            raise InputError("against is missing in some of the model's rows. Pass the frame and the formula instead.")
        groupings = {grouping.name: grouping for grouping in both.groupings} | groupings
        numeric = both.numeric | numeric
        model = replace(model, omitted=both.omitted, omitted_terms=both.omitted_terms)
    return replace(model, groupings=list(groupings.values()), labels=labels, numeric=numeric)
