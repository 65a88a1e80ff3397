"""The encoders that `compare` lines up, each able to encode a fold from that fold's training rows alone."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.compare import by_level, ordinal_target
from aliaskit.analysis.compare.design import SharedDesign, code_in_order
from aliaskit.analysis.compare.fold import Coded, Encoded, Fold
from aliaskit.analysis.compare.names import ALLOCATING, BUILT_IN, HASHES, OWN_ROW
from aliaskit.analysis.compare.user_encoders import UserEncoder, reads_text
from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.types import Estimator
from aliaskit.base.wording import quoted
from aliaskit.data.rows import Rows
from aliaskit.encoders.allocation import checked_budget
from aliaskit.encoders.effect.cross_fitting import CrossFit
from aliaskit.encoders.effect_aware import EffectAwareEncoder
from aliaskit.encoders.frequency_aware import FrequencyAwareEncoder
from aliaskit.encoders.hashed import HashEncoder
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions
from aliaskit.io.covariates import Covariate, Terms, covariate_forms
from aliaskit.io.frames import Table
from aliaskit.io.sample import Sample

Rule: TypeAlias = Callable[[Fold, Coded], Iterable[Encoded]]


@dataclass(frozen=True)
class Contender:
    """An encoder, with a row of the table for each of its `budgets`. None is for an encoder that has no budget."""

    name: str
    encode: Callable[[Fold], Iterable[Encoded]]
    budgets: tuple[int | None, ...] = (None,)
    # Whether its training rows can look unlike new ones, so that it is fitted anew in the folds that tune the penalty.
    is_refitted: bool = False


@dataclass(frozen=True)
class Request:
    """The built-in rows that are wanted, and the user's own transformers."""

    built_in: list[str]
    own: dict[str, Estimator]

    @classmethod
    def read(cls, encoders: object, encoder: Estimator, design: SharedDesign) -> "Request":
        """The user's transformers join the built-in ones, unless some of those are named or the feature is text."""
        given = _named(encoders)
        named = [checks.choice("encoder", item, BUILT_IN) for _, item in given if isinstance(item, str)]
        own = _checked([(str(name), item) for name, item in given if not isinstance(item, str)], encoder is not None)
        has_vectorizers = any(map(reads_text, own.values()))
        if has_vectorizers and len(design.plan.inputs) > 1:
            raise InputError(
                f"A vectorizer reads one text feature; got {len(design.plan.inputs)}. Name one in features."
            )
        if has_vectorizers and encoder is None:
            wanted = {"none", *named}
        elif named:
            wanted = {"none", "one-hot", *named}
        else:
            wanted = set(BUILT_IN)
            if not design.hasher.scheme.has_signs:
                wanted.remove("signed-hash")
            if encoder is not None and design.widths[0] < len(design.plan.names):
                wanted -= set(ALLOCATING)
        if wanted & set(ALLOCATING):
            checked_budget(design.widths[0], len(design.plan.names))
        if "signed-hash" in wanted:
            replace(design.options, signed=True).resolve(design.plan.inputs)  # It refuses a tool that has no signs.
        return cls([name for name in BUILT_IN if name in wanted and name not in own], own)

    @property
    def needs_rows(self) -> bool:
        return self.built_in != ["none"]


def _named(encoders: object) -> list[tuple[object, Estimator]]:
    if encoders is None:
        return []
    if isinstance(encoders, Mapping):
        return list(encoders.items())
    several = encoders if isinstance(encoders, list | tuple) else [encoders]
    return [item if isinstance(item, tuple) else (type(item).__name__, item) for item in several]


def _checked(own: list[tuple[str, Estimator]], has_own_row: bool) -> dict[str, Estimator]:
    names = ["none", *[OWN_ROW] * has_own_row, *(name for name, _ in own)]
    for name, transformer in own:
        if not hasattr(transformer, "fit_transform") or isinstance(transformer, type):
            raise InputError(f"The encoder {quoted(name)} must be a transformer with fit_transform.")
        if names.count(name) > 1:
            raise InputError(f"Two encoders are called {quoted(name)}. Pass encoders as a dict of distinct names.")
    return dict(own)


def line_up(
    request: Request, encoder: Estimator, design: SharedDesign, rows: Rows | None, sample: Sample
) -> list[Contender]:
    """`none`, then the reference, then the rest."""
    contenders = [Contender("none", lambda fold: [fold.blank()])]
    if rows is not None:
        contenders += [_built_in(name, design, rows) for name in request.built_in[1:]]
    if rows is not None and encoder is not None:
        contenders.append(_own_row(encoder, design, rows, sample))
    contenders += [_own(name, transformer, design, sample) for name, transformer in request.own.items()]
    return sorted(contenders, key=lambda contender: (contender.name != "none", contender.name != "one-hot"))


