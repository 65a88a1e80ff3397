"""Define `InputError`, which every fault in a user's input raises.

One message serves both Python and the command line. It names arguments through `option`, which spells them as the user
typed them.
"""

from collections.abc import Iterator
from contextlib import contextmanager

_is_on_command_line = False


class InputError(ValueError):
    """An argument or a data set that cannot be used as given. The message names the cause and the remedy.

    Examples
    --------
    >>> import aliaskit as ak
    >>> try:
    ...     ak.columns_needed(0, 0.05)
    ... except ak.InputError as error:
    ...     print(error)
    n_levels must be a whole number of at least 1; got 0.
    """


def option(name: str) -> str:
    """An argument as its user typed it: `n_columns` in Python, and `--n-columns` on the command line."""
    return f"--{name.replace('_', '-')}" if _is_on_command_line and name.isidentifier() else name


def is_on_command_line() -> bool:
    return _is_on_command_line


@contextmanager
def on_command_line() -> Iterator[None]:
    """Name arguments as options, in every thread."""
    global _is_on_command_line
    _is_on_command_line = True
    try:
        yield
    finally:
        _is_on_command_line = False
