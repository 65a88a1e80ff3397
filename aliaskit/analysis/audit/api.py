"""What is aliased in the user's own design: from the arguments of `audit` to its result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.opening import as_later_table_data, as_table_data, features_of, open_encoding
from aliaskit.analysis.audit import level_findings, unseen
from aliaskit.analysis.audit.result import Audit
from aliaskit.analysis.design import Design
from aliaskit.analysis.records import Finding
from aliaskit.base import checks
from aliaskit.base.checks import as_list
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import showing_progress
from aliaskit.base.types import Array, Column, Estimator, Frame
from aliaskit.data.levels import Levels
from aliaskit.data.outcome import as_series
from aliaskit.encoders.lookup import Lookup
from aliaskit.gain_lost.losses import Losses
from aliaskit.hashing.vw_labels import as_the_job_learns
from aliaskit.io.counts import Counts
from aliaskit.io.covariates import covariate_forms
from aliaskit.io.frames import Table


@showing_progress("Auditing")
def audit(
    data: Frame,
    features: Any = None,
    *,
    encoder: Estimator = None,
    y: str | Column = None,
    covariates: Any = None,
    weights: str | Column = None,
    offset: str | Column = None,
    family: str | None = None,
    event: object = None,
    counts: str | None = None,
    new_data: Frame = None,
    weighting: str | None = None,
    frequency_ratio: float = 19,
    cv: int = 5,
    random_state: int = 0,
) -> Audit:
    """Find out which levels share columns under an encoder, what that costs a model, and what to change.

    Parameters
    ----------
    data : frame, array, list, or the result of `from_counts`
        pandas, or any frame that narwhals reads, eager or lazy. Without `y`, only counts leave the frame's engine.
    features : name or list of names
        By default, every column without another role.
    encoder : transformer
        One of ours, FeatureHasher, HashingVectorizer, HashingEncoder, OneHotEncoder, or any transformer that gives
        each level fixed columns or an index. Crosses and quantities are read from it, and it is never changed. The
        default is `HashEncoder()`.
    y : name or array
        The outcome. With it, `gain_lost` is measured on the rows, which stream. Without it, that is a forecast.
    covariates, weights, offset, family, event
        As for `effects`. Weights also weigh the levels, with or without `y`.
    counts : name
        A column saying how many rows each row stands for.
    new_data : frame
        Later rows, on which to measure unseen levels. Without it they are estimated by Good-Turing, or measured on
        `data` if the encoder holds a table that was fitted on other rows.
    weighting : "count", "tfidf" or None
        For a HashingVectorizer. A token weighs the sum of the squares of what the vectorizer writes for it, unless
        this asks for its count, or for the sum of its squared TF-IDF values.
    frequency_ratio, cv
        The threshold for near-zero variance, and the number of folds behind `p_zero_cv`.
    random_state : int
        Seeds the order in which rows are measured.

    Returns
    -------
    Audit

    Examples
    --------
    >>> from aliaskit import HashEncoder
    >>> found = audit(["yew", "yew", "yew", "birch"], "tree", encoder=HashEncoder(8, "sklearn-string"))
    >>> found.explain("tree", "birch")[["level", "column", "column_share"]].to_numpy().tolist()
    [['yew', 6, 0.75], ['birch', 6, 0.25]]
    """
    options = {
        "frequency_ratio": checks.number("frequency_ratio", frequency_ratio, 1, np.inf),
        "cv": checks.whole_number("cv", cv, 2),
    }
    covariates = covariate_forms(covariates) or None  # An iterator can be read only once.
    data, family, weights, offset = as_the_job_learns(
        getattr(encoder, "vw_options", None), data, y, family, event, weights, offset
    )
    model: dict[str, Any] = {"covariates": covariates, "offset": offset, "family": family, "event": event}
    if y is None and (given := [name for name, value in model.items() if value is not None]):
        raise InputError(f"{option(given[0])} describes a model, so it needs an outcome. Pass {option('y')} too.")
    source = _Source.of(data, features, encoder, y, covariates, weights, offset, counts)
    encoding = _with_weighting(source.open(encoder, y), weighting)
    levels = source.count(encoding)
    encoding = encoding.fitted_to(levels)
    design = Design(levels, encoding.assign(levels, source.table), encoding.hasher)

    losses = Losses(levels)
    if y is not None:
        from aliaskit.gain_lost.validator import Meter

        roles: dict[str, Any] = {"weights": weights, "counts": source.counts, "random_state": random_state}
        losses = Losses.measured(levels, Meter.read(source.table, encoding, levels, y, **model, **roles))

    later = None if new_data is None else _later_design(encoding, source, new_data)
    origin, new_levels = _unseen_levels(design, encoding, later)
    from_rows: list[Finding] = []
    if source.given is None and not source.table.is_lazy and not encoding.reads_text:
        from_rows += level_findings.duplicates(levels, source.table)
    if later is not None:
        from_rows += level_findings.later_gaps(levels, later.levels, encoding)
    described = {"weighting": weighting or ("count" if levels.squares is None else "squares"), "unseen": origin}
    return Audit(design, encoding, losses, described | options, new_levels, tuple(from_rows))


@dataclass(frozen=True)
class _Source:
    """The user's data, and the roles of its columns. `given` is set if it is counts and not rows."""

    table: Table
    names: list[str]
    counts: str | None = None
    weights: str | Column = None
    given: Counts | None = None

    @classmethod
    def of(
        cls,
        data: Frame,
        features: Any,
        encoder: Estimator,
        y: str | Column,
        covariates: Any,
        weights: str | Column,
        offset: str | Column,
        counts: str | None,
    ) -> "_Source":
        if isinstance(data, Counts):
            if y is not None or weights is not None or counts is not None:
                raise InputError("Counts have no rows, so they take no y, weights or counts. Pass the rows for those.")
            table = data.examples()
            return cls(table, table.features(features), given=data)
        table = Table(as_table_data(data, features, encoder), rename=features)

        def named(value: object, role: str) -> list[str]:
            return table.find(value, role) if isinstance(value, str) else []

        roles = {
            "the counts": table.find(as_list(counts), "counts column"),
            "the outcome": named(y, "outcome"),
            "the weights": named(weights, "weights column"),
            "the offset": named(offset, "offset column"),
            "a covariate": table.find(list(covariate_forms(covariates)), "covariate"),
        }
        names = table.features(features_of(encoder, table) if features is None else features, roles)
        return cls(table, names, next(iter(roles["the counts"]), None), weights)

    def open(self, encoder: Estimator, y: str | Column) -> Encoding:
        if self.given is not None and hasattr(encoder, "fit") and not type(encoder).__module__.startswith("aliaskit."):
            from aliaskit.adapters.reading import require_no_fit

            require_no_fit(encoder)
        return open_encoding(encoder, self.table, self.names, self.counts, y, self.weights)

    def count(self, encoding: Encoding) -> Levels:
        if self.given is not None:
            return self.given.levels(encoding.plan, encoding.spelling)
        if self.weights is None or isinstance(self.weights, str):
            return encoding.count(self.table, self.counts, self.weights)
        # Weights that came as an array join the features as a column, under a name that is none of theirs.
        columns = [*self.names, *filter(None, [self.counts])]
        table = self.table.with_rows(columns, "Weighing rows by an array")
        name = "weights" + "_" * max(map(len, columns))
        frame = table.to_pandas(columns)
        frame[name] = as_series(self.weights, "weights", table.n_rows)
        return encoding.count(Table(pd.DataFrame(frame)), self.counts, name)


