"""A result as a CSV, JSON or picture file, and the checks that an output path can be written.

Commands check the path before they start, so that a long analysis does not end in a failure to save it.
"""

import json
import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from aliaskit.analysis.result import flat
from aliaskit.base.errors import InputError
from aliaskit.base.wording import printable, quoted
from aliaskit.base.writing import unwritable

EXTENSIONS = (".html", ".htm", ".png", ".svg", ".pdf", ".csv", ".json")
_FORMULA = re.compile(r"\s*[=+\-@]")
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")


def checked_output(path: Any, inputs: Sequence[Path] = ()) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"The output path comes first, such as 'report.html'; got {type(path).__name__}.")
    target = Path(path).expanduser()
    name = quoted(str(target))
    if target.suffix.lower() not in EXTENSIONS:
        raise InputError(f"The output path {name} must end in .html, .png, .svg, .pdf, .csv or .json.")
    check_writable(target, inputs)
    return target


def check_writable(target: Path, inputs: Sequence[Path]) -> None:
    name = quoted(str(target))
    try:
        if target.exists():
            if any(target.samefile(source) for source in inputs):
                raise InputError(f"The output path {name} is also an input. Choose another name.")
            if not target.is_file() or not os.access(target, os.W_OK):
                raise InputError(f"The output path {name} is a folder or is read-only. Choose another name.")
        tempfile.TemporaryFile(dir=target.resolve().parent).close()
    except OSError as error:
        raise unwritable(target, error) from None


def as_json(result: Any, **options: Any) -> str:
    return json.dumps(result.to_dict(**options), allow_nan=False)


def export(result: Any, kind: str) -> bytes:
    if kind == "json":
        return as_json(result, max_rows=None).encode()
    if kind == "csv":
        frame = flat(getattr(result, result.tables[0]))
        for name in frame.select_dtypes(exclude=["number", "bool"]):
            frame[name] = frame[name].map(_inert, na_action="ignore")
        return str(frame.to_csv(index=False, lineterminator="\n")).encode()
    from aliaskit.reporting import figures

    return figures.render(figures.main_drawing(result), kind)


def _inert(cell: object) -> str:
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    text = ", ".join(cell) if isinstance(cell, list) else str(cell)
    is_formula = _FORMULA.match(text) and not _NEGATIVE_NUMBER.fullmatch(text)
    return "'" * bool(is_formula) + printable(text)
