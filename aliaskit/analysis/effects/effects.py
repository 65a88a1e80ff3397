"""What aliasing does to coefficients: the same rows fitted on the encoded columns and on one-hot ones."""

from contextlib import nullcontext
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.design import Design, open_encoding
from aliaskit.analysis.effects import tables as effects_tables
from aliaskit.analysis.effects.column_tests import FALSE_DISCOVERY_RATE, q_values
from aliaskit.analysis.effects.two_fits import TwoFits, fits_at_once
from aliaskit.analysis.result import Advice, Result, table
from aliaskit.base import checks
from aliaskit.base.blas import serial_blas
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import counted, printable, quoted, told_apart
from aliaskit.fitting import glm
from aliaskit.fitting.calibration import level_sums
from aliaskit.fitting.nested import Side
from aliaskit.io.covariates import covariate_terms, is_spline_term
from aliaskit.io.frames import Table
from aliaskit.io.sample import read_sample


@dataclass(frozen=True, repr=False, eq=False)
class Effects(Result):
    """Coefficients under an encoding beside those under one-hot. `shift` and `bias` are encoded minus one-hot."""

    kind = "effects"
    tables = ("levels", "summary", "covariates", "columns", "notes")

    design: Design
    _parameters: dict[str, Any]
    _tables: dict[str, Any]
    # Enough of the encoded fit to solve for alias weights later, without its dense factors.
    _side: Side
    _weights: Array
    _terms: Array
    _term_penalty: float

    def __repr__(self) -> str:
        found = self._tables["summary"]
        return (
            f"<Effects: {found['family']}, {counted(found['n_rows'], 'row')}; {found['columns_harmful']:,} of "
            f"{found['columns_tested']:,} tested columns harmful>"
        )

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self._parameters)

    @table
    def covariates(self) -> pd.DataFrame:
        """Indexed by name: each covariate's coefficient under both fits, and its shift."""
        return self._tables["covariates"]

    @table
    def levels(self) -> pd.DataFrame:
        """Each level's effect under both fits, centred to a count-weighted mean of zero in its feature."""
        return self._tables["levels"]

    @table
    def columns(self) -> pd.DataFrame:
        """Each occupied column's coefficient, and the test that its levels can share it."""
        return self._tables["columns"]

    @table
    def summary(self) -> pd.Series:
        """The test of the whole encoded model against one-hot, the rank of each, and the rows used."""
        return pd.Series(self._tables["summary"], dtype=object)

    @table
    def notes(self) -> list[str]:
        """What was withheld, approximated or left out, and why."""
        return list(self._tables["notes"])

    @property
    def _moved(self) -> pd.DataFrame:
        """The covariates whose shift is beyond noise, in the user's order, splines last."""
        found = self.covariates
        found = found[q_values(found["p_value"].to_numpy()) < FALSE_DISCOVERY_RATE]
        return found.iloc[np.argsort(list(map(is_spline_term, found.index)), kind="stable")]

    @property
    def verdict(self) -> list[str]:
        found = self._tables["summary"]
        sentences: list[str] = []
        for name, row in self._moved[:2].iterrows():
            if sentences and is_spline_term(name):
                break
            before, after = told_apart(row["reference"], row["encoded"])
            sentences.append(f"The coefficient of {printable(name, 40)} moves from {before} to {after}.")
        if not sentences and self.covariates["p_value"].notna().any():
            sentences.append("No covariate's coefficient moves by more than noise.")
        if not found["df"]:
            return [*sentences, "The encoding removes nothing: it fits exactly what one-hot fits."]
        if found["withheld"]:
            return [*sentences, f"The encoding cannot be tested against one-hot: {found['withheld']}."]
        harm = f"{found['columns_harmful']:,} of the {counted(found['columns_tested'], 'shared column')} tested"
        if found["p_value"] >= 0.05 and not found["columns_harmful"]:
            return [
                *sentences,
                f"The encoded model fits as well as one-hot, within noise (p = {found['p_value']:.2f}).",
            ]
        if not found["columns_harmful"]:
            return [
                *sentences,
                "The encoded model fits worse than one-hot, though no single column can be blamed.",
            ]
        return [*sentences, f"In {harm}, the levels have clearly different effects and get one coefficient."]

    @property
    def advice(self) -> list[Advice]:
        if self._moved.empty:
            return []
        text = f"Report the one-hot coefficient of {printable(self._moved.index[0], 40)}, not the encoded one."
        return [Advice(text, 'ak.effects(...).covariates[["reference", "reference_se"]]')]

    def alias_weights(self, term: int | str) -> pd.DataFrame:
        """The weight of each level's effect in a column's (by number) or a covariate's (by name) coefficient.

        For gaussian fits, the expected coefficient is exactly the sum of weight times centred effect, plus
        a covariate's own effect. For other families it is the linear approximation at the encoded fit.
        """
        side, columns = self._side, self.design.occupied[0]
        is_column = isinstance(term, Integral)
        if is_column:
            at = int(np.searchsorted(columns, term))
            if at == len(columns) or columns[at] != term:
                raise InputError(f"term is column {term}, which holds no level. Choose one from the columns table.")
            contrast, value = side.column_effects().vector(at), self.columns["coefficient"].iloc[at]
            # Centring takes off a multiple of each level's count, which centred effects ignore, so put it back.
            offset: Array | float = side.centring_weights(at)
        else:
            at = self.covariates.index.get_loc(checks.choice("term", term, list(self.covariates.index)))
            contrast, value, offset = self._terms[:, at], self.covariates["encoded"].iloc[at], 0.0
        if np.isnan(value):
            raise InputError(f"The coefficient of {quoted(term)} cannot be estimated, so it has no alias weights.")
        penalty = self._tables["summary"]["penalty"] if is_column else self._term_penalty
        solved = side.solver(self._weights, penalty).solve(contrast)
        return self.design.levels.table(weight=level_sums(side, self._weights * side.model.predict(solved)) + offset)


