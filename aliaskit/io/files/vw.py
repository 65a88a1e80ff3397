"""Read Vowpal Wabbit's examples into a frame, with a list feature for each namespace.

Blocks of lines are parsed on several threads. Then the features of each `shared` line are given to the actions below
it, and the entries are gathered by namespace.
"""

import os
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.checks import as_list
from aliaskit.base.errors import InputError
from aliaskit.base.text_columns import text_column
from aliaskit.base.threads import in_threads, n_threads
from aliaskit.base.types import Array
from aliaskit.base.wording import listing, quoted
from aliaskit.data.namespaces import (
    BEFORE_THE_BAR,
    INITIAL_PREDICTION,
    LABEL,
    WEIGHT,
    column_of,
    initial,
    namespaces_in,
)
from aliaskit.data.rows import ends_of, runs
from aliaskit.data.spelling import TEXT
from aliaskit.io.files.faults import explained
from aliaskit.io.files.parts import InputFile, parts_of
from aliaskit.io.files.paths import expand
from aliaskit.io.files.source import no_column
from aliaskit.io.files.vw_lines import NUMBER, SHARED, Lines, TextBlock, parse

MAX_NAMESPACES = 2000
_BYTES_PER_BLOCK = 2**20


def read_vw(
    path: str | os.PathLike[str] | Sequence[str | os.PathLike[str]], namespaces: Sequence[str] | None = None
) -> pd.DataFrame:
    """Read examples in Vowpal Wabbit's text format.

    Parameters
    ----------
    path : str, path or list of them
        Files, folders or globs, compressed or not.
    namespaces : list of str, optional
        The columns to make, such as those that an encoder was fitted to. By default, one for each namespace.

    Returns
    -------
    pandas.DataFrame
        A row an example. Each namespace is a list feature, and the unnamed one is called ``"|"``. Its items are
        tokens or, if any has a value other than 1, records of a ``name`` and a ``value``. Then come ``label`` and
        ``weight``, the importance weight. If some line has an ``initial prediction``, that is a column too.

    Notes
    -----
    Labels are numbers if all of them are. Costs such as ``1:0 2:9`` and sets such as ``1,3`` are lists of their parts,
    and cannot be an outcome. Other labels are text. Tags are dropped.

    In a contextual bandit's file, each action is a row, and has the features of its ``shared`` line after its own.

    ``price:2.5`` is the level ``price`` with a value, and ``|ad:2`` doubles the values of a namespace. ``tree:oak`` is
    one level. The unnamed values ``:0.5 :2`` are the levels ``:0`` and ``:1``. A namespace that is called ``label`` or
    ``weight`` gets the column ``|label`` or ``|weight``. A line that Vowpal Wabbit would misread, such as one with
    ``time:12h``, is an error.

    The hash of ``-q uu`` depends on whether ``user`` or ``url`` comes first in a line. So the columns of namespaces
    with the same first letter keep the order of the lines; keep it too if you list the features yourself. If the order
    varies from line to line, they are one column, ``url|user``, with levels such as ``user|alice``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "train.vw")
    ...     _ = path.write_text("1 |user alice |ad shoes red\\n-1 2 |user bob\\n")
    ...     rows = read_vw(path)
    >>> list(rows), rows["ad"].tolist(), rows["weight"].tolist()
    (['user', 'ad', 'label', 'weight'], [['shoes', 'red'], []], [1.0, 2.0])
    """
    paths = [path] if isinstance(path, str | os.PathLike) else path
    if not isinstance(paths, list | tuple) or not all(isinstance(one, str | os.PathLike) for one in paths):
        raise InputError(f"path must be the path of a file, or a list of paths; got {type(path).__name__}.")
    with tempfile.TemporaryDirectory(prefix="aliaskit-") as scratch:
        files = expand([os.fspath(one) for one in paths])
        parts = chain.from_iterable(parts_of(file, Path(scratch), "vw") for file in files)
        columns = None if namespaces is None else as_list(namespaces)
        return read_examples(parts, columns, columns or ())


