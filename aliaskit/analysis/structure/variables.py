"""The variables of a formula, each coded as columns.

formulaic makes its columns one at a time, which takes minutes for many levels. So a plain category or number is coded
here, under formulaic's names, and only a computed variable, such as `bs(x, df=4)`, is left to it.
"""

import ast
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula
from formulaic.parser.types import Factor, Term
from scipy import sparse

from aliaskit.analysis.structure.matrix import (
    Columns,
    as_floats,
    indicator_codes,
    is_number,
    is_single_precision,
    precision_of,
)
from aliaskit.analysis.structure.relations import Grouping
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import printable, quoted

ONE = Term([Factor("1", eval_method="literal")])
_BACKTICKED = re.compile(r"`([^`]*)`")
_NOT_COLUMNS = {"np", "contr", "Diff", "Helmert", "Poly", "Sum", "Treatment", "bool", "float", "int", "str"}


@dataclass(frozen=True)
class Variable:
    """`reduced` is its coding beside an intercept, if `full` would add up to one."""

    name: str
    full: Columns
    reduced: Columns | None = None
    grouping: Grouping | None = None
    labels: pd.Index | None = None


def categorical(name: str, series: pd.Series) -> Variable:
    """Treatment contrasts, on sorted levels or on the categories that the column declares."""
    try:
        values = pd.Categorical(series)
    except (TypeError, NotImplementedError):
        raise InputError(
            f"The cells of {quoted(name)} hold lists or other containers. Pass it as a feature with an encoder."
        ) from None
    size = len(values.categories)
    entries = (np.ones(len(values)), values.codes.astype(np.int32), np.arange(len(values) + 1, dtype=np.int32))
    indicators = sparse.csr_array(entries, (len(values), size))
    labels = values.categories.tolist()
    full = Columns.exact([f"{name}[{label}]" for label in labels], indicators)
    reduced = Columns.exact([f"{name}[T.{label}]" for label in labels[1:]], indicators[:, 1:])
    return Variable(name, full, reduced, Grouping(name, indicators.indices, size), values.categories)


def read_variable(factor: Factor, frame: pd.DataFrame, is_kept: Array) -> Variable:
    """The variable in the rows that are kept. An expression such as `lag(x)` still sees all rows."""
    column = plain_column(factor)
    if column is None:
        return _computed(factor, frame, set(np.flatnonzero(~is_kept).tolist()))
    series = frame[column][is_kept]
    if column != factor.expr or not is_number(series):
        return categorical(factor.expr, series)
    values = sparse.csr_array(as_floats(series)[:, None])
    return Variable(column, Columns([column], values, precision_of(values, is_single_precision(series.dtype))))


def missing_rows(factor: Factor, frame: pd.DataFrame) -> Array:
    """Whether the variable is missing in each row."""
    column = plain_column(factor)
    if column is not None:
        return frame[column].isna().to_numpy()
    dropped: set[int] = set()
    _evaluate([Term([factor])], frame, dropped)
    is_missing = np.zeros(len(frame), bool)
    is_missing[list(dropped)] = True
    return is_missing


def plain_column(factor: Factor) -> str | None:
    """The column `x`, if the factor is `x` or `C(x)`."""
    if factor.eval_method is Factor.EvalMethod.LOOKUP:
        return str(factor.expr)
    match = re.fullmatch(r"C\((?:([^\W\d]\w*)|`([^`]*)`)\)", factor.expr)
    return match and (match[1] or match[2])


def python_nodes(factor: Factor) -> list[ast.AST]:
    """The syntax of a computed variable. A column's name is not code, and has none."""
    if plain_column(factor) is not None:
        return []
    return list(ast.walk(ast.parse(_BACKTICKED.sub("(...)", factor.expr), mode="eval")))


