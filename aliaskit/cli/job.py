"""One run of a command: check the output, read the files, show progress, and deliver the result."""

import csv
import os
import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.wording import quoted
from aliaskit.cli.options import Reading
from aliaskit.io.covariates import FORMS
from aliaskit.reporting import exports, terminal
from aliaskit.reporting.page import write_report


def parse_names(text: str) -> list[str]:
    """Names separated by commas. A name that holds a comma goes in double quotes."""
    names = [name.strip() for name in next(csv.reader([text], skipinitialspace=True)) if name.strip()]
    if not names:
        raise InputError("--features is empty. Name at least one column.")
    return names


def parse_covariates(text: str) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for item in parse_names(text) if text.strip(", ") else []:
        name, _, form = item.rpartition(":")
        found |= {name: form} if name and form in FORMS else {item: None}
    return found


def parse_widths(texts: Sequence[str]) -> list[int]:
    widths = []
    for text in ",".join(texts).split(","):
        match = re.fullmatch(r"\s*(?:2\^([0-9]{1,2})|(0|-?[1-9][0-9_]{0,30}))\s*", text)
        if not match:
            raise InputError(f"--n-columns takes widths such as 1000,4096,2^18; got {quoted(text)}.")
        widths.append(2 ** int(match[1]) if match[1] else int(match[2].replace("_", "")))
    return widths


def parse_width(text: str) -> int:
    width, *others = parse_widths([text])
    if others:
        raise InputError(f"--n-columns takes one width here; got {quoted(text)}.")
    return width


class Job:
    """Set `result` inside the block. It is written and printed when the block ends without an error."""

    def __init__(
        self, output: Path | None, as_json: bool, patterns: Sequence[str] = (), reading: Reading | None = None
    ) -> None:
        dialect = asdict(reading or Reading())
        self.output, self.as_json, self.dialect = output, as_json, dialect
        if dialect.get("delimiter") in ("tab", "\\t"):
            dialect["delimiter"] = "\t"
        if (mark := dialect.get("delimiter")) is not None and (len(mark) != 1 or mark in '"\r\n'):
            raise InputError(f"--delimiter must be one character, or 'tab'; got {quoted(mark)}.")
        if dialect.get("decimal") is not None:
            checks.choice("--decimal", dialect["decimal"], (".", ","))
        self.result: Any = None
        self._resources = ExitStack()
        inputs = []
        if patterns:
            from aliaskit.io.files.opening import expand

            inputs = expand(patterns)
        if output is not None:
            exports.checked_output(output, inputs)

    def __enter__(self) -> Self:
        self._resources.enter_context(terminal.progress())
        return self

    def __exit__(self, *failure: Any) -> None:
        self._resources.__exit__(*failure)
        if failure[0] is not None:
            return
        with terminal.progress():
            written = self.output and write_report(self.output, self.result)
            text = exports.as_json(self.result) if self.as_json else terminal.describe(self.result)
        try:
            print(text, flush=True)
        except BrokenPipeError:  # A reader such as `head` has had enough, which must not change the exit status.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if written:
            terminal.say(f"Wrote {written.resolve()}", stderr=self.as_json)

    def read(
        self,
        patterns: Sequence[str],
        labels: Sequence[str],
        numbers: Sequence[str] = (),
        covariates: Mapping[str, str | None] | None = None,
        optional_numbers: Sequence[str] = (),
    ) -> Any:
        """A lazy DuckDB relation of the wanted columns, with numbers read as numbers."""
        from aliaskit.io.files.headers import MissingColumnError

        if optional_numbers:
            with suppress(MissingColumnError):
                return self.read(patterns, labels, [*numbers, *optional_numbers], covariates)
        import pyarrow as pa

        from aliaskit.io.files.delimited import note_floats
        from aliaskit.io.files.numbers import read_numbers
        from aliaskit.io.files.opening import expand, open_files
        from aliaskit.io.files.source import Dialect
        from aliaskit.io.frames import Table

        covariates = covariates or {}
        names = list(dict.fromkeys([*labels, *numbers, *covariates]))
        dialect = Dialect(**self.dialect)
        source = self._resources.enter_context(open_files(expand(patterns), names, dialect))
        for name in labels:
            note_floats(source, name)
        for note in source.notes:
            terminal.say(note, stderr=True)
        if not numbers and not covariates:
            return source.relation
        frame = Table(source.relation, "The input").with_rows(names, "Reading numbers").to_pandas(names)
        for name in (name for name in names if name not in labels and covariates.get(name) != "categorical"):
            remedy = f", or pass {quoted(name + ':categorical')} if these are codes" if name in covariates else ""
            frame[name] = read_numbers(frame[name], dialect.decimal, not source.has_semicolons, remedy)
        return source.connection.from_arrow(pa.Table.from_pandas(frame))
