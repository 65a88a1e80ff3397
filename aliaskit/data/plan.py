"""Say which features an encoder makes from a table's columns, and check the arguments that ask for them.

A column is usually one categorical feature. A `Plan` also records the crosses of columns, the columns that are numbers
or joined lists, those that are left out, and those that share one table. It holds names only, and no data.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from numbers import Integral
from typing import Any

from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.wording import quoted
from aliaskit.data.levels import cross_name

MAX_CROSSES = 5000


@dataclass(frozen=True)
class Plan:
    """Each of `inputs` is a feature unless it is `hidden`, and then come the `crosses`.

    Those in `numeric` are numeric features, and those in `split` are lists joined by the given text. The inputs in
    each group of `shared` use one vocabulary and table, so together they are one feature, which has the first's name.
    """

    inputs: tuple[str, ...]
    crosses: tuple[tuple[str, ...], ...] = ()
    numeric: tuple[str, ...] = ()
    split: Mapping[str, str] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    shared: tuple[tuple[str, ...], ...] = ()

    @classmethod
    def of(cls, wanted: "Plan | Sequence[str]") -> "Plan":
        return wanted if isinstance(wanted, Plan) else cls(tuple(wanted))

    @classmethod
    def checked(
        cls,
        inputs: Sequence[str],
        crosses: Any = None,
        numeric: Any = None,
        split: Any = None,
        allows_self_crosses: bool = False,
        shared: Any = None,
    ) -> "Plan":
        """From the arguments as users give them."""
        named = checks.as_list(checks.lasting("numeric", numeric))
        numbers = tuple(dict.fromkeys(_input("numeric", name, inputs) for name in named))
        plan = cls(tuple(inputs), _crosses(crosses, inputs, allows_self_crosses), numbers, _split(split, inputs))
        plan = replace(plan, shared=_shared(shared, inputs, numbers))
        for name in set(plan.numeric) & set(plan.split):
            raise InputError(f"{quoted(name)} is in both {option('numeric')} and {option('split')}. Choose one.")
        if len(set(plan.names)) < len(plan.names):
            name = next(name for name in plan.names if plan.names.count(name) > 1)
            raise InputError(f"Two features would be called {quoted(name)}. List each cross once, or rename a column.")
        return plan

    @property
    def parents(self) -> list[tuple[str, ...]]:
        """The columns behind each feature."""
        singles = [name for name in self.inputs if name not in self.hidden and self.table_of(name) == name]
        return [*((name,) for name in singles), *self.crosses]

    def table_of(self, name: str) -> str:
        """The feature whose table holds this one's levels: itself, or the first of its group in `shared`."""
        return next((group[0] for group in self.shared if name in group), name)

    def members_of(self, name: str) -> tuple[str, ...]:
        """The features whose levels are in this one's table."""
        return next((group for group in self.shared if name == group[0]), (name,))

    def check_widths(self, n_columns: object) -> None:
        """Refuse a width for a feature that uses another's table."""
        for name in n_columns if isinstance(n_columns, Mapping) else ():
            if self.table_of(name) != name:
                raise InputError(
                    f"{quoted(name)} uses the table of {quoted(self.table_of(name))}, so {option('n_columns')} "
                    "takes no width for it. Leave that one out."
                )

    @property
    def apart(self) -> "Plan":
        """The same plan, in which each input that shares a table is a feature of its own."""
        hidden = tuple(name for name in self.inputs if self.table_of(name) in self.hidden)
        return replace(self, hidden=hidden, shared=())

    @property
    def names(self) -> list[str]:
        return [cross_name(parents) for parents in self.parents]

    @property
    def crossed(self) -> list[str]:
        """The columns that are in some cross."""
        return list(dict.fromkeys(name for parents in self.crosses for name in parents))

    @property
    def is_plain(self) -> bool:
        return not (self.crosses or self.numeric or self.split or self.hidden or self.shared)

    def without(self, drop: Any) -> "Plan":
        """Less the features and crosses that `drop` names. A dropped feature stays in its crosses."""
        given = checks.as_list(checks.lasting("drop", drop))
        names = [checks.choice(f"feature in {option('drop')}:", str(name), self.names) for name in given]
        if not names:
            return self
        if set(names) == set(self.names):
            raise InputError(f"{option('drop')} names every feature. Keep at least one.")
        crosses = tuple(parents for parents in self.crosses if cross_name(parents) not in names)
        return replace(self, crosses=crosses, hidden=(*self.hidden, *(name for name in names if name in self.inputs)))

    def on(self, names: Mapping[str, str]) -> "Plan":
        """The part that needs only the inputs in `names`, with each called as that says."""

        def renamed(inputs: Iterable[str]) -> tuple[str, ...]:
            return tuple(names[name] for name in inputs if name in names)

        crosses = tuple(renamed(parents) for parents in self.crosses if set(parents) <= set(names))
        split = {names[name]: mark for name, mark in self.split.items() if name in names}
        for name in names:
            if (table := self.table_of(name)) not in names:
                raise InputError(f"{quoted(name)} uses the table of {quoted(table)}. Name both in features.")
        shared = tuple(group for group in map(renamed, self.shared) if len(group) > 1)
        return Plan(tuple(names.values()), crosses, renamed(self.numeric), split, renamed(self.hidden), shared)

    def arguments(self) -> dict[str, Any]:
        """The arguments of `checked`, other than the inputs and the crosses, as plain data. Stored files hold them."""
        return {"numeric": list(self.numeric), "split": dict(self.split), "shared": list(map(list, self.shared))}

    def state(self) -> dict[str, Any]:
        """Plain data, from which `from_state` makes the same plan."""
        crosses = list(map(list, self.crosses))
        return self.arguments() | {"inputs": list(self.inputs), "hidden": list(self.hidden), "crosses": crosses}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Plan":
        inputs, numeric, hidden = (tuple(state[name]) for name in ("inputs", "numeric", "hidden"))
        crosses, shared = (tuple(map(tuple, state.get(name, ()))) for name in ("crosses", "shared"))
        return cls(inputs, crosses, numeric, state["split"], hidden, shared)