def namespaces(frame: pd.DataFrame) -> list[str]:
    """The features of a frame from `read_vw`."""
    return [name for name in frame.columns if name not in BEFORE_THE_BAR]


def read_examples(parts: Iterable[InputFile], columns: Sequence[str] | None, optional: Collection[str]) -> pd.DataFrame:
    """A column that is `optional` holds empty lists if no line has its namespace."""
    blocks = chain.from_iterable(map(_blocks, parts))
    parsed: list[Lines] = []
    while some := list(islice(blocks, 16 * n_threads())):
        parsed += in_threads(parse, some)
    if not any(len(lines.rows) for lines in parsed):
        raise InputError(
            "No line has a feature. In Vowpal Wabbit's format they follow a bar, as in: 1 |tree oak. Lines in the "
            "libsvm or libffm format have no bar, and are not read."
        )
    lines = _joined(parsed)
    del parsed
    lines, starts = _with_shared_features(lines, ends_of(lines.lengths)[:-1])
    coded = lines.namespaces.dictionary_encode()
    names = coded.dictionary.to_pylist()
    if len(names) > MAX_NAMESPACES:
        raise InputError(
            f"The file has {len(names):,} namespaces, past the limit of {MAX_NAMESPACES:,}, such as "
            f"{listing([quoted(name) for name in names[-2:]])}. A feature needs a space between it and the bar."
        )
    codes = coded.indices.to_numpy()
    code_of = {name: code for code, name in enumerate(names)}

    def lists(column: str) -> pd.Series:
        members = namespaces_in(column)
        sections = np.flatnonzero(np.isin(codes, [code_of.get(name, -1) for name in members]))
        return pd.Series(pd.arrays.ArrowExtensionArray(_lists(lines, sections, starts, len(members) > 1)))

    if columns is None:
        columns = _columns(names, codes, lines.rows)
    columns = [column for column in columns if column not in BEFORE_THE_BAR]
    for column in columns:
        if column not in optional and not code_of.keys() & namespaces_in(column):
            raise no_column("The input", column, [*map(column_of, names), LABEL, WEIGHT])
    found = dict(zip(columns, in_threads(lists, columns), strict=True))
    frame = pd.DataFrame(found | {LABEL: _label_column(lines.labels), WEIGHT: lines.weights})
    if lines.initial_predictions.any() or INITIAL_PREDICTION in optional:
        frame[INITIAL_PREDICTION] = lines.initial_predictions
    return frame


def _blocks(part: InputFile) -> Iterator[TextBlock]:
    if part.format != "vw":
        raise InputError(f"{part.shown} is not in Vowpal Wabbit's text format.")
    n_lines, opens_group = 0, True
    with explained(part.shown, "text"), part.path.open("rb") as file:
        while text := file.read(_BYTES_PER_BLOCK) + file.readline():
            yield TextBlock(text, n_lines, part.shown, opens_group)
            n_lines += text.count(b"\n")
            opens_group = (b"\n" + text[-3:]).endswith((b"\n\n", b"\n\r\n"))
    part.discard()


def _joined(parsed: list[Lines]) -> Lines:
    first_rows = ends_of(np.array([len(lines.labels) for lines in parsed]))
    return Lines(
        labels=pa.concat_arrays([lines.labels for lines in parsed]),
        weights=np.concatenate([lines.weights for lines in parsed]),
        initial_predictions=np.concatenate([lines.initial_predictions for lines in parsed]),
        opens_group=np.concatenate([lines.opens_group for lines in parsed]),
        namespaces=pa.concat_arrays([lines.namespaces for lines in parsed]),
        rows=np.concatenate([lines.rows + first for lines, first in zip(parsed, first_rows, strict=False)]),
        lengths=np.concatenate([lines.lengths for lines in parsed]),
        tokens=pa.concat_arrays([lines.tokens for lines in parsed]),
        values=np.concatenate([lines.values for lines in parsed]),
    )


