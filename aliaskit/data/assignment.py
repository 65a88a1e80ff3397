"""Record what an encoder writes for each level: a sparse matrix of levels by output columns.

The encoded data is the one-hot matrix of the rows times this one. Two levels are aliased where they have an entry in
the same column, so this matrix is all that an analysis needs to know of an encoder.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from aliaskit.base.types import Array, Sparse
from aliaskit.data.rows import Cells, Rows


@dataclass(frozen=True, eq=False)
class Assignment:
    """What each level writes, as levels by entries: a column and a value. Column -1 and value 0 is no entry.

    One entry a level, of +1 or -1, is the fast case.
    """

    columns: Array
    values: Array
    n_columns: int
    signed: bool = False
    unseen: tuple[range, ...] | None = None  # For each feature, the columns that unseen levels go to, if known.
    on_purpose: bool = False  # Levels are pooled by count or effect, so signal_lost measures mixing only.
    uses_outcome: bool = False

    @classmethod
    def single(cls, column: Array, sign: Array | None, n_columns: int, **properties: Any) -> "Assignment":
        """One entry a level. Without `sign`, each writes 1."""
        sign = np.ones(len(column), np.int8) if sign is None else sign
        return cls(column[:, None], sign[:, None], n_columns, **properties)

    @classmethod
    def of_matrix(cls, matrix: Sparse, **properties: Any) -> "Assignment":
        lengths = np.diff(matrix.indptr)
        is_entry = np.arange(max(lengths.max(initial=0), 1)) < lengths[:, None]
        columns = np.full(is_entry.shape, -1, np.int32)
        values = np.zeros(is_entry.shape, np.int8 if (np.abs(matrix.data) == 1).all() else float)
        columns[is_entry] = matrix.indices
        values[is_entry] = matrix.data
        return cls(columns, values, matrix.shape[1], bool((values < 0).any()), **properties)

    @classmethod
    def stacked(cls, parts: Sequence["Assignment"]) -> "Assignment":
        """The levels of each part in turn, with the properties of the first."""
        if len(parts) == 1:
            return parts[0]
        most = max(part.n_entries for part in parts)

        def padded(array: Array, blank: int) -> Array:
            missing = most - array.shape[1]
            return np.pad(array, ((0, 0), (0, missing)), constant_values=blank) if missing else array

        columns = np.concatenate([padded(part.columns, -1) for part in parts])
        return replace(parts[0], columns=columns, values=np.concatenate([padded(part.values, 0) for part in parts]))

    def __len__(self) -> int:
        return len(self.columns)

    @property
    def n_entries(self) -> int:
        """The most entries that a level has."""
        return int(self.columns.shape[1])

    @property
    def usual_entries(self) -> int:
        """The mean number of entries of the levels that have any, rounded."""
        if self.n_entries == 1:
            return 1
        is_entry = self.columns >= 0
        return round(is_entry.sum() / max(is_entry.any(axis=1).sum(), 1)) or 1

    @property
    def is_single(self) -> bool:
        return self.n_entries == 1 and self.values.dtype.kind == "i"

    @property
    def column(self) -> Array:
        """Each level's first column; -1 if it is encoded as all zeros."""
        return self.columns[:, 0]

    @cached_property
    def sign(self) -> Array:
        """The sign of each level's first entry; 0 if it is encoded as all zeros."""
        return self.values[:, 0] if self.is_single else np.sign(self.values[:, 0]).astype(np.int8)

    def take(self, positions: Array | slice) -> "Assignment":
        return replace(self, columns=self.columns[positions], values=self.values[positions])

    def matrix(self) -> Sparse:
        """Levels by columns. Entries of one level in one column add up."""
        return self.encode(Cells(np.arange(len(self))))

    def encode(self, cells: Cells) -> Sparse:
        """The product of cells over these levels and this matrix.

        SciPy's product would take memory in proportion to the width.
        """
        from scipy import sparse

        level = cells.codes
        columns = self.columns[level]
        values = self.values[level] * (columns >= 0) * (1.0 if cells.values is None else cells.values[:, None])
        parts = values.ravel(), columns.clip(0).ravel(), cells.row_ends() * self.n_entries
        found = sparse.csr_array(parts, (cells.n_rows, self.n_columns))
        found.sum_duplicates()
        found.eliminate_zeros()
        return found

    def encode_rows(self, rows: Rows) -> Sparse:
        """The encoded matrix: rows by columns."""
        matrix = rows.matrix()
        return self.encode(Cells(matrix.indices, matrix.indptr.astype(np.int64), matrix.data))

    def state(self) -> dict[str, Any]:
        """Plain data, from which `from_state` makes the same assignment."""
        names = ("columns", "values", "n_columns", "signed", "on_purpose", "uses_outcome")
        unseen = self.unseen and [(columns.start, columns.stop) for columns in self.unseen]
        return {name: getattr(self, name) for name in names} | {"unseen": unseen}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Assignment":
        unseen = state["unseen"] and tuple(range(*ends) for ends in state["unseen"])
        return cls(**{**state, "unseen": unseen})
