"""Sparse linear algebra: model matrices, factorisations, iterative solves and rank."""
