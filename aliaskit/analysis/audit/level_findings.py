"""Find what is wrong with a design's levels at any width, so that a wider table would not help.

Examples are missing values that the encoder skips or fails on, identifiers that never repeat, features that duplicate
each other, and lists that were joined into one text. Each is given as a `Finding`, which is put into words elsewhere.
"""

from collections.abc import Iterable, Iterator
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import branches_of
from aliaskit.analysis.audit.findings import heaviest_of, top, worst_rows
from aliaskit.analysis.design import Design
from aliaskit.analysis.records import TOLERABLE_LOSS, Finding
from aliaskit.analysis.structure.relations import find_relations
from aliaskit.base.types import Array
from aliaskit.data import distinct
from aliaskit.data.levels import Feature, Levels
from aliaskit.data.rows import runs
from aliaskit.io.coding import code_rows
from aliaskit.io.frames import Table

_SEPARATORS = (",", ";", "|")
_NUMBER_WITH_COMMAS = r"^\D{0,2}\d{1,3}((,\d{3})+(\.\d+)?|,\d\d?)$"
_LEAST_IDENTIFIERS = 100
_LEVELS_READ = 5000

_Member = TypeVar("_Member")


def of_the_levels(design: Design, encoding: Encoding) -> Iterator[Finding]:
    yield from _missing(design, encoding)
    yield from _identifiers(design.levels)
    yield from _joined_lists(design.levels)
    yield from look_alikes(design)
    if design.hasher is not None and design.hasher.scheme.reads_numbers_as_numeric:
        inputs = [feature for feature in design.levels.features if not (feature.parents or feature.is_numeric)]
        if codes := [feature.name for feature in inputs if feature.kind != "text" and not _is_boolean(feature)]:
            yield Finding("spark codes", -1, {"features": codes}, "none")


def _is_boolean(feature: Feature) -> bool:
    return len(feature) <= 3 and set(feature.levels.to_pylist()) <= {"true", "false", None}


def _failing_on_missing(levels: Levels, encoding: Encoding) -> list[str]:
    suspects = [feature.name for feature in levels.features if feature.has_missing or feature.is_numeric]
    return [name for name in suspects if name in encoding.fails_on_missing]


def fatal_missing(levels: Levels, encoding: Encoding) -> Iterator[Finding]:
    if failing := _failing_on_missing(levels, encoding):
        yield Finding("writes NaN", 3, {"feature": failing[0]}, "missing")


def missing_only_later(audited: Levels, later: Levels, encoding: Encoding) -> Iterator[Finding]:
    """Gaps that the encoder fails on, where only later rows have them."""
    if not _failing_on_missing(audited, encoding):
        yield from fatal_missing(later, encoding)


def _missing(design: Design, encoding: Encoding) -> Iterator[Finding]:
    """Missing values that are encoded as all zeros."""
    levels = design.levels
    if design.hasher is None or design.hasher.writes_missing or _failing_on_missing(levels, encoding):
        return
    if any(feature.has_missing for feature in levels.features):
        shares = _n_missing(levels) / levels.n_rows
        shares *= [not feature.parents for feature in levels.features]
        if shares.max() > 0:
            figures = {"feature": int(shares.argmax()), "share": min(float(shares.max()), 1.0)}
            yield Finding("missing", float(shares.max()), figures, "missing")


def _n_missing(levels: Levels) -> Array:
    """For each feature, the entries whose level is missing."""
    pairs = zip(levels.features, levels.spans, strict=True)
    return np.array([levels.count[span][feature.is_missing()].sum() for feature, span in pairs])


def _identifiers(levels: Levels) -> Iterator[Finding]:
    """Features in which a new row would almost never have a known level, while some other feature has repeats."""
    n_once = levels.by_feature((levels.count == 1) & ~levels.is_missing())
    n_present = levels.by_feature(levels.count) - _n_missing(levels)
    is_identifier = (n_once >= 0.99 * n_present) & (n_once >= _LEAST_IDENTIFIERS)
    if is_identifier.any() and not is_identifier.all():
        names = [name for name, is_one in zip(levels.names, is_identifier, strict=True) if is_one]
        n_levels = int(n_once[is_identifier].sum())
        yield Finding(
            "identifiers", min(n_levels / len(levels), 0.99), {"features": names, "n_levels": n_levels}, "drop"
        )


def _joined_lists(levels: Levels) -> Iterator[Finding]:
    for at, (feature, span) in enumerate(zip(levels.features, levels.spans, strict=True)):
        if feature.parents or feature.is_list or feature.kind != "text":
            continue
        letters = np.frombuffer(feature.levels.buffers()[2] or b"", np.uint8)
        marks = [mark for mark in _SEPARATORS if (letters == ord(mark)).any()]
        positions = np.arange(span.start, span.stop) if marks else np.arange(0)
        common = levels.heaviest(positions, levels.count[positions], _LEVELS_READ)
        for mark in marks:
            if (example := _example_of_a_list(levels.text_at(common), mark)) is not None:
                figures = {"feature": at, "mark": mark, "level": int(common[example])}
                yield Finding("joined lists", 1.5, figures, "split")
                break


