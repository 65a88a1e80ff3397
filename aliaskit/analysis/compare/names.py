"""The names of the table's rows in a comparison."""

HASHES = ("binary-hash", "signed-hash")
ALLOCATING = ("pooled", "frequency-aware", "effect-aware")
BUILT_IN = ("none", "one-hot", "ordinal", "pooled", "target", *HASHES, "frequency-aware", "effect-aware")
OWN_ROW = "encoder"  # The row of compare's argument `encoder`.
