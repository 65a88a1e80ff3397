"""Vowpal Wabbit's files: its examples as a frame, and the weights of a readable model."""

import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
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
from aliaskit.data.namespaces import LABEL, WEIGHT, column_of, initial, namespaces_in
from aliaskit.data.rows import ends_of, runs
from aliaskit.data.spelling import TEXT
from aliaskit.io.files.faults import explained
from aliaskit.io.files.parts import Part, parts_of
from aliaskit.io.files.paths import expand
from aliaskit.io.files.source import no_column
from aliaskit.io.files.vw_lines import NUMBER, Block, Lines, parse

MAX_NAMESPACES = 2000
_BYTES_A_BLOCK = 2**20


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
        tokens or, if any has a value other than 1, records of a ``name`` and a ``value``. Then come ``label``, which
        is text unless every label is a number, and ``weight``, the importance weight.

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
    return [name for name in frame.columns if name not in (LABEL, WEIGHT)]


def read_examples(parts: Iterable[Part], columns: Sequence[str] | None, optional: Collection[str]) -> pd.DataFrame:
    """A column that is `optional` holds empty lists if no line has its namespace."""
    blocks = chain.from_iterable(map(_blocks, parts))
    parsed: list[Lines] = []
    while some := list(islice(blocks, 16 * n_threads())):
        parsed += in_threads(parse, some)
    if not any(len(lines.rows) for lines in parsed):
        raise InputError("No line has a feature. In Vowpal Wabbit's format they follow a bar, as in: 1 |tree oak")
    lines = _joined(parsed)
    del parsed
    coded = lines.namespaces.dictionary_encode()
    names = coded.dictionary.to_pylist()
    if len(names) > MAX_NAMESPACES:
        raise InputError(
            f"The file has {len(names):,} namespaces, past the limit of {MAX_NAMESPACES:,}, such as "
            f"{listing([quoted(name) for name in names[-2:]])}. A feature needs a space between it and the bar."
        )
    codes = coded.indices.to_numpy()
    code_of = {name: code for code, name in enumerate(names)}
    starts = ends_of(lines.lengths)[:-1]

    def lists(column: str) -> pd.Series:
        members = namespaces_in(column)
        sections = np.flatnonzero(np.isin(codes, [code_of.get(name, -1) for name in members]))
        return pd.Series(pd.arrays.ArrowExtensionArray(_lists(lines, sections, starts, len(members) > 1)))

    if columns is None:
        columns = _columns(names, codes, lines.rows)
    columns = [column for column in columns if column not in (LABEL, WEIGHT)]
    for column in columns:
        if column not in optional and not code_of.keys() & namespaces_in(column):
            raise no_column("The input", column, [*map(column_of, names), LABEL, WEIGHT])
    found = dict(zip(columns, in_threads(lists, columns), strict=True))
    return pd.DataFrame(found | {LABEL: _label_column(lines.labels), WEIGHT: lines.weights})


def _blocks(part: Part) -> Iterator[Block]:
    if part.format != "vw":
        raise InputError(f"{part.shown} is not in Vowpal Wabbit's text format.")
    n_lines = 0
    with explained(part.shown), part.path.open("rb") as file:
        while text := file.read(_BYTES_A_BLOCK) + file.readline():
            yield Block(text, n_lines, part.shown)
            n_lines += text.count(b"\n")
    part.discard()


def _joined(parsed: list[Lines]) -> Lines:
    first_rows = ends_of(np.array([len(lines.labels) for lines in parsed]))
    return Lines(
        labels=pa.concat_arrays([lines.labels for lines in parsed]),
        weights=np.concatenate([lines.weights for lines in parsed]),
        namespaces=pa.concat_arrays([lines.namespaces for lines in parsed]),
        rows=np.concatenate([lines.rows + first for lines, first in zip(parsed, first_rows, strict=False)]),
        lengths=np.concatenate([lines.lengths for lines in parsed]),
        tokens=pa.concat_arrays([lines.tokens for lines in parsed]),
        values=np.concatenate([lines.values for lines in parsed]),
    )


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


def _lists(lines: Lines, sections: Array, starts: Array, is_shared: bool) -> pa.Array:
    lengths = lines.lengths[sections]
    entries = runs(starts[sections], lengths)
    items = lines.tokens.take(entries)
    if is_shared:
        owners = lines.namespaces.take(np.repeat(sections, lengths))
        items = pc.binary_join_element_wise(owners, items, pa.scalar("|", TEXT))
    values = lines.values[entries]
    if (values != 1).any():
        items = pa.StructArray.from_arrays([items, pa.array(values)], ["name", "value"])
    by_row = np.bincount(lines.rows[sections], lengths, len(lines.labels)).astype(np.int64)
    return pa.LargeListArray.from_arrays(ends_of(by_row), items)


def _label_column(labels: pa.Array) -> pd.Series:
    is_numeric = pc.all(pc.match_substring_regex(labels.unique(), NUMBER), min_count=0).as_py()
    return pd.Series(np.asarray(labels.cast(pa.float64())) if is_numeric else text_column(labels))


def read_model(path: str | os.PathLike[str], n_columns: int, stride: int = 1) -> Array:
    """The weights that `--readable_model` or `--invert_hash` wrote: by column, or for several classes by class too.

    The weight of class k for a column is stored k places after that column.
    """
    where = quoted(os.fspath(path))
    with explained(where), Path(path).open(encoding="utf-8", errors="replace") as file:
        header = _model_header(file, where)
        n_classes = _check_model(header, where, n_columns, stride)
        weights = np.zeros((max(n_classes, 1), n_columns))
        for line in file:
            # With --save_resume, the learner's state follows each weight, and has lines of its own too.
            if match := re.match(r"(?:\S*:)?([0-9]+):([^\s:]+)(?:\s|$)", line):
                place, weight = _placed(match, where, n_columns)
                if place % stride < len(weights):
                    weights[place % stride, place - place % stride] = weight
    return weights if n_classes else weights[0]


def _model_header(file: Iterable[str], where: str) -> dict[str, str]:
    header = {}
    for line in islice(file, 100):
        key, _, value = line.strip().partition(":")
        header[key] = value
        if key == "options" and re.fullmatch("[0-9]{1,2}", header.get("bits", "")):
            return header
    raise InputError(f"{where} is not a readable model of Vowpal Wabbit. Write one with --readable_model.")


def _check_model(header: dict[str, str], where: str, n_columns: int, stride: int) -> int:
    """The model's number of classes, or 0."""
    if 2 ** int(header["bits"]) != n_columns:
        raise InputError(
            f"{where} was trained with -b {header['bits']}, and the design has {n_columns:,} columns. Audit with the "
            "options of that job."
        )
    match = re.search(r"--(?:oaa|csoaa|multilabel_oaa) ([0-9]+)", header["options"])
    n_classes = int(match[1]) if match else 0
    if not stride // 2 < max(n_classes, 1) <= stride:
        raise InputError(
            f"{where} has the options {quoted(header['options'].strip())}, and the design has another number of "
            "classes. Audit with the options of that job."
        )
    return n_classes


def _placed(match: re.Match[str], where: str, n_columns: int) -> tuple[int, float]:
    try:
        weight = float.fromhex(match[2]) if "x" in match[2] else float(match[2])
    except ValueError:
        weight = None
    if weight is None or int(match[1]) >= n_columns:
        raise InputError(f"{where} holds {quoted(match[0].strip())}, which is not a column and its weight.")
    return int(match[1]), weight
