"""Make folds of rows in memory from a `cv` argument, for cross-fitting and for `compare`.

Folds that would leak a row or a group are refused. `Nesting` splits a fold's training rows again in the same manner.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array, Column
from aliaskit.base.wording import quoted
from aliaskit.data.outcome import as_series
from aliaskit.models.holdout import Split as Split

LazySplit: TypeAlias = Callable[[], Split]
Splitter: TypeAlias = Any  # A number of folds, a scikit-learn splitter, or (train, test) pairs.


def generator(random_state: object) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(checks.whole_number("random_state", random_state, 0, 2**63))


def group_codes(groups: Column, n_rows: int) -> Array | None:
    if groups is None:
        return None
    return np.asarray(pd.factorize(as_series(groups, "groups", n_rows), use_na_sentinel=False)[0])


def lazy_splits(
    cv: Splitter, y: Array, groups: Array | None, rng: np.random.Generator, is_kept: Array | None = None
) -> list[LazySplit]:
    """For each fold, a call that gives its training and test rows, so that threads can share that work.

    Folds that list rows refer to the data as the user gave it, of which `y` holds the rows `is_kept`.
    """
    if isinstance(cv, Integral):
        return _random_splits(checks.whole_number("cv", cv, 2, 1000), len(y), groups, rng)
    splits = _given_splits(cv, y, groups, is_kept)
    _refuse_leaks(splits, np.arange(len(y)), "row")
    if groups is not None:
        if _is_forward(splits) or _is_backward(splits):
            splits = [_purged_or_refused(split, groups) for split in splits]
        _refuse_leaks(splits, groups, "group")
    return _lazy(splits)


def _lazy(splits: list[Split]) -> list[LazySplit]:
    return [partial(splits.__getitem__, at) for at in range(len(splits))]


def _random_splits(most_folds: int, n_rows: int, groups: Array | None, rng: np.random.Generator) -> list[LazySplit]:
    n_units = n_rows if groups is None else int(groups.max()) + 1
    n_folds = min(most_folds, n_units)
    if n_folds < 2:
        raise InputError("Cross-validation needs at least two rows, or two groups when groups are given.")
    fold = _deal(n_units, n_folds, rng)
    if groups is not None:
        fold = fold[groups]
    return [partial(_split_off, fold, at) for at in range(n_folds)]


def _deal(n_units: int, n_folds: int, rng: np.random.Generator) -> Array:
    if n_units > 1000 * n_folds:  # Independent draws are balanced enough here, and far quicker than a shuffle.
        return rng.integers(n_folds, size=n_units, dtype=np.uint16)
    return rng.permutation(n_units) % n_folds


def _split_off(fold: Array, at: int) -> Split:
    return np.flatnonzero(fold != at), np.flatnonzero(fold == at)


def _given_splits(cv: Splitter, y: Array, groups: Array | None, is_kept: Array | None) -> list[Split]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(f"cv must be a number of folds, a splitter or (train, test) pairs; got {quoted(cv)}.")
    try:
        if isinstance(cv, PredefinedSplit):
            splits = _listed_splits(cv.split(), len(y), is_kept)
        elif isinstance(cv, TimeSeriesSplit):  # It would warn that it ignores the groups.
            splits = list(cv.split(y))
        elif hasattr(cv, "split"):
            splits = list(cv.split(np.zeros((len(y), 1)), y, groups))
        else:
            splits = _listed_splits(cv, len(y), is_kept)
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"{option('cv')} cannot split these {len(y):,} rows: {error}") from error
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise InputError("cv gives no folds, or a fold with no rows. Pass a splitter or a number of folds.")
    return splits


def _listed_splits(pairs: Iterable[Split], n_rows: int, is_kept: Array | None) -> list[Split]:
    position = np.arange(n_rows) if is_kept is None else np.where(is_kept, np.cumsum(is_kept) - 1, -1)

    def among_kept(rows: Array) -> Array:
        found = position[np.asarray(rows)]
        return np.asarray(found[found >= 0])

    return [(among_kept(train), among_kept(test)) for train, test in pairs]


def _is_forward(splits: Sequence[Split]) -> bool:
    return all(train.max() < test.min() for train, test in splits)


def _is_backward(splits: Sequence[Split]) -> bool:
    return all(train.min() > test.max() for train, test in splits)


def _shares_a_unit(split: Split, unit: Array) -> Array:
    """For each training row, whether a test row has its unit."""
    train, test = split
    is_tested = np.zeros(len(unit), bool)
    is_tested[unit[test]] = True
    return np.asarray(is_tested[unit[train]])


def _purged(split: Split, groups: Array) -> Split:
    """A cut in time can fall inside a group, whose earlier rows then leave the training rows."""
    train, test = split
    return train[~_shares_a_unit(split, groups)], test


def _purged_or_refused(split: Split, groups: Array) -> Split:
    train, test = _purged(split, groups)
    if 2 * len(train) < len(split[0]):
        raise InputError(
            f"Folds in time order cannot keep these {option('groups')} apart: most training rows of one fold belong "
            "to a group that it also tests. Leave out the groups to score later rows of known groups, or the time "
            "order to score new groups."
        )
    return train, test


def _refuse_leaks(splits: list[Split], unit: Array, noun: str) -> None:
    if any(_shares_a_unit(split, unit).any() for split in splits):
        raise InputError(
            f"cv puts a {noun} in both the training and the test rows of one fold, which leaks. Pass a number of "
            "folds, or a splitter that keeps them apart (GroupKFold)."
        )


def _time_order(splits: list[Split], n_rows: int) -> tuple[Array | None, int]:
    """Each row's place in time, if the folds train only on the past; and the rows that they leave between."""
    if _is_forward(splits):
        return np.arange(n_rows), min(int(test.min() - train.max()) - 1 for train, test in splits)
    if _is_backward(splits):
        return np.arange(n_rows)[::-1], min(int(train.min() - test.max()) - 1 for train, test in splits)
    for ordered in (splits, splits[::-1]):
        if (period := _periods(ordered, n_rows)) is not None:
            return period, 0
    return None, 0