def _with_weighting(encoding: Encoding, weighting: str | None) -> Encoding:
    if weighting is None:
        return encoding
    if checks.choice("weighting", weighting, ("count", "tfidf")) == "tfidf" and not encoding.reads_text:
        raise InputError("weighting='tfidf' needs documents. Pass a HashingVectorizer as the encoder.")
    return replace(encoding, weighting=weighting)


def _later_design(encoding: Encoding, source: _Source, new_data: Frame) -> Design:
    if isinstance(new_data, Counts):
        later = _Source(new_data.examples(), source.names, given=new_data)
    else:
        table = Table(as_later_table_data(new_data, source.names, encoding), "new_data", rename=source.table.names)
        later = _Source(table, source.names, source.counts if source.counts in table.names else None)
    later.table.find(source.names, "feature in new_data")
    levels = later.count(encoding)
    return Design(levels, encoding.assign(levels, later.table))


def _unseen_levels(design: Design, encoding: Encoding, later: Design | None) -> tuple[str, dict[str, Array] | None]:
    """Where the figures on unseen levels come from, and their counts if they were measured."""
    names = design.levels.names
    if later is not None:
        return "measured on new_data", unseen.observed(design, later, names)
    if isinstance(encoding.rule, Lookup) and encoding.rule.levels is not design.levels:
        fitted = encoding.rule.levels
        audited_names = {fitted_name: name for name, fitted_name in encoding.fitted_names.items()}
        trained = Design(fitted.renamed(audited_names), encoding.rule.assign(fitted))
        found = unseen.observed(trained, design, names)
        if fitted.n_rows != design.levels.n_rows or found["unseen_rows"].any():
            return "measured against the encoder's table", found
    return "Good-Turing estimate", None
