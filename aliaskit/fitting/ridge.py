"""A ridge model on any encoder's output, and the choice of its penalty."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from aliaskit.base.types import Array
from aliaskit.fitting import glm
from aliaskit.fitting.model import Basis, Model

PENALTIES = np.logspace(5, -2, 15)


@dataclass(frozen=True)
class Problem:
    """Training and held-out rows, on the columns that training fills. Covariates are not penalised."""

    train: Model
    test: Model
    basis: Basis

    @classmethod
    def of(cls, encoded: tuple[Any, Any], covariates: tuple[Array, Array]) -> "Problem":
        train, test = (sparse.csr_array(matrix, dtype=float) for matrix in encoded)
        if train.shape[1] > 4 * train.nnz:  # Time and memory follow the levels, not the width.
            used = np.unique(train.indices)
            train, test = _on_columns(train, used), _on_columns(test, used)
        basis = Basis.of(covariates[0])
        return cls(Model(train, basis.matrix(covariates[0])), Model(test, basis.matrix(covariates[1])), basis)

    def fit(
        self,
        family: glm.Family,
        y: Array,
        penalty: float,
        start: Array | None = None,
        tolerance: float = 1e-6,
    ) -> Array:
        return glm.fit(self.train, family, y, penalty, start, tolerance, strict=False)

    def covariates(self, family: glm.Family, y: Array, penalty: float, coef: Array) -> tuple[Array, Array]:
        """The covariates' coefficients, and standard errors that treat the ridge as a prior."""
        model, mean = self.train, family.mean(self.train.predict(coef))
        terms, weights = self.basis.terms(model.n_sparse), family.variance(mean)
        variance = np.array([term @ model.solve(weights, penalty, term, 1e-8) for term in terms.T])
        if family.name == "gaussian":
            variance *= ((y - mean) ** 2).sum() / max(len(y) - model.effective_size(weights, penalty), 1)
        known = np.where(self.basis.is_estimable, 1, np.nan)
        return coef @ terms * known, np.sqrt(variance) * known


def _on_columns(matrix: Any, used: Array) -> Any:
    position = np.searchsorted(used, matrix.indices)
    is_used = np.append(used, -1)[position] == matrix.indices
    found = sparse.csr_array(
        (matrix.data * is_used, position * is_used, matrix.indptr), (matrix.shape[0], max(len(used), 1))
    )
    found.eliminate_zeros()
    return found


def choose_penalty(family: glm.Family, folds: Sequence[tuple[Problem, Array, Array]]) -> float:
    """The penalty with the least held-out deviance over `folds` of (problem, training y, held-out y).

    The path runs from strong to weak, each fit starting from the last, and stops once it is clearly past the best.
    """
    if not folds or not folds[0][0].train.n_sparse:
        return 1.0
    penalties = PENALTIES * float(family.variance(folds[0][1].mean(keepdims=True)).clip(0.01)[0])
    coefs: list[Array | None] = [None] * len(folds)
    losses: list[float] = []
    for penalty in penalties:
        losses.append(0.0)
        for at, (problem, y_train, y_test) in enumerate(folds):
            coefs[at] = coef = problem.fit(family, y_train, penalty, coefs[at], 1e-2)
            losses[-1] += family.deviance(y_test, family.mean(problem.test.predict(coef))).sum()
        if len(losses) > 2 and losses[-1] > losses[-2] > losses[-3] and losses[-1] > 1.002 * min(losses):
            break
    return float(penalties[np.argmin(losses)])
