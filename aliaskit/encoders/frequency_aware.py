"""FrequencyAwareEncoder, the scikit-learn transformer that gives the most frequent levels columns of their own.

It checks its arguments and counts levels. From those counts `allocate` shares out the columns, and `updated` follows
later rows while moving as few levels as it can.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import showing_progress
from aliaskit.base.text_columns import text_column
from aliaskit.base.types import Array, Column, Frame, Output
from aliaskit.base.wording import quoted
from aliaskit.data.crosses import Coded
from aliaskit.data.levels import Levels
from aliaskit.data.outcome import as_series
from aliaskit.data.plan import Plan
from aliaskit.data.response import read_weights
from aliaskit.data.spelling import PYTHON, Spelling
from aliaskit.encoders.allocation import DEFAULT_BANDS, TAILS, allocate, checked_budget, recency, side_by_side
from aliaskit.encoders.base import AllocatingEncoder
from aliaskit.encoders.lookup import Change, Lookup
from aliaskit.encoders.matrix import entries_by_level
from aliaskit.encoders.updating import updated
from aliaskit.io.coding import code_features, code_rows
from aliaskit.io.counting import count_levels
from aliaskit.io.frames import Table
from aliaskit.io.times import read_times

MAX_RESERVED = 2**24


class FrequencyAwareEncoder(AllocatingEncoder):
    """Give the most frequent levels their own columns, and let the rest share a few.

    It uses no outcome. The missing level is a level like any other, and a list counts a level each time that it occurs.
    Ties go by feature, then by the level's text.

    Unseen levels get a column that no training row uses, so a model gives them no effect. A feature that has only one
    column in all puts them there, with every other level.

    Parameters
    ----------
    n_columns : int or dict
        The most columns to write. A number is one budget for all features. A dict, such as `{"user": 50_000, "item":
        8_000}`, gives each feature and each cross a table of its own. With a column for each level and one more for
        each feature, nothing is aliased, and unless some are reserved the output is no wider than that.
    tail : {"bands", "pool", "hash"}
        Where the rest of each feature goes: into bands of similar count, into one column, or by hash into half of the
        width. Under "pool" and "hash", unseen levels go there too, and take the effects of the rare levels.
    time : str or None
        A column of X that holds each row's time, as numbers, dates or date text. Levels that are still active are then
        preferred: a row's weight halves for each tenth of the rows that is later than it. Rows with no time count as
        the earliest. The column is not written, and `transform` does not need it. The rows must fit in memory.
    crosses, split, shared
        As for `HashEncoder`.
    reserve : float
        The share of `n_columns`, or of each table, to leave empty for levels that `update` finds later. With any, the
        output has the full width, and all columns that the fit does not need are reserved.
    min_count : int or None
        Levels with fewer rows, and less weight, never get a column of their own.
    n_bands : int
        The most bands that a feature gets under `tail="bands"`.
    sparse_output, dtype
        As for `HashEncoder`.

    Attributes
    ----------
    mapping_ : DataFrame
        The feature, level, count and column of every level seen, and its weight if rows were weighted.
    unseen_columns_ : dict
        For each feature, the range of columns that take unseen levels.
    changes_ : DataFrame
        The columns whose meaning the last `update` changed.
    n_columns_ : int
        The output width.

    Examples
    --------
    >>> encoder = FrequencyAwareEncoder(3).fit({"tree": ["oak", "oak", "ash", "elm"]})
    >>> encoder.get_feature_names_out().tolist()
    ['tree=oak', 'tree__rare', 'tree__unseen']
    """

    def __init__(
        self,
        n_columns: int | Mapping[str, int] = 1024,
        tail: str = "bands",
        *,
        time: str | None = None,
        crosses: int | Sequence[Sequence[str]] | None = None,
        split: Mapping[str, str] | None = None,
        shared: Sequence[Sequence[str]] | None = None,
        reserve: float = 0.0,
        min_count: int | None = None,
        n_bands: int = DEFAULT_BANDS,
        sparse_output: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.n_columns = n_columns
        self.tail = tail
        self.time = time
        self.crosses = crosses
        self.split = split
        self.shared = shared
        self.reserve = reserve
        self.min_count = min_count
        self.n_bands = n_bands
        self.sparse_output = sparse_output
        self.dtype = dtype

    def lookup_for(self, levels: Levels, recent: Array | None = None) -> Lookup:
        """The table that a fit makes from these counts. `recent` is each level's sum of weight times `recency`."""
        if not isinstance(self.n_columns, Mapping):
            return self._table_of(levels, self.n_columns, recent)
        widths = checks.for_each_feature("n_columns", self.n_columns, levels.names, "width")
        parts = [
            self._table_of(levels.only([at]), widths[name], None if recent is None else recent[span])
            for at, (name, span) in enumerate(zip(levels.names, levels.spans, strict=True))
        ]
        return side_by_side(levels, parts)

    def _table_of(self, levels: Levels, n_columns: object, recent: Array | None) -> Lookup:
        tail = checks.choice("tail", self.tail, TAILS)
        n_bands = checks.whole_number("n_bands", self.n_bands)
        budget = checked_budget(n_columns, len(levels.features))
        n_reserved = self._n_reserved(budget, len(levels.features))
        lookup = allocate(levels, budget - n_reserved, tail, self._min_count(), n_bands, recent)
        if not n_reserved:
            return lookup
        return replace(lookup, n_columns=budget, reserved=tuple(range(lookup.n_columns, budget)))

    def _min_count(self) -> int:
        return 1 if self.min_count is None else checks.whole_number("min_count", self.min_count, 0, 2**62)

    def _n_reserved(self, budget: int, n_features: int) -> int:
        share = checks.number("reserve", self.reserve, 0, 1)
        n_reserved = math.ceil(round(share * budget, 6))
        if budget - n_reserved < n_features:
            raise InputError(
                f"{option('reserve')} is {share:g}, which leaves {budget - n_reserved} of {budget:,} columns, and "
                f"the features need {n_features}. Reserve a smaller share."
            )
        if n_reserved and budget > MAX_RESERVED:
            raise InputError(f"With {option('reserve')}, {option('n_columns')} has a limit of {MAX_RESERVED:,}.")
        return n_reserved

    @showing_progress("Counting levels")
    def fit(self, X: Frame, y: Column = None, sample_weight: Column = None) -> Self:
        """Count the levels, in the frame's own engine if it has one, and allocate the columns.

        Parameters
        ----------
        X : frame, array or list
            The features, and the column that `time` names.
        y : ignored
        sample_weight : array, str or None
            Each row's weight, by which levels are then ranked. A whole weight is the same as that many rows, and a
            level with a value, as in a dict cell, weighs its square. For a lazy frame, pass the name of a column of
            `X`. That column is no feature, and rows in which it is missing are left out.

        Returns
        -------
        FrequencyAwareEncoder
            This encoder.
        """
        return self._fit(self._table_to_fit(X), sample_weight)

    @showing_progress("Counting levels")
    def fit_transform(self, X: Frame, y: Column = None, sample_weight: Column = None) -> Output:
        """The same as `fit` and then `transform`."""
        table = self._table_to_fit(X)
        table = table.with_rows(table.names, "fit_transform")
        if sample_weight is not None or self.time is not None:
            return self._fit(table, sample_weight)._encode(table)
        plan = self.plan_for(table.names)
        rows = code_rows(table, plan)
        self._learn(table, plan, self.lookup_for(rows.levels))
        pairs = zip(rows.cells, rows.levels.spans, strict=True)
        return self._output([entries_by_level(cells, self.lookup_.column[span]) for cells, span in pairs], table.n_rows)

    def partial_fit(self, X: Frame, y: Column = None, sample_weight: Column = None) -> Self:
        """Add a chunk's counts. The result equals `fit` on all chunks so far, so any column may move.

        To keep the columns of a trained model, use `update`. The arguments are those of `fit`. It cannot be used with
        `time`, since each new chunk would change the weight of every earlier row.
        """
        if self.time is not None:
            raise InputError(
                f"partial_fit cannot be used with time={quoted(self.time)}. Call fit on the rows so far, and update "
                "with later ones."
            )
        if not self.__sklearn_is_fitted__():
            return self.fit(X, sample_weight=sample_weight)
        if (new := self._count_more(X, sample_weight)) is not None:
            self.lookup_ = self.lookup_for(self.lookup_.levels + new)
            self.n_columns_ = self.lookup_.n_columns
        return self

    @showing_progress("Counting levels")
    def update(self, X: Frame, y: Column = None, sample_weight: Column = None) -> Self:
        """Learn from later rows and keep the width and the columns, so that a model can be warm-started.

        Levels that have become frequent take reserved columns, and then those of levels that have clearly faded.
        No other level moves. Reset the model's weights for the columns in `changes_`.

        Levels are compared by their recent counts, in which the new rows displace as many earlier ones, and at most
        three quarters of them. A level gains a column if its count is two standard errors above that of the rarest
        level with one, or above zero if there is room for all. A level that loses its column joins the rarest band.
        New levels that gain none stay in the column for unseen levels.

        An update moves at most 5% of a feature's rows, and further moves wait for the next. A move that is larger than
        that by itself does not wait.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`, with only the rows that the encoder has not seen. They count as later than all rows so far,
            and their times are not read.

        Returns
        -------
        FrequencyAwareEncoder
            This encoder.

        Examples
        --------
        >>> encoder = FrequencyAwareEncoder(4, reserve=0.25).fit({"tree": ["oak", "ash"] * 50})
        >>> encoder.update({"tree": ["oak", "yew"] * 50}).changes_[["column", "feature", "level"]]
           column feature level
        0       3    tree   yew
        """
        new = self._count_more(X, sample_weight)
        self.lookup_ = (
            replace(self.lookup_, changes=()) if new is None else updated(self.lookup_, new, self._min_count())
        )
        return self

    @property
    def changes_(self) -> pd.DataFrame:
        """Each column that the last `update` gave to a level, with the feature and level that had it before.

        `previous_feature` is null for a column that was reserved. After a fit there are no rows.
        """
        self._require_fitted()
        changes = self.lookup_.changes
        texts = {name: text_column([getattr(change, name) for change in changes]) for name in Change._fields[1:]}
        return pd.DataFrame({"column": np.array([change.column for change in changes], np.int64), **texts})

    def _fit(self, table: Table, sample_weight: Column) -> Self:
        if not isinstance(self.time, str | int | None):
            raise InputError(f"{option('time')} must name a column of X; got a {type(self.time).__name__}.")
        weight = table.find(sample_weight, "column") if isinstance(sample_weight, str) else []
        time = [] if self.time is None else table.find([self.time], "time column")
        plan = self.plan_for(table.features(None, {"the weight": weight, "the time": time}))
        if not time:
            return self._learn(table, plan, self.lookup_for(_count(table, plan, sample_weight)))

        rows = table.with_rows([*plan.inputs, *weight, *time], f"FrequencyAwareEncoder's {option('time')}")
        weights = np.ones(rows.n_rows) if sample_weight is None else _row_weights(rows, sample_weight)
        row_recency = _recency_of_rows(rows, time[0], weights > 0)
        coded = code_features(rows, plan)
        levels = _weighted_levels(coded, None if sample_weight is None else weights)
        recent = _weighted_levels(coded, weights * row_recency).weight
        lookup = replace(self.lookup_for(levels, recent), recent=recent, recent_rows=float(row_recency.sum()))
        return self._learn(table, plan, lookup)

    def _learn(self, table: Table, plan: Plan, lookup: Lookup) -> Self:
        self.lookup_ = lookup
        self._remember(table, plan, lookup.n_columns)
        return self

    def _count_more(self, X: Frame, sample_weight: Column) -> Levels | None:
        """None if there are no rows."""
        self._require_fitted()
        table = self._table(X)
        if not (table.is_lazy or table.n_rows):
            return None
        if isinstance(sample_weight, str):  # The fit may have had no such column.
            table.find(self.plan_.inputs)
        else:
            table = self._under_fitted_names(self._table_as_fitted(X))
        return _count(table, self.plan_, sample_weight, self.lookup_.spelling_for(self.plan_))


