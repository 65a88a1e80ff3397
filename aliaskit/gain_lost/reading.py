"""One reading of a table's rows, a chunk at a time, as codes of the audit's levels and numbers."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import report
from aliaskit.base.threads import blocks, in_threads, in_turn
from aliaskit.base.types import Array, Column
from aliaskit.base.wording import quoted
from aliaskit.data.levels import Levels
from aliaskit.data.outcome import as_series
from aliaskit.data.response import read_row_numbers, read_some_weights
from aliaskit.data.rows import Cells
from aliaskit.gain_lost.row_blocks import Block
from aliaskit.io.counting import read_counts
from aliaskit.io.covariates import covariate_forms
from aliaskit.io.frames import Table
from aliaskit.io.streaming import Recorder, chunks, fingerprints

ENTRIES_A_BLOCK = 2**22
MAX_COUNTED_ROWS = 1_000_000_000
_MANY_CELLS = 500_000
_TASK = "Reading rows"


class Reader:
    """Codes each chunk of a table, and drops the rows that have a gap beside the features or no weight."""

    def __init__(
        self,
        table: Table,
        encoding: Encoding,
        levels: Levels,
        given: Mapping[str, str | Column],
        covariates: object,
        family: str | None,
        event: object,
    ) -> None:
        self.table = table
        self.encoding = encoding
        self.levels = levels
        self.family = family
        self.event = event
        given = {argument: value for argument, value in given.items() if value is not None}
        self.named = {
            argument: table.find(value, "outcome" if argument == "y" else f"{argument} column")[0]
            for argument, value in given.items()
            if np.isscalar(value)
        }
        self.arrays = {
            argument: as_series(value, option(argument), self._n_table_rows())
            for argument, value in given.items()
            if argument not in self.named
        }
        forms = covariate_forms(covariates)
        self.forms = dict(zip(table.find(list(forms), "covariate"), forms.values(), strict=True))
        self.outcome = Recorder(self.named.get("y", "y"), family == "multinomial" or event is not None)
        self.covariates = [Recorder(name, form == "categorical") for name, form in self.forms.items()]
        self.n_dropped = 0
        self._check_roles()
        is_plain = encoding.plan.is_plain and not encoding.reads_text and levels.n_rows > self.rows_a_block
        only_features = [
            feature for feature in levels.features if feature.name not in [*self.named.values(), *self.forms]
        ]
        self._fingerprints = fingerprints(table, only_features) if is_plain else {}

    @property
    def sources(self) -> dict[str, str]:
        """For each argument that was given, the name of its column, or its own if it came as values."""
        return {argument: argument for argument in self.arrays} | self.named

    def _n_table_rows(self) -> int:
        if self.table.is_lazy:
            raise InputError(
                f"{self.table.argument} is a lazy frame, whose rows have no fixed order. Pass {option('y')}, "
                f"{option('weights')} and {option('offset')} as the names of its columns."
            )
        return self.table.n_rows

    def _check_roles(self) -> None:
        name = self.named.get("y")
        if name in self.forms or name in self.encoding.plan.inputs:
            role = "covariate" if name in self.forms else "feature"
            raise InputError(f"{quoted(name)} is both the outcome and a {role}. Remove it from {option(role + 's')}.")
        if "counts" in self.named and self.levels.n_rows > MAX_COUNTED_ROWS:
            raise InputError(
                f"{option('counts')} adds up to {self.levels.n_rows:,} rows, past the limit of {MAX_COUNTED_ROWS:,} "
                f"on which a loss is measured. Leave out {option('y')} for a forecast."
            )

    @property
    def rows_a_block(self) -> int:
        """Each chunk is matched against all levels, so a chunk is never much smaller than they are."""
        entries_a_row = self.levels.count.sum() / self.levels.n_rows + 2 * len(self.forms) + 2
        return max(int(max(ENTRIES_A_BLOCK, len(self.levels) // 2) / entries_a_row), 1)

    def blocks(self) -> Iterator[Block]:
        """Their numbers are the outcome, the weight, the offset and the covariates, as recorded."""
        names = [*self.encoding.plan.inputs, *self.named.values(), *self.forms]
        start = 0
        for chunk in chunks(self.table, names, 2 * self.rows_a_block, self._fingerprints):
            series = {argument: chunk.series(name) for argument, name in self.named.items()}
            for argument, whole in self.arrays.items():
                series[argument] = whole.iloc[start : start + chunk.n_rows]
            yield from self._blocks_of(chunk, series)
            start += chunk.n_rows
            report(_TASK, min(start, self.levels.n_rows), self.levels.n_rows)
        report(_TASK, self.levels.n_rows, self.levels.n_rows)

    def _blocks_of(self, chunk: Table, series: dict[str, pd.Series]) -> Iterator[Block]:
        covariates = [chunk.series(name) for name in self.forms]
        repeats = np.ones(chunk.n_rows, np.int64)
        if "counts" in series:
            repeats = read_counts(series.pop("counts"), self.named["counts"])
        is_kept = repeats > 0
        for column in [*series.values(), *covariates]:
            is_kept &= column.notna().to_numpy()
        numbers = np.zeros((3 + len(covariates), chunk.n_rows))
        numbers[1] = 1
        for line, argument, read in ((1, "weights", read_some_weights), (2, "offset", read_row_numbers)):
            if argument in series and is_kept.any():
                numbers[line, is_kept] = read(series[argument][is_kept], argument)
        is_kept &= numbers[1] > 0
        self.n_dropped += int(repeats[~is_kept].sum())
        if not is_kept.any():
            return
        kept = slice(None) if is_kept.all() else is_kept
        numbers[0, kept] = self.outcome.record(series["y"][kept])
        for line, recorder, column in zip(numbers[3:], self.covariates, covariates, strict=True):
            line[kept] = recorder.record(column[kept])

        block = Block.side_by_side(self._cells(chunk), numbers)
        repeats *= is_kept
        if (repeats == 1).all():
            yield block
            return
        ends = np.cumsum(repeats)
        for span in blocks(int(ends[-1]), self.rows_a_block):
            yield block.take(np.searchsorted(ends, np.arange(span.start, span.stop), side="right"))

    def _cells(self, chunk: Table) -> list[Cells]:
        """Each feature's cells, with codes among all of the audit's levels."""
        plan = self.encoding.plan
        if self._fingerprints:
            plan = plan.on({name: name for name in plan.inputs if name not in self._fingerprints})
        rows = replace(self.encoding, plan=plan).read(chunk) if plan.inputs else None

        def recoded(at: int) -> Cells:
            feature = self.levels.features[at]
            if rows is None or feature.name in self._fingerprints:
                hashes = pd.Index(np.asarray(chunk.column(feature.name)), copy=False)
                return Cells(self._codes(at, self._fingerprints[feature.name].get_indexer(hashes)))
            mine = rows.levels.names.index(feature.name)
            cells = rows.cells[mine]
            if feature.is_quantity:  # An entry in every row, so that it can be centred.
                values = cells.matrix(1).toarray()[:, 0]
                return Cells(np.full(len(values), self.levels.starts[at], np.int32), None, values)
            if not len(cells.codes):
                return cells
            return replace(cells, codes=self._codes(at, feature.find(rows.levels.features[mine])).take(cells.codes))

        features = range(len(self.levels.features))
        return (in_threads if chunk.n_rows * len(features) > _MANY_CELLS else in_turn)(recoded, features)

    def _codes(self, at: int, position: Array) -> Array:
        """From positions in the feature number `at`. Levels that weigh nothing were not counted, and have none."""
        codes: Array = np.add(position, self.levels.starts[at], dtype=np.int32, casting="unsafe")
        codes[position < 0] = len(self.levels)
        return codes
