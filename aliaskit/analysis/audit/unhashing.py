"""Trace a fitted model's coefficients back to named levels.

A level's effect is the sum, over its columns, of the coefficient times what the level writes there. Levels that share
a column are listed as each other's partners, since the model cannot tell their effects apart.
"""

import os
import warnings
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.analysis.design import Design
from aliaskit.base.errors import InputError
from aliaskit.base.text_columns import text_column
from aliaskit.base.types import Array, Column, Output
from aliaskit.base.wording import listing, percent
from aliaskit.data.rows import ends_of, runs
from aliaskit.data.spelling import TEXT

Coefficients: TypeAlias = Output | str | os.PathLike[str]  # A matrix or a vector, or the file of a model.

_PARTNERS_NAMED = 5


def unhash(design: Design, coef: Coefficients, classes: Sequence[object] | None = None) -> pd.DataFrame:
    assignment = design.assignment
    if isinstance(coef, str | os.PathLike) and design.hasher and design.hasher.scheme.has_self_crosses:
        from aliaskit.hashing.vw_model import read_model

        coef, classes_in_file = read_model(coef, assignment.n_columns, design.hasher.stride)
        classes = classes_in_file if classes is None else classes
    matrix = _coefficients(design, coef)
    by_class = np.atleast_2d(matrix)
    labels = list(range(len(by_class)) if classes is None else classes)
    labels = labels[1:] if len(by_class) == 1 and len(labels) == 2 else labels
    if len(labels) != len(by_class):
        raise InputError(f"classes has {len(labels)} labels, and coef has {len(by_class)} rows.")

    n_partners, partners = _partners(design)
    levels = design.levels.table(
        column=assignment.column.astype(np.int64),
        sign=assignment.sign.astype(np.int64),
        n_partners=n_partners,
        partners=partners,
    )
    parts = []
    for label, row in zip(labels, by_class, strict=True):
        coefficients = np.where(assignment.columns >= 0, row[assignment.columns], 0.0)
        effect = (coefficients * assignment.values).sum(axis=1) + 0.0
        part = levels.assign(coefficient=coefficients[:, 0], effect=effect)
        parts.append(part.assign(**{"class": label}) if matrix.ndim == 2 else part)  # type: ignore[arg-type]
    found = pd.concat(parts, ignore_index=True)
    found.attrs["unexplained_columns"] = _unexplained(design, np.flatnonzero(by_class.any(axis=0)))
    return found


def _coefficients(design: Design, coef: Coefficients) -> Array:
    n_columns = design.assignment.n_columns
    try:
        matrix = np.asarray(coef.toarray() if hasattr(coef, "toarray") else coef, dtype=float)
    except (TypeError, ValueError):
        raise InputError(
            "coef must be an array of numbers, such as model.coef_, or under Vowpal Wabbit's schemes the path of a "
            f"--readable_model file; got {type(coef).__name__}."
        ) from None
    if matrix.ndim not in (1, 2) or matrix.shape[-1] != n_columns:
        raise InputError(
            f"coef has the shape {matrix.shape}, and the design has {n_columns:,} columns. Pass the "
            "coefficients of the encoded columns alone, with a row for each class if there are several."
        )
    return matrix


def _unexplained(design: Design, weighted: Array) -> list[int]:
    """The columns with a weight and no audited level. Under the wrong hash, levels explain no more than by chance."""
    occupied = design.by_entry.occupied[0]
    constant = design.hasher and design.hasher.constant_column
    unexplained: list[int] = np.setdiff1d(weighted, [*occupied, -1 if constant is None else constant]).tolist()
    if not unexplained:
        return unexplained
    share = len(unexplained) / len(weighted)
    unweighted = 1 - np.isin(occupied, weighted).mean()
    if share > 0.5 and unweighted > 0.5 * (1 - len(weighted) / design.assignment.n_columns):
        cause = (
            f"That is {percent(share)} of its weights, so the scheme is probably wrong: check it, the seed, the "
            "crosses and the features' names."
        )
    else:
        cause = "Audit the rows that it was trained on, with all of its features and crosses."
    columns = listing([str(column) for column in unexplained[:8]], 8, len(unexplained))
    warnings.warn(
        f"The model has unexplained coefficients in column {columns}, where no audited level is. {cause} "
        "attrs['unexplained_columns'] lists them all.",
        stacklevel=4,
    )
    return unexplained


def _partners(design: Design) -> tuple[Array, Column]:
    """For each level, how many others its columns hold, and the heaviest as `feature=level` joined by commas."""
    levels = design.levels
    sharing = design.by_entry.sharing
    owner = design.entry_level
    features = pa.array(levels.names, TEXT).take(levels.feature_index)
    text = levels.text_at(np.arange(len(levels))).fill_null("(missing)")
    names = pc.binary_join_element_wise(features, text, pa.scalar("=", TEXT))
    order = np.lexsort((-sharing.weight, sharing.group))
    first = np.searchsorted(sharing.group[order], sharing.group)
    rank = np.argsort(order) - first
    n_named = np.minimum(sharing.column_levels - 1, max(_PARTNERS_NAMED // design.assignment.n_entries, 1))
    entry = np.repeat(np.arange(len(order)), n_named)
    slot = runs(np.zeros(len(order), np.int64), n_named)
    partners = names.take(owner[order[first[entry] + slot + (slot >= rank[entry])]])
    by_level = pa.LargeListArray.from_arrays(ends_of(np.bincount(owner, n_named).astype(np.int64)), partners)
    n_partners = np.bincount(owner, sharing.column_levels - 1).astype(np.int64)
    return n_partners, text_column(pc.binary_join(by_level, pa.scalar(", ", TEXT)))
