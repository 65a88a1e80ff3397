"""How the columns of a frame stand for the parts of a line in Vowpal Wabbit's text format.

Before its first bar, a line has a label, an importance weight and an initial prediction. Then come its namespaces.

A column has its namespace's name. No such name can hold a bar, so the bar marks the special cases:

- `|` is the unnamed namespace, and `|label` and `|weight` are namespaces that really have those names.
- `url|user` holds both namespaces, and each of its levels starts with its own, as in `user|alice`.
"""

LABEL = "label"
WEIGHT = "weight"
INITIAL_PREDICTION = "initial prediction"  # No namespace has a space in its name.
BEFORE_THE_BAR = (LABEL, WEIGHT, INITIAL_PREDICTION)


def column_of(namespace: str) -> str:
    return f"|{namespace}" if namespace in ("", *BEFORE_THE_BAR) else namespace


def namespaces_in(column: str) -> list[str]:
    return column.removeprefix("|").split("|")


def initial(namespace: str) -> int:
    """The byte by which options pick a namespace. That of the unnamed one is a space."""
    return (namespace.encode() or b" ")[0]
