"""Hold any number of rows as blocks, shuffle them, and encode them for the online model.

Blocks that memory should not hold wait in a temporary file. The shuffle needs only one block in memory at a time.
"""

import pickle
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.numba_internals import prefetch
from aliaskit.base.threads import blocks, n_threads
from aliaskit.base.types import Array
from aliaskit.data.rows import Cells, ends_of
from aliaskit.models.holdout import HoldOut

Item = TypeVar("Item")
Done = TypeVar("Done")

# The lines of a block's numbers. From FIRST_TARGET on, each target has two: its outcome, and the baseline's linear
# predictor. Until the baseline is fitted, the outcome and then the covariates stand there as they were read.
WEIGHT, OFFSET, PLACE, FIRST_TARGET = range(4)

_LOW_BITS = 2**12 - 1
_AHEAD = np.uint64(48)  # A level's columns are asked for this many entries before they are needed.


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows: their levels as one set of cells, and `numbers`, which has a line for each number of a row."""

    cells: Cells
    numbers: Array
    first_read: Array | None = None  # Each row's number before the shuffle, if this block holds all rows.

    def __len__(self) -> int:
        return self.cells.n_rows

    @classmethod
    def side_by_side(cls, parts: Sequence[Cells], numbers: Array) -> "Block":
        """Each row gets the entries of every part."""
        if all(part.is_single for part in parts):
            codes = np.stack([part.codes for part in parts], axis=1).ravel()
            return cls(Cells(codes, np.arange(0, len(codes) + 1, len(parts))), numbers)
        ends = np.sum([part.row_ends() for part in parts], axis=0)
        codes = np.empty(ends[-1], np.int32)
        values = np.ones(ends[-1], np.float32) if any(part.values is not None for part in parts) else None
        targets = ends[:-1].copy()
        for part in parts:
            starts = part.row_ends()[:-1].astype(np.int64)
            lengths = part.lengths().astype(np.int64)
            _copy_runs(part.codes.astype(np.int32, copy=False), starts, lengths, targets, codes)
            if values is not None and part.values is not None:
                _copy_runs(part.values.astype(np.float32, copy=False), starts, lengths, targets, values)
            targets += lengths
        return cls(Cells(codes, ends, values), numbers)

    @classmethod
    def stacked(cls, blocks: Sequence["Block"]) -> "Block":
        """The rows of each block in turn."""
        if len(blocks) == 1:
            return blocks[0]
        parts = [block.cells for block in blocks]
        values = None
        if any(part.values is not None for part in parts):
            values = np.concatenate([_values_of(part) for part in parts])
        ends = ends_of(np.concatenate([part.lengths() for part in parts]))
        cells = Cells(np.concatenate([part.codes for part in parts]), ends, values)
        return cls(cells, np.concatenate([block.numbers for block in blocks], axis=1))

    def between(self, rows: slice) -> "Block":
        """A run of rows, with no copy of their entries."""
        ends = self.cells.row_ends()[rows.start : rows.stop + 1]
        entries = slice(ends[0], ends[-1])
        values = None if self.cells.values is None else self.cells.values[entries]
        return Block(Cells(self.cells.codes[entries], ends - ends[0], values), self.numbers[:, rows])

    def pieces(self, n_entries: int) -> Iterator["Block"]:
        """Runs of rows with about this many entries each, in which an empty row counts as one."""
        n_rows = n_entries * len(self) // (len(self.cells.codes) + len(self))
        return map(self.between, blocks(len(self), n_rows))

    def take(self, rows: Array) -> "Block":
        old_ends = self.cells.row_ends()
        starts = old_ends.take(rows)
        lengths = old_ends[1:].take(rows) - starts
        ends = ends_of(lengths)

        def moved(entries: Array) -> Array:
            out = np.empty(ends[-1], entries.dtype)
            _copy_runs(entries, starts, lengths, ends[:-1], out)
            return out

        values = None if self.cells.values is None else moved(self.cells.values)
        return Block(Cells(moved(self.cells.codes), ends, values), self.numbers.take(rows, axis=1))


def _values_of(cells: Cells) -> Array:
    return np.ones(len(cells.codes), np.float32) if cells.values is None else cells.values


class SpillableBlocks:
    """A list of blocks, in a temporary file if it `spills`.

    The file has no name, so the system removes it however the process ends.
    """

    def __init__(self, spills: bool) -> None:
        self.lengths: list[int] = []
        self._held: list[Block] = []
        self._places: list[int] = []
        self._lock = threading.Lock()
        self._file = tempfile.TemporaryFile() if spills else None  # noqa: SIM115
        if self._file is not None:
            weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self.lengths)

    def append(self, block: Block) -> None:
        self.lengths.append(len(block))
        if self._file is None:
            self._held.append(block)
            return
        self._places.append(self._file.seek(0, 2))
        # Writing is the slow part, so a number that all rows share is written once, and lengths in as few bytes as fit.
        lengths = block.cells.lengths()
        lengths = lengths.astype(np.min_scalar_type(lengths.max(initial=0)))
        lines = [line[:1] if (line == line[:1]).all() else line for line in block.numbers]
        pickle.dump((block.cells.codes, lengths, block.cells.values, lines), self._file, protocol=5)

    def __getitem__(self, at: int) -> Block:
        if self._file is None:
            return self._held[at]
        with self._lock:
            self._file.seek(self._places[at])
            codes, lengths, values, lines = pickle.load(self._file)
        numbers = np.array([np.broadcast_to(line, len(lengths)) for line in lines])
        return Block(Cells(codes, ends_of(lengths), values), numbers)

    def __iter__(self) -> Iterator[Block]:
        return (self[at] for at in range(len(self)))


def overlapped(work: Callable[[Item], Done], items: Iterable[Item]) -> Iterator[Done]:
    """`map`, with the work on each item done in a second thread while this one makes the next or uses the last."""
    if n_threads() == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(1, "aliaskit") as pool:
        running = []
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) > 1:
                yield running.pop(0).result()
        yield from (future.result() for future in running)


def shuffled(blocks: Iterable[Block], n_buckets: int, hold_out: HoldOut, rng: np.random.Generator) -> Iterator[Block]:
    """The rows of each part of the hold-out in turn, in a uniformly random order, as about `n_buckets` blocks.

    Each row is dealt to a random one of its part's buckets, and then each bucket is shuffled (Rao, 1961).
    """
    shares = hold_out.shares

    def in_order(block: Block) -> Block:
        order = rng.permutation(len(block))
        if len(shares) > 1:
            order = order[np.argsort(hold_out.part(block.numbers[PLACE, order]).astype(np.uint8), kind="stable")]
        return replace(block.take(order), first_read=order if n_buckets == 1 else None)

    if n_buckets == 1:
        if whole := list(blocks):
            yield in_order(Block.stacked(whole))
        return
    pieces = SpillableBlocks(spills=True)

    def deal(block: Block) -> None:
        part = hold_out.part(block.numbers[PLACE])
        # One draw a row, so the order does not depend on where an engine cuts its chunks.
        position = (np.cumsum(shares) - shares)[part] + shares[part] * rng.random(len(block))
        bucket = np.minimum(position * n_buckets, n_buckets - 1).astype(np.min_scalar_type(n_buckets))
        order = np.argsort(bucket, kind="stable")
        for rows in np.split(order, np.cumsum(np.bincount(bucket, minlength=n_buckets))[:-1]):
            pieces.append(block.take(rows))

    def gather(bucket: int) -> Block:
        return in_order(Block.stacked([pieces[piece] for piece in range(bucket, len(pieces), n_buckets)]))

    if list(overlapped(deal, blocks)):
        yield from filter(len, overlapped(gather, range(n_buckets)))


def encode(ends: Array, levels: Array, amounts: Array, writes: Array, spare: int = -1) -> tuple[Array, Array, Array]:
    """Rows by levels times levels by columns, as CSR. Without `amounts`, every level in a row counts 1.

    `writes` is levels by entries, each a column and a value.
    Entries of one row in one column are added up. Kept apart, they would count as independent evidence.
    Those in the column `spare` stand for a column each, so it is their squares that add up.
    """
    out_ends = np.zeros(len(ends), np.int64)
    columns = np.empty(len(levels) * writes.shape[1], np.int32)
    values = np.empty(len(columns), np.float32)
    _encode(ends, levels, amounts, writes, spare, np.zeros(_LOW_BITS + 1, np.int64), out_ends, columns, values)
    return out_ends, columns[: out_ends[-1]], values[: out_ends[-1]]


@kernel
def _encode(
    ends: Array,
    levels: Array,
    amounts: Array,
    writes: Array,
    spare: int,
    last_written: Array,
    out_ends: Array,
    columns: Array,
    values: Array,
) -> None:
    """`last_written` is where each column last was, by its low bits so that the table stays in the cache.

    A clash there between two columns of one row can only leave a repeat unmerged.
    """
    n_written = 0
    for row in range(1, len(ends)):
        first = n_written
        spare_squares = np.float32(0)
        for entry in range(np.uint64(ends[row - 1]), np.uint64(ends[row])):
            if entry + _AHEAD < np.uint64(len(levels)):
                prefetch(writes, np.int64(levels[entry + _AHEAD]) * writes.shape[1])
            amount = amounts[entry] if len(amounts) else np.float32(1)
            for which in range(writes.shape[1]):
                written = writes[np.uint32(levels[entry]), which]
                column = written["column"]
                if column < 0:
                    continue
                value = amount * written["value"]
                if column == spare:
                    spare_squares += value * value
                    continue
                earlier = last_written[column & _LOW_BITS]
                if first <= earlier < n_written and columns[earlier] == column:
                    values[earlier] += value
                    continue
                last_written[column & _LOW_BITS] = n_written
                columns[np.uint64(n_written)] = column
                values[np.uint64(n_written)] = value
                n_written += 1
        if spare_squares > 0:
            columns[n_written] = spare
            values[n_written] = np.sqrt(spare_squares)
            n_written += 1
        out_ends[row] = n_written


def _copy_runs(source: Array, starts: Array, lengths: Array, targets: Array, out: Array) -> None:
    """Copy each row's run of entries to its place in `out`. As integers, codes and values share one kernel."""
    word = f"i{source.itemsize}"
    _copy_words(source.view(word), starts, lengths, targets, out.view(word))


@kernel
def _copy_words(source: Array, starts: Array, lengths: Array, targets: Array, out: Array) -> None:
    for row in range(len(starts)):
        start = np.uint64(starts[row])
        target = np.uint64(targets[row])
        for at in range(np.uint64(lengths[row])):
            out[target + at] = source[start + at]
