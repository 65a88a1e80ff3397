"""The design as plain data, from which the verdict and the advice are made."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from aliaskit.analysis.compare.by_level import most_categories
from aliaskit.analysis.compare.design import SharedDesign
from aliaskit.analysis.compare.names import HASHES, OWN_ROW
from aliaskit.analysis.compare.user_encoders import reads_text
from aliaskit.base.types import Estimator
from aliaskit.data.rows import Rows
from aliaskit.io.covariates import Covariate

_NOT_ABOUT_TOKENS = ("n_features", "alternate_sign", "dtype")


def describe(
    design: SharedDesign, encoder: Estimator, rows: Rows | None, covariates: Sequence[Covariate], is_hash_named: bool
) -> dict[str, Any]:
    found = {
        "design": design.describe(),
        "tables": dict(zip(design.hasher.blocks, design.hasher.widths, strict=False)) or None,
        "subject": _subject(design, encoder, is_hash_named),
        "encoder_is_hash": design.is_own_hash,
        "is_text": reads_text(encoder),
        "vectorizer": _vectorizer_arguments(encoder),
        "covariate_forms": {covariate.name: _form(covariate) for covariate in covariates},
    }
    return found if rows is None else found | _describe_features(rows, design)


def _vectorizer_arguments(encoder: Estimator) -> dict[str, Any] | None:
    """How a HashingVectorizer makes its tokens, unless that takes a function."""
    if not isinstance(encoder, HashingVectorizer):
        return None
    defaults = HashingVectorizer().get_params()
    given = {name: value for name, value in encoder.get_params().items() if name not in _NOT_ABOUT_TOKENS}
    if any(map(callable, given.values())):
        return None
    changed = {name: value for name, value in given.items() if value != defaults[name]}
    return {name: sorted(value) if isinstance(value, set | frozenset) else value for name, value in changed.items()}


def _subject(design: SharedDesign, encoder: Estimator, is_hash_named: bool) -> str | None:
    """The row that stands for what the user runs, if they have said."""
    if encoder is not None:
        return OWN_ROW
    return HASHES[design.hasher.signed] if is_hash_named else None


def _form(covariate: Covariate) -> str | list[str | int]:
    return [covariate.kind, covariate.size] if covariate.kind in ("spline", "bins") else covariate.kind


def _describe_features(rows: Rows, design: SharedDesign) -> dict[str, Any]:
    """What the advice needs to know of the features."""
    levels = rows.levels
    is_unwritten = np.zeros(levels.n_rows, bool)
    for feature, cells in zip(levels.features, rows.cells, strict=True):
        if feature.has_missing and not feature.parents and not design.hasher.writes_missing:
            is_unwritten[cells.for_entries(np.arange(levels.n_rows))[feature.is_missing()[cells.codes]]] = True
    return {
        "n_features": len(levels.features),
        "n_levels": len(levels),
        "has_lists": levels.has_lists,
        "rows_unwritten": float(is_unwritten.mean()),
        "max_categories": [most_categories(levels, width) for width in design.widths],
    }
