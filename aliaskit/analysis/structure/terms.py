"""Which terms are aliased with which, and how far each is inflated, whatever the coding of the factors.

The equations between columns are in the user's own coding. Everything that is said of whole terms is worked out here
instead, on the same model under sum-to-zero contrasts.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from aliaskit.analysis.structure import partial
from aliaskit.analysis.structure.matrix import DOUBLE_PRECISION, INTERCEPT, ModelMatrix
from aliaskit.analysis.structure.sum_coding import sum_coded
from aliaskit.base.types import Array, Sparse
from aliaskit.linalg.rank import Dependencies, find_dependencies


@dataclass(frozen=True)
class TermFindings:
    """Terms are given by their positions. One past the last stands for the intercept of a model that has none.

    Attributes
    ----------
    links : two rows. Each term in the first is aliased with the term below it.
    is_aliased : whether each term is linked, either way, to a term other than itself and the intercept.
    gvif : each term's generalised variance inflation factor.
    biased : the names of the terms that omitted ones would bias.
    """

    links: Array
    is_aliased: Array
    gvif: Array
    biased: list[str]


def column_dependencies(model: ModelMatrix, tolerance: float | None) -> Dependencies:
    """`tolerance` is the relative error of rounded values. Columns of 0, 1 and -1 were not rounded."""
    values = model.columns.values
    precision = model.columns.precision
    if tolerance is not None:
        is_measured = np.zeros(values.shape[1], bool)
        is_measured[values.indices[np.abs(values.data) != 1]] = True
        precision = np.where(is_measured, tolerance, DOUBLE_PRECISION)
    return find_dependencies(values, precision, model.term)


def describe_terms(given: ModelMatrix, dependencies: Dependencies, tolerance: float | None) -> TermFindings:
    """`dependencies` are those of the columns as given."""
    is_encoded = given.source["input"] == "encoder"
    model, too_large = (given, []) if is_encoded else sum_coded(given)
    if model is not given:
        dependencies = column_dependencies(model, tolerance)
    names = list(model.terms)
    is_kept = dependencies.is_kept
    margins = {term: _margins(model, term) for term in too_large}
    links = _links(model, dependencies, margins)
    is_intercept = np.array([name == INTERCEPT for name in names])
    is_aliased = np.zeros(len(names), bool)
    is_aliased[links[:, (links[0] != links[1]) & ~is_intercept[links].any(axis=0)]] = True

    gvif = np.full(len(names), np.nan)
    if not is_encoded and not given.source.get("weights_unknown"):
        gvif = partial.variance_inflation(model, is_kept, is_aliased)
        # These values would depend on a baseline, or on which factor stands in for the intercept.
        blank = [*too_large, *(margin for each in margins.values() for margin in each)]
        blank += list(model.term[np.flatnonzero(model.term == len(given.terms)) + 1])
        gvif[blank] = np.where(is_aliased[blank], np.inf, np.nan)
        gvif[np.setdiff1d(given.term, model.term[is_kept])] = np.inf
    biased = []
    if model.omitted is not None:
        is_biased = partial.alias_matrix(model, model.omitted, is_kept).fillna(0).to_numpy().any(axis=1)
        biased = [names[term] for term in np.unique(model.term[is_biased])]
    n_terms = len(given.terms)
    return TermFindings(links[:, links[0] < n_terms], is_aliased[:n_terms], gvif[:n_terms], biased)


def direct_links(term: Array, dependencies: Dependencies, n_terms: int) -> Sparse:
    """Terms by terms: whether the equation of a column of the first has a column of the second."""
    weights = dependencies.weights
    pairs = (np.repeat(term[dependencies.columns], np.diff(weights.indptr)), term[weights.indices])
    return sparse.csr_array((np.ones(weights.nnz, bool), pairs), (n_terms, n_terms))


def _links(model: ModelMatrix, dependencies: Dependencies, margins: dict[int, list[int]]) -> Array:
    """The direct links, and those that another choice of baselines could show.

    Which columns of a partly aliased term are dropped depends on its baseline. So an equation that has its columns
    may or may not have those of the terms that it is aliased with, and they are always included.
    """
    links = direct_links(model.term, dependencies, len(model.terms))
    for term in np.intersect1d(list(margins), model.term[dependencies.columns]).astype(int):
        pairs = (np.full(len(margins[term]), term), np.array(margins[term], int))
        links = links + sparse.csr_array((np.ones(len(margins[term]), bool), pairs), links.shape)
    while (wider := links + links @ links).nnz > links.nnz:
        links = wider
    return np.array(links.sorted_indices().nonzero())


def _margins(model: ModelMatrix, term: int) -> list[int]:
    """The lower-order terms that an interaction contains, such as `a` and `b` for `a:b`."""
    variables = [set(names) for names in model.terms.values()]
    return [at for at, names in enumerate(variables) if names and names < variables[term]]
