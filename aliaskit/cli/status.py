"""Exit statuses. Each means one thing."""

LIMIT_EXCEEDED = 1
BAD_INPUT = 2
CRASHED = 3
