"""Make the three encoders behave as scikit-learn's transformers do.

`Encoder` checks input against the fit, chooses sparse or dense output, names the columns and pickles.
`AllocatingEncoder` adds the transform of the two encoders that learn a table from levels to columns.
"""

import copy
import inspect
from collections.abc import Sequence
from contextlib import suppress
from itertools import accumulate
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import DTypeLike
from sklearn import get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import validate_data

import aliaskit
from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Frame, Output
from aliaskit.data.plan import Plan
from aliaskit.encoders import naming
from aliaskit.encoders.few_rows import UnusualError, few_rows
from aliaskit.encoders.matrix import FeatureEntries, build_matrix, entries_by_level, small_matrix
from aliaskit.encoders.serving import Serving, ServingLookup
from aliaskit.encoders.storage import spec
from aliaskit.encoders.storage.fields import Fields
from aliaskit.io.coding import code_features
from aliaskit.io.frames import Table
from aliaskit.migrations import encoder_from_0_1

_MAX_NAMES = 2**24


class Encoder(Serving, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    sparse_output: bool
    dtype: DTypeLike
    _name_style: str

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("aliaskit."):
            cls._stored_as = cls.__name__

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "n_columns_")

    def __getstate__(self) -> dict[str, Any]:
        """What was learned goes as the spec that `save` writes, and all other attributes as they are."""
        return {
            "version": spec.VERSION,
            "attributes": {name: value for name, value in vars(self).items() if name not in spec.FITTED},
            "fitted": spec.to_spec(vars(self)) if self.__sklearn_is_fitted__() else None,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An argument that is newer than the pickle has its default.
        arguments = inspect.signature(getattr(aliaskit, self._stored_as)).parameters
        self.__dict__.update({name: argument.default for name, argument in arguments.items()})
        if "attributes" not in state:
            self.__dict__.update(encoder_from_0_1(state))
            return
        spec.check_version(Fields(state), f"This pickled {type(self).__name__}")
        self.__dict__.update(state["attributes"])
        if state["fitted"] is not None:
            self.__dict__.update(spec.from_spec(Fields(state["fitted"]), self._stored_as))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The table of levels is large and never changes in place, so copies share it."""
        copied = memo[id(self)] = object.__new__(type(self))
        for name, value in vars(self).items():
            copied.__dict__[name] = value if name == "lookup_" else copy.deepcopy(value, memo)
        return copied

    def _arguments(self) -> dict[str, Any]:
        return dict(self.get_params(deep=False))

    def _table(self, X: Frame) -> Table:
        if isinstance(X, np.ndarray) and X.ndim == 1 and X.dtype.kind in "iuf":
            raise InputError("X is a 1-D array of numbers. Reshape your data: X.reshape(-1, 1) is one feature.")
        return Table(X, "X")

    def _table_to_fit(self, X: Frame) -> Table:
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
        self._name_style = "safe"
        self.n_columns_ = n_columns
        if table.is_named:
            self.feature_names_in_ = np.array(table.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _table_as_fitted(self, X: Frame) -> Table:
        self._require_fitted()
        table = self._table(X)
        if table.names != self.features_ and not self._has_only_inputs(table):
            # scikit-learn's check is slower than encoding a row, so it runs only to word a mismatch.
            header = pd.DataFrame(columns=table.names) if table.is_named else np.empty((1, len(table.names)))
            validate_data(self, header, reset=False, skip_check_array=True)
            if sorted(table.names) == sorted(self.features_):  # It overlooks columns that are named by numbers.
                raise InputError(f"X must have its features in the same order as in fit, {self.features_}.")
        return table

    def _has_only_inputs(self, table: Table) -> bool:
        """Columns that only `fit` reads, such as covariates, may be left out."""
        if table.is_named and hasattr(self, "feature_names_in_"):
            return table.names == list(self.plan_.inputs)
        return len(table.names) == len(self.plan_.inputs) < len(self.features_)

    def _rows_as_fitted(self, X: Frame) -> Table:
        table = self._table_as_fitted(X)
        table = table.with_rows(table.names, "transform")
        return self._under_fitted_names(table)

    def _under_fitted_names(self, table: Table) -> Table:
        names = self.features_ if len(table.names) == len(self.features_) else list(self.plan_.inputs)
        if table.names == names:
            return table
        table = table.with_rows(table.names, "Renaming columns")
        return Table(table.to_pandas(table.names).set_axis(names, axis=1), "X")

    def _is_dense(self) -> bool:
        # set_output's choice has no public reader. A frame is dense, so asking for one asks for dense output.
        chosen = getattr(self, "_sklearn_output_config", {}).get("transform") or get_config()["transform_output"]
        return bool(chosen != "default" or not self.sparse_output)

    def _transform_few_rows(self, X: Frame) -> Output:
        self._require_fitted()
        inputs = list(self.plan_.inputs)
        names, rows = few_rows(X, inputs, self.plan_.numeric)
        if names not in (self.features_, inputs):
            raise UnusualError
        entries = list(map(self._row_encoder().encode, rows))
        column = np.concatenate([row.column for row in entries], axis=None)
        value = np.concatenate([row.value for row in entries], axis=None)
        may_mix_lists_and_levels = len(rows) > 1 and any(row.has_lists for row in entries)
        if may_mix_lists_and_levels or (np.dtype(self.dtype).kind == "i" and (value % 1).any()):
            raise UnusualError
        ends = np.array([0, *accumulate(row.column.size for row in entries)], np.int32)
        return small_matrix(column, value, ends, self.n_columns_, self.dtype, self._is_dense())

    def _output(self, parts: Sequence[FeatureEntries], n_rows: int) -> Output:
        in_order = isinstance(self, AllocatingEncoder) and self.lookup_.is_in_order
        return build_matrix(parts, n_rows, self.n_columns_, self.dtype, self._is_dense(), in_order)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A distinct name for each output column, which LightGBM and XGBoost accept.

        Parameters
        ----------
        input_features : list of str or None
            Names for the input's columns, if it had none.

        Returns
        -------
        array of str
            `feature=level` for a level's own column, and `feature__description` for a shared one.

        Examples
        --------
        >>> encoder = aliaskit.FrequencyAwareEncoder(3).fit({"time": ["9:30", "9:30", "10:00"]})
        >>> encoder.get_feature_names_out().tolist()
        ['time=9_30', 'time=10_00', 'time__unseen']
        """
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
        called = dict(zip(self.features_, names, strict=True))
        shown = self.plan_.on({name: called[name] for name in self.plan_.inputs}).names
        return np.array(self._column_names(shown), dtype=object)

    def _column_names(self, features: list[str]) -> list[str]:
        """`features` says what to call each feature of the plan."""
        raise NotImplementedError


class AllocatingEncoder(Encoder, ServingLookup):
    """An encoder that learns a column for each level."""

    crosses: Any
    split: Any
    shared: Any
    n_columns: Any

    def plan_for(self, inputs: Sequence[str]) -> Plan:
        plan = Plan.checked(inputs, self.crosses, split=self.split, shared=self.shared)
        plan.check_widths(self.n_columns)
        return plan

    def transform(self, X: Frame) -> Output:
        """A 1 in one column for each level of each row."""
        with suppress(UnusualError):
            return self._transform_few_rows(X)
        return self._encode(self._rows_as_fitted(X))

    def _encode(self, table: Table) -> Output:
        coded = enumerate(code_features(table, self.plan_, self.lookup_.spelling_for(self.plan_)))
        parts = [entries_by_level(cells, self.lookup_.place(at, feature)) for at, (feature, cells) in coded]
        return self._output(parts, table.n_rows)

    def _column_names(self, features: list[str]) -> list[str]:
        names = naming.lookup_names(self.lookup_, features, naming.JOINERS[self._name_style])
        return naming.finished(names, self._name_style)
