"""The rows that a model is fitted to: features, outcome and covariates, less the incomplete rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.outcome import Outcome, as_series, read_outcome
from aliaskit.io.covariates import Covariate, covariate_forms
from aliaskit.io.frames import Table


@dataclass(frozen=True)
class Sample:
    features: pd.DataFrame
    outcome: Outcome
    outcome_name: str
    covariates: list[Covariate]
    groups: pd.Series | None
    is_kept: Array  # For each row of the data as it was given.

    @property
    def n_dropped(self) -> int:
        return len(self.is_kept) - len(self.features)

    def describe(self) -> dict[str, Any]:
        return {
            "features": list(self.features),
            "y": self.outcome_name,
            "family": self.outcome.family,
            "event": self.outcome.event,
            "covariates": [covariate.name for covariate in self.covariates],
            "n_rows": len(self.features),
            "n_dropped": self.n_dropped,
        }


def read_sample(
    data: Any, features: Any, y: Any, covariates: Any, family: str | None, purpose: str, groups: Any = None
) -> Sample:
    """`y` and `groups` are names of columns, or arrays with a value for each row."""
    if y is None:
        raise InputError(f"{purpose} needs y: the name of the outcome's column, or its values.")
    table, forms = Table(data, rename=features), covariate_forms(covariates)
    roles = {
        "the outcome": table.find(y, "outcome") if np.isscalar(y) else [],
        "a covariate": table.find(list(forms), "covariate"),
    }
    grouping = table.find(groups, "groups column") if np.isscalar(groups) else []
    names = table.features(features, roles | ({"the groups": grouping} if features is None else {}))
    for name in set(roles["the outcome"]) & set(roles["a covariate"]):
        raise InputError(f"{quoted(name)} is both the outcome and a covariate. Remove it from covariates.")
    table = table.with_rows([*names, *roles["the outcome"], *roles["a covariate"], *grouping], purpose)

    def values(given: Any, found: list[str], argument: str) -> pd.Series:
        return table.series(found[0]) if found else as_series(given, argument, table.n_rows)

    outcome = values(y, roles["the outcome"], "y")
    columns = [table.series(name) for name in roles["a covariate"]]
    is_kept = ~np.any([column.isna() for column in (outcome, *columns)], axis=0)
    if not is_kept.any():
        raise InputError("Every row has a missing outcome or covariate, so no rows are left to fit.")
    kept = slice(None) if is_kept.all() else is_kept
    outcome_name = next(iter(roles["the outcome"]), "y")
    return Sample(
        table.to_pandas(names)[kept].reset_index(drop=True),
        read_outcome(outcome[kept], family, outcome_name),
        outcome_name,
        [Covariate.read(column[kept], form) for column, form in zip(columns, forms.values(), strict=True)],
        None if groups is None else values(groups, grouping, "groups")[kept],
        is_kept,
    )
