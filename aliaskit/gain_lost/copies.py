"""Find rows that are exact copies of other rows, as a faulty join or a repeated export leaves them.

A model that is scored on a copy of one of its training rows seems to gain even from noise, and copies make an interval
too narrow. But equal rows also arise by chance, above all with few levels and a binary outcome. So copies are suspected
in two cases only: every row occurs a multiple of some number of times, or rows are equal far more often than they are
once the outcomes are shuffled.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array
from aliaskit.data.rows import runs
from aliaskit.gain_lost.row_blocks import FIRST_TARGET, Block

_SAMPLE_ROWS = 50_000
_LEAST_DISTINCT = 30  # Fewer rows can have a common multiple by chance, or by the design of an experiment.
_MOST_COPIES = 10  # A row that occurs more often is a common case, and no accident.
LEAST_SURPLUS = 0.05  # As a share of the rows, beyond twice what chance gives.


@dataclass(frozen=True)
class Copies:
    """`n_each` is above 1 if every row occurs a multiple of that many times. `has_surplus` is the other sign."""

    n_each: int = 1
    has_surplus: bool = False

    @classmethod
    def among(cls, samples: Sequence[Array]) -> "Copies":
        """From what `sample_of` gave for each block."""
        inputs, outcomes = np.concatenate(samples, axis=1)
        multiplicity = _multiplicities(inputs + outcomes)
        if len(multiplicity) < _LEAST_DISTINCT:
            return cls()
        by_chance = _n_copies(_multiplicities(inputs + np.roll(outcomes, 1)))  # The rows are in a random order.
        has_surplus = _n_copies(multiplicity) > 2 * by_chance + LEAST_SURPLUS * len(inputs)
        return cls(times_repeated(multiplicity), has_surplus)

    def originals(self, blocks: Iterable[Block]) -> Array:
        """For each row, whether to keep it: one in `n_each` of equal rows, or else the first of each few."""
        hashes = np.concatenate([_hashes(block).sum(axis=0) for block in blocks])
        multiplicity = _multiplicities(hashes)
        copy_number = runs(np.zeros(len(multiplicity), np.int64), multiplicity)
        if self.n_each > 1:
            in_sorted_order = copy_number % self.n_each == 0
        else:
            in_sorted_order = (copy_number == 0) | np.repeat(multiplicity > _MOST_COPIES, multiplicity)
        # Always keeping the earliest copy would thin out the later rows, so the order among equals is random.
        order = np.random.default_rng(0).permutation(len(hashes))
        is_kept = np.empty(len(hashes), bool)
        is_kept[order[np.argsort(hashes[order], kind="stable")]] = in_sorted_order
        return is_kept


def times_repeated(multiplicity: Array) -> int:
    """From how often each distinct row occurs, the number of times that the whole table seems to be repeated."""
    n_each = int(np.gcd.reduce(multiplicity))
    return n_each if len(multiplicity) >= _LEAST_DISTINCT and n_each <= _MOST_COPIES else 1


def sample_of(block: Block, n_rows_in_all: int) -> Array:
    """The hashes of some of a block's rows. They are chosen by their inputs, so equal rows are chosen together."""
    hashes = _hashes(block)
    highest = np.iinfo(np.uint64).max // (1 + n_rows_in_all // _SAMPLE_ROWS)
    return np.asarray(hashes[:, hashes[0] <= highest])


def _multiplicities(hashes: Array) -> Array:
    return np.unique(hashes, return_counts=True)[1]


def _n_copies(multiplicity: Array) -> int:
    return int((multiplicity[multiplicity <= _MOST_COPIES] - 1).sum())


def _hashes(block: Block) -> Array:
    """Two lines of 64-bit hashes: of each row's inputs, and of its outcome."""
    cells = block.cells
    values = np.empty(0, np.float32) if cells.values is None else cells.values
    found = np.zeros((2, len(block)), np.uint64)
    _hash_rows(cells.row_ends(), cells.codes, values.view(np.uint32), block.numbers.view(np.uint64), found)
    return found


@kernel
def _mixed(so_far: np.uint64, word: np.uint64) -> np.uint64:
    product = (so_far + word + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    return product ^ (product >> np.uint64(29))


@kernel
def _hash_rows(ends: Array, codes: Array, values: Array, numbers: Array, out: Array) -> None:
    for row in range(len(ends) - 1):
        inputs = outcome = np.uint64(0)
        for entry in range(ends[row], ends[row + 1]):
            value = np.uint64(values[entry] if len(values) else 0)
            inputs = _mixed(inputs, np.uint64(codes[entry]) | value << np.uint64(32))
        for line in range(FIRST_TARGET):
            inputs = _mixed(inputs, numbers[line, row])
        for line in range(FIRST_TARGET, len(numbers), 2):
            outcome = _mixed(outcome, numbers[line, row])
        out[0, row] = inputs
        out[1, row] = outcome
