"""Read the arguments of `compare` that say what is encoded, so that every encoder is given the same features.

They come from the user's own `encoder`, or else from arguments such as `crosses` and `scheme`. The result also holds
the hash and the widths at which the table's hashed rows are tried.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.opening import open_encoding
from aliaskit.base import checks
from aliaskit.base.checks import as_list
from aliaskit.base.errors import InputError, option
from aliaskit.base.plain import plain
from aliaskit.base.types import Array, Estimator
from aliaskit.base.wording import listing
from aliaskit.data.plan import Plan
from aliaskit.data.rows import Rows
from aliaskit.encoders.base import AllocatingEncoder
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions
from aliaskit.io.frames import Table

Widths = int | Iterable[int] | Mapping[str, int] | None


@dataclass(frozen=True)
class SharedDesign:
    encoding: Encoding
    options: HashOptions
    hasher: Hasher
    widths: list[int]
    is_own_hash: bool  # Whether `hasher` is the very hash of the user's encoder.

    @classmethod
    def read(
        cls, table: Table, n_columns: Widths, arguments: Mapping[str, Any], encoder: Estimator, y: Array
    ) -> "SharedDesign":
        """From HashEncoder's `arguments`, of which those not given are None, or else from `encoder`."""
        given = {name: value for name, value in arguments.items() if value is not None}
        if encoder is None:
            first_width = n_columns if isinstance(n_columns, Mapping) else _widths(n_columns, 1024)[-1]
            encoding = Encoding.of_options(HashOptions(first_width, **given), table.names)
        elif given:
            raise InputError(f"The encoder sets the design, so leave out {listing([option(name) for name in given])}.")
        elif isinstance(n_columns, Mapping):
            raise InputError("The encoder sets the tables. Give n_columns as numbers, or leave it out.")
        else:
            encoding = _open(encoder, table, y)
        options = encoding.options or HashOptions()
        hasher = encoding.hasher or options.resolve(table.names)[0]
        is_own_hash = encoding.encoder is not None or isinstance(encoder, HashOptions)
        return cls(encoding, options, hasher, _widths(n_columns, hasher.n_columns), is_own_hash)

    @property
    def plan(self) -> Plan:
        return self.encoding.plan

    def hasher_at(self, width: int, signed: bool) -> Hasher:
        if not self.hasher.widths:
            replace(self.options, n_columns=width).resolve(self.plan.inputs)  # It refuses what the tool would.
        elif width < self.hasher.least_width:
            raise InputError(f"{option('n_columns')} is {width}, and these tables need {self.hasher.least_width}.")
        return replace(self.hasher.resized(width), signed=signed)

    def describe(self) -> dict[str, Any]:
        """HashEncoder's arguments for this design, other than the width and the defaults, as plain data."""
        found = self.options.arguments()
        del found["n_columns"]
        if not isinstance(found.get("crosses"), int | np.integer | None):
            found["crosses"] = self._named_crosses()
        if "numeric" in found:
            found["numeric"] = list(self.plan.numeric)
        if "drop" in found:
            found["drop"] = list(map(str, as_list(found["drop"])))
        if "split" in found:
            found["split"] = dict(self.plan.split)
        return dict(plain(found))

    def _named_crosses(self) -> list[list[str]]:
        """Before Vowpal Wabbit's options add to them, or `drop` takes from them."""
        _, plan = replace(self.options, n_columns=2**30, vw_options=None, drop=None).resolve(self.plan.inputs)
        return list(map(list, plan.crosses))


def _widths(n_columns: Widths, default: int) -> list[int]:
    return [default] if n_columns is None or isinstance(n_columns, Mapping) else checks.widths(n_columns)


def _open(encoder: Estimator, table: Table, y: Array) -> Encoding:
    """An encoder that is no hash gives its features and its width to scikit-learn's hash."""
    if isinstance(encoder, AllocatingEncoder):
        given = encoder.get_params()
        options = HashOptions(
            given["n_columns"], crosses=given["crosses"], split=given["split"], shared=given["shared"]
        )
        return Encoding.of_options(options, table.names)
    encoding = open_encoding(encoder, table, table.names, y=y)
    if encoding.hasher is not None:
        return encoding
    rows = encoding.code(table)
    width = encoding.fitted_to(rows.levels).assign(rows.levels, table).n_columns
    return Encoding.of_options(HashOptions(width), table.names)


def code_in_order(encoding: Encoding, table: Table) -> Rows:
    """The rows, with each feature's levels in alphabetical order, so that ties never go by the order of the rows."""
    rows = encoding.code(table)
    pairs = zip(rows.levels.features, rows.levels.spans, strict=True)
    return rows.with_levels(np.concatenate([span.start + feature.alphabetical() for feature, span in pairs]))
