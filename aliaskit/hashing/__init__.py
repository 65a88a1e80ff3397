"""Hash kernels, the table of schemes, and the assignment of levels to columns."""
