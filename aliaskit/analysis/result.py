"""The base class of every result, such as an `Audit`: its export as plain data, its pickle, its plot and notebook view.

A result cannot be changed. Its tables are computed on first use and handed out as copies. Its pickle holds only
builtins and arrays, so that it still opens after aliaskit's private classes or pandas have changed.
"""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

import aliaskit
from aliaskit.analysis.records import Advice as Advice
from aliaskit.base.errors import InputError
from aliaskit.base.progress import showing_progress
from aliaskit.base.text_columns import TEXT_DTYPE

if TYPE_CHECKING:
    from matplotlib.axes import Axes
from aliaskit.hashing.vw_command import options_from_0_2

STATE_VERSION = 2


class table:
    """A table that is computed on first use. Each read gets its own copy, so edits never reach the result."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, result: Any, owner: type | None = None) -> Any:
        if result is None:
            return self
        key = f"_cached_{self.compute.__name__}"
        if key not in vars(result):
            with showing_progress(f"Computing {self.compute.__name__}"):
                vars(result)[key] = self.compute(result)
        found = vars(result)[key]
        if isinstance(found, pd.DataFrame | pd.Series):
            return found.copy(deep=pd.__version__.startswith("2."))  # pandas 3 copies on write.
        return found and found.copy()


class Result:
    """Subclasses are frozen dataclasses. `tables` names what `to_dict` exports, the main table first."""

    kind: ClassVar[str]
    tables: ClassVar[tuple[str, ...]]

    @property
    def parameters(self) -> dict[str, Any]:
        """What was analysed, and with which options."""
        raise NotImplementedError

    @property
    def verdict(self) -> list[str]:
        """The outcome in plain words, with its figures."""
        raise NotImplementedError

    @property
    def advice(self) -> list[Advice]:
        """What to do, the first remedy first."""
        return []

    def to_dict(self, max_rows: int | None = 10_000) -> dict[str, Any]:
        """The whole result as plain data, which `json.dumps` accepts.

        Parameters
        ----------
        max_rows : int or None
            Each table stops here, and `omitted_rows` counts the rest. None keeps all.

        Returns
        -------
        dict
            The kind, version, parameters, verdict, advice and tables.
        """
        found: dict[str, Any] = {"kind": self.kind, "version": aliaskit.__version__, "parameters": self.parameters}
        found |= {"verdict": self.verdict, "advice": [vars(step) for step in self.advice]}
        omitted = {}
        for name in self.tables:
            value, n_omitted = self._head(name, max_rows)
            found[name] = flat(value).to_dict("records") if isinstance(value, pd.DataFrame) else value
            if n_omitted:
                omitted[name] = n_omitted
        return dict(_for_json(found | {"omitted_rows": omitted}))

    def _head(self, name: str, max_rows: int | None) -> tuple[Any, int]:
        """A table's first rows, and how many more it has. Anything but a frame is given whole."""
        value = getattr(self, name)
        if not isinstance(value, pd.DataFrame):
            return value, 0
        return value[:max_rows], len(value) - len(value[:max_rows])

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the main figure.

        Parameters
        ----------
        ax : matplotlib Axes or None
            Where to draw; by default on a new figure.

        Returns
        -------
        matplotlib Axes
        """
        from aliaskit.reporting.figures import plot_result

        drawn: Axes = plot_result(self, ax)
        return drawn

    def _repr_html_(self) -> str:
        from aliaskit.reporting.page import notebook_view

        return notebook_view(self)

    def _state(self) -> dict[str, Any]:
        """Builtins, arrays and frames, with no class of ours and no rows."""
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> Self:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (type(self).__name__, STATE_VERSION, _without_frames(self._state()))


def restore(class_name: str, version: int, state: dict[str, Any]) -> Result:
    """Pickles of results call this by name, so it must stay where it is."""
    if version > STATE_VERSION:
        raise InputError(f"This {class_name} was pickled by a newer aliaskit, in version {version}. Upgrade aliaskit.")
    hashing = state.get("encoding", {}).get("options") or {}
    if version == 1 and hashing.get("vw_options"):
        hashing["vw_options"] = options_from_0_2(hashing["vw_options"])
    found: Result = getattr(aliaskit, class_name)._from_state(_with_frames(state))
    return found


def flat(frame: pd.DataFrame) -> pd.DataFrame:
    """A table with its named index, if any, as ordinary columns."""
    return frame.reset_index(drop=frame.index.names == [None])


def _without_frames(value: Any) -> Any:
    """A frame's own pickle opens only under some versions of pandas, so frames are stored as their arrays."""
    if isinstance(value, dict):
        return {name: _without_frames(item) for name, item in value.items()}
    if not isinstance(value, pd.DataFrame):
        return value

    def stored(column: pd.Series | pd.Index) -> tuple[Any, Any]:
        if isinstance(column.dtype, pd.StringDtype):
            return column.name, [text if isinstance(text, str) else None for text in column]
        return column.name, column.to_numpy()

    index = [stored(value.index.get_level_values(at)) for at in range(value.index.nlevels)]
    return {"__columns__": [stored(column) for _, column in value.items()], "index": index, "name": value.columns.name}


def _with_frames(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "__columns__" not in value:
        return {name: _with_frames(item) for name, item in value.items()}

    def column(name: Any, values: Any) -> pd.Series:
        return pd.Series(values, dtype=TEXT_DTYPE if isinstance(values, list) else values.dtype, name=name)

    levels = [column(*level) for level in value["index"]]
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    frame = pd.DataFrame({name: column(name, values) for name, values in value["__columns__"]}, range(len(index)))
    return frame.set_axis(index).rename_axis(columns=value["name"])


def _for_json(value: Any) -> Any:
    if isinstance(value, Mapping | pd.Series):
        return {str(name): _for_json(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(item) for item in value]
    if isinstance(value, np.generic):
        value = value.item()
    return None if value is pd.NA or (isinstance(value, float) and not np.isfinite(value)) else value
