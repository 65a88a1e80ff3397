"""Take lines of Vowpal Wabbit's text format apart, a block at a time, with Arrow's string functions.

A line is `label weight initial_prediction 'tag |namespace:scale token token:value name:word |namespace ...`. The part
between two bars is called a section here. A contextual bandit's lines come in groups, with an empty line between them.
The first line of a group may have the label `shared`, and each other line is an action.
"""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.rows import ends_of
from aliaskit.data.spelling import TEXT

SHARED = "shared"
NUMBER = r"^[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?$"
# Vowpal Wabbit reads these as 0: NaN, and a number with no digits, such as the E of grade:E.
_ZERO = r"^([-+]?(?i:nan)|-?\.?([eE]-?[0-9]*)?)$"
# It reads a number from the start of these, and then gives up on the line.
_BROKEN_NUMBER = r"^$|^[-+]?(\.?[0-9]|(?i:inf|nan))"


@dataclass(frozen=True)
class Lines:
    """Some examples. Entries whose value is 0 are left out, and so are sections with no other entry."""

    labels: pa.Array  # Text, null for an example with none.
    weights: Array
    initial_predictions: Array
    opens_group: Array  # Whether it comes first in its file, or after an empty line.
    namespaces: pa.Array  # For each section,
    rows: Array  # its example,
    lengths: Array  # and its number of entries.
    tokens: pa.Array  # For each entry.
    values: Array


@dataclass(frozen=True)
class TextBlock:
    """Whole lines of a file."""

    text: bytes
    n_lines_above: int
    where: str
    opens_group: bool

    def refuse(self, line: int, found: str) -> NoReturn:
        raise InputError(f"Line {self.n_lines_above + line + 1:,} of {self.where} {found}")


def parse(block: TextBlock) -> Lines:
    lines = pc.split_pattern(_decoded(block), "\n").values
    line_numbers = np.flatnonzero(pc.utf8_length(pc.ascii_trim_whitespace(lines)))
    n_empty_above = np.cumsum(np.asarray(pc.binary_length(lines)) == 0)[line_numbers]
    opens_group = np.diff(n_empty_above, prepend=-int(block.opens_group)) > 0
    if len(line_numbers) < len(lines):
        lines = lines.take(line_numbers)
    heads, sections, n_sections = _first_and_rest(pc.split_pattern(lines, "|"))
    rows = np.repeat(np.arange(len(lines)), n_sections)
    if b"\t" in block.text:
        sections = pc.replace_substring(sections, "\t", " ")
    titles, words, n_words = _first_and_rest(pc.split_pattern(sections, " "))
    section = np.repeat(np.arange(len(sections)), n_words)

    namespaces, scales, is_bad = _valued(titles)
    is_bad |= _holds(namespaces, ":")
    if is_bad.any():
        _refuse_word(block, line_numbers[rows[is_bad][0]], titles.filter(is_bad))
    tokens, values, is_bad = _valued(words)
    if is_bad.any():
        _refuse_word(block, line_numbers[rows[section[is_bad][0]]], words.filter(is_bad))
    is_before_bar = (np.diff(rows, append=-1) == 0) & (n_words > 0)
    _check_last_words(block, words.take(np.cumsum(n_words)[is_before_bar] - 1), line_numbers[rows[is_before_bar]])
    if (scales != 1).any():  # A namespace's scale does not reach name:word.
        is_chained = _holds(tokens, ":") & np.asarray(pc.not_equal(tokens, ":"))
        values *= np.where(is_chained, 1, scales[section])
    tokens = _with_unnamed_numbered(tokens, section)
    is_kept = (values != 0) & (np.asarray(pc.binary_length(words)) > 0)
    lengths = np.bincount(section[is_kept], minlength=len(sections))
    is_used = lengths > 0
    labels, weights, initial_predictions = _labels(block, heads, n_sections > 0, line_numbers)
    for line in line_numbers[np.asarray(pc.equal(labels, SHARED).fill_null(False)) & ~opens_group][:1]:
        block.refuse(
            line,
            "has the label 'shared', which belongs on the first line of a group. Put an empty line above it, or "
            "rename it if it is a class.",
        )
    return Lines(
        labels,
        weights,
        initial_predictions,
        opens_group,
        namespaces.filter(is_used),
        rows[is_used],
        lengths[is_used],
        tokens.filter(is_kept),
        values[is_kept],
    )


def _decoded(block: TextBlock) -> pa.Array:
    text = block.text.removeprefix(b"\xef\xbb\xbf")
    if b"\r" in text:
        text = text.replace(b"\r\n", b"\n")
    for byte, name in ((b"\r", "a carriage return"), (b"\0", "a NUL, as UTF-16 does")):
        if byte in text:
            found = f"holds {name}. Vowpal Wabbit needs UTF-8 lines that end in a line feed."
            block.refuse(text.count(b"\n", 0, text.index(byte)), found)
    try:
        return pa.array([text.decode()], TEXT)
    except UnicodeDecodeError as error:
        found = "is not UTF-8. Vowpal Wabbit hashes bytes, so convert the file both for it and for aliaskit."
        block.refuse(text.count(b"\n", 0, error.start), found)


def _first_and_rest(lists: pa.Array) -> tuple[pa.Array, pa.Array, Array]:
    """Of lists that are never empty: the first item of each, all their other items, and how many those are."""
    ends = lists.offsets.to_numpy()
    is_rest = np.ones(len(lists.values), bool)
    is_rest[ends[:-1]] = False
    return lists.values.take(ends[:-1]), lists.values.filter(is_rest), np.diff(ends) - 1


