"""Folds for cross-fitting and cross-validation that respect groups and time order."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from sklearn.model_selection import PredefinedSplit, TimeSeriesSplit

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.data.outcome import as_series

Split: TypeAlias = tuple[Array, Array]


def generator(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(checks.whole_number("random_state", random_state, 0, 2**63))


def group_codes(groups: Any, n_rows: int) -> Array | None:
    if groups is None:
        return None
    return np.asarray(pd.factorize(as_series(groups, "groups", n_rows), use_na_sentinel=False)[0])


def lazy_splits(
    cv: Any, y: Array, groups: Array | None, rng: np.random.Generator, is_kept: Array | None = None
) -> list[Callable[[], Split]]:
    """For each fold, a call that gives its training and test rows, so that threads can share that work.

    Folds that list rows refer to the data as the user gave it, of which `y` holds the rows `is_kept`.
    """
    if isinstance(cv, Integral):
        n_units = len(y) if groups is None else int(groups.max()) + 1
        n_folds = min(checks.whole_number("cv", cv, 2, 1000), n_units)
        if n_folds < 2:
            raise InputError("Cross-validation needs at least two rows, or two groups when groups are given.")
        fold = _deal(n_units, n_folds, rng)
        return [partial(_split_off, fold if groups is None else fold[groups], at) for at in range(n_folds)]
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise InputError(f"cv must be a number of folds, a splitter or (train, test) pairs; got {quoted(cv)}.")
    try:
        cv = cv.split() if isinstance(cv, PredefinedSplit) else cv
        if hasattr(cv, "split"):
            found = list(cv.split(np.zeros((len(y), 1)), y, groups))
        else:
            position = np.arange(len(y)) if is_kept is None else np.where(is_kept, np.cumsum(is_kept) - 1, -1)
            listed = [(position[np.asarray(train)], position[np.asarray(test)]) for train, test in cv]
            found = [(train[train >= 0], test[test >= 0]) for train, test in listed]
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"cv cannot split these {len(y):,} rows: {error}") from error
    if not found or not all(len(train) and len(test) for train, test in found):
        raise InputError("cv gives no folds, or a fold with no rows. Pass a splitter or a number of folds.")
    _refuse_leaks(found, len(y), groups)
    return [partial(found.__getitem__, at) for at in range(len(found))]


def _deal(n_units: int, n_folds: int, rng: np.random.Generator) -> Array:
    if n_units > 1000 * n_folds:  # Independent draws are balanced enough here, and far quicker than a shuffle.
        return rng.integers(n_folds, size=n_units, dtype=np.uint16)
    return rng.permutation(n_units) % n_folds


def _split_off(fold: Array, at: int) -> Split:
    return np.flatnonzero(fold != at), np.flatnonzero(fold == at)


def _is_in_time_order(splits: list[Split]) -> bool:
    return all(train.max() < test.min() for train, test in splits)


def _refuse_leaks(splits: list[Split], n_rows: int, groups: Array | None) -> None:
    unit = np.arange(n_rows) if groups is None or _is_in_time_order(splits) else groups
    for train, test in splits:
        is_trained_on = np.zeros(n_rows, bool)
        is_trained_on[unit[train]] = True
        if is_trained_on[unit[test]].any():
            raise InputError(
                f"cv puts a {'row' if groups is None else 'group'} in both the training and the test rows of one "
                "fold, which leaks. Pass a number of folds, or a splitter that keeps them apart (GroupKFold)."
            )


@dataclass(frozen=True)
class Nesting:
    """How to split any subset of the rows again in the manner of the outer folds."""

    groups: Array | None
    in_time_order: bool
    gap: int
    seed: int

    @classmethod
    def like(cls, splits: list[Split], groups: Array | None, rng: np.random.Generator) -> "Nesting":
        in_order = _is_in_time_order(splits)
        gap = min(int(test.min() - train.max()) - 1 for train, test in splits) if in_order else 0
        return cls(groups, in_order, gap, int(rng.integers(2**31)))

    def splits(self, rows: Array, n_folds: int) -> list[Split]:
        """Folds of the ascending `rows`, as positions among them; none if there are too few to split."""
        groups = None if self.groups is None else pd.factorize(self.groups[rows])[0]
        if self.in_time_order:
            n_folds = min(n_folds, len(rows) - 1)
            if n_folds < 2:
                return []
            whole = [
                (train[: max(len(train) - self.gap, 0)], test) for train, test in TimeSeriesSplit(n_folds).split(rows)
            ]
            return [(train, test) for train, test in whole if len(train)]
        if len(rows) < 2 or (groups is not None and groups.max() == 0):
            return []
        return [make() for make in lazy_splits(n_folds, rows, groups, np.random.default_rng(self.seed))]
