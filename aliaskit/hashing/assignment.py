"""Give each level its columns and signs under a hash.

A `Hasher` is one tool's scheme with a width and options. It asks the scheme for each level's hash, and reduces that to
a column of the level's table. It also applies what all schemes have in common: a table for each feature, several hashes
for each level, and what happens to missing values.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np
import pyarrow.compute as pc

from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array
from aliaskit.data.assignment import Assignment
from aliaskit.data.conversion import HashedType
from aliaskit.data.levels import Feature, Levels
from aliaskit.data.rows import Cells
from aliaskit.data.spelling import Spelling
from aliaskit.hashing import digests
from aliaskit.hashing.schemes import SCHEMES, Scheme

# For a run of a feature's levels, the column and the sign of one entry of each. Column -1 and sign 0 is no entry.
Placer: TypeAlias = Callable[[slice], tuple[Array, Array]]

_LEVELS_PER_TASK = 2**17


@dataclass(frozen=True)
class Hasher:
    """`HashOptions.resolve` checks users' arguments and makes one."""

    scheme_name: str
    n_columns: int
    signed: bool
    seed: int | None = None
    blocks: tuple[str, ...] = ()  # The features that split the width between them, if any.
    widths: tuple[int, ...] = ()  # The blocks' widths, unless the split is even.
    n_hashes: int = 1
    hashes_missing: bool = False
    salt: tuple[int, int] | None = None
    mask: str | None = None  # The level for which column 0 is reserved.
    stride: int = 1  # Columns are multiples of this.
    has_constant: bool = True
    key_names: Mapping[str, str] = field(default_factory=dict)  # The name in its keys, of a feature called otherwise.
    types: Mapping[str, HashedType] = field(default_factory=dict, compare=False)  # Of the columns at training.

    @cached_property
    def scheme(self) -> Scheme:
        scheme = SCHEMES[self.scheme_name]
        if salt := self.salt:
            return replace(scheme, key=lambda feature, _seeds: digests.siphash(feature.levels, salt))
        return scheme

    @cached_property
    def spelling(self) -> Spelling:
        tool = self.scheme.spelling
        return replace(tool, missing=tool.missing or self.hashes_missing, fitted=self.types)

    def fitted_on(self, types: Mapping[str, HashedType], crossed: Collection[str]) -> "Hasher":
        """This hash, refusing served values whose type would move them from the column that they had at training."""

        def for_this_tool(name: str, fitted: HashedType) -> HashedType:
            otherwise = self.scheme.kinds_hashed_otherwise(fitted.kind, name in crossed)
            return replace(fitted, spelling=self.scheme.spelling, hashed_otherwise=otherwise)

        return replace(self, types={name: for_this_tool(name, fitted) for name, fitted in types.items()})

    @property
    def seed_in_force(self) -> int:
        return (self.scheme.seed or 0) if self.seed is None else self.seed

    @property
    def n_entries(self) -> int:
        return 2 if self.scheme.writes_quotient else self.n_hashes

    @property
    def scale(self) -> float:
        """The size of each entry. A level's entries have unit length together, so a ridge keeps its meaning."""
        return float(self.n_entries**-0.5)

    @property
    def writes_missing(self) -> bool:
        return self.hashes_missing or self.scheme.hashes_missing

    @property
    def constant_column(self) -> int | None:
        """Where the tool writes its own constant, if it has one."""
        if self.scheme.constant is None or not self.has_constant:
            return None
        return self.scheme.constant[1] * self.stride % self.n_columns

    @property
    def is_plain(self) -> bool:
        """Whether a level's one entry comes from MurmurHash3 of its text."""
        return self.scheme.has_text_keys and self.n_entries == 1 and not self.scheme.cuts_at

    @cached_property
    def _blocks(self) -> dict[str, range]:
        n_blocks = len(self.blocks)
        even = [at * self.n_columns // n_blocks for at in range(n_blocks + 1)]
        edges = np.cumsum([0, *self.widths]).tolist() if self.widths else even
        return dict(zip(self.blocks, map(range, edges, edges[1:]), strict=True))

    def block(self, feature: Feature) -> range:
        """The columns that a feature hashes into."""
        return self.block_named(self._keyed(feature).name)

    def block_named(self, name: str) -> range:
        return self._blocks[name] if self.blocks else range(self.n_columns)

    def resized(self, n_columns: int) -> "Hasher":
        """At another width, of which each block keeps its share."""
        if not self.widths or n_columns == self.n_columns:
            return replace(self, n_columns=n_columns)
        least = 1 + self.scheme.writes_quotient
        spare = n_columns - least * len(self.widths)
        edges = [int(edge) * spare // self.n_columns for edge in np.cumsum([0, *self.widths])]
        return replace(self, n_columns=n_columns, widths=tuple((np.diff(edges) + least).tolist()))

    @property
    def least_width(self) -> int:
        return max(len(self.blocks), 1) * max(1 + self.scheme.writes_quotient, self.stride)

    def _keyed(self, feature: Feature) -> Feature:
        return feature.renamed(self.key_names) if self.key_names else feature

    def _digests(self, feature: Feature, seeds: Array, which: int = 0) -> Array:
        later_key = self.scheme.later_key
        hashes = later_key(feature, seeds) if which and later_key else self.scheme.digest(feature, seeds)
        if self.hashes_missing and feature.has_missing and not self.scheme.hashes_missing:
            is_missing = feature.is_missing()
            for row, seed in zip(hashes, seeds.tolist(), strict=True):
                row[is_missing] = digests.missing_hash(feature.name, seed)
        return hashes

    def _digest(self, which: int, feature: Feature, seed: int) -> Array:
        return np.asarray(self._digests(feature, np.array([seed], np.uint32), which)[0])

    def seeds(self, which: int) -> tuple[int, int | None]:
        """The seeds of a level's entry number `which`: for its column, and for its sign if that has its own hash."""
        which = 0 if self.scheme.writes_quotient else which
        sign_seed = self.scheme.sign_seed if self.signed else None
        return digests.later_seed(self.seed_in_force, which), sign_seed and digests.later_seed(sign_seed, which)

    def _hashes(self, feature: Feature, which: int) -> Callable[[Feature], tuple[Array, Array]]:
        """A function from a part of `feature` to the hashes behind its columns, and those behind its signs."""
        digest = partial(self._digest, which)
        seed, sign_seed = self.seeds(which)
        if feature.parents:
            combine = self.scheme.cross(feature.parents, digest, seed, sign_seed)
            return lambda part: combine(part.parent_codes)

        def of_levels(part: Feature) -> tuple[Array, Array]:
            hashes = digest(part, seed)
            return hashes, hashes if sign_seed is None else digest(part, sign_seed)

        return of_levels

    def _columns(self, feature: Feature, hashes: Array, which: int = 0) -> Array:
        """The columns of hashes, whose last axis runs over the feature's levels."""
        block = self.block_named(feature.name)
        if self.mask is not None and len(block) > 1 and not feature.parents:
            column = self.columns_in(hashes, block.start + 1, len(block) - 1)
            column[..., np.asarray(pc.equal(feature.levels, self.mask).fill_null(False))] = block.start
        else:
            column = self.columns_in(hashes, block.start, len(block), which)
        if feature.has_missing and not self.writes_missing:
            column[..., feature.is_missing()] = -1
        return column

    def columns_in(self, hashes: Array, start: Array | int, width: Array | int, which: int = 0) -> Array:
        """The columns of hashes in a table of `width` columns from `start`. Each hash may have a table of its own."""
        if self.scheme.writes_quotient:
            half = (width + 1) // 2
            hashes, start, width = (hashes // half, start + half, width - half) if which else (hashes, start, half)
        column = self.scheme.reduce(hashes * self.stride if self.stride > 1 else hashes, width)
        column = column.view(np.int32) if column.itemsize == 4 else column.astype(np.int32)
        return np.add(column, start, out=column, casting="unsafe")

    def signs(self, hashes: Array) -> Array:
        return digests.top_bit_sign(hashes) if self.signed else np.ones(len(hashes), np.int8)

    def _placed(self, feature: Feature, hashes: Array, sign_hashes: Array, which: int) -> tuple[Array, Array]:
        column = self._columns(feature, hashes, which)
        sign = self.signs(sign_hashes)
        if feature.has_missing:
            sign[column < 0] = 0
        return column, sign

    def placer(self, feature: Feature, which: int = 0) -> Placer:
        """For the entry number `which` of each level. The scheme must not cut levels."""
        feature = self._keyed(feature)
        hashes_of = self._hashes(feature, which)

        def place(span: slice) -> tuple[Array, Array]:
            part = feature.take(span)
            return self._placed(part, *hashes_of(part), which)

        return place

    def place(self, feature: Feature) -> tuple[Array, Array]:
        """The column and the sign of each level's first entry."""
        return self.placer(feature)(slice(None))

    def columns_by_seed(self, feature: Feature, seeds: Array) -> Array:
        """Seeds by levels: each level's first column."""
        if feature.parents:
            return np.array([replace(self, seed=seed).place(feature)[0] for seed in seeds.tolist()])
        feature = self._keyed(feature)
        return self._columns(feature, self._digests(feature, seeds))

    def assign_feature(self, feature: Feature) -> Assignment:
        if self.scheme.cuts_at and not feature.parents:
            return self._assign_pieces(feature)
        return self._assign([feature])

    def _assign(self, features: Sequence[Feature]) -> Assignment:
        starts = np.cumsum([0, *map(len, features)])
        columns = np.empty((starts[-1], self.n_entries), np.int32)
        signs = np.empty(columns.shape, np.int8)

        def fill(task: tuple[Placer, int, int, slice]) -> None:
            place, which, start, span = task
            columns[start:][span, which], signs[start:][span, which] = place(span)

        tasks = []
        for feature, start in zip(features, starts, strict=False):
            for which in range(self.n_entries if len(feature) else 0):
                place = self.placer(feature, which)
                tasks += [(place, which, start, span) for span in blocks(len(feature), _LEVELS_PER_TASK)]
        if columns.size > 2 * _LEVELS_PER_TASK:
            in_threads(fill, tasks)
        else:
            list(map(fill, tasks))
        return Assignment(columns, signs if self.n_entries == 1 else signs * self.scale, self.n_columns, self.signed)

    def _assign_pieces(self, feature: Feature) -> Assignment:
        """A level writes the sum of what its pieces write. To textrecipes, a missing level is the text NA."""
        cut = pc.split_pattern(feature.levels.fill_null("NA"), self.scheme.cuts_at)
        pieces = self._assign([Feature(feature.name, cut.values)])
        by_level = Cells(np.arange(len(pieces)), cut.offsets.to_numpy())
        return replace(Assignment.of_matrix(pieces.encode(by_level)), signed=self.signed)

    def assign(self, levels: Levels) -> Assignment:
        if self.scheme.cuts_at:
            return Assignment.stacked(list(map(self.assign_feature, levels.features)))
        return self._assign(levels.features)

    def key_ids(self, levels: Levels) -> Array:
        """Numbers that are equal for levels with equal keys: their columns in two huge, unrelated tables."""
        other_seed = None if self.scheme.seed is None else self.seed_in_force ^ 1
        plain = replace(self, signed=False, n_hashes=1, stride=1, widths=())
        ids = np.zeros(len(levels), np.int64)
        for huge in (replace(plain, n_columns=2**31 - 1), replace(plain, n_columns=2**31 - 19, seed=other_seed)):
            ids = ids << 31 ^ huge.assign(levels).columns.clip(0).sum(axis=1, dtype=np.int64)
        return ids

    def arguments(self) -> dict[str, Any]:
        """HashEncoder's arguments for this hash, other than the width, as plain data. Stored files hold them."""
        return {
            "scheme": self.scheme_name,
            "signed": self.signed,
            "seed": self.seed,
            "per_feature": bool(self.blocks),
            "n_hashes": self.n_hashes,
            "missing": "hash" if self.hashes_missing else "skip",
            "salt": self.salt and list(self.salt),
            "mask": self.mask,
        }

    def state(self) -> dict[str, Any]:
        """Plain data, from which `from_state` makes the same hasher."""
        return {name: value for name, value in asdict(replace(self, types={})).items() if name != "types"}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Hasher":
        tuples: dict[str, Any] = {name: tuple(value) for name, value in state.items() if isinstance(value, list)}
        return cls(**{**state, **tuples})