def _holds(words: pa.Array, mark: str) -> Array:
    return np.asarray(pc.match_substring(words, mark))


def _matches(words: pa.Array, pattern: str) -> Array:
    return np.asarray(pc.match_substring_regex(words, pattern).fill_null(False))


def _valued(words: pa.Array) -> tuple[pa.Array, Array, Array]:
    """Each word without its number, that number or 1, and whether the word is malformed. name:word stays whole."""
    values = np.ones(len(words))
    is_bad = np.zeros(len(words), bool)
    has_colon = _holds(words, ":")
    if not has_colon.any():
        return words, values, is_bad
    whole = words.filter(has_colon)
    names, after, _ = _first_and_rest(pc.split_pattern(whole, ":", max_splits=1))
    after = after.dictionary_encode()
    codes = after.indices.to_numpy()
    is_number = _matches(after.dictionary, NUMBER)
    is_zero = _matches(after.dictionary, _ZERO) & ~_matches(after.dictionary, "^$")
    is_valued = is_number | is_zero
    numbers = np.where(is_zero, 0.0, 1.0)
    numbers[is_number] = after.dictionary.filter(is_number).cast(pa.float64())
    values[has_colon] = numbers[codes]
    is_bad[has_colon] = ((_matches(after.dictionary, _BROKEN_NUMBER) & ~is_valued) | np.isinf(numbers))[codes]
    is_unnamed = np.asarray(pc.binary_length(names)) == 0
    names = pc.if_else(is_valued[codes], pc.if_else(is_unnamed, pa.scalar(":", TEXT), names), whole)
    return pc.replace_with_mask(words, has_colon, names), values, is_bad


def _with_unnamed_numbered(tokens: pa.Array, section: Array) -> pa.Array:
    """The values of `|a :0.5 :2` have no names. They are the levels :0 and :1."""
    is_unnamed = np.asarray(pc.equal(tokens, ":"))
    if not is_unnamed.any():
        return tokens
    n_before = ends_of(is_unnamed)
    numbers = (n_before[:-1] - n_before[np.searchsorted(section, section)])[is_unnamed]
    levels = pc.utf8_replace_slice(pa.array(numbers).cast(TEXT), 0, 0, ":")
    return pc.replace_with_mask(tokens, is_unnamed, levels)


def _refuse_word(block: TextBlock, line: int, words: pa.Array) -> NoReturn:
    block.refuse(
        line,
        f"holds {quoted(words[0].as_py())}, where Vowpal Wabbit looks for a number after the colon, and so misreads "
        "the rest of the line. Write a finite number there, or replace the colon with =.",
    )


def _check_last_words(block: TextBlock, words: pa.Array, line_numbers: Array) -> None:
    """Of the words that touch a bar. Vowpal Wabbit reads name:word on to the next space, through the bar."""
    has_colon = _holds(words, ":")
    words = words.filter(has_colon)
    is_chained = ~_matches(words, r"^[^:]*:[-+]?(\.?[0-9]|(?i:nan))")
    if is_chained.any():
        block.refuse(
            line_numbers[has_colon][is_chained][0],
            f"holds {quoted(words.filter(is_chained)[0].as_py() + '|')}, where Vowpal Wabbit takes the next namespace "
            "for part of the word. Put a space before the bar.",
        )


def _labels(block: TextBlock, heads: pa.Array, has_bar: Array, line_numbers: Array) -> tuple[pa.Array, Array, Array]:
    """The label, the importance weight and the initial prediction, from the text before the first bar."""
    marked = pc.if_else(has_bar, heads, pc.utf8_replace_slice(heads, 2**31, 2**31, " ")).dictionary_encode()
    # Vowpal Wabbit drops what is before a tab. The last word is a tag if it touches the bar or has an apostrophe.
    text = pc.replace_substring_regex(marked.dictionary, r"^[^\t]*\t", "", max_replacements=1)
    text = pc.ascii_trim_whitespace(pc.replace_substring_regex(text, r"(^| )('[^ ]* *|[^ ]+)$", "", max_replacements=1))
    words = pc.extract_regex(text, r"^(?P<label>[^ ]*) *(?P<weight>[^ ]*) *(?P<initial>.*)")
    codes = marked.indices.to_numpy()
    is_simple = _matches(words.field("label"), NUMBER) & ~_matches(text, "[:,]")

    def numbers(field: str, default: float, least: float, complaint: str) -> Array:
        is_number = _matches(words.field(field), NUMBER)
        found = np.full(len(text), default)
        found[is_number] = words.field(field).filter(is_number).cast(pa.float64())
        is_bad = ((is_simple & _matches(words.field(field), ".") & ~is_number) | (found < least))[codes]
        if is_bad.any():
            word = quoted(words.field(field)[codes[is_bad][0]].as_py())
            block.refuse(line_numbers[is_bad][0], f"{complaint.format(word)} A tag starts with ' or touches the bar.")
        return np.asarray(found[codes])

    weights = numbers("weight", 1.0, 0, "has the importance weight {}, which must be a number, 0 or more.")
    initial_predictions = numbers("initial", 0.0, -np.inf, "has the initial prediction {}, which must be a number.")
    labels = pc.if_else(_matches(words.field("weight"), NUMBER), words.field("label"), text)
    return pc.if_else(pc.equal(labels, ""), None, labels).take(codes), weights, initial_predictions
