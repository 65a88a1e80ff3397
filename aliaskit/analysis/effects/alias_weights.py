"""Find how much of each level's effect a coefficient of the encoded model takes up.

These weights are one row of the alias matrix of experimental design. A row takes one solve, so it is found on request.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from scipy import sparse

from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.model_matrix import Model, reciprocal
from aliaskit.linalg.solver import factorise


@dataclass(frozen=True, eq=False)
class AliasWeights:
    """Enough of the encoded fit to solve for them later, without its factors.

    A contrast c of its coefficients has the expectation c' G^- X' W Z a when the levels' effects are a.
    """

    z: Sparse  # Rows by levels.
    to_levels: Sparse  # Levels by the penalised coefficients.
    indicators: Sparse
    x: Array
    weights: Array
    mass: Array
    terms: Sparse  # Terms by coefficients.
    to_columns: Sparse  # Occupied columns by coefficients.
    loading: Array  # These two centre the columns' coefficients.
    means: Array
    penalty: float
    term_penalty: float

    @classmethod
    def of(cls, fits: TwoFits) -> "AliasWeights":
        model = fits.encoded.fit.model
        return cls(
            fits.layout.z,
            fits.encoded.effects.own[:, : model.n_penalised],
            model.z[:, model.n_penalised :],
            model.x,
            fits.encoded.fit.weights,
            fits.layout.mass,
            fits.encoded.terms,
            fits.to_columns,
            *fits.column_centring,
            fits.penalty,
            fits.penalty if fits.is_penalty_given else 0.0,
        )

    def of_term(self, at: int) -> Array:
        return self._of_contrast(self.terms[[at]].toarray()[0], self.term_penalty)

    def of_column(self, at: int) -> Array:
        centring = self.means @ self.loading[at]
        own = self.to_columns[[at]].toarray()[0]
        found = self._of_contrast(own - self.to_columns.T @ centring, self.penalty)
        # Centring takes off a multiple of each level's count, which centred effects ignore, so put it back.
        assignment = self.to_levels[:, : len(centring)]
        return np.asarray(found + self.mass * (assignment @ (centring * reciprocal(assignment.power(2).T @ self.mass))))

    def _of_contrast(self, contrast: Array, penalty: float) -> Array:
        z = sparse.csr_array(sparse.hstack([self.z @ self.to_levels, self.indicators], "csr"))
        model = Model(z, self.x, self.indicators.shape[1])
        influence = model.predict(factorise(model, self.weights, penalty).solve(contrast))
        return np.asarray(self.z.T @ (self.weights * influence))

    def state(self) -> dict[str, Any]:
        """Plain data. A sparse matrix becomes the tuple of its values, columns, row ends and shape."""
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: (value.data, value.indices, value.indptr, value.shape)
            if isinstance(value, sparse.csr_array)
            else value
            for name, value in values.items()
        }

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "AliasWeights":
        values: dict[str, Any] = {
            name: sparse.csr_array(value[:3], value[3]) if isinstance(value, tuple) else value
            for name, value in state.items()
        }
        return cls(**values)
