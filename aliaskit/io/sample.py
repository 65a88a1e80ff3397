"""Read the rows that a model is fitted to in memory: the features, the outcome and the covariates.

Rows that lack an outcome, a weight or a covariate are dropped and counted.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array, Column, Frame
from aliaskit.data.response import Response, read_response
from aliaskit.io.covariates import Covariate
from aliaskit.io.frames import Table
from aliaskit.io.roles import Roles


@dataclass(frozen=True)
class Sample:
    """The complete rows of a table, split by the role of each column."""

    features: pd.DataFrame
    response: Response
    covariates: list[Covariate]
    groups: pd.Series | None
    is_kept: Array  # For each row of the data as it was given.
    sources: Mapping[str, str] = field(default_factory=dict)  # The column's name for weights, offset and so on.

    @classmethod
    def of(cls, roles: Roles, family: str | None, event: object = None) -> "Sample":
        """The table of `roles` must be in memory. The features' values are not converted."""
        whole = roles.whole()
        is_kept = whole.is_complete()
        if not is_kept.any():
            raise roles.no_rows_left()
        kept = slice(None) if is_kept.all() else is_kept
        series = {argument: values[kept] for argument, values in whole.values.items()}
        response = read_response(
            series["y"],
            family,
            roles.sources["y"],
            event=event,
            weights=series.get("weights"),
            offset=series.get("offset"),
            clusters=[series[role] for role in ("clusters", "second_clusters") if role in series],
        )
        forms = roles.covariates.values()
        return cls(
            roles.table.to_pandas(roles.features)[kept].reset_index(drop=True),
            response,
            [Covariate.read(column[kept], form) for column, form in zip(whole.covariates, forms, strict=True)],
            series.get("groups"),
            is_kept,
            {argument: name for argument, name in roles.sources.items() if argument not in ("y", "groups")},
        )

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
    *,
    event: object = None,
    **given: str | Column,
) -> Sample:
    """`y`, and each role that is `given` (weights, offset, clusters), is a column's name or a value for every row."""
    require_outcome(y, purpose)
    roles = Roles.resolve(Table(data, rename=features), features, covariates, y=y, **given)
    return Sample.of(roles.in_memory(purpose), family, event)


def require_outcome(y: str | Column, purpose: str) -> None:
    if y is None:
        raise InputError(f"{purpose} needs {option('y')}: the name of the outcome's column, or its values.")
