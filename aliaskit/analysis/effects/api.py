"""What aliasing does to coefficients: the same rows fitted on the encoded columns and on one-hot ones."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.adapters.opening import as_table_data, features_of, open_encoding
from aliaskit.analysis.design import Design
from aliaskit.analysis.effects import verdict
from aliaskit.analysis.effects.alias_weights import AliasWeights
from aliaskit.analysis.effects.tables import Study
from aliaskit.analysis.effects.two_fits import Layout, TwoFits, fits_at_once
from aliaskit.analysis.records import Advice
from aliaskit.analysis.result import Result, table
from aliaskit.base import checks
from aliaskit.base.blas import serial_blas
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import showing_progress
from aliaskit.base.types import Column, Estimator, Frame
from aliaskit.base.wording import counted, listing, quoted
from aliaskit.data.response import Response
from aliaskit.data.rows import Rows
from aliaskit.hashing.vw_labels import as_the_job_learns
from aliaskit.io.covariates import Terms
from aliaskit.io.frames import Table
from aliaskit.io.sample import read_sample
from aliaskit.models.sandwich import Clusters
from aliaskit.models.separation import find_separation

ERRORS = ("robust", "classical")


@dataclass(frozen=True, repr=False, eq=False)
class Effects(Result):
    """Coefficients under an encoding beside those under one-hot, as `effects` returns them.

    `shift` and `bias` are encoded minus one-hot. What cannot be estimated is NaN.

    Attributes
    ----------
    shifts, covariates, curves, levels, columns : pandas.DataFrame
    summary : pandas.Series
    verdict, notes : list of str
    advice : list of Advice

    Examples
    --------
    >>> import aliaskit as ak
    >>> encoder = ak.HashEncoder(8, "sklearn-string")
    >>> found = ak.effects(["yew", "yew", "yew", "birch"], "tree", [2, 2, 2, -2], encoder=encoder)
    >>> found.levels["bias"].round(6).tolist()
    [-1.0, 3.0]
    """

    kind = "effects"
    tables = ("levels", "summary", "shifts", "covariates", "curves", "columns", "notes")

    design: Design
    _parameters: dict[str, Any]
    _tables: dict[str, Any]
    _alias_weights: AliasWeights

    def __repr__(self) -> str:
        found = self._tables["summary"]
        return (
            f"<Effects: {found['family']}, {counted(found['n_rows'], 'row')}; {found['columns_harmful']:,} of "
            f"{found['columns_tested']:,} tested columns harmful>"
        )

    @property
    def parameters(self) -> dict[str, Any]:
        """The settings that gave this result."""
        return dict(self._parameters)

    @table
    def shifts(self) -> pd.DataFrame:
        """Indexed by covariate, however many terms it has: how far its effect moves, the largest real move first."""
        return pd.DataFrame(self._tables["shifts"])

    @table
    def covariates(self) -> pd.DataFrame:
        """Indexed by term: each coefficient under both fits and its shift, with errors and 95% intervals."""
        return pd.DataFrame(self._tables["covariates"])

    @table
    def curves(self) -> pd.DataFrame:
        """Each spline under both fits at 25 quantiles `x`, centred on its mean, with 95% intervals."""
        return pd.DataFrame(self._tables["curves"])

    @table
    def levels(self) -> pd.DataFrame:
        """Each level's effect under both fits, centred to a count-weighted mean of zero in its feature."""
        return pd.DataFrame(self._tables["levels"])

    @table
    def columns(self) -> pd.DataFrame:
        """Each occupied column's coefficient, and the test that its levels can share it."""
        return pd.DataFrame(self._tables["columns"])

    @table
    def summary(self) -> "pd.Series[Any]":
        """The test of the whole encoded model against one-hot, the rank of each, and the rows and errors used."""
        return pd.Series(self._tables["summary"], dtype=object)

    @table
    def notes(self) -> list[str]:
        """What was withheld, approximated or left out, and why."""
        return list(self._tables["notes"])

    @property
    def verdict(self) -> list[str]:
        """The outcome in plain words: the covariates that move most, and then the levels."""
        summary = self._tables["summary"]
        covariates = verdict.covariate_sentences(self.shifts, self.covariates, summary["family"])
        return [*covariates, verdict.level_sentence(summary)]

    @property
    def advice(self) -> list[Advice]:
        """What to report instead, where an encoded coefficient misleads."""
        return verdict.advice(self.shifts)

    def alias_weights(self, term: int | str) -> pd.DataFrame:
        """The weight of each level's effect in one coefficient of the encoded model.

        For gaussian fits, the expected coefficient is exactly the sum of weight times centred effect, plus
        a covariate's own effect. For other families it is the linear approximation at the encoded fit.

        Parameters
        ----------
        term : int or str
            A column's number, or a name from the index of `covariates`.

        Returns
        -------
        pandas.DataFrame
            The feature, level, count and weight of each level.

        Examples
        --------
        >>> import aliaskit as ak
        >>> encoder = ak.HashEncoder(8, "sklearn-string")
        >>> found = ak.effects(["yew", "yew", "yew", "birch"], "tree", [2, 2, 2, -2], encoder=encoder)
        >>> found.alias_weights(6)["weight"].round(6).tolist()
        [0.75, 0.25]
        """
        if isinstance(term, Integral):
            matches = np.flatnonzero(self.columns["column"] == term)
            if not len(matches):
                raise InputError(f"term is column {term}, which holds no level. Choose one from the columns table.")
            at = int(matches[0])
            coefficient = self.columns["coefficient"].iloc[at]
            solve = self._alias_weights.of_column
        else:
            names = self.covariates.index.tolist()
            at = names.index(checks.choice("term", term, names))
            coefficient = self.covariates["encoded"].iloc[at]
            solve = self._alias_weights.of_term
        if np.isnan(coefficient):
            raise InputError(f"The coefficient of {quoted(term)} cannot be estimated, so it has no alias weights.")
        return self.design.levels.table(weight=solve(at))

    def _state(self) -> dict[str, Any]:
        return {
            "design": self.design.state(),
            "parameters": self._parameters,
            "tables": self._tables,
            "alias_weights": self._alias_weights.state(),
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Effects":
        design = Design.from_state(state["design"])
        return cls(design, state["parameters"], state["tables"], AliasWeights.from_state(state["alias_weights"]))


@showing_progress("Fitting")
def effects(
    data: Frame,
    features: object = None,
    y: str | Column = None,
    *,
    encoder: Estimator = None,
    covariates: object = None,
    family: str | None = None,
    event: object = None,
    weights: str | Column = None,
    offset: str | Column = None,
    clusters: str | Column = None,
    errors: str = "robust",
    penalty: float | None = None,
    random_state: int | None = 0,
) -> Effects:
    """Fit the same rows on the encoded columns and on one-hot columns, each with an intercept and the covariates.

    Rows with a missing outcome, covariate, weight, offset or cluster are dropped and counted.

    Parameters
    ----------
    data, features, encoder
        As for `audit`. Crosses, lists and quantities come from the encoder. The rows must fit in memory.
    y : name or array
        Two labels, booleans, 0/1, -1/1 and 1/2 are binomial, and other numbers gaussian, unless `family` says.
    covariates : name, list of names, or mapping from name to form
        A form is "numeric", "categorical", "spline" or "bins", or a pair such as ("bins", 20).
    family : {"gaussian", "binomial", "poisson"}
    event : label
        The value of `y` to set against all others. An outcome of several classes needs it.
    weights : name or array
        Each row's weight in the fit, which may be fractional. Robust errors do not depend on their units.
    offset : name or array
        A known part of the linear predictor, such as the log of each row's exposure.
    clusters : name or array
        Groups whose rows may be correlated. By default a covariate's errors are clustered by a feature, if one
        has enough effective clusters.
    errors : {"robust", "classical"}
        Robust errors and tests allow for unequal variance, skew and overdispersion. Classical ones are the textbook's.
    penalty : float
        A ridge on the level columns alone, added to the deviance. By default 0 for gaussian, and estimated
        from the data for the others.
    random_state : int
        Seeds the bootstrap of the test against one-hot.

    Returns
    -------
    Effects

    Examples
    --------
    >>> import aliaskit as ak
    >>> trees = ["yew", "birch"] * 20
    >>> heights = [9, 20, 11, 22] * 10
    >>> ak.effects(trees, "tree", heights, encoder=ak.HashEncoder(8, "sklearn-string"))
    <Effects: gaussian, 40 rows; 1 of 1 tested columns harmful>
    """
    is_classical = _is_classical(errors, clusters)
    if penalty is not None:
        penalty = checks.number("penalty", penalty, 0, 1e12)
    if random_state is not None:
        random_state = checks.whole_number("random_state", random_state, 0, 2**63)
    data = as_table_data(data, features, encoder)
    if features is None:
        features = features_of(encoder, Table(data))
    data, family, weights, offset = as_the_job_learns(
        getattr(encoder, "vw_options", None), data, y, family, event, weights, offset
    )
    sample = read_sample(
        data, features, y, covariates, family, "effects", weights=weights, offset=offset, clusters=clusters, event=event
    )
    _refuse_classes(sample.response)

    separation = find_separation(sample.covariates, sample.response)
    kept = separation.is_kept if separation.n_rows else slice(None)
    response = sample.response.take(kept)
    terms = Terms.of(separation.covariates, len(sample.response)).take(kept)
    design, rows, label = _encode(sample.features[kept], encoder, response)

    with serial_blas() if fits_at_once(design.levels) else nullcontext():
        fits = TwoFits.fitted(Layout.of(design, rows, response), response, terms, penalty, is_classical)
        given = Clusters(sample.sources.get("clusters", ""), response.clusters)
        tables = Study(fits, terms, separation, given, sample.n_dropped).tables(random_state)
    parameters = sample.describe() | {
        "encoder": label,
        "n_columns": design.assignment.n_columns,
        "errors": errors,
        "penalty": fits.penalty,
        "random_state": random_state,
    }
    return Effects(design, parameters, tables, AliasWeights.of(fits))


def _is_classical(errors: str, clusters: str | Column) -> bool:
    is_classical = checks.choice("errors", errors, ERRORS) == "classical"
    if is_classical and clusters is not None:
        raise InputError(
            f"Classical errors take rows to be independent. Leave out {option('errors')} or {option('clusters')}."
        )
    return is_classical


def _refuse_classes(response: Response) -> None:
    if response.family == "multinomial":
        labels = listing([quoted(label) for label in response.classes])
        raise InputError(
            f"The outcome {quoted(response.name)} has {len(response.classes):,} labels ({labels}). Name one in "
            f"{option('event')} to set it against the rest, or set {option('family')} if they are quantities."
        )


def _encode(features: pd.DataFrame, encoder: Estimator, response: Response) -> tuple[Design, Rows, str]:
    """The only step that sees the encoder. It also gives the encoder's label."""
    source = Table(features.reset_index(drop=True))
    encoding = open_encoding(encoder, source, source.names, y=response.values)
    rows = encoding.code(source).in_table_order()
    encoding = encoding.fitted_to(rows.levels)
    return Design(rows.levels, encoding.assign(rows.levels, source), encoding.hasher), rows, encoding.label