def effects(
    data: Any,
    features: Any = None,
    y: Any = None,
    *,
    encoder: Any = None,
    covariates: Any = None,
    family: str | None = None,
    penalty: float | None = None,
    random_state: int | None = 0,
) -> Effects:
    """Fit the same rows on the encoded columns and on one-hot columns, each with an intercept and the covariates.

    Rows with a missing outcome or covariate are dropped and counted. What cannot be estimated is NaN.

    Parameters
    ----------
    data, features, encoder
        As for `audit`. The rows must fit in memory.
    y : name or array
        Booleans, 0/1 and two text labels are binomial, and other numbers gaussian, unless `family` says.
    covariates : name, list of names, or mapping from name to form
        A form is "numeric", "categorical", "spline" or "bins", or a pair such as ("bins", 20).
    family : {"gaussian", "binomial", "poisson"}
    penalty : float
        A ridge on the level columns alone, added to the deviance. By default 0 for gaussian, and estimated
        from the data for the others.
    random_state : int
        Seeds the simulation that calibrates penalised fits.
    """
    penalty = None if penalty is None else checks.number("penalty", penalty, 0, 1e12)
    seed = None if random_state is None else checks.whole_number("random_state", random_state, 0, 2**63)
    sample = read_sample(data, features, y, covariates, family, "effects")
    source, outcome = Table(sample.features), sample.outcome
    encoding = open_encoding(encoder, source, source.names, y=outcome.values)
    rows = encoding.code(source, source.names).in_table_order()
    encoding = encoding.fitted_to(rows.levels)
    design = Design(rows.levels, encoding.assign(rows.levels, source))
    names, matrix = covariate_terms(sample.covariates, rows.levels.n_rows, slice(None))

    with serial_blas() if fits_at_once(rows.levels) else nullcontext():
        fits = TwoFits.fitted(design, rows, matrix, glm.FAMILIES[outcome.family], outcome.values, penalty, seed)
        shifts, levels = effects_tables.covariate_table(fits, names), effects_tables.level_table(fits)
        columns = effects_tables.column_table(fits, levels)
        summary = effects_tables.summary(fits, len(names), sample.n_dropped, columns)
    tables = {"covariates": shifts, "levels": levels, "columns": columns, "summary": summary}
    tables["notes"] = effects_tables.notes(fits, summary, levels, shifts)
    options = {"encoder": encoding.label, "n_columns": design.assignment.n_columns, "penalty": fits.penalty}
    parameters = sample.describe() | options | {"random_state": seed}
    encoded = fits.encoded
    return Effects(
        design, parameters, tables, encoded.fit.side, encoded.fit.solver.weights, encoded.terms, encoded.term_penalty
    )