def _count(table: Table, plan: Plan, sample_weight: Column, spelling: Spelling = PYTHON) -> Levels:
    if sample_weight is None:
        return count_levels(table, plan, spelling)
    if isinstance(sample_weight, str):
        levels = count_levels(table, plan, spelling, weights=table.find(sample_weight, "column")[0])
        if not len(levels):
            raise InputError(f"The weight {quoted(sample_weight)} is zero in every row that has a level.")
        return levels
    table = table.with_rows(plan.inputs, "An array as sample_weight, in place of a column's name,")
    return _weighted_levels(code_features(table, plan, spelling), _row_weights(table, sample_weight))


def _row_weights(table: Table, sample_weight: Column) -> Array:
    if isinstance(sample_weight, str):
        return read_weights(table.series(sample_weight).fillna(0), f"The weight {quoted(sample_weight)}")
    return read_weights(as_series(sample_weight, "sample_weight", table.n_rows), "sample_weight")


def _weighted_levels(coded: list[Coded], weights: Array | None) -> Levels:
    """A row of no weight is as good as absent."""
    repeats = None if weights is None or weights.all() else (weights > 0).astype(np.int64)
    levels = Levels.joined([cells.counted(feature, repeats, weights) for feature, cells in coded])
    return levels if repeats is None else levels.take(np.flatnonzero(levels.count))


def _recency_of_rows(table: Table, time: str, is_counted: Array) -> Array:
    times = read_times(table.series(time), time)
    if np.isnan(times).all():
        raise InputError(f"The time {quoted(time)} is missing in every row. Leave out {option('time')}.")
    _, position = np.unique(np.nan_to_num(times, nan=-np.inf), return_inverse=True)
    share_so_far = np.cumsum(np.bincount(position, is_counted)) / is_counted.sum()
    return np.asarray(is_counted * recency(1 - share_so_far)[position])
