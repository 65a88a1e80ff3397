"""Read the text of a formula: its terms, its fixed effects, its outcome, and the columns that they need.

formulaic does the parsing. Its language looks like R's, but the code inside a term is Python. So where the two would
silently give different models, as for `I(x^2)`, the formula is refused with the spelling to use.
"""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser import DefaultFormulaParser
from formulaic.parser.algos.tokenize import tokenize
from formulaic.parser.types import ASTNode, Factor, Term, Token

from aliaskit.analysis.structure.variables import ONE, columns_read, plain_column, python_nodes
from aliaskit.base.errors import InputError, option
from aliaskit.base.wording import printable, quoted

MAX_TERMS = 5000


class ParsedFormula:
    """A formula, or a list of features, with the omitted terms of `against`. `names` are what a dot stands for.

    Attributes
    ----------
    fitted, omitted : the terms of the model, and those of `against` that it lacks.
    categorical : for each feature or fixed effect, by its name, the columns whose combinations are its levels.
    factors : the other variables of those terms.
    outcomes : the variables left of `~`.
    """

    def __init__(self, formula: str | Sequence[str], against: str | None, names: Sequence[str] | None = None) -> None:
        if isinstance(formula, str):
            model, effects = _split_at_bar(formula)
            in_effects = {name for columns in effects for name in columns}
            terms, self.outcomes = _parse(model, "The formula", names and [n for n in names if n not in in_effects])
        else:  # Names from a file may be anything, so they are never parsed.
            effects = [[name] for name in formula]
            terms, self.outcomes = [ONE], []
        omitted = []
        if against is not None:
            available = names and [name for name in names if name not in _columns_read(self.outcomes)]
            omitted = _parse(against, option("against"), available)[0]
        # A fixed effect can also be a number in another term, as in `x:year | year`, and then needs another name.
        taken = {factor.expr for factor in _factors(terms + omitted)} if isinstance(formula, str) else set()
        self.categorical = {f"C({n})" if (n := "^".join(each)) in taken else n: each for each in effects}
        # Fixed effects come first, so that they keep their degrees of freedom and a covariate is what is aliased.
        first = [ONE] * (ONE in terms) + [Term([Factor(name, eval_method="lookup")]) for name in self.categorical]
        self.fitted = list(dict.fromkeys(first + terms))
        known = {frozenset(term.factors) for term in [*self.fitted, ONE]}
        self.omitted = [term for term in omitted if frozenset(term.factors) not in known]
        if against is not None and not self.omitted:
            raise InputError(f"{option('against')} has no term that the model leaves out; got {quoted(against)}.")
        if (n_terms := len(self.fitted + self.omitted)) > MAX_TERMS:
            raise InputError(f"The model has {n_terms:,} terms, past the limit of {MAX_TERMS:,}. Use fewer.")
        self.factors = [each for each in _factors(self.fitted + self.omitted) if each.expr not in self.categorical]

    @property
    def columns(self) -> list[str]:
        """Every column that the terms read."""
        categories = [name for columns in self.categorical.values() for name in columns]
        return list(dict.fromkeys(categories + _columns_read(self.factors)))

    @property
    def outcome_columns(self) -> list[str]:
        return _columns_read(self.outcomes)

    @property
    def categories(self) -> list[str]:
        """The columns that are only ever read as categories, so that a file's 01 and 1 can stay two levels."""
        others = _columns_read([factor for factor in self.factors if plain_column(factor) in (None, factor.expr)])
        return [name for name in self.columns if name not in others]


def variables_of(term: Term) -> list[Factor]:
    """A term's factors, without constants such as the 2 of `2:x`."""
    return [factor for factor in term.factors if factor.eval_method is not Factor.EvalMethod.LITERAL]


def _factors(terms: Sequence[Term]) -> list[Factor]:
    return list(dict.fromkeys(factor for term in terms for factor in variables_of(term)))


