"""Which rows are held out to score a model: shuffled ones, whole groups, the latest in time, or another table.

A `HoldOut` divides rows into parts, of which the last is scored after a model has learnt from the others. Shuffled
rows and groups have no natural last part, so where rows are few each fifth takes a turn.

Rows may stream. A first pass over the time or the group column makes the rule. After that, `place` turns any chunk of
that column into one number a row, and everything else is a function of those numbers.

- A *part* is a set of rows that are held out together.
- A *split*, or fold, scores one part after training on all the others.
- A *batch* is a small set of scored rows. Batches are independent, so their spread gives the standard errors.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
import pandas as pd

from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.io.roles import Roles
from aliaskit.io.times import read_times

Split: TypeAlias = tuple[Array, Array]  # The numbers of the training rows, and of the scored rows.
ValueCounts: TypeAlias = tuple[pd.Series, Array]  # Values of a column, and how many complete rows each stands for.

N_FOLDS = 5
N_BATCHES = 255  # It fits in a byte, and divides evenly among the folds.

_CHUNK_ROWS = 2**20
_MOST_TIMES = 2**21  # Past this many distinct times, neighbours are merged, so memory does not follow the rows.
_ISO_DATE_OR_NUMBER = re.compile(r"\s*(\d{4}-\d\d-\d\d|-?\d+(\.\d+)?\s*$)")  # Any chunk of these shows its format.


@dataclass(frozen=True, eq=False)
class HoldOut:
    """Shuffled rows. Subclasses hold out other rows."""

    kind: ClassVar[str] = "shuffled"
    argument: ClassVar[str | None] = None  # The role of the column that `place` reads.
    takes_turns: ClassVar[bool] = True  # Whether any part may be scored, and not just the last.

    @property
    def shares(self) -> Array:
        """Each part's share of the rows."""
        return np.ones(1)

    def place(self, values: pd.Series) -> Array:
        """A number for each row, from its time or its group. It is NaN if the row cannot be placed."""
        raise NotImplementedError

    def part(self, place: Array) -> Array:
        return np.zeros(len(place), np.intp)

    def batch(self, place: Array, first_row: int = 0) -> Array:
        """The batch of each row, given that the rows are in a random order from the number `first_row` on."""
        return (np.arange(first_row, first_row + len(place)) % N_BATCHES).astype(np.uint8)

    def describe(self) -> dict[str, Any]:
        """The settings, for a result's `parameters`."""
        return {"hold_out": self.kind}

    def places(self, roles: Roles) -> Array:
        """Of every row of a table in memory. It is NaN for a row that a model cannot use."""
        whole = roles.whole()
        is_complete = whole.is_complete()
        found = np.full(len(is_complete), np.nan)
        found[is_complete] = 0 if self.argument is None else self.place(whole.values[self.argument][is_complete])
        return found

    def splits(self, place: Array, rng: np.random.Generator) -> list[Split]:
        """The folds of rows in memory, from their `places`. The one that scores the last part comes first."""
        rows = np.flatnonzero(~np.isnan(place))
        part = rng.permutation(len(rows)) % N_FOLDS if len(self.shares) == 1 else self.part(place[rows])
        scored = np.unique(part)[::-1][: None if self.takes_turns else 1]
        return [(rows[part != at], rows[part == at]) for at in scored]


@dataclass(frozen=True, eq=False)
class OnNewData(HoldOut):
    """The audited rows train the model, and those of another table score it. Their places are 0 and 1."""

    kind = "new_data"
    takes_turns = False

    share_scored: float

    @property
    def shares(self) -> Array:
        return np.array([1 - self.share_scored, self.share_scored])

    def part(self, place: Array) -> Array:
        return place.astype(np.intp)


@dataclass(frozen=True, eq=False)
class ByGroup(HoldOut):
    """No group is on both sides. Groups are dealt at random into batches, and a row's place is its batch."""

    kind = "groups"
    argument = "groups"

    name: str
    labels: pd.Index  # The text of each group.
    batches: Array
    counts: Array

    @classmethod
    def of(cls, name: str, tallies: Iterable[ValueCounts], rng: np.random.Generator) -> "ByGroup":
        parts = []
        for values, count in tallies:
            codes, labels = _labelled(values, name)
            parts.append(pd.Series(np.bincount(codes, count, len(labels)), labels))
        totals = pd.concat(parts).groupby(level=0).sum()  # Sorted, so the order of the rows does not matter.
        if len(totals) < 2:
            raise InputError(
                f"{quoted(name)} has only one group, so none can be held out. Leave out {option('groups')}."
            )
        # The first groups go to the last parts, so that the last part has rows however few the groups are.
        batches = N_BATCHES - 1 - rng.permutation(len(totals)) % N_BATCHES
        return cls(name, totals.index, batches, totals.to_numpy())

    @property
    def shares(self) -> Array:
        return np.asarray(np.bincount(self.part(self.batches), self.counts, N_FOLDS) / self.counts.sum())

    def place(self, values: pd.Series) -> Array:
        codes, labels = _labelled(values, self.name)
        return np.asarray(self.batches[self.labels.get_indexer(labels)][codes], float)

    def part(self, place: Array) -> Array:
        return place.astype(np.intp) % N_FOLDS

    def batch(self, place: Array, first_row: int = 0) -> Array:
        return place.astype(np.uint8)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"groups": self.name, "n_groups": len(self.labels)}


