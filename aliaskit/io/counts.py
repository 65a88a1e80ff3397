"""Audit data that aliaskit cannot read, from counts that the user made where the data is.

`from_counts` takes each feature's levels and their counts, and `Counts.levels` reads them as if they were rows that
each stand for many.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Frame
from aliaskit.base.wording import quoted
from aliaskit.data import crosses
from aliaskit.data.combinations import split_combination
from aliaskit.data.levels import Levels, cross_name
from aliaskit.data.plan import Plan
from aliaskit.data.response import read_some_weights
from aliaskit.data.shared_tables import merged_levels
from aliaskit.data.spelling import Spelling
from aliaskit.io.cells import read_cells
from aliaskit.io.counting import read_counts
from aliaskit.io.frames import Table, require_rows


@dataclass(frozen=True)
class _FeatureCounts:
    values: Array  # Objects: a cross's are tuples, or text as in `Audit.levels`.
    count: Array
    weight: Array | None = None


@dataclass(frozen=True, repr=False)
class Counts:
    """The levels of some features with their counts. `from_counts` makes one, and `audit` takes it."""

    features: Mapping[str, _FeatureCounts]

    def __repr__(self) -> str:
        return f"<Counts: {', '.join(map(quoted, self.features))}>"

    def examples(self) -> Table:
        """Rows that hold every level of each feature that is no cross, for encoders that must be shown real values."""
        inputs = {name: found for name, found in self.features.items() if not self._is_cross(name)}
        n_rows = max(len(found.values) for found in inputs.values())
        return Table(
            pd.DataFrame({name: np.resize(found.values, n_rows) for name, found in inputs.items()}, dtype=object)
        )

    def _is_cross(self, name: str) -> bool:
        return "*" in name and all(parent in self.features for parent in name.split("*"))

    def levels(self, plan: Plan, spelling: Spelling) -> Levels:
        for name in self.features:
            if self._is_cross(name) and name not in plan.names and set(name.split("*")) <= set(plan.inputs):
                raise InputError(
                    f"The counts hold the cross {quoted(name)}, and the encoder does not. Add it to crosses."
                )
        levels = Levels.joined([self._feature(parents, plan, spelling) for parents in plan.apart.parents])
        # A feature whose missing values were not counted adds up to fewer rows than the data has.
        totals = [int(found.count.sum()) for name, found in self.features.items() if not self._is_cross(name)]
        require_rows(max(totals), "The counts")
        return merged_levels(replace(levels, n_rows=max(totals)), plan).without_weightless()

    def _feature(self, parents: tuple[str, ...], plan: Plan, spelling: Spelling) -> Levels:
        name = cross_name(parents)
        if name not in self.features:
            raise InputError(
                f"The encoder has the cross {quoted(name)}, and the counts do not. Count its combinations."
            )
        found = self.features[name]
        if set(parents) & set(plan.numeric) and found.weight is None:
            raise InputError(
                f"{quoted(name)} is a numeric feature, so the counts need its sum of squares. Add the column 'weight'."
            )
        values: Any = found.values
        if len(parents) > 1:
            values = [split_combination(value) if isinstance(value, str) else value for value in values]
            if not all(isinstance(value, tuple | list) and len(value) == len(parents) for value in values):
                raise InputError(f"Each level of the cross {quoted(name)} must be a tuple of {len(parents)} values.")

        def column(at: int) -> Array:
            if parents[at] in plan.numeric:
                return np.ones(len(values))
            return values if len(parents) == 1 else np.fromiter((value[at] for value in values), object, len(values))

        unsplit = replace(plan, split={})
        coded = [read_cells(parent, column(at), unsplit, spelling) for at, parent in enumerate(parents)]
        return crosses.count_feature(coded, found.count, found.weight)


def from_counts(table: Frame) -> Counts:
    """Counts of several features that were made elsewhere, in the form that `audit` takes as its data.

    Parameters
    ----------
    table : frame or dict
        A frame with the columns feature, level and count, and perhaps weight, as in `Audit.levels`. Or a dict from each
        feature to its counts by level, such as `value_counts(dropna=False)` gives. A cross is named "user*item", and
        its levels are tuples. A level's weight is the sum of its rows' weights, or for a numeric feature the sum of
        its squared values. A level whose weight is 0 or missing is left out.

    Returns
    -------
    Counts

    Examples
    --------
    >>> import aliaskit as ak
    >>> counts = ak.from_counts({"tree": {"oak": 60, "yew": 40}, "soil": {"clay": 100}})
    >>> ak.audit(counts).summary[["n_rows", "n_levels"]].tolist()
    [100.0, 3.0]
    """
    if isinstance(table, Mapping) and table and all(isinstance(item, Mapping | pd.Series) for item in table.values()):
        is_frame = {"feature", "level", "count"} <= set(table)
        if not is_frame:
            return Counts({_name(name): _of_mapping(name, counts) for name, counts in table.items()})
    source = Table(table, "The counts")
    wanted = [*source.find(["feature", "level", "count"], "column of counts"), *({"weight"} & set(source.names))]
    frame = source.with_rows(wanted, "from_counts").to_pandas(wanted)
    features = {}
    for name, rows in frame.groupby("feature", sort=False, dropna=False, observed=True):
        weight = read_some_weights(rows["weight"], "The column 'weight'") if "weight" in rows else None
        features[str(name)] = _FeatureCounts(
            rows["level"].to_numpy(object), read_counts(rows["count"], "count"), weight
        )
    return Counts(features)


def _name(name: object) -> str:
    return cross_name(list(map(str, name))) if isinstance(name, tuple) else str(name)


def _of_mapping(name: object, counts: Mapping[object, int] | pd.Series) -> _FeatureCounts:
    require_rows(len(counts), f"The counts of {quoted(name)}")
    if isinstance(counts, pd.Series):
        return _FeatureCounts(counts.index.to_numpy(object), read_counts(counts.infer_objects(), _name(name)))
    values = np.fromiter(counts, object, len(counts))
    return _FeatureCounts(values, read_counts(pd.Series(list(counts.values())), _name(name)))