def columns_read(factor: Factor) -> list[str]:
    """The names in a factor that are not functions, modules or types. formulaic's own list misses the x of bs(x)."""
    if (column := plain_column(factor)) is not None:
        return [column]
    found = _BACKTICKED.findall(factor.expr)
    nodes = python_nodes(factor)
    calls = [node for node in nodes if isinstance(node, ast.Call)]
    functions = [call.func for call in calls]
    names = [node for node in nodes if isinstance(node, ast.Name)]
    bound = {node.id for node in names if isinstance(node.ctx, ast.Store)}
    bound |= {node.arg for node in nodes if isinstance(node, ast.arg)}
    found += [node.id for node in names if node not in functions and node.id not in bound | _NOT_COLUMNS]
    quotations = [part for call in calls if ast.unparse(call.func) == "Q" for part in call.args]
    found += [str(part.value) for part in quotations if isinstance(part, ast.Constant)]
    return list(dict.fromkeys(found))


def scale_of(factor: Factor) -> float:
    """The value of a literal factor, such as the 2 of `2:x`."""
    return float(ast.literal_eval(factor.expr))


def _computed(factor: Factor, frame: pd.DataFrame, dropped: set[int]) -> Variable:
    name = str(factor.expr)
    alone = _evaluate([Term([factor])], frame, dropped)
    is_single = any(is_single_precision(frame[column].dtype) for column in columns_read(factor))
    full = _columns(alone, is_single)
    beside_intercept = _columns(_evaluate([ONE, Term([factor])], frame, dropped), is_single)
    reduced = None
    if beside_intercept.names[1:] != full.names:
        reduced = beside_intercept.take(np.arange(1, len(beside_intercept.names)))
    labels = alone.model_spec.encoder_state.get(name, (None, {}))[1].get("categories")
    codes = None if labels is None else indicator_codes(full.values)
    if codes is None or codes.max() >= len(labels):
        return Variable(name, full, reduced)
    return Variable(name, full, reduced, Grouping(name, codes, len(labels)), pd.Index(labels))


def _columns(matrix: Any, is_single: bool) -> Columns:
    values = sparse.csr_array(matrix.__wrapped__, dtype=float)
    values.eliminate_zeros()
    return Columns(list(matrix.model_spec.column_names), values, precision_of(values, is_single))


def _for_arithmetic(factor: Factor, frame: pd.DataFrame) -> pd.DataFrame:
    """Make sums and powers come out as in R. In NumPy, integers overflow in silence, and True + True is True."""
    operations = [node for node in python_nodes(factor) if isinstance(node, ast.BinOp)]
    booleans = {name for name in frame if frame[name].dtype.kind == "b"}
    for node in operations:
        sides = (node.left, node.right)
        is_logical = [isinstance(side, ast.Compare) or ast.unparse(side) in booleans for side in sides]
        if isinstance(node.op, ast.Add) and all(is_logical):
            raise InputError(
                f"In {quoted(factor.expr)}, Python reads + between true-or-false values as 'or'. To count them, "
                "write 1*a + b. For 'or', write a | b."
            )
    is_arithmetic = all(isinstance(node.op, ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow) for node in operations)
    if operations and is_arithmetic and not factor.expr.startswith("C("):  # Levels keep their spelling.
        return frame.astype({name: float for name in frame if frame[name].dtype.kind in "iu"})
    return frame


def _evaluate(terms: list[Term], frame: pd.DataFrame, dropped: set[int]) -> Any:
    """Without the `dropped` rows. Rows that come out missing are added to them."""
    # Another column named C or log would hide the function.
    frame = _for_arithmetic(terms[-1].factors[0], frame[columns_read(terms[-1].factors[0])])
    try:
        with np.errstate(all="ignore"):
            return Formula(terms).get_model_matrix(frame, drop_rows=dropped, output="sparse")
    except Exception as error:  # A formula is the user's own code, and may raise anything.
        reason = printable(str(error.__cause__ or error), 200)
        hint = ". Its functions are NumPy's and formulaic's, such as np.sqrt(x), and C(x) for R's factor(x)."
        hint *= isinstance(error.__cause__, NameError)
        raise InputError(f"The formula's term {quoted(str(terms[-1]))} cannot be computed: {reason}{hint}") from error
