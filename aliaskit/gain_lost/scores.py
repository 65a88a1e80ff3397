"""Put the online model's results in the units that users know: R², log loss, AUC and RMSE.

R² and log loss follow from deviances, once that of a constant prediction is known. AUC needs each row's prediction, and
so a pass of its own.
"""

from collections.abc import Callable, Sequence

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.response import Response
from aliaskit.gain_lost.folds import Fold
from aliaskit.gain_lost.passes import Passes
from aliaskit.gain_lost.row_blocks import FIRST_TARGET, OFFSET, PLACE, WEIGHT
from aliaskit.gain_lost.training_rows import Training
from aliaskit.models import glm
from aliaskit.models.holdout import N_BATCHES
from aliaskit.models.ridge import deviance, null_mean
from aliaskit.models.scores import mean_of_known, quoted_scores

_MOST_PREDICTED_ROWS = 1_000_000


def of_a_constant(training: Training, folds: Sequence[Fold]) -> tuple[Array, Array]:
    """Each batch's deviance under an intercept that is fitted to the scored rows, and each batch's weight."""
    deviances = np.zeros(N_BATCHES)
    weights = np.zeros(N_BATCHES)
    for fold in folds:
        first_row = fold.scored.start
        for block in fold.scored_blocks(training):
            batch = training.hold_out.batch(block.numbers[PLACE], first_row)
            offset = block.numbers[OFFSET] if block.numbers[OFFSET].any() else None
            for y in block.numbers[FIRST_TARGET::2]:
                response = Response(y, training.family, block.numbers[WEIGHT], offset)
                deviances += np.bincount(batch, deviance(response, null_mean(response)), N_BATCHES)
            weights += np.bincount(batch, block.numbers[WEIGHT], N_BATCHES)
            first_row += len(block)
    return deviances, weights


def from_predictions(
    training: Training, folds: Sequence[Fold], passes: Callable[[Fold], Passes], step: float
) -> dict[str, float]:
    """AUC and log loss, or RMSE, as means over folds that do not learn from their scored rows."""
    found = []
    for fold in folds:
        numbers, predictors = passes(fold).predict(fold, step, _MOST_PREDICTED_ROWS)
        means = glm.FAMILIES[training.family].mean(predictors)
        outcomes = numbers[FIRST_TARGET::2]
        if len(outcomes) == 1:
            found.append(quoted_scores(Response(outcomes[0], training.family, numbers[WEIGHT]), means[0]))
            continue
        is_modelled = outcomes.any(axis=0)  # Only the most frequent classes are.
        classes = tuple(map(str, range(len(outcomes))))
        response = Response(outcomes.argmax(axis=0), "multinomial", numbers[WEIGHT], classes=classes)
        chances = (means / means.sum(axis=0)).T
        found.append(quoted_scores(response.take(np.flatnonzero(is_modelled)), chances[is_modelled]))
    return {name: mean_of_known([scores[name] for scores in found]) for name in found[0]}
