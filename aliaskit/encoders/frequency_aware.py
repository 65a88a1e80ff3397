"""FrequencyAwareEncoder: the most frequent levels get columns of their own."""

from typing import Any, Self

import numpy as np

from aliaskit.base import checks
from aliaskit.data.levels import Levels
from aliaskit.data.plan import Plan
from aliaskit.encoders.allocation import DEFAULT_BANDS, TAILS, allocate
from aliaskit.encoders.base import AllocatingEncoder
from aliaskit.encoders.lookup import Lookup
from aliaskit.encoders.matrix import part_of
from aliaskit.io.coding import code_rows
from aliaskit.io.counting import count_levels
from aliaskit.io.frames import Table


class FrequencyAwareEncoder(AllocatingEncoder):
    """Give the most frequent levels their own columns, from one budget for all features, and pool the rest.

    It uses no outcome. The missing level is a level like any other. An unseen level joins its feature's
    rarest pool. Ties go by feature, then by the level's text.

    Parameters
    ----------
    n_columns : int
        The most columns to write. With a column for each level and one more for each feature, nothing is
        aliased, and the output is no wider than that.
    tail : {"bands", "pool", "hash"}
        The rest of each feature goes into bands of similar count, into one column, or by hash into half
        of the width.
    min_count : int or None
        Levels with fewer rows never get a column of their own.
    n_bands : int
        The most bands that a feature gets under `tail="bands"`.
    crosses, split, sparse_output, dtype
        As for `HashEncoder`.

    Examples
    --------
    >>> encoder = FrequencyAwareEncoder(2).fit({"tree": ["oak", "oak", "ash", "elm"]})
    >>> encoder.get_feature_names_out().tolist()
    ['tree=oak', 'tree:rare']
    """

    def __init__(
        self,
        n_columns: int = 1024,
        tail: str = "bands",
        *,
        crosses: Any = None,
        split: Any = None,
        min_count: int | None = None,
        n_bands: int = DEFAULT_BANDS,
        sparse_output: bool = True,
        dtype: Any = np.float64,
    ) -> None:
        self.n_columns = n_columns
        self.tail = tail
        self.crosses = crosses
        self.split = split
        self.min_count = min_count
        self.n_bands = n_bands
        self.sparse_output = sparse_output
        self.dtype = dtype

    def lookup_for(self, levels: Levels) -> Lookup:
        min_count = 1 if self.min_count is None else checks.whole_number("min_count", self.min_count, 0, 2**62)
        tail, n_bands = checks.choice("tail", self.tail, TAILS), checks.whole_number("n_bands", self.n_bands)
        return allocate(levels, self.n_columns, tail, min_count, n_bands)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Count the levels, in the frame's own engine if it has one. `y` is ignored."""
        table = self._table_to_fit(X)
        plan = self.plan_for(table.names)
        return self._learn(table, plan, count_levels(table, plan))

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a chunk's counts. The result equals `fit` on all chunks so far, so columns may move."""
        if not self.__sklearn_is_fitted__():
            return self.fit(X)
        table = self._table_as_fitted(X)
        if table.is_lazy or table.n_rows:
            self.lookup_ = self.lookup_for(
                self.lookup_.levels + count_levels(self._under_fitted_names(table), self.plan_)
            )
            self.n_columns_ = self.lookup_.n_columns
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The same as `fit` and then `transform`, reading the rows once."""
        table = self._table_to_fit(X)
        table = table.with_rows(table.names, "fit_transform")
        plan = self.plan_for(table.names)
        rows = code_rows(table, plan)
        self._learn(table, plan, rows.levels)
        pairs = zip(rows.cells, rows.levels.spans, strict=True)
        return self._output([part_of(cells, self.lookup_.column[span]) for cells, span in pairs], table.n_rows)

    def _learn(self, table: Table, plan: Plan, levels: Levels) -> Self:
        self.lookup_ = self.lookup_for(levels)
        self._remember(table, plan, self.lookup_.n_columns)
        return self
