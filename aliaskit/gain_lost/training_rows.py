"""Prepare rows for the online model: shuffle them, and give each its targets and a baseline prediction.

The baseline is the model of the covariates and the offset alone. Every design's model starts from its prediction. A
target is the outcome itself or, with several classes, one class against the rest.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from aliaskit.base.types import Array
from aliaskit.data.levels import Levels
from aliaskit.data.response import Response, read_response
from aliaskit.data.rows import Cells
from aliaskit.gain_lost.copies import Copies, sample_of
from aliaskit.gain_lost.reading import Reader
from aliaskit.gain_lost.row_blocks import FIRST_TARGET, OFFSET, PLACE, WEIGHT, Block, SpillableBlocks, shuffled
from aliaskit.io.covariates import Covariate, Terms
from aliaskit.linalg.model_matrix import Basis, Model
from aliaskit.models import glm
from aliaskit.models.holdout import HoldOut

MAX_TARGETS = 20  # Of several classes, the most frequent are each set against the rest.
_MANY_SINGLETONS = 2**21  # Their coefficients would take 64 MB for each target.
_SAMPLE_ROWS = 30_000  # The online model goes on learning the covariates, so a start from this many rows will do.


@dataclass(frozen=True, eq=False)
class Training:
    """All rows: those of each part of the hold-out in turn, in a random order.

    Their codes run over the levels of each source, then one for any other level, then the covariates' terms.
    """

    blocks: SpillableBlocks
    part_sizes: Array
    hold_out: HoldOut
    levels: tuple[Levels, ...]  # Of the audited rows, and then of `new_data` if that is scored.
    family: str
    n_terms: int
    mean_weight: float  # The weights in the blocks have been divided by this.
    curvature: Array  # For each target, the mean of a row's weight times its variance under the baseline.
    singleton_squares: float  # The mean over rows of the squared values of the levels that no other row has.
    is_singleton: Array | None  # For each level, whether it occurs only once. None unless very many do.
    copies: Copies
    description: dict[str, Any]
    first_read: Array | None = None  # Each row's number before the shuffle, if they are one block.

    @property
    def n_rows(self) -> int:
        return sum(self.blocks.lengths)

    @property
    def n_levels(self) -> int:
        return sum(map(len, self.levels))

    @property
    def is_in_memory(self) -> bool:
        return len(self.blocks) == 1

    def on(self, blocks: Iterable[Block], spills: bool = False) -> "Training":
        """The same model on other rows."""
        stored, part_sizes = _stored(blocks, self.hold_out, spills)
        return replace(self, blocks=stored, part_sizes=part_sizes, first_read=None)

    def without_copies(self) -> "Training":
        is_kept = np.split(self.copies.originals(self.blocks), np.cumsum(self.blocks.lengths)[:-1])
        kept = (block.take(np.flatnonzero(rows)) for block, rows in zip(self.blocks, is_kept, strict=True))
        found = self.on(filter(len, kept), spills=not self.is_in_memory)
        squares = _singleton_squares(found.blocks[0].cells)
        description = self.description | {"n_rows": found.n_rows, "n_copies": self.n_rows - found.n_rows}
        return replace(found, singleton_squares=squares, copies=Copies(), description=description)


def _stored(blocks: Iterable[Block], hold_out: HoldOut, spills: bool) -> tuple[SpillableBlocks, Array]:
    stored = SpillableBlocks(spills)
    part_sizes = np.zeros(len(hold_out.shares), np.int64)
    for block in blocks:
        stored.append(block)
        part_sizes += np.bincount(hold_out.part(block.numbers[PLACE]), minlength=len(part_sizes))
    return stored, part_sizes


def read_training(reader: Reader, rng: np.random.Generator) -> Training:
    n_buckets = math.ceil(reader.n_rows / reader.rows_per_block)
    blocks = shuffled(reader.blocks(), n_buckets, reader.hold_out, rng)
    first: list[Block] = []
    while sum(map(len, first)) < _SAMPLE_ROWS and (block := next(blocks, None)) is not None:
        first.append(block)
    sample = Block.stacked(first)
    baseline = Baseline(reader, sample)
    hashes = []

    def prepared(block: Block) -> Block:
        found = baseline.prepared(block)
        hashes.append(sample_of(found, reader.n_rows))
        return found

    stored, part_sizes = _stored(map(prepared, chain(first, blocks)), reader.hold_out, spills=n_buckets > 1)
    return Training(
        stored,
        part_sizes,
        reader.hold_out,
        tuple(source.levels for source in reader.sources),
        baseline.family.name,
        baseline.n_terms,
        baseline.mean_weight,
        baseline.curvature,
        _singleton_squares(sample.cells),
        _many_singletons(reader) if n_buckets > 1 else None,
        Copies() if "counts" in reader.roles.named else Copies.among(hashes),
        _description(reader, baseline.outcome) | {"n_rows": int(part_sizes.sum())},
        first[0].first_read,
    )


def _description(reader: Reader, outcome: Response) -> dict[str, Any]:
    return {
        "y": outcome.name,
        "family": outcome.family,
        "event": outcome.event,
        "score": "R²" if outcome.family == "gaussian" else "deviance explained",
        "covariates": list(reader.roles.covariates),
        **{argument: name for argument, name in reader.roles.sources.items() if argument in ("weights", "offset")},
        **reader.hold_out.describe(),
        "n_dropped": reader.n_dropped,
    }


def _many_singletons(reader: Reader) -> Array | None:
    """A numeric feature is never one, since centring gives it an entry in every row."""
    is_singleton = np.concatenate(
        [
            (levels.count[span] == 1) & (not feature.is_numeric)
            for _, levels in reader.sources
            for feature, span in zip(levels.features, levels.spans, strict=True)
        ]
    )
    return is_singleton if np.count_nonzero(is_singleton) > _MANY_SINGLETONS else None


def _singleton_squares(cells: Cells) -> float:
    is_singleton = np.bincount(cells.codes) == 1
    squares = is_singleton if cells.values is None else np.bincount(cells.codes, cells.values**2)[is_singleton]
    return float(squares.sum() / cells.n_rows)


class Baseline:
    """The model of the covariates and the offset alone, fitted to a random sample of the training rows."""

    def __init__(self, reader: Reader, rows: Block) -> None:
        self._reader = reader
        may_train = reader.hold_out.takes_turns | (reader.hold_out.part(rows.numbers[PLACE]) == 0)
        self._sample = sample = rows.numbers[:, : min(np.count_nonzero(may_train), _SAMPLE_ROWS)].copy()
        witness = reader.outcome.witness()
        offset = pd.Series(np.zeros(len(witness))) if "offset" in reader.roles.sources else None  # Classes refuse one.
        self.outcome = read_response(witness, reader.family, reader.outcome.name, event=reader.event, offset=offset)
        self.family = glm.FAMILIES["binomial" if self.outcome.classes else self.outcome.family]
        self._classes = self._frequent_classes()
        self.mean_weight = rows.numbers[WEIGHT].mean()
        self._centres = self._numeric_means(rows)
        forms = reader.roles.covariates
        self._covariates = [Covariate.read(each.witness(), forms[each.name]) for each in reader.covariates]
        self._basis = Basis.of(self._terms(sample).dense)

        model = self._model(sample)
        self.n_terms = model.size - 1
        self._coefs, self.curvature = self._fit(model)

    def _frequent_classes(self) -> Array:
        if not self.outcome.classes:
            return np.empty(0, np.intp)
        frequency = np.bincount(self._outcomes(self._sample))
        return np.argsort(-frequency, kind="stable")[: min(MAX_TARGETS, np.count_nonzero(frequency))]

    def _numeric_means(self, rows: Block) -> Array | None:
        """For each code, its mean if it is a numeric feature. Uncentred, it would be learnt slowly."""
        codes: dict[str, list[int]] = {}
        first_code = 0
        for feature in chain.from_iterable(source.levels.features for source in self._reader.sources):
            if feature.is_numeric:
                codes.setdefault(feature.name, []).append(first_code)
            first_code += len(feature)
        if not codes:
            return None
        totals = np.bincount(rows.cells.codes, rows.cells.values, first_code + 1)
        means = np.zeros(len(totals), np.float32)
        for of_one_feature in codes.values():
            means[of_one_feature] = totals[of_one_feature].sum() / len(rows)
        return means

    def _fit(self, model: Model) -> tuple[list[Array], Array]:
        """Each target's coefficients and mean curvature."""
        weights = self._sample[WEIGHT] / self.mean_weight
        offset = self._sample[OFFSET]
        is_gaussian = self.family.name == "gaussian"
        coefs = []
        curvatures = []
        for y in self._targets(self._sample):
            # Half an event over all rows, and a slight ridge, keep the fit finite where the sample has no events.
            smoothed = y if is_gaussian else y + (0.5 - y) / (len(y) + 1)
            coef = glm.fit(
                replace(model, n_free=0),
                self.family,
                smoothed,
                penalty=1e-6 if is_gaussian else 0.05,
                tolerance=1e-6,
                strict=False,
                weights=weights,
                offset=offset,
            )
            mean = self.family.mean(model.predict(coef) + offset)
            coefs.append(coef)
            curvatures.append(np.mean(weights * self.family.variance(mean)))
        return coefs, np.array(curvatures)

    def _outcomes(self, numbers: Array) -> Array:
        recorder = self._reader.outcome
        if recorder.has_labels:
            return np.asarray(self.outcome.values[numbers[FIRST_TARGET].astype(np.intp)])
        if self.outcome.family == "binomial":
            return np.asarray(numbers[FIRST_TARGET] == recorder.witness().max(), float)
        return np.asarray(numbers[FIRST_TARGET])

    def _targets(self, numbers: Array) -> list[Array]:
        outcomes = self._outcomes(numbers)
        return [(outcomes == position).astype(float) for position in self._classes] or [outcomes]

    def _terms(self, numbers: Array) -> Terms:
        """The covariates' terms in these rows, with the knots and edges of the sample."""
        if not self._covariates:
            return Terms.of([], numbers.shape[1])
        n_sampled = self._sample.shape[1]
        both = np.concatenate([self._sample, numbers], axis=1)[FIRST_TARGET + 1 :]
        covariates = [
            replace(covariate, values=covariate.values[line.astype(np.intp)] if recorder.has_labels else line)
            for covariate, recorder, line in zip(self._covariates, self._reader.covariates, both, strict=True)
        ]
        return Terms.of(covariates, both.shape[1], slice(n_sampled)).take(slice(n_sampled, None))

    def _model(self, numbers: Array) -> Model:
        return self._basis.model(sparse.csr_array((numbers.shape[1], 0)), self._terms(numbers))

    def prepared(self, block: Block) -> Block:
        """With the covariates' terms among its entries, and two lines of numbers for each target."""
        cells = block.cells
        if self._centres is not None and cells.values is not None:
            cells = replace(cells, values=cells.values - self._centres.take(cells.codes))
        model = self._model(block.numbers) if self.n_terms else None
        lines = [block.numbers[WEIGHT] / self.mean_weight, block.numbers[OFFSET], block.numbers[PLACE]]
        for y, coef in zip(self._targets(block.numbers), self._coefs, strict=True):
            lines += [y, block.numbers[OFFSET] + (coef[0] if model is None else model.predict(coef))]
        if model is None:
            return Block(cells, np.array(lines))
        terms = sparse.csr_array(sparse.hstack([model.z, sparse.csr_array(model.x[:, 1:])], "csr"))
        first_code = self._reader.n_levels + 1
        return Block.side_by_side([cells, Cells(terms.indices + first_code, terms.indptr, terms.data)], np.array(lines))
