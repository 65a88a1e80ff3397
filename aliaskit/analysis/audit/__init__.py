"""What is aliased in a design, and what that costs."""
