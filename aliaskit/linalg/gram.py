"""Solve a model's normal equations without forming them.

Conjugate gradients need only products with the weighted Gram matrix X'WX, and each product is one pass over the rows.
So time and memory follow the data, however many levels there are.
"""

from dataclasses import dataclass

import numpy as np

from aliaskit.base.blas import dot
from aliaskit.base.threads import stop_if_abandoned
from aliaskit.base.types import Array
from aliaskit.linalg.model_matrix import ConvergenceError, Model, reciprocal

MOST_STEPS = 20_000
# Residuals that are already fitted project to mere rounding, which no singular system can be solved for. A solve's
# floor must be at least this share of their weighted sum of squares.
ROUNDING = 1e-22


@dataclass(frozen=True, eq=False)
class Gram:
    """The matrix X'WX, which may be singular. Only its diagonal is formed."""

    model: Model
    weights: Array
    diagonal: Array

    @classmethod
    def of(cls, model: Model, weights: Array) -> "Gram":
        weights = np.ascontiguousarray(weights, float)
        return cls(model, weights, model.information(weights))

    def times(self, vector: Array) -> Array:
        return self.model.gram_times(self.weights, vector)

    def effective_size(self, penalty: float) -> float:
        """The degrees of freedom that a ridge fit uses, as if its columns were orthogonal: Σ h / (h + λ)."""
        return float((self.diagonal * reciprocal(self.diagonal + self.model.ridge(penalty))).sum())

    def solve(self, penalty: float, rhs: Array, tolerance: float, floor: float = 0.0, pace: float = np.inf) -> Array:
        """Solve (X'WX + ridge) c = rhs by conjugate gradients, preconditioned by the diagonal.

        It ends once the residual is `tolerance` of `rhs`, or its sum of squares over the diagonal is under `floor`.
        It gives up once that sum is 100 times what it would be had each step multiplied it by `pace`.
        The loop is in Python so that Ctrl-C ends it.
        """
        ridge = self.model.ridge(penalty)
        scale = reciprocal(self.diagonal + ridge)
        found = np.zeros(len(rhs))
        residual = rhs.copy()
        direction = residual * scale
        size = dot(residual, direction)
        target = max(size * tolerance**2, floor)
        allowed = 100 * size
        for _ in range(MOST_STEPS):
            if size <= target:
                return found
            stop_if_abandoned()
            image = self.times(direction) + ridge * direction
            curvature = dot(direction, image)
            allowed *= pace
            if not curvature > 0 or size > allowed:
                break
            found += size / curvature * direction
            residual -= size / curvature * image
            scaled = residual * scale
            last_size = size
            size = dot(residual, scaled)
            direction = scaled + size / last_size * direction
        raise ConvergenceError(
            f"The fit did not converge in {MOST_STEPS:,} steps, because the features barely overlap. "
            "Set a penalty, or fit fewer features."
        )
