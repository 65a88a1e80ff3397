"""EffectAwareEncoder: levels of similar effect share a column, on purpose."""

from typing import Any, Self

import numpy as np

from aliaskit.base.errors import InputError
from aliaskit.data.outcome import as_series, read_outcome
from aliaskit.encoders.allocation import checked_budget
from aliaskit.encoders.base import AllocatingEncoder
from aliaskit.encoders.matrix import Entries, looked_up
from aliaskit.fitting.folds import generator, group_codes, lazy_splits
from aliaskit.io.coding import code_rows


class EffectAwareEncoder(AllocatingEncoder):
    """Put levels of similar effect in one column, so that sharing costs little and a column reads as a group.

    Effects are fitted jointly for all features and shrunk by empirical Bayes. Groups are the exact
    count-weighted optimum, and the budget goes to the features with signal; one without gets one column.
    The missing level is a level like any other. Unseen levels join the group nearest the mean outcome.

    Train on `fit_transform`, which cross-fits. `fit` and then `transform` on the same rows leaks the outcome.

    Parameters
    ----------
    n_columns : int
        The most columns to write. Groups that would add under 0.001% of the signal are not made.
    cv : int, splitter or (train, test) pairs
        The folds of `fit_transform`. A number shuffles the rows, or the groups if they are given. Rows that
        no fold tests count as unseen.
    random_state : int or None
        Seeds the folds when `cv` is a number.
    family : {"gaussian", "binomial", "poisson"} or None
        Overrides the reading of the outcome. Effects are on the outcome's own scale in every family.
    sparse_output, dtype
        As for `HashEncoder`.

    Examples
    --------
    >>> trees, height = {"tree": ["oak", "ash", "yew"] * 40}, [30, 29, 12] * 40
    >>> EffectAwareEncoder(2).fit(trees, height).mapping_[["level", "column"]].to_numpy().tolist()
    [['ash', 1], ['oak', 1], ['yew', 0]]
    """

    def __init__(
        self,
        n_columns: int = 32,
        cv: Any = 5,
        random_state: Any = 0,
        *,
        crosses: Any = None,
        split: Any = None,
        family: str | None = None,
        sparse_output: bool = True,
        dtype: Any = np.float64,
    ) -> None:
        self.n_columns = n_columns
        self.cv = cv
        self.random_state = random_state
        self.crosses = crosses
        self.split = split
        self.family = family
        self.sparse_output = sparse_output
        self.dtype = dtype

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def expected_failed_checks(self) -> dict[str, str]:
        """For `check_estimator`: the checks that no cross-fitting transformer can meet on data with signal."""
        reason = "fit_transform cross-fits, so it differs from fit and then transform"
        return dict.fromkeys(("check_transformer_general", "check_transformer_data_not_an_array"), reason)

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Learn the groups. To train a model on these same rows, use `fit_transform`."""
        self._learn(X, y, groups)
        return self

    def fit_transform(self, X: Any, y: Any = None, groups: Any = None) -> Any:
        """Learn the groups, and encode each row from the other folds' outcomes.

        This differs from `fit` and then `transform`. Rows with equal `groups` stay in one fold.
        """
        return self._output(self._learn(X, y, groups), self.lookup_.levels.n_rows)

    def _learn(self, X: Any, y: Any, groups: Any) -> list[Entries]:
        from aliaskit.encoders.cross_fitting import group_by_effect  # Serving never needs numba.

        table = self._table_to_fit(X)
        plan = self.plan_for(table.names)
        budget = checked_budget(self.n_columns, len(plan.names))
        if y is None:
            raise InputError("EffectAwareEncoder requires y to be passed, but the target y is None. Pass the outcome.")
        table = table.with_rows(table.names, "EffectAwareEncoder")
        rows = code_rows(table, plan)
        outcome = read_outcome(as_series(y, "y", table.n_rows), self.family)
        splits = lazy_splits(self.cv, outcome.values, group_codes(groups, table.n_rows), generator(self.random_state))
        self.lookup_, training = group_by_effect(rows, outcome.values, budget, splits)
        self.family_ = outcome.family
        self._remember(table, plan, self.lookup_.n_columns)
        return [looked_up(*pair) for pair in training]
