"""Finding the assignment of an unknown transformer by asking it about one level at a time."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags

from aliaskit.adapters.encoding import Encoding
from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.distinct import example_rows
from aliaskit.data.levels import Levels
from aliaskit.encoders.matrix import build_matrix, looked_up
from aliaskit.hashing.assignment import Assignment
from aliaskit.io.counting import code_feature, code_rows
from aliaskit.io.frames import Table

_ROWS_CHECKED = 1000


@dataclass(frozen=True)
class ProbedEncoding(Encoding):
    """Each level is tried in `baseline`, a real row. `others` is what the rest of that row writes."""

    baseline: pd.DataFrame = None
    others: dict[str, Any] = field(default_factory=dict)

    def assign(self, levels: Levels, table: Table) -> Assignment:
        table = table.with_rows(levels.names, f"Reading a {self.label}")
        columns, signs = [], []
        for feature in levels.features:
            held, codes = code_feature(feature.name, table.column(feature.name))
            values = table.series(feature.name).iloc[example_rows(codes)[held.positions(feature.levels)]]
            entries = self.try_values(feature.name, values) - _repeat(self.others[feature.name], len(values))
            if not _has_one_entry_a_row(entries):
                raise self.refusal(f"the levels of {quoted(feature.name)} do not each get one entry of +1 or -1")
            column, sign = np.full(len(values), -1, np.int32), np.zeros(len(values), np.int8)
            writes = np.diff(entries.indptr) > 0
            column[writes], sign[writes] = entries.indices, entries.data
            columns.append(column)
            signs.append(sign)
        sign = np.concatenate(signs)
        column, signed = np.concatenate(columns), bool((sign < 0).any())
        return Assignment(column, sign, entries.shape[1], signed, uses_outcome=_needs_outcome(self.encoder))

    def try_values(self, name: str, values: pd.Series) -> Any:
        rows = self.baseline.iloc[np.zeros(len(values), np.intp)].reset_index(drop=True)
        rows[name] = values.reset_index(drop=True)
        return self.transform(rows)

    def _call(self, rows: pd.DataFrame) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # About feature names and unknown levels.
                return self.encoder.transform(rows.copy())
        except Exception as error:
            raise self.refusal(f"its transform fails on a frame of these levels ({error})") from error

    @cached_property
    def _rows_per_call(self) -> int:
        """Dense output is asked for in parts, to bound its memory."""
        sample = self._call(self.baseline.iloc[[0, 0]].reset_index(drop=True))
        if len(np.shape(sample)) != 2 or np.shape(sample)[0] != 2 or not np.shape(sample)[1]:
            raise self.refusal("it does not return one row of columns for each row")
        return 2**31 if sparse.issparse(sample) else int(2**24 // np.shape(sample)[1])

    def transform(self, rows: pd.DataFrame) -> Any:
        parts = (self._call(rows[span]) for span in blocks(len(rows), self._rows_per_call))
        try:
            found = [sparse.csr_array(part if sparse.issparse(part) else np.asarray(part, float)) for part in parts]
        except InputError:
            raise
        except (TypeError, ValueError):
            raise self.refusal("its output is not all numbers") from None
        return sparse.vstack(found, format="csr", dtype=float)

    def refusal(self, reason: str) -> InputError:
        return InputError(
            f"{self.label} cannot be audited: {reason}. An audit needs an encoder that gives each level one "
            "column; compare(encoders=...) takes any transformer."
        )


def probe(encoder: Any, table: Table, names: list[str]) -> ProbedEncoding:
    fitted = list(getattr(encoder, "feature_names_in_", names))
    if set(fitted) != set(names):
        raise InputError(f"{type(encoder).__name__} was fitted on {fitted}. Audit exactly those features.")
    frame, rows = table.to_pandas(fitted), code_rows(table, names)
    encoding = ProbedEncoding(type(encoder).__name__, None, encoder, baseline=frame[:1].copy())
    whole = encoding.transform(frame[:1])
    changes = []
    for name, codes in zip(names, rows.codes, strict=True):
        values = frame[name].iloc[example_rows(codes)]
        changes.append(encoding.try_values(name, values) - _repeat(whole, len(values)))
    own = _baseline_entries(whole, changes)
    if own is None:
        raise encoding.refusal("it does not give each level one entry of +1 or -1, as hashing and one-hot do")
    encoding = replace(encoding, others={name: whole - entry for name, entry in zip(names, own, strict=True)})

    # Real rows show what single probes cannot: features that interact, or one level stored in two ways.
    assignment = encoding.assign(rows.levels, table)
    gaps = np.flatnonzero(frame.isna().any(axis=1))
    checked = np.concatenate([_spaced(np.arange(len(frame))), _spaced(gaps)])
    entries = [looked_up(index, assignment.column, assignment.sign) for index in rows.level_index()[checked].T]
    expected = sparse.csr_array(build_matrix(entries, len(checked), assignment.n_columns, float))
    if (encoding.transform(frame.iloc[checked]) != expected).nnz:
        raise encoding.refusal("a row's output is not the sum of one fixed entry for each of its levels")
    return encoding


def _needs_outcome(encoder: Any) -> bool:
    parts = [encoder, *(encoder.get_params().values() if hasattr(encoder, "get_params") else ())]
    return any(isinstance(part, BaseEstimator) and get_tags(part).target_tags.required for part in parts)


def _baseline_entries(whole: Any, changes: Sequence[Any]) -> list[Any] | None:
    """Split the baseline row's output into each feature's own entry, given how other levels change it."""
    nothing = sparse.csr_array(whole.shape)
    own, left = {}, whole
    for at, change in enumerate(changes):
        if not change.nnz:
            continue
        # A changed row is another level's entry minus the baseline's, so the baseline's is among its cells.
        cells = change[[int(np.diff(change.indptr).argmax())]]
        options = [_entry(whole, column, -value) for column, value in zip(cells.indices[:2], cells.data, strict=False)]
        fitting = [
            entry for entry in [*options, nothing] if _has_one_entry_a_row(change + _repeat(entry, change.shape[0]))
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


def _entry(like: Any, column: int, value: float) -> Any:
    return sparse.csr_array(([np.sign(value)], [column], [0, 1]), shape=like.shape)


def _repeat(row: Any, times: int) -> Any:
    return row[np.zeros(times, np.intp)]


def _has_one_entry_a_row(matrix: Any) -> bool:
    return bool(np.diff(matrix.indptr).max() <= 1 and (np.abs(matrix.data) == 1).all())


def _spaced(rows: Array) -> Array:
    return rows[:: -(-len(rows) // _ROWS_CHECKED) or 1]
