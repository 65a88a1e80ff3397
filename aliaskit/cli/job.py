"""What every command does around its analysis: check the output's path, read the files, and deliver the result.

The path is checked first, so that a long analysis is not lost to a typing mistake. The parsers of options that list
names or widths are here too.
"""

import csv
import re
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import showing_progress
from aliaskit.base.types import Frame
from aliaskit.base.wording import listing, quoted
from aliaskit.cli.options import Model, Reading
from aliaskit.cli.process import scratch_folder
from aliaskit.data.namespaces import LABEL, WEIGHT
from aliaskit.io.covariates import FORMS
from aliaskit.io.files.paths import STANDARD_INPUT, expand
from aliaskit.reporting import exports, terminal
from aliaskit.reporting.page import write_report

if TYPE_CHECKING:
    from aliaskit.io.files.source import Dialect


def parse_names(text: str, argument: str = "features") -> list[str]:
    """Names separated by commas. A name that holds a comma goes in double quotes."""
    names = [
        name.strip()
        for name in next(csv.reader([text.replace("\n", " ").replace("\r", " ")], skipinitialspace=True))
        if name.strip()
    ]
    if not names:
        raise InputError(f"{option(argument)} is empty. Name at least one column.")
    return names


def parse_covariates(text: str) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for item in parse_names(text) if text.strip(", ") else []:
        name, _, form = item.rpartition(":")
        found |= {name: form} if name and form in FORMS else {item: None}
    return found


def required_outcome(features: str | None, y: str | None, vw: str | None) -> str:
    """Only a Vowpal Wabbit job implies its features and its outcome."""
    if vw is None and (features is None or y is None):
        missing = "--features" if features is None else "--y"
        raise InputError(f"{missing} is missing. Name the columns, as in --features site,device --y click.")
    return y or LABEL


def parse_widths(texts: Sequence[str]) -> list[int]:
    widths = []
    for text in ",".join(texts).split(","):
        match = re.fullmatch(r"\s*(?:2\^([0-9]{1,2})|(0|-?[1-9][0-9_]{0,30}))\s*", text)
        if not match:
            raise InputError(f"--n-columns takes widths such as 1000,4096; got {quoted(text)}.")
        widths.append(2 ** int(match[1]) if match[1] else int(match[2].replace("_", "")))
    return widths


def parse_width(text: str) -> int:
    width, *others = parse_widths([text])
    if others:
        raise InputError(f"--n-columns takes one width here; got {quoted(text)}.")
    return width


def input_files(patterns: Sequence[str]) -> list[Path]:
    """The files that an output may not replace."""
    paths = [Path("/dev/stdin") if path == STANDARD_INPUT else path for path in expand(patterns)]
    return [path for path in paths if path.exists()]


