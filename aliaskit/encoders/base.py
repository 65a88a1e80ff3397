"""What the three transformers share: scikit-learn's conventions for input, output and names."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import validate_data

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.data.plan import Plan
from aliaskit.encoders.lookup import Lookup
from aliaskit.encoders.matrix import Part, build_matrix, part_of
from aliaskit.io.coding import code_features
from aliaskit.io.frames import Table

_MAX_NAMES = 2**24


class Encoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """`features_` holds the names in use: the frame's own, or x0, x1, ... for data that has none."""

    sparse_output: bool
    dtype: Any
    features_: list[str]
    plan_: Plan
    n_columns_: int

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_columns_")

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _table(self, X: Any) -> Table:
        if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "iuf":
            raise InputError("X is a 1-D array of numbers. Reshape your data: X.reshape(-1, 1) is one feature.")
        return Table(X, "X")

    def _table_to_fit(self, X: Any) -> Table:
        checks.flag("sparse_output", self.sparse_output)
        if np.dtype(self.dtype).kind not in "if" or np.dtype(self.dtype) == np.float16:
            raise InputError(f"dtype must be float32, float64 or a signed integer; got {np.dtype(self.dtype)}.")
        table = self._table(X)
        if not table.names:
            raise InputError(f"X has 0 feature(s) (shape=({table.n_rows}, 0)) while a minimum of 1 is required.")
        table.features(None)
        return table

    def _remember(self, table: Table, plan: Plan, n_columns: int) -> None:
        """The last step of a fit, so that a fit which fails leaves the encoder as it was."""
        self.features_ = table.names
        self.n_features_in_ = len(table.names)
        self.plan_ = plan
        self.n_columns_ = n_columns
        if table.is_named:
            self.feature_names_in_ = np.array(table.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _table_as_fitted(self, X: Any) -> Table:
        self._require_fitted()
        table = self._table(X)
        if table.names != self.features_:
            # scikit-learn's check is slower than encoding a row, so it runs only to word a mismatch.
            header = pd.DataFrame(columns=table.names) if table.is_named else np.empty((1, len(table.names)))
            validate_data(self, header, reset=False, skip_check_array=True)
            if sorted(table.names) == sorted(self.features_):  # It overlooks columns that are named by numbers.
                raise InputError(f"X must have its features in the same order as in fit, {self.features_}.")
        return table

    def _rows_as_fitted(self, X: Any) -> Table:
        table = self._table_as_fitted(X)
        table = table.with_rows(table.names, "transform")
        return self._under_fitted_names(table)

    def _under_fitted_names(self, table: Table) -> Table:
        if table.names == self.features_:
            return table
        table = table.with_rows(table.names, "Renaming columns")
        return Table(table.to_pandas(table.names).set_axis(self.features_, axis=1), "X")

    def _is_dense(self) -> bool:
        # set_output's choice has no public reader. A frame is dense, so asking for one asks for dense output.
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform") or get_config()["transform_output"]
        return bool(chosen != "default" or not self.sparse_output)

    def _output(self, parts: Sequence[Part], n_rows: int) -> Any:
        in_order = isinstance(self, AllocatingEncoder)
        return build_matrix(parts, n_rows, self.n_columns_, self.dtype, self._is_dense(), in_order)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A distinct name for each output column."""
        self._require_fitted()
        names = self.features_ if input_features is None else [str(name) for name in input_features]
        if hasattr(self, "feature_names_in_") and names != self.features_:
            raise InputError(f"input_features is not equal to feature_names_in_, {self.features_}.")
        if len(names) != len(self.features_):
            raise InputError(
                f"input_features should have length equal to number of features ({len(self.features_)}), "
                f"got {len(names)}."
            )
        if self.n_columns_ > _MAX_NAMES:
            raise InputError(f"{self.n_columns_:,} output names are past the limit of {_MAX_NAMES:,}.")
        return np.array(self._column_names(names), dtype=object)

    def _column_names(self, features: list[str]) -> list[str]:
        raise NotImplementedError


class AllocatingEncoder(Encoder):
    """An encoder that learns a column for each level."""

    lookup_: Lookup
    crosses: Any
    split: Any

    def plan_for(self, inputs: Sequence[str]) -> Plan:
        return Plan.checked(inputs, self.crosses, split=self.split)

    def transform(self, X: Any) -> Any:
        """A 1 in one column for each level of each row."""
        table = self._rows_as_fitted(X)
        coded = enumerate(code_features(table, self.plan_))
        parts = [part_of(cells, self.lookup_.place(at, feature)) for at, (feature, cells) in coded]
        return self._output(parts, table.n_rows)

    @property
    def mapping_(self) -> pd.DataFrame:
        """The feature, level, count and column of every level seen in `fit`. The missing level is null."""
        self._require_fitted()
        return self.lookup_.table()

    @property
    def unseen_columns_(self) -> dict[str, range]:
        """For each feature, the columns that take levels not seen in `fit`: one, unless the tail is hashed."""
        self._require_fitted()
        return dict(zip(self.lookup_.levels.names, self.lookup_.unseen, strict=True))

    def _column_names(self, features: list[str]) -> list[str]:
        return self.lookup_.column_names(self.plan_.on(dict(zip(self.features_, features, strict=True))).names)
