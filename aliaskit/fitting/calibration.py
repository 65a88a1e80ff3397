"""What two penalised fits differ by when aliasing does no harm, found by simulating from the encoded one."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from aliaskit.base.progress import tracked
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array
from aliaskit.fitting import glm
from aliaskit.fitting.contrasts import Contrasts
from aliaskit.fitting.nested import Fit, Side


@dataclass(frozen=True)
class Calibration:
    n_draws: int
    shift: Array  # Between the unshrunk fits, less its mean in the simulation.
    shift_se: Array
    bias_mean_square: Array
    statistic: float
    p_value: float


def calibrate(
    encoded: Fit,
    reference: Fit,
    family: glm.Family,
    y: Array,
    sigma: float,
    terms: tuple[Array, Array],
    effects: tuple[Contrasts, Contrasts],
    seed: np.random.SeedSequence,
) -> Calibration:
    """Draw coefficients from the encoded fit's posterior, then outcomes from those, and refit both models.

    Drawing the coefficients restores the spread that shrinkage took from them. `terms` and `effects` are
    the covariates' and the levels' contrasts, for the encoded model and then for the reference.
    """
    side, model, weights, penalty = (
        encoded.side,
        encoded.side.model,
        encoded.solver.weights,
        encoded.solver.penalty,
    )
    n_draws = int(np.clip(3_000_000 // len(y), 24, 100))

    def shift(outcome: Array, first: Array, second: Array, tolerance: float) -> Array:
        if not terms[0].size:
            return np.empty(0)
        first = glm.unshrunk(model, family, outcome, first, tolerance)
        return np.asarray(
            first @ terms[0] - glm.unshrunk(reference.side.model, family, outcome, second, tolerance) @ terms[1]
        )

    def draw(child: np.random.SeedSequence) -> tuple[Array, Array, float]:
        rng = np.random.default_rng(child)
        noise = model.project(np.sqrt(weights) * rng.standard_normal(len(y)))
        noise += np.sqrt(model.ridge(penalty)) * rng.standard_normal(model.size)
        truth = encoded.coef + sigma * model.solve(weights, penalty, noise, 1e-3)
        outcome = family.draw(rng, family.mean(model.predict(truth)), sigma)
        first = glm.fit(model, family, outcome, penalty, encoded.coef, 1e-4, strict=False)
        start = np.append(side.sign * first[side.slot], first[model.n_sparse :])
        second = glm.fit(reference.side.model, family, outcome, penalty, start, 1e-4, strict=False)
        observed, expected = _spread_within_columns(side, family, outcome, model.predict(first))
        bias = effects[0].values(first) - effects[1].values(second)
        return shift(outcome, first, second, 1e-3), bias, observed / expected

    children, shifts, ratios, squares = seed.spawn(n_draws), [], [], np.zeros(len(side.slot))
    batches = blocks(n_draws, 12)
    for batch in tracked(batches, len(batches), "Calibrating"):
        for moved, bias, ratio in in_threads(draw, children[batch]):
            shifts.append(moved)
            ratios.append(ratio)
            squares += bias**2
    statistic, expected = _spread_within_columns(side, family, y, encoded.eta)
    # The cube root of a sum of squares is close to normal (Wilson and Hilferty).
    roots = np.cbrt(ratios)
    z = (np.cbrt(statistic / expected) - roots.mean()) / max(roots.std(ddof=1) * np.sqrt(1 + 1 / n_draws), 1e-9)
    p_value = float(stdtr(n_draws - 1, -z))
    mean, variance = np.mean(shifts, axis=0), np.var(shifts, axis=0, ddof=1) * (1 + 1 / n_draws)
    # The simulation only approximates the truth, so half of its correction counts as error.
    error, corrected = np.sqrt(variance + (mean / 2) ** 2), shift(y, encoded.coef, reference.coef, 1e-8) - mean
    return Calibration(n_draws, corrected, error, squares / n_draws, statistic, p_value)


def level_sums(side: Side, values: Array) -> Array:
    rows = side.rows
    pairs = zip(rows.codes, rows.levels.features, strict=True)
    return np.concatenate([np.bincount(code, values, len(feature)) for code, feature in pairs])


def _spread_within_columns(side: Side, family: glm.Family, y: Array, eta: Array) -> tuple[float, float]:
    """A score statistic for levels that differ from their column, and roughly its mean when none do.

    Adding 1 to each level's information keeps a rare event in a rare level from ruling the sum.
    """
    mean = family.mean(eta)
    score, information = level_sums(side, y - mean), level_sums(side, family.variance(mean))
    in_column = np.abs(side.sign) * information
    share = in_column / np.maximum(np.bincount(side.slot, in_column), 1e-300)[side.slot]
    score -= side.sign * share * np.bincount(side.slot, side.sign * score)[side.slot]
    expected = (information * (1 - share) / (information + 1)).sum()
    return float((score**2 / (information + 1)).sum()), max(float(expected), 1e-12)
