"""Set up the measurement of an audit that has an outcome: which rows are held out, and how the encoder is refitted.

No encoder may learn from the rows that score it. A hash learns nothing. An encoder that stores a table is fitted again
on the training rows, unless it is known to come from other rows, as it is when `new_data` is scored.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from textwrap import shorten

import numpy as np
import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import ModelInput, SideBySide, branches_of, joined, levels_of
from aliaskit.adapters.opening import open_encoding
from aliaskit.analysis.advice.resizer import PRESENT
from aliaskit.analysis.audit.own_model import OwnModel
from aliaskit.analysis.design import Design
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array, Estimator
from aliaskit.base.wording import capitalised
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.encoders.allocation import allocate, side_by_side
from aliaskit.encoders.lookup import Lookup
from aliaskit.gain_lost.copies import LEAST_SURPLUS, Copies
from aliaskit.gain_lost.losses import Losses
from aliaskit.gain_lost.reading import Reader, Source
from aliaskit.gain_lost.training_rows import read_training
from aliaskit.gain_lost.trials import ByEffect, ByFrequency, ByOwnFit, Fixed, Trial
from aliaskit.gain_lost.validator import Validator
from aliaskit.io.date_columns import find_date_column
from aliaskit.io.frames import Table
from aliaskit.io.roles import ROW_ROLES, Roles
from aliaskit.models.holdout import HoldOut, OnNewData, read_hold_out


@dataclass(frozen=True)
class Measurement:
    """`later` is `new_data` with its design, if it is scored. `encoder` is the object as it was passed."""

    roles: Roles
    encoding: Encoding
    design: Design
    later: tuple[Roles, Design] | None
    encoder: Estimator
    seed: int

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.seed)

    @cached_property
    def hold_out(self) -> HoldOut:
        if self.later is None:
            return read_hold_out(self.roles, self.rng)
        for argument in {"time", "groups"} & set(self.roles.sources):
            raise InputError(
                f"{option('new_data')} holds the outcome, so it is what is scored, and {option(argument)} would hold "
                f"out other rows. Leave out one of them, or drop the outcome from {option('new_data')}."
            )
        n_later = self.later[1].levels.n_rows
        return OnNewData(n_later / (n_later + self.design.levels.n_rows))

    def with_model(
        self, given: Estimator, layout: ModelInput | None, family: str | None, event: object
    ) -> tuple[Losses, OwnModel | None]:
        """The ridge's losses, and those of the user's own model if there is one and it can be the judge."""
        if given is None and getattr(self.encoding.options, "vw_options", None) is None:
            return self.losses(family, event), None
        from aliaskit.analysis.compare.learners import choose_model
        from aliaskit.analysis.compare.user_models import Task

        roles = {name: self.roles.given(name) for name in ROW_ROLES}
        roles |= {"covariates": self.roles.covariates, "family": family, "event": event, "random_state": self.seed}
        roles["new_data"] = self.later and self.later[0].table.data
        if self.later is not None:
            _ = self.hold_out  # It refuses a second way of holding out rows.
        model, task, remark = choose_model(
            given, Task(self.roles.table.data, self.encoding, roles, layout), self.design.levels
        )
        if model is not None and getattr(model, "is_distributed", False):  # The ridge would fetch every row.
            return Losses(self.design.levels), OwnModel.trained(model, task, self.design.levels)
        losses = self.losses(task.roles["family"], event)
        if model is not None:
            name = capitalised(model.name)
            if "counts" in self.roles.named or "n_copies" in losses.outcome:
                remark = f"{name} was not trained, since it would be scored on copies of its training rows."
            elif (found := OwnModel.trained(model, task, self.design.levels)).has_gain:
                return losses, found
            else:
                remark = f"{name} was trained too, but it shows no clear gain from these features, even with one-hot."
        return replace(losses, outcome={**losses.outcome, "remarks": [remark] * bool(remark)}), None

    def losses(self, family: str | None, event: object) -> Losses:
        """Read the rows, and measure what one-hot gains."""
        sources = [Source(self.roles, self.design.levels)]
        if self.later is not None:
            sources.append(Source(self.later[0], self.later[1].levels))
        reader = Reader(sources, self.encoding, self.hold_out, family, event)
        training = read_training(reader, self.rng)
        only_seem_copies = training.copies != Copies() and self._other_columns_differ()
        validator = Validator(training) if only_seem_copies else Validator.of(training)
        outcome = validator.describe() | {"covariate_forms": self.roles.covariates}
        outcome["has_repeats"] = only_seem_copies and training.copies.n_each > 1 and self.hold_out.kind == "shuffled"
        if "time" in self.roles.named and self.roles.named["time"] not in self.roles.features:
            outcome["time_column"] = self.roles.named["time"]
        if self.hold_out.kind == "shuffled":
            outcome["date_column"] = find_date_column(self.roles.table, self.roles.named.values())
        return Losses(self.design.levels, validator, outcome, trials={PRESENT: self._trial()})

    def _other_columns_differ(self) -> bool:
        """Whether columns that the model does not use show that hardly any row is a copy of another."""
        if self.roles.table.is_lazy or self.later is not None:
            return False
        return bool(np.mean(pd.Index(self.roles.whole_rows()).duplicated()) < LEAST_SURPLUS)

    def _trial(self) -> Trial:
        """How the audited design is put on trial."""
        encoding = self.encoding
        assignment = self.design.assignment
        is_shuffled = self.hold_out.kind == "shuffled"
        as_it_stands = Fixed(lambda levels: assignment if levels is self.design.levels else self._later_assignment)
        if encoding.hasher is not None:
            return as_it_stands
        from aliaskit.adapters.reading import is_fitted

        is_ours = isinstance(encoding.rule, Lookup)
        if assignment.uses_outcome and not (self.later is not None and is_fitted(self.encoder)):
            if is_ours:
                fitted = assignment if is_shuffled and is_fitted(self.encoder) else None
                return ByEffect(encoding.encoder.n_columns, fitted)
            if is_shuffled or isinstance(encoding, SideBySide):  # It cannot be cross-fitted here, so its loss is blank.
                return ByEffect(0)
        if self.later is not None:
            return as_it_stands
        if isinstance(encoding.rule, Lookup):
            if is_shuffled and not _has_same_counts(encoding.rule.levels, self.design.levels):
                return as_it_stands
            if encoding.encoder.time in (None, self.roles.named.get("time")):
                return ByFrequency(partial(_refitted_lookup, encoding), encoding.encoder.time is not None)
        if not is_shuffled:
            return ByOwnFit(self._assign_without)
        widths = _widths_if_rarest_are_pooled(self.design)
        return as_it_stands if widths is None else ByFrequency(partial(_pooling_the_rarest, widths))

    @property
    def _later_assignment(self) -> Assignment:
        assert self.later is not None
        return self.later[1].assignment

    def _assign_without(self, part: int) -> Assignment:
        """The columns of all levels, once each encoder that pools levels has been fitted to the other parts' rows."""
        parts = []
        for branch in branches_of(self.encoding):
            levels = levels_of(branch, self.design.levels)
            assignment = branch.assign(levels, self.roles.table)
            if branch.hasher is None and Design(levels, assignment).aliased.any():
                try:
                    assignment = self._refitted(branch, part).assign(levels, self.roles.table)
                except InputError as error:
                    raise InputError(
                        f"{branch.label} fails once it is fitted to the training rows alone. If the held-out rows have "
                        "new levels, let it accept those, as handle_unknown='infrequent_if_exist' does for "
                        f"OneHotEncoder. The cause was: {shorten(str(error.__cause__ or error), 200)}"
                    ) from error
            parts.append(assignment)
        return joined(parts)

    def _refitted(self, encoding: Encoding, part: int) -> Encoding:
        from sklearn.base import clone

        from aliaskit.adapters.reading import columns_only_for_fit

        names = list(encoding.plan.inputs)
        columns = list(dict.fromkeys([*names, *columns_only_for_fit(encoding.encoder)]))
        roles = replace(self.roles, features=columns).in_memory(f"Refitting a {encoding.label}")
        place = self.hold_out.places(roles)
        rows = np.flatnonzero(~np.isnan(place))
        rows = rows[self.hold_out.part(place[rows]) != part]
        train = Table(roles.table.to_pandas(columns).iloc[rows])
        y = roles.whole().values["y"].iloc[rows].reset_index(drop=True)
        refitted = open_encoding(clone(encoding.encoder, safe=False), train, names, y=y)
        return refitted.fitted_to(refitted.count(train))


