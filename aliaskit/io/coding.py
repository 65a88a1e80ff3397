"""Turn a table in memory into integer codes for each feature and cross.

Each column is read once, on several threads if that pays. Crosses and shared tables are then built from the columns'
codes, without reading any value again.
"""

from collections.abc import Callable, Sequence
from typing import TypeVar

from aliaskit.base.threads import Done, in_threads, in_turn, n_threads
from aliaskit.data import crosses, distinct
from aliaskit.data.crosses import Coded
from aliaskit.data.plan import Plan
from aliaskit.data.rows import Rows
from aliaskit.data.shared_tables import merged_cells
from aliaskit.data.spelling import PYTHON, Spelling
from aliaskit.io.cells import read_cells
from aliaskit.io.frames import Table

Item = TypeVar("Item")


def each_feature(work: Callable[[Item], Done], table: Table, features: Sequence[Item], task: str = "") -> list[Done]:
    """With enough features, a core for each is quicker than all cores for one, whose parts must be merged."""
    if table.is_lazy:
        return in_turn(work, features, task)
    has_many_features = len(features) >= 2 * n_threads() and table.n_rows > distinct.LARGE // 4
    is_too_short_to_share = distinct.LARGE < table.n_rows < 2 * distinct.LEAST_SHARE
    is_parallel = has_many_features or is_too_short_to_share
    return (in_threads if is_parallel else in_turn)(work, features, task)


def read_inputs(table: Table, names: Sequence[str], plan: Plan, spelling: Spelling) -> dict[str, Coded]:
    """Each column is coded once, however many crosses it is in."""
    coded = each_feature(lambda name: read_cells(name, table.column(name), plan, spelling), table, names)
    return dict(zip(names, coded, strict=True))


def code_features(table: Table, wanted: Plan | Sequence[str], spelling: Spelling = PYTHON) -> list[Coded]:
    """Each feature's distinct levels and its cells, uncounted."""
    plan = Plan.of(wanted)
    inputs = read_inputs(table, plan.inputs, plan, spelling)
    crosses.check_size(plan.crosses, inputs)

    def code(parents: tuple[str, ...]) -> Coded:
        if len(parents) == 1:
            return merged_cells([inputs[name] for name in plan.members_of(parents[0])])
        return crosses.numbered(*crosses.every_entry([inputs[name] for name in parents]))

    return each_feature(code, table, plan.parents) if plan.crosses else list(map(code, plan.parents))


def code_rows(table: Table, wanted: Plan | Sequence[str], spelling: Spelling = PYTHON) -> Rows:
    features, cells = zip(*code_features(table, wanted, spelling), strict=True)
    return Rows.counted(features, cells)
