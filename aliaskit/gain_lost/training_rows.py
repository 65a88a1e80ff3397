"""Shuffled rows that are ready to learn from: each has its targets, and the prediction of the baseline model."""

import math
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.response import read_response
from aliaskit.data.rows import Cells
from aliaskit.gain_lost.reading import Reader
from aliaskit.gain_lost.row_blocks import Block, Shelf, shuffled
from aliaskit.io.covariates import Covariate, Terms
from aliaskit.linalg.model_matrix import Basis, Model
from aliaskit.models import glm

MAX_TARGETS = 20  # Of several classes, the most frequent are each set against the rest.
_SAMPLE_ROWS = 30_000  # The online model goes on learning the covariates, so a start from this many rows will do.


@dataclass(frozen=True, eq=False)
class Training:
    """A block's numbers are the weight, and then the outcome and the baseline's linear predictor for each target.

    Codes run over the audit's levels, then one that stands for any other level, then the covariates' terms.
    """

    shelf: Shelf
    family: str
    n_terms: int
    curvature: Array  # For each target, the mean of a row's weight times its variance under the baseline.
    unexplained: float  # The share of the deviance that the covariates leave.
    lone: float  # The mean over rows of the squared values of the levels that no other row has.
    description: dict[str, Any]

    @property
    def n_rows(self) -> int:
        return sum(self.shelf.lengths)

    def on(self, block: Block) -> "Training":
        """The same model on other rows, which are in memory."""
        shelf = Shelf(spills=False)
        shelf.append(block)
        return replace(self, shelf=shelf)


def read_training(reader: Reader, rng: np.random.Generator) -> Training:
    n_piles = math.ceil(reader.levels.n_rows / reader.rows_a_block)
    blocks = shuffled(reader.blocks(), n_piles, rng)
    first: list[Block] = []
    while sum(map(len, first)) < _SAMPLE_ROWS and (block := next(blocks, None)) is not None:
        first.append(block)
    if not first:
        raise InputError(
            f"Every row lacks the outcome {quoted(reader.outcome.name)}, a covariate or a weight, so no rows are left."
        )
    sample = Block.stacked(first)
    baseline = Baseline(reader, sample)
    shelf = Shelf(spills=n_piles > 1)
    for block in chain(first, blocks):
        shelf.append(baseline.prepared(block))

    outcome = baseline.outcome
    description = {
        "y": outcome.name,
        "family": outcome.family,
        "event": outcome.event,
        "score": "R²" if outcome.family == "gaussian" else "deviance explained",
        "covariates": list(reader.forms),
        **{argument: name for argument, name in reader.sources.items() if argument in ("weights", "offset")},
        "n_rows": sum(shelf.lengths),
        "n_dropped": reader.n_dropped,
    }
    return Training(
        shelf,
        baseline.family.name,
        baseline.n_terms,
        baseline.curvature,
        baseline.unexplained,
        _lone_squares(sample.cells),
        description,
    )


def _lone_squares(cells: Cells) -> float:
    is_lone = np.bincount(cells.codes) == 1
    squares = is_lone if cells.values is None else np.bincount(cells.codes, cells.values**2)[is_lone]
    return float(squares.sum() / cells.n_rows)


