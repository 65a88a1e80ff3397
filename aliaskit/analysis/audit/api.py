"""The function `audit`: from its arguments to the levels, their columns and, with an outcome, the measured rows.

Everything else is computed by the result, when it is first read.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.opening import as_later_table_data, as_table_data, features_of, open_encoding, read_object
from aliaskit.analysis.audit import level_findings, unseen
from aliaskit.analysis.audit.result import Audit
from aliaskit.analysis.design import Design
from aliaskit.analysis.records import Finding
from aliaskit.base import checks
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
from aliaskit.io.roles import Roles


@showing_progress("Auditing")
def audit(
    data: Frame,
    features: Any = None,
    *,
    encoder: Estimator = None,
    y: str | Column = None,
    model: Estimator = None,
    covariates: Any = None,
    weights: str | Column = None,
    offset: str | Column = None,
    family: str | None = None,
    event: object = None,
    counts: str | None = None,
    time: str | Column = None,
    groups: str | Column = None,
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
        By default, those that the encoder names, or else every column without another role. For a scikit-learn
        pipeline, they are the columns that it is given.
    encoder : transformer, pipeline, Spark stage or Keras layers
        It may be fitted or not, and it is never changed. The default is `HashEncoder()`. It can be:

        - One of ours, FeatureHasher, HashingVectorizer, HashingEncoder, OneHotEncoder, or any transformer that gives
          each level fixed columns or an index. Of these, only the hashes and FrequencyAwareEncoder can be resized.
        - FeatureHasher on its own input: dicts, pairs or lists of strings. In dicts and pairs, numbers are numeric
          features. A frame's integers may be codes, so they are refused until you cast them to text or float. If every
          list has the same length and you pass that many feature names, each position is one feature.
        - A Pipeline, ColumnTransformer or FeatureUnion. Its branches without an encoder are covariates. A step that
          learns from the outcome before an encoder, or mixes columns after one, is refused.
        - Spark ML's FeatureHasher or HashingTF, or a Pipeline or PipelineModel that holds them.
        - A Keras Hashing or HashedCrossing layer, or a dict of them by feature. A cross's key is ("a", "b").
    y : name or array
        The outcome. With it, `gain_lost` is measured on the rows, which stream. Without it, that is a forecast.
    model : estimator
        The model whose loss is reported, in place of a ridge's. By default it is the one that the pipeline ends in, or
        Vowpal Wabbit for one of its jobs. A copy is trained four times on each training set, or up to six if it
        rejects the first remedy. The rows must fit in memory, except for Spark, which trains on the cluster. A
        classifier without `predict_proba` is calibrated first. `curve`, `recommend`, `best_seed` and `size_tables`
        still use the ridge.
    covariates, weights, offset, family, event
        As for `effects`. Weights also weigh the levels, with or without `y`. Rows that lack one of these values are
        left out of the measurement, and `findings` counts them.
    counts : name
        A column saying how many rows each row stands for.
    time : name or array
        Each row's time, as numbers, dates or date text, in any order. The model is trained on the earliest 80% of the
        rows and scored on the rest, and equal times stay on one side. Rows with no time are left out. By default, it
        is the `time` of a FrequencyAwareEncoder.
    groups : name or array
        Each row's group, such as a user. No group is both trained on and scored. Rows with no group form one.
        Under `time` or `groups`, a copy of the encoder is fitted to the training rows, even if it was fitted before.
    new_data : frame
        Later rows, on which unseen levels are counted. If they hold the outcome, they are also what is scored, after
        training on all of `data`, and a fitted encoder is used as it is. That rules out `time` and `groups`.
    weighting : "count", "tfidf" or None
        For a HashingVectorizer. A token weighs the sum of the squares of what the vectorizer writes for it, unless
        this asks for its count, or for the sum of its squared TF-IDF values.
    frequency_ratio, cv
        The threshold for near-zero variance, and the number of folds behind `p_zero_cv`.
    random_state : int
        Seeds the order in which rows are measured, and the choice of groups.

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
    job = getattr(encoder, "vw_options", None)
    if new_data is not None and job is not None and np.isscalar(y) and y in Table(new_data, "new_data").names:
        new_data = as_the_job_learns(job, new_data, y, family, event, weights, offset)[0]
    data, family, weights, offset = as_the_job_learns(job, data, y, family, event, weights, offset)
    of_a_model = {"covariates": covariates, "offset": offset, "family": family, "event": event}
    of_a_model |= {"time": time, "groups": groups, "model": model}
    if y is None and (given := [name for name, value in of_a_model.items() if value is not None]):
        raise InputError(f"{option(given[0])} describes a model, so it needs an outcome. Pass {option('y')} too.")
    roles = {"y": y, "weights": weights, "offset": offset, "counts": counts, "time": time, "groups": groups}
    of_the_object = {"covariates": covariates, "model": model}
    reading = None if isinstance(data, Counts) else read_object(encoder, data, features, roles | of_the_object)
    if time is None and groups is None:
        roles["time"] = getattr(reading.encoding.encoder if reading else encoder, "time", None)
    if reading is None:
        source = _Source.of(data, features, encoder, covariates, roles)
    else:
        covariates = dict.fromkeys(reading.covariates) | (covariates or {})
        source = _Source(Roles.resolve(Table(reading.data), reading.encoding.plan.inputs, covariates, **roles))
        new_data = None if new_data is None else reading.prepare(new_data)
        model = model if reading.model is None else reading.model
    encoding = _with_weighting(reading.encoding if reading else source.open(encoder), weighting)
    levels = source.count(encoding)
    encoding = encoding.fitted_to(levels)
    design = Design(levels, encoding.assign(levels, source.table), encoding.hasher)

    later = None if new_data is None else source.later(encoding, new_data)
    if time is None and later is not None and "y" in later.roles.named:  # The encoder's own time holds out nothing.
        source = replace(source, roles=source.roles.without("time"))
    later_design = None if later is None else later.design(encoding)
    origin, new_levels = _unseen_levels(design, encoding, later_design)
    losses, own_model = Losses(levels), None
    if y is not None:
        from aliaskit.analysis.audit.measuring import Measurement

        seed = checks.whole_number("random_state", random_state, 0, 2**63)
        scored = (later.roles, later_design) if later and later_design and "y" in later.roles.named else None
        measurement = Measurement(source.roles, encoding, design, scored, encoder, seed)
        losses, own_model = measurement.with_model(model, reading.layout if reading else None, family, event)
        if roles["time"] is not None and later is None and losses.validator is not None:
            new_levels = unseen.after_the_cut(design, *losses.validator.earlier_and_later())
            origin = "measured on the latest rows"
            losses = replace(losses, outcome={**losses.outcome, "unseen_by_time": True})

    from_rows: list[Finding] = []
    if source.given is None and not source.table.is_lazy and not encoding.reads_text:
        from_rows += level_findings.duplicates(levels, source.table)
        from_rows += level_findings.possible_codes(encoding, source.table)
    if later_design is not None:
        from_rows += level_findings.missing_only_later(levels, later_design.levels, encoding)
        from_rows += unseen.find_constant_features(levels, later_design.levels)
    described = {"weighting": weighting or ("count" if levels.squares is None else "squares"), "unseen": origin}
    return Audit(design, encoding, losses, described | options, new_levels, tuple(from_rows), own_model)


@dataclass(frozen=True)
class _Source:
    """The user's data, and the roles of its columns. `given` is set if it is counts and not rows."""

    roles: Roles
    given: Counts | None = None

    @classmethod
    def of(cls, data: Frame, features: Any, encoder: Estimator, covariates: Any, roles: Mapping[str, Any]) -> "_Source":
        if isinstance(data, Counts):
            if any(roles[argument] is not None for argument in ("y", "weights", "counts")):
                raise InputError("Counts have no rows, so they take no y, weights or counts. Pass the rows for those.")
            return cls(Roles.resolve(data.examples(), features), data)
        table = Table(as_table_data(data, features, encoder), rename=features)
        wanted = features_of(encoder, table) if features is None else features
        return cls(Roles.resolve(table, wanted, covariates, **roles))

    @property
    def table(self) -> Table:
        return self.roles.table

    def open(self, encoder: Estimator) -> Encoding:
        if self.given is not None and hasattr(encoder, "fit") and not type(encoder).__module__.startswith("aliaskit."):
            from aliaskit.adapters.reading import require_no_fit

            require_no_fit(encoder)
        counts, y, weights = map(self.roles.given, ("counts", "y", "weights"))
        return open_encoding(encoder, self.table, self.roles.features, counts, y, weights)

    def count(self, encoding: Encoding) -> Levels:
        if self.given is not None:
            return self.given.levels(encoding.plan, encoding.spelling)
        counts = self.roles.named.get("counts")
        if "weights" not in self.roles.arrays:
            return encoding.count(self.table, counts, self.roles.named.get("weights"))
        # Weights that came as an array join the features as a column, under a name that is none of theirs.
        columns = [*self.roles.features, *filter(None, [counts])]
        table = self.table.with_rows(columns, "Weighing rows by an array")
        name = "weights" + "_" * max(map(len, columns))
        frame = table.to_pandas(columns)
        frame[name] = as_series(self.roles.arrays["weights"], "weights", table.n_rows)
        return encoding.count(Table(pd.DataFrame(frame)), counts, name)

    def later(self, encoding: Encoding, new_data: Frame) -> "_Source":
        """`new_data`, with the roles of a model if it holds the outcome, and otherwise with just the features."""
        roles = self.roles
        given = new_data if isinstance(new_data, Counts) else None
        if given is not None:
            table = given.examples()
        else:
            table = Table(as_later_table_data(new_data, roles.features, encoding), "new_data", rename=self.table.names)
        table.find(roles.features, "feature in new_data")
        named = {"counts": roles.named["counts"]} if roles.named.get("counts") in table.names else {}
        # Rows that wait for their outcome often have its column already, with every value missing.
        if given is not None or roles.outcome_name not in table.names or table.is_all_missing(roles.outcome_name):
            return _Source(Roles(table, roles.features, {}, named, {}), given)
        if "offset" in roles.arrays:
            raise InputError(f"To score {option('new_data')}, pass {option('offset')} as the name of a column.")
        table.find(list(roles.covariates), "covariate in new_data")
        table.find(roles.named.get("offset"), "offset column in new_data")
        named |= {name: roles.named[name] for name in ("weights", "offset") if roles.named.get(name) in table.names}
        return _Source(Roles(table, roles.features, roles.covariates, named | {"y": roles.outcome_name}, {}))

    def design(self, encoding: Encoding) -> Design:
        levels = self.count(encoding)
        return Design(levels, encoding.assign(levels, self.table))


def _with_weighting(encoding: Encoding, weighting: str | None) -> Encoding:
    if weighting is None:
        return encoding
    if checks.choice("weighting", weighting, ("count", "tfidf")) == "tfidf" and not encoding.reads_text:
        raise InputError("weighting='tfidf' needs documents. Pass a HashingVectorizer as the encoder.")
    return replace(encoding, weighting=weighting)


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
