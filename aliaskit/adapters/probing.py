"""Find the columns that an unknown transformer gives each level, by asking it about one level at a time.

One real row is the baseline. Each level in turn takes its place in that row, and the change in the output shows the
level's columns. The result is then checked on real rows, so a transformer whose features interact is refused.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator, clone
from sklearn.utils import get_tags

from aliaskit.adapters.encoding import Encoding
from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks
from aliaskit.base.types import Array, Estimator, Output, Sparse
from aliaskit.base.wording import quoted
from aliaskit.data.assignment import Assignment
from aliaskit.data.distinct import example_rows
from aliaskit.data.levels import Levels
from aliaskit.data.plan import Plan
from aliaskit.io.cells import code_feature
from aliaskit.io.frames import Table

_ROWS_CHECKED = 1000
_MOST_ENTRIES = 64
_ROUNDING = 1e-6


@dataclass(frozen=True)
class ProbedEncoding(Encoding):
    """Each level is tried in `baseline`, a real row. `others` is what the rest of that row writes.

    A transformer that returns an index for each feature has a table for each, which ends at one of `table_ends`.
    """

    baseline: pd.DataFrame = field(default_factory=pd.DataFrame)
    others: Mapping[str, Sparse] = field(default_factory=dict)
    table_ends: tuple[int, ...] = ()

    @property
    def n_columns(self) -> int:
        return int(next(iter(self.others.values())).shape[1])

    def assign(self, levels: Levels, table: Table) -> Assignment:
        table = table.with_rows(levels.names, f"Reading a {self.label}")
        parts = []
        for feature in levels.features:
            held, codes = code_feature(feature.name, table.column(feature.name))
            values = table.series(feature.name).iloc[example_rows(codes)[held.find(feature)]]
            name = self.fitted_names.get(feature.name, feature.name)
            parts.append(self.try_values(name, values) - _repeat(self.others[name], len(values)))
        entries = _rounded(sparse.vstack(parts, format="csr"))
        if not _are_indicators(entries):
            raise self.refusal("it does not give each level entries of one size, such as +1 and -1")
        return Assignment.of_matrix(entries, uses_outcome=needs_outcome(self.encoder))

    def try_values(self, name: str, values: pd.Series) -> Sparse:
        return self.transform(self.rows_with(name, values))

    def rows_with(self, name: str, values: pd.Series) -> pd.DataFrame:
        rows = self.baseline.iloc[np.zeros(len(values), np.intp)].reset_index(drop=True)
        rows[name] = values.reset_index(drop=True)
        return rows

    def call(self, rows: pd.DataFrame) -> Output:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # About feature names and unknown levels.
                found = self.encoder.transform(rows.copy())
        except Exception as error:
            raise self.refusal(f"its transform fails on a frame of these levels ({error})") from error
        return np.asarray(found)[:, None] if len(np.shape(found)) == 1 else found

    @cached_property
    def sample(self) -> Output:
        found = self.call(self.baseline.iloc[[0, 0]].reset_index(drop=True))
        if len(np.shape(found)) != 2 or np.shape(found)[0] != 2 or not np.shape(found)[1]:
            raise self.refusal("it does not return one row of columns for each row")
        return found

    def transform(self, rows: pd.DataFrame) -> Sparse:
        # Dense output is asked for in parts, to bound its memory.
        rows_per_call = 2**31 if sparse.issparse(self.sample) else 2**24 // np.shape(self.sample)[1]
        parts = [self._as_matrix(self.call(rows[span])) for span in blocks(len(rows), rows_per_call)]
        return sparse.csr_array(sparse.vstack(parts, format="csr", dtype=float))

    def _as_matrix(self, output: Output) -> Sparse:
        if self.table_ends:
            widths = np.diff([0, *self.table_ends])
            index = np.asarray(output)
            # An index past those of the audited levels is a row of the table that no audited level uses.
            writes = (index >= 0) & (index < widths)
            ends = np.append(0, np.cumsum(writes.sum(axis=1)))
            columns = (index + (self.table_ends - widths))[writes]
            return sparse.csr_array((np.ones(len(columns)), columns, ends), (len(index), self.table_ends[-1]))
        try:
            numbers: Output = output if sparse.issparse(output) else np.asarray(output, float)
            return sparse.csr_array(numbers)
        except (TypeError, ValueError):
            raise self.refusal("its output is not all numbers") from None

    def state(self) -> dict[str, Any]:
        return super().state() | {"baseline": self.baseline, "others": self.others, "table_ends": self.table_ends}

    def refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self.label} cannot be audited: {reason}. An audit needs an encoder that gives each level fixed columns, "
            "or an integer index; compare(encoders=...) takes any transformer."
        )


def probe(encoder: Estimator, table: Table, names: list[str]) -> ProbedEncoding:
    fitted = list(getattr(encoder, "feature_names_in_", names))
    if set(fitted) != set(names):
        raise InputError(f"{type(encoder).__name__} was fitted on {fitted}. Audit exactly those features.")
    frame = table.to_pandas(fitted)
    encoding = ProbedEncoding(type(encoder).__name__, Plan.of(names), None, encoder, baseline=frame[:1].copy())
    rows = encoding.code(table)
    for feature in rows.levels.features:
        if feature.is_list:
            raise encoding.refusal(f"{quoted(feature.name)} holds lists, which need HashEncoder or FeatureHasher")
    examples = {name: frame[name].iloc[example_rows(codes)] for name, codes in zip(names, rows.codes, strict=True)}
    encoding = replace(encoding, table_ends=_table_ends(encoding, examples))
    if encoding.table_ends and _writes_counts(encoder, frame[:_ROWS_CHECKED]):
        raise encoding.refusal("its integers count how often each level occurs, and are not indices into a table")

    whole = encoding.transform(frame[:1])
    changes = [encoding.try_values(name, values) - _repeat(whole, len(values)) for name, values in examples.items()]
    own = _single_entries(whole, changes) or _several_entries(whole, list(map(_rounded, changes)))
    encoding = replace(encoding, others={name: whole - entry for name, entry in zip(names, own, strict=True)})

    # Real rows show what single probes cannot: features that interact, or one level stored in two ways.
    incomplete = np.flatnonzero(frame.isna().any(axis=1))
    checked = np.concatenate([_spaced(np.arange(len(frame))), _spaced(incomplete)])
    expected = encoding.assign(rows.levels, table).encode_rows(rows.take(checked))
    if _rounded(encoding.transform(frame.iloc[checked]) - expected).nnz:
        raise encoding.refusal("a row's output is not the sum of fixed entries for each of its levels")
    return encoding


def _table_ends(encoding: ProbedEncoding, examples: Mapping[str, pd.Series]) -> tuple[int, ...]:
    """Nothing, unless the output is an integer for each feature and some are over 1."""
    sample = encoding.sample
    if sparse.issparse(sample) or np.asarray(sample).dtype.kind not in "iu" or np.shape(sample)[1] != len(examples):
        return ()
    indices = [np.asarray(encoding.call(encoding.rows_with(name, values))) for name, values in examples.items()]
    widths = np.concatenate(indices).max(axis=0).astype(np.int64) + 1
    if widths.sum() >= 2**31:
        raise encoding.refusal("its integers are too large to be indices into a table")
    return tuple(np.cumsum(widths.clip(1)).tolist()) if widths.max() > 2 else ()


def _writes_counts(encoder: Estimator, frame: pd.DataFrame) -> bool:
    """Fitted to every row twice, an encoder of counts doubles its output. One of indices does not change it."""
    if not hasattr(encoder, "get_params") or needs_outcome(encoder):
        return False
    once, twice = (np.asarray(clone(encoder).fit(pd.concat([frame] * n), None).transform(frame)) for n in (1, 2))
    return bool(((twice == 2 * once).all(axis=0) & once.any(axis=0)).any())


def needs_outcome(encoder: Estimator) -> bool:
    parts = [encoder, *(encoder.get_params().values() if hasattr(encoder, "get_params") else ())]
    return any(isinstance(part, BaseEstimator) and get_tags(part).target_tags.required for part in parts)


def _single_entries(whole: Sparse, changes: Sequence[Sparse]) -> list[Sparse] | None:
    """Split the baseline row's output into one entry of +1 or -1 a feature, given how other levels change it."""
    nothing = sparse.csr_array(whole.shape)
    own = {}
    left = whole
    for at, change in enumerate(changes):
        if not change.nnz:
            continue
        # A changed row is another level's entry minus the baseline's, so the baseline's is among its cells.
        cells = change[[int(np.diff(change.indptr).argmax())]]
        options = [_entry(whole, column, -value) for column, value in zip(cells.indices[:2], cells.data, strict=False)]
        fitting = [
            entry for entry in [*options, nothing] if _has_one_entry_per_row(change + _repeat(entry, change.shape[0]))
        ]
        if not fitting:
            return None
        own[at] = min(fitting, key=lambda entry: abs(left - entry).sum())
        left = left - own[at]
    for at in range(len(changes)):
        if at not in own:  # All of this feature's levels share one entry: whichever is left over.
            own[at] = _entry(whole, left.indices[0], left.data[0]) if left.nnz else nothing
            left = left - own[at]
    return None if left.nnz else [own[at] for at in range(len(changes))]


