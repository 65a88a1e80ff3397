"""Change the hashes of an object that has several encoders side by side, such as a ColumnTransformer.

The search for a remedy changes one hash. `Branches` lets it treat all of the object's hashes as one, whose width is
their total. A change is made to each of them, and the other encoders stay as they are.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import branches_of, joined, levels_of
from aliaskit.analysis.advice.variants import TableVariant, Variant, resized_pipeline, whole_code
from aliaskit.analysis.design import Design
from aliaskit.base.errors import InputError
from aliaskit.base.types import Estimator
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels

FEW_ALIASED = 0.005  # A table in which no more of the rows collide need not grow.


@dataclass(frozen=True)
class Branches(Variant):
    """`parts` are the hashes. `hasher` and `options` stand for them all: they are the first's, at the total width.

    `as_audited` gives the columns of the whole object as it is, and `levels` are the audited ones.
    """

    parts: tuple[Variant, ...] = ()
    levels: Levels = field(kw_only=True)
    as_audited: Callable[[Levels], Assignment] = field(kw_only=True)

    @classmethod
    def of_object(
        cls, encoding: Encoding, levels: Levels, as_audited: Callable[[Levels], Assignment]
    ) -> Variant | None:
        """None if none of its encoders is a hash."""
        parts = [Variant.of(branch) for branch in _with_own_steps(encoding) if branch.hasher]
        if not parts:
            return None
        return cls(encoding, parts[0].options, parts[0].hasher, levels=levels, as_audited=as_audited)._of(parts)

    def _of(self, parts: Sequence[Variant]) -> "Branches":
        hasher = replace(parts[0].hasher, n_columns=sum(part.n_columns for part in parts), blocks=(), widths=())
        dropped = tuple(name for part in parts for name in part.dropped)
        return replace(self, options=parts[0].options, hasher=hasher, dropped=dropped, parts=tuple(parts))

    @property
    def key(self) -> str:
        return repr([part.key for part in self.parts])

    @property
    def can_only_resize(self) -> bool:
        return all(part.can_only_resize for part in self.parts)

    def changed(self, **changes: Any) -> Variant:
        """A hash whose tool or input does not allow the change is left alone."""
        if "n_columns" in changes or ("crosses" in changes and len(self.parts) > 1):
            raise InputError("This object has several encoders. Audit one of them alone to give it other tables.")
        return self._of([_if_allowed(part, lambda part: part.changed(**changes)) for part in self.parts])

    def resized(self, n_columns: int) -> Variant:
        """Each hash keeps its share of the width. But of several, one stops growing once hardly any rows collide."""
        if len(self.parts) == 1:
            return self._of([self.parts[0].resized(n_columns)])
        factor = 2.0 ** np.round(np.log2(n_columns / self.n_columns))
        return self._of([self._grown(part, int(part.n_columns * factor)) for part in self.parts])

    def _grown(self, part: Variant, most: int) -> Variant:
        levels = levels_of(part.encoding, self.levels)
        if most < part.n_columns:
            return part.resized(max(most, part.hasher.least_width))
        while part.n_columns < most and part.design(levels).pooled_tally.measures()["rows_aliased"] > FEW_ALIASED:
            part = part.resized(2 * part.n_columns)
        return part

    def without(self, names: tuple[str, ...]) -> Variant:
        """A feature stays if it is not hashed, or if its hash would be left with nothing."""

        def leaner(part: Variant) -> Variant:
            mine = tuple(name for name in names if name in part.encoding.plan.names)
            return part.without(mine) if 0 < len(mine) < len(part.encoding.plan.names) else part

        return self._of([_if_allowed(part, leaner) for part in self.parts])

    def assign(self, levels: Levels) -> Assignment:
        """The other encoders keep their columns, and the hashes get new ones after all of those."""
        audited = self.as_audited(levels)
        owned = [
            [at for at, name in enumerate(levels.names) if name in part.encoding.plan.names] for part in self.parts
        ]
        whole = joined(
            [audited, *(part.assign(levels.only(kept)) for part, kept in zip(self.parts, owned, strict=True))]
        )
        hashed = levels.positions_of([at for kept in owned for at in kept])
        source = np.arange(len(levels))
        source[hashed] = len(levels) + np.arange(len(hashed))
        return whole.take(source)

    def design(self, levels: Levels) -> Design:
        return Design(levels, self.assign(levels))

    def as_encoding(self) -> Encoding:
        changed = (part.as_encoding() for part in self.parts)
        branches = tuple(next(changed) if branch.hasher else branch for branch in branches_of(self.encoding))
        return replace(self.encoding, branches=branches)  # type: ignore[call-arg]

    def steps_in_tool(self) -> str:
        return "; ".join(filter(None, (part.steps_in_tool() for part in self.parts)))

    def encoder(self) -> Estimator:
        return resized_pipeline(self.encoding, self.parts)

    def code(self) -> str:
        return whole_code(self.encoding.origin, list(filter(None, (part.in_object() for part in self.parts))))

    def one_hot(self) -> tuple[str, int, int] | None:
        """The code that puts one-hot in the place of every hash, their levels, and the columns that they then take."""
        sizes = [len(levels_of(part.encoding, self.levels)) for part in self.parts]
        tables = list(map(TableVariant.one_hot, (part.encoding for part in self.parts), sizes))
        statements = list(filter(None, (table.in_object() for table in tables if table)))
        if len(statements) < len(self.parts):
            return None
        n_features = sum(len(part.encoding.plan.names) for part in self.parts)
        return whole_code(self.encoding.origin, statements), sum(sizes), sum(sizes) + n_features


def _if_allowed(part: Variant, change: Callable[[Variant], Variant]) -> Variant:
    with suppress(InputError):  # Such as a second hash, under a scheme that takes no seed.
        if not part.can_only_resize and (changed := change(part)).in_object():
            return changed
    return part


def _with_own_steps(encoding: Encoding) -> list[Encoding]:
    """Each branch, with an origin that has its step alone."""
    origin = encoding.origin
    assert origin is not None
    pairs = zip(branches_of(encoding), origin.steps, strict=True)
    return [replace(branch, origin=replace(origin, steps=(step,))) for branch, step in pairs]
