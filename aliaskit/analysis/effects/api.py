"""`effects`: find what an encoding does to a model's coefficients.

It reads the rows, lets the encoder assign their levels to columns, and fits the model twice: on those columns, and on
one-hot columns. The result compares the two fits.
"""

from copy import deepcopy

import numpy as np
import pandas as pd

from aliaskit.adapters.opening import as_table_data, features_of, open_encoding
from aliaskit.analysis.design import Design
from aliaskit.analysis.effects.result import Effects
from aliaskit.analysis.effects.tables import Tables
from aliaskit.analysis.effects.two_fits import Layout, TwoFits
from aliaskit.base import checks
from aliaskit.base.errors import InputError, option
from aliaskit.base.progress import showing_progress
from aliaskit.base.types import Column, Estimator, Frame
from aliaskit.base.wording import listing, quoted
from aliaskit.data.response import Response
from aliaskit.data.rows import Rows
from aliaskit.hashing.vw_labels import as_the_job_learns
from aliaskit.io.covariates import Terms
from aliaskit.io.frames import Table
from aliaskit.io.sample import read_sample
from aliaskit.models.sandwich import Clustering, Clusters
from aliaskit.models.separation import find_separation

ERRORS = ("robust", "classical")


@showing_progress("Fitting")
def effects(
    data: Frame,
    features: object = None,
    y: str | Column = None,
    *,
    encoder: Estimator = None,
    covariates: object = None,
    family: str | None = None,
    event: object = None,
    weights: str | Column = None,
    offset: str | Column = None,
    clusters: str | list[str] | Column = None,
    errors: str = "robust",
    penalty: float | None = None,
    random_state: int | None = 0,
) -> Effects:
    """Fit the same rows on the encoded columns and on one-hot columns, each with an intercept and the covariates.

    Rows with a missing outcome, covariate, weight, offset or cluster, or with a weight of 0, are dropped and counted.

    Parameters
    ----------
    data, features, encoder
        As for `audit`. Crosses, lists and numeric features come from the encoder. The rows must fit in memory.
    y : name or array
        Two labels, booleans, 0/1, -1/1 and 1/2 are binomial, and other numbers gaussian, unless `family` says.
    covariates : name, list of names, or mapping from name to form
        A form is "numeric", "categorical", "spline" or "bins", or a pair such as ("bins", 20). By default a spline is
        cubic with 8 knots at quantiles, and there are 10 bins of equal counts.
    family : {"gaussian", "binomial", "poisson"}
        Poisson also takes rates and overdispersed counts.
    event : label
        The value of `y` to set against all others. An outcome of several classes needs it.
    weights : name or array
        Each row's weight in the fit, which may be fractional. Robust errors do not depend on their units.
    offset : name or array
        A known part of the linear predictor, such as the log of each row's exposure.
    clusters : name, array, or a list of two of those
        Groups whose rows may be correlated. Two give two-way errors, as for firms and years. They apply to every error
        and test. Without them, a covariate's errors are clustered by the feature that has the fewest effective
        clusters, and also by a second feature if its rows are clearly correlated. Features of under 8 levels are
        passed over.
    errors : {"robust", "classical"}
        Robust errors and tests allow for unequal variance, skew and overdispersion. Classical ones are the textbook's.
    penalty : float
        A ridge on the level columns alone, added to the deviance. By default 0 for gaussian, and estimated
        from the data for the others. Under a penalty that you set, covariates stand as fitted, and `shift_se` grows
        to cover what shrinkage adds.
    random_state : int
        Seeds the bootstrap of the test against one-hot, and the sampled errors of levels in large designs.

    Returns
    -------
    Effects

    Examples
    --------
    >>> import aliaskit as ak
    >>> trees = ["yew", "birch"] * 20
    >>> heights = [9, 20, 11, 22] * 10
    >>> ak.effects(trees, "tree", heights, encoder=ak.HashEncoder(8, "sklearn-string"))
    <Effects: gaussian, 40 rows; 1 of 1 tested columns harmful>
    """
    is_classical = _is_classical(errors, clusters)
    if penalty is not None:
        penalty = checks.number("penalty", penalty, 0, 1e12)
    if random_state is not None:
        random_state = checks.whole_number("random_state", random_state, 0, 2**63)
    data = as_table_data(data, features, encoder)
    if features is None:
        features = features_of(encoder, Table(data))
    data, family, weights, offset = as_the_job_learns(
        getattr(encoder, "vw_options", None), data, y, family, event, weights, offset
    )
    ways = _cluster_columns(clusters, data)
    sample = read_sample(
        data, features, y, covariates, family, "effects", weights=weights, offset=offset, event=event, **ways
    )
    _refuse_classes(sample.response)

    # Tables are computed later, so they must not share arrays that the user may change.
    separation = find_separation(deepcopy(sample.covariates), sample.response)
    kept = separation.is_kept if separation.n_rows else slice(None)
    response = deepcopy(sample.response.take(kept))
    terms = Terms.of(separation.covariates, len(sample.response)).take(kept)
    design, rows, label = _encode(sample.features[kept], encoder, response)

    fits = TwoFits.fitted(Layout.of(design, rows, response), response, terms, penalty, is_classical)
    names = [str(getattr(column, "name", None) or sample.sources.get(role)) for role, column in ways.items()]
    given = tuple(map(Clusters, names, response.clusters))
    clustering = Clustering(given) if given else Clustering()
    seed = int(np.random.default_rng(random_state).integers(2**63))
    parameters = sample.describe() | {
        "encoder": label,
        "n_columns": design.assignment.n_columns,
        "errors": errors,
        "penalty": fits.penalty,
        "random_state": random_state,
    }
    return Effects(design, parameters, Tables(fits, terms, separation, clustering, sample.n_dropped, seed))


def _cluster_columns(clusters: str | list[str] | Column, data: Frame) -> dict[str, str | Column]:
    """`clusters` as one or two roles, each a name or a value for every row."""
    if isinstance(clusters, pd.DataFrame):
        clusters = [column for _, column in clusters.items()]
    if not isinstance(clusters, list | tuple):
        return {"clusters": clusters}
    if len(clusters) > 2:
        names = Table(data).names
        if all(isinstance(each, pd.Series) or (isinstance(each, str) and each in names) for each in clusters):
            raise InputError(f"{option('clusters')} takes one or two columns; got {len(clusters)}.")
        return {"clusters": clusters}  # A label for every row.
    return dict(zip(("clusters", "second_clusters"), clusters, strict=False))


def _is_classical(errors: str, clusters: str | Column) -> bool:
    is_classical = checks.choice("errors", errors, ERRORS) == "classical"
    if is_classical and clusters is not None:
        raise InputError(
            f"Classical errors take rows to be independent. Leave out {option('errors')} or {option('clusters')}."
        )
    return is_classical


def _refuse_classes(response: Response) -> None:
    if response.family == "multinomial":
        labels = listing([quoted(label) for label in response.classes])
        raise InputError(
            f"The outcome {quoted(response.name)} has {len(response.classes):,} labels ({labels}). Name one in "
            f"{option('event')} to set it against the rest, or set {option('family')} if they are numbers."
        )


def _encode(features: pd.DataFrame, encoder: Estimator, response: Response) -> tuple[Design, Rows, str]:
    """The only step that sees the encoder. It also gives the encoder's label."""
    source = Table(features.reset_index(drop=True))
    encoding = open_encoding(encoder, source, source.names, y=response.values)
    rows = encoding.code(source).in_table_order()
    encoding = encoding.fitted_to(rows.levels)
    return Design(rows.levels, encoding.assign(rows.levels, source), encoding.hasher), rows, encoding.label
