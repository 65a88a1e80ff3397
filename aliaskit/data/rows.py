"""Which levels each row holds: the one-hot matrix of the data, stored as integer codes.

`Cells` is one feature's part of that matrix, in a form like CSR, and `Rows` is all of them. Multiplying it by the
matrix of levels by columns that an encoder defines gives the encoded data.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aliaskit.base.types import Array, Sparse
from aliaskit.data.distinct import count_codes, gather
from aliaskit.data.levels import Feature, Levels


@dataclass(frozen=True, eq=False)
class Cells:
    """One feature's cells. Row i has the entries from `ends[i]` to `ends[i + 1]`, each a level's code and a value.

    Without `ends` every row has one entry, and without `values` every value is 1. That is the fast case.
    """

    codes: Array
    ends: Array | None = None
    values: Array | None = None

    @property
    def n_rows(self) -> int:
        return len(self.codes) if self.ends is None else len(self.ends) - 1

    @property
    def is_single(self) -> bool:
        return self.ends is None and self.values is None

    def row_ends(self) -> Array:
        return np.arange(len(self.codes) + 1) if self.ends is None else self.ends

    def lengths(self) -> Array:
        return np.diff(self.row_ends())

    def for_entries(self, by_row: Array) -> Array:
        """A row's value for each of its entries."""
        return by_row if self.ends is None else np.repeat(by_row, self.lengths())

    def sum_by_row(self, by_entry: Array) -> Array:
        """Each row's total over its entries of `by_entry` times the entry's value."""
        if self.values is not None:
            by_entry = by_entry * self.values
        if self.ends is None:
            return by_entry
        return np.bincount(self.for_entries(np.arange(self.n_rows)), by_entry, self.n_rows)

    def take(self, rows: Array | slice) -> "Cells":
        entries, ends = rows, None
        if self.ends is not None:
            lengths = self.ends[1:][rows] - self.ends[:-1][rows]
            entries = runs(self.ends[:-1][rows], lengths)
            ends = ends_of(lengths)
        return Cells(self.codes[entries], ends, None if self.values is None else self.values[entries])

    def where(self, is_kept: Array) -> "Cells":
        """The same rows with only the entries that are kept."""
        if is_kept.all():
            return self
        values = None if self.values is None else self.values[is_kept]
        return Cells(self.codes[is_kept], ends_of(is_kept)[self.row_ends()], values)

    def matrix(self, n_levels: int) -> Sparse:
        """Rows by this feature's levels. A level that a cell repeats keeps an entry for each time."""
        from scipy import sparse

        values = np.ones(len(self.codes)) if self.values is None else self.values
        return sparse.csr_array((values, self.codes, self.row_ends()), (self.n_rows, n_levels), copy=True)

    def counted(self, feature: Feature, repeats: Array | None = None, weights: Array | None = None) -> Levels:
        """The feature's levels with their counts. A row stands for `repeats` rows, of total weight `weights`."""
        if repeats is None:
            count = count_codes(self.codes, len(feature))
        else:
            count = np.bincount(self.codes, self.for_entries(repeats), len(feature)).astype(np.int64)
        n_rows = self.n_rows if repeats is None else int(repeats.sum())
        if self.values is None and weights is None:
            return Levels((feature,), count, n_rows)
        by_row = repeats if weights is None else weights
        squares = np.ones(len(self.codes)) if by_row is None else self.for_entries(by_row)
        if self.values is not None:
            squares = squares * self.values**2
        return Levels((feature,), count, n_rows, np.bincount(self.codes, squares, len(feature)))


def determines(codes: Array, n_levels: int, values: Array) -> bool:
    """Whether all rows of a level have the same value."""
    of_level = np.empty(n_levels, values.dtype)
    of_level[codes] = values
    return np.array_equal(of_level[codes], values)


def ends_of(lengths: Array) -> Array:
    """0 and then the running total, as in the `indptr` of a CSR matrix."""
    ends = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=ends[1:])
    return ends


def runs(starts: Array, lengths: Array) -> Array:
    """The ranges from each start to start + length, joined into one array."""
    ends = ends_of(lengths)
    return np.asarray(np.repeat(starts - ends[:-1], lengths) + np.arange(ends[-1]))


@dataclass(frozen=True, eq=False)
class Rows:
    """The cells of each feature of `levels`."""

    levels: Levels
    cells: tuple[Cells, ...]

    @classmethod
    def counted(cls, features: Sequence[Feature], cells: Sequence[Cells]) -> "Rows":
        return cls(Levels.joined(list(map(Cells.counted, cells, features))), tuple(cells))

    @property
    def is_single(self) -> bool:
        """Whether every cell holds one level, with the value 1."""
        return all(cells.is_single for cells in self.cells)

    @property
    def codes(self) -> tuple[Array, ...]:
        """For each feature, each row's level. Needs `is_single`."""
        assert self.is_single
        return tuple(cells.codes for cells in self.cells)

    def level_index(self) -> Array:
        """Rows by features: each cell's position in `levels`. Needs `is_single`."""
        found = np.empty((self.levels.n_rows, len(self.cells)), np.int32)
        for at, code in enumerate(self.codes):
            np.add(code, int(self.levels.starts[at]), out=found[:, at], casting="unsafe")
        return found

    def matrix(self) -> Sparse:
        """Rows by levels, with sorted indices and no repeats."""
        from scipy import sparse

        if self.is_single:
            index = self.level_index()
            ends = np.arange(0, index.size + 1, index.shape[1], dtype=np.int32 if index.size < 2**31 else np.int64)
            return sparse.csr_array((np.ones(index.size), index.ravel(), ends), (len(index), len(self.levels)))
        parts = [cells.matrix(len(feature)) for cells, feature in zip(self.cells, self.levels.features, strict=True)]
        found = sparse.csr_array(sparse.hstack(parts, format="csr"))
        found.sum_duplicates()
        return found

    def take(self, rows: Array | slice) -> "Rows":
        """Some rows, over the same levels. Those are counted again, so some counts can be 0."""
        return Rows.counted(self.levels.features, [cells.take(rows) for cells in self.cells])

    def only(self, kept: Sequence[int]) -> "Rows":
        """The features numbered `kept`."""
        return Rows(self.levels.only(kept), tuple(self.cells[at] for at in kept))

    def with_levels(self, positions: Array) -> "Rows":
        """The same rows over `levels.take(positions)`, which must hold every level that they use."""
        levels = self.levels.take(positions)
        code = np.zeros(len(self.levels), np.int32)
        code[positions] = np.arange(len(positions)) - levels.starts[levels.feature_index]
        pairs = zip(self.levels.spans, self.cells, strict=True)
        return Rows(levels, tuple(replace(cells, codes=gather(code[span], cells.codes)) for span, cells in pairs))

    def in_table_order(self) -> "Rows":
        """The same rows, with each feature's levels numbered from the most frequent down."""
        return self.with_levels(self.levels.ranking())
