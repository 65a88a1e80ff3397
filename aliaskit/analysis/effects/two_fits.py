"""Fit the same rows twice: on the encoded columns, and on a column for each level (one-hot, the reference).

With Z the rows by levels and A the levels by columns, the reference model has the columns Z and the encoded model ZA.
Both also have an intercept and the covariates. The encoded model is therefore nested in the reference, and everything
that `effects` reports is a comparison of the two.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from aliaskit.analysis.design import Design
from aliaskit.base.blas import serial_blas
from aliaskit.base.threads import in_threads, in_turn
from aliaskit.base.types import Array, Sparse
from aliaskit.data.levels import Feature, Levels
from aliaskit.data.response import Response
from aliaskit.data.rows import Cells, Rows
from aliaskit.io.covariates import Terms
from aliaskit.linalg.model_matrix import Basis, Model, reciprocal
from aliaskit.linalg.solver import SMALL
from aliaskit.models.contrasts import (
    Contrasts,
    centred_effects,
    column_centring,
    feature_offsets,
    main_connected_set,
)
from aliaskit.models.glm import weighted
from aliaskit.models.nested import Fit, Linear
from aliaskit.models.penalty import Shrinkage, estimate_shrinkage


@dataclass(frozen=True, eq=False)
class Layout:
    """A design as matrices. Only the occupied columns are kept, so nothing grows with the width."""

    design: Design
    rows: Rows
    z: Sparse  # Rows by levels.
    columns: Array  # The numbers of the occupied columns.
    assignment: Sparse  # Levels by occupied columns.
    mass: Array  # Each level's rows, weighted.

    @classmethod
    def of(cls, design: Design, rows: Rows, response: Response) -> "Layout":
        z = Rows(rows.levels, tuple(map(_centred_if_far_from_zero, rows.levels.features, rows.cells))).matrix()
        wide = design.assignment.matrix()
        columns, position = np.unique(wide.indices, return_inverse=True)
        parts = wide.data, position.astype(np.int32), wide.indptr.astype(np.int32)
        assignment = sparse.csr_array(parts, (wide.shape[0], len(columns)))
        mass = design.levels.weight if response.weights is None else z.power(2).T @ response.weights
        return cls(design, rows, z, columns.astype(np.int64), assignment, mass)

    @property
    def levels(self) -> Levels:
        return self.design.levels

    @cached_property
    def centred_features(self) -> list[int]:
        """Those with one level a row. Only their effects add up to the intercept, and so need a centre."""
        return [at for at, cells in enumerate(self.rows.cells) if cells.is_single]

    @property
    def has_small_core(self) -> bool:
        """Whether few levels are left once the largest feature is eliminated, so that factorising is quick."""
        largest = max((len(self.levels.features[at]) for at in self.centred_features), default=0)
        return len(self.levels) - largest <= SMALL

    @cached_property
    def membership(self) -> Sparse:
        """Levels by the centred features."""
        n_levels = len(self.levels)
        parts = np.ones(n_levels), self.levels.feature_index, np.arange(n_levels + 1)
        return sparse.csr_array(parts, (n_levels, len(self.levels.features)))[:, self.centred_features]

    @cached_property
    def share_of_centre(self) -> Array:
        """Each level's weight in its feature's mean effect; 0 where effects are not centred."""
        return np.asarray(self.mass * (self.membership @ reciprocal(self.membership.T @ self.mass)))

    @cached_property
    def is_shared(self) -> Array:
        """Whether a level has no column to itself."""
        n_levels = np.bincount(self.assignment.indices, minlength=len(self.columns))
        return np.asarray(abs(self.assignment) @ (n_levels == 1) == 0)

    def offset_columns(self) -> Sparse:
        """For each feature with a level encoded as all zeros, the coefficients that best move all its other levels.

        Each gets a coefficient of its own. That adds nothing to what the model can fit, but without it a ridge
        would shrink the feature's levels toward that one, where one-hot's shrinks them toward their mean.
        """
        is_all_zeros = np.diff(self.assignment.indptr) == 0
        has_zeros = self.membership.T @ is_all_zeros > 0
        return sparse.csr_array(feature_offsets(self.assignment, self.membership[:, has_zeros], self.mass))


@dataclass(frozen=True, eq=False)
class Side:
    """One of the two fits, with the contrasts of its coefficients that are reported."""

    fit: Fit
    terms: Sparse  # The covariates' terms by coefficients.
    effects: Contrasts  # Each level's centred effect.

    @cached_property
    def has_effect(self) -> Array:
        """For each level, whether the data can tell its effect. A penalty would pick one regardless."""
        return self.effects.is_estimable(self.fit.unshrunk.solver)

    @property
    def unshrunk_effects(self) -> Array:
        return self.effects.values(self.fit.unshrunk.coef)

    @property
    def known_effects(self) -> Array:
        return np.where(self.has_effect, self.effects.values(self.fit.coef), np.nan)


@dataclass(frozen=True, eq=False)
class TwoFits:
    """The encoded fit and the reference fit.

    Attributes
    ----------
    is_penalty_given : bool
        If not, the ridge is only there to steady sparse levels, and covariates are read from the unshrunk fits.
    to_columns : sparse matrix
        Occupied columns by the encoded model's coefficients.
    is_in_centre : array
        For each level, whether it counts toward its feature's mean.
    """

    layout: Layout
    response: Response
    basis: Basis
    shrinkage: Shrinkage
    is_penalty_given: bool
    is_classical: bool
    encoded: Side
    reference: Side
    to_columns: Sparse
    is_in_centre: Array

    @classmethod
    def fitted(
        cls, layout: Layout, response: Response, terms: Terms, penalty: float | None, is_classical: bool
    ) -> "TwoFits":
        basis = Basis.of(terms.dense)
        one_hot = basis.model(layout.z, terms)
        shrinkage = _choose_shrinkage(one_hot, response, penalty)
        to_columns = _columns_of_coefficients(layout, shrinkage)
        to_levels = sparse.csr_array(layout.assignment @ to_columns)
        encoded = basis.model(layout.z @ to_levels, terms)

        is_direct = is_classical or layout.has_small_core  # The textbook's tests need exact ranks.
        is_encoded_direct = is_classical or (is_direct and layout.design.assignment.is_single)
        jobs = [(encoded, None, is_encoded_direct), (one_hot, shrinkage.coef, is_direct)]
        run = in_threads if len(response) > 20_000 else in_turn
        with serial_blas():
            encoded_fit, reference_fit = run(
                lambda job: Fit.of(job[0], response, shrinkage.penalty, *job[1:]), jobs, "Fitting"
            )
        is_in_centre = _levels_to_centre_on(layout, reference_fit)

        def side(fit: Fit, effects: Sparse) -> Side:
            centred = centred_effects(_widened(effects, fit.model), layout.membership, layout.mass * is_in_centre)
            return Side(fit, basis.contrasts(fit.model, terms), centred)

        return cls(
            layout,
            response,
            basis,
            shrinkage,
            penalty is not None,
            is_classical,
            side(encoded_fit, to_levels),
            side(reference_fit, sparse.csr_array(sparse.eye_array(len(layout.levels)))),
            _widened(to_columns, encoded),
            is_in_centre,
        )

    @property
    def is_gaussian(self) -> bool:
        return self.response.family == "gaussian"

    @property
    def penalty(self) -> float:
        return self.shrinkage.penalty

    @property
    def ranks_are_exact(self) -> bool:
        return all(side.fit.unshrunk.solver.rank_is_exact for side in (self.encoded, self.reference))

    @property
    def rank_lost(self) -> int:
        if not self.layout.is_shared.any():
            return 0
        lost = self.reference.fit.unshrunk.solver.rank - self.encoded.fit.unshrunk.solver.rank
        return max(lost, 0 if self.ranks_are_exact else 1)

    @cached_property
    def removes_nothing(self) -> bool:
        """Whether the two models are the same. Fits that differ show that they are not, and spare the ranks' cost."""
        return self.misfit_sum <= self.rounding**2 * float(self.encoded.fit.weights.sum()) and not self.rank_lost

    @property
    def residual_df(self) -> int:
        return self.reference.fit.unshrunk.residual_df

    @cached_property
    def misfit(self) -> Linear:
        """One-hot without any shrinkage, on which tests rest. For a gaussian outcome it is the reference fit.

        For the others it is fitted to the encoded residuals with the encoded weights, which gives score tests. That
        step overshoots wildly where a rate is hundreds of times what the encoded model says, and tests would then go
        blind. So a row's weight is raised to the slope of the mean between the two fits, which makes the step exact.
        """
        encoded = self.encoded.fit
        reference = self.reference.fit
        if self.is_gaussian:
            return reference.unshrunk
        weights = encoded.weights
        if not self.is_classical:
            change = reference.model.predict(reference.coef) - encoded.model.predict(encoded.coef)
            slope = np.abs(reference.mean - encoded.mean) / np.maximum(np.abs(change), 1e-3)
            weights = np.maximum(weights, self.weighted(slope))
        solver = reference.unshrunk.solver.like(weights)
        return Linear.stepped(solver, np.zeros(solver.model.size), self.encoded.fit.unshrunk.residuals)

    @cached_property
    def pure_error(self) -> Linear:
        """One-hot's own residuals, which hold no effects, at the weights of `misfit`. The noise is measured on them."""
        return (
            self.misfit if self.is_gaussian else replace(self.misfit, residuals=self.reference.fit.unshrunk.residuals)
        )

    @cached_property
    def level_misfits(self) -> Array:
        """Each level's effect in `misfit`, less its encoded one."""
        found = self.reference.effects.values(self.misfit.coef)
        return found - self.encoded.unshrunk_effects if self.is_gaussian else found

    @cached_property
    def misfit_sum(self) -> float:
        """The weighted sum of squares that one-hot fits and the encoded model does not."""
        fitted = self.encoded.fit.unshrunk.residuals - self.misfit.residuals
        return float((fitted**2 / self.misfit.solver.weights).sum())

    @cached_property
    def rounding(self) -> float:
        """An effect smaller than this is not told from zero, so a noiseless outcome shows no bias."""
        return 1e-7 * float(self.response.values.std()) if self.is_gaussian else 1e-7

    @cached_property
    def column_centring(self) -> tuple[Array, Array]:
        return column_centring(self.layout.assignment, self.layout.membership, self.layout.mass)

    def column_effects(self) -> Contrasts:
        loading, means = self.column_centring
        return Contrasts(self.to_columns, sparse.csr_array(loading), self.to_columns.T @ means)

    def weighted(self, values: Array) -> Array:
        return weighted(self.response, values)


