"""The table of occupied columns: each one's coefficient, its test, and the pattern of any harm."""

import numpy as np
import pandas as pd

from aliaskit.analysis.effects import classical
from aliaskit.analysis.effects.column_tests import ColumnTests, Entries
from aliaskit.analysis.effects.noise import Noise
from aliaskit.analysis.effects.significance import FALSE_DISCOVERY_RATE, q_values
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.analysis.records import SWAMPING_RATIO
from aliaskit.base.text_columns import text_column
from aliaskit.base.types import Array
from aliaskit.linalg.model_matrix import reciprocal


def column_table(
    fits: TwoFits, noise: Noise, tests: ColumnTests, reference: Array, rng: np.random.Generator
) -> pd.DataFrame:
    """`reference` holds the levels' effects under one-hot."""
    layout = fits.layout
    coefficient, error = _coefficients(fits, noise, rng)
    q_value = q_values(tests.p_value)
    is_harmful = q_value < FALSE_DISCOVERY_RATE

    entries = Entries.of(layout.assignment, np.ones(len(reference), bool))
    mass = layout.mass[entries.level]
    pull = np.nan_to_num(reference)[entries.level] * entries.value * mass
    weight = entries.value**2 * mass
    heaviest = np.zeros(entries.n_columns)
    np.maximum.at(heaviest, entries.column, weight)
    return pd.DataFrame(
        {
            "column": layout.columns,
            "coefficient": coefficient,
            "se": error,
            "n_levels": entries.by_column(),
            "count": entries.by_column(layout.levels.count[entries.level]).astype(np.int64),
            "statistic": tests.statistic,
            "df": tests.df,
            "p_value": tests.p_value,
            "q_value": q_value,
            "harmful": is_harmful,
            # Opposite pulls leave the coefficient with under half of their size.
            "cancellation": is_harmful & (np.abs(entries.by_column(pull)) < entries.by_column(np.abs(pull)) / 2),
            "swamping": is_harmful & (heaviest >= SWAMPING_RATIO * (entries.by_column(weight) - heaviest)),
            "withheld": text_column(tests.withheld),
        }
    )


def _coefficients(fits: TwoFits, noise: Noise, rng: np.random.Generator) -> tuple[Array, Array]:
    fit = fits.encoded.fit
    contrasts = fits.column_effects()
    if fits.is_classical:
        variance = contrasts.variances(fit.ridge_solver, rng) * classical.residual_variance(fits, fit)
    else:
        unit = contrasts.variances(fit.unshrunk.solver, rng)
        squares = fits.layout.assignment.power(2).T
        scale = (squares @ (noise.for_tests() * noise.information)) * reciprocal(squares @ noise.information)
        variance = unit / (1 + fit.penalty * unit) * (scale if fit.unshrunk.residual_df > 0 else np.nan)
    known = np.where(contrasts.is_estimable(fit.unshrunk.solver), 1, np.nan)
    return contrasts.values(fit.coef) * known, np.sqrt(variance) * known
