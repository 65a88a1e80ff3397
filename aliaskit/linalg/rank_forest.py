"""Absorb one or two factors of any size: remove what they explain from a matrix's other columns, in linear time.

Their columns are the nodes of a graph, and each row is an edge between the two that it touches. A row that touches
fewer has an end at one more node, the ground. The rows of a spanning forest fix the factors' coefficients, by sums
along its paths. A column is a combination of the factors exactly when those coefficients fit all the other rows too.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, connected_components

from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.rank_basis import check_entries, column_lengths


@dataclass(frozen=True)
class Absorbed:
    """What is left of a matrix without the factors.

    Attributes
    ----------
    others : the positions of the columns outside the factors.
    residuals : those columns, each less a combination of the factors' columns.
    noise : the length of the error that rounding may have left in each residual.
    recipes : a row for each residual, of the weights that make it from the matrix's columns.
    null : a row for each dependency among the factors' own columns.
    """

    others: Array
    residuals: Sparse
    noise: Array
    recipes: Sparse
    null: Sparse


def column_peaks(matrix: Sparse) -> Array:
    """The largest absolute value in each column."""
    found = np.zeros(matrix.shape[1])
    np.maximum.at(found, matrix.indices, np.abs(matrix.data))
    return found


def find_factors(matrix: Sparse, term: Array, least: int) -> list[Array]:
    """Runs of `least` columns or more, in the order of their terms, that each hold one value and share no row."""
    is_usable = _one_value_each(matrix) != 0
    order = np.argsort(term, kind="stable")
    order = order[is_usable[order]]
    usable = matrix[:, order]
    usable.sort_indices()
    previous = np.append(-1, usable.indices)
    previous[usable.indptr] = -1
    latest_met = np.full(len(order), -1)
    np.maximum.at(latest_met, usable.indices, previous[:-1])
    starts = [0]
    for column, met in enumerate(latest_met.tolist()):
        if met >= starts[-1]:
            starts.append(column)
    return [run for run in np.split(order, starts[1:]) if len(run) >= least]


def absorb(matrix: Sparse, precision: Array, first: Array, second: Array) -> Absorbed:
    """`first` and `second` come from `find_factors`, or are empty. `precision` is each column's relative error."""
    nodes = np.concatenate([first, second])
    others = np.delete(np.arange(matrix.shape[1]), nodes)
    rest = matrix[:, others]
    factors = matrix[:, nodes]
    forest = _Forest(factors, len(first))
    potentials = forest.path_sums(rest)
    error = precision[others]
    # A sum that should cancel, and is left as rounding error, would put its level into an equation.
    potentials.data[np.abs(potentials.data) <= (error * column_peaks(rest))[potentials.indices]] = 0
    potentials.eliminate_zeros()

    # A row's value is its first node's potential less its second's.
    side = np.where(np.arange(len(nodes)) < len(first), 1.0, -1.0)
    per_potential = side / _one_value_each(factors)
    check_entries(np.diff(potentials.indptr)[factors.indices].sum(dtype=float))
    fitted = (factors @ sparse.diags_array(per_potential)) @ potentials
    to_columns = sparse.csr_array((per_potential, (np.arange(len(nodes)), nodes)), (len(nodes), matrix.shape[1]))
    own = sparse.eye_array(matrix.shape[1], format="csr")[others]
    return Absorbed(
        others,
        residuals=sparse.csr_array(rest - fitted),
        noise=error * (column_lengths(rest) + column_lengths(fitted)),
        recipes=sparse.csr_array(own - potentials.T @ to_columns),
        null=sparse.csr_array(forest.floating_sets() @ to_columns),
    )


def _one_value_each(matrix: Sparse) -> Array:
    """For each column, the value of all its entries; zero if they differ."""
    value = np.zeros(matrix.shape[1])
    value[matrix.indices] = matrix.data
    value[matrix.indices[matrix.data != value[matrix.indices]]] = 0
    return value


class _Forest:
    """A breadth-first spanning forest. The first `n_first` columns of `factors` are one factor, the rest another."""

    def __init__(self, factors: Sparse, n_first: int) -> None:
        n_rows, self.ground = factors.shape
        entries = factors.tocoo()
        ends = np.full((2, n_rows), self.ground, np.int32)
        ends[(entries.col >= n_first).astype(np.int8), entries.row] = entries.col
        graph = self._graph(ends)
        _, self.component = connected_components(graph, directed=False)
        _, roots = np.unique(self.component, return_index=True)
        self.roots = np.delete(roots, self.component[self.ground])
        # Hanging each floating set from the ground lets one search reach them all.
        graph = graph + self._graph(np.array([self.roots, np.full_like(self.roots, self.ground)]))
        _, self.parent = breadth_first_order(graph, self.ground, directed=False)
        self.parent[self.ground] = self.ground

        row_to_parent = np.full(self.ground + 1, -1)
        for near, far in (ends, ends[::-1]):
            rows = np.flatnonzero(self.parent[near] == far)
            row_to_parent[near[rows]] = rows
        children = np.flatnonzero(row_to_parent[: self.ground] >= 0)
        sign = np.where(children < n_first, 1.0, -1.0)
        self.steps = sparse.csr_array((sign, (children, row_to_parent[children])), (self.ground + 1, n_rows))

    def _graph(self, ends: Array) -> Sparse:
        return sparse.csr_array((np.ones(ends.shape[1], bool), (ends[0], ends[1])), (self.ground + 1,) * 2)

    def path_sums(self, columns: Sparse) -> Sparse:
        """For each node, the signed sum of the rows on its path to the ground. Each round doubles the reach."""
        sums = self.steps @ columns
        ancestor = self.parent
        while (ancestor != self.ground).any():
            check_entries(2 * sums.nnz)
            sums = sums + sums[ancestor]
            ancestor = ancestor[ancestor]
        return sparse.csr_array(sums[: self.ground])

    def floating_sets(self) -> Sparse:
        """A row of ones for each connected set that does not reach the ground: its potentials can all move at once."""
        nodes = np.arange(self.ground)
        shape = (len(self.roots) + 1, self.ground)
        return sparse.csr_array((np.ones(self.ground), (self.component[:-1], nodes)), shape)[self.component[self.roots]]
