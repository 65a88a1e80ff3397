"""The values that analyses read: levels, rows, assignment and response."""
