"""`aliaskit simulate`, which is also `python -m aliaskit.simulate`: the collision experiment as a command."""

from pathlib import Path
from typing import Annotated

from typer import Option

import aliaskit
from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.cli import options as opt

EXAMPLE = "Example: aliaskit simulate --n-levels 50000 --n-columns 4096,65536 --output curves.png"


def run(
    n_levels: Annotated[
        int, Option("--n-levels", "--levels", help="How many distinct random levels to hash.")
    ] = 10_000,
    key_length: Annotated[int, Option(help="How many characters each level has.")] = 20,
    repeats: Annotated[int, Option(help="How many runs to average.")] = 10,
    n_columns: Annotated[
        list[str] | None,
        Option("--n-columns", "--widths", "-n", help="Widths, separated by commas. 2^8 to 2^20 by default."),
    ] = None,
    n_hashes: Annotated[str, Option(help="How many columns each level gets. Separate numbers with commas.")] = "1,3",
    zipf: Annotated[float, Option(help="The Zipf exponent of the levels' counts. 0 makes them equal.")] = 0.0,
    random_state: opt.RandomState = 0,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Simulate how many levels collide at each width, under a binary and a signed hash.

    It prints a table, and writes the page collision-curves.html unless you pass --output or --json.
    """
    from aliaskit.cli.job import Job, parse_widths

    with Job(output or (None if json else Path("collision-curves.html")), json) as job:
        widths = parse_widths(n_columns) if n_columns else None
        if not all(number.strip().isdecimal() for number in n_hashes.split(",")):
            raise InputError(f"--n-hashes takes whole numbers, such as 1,3; got {quoted(n_hashes)}.")
        numbers = list(map(int, n_hashes.split(",")))
        job.result = aliaskit.collision_curves(
            n_levels, key_length, repeats, widths, zipf, random_state, n_hashes=numbers
        )
