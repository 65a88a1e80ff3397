"""Build the model matrix of `alias_structure` from an encoder, and read omitted columns that come as a matrix.

An encoder's output has no terms of its own, so each column is credited to the feature whose levels write to it.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from aliaskit.adapters.opening import as_table_data, features_of, open_encoding
from aliaskit.analysis.structure.matrix import (
    Columns,
    ModelMatrix,
    check_columns,
    check_names,
    precision_of,
    read_columns,
)
from aliaskit.analysis.structure.relations import groupings_of
from aliaskit.base.errors import InputError
from aliaskit.base.types import Estimator, Frame
from aliaskit.io.frames import Table
from aliaskit.linalg.rank_basis import check_entries

SHARED = "(several features)"
UNUSED = "(no feature)"


def read_omitted(against: Any, fitted: Columns, n_rows: int) -> Columns:
    """A matrix of omitted columns. Without names of their own, they are numbered on from the fitted ones."""
    if isinstance(against, str):
        raise InputError("against is a formula, and the model has none. Pass the omitted columns as a matrix or frame.")
    omitted = read_columns(against, None, "against")
    n_fitted = len(fitted.names)
    if omitted.values.shape[0] != n_rows:
        raise InputError(
            f"against has {omitted.values.shape[0]:,} rows, and the model has {n_rows:,}. Pass the same rows."
        )
    if omitted.names == [f"x{at}" for at in range(len(omitted.names))]:
        omitted = replace(omitted, names=[f"x{n_fitted + at}" for at in range(len(omitted.names))])
    check_names(fitted.names + omitted.names)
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
