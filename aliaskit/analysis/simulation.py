"""The collision experiment: how many levels collide at each width, under a binary hash and under a signed one.

Each repeat draws distinct random keys, hashes them with MurmurHash3 as scikit-learn does, and counts the collisions at
every width. The result holds the mean of each measure, its standard error over the repeats, and the value that theory
gives for an ideal hash.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.result import Advice, Result, table
from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import showing_progress
from aliaskit.base.threads import blocks, in_threads, n_threads
from aliaskit.base.types import Array
from aliaskit.base.wording import counted, percent
from aliaskit.hashing.digests import absolute_remainder, later_seed, top_bit_sign
from aliaskit.measures.ideal import Spectrum, columns_needed, equal_count_tally, expected_tallies
from aliaskit.measures.tallies import MEASURES, Sharing, Tally

DEFAULT_WIDTHS = tuple(2**bits for bits in range(8, 21))
MAX_LEVELS = 100_000_000
MAX_KEY_LENGTH = 1024
MAX_REPEATS = 100_000
MAX_KEYS = 10_000_000_000
_MAX_CELLS = 5_000_000
_ALPHABET_SIZE = 64
_FEW_ALIASED = 0.05


@dataclass(frozen=True, repr=False, eq=False)
class Curves(Result):
    """The measures of aliasing against width, binary and signed. `collision_curves` makes one.

    Attributes
    ----------
    table : DataFrame
        A row per (n_hashes, n_columns, signed), with each measure as NAME, NAME_se and NAME_expected.
    summary : Series
        Its signed row, with the fewest hashes, whose width is nearest to one column a level.
    verdict, advice : list
        What that means, in words.

    Examples
    --------
    >>> collision_curves(100, n_columns=[128, 1024], n_hashes=[1, 3])
    <Curves: 100 levels, 2 widths, 10 repeats>
    """

    kind = "curves"
    tables = ("table", "summary")

    n_levels: int
    key_length: int
    repeats: int
    zipf: float
    random_state: int
    _columns: dict[str, Array]

    def __repr__(self) -> str:
        n_widths = len(set(self._columns["n_columns"]))
        return f"<Curves: {self.n_levels:,} levels, {n_widths} widths, {self.repeats} repeats>"

    @property
    def n_hashes(self) -> list[int]:
        """The numbers of hashes that were simulated."""
        return sorted(set(self._columns["n_hashes"].tolist()))

    @property
    def parameters(self) -> dict[str, Any]:
        names = ("n_levels", "key_length", "repeats", "zipf", "n_hashes", "random_state")
        return {name: getattr(self, name) for name in names}

    @table
    def summary(self) -> pd.Series:
        """The signed row of `table`, with the fewest hashes, whose width is nearest to one column a level."""
        rows = self.table
        rows = rows[rows["signed"] & (rows["n_hashes"] == self.n_hashes[0])].drop(columns="signed")
        nearest = np.abs(np.log(rows["n_columns"] / self.n_levels)).argmin()
        return pd.Series(rows.iloc[nearest]).rename(None)

    @property
    def verdict(self) -> list[str]:
        """Binary against signed at the width of `summary`, and what a sign does not change."""
        signed = self.summary
        fewest, *others = self.n_hashes
        same_width = self.table.query(f"n_hashes == {fewest} and n_columns == {signed['n_columns']}")
        if_binary, if_signed = map(percent, same_width["levels_identical"])
        aliased = percent(signed["levels_aliased"])
        sentences = [
            f"Of {counted(self.n_levels, 'level')} in {counted(signed['n_columns'], 'column')}, "
            f"{if_binary} collide when binary and {if_signed} when signed.",
            "A sign separates the levels' codes, but not their coefficients.",
        ]
        if fewest > 1:
            return [
                *sentences,
                f"Each level has {fewest} hashes, and either way {aliased} have no column of their own.",
            ]
        sentences.append(f"Either way, {aliased} are aliased: they share a column, and so one coefficient.")
        if others and self.n_levels > 1:
            width = columns_needed(self.n_levels, _FEW_ALIASED)
            sentences.append(f"With one hash, it takes {width:,} columns to bring that share to {_FEW_ALIASED:.0%}.")
        return sentences

    @property
    def advice(self) -> list[Advice]:
        """The fewest columns, with any of the simulated numbers of hashes, that leave 5% of the levels aliased."""
        needed = {number: columns_needed(self.n_levels, _FEW_ALIASED, n_hashes=number) for number in self.n_hashes}
        n_hashes = min(needed, key=needed.__getitem__)
        width = min(needed[n_hashes], checks.MAX_COLUMNS)
        several = f" and {n_hashes} hashes" if n_hashes > 1 else ""
        text = f"To leave only {_FEW_ALIASED:.0%} aliased, use {counted(needed[n_hashes], 'column')}{several}."
        return [Advice(text, f"import aliaskit as ak\nencoder = ak.HashEncoder({width}, n_hashes={n_hashes})")]

    def _state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def __setstate__(self, old: Mapping[str, Any]) -> None:
        """Only a pickle of 0.1 comes this way."""
        from aliaskit.migrations import curves_from_0_1

        vars(self).update(vars(curves_from_0_1(old)))

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Curves":
        return cls(**state)

    def keys(self, repeat: int = 0) -> list[str]:
        """The keys that one repeat hashed. Under `zipf`, key i (from 1) has a count in proportion to i^-zipf."""
        from aliaskit.hashing.kernels import random_keys

        repeat = checks.whole_number("repeat", repeat, 0, self.repeats - 1)
        words = np.empty(((self.key_length + 3) // 4, self.n_levels), np.uint32)
        random_keys(_salts(self.random_state, repeat + 1, self.key_length)[repeat], self.key_length, words)
        keys: list[str] = np.ascontiguousarray(words.T).view(f"S{4 * len(words)}")[:, 0].astype(str).tolist()
        return keys

    @table
    def table(self) -> pd.DataFrame:
        """A row per (n_hashes, n_columns, signed), with each measure as NAME, NAME_se and NAME_expected."""
        return pd.DataFrame(self._columns)


@showing_progress("Simulating")
def collision_curves(
    n_levels: int = 10_000,
    key_length: int = 20,
    repeats: int = 10,
    n_columns: int | Iterable[int] | None = None,
    zipf: float = 0.0,
    random_state: int | None = 0,
    *,
    n_hashes: int | Iterable[int] = 1,
) -> Curves:
    """Hash distinct random keys as scikit-learn does, binary and signed, and measure the aliasing.

    The defaults repeat the experiment of Kuhn and Johnson (2019, section 5.2) at the widths 2^8 to 2^20.

    Parameters
    ----------
    n_levels, key_length, repeats : int
        The number of keys, their characters, and the runs to average. `NAME_se` is missing when there is one run.
    n_columns : int, list of ints or None
        The widths.
    zipf : float
        The i-th level's count is in proportion to i^-zipf.
    random_state : int or None
        One value gives one result, at any number of threads.
    n_hashes : int or list of ints
        The number of columns that each level gets. With a list, the table has rows for each number.

    Returns
    -------
    Curves

    Examples
    --------
    >>> collision_curves(100, n_columns=1024).table["levels_aliased_expected"].round(4).tolist()
    [0.0922, 0.0922]
    """
    n_levels = checks.whole_number("n_levels", n_levels, most=MAX_LEVELS)
    key_length = checks.whole_number("key_length", key_length, most=MAX_KEY_LENGTH)
    repeats = checks.whole_number("repeats", repeats, most=MAX_REPEATS)
    widths = np.array(checks.widths(DEFAULT_WIDTHS if n_columns is None else n_columns, most=2**31))
    zipf = checks.number("zipf", zipf, 0, 10)
    seed = np.random.default_rng().integers(2**32) if random_state is None else random_state
    seed = checks.whole_number("random_state", seed, 0, 2**63)
    if n_levels > _ALPHABET_SIZE**key_length:
        raise InputError(
            f"{option('n_levels')} is {n_levels:,}, and a {option('key_length')} of {key_length} spells only "
            f"{_ALPHABET_SIZE**key_length:,} distinct keys. Pass longer keys or fewer levels."
        )
    _check_work("n_levels", n_levels * repeats, MAX_KEYS)
    _check_work("the number of widths", len(widths) * repeats, _MAX_CELLS)

    given = n_hashes if isinstance(n_hashes, Iterable) else [n_hashes]
    numbers = sorted({checks.whole_number("n_hashes", number, most=checks.MAX_HASHES) for number in given} or {1})
    if n_levels * numbers[-1] > MAX_LEVELS:
        raise InputError(f"n_levels times n_hashes is past the limit of {MAX_LEVELS:,}. Use fewer.")

    weight = np.arange(1, n_levels + 1) ** -zipf if zipf else None
    experiment = _Experiment(n_levels, key_length, widths, weight, _salts(seed, repeats, key_length))
    tables = list(map(experiment.columns, numbers))
    columns = {name: np.concatenate([rows[name] for rows in tables]) for name in tables[0]}
    return Curves(n_levels, key_length, repeats, zipf, seed, columns)


def _check_work(what: str, product: int, most: int) -> None:
    if product > most:
        raise InputError(f"repeats times {what} is {product:,}, past the limit of {most:,}. Use fewer.")


def _salts(seed: int, repeats: int, key_length: int) -> Array:
    return np.random.default_rng(seed).integers(2**32, size=(repeats, 4 + (key_length + 3) // 4), dtype=np.uint32)


def _binary_and_signed(signed: Tally, identical_if_binary: Array | float) -> Array:
    """Measures by (binary, signed), and then whatever axes the tally has."""
    both = [replace(signed, levels_identical=identical_if_binary).measures(), signed.measures()]
    return np.array([[measures[name] for measures in both] for name in MEASURES])


@dataclass(frozen=True)
class _Experiment:
    """The settings of one simulation.

    `salts` has a row of random numbers for each repeat, from which its keys are generated. `weight` holds the levels'
    relative counts, or is None if they are equal.
    """

    n_levels: int
    key_length: int
    widths: Array
    weight: Array | None
    salts: Array

    def columns(self, n_hashes: int) -> dict[str, Array]:
        """The table's rows for one number of hashes."""
        repeats = len(self.salts)
        simulate = self._one_hash if n_hashes == 1 else partial(self._several_hashes, n_hashes)
        per_task = min(2**19 // self.n_levels, -(-repeats // n_threads()))
        observed = np.concatenate(in_threads(simulate, blocks(repeats, per_task), "Hashing"), axis=2)
        mean = observed.mean(axis=2)
        error = observed.std(axis=2, ddof=1) / np.sqrt(repeats) if repeats > 1 else np.full_like(mean, np.nan)
        expected = self._expected(n_hashes)

        found = {"n_columns": np.repeat(self.widths, 2), "signed": np.tile([False, True], len(self.widths))}
        for at, name in enumerate(MEASURES):
            for suffix, values in (("", mean), ("_se", error), ("_expected", expected)):
                found[name + suffix] = values[at].T.ravel()
        return found | {"n_hashes": np.full(2 * len(self.widths), n_hashes)}

    def _hashes(self, repeats: slice, which: int = 0) -> Array:
        from aliaskit.hashing.kernels import hash_random_keys

        hashes = np.empty((repeats.stop - repeats.start, self.n_levels), np.uint32)
        hash_random_keys(self.salts[repeats], self.key_length, later_seed(0, which), hashes)
        return hashes

    @property
    def _weights(self) -> Array:
        return np.ones(self.n_levels) if self.weight is None else self.weight

    def _one_hash(self, repeats: slice) -> Array:
        """Measures by (binary, signed) by repeats by widths. Without signs, sharing a column is being identical."""
        from aliaskit.hashing.occupancy import count_occupancy

        hashes = self._hashes(repeats)
        widths = self.widths
        found = np.empty((len(MEASURES), 2, len(hashes), len(widths)))
        # Bit sets are quickest, until the table dwarfs the levels.
        n_narrow = int((widths <= max(2**20, 256 * self.n_levels)).sum())
        if n_narrow:
            counts = np.empty((len(hashes), n_narrow, 3), np.int64)
            count_occupancy(hashes, widths[:n_narrow], counts)
            tally = Tally.of_equal_counts(self.n_levels, *np.moveaxis(counts, 2, 0))
            if self.weight is not None:
                tally = replace(tally, weight=self.weight.sum(), **_weigh(hashes, widths[:n_narrow], self.weight))
            found[..., :n_narrow] = _binary_and_signed(tally, tally.levels_aliased)
        for at in range(n_narrow, len(widths)):
            for repeat, row in enumerate(hashes):
                column = absolute_remainder(row, int(widths[at]))
                tally = Sharing(column, self._weights, np.zeros(self.n_levels, np.int8), top_bit_sign(row)).tally()
                found[..., repeat, at] = _binary_and_signed(tally, tally.levels_aliased)
        return found

    def _several_hashes(self, n_hashes: int, repeats: slice) -> Array:
        from aliaskit.hashing.occupancy import count_several

        hashes = np.stack([self._hashes(repeats, which) for which in range(n_hashes)], axis=2)
        weight = self._weights
        counts = np.empty((len(hashes), len(self.widths), 6))
        for keys, out in zip(hashes, counts, strict=True):
            count_several(keys, self.widths, weight, out)
        used, shared, aliased, weight_aliased, if_binary, if_signed = np.moveaxis(counts, 2, 0)
        blank = np.full_like(used, np.nan)
        tally = Tally(self.n_levels, weight.sum(), used, shared, aliased, if_signed, weight_aliased, blank)
        return _binary_and_signed(tally, if_binary)

    def _expected(self, n_hashes: int) -> Array:
        spectrum = None if self.weight is None else Spectrum.of(self.weight)
        found = []
        for width in self.widths.tolist():
            binary, signed = (
                equal_count_tally(self.n_levels, width, sign, n_hashes=n_hashes) for sign in (False, True)
            )
            if spectrum is not None:
                signed = expected_tallies([spectrum], width, True, n_hashes)[1]
            found.append(_binary_and_signed(signed, binary.levels_identical))
        return np.stack(found, axis=2)


def _weigh(hashes: Array, widths: Array, weight: Array) -> dict[str, Array]:
    from aliaskit.hashing.occupancy import weigh_sharing

    found = np.empty((2, len(hashes), len(widths)))
    for at, width in enumerate(widths.tolist()):
        columns = absolute_remainder(hashes, width).view(np.int32)
        found[:, :, at] = weigh_sharing(columns, width, weight, np.array([0, len(weight)]))[:, :, 0]
    return {"weight_aliased": found[0], "weight_lost": found[1]}