class Baseline:
    """The model of the covariates and the offset alone, fitted to a random sample of the rows."""

    def __init__(self, reader: Reader, rows: Block) -> None:
        self._reader = reader
        self._sample = sample = rows.numbers[:, :_SAMPLE_ROWS].copy()
        witness = reader.outcome.witness()
        offset = pd.Series(np.zeros(len(witness))) if "offset" in reader.sources else None  # Classes refuse one.
        self.outcome = read_response(witness, reader.family, reader.outcome.name, event=reader.event, offset=offset)
        self.family = glm.FAMILIES["binomial" if self.outcome.classes else self.outcome.family]
        self._classes = self._frequent_classes()
        self._mean_weight = rows.numbers[1].mean()
        self._centres = self._quantity_means(rows)
        self._covariates = [Covariate.read(each.witness(), reader.forms[each.name]) for each in reader.covariates]
        self._basis = Basis.of(self._terms(sample).dense)

        model = self._model(sample)
        self.n_terms = model.size - 1
        self._coefs, self.curvature, deviance = self._fit(model)
        self.unexplained = 1.0
        if self.n_terms:
            null_deviance = self._fit(Model(model.z[:, :0], model.x[:, :1]))[2]
            self.unexplained = deviance / null_deviance if null_deviance > 0 else 1.0

    def _frequent_classes(self) -> Array:
        if not self.outcome.classes:
            return np.empty(0, np.intp)
        frequency = np.bincount(self._outcomes(self._sample))
        return np.argsort(-frequency, kind="stable")[: min(MAX_TARGETS, np.count_nonzero(frequency))]

    def _quantity_means(self, rows: Block) -> Array | None:
        """The intercept absorbs a quantity's mean. Left in, it would tie the two and slow the learning of both."""
        levels = self._reader.levels
        quantities = levels.starts[:-1][[feature.is_quantity for feature in levels.features]]
        if not len(quantities):
            return None
        means = np.zeros(len(levels) + 1, np.float32)
        means[quantities] = np.bincount(rows.cells.codes, rows.cells.values)[quantities] / len(rows)
        return means

    def _fit(self, model: Model) -> tuple[list[Array], Array, float]:
        """Each target's coefficients and mean curvature, and the deviance of all."""
        weights = self._sample[1] / self._mean_weight
        offset = self._sample[2]
        is_gaussian = self.family.name == "gaussian"
        coefs = []
        curvatures = []
        deviance = 0.0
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
            deviance += float(np.sum(weights * self.family.deviance(y, mean)))
        return coefs, np.array(curvatures), deviance

    def _outcomes(self, numbers: Array) -> Array:
        recorder = self._reader.outcome
        if recorder.has_labels:
            return np.asarray(self.outcome.values[numbers[0].astype(np.intp)])
        if self.outcome.family == "binomial":
            return np.asarray(numbers[0] == recorder.witness().max(), float)
        return np.asarray(numbers[0])

    def _targets(self, numbers: Array) -> list[Array]:
        outcomes = self._outcomes(numbers)
        return [(outcomes == position).astype(float) for position in self._classes] or [outcomes]

    def _terms(self, numbers: Array) -> Terms:
        """The covariates' terms in these rows, with the knots and edges of the sample."""
        if not self._covariates:
            return Terms.of([], numbers.shape[1])
        n_sampled = self._sample.shape[1]
        both = np.concatenate([self._sample[3:], numbers[3:]], axis=1)
        covariates = [
            replace(covariate, values=covariate.values[line.astype(np.intp)] if recorder.has_labels else line)
            for covariate, recorder, line in zip(self._covariates, self._reader.covariates, both, strict=True)
        ]
        return Terms.of(covariates, both.shape[1], slice(n_sampled)).take(slice(n_sampled, None))

    def _model(self, numbers: Array) -> Model:
        return self._basis.model(sparse.csr_array((numbers.shape[1], 0)), self._terms(numbers))

    def prepared(self, block: Block) -> Block:
        """With the covariates' terms among its entries, and the numbers that `Training` describes."""
        cells = block.cells
        if self._centres is not None and cells.values is not None:
            cells = replace(cells, values=cells.values - self._centres.take(cells.codes))
        model = self._model(block.numbers) if self.n_terms else None
        lines = [block.numbers[1] / self._mean_weight]
        for y, coef in zip(self._targets(block.numbers), self._coefs, strict=True):
            lines += [y, block.numbers[2] + (coef[0] if model is None else model.predict(coef))]
        if model is None:
            return Block(cells, np.array(lines))
        terms = sparse.csr_array(sparse.hstack([model.z, sparse.csr_array(model.x[:, 1:])], "csr"))
        first_code = len(self._reader.levels) + 1
        return Block.side_by_side([cells, Cells(terms.indices + first_code, terms.indptr, terms.data)], np.array(lines))
