"""How much aliasing to expect: real keys, really hashed, beside the closed forms."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.result import Advice, Result, table
from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.threads import blocks, in_threads, n_threads
from aliaskit.base.types import Array
from aliaskit.base.wording import counted, percent
from aliaskit.hashing.digests import absolute_remainder, top_bit_sign
from aliaskit.measures.ideal import Spectrum, columns_needed, equal_count_tally, expected_tallies
from aliaskit.measures.tallies import MEASURES, Sharing, Tally

DEFAULT_WIDTHS = tuple(2**bits for bits in range(8, 21))
MAX_LEVELS = 100_000_000
MAX_KEY_LENGTH = 1024
MAX_REPEATS = 100_000
MAX_KEYS = 10_000_000_000
_MAX_CELLS = 5_000_000
_ALPHABET_SIZE = 64


@dataclass(frozen=True, repr=False, eq=False)
class Curves(Result):
    """The measures of aliasing against width, for binary and for signed hashing."""

    kind = "curves"
    tables = ("table", "summary")

    n_levels: int
    key_length: int
    repeats: int
    zipf: float
    random_state: int
    _columns: dict[str, Array]

    def __repr__(self) -> str:
        return f"<Curves: {self.n_levels:,} levels, {len(self._columns['signed']) // 2} widths, {self.repeats} repeats>"

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("n_levels", "key_length", "repeats", "zipf", "random_state")}

    @table
    def summary(self) -> pd.Series:
        """The signed row of `table` whose width is nearest to one column a level."""
        signed = self.table.query("signed").drop(columns="signed")
        return signed.iloc[np.abs(np.log(signed["n_columns"] / self.n_levels)).argmin()].rename(None)

    @property
    def verdict(self) -> list[str]:
        row = self.summary
        return [
            f"Hashing {counted(self.n_levels, 'level')} into {counted(row['n_columns'], 'column')} leaves "
            f"{percent(row['levels_aliased'])} of them sharing a column, and is expected to lose about "
            f"{percent(row['signal_lost'])} of their signal.",
            f"With signs, {percent(row['levels_identical'])} are still identical to another level, and the "
            "share that is aliased does not change: a column has one coefficient, whatever its signs.",
        ]

    @property
    def advice(self) -> list[Advice]:
        needed = columns_needed(self.n_levels, 0.05)
        text = f"Keeping aliased levels under 5% takes {counted(needed, 'column')}. For real counts, audit your data."
        return [Advice(text, "ak.audit(data, features, encoder=your_hasher)")]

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
        """A row per (n_columns, signed), with each measure as NAME, NAME_se and NAME_expected."""
        return pd.DataFrame(self._columns)


def collision_curves(
    n_levels: int = 10_000,
    key_length: int = 20,
    repeats: int = 10,
    n_columns: int | Iterable[int] | None = None,
    zipf: float = 0.0,
    random_state: int | None = 0,
) -> Curves:
    """Hash distinct random keys as scikit-learn does, binary and signed, and measure the aliasing.

    The defaults repeat the experiment of Kuhn and Johnson (2019, section 5.2) at the widths 2^8 to 2^20.
    With `zipf`, the i-th level's count is in proportion to i^-zipf. `NAME_se` is the standard error of the
    mean over repeats, and is missing when there is one repeat.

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
    for what, size, most in (
        ("n_levels", n_levels, MAX_KEYS),
        ("the number of widths", len(widths), _MAX_CELLS),
    ):
        if size * repeats > most:
            raise InputError(f"repeats times {what} is {size * repeats:,}, past the limit of {most:,}. Use fewer.")

    weight = np.arange(1, n_levels + 1) ** -zipf if zipf else None
    salts = _salts(seed, repeats, key_length)
    per_task = min(2**19 // n_levels, -(-repeats // n_threads()))
    parts = in_threads(
        lambda span: _simulate(salts[span], n_levels, key_length, widths, weight),
        blocks(repeats, per_task),
        "Hashing",
    )
    observed = np.concatenate(parts, axis=1)
    mean = observed.mean(axis=1)
    error = observed.std(axis=1, ddof=1) / np.sqrt(repeats) if repeats > 1 else np.full_like(mean, np.nan)
    expected = _expected(n_levels, widths, weight)

    columns = {"n_columns": np.repeat(widths, 2), "signed": np.tile([False, True], len(widths))}
    for at, name in enumerate(MEASURES):
        # Without signs, sharing a column is being identical.
        both = [MEASURES.index("levels_aliased") if name == "levels_identical" else at, at]
        for suffix, values in (("", mean), ("_se", error), ("_expected", expected)):
            columns[name + suffix] = values[both].T.ravel()
    return Curves(n_levels, key_length, repeats, zipf, seed, columns)


def _salts(seed: int, repeats: int, key_length: int) -> Array:
    return np.random.default_rng(seed).integers(2**32, size=(repeats, 4 + (key_length + 3) // 4), dtype=np.uint32)


def _in_order(tally: Tally) -> list[Any]:
    measures = tally.measures()
    return [measures[name] for name in MEASURES]


def _simulate(salts: Array, n_levels: int, key_length: int, widths: Array, weight: Array | None) -> Array:
    """The signed measures of some repeats, as measures by repeats by widths."""
    from aliaskit.hashing.kernels import hash_random_keys
    from aliaskit.hashing.occupancy import count_occupancy

    hashes = np.empty((len(salts), n_levels), np.uint32)
    hash_random_keys(salts, key_length, hashes)
    found = np.empty((len(MEASURES), len(salts), len(widths)))
    # Bit sets are quickest, until the table dwarfs the levels.
    n_narrow = int((widths <= max(2**20, 256 * n_levels)).sum())
    if n_narrow:
        counts = np.empty((len(salts), n_narrow, 3), np.int64)
        count_occupancy(hashes, widths[:n_narrow], counts)
        tally = Tally.of_equal_counts(n_levels, *np.moveaxis(counts, 2, 0))
        if weight is not None:
            tally = replace(tally, weight=weight.sum(), **_weigh(hashes, widths[:n_narrow], weight))
        found[:, :, :n_narrow] = _in_order(tally)
    for at in range(n_narrow, len(widths)):
        for repeat, row in enumerate(hashes):
            column, each = (
                absolute_remainder(row, int(widths[at])),
                np.ones(n_levels) if weight is None else weight,
            )
            sharing = Sharing(column, each, np.zeros(n_levels, np.int8), top_bit_sign(row))
            found[:, repeat, at] = _in_order(sharing.tally())
    return found


def _weigh(hashes: Array, widths: Array, weight: Array) -> dict[str, Array]:
    from aliaskit.hashing.occupancy import weigh_sharing

    found = np.empty((2, len(hashes), len(widths)))
    for at, width in enumerate(widths.tolist()):
        columns = absolute_remainder(hashes, width).view(np.int32)
        found[:, :, at] = weigh_sharing(columns, width, weight, np.array([0, len(weight)]))[:, :, 0]
    return {"weight_aliased": found[0], "weight_lost": found[1]}


def _expected(n_levels: int, widths: Array, weight: Array | None) -> Array:
    if weight is None:
        tallies = [equal_count_tally(n_levels, width, True) for width in widths.tolist()]
    else:
        spectrum = Spectrum.of(weight)
        tallies = [expected_tallies([spectrum], width, True)[1] for width in widths.tolist()]
    return np.array([_in_order(tally) for tally in tallies]).T
