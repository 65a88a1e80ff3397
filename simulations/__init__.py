"""Studies that reproduce published results, and benchmarks. Run each with `python -m simulations.NAME`."""
