"""The result of `compare`."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import pandas as pd

from aliaskit.analysis.compare.verdict import advice, decide, sentence
from aliaskit.analysis.records import Advice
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
        Each covariate's coefficient under each encoder.
    levels : DataFrame or None
        For one feature, each level's effect under each encoder.
    verdict : list of str
        One sentence.
    advice : list
        If hashing loses, what to use instead, with its code.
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

    def __repr__(self) -> str:
        best = printable(self.summary["best"])
        return f"<Comparison: {self.table.index.nunique()} encoders, {self.summary['family']}; best is {best}>"

    def _state(self) -> dict[str, Any]:
        return {"parameters": self._parameters, "tables": self._tables}

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Comparison":
        return cls(dict(state["parameters"]), dict(state["tables"]))

    @property
    def parameters(self) -> dict[str, Any]:
        return deepcopy(self._parameters)

    @property
    def verdict(self) -> list[str]:
        return [sentence(decide(self.table, self._parameters), self.summary["score"])]

    @property
    def advice(self) -> list[Advice]:
        return advice(decide(self.table, self._parameters), self._parameters)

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
