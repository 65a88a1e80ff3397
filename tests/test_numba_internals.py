"""If these fail after numba was upgraded, its internals have changed: mend base/numba_internals.py."""

import re

import numba
import numpy as np

from aliaskit.base import numba_internals as low
from aliaskit.base.numba_internals import count_bits, in_every_lane, larger, load_lanes, prefetch, store_lanes
from tests.helpers import ROOT

BROKEN = f"numba {numba.__version__} breaks aliaskit/base/numba_internals.py"


def test_loads_of_words_at_any_byte_and_the_notice_of_compiling():
    notices = []
    low.on_compiling(lambda: notices.append(1))

    def words(data):
        prefetch(data, 1)
        return low.uint32_at(data, 1), low.uint64_at(data, 3), count_bits(np.uint64(0b1011))

    data = bytes(range(1, 17))
    expected = int.from_bytes(data[1:5], "little"), int.from_bytes(data[3:11], "little"), 3
    assert numba.njit(words)(np.frombuffer(data, np.uint8)) == expected, BROKEN
    assert notices, BROKEN


def test_compiled_vectors_do_what_their_python_bodies_do():
    def mixed(lines):
        first = load_lanes(lines, 0)
        second = load_lanes(lines, 1)
        store_lanes(lines, 2, larger(first, second) * first / second - in_every_lane(np.float32(2)) + first)
        return lines

    lines = np.array([[1, -2, 3, 4], [4, 8, -1, 2], [0, 0, 0, 0]], np.float32)
    assert numba.njit(mixed)(lines.copy()).tolist() == mixed(lines.copy()).tolist(), BROKEN


def test_no_other_file_reaches_into_the_compiler():
    pattern = re.compile(r"from (llvmlite|numba\.core)|import.*\b(intrinsic|extending)\b")
    found = [path.name for path in (ROOT / "aliaskit").rglob("*.py") if pattern.search(path.read_text("utf-8"))]
    assert found == ["numba_internals.py"]
