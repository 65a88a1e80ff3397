"""`aliaskit fit`: fit an encoder on files, or update a stored one, and write it as JSON or as SQL.

The options that were typed choose among the three encoders. Rows are counted where they lie, in DuckDB, unless the fit
needs an outcome or a time.
"""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import aliaskit
from aliaskit.base.checks import choice
from aliaskit.base.errors import InputError, option
from aliaskit.base.wording import counted, listing, percent, quoted
from aliaskit.base.writing import write_whole
from aliaskit.cli import options as opt
from aliaskit.cli.design import Hashing

if TYPE_CHECKING:
    from aliaskit.base.types import Estimator, Frame

EXAMPLE = "Example: aliaskit fit clicks.csv --features site,device --n-columns 4096 -o encoder.json"

_ALLOCATING, _SQL = "Frequency-aware", "SQL"
_CLASSES = {"frequency-aware": "FrequencyAwareEncoder", "effect-aware": "EffectAwareEncoder", "hash": "HashEncoder"}
_ENDINGS = (".json", ".json.gz", ".sql")


@dataclass(frozen=True)
class Allocating:
    """The arguments that only FrequencyAwareEncoder has."""

    tail: Annotated[str | None, Option(help="bands (the default), pool or hash.", rich_help_panel=_ALLOCATING)] = None
    time: Annotated[
        str | None, Option(help="A column of times, so that recent rows count for more.", rich_help_panel=_ALLOCATING)
    ] = None
    reserve: Annotated[
        float | None, Option(help="The share of columns to keep for --update.", rich_help_panel=_ALLOCATING)
    ] = None
    min_count: Annotated[
        int | None, Option(help="Rarer levels get no column of their own.", rich_help_panel=_ALLOCATING)
    ] = None


def run(
    files: opt.Files,
    *,
    output: Annotated[
        Path, Option("--output", "-o", help="The file to write: .json, .json.gz or .sql.", show_default=False)
    ],
    features: Annotated[
        str | None, Option("--features", "-f", help="Columns to encode, separated by commas.", show_default=False)
    ] = None,
    encoder: Annotated[
        str | None,
        Option(help="frequency-aware, effect-aware or hash. The first, unless --y or --scheme asks for another."),
    ] = None,
    y: Annotated[str | None, Option("--y", "--outcome", "-y", help="The outcome, for effect-aware groups.")] = None,
    covariates: opt.Covariates = "",
    family: opt.Family = None,
    weights: opt.Weights = None,
    update: Annotated[
        Path | None,
        Option(help="A stored encoder to update with these rows, keeping its columns.", rich_help_panel=_ALLOCATING),
    ] = None,
    allocating: Allocating,
    hashing: Hashing,
    table: Annotated[
        str | None, Option(help="The table that the query reads. By default, as the first file.", rich_help_panel=_SQL)
    ] = None,
    dialect: Annotated[
        str, Option(help="duckdb, postgres, sqlite, spark or databricks.", rich_help_panel=_SQL)
    ] = "duckdb",
    reading: opt.Reading,
) -> None:
    """Fit an encoder, and write it as JSON for Python or as SQL for a database."""
    from aliaskit.cli.job import Job, importance_weights, parse_covariates, parse_names
    from aliaskit.reporting.terminal import say

    output = _checked_output(output, files, dialect)
    forms = parse_covariates(covariates)
    given = hashing.arguments() | _set(**asdict(allocating), family=family, covariates=forms or None)
    if update is not None:
        fitted = _to_update(update, given | _set(encoder=encoder, y=y))
        names = list(fitted.plan_.inputs)
        if features is not None and parse_names(features) != names:
            raise InputError(f"The encoder to update reads {listing([*map(quoted, names)], 12)}. Leave out --features.")
    elif features is None:
        raise InputError("--features is needed. Name the columns to encode, separated by commas.")
    else:
        fitted = _to_fit(encoder, given, y, weights)
        names = parse_names(features)

    with Job(None, False, files, reading) as job:
        numbers = [*hashing.numeric_names, *filter(None, [y, weights])]
        data = job.read(files, [*names, *filter(None, [allocating.time])], numbers, forms)
        if weights is None and not isinstance(fitted, aliaskit.HashEncoder):
            weights = importance_weights(data, [*numbers, *forms])
        _learn(fitted, data, names, list(forms), y, weights, allocating.time)
        if output.suffix.lower() == ".sql":
            query = fitted.to_sql(table or _table_named_after(files[0]), dialect)
            write_whole(output, f"{query};\n".encode())
        else:
            fitted.save(output)
    for line in [*_summary(fitted, is_update=update is not None), f"Wrote {output.resolve()}"]:
        say(line)


def _checked_output(output: Path, files: list[str], dialect: str) -> Path:
    from aliaskit.cli.job import input_files
    from aliaskit.encoders.sql.query import checked_dialect
    from aliaskit.reporting.exports import check_writable

    target = output.expanduser()
    if not target.name.lower().endswith(_ENDINGS):
        raise InputError(f"The output path {quoted(str(target))} must end in .json, .json.gz or .sql.")
    check_writable(target, input_files(files))
    checked_dialect(dialect)
    return target


