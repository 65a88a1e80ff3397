"""Models that score an encoding on held-out rows. They share no code with `compare`."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, cg

from aliaskit.base.types import Array, Sparse

PENALTIES = (1000, 300, 100, 30, 10, 3, 1, 0.3)
_MOST_TO_FACTORISE = 600


@dataclass(frozen=True)
class Sample:
    """Encoded features, standardised covariates and the outcome, for rows in random order."""

    encoded: "Array | Sparse"
    covariates: Array
    y: Array

    def take(self, rows: slice | Array) -> "Sample":
        return Sample(self.encoded[rows], self.covariates[rows], self.y[rows])

    def halves(self) -> tuple["Sample", "Sample"]:
        """Four fifths to fit on, and a fifth to tune on."""
        cut = len(self.y) * 4 // 5
        return self.take(slice(cut)), self.take(slice(cut, None))

    def matrix(self) -> Sparse:
        """The encoded columns, the covariates and an intercept."""
        free = np.column_stack([self.covariates, np.ones(len(self.y))])
        return sparse.csr_array(sparse.hstack([sparse.csr_array(self.encoded), sparse.csr_array(free)], "csr"))


def r2(y: Array, predicted: Array) -> float:
    return float(1 - np.mean((y - predicted) ** 2) / y.var())


class Ridge:
    """Least squares with a penalty on the encoded columns alone."""

    def __init__(self, sample: Sample) -> None:
        self.matrix = sample.matrix()
        self.is_penalised = np.arange(self.matrix.shape[1]) < sample.encoded.shape[1]
        self.mean = sample.y.mean()
        self.projected = self.matrix.T @ (sample.y - self.mean)
        self.diagonal = self.matrix.power(2).sum(axis=0)
        is_narrow = self.matrix.shape[1] <= _MOST_TO_FACTORISE
        self.gram = (self.matrix.T @ self.matrix).toarray() if is_narrow else None
        self.coef = np.zeros(self.matrix.shape[1])

    def fit(self, penalty: float) -> "Ridge":
        ridge = penalty * self.is_penalised + 1e-8
        if self.gram is not None:
            self.coef = linalg.cho_solve(linalg.cho_factor(self.gram + np.diag(ridge)), self.projected)
            return self
        shape = (len(ridge), len(ridge))
        normal = LinearOperator(shape, lambda coef: self.matrix.T @ (self.matrix @ coef) + ridge * coef, dtype=float)
        scaling = sparse.diags_array(1 / (self.diagonal + ridge))
        self.coef, _ = cg(normal, self.projected, self.coef, rtol=1e-5, M=scaling)
        return self

    def predict(self, matrix: Sparse) -> Array:
        return np.asarray(self.mean + matrix @ self.coef)


def predict_by_ridge(train: Sample, test: Sample) -> Array:
    """The penalty is chosen on a fifth of the training rows, from strong to weak until two in a row are worse."""
    inner, held = train.halves()
    path = Ridge(inner)
    matrix = held.matrix()
    scores: list[float] = []
    for penalty in PENALTIES:
        scores.append(r2(held.y, path.fit(penalty).predict(matrix)))
        if np.argmax(scores) < len(scores) - 2:
            break
    return Ridge(train).fit(PENALTIES[np.argmax(scores)]).predict(test.matrix())


def predict_by_trees(train: Sample, test: Sample, categories: int = 0) -> Array:
    """LightGBM at its defaults, stopped early on a fifth of the training rows.

    The first `categories` encoded columns are its native categories.
    """
    import lightgbm

    def table(sample: Sample) -> Array:
        encoded = sample.encoded if isinstance(sample.encoded, np.ndarray) else sample.encoded.toarray()
        return np.column_stack([encoded, sample.covariates]).astype(np.float32)

    inner, held = train.halves()
    rows = lightgbm.Dataset(table(inner), inner.y, categorical_feature=list(range(categories)))
    model = lightgbm.train(
        {"objective": "regression", "verbosity": -1, "num_threads": 1, "force_col_wise": True},
        rows,
        500,
        [rows.create_valid(table(held), held.y)],
        callbacks=[lightgbm.early_stopping(20, verbose=False)],
    )
    return np.asarray(model.predict(table(test), num_threads=1))
