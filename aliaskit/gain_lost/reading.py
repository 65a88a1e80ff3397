"""Read the rows that a loss is measured on, once and a chunk at a time, as codes of their levels and as numbers.

The rows come from the audited table and, if they are to be scored, from `new_data`. The levels of each were counted
before, so a row needs only the position of each of its levels. Those of `new_data` are numbered after the others.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import branches_of
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import report
from aliaskit.base.threads import blocks, in_threads, in_turn
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.crosses import Coded, every_entry
from aliaskit.data.key_index import KeyIndex
from aliaskit.data.levels import Feature, Levels, cross_name
from aliaskit.data.response import read_row_numbers
from aliaskit.data.rows import Cells
from aliaskit.gain_lost.row_blocks import FIRST_TARGET, OFFSET, PLACE, WEIGHT, Block
from aliaskit.io.coding import read_inputs
from aliaskit.io.frames import Table
from aliaskit.io.roles import Chunk, Roles
from aliaskit.io.streaming import Recorder, fingerprints
from aliaskit.models.holdout import HoldOut

ENTRIES_PER_BLOCK = 2**22
MAX_COUNTED_ROWS = 1_000_000_000
_MANY_CELLS = 500_000
_TASK = "Reading rows"


class Source(NamedTuple):
    """A table with the roles of its columns, and the levels that were counted in it."""

    roles: Roles
    levels: Levels


class Reader:
    """Yields the complete rows of each source in turn, and records what values the outcome and covariates take."""

    def __init__(
        self, sources: Sequence[Source], encoding: Encoding, hold_out: HoldOut, family: str | None, event: object
    ) -> None:
        self.sources = sources
        self.roles = roles = sources[0].roles
        self.encoding = encoding
        self.hold_out = hold_out
        self.family = family
        self.event = event
        self.outcome = Recorder(roles.sources["y"], family == "multinomial" or event is not None)
        self.covariates = [Recorder(name, form == "categorical") for name, form in roles.covariates.items()]
        self.n_levels = sum(len(source.levels) for source in sources)
        self.n_rows = sum(source.levels.n_rows for source in sources)
        self.n_dropped = 0
        if "counts" in roles.named and self.n_rows > MAX_COUNTED_ROWS:
            raise InputError(
                f"{option('counts')} adds up to {self.n_rows:,} rows, past the limit of {MAX_COUNTED_ROWS:,} "
                f"on which a loss is measured. Leave out {option('y')} for a forecast."
            )

    @property
    def rows_per_block(self) -> int:
        """Each chunk is matched against all levels, so a chunk is never much smaller than they are."""
        levels = self.sources[0].levels
        entries_per_row = levels.count.sum() / levels.n_rows + 2 * len(self.covariates) + 2
        return max(int(max(ENTRIES_PER_BLOCK, len(levels) // 2) / entries_per_row), 1)

    def blocks(self) -> Iterator[Block]:
        n_read = 0
        n_values = []
        for at, (roles, _) in enumerate(self.sources):
            coder = _Coder(self, at)
            n_kept = 0
            for chunk in roles.chunks(self.encoding.plan.inputs, 2 * self.rows_per_block, coder.fingerprints):
                for block in self._blocks_of(chunk, coder, at):
                    n_kept += len(block)
                    yield block
                n_read += chunk.table.n_rows
                report(_TASK, min(n_read, self.n_rows), self.n_rows)
            if not n_kept:
                raise roles.no_rows_left()
            n_values.append(len(self.outcome.witness()))
            if n_values[0] == 2 < n_values[-1]:
                raise InputError(
                    f"The outcome {quoted(self.outcome.name)} has two values in the audited rows, and others in "
                    f"{option('new_data')}. Write it in the same way in both."
                )
        report(_TASK, self.n_rows, self.n_rows)

    def _blocks_of(self, chunk: Chunk, coder: "_Coder", source_number: int) -> Iterator[Block]:
        numbers = np.zeros((FIRST_TARGET + 1 + len(self.covariates), chunk.table.n_rows))
        numbers[WEIGHT] = 1
        numbers[PLACE] = source_number
        n_copies = chunk.n_copies()
        is_kept = chunk.is_complete() & (n_copies > 0)
        if self.hold_out.argument is not None:
            numbers[PLACE, is_kept] = self.hold_out.place(chunk.values[self.hold_out.argument][is_kept])
            is_kept &= ~np.isnan(numbers[PLACE])
        self.n_dropped += int(n_copies[~is_kept].sum())
        if not is_kept.any():
            return
        kept = slice(None) if is_kept.all() else is_kept
        for line, argument in ((WEIGHT, "weights"), (OFFSET, "offset")):
            if argument in chunk.values:
                numbers[line, kept] = read_row_numbers(chunk.values[argument][kept], argument)
        recorded = zip([self.outcome, *self.covariates], [chunk.values["y"], *chunk.covariates], strict=True)
        for line, (recorder, column) in enumerate(recorded, FIRST_TARGET):
            numbers[line, kept] = recorder.record(column[kept])

        block = Block.side_by_side(coder.cells(chunk.table), numbers)
        n_copies *= is_kept
        if (n_copies == 1).all():
            yield block
            return
        ends = np.cumsum(n_copies)
        for span in blocks(int(ends[-1]), self.rows_per_block):
            yield block.take(np.searchsorted(ends, np.arange(span.start, span.stop), side="right"))


class _Coder:
    """Finds the position of each level in the chunks of one source."""

    def __init__(self, reader: Reader, source_number: int) -> None:
        roles, self.levels = reader.sources[source_number]
        self._reader = reader
        self._first_code = sum(len(source.levels) for source in reader.sources[:source_number])
        encoding = reader.encoding
        is_plain = encoding.plan.is_plain and not encoding.reads_text and self.levels.n_rows > reader.rows_per_block
        only_features = [feature for feature in self.levels.features if feature.name not in roles.named.values()]
        self.fingerprints = fingerprints(roles.table, only_features) if is_plain else {}

    def cells(self, chunk: Table) -> list[Cells]:
        """Each feature's cells, with codes among all levels of all sources."""
        map_over = in_threads if chunk.n_rows * len(self.levels.features) > _MANY_CELLS else in_turn
        plain: dict[str, Coded] = {}
        crossed: dict[str, list[Coded]] = {}
        for branch in branches_of(self._reader.encoding):
            plain |= self._read_plain(branch, chunk)
            inputs = read_inputs(chunk, branch.plan.crossed, branch.plan, branch.served_spelling)
            crossed |= {cross_name(names): [inputs[name] for name in names] for names in branch.plan.crosses}
        # A column's text is matched once, however many crosses it is in.
        pairs = {
            (parent, read): None
            for feature in self.levels.features
            for parent, (read, _) in zip(feature.parents, crossed.get(feature.name, ()), strict=False)
        }
        parent_positions = dict(zip(pairs, map_over(lambda pair: pair[0].find(pair[1]), pairs), strict=True))

        def recoded(at: int) -> Cells:
            feature = self.levels.features[at]
            if feature.name in self.fingerprints:
                hashes = np.asarray(chunk.column(feature.name))
                return Cells(self._codes(at, self.fingerprints[feature.name].find(hashes)))
            read, cells = every_entry(crossed[feature.name]) if feature.parents else plain[feature.name]
            if feature.is_numeric:  # An entry in every row, so that it can be centred.
                values = cells.sum_by_row(np.ones(len(cells.codes)))
                return Cells(np.full(len(values), self._first_code + self.levels.starts[at], np.int32), None, values)
            if not len(cells.codes):
                return cells
            if not feature.parents:
                return replace(cells, codes=self._codes(at, feature.find(read)).take(cells.codes))
            positions = [parent_positions[pair] for pair in zip(feature.parents, read.parents, strict=True)]
            wanted = _keys(feature, list(map(np.take, positions, read.parent_codes)))
            return replace(cells, codes=self._codes(at, KeyIndex(_keys(feature, feature.parent_codes)).find(wanted)))

        return map_over(recoded, range(len(self.levels.features)))

    def _read_plain(self, encoding: Encoding, chunk: Table) -> dict[str, Coded]:
        """The features that are no cross and have no fingerprints."""
        plan = replace(encoding.plan, crosses=())
        if self.fingerprints:
            plan = plan.on({name: name for name in plan.inputs if name not in self.fingerprints})
        if not plan.parents:
            return {}
        rows = replace(encoding, plan=plan).read(chunk)
        return dict(zip(rows.levels.names, zip(rows.levels.features, rows.cells, strict=True), strict=True))

    def _codes(self, at: int, position: Array) -> Array:
        """From positions in the feature number `at`. Levels that weigh nothing were not counted, and have none."""
        codes: Array = np.add(position, self._first_code + self.levels.starts[at], dtype=np.int32, casting="unsafe")
        codes[position < 0] = self._reader.n_levels
        return codes


def _keys(cross: Feature, codes: Sequence[Array]) -> Array:
    """An integer for each combination of the codes of a cross's parents, in which -1 is a level that was not counted.

    The codes are its digits. It wraps around only if the parents have more than 2^64 combinations, and since the bases
    are odd, it is then a 64-bit hash.
    """
    keys = codes[0].astype(np.int64)
    for parent, code in zip(cross.parents[1:], codes[1:], strict=True):
        keys *= (len(parent) + 1) | 1
        keys += code
    return keys.view(np.uint64)
