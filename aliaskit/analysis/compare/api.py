"""The function `compare`: one model, many encodings, each fitted and scored on the same folds."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.adapters.opening import as_table_data, features_of
from aliaskit.adapters.reading import columns_only_for_fit
from aliaskit.analysis.audit.api import audit
from aliaskit.analysis.audit.result import Audit
from aliaskit.analysis.compare.design import SharedDesign, Widths, code_in_order
from aliaskit.analysis.compare.fold import Fold, Study
from aliaskit.analysis.compare.lineup import Contender, Request, line_up
from aliaskit.analysis.compare.models import EstimatorLearner, Learner, Ridge
from aliaskit.analysis.compare.names import HASHES, OWN_ROW
from aliaskit.analysis.compare.refitting import coefficient_tables
from aliaskit.analysis.compare.result import Comparison
from aliaskit.analysis.compare.scoring import FoldScore, NullDeviance, Scorer, score_table
from aliaskit.analysis.compare.user_encoders import reads_text
from aliaskit.analysis.records import Standing
from aliaskit.base.blas import serial_blas
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import showing_progress
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Array, Column, Estimator, Frame
from aliaskit.data.response import Response
from aliaskit.gain_lost.copies import times_repeated
from aliaskit.hashing.options import HashOptions
from aliaskit.hashing.vw_labels import as_the_job_learns
from aliaskit.io.frames import Table
from aliaskit.io.roles import Roles
from aliaskit.io.sample import Sample, require_outcome
from aliaskit.models.folds import LazySplit, Nesting, Splitter, generator, group_codes, lazy_splits
from aliaskit.models.holdout import HoldOut, read_hold_out

MAX_CLASSES = 100
_ENTRIES_AT_ONCE = 10_000_000  # Folds are worked on together while they hold no more than this.


@showing_progress("Comparing")
def compare(
    data: Frame,
    features: str | Sequence[str] | None = None,
    y: str | Column = None,
    *,
    n_columns: Widths = None,
    encoder: Estimator = None,
    covariates: object = None,
    weights: str | Column = None,
    offset: str | Column = None,
    event: object = None,
    family: str | None = None,
    cv: Splitter = 5,
    groups: str | Column = None,
    time: str | Column = None,
    encoders: object = None,
    model: Estimator = None,
    random_state: object = 0,
    **design: Any,
) -> Comparison:
    """Hold the model fixed, vary the encoding, and score each on held-out rows.

    The model is a ridge linear, logistic or Poisson regression whose penalty is tuned inside the training
    folds. Encoders are fitted inside the folds too, and those that use the outcome are cross-fitted.

    Parameters
    ----------
    data, features, y, covariates, weights, offset, event, family
        As for `effects`. An outcome may have up to 100 classes. Weights count in the fit, in the scores, and in the
        rows "target" and "effect-aware". Other people's transformers are not given them.
    n_columns : int, list of ints, dict or None
        The budget of the pooled, hashed and allocating encoders. A list gives curves, and a dict gives the hash a
        table for each feature. By default it is the width of `encoder`, or 1024.
    encoder : transformer or None
        The hasher that you run. It sets the design in place of the arguments below, and is the row "encoder".
    cv : int, splitter or (train, test) pairs
        Groups and time order also reach the inner folds that tune the penalty. To predict the future on several
        folds, pass `TimeSeriesSplit()` on rows that are sorted oldest first. With such folds and `groups`, a group that
        a cut divides leaves that fold's training rows. If that takes most of them, the call is refused.
    groups : name or array
        Rows of one group are never on both sides of a fold, and errors allow for their being alike.
    time : name or array
        Each row's time. In place of `cv`, there is then one cut, the same as in `audit`: the earliest 80% of the rows
        train, and the rest are scored.
    encoders : dict or list
        Your own transformers, which join the built-in ones and keep their own crosses. Naming built-in ones keeps
        just those. With only text vectorizers here, the first is the reference in place of one-hot.
    model : estimator
        Your own model, used as it is. For classes it needs `predict_proba`, and for weights or a Poisson offset it
        needs `sample_weight` in `fit`. A binomial offset needs the ridge.
    random_state : int
        One value gives one table.
    **design
        Any other argument of `HashEncoder` that describes a design, such as `crosses`, `numeric`, `scheme` or
        `n_hashes`. Every built-in row sees the features that these make, and the hashed rows use this hash. A
        numeric feature keeps its value in every row of the table, and is not rescaled.

    Returns
    -------
    Comparison
        The scores in `table`, with a `verdict` and `advice`.

    Examples
    --------
    >>> rows = {"a": [0, 0, 1, 1] * 30, "b": [0, 1, 0, 1] * 30, "y": [3, 7, 7, 3] * 30}
    >>> found = compare(rows, y="y", crosses=2, encoders=["signed-hash"])
    >>> found.table[["n_columns", "retained"]].round(2).reset_index().to_numpy().tolist()
    [['none', 0, 0.0], ['one-hot', 8, 1.0], ['signed-hash', 1024, 1.0]]
    """
    for name in design.keys() - set(HashOptions.names()):
        raise TypeError(f"compare() got an unexpected keyword argument {name!r}")
    require_outcome(y, "compare")
    rng = generator(random_state)
    data = as_table_data(data, features, encoder)
    wanted = features_of(encoder, Table(data)) if features is None and encoder is not None else features
    job = getattr(encoder, "vw_options", None) if design.get("vw_options") is None else design["vw_options"]
    data, family, weights, offset = as_the_job_learns(job, data, y, family, event, weights, offset)
    given = {"y": y, "weights": weights, "offset": offset, "groups": groups, "time": time}
    roles = Roles.resolve(Table(data, rename=wanted), wanted, covariates, **given).in_memory("compare")
    sample = Sample.of(roles, family, event)
    response = _checked(sample.response)
    table = Table(sample.features)
    shared = SharedDesign.read(table, n_columns, design, encoder, response.values)
    request = Request.read(encoders, encoder, shared)
    own_model = None if model is None else EstimatorLearner.checked(model, response)

    splits, nesting, held_out = _folds(cv, roles, sample, rng)
    rows = code_in_order(shared.encoding, table) if request.needs_rows or encoder is not None else None
    contenders = line_up(request, encoder, shared, rows, sample)
    study = Study(rows, response, sample.covariates, nesting)
    learner = own_model or Ridge(study)

    with serial_blas():
        scores = _cross_validate(study, contenders, learner, splits)
        is_text = any(map(reads_text, request.own.values()))
        covariate_table, level_table = coefficient_tables(study, contenders, learner, scores, not is_text)
    seed = int(random_state) if isinstance(random_state, Integral) else None
    parameters = sample.describe() | held_out
    parameters |= {
        "n_columns": shared.widths,
        "model": "ridge" if model is None else type(model).__name__,
        "random_state": seed,
        "design": shared.describe(),
        "subject": HASHES[shared.hasher.signed] if encoder is None else OWN_ROW,
        "encoder_is_hash": shared.is_own_hash,
    }
    # The audit runs later, so it gets a copy of the rows, which the caller cannot change meanwhile.
    also_read = [name for name in columns_only_for_fit(encoder) if name in roles.table.names]
    columns = [*roles.features, *roles.named.values(), *roles.covariates, *also_read]
    kept = roles.table.to_pandas(list(dict.fromkeys(columns)))
    arguments: dict[str, Any] = {argument: roles.given(argument) for argument in given}
    arguments |= {"covariates": roles.covariates, "family": family, "event": event, "random_state": seed or 0}
    arguments["model"] = model
    if nesting.time is not None and time is None:
        arguments |= {"time": _for_every_row(nesting.time, sample), "groups": None}
    audit_row = partial(_audit_row, partial(audit, kept, roles.features, **arguments), encoder, shared)
    return Comparison(parameters, {"table": scores, "covariates": covariate_table, "levels": level_table}, audit_row)


def _folds(
    cv: Splitter, roles: Roles, sample: Sample, rng: np.random.Generator
) -> tuple[list[LazySplit], Nesting, dict[str, Any]]:
    """The outer folds, how to split them again, and their description for the result's parameters."""
    n_rows = len(sample.response)
    if "time" in roles.sources:
        if not isinstance(cv, Integral):
            raise InputError(f"{option('time')} makes one cut, so it takes no splitter. Leave out one of the two.")
        hold_out = read_hold_out(roles, rng)
        place = hold_out.places(roles)[sample.is_kept]
        splits = lazy_splits(hold_out.splits(place, rng), sample.response.values, None, rng)
        nesting = Nesting(None, int(rng.integers(2**31)), place, is_one_cut=True)
        return splits, nesting, hold_out.describe() | {"cv": "one cut in time"}
    groups = group_codes(sample.groups, n_rows)
    held_out: dict[str, Any] = HoldOut().describe()
    if groups is not None:
        held_out = {"hold_out": "groups", "groups": roles.sources["groups"]}
    elif isinstance(cv, Integral) and (copies := _groups_of_copies(roles, sample)) is not None:
        groups = copies
        held_out["times_repeated"] = n_rows // (int(copies.max()) + 1)
    splits = lazy_splits(cv, sample.response.values, groups, rng, sample.is_kept)
    nesting = Nesting(groups, int(rng.integers(2**31)))
    if not isinstance(cv, Integral):
        nesting = Nesting.like([make() for make in splits], n_rows, groups, nesting.seed)
        held_out["hold_out"] = "folds"
    manner = ", in time order" * nesting.in_time_order + ", by group" * (groups is not None)
    return splits, nesting, held_out | {"cv": f"{len(splits)} folds{manner}"}


