"""What aliasing does to coefficients."""