def _built_in(name: str, design: SharedDesign, rows: Rows) -> Contender:
    widths = design.widths
    if name in HASHES:
        hashers = [design.hasher_at(width, signed=name == "signed-hash") for width in widths]
        return Contender(name, _on_shared_rows(_hashing(hashers, rows)), tuple(widths))
    rules: dict[str, Rule] = {
        "one-hot": lambda _, coded: [by_level.one_hot(coded)],
        "ordinal": lambda _, coded: [ordinal_target.ordinal(coded)],
        "target": lambda fold, coded: [ordinal_target.target(fold, coded)],
        "pooled": partial(_pooled, widths),
        "frequency-aware": partial(_frequency_aware, [FrequencyAwareEncoder(width) for width in widths]),
        "effect-aware": lambda fold, coded: _effect_aware(widths, fold.train.terms, fold, coded),
    }
    budgets = tuple(widths) if name in ALLOCATING else (None,)
    return Contender(name, _on_shared_rows(rules[name]), budgets, is_refitted=name == "ordinal")


def _own_row(encoder: Estimator, design: SharedDesign, rows: Rows, sample: Sample) -> Contender:
    """A vectorizer scales a row after hashing it, which no assignment of levels to columns can do."""
    if design.is_own_hash and not reads_text(encoder):
        return Contender(OWN_ROW, _on_shared_rows(_hashing([design.hasher], rows)), (design.hasher.n_columns,))
    return _own(OWN_ROW, encoder, design, sample)


def _own(name: str, transformer: Estimator, design: SharedDesign, sample: Sample) -> Contender:
    """Our own encoders are run on codes, each over the features of its own design."""
    table = Table(sample.features)
    if type(transformer) is HashEncoder:
        encoding = Encoding.of_options(HashOptions.of(transformer), table.names)
        rows = code_in_order(encoding, table)
        assert encoding.hasher is not None
        return Contender(name, _on_own_rows(_hashing([encoding.hasher], rows), rows))
    if type(transformer) is FrequencyAwareEncoder:
        rows = code_in_order(Encoding(name, transformer.plan_for(table.names), None), table)
        return Contender(name, _on_own_rows(partial(_frequency_aware, [transformer]), rows))
    if type(transformer) is EffectAwareEncoder:
        wanted = set(covariate_forms(transformer.covariates))
        covariates = [covariate for covariate in sample.covariates if covariate.name in wanted]
        if len(covariates) == len(wanted):
            rows = code_in_order(Encoding(name, transformer.plan_for(table.names), None), table)
            rule = partial(_own_effect_aware, transformer.n_columns, covariates, len(sample.response))
            return Contender(name, _on_own_rows(rule, rows))
    opaque = UserEncoder.of(name, transformer, sample.features, design.plan)
    return Contender(name, lambda fold: [opaque.encode(fold)], is_refitted=True)


def _on_shared_rows(rule: Rule) -> Callable[[Fold], Iterable[Encoded]]:
    def encode(fold: Fold) -> Iterable[Encoded]:
        assert fold.coded is not None
        return rule(fold, fold.coded)

    return encode


def _on_own_rows(rule: Rule, rows: Rows) -> Callable[[Fold], Iterable[Encoded]]:
    return lambda fold: rule(fold, Coded.of(rows, fold.train.rows, fold.test.rows))


def _hashing(hashers: Sequence[Hasher], rows: Rows) -> Rule:
    """A hash learns nothing from a fold, so each level is hashed once."""
    assignments = [by_level.without_empty_columns(hasher.assign(rows.levels)) for hasher in hashers]

    def encode(_: Fold, coded: Coded) -> Iterable[Encoded]:
        for hasher, assignment in zip(hashers, assignments, strict=True):
            yield replace(by_level.assigned(coded, assignment), width=hasher.n_columns)

    return encode


def _pooled(budgets: Sequence[int], _: Fold, coded: Coded) -> Iterable[Encoded]:
    for budget in budgets:
        yield by_level.assigned(coded, by_level.pooled(coded.train.levels, budget))


def _frequency_aware(encoders: Sequence[FrequencyAwareEncoder], _: Fold, coded: Coded) -> Iterable[Encoded]:
    for encoder in encoders:
        yield by_level.assigned(coded, by_level.frequency_aware(coded.train.levels, encoder))


def _effect_aware(budgets: Sequence[int], terms: Terms, fold: Fold, coded: Coded) -> Iterable[Encoded]:
    """The effects are fitted once, and only their grouping depends on the width."""
    fit = CrossFit.of(coded.train, fold.train.response, fold.cross_fitting_splits(), terms)
    for budget in budgets:
        grouped = fit.grouped(budget)
        assignment = grouped.lookup.assign(coded.train.levels)
        yield Encoded(grouped.matrix(), by_level.product(coded.test_matrix, assignment), assignment.n_columns)


def _own_effect_aware(
    budget: int, covariates: Sequence[Covariate], n_rows: int, fold: Fold, coded: Coded
) -> Iterable[Encoded]:
    terms = Terms.of(covariates, n_rows, fold.train.rows).take(fold.train.rows)
    return _effect_aware([budget], terms, fold, coded)
