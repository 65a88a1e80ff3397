"""`aliaskit effects`"""

from typing import Annotated

from typer import Option

import aliaskit
from aliaskit.cli import options as opt
from aliaskit.cli.design import Hashing

EXAMPLE = "Example: aliaskit effects ratings.csv --features student,lecturer --y rating --covariates service"


def run(
    files: opt.Files,
    *,
    features: opt.Features,
    y: opt.Outcome,
    hashing: Hashing,
    covariates: opt.Covariates = "",
    family: opt.Family = None,
    event: opt.Event = None,
    weights: opt.Weights = None,
    offset: opt.Offset = None,
    clusters: Annotated[
        str | None, Option(help="A column whose equal values mark correlated rows.", rich_help_panel="Model")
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
    from aliaskit.cli.job import Job, parse_covariates, parse_names

    names = parse_names(features)
    forms = parse_covariates(covariates)
    encoder = hashing.options()
    numbers = [y, *filter(None, [weights, offset]), *hashing.quantities]
    labels = [name for name in [*names, *filter(None, [clusters])] if name not in numbers and name not in forms]
    with Job(output, json, files, reading) as job:
        job.result = aliaskit.effects(
            job.read(files, list(dict.fromkeys(labels)), numbers, forms),
            names,
            y,
            encoder=encoder,
            covariates=forms,
            family=family,
            event=event,
            weights=weights,
            offset=offset,
            clusters=clusters,
            errors=errors,
            penalty=penalty,
            random_state=random_state,
        )
