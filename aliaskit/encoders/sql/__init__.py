"""A fitted encoder as a SQL query."""
