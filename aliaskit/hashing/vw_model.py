"""Read the weights that a Vowpal Wabbit model predicts with, from the text of `--readable_model` or `--invert_hash`.

Such a file has a header, which ends with the options, and then a line `column:weight` for each weight in use. Unless
it was written with `--predict_only_model`, it holds the state of a learner that can go on training. The penalties
are then still to be applied: with g for its `l1_state` and c for its `l2_state`, a stored weight w stands for

    c * sign(w) * max(|w| - g, 0)
"""

import os
import re
from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import quoted
from aliaskit.hashing.vw_command import Command
from aliaskit.hashing.vw_options import VwJob
from aliaskit.io.files.faults import explained

# A model spells namespaces without quotes, so these options cannot be split at spaces. None bears on the weights.
_OF_NAMESPACES = r" --(quadratic|cubic|interactions|ignore|ignore_linear|keep) .*?(?= --|$)"


def read_model(path: str | os.PathLike[str], n_columns: int, stride: int = 1) -> tuple[Array, list[object] | None]:
    """The weights by column, and None; or for a job with classes, the weights by class and column, and the classes.

    The weight of the class in position k is stored k places after its level's column.
    """
    where = quoted(os.fspath(path))
    penalties = {"l1_state": 0.0, "l2_state": 1.0}
    with explained(where, "text"), Path(path).open(encoding="utf-8", errors="replace") as file:
        job = _job_in_header(file, where)
        _check_job(job, where, n_columns, stride)
        weights = np.zeros((max(job.n_classes, 1), n_columns))
        for line in file:
            if match := re.match(r"(l[12]_state) (\S+)", line):
                penalties[match[1]] = _number(match, where)
            elif match := re.match(r"(?:\S*:)?([0-9]+):([^\s:]+)(?:\s|$)", line):  # The learner's state may follow.
                column, position = divmod(int(match[1]), stride)
                if int(match[1]) >= n_columns:
                    raise _damaged(match, where)
                if position < len(weights):
                    weights[position, column * stride] = _number(match, where)
    used = weights.nonzero()
    shrunk = np.maximum(np.abs(weights[used]) - penalties["l1_state"], 0)
    weights[used] = penalties["l2_state"] * np.sign(weights[used]) * shrunk + 0.0
    return (weights, _classes(job)) if job.n_classes else (weights[0], None)


def _job_in_header(file: Iterable[str], where: str) -> VwJob:
    header = {}
    for line in islice(file, 100):
        key, _, value = line.strip().partition(":")
        header[key] = value
        if key == "options" and re.fullmatch("[0-9]{1,2}", header.get("bits", "")):
            words = ["-b", header["bits"], *re.sub(_OF_NAMESPACES, "", value).split()]
            return VwJob.of(Command.of(words), value.strip())
    raise InputError(f"{where} is not a readable model of Vowpal Wabbit. Write one with --readable_model.")


def _check_job(job: VwJob, where: str, n_columns: int, stride: int) -> None:
    if 2**job.bits != n_columns:
        raise InputError(
            f"{where} was trained with -b {job.bits}, and the design has {n_columns:,} columns. Audit with the "
            "options of that job."
        )
    if job.stride != stride:
        raise InputError(
            f"{where} has the options {quoted(job.text)}, and the design has another number of classes or policies. "
            "Audit with the options of that job."
        )
    if job.stride > 1 and not job.n_classes:
        raise InputError(f"{where} holds several models of a bandit in one table, so a level has no single weight.")
    if "OjaNewton" in job.command:
        raise InputError(f"{where} was trained with --OjaNewton, whose predictions do not follow from its weights.")


def _classes(job: VwJob) -> list[object]:
    if "named_labels" in job.command:
        return [*job.command.one("named_labels").split(",")]
    first = 0 if "multilabel_oaa" in job.command else job.command.whole_number("indexing", 1, 0, 1)
    return [*range(first, first + job.n_classes)]


def _number(match: re.Match[str], where: str) -> float:
    try:
        return float.fromhex(match[2]) if "x" in match[2] else float(match[2])
    except ValueError:
        raise _damaged(match, where) from None


def _damaged(match: re.Match[str], where: str) -> InputError:
    return InputError(
        f"{where} holds {quoted(match[0].strip())}, which is not a column and its weight. Write the model again."
    )
