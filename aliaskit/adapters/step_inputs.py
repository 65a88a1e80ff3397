"""Follow rows through the steps of a scikit-learn object, and turn what reaches an encoder into named columns.

Steps pass each other frames, arrays, dicts or lists of tokens, and most of those have no column names. Names are
recovered so that findings can speak of the user's own columns. They come from the step if it gives any, and otherwise
from the input column that a new column matches one to one.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.utils import _safe_indexing as select  # Public and documented, despite its name.

from aliaskit.adapters.sklearn_hashers import as_frame, as_later_frame
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Estimator, Frame
from aliaskit.base.wording import quoted
from aliaskit.data.plan import Plan
from aliaskit.io.cells import holds_lists
from aliaskit.io.frames import Table

_ROWS_MATCHED = 1000


@dataclass(frozen=True)
class Flow:
    """The rows at one point of the object.

    Attributes
    ----------
    rows : frame, array, sparse matrix or list
    names : list of str
        A name for each column. Rows that have no columns, such as dicts, keep the names that they were made from.
    sample : DataFrame
        The first rows of the user's columns that these were made from.
    steps : tuple of functions
        What was done to the object's input to make them.
    is_list : bool
        Whether the last step gave them as a list, and not as a generator or anything else.
    """

    rows: Frame
    names: list[str]
    sample: pd.DataFrame
    steps: tuple[Callable[[Frame], Frame], ...] = ()
    is_list: bool = False

    @classmethod
    def of(cls, rows: Frame, names: list[str]) -> "Flow":
        head = Table(select(rows, slice(0, _ROWS_MATCHED)), rename=names)
        return cls(rows, head.names, head.to_pandas(head.names))

    @cached_property
    def width(self) -> int:
        shape = list(getattr(self.rows, "shape", ()))
        return int(shape[1]) if len(shape) > 1 else 1

    def copy(self) -> Frame:
        return _copied(self.rows)

    def take(self, positions: Array) -> Frame:
        return select(self.rows, positions)

    def then(self, step: Callable[[Frame], Frame], names: list[str]) -> "Flow":
        sample = self.sample[names] if set(names) <= set(self.sample) else self.sample
        return Flow(step(self.rows), names, sample, (*self.steps, step))

    def columns(self, positions: int | list[int]) -> "Flow":
        """As a ColumnTransformer selects them: one position gives a vector, and a list gives a table."""
        names = [self.names[at] for at in np.ravel(positions)]
        return self.then(lambda rows: select(rows, positions, axis=1), names)

    def through(self, fitted: Estimator) -> "Flow":
        after = self.then(lambda rows: fitted.transform(_copied(rows)), self.names)
        if isinstance(after.rows, Iterator):
            return after.then(list, self.names)
        if isinstance(after.rows, list):
            return replace(after, is_list=True)
        if hasattr(after.rows, "columns"):
            return replace(after, names=list(map(str, after.rows.columns)))
        if len(getattr(after.rows, "shape", ())) < 2:
            return after
        with suppress(AttributeError, ValueError):  # Many steps give no names.
            given = None if hasattr(fitted, "feature_names_in_") else self.names
            return replace(after, names=list(map(str, fitted.get_feature_names_out(given))))
        if sparse.issparse(after.rows):
            return replace(after, names=[f"x{at}" for at in range(after.width)])
        return replace(after, names=self.matching_names(np.asarray(after.rows)[:_ROWS_MATCHED].T))

    def replay(self, rows: Frame) -> Frame:
        """Other rows, taken from the object's input to this point."""
        return reduce(lambda found, step: step(found), self.steps, rows)

    def for_encoder(self, step: Estimator) -> "Flow":
        """If the object starts with a step that takes no frame, a frame stands for its documents or its records."""
        if self.steps or not hasattr(self.rows, "columns"):
            return self
        if isinstance(step, HashingVectorizer) and self.width == 1:
            return self.columns(0)
        if isinstance(step, FeatureHasher):
            return self.then(lambda rows: _as_records(rows, step.input_type), self.names)
        return self

    def matching_names(self, columns: Sequence[Sequence[object]] | Array) -> list[str]:
        """For each new column, the name of the user's column that it matches one to one; or else x0, x1 and so on."""
        unused = {str(name): _pattern(column) for name, column in self.sample.items()}
        names = []
        for at, pattern in enumerate(map(_pattern, columns)):
            names.append(next((name for name in unused if unused[name] == pattern), f"x{at}"))
            unused.pop(names[-1], None)
        return names


