"""The one face that analyses see of any encoder: it reads a table and yields levels and their assignment."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from aliaskit.adapters.origin import Origin
from aliaskit.base.errors import InputError
from aliaskit.base.types import Estimator
from aliaskit.base.wording import listing, quoted
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.data.plan import Plan
from aliaskit.data.rows import Rows
from aliaskit.data.spelling import PYTHON, Spelling
from aliaskit.encoders.lookup import Lookup
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions
from aliaskit.io.coding import code_rows
from aliaskit.io.counting import count_levels
from aliaskit.io.frames import Table


@dataclass(frozen=True)
class Encoding:
    """`encoder` is a private copy of the user's object, or None where a scheme was named without one."""

    label: str
    plan: Plan
    rule: Hasher | Lookup | None
    encoder: Estimator = None
    spelling: Spelling = PYTHON
    options: HashOptions | None = None  # Of the HashEncoder that writes the same columns.
    width_option: str | None = None  # The encoder's parameter that sets its width.
    fitted_names: Mapping[str, str] = field(default_factory=dict)  # If fitted on an array: x0, x1, ... by feature.
    fails_on_missing: tuple[str, ...] = ()  # Features whose missing values make it write NaN or raise an error.
    reads_text: bool = False  # The encoder cuts documents into tokens itself, which ours cannot do in its place.
    weighting: str | None = None  # For text: how tokens are weighed, if not by what the encoder writes.
    origin: Origin | None = None  # Set if the encoder is a step of a larger object, or belongs to another tool.
    pipeline: Estimator = None  # An unfitted copy of the scikit-learn object that holds it. It is not stored.

    @classmethod
    def of_options(cls, options: HashOptions, names: Sequence[str], encoder: Estimator = None) -> "Encoding":
        return cls.of_hasher(*options.resolve(names), options, encoder)

    @classmethod
    def of_hasher(cls, hasher: Hasher, plan: Plan, options: HashOptions, encoder: Estimator = None) -> "Encoding":
        traits = {
            f"scheme {hasher.scheme_name}": True,
            "signed" if hasher.signed else "binary": True,
            f"seed {hasher.seed}": hasher.seed is not None,
            f"{hasher.n_hashes} hashes": hasher.n_hashes > 1,
            "per feature": bool(hasher.blocks),
            "missing hashed": hasher.hashes_missing,
        }
        label = f"hashing ({', '.join(trait for trait, applies in traits.items() if applies)})"
        return cls(label, plan, hasher, encoder, hasher.spelling, options, "n_columns")

    @property
    def hasher(self) -> Hasher | None:
        return self.rule if isinstance(self.rule, Hasher) else None

    @property
    def n_columns(self) -> int:
        assert self.rule is not None
        return self.rule.n_columns

    def renamed(self, names: Mapping[str, str]) -> "Encoding":
        """With each input called as `names` says. The encoder itself still knows them by their old names."""
        known = self.hasher.key_names if self.hasher else self.fitted_names
        old_names = {new: known.get(old, old) for old, new in names.items() if known.get(old, old) != new}
        fails = tuple(names[name] for name in self.fails_on_missing)
        found = replace(self, plan=self.plan.on(names), fails_on_missing=fails)
        if self.hasher:
            return replace(found, rule=replace(self.hasher, key_names=old_names))
        return replace(found, fitted_names=old_names)

    @property
    def served_spelling(self) -> Spelling:
        """A table of levels reads values of another type as its `transform` does."""
        return self.rule.spelling_for(self.plan, self.fitted_names) if isinstance(self.rule, Lookup) else self.spelling

    def count(self, table: Table, counts: str | None = None, weights: str | None = None) -> Levels:
        """The levels of the features that have any."""
        levels = count_levels(table, self.plan, self.served_spelling, counts, weights)
        return levels.only(_with_levels(levels))

    def read(self, table: Table) -> Rows:
        """The rows of every feature of the plan, as a chunk of a longer table needs them."""
        return code_rows(table, self.plan, self.served_spelling)

    def code(self, table: Table) -> Rows:
        """The rows of the features that have any levels."""
        rows = self.read(table)
        if not rows.levels.count.all():
            rows = rows.with_levels(np.flatnonzero(rows.levels.count))
        return rows.only(_with_levels(rows.levels))

    def fitted_to(self, levels: Levels) -> "Encoding":
        return self

    def assign(self, levels: Levels, table: Table) -> Assignment:
        """`table` holds rows with these levels, for encoders that can only be asked about real values."""
        assert self.rule is not None
        return self.rule.assign(levels.renamed(self.fitted_names))

    def state(self) -> dict[str, Any]:
        """Plain data and the user's encoder, for `encoding_from_state`."""
        names = ("label", "encoder", "width_option", "fitted_names", "fails_on_missing", "reads_text", "weighting")
        records = {"options": self.options and asdict(self.options), "origin": self.origin and asdict(self.origin)}
        return {name: getattr(self, name) for name in names} | records | {"plan": self.plan.state()}


def _with_levels(levels: Levels) -> list[int]:
    """A list that is always empty has no levels, and nor has a cross of two that never meet."""
    kept = [at for at, feature in enumerate(levels.features) if len(feature)]
    if not kept:
        names = listing([quoted(name) for name in levels.names])
        raise InputError(f"There are no levels in {names}: every list is empty, and every number or weight is 0.")
    return kept
