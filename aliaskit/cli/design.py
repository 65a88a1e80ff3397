"""The options that describe a hashed design, made from the fields of `HashOptions`.

Each field's `Flag` names the form in which it is typed, and `_FORMS` says how that form is read. Nothing heavy is
imported, so that --help is instant.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from typer import Option

from aliaskit.base.errors import InputError, option
from aliaskit.base.wording import quoted
from aliaskit.hashing.options import Flag, HashOptions

Group = TypeVar("Group", bound=type)


def _as_typed(value: object, _argument: str) -> object:
    return value


def _names(text: str, argument: str) -> list[str]:
    from aliaskit.cli.job import parse_names

    return parse_names(text, argument)


def _integers(text: str, argument: str) -> int | tuple[int, ...]:
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise InputError(f"{option(argument)} takes one whole number, or two with a comma; got {quoted(text)}.")
    numbers = tuple(map(int, text.split(",")))
    return numbers[0] if len(numbers) == 1 else numbers


def _widths(text: str, argument: str) -> int | dict[str, int]:
    from aliaskit.cli.job import parse_width

    if "=" not in text:
        return parse_width(text)
    tables = (item.rpartition("=") for item in _names(text, argument))
    return {name: parse_width(width) for name, _, width in tables}


def _crosses(texts: list[str], argument: str) -> int | list[tuple[str, ...]]:
    crosses = [cross for text in texts for cross in _names(text, argument)]
    if len(crosses) == 1 and crosses[0].isdecimal():
        return int(crosses[0])
    return [tuple(cross.split("*")) for cross in crosses]


def _sums(texts: list[str], argument: str) -> list[tuple[str, ...]]:
    groups = [tuple(group.split("+")) for text in texts for group in _names(text, argument)]
    if min(map(len, groups)) < 2:
        raise InputError(f"{option(argument)} joins features with +, as in item+history; got {quoted(texts[0])}.")
    return groups


def _separators(texts: list[str], argument: str) -> dict[str, str]:
    found = {}
    for text in texts:
        name, _, mark = text.partition(":")
        if not (name and mark):
            raise InputError(
                f"{option(argument)} takes a feature and its separator, as in tags:, and got {quoted(text)}."
            )
        found[name] = mark
    return found


# For each form: the type that typer reads, and the function that makes an argument of that.
_FORMS: dict[str, tuple[Any, Callable[[Any, str], object]]] = {
    "text": (str, _as_typed),
    "integer": (int, _as_typed),
    "switch": (bool, _as_typed),
    "names": (str, _names),
    "integers": (str, _integers),
    "widths": (str, _widths),
    "crosses": (list[str], _crosses),
    "sums": (list[str], _sums),
    "separators": (list[str], _separators),
}
_FLAGS: dict[str, Flag] = {
    field.name: flag for field in fields(HashOptions) for flag in getattr(field.type, "__metadata__", ())
}


def _with_a_field_for_each_flag(group: Group) -> Group:
    generated = {}
    for name, flag in _FLAGS.items():
        spelled = flag.spelled or [f"--{name.replace('_', '-')}"]
        declared = Option(*spelled, help=flag.help, rich_help_panel=flag.panel)
        generated[name] = Annotated[_FORMS[flag.form][0] | None, declared]
        setattr(group, name, None)
    group.__annotations__ = generated | group.__annotations__ | generated
    return group


@dataclass(frozen=True)
@_with_a_field_for_each_flag
class Hashing:
    """What was typed for each argument of a design, or None. The fields that other code reads are repeated here."""

    n_columns: str | None = None
    scheme: str | None = None
    numeric: str | None = None
    vw: Annotated[
        str | None, Option(help='A Vowpal Wabbit job\'s options, such as "-b 18 -q ua".', rich_help_panel="Hashing")
    ] = None

    def arguments(self) -> dict[str, Any]:
        """The arguments of HashEncoder that were typed, or that --vw implies."""
        from aliaskit.hashing.vw_options import parse_vw_options

        given = {} if self.vw is None else parse_vw_options(self.vw).arguments()
        for name, flag in _FLAGS.items():
            if (typed := getattr(self, name)) is not None:
                given[name] = _FORMS[flag.form][1](typed, name)
        return given

    @property
    def numeric_names(self) -> list[str]:
        """The features to read as numbers."""
        return _names(self.numeric, "numeric") if self.numeric else []

    def for_files(self, files: list[str], file_format: str | None) -> Self:
        """Vowpal Wabbit's files are hashed as it does by default, unless another hashing is named."""
        are_vw = all(".vw" in Path(file.lower()).suffixes for file in files)
        if file_format is not None:
            are_vw = file_format == "vw"
        return replace(self, vw="") if are_vw and self.scheme is None and self.vw is None else self

    def options(self) -> HashOptions:
        """What the analyses take as `encoder`."""
        return HashOptions(**self.arguments())