def _several_entries(whole: Sparse, changes: Sequence[Sparse]) -> list[Sparse]:
    """The same where levels have several entries.

    Most levels are absent from any one column, so the median change there takes away the feature's own part. What
    that leaves over goes to the feature whose levels change the column most.
    """
    columns = np.unique(np.concatenate([whole.indices, *(_mostly_changed(change) for change in changes)]))
    changed = [change[:, columns].toarray() for change in changes]
    own = np.array([-np.quantile(change, 0.5, axis=0, method="lower") for change in changed])
    busiest = np.argmax([np.count_nonzero(change, axis=0) for change in changed], axis=0)
    own[busiest, np.arange(len(columns))] += whole[:, columns].toarray()[0] - own.sum(axis=0)
    return [sparse.csr_array((part, columns, [0, len(columns)]), whole.shape) for part in own]


def _mostly_changed(change: Sparse) -> Array:
    columns, n_levels = np.unique(change.indices, return_counts=True)
    return np.asarray(columns[2 * n_levels > change.shape[0]])


def _entry(like: Sparse, column: int, value: float) -> Sparse:
    return sparse.csr_array(([np.sign(value)], [column], [0, 1]), shape=like.shape)


def _repeat(row: Sparse, times: int) -> Sparse:
    return row[np.zeros(times, np.intp)]


def _rounded(matrix: Sparse) -> Sparse:
    found = sparse.csr_array(matrix, copy=True)
    found.data[np.abs(found.data) < _ROUNDING] = 0
    found.eliminate_zeros()
    return found


def _has_one_entry_per_row(matrix: Sparse) -> bool:
    return bool(np.diff(matrix.indptr).max() <= 1 and (np.abs(matrix.data) == 1).all())


def _are_indicators(entries: Sparse) -> bool:
    """Whether levels write a few units each. Two units of one level can meet in a column; a number is no unit."""
    if _has_one_entry_per_row(entries):
        return True
    units = np.abs(entries.data) / np.abs(entries.data).min()
    is_whole = np.allclose(units, units.round(), atol=1e-4)
    return bool(is_whole and np.median(units) < 1.5 and 1 < np.diff(entries.indptr).max() <= _MOST_ENTRIES)


def _spaced(rows: Array) -> Array:
    """At most `_ROWS_CHECKED` of them, evenly spaced."""
    return rows[:: max(math.ceil(len(rows) / _ROWS_CHECKED), 1)]
