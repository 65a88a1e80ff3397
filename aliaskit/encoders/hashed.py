"""HashEncoder: feature hashing, exactly as a named tool does it."""

from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
import pyarrow as pa

from aliaskit.base import checks
from aliaskit.data import distinct
from aliaskit.data.levels import Feature
from aliaskit.data.spelling import TEXT
from aliaskit.encoders.base import Encoder
from aliaskit.encoders.matrix import Entries, looked_up, small_matrix
from aliaskit.hashing.assignment import Hasher
from aliaskit.io.counting import code_feature, each_feature
from aliaskit.io.frames import Table, few_cells


class HashEncoder(Encoder):
    """Hash each feature's level to one column, with the columns and signs of the tool that `scheme` names.

    Missing values write nothing, unless the tool hashes them. No scheme writes an intercept column.

    Parameters
    ----------
    n_columns : int
        The output width, up to 2**31 - 1.
    scheme : str
        sklearn, sklearn-string, spark, spark-hashingtf, vw, vw-all, r-featurehashing, r-text2vec, keras or
        category-encoders.
    signed : bool or None
        Whether levels write -1 as well as +1. None is the tool's default.
    seed : int or None
        Replaces the seed of the tool's hash.
    per_feature : bool
        Split the width evenly into a block for each feature, so that features never share a column.
    sparse_output : bool
        False gives a dense array. Frames asked for with `set_output` are always dense.
    dtype : number type
        The type of the output's cells.

    Examples
    --------
    >>> HashEncoder(8, "sklearn-string", sparse_output=False).fit_transform(["oak", "ash"])
    array([[ 0.,  0.,  1.,  0.,  0.,  0.,  0.,  0.],
           [ 0.,  0.,  0., -1.,  0.,  0.,  0.,  0.]])
    """

    def __init__(
        self,
        n_columns: int = 1024,
        scheme: str = "sklearn",
        signed: bool | None = None,
        seed: int | None = None,
        per_feature: bool = False,
        *,
        sparse_output: bool = True,
        dtype: Any = np.float64,
    ) -> None:
        self.n_columns = n_columns
        self.scheme = scheme
        self.signed = signed
        self.seed = seed
        self.per_feature = per_feature
        self.sparse_output = sparse_output
        self.dtype = dtype

    def hasher_for(self, features: list[str]) -> Hasher:
        blocks = features if checks.flag("per_feature", self.per_feature) else []
        return Hasher.checked(self.scheme, self.n_columns, self.signed, self.seed, blocks)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the features' names, and check the options and the first rows. `y` is ignored."""
        table = self._table_to_fit(X)
        hasher = self.hasher_for(table.names)
        if not table.is_lazy:
            table.with_rows(table.names, "fit")
            for name in table.names:
                hasher.place(code_feature(name, table.column(name)[:100], hasher.scheme.spelling)[0])
        self.hasher_ = hasher
        self._remember(table, hasher.n_columns)
        return self

    def transform(self, X: Any) -> Any:
        """Each row's levels, added up in their columns."""
        self._require_fitted()
        cells = few_cells(X, self.features_) if self.hasher_.scheme.has_text_keys else []
        if cells and {str, int}.issuperset(map(type, cells)):  # Every scheme spells these alike.
            with suppress(UnicodeError):
                placed = self.hasher_.place_cells(self.features_, cells)
                return small_matrix(*placed, len(self.features_), self.n_columns_, self.dtype, self._is_dense())
        table = self._table_as_fitted(X)
        table = table.with_rows(table.names, "transform")
        return self._output(each_feature(partial(self._entries, table), table, table.names), table.n_rows)

    def _entries(self, table: Table, given: str) -> Entries:
        hasher, name = self.hasher_, self.features_[table.names.index(given)]
        column = distinct.plain(table.column(given))
        if isinstance(column, np.ndarray) and column.dtype == object and not distinct.repeats_objects(column):
            column = distinct.typed(column)
        is_text = isinstance(column, pa.Array) and column.type == TEXT
        if len(column) <= 16 or (is_text and hasher.scheme.is_fast):
            rows = Feature(name, *hasher.scheme.spelling.spell(name, distinct.typed(column)))
            return lambda span: hasher.place(rows.take(span))
        feature, codes = code_feature(name, column, hasher.scheme.spelling)
        return looked_up(codes, *hasher.place(feature))

    def _column_names(self, features: list[str]) -> list[str]:
        if not self.hasher_.blocks:
            return [f"hash_{column}" for column in range(self.n_columns_)]
        blocks = zip(features, map(self.hasher_.block, self.features_), strict=True)
        return [f"{name}:hash_{first + slot}" for name, (first, width) in blocks for slot in range(width)]
