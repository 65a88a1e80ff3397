"""Helpers that put users' text, counts and shares into sentences, so that all messages spell them alike.

Levels and names come from the user's data. They are shortened, and their control characters are spelled out.
"""

import math
from collections.abc import Sequence


def printable(text: str, max_length: int | None = None) -> str:
    """Text with its control characters spelled out, so that it cannot drive a terminal. Long text loses its middle."""
    if max_length is not None and len(text) > max_length:
        # Identifiers and URLs often differ only at the end.
        text = f"{text[: max_length * 2 // 3]}…{text[-(max_length // 3 - 1) :]}"
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def quoted(value: object) -> str:
    return f"'{printable(value, 60)}'" if isinstance(value, str) else printable(str(value), 60)


def level_text(level: object, max_length: int | None = 60) -> str:
    return printable(level, max_length) if isinstance(level, str) else "(missing)"


def level_phrase(feature: str, level: object) -> str:
    return f"{printable(feature, 40)}={quoted(level) if isinstance(level, str) else level_text(level)}"


def listing(items: Sequence[str], most: int = 4, total: int | None = None) -> str:
    """Such as "a, b and 3 more", naming at `most` so many. `total` counts them all, if `items` are only the first."""
    shown = list(items[:most])
    rest = (total or len(items)) - len(shown)
    if rest:
        shown.append(f"{rest:,} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def capitalised(clause: str) -> str:
    """Unlike `str.capitalize`, it leaves the later letters, which may be users' text, as they are."""
    return clause[0].upper() + clause[1:]


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
    if share <= 0:
        return "0%"
    if share < 0.001:
        return "under 0.1%"
    if 0.9995 <= share < 1:
        return "over 99.9%"
    return f"{share:.1%}" if share < 0.0995 or 0.99 < share < 1 else f"{share:.0%}"


def format_pair(first: float, second: float) -> tuple[str, str]:
    """Two numbers to the same decimal place: three digits of the larger, or more if they would look equal."""
    size = max(abs(first), abs(second), 1e-300)
    difference = max(abs(first - second), 1e-300)
    places = max(2 - math.floor(math.log10(size)), -math.floor(math.log10(difference)), 0)
    return (f"{first:,.{places}f}", f"{second:,.{places}f}") if places <= 8 else (f"{first:.4g}", f"{second:.4g}")
