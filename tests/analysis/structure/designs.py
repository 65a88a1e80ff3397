"""Textbook designs, and slow references by the singular value decomposition."""

import itertools

import numpy as np
import pandas as pd


def factorial(names, **generators):
    """A generator such as D="A * B * C" adds a column."""
    frame = pd.DataFrame(itertools.product([-1, 1], repeat=len(names)), columns=list(names))
    return frame.assign(**{name: frame.eval(product) for name, product in generators.items()})


def plackett_burman():
    first = np.array([1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1])
    return pd.DataFrame([*(np.roll(first, shift) for shift in range(11)), [-1] * 11], columns=list("ABCDEFGHJKL"))


def svd_dependent(matrix):
    """The columns that do not raise the rank of those before them."""
    kept = []
    scaled = matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    for at in range(matrix.shape[1]):
        if np.linalg.matrix_rank(scaled[:, [*kept, at]], tol=1e-10) > len(kept):
            kept.append(at)
    return [at for at in range(matrix.shape[1]) if at not in kept]


def weights_of(structure):
    """The dependent columns' positions, and a column of weights for each."""
    position = {name: at for at, name in enumerate(structure.columns)}
    dependencies = structure.dependencies
    dependent = [position[name] for name in dependencies["column"].unique()]
    weights = np.zeros((len(position), len(position)))
    for column, source, weight in dependencies.dropna().itertuples(index=False):
        weights[position[source], position[column]] = weight
    return dependent, weights[:, dependent]


def assert_matches_svd(structure, matrix):
    dependent, weights = weights_of(structure)
    assert dependent == svd_dependent(matrix)
    assert structure.summary["rank"] == matrix.shape[1] - len(dependent)
    kept = np.setdiff1d(np.arange(matrix.shape[1]), dependent)
    lengths = np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    expected = np.zeros_like(weights)
    expected[kept] = np.linalg.lstsq(matrix[:, kept] / lengths[kept], matrix[:, dependent] / lengths[dependent])[0]
    np.testing.assert_allclose(weights * lengths[:, None] / lengths[dependent], expected, atol=1e-7)
    assert not weights[np.abs(expected) < 1e-12].any(), "rounding error must not name a column"


def planted(rng):
    """An unbalanced frame with nested, repeated and disconnected factors and dependent numbers, and a formula."""
    n_rows = int(rng.choice([25, 60, 200]))
    size = int(rng.integers(4, 22))
    a = rng.choice(size, n_rows, p=rng.dirichlet(np.ones(size)))
    b = rng.integers(5, size=n_rows) + 5 * (a % rng.integers(1, 4))
    x, z = rng.normal(size=(2, n_rows)) * 10.0 ** rng.integers(-3, 4, (2, 1))
    factors = {"a": a, "b": b, "c": rng.integers(3, size=n_rows), "twin": rng.permutation(size)[a]}
    factors |= {"over_a": rng.integers(4, size=size)[a], "over_b": rng.integers(3, size=15)[b]}
    numbers = {"x": x, "z": z, "mix": x / x.std() - 0.3 * z / z.std() + 2}
    numbers |= {"of_a": rng.normal(size=size)[a], "of_a2": rng.normal(size=size)[a]}
    numbers |= {"of_both": rng.normal(size=size)[a] + rng.normal(size=15)[b]}
    numbers |= {"of_a3": numbers["of_a"] / 3 + numbers["of_a2"]}
    frame = pd.DataFrame(factors).astype("category").assign(**numbers)
    terms = [*frame, "b:c", "c:over_a", "x:c", "of_a:over_a", "over_a:over_b"]
    chosen = rng.permutation(terms)[: rng.integers(3, 11)]
    return frame, " + ".join(["0"] * (rng.random() < 0.2) + list(chosen))
