"""From a fitted model's coefficients back to named levels."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.analysis.design import Design
from aliaskit.base.errors import InputError
from aliaskit.base.wording import listing
from aliaskit.data.spelling import TEXT

_PARTNERS_NAMED = 5


def unhash(design: Design, coef: Any, classes: Any = None) -> pd.DataFrame:
    assignment = design.assignment
    try:
        matrix = np.asarray(coef.toarray() if hasattr(coef, "toarray") else coef, dtype=float)
    except (TypeError, ValueError):
        raise InputError(f"coef must be an array of numbers, such as model.coef_; got {type(coef).__name__}.") from None
    if matrix.ndim not in (1, 2) or matrix.shape[-1] != assignment.n_columns:
        raise InputError(
            f"coef has the shape {matrix.shape}, and the design has {assignment.n_columns:,} columns. Pass the "
            "coefficients of the encoded columns alone, with a row for each class if there are several."
        )
    by_class = np.atleast_2d(matrix)
    labels = list(range(len(by_class)) if classes is None else classes)
    labels = labels[1:] if len(by_class) == 1 and len(labels) == 2 else labels
    if len(labels) != len(by_class):
        raise InputError(f"classes has {len(labels)} labels, and coef has {len(by_class)} rows.")

    levels = design.levels.table(
        column=assignment.column.astype(np.int64),
        sign=assignment.sign.astype(np.int64),
        n_partners=design.sharing.column_levels - 1,
        partners=_partners(design),
    )
    parts = []
    for label, row in zip(labels, by_class, strict=True):
        coefficient = np.where(assignment.column >= 0, row[assignment.column], 0.0)
        part = levels.assign(coefficient=coefficient, effect=coefficient * assignment.sign + 0.0)
        parts.append(part.assign(**{"class": label}) if matrix.ndim == 2 else part)
    found = pd.concat(parts, ignore_index=True)
    unexplained = np.setdiff1d(np.flatnonzero(by_class.any(axis=0)), design.occupied[0]).tolist()
    found.attrs["unexplained_columns"] = unexplained
    if unexplained:
        columns = listing([str(column) for column in unexplained[:8]], 8, len(unexplained))
        warnings.warn(
            f"The model has unexplained coefficients in column {columns}, where no audited level is. Audit the rows "
            "that it was trained on. attrs['unexplained_columns'] lists them all.",
            stacklevel=3,
        )
    return found


def _partners(design: Design) -> Any:
    """For each level, the heaviest others in its column, as `feature=level` joined by commas."""
    levels, sharing = design.levels, design.sharing
    features = pa.array(levels.names, TEXT).take(levels.feature_index)
    names = pc.binary_join_element_wise(
        features, levels.text_at(np.arange(len(levels))).fill_null("(missing)"), pa.scalar("=", TEXT)
    )
    order = np.lexsort((-levels.weight, sharing.group))
    first = np.searchsorted(sharing.group[order], sharing.group)
    rank = np.argsort(order) - first
    n_named = np.minimum(sharing.column_levels - 1, _PARTNERS_NAMED)
    ends = np.append(0, np.cumsum(n_named))
    level = np.repeat(np.arange(len(levels)), n_named)
    slot = np.arange(ends[-1]) - ends[level]
    partners = names.take(order[first[level] + slot + (slot >= rank[level])])
    return pd.array(pc.binary_join(pa.LargeListArray.from_arrays(ends, partners), pa.scalar(", ", TEXT)), dtype="str")
