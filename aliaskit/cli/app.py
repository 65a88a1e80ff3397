"""The four commands. Each imports only what it uses."""

import atexit
import gc
import re
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import aliaskit
from aliaskit.cli import options as opt
from aliaskit.data.checks import InputError, number

LIMIT_EXCEEDED, BAD_INPUT, CRASHED = 1, 2, 3
_ARGUMENTS = r"(?<![\w'(-])(n_columns|n_levels|key_length|random_state|per_feature|max_signal_lost)\b"

app = typer.Typer(
    help="See what feature hashing aliases, what it does to coefficients, and how to spend the columns better.",
    epilog="Example: aliaskit audit clicks.csv --features site,device --n-columns 4096",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"aliaskit {aliaskit.__version__}")
        raise typer.Exit


@app.callback()
def _root(version: Annotated[bool, Option("--version", callback=_show_version, help="Print it.")] = False) -> None:
    return


@app.command(epilog="Example: aliaskit simulate --n-levels 50000 --n-columns 4096,65536 --output curves.png")
def simulate(
    n_levels: Annotated[int, Option("--n-levels", "--levels", help="Distinct random categories.")] = 10_000,
    key_length: Annotated[int, Option(help="Characters in each category.")] = 20,
    repeats: Annotated[int, Option(help="Runs to average.")] = 10,
    n_columns: Annotated[
        list[str] | None,
        Option("--n-columns", "--widths", "-n", help="Widths, separated by commas. 2^8 to 2^20 by default."),
    ] = None,
    zipf: Annotated[float, Option(help="Skew of the levels' counts; 0 makes them equal.")] = 0.0,
    random_state: opt.RandomState = 0,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Simulate binary and signed collisions against width, and write collision-curves.html."""
    from aliaskit.cli.job import Job, parse_widths

    with Job(output or (None if json else Path("collision-curves.html")), json) as job:
        widths = parse_widths(n_columns) if n_columns else None
        job.result = aliaskit.collision_curves(n_levels, key_length, repeats, widths, zipf, random_state)


@app.command(
    epilog="Example: aliaskit audit clicks.csv --features site,device --scheme spark --n-columns 4096 -o audit.html"
)
def audit(
    files: opt.Files,
    features: opt.Features,
    n_columns: opt.Width = "1024",
    scheme: opt.Scheme = "sklearn",
    signed: opt.Signed = None,
    seed: opt.Seed = None,
    per_feature: opt.PerFeature = False,
    counts: Annotated[str | None, Option(help="A column saying how many rows each row stands for.")] = None,
    new_data: Annotated[str | None, Option(help="A file or glob of later rows, to measure unseen levels.")] = None,
    max_signal_lost: Annotated[
        float | None, Option(help="Exit with status 1 if any feature loses more, such as 0.05.")
    ] = None,
    encoding: opt.Encoding = "utf-8",
    delimiter: opt.Delimiter = None,
    decimal: opt.Decimal = None,
    quotes: opt.Quotes = True,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Find what is aliased in a hashed design, and what to change. Files may be larger than memory."""
    from aliaskit.cli.job import Job, parse_names, parse_width
    from aliaskit.data.files.headers import MissingColumnError
    from aliaskit.data.wording import quoted
    from aliaskit.hashing.assignment import Hasher
    from aliaskit.reporting.terminal import say

    names, limit = (
        parse_names(features),
        number("max_signal_lost", 1 if max_signal_lost is None else max_signal_lost, 0, 1),
    )
    hasher = Hasher.checked(scheme, parse_width(n_columns), signed, seed, names if per_feature else ())
    with Job(
        output,
        json,
        [*files, *filter(None, [new_data])],
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        quotes=quotes,
    ) as job:
        data = job.read(files, names, [counts] if counts else [])
        try:
            later = job.read([new_data], names, [counts] if counts else []) if new_data else None
        except MissingColumnError:  # New data may be plain rows, with no counts.
            later = job.read([str(new_data)], names, [])
        job.result = found = aliaskit.audit(data, names, encoder=hasher, counts=counts, new_data=later)
    if found.worst_signal_lost > limit:
        say(
            f"{quoted(found.worst_feature)} loses {found.worst_signal_lost:.4g}, over --max-signal-lost {limit:g}.",
            True,
        )
        raise typer.Exit(LIMIT_EXCEEDED)


@app.command(epilog="Example: aliaskit effects ratings.csv --features student,lecturer --y rating --covariates service")
def effects(
    files: opt.Files,
    features: opt.Features,
    y: opt.Outcome,
    n_columns: opt.Width = "1024",
    scheme: opt.Scheme = "sklearn",
    signed: opt.Signed = None,
    seed: opt.Seed = None,
    per_feature: opt.PerFeature = False,
    covariates: opt.Covariates = "",
    family: opt.Family = None,
    penalty: Annotated[
        float | None, Option(help="A ridge on the levels. 0 for gaussian, else estimated.", rich_help_panel="Model")
    ] = None,
    random_state: opt.RandomState = 0,
    encoding: opt.Encoding = "utf-8",
    delimiter: opt.Delimiter = None,
    decimal: opt.Decimal = None,
    quotes: opt.Quotes = True,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Fit the same rows hashed and one-hot, and show what hashing does to the coefficients."""
    from aliaskit.cli.job import Job, parse_covariates, parse_names, parse_width
    from aliaskit.hashing.assignment import Hasher

    names, forms = parse_names(features), parse_covariates(covariates)
    hasher = Hasher.checked(scheme, parse_width(n_columns), signed, seed, names if per_feature else ())
    with Job(output, json, files, encoding=encoding, delimiter=delimiter, decimal=decimal, quotes=quotes) as job:
        data = job.read(files, names, [y], forms)
        job.result = aliaskit.effects(
            data, names, y, encoder=hasher, covariates=forms, family=family, penalty=penalty, random_state=random_state
        )


@app.command(epilog="Example: aliaskit compare ratings.csv --features student,lecturer --y rating --n-columns 128,1024")
def compare(
    files: opt.Files,
    features: opt.Features,
    y: opt.Outcome,
    n_columns: Annotated[
        list[str] | None, Option("--n-columns", "-n", help="A width, or several separated by commas. 1024 by default.")
    ] = None,
    covariates: opt.Covariates = "",
    family: opt.Family = None,
    cv: Annotated[int, Option(help="Cross-validation folds.")] = 5,
    groups: Annotated[str | None, Option(help="A column whose equal values stay in one fold.")] = None,
    time_order: Annotated[
        bool, Option("--time-order", help="Rows are in time order: train only on earlier ones.")
    ] = False,
    random_state: opt.RandomState = 0,
    encoding: opt.Encoding = "utf-8",
    delimiter: opt.Delimiter = None,
    decimal: opt.Decimal = None,
    quotes: opt.Quotes = True,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Score one model under hashing, one-hot and the other encoders, on held-out rows."""
    from sklearn.model_selection import TimeSeriesSplit

    from aliaskit.cli.job import Job, parse_covariates, parse_names, parse_widths
    from aliaskit.data.checks import whole_number

    names, forms, widths = parse_names(features), parse_covariates(covariates), parse_widths(n_columns or ["1024"])
    folds = TimeSeriesSplit(whole_number("cv", cv, 2)) if time_order else cv
    with Job(output, json, files, encoding=encoding, delimiter=delimiter, decimal=decimal, quotes=quotes) as job:
        data = job.read(files, [*names, *filter(None, [groups])], [y], forms)
        job.result = aliaskit.compare(
            data,
            names,
            y,
            n_columns=widths,
            covariates=forms,
            cv=folds,
            groups=groups,
            family=family,
            random_state=random_state,
        )


def main(command: str | None = None) -> None:
    """Run the command line, or just one of its commands."""
    # Imports make many objects that live to the end. Scanning them for cycles costs a fifth of a short run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        if command is None:
            app(prog_name="aliaskit")
        else:
            typer.main.get_group(app).commands[command].main(prog_name=f"python -m aliaskit.{command}")
    except InputError as error:
        message = re.sub(_ARGUMENTS, lambda name: "--" + name[0].replace("_", "-"), str(error))
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(BAD_INPUT)
    except Exception:  # Python would exit with 1, which a pipeline would read as a limit exceeded.
        traceback.print_exc()
        sys.exit(CRASHED)
