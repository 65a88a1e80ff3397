"""How much of one-hot's gain a design loses: forecast from counts, or measured on held-out rows."""
