"""Find why categorical features are aliased: one is nested in another, they are duplicates, or they are disconnected.

Each is a fact about two columns of level codes, so it is found by counting, in about linear time and with no matrix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Literal

import numpy as np

from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.rows import Rows, determines

# Unrelated features nearly always show it within this many rows, so the rest are never read.
_FIRST_ROWS = 4096


@dataclass(frozen=True)
class Relation:
    """A fact about two variables that holds on every row, and keeps a model from separating them.

    `kind` is one of:

    - "nested": each level of `feature` lies in one level of `other`;
    - "duplicate": their levels pair off one to one;
    - "disconnected": their levels fall into sets that no row links;
    - "constant": the number `other` does not vary within any level of `feature`.

    `n_sets` counts the groups of rows that both can pick out. For all but "constant", a model with both
    features has `n_sets - 1` fewer free coefficients than it would if they were crossed.
    """

    kind: Literal["nested", "duplicate", "disconnected", "constant"]
    feature: str
    other: str
    n_sets: int


@dataclass(frozen=True)
class Grouping:
    """A variable that puts each row in one level, by a code below `size`. Some codes may have no rows."""

    name: str
    codes: Array
    size: int
    parents: tuple[str, ...] = ()

    @cached_property
    def n_used(self) -> int:
        is_used = np.zeros(self.size, bool)
        is_used[self.codes] = True
        return int(is_used.sum())

    @property
    def is_trivial(self) -> bool:
        """Everything lies within a lone level, and a level of one row lies within everything."""
        return self.n_used in (1, len(self.codes))

    def determines(self, values: Array) -> bool:
        """Whether all rows of a level have the same value."""
        return all(determines(self.codes[:stop], self.size, values[:stop]) for stop in (_FIRST_ROWS, len(values)))


def find_relations(rows: Rows, *, disconnected: bool = True) -> list[Relation]:
    """The relations between each two features that have one level a row.

    Nesting and duplicates cost next to nothing where there are none. The search for `disconnected` sets may read
    every row for each pair, and loads SciPy.
    """
    return relations_among(groupings_of(rows), disconnected=disconnected)


def constant_within(rows: Rows, name: str, values: Array) -> list[Relation]:
    """The features within whose levels a covariate never varies, the coarsest first. `values` are numbers or codes."""
    return constant_among(groupings_of(rows), name, values)


def describe_relation(relation: Relation) -> str:
    """The relation as a clause, without a capital or a full stop."""
    feature = quoted(relation.feature)
    other = quoted(relation.other)
    clauses = {
        "nested": f"each {feature} lies in one {other}",
        "duplicate": f"{feature} and {other} are one feature under two names",
        "disconnected": f"{feature} and {other} fall into {relation.n_sets:,} disconnected sets",
        "constant": f"{other} is constant within each {feature}",
    }
    return clauses[relation.kind]


def groupings_of(rows: Rows) -> list[Grouping]:
    """Lists and numeric features do not put each row in one level, so they are left out."""
    return [
        Grouping(feature.name, cells.codes, len(feature), tuple(parent.name for parent in feature.parents))
        for feature, cells in zip(rows.levels.features, rows.cells, strict=True)
        if cells.is_single and not feature.is_list
    ]


def relations_among(groupings: Sequence[Grouping], *, disconnected: bool = True) -> list[Relation]:
    informative = [grouping for grouping in groupings if not grouping.is_trivial]
    return [
        relation
        for first, second in combinations(informative, 2)
        if not _share_a_source(first, second)
        for relation in _between(first, second, disconnected)
    ]


def constant_among(groupings: Sequence[Grouping], name: str, values: Array) -> list[Relation]:
    if (values == values[0]).all():
        return []
    found = [grouping for grouping in groupings if grouping.determines(values) and not grouping.is_trivial]
    found.sort(key=lambda grouping: grouping.n_used)
    return [Relation("constant", grouping.name, name, grouping.n_used) for grouping in found]


def _share_a_source(first: Grouping, second: Grouping) -> bool:
    """A cross is tied to its parents, and to their other crosses, by the way it is made."""
    return not {first.name, *first.parents}.isdisjoint({second.name, *second.parents})


def _between(first: Grouping, second: Grouping, disconnected: bool) -> Iterator[Relation]:
    finer, coarser = sorted((first, second), key=lambda grouping: -grouping.n_used)
    if finer.determines(coarser.codes):
        kind: Literal["nested", "duplicate"] = "duplicate" if finer.n_used == coarser.n_used else "nested"
        yield Relation(kind, finer.name, coarser.name, coarser.n_used)
    # Two sets of a feature with two levels would make the other feature nested in it.
    elif disconnected and coarser.n_used > 2 and (n_sets := _count_sets(finer, coarser)) > 1:
        yield Relation("disconnected", first.name, second.name, n_sets)


def _count_sets(finer: Grouping, coarser: Grouping) -> int:
    """Connected components of the graph that has a node a level and an edge a row (Searle, Linear Models, 1971).

    Levels of `coarser` are linked when they meet the same level of `finer`, so they alone need be nodes.
    """
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    met = np.empty(finer.size, coarser.codes.dtype)
    for stop in (16 * _FIRST_ROWS, len(finer.codes)):
        codes = coarser.codes[:stop]
        met[finer.codes[:stop]] = codes
        edges = (np.ones(len(codes), bool), (codes, met[finer.codes[:stop]]))
        graph = sparse.csr_array(edges, shape=(coarser.size, coarser.size))
        n_sets = int(connected_components(graph, directed=False)[0]) - (coarser.size - coarser.n_used)
        if n_sets == 1 or stop >= len(finer.codes):
            break
    return n_sets
