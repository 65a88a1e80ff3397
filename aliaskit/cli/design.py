"""The options that describe a hashed design. Nothing heavy is imported, so that --help is instant."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self

from typer import Option

from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted

if TYPE_CHECKING:
    from aliaskit.hashing.options import HashOptions

_HASH, _FEATURES = "Hashing", "Features"


@dataclass(frozen=True)
class Crossing:
    """The features to make from the named columns."""

    crosses: Annotated[
        list[str] | None,
        Option(help="Crosses such as user*item, separated by commas; or 2 for every pair.", rich_help_panel=_FEATURES),
    ] = None
    split: Annotated[
        list[str] | None,
        Option(help="A feature that is a joined list, and its separator, as in tags:,", rich_help_panel=_FEATURES),
    ] = None

    def arguments(self) -> dict[str, Any]:
        """`crosses` and `split`, as the encoders and `compare` take them."""
        from aliaskit.cli.job import parse_names

        crosses = [cross for text in self.crosses or [] for cross in parse_names(text)]
        is_order = len(crosses) == 1 and crosses[0].isdecimal()
        split = {}
        for text in self.split or []:
            name, colon, mark = text.partition(":")
            if not (name and colon and mark):
                raise InputError(f"--split takes a feature and its separator, as in tags:, and got {quoted(text)}.")
            split[name] = mark
        parents = [tuple(cross.split("*")) for cross in crosses]
        return {"crosses": int(crosses[0]) if is_order else parents or None, "split": split or None}


@dataclass(frozen=True)
class Hashing(Crossing):
    numeric: Annotated[
        str | None, Option(help="Features that are quantities, separated by commas.", rich_help_panel=_FEATURES)
    ] = None
    drop: Annotated[
        str | None, Option(help="Features or crosses to leave out, separated by commas.", rich_help_panel=_FEATURES)
    ] = None
    n_columns: Annotated[
        str | None,
        Option(
            "--n-columns",
            "-n",
            help="The hashed width, such as 262144, and 1024 by default; or a table each, as in user=50000,item=8000.",
            rich_help_panel=_HASH,
        ),
    ] = None
    scheme: Annotated[
        str | None,
        Option(
            help="Whose hashing: sklearn (the default), sklearn-string, spark, spark-hashingtf, vw, vw-all, vw-dftovw, "
            "r-featurehashing, r-text2vec, r-textrecipes, keras, category-encoders, river, modulo or "
            "quotient-remainder.",
            rich_help_panel=_HASH,
        ),
    ] = None
    vw: Annotated[
        str | None, Option(help='A Vowpal Wabbit job\'s options, such as "-b 18 -q ua".', rich_help_panel=_HASH)
    ] = None
    signed: Annotated[
        bool | None, Option("--signed/--unsigned", help="By default, as the tool does.", rich_help_panel=_HASH)
    ] = None
    seed: Annotated[int | None, Option(help="The hash's seed, if not the tool's own.", rich_help_panel=_HASH)] = None
    per_feature: Annotated[
        bool, Option("--per-feature", help="Give each feature its own block of columns.", rich_help_panel=_HASH)
    ] = False
    n_hashes: Annotated[int, Option(help="The columns that each level writes to.", rich_help_panel=_HASH)] = 1
    missing: Annotated[
        str, Option(help="skip writes nothing for a missing value; hash makes it a level.", rich_help_panel=_HASH)
    ] = "skip"
    salt: Annotated[
        str | None, Option(help="Keras's salt: one integer, or two with a comma.", rich_help_panel=_HASH)
    ] = None
    mask: Annotated[str | None, Option(help="Keras's mask value.", rich_help_panel=_HASH)] = None

    @property
    def quantities(self) -> list[str]:
        """The features to read as numbers."""
        from aliaskit.cli.job import parse_names

        return parse_names(self.numeric) if self.numeric else []

    def for_files(self, files: list[str], file_format: str | None) -> Self:
        """Vowpal Wabbit's files are hashed as it does by default, unless another hashing is named."""
        are_vw = all(".vw" in Path(file.lower()).suffixes for file in files)
        if file_format is not None:
            are_vw = file_format == "vw"
        return replace(self, vw="") if are_vw and self.scheme is None and self.vw is None else self

    def options(self) -> "HashOptions":
        """What the analyses take as `encoder`."""
        from aliaskit.cli.job import parse_names
        from aliaskit.hashing.options import HashOptions

        given: dict[str, Any] = self.arguments() | {
            "n_columns": self._width(),
            "scheme": self.scheme,
            "signed": self.signed,
            "seed": self.seed,
            "per_feature": self.per_feature,
            "numeric": self.quantities or None,
            "drop": parse_names(self.drop) if self.drop else None,
            "n_hashes": self.n_hashes,
            "missing": self.missing,
            "salt": self._salt(),
            "mask": self.mask,
        }
        given = {name: value for name, value in given.items() if value is not None}
        if self.vw is None:
            return HashOptions(**given)
        from aliaskit.hashing.vw_options import parse_vw_options

        return HashOptions(**parse_vw_options(self.vw).arguments() | given)

    def _width(self) -> int | dict[str, int] | None:
        from aliaskit.cli.job import parse_names, parse_width

        if self.n_columns is None:
            return None
        if "=" not in self.n_columns:
            return parse_width(self.n_columns)
        tables = (item.rpartition("=") for item in parse_names(self.n_columns))
        return {name: parse_width(width) for name, _, width in tables}

    def _salt(self) -> int | tuple[int, ...] | None:
        if self.salt is None:
            return None
        if not all(half.strip().isdecimal() for half in self.salt.split(",")):
            raise InputError(f"--salt takes one whole number, or two with a comma; got {quoted(self.salt)}.")
        halves = tuple(map(int, self.salt.split(",")))
        return halves[0] if len(halves) == 1 else halves
