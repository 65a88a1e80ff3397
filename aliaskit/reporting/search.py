"""The levels that a page's search box can find, within a budget of bytes."""

from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from aliaskit.analysis.design import Design
from aliaskit.base.wording import level_text, printable

_BYTES_PER_LEVEL = 40


def search_index(design: Design, budget: int) -> dict[str, Any]:
    """Whole columns, heaviest first, as [column, n_levels, [[feature, level, count, sign], ...]].

    When not all levels fit, a crowded column lists only its most frequent ones.
    """
    levels, sharing, room = design.levels, design.sharing, budget // _BYTES_PER_LEVEL
    code = design.codes()
    # The most frequent levels are the ones that readers look for, so their columns come first.
    wanted = levels.heaviest(np.arange(len(levels)), levels.count, room)
    groups, first = np.unique(sharing.group[wanted], return_index=True)
    per_column = len(levels) if len(levels) <= room else max(room // len(groups), 12)

    columns, n_listed = [], 0
    for members in design.members_of(groups[np.argsort(first)], levels.count):
        shown = members[:per_column]
        names = [level_text(level, 120) for level in levels.text_at(shown).to_pylist()]
        fields = (
            levels.feature_index[shown].tolist(),
            names,
            levels.count[shown].tolist(),
            design.assignment.sign[shown].tolist(),
        )
        rows = [htmlsafe_json_dumps(row, separators=(",", ":")) for row in zip(*fields, strict=True)]
        rows = rows[: np.searchsorted(np.cumsum([len(row) + 1 for row in rows]), budget - 24)]
        if not rows:
            break
        columns.append(f"[{code[members[0]]},{len(members)},[{','.join(rows)}]]")
        budget, n_listed = budget - len(columns[-1]) - 1, n_listed + len(rows)
    features = htmlsafe_json_dumps([printable(name, 40) for name in levels.names])
    return {
        "json": f'{{"features":{features},"columns":[{",".join(columns)}]}}',
        "n_listed": n_listed,
        "n_levels": len(levels),
    }
