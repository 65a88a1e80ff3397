"""A module an area, each with a function `races` that the benchmark command runs."""
