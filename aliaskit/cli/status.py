"""Exit statuses. Each means one thing. A run that a signal stops exits with 128 plus the signal's number."""

LIMIT_EXCEEDED = 1
BAD_INPUT = 2
CRASHED = 3
MACHINE_FAULT = 4
