"""`alias_structure`: find which terms of a linear model the data cannot tell apart.

The input is read into a model matrix, whose exact dependencies give the rank and the equations. The causes come from
the variables: nested factors, empty cells, or the defining relation of a fractional factorial design.
"""

import math
from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from aliaskit.analysis.structure import partial
from aliaskit.analysis.structure.fitted import is_statsmodels, read_statsmodels
from aliaskit.analysis.structure.fraction import Fraction, find_fraction
from aliaskit.analysis.structure.matrix import DOUBLE_PRECISION, ModelMatrix, read_matrix
from aliaskit.analysis.structure.relations import Relation, constant_among, relations_among
from aliaskit.analysis.structure.result import AliasStructure
from aliaskit.analysis.structure.sources import read_encoded, read_omitted
from aliaskit.analysis.structure.terms import column_dependencies, describe_terms
from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import showing_progress
from aliaskit.base.types import Array, Estimator, Frame
from aliaskit.io.frames import Table

_MOST_CELLS = 1000


@showing_progress("Finding aliases")
def alias_structure(
    data: Frame,
    formula: str | Sequence[str] | None = None,
    against: Frame = None,
    *,
    features: str | Sequence[str] | None = None,
    encoder: Estimator = None,
    names: Sequence[str] | None = None,
    tolerance: float | None = None,
) -> AliasStructure:
    """Find which terms of a linear model cannot be told apart, wholly or in part. It needs no outcome.

    Parameters
    ----------
    data : frame, matrix or statsmodels model
        A frame, with a formula or features. Or the model matrix itself, dense or sparse, to which no intercept is
        added. Or a statsmodels model or fit, on its own rows and with its weights: OLS, WLS, GLM, Logit, Probit,
        Poisson, NegativeBinomial, RLM or QuantReg. GLS, GEE, MixedLM and MNLogit get exact aliasing only, with no
        inflation or alias matrix. Other kinds of model are refused.
    formula : str or list of str, optional
        In formulaic's language, such as "block + N*P*K". Text is categorical, and so is a number that is written
        C(x). Times count as seconds. Fixed effects follow a bar, as in "age + x | firm + year", and "firm^year" has a
        level for each pair. Rows with a missing value are left out, as are those whose outcome is missing, if the
        formula names one that the data has. Write a power as I(x**2). **A formula is Python code and is run**, so
        never take one from someone you do not trust. A list is taken as `features`.
    against : str or matrix, optional
        Terms that the model omits: a formula, or a matrix with the model's rows. It gives `alias_matrix`.
    features : list of str, optional
        In place of a formula: the model has an intercept and these columns as categories. No name is run as code.
    encoder : transformer, optional
        Analyse the columns that it makes of `features`, with no intercept. It may be any encoder that `audit` reads.
        The columns are x0, x1, ..., and each one's term is the feature that writes it.
    names : list of str, optional
        Names for the columns of a matrix. By default x0, x1, ...
    tolerance : float, optional
        The relative error of values that were rounded, such as 1e-6 for six digits. By default a dependency must be
        exact to about 14 digits, or 7 for single precision.

    Returns
    -------
    AliasStructure

    Examples
    --------
    >>> import aliaskit as ak
    >>> runs = {"A": [-1, 1, -1, 1], "B": [-1, -1, 1, 1], "C": [1, -1, -1, 1]}
    >>> structure = ak.alias_structure(runs, "A*B + C")
    >>> structure.summary["rank"], structure.equations
    (4, ['A:B = C'])
    >>> structure.alias_chains
    ['I = A:B:C', 'A = B:C', 'B = A:C', 'C = A:B']
    """
    if tolerance is not None:
        tolerance = checks.number("tolerance", tolerance, DOUBLE_PRECISION, 1e-3)
    model = _read(data, formula, against, features, encoder, names)
    if encoder is None:
        model = model.with_two_level_factors()
    dependencies = column_dependencies(model, tolerance)
    findings = describe_terms(model, dependencies, tolerance)
    alias_matrix = None if model.omitted is None else partial.alias_matrix(model, model.omitted, dependencies.is_kept)
    empty = {term: _empty_cells(model, term) for term in model.terms}
    weights = dependencies.weights
    rows = {"n_rows": model.columns.values.shape[0], "n_dropped": model.n_dropped, "most_missing": model.most_missing}
    return AliasStructure(
        model.source | {"tolerance": tolerance} | rows,
        model.columns.names,
        model.terms,
        model.term,
        dependencies.columns,
        (weights.data, weights.indices, weights.indptr),
        findings.gvif,
        _n_empty_cells=[count for count, _ in empty.values()],
        _empty_cells=[(term, cell) for term, (_, cells) in empty.items() for cell in cells],
        _relations=[astuple(relation) for relation in _relations(model, findings.is_aliased)],
        _fraction=_fraction(model),
        _alias_matrix=alias_matrix,
        _correlations=partial.correlations(model),
        _links=findings.links,
        _biased=findings.biased,
        _baselines=_baselines(model),
    )


