"""Train Vowpal Wabbit itself on a design, with the job's own learning options, and score it on held-out rows.

The rows are written in its text format with a number in place of each token. Vowpal Wabbit takes such a number as the
column, so one format serves the job as it is, a remedy, and a design with no collisions at all. It learns the same
weights as from the job's own lines, since what a column learns does not depend on where in the table it is.

It runs as a process of its own in a temporary folder, and gets none of the job's options but those of learning. So it
opens no port, writes none of the job's files, and cannot take Python down with it if it fails.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse, special

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.compare.fold import Fold
from aliaskit.analysis.compare.user_models import BatchLosses, Task, Trial
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Sparse
from aliaskit.base.wording import printable
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.data.response import Response
from aliaskit.data.rows import Rows
from aliaskit.data.spelling import TEXT
from aliaskit.hashing.vw_command import LEARNING_SWITCHES, LEARNING_VALUES, UNREPEATABLE
from aliaskit.hashing.vw_options import VwJob, parse_vw_options

_CONSTANT = 11650396  # The hash of Vowpal Wabbit's intercept.
# A job is scored by the loss that it minimises. The squared loss stays squared even where the labels are -1 and 1.
_FAMILY_OF_LOSS = {"squared": "gaussian", "classic": "gaussian", "logistic": "binomial", "poisson": "poisson"}
_ROWS_PER_BLOCK = 50_000
_EACH_RUN = """import json, sys, vowpalwabbit
for arguments in json.loads(sys.argv[1]):
    vowpalwabbit.Workspace(arg_list=["--quiet", "--no_stdin", *arguments]).finish()"""


def learner_of_job(task: Task) -> "tuple[VowpalWabbit | None, str]":
    """Vowpal Wabbit, if the design is a job that it can train here. Otherwise None, and for a job a sentence on why."""
    options = task.encoding.options
    if options is None or options.vw_options is None:
        return None, ""
    job = parse_vw_options(options.vw_options)
    loss = job.command.one("loss_function", "squared")
    if unrepeatable := sorted(UNREPEATABLE & job.command.uses.keys()):
        return None, f"Vowpal Wabbit was not trained, since --{unrepeatable[0]} cannot be repeated from the rows alone."
    if loss not in _FAMILY_OF_LOSS:
        return None, f"Vowpal Wabbit was not trained, since aliaskit does not score its {printable(loss)} loss."
    if "oaa" in job.command and loss != "logistic":
        return None, "Vowpal Wabbit was not trained, since --oaa gives probabilities only under the logistic loss."
    if find_spec("vowpalwabbit") is None:
        return None, 'To measure with Vowpal Wabbit itself, run: pip install "aliaskit[vw]".'
    outcome = task.sample.response.family
    has_classes = outcome == "multinomial"
    if (has_classes and not job.n_classes) or (loss == "logistic" and outcome not in ("binomial", "multinomial")):
        return None, f"Vowpal Wabbit was not trained, since the job's {loss} loss does not suit this outcome."
    return VowpalWabbit(job, outcome if has_classes else _FAMILY_OF_LOSS[loss]), ""


@dataclass
class VowpalWabbit:
    """A job's learner, as a `UserModel`. `family` is that of the job's loss, by which it is scored."""

    job: VwJob
    family: str
    name: str = "Vowpal Wabbit"
    _tasks: tuple[Task, Task] | None = field(default=None, repr=False)  # As it was given, and under `family`.

    def describe(self, task: Task) -> dict[str, str]:
        return {"family": self.family}

    def losses(self, task: Task, trial: Trial) -> BatchLosses | None:
        """None for a remedy that is a table of levels, which Vowpal Wabbit cannot look up."""
        if isinstance(trial, Encoding) and trial.hasher is None:
            return None
        if self._tasks is None or self._tasks[0] is not task:
            self._tasks = task, replace(task, roles={**task.roles, "family": self.family})
        return self._tasks[1].held_out_losses(partial(self._predict, task.encoding, trial))

    def _predict(self, audited: Encoding, trial: Trial, fold: Fold) -> Array:
        assert fold.coded is not None
        assignment, constant = _columns(audited, trial, fold.coded.train.levels)
        train, test = (
            sparse.hstack(
                [_entries(rows, assignment), sparse.csr_array(side.terms.dense), side.terms.indicators], "csr"
            )
            for rows, side in ((fold.coded.train, fold.train), (fold.coded.test, fold.test))
        )
        train, test, bits = _renumbered(train, test, constant)
        n_classes = len(fold.train.response.classes)
        options = ["-b", str(bits + max(n_classes - 1, 0).bit_length()), *self._learning_options()]
        if n_classes:
            options += ["--oaa", str(n_classes)]
        if not self.job.has_constant and trial != "none":  # Features can stand in for an intercept, but nothing cannot.
            options.append("--noconstant")
        return _means(_train_and_predict(options, train, fold.train.response, test, fold.test.response), self.family)

    def _learning_options(self) -> list[str]:
        """A value is joined to its option, so that no value can be taken for another option or for a file."""
        command = self.job.command
        switches = [f"--{name}" for name in command.uses if name in LEARNING_SWITCHES]
        values = [f"--{name}={command.one(name)}" for name in command.uses if name in LEARNING_VALUES]
        return [*switches, *values, *(["--cache_file=cache"] if "passes" in command else [])]


def _columns(audited: Encoding, trial: Trial, levels: Levels) -> tuple[Assignment, int | None]:
    """What each level writes, and the column that is shared with the intercept, if there is one."""
    encoding = trial if isinstance(trial, Encoding) else audited
    assert encoding.hasher is not None
    hashed = encoding.hasher.assign(levels)
    # A missing value that the job leaves out is no collision, so it stays out of the design with no collisions.
    is_written = (hashed.column >= 0) & np.isin(levels.names, encoding.plan.names)[levels.feature_index]
    if isinstance(trial, Encoding):
        return replace(
            hashed, columns=np.where(is_written[:, None], hashed.columns, -1)
        ), encoding.hasher.constant_column
    own = np.where(is_written & (trial == "one-hot"), np.arange(len(levels)), -1)
    return Assignment.single(own, None, len(levels)), None


def _entries(rows: Rows, assignment: Assignment) -> Sparse:
    """Rows by columns, with an entry for each token. Vowpal Wabbit learns differently from `x x` and from `x:2`."""
    pairs = zip(rows.cells, rows.levels.features, strict=True)
    tokens = sparse.hstack([cells.matrix(len(feature)) for cells, feature in pairs], "csr")
    by_token = assignment.matrix()[tokens.indices]
    values = by_token.data * np.repeat(tokens.data, np.diff(by_token.indptr))
    shape = rows.levels.n_rows, assignment.n_columns
    return sparse.csr_array((values, by_token.indices, by_token.indptr[tokens.indptr]), shape)


def _renumbered(train: Sparse, test: Sparse, constant: int | None) -> tuple[Sparse, Sparse, int]:
    """The columns in use, moved to the smallest table that keeps them apart, and its bits.

    The column `constant` goes where Vowpal Wabbit puts its intercept, and no other does.
    """
    constant = -1 if constant is None else constant
    position, used = pd.factorize(np.concatenate([[constant], train.indices, test.indices]))
    bits = len(used).bit_length()
    columns = np.split((position[1:] + _CONSTANT) % 2**bits, [len(train.indices)])
    train, test = (
        sparse.csr_array((matrix.data, moved, matrix.indptr), (matrix.shape[0], 2**bits))
        for matrix, moved in zip((train, test), columns, strict=True)
    )
    return train, test, bits


def _train_and_predict(options: list[str], train: Sparse, trained: Response, test: Sparse, tested: Response) -> Array:
    """Rows by classes, or by 1: the scores before any link."""
    with tempfile.TemporaryDirectory(prefix="aliaskit-") as name:
        folder = Path(name)
        _write(folder / "train", train, trained)
        _write(folder / "test", test, tested)
        training = ["-d", "train", "-f", "model", "--predict_only_model", *options]
        scoring = ["-d", "test", "-i", "model", "-t", "-p", "scores", *(["--scores"] if trained.classes else [])]
        _run(folder, [training, scoring])
        words = (folder / "scores").read_text().split()
    # The scores of classes are written as class:score.
    scores = np.array([word.rpartition(":")[2] for word in words], float).reshape(len(tested), -1)
    if not np.isfinite(scores).all():
        raise InputError("Vowpal Wabbit's weights overflowed under the job's options. Lower its learning rate.")
    return scores


def _write(path: Path, matrix: Sparse, response: Response) -> None:
    """A line `label weight initial_prediction | column:value ...` for each row."""
    labels = {"binomial": 2 * response.values - 1, "multinomial": response.values + 1}
    heads = [labels.get(response.family, response.values)]
    heads.append(np.ones(len(response)) if response.weights is None else response.weights)
    if response.offset is not None:
        heads.append(response.offset)
    space, colon, bar, line_end = (pa.scalar(text, TEXT) for text in " :|\n")
    with path.open("w", encoding="ascii", newline="") as file:
        for start in range(0, len(response), _ROWS_PER_BLOCK):
            rows = slice(start, start + _ROWS_PER_BLOCK)
            block = matrix[rows]
            entries = _text(block.indices)
            if (block.data != 1).any():
                entries = pc.binary_join_element_wise(entries, _text(block.data), colon)
            features = pc.binary_join(pa.LargeListArray.from_arrays(block.indptr, entries), space)
            words = [*(_text(head[rows]) for head in heads), bar, features, line_end]
            file.writelines(pc.binary_join_element_wise(*words, space).to_pylist())


def _text(numbers: Array) -> pa.Array:
    return pa.array(numbers.astype(np.float32) if numbers.dtype.kind == "f" else numbers).cast(TEXT)


def _run(folder: Path, runs: list[list[str]]) -> None:
    command = [sys.executable, "-c", _EACH_RUN, json.dumps(runs)]
    done = subprocess.run(command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    if done.returncode:
        complaints = [line.partition("Error: ")[2] for line in done.stderr.splitlines() if "Error: " in line]
        cause = complaints[-1] if complaints else f"it stopped with status {done.returncode}"
        raise InputError(
            f"Vowpal Wabbit could not train with the job's options: {printable(cause.rstrip('.'), 300)}. Check that "
            "the job runs as it was given."
        )


def _means(scores: Array, family: str) -> Array:
    """As Vowpal Wabbit's own --link and --probabilities give them."""
    if family == "multinomial":
        chances = special.expit(scores)
        return np.asarray(chances / chances.sum(axis=1, keepdims=True))
    if family == "poisson":
        return np.asarray(np.exp(scores[:, 0]))
    return np.asarray(special.expit(scores[:, 0]) if family == "binomial" else scores[:, 0])
