"""How much each feature's effects vary beside the noise, when features overlap.

Each feature in turn gets the one-way estimate from what the others leave. Those have also fitted part of its signal
and its noise, which would make it look weak. So pure noise, the probe, goes through the same fit, and shows what
share of the noise is left in each feature's totals. At the fixed point this solves the equations of restricted maximum
likelihood, with their traces estimated from the probe.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aliaskit.base.types import Array
from aliaskit.models.backfitting import Backfit, Predictors, Totals
from aliaskit.models.shrinkage import Sizes
from aliaskit.models.working_response import Working

_PROBED_SWEEPS = 3
_LEAST_SHARE_LEFT = 0.02
_NEGLIGIBLE = 0.01  # A share of a feature's signal.
_PRIOR_STAKE = 1.0  # The pooled noise counts as much as four levels that are shrunk by half.
_RELATIVE_NOISES = (0.1, 4.0)
_UNEVEN = 4 / 3  # Noises within this factor of each other count as the same.


class _Evidence(NamedTuple):
    """What a feature's ratio was estimated from: its levels' totals, and the noise in them."""

    sizes: Sizes
    noise: float


def estimate_variances(predictors: Predictors, outcome: Working) -> tuple[Array, float]:
    """Each feature's variance ratio, and what one more parameter should add to the weighted squared error."""
    ratios = np.zeros(len(predictors.rows.cells))
    fit = Backfit(predictors, outcome, np.ones(len(outcome.values), bool), ratios)
    n_rows = len(outcome.values) if outcome.weights is None else int(np.count_nonzero(outcome.weights))
    if len(ratios) == 1 and predictors.terms is None and outcome.weights is None and not predictors.lists:
        totals = fit.plain_totals(0)
        sizes = Sizes.of(totals.weight, totals.total)
        ratios[0], noise = sizes.ratio_and_noise(totals.squares, n_rows)
        evidence = {0: _Evidence(sizes, noise)}
        residual = outcome.values
    else:
        evidence = _sweep_until_settled(fit, outcome, n_rows)
        noise = _inflation(fit, n_rows) * fit.loss() / n_rows
        residual = fit.residual
    for at in fit.active:
        relative = _relative_noise(fit, at, residual)
        if max(relative, 1 / relative) > _UNEVEN:
            ratios[at] = evidence[at].sizes.ratio_given(relative * evidence[at].noise, n_rows)
    return ratios, noise


def _sweep_until_settled(fit: Backfit, outcome: Working, n_rows: int) -> dict[int, _Evidence]:
    has_lists = bool(fit.predictors.lists)
    evidence = _first_sweep(fit, n_rows)
    if len(fit.active) == 1 and not has_lists:
        evidence = _first_sweep(fit, n_rows)  # A strong feature may have hidden those before it.
    if len(fit.active) > 1 or (fit.active and has_lists):
        probe = _Probe(fit.predictors, outcome, fit.ratios)
        for _ in range(_PROBED_SWEEPS):
            evidence = _probed_sweep(fit, probe, n_rows)
    return evidence


def _first_sweep(fit: Backfit, n_rows: int) -> dict[int, _Evidence]:
    """Estimate each feature as if the others' effects were known."""
    fit.fit_covariates()
    inflation = _inflation(fit, n_rows)
    evidence = {}
    for at in fit.predictors.order:
        totals = fit.totals(at)
        sizes = Sizes.of(totals.weight, totals.total)
        is_list = at in fit.predictors.lists
        if is_list:
            noise = totals.squares / n_rows
        else:
            fit.ratios[at], noise = sizes.ratio_and_noise(totals.squares, n_rows)
        if is_list or inflation != 1:
            fit.ratios[at] = sizes.ratio_given(inflation * noise, n_rows)
        evidence[at] = _Evidence(sizes, inflation * noise)
        fit.fit_feature(at, totals)
    return evidence


def _probed_sweep(fit: Backfit, probe: "_Probe", n_rows: int) -> dict[int, _Evidence]:
    fit.fit_covariates()
    probe.fit.fit_covariates()
    noise = _inflation(fit, n_rows) * fit.loss() / n_rows
    evidence = {}
    for at in fit.predictors.order:
        totals = fit.totals(at)
        probe_totals = probe.fit.totals(at)
        sizes = Sizes.of(totals.weight, totals.total)
        noise_left = probe.share_left(at, probe_totals) * noise
        fit.ratios[at] = sizes.ratio_given(noise_left, n_rows)
        evidence[at] = _Evidence(sizes, noise_left)
        fit.fit_feature(at, totals)
        probe.fit.fit_feature(at, probe_totals)
    return evidence


def _inflation(fit: Backfit, n_rows: int) -> float:
    """How much noisier a weighted total is than if the weights were precisions: a design effect."""
    if fit.weight.dtype == bool:
        return 1.0
    pull = fit.weight * fit.residual
    squares = pull @ fit.residual
    return float(pull @ pull / squares * n_rows / fit.weight.sum()) if squares > 0 else 1.0


def _relative_noise(fit: Backfit, at: int, residual: Array) -> float:
    """The noise within the levels that shrinkage affects, over that within all levels.

    The pooled noise is mostly that of the commonest levels, which are hardly shrunk, and rare ones often differ.
    """
    rows = fit.predictors.rows
    count = rows.levels.count[rows.levels.spans[at]]
    ratio = fit.ratios[at]
    # Each level's error is under one unit of noise, and the signal is about `ratio` units a row.
    if at in fit.predictors.lists or len(count) < _NEGLIGIBLE * ratio * len(residual):
        return 1.0
    codes = rows.cells[at].codes.astype(np.intp)
    pull = fit.weight * residual
    weight = np.bincount(codes, fit.weight, len(count))
    total = np.bincount(codes, pull, len(count))
    squares = np.bincount(codes, pull * residual, len(count))
    df = np.bincount(codes, fit.weight > 0, len(count)) - 1
    has_spread = df > 0
    weight, total, squares, df = (values[has_spread] for values in (weight, total, squares, df))
    within = np.maximum(squares - total**2 / weight, 0)
    if not within.any():
        return 1.0
    shrinkage = 1 / (1 + weight * ratio)
    stake = shrinkage * (1 - shrinkage)
    relative = within / df / (within.sum() / df.sum())
    return float(np.clip((stake @ relative + _PRIOR_STAKE) / (stake.sum() + _PRIOR_STAKE), *_RELATIVE_NOISES))


class _Probe:
    """Random signs, fitted alongside the outcome under the same `ratios`."""

    def __init__(self, predictors: Predictors, outcome: Working, ratios: Array) -> None:
        signs = 2.0 * np.random.default_rng(0).integers(2, size=len(outcome.values), dtype=np.int8) - 1
        if outcome.weights is not None:
            signs /= np.sqrt(np.maximum(outcome.weights, 1e-12))
        self.fit = Backfit(predictors, replace(outcome, values=signs), np.ones(len(signs), bool), ratios)
        self.raw = [self.fit.totals(at).total for at in range(len(ratios))]

    def share_left(self, at: int, totals: Totals) -> float:
        """The slope of the feature's present totals on its raw ones, with levels weighed as in the likelihood."""
        damping = 1 / (1 + totals.weight * self.fit.ratios[at])
        raw = self.raw[at]
        if at not in self.fit.predictors.lists:
            raw = raw - totals.weight * (raw @ damping) / (totals.weight @ damping)
        damped = raw * damping
        if not damped @ raw > 0:
            return 1.0
        return float(np.clip(damped @ totals.total / (damped @ raw), _LEAST_SHARE_LEFT, 1))
