"""The parts that every reader of a user's object shares."""

import pytest
from scipy import sparse

import aliaskit as ak
from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import SideBySide, check_output
from aliaskit.hashing.options import HashOptions
from aliaskit.io.frames import Table
from tests.helpers import random_frame


def test_encoders_side_by_side_are_checked_against_their_output(rng):
    frame = random_frame(rng, 200, (30, 8, 5))
    first = Encoding.of_options(HashOptions(16, crosses=2), ["f0", "f1"])
    second = Encoding.of_options(HashOptions(4, "spark"), ["f2"])
    left = ak.HashEncoder(16, crosses=2).fit_transform(frame[["f0", "f1"]])
    right = ak.HashEncoder(4, "spark").fit_transform(frame[["f2"]])
    both = SideBySide.of([first, second])
    check_output(both, Table(frame), sparse.hstack([left, right]), "columns", "ColumnTransformer")
    with pytest.raises(ak.InputError, match=r"The step 'columns' \(ColumnTransformer\) cannot be audited"):
        check_output(both, Table(frame), sparse.hstack([right, left]), "columns", "ColumnTransformer")
