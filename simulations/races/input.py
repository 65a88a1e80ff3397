"""The speed of auditing a Vowpal Wabbit job from its own file."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import aliaskit as ak
from simulations.datasets import draw_codes, named
from simulations.timing import Race

OPTIONS = "-b 18 -q ua"
# For each feature of the two namespaces, the pattern of its tokens and its number of levels.
_USER = {"id=u{}": 20_000, "city=municipality_of_{}": 500, "os={}": 8}
_AD = {"ad={}": 5000, "site=www.publisher-{}.example": 1000, "slot=s{}": 12}


def write_examples(path: Path, n_lines: int) -> None:
    rng = np.random.default_rng(0)
    columns = [named(draw_codes(rng, n_lines, size, 1.0), pattern) for pattern, size in (_USER | _AD).items()]
    labels = rng.choice(["1", "-1"], n_lines, p=[0.2, 0.8])
    path.write_text("".join(map("{} |user {} {} {} |ad {} {} {}\n".format, labels, *columns)), "utf-8")


def audit_job(path: Path) -> object:
    found = ak.audit(ak.read_vw(path), encoder=ak.HashEncoder.from_vw(OPTIONS))
    return found.verdict, found.features


def invert_hash(path: Path) -> None:
    from vowpalwabbit import Workspace

    Workspace(arg_list=["--quiet", "-d", str(path), *OPTIONS.split(), "--invert_hash", f"{path}.model"]).finish()


def races(n_lines: int = 300_000) -> Iterator[Race]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "train.vw")
        write_examples(path, n_lines)
        yield (
            f"Read and audit {n_lines:,} lines of Vowpal Wabbit, with -q",
            lambda: audit_job(path),
            "Vowpal Wabbit with --invert_hash",
            lambda: invert_hash(path),
        )
