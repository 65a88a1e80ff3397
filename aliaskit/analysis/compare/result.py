"""The result of `compare`: its tables, its verdict, and advice from the same search that an audit makes."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pandas as pd

from aliaskit.analysis.advice.ranking import decide
from aliaskit.analysis.compare import verdict
from aliaskit.analysis.compare.migration import remedies_from_rows
from aliaskit.analysis.records import Advice, Standing
from aliaskit.analysis.result import Result, table
from aliaskit.base.wording import printable


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Held-out scores of one model under each encoding. The reference is one-hot, or for text the first vectorizer.

    Attributes
    ----------
    table : DataFrame
        Indexed by encoder, with a row for each width: the scores, and the share of the reference's gain `retained`.
    summary : Series
        The family, the name of the score, the reference with its gain, and the best encoder.
    covariates : DataFrame
        Each covariate's coefficient under each encoder, from a refit on all rows. The penalty leaves some confounding
        in, so use `effects` for inference. It is empty for several classes. A term that the others add up to is blank,
        and past 60 terms of categories and bins, those terms get no standard errors.
    levels : DataFrame or None
        For one feature, each level's effect under each encoder.
    verdict : list of str
        What your encoder or the hash loses, as an audit says it, and which row does better in that width.
    advice : list
        If that loss is over 2%, the advice that `audit` gives for the same design and rows.
    parameters : dict
        The settings. `design` holds the arguments of HashEncoder that make these features and this hash.

    Examples
    --------
    >>> import aliaskit as ak
    >>> trees = {"tree": ["oak", "ash", "yew"] * 40, "height": [30, 29, 12] * 40}
    >>> found = ak.compare(trees, y="height", encoders=["ordinal"])
    >>> found.table["retained"].round(1).to_dict()
    {'none': 0.0, 'one-hot': 1.0, 'ordinal': 0.7}
    """

    kind = "comparison"
    tables = ("table", "summary", "covariates", "levels")

    _parameters: dict[str, Any]
    _tables: dict[str, Any]
    _audit: Callable[[pd.Series], Standing] | None = None  # Audits a row of the table. A stored comparison has none.

    def __repr__(self) -> str:
        best = printable(self.summary["best"])
        return f"<Comparison: {self.table.index.nunique()} encoders, {self.summary['family']}; best is {best}>"

    def _state(self) -> dict[str, Any]:
        return {
            "parameters": self._parameters,
            "tables": self._tables,
            "standing": self.standing and self.standing.state(),
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Comparison":
        found = cls(dict(state["parameters"]), dict(state["tables"]))
        if "standing" in state:
            vars(found)["standing"] = state["standing"] and Standing.from_state(state["standing"])
        return found

    @property
    def parameters(self) -> dict[str, Any]:
        return deepcopy(self._parameters)

    @property
    def verdict(self) -> list[str]:
        score = self.summary["score"]
        return verdict.verdict(self.table, self._parameters, score if score == "R²" else f"the {score}")

    @cached_property
    def standing(self) -> Standing | None:
        """The records behind the verdict and the advice, if a design is judged."""
        row = verdict.subject_of(self.table, self._parameters)
        found = verdict.standing_of(row, self.table, self._parameters)
        if row is None or found is None or not found.needs_change:
            return found
        if self._audit is None:
            return replace(found, **remedies_from_rows(self.table, self._parameters, found.n_columns))
        audited = self._audit(row)
        return replace(found, remedies=audited.remedies, tool=audited.tool, code=audited.code)

    def standing_of(self, name: str | None, n_columns: int) -> Standing | None:
        """That of the row with this name and width. Only the row that the verdict is about has remedies."""
        rows = self.table[(self.table.index == name) & (self.table["n_columns"] == n_columns)]
        row = rows.iloc[0] if len(rows) else None
        if row is not None and row.equals(verdict.subject_of(self.table, self._parameters)):
            return self.standing
        return verdict.standing_of(row, self.table, self._parameters)

    @property
    def advice(self) -> list[Advice]:
        return list(decide(self.standing).advice) if self.standing and self.standing.remedies else []

    @table
    def covariates(self) -> pd.DataFrame:
        """Indexed by (encoder, covariate): the coefficient on all rows, its error, and its shift from one-hot."""
        found: pd.DataFrame = self._tables["covariates"]
        return found

    @table
    def levels(self) -> pd.DataFrame | None:
        """For one feature: each level's centred effect under each encoder, and its shift. Otherwise None."""
        found: pd.DataFrame | None = self._tables["levels"]
        return found

    @table
    def summary(self) -> pd.Series:
        """The family, the rows, the name of the score, the reference with its gain, and the best encoder."""
        rows = self.table
        found = {name: self._parameters[name] for name in ("family", "n_rows", "n_dropped")}
        found |= {
            "score": "R²" if found["family"] == "gaussian" else "deviance explained",
            "reference": rows.index[1],
            "gain": -rows["difference"].iloc[0],
            "gain_se": rows["difference_se"].iloc[0],
            "best": rows["test_score"].idxmax(),
        }
        return pd.Series(found, dtype=object)

    @table
    def table(self) -> pd.DataFrame:
        """Indexed by encoder, with a row for each width. `difference` is from one-hot, with a paired error."""
        found: pd.DataFrame = self._tables["table"]
        return found
