"""`aliaskit compare`"""

from typing import Annotated

from typer import Option

import aliaskit
from aliaskit.cli import options as opt

EXAMPLE = "Example: aliaskit compare ratings.csv --features student,lecturer --y rating --n-columns 128,1024"


def run(
    files: opt.Files,
    *,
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
    reading: opt.Reading,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Score one model under hashing, one-hot and the other encoders, on held-out rows."""
    from sklearn.model_selection import TimeSeriesSplit

    from aliaskit.base.checks import whole_number
    from aliaskit.cli.job import Job, parse_covariates, parse_names, parse_widths

    names, forms, widths = parse_names(features), parse_covariates(covariates), parse_widths(n_columns or ["1024"])
    folds = TimeSeriesSplit(whole_number("cv", cv, 2)) if time_order else cv
    with Job(output, json, files, reading) as job:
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