def _with_shared_features(lines: Lines, starts: Array) -> tuple[Lines, Array]:
    """Without `shared` lines, whose sections follow the own sections of each other line in their group.

    `starts` has the position of each section's first entry. The entries stay where they are.
    """
    is_shared = np.asarray(pc.equal(lines.labels, SHARED).fill_null(False))
    if not is_shared.any():
        return lines, starts
    every_line = np.arange(len(is_shared))
    opener = np.maximum.accumulate(np.where(lines.opens_group, every_line, 0))
    n_sections = np.bincount(lines.rows, minlength=len(every_line))
    actions = every_line[~is_shared]
    # Each action takes a run of sections from its own line, and one from the first line of its group.
    givers = np.column_stack([actions, opener[actions]])
    n_taken = n_sections[givers]
    n_taken[:, 1] *= is_shared[opener[actions]]
    sections = runs(ends_of(n_sections)[givers].ravel(), n_taken.ravel())
    merged = replace(
        lines,
        labels=lines.labels.take(actions),
        weights=lines.weights[actions],
        initial_predictions=lines.initial_predictions[actions],
        opens_group=lines.opens_group[actions],
        namespaces=lines.namespaces.take(sections),
        rows=np.repeat(np.arange(len(actions)), n_taken.sum(axis=1)),
        lengths=lines.lengths[sections],
    )
    return merged, starts[sections]


def _columns(names: list[str], codes: Array, rows: Array) -> list[str]:
    """The columns, in an order that gives the crosses which the lines do.

    Namespaces with one first letter are one list to Vowpal Wabbit, and the order within it decides the hash of a
    self-cross. So they keep the order that they have in every line, and share a column if there is no such order.
    """
    groups: dict[int, list[int]] = {}
    for code, name in enumerate(names):
        groups.setdefault(initial(name), []).append(code)
    columns = []
    for members in groups.values():
        try:
            columns += [column_of(names[code]) for code in _line_order(members, codes, rows)]
        except CycleError:
            columns.append("|".join(sorted(names[code] for code in members)))
    return columns


def _line_order(members: list[int], codes: Array, rows: Array) -> list[int]:
    if len(members) == 1:
        return members
    is_member = np.isin(codes, members)
    codes = codes[is_member].astype(np.int64)
    is_step = (np.diff(rows[is_member]) == 0) & (np.diff(codes) != 0)
    order: TopologicalSorter[int] = TopologicalSorter({code: [] for code in members})
    for step in pd.unique((codes[:-1] * MAX_NAMESPACES + codes[1:])[is_step]).tolist():
        before, after = divmod(step, MAX_NAMESPACES)
        order.add(after, before)
    return list(order.static_order())


def _lists(lines: Lines, sections: Array, starts: Array, has_several_namespaces: bool) -> pa.Array:
    lengths = lines.lengths[sections]
    entries = runs(starts[sections], lengths)
    items = lines.tokens.take(entries)
    if has_several_namespaces:
        owners = lines.namespaces.take(np.repeat(sections, lengths))
        items = pc.binary_join_element_wise(owners, items, pa.scalar("|", TEXT))
    values = lines.values[entries]
    if (values != 1).any():
        items = pa.StructArray.from_arrays([items, pa.array(values)], ["name", "value"])
    by_row = np.bincount(lines.rows[sections], lengths, len(lines.labels)).astype(np.int64)
    return pa.LargeListArray.from_arrays(ends_of(by_row), items)


def _label_column(labels: pa.Array) -> pd.Series:
    distinct = labels.unique()
    if pc.all(pc.match_substring_regex(distinct, NUMBER), min_count=0).as_py():
        return pd.Series(np.asarray(labels.cast(pa.float64())))
    if pc.any(pc.match_substring_regex(distinct, "[:,]")).as_py():  # As text, each would pass for a class.
        return pd.Series(pd.arrays.ArrowExtensionArray(pc.split_pattern_regex(labels, "[ ,]+")))
    return pd.Series(text_column(labels))
