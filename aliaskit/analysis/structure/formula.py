"""From a formula to the model matrix that formulaic would build, at any number of levels."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from scipy import sparse

from aliaskit.analysis.structure.matrix import INTERCEPT, Columns, ModelMatrix, check_columns
from aliaskit.analysis.structure.variables import (
    ONE,
    Variable,
    categorical,
    columns_read,
    missing_rows,
    plain_column,
    read_variable,
    scale_of,
)
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array
from aliaskit.base.wording import printable, quoted
from aliaskit.io.frames import Table
from aliaskit.linalg.rank_basis import check_entries

MAX_TERMS = 5000


class ParsedFormula:
    """The terms of a formula and of `against`, and the columns that they read. `names` are what a dot stands for."""

    def __init__(self, formula: str | Sequence[str], against: str | None, names: Sequence[str] | None = None) -> None:
        if isinstance(formula, str):
            self.fitted, self.outcomes = _parse(formula, "The formula", names)
        else:  # Names from a file may be anything, so they are never parsed.
            self.fitted = [ONE, *(Term([Factor(name, eval_method="lookup")]) for name in formula)]
            self.outcomes = []
        self.omitted = []
        if against is not None:
            available = names and [name for name in names if name not in self.outcomes]
            known = {frozenset(term.factors) for term in [*self.fitted, ONE]}
            terms = _parse(against, option("against"), available)[0]
            self.omitted = [term for term in terms if frozenset(term.factors) not in known]
            if not self.omitted:
                raise InputError(f"{option('against')} has no term that the model leaves out; got {quoted(against)}.")
        terms = self.fitted + self.omitted
        if len(terms) > MAX_TERMS:
            raise InputError(f"The model has {len(terms):,} terms, past the limit of {MAX_TERMS:,}. Use fewer.")
        self.factors = list(dict.fromkeys(factor for term in terms for factor in _variables(term)))

    @property
    def columns(self) -> list[str]:
        return _columns_read(self.fitted + self.omitted)

    @property
    def categories(self) -> list[str]:
        """The columns that appear only as `C(x)`, so that a file's 01 and 1 can stay two levels."""
        wrapped = [factor for factor in self.factors if plain_column(factor) not in (None, factor.expr)]
        elsewhere = {name for factor in self.factors if factor not in wrapped for name in columns_read(factor)}
        return [name for factor in wrapped for name in columns_read(factor) if name not in elsewhere]


def read_formula(table: Table, formula: str | Sequence[str], against: str | None) -> ModelMatrix:
    """A list of names in place of a formula stands for an intercept and those columns as categories."""
    is_list = not isinstance(formula, str)
    parsed = ParsedFormula(formula, against, table.names)
    frame, gaps = _read_rows(table, parsed)
    is_kept = ~reduce(np.logical_or, gaps.values(), np.zeros(len(frame), bool))
    most_missing = None if is_kept.all() else max(gaps, key=lambda name: gaps[name].sum())
    if not is_kept.any():
        raise InputError(
            f"Every row has a missing value, most often in {quoted(most_missing)}. Fill it or leave it out."
        )
    variables = {}
    for factor in parsed.factors:
        name = str(factor.expr)
        if is_list and name in formula:
            variables[name] = categorical(name, frame[name][is_kept])
        else:
            variables[name] = read_variable(factor, frame, is_kept)
    blocks = _term_columns(parsed.fitted + parsed.omitted, variables, int(is_kept.sum()))
    fitted = blocks[: len(parsed.fitted)]
    if not sum(len(block.names) for block in fitted):
        raise InputError(f"The formula {quoted(formula)} makes no columns. Name at least one term.")
    terms = {_name(term): [str(factor.expr) for factor in _variables(term)] for term in parsed.fitted}
    if len(terms) < len(fitted):
        raise InputError(f"A column named {quoted(INTERCEPT)}, or named like another term, is ambiguous. Rename it.")
    return ModelMatrix(
        Columns.joined(fitted).checked(),
        terms,
        term=np.repeat(np.arange(len(fitted)), [len(block.names) for block in fitted]),
        source={"input": "formula", "features" if is_list else "formula": formula, "against": against},
        groupings=[variable.grouping for variable in variables.values() if variable.grouping],
        labels={name: variable.labels for name, variable in variables.items() if variable.labels is not None},
        numbers={name: values for name, variable in variables.items() if (values := variable.numbers) is not None},
        omitted=Columns.joined(blocks[len(fitted) :]).checked() if parsed.omitted else None,
        n_dropped=int((~is_kept).sum()),
        most_missing=most_missing,
    )


