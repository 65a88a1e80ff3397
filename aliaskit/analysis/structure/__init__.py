"""Which terms of a model cannot be told apart, for any design."""