def _example_of_a_list(text: pa.Array, mark: str) -> int | None:
    """The items of lists turn up in different places. The parts of "Paris, France" and "1,200" keep to theirs."""
    cut = pc.split_pattern(text.fill_null(""), mark)
    lengths = np.diff(cut.offsets.to_numpy())
    is_joined = lengths > 1
    if is_joined.mean() < 0.2:
        return None
    if mark == "," and lengths.max() < 4 and _are_numbers(text.filter(pa.array(is_joined))):
        return None
    _, item = distinct.factorize(pc.utf8_trim_whitespace(cut.values))
    is_later = runs(np.zeros(len(lengths), np.int64), lengths) > 0
    moves = (np.bincount(item, is_later) > 0) & (np.bincount(item, ~is_later) > 0)
    in_lists = np.repeat(is_joined, lengths)
    return int(is_joined.argmax()) if moves[item[in_lists]].mean() >= 0.3 else None


def _are_numbers(text: pa.Array) -> bool:
    """Whether the commas in all of these mark thousands or decimals, as in $1,200.50 and 3,5."""
    return bool(pc.all(pc.match_substring_regex(text, _NUMBER_WITH_COMMAS)).as_py())


def _folded(levels: pa.Array) -> pa.Array:
    """Text without its differences of case, spacing and Unicode form."""
    if not pc.all(pc.string_is_ascii(levels)).as_py():
        levels = pc.utf8_lower(pc.utf8_normalize(levels, "NFKC"))
    levels = pc.utf8_trim_whitespace(pc.ascii_lower(levels))
    letters = np.frombuffer(levels.buffers()[2] or b"", np.uint8)
    # A regular expression is slow, and most features have no space for it to find.
    return pc.replace_substring_regex(levels, r"\s+", " ") if (letters <= ord(" ")).any() else levels


def look_alikes(design: Design) -> Iterator[Finding]:
    levels = design.levels
    for feature, span in zip(levels.features, levels.spans, strict=True):
        if feature.parents or feature.kind not in ("text", "other"):
            continue
        folded = _folded(feature.levels)
        if folded.equals(feature.levels):
            continue
        _, form = distinct.factorize(folded)
        has_twin = np.zeros(len(levels), bool)
        has_twin[span] = np.bincount(form)[form] > 1
        if has_twin.any():
            share, at = worst_rows(design, has_twin)
            twins = span.start + np.flatnonzero(form == form[top(design, np.flatnonzero(has_twin)) - span.start])
            figures = {"feature": at, "share": share, "n_twins": int(has_twin.sum()), **heaviest_of(design, twins)}
            yield Finding("look-alikes", min(share, TOLERABLE_LOSS * 0.9), figures, "normalise")


def _in_company(groups: Iterable[list[_Member]]) -> list[_Member]:
    """The members of the groups that have more than one."""
    return [member for group in groups if len(group) > 1 for member in group]


def possible_codes(encoding: Encoding, table: Table) -> Iterator[Finding]:
    """Whole numbers in FeatureHasher's dicts are numbers to it, though they are often meant as identifiers."""
    branches = [branch for branch in branches_of(encoding) if branch.spelling.numbers_are_numeric_features]
    values = {name: table.series(name).dropna() for branch in branches for name in branch.plan.numeric}
    if names := [name for name, found in values.items() if (found % 1 == 0).all() and found.nunique() > 2]:
        yield Finding("whole numbers", -1, {"features": names}, "none")


def duplicates(levels: Levels, table: Table) -> Iterator[Finding]:
    """Two features that are one under two names. They have the same counts, so only such pairs' rows are read."""
    by_size: dict[int, list[int]] = {}
    for at, feature in enumerate(levels.features):
        if len(feature) > 1 and not (feature.parents or feature.is_list or feature.is_numeric):
            by_size.setdefault(len(feature), []).append(at)
    by_counts: dict[bytes, list[str]] = {}
    for at in _in_company(by_size.values()):
        counts = np.sort(levels.count[levels.spans[at]])
        by_counts.setdefault(counts.tobytes(), []).append(levels.names[at])
    suspects = _in_company(by_counts.values())
    if not suspects:
        return
    for relation in find_relations(code_rows(table, suspects), disconnected=False):
        if relation.kind == "duplicate":
            n_levels = len(levels.features[levels.names.index(relation.other)])
            figures = {"first": relation.feature, "second": relation.other, "n_levels": n_levels}
            yield Finding("duplicates", n_levels / len(levels), figures, "none")
