"""Show how each encoder moves the covariates' coefficients and the levels' effects.

Cross-validation gives only scores. So each encoder and the model are fitted once more, on all rows, and their
coefficients are set beside those of one-hot.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from aliaskit.analysis.compare.fold import Study
from aliaskit.analysis.compare.lineup import Contender
from aliaskit.analysis.compare.models import Coefficients, Learner
from aliaskit.base.threads import in_threads
from aliaskit.base.types import Array
from aliaskit.data.distinct import example_rows
from aliaskit.data.levels import Levels


def coefficient_tables(
    study: Study, contenders: Sequence[Contender], learner: Learner, scores: pd.DataFrame, may_have_levels: bool
) -> tuple[pd.DataFrame, pd.DataFrame | None]:
    """Each encoder is refitted at the median of its folds' penalties. Several classes have no one coefficient."""
    rows = study.rows
    has_levels = may_have_levels and rows is not None and len(rows.cells) == 1 and rows.is_single
    if study.response.classes or not (study.covariates or has_levels):
        return _covariate_table(scores, [], np.empty((len(scores), 0)), np.empty((len(scores), 0))), None
    examples = example_rows(rows.codes[0]) if rows is not None and has_levels else np.zeros(1, np.intp)
    whole = study.fold(np.arange(len(study.response)), examples)

    def refit(contender: Contender) -> list[Coefficients]:
        penalties = scores.loc[[contender.name], "penalty"].fillna(1.0)
        pairs = zip(contender.encode(whole), penalties, strict=True)
        return [learner.coefficients(encoded, whole, penalty) for encoded, penalty in pairs]

    fits = [fit for by_budget in in_threads(refit, contenders[::-1], "Refitting")[::-1] for fit in by_budget]
    coefficient = np.array([fit.coefficient for fit in fits])
    covariates = _covariate_table(scores, whole.train.terms.names, coefficient, np.array([fit.se for fit in fits]))
    if rows is None or not has_levels:
        return covariates, None
    return covariates, _level_table(scores, rows.levels, np.array([fit.effect for fit in fits]))


def _covariate_table(scores: pd.DataFrame, names: list[str], coefficient: Array, se: Array) -> pd.DataFrame:
    columns = {
        "n_columns": scores["n_columns"].to_numpy().repeat(len(names)),
        "coefficient": coefficient.ravel(),
        "se": se.ravel(),
        "shift": (coefficient - coefficient[1]).ravel(),
    }
    return pd.DataFrame(
        columns, index=pd.MultiIndex.from_product([scores.index, names], names=["encoder", "covariate"])
    )


def _level_table(scores: pd.DataFrame, levels: Levels, effect: Array) -> pd.DataFrame:
    order = levels.ranking()
    effect = (effect - np.average(effect, axis=1, weights=levels.count)[:, None])[:, order]
    table = levels.table(np.tile(order, len(scores)))
    table.insert(0, "encoder", scores.index.repeat(len(levels)))
    table.insert(1, "n_columns", scores["n_columns"].to_numpy().repeat(len(levels)))
    return table.assign(effect=effect.ravel(), shift=(effect - effect[1]).ravel())
