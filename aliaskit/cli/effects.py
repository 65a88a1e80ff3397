"""`aliaskit effects`"""

from typing import Annotated

from typer import Option

import aliaskit
from aliaskit.base.errors import InputError
from aliaskit.cli import options as opt
from aliaskit.cli.design import Hashing

EXAMPLE = "Example: aliaskit effects ratings.csv --features student,lecturer --y rating --covariates service"


def run(
    files: opt.Files,
    *,
    features: Annotated[
        str | None,
        Option("--features", "-f", help="Columns to encode, separated by commas. Under --vw, all namespaces."),
    ] = None,
    y: Annotated[
        str | None, Option("--y", "--outcome", "-y", help="The outcome's column. Under --vw, the label.")
    ] = None,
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

    hashing = hashing.for_files(files, reading.format)
    if hashing.vw is None and (features is None or y is None):
        missing = "--features" if features is None else "--y"
        raise InputError(f"{missing} is missing. Name the columns, as in --features site,device --y click.")
    outcome = y or "label"
    forms = parse_covariates(covariates)
    encoder = hashing.options()
    with Job(output, json, files, reading) as job:
        if features is None:
            data, names, weights = job.read_vw(files, weights)
        else:
            names = parse_names(features)
            numbers = [name for name in [outcome, weights, offset, *hashing.quantities] if name]
            labels = [name for name in dict.fromkeys([*names, clusters]) if name and name not in [*numbers, *forms]]
            data = job.read(files, labels, numbers, forms)
        job.result = aliaskit.effects(
            data,
            names,
            outcome,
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