def _periods(splits: list[Split], n_rows: int) -> Array | None:
    """For rows in no order: the fold that tests each, if every fold trains only on what earlier ones tested."""
    period = np.full(n_rows, -1)
    for at, (_, test) in enumerate(splits):
        period[test] = at
    latest = np.array([period[train].max() for train, _ in splits])
    is_forward = latest.max() >= 0 and (latest < np.arange(len(splits))).all()
    return period if is_forward else None


@dataclass(frozen=True)
class Nesting:
    """How to split any subset of the rows again in the manner of the outer folds."""

    groups: Array | None
    seed: int
    time: Array | None = None  # Each row's place in time, if the outer folds train only on the past.
    gap: int = 0
    is_one_cut: bool = False  # Then a penalty is tuned on the latest rows, and encoders shuffle as by default.

    @classmethod
    def like(cls, splits: list[Split], n_rows: int, groups: Array | None, seed: int) -> "Nesting":
        return cls(groups, seed, *_time_order(splits, n_rows))

    @property
    def in_time_order(self) -> bool:
        return self.time is not None

    def in_order(self, rows: Array) -> Array:
        """The rows from first to last, in time if they have an order there."""
        rows = np.sort(rows, kind="stable")
        return rows if self.time is None else rows[np.argsort(self.time[rows], kind="stable")]

    def splits(self, rows: Array, n_folds: int) -> list[LazySplit]:
        """Folds of `rows`, which are `in_order`, as positions among them; none if there are too few to split."""
        groups = None if self.groups is None else pd.factorize(self.groups[rows])[0]
        if self.in_time_order:
            return _lazy(self._forward_splits(len(rows), n_folds, groups))
        if len(rows) < 2 or (groups is not None and groups.max() == 0):
            return []
        return _random_splits(n_folds, len(rows), groups, np.random.default_rng(self.seed))

    def _forward_splits(self, n_rows: int, most_folds: int, groups: Array | None) -> list[Split]:
        n_folds = min(most_folds, n_rows - 1)
        if n_folds < 2:
            return []
        whole = TimeSeriesSplit(n_folds).split(np.empty(n_rows))
        splits = [(train[: max(len(train) - self.gap, 0)], test) for train, test in whole]
        if groups is not None:
            splits = [_purged(split, groups) for split in splits]
        return [(train, test) for train, test in splits if len(train)]
