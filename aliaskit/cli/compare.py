"""`aliaskit compare`"""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from typer import Option

import aliaskit
from aliaskit.base.errors import InputError
from aliaskit.cli import options as opt
from aliaskit.cli.design import Hashing

EXAMPLE = "Example: aliaskit compare ratings.csv --features student,lecturer --y rating --n-columns 128,1024"


@dataclass(frozen=True)
class HashingAtWidths(Hashing):
    n_columns: Annotated[
        list[str] | None,
        Option(
            "--n-columns",
            "-n",
            help="A width, or several separated by commas, and 1024 by default; or a table each, as in "
            "user=50000,item=8000.",
            rich_help_panel="Hashing",
        ),
    ] = None  # type: ignore[assignment]

    def design(self) -> dict[str, Any]:
        """The arguments of `compare` for these widths and this design."""
        from aliaskit.cli.job import parse_widths

        given = self.n_columns or []
        has_tables = any("=" in text for text in given)
        options = replace(self, n_columns=",".join(given) if has_tables else None).options()  # type: ignore[arg-type]
        found = options.arguments()
        if self.scheme is None and self.vw is None:
            del found["scheme"]
        if given and not has_tables:
            found["n_columns"] = parse_widths(given)
        return found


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
    hashing: HashingAtWidths,
    covariates: opt.Covariates = "",
    family: opt.Family = None,
    weights: opt.Weights = None,
    offset: opt.Offset = None,
    event: opt.Event = None,
    encoders: Annotated[
        str | None, Option(help="The rows to score beside none and one-hot, such as signed-hash,effect-aware.")
    ] = None,
    cv: Annotated[int, Option(help="Cross-validation folds.")] = 5,
    groups: Annotated[str | None, Option(help="A column whose equal values stay in one fold.")] = None,
    time_order: Annotated[
        bool, Option("--time-order", help="Rows run from oldest to newest: train only on earlier ones.")
    ] = False,
    random_state: opt.RandomState = 0,
    reading: opt.Reading,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Score one model under hashing, one-hot and the other encoders, on held-out rows."""
    from sklearn.model_selection import TimeSeriesSplit

    from aliaskit.base.checks import whole_number
    from aliaskit.cli.job import Job, parse_covariates, parse_names
    from aliaskit.hashing.vw_options import parse_vw_options

    hashing = hashing.for_files(files, reading.format)
    if hashing.vw is None and (features is None or y is None):
        missing = "--features" if features is None else "--y"
        raise InputError(f"{missing} is missing. Name the columns, as in --features site,device --y click.")
    if y is None and event is None and parse_vw_options(hashing.vw or "").n_classes:
        family = family or "multinomial"
    outcome = y or "label"
    forms = parse_covariates(covariates)
    design = hashing.design()
    folds = TimeSeriesSplit(whole_number("cv", cv, 2)) if time_order else cv
    with Job(output, json, files, reading) as job:
        if features is None:
            data, names, weights = job.read_vw(files, weights)
        else:
            names = parse_names(features)
            labels = [name for name in [*names, groups] if name and name not in hashing.quantities]
            numbers = [name for name in [outcome, weights, offset, *hashing.quantities] if name]
            data = job.read(files, labels, numbers, forms)
        job.result = aliaskit.compare(
            data,
            names,
            outcome,
            covariates=forms,
            family=family,
            weights=weights,
            offset=offset,
            event=event,
            encoders=parse_names(encoders, "encoders") if encoders else None,
            cv=folds,
            groups=groups,
            random_state=random_state,
            **design,
        )
