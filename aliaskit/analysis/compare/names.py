"""The names of the table's rows, and the margin that the scores and the verdict share."""

HASHES = ("binary-hash", "signed-hash")
ALLOCATING = ("pooled", "frequency-aware", "effect-aware")
BUILT_IN = ("none", "one-hot", "ordinal", "pooled", "target", *HASHES, "frequency-aware", "effect-aware")
OWN_ROW = "encoder"  # The row of compare's argument `encoder`.

NOISE = 2.5  # A difference within this many standard errors is noise.
