"""`AliasStructure`, the result of `alias_structure`.

It stores the dependencies as plain arrays and keeps no rows of the data. Its tables are built from those on first use.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import sparse

from aliaskit.analysis.result import Result, table
from aliaskit.analysis.structure import words
from aliaskit.analysis.structure.fraction import Fraction
from aliaskit.analysis.structure.matrix import INTERCEPT
from aliaskit.analysis.structure.relations import Relation, describe_relation
from aliaskit.analysis.structure.terms import direct_links
from aliaskit.base.checks import suggestion
from aliaskit.base.errors import InputError
from aliaskit.base.text_columns import text_column
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.linalg.rank import Dependencies

_MOST_EQUATIONS = 1000
_LONGEST_EQUATION = 16
_LONGEST_CHAIN = 16
# A contrast may miss a dependency by this share of the products that should cancel.
_ESTIMABLE = 1e-11


@dataclass(frozen=True, repr=False, eq=False)
class AliasStructure(Result):
    """Which columns and terms of a model cannot be told apart. `alias_structure` makes it.

    Attributes
    ----------
    summary : Series
        n_rows, n_dropped, n_columns, rank, n_empty (columns of zeros) and resolution.
    terms : DataFrame
        By term: df, df_estimable (what it adds to earlier terms), aliased_with (a list of the terms that take the
        rest), n_empty_cells, gvif (generalised variance inflation) and se_inflation. None of these depends on a
        factor's labels, baseline or contrasts.
    independent_columns : list of str
        The columns to keep for a model of full rank.
    dependencies : DataFrame
        column, depends_on and weight: each column that earlier columns add up to.
    equations, short_equations : list of str
        The same as text, in the model's own columns.
    notes : list of str
        How to read those columns' names, with each category's baseline.
    relations : DataFrame
        Variables that are nested, duplicate or disconnected, and numbers that are constant within a variable.
    empty_cells : DataFrame
        The combinations of a term's levels that have no rows.
    alias_matrix, partial_aliases : DataFrame
        With `against`: the weight of each omitted column in each fitted coefficient.
    correlations : DataFrame
        Between columns. `plot` draws them as a colour map.
    alias_chains : list of str
        For a regular two-level fraction, the effects that are equal.
    resolution : int or None
        The resolution of such a fraction.
    columns : list of str
        The names of the model's columns, in order.

    Examples
    --------
    >>> import aliaskit as ak
    >>> shops = {"town": ["Ely", "Ely", "Rye", "Rye"], "coast": [0, 0, 1, 1]}
    >>> structure = ak.alias_structure(shops, "town + coast")
    >>> structure.equations
    ['coast = town[T.Rye]']
    >>> structure.is_estimable({"coast": 1}), structure.is_estimable({"coast": 1, "town[T.Rye]": 1})
    (False, True)
    """

    kind: ClassVar[str] = "structure"
    tables: ClassVar[tuple[str, ...]] = (
        "terms",
        "summary",
        "dependencies",
        "equations",
        "relations",
        "empty_cells",
        "alias_chains",
        "partial_aliases",
        "independent_columns",
    )

    _parameters: dict[str, Any]
    _names: list[str]
    _variables: dict[str, list[str]]  # By term.
    _term: Array  # Of each column.
    _dependent: Array
    _weights: tuple[Array, Array, Array]  # The values, columns and row ends of a matrix, with a row a dependent column.
    _gvif: Array
    _n_empty_cells: list[int]
    _empty_cells: list[tuple[str, str]]
    _relations: list[tuple[Any, ...]]
    _fraction: Fraction | None
    _alias_matrix: pd.DataFrame | None
    _correlations: pd.DataFrame
    _links: Array  # Two rows of terms: each in the first is aliased with the one below it.
    _biased: list[str]  # The terms that omitted ones would bias.
    _baselines: dict[str, str]  # By variable.

    def _state(self) -> dict[str, Any]:
        return {field.name.removeprefix("_"): getattr(self, field.name) for field in fields(self)}

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        if "links" not in state:
            state = _state_from_0_2(state)
        return cls(**{f"_{name}": value for name, value in state.items()})

    def __repr__(self) -> str:
        return "\n".join(self.verdict)

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self._parameters)

    @property
    def verdict(self) -> list[str]:
        return words.verdict(self)

    @property
    def notes(self) -> list[str]:
        return words.baselines(self._baselines, self.short_equations)

    @table
    def independent_columns(self) -> list[str]:
        """The names of the columns that are no combination of earlier ones. They give the same fit as all columns."""
        return [self._names[at] for at in np.delete(np.arange(len(self._names)), self._dependent)]

    @property
    def columns(self) -> list[str]:
        return list(self._names)

    @property
    def resolution(self) -> int | None:
        return None if self._fraction is None else self._fraction["resolution"]

    @table
    def summary(self) -> pd.Series:
        found = {
            "n_rows": self._parameters["n_rows"],
            "n_dropped": self._parameters["n_dropped"],
            "n_columns": len(self._names),
            "rank": len(self._names) - len(self._dependent),
            "n_empty": int((self._lengths == 0).sum()),
            "resolution": self.resolution,
        }
        return pd.Series(found, dtype=object)

    @table
    def terms(self) -> pd.DataFrame:
        """Degrees of freedom go to earlier terms first. se_inflation is gvif ** (1 / (2 df_estimable))."""
        df = np.bincount(self._term, minlength=len(self._variables))
        df_estimable = df - np.bincount(self._term[self._dependent], minlength=len(df))
        found = {
            "df": df,
            "df_estimable": df_estimable,
            "aliased_with": self._aliased_with(),
            "n_empty_cells": self._n_empty_cells,
            "gvif": self._gvif,
            "se_inflation": self._gvif ** (0.5 / np.maximum(df_estimable, 1)),
        }
        return pd.DataFrame(found, index=pd.Index(text_column(list(self._variables)), name="term"))

    @table
    def dependencies(self) -> pd.DataFrame:
        """A column of zeros has one row, with a weight of 0 on nothing."""
        values, sources, ends = self._weights
        empty = ends[:-1][self._lengths == 0]
        names = text_column(self._names)
        found = {
            "column": names.take(np.repeat(self._dependent, np.maximum(self._lengths, 1))),
            "depends_on": names.take(np.insert(sources, empty, -1), allow_fill=True),
            "weight": np.insert(values, empty, 0.0),
        }
        return pd.DataFrame(found)

    @table
    def equations(self) -> list[str]:
        """Up to 1,000, with columns of zeros last, each cut at 16 columns. `dependencies` has them all in full."""
        return [self._equation(at) for at in np.argsort(self._lengths == 0, kind="stable")[:_MOST_EQUATIONS]]

    @table
    def short_equations(self) -> list[str]:
        """Up to 1,000 that need no cutting, without columns of zeros. These are the ones that reports show."""
        is_short = (self._lengths > 0) & (self._lengths <= _LONGEST_EQUATION)
        return [self._equation(at) for at in np.flatnonzero(is_short)[:_MOST_EQUATIONS]]

    @table
    def relations(self) -> pd.DataFrame:
        found = pd.DataFrame(self._relations, columns=[field.name for field in fields(Relation)])
        return found.assign(meaning=text_column([describe_relation(Relation(*record)) for record in self._relations]))

    @table
    def empty_cells(self) -> pd.DataFrame:
        """Up to 1,000 for each term. `terms` counts them all."""
        return pd.DataFrame(self._empty_cells, columns=["term", "cell"])

    @table
    def alias_matrix(self) -> pd.DataFrame | None:
        """Fitted columns by omitted ones, or None without `against`. A dependent column has no coefficient: NaN."""
        return self._alias_matrix

    @table
    def partial_aliases(self) -> pd.DataFrame:
        """The entries of the alias matrix that are not zero: column, omitted and weight."""
        matrix = pd.DataFrame() if self._alias_matrix is None else self._alias_matrix
        weights = np.nan_to_num(matrix.to_numpy(float))
        rows, columns = np.nonzero(weights)
        return pd.DataFrame(
            {"column": matrix.index[rows], "omitted": matrix.columns[columns], "weight": weights[rows, columns]}
        )

    @table
    def correlations(self) -> pd.DataFrame:
        """Of up to 100 columns that vary: whole terms, as many as fit, and then omitted columns."""
        return self._correlations

    @table
    def alias_chains(self) -> list[str]:
        """Effects coded -1 and +1, lowest order first. The chain of I is the defining relation."""
        chains = [] if self._fraction is None else self._fraction["chains"]
        return [words.chain(chain[:_LONGEST_CHAIN]) + " = …" * (len(chain) > _LONGEST_CHAIN) for chain in chains]

    def is_estimable(self, contrast: Mapping[str, float] | pd.Series) -> bool:
        """Whether the data determine a weighted sum of coefficients.

        Parameters
        ----------
        contrast : mapping
            A weight for each column that takes part, by its name in `columns`. A term of one column may go by its own.

        Returns
        -------
        bool
            True if every least-squares solution gives the sum the same value.

        Examples
        --------
        >>> import aliaskit as ak
        >>> structure = ak.alias_structure([[1, 1, 0], [1, 0, 1]], names=["mean", "A", "B"])
        >>> structure.is_estimable({"A": 1}), structure.is_estimable({"A": 1, "B": -1})
        (False, True)
        """
        if not isinstance(contrast, Mapping | pd.Series):
            raise InputError(f"contrast must map columns to weights, as {{'A': 1, 'B': -1}}; got {quoted(contrast)}.")
        vector = np.zeros(len(self._names))
        for name, weight in contrast.items():
            if not isinstance(weight, Real) or not math.isfinite(weight):
                raise InputError(f"The weight of {quoted(name)} must be a finite number; got {quoted(weight)}.")
            vector[self._position(str(name))] += weight
        weights = sparse.csr_array(self._weights, (len(self._dependent), len(self._names)))
        own = vector[self._dependent]
        scale = np.abs(own) + abs(weights) @ np.abs(vector)
        return bool((np.abs(own - weights @ vector) <= _ESTIMABLE * scale).all())

    @property
    def _lengths(self) -> Array:
        """How many columns each dependent one is made of."""
        return np.diff(self._weights[2])

    def _equation(self, at: int) -> str:
        values, sources, ends = self._weights
        shown = slice(ends[at], min(ends[at + 1], ends[at] + _LONGEST_EQUATION))
        others = [self._names[source] for source in sources[shown]]
        n_more = ends[at + 1] - shown.stop
        return words.equation(self._names[self._dependent[at]], others, values[shown].tolist(), n_more)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: at for at, name in enumerate(self._names)}

    def _position(self, name: str) -> int:
        if name in self._positions:
            return self._positions[name]
        if name not in self._variables:
            raise InputError(f"Unknown column {quoted(name)}. {suggestion(name, self._names[:5000])}")
        columns = np.flatnonzero(self._term == list(self._variables).index(name))
        if len(columns) != 1:
            example = f", such as {quoted(self._names[columns[0]])}" if len(columns) else ""
            raise InputError(f"The term {quoted(name)} has {len(columns):,} columns. Weight single columns{example}.")
        return int(columns[0])

    def _aliased_with(self) -> list[list[str]]:
        """The intercept, and the term itself, are listed only where nothing else is.

        They are never listed for a factor with an empty level, where only the choice of baseline brings them in.
        """
        names = [*self._variables, INTERCEPT]
        linked: list[list[str]] = [[] for _ in self._variables]
        for term, other in self._links.T.tolist():
            linked[term].append(names[other])
        found = []
        for (name, variables), every, n_empty in zip(self._variables.items(), linked, self._n_empty_cells, strict=True):
            others = [other for other in every if other != name]
            trivial = [] if n_empty and len(variables) == 1 else others or every
            found.append([other for other in others if other != INTERCEPT] or trivial)
        return found


def _state_from_0_2(state: Mapping[str, Any]) -> dict[str, Any]:
    """Version 0.2 described terms in the user's own coding. Its results keep that, since the rows are gone."""
    terms = list(state["variables"])
    weights = sparse.csr_array(state["weights"], (len(state["dependent"]), len(state["names"])))
    links = direct_links(state["term"], Dependencies(state["dependent"], weights), len(terms))
    is_biased = [] if state["alias_matrix"] is None else state["alias_matrix"].fillna(0).to_numpy().any(axis=1)
    biased = [terms[term] for term in np.unique(state["term"][is_biased])]
    return {**state, "links": np.array(links.nonzero()), "biased": biased, "baselines": {}}
