"""`aliaskit compare`"""

from dataclasses import dataclass, replace
from typing import Annotated, Any

from typer import Option

import aliaskit
from aliaskit.base.checks import whole_number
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
    features: opt.Features = None,
    y: opt.Outcome = None,
    hashing: HashingAtWidths,
    model: opt.Model,
    encoders: Annotated[
        str | None, Option(help="The rows to score beside none and one-hot, such as signed-hash,effect-aware.")
    ] = None,
    cv: Annotated[int, Option(help="Cross-validation folds.")] = 5,
    time: opt.Time = None,
    groups: opt.Groups = None,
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

    from aliaskit.cli.job import Job, parse_names, required_outcome

    hashing = hashing.for_files(files, reading.format)
    outcome = required_outcome(features, y, hashing.vw)
    names = None if features is None else parse_names(features)
    design = hashing.design()
    folds = TimeSeriesSplit(whole_number("cv", cv, 2)) if time_order else cv
    with Job(output, json, files, reading) as job:
        data, names, arguments = job.read_for_model(
            files, names, model, [outcome, *hashing.numeric_names], groups, time
        )
        job.result = aliaskit.compare(
            data,
            names,
            outcome,
            encoders=parse_names(encoders, "encoders") if encoders else None,
            cv=folds,
            groups=groups,
            time=time,
            random_state=random_state,
            **arguments,
            **design,
        )