class Job:
    """Set `result` inside the block. It is written and printed when the block ends without an error.

    `patterns` are all of the command's inputs, which the output may not replace.
    """

    def __init__(
        self, output: Path | None, as_json: bool, patterns: Sequence[str] = (), reading: Reading | None = None
    ) -> None:
        self.output = output
        self.as_json = as_json
        self.reading = reading or Reading()
        self.result: Any = None
        self.notes_dates = False  # Whether to point out a column that could be passed as --time.
        self._vw_columns: list[str] = []  # Later rows need not use all of those that earlier ones did.
        self._data_name: str | None = None  # For a page: the files that were read first.
        self._resources = ExitStack()
        self._bar = ExitStack()
        inputs = input_files(patterns)
        if output is not None:
            exports.checked_output(output, inputs)

    def __enter__(self) -> Self:
        self._resources.enter_context(terminal.announcing_compilation())
        self._bar.enter_context(showing_progress("Working", delay=0))
        return self

    def __exit__(self, *failure: Any) -> None:
        self._bar.close()
        # A result may make its tables only when asked, so the files stay open until it is written.
        if failure[0] is not None or self.result is None:
            self._resources.__exit__(*failure)
            return
        with self._resources:
            if not self.as_json:  # A page takes longer, since it has every alternative.
                terminal.show(self.result)
            with showing_progress("Writing", delay=0.3):
                written = self.output and write_report(self.output, self.result, data=self._data_name)
                text = exports.as_json(self.result) if self.as_json else None
        if text:
            print(text)
        if written:
            terminal.say(f"Wrote {written.resolve()}", stderr=self.as_json)

    def read(
        self,
        patterns: Sequence[str],
        labels: Sequence[str] | None,
        numbers: Sequence[str] = (),
        covariates: Mapping[str, str | None] | None = None,
        optional_numbers: Sequence[str] = (),
        all_columns: bool = False,
        optional_covariates: bool = False,
    ) -> Frame:
        """A lazy DuckDB relation of the wanted columns, which lasts until the block ends.

        `labels` stay as written. `numbers` and `covariates` become numbers unless they hold words, even if they are
        among `labels` too. So do `optional_numbers`, which the files may lack, and with `all_columns` the rest.

        Vowpal Wabbit's files give a pandas frame. With None for `labels`, text is in that format whatever its name,
        and the frame has every namespace.
        """
        from aliaskit.io.files.opening import open_files

        names = ["standard input" if Path(pattern) == STANDARD_INPUT else Path(pattern).name for pattern in patterns]
        self._data_name = self._data_name or listing(names, 2)
        if labels is None:
            self.reading = replace(self.reading, format="vw")
        remedies = dict.fromkeys([*numbers, *optional_numbers], "")
        codes = []
        for name, form in (covariates or {}).items():
            if form == "categorical":
                codes.append(name)
            else:
                remedies[name] = f", or pass {quoted(name + ':categorical')} if these are codes"
        if labels is not None:
            labels = [*(name for name in labels if name not in remedies), *codes]
        scratch = self._resources.enter_context(scratch_folder())
        optional = [*optional_numbers, *self._vw_columns, *(covariates or () if optional_covariates else ())]
        files = open_files(
            expand(patterns), scratch, _dialect(self.reading), labels, remedies, optional, all_columns, self.notes_dates
        )
        rows, notes = self._resources.enter_context(files)
        for note in notes:
            terminal.say(note, stderr=True)
        if isinstance(rows, pd.DataFrame):
            self._vw_columns += list(rows.columns)
        return rows

    def read_for_model(
        self,
        patterns: Sequence[str],
        features: list[str] | None,
        model: Model,
        numbers: Sequence[str | None],
        *groups: str | None,
    ) -> tuple[Frame, list[str], dict[str, Any]]:
        """The rows, the features, and `model` as the arguments of an analysis. `numbers` holds the outcome.

        Without `features` it is a Vowpal Wabbit job, with every namespace.
        """
        from aliaskit.io.files.vw import namespaces

        forms = parse_covariates(model.covariates)
        labels = None if features is None else [name for name in (*features, *groups) if name]
        numeric = [name for name in (*numbers, model.weights, model.offset) if name]
        rows = self.read(patterns, labels, numeric, forms)
        weights = model.weights or importance_weights(rows, [*numeric, *forms])
        return rows, features or namespaces(rows), asdict(model) | {"covariates": forms or None, "weights": weights}


def importance_weights(rows: Frame, used: Sequence[str]) -> str | None:
    """The column of weights, if `rows` are Vowpal Wabbit's examples and have any, and it is not `used` otherwise."""
    has_weights = isinstance(rows, pd.DataFrame) and (rows[WEIGHT] != 1).any()
    return WEIGHT if has_weights and WEIGHT not in used else None


def _dialect(reading: Reading) -> "Dialect":
    from aliaskit.io.files.source import Dialect

    given = asdict(reading)
    given["columns"] = () if reading.columns is None else tuple(parse_names(reading.columns, "columns"))
    if reading.delimiter in ("tab", "\\t"):
        given["delimiter"] = "\t"
    return Dialect(**given)