def _parse(text: str, what: str, names: Sequence[str] | None) -> tuple[list[Term], list[str]]:
    """The terms right of any `~`, and the columns left of it."""
    context = {} if names is None else {"__formulaic_variables_available__": names}
    try:
        formula = Formula(text, _context=context)
    except (FormulaicError, SyntaxError, ValueError) as error:
        reason = printable(str(error).partition("\n")[0], 200)
        raise InputError(f"{what} {quoted(text)} cannot be read: {reason}") from None
    right = getattr(formula, "rhs", formula)
    if not isinstance(right, SimpleFormula):
        raise InputError(f"{what} {quoted(text)} has several parts. Join its terms with + in place of |.")
    left = getattr(formula, "lhs", None)
    return list(right), _columns_read(list(left)) if isinstance(left, SimpleFormula) else []


def _columns_read(terms: list[Term]) -> list[str]:
    return list(dict.fromkeys(name for term in terms for factor in _variables(term) for name in columns_read(factor)))


def _variables(term: Term) -> list[Factor]:
    return [factor for factor in term.factors if factor.eval_method is not Factor.EvalMethod.LITERAL]


def _name(term: Term) -> str:
    return INTERCEPT if term == ONE else ":".join(str(factor.expr) for factor in term.factors)


def _read_rows(table: Table, parsed: ParsedFormula) -> tuple[pd.DataFrame, dict[str, Array]]:
    """The columns that are read, and where each variable is missing. The outcome need not be in the table."""
    outcomes = [name for name in parsed.outcomes if name in table.names]
    names = table.find(list(dict.fromkeys(parsed.columns + outcomes)) or table.names[:1], "column")
    frame = table.with_rows(names, "alias_structure").to_pandas(names)
    gaps = {str(factor.expr): missing_rows(factor, frame) for factor in parsed.factors}
    return frame, gaps | {name: frame[name].isna().to_numpy() for name in outcomes}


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
        blocks = [reduce(_interaction, product) if product else _intercept(n_rows) for product in products]
        columns = Columns.joined(blocks) if blocks else Columns.exact([], sparse.csr_array((n_rows, 0)))
        columns.values.data *= math.prod(scale_of(factor) for factor in set(term.factors) - set(_variables(term)))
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
    made_up = [Term([keys[factor.expr] for factor in _variables(term)] or ONE.factors) for term in terms]
    matrix = Formula(made_up, _ordering="none").get_model_matrix(pd.DataFrame(columns), output="numpy")

    def coded(scoped: Any) -> Columns:
        variable = stand_ins[scoped.factor.expr]
        return variable.reduced if scoped.reduced and variable.reduced else variable.full

    return [[[*map(coded, part.factors)] for part in term.scoped_terms] for term in matrix.model_spec.structure]


def _intercept(n_rows: int) -> Columns:
    return Columns.exact([INTERCEPT], sparse.csr_array(np.ones((n_rows, 1))))


def _entries_by_row(product: Sequence[Columns], n_rows: int) -> Array:
    return reduce(np.multiply, (np.diff(part.values.indptr) for part in product), np.ones(n_rows))


def _interaction(first: Columns, second: Columns) -> Columns:
    """The product of every column of one with every column of the other, with the first changing fastest."""
    left = first.values
    right = second.values
    n_left = np.diff(left.indptr)
    n_pairs = n_left * np.diff(right.indptr)
    ends = np.append(0, np.cumsum(n_pairs))
    row = np.repeat(np.arange(len(n_pairs)), n_pairs)
    at_right, at_left = np.divmod(np.arange(ends[-1]) - ends[row], n_left[row])
    at_left += left.indptr[row]
    at_right += right.indptr[row]
    with np.errstate(over="ignore"):  # Infinite values are reported later, with the column's name.
        values = left.data[at_left] * right.data[at_right]
    columns = left.indices[at_left] + left.shape[1] * right.indices[at_right]
    names = [f"{inner}:{outer}" for outer in second.names for inner in first.names]
    precision = np.maximum.outer(second.precision, first.precision).ravel()
    return Columns(names, sparse.csr_array((values, columns, ends), (len(n_pairs), len(names))), precision)
