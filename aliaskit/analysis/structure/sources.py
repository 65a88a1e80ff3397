"""The model matrix of a statsmodels model, and of an encoder."""

from dataclasses import replace
from typing import Any

import numpy as np

from aliaskit.adapters.opening import as_table_data, features_of, open_encoding
from aliaskit.analysis.structure.matrix import (
    Columns,
    ModelMatrix,
    check_columns,
    precision_of,
    read_columns,
    with_terms,
)
from aliaskit.analysis.structure.relations import groupings_of
from aliaskit.base.errors import InputError
from aliaskit.base.types import Estimator, Frame
from aliaskit.io.frames import Table
from aliaskit.linalg.rank_basis import check_entries

SHARED = "(several features)"
UNUSED = "(no feature)"
_NO_FORMULA = "against is a formula, and the model has none. Pass the omitted columns as a matrix or frame."


def is_statsmodels(data: object) -> bool:
    return any(kind.__module__.startswith("statsmodels.") for kind in type(data).__mro__)


def read_statsmodels(model_or_fit: Any, against: Any) -> ModelMatrix:
    model = getattr(model_or_fit, "model", model_or_fit)
    if getattr(model, "exog", None) is None:
        raise InputError(f"The statsmodels {type(model).__name__} has no regressors (exog). Pass a regression model.")
    names = list(model.data.xnames)[: model.exog.shape[1]]
    columns = read_columns(model.exog, names if len(names) == model.exog.shape[1] else None, "The model's exog")
    omitted = None
    if isinstance(against, str):
        omitted = _omitted_terms(model, against)
    elif against is not None:
        omitted = read_omitted(against, columns)

    # A row of weight zero says nothing about any coefficient.
    is_used = np.ones(len(model.exog), bool)
    for name in ("weights", "freq_weights", "var_weights"):
        if np.shape(getattr(model, name, 1)) == is_used.shape:
            is_used &= np.asarray(getattr(model, name)) != 0
    columns = replace(columns, values=columns.values[is_used])
    if omitted is not None:
        omitted = replace(omitted, values=omitted.values[is_used])
    layout = getattr(model.data, "model_spec", None) or getattr(model.data, "design_info", None)
    if layout is not None and list(layout.column_names) != columns.names:  # Some models drop the formula's intercept.
        layout = None
    source = {"input": "statsmodels", "model": type(model).__name__, "formula": getattr(model, "formula", None)}
    return replace(with_terms(columns, layout, source), omitted=omitted, n_dropped=int((~is_used).sum()))


def read_omitted(against: Any, fitted: Columns) -> Columns:
    """A matrix of omitted columns. Without names of their own, they are numbered on from the fitted ones."""
    if isinstance(against, str):
        raise InputError(_NO_FORMULA)
    omitted = read_columns(against, None, "against")
    n_rows, n_fitted = fitted.values.shape
    if omitted.values.shape[0] != n_rows:
        raise InputError(
            f"against has {omitted.values.shape[0]:,} rows, and the model has {n_rows:,}. Pass the same rows."
        )
    if omitted.names == [f"x{at}" for at in range(len(omitted.names))]:
        omitted = replace(omitted, names=[f"x{n_fitted + at}" for at in range(len(omitted.names))])
    Columns.joined([fitted, omitted]).checked()
    return omitted


def read_encoded(data: Frame, features: Any, encoder: Estimator) -> ModelMatrix:
    """The encoder's own output, with no intercept. A column's term is the one feature that writes to it."""
    table = Table(as_table_data(data, features, encoder), rename=features)
    names = table.features(features_of(encoder, table) if features is None else features)
    table = table.with_rows(names, "alias_structure")
    encoding = open_encoding(encoder, table, names)
    rows = encoding.code(table)
    encoding = encoding.fitted_to(rows.levels)
    assignment = encoding.assign(rows.levels, table)
    check_columns(assignment.n_columns, "The encoder")
    check_entries(sum(len(cells.codes) for cells in rows.cells) * assignment.n_entries)
    values = assignment.encode_rows(rows)

    written = assignment.matrix()
    n_features = len(rows.levels.names)
    feature = np.repeat(rows.levels.feature_index, np.diff(written.indptr))
    term = np.full(assignment.n_columns, n_features + 1)
    term[written.indices] = feature
    term[written.indices[term[written.indices] != feature]] = n_features
    terms = {name: [name] for name in rows.levels.names} | {SHARED: rows.levels.names, UNUSED: []}
    columns = Columns([f"x{at}" for at in range(assignment.n_columns)], values, precision_of(values, False))
    source = {"input": "encoder", "features": names, "encoder": encoding.label, "n_columns": assignment.n_columns}
    return ModelMatrix(columns.checked(), terms, term, source, groupings_of(rows))


def _omitted_terms(model: Any, against: str) -> Columns:
    from aliaskit.analysis.structure.formula import read_formula

    if getattr(model, "formula", None) is None:
        raise InputError(_NO_FORMULA)
    frame = model.data.frame
    if len(frame) != len(model.exog):
        frame = frame.loc[model.data.row_labels]
    found = read_formula(Table(frame), model.formula, against)
    assert found.omitted is not None
    if found.omitted.values.shape[0] != len(model.exog):
        raise InputError("against is missing in some of the model's rows. Pass the frame and the formula instead.")
    return found.omitted
