"""The names of the table's rows, and the margin that the scores and the verdict share."""

HASHES = ("binary-hash", "signed-hash")
ALLOCATING = ("pooled", "frequency-aware", "effect-aware")
BUILT_IN = ("none", "one-hot", "ordinal", "pooled", "target", *HASHES, "frequency-aware", "effect-aware")
OWN_ROW = "encoder"  # The row of compare's argument `encoder`.

NOISE = 2.5  # A difference within this many standard errors is noise.


def is_beyond_noise(gain: float, error: float, n_rows: int) -> bool:
    """A gain of under one row's deviance can be the same in every row, and so have no error, by rounding alone."""
    return bool(gain > max(NOISE * error, 1 / n_rows))
