"""Hash features to columns exactly as a named tool does, as a scikit-learn transformer.

A fit learns no levels. It checks the arguments and notes each column's type. A transform hashes each distinct level
once, except in long columns of text, where hashing every row is quicker than finding the distinct ones.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from aliaskit.base.errors import InputError
from aliaskit.base.types import Column, Frame, Output
from aliaskit.data import crosses, distinct
from aliaskit.data.conversion import HashedType
from aliaskit.data.levels import Feature
from aliaskit.data.plan import Plan
from aliaskit.data.rows import Cells
from aliaskit.data.shared_tables import merged_cells
from aliaskit.data.spelling import TEXT
from aliaskit.encoders import naming
from aliaskit.encoders.base import Encoder
from aliaskit.encoders.few_rows import UnusualError
from aliaskit.encoders.matrix import LEAST_FOR_KERNEL, FeatureEntries, entries_by_level
from aliaskit.hashing import digests
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions
from aliaskit.hashing.vw_options import parse_vw_options
from aliaskit.io.cells import code_feature, flatten, is_list, read_cells
from aliaskit.io.coding import each_feature, read_inputs
from aliaskit.io.frames import Table

_ROWS_CHECKED = 100
# The kind of value in a column of each of narwhals' types.
_KINDS = {
    **dict.fromkeys(["Int8", "Int16", "Int32", "UInt8", "UInt16"], "int32"),
    **dict.fromkeys(["Int64", "UInt32", "UInt64"], "int64"),
    **{name: name.lower() for name in ["Float32", "Float64", "Decimal", "Boolean", "Date"]},
    "Datetime": "timestamp",
}


class HashEncoder(Encoder):
    """Hash each feature's levels to columns, with the columns and signs of the tool that `scheme` names.

    A cell may hold one level, or a list, tuple or set of them. No scheme writes an intercept column.

    Parameters
    ----------
    n_columns : int or dict
        The output width, up to 2**31 - 1. A dict gives each feature and cross a table of its own, in that order.
    scheme : str
        sklearn, sklearn-string, spark, spark-hashingtf, vw, vw-all, vw-dftovw, r-featurehashing, r-text2vec,
        r-textrecipes, keras, category-encoders, river, modulo or quotient-remainder.
    signed : bool or None
        Whether levels write -1 as well as +1. None is the tool's default.
    seed : int or None
        Replaces the seed of the tool's hash.
    per_feature : bool
        Split the width evenly into a block for each feature, so that features never share a column.
    crosses : list of tuples of names, int or None
        Combinations of features to hash as well, such as `[("user", "item")]`. 2 is every pair, and 3 adds every
        triple.
    numeric : list of names or None
        Features that are numbers and not categories: the number is written in the column that the name hashes
        to. A zero or a missing number is encoded as all zeros.
    split : dict or None
        For features that are joined lists, the text between the levels, such as `{"tags": ","}`.
    shared : list of tuples of names or None
        Features that use one vocabulary and table on purpose, such as `[("item", "history")]`. Equal levels in a
        group have one column, and are no collision. The group takes its first name: all its levels are hashed as that
        feature's, and `n_columns`, `drop` and every analysis know it by that name. A cross keeps its own table.
    drop : list of names or None
        Features or crosses to leave out, such as an identifier. A dropped feature stays in its crosses.
    n_hashes : int
        The columns that each level writes to, with 1 / sqrt(n_hashes) in each. The first is its usual one.
    missing : {"skip", "hash"}
        Whether a missing value is encoded as all zeros, unless the tool hashes it, or is a level like any other.
    salt : int, pair of ints or None
        Keras's `salt`.
    mask : str, int or None
        Keras's `mask_value`, which gets column 0 to itself.
    vw_options : str or None
        Vowpal Wabbit's options for interactions, ignored namespaces and classes. `from_vw` sets them.
    sparse_output : bool
        False gives a dense array. Frames asked for with `set_output` are always dense.
    dtype : number type
        The type of the output's cells.

    Attributes
    ----------
    features_ : list of str
        The columns that it was fitted on.
    n_columns_ : int
        The output width.

    Examples
    --------
    >>> HashEncoder(8, "sklearn-string", sparse_output=False).fit_transform(["oak", "ash"])
    array([[ 0.,  0.,  1.,  0.,  0.,  0.,  0.,  0.],
           [ 0.,  0.,  0., -1.,  0.,  0.,  0.,  0.]])
    >>> clicks = {"user": ["ann", "bob"], "tags": [["a", "b"], ["c"]]}
    >>> HashEncoder(2**18, "vw", crosses=[("user", "tags")]).fit_transform(clicks).sum(axis=1).tolist()
    [[5.0], [3.0]]
    """

    def __init__(
        self,
        n_columns: int | Mapping[str, int] = 1024,
        scheme: str = "sklearn",
        signed: bool | None = None,
        seed: int | None = None,
        per_feature: bool = False,
        *,
        crosses: int | Sequence[Sequence[str]] | None = None,
        numeric: Sequence[str] | None = None,
        split: Mapping[str, str] | None = None,
        shared: Sequence[Sequence[str]] | None = None,
        drop: Sequence[str] | None = None,
        n_hashes: int = 1,
        missing: str = "skip",
        salt: int | Sequence[int] | None = None,
        mask: str | int | None = None,
        vw_options: str | None = None,
        sparse_output: bool = True,
        dtype: DTypeLike = np.float64,
    ) -> None:
        self.n_columns = n_columns
        self.scheme = scheme
        self.signed = signed
        self.seed = seed
        self.per_feature = per_feature
        self.crosses = crosses
        self.numeric = numeric
        self.split = split
        self.shared = shared
        self.drop = drop
        self.n_hashes = n_hashes
        self.missing = missing
        self.salt = salt
        self.mask = mask
        self.vw_options = vw_options
        self.sparse_output = sparse_output
        self.dtype = dtype

    @classmethod
    def from_vw(cls, options: str, **arguments: Any) -> Self:
        """The encoder that hashes as a Vowpal Wabbit job does, with a feature for each namespace.

        Parameters
        ----------
        options : str
            The job's command line, such as "-b 18 -q ua". Options that do not change the hashing are accepted.
        **arguments
            Further arguments of HashEncoder.

        Returns
        -------
        HashEncoder
            Unfitted. `read_vw` gives the rows that it takes.

        Examples
        --------
        >>> HashEncoder.from_vw("-b 10 -q ua --passes 3").n_columns
        1024
        """
        return cls(**parse_vw_options(options).arguments() | arguments)

    def fit(self, X: Frame, y: Column = None) -> Self:
        """Note the features' names and types, and check the options and the first rows. `y` is ignored."""
        table = self._table_to_fit(X)
        hasher, plan = HashOptions.of(self).resolve(table.names)
        if np.dtype(self.dtype).kind == "i" and (plan.numeric or hasher.n_entries > 1):
            raise InputError(
                "dtype is an integer, and numeric features and several hashes write fractions. Use a float."
            )
        categorical = [name for name in plan.inputs if name not in plan.numeric]
        if table.is_lazy:
            types = _declared_types(table, categorical)
        else:
            table.with_rows(table.names, "fit")
            first_levels = {name: _first_levels(table, name, plan, hasher) for name in plan.inputs}
            types = {name: HashedType.of(first_levels[name], hasher.spelling) for name in categorical}
        self.hasher_ = hasher.fitted_on({name: found for name, found in types.items() if found}, plan.crossed)
        self._remember(table, plan, hasher.n_columns)
        return self

    def transform(self, X: Frame) -> Output:
        """Each row's levels, added up in their columns."""
        with suppress(UnusualError):
            return self._transform_few_rows(X)
        hasher, plan = self.hasher_, self.plan_
        table = self._rows_as_fitted(X)
        inputs = read_inputs(table, list(dict.fromkeys(chain(plan.crossed, *plan.shared))), plan, hasher.spelling)
        crosses.check_size(plan.crosses, inputs)

        def parts(parents: tuple[str, ...]) -> list[FeatureEntries]:
            if len(parents) > 1:
                return _entry_by_entry(hasher, *crosses.every_entry([inputs[name] for name in parents]))
            if parents[0] in inputs:
                return _level_by_level(hasher, *merged_cells([inputs[name] for name in plan.members_of(parents[0])]))
            return self._parts_of_column(parents[0], table.column(parents[0]))

        by_feature = each_feature(parts, table, plan.parents)
        return self._output([part for found in by_feature for part in found], table.n_rows)

    def _parts_of_column(self, name: str, column: Column) -> list[FeatureEntries]:
        hasher, plan = self.hasher_, self.plan_
        if name in plan.numeric:
            return _level_by_level(hasher, *read_cells(name, column, plan))
        ends, values = None, None
        if is_list(name, column, plan):
            column, ends, values = flatten(name, column, plan)
        column = distinct.plain(column)
        if isinstance(column, np.ndarray) and column.dtype == object and not distinct.repeats_objects(column):
            column = distinct.typed(column)
        is_text = isinstance(column, pa.Array) and column.type == TEXT
        # Only a kernel hashes every entry sooner than the distinct ones are found.
        is_large = len(column) * len(plan.inputs) >= LEAST_FOR_KERNEL and len(column) >= digests.LEAST_FOR_KERNEL
        is_converted = name in hasher.types and hasher.types[name].needs_converting("text")
        if is_text and is_large and hasher.scheme.is_fast and not is_converted:
            entries = Feature(name, *hasher.spelling.spell(name, column), is_list=ends is not None)
            return _entry_by_entry(hasher, entries, Cells(np.broadcast_to(0, len(entries)), ends, values))
        feature, codes = code_feature(name, column, hasher.spelling)
        return _level_by_level(hasher, replace(feature, is_list=ends is not None), Cells(codes, ends, values))

    def _column_names(self, features: list[str]) -> list[str]:
        if not self.hasher_.blocks:
            return [f"hash_{column}" for column in range(self.n_columns_)]
        shown = dict(zip(self.plan_.names, features, strict=True))
        joiner = naming.JOINERS[self._name_style]
        blocks = {name: self.hasher_.block_named(name) for name in self.hasher_.blocks}
        names = [f"{shown[name]}{joiner}hash_{column}" for name, block in blocks.items() for column in block]
        return naming.finished(names, self._name_style)


