"""Build a formula's model matrix: the columns and names that formulaic would give, at any number of levels.

Each variable is coded once, as a sparse matrix. formulaic is asked only which coding each term uses, and the columns
of an interaction are then products of those matrices.
"""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.parser.types import Factor, Term

from aliaskit.analysis.structure.matrix import INTERCEPT, Columns, ModelMatrix, check_columns
from aliaskit.analysis.structure.parsing import ParsedFormula, variables_of
from aliaskit.analysis.structure.variables import (
    ONE,
    Variable,
    categorical,
    columns_read,
    missing_rows,
    read_variable,
    scale_of,
)
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.io.frames import Table
from aliaskit.linalg.rank_basis import check_entries


def read_formula(table: Table, formula: str | Sequence[str], against: str | None) -> ModelMatrix:
    """A list of names in place of a formula stands for an intercept and those columns as categories."""
    parsed = ParsedFormula(formula, against, table.names)
    frame, is_missing = _read_rows(table, parsed)
    is_kept = ~reduce(np.logical_or, is_missing.values(), np.zeros(len(frame), bool))
    most_missing = None if is_kept.all() else max(is_missing, key=lambda name: is_missing[name].sum())
    if not is_kept.any():
        raise InputError(
            f"Every row has a missing value, most often in {quoted(most_missing)}. Fill it or leave it out."
        )
    variables = {name: categorical(name, _combined(frame[each][is_kept])) for name, each in parsed.categorical.items()}
    variables |= {str(factor.expr): read_variable(factor, frame, is_kept) for factor in parsed.factors}
    blocks = _term_columns(parsed.fitted + parsed.omitted, variables, int(is_kept.sum()))
    fitted = blocks[: len(parsed.fitted)]
    if not sum(len(block.names) for block in fitted):
        raise InputError(f"The formula {quoted(formula)} makes no columns. Name at least one term.")
    terms = {_name(term): _variable_names(term) for term in parsed.fitted}
    if len(terms) < len(fitted):
        raise InputError(f"A column named {quoted(INTERCEPT)}, or named like another term, is ambiguous. Rename it.")
    return ModelMatrix(
        Columns.joined(fitted).checked(),
        terms,
        term=np.repeat(np.arange(len(fitted)), [len(block.names) for block in fitted]),
        source={"input": "formula", "formula" if isinstance(formula, str) else "features": formula, "against": against},
        groupings=[variable.grouping for variable in variables.values() if variable.grouping],
        labels={name: variable.labels for name, variable in variables.items() if variable.labels is not None},
        numeric={name: variable.full for name, variable in variables.items() if variable.reduced is None},
        omitted=Columns.joined(blocks[len(fitted) :]).checked() if parsed.omitted else None,
        omitted_terms=[_variable_names(term) for term in parsed.omitted],
        n_dropped=int((~is_kept).sum()),
        most_missing=most_missing,
    )


def _combined(columns: pd.DataFrame) -> pd.Series:
    """One column as it is. Several give a level for each combination that occurs."""
    levels = (columns[name] for name in columns)
    return reduce(lambda first, second: first.astype(str) + ", " + second.astype(str), levels)


def _variable_names(term: Term) -> list[str]:
    return [str(factor.expr) for factor in variables_of(term)]


def _name(term: Term) -> str:
    return INTERCEPT if term == ONE else ":".join(str(factor.expr) for factor in term.factors)


def _read_rows(table: Table, parsed: ParsedFormula) -> tuple[pd.DataFrame, dict[str, Array]]:
    """The columns that are read, and where each variable is missing. The outcome need not be in the table."""
    outcomes = [factor for factor in parsed.outcomes if set(columns_read(factor)) <= set(table.names)]
    wanted = parsed.columns + [name for factor in outcomes for name in columns_read(factor)]
    names = table.find(list(dict.fromkeys(wanted)) or table.names[:1], "column")
    frame = table.with_rows(names, "alias_structure").to_pandas(names)
    is_missing = {name: frame[columns].isna().any(axis=1).to_numpy() for name, columns in parsed.categorical.items()}
    return frame, is_missing | {str(factor.expr): missing_rows(factor, frame) for factor in parsed.factors + outcomes}


def _term_columns(terms: list[Term], variables: Mapping[str, Variable], n_rows: int) -> list[Columns]:
    codings = _codings(terms, variables)
    n_columns = 0
    for term, products in zip(terms, codings, strict=True):
        n_columns += sum(math.prod(len(part.names) for part in product) for product in products)
        check_columns(n_columns, f"Up to the term {quoted(_name(term))}, the model")
    found = []
    n_entries = 0.0
    for term, products in zip(terms, codings, strict=True):
        n_entries += sum(_entries_by_row(product, n_rows).sum() for product in products)
        check_entries(n_entries)
        columns = Columns.of_products(products, n_rows)
        columns.values.data *= math.prod(scale_of(factor) for factor in set(term.factors) - set(variables_of(term)))
        columns.values.eliminate_zeros()
        found.append(columns)
    return found


def _codings(terms: list[Term], variables: Mapping[str, Variable]) -> list[list[list[Columns]]]:
    """For each term, the products of coded variables that make it up.

    Whether a variable takes its full or its reduced coding depends only on the terms and on which variables add up to
    an intercept. So formulaic is asked about two made-up rows.
    """
    stand_ins = {f"v{at}": variable for at, variable in enumerate(variables.values())}
    keys = {variable.name: Factor(key, eval_method="lookup") for key, variable in stand_ins.items()}
    columns: dict[str, Any] = {"row": [0.0, 1.0]}
    for key, variable in stand_ins.items():
        columns[key] = [0.0, 1.0] if variable.reduced is None else pd.Categorical([0, 1])
    made_up = [Term([keys[factor.expr] for factor in variables_of(term)] or ONE.factors) for term in terms]
    matrix = Formula(made_up, _ordering="none").get_model_matrix(pd.DataFrame(columns), output="numpy")

    def coded(scoped: Any) -> Columns:
        variable = stand_ins[scoped.factor.expr]
        return variable.reduced if scoped.reduced and variable.reduced else variable.full

    return [[[*map(coded, part.factors)] for part in term.scoped_terms] for term in matrix.model_spec.structure]


def _entries_by_row(product: Sequence[Columns], n_rows: int) -> Array:
    return reduce(np.multiply, (np.diff(part.values.indptr) for part in product), np.ones(n_rows))
