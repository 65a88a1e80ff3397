import numpy as np
import pandas as pd
import pytest

from aliaskit.adapters.opening import open_encoding
from aliaskit.analysis.structure.relations import (
    Grouping,
    Relation,
    constant_within,
    describe_relation,
    find_relations,
    relations_among,
)
from aliaskit.hashing.options import HashOptions
from aliaskit.io.coding import code_rows
from aliaskit.io.frames import Table


def rows_of(**columns):
    return code_rows(Table(pd.DataFrame(columns)), list(columns))


def test_each_kind_and_its_words():
    town = np.arange(120) % 12
    shop = town // 4 * 5 + np.arange(120) // 12 % 5
    found = find_relations(rows_of(county=town // 2, town=town)) + find_relations(rows_of(town=town, shop=shop))
    found += find_relations(rows_of(town=town, code=99 - town))
    found += constant_within(rows_of(shop=shop, town=town), "height", np.sqrt(town))
    assert [describe_relation(relation) for relation in found] == [
        "each 'town' lies in one 'county'",
        "'town' and 'shop' fall into 3 disconnected sets",
        "'town' and 'code' are one feature under two names",
        "'height' is constant within each 'town'",
    ]
    assert find_relations(rows_of(town=town, shop=shop), disconnected=False) == []


def test_what_is_true_of_any_data_is_no_finding():
    rows = rows_of(row=np.arange(30), same=np.zeros(30, int), town=np.arange(30) % 4)
    assert find_relations(rows) == []
    assert constant_within(rows, "x", np.arange(30.0)) == []
    assert constant_within(rows, "x", np.ones(30)) == []


def test_crosses_lists_and_numeric_features_are_passed_over():
    a, b, c = np.unravel_index(np.arange(48) % 24, (2, 3, 4))
    table = Table({"a": a, "b": b, "c": c, "tags": [[f"t{code}"] for code in a], "price": a + 1.0})
    encoding = open_encoding(HashOptions(crosses=2, numeric=["price"]), table, table.names)
    assert find_relations(encoding.code(table)) == []


def test_the_last_row_counts():
    town = np.arange(100_000) % 12
    county = town // 4
    county[-1] = 1
    assert find_relations(rows_of(town=town, county=county)) == [Relation("disconnected", "town", "county", 2)]


@pytest.mark.parametrize("seed", range(30))
def test_sets_are_the_rank_that_two_features_lose(seed):
    a, b = np.random.default_rng(seed).integers(0, 14, (2, 18))
    dummies = np.hstack([pd.get_dummies(a), pd.get_dummies(b)]).astype(float)
    found = relations_among([Grouping("a", a, 14), Grouping("b", b, 14)])
    assert (found[0].n_sets if found else 1) == dummies.shape[1] - np.linalg.matrix_rank(dummies)
