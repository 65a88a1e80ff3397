"""Express the effects of levels and of columns as contrasts of a model's coefficients, with their variances.

A feature's levels add up to the intercept, so a single coefficient means nothing. What can be estimated is an effect
less its feature's mean. That contrast touches every level of the feature, so it is kept as a sparse part less a part of
low rank.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aliaskit.base.threads import in_threads
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import reciprocal
from aliaskit.linalg.solver import ESTIMABLE, DirectSolver, Solver

# A feature is centred on its main connected set of levels if that holds this share of its rows.
_MAIN_SET = 0.9
N_VARIANCE_DRAWS = 16
DRAW_TOLERANCE = 1e-4  # Of the solve for each random draw.


@dataclass(frozen=True)
class Contrasts:
    """The matrix `own - loading @ means'`, contrasts by coefficients, without forming it."""

    own: Sparse
    loading: Sparse
    means: Array

    def values(self, coef: Array) -> Array:
        """The contrasts of a coefficient vector, or of each column of a matrix of them."""
        return np.asarray(self.own @ coef - self.loading @ (self.means.T @ coef))

    def is_estimable(self, solver: Solver) -> Array:
        return is_zero(self.values(solver.probes))

    def variances(self, solver: Solver, rng: np.random.Generator) -> tuple[Array, Array]:
        """The diagonal of C G^- C', and its degrees of freedom.

        It is exact for a direct solver, so those are infinite. For an iterative solver it is sampled.
        """
        if not isinstance(solver, DirectSolver):
            return self._sampled_variances(solver, rng)
        solved = solver.solve(self.means)
        pairs = self.loading.tocoo()
        # Each contrast loads on few means, so these products are taken only where it does.
        cross = (self.own @ solved)[pairs.row, pairs.col]
        centring = (self.loading @ (self.means.T @ solved))[pairs.row, pairs.col]
        from_means = np.bincount(pairs.row, pairs.data * (centring - 2 * cross), self.own.shape[0])
        return np.maximum(solver.variances(self.own) + from_means, 0), np.full(len(from_means), np.inf)

    def _sampled_variances(self, solver: Solver, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draw b with covariance G, and solve G u = b, so that c'u has the variance wanted.

        Its regression on one b_j is c_j b_j / G_jj, whose variance is known, so only the rest is sampled (Siden,
        Lindgren, Bolin and Villani, Journal of Computational and Graphical Statistics 27, 2018).
        """
        model = solver.model
        first = np.append(self.own.indices, 0)[self.own.indptr[:-1]]
        entry = self.own[np.arange(len(first)), first] - self.loading.multiply(self.means[first]).sum(axis=1)
        slope = entry * reciprocal(solver.information)[first]

        def rest_of_draw(rng: np.random.Generator) -> Array:
            noise = model.project(random_scores(solver.weights, rng)) + random_scores(model.ridge(solver.penalty), rng)
            return np.asarray(self.values(solver.solve(noise, DRAW_TOLERANCE)) - slope * noise[first])

        sampled = np.square(in_threads(rest_of_draw, rng.spawn(N_VARIANCE_DRAWS))).mean(axis=0)
        variance = entry * slope + sampled
        return variance, N_VARIANCE_DRAWS * np.maximum(variance * reciprocal(sampled), 1) ** 2


def random_scores(variances: Array, rng: np.random.Generator) -> Array:
    """Independent normal noise with these variances."""
    return np.asarray(np.sqrt(variances) * rng.standard_normal(len(variances)))


def centred_effects(effects: Sparse, membership: Sparse, mass: Array) -> Contrasts:
    """Each level's effect less its feature's mean, weighted by `mass`.

    `effects` is levels by coefficients, and `membership` is levels by the features that are centred.
    """
    shares = sparse.diags_array(mass) @ membership @ sparse.diags_array(reciprocal(membership.T @ mass))
    return Contrasts(effects, membership, (effects.T @ shares).toarray())


def feature_offsets(assignment: Sparse, membership: Sparse, mass: Array) -> Array:
    """Columns by features: the coefficients that come nearest to adding 1 to each level of that feature alone."""
    share = mass / np.maximum(np.diff(assignment.indptr), 1)
    totals = (assignment.T @ sparse.diags_array(share) @ membership).toarray()
    return np.asarray(totals * reciprocal(assignment.power(2).T @ mass)[:, None])


def column_centring(assignment: Sparse, membership: Sparse, mass: Array) -> tuple[Array, Array]:
    """The loading and means that centre coefficients wherever columns add up to the intercept, as binary ones do."""
    best = feature_offsets(assignment, membership, mass)
    miss = assignment @ best - membership.toarray()
    # Offsets of the features that the columns can reproduce exactly are directions of the intercept.
    misfit, offsets = np.linalg.eigh(miss.T @ (mass[:, None] * miss))
    loading = best @ offsets[:, misfit < 1e-11 * mass.sum()]
    weighted = (assignment.power(2).T @ mass)[:, None] * loading
    return loading, weighted @ np.linalg.inv(loading.T @ weighted)


def is_zero(probed: Array) -> Array:
    """Whether contrasts of null vectors vanish, which makes them estimable. Probes run along the last axis."""
    return np.asarray(np.abs(probed).max(axis=-1, initial=0) < ESTIMABLE)


def main_connected_set(count: Array, probes: Array) -> Array:
    """The levels of one feature to centre on. A few stray levels must not make every other effect inestimable."""
    order = np.argsort(probes[:, 0])
    median = order[np.searchsorted(np.cumsum(count[order]), count.sum() / 2)]
    is_connected = is_zero(probes - probes[median])
    if count[is_connected].sum() >= _MAIN_SET * count.sum():
        return is_connected
    return np.ones(len(count), bool)
