"""The measures of aliasing, from tallies and in closed form."""