def _groups_of_copies(roles: Roles, sample: Sample) -> Array | None:
    """If every row is repeated k times, a group for each k copies. Apart, they would pass for a gain."""
    if np.gcd.reduce(np.unique(sample.response.values, return_counts=True)[1]) == 1:  # A quick way to rule it out.
        return None
    rows = pd.factorize(roles.whole_rows()[sample.is_kept])[0]
    n_each = times_repeated(np.bincount(rows))
    return np.argsort(np.argsort(rows, kind="stable")) // n_each if n_each > 1 else None


def _for_every_row(values: Array, sample: Sample) -> Array:
    """From a value for each complete row to one for each row of the data."""
    found = np.full(len(sample.is_kept), np.nan)
    found[sample.is_kept] = values
    return found


def _audit_row(audit_rows: Callable[..., Audit], encoder: Estimator, shared: SharedDesign, row: pd.Series) -> Standing:
    """The standing that `audit` gives the user's encoder, or one of the hashed rows."""
    if row.name != OWN_ROW:
        hasher = shared.hasher_at(int(row["n_columns"]), signed=row.name == "signed-hash")
        signed = shared.options.signed if hasher.signed == shared.hasher.signed else hasher.signed
        encoder = replace(shared.options.at_width_of(hasher), signed=signed)
    return audit_rows(encoder=encoder).standing


