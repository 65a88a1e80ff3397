"""The sentences of an audit's findings.

A finding is a record with a kind and some figures. Each kind has a method of the same name here, which says what is
wrong in its first sentence. Any example, consequence or action follows in sentences of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from aliaskit.analysis.advice import sentences
from aliaskit.analysis.audit.level_findings import look_alikes
from aliaskit.analysis.design import Design
from aliaskit.analysis.records import Finding, Remedy
from aliaskit.base.errors import is_on_command_line
from aliaskit.base.wording import counted, listing, percent, quoted

Figures: TypeAlias = Mapping[str, Any]


@dataclass(frozen=True)
class _Sentences:
    """`remedy` is the first advice. A finding points to it where it helps, so that the two never disagree."""

    design: Design
    remedy: Remedy | None

    def _feature(self, found: Figures) -> str:
        return self.design.levels.feature_phrase(found["feature"])

    def _share(self, found: Figures) -> str:
        """Such as "12% of the rows of 'city'". A list can have several items in a row."""
        unit = "items in" if self.design.levels.features[found["feature"]].is_list else "rows of"
        return f"{percent(found['share'])} of the {unit} {self._feature(found)}"

    def _levels(self, found: Figures) -> str:
        levels = self.design.levels

        def with_count(level: int) -> str:
            is_list = levels.features[levels.feature_index[level]].is_list
            return f"{levels.phrase(level)} ({counted(levels.count[level], 'occurrence' if is_list else 'row')})"

        return listing(list(map(with_count, found["levels"])), 3, found["n_levels"])

    def _pair(self, found: Figures) -> tuple[str, str, str]:
        """An example: a level, its column, and a level that it shares the column with."""
        column = self.design.assignment.column[found["level"]]
        phrase = self.design.levels.phrase
        return phrase(found["level"]), f"column {column}" if column >= 0 else "all zeros", phrase(found["partner"])

    def _fix(self, change: str, otherwise: str) -> str:
        """The first advice if it makes this change or stops hashing, and `otherwise` if it does neither."""
        if self.remedy is None or self.remedy.kind == "keep":
            return otherwise
        is_fixed = change in self.remedy.changes or self.remedy.table_levels
        return f"To fix it, {sentences.action(self.remedy)}." if is_fixed else otherwise

    def collisions(self, found: Figures) -> str:
        feature = self._feature(found)
        if "cost" in found:
            lead = f"Collisions cost most in {feature}, where they lose {sentences.about(found['cost'])} of the gain. "
        else:
            lead = f"The most mixed feature is {feature}. " if len(self.design.levels.names) > 1 else ""
            if self.design.assignment.is_single:
                lead += f"For the average row, other levels make up {percent(found['signal_lost'])} of its column. "
            else:
                share = self._share({**found, "share": found["rows_aliased"]})
                lead += f"Levels with no column of their own have {share}. "
        if found["column"] < 0:
            return f"{lead}The worst case is that {self._levels(found)} are encoded as all zeros."
        return f"{lead}Column {found['column']} is among the worst: it holds {self._levels(found)}."

    def swamping(self, found: Figures) -> str:
        level, column, partner = self._pair(found)
        return (
            f"{counted(found['n_levels'], 'level')} {_is_or_are(found['n_levels'])} swamped by a much larger level "
            f"in the same column. For example, {level} makes up only {percent(found['column_share'])} of {column}, "
            f"so it mostly gets the effect of {partner}."
        )

    def across_features(self, found: Figures) -> str:
        level, column, partner = self._pair(found)
        return f"Columns are shared across features. For example, {level} shares {column} with {partner}."

    def empty_columns(self, found: Figures) -> str:
        return (
            f"{found['n_empty']:,} of the {self.design.assignment.n_columns:,} columns {_is_or_are(found['n_empty'])} "
            f"empty, while {found['n_aliased']:,} levels have no column of their own."
        )

    def silent(self, found: Figures) -> str:
        return (
            f"The encoder gives all zeros to {self._share(found)}: {self._levels(found)}. "
            "A penalised model shrinks the other levels toward these rows."
        )

    def pooled(self, found: Figures) -> str:
        return (
            f"This encoder pools levels on purpose, so {self._share(found)} are in shared columns. "
            "A high signal lost does not mean that the model predicts worse."
        )

    def beyond_chance(self, found: Figures) -> str:
        return (
            f"Collisions in {self._feature(found)} are far beyond chance. Its {found['n_levels']:,} levels fill "
            f"{counted(found['used'], 'column')}, where a random hash would fill about {found['expected']:,.0f}. "
            f"{self._fix('keys', 'The levels follow a pattern that this hash does not break up.')}"
        )

    def equal_keys(self, found: Figures) -> str:
        way = "give each feature columns of its own" if found["is_across"] else "spell them differently"
        return (
            f"No width can separate {found['n_twins']:,} levels, because the hash reads them as the same key. "
            f"For example, it cannot tell apart {self._levels(found)}. This affects {self._share(found)}. "
            f"{self._fix('keys', f'To tell their effects apart, {way}.')}"
        )

    def constant(self, found: Figures) -> str:
        assert self.design.hasher is not None
        setting = self.design.hasher.scheme.without_constant
        return (
            f"Column {found['column']} holds {found['name']}, and also {self._levels(found)}. This affects "
            f"{self._share(found)}. If that matters, drop the constant with {setting}."
        )

    def vanishing(self, found: Figures) -> str:
        return (
            f"Columns with only one or two rows hold {self._share(found)}. A resample often leaves such a column all "
            "zeros, so its coefficient means little. A penalised model can still predict well."
        )

    def missing(self, found: Figures) -> str:
        setting = "--missing hash" if is_on_command_line() else 'missing="hash"'
        otherwise = f"If being missing says something about the outcome, fill in a placeholder or set {setting}."
        return (
            f"In {percent(found['share'])} of the rows, {self._feature(found)} is missing and is encoded as all "
            f"zeros. {self._fix('missing', otherwise)}"
        )

    def identifiers(self, found: Figures) -> str:
        is_advised = self.remedy is not None and "drop" in self.remedy.changes
        return (
            f"The levels of {_names(found)} hardly ever repeat, as with an identifier. A model can learn nothing from "
            f"these {found['n_levels']:,} levels, and they add noise to any column that they share"
            f"{', so drop them.' if is_advised else '. You can drop them.'}"
        )

    def joined_lists(self, found: Figures) -> str:
        name = self.design.levels.names[found["feature"]]
        mark = found["mark"]
        setting = (
            f"--split {quoted(f'{name}:{mark}')}" if is_on_command_line() else f"split={{{quoted(name)}: {mark!r}}}"
        )
        return (
            f"The cells of {self._feature(found)} look like joined lists, such as "
            f"{self.design.levels.phrase(found['level'])}. Each whole cell was audited as one level. If your "
            f"pipeline hashes the items one by one, audit them with {setting}."
        )

    def look_alikes(self, found: Figures) -> str:
        return (
            f"{found['n_twins']:,} levels of {self._feature(found)} differ only in case, spacing or Unicode form, such "
            f"as {self._levels(found)}. This affects {self._share(found)}. If such levels mean the same, give them "
            "one spelling before encoding."
        )

    def duplicates(self, found: Figures) -> str:
        return (
            f"{quoted(found['first'])} and {quoted(found['second'])} are one feature under two names: their levels "
            f"match one to one. The second adds {found['n_levels']:,} levels and no information."
        )

    def spark_codes(self, found: Figures) -> str:
        names = found["features"]
        setting = f"--numeric {quoted(','.join(names))}" if is_on_command_line() else f"numeric={names!r}"
        return (
            f"This audit treats the numbers in {_names(found)} as categories. Spark does so only for features that "
            f"are listed in categoricalCols. If yours are not, set {setting} and audit again."
        )

    def whole_numbers(self, found: Figures) -> str:
        return (
            f"FeatureHasher takes the whole numbers in {_names(found)} as amounts, and not as categories. If they are "
            "identifiers or codes, convert them to text before hashing."
        )

    def rows_left_out(self, found: Figures) -> str:
        roles = {
            "time": "the time",
            "covariates": "a covariate",
            "offset": "the offset",
            "weights": "a positive weight",
        }
        needed = ["the outcome", *(words for role, words in roles.items() if found.get(role))]
        return (
            f"The measurement leaves out {counted(found['n_dropped'], 'row')} without {' or '.join(needed)}. It uses "
            f"the other {found['n_rows']:,}."
        )

    def drift(self, found: Figures) -> str:
        return " ".join(sentences.of_drift(found))

    def constant_in_new_rows(self, found: Figures) -> str:
        level = found["level"]
        seen = f"{self._feature(found)} is missing" if level is None else self.design.levels.phrase(level)
        return (
            f"In every new row, {seen}. That was so in {percent(found['share'])} of the earlier "
            "rows, so check how the new rows were made."
        )

    def unseen(self, found: Figures) -> str:
        return (
            f"In the later rows, {percent(found['unseen'])} of the values of {quoted(found['feature'])} are unseen "
            f"levels, where {sentences.about(found['expected'])} was expected. Of those, "
            f"{percent(found['inherit'] / found['unseen'])} inherit another level's coefficient."
        )


def _is_or_are(count: int) -> str:
    return "is" if count == 1 else "are"


def _names(found: Figures) -> str:
    return listing([quoted(name) for name in found["features"]])


def sentence(finding: Finding, design: Design, remedy: Remedy | None = None) -> str:
    """A finding in words. `remedy` is the audit's first advice."""
    if write := getattr(_Sentences(design, remedy), finding.kind.replace(" ", "_").replace("-", "_"), None):
        return str(write(finding.figures))
    action = sentences.action(remedy) if remedy and finding.remedy in remedy.changes else None
    return f"{sentences.fault(finding)}." + (f" To fix it, {action}." if action else "")


def look_alike_notes(design: Design) -> list[str]:
    return [sentence(finding, design) for finding in look_alikes(design)]
