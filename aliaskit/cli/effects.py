"""`aliaskit effects`"""

from typing import Annotated

from typer import Option

import aliaskit
from aliaskit.cli import options as opt

EXAMPLE = "Example: aliaskit effects ratings.csv --features student,lecturer --y rating --covariates service"


def run(
    files: opt.Files,
    *,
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
    reading: opt.Reading,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Fit the same rows hashed and one-hot, and show what hashing does to the coefficients."""
    from aliaskit.cli.job import Job, parse_covariates, parse_names, parse_width
    from aliaskit.hashing.assignment import Hasher

    names, forms = parse_names(features), parse_covariates(covariates)
    hasher = Hasher.checked(scheme, parse_width(n_columns), signed, seed, names if per_feature else ())
    with Job(output, json, files, reading) as job:
        data = job.read(files, names, [y], forms)
        job.result = aliaskit.effects(
            data, names, y, encoder=hasher, covariates=forms, family=family, penalty=penalty, random_state=random_state
        )
