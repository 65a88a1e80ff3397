"""`aliaskit aliases`: the alias structure of a model, for data in files.

The formula is parsed first, so that only the columns that it names are read.
"""

from typing import TYPE_CHECKING, Annotated

from typer import Option

import aliaskit
from aliaskit.base.errors import InputError
from aliaskit.cli import options as opt
from aliaskit.cli.design import Hashing

if TYPE_CHECKING:
    import pandas as pd

EXAMPLE = 'Example: aliaskit aliases trial.csv --formula "C(block) + N*P*K"'
_OTHER_COLUMNS = "(other columns)"  # What a dot in a formula stands for, until the file is open.


def run(
    files: opt.Files,
    *,
    formula: Annotated[
        str | None,
        Option(
            help='The model, such as "a*b + x | firm". Write C(a) for a category coded by numbers. It is run as Python.'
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
    from aliaskit.io.frames import Table

    if (formula is None) == (features is None):
        raise InputError('Pass one of --formula, such as "a*b + x", and --features, such as a,b.')
    names = [] if features is None else parse_names(features)
    encoder = None if hashing == Hashing() else hashing.options()
    if encoder is not None and (formula is not None or against is not None):
        raise InputError("Hashing options go with --features, and without --formula or --against.")
    model = names if formula is None else formula
    parsed = ParsedFormula(model, against, [_OTHER_COLUMNS])
    labels = [name for name in dict.fromkeys(names + parsed.categories) if name not in hashing.numeric_names]
    numbers = [name for name in parsed.columns if name not in (*labels, _OTHER_COLUMNS)]
    all_columns = _OTHER_COLUMNS in parsed.columns or not parsed.columns
    with Job(output, json, files, reading) as job:
        data = job.read(files, labels, numbers, optional_numbers=parsed.outcome_columns, all_columns=all_columns)
        if formula is not None:
            table = Table(data).with_rows(list(data.columns), "aliases")
            data = table.to_pandas(table.names).apply(_as_pandas_reads)
        job.result = aliaskit.alias_structure(data, model, against, encoder=encoder, tolerance=tolerance)


def _as_pandas_reads(column: "pd.Series") -> "pd.Series":
    """Give numeric codes the order and the names that they have in Python, unless that would merge 01 and 1."""
    import pandas as pd

    if pd.api.types.infer_dtype(column) == "string":
        written = column.mask(column == "NA")
        numbers = pd.to_numeric(written, errors="coerce")
        return numbers if numbers.nunique() == written.nunique() else column
    is_whole = column.dtype == float and ((column % 1 == 0) & (column.abs() < 2**53)).all()
    return column.astype("int64") if is_whole else column