def _columns_read(factors: Sequence[Factor]) -> list[str]:
    return list(dict.fromkeys(name for factor in factors for name in columns_read(factor)))


def _split_at_bar(text: str) -> tuple[str, list[list[str]]]:
    """The text before `|`, and the columns of each fixed effect after it. `a^b` has a level for each pair."""
    with _reading(text, "The formula"):
        tokens = list(tokenize(text))
    bar = next((token for token in tokens if token.kind is Token.Kind.OPERATOR and token.token == "|"), None)
    if bar is None:
        return text, []
    after = tokens[tokens.index(bar) + 1 :]
    columns = [plain_column(t.to_factor()) for t in after[::2] if t.kind in (Token.Kind.NAME, Token.Kind.PYTHON)]
    joints = ["+", *map(str, after[1::2])]
    if 2 * len(columns) != len(after) + 1 or None in columns or not set(joints) <= {"+", "^", ":"}:
        raise InputError(
            f"The formula {quoted(text)} cannot be read. After | come fixed effects alone, as in 'x | firm + year' or "
            "'x | firm^year'. Leave out random effects and instruments, and write a varying slope as x:C(firm)."
        )
    effects: list[list[str]] = []
    for joint, column in zip(joints, columns, strict=True):
        if joint == "+":
            effects.append([])
        effects[-1].append(str(column))
    return text[: bar.source_start], effects


@contextmanager
def _reading(text: str, what: str) -> Iterator[None]:
    try:
        yield
    except (FormulaicError, SyntaxError, ValueError) as error:
        reason = printable(str(error).partition("\n")[0], 200)
        raise InputError(f"{what} {quoted(text)} cannot be read: {reason}") from None


def _parse(text: str, what: str, names: Sequence[str] | None) -> tuple[list[Term], list[Factor]]:
    """The terms right of any `~`, and the variables left of it."""
    context = {} if names is None else {"__formulaic_variables_available__": names}
    with _reading(text, what):
        formula = Formula(text, _context=context)
    right = getattr(formula, "rhs", formula)
    if not isinstance(right, SimpleFormula):
        raise InputError(f"{what} {quoted(text)} has several parts. Join its terms with + in place of |.")
    left = getattr(formula, "lhs", None)
    outcomes = _factors(list(left)) if isinstance(left, SimpleFormula) else []
    _refuse_lost_powers(DefaultFormulaParser().get_ast(text))
    for factor in _factors(list(right)) + outcomes:
        _refuse_r_operators(factor)
    return list(right), outcomes


def _refuse_lost_powers(tree: Any) -> None:
    """`x**2`, `x*x` and `x:x` cross x with itself, which gives x again and never its square."""
    nodes = [tree]
    for node in nodes:
        if not isinstance(node, ASTNode):
            continue
        nodes += node.args
        if len(node.args) == 2 and all(isinstance(operand, Token) for operand in node.args):
            base, other = map(str, node.args)
            symbol = node.operator.symbol
            if symbol in ("**", "^") or (symbol in ("*", ":") and base == other):
                power = 2 if base == other else other
                raise InputError(
                    f"In a formula, {quoted(base + symbol + other)} means just {quoted(base)}. For the power, write "
                    f"I({printable(base)}**{power})."
                )


def _refuse_r_operators(factor: Factor) -> None:
    for node in python_nodes(factor):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.BitXor):
            raise InputError(
                f"In {quoted(factor.expr)}, ^ is Python's exclusive or. For a power, write ** in its place."
            )
        operands = [node.left, *node.comparators] if isinstance(node, ast.Compare) else []
        if any(isinstance(getattr(operand, "op", None), ast.BitAnd | ast.BitOr) for operand in operands):
            raise InputError(
                f"In {quoted(factor.expr)}, Python applies & and | before it compares. Put each comparison in "
                "brackets, as in I((x > 1) & (z < 2))."
            )
