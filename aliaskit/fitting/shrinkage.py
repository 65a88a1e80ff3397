"""Level effects of several features, fitted jointly and shrunk by empirical Bayes."""

from dataclasses import dataclass

import numpy as np

from aliaskit.base.compiling import kernel
from aliaskit.base.types import Array
from aliaskit.data.rows import Rows

# Twice the gain in log-likelihood that a feature needs to count as signal. Noise passes about once in 80.
_EVIDENCE = 5.0
_MOST_SWEEPS = 30


@dataclass(frozen=True)
class Shrunk:
    """Effects with a row-weighted mean of zero in each feature; zero for levels that have no rows."""

    effect: Array
    count: Array
    ratio: Array  # For each feature, the variance of its effects over that of the noise.
    noise: float


@kernel
def _add_by_level(code: Array, values: Array, rows: Array, count: Array, total: Array) -> float:
    squares = 0.0
    for row in rows:
        level, value = np.uint32(code[row]), values[row]
        count[level] += 1
        total[level] += value
        squares += value * value
    return squares


@kernel
def _subtract(code: Array, change: Array, rows: Array, values: Array) -> None:
    for row in rows:
        values[row] -= change[np.uint32(code[row])]


def shrink_effects(rows: Rows, y: Array, train: Array, ratio: Array | None = None) -> Shrunk:
    """Backfit on the rows `train` of a standardised `y`. The variance ratios are estimated unless given."""
    levels, is_joint = rows.levels, len(rows.codes) > 1
    residual = y.copy() if is_joint else y
    effect, count = np.zeros(len(levels)), np.zeros(len(levels))
    ratios, noise = np.zeros(len(rows.codes)) if ratio is None else ratio, 1.0
    for _ in range(_MOST_SWEEPS if is_joint else 1):
        moved = 0.0
        for at, (code, span) in enumerate(zip(rows.codes, levels.spans, strict=True)):
            if ratio is not None and ratio[at] == 0:
                continue
            n, total, old = np.zeros(span.stop - span.start), np.zeros(span.stop - span.start), effect[span]
            squares = _add_by_level(code, residual, train, n, total)
            if is_joint:
                squares += float((old * (2 * total + n * old)).sum())
                total += n * old
            if ratio is None:
                ratios[at], noise = _variance_ratio(n, total, squares)
            new = _shrunk_means(n, total, ratios[at])
            if is_joint:
                _subtract(code, new - old, train, residual)
                moved += float((n * (new - old) ** 2).sum())
            effect[span], count[span] = new, n
        if moved <= 1e-4 * float((count * effect**2).sum()):
            break
    return Shrunk(effect, count, ratios, noise)


def _shrunk_means(n: Array, total: Array, ratio: float) -> Array:
    damping = 1 / (1 + n * ratio)
    centre = (total * damping).sum() / (n * damping).sum()
    effect = (total - n * centre) * damping * ratio
    return np.asarray((effect - (n * effect).sum() / n.sum()) * (n > 0))


def _variance_ratio(n: Array, total: Array, squares: float) -> tuple[float, float]:
    """The variance ratio and the noise variance of a one-way random-effects model, by restricted likelihood."""
    n_rows, size = n.sum(), n.astype(np.intp)
    n_levels = np.bincount(size)
    sizes = np.flatnonzero(n_levels[1:]) + 1
    n_levels = n_levels[sizes]
    sums, between = np.bincount(size, total)[sizes], np.bincount(size, total**2)[sizes] / sizes
    if n_levels.sum() in (1, n_rows):  # One level, or one row a level: effects and noise look the same.
        return 0.0, squares / n_rows
    within = max(squares - between.sum(), 1e-12 * n_rows)

    def profile(ratios: Array) -> tuple[Array, Array]:
        damping = 1 / (1 + ratios[:, None] * sizes)
        precision = (damping * sizes * n_levels).sum(axis=1)
        spread = (damping * between).sum(axis=1) - (damping * sums).sum(axis=1) ** 2 / precision
        noise = (within + np.maximum(spread, 0)) / (n_rows - 1)
        return (n_rows - 1) * np.log(noise) - (np.log(damping) * n_levels).sum(axis=1) + np.log(precision), noise

    coarse = np.concatenate([[0], np.logspace(-7, 6, 40)])
    deviance, noise = profile(coarse)
    fine = coarse[deviance.argmin()] * np.logspace(-1 / 3, 1 / 3, 21)
    fine_deviance, fine_noise = profile(fine)
    if deviance[0] - fine_deviance.min() < _EVIDENCE:
        return 0.0, float(noise[0])
    return float(fine[fine_deviance.argmin()]), float(fine_noise[fine_deviance.argmin()])
