"""The three transformers, and reading the assignment out of any encoder."""