def _has_same_counts(fitted: Levels, audited: Levels) -> bool:
    """Whether a table seems to have been fitted to the audited rows."""
    return fitted is audited or np.array_equal(np.sort(fitted.count), np.sort(audited.count))


def _refitted_lookup(encoding: Encoding, levels: Levels, recent: Array | None) -> Lookup:
    lookup: Lookup = encoding.encoder.lookup_for(levels.renamed(encoding.fitted_names), recent)
    return replace(lookup, levels=levels)


def _widths_if_rarest_are_pooled(design: Design) -> Mapping[str, int] | None:
    """Each feature's width, if its rarest levels in these very rows share one column, as under OneHotEncoder's limits.

    Scored as it stands, such a table would know which levels the held-out rows have.
    """
    assignment = design.assignment
    if assignment.signed or not assignment.is_single or assignment.column.min() < 0 or not design.aliased.any():
        return None
    widths = {}
    for name, span in zip(design.levels.names, design.levels.spans, strict=True):
        count = design.levels.count[span]
        is_pooled = design.aliased[span]
        has_one_pool = len(np.unique(assignment.column[span][is_pooled])) <= 1
        if not has_one_pool or count[is_pooled].max(initial=0) > count[~is_pooled].min(initial=count.max()):
            return None
        widths[name] = int(np.count_nonzero(~is_pooled)) + 1
    return widths


def _pooling_the_rarest(widths: Mapping[str, int], levels: Levels, _recent: Array | None) -> Lookup:
    tables = [allocate(levels.only([at]), widths[name], "pool") for at, name in enumerate(levels.names)]
    return side_by_side(levels, tables)
