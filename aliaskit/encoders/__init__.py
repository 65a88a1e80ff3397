"""Our transformers, their stored spec and their SQL."""
