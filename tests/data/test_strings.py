import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from aliaskit.data.strings import copy_strings


@pytest.mark.parametrize("length", [0, 1, 16, 17, 5000])
def test_strings_are_copied_and_other_objects_are_listed(length):
    strings = ["", "a\0b", "é", "東京", "🌳" * length, np.str_("oak"), "x" * length]
    others = [None, None, float("nan"), 7, b"ash", "\ud800", pd.NA]
    objects = np.array([*others, *strings, *others, *strings], object)
    text, positions = copy_strings(objects[::-1])
    text.validate(full=True)
    assert text.to_pylist()[::-1] == ([None] * 7 + strings) * 2
    assert positions.tolist() == [*range(7, 14), *range(21, 28)]


@pytest.mark.parametrize(("late", "level"), [(None, None), (float("nan"), None), (7, "7"), (b"ash", "ash")])
def test_a_late_object_of_another_type_is_read_as_it_is_in_a_short_column(late, level):
    objects = np.array([*map(str, range(10, 30_000)), late], object)
    encoder = ak.HashEncoder(2**20).fit(objects)
    expected = encoder.transform([*objects[-500:-1], level])
    assert not (encoder.transform(objects)[-500:] != expected).nnz