def _first_levels(table: Table, name: str, plan: Plan, hasher: Hasher) -> Feature:
    """The levels in a column's first rows, or in all if those have none. They are hashed, so that a fault shows now."""
    for rows in (slice(_ROWS_CHECKED), slice(None)):
        feature, _ = read_cells(name, table.column(name)[rows], plan, hasher.spelling)
        if feature.levels.null_count < len(feature):
            break
    feature = feature.take(slice(_ROWS_CHECKED))
    if plan.table_of(name) not in plan.hidden:
        hasher.assign_feature(replace(feature, name=plan.table_of(name)))
    return feature


def _declared_types(table: Table, names: list[str]) -> dict[str, HashedType | None]:
    """From the schema of a lazy frame, which a fit does not run."""
    found: dict[str, HashedType | None] = {}
    for name, declared in zip(names, table.select(names).collect_schema().dtypes() if names else [], strict=True):
        item = getattr(declared, "inner", declared)  # Of a list.
        kind = "zoned timestamp" if getattr(item, "time_zone", None) else _KINDS.get(type(item).__name__)
        found[name] = HashedType(kind, kind) if kind else None
    return found


def _entry_by_entry(hasher: Hasher, entries: Feature, cells: Cells) -> list[FeatureEntries]:
    """`entries` has a level for each entry of `cells`, which is quicker than finding the distinct ones."""
    placers = [hasher.placer(entries, which) for which in range(hasher.n_entries)]
    return [FeatureEntries(place, cells.ends, cells.values, hasher.scale) for place in placers]


def _level_by_level(hasher: Hasher, feature: Feature, cells: Cells) -> list[FeatureEntries]:
    if hasher.scheme.cuts_at:
        written = hasher.assign_feature(feature).encode(cells)
        return [FeatureEntries(lambda span: (written.indices[span], 1), written.indptr, written.data)]
    placed = [hasher.placer(feature, which)(slice(None)) for which in range(hasher.n_entries)]
    return [replace(entries_by_level(cells, column, sign), scale=hasher.scale) for column, sign in placed]