def _checked(response: Response) -> Response:
    """With weights of mean 1, so that their unit does not matter to the penalty."""
    if len(response.classes) > MAX_CLASSES:
        raise InputError(
            f"The outcome has {len(response.classes):,} classes, past the limit of {MAX_CLASSES} for compare, which "
            f"fits a model for each. Name one in {option('event')}, or merge the rare ones."
        )
    if response.weights is None:
        return response
    return replace(response, weights=response.weights / response.weights.mean())


def _cross_validate(
    study: Study, contenders: Sequence[Contender], learner: Learner, splits: Sequence[LazySplit]
) -> pd.DataFrame:
    labels = [(contender.name, budget) for contender in contenders for budget in contender.budgets]
    n_entries = len(study.response) + (int(study.rows.levels.count.sum()) if study.rows else 0)
    batches = blocks(len(splits), _ENTRIES_AT_ONCE // n_entries)
    baselines: list[NullDeviance] = []
    by_fold: list[list[FoldScore]] = []
    for at, batch in enumerate(batches, 1):
        task = "Cross-validating" if len(batches) == 1 else f"Cross-validating, part {at} of {len(batches)}"
        folds = [_fold(study, make) for make in splits[batch]]
        baselines += map(NullDeviance.of, folds)
        by_fold += _score_folds(folds, contenders, learner, task)
        del folds
    scorer = Scorer.of(baselines, study.response, study.nesting.groups)
    return score_table(labels, list(zip(*by_fold, strict=True)), baselines, scorer)


def _fold(study: Study, make_split: LazySplit) -> Fold:
    fold = study.fold(*make_split())
    if np.ptp(fold.train.response.values) == 0:
        raise InputError(
            f"{option('cv')} gives a fold whose training rows all have one outcome. Use fewer folds, or stratified "
            "ones."
        )
    return fold


def _score_folds(
    folds: Sequence[Fold], contenders: Sequence[Contender], learner: Learner, task: str
) -> list[list[FoldScore]]:
    """For each fold, the score of each row of the table."""

    def score(job: tuple[Contender, int]) -> list[FoldScore]:
        contender, at = job
        return [FoldScore.of(prediction, folds[at]) for prediction in learner.predict(contender, folds[at])]

    # The last contenders take longest, so they start first.
    jobs = [(contender, at) for contender in contenders[::-1] for at in range(len(folds))]
    by_fold: list[list[FoldScore]] = [[] for _ in folds]
    for (_, at), scores in zip(jobs, in_threads(score, jobs, task), strict=True):
        by_fold[at][:0] = scores
    return by_fold
