"""The assignment of levels to columns and signs, and the hash that can make one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array
from aliaskit.data.levels import Feature, Levels
from aliaskit.hashing.digests import murmur_each, top_bit_sign
from aliaskit.hashing.schemes import SCHEMES, Scheme


@dataclass(frozen=True)
class Assignment:
    """A column and a sign for each level. A level that writes nothing has column -1 and sign 0."""

    column: Array
    sign: Array
    n_columns: int
    signed: bool = False
    hasher: "Hasher | None" = None
    key_names: tuple[str, ...] = ()  # The features' names as the hasher saw them.
    unseen: tuple[range, ...] | None = None  # For each feature, the columns that unseen levels go to, if known.
    on_purpose: bool = False  # Levels are pooled by count or effect, so signal_lost measures mixing only.
    uses_outcome: bool = False

    def take(self, positions: Array) -> "Assignment":
        return replace(self, column=self.column[positions], sign=self.sign[positions])


@dataclass(frozen=True)
class Hasher:
    """A scheme with its options. `blocks` lists the features that split the width between them, if any."""

    scheme_name: str
    n_columns: int
    signed: bool
    seed: int | None = None
    blocks: tuple[str, ...] = ()

    @classmethod
    def checked(
        cls, scheme: str, n_columns: int, signed: bool | None, seed: int | None, blocks: Sequence[str] = ()
    ) -> "Hasher":
        entry = SCHEMES[checks.choice("scheme", scheme, SCHEMES)]
        width = checks.whole_number("n_columns", n_columns)
        tool = entry.spelling.tool
        if entry.powers_of_two and width & (width - 1):
            below = 1 << (width.bit_length() - 1)
            raise InputError(f"{option('n_columns')} is {width:,}, and {tool} has only powers of two. Use {below:,}.")
        signed = entry.signed if signed is None else checks.flag("signed", signed)
        if signed and not entry.has_signs:
            raise InputError(f"signed is True, and {tool} has no signs. Leave signed unset under {scheme!r}.")
        if seed is not None:
            seed = checks.whole_number("seed", seed, 0, 2**32 - 1)
            if entry.seed is None:
                raise InputError(f"seed is {seed}, and the hash of {tool} takes no seed. Leave seed unset.")
        if width < len(blocks):
            raise InputError(
                f"{option('n_columns')} is {width}, and {option('per_feature')} needs a column for each of "
                f"{len(blocks)} features."
            )
        return cls(scheme, width, signed, seed, tuple(blocks))

    @property
    def scheme(self) -> Scheme:
        return SCHEMES[self.scheme_name]

    def options(self) -> dict[str, Any]:
        """The arguments of the HashEncoder that hashes in this way, leaving out its defaults."""
        found: dict[str, Any] = {"n_columns": self.n_columns, "scheme": self.scheme_name}
        found |= {"signed": self.signed} if self.signed != self.scheme.signed else {}
        found |= {"seed": self.seed} if self.seed is not None else {}
        return found | ({"per_feature": True} if self.blocks else {})

    @property
    def seed_in_force(self) -> int:
        return (self.scheme.seed or 0) if self.seed is None else self.seed

    @property
    def seeds(self) -> Array:
        """The seed in force, as the array of one that digests take."""
        return np.array([self.seed_in_force], np.uint32)

    def block(self, feature: str) -> tuple[int, int]:
        """The first column and the width that a feature hashes into."""
        if not self.blocks:
            return 0, self.n_columns
        at = self.blocks.index(feature)
        first, end = (edge * self.n_columns // len(self.blocks) for edge in (at, at + 1))
        return first, end - first

    def columns(self, feature: Feature, hashes: Array) -> Array:
        """The columns of hashes, whose last axis runs over the feature's levels."""
        column = self._reduce(feature.name, hashes)
        if feature.levels.null_count and not self.scheme.hashes_missing:
            column[..., np.asarray(feature.levels.is_null())] = -1
        return column

    def _reduce(self, feature: str, hashes: Array) -> Array:
        first, width = self.block(feature)
        column = self.scheme.reduce(hashes, width)
        column = column.view(np.int32) if column.itemsize == 4 else column.astype(np.int32)
        return column + first if first else column

    def _signs(self, hashes: Array, digest: Callable[[int], Array]) -> Array:
        if not self.signed:
            return np.ones(len(hashes), np.int8)
        return top_bit_sign(hashes if self.scheme.sign_seed is None else digest(self.scheme.sign_seed))

    def place(self, feature: Feature) -> tuple[Array, Array]:
        """The column and the sign of each of a feature's levels."""

        def digest(seed: int) -> Array:
            return self.scheme.digest(feature, np.array([seed], np.uint32)).ravel()

        hashes = digest(self.seed_in_force)
        column, sign = self.columns(feature, hashes), self._signs(hashes, digest)
        if feature.levels.null_count:
            sign[column < 0] = 0
        return column, sign

    def place_cells(self, names: list[str], cells: list[Any]) -> tuple[Array, Array]:
        """The column and the sign of each string or integer of a table, row after row. The scheme's key is text."""
        prefixes = cycle(map(self.scheme.prefix, names))
        keys = [f"{prefix}{cell}".encode() for prefix, cell in zip(prefixes, cells, strict=False)]
        hashes = murmur_each(keys, self.seed_in_force)
        column = self._reduce(names[0], hashes)
        for at in range(1, len(self.blocks)):
            column[at :: len(names)] = self._reduce(names[at], hashes[at :: len(names)])
        return column, self._signs(hashes, partial(murmur_each, keys))

    def assign(self, levels: Levels) -> Assignment:
        parts = [feature.take(span) for feature in levels.features for span in blocks(len(feature), 2**18)]
        placed = in_threads(self.place, parts) if len(levels) > 2**18 else map(self.place, parts)
        columns, signs = zip(*placed, strict=True)
        column, sign = np.concatenate(columns), np.concatenate(signs, dtype=np.int8, casting="unsafe")
        return Assignment(column, sign, self.n_columns, self.signed, self, tuple(levels.names))

    def key_ids(self, levels: Levels) -> Array:
        """Numbers that are equal for levels with equal keys: their columns in two huge, unrelated tables."""
        other_seed = None if self.scheme.seed is None else self.seed_in_force ^ 1
        first = replace(self, n_columns=2**31 - 1, signed=False).assign(levels).column
        second = replace(self, n_columns=2**31 - 19, signed=False, seed=other_seed).assign(levels).column
        return np.asarray(first.astype(np.int64) << 31 | second)
