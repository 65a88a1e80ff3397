"""One reading of a table's rows into the form that the online model learns from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from aliaskit.adapters.encoding import Encoding
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import report
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array, Column
from aliaskit.base.wording import quoted
from aliaskit.data.levels import Levels
from aliaskit.data.outcome import as_numbers, as_series
from aliaskit.data.response import Response, read_response
from aliaskit.data.rows import Cells
from aliaskit.fitting import glm
from aliaskit.fitting.model import Basis, Model
from aliaskit.io.counting import read_counts
from aliaskit.io.covariates import Covariate, Terms, covariate_forms
from aliaskit.io.frames import Table
from aliaskit.io.streaming import Recorder, chunks
from aliaskit.measures.online_rows import Block, Shelf, shuffled

ENTRIES_A_BLOCK = 2**22
MAX_COUNTED_ROWS = 1_000_000_000
MAX_TARGETS = 12  # Of several classes, the most frequent are each set against the rest.
_BASELINE_ROWS = 50_000  # The online model goes on learning the covariates, so a start from this many rows will do.
_TASK = "Reading rows"


@dataclass(frozen=True, eq=False)
class Training:
    """Shuffled rows. A block's numbers are the weight, then the outcome and the baseline's predictor of each target.

    Codes run over the audit's levels, then one that stands for any other level, then the covariates' terms.
    """

    shelf: Shelf
    family: str
    n_targets: int
    term_spread: Array  # The mean square of each term.
    curvature: Array  # For each target, the mean weight of a row in the baseline's information.
    description: dict[str, Any]

    @property
    def n_rows(self) -> int:
        return sum(self.shelf.lengths)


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
        for chunk in chunks(self.table, names, 2 * self.rows_a_block):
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
        for line, argument in ((1, "weights"), (2, "offset")):
            if argument in series and is_kept.any():
                numbers[line, is_kept] = _read_numbers(series[argument][is_kept], argument)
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
        rows = self.encoding.read(chunk)

        def recoded(at: int) -> Cells:
            feature = self.levels.features[at]
            mine = rows.levels.names.index(feature.name)
            cells = rows.cells[mine]
            if not len(cells.codes):
                return cells
            position = feature.find(rows.levels.features[mine])
            position = np.where(position < 0, len(self.levels), position + self.levels.starts[at]).astype(np.int32)
            return replace(cells, codes=position.take(cells.codes))

        features = range(len(self.levels.features))
        return in_threads(recoded, features) if len(rows.levels) > 50_000 else list(map(recoded, features))


def _read_numbers(series: pd.Series, argument: str) -> Array:
    numbers = as_numbers(series, option(argument))
    if numbers is None:
        raise InputError(f"{option(argument)} must hold numbers; got values such as {quoted(series.iloc[0])}.")
    if argument == "weights" and numbers.min() < 0:
        raise InputError(f"{option(argument)} holds {numbers.min():g}. A weight must be 0 or more.")
    return numbers


class Baseline:
    """The model of the covariates and the offset alone, fitted to a random sample of the rows."""

    def __init__(self, reader: Reader, sample: Array) -> None:
        self.reader = reader
        self.sample = sample
        witness = reader.outcome.witness()
        has_offset = "offset" in reader.named or "offset" in reader.arrays
        offset = pd.Series(np.zeros(len(witness))) if has_offset else None  # Only to have it refused for classes.
        self.outcome = read_response(witness, reader.family, reader.outcome.name, event=reader.event, offset=offset)
        self.family = "binomial" if self.outcome.family == "multinomial" else self.outcome.family
        self.covariates = [Covariate.read(each.witness(), reader.forms[each.name]) for each in reader.covariates]
        self.classes = np.empty(0, np.intp)
        if self.outcome.family == "multinomial":
            frequency = np.bincount(self._outcomes(sample))
            self.classes = np.argsort(-frequency, kind="stable")[: min(MAX_TARGETS, np.count_nonzero(frequency))]
        self.mean_weight = sample[1].mean()
        self.basis = Basis.of(self._terms(sample).dense)

        model = self._model(sample)
        family = glm.FAMILIES[self.family]
        weights = sample[1] / self.mean_weight
        # A slight ridge on the categories keeps one that the sample never saw succeed from running off.
        ridged = replace(model, n_free=0)
        penalty = 1e-6 if self.family == "gaussian" else 0.05
        self.coefs = [
            glm.fit(ridged, family, y, penalty, tolerance=1e-6, strict=False, weights=weights, offset=sample[2])
            for y in self._targets(sample)
        ]
        means = [family.mean(model.predict(coef) + sample[2]) for coef in self.coefs]
        self.curvature = np.array([np.mean(weights * family.variance(mean)) for mean in means]).clip(1e-6)
        self.term_spread = np.concatenate([np.ones(model.n_sparse), np.ones(model.x.shape[1] - 1)])

    def _outcomes(self, numbers: Array) -> Array:
        if self.reader.outcome.has_labels:
            return self.outcome.values.take(numbers[0].astype(np.intp))
        if self.outcome.family == "binomial":
            return np.asarray(numbers[0] == self.reader.outcome.witness().max(), float)
        return np.asarray(numbers[0])

    def _targets(self, numbers: Array) -> list[Array]:
        outcomes = self._outcomes(numbers)
        return [(outcomes == position).astype(float) for position in self.classes] or [outcomes]

    def _terms(self, numbers: Array) -> Terms:
        """The covariates' terms in these rows, with the knots and edges of the sample."""
        n_sampled = self.sample.shape[1]
        both = np.concatenate([self.sample[3:], numbers[3:]], axis=1)
        covariates = [
            replace(covariate, values=covariate.values[line.astype(np.intp)] if recorder.has_labels else line)
            for covariate, recorder, line in zip(self.covariates, self.reader.covariates, both, strict=True)
        ]
        return Terms.of(covariates, both.shape[1], slice(n_sampled)).take(slice(n_sampled, None))

    def _model(self, numbers: Array) -> Model:
        return self.basis.model(sparse.csr_array((numbers.shape[1], 0)), self._terms(numbers))

    def prepared(self, block: Block) -> Block:
        """With the covariates' terms among its entries, and the numbers that `Training` describes."""
        model = self._model(block.numbers)
        lines = [block.numbers[1] / self.mean_weight]
        for y, coef in zip(self._targets(block.numbers), self.coefs, strict=True):
            lines += [y, model.predict(coef) + block.numbers[2]]
        if not len(self.term_spread):
            return Block(block.cells, np.array(lines))
        terms = sparse.csr_array(sparse.hstack([model.z, sparse.csr_array(model.x[:, 1:])], "csr"))
        cells = Cells(terms.indices + len(self.reader.levels) + 1, terms.indptr, terms.data)
        return Block.side_by_side([block.cells, cells], np.array(lines))


