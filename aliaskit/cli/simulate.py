"""`aliaskit simulate`"""

from pathlib import Path
from typing import Annotated

from typer import Option

import aliaskit
from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.cli import options as opt

EXAMPLE = "Example: aliaskit simulate --n-levels 50000 --n-columns 4096,65536 --output curves.png"


def run(
    n_levels: Annotated[int, Option("--n-levels", "--levels", help="Distinct random categories.")] = 10_000,
    key_length: Annotated[int, Option(help="Characters in each category.")] = 20,
    repeats: Annotated[int, Option(help="Runs to average.")] = 10,
    n_columns: Annotated[
        list[str] | None,
        Option("--n-columns", "--widths", "-n", help="Widths, separated by commas. 2^8 to 2^20 by default."),
    ] = None,
    n_hashes: Annotated[str, Option(help="The columns that each level writes to; several with commas.")] = "1,3",
    zipf: Annotated[float, Option(help="Skew of the levels' counts; 0 makes them equal.")] = 0.0,
    random_state: opt.RandomState = 0,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Simulate collisions against width, binary, signed and with three hashes, and write collision-curves.html."""
    from aliaskit.cli.job import Job, parse_widths

    with Job(output or (None if json else Path("collision-curves.html")), json) as job:
        widths = parse_widths(n_columns) if n_columns else None
        if not all(number.strip().isdecimal() for number in n_hashes.split(",")):
            raise InputError(f"--n-hashes takes whole numbers, such as 1,3; got {quoted(n_hashes)}.")
        numbers = list(map(int, n_hashes.split(",")))
        job.result = aliaskit.collision_curves(
            n_levels, key_length, repeats, widths, zipf, random_state, n_hashes=numbers
        )
