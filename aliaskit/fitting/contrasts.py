"""Centred effects of levels and of columns, as linear functions of a model's coefficients."""

from dataclasses import dataclass

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.levels import Levels
from aliaskit.fitting.solver import ESTIMABLE, Solver

# A feature is centred on its main connected set of levels if that holds this share of its rows.
_MAIN_SET = 0.9


@dataclass(frozen=True)
class Contrasts:
    """Contrast i is sign[i] * coef[slot[i]] - loading[i] . (means' coef)."""

    slot: Array
    sign: Array
    loading: Array
    means: Array

    @classmethod
    def of_levels(cls, levels: Levels, slot: Array, sign: Array, is_in_centre: Array, size: int) -> "Contrasts":
        """Each level's effect, less the count-weighted mean of its feature."""
        weight = levels.count * is_in_centre
        weight = weight / levels.by_feature(weight)[levels.feature_index]
        means = np.column_stack([np.bincount(slot[span], (weight * sign)[span], size) for span in levels.spans])
        return cls(slot, sign, np.eye(len(levels.features))[levels.feature_index], means)

    @classmethod
    def of_columns(cls, levels: Levels, slot: Array, sign: Array, size: int) -> "Contrasts":
        """Each column's coefficient, centred by count wherever columns add up to the intercept, as binary ones do."""
        best, count = feature_offsets(levels, slot, sign)
        # Offsets of the features that the columns can reproduce exactly are directions of the intercept.
        misfit, offsets = np.linalg.eigh(np.diag(levels.by_feature(levels.count)) - best.T @ (count * best))
        loading = best @ offsets[:, misfit < 1e-11 * levels.n_rows]
        means = np.zeros((size, loading.shape[1]))
        means[: len(count)] = count * loading @ np.linalg.inv(loading.T @ (count * loading))
        return cls(np.arange(len(count)), np.ones(len(count)), loading, means)

    def with_offsets(self, offsets: Array) -> "Contrasts":
        """The same contrasts where the columns' coefficients are their own plus `offsets` times the next ones."""
        n_columns, n_offsets = offsets.shape
        extra = slice(n_columns, n_columns + n_offsets)
        means = np.hstack([self.means, np.zeros((len(self.means), n_offsets))])
        means[extra] = np.hstack([offsets.T @ self.means[:n_columns], -np.eye(n_offsets)])
        return Contrasts(
            self.slot, self.sign, np.hstack([self.loading, self.sign[:, None] * offsets[self.slot]]), means
        )

    def values(self, coef: Array) -> Array:
        """The contrasts of a coefficient vector, or of each column of a matrix of them."""
        return np.asarray((coef[self.slot].T * self.sign).T - self.loading @ (self.means.T @ coef))

    def vector(self, at: int) -> Array:
        found: Array = -self.means @ self.loading[at]
        found[self.slot[at]] += self.sign[at]
        return found


@dataclass(frozen=True)
class Uncertainty:
    """The unit-variance covariance of contrasts under one solver."""

    contrasts: Contrasts
    solver: Solver
    solved_means: Array
    means_covariance: Array

    @classmethod
    def of(cls, contrasts: Contrasts, solver: Solver) -> "Uncertainty":
        solver.invert()
        solved = solver.solve(contrasts.means) if solver.has_inverse else np.full_like(contrasts.means, np.nan)
        return cls(contrasts, solver, solved, contrasts.means.T @ solved)

    def of_means(self, members: Array) -> Array:
        """The part that comes from the centring alone, for each row of `members`."""
        loading = self.contrasts.loading[members]
        return np.asarray(loading @ self.means_covariance @ loading.swapaxes(1, 2))

    def blocks(self, members: Array) -> Array:
        """The covariance matrix of each row of `members`."""
        slot, sign = self.contrasts.slot[members], self.contrasts.sign[members][:, :, None]
        cross = (sign * self.solved_means[slot]) @ self.contrasts.loading[members].swapaxes(1, 2)
        own = sign * self.solver.inverse_blocks(slot) * sign.swapaxes(1, 2)
        return np.asarray(own - cross - cross.swapaxes(1, 2) + self.of_means(members))

    def variances(self) -> Array:
        return np.asarray(np.maximum(self.blocks(np.arange(len(self.contrasts.slot))[:, None])[:, 0, 0], 0))


def feature_offsets(levels: Levels, slot: Array, sign: Array) -> tuple[Array, Array]:
    """Columns by features: the coefficients that come nearest to adding 1 to each level of that feature alone.
    Also each column's count, as a column vector."""
    count = np.maximum(np.bincount(slot, levels.count * np.abs(sign)), 1)[:, None]
    totals = [np.bincount(slot[span], (levels.count * sign)[span], len(count)) for span in levels.spans]
    return np.column_stack(totals) / count, count


def is_zero(probed: Array) -> Array:
    """Whether contrasts of null vectors vanish, which makes them estimable. Probes run along the last axis."""
    return np.asarray(np.abs(probed).max(axis=-1, initial=0) < ESTIMABLE)


def main_connected_set(levels: Levels, probes: Array) -> Array:
    """The levels to centre on. A few stray levels must not make every other effect inestimable."""
    found = np.ones(len(levels), bool)
    for span in levels.spans:
        count, probe = levels.count[span], probes[span]
        order = np.argsort(probe[:, 0])
        median = order[np.searchsorted(np.cumsum(count[order]), count.sum() / 2)]
        is_connected = is_zero(probe - probe[median])
        if count[is_connected].sum() >= _MAIN_SET * count.sum():
            found[span] = is_connected
    return found
