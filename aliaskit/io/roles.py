"""Decide which column of a table plays which role: feature, covariate, outcome, weights, time and so on.

Every analysis that fits a model resolves its arguments here, so they all refuse the same mistakes in the same words.
Apart from features and covariates, a role is given either as a column's name or as one value for each row.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array, Column
from aliaskit.base.wording import listing, quoted
from aliaskit.data.outcome import as_series
from aliaskit.data.response import read_some_weights
from aliaskit.io.counting import read_counts
from aliaskit.io.covariates import covariate_forms
from aliaskit.io.frames import Table
from aliaskit.io.streaming import chunks

# The arguments of `audit` that give one value for each row, as a column's name or as an array.
ROW_ROLES = ("y", "weights", "offset", "counts", "time", "groups")
# These only say how rows belong together, so a feature can serve as one.
_MAY_BE_FEATURES = ("clusters", "second_clusters", "groups", "time")
# The outcome in one of these roles would predict itself, or decide which rows are scored.
_NEVER_THE_OUTCOME = ("offset", "time", "groups")


def _noun(argument: str) -> str:
    return {"y": "outcome", "second_clusters": "second clusters"}.get(argument, argument)


class Chunk(NamedTuple):
    """Some rows in memory, with the values of each role by the name of its argument."""

    table: Table
    values: dict[str, pd.Series]
    covariates: list[pd.Series]

    def n_copies(self) -> Array:
        """How many rows each one stands for: 1, unless there is a column of counts."""
        if "counts" not in self.values:
            return np.ones(self.table.n_rows, np.int64)
        return read_counts(self.values["counts"], str(self.values["counts"].name))

    def is_complete(self) -> Array:
        """Whether a model can use each row. Its weight must be above 0, and only a feature or group may be missing."""
        needed = [values for argument, values in self.values.items() if argument != "groups"]
        found = np.ones(self.table.n_rows, bool)
        for column in [*needed, *self.covariates]:
            found &= column.notna().to_numpy()
        if "weights" in self.values and found.any():
            found[found] = read_some_weights(self.values["weights"][found]) > 0
        return found


@dataclass(frozen=True)
class Roles:
    """A table, and what its columns are for. `named` and `arrays` are keyed by argument, such as "y"."""

    table: Table
    features: list[str]
    covariates: dict[str, object]  # The form of each, as in {"age": "spline"}.
    named: dict[str, str]
    arrays: dict[str, Column]

    @classmethod
    def resolve(cls, table: Table, features: object, covariates: object = None, **given: str | Column) -> "Roles":
        """By default, the features are all columns that have no other role."""
        given = {argument: value for argument, value in given.items() if value is not None}
        named = {
            argument: table.find(value, "outcome" if argument == "y" else f"{_noun(argument)} column")[0]
            for argument, value in given.items()
            if np.isscalar(value)
        }
        forms = covariate_forms(covariates)
        forms = dict(zip(table.find(list(forms), "covariate"), forms.values(), strict=True))
        _refuse_second_role_of_outcome(named, forms)
        taken = {
            f"the {_noun(argument)}": [name]
            for argument, name in named.items()
            if features is None or argument not in _MAY_BE_FEATURES
        }
        arrays = {argument: value for argument, value in given.items() if argument not in named}
        return cls(table, table.features(features, taken | {"a covariate": list(forms)}), forms, named, arrays)

    @property
    def sources(self) -> dict[str, str]:
        """For each argument that was given, the name of its column, or its own name if it came as values."""
        return {argument: argument for argument in self.arrays} | self.named

    @property
    def outcome_name(self) -> str:
        """The column that would hold the outcome in another table. A series knows its own, and an array has none."""
        return str(self.named.get("y") or getattr(self.arrays.get("y"), "name", None) or "")

    def given(self, argument: str) -> str | Column:
        """An argument as a column's name or as values; None if it was left out."""
        return self.named.get(argument, self.arrays.get(argument))

    def without(self, argument: str) -> "Roles":
        return replace(self, named={role: name for role, name in self.named.items() if role != argument})

    def whole_rows(self) -> Array:
        """A number for each row of a table in memory, which is equal for rows that are equal in every column.

        Columns without a role count too, except one that is different in every row, such as a row number.
        """
        with_role = {*self.features, *self.named.values(), *self.covariates}
        columns = list(self._checked_arrays().values())
        for name in self.table.names:
            if self.table.names.count(name) == 1:
                values = self.table.series(name)
                values = values.map(repr) if values.dtype == object or "list" in str(values.dtype) else values
                columns += [values] * (name in with_role or not values.is_unique)
        hashes = pd.util.hash_pandas_object(pd.concat(columns, axis=1, ignore_index=True), index=False)
        return np.asarray(pd.factorize(hashes)[0])

    def in_memory(self, purpose: str) -> "Roles":
        """With a lazy table collected. `purpose` is named in the error for a distributed one."""
        names = [*self.features, *self.named.values(), *self.covariates]
        return replace(self, table=self.table.with_rows(names, purpose))

    def whole(self) -> Chunk:
        """All rows of a table that is in memory."""
        return self._chunk(self.table, self._checked_arrays())

    def chunks(self, features: Sequence[str], n_rows: int, as_fingerprints: Collection[str] = ()) -> Iterator[Chunk]:
        """About `n_rows` rows at a time. Of the features, the chunks need hold only those that are listed."""
        arrays = self._checked_arrays()
        start = 0
        for table in chunks(self.table, [*features, *self.named.values(), *self.covariates], n_rows, as_fingerprints):
            rows = slice(start, start + table.n_rows)
            yield self._chunk(table, {argument: whole.iloc[rows] for argument, whole in arrays.items()})
            start = rows.stop

    def no_rows_left(self) -> InputError:
        """The error for a table in which no row is complete."""
        needed = [_noun(argument) for argument in self.sources if argument not in ("groups", "counts")]
        needed += ["covariates"] * bool(self.covariates)
        or_weightless = " or a weight of 0" if "weights" in self.sources else ""
        return InputError(
            f"Every row of {self.table.argument} has a missing value among its {listing(needed, 6)}{or_weightless}, "
            "so no rows are left."
        )

    def _checked_arrays(self) -> dict[str, pd.Series]:
        if self.arrays and self.table.is_lazy:
            raise InputError(
                f"{self.table.argument} is a lazy frame, whose rows have no fixed order. Pass "
                f"{listing([option(argument) for argument in self.arrays])} among the names of its columns."
            )
        return {name: as_series(values, option(name), self.table.n_rows) for name, values in self.arrays.items()}

    def _chunk(self, table: Table, arrays: Mapping[str, pd.Series]) -> Chunk:
        values = {argument: table.series(name) for argument, name in self.named.items()}
        return Chunk(table, values | dict(arrays), [table.series(name) for name in self.covariates])


def _refuse_second_role_of_outcome(named: Mapping[str, str], covariates: Collection[str]) -> None:
    outcome = named.get("y")
    if outcome in covariates:
        raise InputError(
            f"{quoted(outcome)} is both the outcome and a covariate. Remove it from {option('covariates')}."
        )
    for argument in _NEVER_THE_OUTCOME:
        if outcome is not None and named.get(argument) == outcome:
            raise InputError(
                f"{quoted(outcome)} is both the outcome and the {argument}. Name another column in {option(argument)}."
            )
