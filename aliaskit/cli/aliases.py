"""`aliaskit aliases`"""

from typing import Annotated

from typer import Option

import aliaskit
from aliaskit.base.errors import InputError
from aliaskit.cli import options as opt
from aliaskit.cli.design import Hashing

EXAMPLE = 'Example: aliaskit aliases trial.csv --formula "C(block) + N*P*K"'


def run(
    files: opt.Files,
    *,
    formula: Annotated[
        str | None,
        Option(
            help='The model, such as "a*b + x". Write C(a) for a category coded by numbers. It is run as Python code.'
        ),
    ] = None,
    features: Annotated[
        str | None,
        Option("--features", "-f", help="In place of a formula: columns of categories, separated by commas."),
    ] = None,
    against: Annotated[str | None, Option(help="A formula of omitted terms, to see how they bias the model.")] = None,
    tolerance: Annotated[
        float | None, Option(help="The relative error of rounded numbers, such as 1e-6 for six digits.")
    ] = None,
    hashing: Hashing,
    reading: opt.Reading,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Show which terms of a model cannot be told apart. It needs no outcome.

    With --features and any hashing option, it shows the dependencies among the hashed columns.
    """
    from aliaskit.analysis.structure.parsing import ParsedFormula
    from aliaskit.cli.job import Job, parse_names

    if (formula is None) == (features is None):
        raise InputError('Pass one of --formula, such as "a*b + x", and --features, such as a,b.')
    names = [] if features is None else parse_names(features)
    encoder = None if hashing == Hashing() else hashing.options()
    if encoder is not None and (formula is not None or against is not None):
        raise InputError("Hashing options go with --features, and without --formula or --against.")
    model = names if formula is None else formula
    parsed = ParsedFormula(model, against)
    labels = [name for name in dict.fromkeys(names + parsed.categories) if name not in hashing.quantities]
    numbers = [name for name in parsed.columns if name not in labels]
    if not parsed.columns:
        raise InputError("--formula names no column. Name at least one.")
    with Job(output, json, files, reading) as job:
        data = job.read(files, labels, numbers, optional_numbers=parsed.outcome_columns)
        job.result = aliaskit.alias_structure(data, model, against, encoder=encoder, tolerance=tolerance)
