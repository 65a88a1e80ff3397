"""Time `aliaskit audit` on a click log of Criteo's shape, beside Vowpal Wabbit.

The log is generated: 26 features of 3 to 10 million possible levels, whose frequencies follow Zipf's law, written as
tokens of eight hex digits. About 4% of the rows are clicks, and every feature and a few pairs have real effects.
Trying a few widths in Vowpal Wabbit is what a user would do instead of an audit, so five of its passes are the peer.

    python -m simulations.click_log                  # 200,000 rows with all pairs, and 10 million without
    python -m simulations.click_log 1000000:pairs 45000000

A job of 45 million rows needs 25 GB in the temporary folder. Memory is read from Linux's accounts.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

from aliaskit.base.types import Array

N_LEVELS = (
    *(1500, 600, 10_000_000, 2_000_000, 300, 25, 12_000, 600, 3, 90_000, 6000, 8_000_000, 3000),
    *(30, 15_000, 5_000_000, 10, 6000, 2000, 4, 7_000_000, 20, 15, 300_000, 100, 150_000),
)
FEATURES = [f"C{at + 1}" for at in range(len(N_LEVELS))]
JOBS = ("200000:pairs", "10000000")
BITS = 18

_ZIPF = 1.1
_INTERACTING = ((0, 8), (4, 19), (5, 16), (13, 22), (21, 24))
_EFFECT_SD = 0.22
_BASE_LOGIT = -3.7
_ROWS_AT_ONCE = 250_000
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


def _scrambled(keys: Array, salt: int) -> Array:
    """32 bits that look random. Different keys below 2^32 stay different."""
    mixed = keys.astype(np.uint32) + np.uint32(salt * 0x9E3779B9 % 2**32)
    for multiplier in (0x85EBCA6B, 0xC2B2AE35):
        mixed = (mixed ^ mixed >> 15) * np.uint32(multiplier)
    return np.asarray(mixed ^ mixed >> 16)


def _effects(keys: Array, salt: int) -> Array:
    """A normal effect that is the same wherever its level occurs, with no table of all levels."""
    return np.asarray(_EFFECT_SD * ndtri((_scrambled(keys, salt) + 0.5) / 2**32))


def _ranks(n_levels: int, n_rows: int, rng: np.random.Generator) -> Array:
    """By inverting the distribution function of a power law between 1 and `n_levels` + 1."""
    power = 1 - _ZIPF
    return np.asarray((1 + rng.random(n_rows) * ((n_levels + 1) ** power - 1)) ** (1 / power)).astype(np.int64)


def _chunks(n_rows: int, seed: int) -> Iterator[tuple[Array, list[Array]]]:
    """The clicks of some rows, and each feature's tokens as rows by eight bytes."""
    rng = np.random.default_rng(seed)
    for start in range(0, n_rows, _ROWS_AT_ONCE):
        size = min(_ROWS_AT_ONCE, n_rows - start)
        ranks = [_ranks(n_levels, size, rng) for n_levels in N_LEVELS]
        pairs = [ranks[first] * (N_LEVELS[second] + 1) + ranks[second] for first, second in _INTERACTING]
        logit = _BASE_LOGIT + sum(_effects(keys, 100 + at) for at, keys in enumerate([*ranks, *pairs]))
        shifts = np.arange(28, -1, -4, dtype=np.uint32)
        tokens = [_HEX[_scrambled(keys, at)[:, None] >> shifts & 15] for at, keys in enumerate(ranks)]
        yield rng.random(size) < expit(logit), tokens


def _lines(first: Array, marks: list[str], tokens: list[Array]) -> bytes:
    """Lines of one length: the bytes `first`, and then each token after its mark."""

    def in_every_line(text: str) -> Array:
        return np.tile(np.frombuffer(text.encode(), np.uint8), (len(first), 1))

    parts = [part for mark, token in zip(marks, tokens, strict=True) for part in (in_every_line(mark), token)]
    return np.hstack([first, *parts, in_every_line("\n")]).tobytes()


def write_csv(path: Path, n_rows: int, seed: int = 0) -> None:
    with path.open("wb") as file:
        file.write(",".join(["click", *FEATURES]).encode() + b"\n")
        for clicks, tokens in _chunks(n_rows, seed):
            file.write(_lines(_HEX[clicks.astype(int), None], [","] * len(tokens), tokens))


def write_examples(path: Path, n_rows: int, seed: int = 0) -> None:
    """The same rows for Vowpal Wabbit, with a namespace for each feature."""
    labels = np.frombuffer(b"-1+1", np.uint8).reshape(2, 2)
    with path.open("wb") as file:
        for clicks, tokens in _chunks(n_rows, seed):
            file.write(_lines(labels[clicks.astype(int)], [f" |{letter} " for letter in ascii_lowercase], tokens))


def _timed(arguments: list[str]) -> dict[str, float]:
    """Run Python. The seconds until its first line, its first remedy and its end; its CPU seconds and its memory."""
    found: dict[str, float] = {}
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout or ():
            found.setdefault("verdict", time.perf_counter() - start)
            if line.startswith("What to do"):
                found["first remedy"] = time.perf_counter() - start
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"python {' '.join(arguments)} failed")
    return found | {
        "end": time.perf_counter() - start,
        "CPU": usage.ru_utime + usage.ru_stime,
        "peak GB": usage.ru_maxrss * 1024 / 1e9,
    }


def race(n_rows: int, has_pairs: bool, folder: Path) -> dict[str, float]:
    examples = folder / "log.vw"
    write_examples(examples, n_rows)
    options = f"--quiet -b {BITS} --loss_function logistic {'-q ::' * has_pairs}"
    train = f"import vowpalwabbit; vowpalwabbit.Workspace({options!r}, arg_list=['-d', {str(examples)!r}]).finish()"
    one_pass = _timed(["-c", train])["end"]
    examples.unlink()

    log = folder / "log.csv"
    write_csv(log, n_rows)
    command = ["-m", "aliaskit", "audit", str(log), "-f", ",".join(FEATURES), "--y", "click", "-n", str(2**BITS)]
    return _timed(command + ["--crosses", "2"] * has_pairs) | {"5 passes of Vowpal Wabbit": 5 * one_pass}


def main(jobs: list[str]) -> None:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        race(20_000, True, Path(folder))  # So that compiling is not timed.
        for job in jobs or JOBS:
            n_rows, _, pairs = job.partition(":")
            label = f"{int(n_rows):,} rows, {'all' if pairs else 'no'} pairs"
            results[label] = race(int(n_rows), bool(pairs), Path(folder))
    print(pd.DataFrame(results).T.round(1).to_string())


if __name__ == "__main__":
    main(sys.argv[1:])
