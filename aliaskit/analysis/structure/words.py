"""Write an alias structure as sentences and equations.

Equations are in the model's own columns. The verdict speaks only of terms and variables, so that it reads the same
however the factors are coded.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction as Ratio
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from aliaskit.analysis.structure.fraction import Effect, Fraction
from aliaskit.analysis.structure.matrix import INTERCEPT
from aliaskit.analysis.structure.relations import Relation, describe_relation
from aliaskit.base.wording import capitalised, counted, listing, printable, quoted

if TYPE_CHECKING:
    from aliaskit.analysis.structure.result import AliasStructure

# The customary line for a variance inflation factor, applied to its geometric mean over a term's columns.
HIGH_INFLATION = 10
_MOST_SENTENCES = 5
_ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X")


def equation(column: str, others: Sequence[str], weights: Sequence[float], n_more: int = 0) -> str:
    """Columns whose weights have one size share a bracket."""
    by_size: dict[str, list[tuple[str, float]]] = {}
    for name, weight in zip(others, weights, strict=True):
        by_size.setdefault(_size(weight), []).append((printable(name), weight))
    parts = []
    for size, members in by_size.items():
        if size == "1":
            parts += members
            continue
        sign = members[0][1]
        inner = _signed_sum([(name, weight * sign) for name, weight in members])
        inner = f"({inner})" if len(members) > 1 else inner
        parts.append((f"{inner} / {size[2:]}" if size.startswith("1/") else f"{size} * {inner}", sign))
    rest = f" + … ({counted(n_more, 'more column')})" if n_more else ""
    return f"{printable(column)} = {_signed_sum(parts) or '0'}{rest}"


def chain(effects: Sequence[Effect]) -> str:
    return " = ".join("-" * (sign < 0) + (printable(":".join(factors)) or "I") for factors, sign in effects)


def verdict(result: "AliasStructure") -> list[str]:
    sentences = [*_rank(result.summary, result.parameters), *_dropped(result.parameters)]
    is_encoded = result.parameters["input"] == "encoder"
    relations = [_relation(Relation(*record), is_encoded) for record in result._relations]
    sentences += _first_few(relations, "relation", "relations")
    if not is_encoded:
        terms = result.terms
        short = terms.index[terms["df_estimable"] < terms["df"]]
        sentences += _first_few([_term(result, name) for name in short[:_MOST_SENTENCES]], "term", "terms", len(short))
    sentences += _fraction(result._fraction)
    sentences += [] if result.alias_matrix is None else [_omitted(result._biased)]
    return [*sentences, *_inflation(result.terms), *_weights(result.parameters)]


def baselines(levels: Mapping[str, str], shown: Sequence[str]) -> list[str]:
    """Explain column names such as a[T.q], if the `shown` text has any. `levels` holds each variable's baseline."""
    text = "".join(shown)
    if "[T." not in text:
        return []
    named = [f"{quoted(level)} for {quoted(name)}" for name, level in levels.items() if f"{name}[T." in text]
    meaning = "A column such as a[T.q] is 1 in the rows where a is q. Each category's baseline has no column."
    return [meaning + f" The baseline is {listing(named, 12)}." * bool(named)]


def _size(weight: float) -> str:
    ratio = Ratio(abs(weight)).limit_denominator(100)
    is_simple = abs(ratio - abs(weight)) <= 1e-12 * abs(weight) and ratio.numerator < 20
    return str(ratio) if is_simple else f"{abs(weight):.12g}"


def _signed_sum(parts: Sequence[tuple[str, float]]) -> str:
    if not parts:
        return ""
    (first, sign), *rest = parts
    return "-" * (sign < 0) + first + "".join(f" {'-' if weight < 0 else '+'} {name}" for name, weight in rest)


def _first_few(sentences: list[str], noun: str, table: str, total: int | None = None) -> list[str]:
    n_more = (total or len(sentences)) - _MOST_SENTENCES
    rest = [f"The table '{table}' has {counted(n_more, f'more such {noun}')}."] if n_more > 0 else []
    return sentences[:_MOST_SENTENCES] + rest


def _rank(summary: pd.Series, parameters: dict[str, Any]) -> Iterator[str]:
    opening = f"The design has {counted(summary['n_columns'], 'column')} and rank {summary['rank']:,}"
    n_lost = summary["n_columns"] - summary["rank"]
    # In a formula, the baselines decide whether an empty cell gives a column of zeros or a sum of other columns.
    n_empty = summary["n_empty"] if parameters["input"] == "encoder" else 0
    if not n_lost:
        yield f"{opening}, so every coefficient can be estimated."
    else:
        predicate = "is a combination" if n_lost == 1 else "are combinations"
        yield f"{opening}: {counted(n_lost, 'column')} {predicate} of earlier ones."
    if n_empty:
        yield f"Of those, {n_empty:,} {'is' if n_empty == 1 else 'are'} zero in every row."
    if n_lost and summary["rank"] == summary["n_rows"]:
        yield f"It has only {counted(summary['n_rows'], 'row')}, so its rank can be no higher."


