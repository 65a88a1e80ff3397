"""Recode a model so that what is said of its terms does not depend on how its factors were written.

Under treatment contrasts, the columns of `A:B` contain parts of `A` and of `B`, and how much depends on the baselines.
Even an orthogonal design then looks correlated. Under contrasts that sum to zero over a factor's levels, as R's
`contr.sum` does, each term spans the same space whatever the levels are called or ordered. The model as a whole spans
what it did before, so its rank and each term's degrees of freedom do not change.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import combinations
from typing import cast

import numpy as np
from scipy import sparse

from aliaskit.analysis.structure.matrix import INTERCEPT, Columns, ModelMatrix
from aliaskit.analysis.structure.relations import Grouping
from aliaskit.base.types import Sparse
from aliaskit.linalg.rank import LEAST_ABSORBED

# Recoded columns must be factorised as a dense matrix, where plain indicators can be absorbed at any size.
MOST_RECODED = 2000


def sum_coded(model: ModelMatrix) -> tuple[ModelMatrix, list[int]]:
    """The recoded model, and the positions of the interactions that were too large to recode.

    Main effects keep their columns, since their coding changes only the intercept. If a factor stands in for the
    intercept, as in `0 + a`, the result has a column of ones in a last term of its own.
    """
    widths = np.bincount(model.term, minlength=len(model.terms))
    is_interaction = np.array([len(variables) > 1 for variables in model.terms.values()])
    if not model.groupings or (INTERCEPT in model.terms and not is_interaction.any() and not model.omitted_terms):
        return model, []
    is_too_large = is_interaction & (widths >= LEAST_ABSORBED) & (widths[is_interaction].sum() > MOST_RECODED)
    coder = _SumCoder(model)
    by_column = replace(model.columns, values=cast(Sparse, model.columns.values.tocsc()))  # Quick to slice.
    blocks = []
    for at, variables in enumerate(model.terms.values()):
        block = by_column.take(np.flatnonzero(model.term == at))
        effects = coder.new_effects(variables)
        is_recoded = is_interaction[at] and not is_too_large[at] and coder.knows(variables)
        if variables and () in effects and (is_recoded or not is_interaction[at]):
            blocks.append((len(widths), coder.columns([effects.pop(0)])))
            block = block.take(np.arange(1, len(block.names)))
        blocks.append((at, coder.columns(effects) if is_recoded else block))
    omitted = model.omitted
    if model.omitted_terms and all(map(coder.knows, model.omitted_terms)):
        omitted = coder.columns([effect for term in model.omitted_terms for effect in coder.new_effects(term)])
    term = np.concatenate([np.full(len(block.names), at) for at, block in blocks])
    terms = {**model.terms, INTERCEPT: []} if len(widths) in term else model.terms
    columns = Columns.joined([block for _, block in blocks])
    return replace(model, columns=columns, terms=terms, term=term, omitted=omitted), list(np.flatnonzero(is_too_large))


class _SumCoder:
    """Splits terms, in the model's order, into the main effects and interactions of an analysis of variance."""

    def __init__(self, model: ModelMatrix) -> None:
        self.model = model
        self.groupings = {grouping.name: grouping for grouping in model.groupings}
        self.contrasts = cache(lambda name: _contrasts(self.groupings[name]))
        self.seen: set[frozenset[str]] = set()

    def knows(self, variables: Sequence[str]) -> bool:
        return all(name in self.groupings or name in self.model.numeric for name in variables)

    def new_effects(self, variables: Sequence[str]) -> list[tuple[str, ...]]:
        """What a term adds. `a:b` holds the intercept, `a` and `b` too, unless earlier terms already have them."""
        factors = [name for name in variables if name in self.groupings and name not in self.model.numeric]
        others = tuple(name for name in variables if name not in factors)
        effects = [others + part for part in _subsets(factors) if frozenset(others + part) not in self.seen]
        self.seen.update(map(frozenset, effects))
        return effects

    def columns(self, effects: Sequence[tuple[str, ...]]) -> Columns:
        return Columns.of_products([self._coded(effect) for effect in effects], self.model.columns.values.shape[0])

    def _coded(self, effect: tuple[str, ...]) -> list[Columns]:
        # Centring a number that has two values would change the model, unless the lower-order terms are in it.
        numeric = self.model.numeric
        two_valued = [name for name in effect if name in numeric and name in self.groupings]
        can_centre = all(frozenset(effect) - set(part) in self.seen for part in _subsets(two_valued))
        as_given = [name for name in effect if name in numeric and not (can_centre and name in two_valued)]
        return [numeric[name] if name in as_given else self.contrasts(name) for name in effect]


def _contrasts(grouping: Grouping) -> Columns:
    """Differences of neighbouring levels that have rows. They span what `contr.sum` does, with fewer entries."""
    size = grouping.n_used
    differences = sparse.csr_array(sparse.eye_array(size) - sparse.eye_array(size, k=-1))[:, :-1]
    codes = np.unique(grouping.codes, return_inverse=True)[1]
    return Columns.exact([grouping.name] * (size - 1), differences[codes])


def _subsets(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """The smallest first."""
    for size in range(len(names) + 1):
        yield from combinations(names, size)
