"""Answer `Audit.explain`: which columns one level is written to, and which other levels are in them.

A level that the audit has not seen can be asked about too. It is then passed through the encoder, to show where it
would go.
"""

from dataclasses import replace

import numpy as np
import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.audit.tables import level_table
from aliaskit.analysis.design import Design
from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import listing, quoted
from aliaskit.data.combinations import split_combination
from aliaskit.data.levels import Feature, Levels
from aliaskit.data.spelling import Spelling
from aliaskit.io.cells import code_feature
from aliaskit.io.frames import Table


def explain(design: Design, encoding: Encoding, row_numbers: Array, name: str, level: object) -> pd.DataFrame:
    levels = design.levels
    name = encoding.plan.table_of(name)
    at = levels.names.index(checks.choice("feature", name, levels.names))
    asked = _as_level_of(levels.features[at], level, encoding.spelling)
    position = int(levels.features[at].find(asked)[0])
    is_seen = position >= 0
    if is_seen:
        written = design.assignment.take(np.array([levels.starts[at] + position]))
    else:
        written = encoding.assign(Levels((asked,), np.ones(1), 1), Table({name: [level]}))

    columns = written.columns[written.columns >= 0]
    if len(columns):
        is_sharer = np.isin(design.assignment.columns, columns).any(axis=1)
    else:
        is_sharer = (design.assignment.column < 0) & (levels.feature_index == at)
    sharers = np.flatnonzero(is_sharer)
    members = levels.heaviest(sharers, levels.weight[sharers], len(sharers))
    found = level_table(design, members).set_axis(row_numbers[members])
    found.attrs = {"seen": is_seen, "column": int(written.column[0]), "sign": int(written.sign[0])}
    if is_seen:
        return found
    places = listing([str(column) for column in columns], most=8)
    fate = f"would go to column{'s' * (len(columns) > 1)} {places}" if len(columns) else "would be encoded as all zeros"
    return found.rename_axis(columns=f"{asked.phrase(0)} is unseen and {fate}:")


def _as_level_of(feature: Feature, level: object, spelling: Spelling) -> Feature:
    """A feature like this one, with `level` alone."""
    if feature.is_numeric and not feature.parents:
        return feature
    if not feature.parents:
        asked, _ = code_feature(feature.name, np.fromiter([level], object, 1), spelling)
        return replace(feature, text=asked.levels)
    parts = split_combination(level) if isinstance(level, str) else level
    if not isinstance(parts, tuple | list) or len(parts) != len(feature.parents):
        raise InputError(
            f"A level of the cross {quoted(feature.name)} is a tuple of {len(feature.parents)} values; got "
            f"{quoted(level)}."
        )
    parents = [_as_level_of(parent, part, spelling) for parent, part in zip(feature.parents, parts, strict=True)]
    return Feature.crossing(parents, [np.zeros(1, np.int32)] * len(parents))
