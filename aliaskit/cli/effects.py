"""`aliaskit effects`: read files, fit them hashed and one-hot, and print or save the comparison."""

from typing import Annotated

from typer import Option

import aliaskit
from aliaskit.cli import options as opt
from aliaskit.cli.design import Hashing

EXAMPLE = "Example: aliaskit effects ratings.csv --features student,lecturer --y rating --covariates service"


def run(
    files: opt.Files,
    *,
    features: opt.Features = None,
    y: opt.Outcome = None,
    hashing: Hashing,
    model: opt.Model,
    clusters: Annotated[
        str | None, Option(help="One or two columns whose equal values mark correlated rows.", rich_help_panel="Model")
    ] = None,
    errors: Annotated[
        str, Option(help="robust, or classical for the textbook's errors and tests.", rich_help_panel="Model")
    ] = "robust",
    penalty: Annotated[
        float | None, Option(help="A ridge on the levels. 0 for gaussian, else estimated.", rich_help_panel="Model")
    ] = None,
    random_state: opt.RandomState = 0,
    reading: opt.Reading,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Fit the same rows hashed and one-hot, and show what hashing does to the coefficients."""
    from aliaskit.cli.job import Job, parse_names, required_outcome

    hashing = hashing.for_files(files, reading.format)
    outcome = required_outcome(features, y, hashing.vw)
    names = None if features is None else parse_names(features)
    ways = None if clusters is None else parse_names(clusters)
    encoder = hashing.options()
    with Job(output, json, files, reading) as job:
        data, names, arguments = job.read_for_model(files, names, model, [outcome, *hashing.numeric_names], *ways or ())
        job.result = aliaskit.effects(
            data,
            names,
            outcome,
            encoder=encoder,
            clusters=ways,
            errors=errors,
            penalty=penalty,
            random_state=random_state,
            **arguments,
        )
