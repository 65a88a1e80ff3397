"""What every result shares: immutability, plain-data export, a plot and a notebook view."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd

import aliaskit


@dataclass(frozen=True)
class Advice:
    """Something to do, and the line of code that does it."""

    text: str
    code: str = ""


class table:
    """A table that is computed on first use. Each read gets its own copy, so edits never reach the result."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, result: Any, owner: type | None = None) -> Any:
        if result is None:
            return self
        key = f"_cached_{self.compute.__name__}"
        if key not in vars(result):
            vars(result)[key] = self.compute(result)
        found = vars(result)[key]
        return list(found) if isinstance(found, list) else found if found is None else found.copy(deep=False)


class Result:
    """Subclasses are frozen dataclasses. `tables` names what `to_dict` exports, the main table first."""

    kind: ClassVar[str]
    tables: ClassVar[tuple[str, ...]]

    @property
    def parameters(self) -> dict[str, Any]:
        raise NotImplementedError

    @property
    def verdict(self) -> list[str]:
        """The outcome in plain words, with its figures."""
        raise NotImplementedError

    @property
    def advice(self) -> list[Advice]:
        return []

    def to_dict(self, max_rows: int | None = 10_000) -> dict[str, Any]:
        """Plain data that `json.dumps` accepts. Tables stop at `max_rows`, and `omitted_rows` counts the rest."""
        found: dict[str, Any] = {"kind": self.kind, "version": aliaskit.__version__, "parameters": self.parameters}
        found |= {"verdict": self.verdict, "advice": [vars(step) for step in self.advice]}
        omitted = {}
        for name in self.tables:
            value = getattr(self, name)
            if isinstance(value, pd.DataFrame):
                if max_rows is not None and len(value) > max_rows:
                    omitted[name] = len(value) - max_rows
                value = flat(value[:max_rows]).to_dict("records")
            found[name] = value
        return dict(_plain(found | {"omitted_rows": omitted}))

    def plot(self, ax: Any = None) -> Any:
        """Draw the main figure on `ax`, or on a new figure, and return the axes."""
        from aliaskit.reporting.figures import plot_result

        return plot_result(self, ax)

    def _repr_html_(self) -> str:
        from aliaskit.reporting.page import notebook_view

        return notebook_view(self)


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """A table with its named index, if any, as ordinary columns."""
    return frame.reset_index(drop=frame.index.names == [None])


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping | pd.Series):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if value is pd.NA or (isinstance(value, float) and not np.isfinite(value)) else value