def _centred_if_far_from_zero(feature: Feature, cells: Cells) -> Cells:
    """A numeric feature such as epoch seconds would pass for the intercept. Its mean changes no other coefficient."""
    values = cells.values
    if not feature.is_numeric or values is None or len(values) < cells.n_rows:
        return cells
    return replace(cells, values=values - values.mean()) if 0 < np.ptp(values) < 0.1 * abs(values.mean()) else cells


def _choose_shrinkage(one_hot: Model, response: Response, penalty: float | None) -> Shrinkage:
    if penalty is None and response.family != "gaussian":
        return estimate_shrinkage(one_hot, response)
    return Shrinkage(penalty or 0.0)


def _columns_of_coefficients(layout: Layout, shrinkage: Shrinkage) -> Sparse:
    own = sparse.csr_array(sparse.eye_array(len(layout.columns)))
    return sparse.csr_array(sparse.hstack([own, layout.offset_columns()], "csr")) if shrinkage.penalty else own


def _levels_to_centre_on(layout: Layout, reference: Fit) -> Array:
    found = np.ones(len(layout.levels), bool)
    probes = reference.unshrunk.solver.probes
    for at in layout.centred_features:
        span = layout.levels.spans[at]
        found[span] = main_connected_set(layout.levels.count[span], probes[span])
    return found


def _widened(matrix: Sparse, model: Model) -> Sparse:
    """With a column for each of the model's coefficients."""
    return sparse.csr_array((matrix.data, matrix.indices, matrix.indptr), (matrix.shape[0], model.size))