def _set(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _to_update(path: Path, given: dict[str, Any]) -> "Estimator":
    for name in given:
        raise InputError(f"--update keeps the stored encoder's design. Leave out {option(name)}.")
    stored = aliaskit.load(path)
    if not isinstance(stored, aliaskit.FrequencyAwareEncoder):
        raise InputError(f"--update needs a frequency-aware encoder, and {quoted(str(path))} holds another kind.")
    return stored


def _to_fit(kind: str | None, given: dict[str, Any], y: str | None, weights: str | None) -> "Estimator":
    if kind is None and y is not None:
        kind = "effect-aware"
    elif kind is None:
        kind = "hash" if "scheme" in given else "frequency-aware"
    encoder = getattr(aliaskit, _CLASSES[choice("encoder", kind, _CLASSES)])()
    unused = [name for name in given if name not in encoder.get_params()]
    if y is not None and kind != "effect-aware":
        unused.append("y")
    if weights is not None and kind == "hash":
        unused.append("weights")
    if unused:
        raise InputError(
            f"The {kind} encoder does not take {listing([*map(option, unused)])}. Leave that out, or choose another "
            "--encoder."
        )
    if kind == "effect-aware" and y is None:
        raise InputError("The effect-aware encoder needs an outcome. Name its column with --y.")
    return encoder.set_params(**given)


def _learn(
    encoder: "Estimator",
    data: "Frame",
    names: list[str],
    covariates: list[str],
    y: str | None,
    weights: str | None,
    time: str | None,
) -> None:
    from aliaskit.io.frames import Table

    table = Table(data)
    roles = {role: [name] for role, name in {"the outcome": y, "the weight": weights, "the time": time}.items() if name}
    names = table.features(names, roles | {"a covariate": covariates})
    if y is not None:
        frame = table.with_rows(table.names, "EffectAwareEncoder").to_pandas(table.names)
        frame = _complete_rows(frame, [y, *covariates, *filter(None, [weights])])
        encoder.fit(frame[[*names, *covariates]], frame[y], **_set(sample_weight=frame[weights] if weights else None))
        return
    columns = [*names, *filter(None, [weights, time])]
    if table.is_lazy:  # Columns are chosen by position, since DuckDB reads a name as SQL.
        rows = data.project(", ".join(_column_sql(encoder, data, name) for name in columns))
    else:
        rows = data[columns]
    if isinstance(encoder, aliaskit.HashEncoder):  # It checks first rows only if they are in memory.
        encoder.fit(rows.limit(100).to_arrow_table() if table.is_lazy else rows)
    elif encoder.__sklearn_is_fitted__():
        encoder.update(rows, sample_weight=weights)
    else:
        encoder.fit(rows, sample_weight=weights)


def _column_sql(encoder: "Estimator", relation: "Frame", name: str) -> str:
    """A column of the files. For an update, whole numbers in text are written as the fitted text wrote them.

    pandas saves integers as 7 in one week's file and as 7.0 in the next, if that one has a missing value.
    """
    from aliaskit.io.files.source import identifier

    at = relation.columns.index(name)
    is_updated = hasattr(encoder, "lookup_") and name in encoder.plan_.inputs and name not in encoder.plan_.split
    levels = encoder.lookup_.vocabularies[encoder.plan_.table_of(name)].positions if is_updated else ()
    for ending in ("", ".0") if any(levels) and relation.types[at] == "VARCHAR" else ():
        if all(map(re.compile(f"-?[0-9]+{re.escape(ending)}").fullmatch, filter(None, levels))):
            return f"regexp_replace(#{at + 1}, '^(-?[0-9]+)([.]0)?$', '\\1{ending}') AS {identifier(name)}"
    return f"#{at + 1}"


def _complete_rows(frame: "Frame", needed: list[str]) -> "Frame":
    from aliaskit.reporting.terminal import say

    kept = frame.dropna(subset=needed)
    if len(kept) < len(frame):
        where = " or ".join(map(quoted, needed))
        say(f"Left out {counted(len(frame) - len(kept), 'row')} with no value of {where}.", stderr=True)
    return kept


def _table_named_after(file: str) -> str:
    name = Path(file).name.partition(".")[0]
    return name if name.isidentifier() else "data"


def _summary(encoder: "Estimator", is_update: bool) -> list[str]:
    design = f"{counted(len(encoder.plan_.names), 'feature')} in {counted(encoder.n_columns_, 'column')}"
    lines = [f"{type(encoder).__name__}: {design}."]
    if isinstance(encoder, aliaskit.HashEncoder):
        return lines
    lookup = encoder.lookup_
    count = lookup.levels.count
    lines.append(f"It has seen {counted(len(count), 'level')} in {counted(lookup.levels.n_rows, 'row')}.")
    if lookup.uses_outcome:
        return [*lines, "Its groups were chosen from these rows' outcomes, so train the model on other rows."]
    share = percent(count[lookup.is_own].sum() / max(count.sum(), 1))
    lines.append(f"Levels with a column of their own: {lookup.is_own.sum():,}, which cover {share} of the data.")
    if lookup.reserved:
        lines.append(f"Columns in reserve: {len(lookup.reserved):,}.")
    if is_update:
        changed = listing([str(change.column) for change in lookup.changes], 20) or "none"
        lines.append(f"Columns whose meaning changed: {changed}.")
    return lines
