"""The result of `effects`: its tables, its verdict and its advice.

A new result computes each table when it is first read. A pickle holds all the tables, and none of the code that made
them, so it opens in later versions.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Integral
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.design import Design
from aliaskit.analysis.effects import verdict
from aliaskit.analysis.effects.alias_weights import AliasWeights
from aliaskit.analysis.effects.significance import is_discovery
from aliaskit.analysis.effects.tables import Tables
from aliaskit.analysis.records import Advice
from aliaskit.analysis.result import Result, table
from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.wording import counted, quoted


@dataclass(frozen=True, repr=False, eq=False)
class Effects(Result):
    """Coefficients under an encoding beside those under one-hot, as `effects` returns them.

    `shift` and `bias` are encoded minus one-hot. What cannot be estimated is NaN. Each table is computed when it is
    first read. Every flag keeps a false-discovery rate of 5%.

    Attributes
    ----------
    shifts, covariates, curves, levels, columns : pandas.DataFrame
    summary : pandas.Series
    verdict, notes : list of str
    large_move : str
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
    _tables: Tables | SimpleNamespace  # The second, with the same attributes, comes from a pickle.

    def __repr__(self) -> str:
        columns = self.columns
        return (
            f"<Effects: {self._parameters['family']}, {counted(self.design.levels.n_rows, 'row')}; "
            f"{columns['harmful'].sum():,} of {columns['p_value'].count():,} tested columns harmful>"
        )

    @property
    def parameters(self) -> dict[str, Any]:
        """The settings that gave this result."""
        return dict(self._parameters)

    @table
    def shifts(self) -> pd.DataFrame:
        """Indexed by covariate, however many terms it has: how far its effect moves, the largest real move first.

        `reference_size` is the standard deviation over rows of what the covariate adds to the linear predictor, and
        `move` is that of the change. `moved` is true only beyond noise. `baseline` is the category that has no term,
        and `blank` says why any coefficient is missing.
        """
        return pd.DataFrame(self._tables.shifts)

    @table
    def covariates(self) -> pd.DataFrame:
        """Indexed by term: each coefficient under both fits and its shift, with errors and 95% intervals.

        Both fits use the same rows, so a shift can be real where their intervals overlap. `errors` names the clusters.
        `correction` is what was added to a logistic reference coefficient to allow for sparse levels.
        """
        return pd.DataFrame(self._tables.covariates)

    @table
    def curves(self) -> pd.DataFrame:
        """Each spline under both fits at 25 quantiles `x`, centred on its mean, with 95% intervals."""
        return pd.DataFrame(self._tables.curves)

    @table
    def levels(self) -> pd.DataFrame:
        """Each level's effect under both fits, centred to a count-weighted mean of zero in its feature.

        `biased` means that `q_value`, from `bias / bias_se`, is under 0.05. A level with one row, or in one cluster, is
        not tested. `sign_flipped` marks a biased level whose two effects have opposite signs, if `reference` is also
        beyond noise and `encoded` is larger than `bias_se`. Lists and numeric features need no centre.
        """
        return pd.DataFrame(self._tables.levels)

    @table
    def columns(self) -> pd.DataFrame:
        """Each occupied column's coefficient, and the test that its levels can share it.

        `harmful` means that `q_value` is under 0.05. `statistic` is the t of the level that most clearly differs from
        the others, or F or chi-squared for classical errors. In `cancellation`, opposite effects leave under half of
        their size. In `swamping`, one level has 75% of the weight. `withheld` says why there is no test.
        """
        return pd.DataFrame(self._tables.columns)

    @table
    def summary(self) -> "pd.Series[Any]":
        """The test of the whole encoded model against one-hot, the rank of each, and the rows and errors used.

        `effect_lost` is the share of the levels' effects, in variance, that the encoding cannot fit on these rows.
        `effect_lost_high` is its upper 95% bound. `rank_lost` is what the encoding removed, and `rank_never_had` what
        nesting had already taken. `n_events` counts the rows with the rarer outcome, or with a count above zero.
        """
        return pd.Series(self._tables.summary, dtype=object)

    @table
    def notes(self) -> list[str]:
        """What was withheld, approximated or left out, and why."""
        return list(self._tables.notes)

    @property
    def verdict(self) -> list[str]:
        """The outcome in plain words: the covariates that move most, and then the levels."""
        sentences = verdict.covariate_sentences(self.shifts, self.covariates)
        p_values = self._tables.column_tests.p_value
        n_tested = int(np.isfinite(p_values).sum())
        if n_harmful := int(is_discovery(p_values).sum()):
            return [*sentences, verdict.harm_sentence(n_harmful, n_tested)]
        return sentences + verdict.whole_sentences(self._tables.whole, n_tested)

    @property
    def large_move(self) -> str:
        """One sentence if a covariate moves beyond noise and by over 10%, or rests on collisions alone; else ""."""
        return verdict.large_move(self.shifts, self.covariates)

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
            solve = self._tables.alias_weights.of_column
        else:
            names = self.covariates.index.tolist()
            at = names.index(checks.choice("term", term, names))
            coefficient = self.covariates["encoded"].iloc[at]
            solve = self._tables.alias_weights.of_term
        if np.isnan(coefficient):
            raise InputError(f"The coefficient of {quoted(term)} cannot be estimated, so it has no alias weights.")
        return self.design.levels.table(weight=solve(at))

    def _state(self) -> dict[str, Any]:
        return {
            "design": self.design.state(),
            "parameters": self._parameters,
            "tables": {name: getattr(self._tables, name) for name in self.tables},
            "alias_weights": self._tables.alias_weights.state(),
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Effects":
        weights = AliasWeights.from_state(state["alias_weights"])
        tables = SimpleNamespace(**state["tables"], whole=state["tables"]["summary"], alias_weights=weights)
        tables.column_tests = SimpleNamespace(p_value=tables.columns["p_value"].to_numpy())
        if "baseline" not in tables.shifts:  # Versions before 0.3 did not record it.
            tables.shifts = tables.shifts.assign(baseline="")
        return cls(Design.from_state(state["design"]), state["parameters"], tables)
