"""Read a whole object that a user has built, such as a Pipeline, and not just one encoder.

Such an object chooses its own columns, may prepare them, may hold several encoders, and may end in a model. A reader
takes it apart and returns a `Reading`. A reader never changes the object, checks what it has read against the object's
own output with `check_output`, and raises `refusal` for a step that it cannot read. `opening.read_object` picks the
reader.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from aliaskit.adapters.encoding import Encoding
from aliaskit.base.errors import InputError
from aliaskit.base.types import Estimator, Frame, Output, Sparse
from aliaskit.base.wording import quoted
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.data.plan import Plan
from aliaskit.data.rows import Rows
from aliaskit.io.frames import Table

ROWS_CHECKED = 200


@dataclass(frozen=True)
class ModelInput:
    """How the input of the user's model is put together, so that it can be built again around another encoder.

    It is the columns of the encoder numbered `branch`, or some `covariates`, or else its `parts` side by side. Those
    go through the rescaling `steps`, and are multiplied by `weight`.
    """

    parts: tuple["ModelInput", ...] = ()
    branch: int | None = None
    covariates: tuple[str, ...] = ()
    steps: tuple[Estimator, ...] = ()
    weight: float = 1.0


@dataclass(frozen=True)
class Reading:
    """What a reader found in the user's object.

    Attributes
    ----------
    data : frame
        The rows as they reach the encoders. It has the inputs of `encoding.plan`, the covariates, and the user's
        columns for the outcome and other roles. It may be a lazy or distributed frame.
    encoding : Encoding
        The categorical part of the object. Its `origin` says how to write advice. `SideBySide.of` joins several.
    covariates : tuple of str
        The columns of `data` that reach the model as numbers.
    model : estimator or None
        The model that the object ends in, in whatever form its `UserModel` takes.
    prepare : function
        Does to later rows what was done to make `data`.
    layout : ModelInput or None
        For a scikit-learn object, how its branches reach the model.
    """

    data: Frame
    encoding: Encoding
    covariates: tuple[str, ...] = ()
    model: Estimator = None
    prepare: Callable[[Frame], Frame] = lambda data: data
    layout: ModelInput | None = None


def refusal(step: str, kind: str, reason: str) -> InputError:
    """The error for the step named `step`, whose class is `kind`."""
    return InputError(f"The step {quoted(step)} ({kind}) cannot be audited: {reason}")


def check_output(encoding: Encoding, rows: Table, output: Output, step: str, kind: str) -> None:
    """Refuse a step unless `encoding` gives `rows` the matrix `output`, which the step itself gave them."""
    coded = encoding.read(rows)
    expected = encoding.assign(coded.levels, rows).encode_rows(coded)
    actual: Sparse = sparse.csr_array(output).astype(float)
    if actual.shape != expected.shape or not np.allclose((actual - expected).data, 0, atol=1e-4):
        raise refusal(step, kind, "on some of these rows, its output differs from what its settings imply.")


@dataclass(frozen=True)
class SideBySide(Encoding):
    """Several encoders whose columns stand one after another, as in a ColumnTransformer. No feature is in two."""

    branches: tuple[Encoding, ...] = ()

    @classmethod
    def of(cls, branches: Sequence[Encoding]) -> Encoding:
        if len(branches) == 1:
            return branches[0]
        plans = [branch.plan for branch in branches]
        plan = Plan(
            tuple(dict.fromkeys(name for plan in plans for name in plan.inputs)),
            tuple(cross for plan in plans for cross in plan.crosses),
            tuple(name for plan in plans for name in plan.numeric),
            {name: mark for plan in plans for name, mark in plan.split.items()},
            shared=tuple(group for plan in plans for group in plan.shared),
        )
        encoded = {name for plan in plans for name in plan.names}
        return cls(
            " beside ".join(dict.fromkeys(branch.label for branch in branches)),
            replace(plan, hidden=tuple(name for name in plan.inputs if name not in encoded)),
            None,
            fails_on_missing=tuple(name for branch in branches for name in branch.fails_on_missing),
            reads_text=any(branch.reads_text for branch in branches),
            branches=tuple(branches),
        )

    def count(self, table: Table, counts: str | None = None, weights: str | None = None) -> Levels:
        return Levels.joined([branch.count(table, counts, weights) for branch in self.branches])

    def read(self, table: Table) -> Rows:
        parts = [branch.read(table) for branch in self.branches]
        cells = tuple(cells for part in parts for cells in part.cells)
        return Rows(Levels.joined([part.levels for part in parts]), cells)

    def fitted_to(self, levels: Levels) -> Encoding:
        return replace(self, branches=tuple(branch.fitted_to(levels_of(branch, levels)) for branch in self.branches))

    def assign(self, levels: Levels, table: Table) -> Assignment:
        """`levels` may be those of only some branches."""

        def part(branch: Encoding) -> Assignment:
            if set(levels.names).isdisjoint(branch.plan.names):
                return Assignment.single(np.empty(0, np.int32), None, branch.n_columns)
            return branch.assign(levels_of(branch, levels), table)

        return joined(list(map(part, self.branches)))

    def state(self) -> dict[str, Any]:
        branches = [branch.state() | {"hasher": branch.hasher and branch.hasher.state()} for branch in self.branches]
        return super().state() | {"branches": branches}


def branches_of(encoding: Encoding) -> tuple[Encoding, ...]:
    return encoding.branches if isinstance(encoding, SideBySide) else (encoding,)


def levels_of(branch: Encoding, levels: Levels) -> Levels:
    """The levels of the features that one branch encodes."""
    return levels.only([at for at, name in enumerate(levels.names) if name in branch.plan.names])


def joined(parts: Sequence[Assignment]) -> Assignment:
    """The levels of each part in turn, with each part's columns after those of the one before."""
    starts = np.cumsum([0, *(part.n_columns for part in parts)]).tolist()
    moved = [
        replace(part, columns=np.where(part.columns < 0, -1, part.columns + start))
        for part, start in zip(parts, starts, strict=False)
    ]
    return replace(
        Assignment.stacked(moved),
        n_columns=starts[-1],
        signed=any(part.signed for part in parts),
        unseen=None,
        on_purpose=all(part.on_purpose for part in parts),
        uses_outcome=any(part.uses_outcome for part in parts),
    )