def _read(data: Frame, formula: Any, against: Any, features: Any, encoder: Estimator, names: Any) -> ModelMatrix:
    if formula is not None and features is not None:
        raise InputError(f"Pass {option('formula')} or {option('features')}, not both.")
    if type(formula).__module__.startswith(("formulaic", "patsy")):
        raise InputError(f"formula must be text, such as 'a*b + x'; got a {type(formula).__name__}.")
    if not isinstance(formula, str) or encoder is not None:
        features = formula if features is None else features
        formula = None
    is_matrix = formula is None and features is None and encoder is None
    if is_statsmodels(data):
        if not is_matrix or names is not None:
            raise InputError(
                "A statsmodels model has its own columns. Pass it without formula, features, encoder or names."
            )
        return read_statsmodels(data, against)
    if is_matrix:
        model = read_matrix(data, names)
    elif names is not None or sparse.issparse(data):
        raise InputError(
            "A sparse matrix, or a matrix with names, is the model itself. Pass no formula, features or encoder."
        )
    elif encoder is not None:
        model = read_encoded(data, features, encoder)
    else:
        from aliaskit.analysis.structure.formula import read_formula

        table = Table(data, rename=features)
        terms = table.features(features) if formula is None else formula
        if against is None or isinstance(against, str):
            return read_formula(table, terms, against)
        model = read_formula(table, terms, None)
    n_rows = model.columns.values.shape[0]
    return model if against is None else replace(model, omitted=read_omitted(against, model.columns, n_rows))


def _baselines(model: ModelMatrix) -> dict[str, str]:
    """For each variable with columns such as a[T.q], the level that has none."""
    names = "".join(model.columns.names)
    return {
        name: next((str(label) for label in labels if f"{name}[T.{label}]" not in names), "")
        for name, labels in model.labels.items()
        if f"{name}[T." in names and name not in model.numeric
    }


def _relations(model: ModelMatrix, is_aliased: Array) -> list[Relation]:
    """Only among the variables of terms that are aliased: other relations cost this model nothing."""
    pairs = zip(model.terms.values(), is_aliased, strict=True)
    involved = {name for variables, is_involved in pairs if is_involved for name in variables}
    groupings = [grouping for grouping in model.groupings if grouping.name in involved]
    found = [
        replace(each, kind="constant") if each.kind == "nested" and each.other in model.numbers else each
        for each in relations_among(groupings)
    ]
    for name, values in model.numbers.items():
        if name in involved and name not in model.labels and groupings:
            found += constant_among(groupings, name, values)[:1]
    return sorted(found, key=lambda relation: relation.kind == "disconnected")


def _empty_cells(model: ModelMatrix, term: str) -> tuple[int, list[str]]:
    """How many combinations of the levels of a term's categorical variables have no rows, and the first of them."""
    codes = {each.name: each.codes for each in model.groupings if each.name in model.terms[term]}
    codes = {name: codes[name] for name in model.terms[term] if name in model.labels}
    if not codes:
        return 0, []
    sizes = [len(model.labels[name]) for name in codes]
    seen = pd.unique(np.ravel_multi_index(list(codes.values()), sizes))
    n_cells = math.prod(sizes)
    first = np.setdiff1d(np.arange(min(n_cells, len(seen) + _MOST_CELLS)), seen, assume_unique=True)[:_MOST_CELLS]
    parts = [
        [f"{name}={label}" for label in model.labels[name][levels]]
        for name, levels in zip(codes, np.unravel_index(first, sizes), strict=True)
    ]
    return n_cells - len(seen), [", ".join(cell) for cell in zip(*parts, strict=True)]


def _fraction(model: ModelMatrix) -> Fraction | None:
    """A plain matrix does not say which of its columns are factors and which are their products."""
    if model.source["input"] == "encoder":
        return None
    values = model.numbers | {grouping.name: grouping.codes for grouping in model.groupings if grouping.n_used == 2}
    in_order = [name for variables in model.terms.values() for name in variables] + list(values)
    return find_fraction({name: values[name] for name in in_order if name in values})
