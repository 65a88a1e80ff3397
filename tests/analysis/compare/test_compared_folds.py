import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, ShuffleSplit, TimeSeriesSplit

import aliaskit as ak
from aliaskit.models.folds import Nesting, lazy_splits

OPTIONS = {"n_columns": 16, "encoders": ["target", "effect-aware"]}


@pytest.fixture
def days(rng):
    """A day's effect tells nothing of later days, and a shop's does."""
    day = np.arange(2400) // 24
    shop = rng.integers(20, size=2400)
    y = 2 * rng.normal(size=100)[day] + rng.normal(size=20)[shop] + 0.1 * rng.normal(size=2400)
    return pd.DataFrame({"day": day, "shop": shop, "y": y})


def test_newest_first_scores_as_oldest_first(days):
    folds = list(TimeSeriesSplit(3, gap=24).split(days))
    oldest_first = ak.compare(days, y="y", cv=folds, **OPTIONS)
    newest_first = ak.compare(days[::-1], y="y", cv=[(2399 - train, 2399 - test) for train, test in folds], **OPTIONS)
    pd.testing.assert_frame_equal(newest_first.table, oldest_first.table)
    assert newest_first.parameters["cv"] == "3 folds, in time order"


def test_forward_folds_of_rows_in_no_order(rng):
    period = rng.integers(5, size=500)
    forward = [(np.flatnonzero(period < at), np.flatnonzero(period == at)) for at in range(1, 5)]
    for splits in (forward, forward[::-1]):
        nesting = Nesting.like(splits, 500, None, 0)
        rows = nesting.in_order(forward[-1][0])
        for train, test in (make() for make in nesting.splits(rows, 3)):
            assert period[rows[train]].max() <= period[rows[test]].min()


@pytest.mark.parametrize("cv", [KFold(2), KFold(3, shuffle=True, random_state=0), ShuffleSplit(2, random_state=0)])
def test_other_folds_are_not_in_time_order(cv):
    assert not Nesting.like(list(cv.split(np.zeros(100))), 100, None, 0).in_time_order


def test_a_cut_in_time_keeps_groups_apart(rng):
    groups = np.arange(1000) // 41
    splits = [make() for make in lazy_splits(TimeSeriesSplit(3), np.zeros(1000), groups, rng)]
    rows = splits[-1][0]
    inner = [
        (rows[train], rows[test])
        for train, test in (make() for make in Nesting.like(splits, 1000, groups, 0).splits(rows, 3))
    ]
    assert len(inner) == 3
    for train, test in splits + inner:
        assert groups[train].max() < groups[test].min()


def test_groups_that_span_all_time_are_refused(days):
    with pytest.raises(ak.InputError, match="cannot keep these groups apart"):
        ak.compare(days, "day", "y", cv=TimeSeriesSplit(3), groups="shop")


def test_a_row_on_both_sides_is_refused(days):
    with pytest.raises(ak.InputError, match="puts a row in both"):
        ak.compare(days, y="y", cv=[(np.arange(2000), np.arange(1999, 2400))])
