"""Findings as sentences, each with its figure and what to do."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from aliaskit.analysis.advice import sentences
from aliaskit.analysis.audit.level_findings import look_alikes
from aliaskit.analysis.design import Design
from aliaskit.analysis.records import Finding, Remedy
from aliaskit.base.errors import is_on_command_line, option
from aliaskit.base.wording import counted, listing, percent, quoted

Figures: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class _Words:
    """`remedy` is the decision's first, so that no finding says otherwise."""

    design: Design
    remedy: Remedy | None

    def feature(self, found: Figures) -> str:
        return quoted(self.design.levels.names[found["feature"]])

    def is_list(self, found: Figures) -> bool:
        return self.design.levels.features[found["feature"]].is_list

    def one_value(self, found: Figures) -> str:
        return "an entry" if self.is_list(found) else "a row"

    def share(self, found: Figures) -> str:
        unit = "entries" if self.is_list(found) else "rows"
        return f"{percent(found['share'])} of the {unit} of {self.feature(found)}"

    def named(self, found: Figures) -> str:
        levels = self.design.levels

        def with_count(level: int) -> str:
            is_list = levels.features[levels.feature_index[level]].is_list
            return f"{levels.phrase(level)} ({counted(levels.count[level], 'occurrence' if is_list else 'row')})"

        return listing(list(map(with_count, found["levels"])), 3, found["n_levels"])

    def place(self, level: int) -> str:
        return _place(int(self.design.assignment.column[level]))

    def fix(self, change: str | None = None, otherwise: str = "") -> str:
        """The first remedy if it deals with this, or `otherwise`."""
        remedy = self.remedy
        if remedy is None or remedy.kind in ("keep", "refit"):
            return otherwise
        if change is not None and change not in remedy.changes and not remedy.table_levels:
            return otherwise
        return f"To fix it, {sentences.action(remedy)}."

    def collisions(self, found: Figures) -> str:
        if "cost" in found:
            lead = f"Aliasing costs most in {self.feature(found)}: {sentences.about(found['cost'])} of one-hot's gain"
        elif self.design.assignment.is_single:
            lead = (
                f"The most mixed feature is {self.feature(found)}: on average, {percent(found['signal_lost'])} of "
                f"{self.one_value(found)}'s column belongs to other levels"
            )
        else:
            lead = (
                f"The most mixed feature is {self.feature(found)}: levels with no column to themselves have "
                f"{percent(found['rows_aliased'])} of its weight"
            )
        columns = [f"{_place(column['column'])} holds {self.named(column)}" for column in found["columns"]]
        worst = "costliest" if "cost" in found else "heaviest"
        return f"{lead}. Its {worst} collisions: {'; '.join(columns)}. {self.fix()}"

    def swamping(self, found: Figures) -> str:
        levels = self.design.levels
        return (
            f"Heavier levels swamp {counted(found['n_levels'], 'other level')}, which mostly get a partner's effect: "
            f"{levels.phrase(found['level'])} has {percent(found['column_share'])} of "
            f"{self.place(found['level'])}, beside {levels.phrase(found['partner'])}."
        )

    def across_features(self, found: Figures) -> str:
        levels = self.design.levels
        return (
            f"There are collisions across features: on average, other features hold {percent(found['share'])} of the "
            f"column of {self.one_value(found)} of {self.feature(found)}. For one, "
            f"{levels.phrase(found['level'])} shares {self.place(found['level'])} with "
            f"{levels.phrase(found['partner'])}."
        )

    def empty_columns(self, found: Figures) -> str:
        verb = "is" if found["n_empty"] == 1 else "are"
        return (
            f"{found['n_empty']:,} of the {self.design.assignment.n_columns:,} columns {verb} empty while "
            f"{found['n_aliased']:,} levels share."
        )

    def silent(self, found: Figures) -> str:
        return (
            f"The encoder writes nothing for {self.named(found)}: {self.share(found)}. Least squares takes that as "
            "the baseline, but a penalised model shrinks every other level toward it."
        )

    def pooled(self, found: Figures) -> str:
        return (
            f"This encoder pools levels on purpose: {self.share(found)} are in shared columns. So signal_lost measures "
            "only how mixed they are, and not what a model gives up."
        )

    def beyond_chance(self, found: Figures) -> str:
        return (
            f"Aliasing in {self.feature(found)} is far beyond chance: its {found['n_levels']:,} levels fill "
            f"{counted(found['used'], 'column')} where an ideal hash would fill about {found['expected']:,.0f}. The "
            f"keys have a pattern that this hash keeps. {self.fix('keys', 'A scheme that hashes all text has none.')}"
        )

    def equal_keys(self, found: Figures) -> str:
        way = "give each feature columns of its own" if found["is_across"] else "spell them differently"
        otherwise = f"If their effects must be told apart, {way}."
        return (
            f"No width can separate {found['n_twins']:,} levels, because their keys are equal: {self.named(found)} "
            f"are one key. Such levels hold {self.share(found)}. {self.fix('keys', otherwise)}"
        )

    def constant(self, found: Figures) -> str:
        assert self.design.hasher is not None
        setting = "- 1 in the formula" if self.design.hasher.scheme_name == "r-featurehashing" else "--noconstant"
        return (
            f"Column {found['column']} holds {found['name']}, and also {self.named(found)}. It has "
            f"{self.share(found)}. If that matters, drop the constant with {setting}."
        )

    def vanishing(self, found: Figures) -> str:
        return (
            f"Columns that resampling can empty hold {self.share(found)}: a bootstrap sample leaves each all zero at "
            "least one time in ten, which is the harmful case of near-zero variance. A penalised model copes with "
            "that, but their coefficients mean little."
        )

    def missing(self, found: Figures) -> str:
        setting = "--missing hash" if is_on_command_line() else 'missing="hash"'
        otherwise = f"If a gap says something about the outcome, give it a level: fill it with text, or set {setting}."
        return (
            f"In {percent(found['share'])} of the rows, {self.feature(found)} is missing and writes nothing. "
            f"{self.fix('missing', otherwise)}"
        )

    def identifiers(self, found: Figures) -> str:
        names = listing([quoted(name) for name in found["features"]])
        seen = (
            f"The levels of {names} hardly ever repeat, as with an identifier. They have no signal to lose, and "
            f"{found['n_levels']:,} of them only take up columns or add noise to those of others"
        )
        if self.remedy is not None and "drop" in self.remedy.changes:
            return f"{seen}, so drop them."
        return f"{seen}. You can drop them."

    def joined_lists(self, found: Figures) -> str:
        name = self.design.levels.names[found["feature"]]
        mark = found["mark"]
        setting = (
            f"--split {quoted(f'{name}:{mark}')}" if is_on_command_line() else f"split={{{quoted(name)}: {mark!r}}}"
        )
        return (
            f"The cells of {self.feature(found)} look like joined lists, such as "
            f"{self.design.levels.phrase(found['level'])}, and each combination was audited as one level. If your "
            f"pipeline hashes the items, audit them with {setting}."
        )

    def look_alikes(self, found: Figures) -> str:
        return (
            f"{found['n_twins']:,} levels of {self.feature(found)} differ only in case, spacing or Unicode form, such "
            f"as {self.named(found)}. They hold {self.share(found)}, and are encoded as different "
            "levels. If they mean the same, normalise them before encoding."
        )

    def duplicates(self, found: Figures) -> str:
        return (
            f"{quoted(found['first'])} and {quoted(found['second'])} are one feature under two names: each level of "
            f"one goes with one level of the other. The second copy spends columns on {found['n_levels']:,} levels "
            "and tells the model nothing new."
        )

    def spark_codes(self, found: Figures) -> str:
        names = listing([quoted(name) for name in found["features"]])
        return (
            f"This assumes that Spark's categoricalCols lists {names}. Otherwise Spark writes such numbers as "
            f"quantities, all in one column, which {option('numeric')} describes."
        )

    def rows_left_out(self, found: Figures) -> str:
        return (
            f"The gain in predicting {quoted(found['y'])} was measured on {counted(found['n_rows'], 'row')}. That "
            f"leaves out {found['n_dropped']:,} with a gap in the outcome or another input of the model, or with no "
            "weight."
        )

    def unseen(self, found: Figures) -> str:
        return (
            f"In the new rows, {percent(found['unseen'])} of the values of {quoted(found['feature'])} are unseen "
            f"levels, where about {found['expected']:.0%} was expected, and {percent(found['inherit'])} inherit "
            "another level's coefficient."
        )


