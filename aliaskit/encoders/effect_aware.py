"""EffectAwareEncoder, the scikit-learn transformer in which levels of similar effect share a column, on purpose.

It checks its arguments and reads the outcome and covariates. `CrossFit` then estimates the effects and groups them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from aliaskit.base.checks import lasting
from aliaskit.base.errors import InputError
from aliaskit.base.progress import showing_progress
from aliaskit.base.types import Column, Frame, Output
from aliaskit.base.wording import quoted
from aliaskit.data.outcome import as_series
from aliaskit.data.response import read_response, read_weights
from aliaskit.encoders.allocation import checked_budget
from aliaskit.encoders.base import AllocatingEncoder
from aliaskit.encoders.matrix import FeatureEntries
from aliaskit.io.coding import code_rows
from aliaskit.io.covariates import Covariate, Terms, covariate_forms
from aliaskit.io.frames import Table
from aliaskit.models.folds import Splitter, generator, group_codes, lazy_splits


class EffectAwareEncoder(AllocatingEncoder):
    """Put levels of similar effect in one column, so that sharing costs little and a column reads as a group.

    Effects are fitted jointly for all features, adjusted for any covariates and shrunk by empirical Bayes. The
    budget goes to the features with signal, and one without gets one column. The order of the features does not
    matter. The missing level is a level like any other.

    Unseen levels join the group of a typical level, if that group has at least 30 levels and a typical effect.
    Otherwise they get a column that no training row uses. If that column would displace a group that holds over 1% of
    the signal, the budget is too small for it, and they join the nearest group.

    Train on `fit_transform`, which cross-fits. `fit` and then `transform` on the same rows leaks the outcome.

    Parameters
    ----------
    n_columns : int
        The most columns to write. A group is made only if what it recovers is worth a coefficient, so small or noisy
        data gets fewer.
    cv : int, splitter or (train, test) pairs
        The folds. A number shuffles the rows, or the groups if they are given. Rows that no fold tests count as
        unseen. Shuffled folds also suit rows in time order. Keep the folds few: with one for each row, a column tells a
        tree the row's own outcome.
    random_state : int or None
        Seeds the folds when `cv` is a number.
    crosses : int or list of tuples, optional
        Combinations of features to encode as well, such as `[("user", "item")]`. 2 is every pair.
    split : dict, optional
        For features whose cells are joined lists, the text between their levels, as in `{"tags": ","}`. A column counts
        a row's levels in its group.
    shared : list of tuples, optional
        Features that use one vocabulary and table, such as `[("item", "history")]`. See `HashEncoder`.
    covariates : str, list or dict, optional
        Columns of X that adjust the effects and are not written. Give them to the model too. A dict gives each a
        form: "numeric", "categorical", "spline" or "bins". A missing value has an effect of its own. `transform` does
        not need them.
    family : {"gaussian", "binomial", "poisson", "multinomial"} or None
        Overrides the reading of the outcome. Effects are on the outcome's own scale in every family.
    sparse_output, dtype
        As for `HashEncoder`.

    Attributes
    ----------
    mapping_ : DataFrame
        Each level's feature, count, column and `effect`. An outcome of classes has `effect_CLASS` for each.
    unseen_columns_ : dict
        For each feature, the column of levels that `fit` did not see.
    n_columns_ : int
        The width of the output.
    family_ : str
        How the outcome was read.

    Examples
    --------
    >>> trees, height = {"tree": ["oak", "ash", "yew"] * 40}, [30, 29, 12] * 40
    >>> EffectAwareEncoder(2).fit(trees, height).mapping_[["level", "column"]].to_numpy().tolist()
    [['ash', 1], ['oak', 1], ['yew', 0]]
    """

    def __init__(
        self,
        n_columns: int = 32,
        cv: Splitter = 5,
        random_state: object = 0,
        *,
        crosses: int | Sequence[Sequence[str]] | None = None,
        split: Mapping[str, str] | None = None,
        shared: Sequence[Sequence[str]] | None = None,
        covariates: object = None,
        family: str | None = None,
        sparse_output: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.n_columns = n_columns
        self.cv = cv
        self.random_state = random_state
        self.crosses = crosses
        self.split = split
        self.shared = shared
        self.covariates = covariates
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
        return dict.fromkeys(("check_transformer_general", "check_transformer_data_not_an_array"), reason) | {
            "check_sample_weight_equivalence_on_dense_data": "a heavy row is one observation, and copies are several"
        }

    @showing_progress("Grouping levels")
    def fit(self, X: Frame, y: Column = None, groups: Column = None, sample_weight: Column = None) -> Self:
        """Learn the groups. To train a model on these same rows, use `fit_transform`.

        Parameters
        ----------
        X : frame or array
            The features, and any covariates.
        y : array-like
            Numbers, or the labels of two or more classes.
        groups : array-like, optional
            Rows with equal values stay in one fold.
        sample_weight : array-like, optional
            How much each row counts, beside the others. Their scale does not matter, and a heavy row is still one
            observation.

        Returns
        -------
        EffectAwareEncoder
            This encoder.
        """
        self._learn(X, y, groups, sample_weight)
        return self

    @showing_progress("Grouping levels")
    def fit_transform(self, X: Frame, y: Column = None, groups: Column = None, sample_weight: Column = None) -> Output:
        """Learn the groups, and encode each row from the other folds' outcomes.

        This differs from `fit` and then `transform`. The arguments are those of `fit`.

        Returns
        -------
        sparse matrix or array
            Rows by `n_columns_`.
        """
        return self._output(self._learn(X, y, groups, sample_weight), self.lookup_.levels.n_rows)

    def _learn(self, X: Frame, y: Column, groups: Column, sample_weight: Column) -> list[FeatureEntries]:
        from aliaskit.encoders.effect.cross_fitting import CrossFit  # Serving never needs numba.

        table = self._table_to_fit(X)
        forms = _covariate_forms(table, self.covariates)
        plan = self.plan_for(table.features(None, {"a covariate": list(forms)}))
        if y is None:
            raise InputError("EffectAwareEncoder requires y to be passed, but the target y is None. Pass the outcome.")
        table = table.with_rows(table.names, "EffectAwareEncoder")
        response = read_response(as_series(y, "y", table.n_rows), self.family)
        if sample_weight is not None:
            weights = read_weights(as_series(sample_weight, "sample_weight", table.n_rows), "sample_weight")
            response = replace(response, weights=weights)
        budget = checked_budget(self.n_columns, len(plan.names))
        splits = lazy_splits(self.cv, response.values, group_codes(groups, table.n_rows), generator(self.random_state))
        grouped = CrossFit.of(code_rows(table, plan), response, splits, _read_terms(table, forms)).grouped(budget)
        self.lookup_ = grouped.lookup
        self.family_ = response.family
        self._remember(table, plan, self.lookup_.n_columns)
        return grouped.parts


def _covariate_forms(table: Table, covariates: object) -> dict[str, object]:
    forms = covariate_forms(lasting("covariates", covariates))
    return dict(zip(table.find(list(forms), "covariate"), forms.values(), strict=True))


def _read_terms(table: Table, forms: dict[str, object]) -> Terms | None:
    """Every row needs its columns, so a row whose covariate is missing is kept, and a term marks it."""
    covariates = []
    for name, form in forms.items():
        series = table.series(name)
        is_missing = series.isna()
        if is_missing.all():
            raise InputError(f"The covariate {quoted(name)} is missing in every row. Leave it out.")
        if is_missing.any():
            covariates.append(Covariate.read(is_missing, "numeric"))
            series = series.iloc[np.where(is_missing, is_missing.argmin(), series.index)]
        covariates.append(Covariate.read(series, form))
    return Terms.of(covariates, table.n_rows) if covariates else None
