"""How much each feature's effects vary beside the noise, when features overlap.

Each feature in turn gets the one-way estimate from what the others leave. Those have also fitted part of its signal
and its noise, which would make it look weak. So pure noise, the probe, goes through the same fit, and shows what
share of the noise is left in each feature's totals. At the fixed point this solves the equations of restricted maximum
likelihood, with their traces estimated from the probe.
"""

from dataclasses import replace

import numpy as np

from aliaskit.base.types import Array
from aliaskit.models.backfitting import Backfit, Predictors, Totals
from aliaskit.models.shrinkage import Sizes
from aliaskit.models.working_response import Working

_PROBED_SWEEPS = 3
_LEAST_SHARE_LEFT = 0.02


def estimate_variances(predictors: Predictors, outcome: Working) -> tuple[Array, float]:
    """Each feature's variance ratio, and what one more parameter should add to the weighted squared error."""
    ratios = np.zeros(len(predictors.rows.cells))
    fit = Backfit(predictors, outcome, np.ones(len(outcome.values), bool), ratios)
    n_rows = len(outcome.values) if outcome.weights is None else int(np.count_nonzero(outcome.weights))
    if len(ratios) == 1 and predictors.terms is None and outcome.weights is None and not predictors.lists:
        totals = fit.plain_totals(0)
        ratios[0], noise = Sizes.of(totals.weight, totals.total).ratio_and_noise(totals.squares, n_rows)
        return ratios, noise
    _first_sweep(fit, n_rows)
    if len(fit.active) == 1 and not predictors.lists:
        _first_sweep(fit, n_rows)  # A strong feature may have hidden those before it.
    if len(fit.active) > 1 or (fit.active and predictors.lists):
        probe = _Probe(predictors, outcome, ratios)
        for _ in range(_PROBED_SWEEPS):
            _probed_sweep(fit, probe, n_rows)
    return ratios, _noise(fit, n_rows)


def _first_sweep(fit: Backfit, n_rows: int) -> None:
    """Estimate each feature as if the others' effects were known."""
    fit.fit_covariates()
    design_effect = _design_effect(fit, n_rows)
    for at in fit.predictors.order:
        totals = fit.totals(at)
        sizes = Sizes.of(totals.weight, totals.total)
        is_list = at in fit.predictors.lists
        if is_list:
            noise = totals.squares / n_rows
        else:
            fit.ratios[at], noise = sizes.ratio_and_noise(totals.squares, n_rows)
        if is_list or design_effect != 1:
            fit.ratios[at] = sizes.ratio_given(design_effect * noise)
        fit.fit_feature(at, totals)


def _probed_sweep(fit: Backfit, probe: "_Probe", n_rows: int) -> None:
    fit.fit_covariates()
    probe.fit.fit_covariates()
    noise = _noise(fit, n_rows)
    for at in fit.predictors.order:
        totals = fit.totals(at)
        probe_totals = probe.fit.totals(at)
        noise_left = probe.share_left(at, probe_totals) * noise
        fit.ratios[at] = Sizes.of(totals.weight, totals.total).ratio_given(noise_left)
        fit.fit_feature(at, totals)
        probe.fit.fit_feature(at, probe_totals)


def _noise(fit: Backfit, n_rows: int) -> float:
    return _design_effect(fit, n_rows) * fit.loss() / n_rows


def _design_effect(fit: Backfit, n_rows: int) -> float:
    """How much noisier a weighted total is than if the weights were precisions."""
    if fit.weight.dtype == bool:
        return 1.0
    weighted = fit.weight * fit.residual
    squares = weighted @ fit.residual
    return float(weighted @ weighted / squares * n_rows / fit.weight.sum()) if squares > 0 else 1.0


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
