"""`aliaskit audit`"""

from typing import Annotated

import typer
from typer import Option

import aliaskit
from aliaskit.base.checks import number
from aliaskit.cli import options as opt
from aliaskit.cli.status import LIMIT_EXCEEDED

EXAMPLE = "Example: aliaskit audit clicks.csv --features site,device --scheme spark --n-columns 4096 -o audit.html"


def run(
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
    from aliaskit.base.wording import quoted
    from aliaskit.cli.job import Job, parse_names, parse_width
    from aliaskit.hashing.assignment import Hasher
    from aliaskit.io.files.headers import MissingColumnError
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
