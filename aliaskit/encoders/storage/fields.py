"""Read the fields of a stored encoder, which may have been damaged or edited by hand.

`Fields` wraps one JSON object. It checks each value's type and range as the value is taken, and its error gives the
path to the field, such as `features[2].columns`.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from aliaskit.base.types import Array
from aliaskit.base.wording import listing, quoted
from aliaskit.data.spelling import TEXT

NULL = type(None)
_KINDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    NULL: "null",
}


def _is_among(kind: type, kinds: tuple[type, ...]) -> bool:
    """True is no whole number. A pickled name may be NumPy's text, or a member of an enum."""
    return kind in kinds or (str in kinds and issubclass(kind, str))


class DamageError(Exception):
    """Its message is a clause that names the field at fault."""


@dataclass(frozen=True)
class Fields:
    """One object of a spec, and the way to it, such as `features[2].`."""

    values: dict[str, Any]
    path: str = ""

    def fault(self, name: str, problem: str) -> DamageError:
        return DamageError(f"{quoted(self.path + name)} {problem}")

    def _present(self, name: str) -> Any:
        if name not in self.values:
            raise self.fault(name, "is absent")
        return self.values[name]

    def get(self, name: str, *kinds: type) -> Any:
        value = self._present(name)
        if not _is_among(type(value), kinds):
            raise self.fault(name, f"must be {' or '.join(_KINDS[kind] for kind in kinds)}")
        return value

    def has(self, name: str) -> bool:
        """Whether a field that may be null is not."""
        return self._present(name) is not None

    def choice(self, name: str, options: Collection[str]) -> str:
        value: str = self.get(name, str)
        if value not in options:
            raise self.fault(name, f"is {quoted(value)}, which is none of {listing(list(map(quoted, options)))}")
        return value

    def whole_number(self, name: str, least: int, most: int) -> int:
        value: int = self.get(name, int)
        if not least <= value <= most:
            raise self.fault(name, f"must be from {least:,} to {most:,}")
        return value

    def object(self, name: str) -> "Fields":
        return Fields(self.get(name, dict), f"{self.path}{name}.")

    def objects(self, name: str) -> list["Fields"]:
        return [Fields(item, f"{self.path}{name}[{at}].") for at, item in enumerate(self.items(name, dict))]

    def items(self, name: str, *kinds: type) -> list[Any]:
        values: list[Any] = self.get(name, list)
        if not all(_is_among(kind, kinds) for kind in set(map(type, values))):
            raise self.fault(name, f"must hold only {' or '.join(_KINDS[kind] for kind in kinds)}")
        return values

    def distinct_texts(self, name: str) -> pa.Array:
        """One of them may be null."""
        try:
            texts = pa.array(self.items(name, str, NULL), TEXT)
        except UnicodeError:
            raise self.fault(name, "holds text that is not Unicode") from None
        if len(pc.unique(texts)) < len(texts):
            raise self.fault(name, "holds a value twice")
        return texts

    def whole_numbers(self, name: str, length: int | None, end: int) -> Array:
        """From 0 up to, and without, `end`."""
        values = self._array(name, length, np.int64, int)
        if len(values) and not 0 <= values.min() <= values.max() < end:
            raise self.fault(name, f"must be from 0 to {end - 1:,}")
        return values

    def weights(self, name: str, length: int) -> Array:
        values = self._array(name, length, np.float64, int, float)
        if not (np.isfinite(values) & (values >= 0)).all():
            raise self.fault(name, "must be finite, and 0 or more")
        return values

    def numbers(self, name: str, length: int) -> Array:
        """Null is NaN."""
        return self._array(name, length, np.float64, int, float, NULL)

    def _array(self, name: str, length: int | None, dtype: type, *kinds: type) -> Array:
        values = self._present(name)
        if not isinstance(values, np.ndarray):  # A pickle holds arrays where JSON holds lists.
            values = self.items(name, *kinds)
        if length is not None and len(values) != length:
            raise self.fault(name, f"has {len(values):,} entries for {length:,} levels")
        try:
            return np.array(values, dtype)
        except OverflowError:
            raise self.fault(name, "holds a number that is too large") from None
