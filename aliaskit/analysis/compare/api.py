"""One model, many encodings, scored on held-out rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from aliaskit.adapters.opening import as_table_data, features_of
from aliaskit.analysis.compare.describing import describe
from aliaskit.analysis.compare.design import SharedDesign, Widths, code_in_order
from aliaskit.analysis.compare.fold import Fold, Study
from aliaskit.analysis.compare.lineup import Contender, Request, line_up
from aliaskit.analysis.compare.models import Learner, OwnModel, Ridge
from aliaskit.analysis.compare.refitting import coefficient_tables
from aliaskit.analysis.compare.result import Comparison
from aliaskit.analysis.compare.scoring import Baseline, FoldScore, Scorer, score_table
from aliaskit.analysis.compare.user_encoders import reads_text
from aliaskit.base.blas import serial_blas
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import showing_progress
from aliaskit.base.threads import blocks, in_threads
from aliaskit.base.types import Column, Estimator, Frame
from aliaskit.data.response import Response
from aliaskit.hashing.vw_labels import as_the_job_learns
from aliaskit.io.frames import Table
from aliaskit.io.sample import read_sample
from aliaskit.models.folds import LazySplit, Nesting, Splitter, generator, group_codes, lazy_splits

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
    encoders: object = None,
    model: Estimator = None,
    random_state: object = 0,
    crosses: int | Sequence[Sequence[str]] | None = None,
    numeric: Sequence[str] | None = None,
    split: Mapping[str, str] | None = None,
    shared: Sequence[Sequence[str]] | None = None,
    drop: Sequence[str] | None = None,
    scheme: str | None = None,
    signed: bool | None = None,
    seed: int | None = None,
    per_feature: bool | None = None,
    n_hashes: int | None = None,
    missing: str | None = None,
    salt: int | Sequence[int] | None = None,
    mask: str | int | None = None,
    vw_options: str | None = None,
) -> Comparison:
    """Hold the model fixed, vary the encoding, and score each on held-out rows.

    The model is a ridge linear, logistic or Poisson regression whose penalty is tuned inside the training
    folds. Encoders are fitted inside the folds too, and those that use the outcome are cross-fitted.

    Parameters
    ----------
    data, features, y, covariates, weights, offset, event, family
        As for `effects`. An outcome may have several classes.
    n_columns : int, list of ints, dict or None
        The budget of the pooled, hashed and allocating encoders. A list gives curves, and a dict gives the hash a
        table for each feature. By default it is the width of `encoder`, or 1024.
    encoder : transformer or None
        The hasher that you run. It sets the design in place of the arguments below, and is the row "encoder".
    cv : int, splitter or (train, test) pairs
        Groups and time order reach the inner folds.
    groups : name or array
        Rows of one group are never on both sides of a fold, and errors allow for their being alike.
    encoders : dict or list
        Your own transformers, which join the built-in ones and keep their own crosses. Naming built-in ones keeps
        just those.
    model : estimator
        Your own model, used as it is. For classes it needs `predict_proba`.
    random_state : int
        One value gives one table.
    crosses, numeric, split, shared, drop
        As for `HashEncoder`. Every built-in row sees the features that they make.
    scheme, signed, seed, per_feature, n_hashes, missing, salt, mask, vw_options
        As for `HashEncoder`. They set the hash of the hashed rows.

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
    arguments = {
        "crosses": crosses,
        "numeric": numeric,
        "split": split,
        "shared": shared,
        "drop": drop,
        "scheme": scheme,
        "signed": signed,
        "seed": seed,
        "per_feature": per_feature,
        "n_hashes": n_hashes,
        "missing": missing,
        "salt": salt,
        "mask": mask,
        "vw_options": vw_options,
    }
    rng = generator(random_state)
    data = as_table_data(data, features, encoder)
    wanted = features_of(encoder, Table(data)) if features is None and encoder is not None else features
    job = getattr(encoder, "vw_options", None) if vw_options is None else vw_options
    data, family, weights, offset = as_the_job_learns(job, data, y, family, event, weights, offset)
    sample = read_sample(
        data, wanted, y, covariates, family, "compare", groups=groups, weights=weights, offset=offset, event=event
    )
    response = _checked(sample.response)
    table = Table(sample.features)
    design = SharedDesign.read(table, n_columns, arguments, encoder, response.values)
    request = Request.read(encoders, encoder, design)
    own_model = None if model is None else OwnModel.checked(model, response)

    clusters = group_codes(sample.groups, len(response))
    splits = lazy_splits(cv, response.values, clusters, rng, sample.is_kept)
    nesting = Nesting(clusters, int(rng.integers(2**31)))
    if not isinstance(cv, Integral):
        nesting = Nesting.like([make() for make in splits], len(response), clusters, nesting.seed)
    rows = code_in_order(design.encoding, table) if request.needs_rows or encoder is not None else None
    contenders = line_up(request, encoder, design, rows, sample)
    study = Study(rows, response, sample.covariates, nesting)
    learner = own_model or Ridge(study)

    with serial_blas():
        scores = _cross_validate(study, contenders, learner, splits)
        is_text = any(map(reads_text, request.own.values()))
        covariate_table, level_table = coefficient_tables(study, contenders, learner, scores, not is_text)
    parameters = sample.describe() | {
        "n_columns": design.widths,
        "cv": f"{len(splits)} folds" + ", in time order" * nesting.in_time_order + ", by group" * (groups is not None),
        "model": "ridge" if model is None else type(model).__name__,
        "random_state": int(random_state) if isinstance(random_state, Integral) else None,
    }
    parameters |= describe(design, encoder, rows, sample.covariates, scheme is not None or signed is not None)
    return Comparison(parameters, {"table": scores, "covariates": covariate_table, "levels": level_table})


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
    baselines: list[Baseline] = []
    by_fold: list[list[FoldScore]] = []
    for at, batch in enumerate(batches, 1):
        task = "Cross-validating" if len(batches) == 1 else f"Cross-validating, part {at} of {len(batches)}"
        folds = [_fold(study, make) for make in splits[batch]]
        baselines += map(Baseline.of, folds)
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
