"""The options that several commands share. Nothing heavy is imported, so that --help is instant."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_FILE = "Reading files"
_MODEL = "Model"
_OUTPUT = "Output"

Files = Annotated[
    list[str],
    Argument(
        help="CSV, TSV, JSON Lines, Parquet, Arrow or Vowpal Wabbit files, compressed or not; a folder; a glob; or - "
        "for standard input.",
        show_default=False,
    ),
]
Features = Annotated[
    str | None,
    Option("--features", "-f", help="Columns to encode, separated by commas. Under --vw, all namespaces."),
]


@dataclass(frozen=True)
class Reading:
    """The options for reading files, as one group."""

    header: Annotated[
        bool | None,
        Option(
            "--header/--no-header",
            help="Whether the first row holds names. With none, the columns are numbered from 1.",
            rich_help_panel=_FILE,
        ),
    ] = None
    columns: Annotated[
        str | None,
        Option(help="Names for all the columns of a file with no header, separated by commas.", rich_help_panel=_FILE),
    ] = None
    skip_lines: Annotated[
        int | None, Option(help="Lines to pass over at the top of each file.", rich_help_panel=_FILE)
    ] = None
    delimiter: Annotated[
        str | None, Option(help="Such as ; or :: or tab. Found from the first lines by default.", rich_help_panel=_FILE)
    ] = None
    decimal: Annotated[
        str | None, Option(help="The decimal mark, . or , where a file leaves it in doubt.", rich_help_panel=_FILE)
    ] = None
    quotes: Annotated[bool, Option(help="Whether quotation marks enclose values.", rich_help_panel=_FILE)] = True
    encoding: Annotated[str, Option(help="The text encoding of the files.", rich_help_panel=_FILE)] = "utf-8"
    format: Annotated[
        str | None, Option(help="csv, json or vw, for text whose name does not say.", rich_help_panel=_FILE)
    ] = None


Outcome = Annotated[str | None, Option("--y", "--outcome", "-y", help="The outcome's column. Under --vw, the label.")]
Covariates = Annotated[
    str,
    Option(
        help="Unhashed columns, separated by commas. Add :categorical, :spline or :bins to a name to set its form.",
        rich_help_panel=_MODEL,
        show_default=False,
    ),
]
Family = Annotated[
    str | None, Option(help="gaussian, binomial or poisson. Read from the outcome by default.", rich_help_panel=_MODEL)
]
Weights = Annotated[
    str | None, Option(help="A column with each row's weight, which may be fractional.", rich_help_panel=_MODEL)
]


@dataclass(frozen=True)
class Model:
    """The options that describe the model, beside its features and its outcome."""

    covariates: Covariates = ""
    family: Family = None
    event: Annotated[
        str | None, Option(help="The value of the outcome to set against all others.", rich_help_panel=_MODEL)
    ] = None
    weights: Weights = None
    offset: Annotated[
        str | None,
        Option(help="A column that is added to the linear predictor, such as log exposure.", rich_help_panel=_MODEL),
    ] = None


Time = Annotated[
    str | None, Option(help="The column of times. The earliest 80% of the rows train the model, and the rest score it.")
]
Groups = Annotated[
    str | None, Option(help="A column, such as a user, none of whose values is both trained on and scored.")
]
RandomState = Annotated[int, Option(help="Seeds everything that is random.")]

Output = Annotated[
    Path | None,
    Option("--output", "-o", help="A file to write: .html, .png, .svg, .pdf, .csv or .json.", rich_help_panel=_OUTPUT),
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON instead of text.", rich_help_panel=_OUTPUT)]