def _input(argument: str, name: Any, inputs: Sequence[str]) -> str:
    """A feature by its name or, for data without names, by its position."""
    if isinstance(name, Integral) and str(name) not in inputs and 0 <= int(name) < len(inputs):
        return inputs[int(name)]
    return checks.choice(f"feature in {option(argument)}:", str(name), inputs)


def _crosses(crosses: Any, inputs: Sequence[str], allows_self_crosses: bool) -> tuple[tuple[str, ...], ...]:
    if isinstance(crosses, Integral):
        order = checks.whole_number("crosses", crosses, 2, 64)
        orders = range(2, min(order, len(inputs)) + 1)
        _check_number(sum(math.comb(len(inputs), size) for size in orders))
        return tuple(parents for size in orders for parents in combinations(inputs, size))
    given = checks.as_list(checks.lasting("crosses", crosses))
    _check_number(len(given))
    found = []
    for cross in given:
        parts = cross.split("*") if isinstance(cross, str) else checks.as_list(cross)
        if len(parts) < 2:
            raise InputError(
                f"Each of {option('crosses')} names two or more features, as in [('user', 'item')] or 'user*item'; "
                f"got {quoted(cross)}."
            )
        parents = tuple(_input("crosses", part, inputs) for part in parts)
        if len(set(parents)) < len(parents) and not allows_self_crosses:
            raise InputError(f"The cross {quoted(cross_name(parents))} names a feature twice. Name each once.")
        found.append(parents)
    return tuple(found)


def _check_number(n_crosses: int) -> None:
    if n_crosses > MAX_CROSSES:
        raise InputError(
            f"{option('crosses')} asks for {n_crosses:,} crosses, past the limit of {MAX_CROSSES:,}. Name those "
            "that matter."
        )


def _split(split: Any, inputs: Sequence[str]) -> dict[str, str]:
    if split is None:
        return {}
    if not isinstance(split, Mapping) or not all(isinstance(mark, str) and mark for mark in split.values()):
        raise InputError(f"split maps a feature to the text between its levels, as in {{'tags': ','}}; got {split!r}.")
    return {_input("split", name, inputs): mark for name, mark in split.items()}


def _shared(shared: Any, inputs: Sequence[str], numeric: Sequence[str]) -> tuple[tuple[str, ...], ...]:
    given = list(map(checks.as_list, checks.as_list(checks.lasting("shared", shared))))
    if any(len(group) < 2 for group in given):
        raise InputError(
            f"{option('shared')} lists groups of two or more features, as in [('item', 'history')]; "
            f"got {quoted(shared)}."
        )
    groups = tuple(tuple(_input("shared", name, inputs) for name in group) for group in given)
    names = [name for group in groups for name in group]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"{option('shared')} names {quoted(name)} twice. A feature uses one table.")
        if name in numeric:
            raise InputError(f"{quoted(name)} is in {option('numeric')}, so it has no levels to share.")
    return groups
