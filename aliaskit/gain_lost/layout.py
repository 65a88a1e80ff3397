"""Decide which columns of a design the online model keeps coefficients for, and encode blocks of rows with them.

The model takes 32 bytes a column, so columns that no level writes to are left out. With crosses, most levels are
singletons: they occur in one row only. A column that only a singleton writes to is still at its prior when its row
comes, and is never read again. So one spare column, which the model resets after each row, stands for all of those.
Every prediction stays the same.
"""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.key_index import KeyIndex
from aliaskit.data.rows import Cells
from aliaskit.gain_lost.row_blocks import Block, encode
from aliaskit.measures.tallies import distinct_columns

Matrix: TypeAlias = tuple[Array, Array, Array]  # The ends, columns and values of a CSR matrix.

_LEVELS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Layout:
    """The columns and values of each code. The `n_penalised` columns of the levels come before the covariates'."""

    entries: Array
    n_penalised: int
    spare: int = -1

    @classmethod
    def of(cls, assignment: Assignment, n_terms: int, is_singleton: Array | None = None) -> "Layout":
        columns = assignment.columns
        n_levels = len(assignment)
        # A column and its value lie side by side, so that looking up a level misses the cache only once.
        entries = np.empty(
            (n_levels + 1 + n_terms, assignment.n_entries), [("column", np.int32), ("value", np.float32)]
        )
        entries["value"][:n_levels] = assignment.values
        width = assignment.n_columns
        spare = -1
        # In a narrower table, nearly every column is shared.
        if width <= (2 * columns.size if is_singleton is None else columns.size // 4):
            entries["column"][:n_levels] = columns
        else:
            width, spare = _renumber(columns, is_singleton, out=entries["column"][:n_levels])
        entries[n_levels:] = (-1, 1)
        entries["column"][n_levels + 1 :, 0] = width + np.arange(n_terms)
        return cls(entries, width, spare)

    def encode(self, block: Block) -> Matrix:
        cells = block.cells
        if self.entries["column"][-1, 0] < 0 and not self.n_penalised:  # No features and no terms.
            cells = Cells(cells.codes[:0], np.zeros(len(block) + 1, np.int64))
        amounts = np.empty(0, np.float32) if cells.values is None else cells.values
        return encode(cells.row_ends(), cells.codes, amounts, self.entries, self.spare)


def _renumber(columns: Array, is_singleton: Array | None, out: Array) -> tuple[int, int]:
    """Number the columns that need a coefficient from 0. Returns the new width, and the spare column or -1."""
    if is_singleton is None:
        kept = distinct_columns(columns)
    elif columns.shape[1] == 1 and columns[0, 0] >= 0 and (columns[1:] > columns[:-1]).all():
        # This is one-hot, which is run most often. Its levels are in order and share nothing, so it needs no search.
        spare = len(columns) - int(np.count_nonzero(is_singleton))
        position = (~is_singleton).astype(np.int32)
        np.cumsum(position, out=position)  # In place, since this sets the peak of memory.
        position -= 1
        position[is_singleton] = spare
        out[:, 0] = position
        return spare + 1, spare
    else:
        kept = distinct_columns(np.concatenate([columns[~is_singleton].ravel(), _repeated(columns)]))
    spare = -1 if is_singleton is None else len(kept)
    index = KeyIndex(kept)

    def look_up(span: slice) -> None:
        position = index.find(columns[span].ravel()).reshape(-1, columns.shape[1])
        out[span] = np.where((position < 0) & (columns[span] >= 0), spare, position)

    in_threads(look_up, blocks(len(columns), _LEVELS_AT_ONCE))
    return len(kept) + (spare >= 0), spare


def _repeated(columns: Array) -> Array:
    ordered = np.sort(columns, axis=None)
    return np.asarray(ordered[1:][ordered[1:] == ordered[:-1]])
