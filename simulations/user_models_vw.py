"""Vowpal Wabbit's part in the study of users' models: its default learner, trained by hand on a file of examples.

Each feature is a namespace, a yes or no is written as 1 or -1, and a design with crosses gets `-q ::`. The loss is the
squared error, which the default learner minimises. For no collisions, the table has 2^26 columns.
"""

import re
import tempfile
from functools import partial
from pathlib import Path
from string import ascii_lowercase
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import vowpalwabbit

import aliaskit as ak
from simulations.later_designs import LaterDesign


def labels(rows: pd.DataFrame) -> pd.Series:
    return 2 * rows["y"] - 1 if rows["y"].isin([0, 1]).all() else rows["y"]


def as_lines(rows: pd.DataFrame, features: list[str]) -> str:
    lines = []
    for label, cells in zip(labels(rows), rows[features].itertuples(index=False), strict=True):
        line = f"{label:.7g}"
        for letter, cell in zip(ascii_lowercase, cells, strict=False):
            values = cell if isinstance(cell, list) else [] if pd.isna(cell) else [cell]
            line += f" |{letter} " + " ".join("v" + re.sub(r"[\s:|]", "_", str(value)) for value in values)
        lines.append(line + "\n")
    return "".join(lines)


def in_vowpal_wabbit(design: LaterDesign, width: int) -> Any:
    """A `Trainer` of the study."""
    folder = tempfile.TemporaryDirectory()
    crosses = " -q ::" if "crosses" in design.design else ""
    options = f"-b {width.bit_length() - 1}{crosses}"
    for name, rows in (("train", design.later.train), ("test", design.later.test)):
        Path(folder.name, name).write_text(as_lines(rows, design.features), "utf-8")

    def loss(options: str) -> float:
        train, test, model, predictions = (str(Path(folder.name, name)) for name in ("train", "test", "m", "p"))
        vowpalwabbit.Workspace(options, arg_list=["--quiet", "-d", train, "-f", model]).finish()
        vowpalwabbit.Workspace(arg_list=["--quiet", "-d", test, "-t", "-i", model, "-p", predictions]).finish()
        return float(np.mean((labels(design.later.test) - np.loadtxt(predictions)) ** 2))

    def by_hand(remedy: str) -> tuple[float, float, float]:
        names: dict[str, Any] = {}
        exec(remedy, names)
        if remedied := getattr(names["encoder"], "vw_options", None):
            loss(remedied)
        return loss(f"--ignore {ascii_lowercase}"), loss(f"-b 26{crosses}"), loss(options)

    examples = ak.read_vw([Path(folder.name, "train"), Path(folder.name, "test")])
    features = [name for name in examples if name not in ("label", "weight")]
    audit = partial(ak.audit, examples.assign(time=design.frame[design.time]), features, y="label", time="time")
    job = ak.HashEncoder.from_vw(options)
    pairs = list(job.fit(examples).plan_.crosses)
    same_columns = ak.HashEncoder(width, "vw", crosses=pairs)  # Without a job's options, the ridge gives the figure.
    return SimpleNamespace(
        audit=partial(audit, encoder=job), audit_without_model=partial(audit, encoder=same_columns), by_hand=by_hand
    )