def read_training(reader: Reader, rng: np.random.Generator) -> Training:
    n_piles = -(-reader.levels.n_rows // reader.rows_a_block)
    shelf = Shelf(spills=n_piles > 1)
    baseline = None
    for block in shuffled(reader.blocks(), n_piles, rng):
        baseline = baseline or Baseline(reader, block.numbers[:, :_BASELINE_ROWS].copy())
        shelf.append(baseline.prepared(block))
    if baseline is None:
        raise InputError(
            f"Every row lacks the outcome {quoted(reader.outcome.name)}, a covariate or a weight, so no rows are left."
        )
    description = _description(reader, baseline.outcome, sum(shelf.lengths))
    return Training(shelf, baseline.family, len(baseline.coefs), baseline.term_spread, baseline.curvature, description)


def _description(reader: Reader, outcome: Response, n_rows: int) -> dict[str, Any]:
    given = {argument: argument for argument in reader.arrays} | reader.named
    return {
        "y": outcome.name,
        "family": outcome.family,
        "event": outcome.event,
        "score": "R²" if outcome.family == "gaussian" else "deviance explained",
        "covariates": list(reader.forms),
        **{argument: given[argument] for argument in ("weights", "offset") if argument in given},
        "n_rows": n_rows,
        "n_dropped": reader.n_dropped,
    }