def _dropped(parameters: dict[str, Any]) -> Iterator[str]:
    if parameters["n_dropped"]:
        name = parameters["most_missing"]
        cause = "a weight of zero" if name is None else f"a missing value, most often in {quoted(name)}"
        rows = counted(parameters["n_rows"], "row")
        yield f"That is on {rows}, leaving out {parameters['n_dropped']:,} with {cause}."


def _relation(relation: Relation, is_encoded: bool) -> str:
    opening = capitalised(describe_relation(relation))
    if is_encoded:  # Where levels share columns, a coarser feature can add what the finer one has lost.
        return f"{opening}."
    if relation.kind == "nested" and relation.n_sets == 2:  # One wording, for two levels as numbers or as text.
        return _relation(replace(relation, kind="constant"), is_encoded)
    consequences = {
        "nested": f"so {quoted(relation.other)} adds nothing to {quoted(relation.feature)}",
        "duplicate": "so either adds nothing to the other",
        "disconnected": "so levels in different sets cannot be compared in a model with both",
        "constant": f"so it adds nothing to {quoted(relation.feature)}",
    }
    return f"{opening}, {consequences[relation.kind]}."


def _term(result: "AliasStructure", name: str) -> str:
    term = result.terms.loc[name]
    freedom = "1 degree of freedom" if term["df"] == 1 else f"{term['df']:,} degrees of freedom"
    kept = f"{term['df_estimable']:,}" if term["df_estimable"] else "none"
    opening = f"{quoted(name)} has {freedom} and keeps {kept}"
    causes = []
    n_cells = int(term["n_empty_cells"])
    if n_cells and term["aliased_with"] != [INTERCEPT]:
        cells = sorted(result.empty_cells.query("term == @name")["cell"])
        shown = "; ".join([printable(cell, 80) for cell in cells[:2]] + ["…"] * (n_cells > 2))
        causes.append(f"{counted(n_cells, 'cell')} {'is' if n_cells == 1 else 'are'} empty ({shown})")
    # Empty cells alias an interaction with its own lower-order terms. Only other terms are a separate cause.
    own = set(result._variables[name])
    partners = [
        other for other in term["aliased_with"] if other != INTERCEPT and not set(result._variables[other]) <= own
    ]
    if partners or (term["aliased_with"] and not causes):
        names = ["itself" if other == name else quoted(other) for other in partners or term["aliased_with"]]
        causes.insert(0, f"it is aliased with {listing(names)}")
    zeros = "the rest belong to levels that have no rows" if term["df_estimable"] else "it is zero in every row"
    return f"{opening}: {', and '.join(causes or [zeros])}."


def _fraction(fraction: Fraction | None) -> Iterator[str]:
    if fraction is None:
        return
    resolution = fraction["resolution"]
    if resolution is None:
        grade = f"over {2 * fraction['order']}"
    else:
        grade = _ROMAN[resolution - 1] if resolution <= len(_ROMAN) else str(resolution)
    meanings = {
        2: ": some main effects are aliased with each other",
        3: ": some main effects are aliased with two-factor interactions",
        4: ": main effects are clear of two-factor interactions, but some of those are aliased with each other",
    }
    meaning = meanings.get(resolution or 0, "")
    if resolution is not None and resolution > 4:
        meaning = ": main effects and two-factor interactions are all clear of each other"
    size = f"2^({len(fraction['factors'])}-{fraction['n_generators']})"
    factors = listing([quoted(name) for name in fraction["factors"]], 6)
    yield f"The factors {factors} form a regular {size} fraction of resolution {grade}{meaning}."


def _omitted(biased: list[str]) -> str:
    names = [quoted(name) for name in biased if name != INTERCEPT]
    if not names:
        return f"The omitted terms would bias no term's average effect{', only the intercept' * bool(biased)}."
    return f"If the omitted terms have effects, they bias the estimated effect of {listing(names)}."


def _weights(parameters: dict[str, Any]) -> Iterator[str]:
    if parameters.get("weights_unknown"):
        yield f"Inflation is left blank, because for {parameters['model']} it depends on more than the model's columns."
    elif parameters.get("needs_fit"):
        yield "The model is not fitted yet. A fit weights its rows, so pass the fit for its own inflation."


def _inflation(terms: pd.DataFrame) -> Iterator[str]:
    inflation = terms["se_inflation"][np.isfinite(terms["se_inflation"])]
    high = inflation[inflation**2 >= HIGH_INFLATION]
    if high.empty:
        return
    worst = np.log(high).round(6).idxmax()  # Rounding error must not choose between equals.
    factor = f"{high.max():,.1f}" if high.max() < 100 else f"{high.max():,.0f}"
    averaged = ", on average over its columns" if terms["df_estimable"][worst] > 1 else ""
    others = f" For {counted(len(high) - 1, 'other term')} it is over 3." if len(high) > 1 else ""
    effect = f"multiplies the standard error of {quoted(worst)} by {factor}{averaged}"
    yield f"Correlation with other terms {effect}.{others}"