def _labelled(values: pd.Series, name: str) -> tuple[Array, pd.Index]:
    """Each row's code, and the text of each code. Rows with no group form one."""
    try:
        codes, distinct = pd.factorize(values)
    except (TypeError, NotImplementedError):
        raise InputError(f"{quoted(name)} must hold one group for each row, and it holds lists.") from None
    labels = pd.Index(distinct).astype(str)
    if codes.min(initial=0) < 0:
        return np.where(codes < 0, len(labels), codes), labels.append(pd.Index(["\0missing"]))
    return codes, labels


@dataclass(frozen=True, eq=False)
class ByTime(HoldOut):
    """The latest fifth is scored. A row's place is the share of all rows that are not later than it.

    Equal times have one place, so they never straddle the cut, which is the one nearest to four fifths.
    """

    kind = "time"
    argument = "time"
    takes_turns = False

    name: str
    times: Array  # Distinct and sorted, as `read_times` gives them.
    share_so_far: Array
    of_text: pd.Series | None  # The time of each text, where only the whole column shows its format.

    @classmethod
    def of(cls, name: str, tallies: Iterable[ValueCounts]) -> "ByTime":
        times = counts = np.empty(0)
        texts = []
        for values, count in tallies:
            if _needs_whole_column(values):
                texts.append(pd.Series(count, values.astype(str)).groupby(level=0).sum())
            else:
                times, counts = _merged(np.append(times, read_times(values, name)), np.append(counts, count))
        of_text = None
        if texts:
            totals = pd.concat(texts).groupby(level=0).sum()
            of_text = pd.Series(read_times(totals.index.to_series(), name), totals.index)
            times, counts = _merged(np.append(times, of_text), np.append(counts, totals))
        if len(times) < 2:
            raise InputError(
                f"No row is later than another in {quoted(name)}, so there are no later rows to score. Leave out "
                f"{option('time')}."
            )
        return cls(name, times, np.cumsum(counts) / counts.sum(), of_text)

    @property
    def _last_trained(self) -> int:
        return int(np.argmin(np.abs(self.share_so_far[:-1] - (1 - 1 / N_FOLDS))))

    @property
    def cut(self) -> float:
        """The latest time of a training row."""
        return float(self.times[self._last_trained])

    @property
    def shares(self) -> Array:
        trained = self.share_so_far[self._last_trained]
        return np.array([trained, 1 - trained])

    def place(self, values: pd.Series) -> Array:
        if self.of_text is not None and _needs_whole_column(values):
            times = self.of_text.reindex(values.astype(str)).to_numpy()
        else:
            times = read_times(values, self.name)
        return np.asarray(np.append(self.share_so_far, np.nan)[np.searchsorted(self.times, times)])

    def part(self, place: Array) -> Array:
        return np.asarray(place > self.shares[0], np.intp)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"time": self.name, "share_scored": float(self.shares[1])}


def _needs_whole_column(values: pd.Series) -> bool:
    """Whether these are dates such as 03/04/2024, whose format one chunk may not show."""
    is_ordered = isinstance(values.dtype, pd.CategoricalDtype) and values.dtype.ordered
    first = values.iloc[0] if len(values) else None
    return isinstance(first, str) and not is_ordered and not _ISO_DATE_OR_NUMBER.match(first)


def _merged(times: Array, counts: Array) -> tuple[Array, Array]:
    """The distinct times in order, with their counts. Where they are too many, each run is kept as its last."""
    is_known = ~np.isnan(times)
    distinct, position = np.unique(times[is_known], return_inverse=True)
    so_far = np.cumsum(np.bincount(position, counts[is_known], len(distinct)))
    kept = np.arange(len(distinct))[:: -(1 + len(distinct) // _MOST_TIMES)][::-1]
    return distinct[kept], np.diff(so_far[kept], prepend=0)


def read_hold_out(roles: Roles, rng: np.random.Generator) -> HoldOut:
    """By the time or the groups among `roles`, whose column is read once; or else shuffled."""
    sources = roles.sources
    if "time" in sources and "groups" in sources:
        raise InputError(
            f"{option('time')} and {option('groups')} hold out different rows. Pass {option('time')} if the model "
            f"will predict later rows, or {option('groups')} if it will predict new groups."
        )
    if "time" in sources:
        return ByTime.of(sources["time"], _tallies(roles, "time"))
    if "groups" in sources:
        return ByGroup.of(sources["groups"], _tallies(roles, "groups"), rng)
    return HoldOut()


def _tallies(roles: Roles, argument: str) -> Iterator[ValueCounts]:
    n_rows = 0
    for chunk in roles.chunks([], _CHUNK_ROWS):
        count = chunk.n_copies() * chunk.is_complete()
        n_rows += count.sum()
        yield chunk.values[argument][count > 0], count[count > 0]
    if not n_rows:
        raise roles.no_rows_left()
