"""Statistical models: GLMs, ridge, random effects, robust errors, and the rows that are held out to score them."""
