"""Record where the encoders sit in a user's own object, so that advice can be written in that object's terms.

A reader of a Pipeline, a Spark stage or a Keras layer fills in these records. They are plain text, so a stored audit
can still write code after the object itself is gone. `analysis/advice/variants.py` turns them into code.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any


@dataclass(frozen=True)
class Step:
    """One encoder inside the user's object.

    Attributes
    ----------
    name : str
        What the user calls it. In a scikit-learn object, this is its path for `set_params`.
    features : tuple of str
        The features and crosses that it encodes.
    before_width, after_width : str
        The line of code that gives it a new width is these two with the width between them, such as
        "hasher.setNumFeatures(" and ")". They are empty if it is not a hash.
    takes : str or None
        In a scikit-learn object, the form of its input, which an encoder that takes its place must accept. It is None
        in any other tool.

        - "rows": the user's frame itself.
        - "columns": a frame, an array or a list that earlier steps made.
        - "records": any other iterable of dicts, or of lists of one length.
        - "lists": a bag of tokens for each row.
        - "other": something that no encoder of ours can take.
    """

    name: str
    features: tuple[str, ...]
    before_width: str = ""
    after_width: str = ""
    takes: str | None = None


@dataclass(frozen=True)
class Origin:
    """The user's object, as code refers to it.

    Attributes
    ----------
    variable : str
        The name that the code gives the object, such as "pipeline".
    steps : tuple of Step
    preamble : str
        If the steps' lines build a new object, as for Keras, this is the code that must run before them. If it is
        empty, they change the user's object.
    """

    variable: str
    steps: tuple[Step, ...]
    preamble: str = ""

    def around_value(self, path: str) -> tuple[str, str]:
        """The code before and after the value, in a call of scikit-learn's `set_params`."""
        if path.isidentifier() and not iskeyword(path):
            return f"{self.variable}.set_params({path}=", ")"
        return f"{self.variable}.set_params(**{{{path!r}: ", "})"

    @classmethod
    def from_state(cls, state: Mapping[str, Any]) -> "Origin":
        """From what `dataclasses.asdict` gave."""
        return cls(**{**state, "steps": tuple(Step(**step) for step in state["steps"])})
