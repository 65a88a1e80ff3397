"""Name an encoder's output columns, so that a model's coefficients can be read.

A level's own column is `feature=level`, and a shared one is `feature__description`. Characters that LightGBM or XGBoost
refuse are replaced, and names that would be equal are numbered. Encoders that 0.1 pickled keep their "verbatim" names,
since models were trained on those.
"""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from aliaskit.data.levels import Feature
from aliaskit.encoders.lookup import Lookup

# LightGBM refuses the marks of JSON and breaks on a backslash, and XGBoost refuses square brackets and <.
_STAND_INS = str.maketrans(
    {"[": "(", "]": ")", "{": "(", "}": ")", '"': "'", ",": ";", ":": "_", "\\": "/", "<": "_lt_"}
)
_LINE_BREAKS_AND_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")

# How a feature's name is joined to the description of a shared column, in each style.
JOINERS = {"safe": "__", "verbatim": ":"}


def lookup_names(lookup: Lookup, features: Sequence[str], joiner: str) -> list[str]:
    """`feature=level` for a level's own column, and the feature joined to a description for a shared one."""
    names = [f"reserved_{column}" for column in range(lookup.n_columns)]
    for name, feature, span in zip(features, lookup.levels.features, lookup.levels.spans, strict=True):
        own = np.flatnonzero(lookup.is_own[span])
        for column, level in zip(lookup.column[span][own].tolist(), _shown(feature.take(own)), strict=True):
            names[column] = f"{name}{joiner}missing" if level is None else f"{name}={level}"
    for column, (owner, description) in lookup.pools.items():
        names[column] = f"{features[owner]}{joiner}{description}"
    return names


def _shown(feature: Feature) -> list[str | None]:
    if not feature.parents:
        return list(feature.levels.to_pylist())
    parts = [feature.parent_levels(at).fill_null("(missing)").to_pylist() for at in range(len(feature.parents))]
    return list(map("*".join, zip(*parts, strict=True)))


def finished(names: list[str], style: str) -> list[str]:
    """Names in a style of `JOINERS`. Those that would be equal end in # and their column."""
    if style == "verbatim":
        return names if len(set(names)) == len(names) else [f"{name}#{at}" for at, name in enumerate(names)]
    names = [_LINE_BREAKS_AND_CONTROLS.sub("_", name.translate(_STAND_INS)) for name in names]
    while True:  # A numbered name can equal that of another level.
        as_read = [name.replace(" ", "_") for name in names]  # LightGBM reads a space as an underscore.
        uses = Counter(as_read)
        if len(uses) == len(names):
            return names
        names = [f"{name}#{at}" if uses[as_read[at]] > 1 else name for at, name in enumerate(names)]