def _place(column: int) -> str:
    return f"column {column}" if column >= 0 else "the all-zero code"


_WORDS: dict[str, Callable[[_Words, Figures], str]] = {
    "collisions": _Words.collisions,
    "swamping": _Words.swamping,
    "across features": _Words.across_features,
    "empty columns": _Words.empty_columns,
    "silent": _Words.silent,
    "pooled": _Words.pooled,
    "beyond chance": _Words.beyond_chance,
    "equal keys": _Words.equal_keys,
    "constant": _Words.constant,
    "vanishing": _Words.vanishing,
    "missing": _Words.missing,
    "identifiers": _Words.identifiers,
    "joined lists": _Words.joined_lists,
    "look-alikes": _Words.look_alikes,
    "duplicates": _Words.duplicates,
    "spark codes": _Words.spark_codes,
    "rows left out": _Words.rows_left_out,
    "unseen": _Words.unseen,
}


def sentence(finding: Finding, design: Design, remedy: Remedy | None = None) -> str:
    words = _Words(design, remedy)
    if finding.kind in _WORDS:
        return _WORDS[finding.kind](words, finding.figures).rstrip()
    action = sentences.action(remedy) if remedy and finding.remedy in remedy.changes else None
    return f"{sentences.fault(finding)}." + (f" To fix it, {action}." if action else "")


def look_alike_notes(design: Design) -> list[str]:
    return [sentence(finding, design) for finding in look_alikes(design)]
