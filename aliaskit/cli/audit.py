"""`aliaskit audit`"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

import aliaskit
from aliaskit.base.checks import number
from aliaskit.base.errors import InputError, option
from aliaskit.base.wording import quoted
from aliaskit.cli import options as opt
from aliaskit.cli.design import Hashing
from aliaskit.cli.status import LIMIT_EXCEEDED

if TYPE_CHECKING:
    from aliaskit.analysis.audit.result import Audit
    from aliaskit.base.types import Estimator

EXAMPLE = "Example: aliaskit audit clicks.csv --features site,device --y click --scheme spark -n 4096 -o audit.html"
_GATES = "Gates: the exit status is 1 if a limit is exceeded"


@dataclass(frozen=True)
class Gates:
    max_gain_lost: Annotated[
        float | None, Option(help="The most of one-hot's gain to lose, such as 0.05.", rich_help_panel=_GATES)
    ] = None
    max_signal_lost: Annotated[
        float | None, Option(help="The highest signal_lost of any feature.", rich_help_panel=_GATES)
    ] = None
    max_unseen_rows: Annotated[
        float | None,
        Option(help="The most new rows with an unseen level, in any feature but a cross.", rich_help_panel=_GATES),
    ] = None

    def limits(self) -> dict[str, float]:
        return {name: number(name, limit, 0, 1) for name, limit in vars(self).items() if limit is not None}

    def failures(self, found: "Audit") -> list[str]:
        from aliaskit.analysis.audit.sizing import require_signal_lost

        figures: dict[str, tuple[str, float]] = {}
        if self.max_gain_lost is not None:
            standing = found.bare_standing
            if standing.basis in ("no repeats", "uses outcome"):
                raise InputError(f"{option('max_gain_lost')} cannot be checked, since this design has no gain_lost.")
            figures["max_gain_lost"] = (
                f"The {'measured' if standing.basis == 'measured' else 'forecast'} loss is",
                standing.gain_lost,
            )
        if self.max_signal_lost is not None:
            require_signal_lost(found.design)
            figures["max_signal_lost"] = f"{quoted(found.worst_feature)} loses", found.worst_signal_lost
        if self.max_unseen_rows is not None and found.has_new_rows:
            is_input = [not feature.parents for feature in found.design.levels.features]
            unseen = found.features["unseen_rows"]
            unseen = unseen[is_input] if any(is_input) else unseen
            figures["max_unseen_rows"] = f"The share of {quoted(unseen.idxmax())} that is unseen is", unseen.max()
        limits = self.limits()
        return [
            f"{subject} {figure:.4g}, over {option(name)} {limits[name]:g}."
            for name, (subject, figure) in figures.items()
            if figure > limits[name]
        ]


def run(
    files: opt.Files,
    *,
    features: Annotated[
        str | None,
        Option("--features", "-f", help="Columns to encode, separated by commas. --vw and --encoder imply them."),
    ] = None,
    y: Annotated[
        str | None, Option("--y", "--outcome", "-y", help="The outcome's column, with which the loss is measured.")
    ] = None,
    encoder: Annotated[Path | None, Option(help="A saved encoder to audit, in place of the hashing options.")] = None,
    counts: Annotated[str | None, Option(help="A column saying how many rows each row stands for.")] = None,
    time: opt.Time = None,
    groups: opt.Groups = None,
    new_data: Annotated[
        str | None, Option(help="A file or glob of later rows. If they hold the outcome, they are what is scored.")
    ] = None,
    hashing: Hashing,
    model: opt.Model,
    random_state: opt.RandomState = 0,
    gates: Gates,
    reading: opt.Reading,
    output: opt.Output = None,
    json: opt.Json = False,
) -> None:
    """Find what is aliased in a hashed design, what it costs, and what to change. Files may be larger than memory."""
    from aliaskit.cli.job import Job, parse_names
    from aliaskit.reporting.terminal import say

    gates.limits()
    if encoder is None:
        hashing = hashing.for_files(files, reading.format)
    design = _design(encoder, hashing)
    plan = getattr(design, "plan_", None)
    names = list(plan.inputs) if plan else None
    if features is not None:
        names = parse_names(features)
    if names is None and hashing.vw is None:
        raise InputError("--features is missing. Name the columns to encode, as in --features site,device.")
    if gates.max_unseen_rows is not None and not (new_data or time or hasattr(design, "mapping_")):
        raise InputError("--max-unseen-rows needs --new-data, --time, or an --encoder that holds a table of levels.")
    if names is not None and encoder is None:
        design.resolve(names)

    if y is not None and time is None and groups is None and new_data is None:
        time = getattr(design, "time", None)
    numeric_names = list(plan.numeric) if plan else hashing.numeric_names
    with Job(output, json, [*files, *(str(path) for path in (new_data, encoder) if path)], reading) as job:
        job.notes_dates = y is not None and not (time or groups or new_data)
        data, names, arguments = job.read_for_model(files, names, model, [*numeric_names, counts, y], groups, time)
        later = None
        if new_data:
            optional = [name for name in (counts, y, arguments["weights"], model.offset) if name]
            covariates = arguments["covariates"] if y else None
            later = job.read([new_data], names, numeric_names, covariates, optional, optional_covariates=True)
        arguments |= {"y": y, "counts": counts, "time": time, "groups": groups, "new_data": later}
        job.result = aliaskit.audit(data, names, encoder=design, random_state=random_state, **arguments)
        failures = gates.failures(job.result)
    for failure in failures:
        say(failure, stderr=True)
    if failures:
        raise typer.Exit(LIMIT_EXCEEDED)


def _design(path: Path | None, hashing: Hashing) -> "Estimator":
    if path is None:
        return hashing.options()
    if hashing != Hashing():
        raise InputError("--encoder brings its own design, so it takes no hashing options. Pass one or the other.")
    return aliaskit.load(path)