def _copied(rows: Frame) -> Frame:
    """A step may change its input in place, and other branches need it too."""
    return rows.copy() if hasattr(rows, "copy") else copy.copy(rows)


def _pattern(values: Sequence[object] | Array | pd.Series) -> list[int]:
    """Values numbered in order of appearance. Two columns match one to one if their patterns are equal."""
    numbers: dict[str, int] = {}
    return [numbers.setdefault(str(value), len(numbers)) for value in values]


def _as_records(rows: Frame, input_type: str) -> list[object]:
    table = Table(rows)
    frame = table.to_pandas(table.names)
    if len(table.names) == 1 and holds_lists(frame.iloc[:, 0]):
        return list(frame.iloc[:, 0])
    if input_type == "string":
        return list(frame.to_numpy().tolist())
    records = frame.to_dict("records")
    return list(records) if input_type == "dict" else [list(record.items()) for record in records]


def as_columns(step: Estimator, flow: Flow, like: Plan | None = None) -> tuple[pd.DataFrame, dict[str, str]]:
    """An encoder's input under the encoder's own names, and the name to show for each column.

    Later rows are read `like` the plan that the audited rows gave.
    """
    rows = flow.rows
    names = None
    if isinstance(step, FeatureHasher):
        rows = list(rows.tolist() if isinstance(rows, np.ndarray) else rows)
        if like is not None:
            rows = as_later_frame(rows, list(like.inputs), like.numeric, step)
        else:
            names = _names_of_places(rows, flow) if step.input_type == "string" else None
            rows = as_frame(rows, names, step)
    table = Table(rows, "its input")
    own = table.to_pandas(table.names)
    is_unnamed = table.names == [f"x{at}" for at in range(len(table.names))]
    if is_unnamed and names is None and len(flow.names) == len(table.names):
        names = flow.names
    elif is_unnamed and len(table.names) == 1:
        names = ["tokens"]
    return own, dict(zip(table.names, names if is_unnamed and names else table.names, strict=True))


def _names_of_places(rows: list[Sequence[object]], flow: Flow) -> list[str] | None:
    """If every list of tokens has the same length and its places come from the user's columns, a name for each."""
    if flow.width > 1:
        return flow.names
    if isinstance(rows[0], str) or len({len(row) for row in rows}) > 1 or len(rows[0]) < 2:
        return None
    names = flow.matching_names(list(zip(*rows[:_ROWS_MATCHED], strict=True)))
    return names if set(names) & set(flow.sample) else None


def form_of(step: Estimator, flow: Flow, own: pd.DataFrame) -> str:
    """The form of an encoder's input, as `Step.takes` names it."""
    if not isinstance(step, FeatureHasher):
        return "columns" if flow.steps else "rows"
    if list(own) == ["x0"] and holds_lists(own["x0"]):
        return "lists"
    if step.input_type == "pair" or any(holds_lists(own[name]) for name in own):  # Some dicts lack some keys.
        return "other"
    return "columns" if flow.is_list else "records"


def as_numbers(rows: Frame, names: list[str]) -> pd.DataFrame:
    """The output of a branch that has no encoder."""
    values = rows.toarray() if hasattr(rows, "toarray") else rows
    table = Table(values if hasattr(values, "columns") else np.asarray(values))
    found = {}
    for name, column in zip(names, map(table.series, table.names), strict=True):
        try:
            found[name] = column.to_numpy(float, na_value=np.nan)
        except (TypeError, ValueError):
            raise InputError(f"It passes {quoted(name)} to the model, and that column does not hold numbers.") from None
    return pd.DataFrame(found)
