"""Check the arguments that users pass, and return them in a plain type.

Each error names the argument, says what arrived, and says what to pass instead.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from aliaskit.base.errors import InputError, option
from aliaskit.base.wording import listing, quoted

# The widest matrix whose indices fit the 32 bits that liblinear and SGD demand.
MAX_COLUMNS = 2**31 - 1
MAX_HASHES = 16


def as_list(names: object) -> list[Any]:
    """An argument that takes nothing, one item or several, as a list."""
    if names is None:
        return []
    return list(names) if isinstance(names, Iterable) and not isinstance(names, str) else [names]


def lasting(name: str, value: object) -> object:
    """An argument that is read more than once, as an encoder's are at each fit."""
    if isinstance(value, Iterator):
        raise InputError(f"{option(name)} is an iterator, which is empty once it has been read. Wrap it in list(...).")
    return value


def whole_number(name: str, value: object, least: int = 1, most: int = MAX_COLUMNS) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < least:
        raise InputError(f"{option(name)} must be a whole number of at least {least}; got {quoted(value)}.")
    if int(value) > most:
        raise InputError(f"{option(name)} is {int(value):,}, past the limit of {most:,}. Pass a smaller number.")
    return int(value)


def widths(value: object, most: int = MAX_COLUMNS) -> list[int]:
    """One width or several, as a sorted list without repeats."""
    several = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    found: set[int] = set()
    for width in several:
        found.add(whole_number("n_columns", width, most=most))
        if len(found) > 1000:
            raise InputError(f"{option('n_columns')} lists more than the limit of 1,000 widths. Pass fewer.")
    if not found:
        raise InputError(f"{option('n_columns')} is empty. Pass at least one width, such as 1024.")
    return sorted(found)


def number(name: str, value: object, least: float, most: float) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"{option(name)} must be a number from {least:g} to {most:g}; got {quoted(value)}.")
    return float(value)


def flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise InputError(f"{option(name)} must be True or False; got {quoted(value)}.")
    return bool(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    if isinstance(value, str) and value in options:
        return value
    raise InputError(f"Unknown {name} {quoted(value)}. {suggestion(value, options)}")


def for_each_feature(argument: str, given: Mapping[Any, Any], features: Collection[str], noun: str) -> dict[str, Any]:
    """A dict that must have a value for each feature and for nothing else, by name and in its own order."""
    found = {choice(f"feature in {option(argument)}:", str(name), features): value for name, value in given.items()}
    if absent := [quoted(name) for name in features if name not in found]:
        raise InputError(f"{option(argument)} gives no {noun} for {listing(absent)}. Give each feature one.")
    return found


def suggestion(value: object, options: Collection[str]) -> str:
    folded = {option.casefold(): option for option in options}
    nearest = get_close_matches(str(value).casefold(), folded, n=1)
    hint = f"Did you mean {quoted(folded[nearest[0]])}? " if nearest else ""
    return f"{hint}Choose from {listing([quoted(option) for option in options], most=12)}."


def limits(**given: float | None) -> dict[str, float]:
    """The `max_MEASURE` arguments that were set, by measure."""
    found = {name.removeprefix("max_"): number(name, value, 0, 1) for name, value in given.items() if value is not None}
    if not found:
        raise InputError(f"Set at least one of {', '.join(map(option, given))}, as a share such as 0.05.")
    return found
