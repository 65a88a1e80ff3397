"""Which features a design makes from a table's columns."""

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

    Those in `numeric` are quantities, and those in `split` are lists joined by the given text.
    """

    inputs: tuple[str, ...]
    crosses: tuple[tuple[str, ...], ...] = ()
    numeric: tuple[str, ...] = ()
    split: Mapping[str, str] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()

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
    ) -> "Plan":
        """From the arguments as users give them."""
        named = checks.as_list(checks.lasting("numeric", numeric))
        quantities = tuple(dict.fromkeys(_input("numeric", name, inputs) for name in named))
        plan = cls(tuple(inputs), _crosses(crosses, inputs, allows_self_crosses), quantities, _split(split, inputs))
        for name in set(plan.numeric) & set(plan.split):
            raise InputError(f"{quoted(name)} is in both {option('numeric')} and {option('split')}. Choose one.")
        if len(set(plan.names)) < len(plan.names):
            name = next(name for name in plan.names if plan.names.count(name) > 1)
            raise InputError(f"Two features would be called {quoted(name)}. List each cross once, or rename a column.")
        return plan

    @property
    def parents(self) -> list[tuple[str, ...]]:
        """The columns behind each feature."""
        return [*((name,) for name in self.inputs if name not in self.hidden), *self.crosses]

    @property
    def names(self) -> list[str]:
        return [cross_name(parents) for parents in self.parents]

    @property
    def crossed(self) -> list[str]:
        """The columns that are in some cross."""
        return list(dict.fromkeys(name for parents in self.crosses for name in parents))

    @property
    def is_plain(self) -> bool:
        return not (self.crosses or self.numeric or self.split or self.hidden)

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
        return Plan(tuple(names.values()), crosses, renamed(self.numeric), split, renamed(self.hidden))

    def arguments(self) -> dict[str, Any]:
        """The arguments of `checked`, other than the inputs and the crosses, as plain data. Stored files hold them."""
        return {"numeric": list(self.numeric), "split": dict(self.split)}

    def state(self) -> dict[str, Any]:
        """Plain data, from which `from_state` makes the same plan."""
        lists = {name: list(getattr(self, name)) for name in ("inputs", "numeric", "hidden")}
        return lists | {"crosses": list(map(list, self.crosses)), "split": dict(self.split)}

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Plan":
        crosses = tuple(map(tuple, state["crosses"]))
        return cls(tuple(state["inputs"]), crosses, tuple(state["numeric"]), state["split"], tuple(state["hidden"]))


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
