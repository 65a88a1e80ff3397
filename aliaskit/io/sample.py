"""Read the rows that a model is fitted to in memory: the features, the outcome and the covariates.

Each column's role is checked, and rows that lack an outcome, a weight or a covariate are dropped and counted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array, Column, Frame
from aliaskit.base.wording import listing, quoted
from aliaskit.data.outcome import as_series
from aliaskit.data.response import Response, read_response, read_weights
from aliaskit.io.covariates import Covariate, covariate_forms
from aliaskit.io.frames import Table

# What messages call the column that each argument names.
_ROLES = {"y": "outcome", "weights": "weights", "offset": "offset", "clusters": "clusters", "groups": "groups"}
_MAY_BE_FEATURES = ("clusters", "groups")


@dataclass(frozen=True)
class Sample:
    """The complete rows of a table, split by the role of each column."""

    features: pd.DataFrame
    response: Response
    covariates: list[Covariate]
    groups: pd.Series | None
    is_kept: Array  # For each row of the data as it was given.
    sources: Mapping[str, str] = field(default_factory=dict)  # For weights, offset and clusters: the column's name.

    @property
    def n_dropped(self) -> int:
        return len(self.is_kept) - len(self.features)

    def describe(self) -> dict[str, Any]:
        """The settings, for a result's `parameters`."""
        return {
            "features": list(self.features),
            "y": self.response.name,
            "family": self.response.family,
            "event": self.response.event,
            "covariates": [covariate.name for covariate in self.covariates],
            **self.sources,
            "n_rows": len(self.features),
            "n_dropped": self.n_dropped,
        }


def read_sample(
    data: Frame,
    features: object,
    y: str | Column,
    covariates: object,
    family: str | None,
    purpose: str,
    groups: str | Column = None,
    *,
    weights: str | Column = None,
    offset: str | Column = None,
    clusters: str | Column = None,
    event: object = None,
) -> Sample:
    """`y`, `groups`, `weights`, `offset` and `clusters` are each a column's name, or a value for every row.

    A row is dropped if its weight is 0, or if any value other than a feature or `groups` is missing. The
    features' values are not converted.
    """
    if y is None:
        raise InputError(f"{purpose} needs {option('y')}: the name of the outcome's column, or its values.")
    arguments = {"y": y, "weights": weights, "offset": offset, "clusters": clusters, "groups": groups}
    given = {argument: value for argument, value in arguments.items() if value is not None}
    table = Table(data, rename=features)
    forms = covariate_forms(covariates)
    named = {
        argument: table.find(value, f"{_ROLES[argument]} column" if argument != "y" else "outcome")[0]
        for argument, value in given.items()
        if np.isscalar(value)
    }
    covariate_names = table.find(list(forms), "covariate")
    feature_names = _feature_names(table, features, named, covariate_names)
    table = table.with_rows([*feature_names, *named.values(), *covariate_names], purpose)

    series = {
        argument: table.series(named[argument]) if argument in named else as_series(value, argument, table.n_rows)
        for argument, value in given.items()
    }
    covariate_columns = [table.series(name) for name in covariate_names]
    is_kept = _complete_rows(series, covariate_columns)
    kept = slice(None) if is_kept.all() else is_kept
    series = {argument: values[kept] for argument, values in series.items()}
    response = read_response(
        series["y"],
        family,
        named.get("y", "y"),
        event=event,
        weights=series.get("weights"),
        offset=series.get("offset"),
        clusters=series.get("clusters"),
    )
    return Sample(
        table.to_pandas(feature_names)[kept].reset_index(drop=True),
        response,
        [Covariate.read(column[kept], form) for column, form in zip(covariate_columns, forms.values(), strict=True)],
        series.get("groups"),
        is_kept,
        {
            argument: named.get(argument, argument)
            for argument in ("weights", "offset", "clusters")
            if argument in given
        },
    )


def _feature_names(table: Table, features: object, named: Mapping[str, str], covariates: list[str]) -> list[str]:
    """The features asked for, or by default every column that has no other role."""
    if named.get("y") in covariates:
        raise InputError(
            f"{quoted(named['y'])} is both the outcome and a covariate. Remove it from {option('covariates')}."
        )
    roles = {
        f"the {_ROLES[argument]}": [name]
        for argument, name in named.items()
        if features is None or argument not in _MAY_BE_FEATURES
    }
    return table.features(features, roles | {"a covariate": covariates})


def _complete_rows(series: Mapping[str, pd.Series], covariates: list[pd.Series]) -> Array:
    needed = {_ROLES[argument]: [values] for argument, values in series.items() if argument != "groups"}
    if covariates:
        needed["covariates"] = covariates
    is_kept: Array = ~np.any([column.isna() for columns in needed.values() for column in columns], axis=0)
    if not is_kept.any():
        raise InputError(f"Every row has a missing value among its {listing(list(needed), 5)}, so no rows are left.")
    if "weights" in series:
        is_kept[is_kept] = read_weights(series["weights"][is_kept]) > 0
    return is_kept
