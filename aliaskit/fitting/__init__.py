"""Sparse least squares and GLMs on row codes; shrinkage."""
