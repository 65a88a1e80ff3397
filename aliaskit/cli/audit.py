"""`aliaskit audit`"""

from typing import Annotated

import typer
from typer import Option

import aliaskit
from aliaskit.base.checks import number
from aliaskit.cli import options as opt
from aliaskit.cli.design import Hashing
from aliaskit.cli.status import LIMIT_EXCEEDED

EXAMPLE = "Example: aliaskit audit clicks.csv --features site,device --scheme spark --n-columns 4096 -o audit.html"


def run(
    files: opt.Files,
    *,
    features: opt.Features,
    hashing: Hashing,
    counts: Annotated[str | None, Option(help="A column saying how many rows each row stands for.")] = None,
    new_data: Annotated[str | None, Option(help="A file or glob of later rows, to measure unseen levels.")] = None,
    max_signal_lost: Annotated[
        float | None, Option(help="Exit with status 1 if any feature loses more, such as 0.05.")
    ] = None,
    reading: opt.Reading,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Find what is aliased in a hashed design, and what to change. Files may be larger than memory."""
    from aliaskit.base.wording import quoted
    from aliaskit.cli.job import Job, parse_names
    from aliaskit.reporting.terminal import say

    names, limit = (
        parse_names(features),
        number("max_signal_lost", 1 if max_signal_lost is None else max_signal_lost, 0, 1),
    )
    hasher = hashing.options()
    hasher.resolve(names)
    numbers = [counts] if counts else []
    with Job(output, json, [*files, *filter(None, [new_data])], reading) as job:
        data = job.read(files, names, numbers)
        later = job.read([new_data], names, optional_numbers=numbers) if new_data else None
        job.result = found = aliaskit.audit(data, names, encoder=hasher, counts=counts, new_data=later)
    if found.worst_signal_lost > limit:
        say(
            f"{quoted(found.worst_feature)} loses {found.worst_signal_lost:.4g}, over --max-signal-lost {limit:g}.",
            True,
        )
        raise typer.Exit(LIMIT_EXCEEDED)
