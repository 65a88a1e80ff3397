"""Build the table of occupied columns: each one's coefficient, its test, and the pattern of any harm.

There are two patterns. In cancellation, opposite effects average out. In swamping, a frequent level's effect replaces a
rare one's.
"""

import numpy as np
import pandas as pd

from aliaskit.analysis.effects import classical
from aliaskit.analysis.effects.column_tests import ColumnTests, Entries
from aliaskit.analysis.effects.noise import Noise, Units
from aliaskit.analysis.effects.significance import FALSE_DISCOVERY_RATE, q_values
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.analysis.records import SWAMPING_RATIO
from aliaskit.base.text_columns import text_column
from aliaskit.base.types import Array
from aliaskit.linalg.model_matrix import reciprocal


def column_table(
    fits: TwoFits, units: list[Units], noise: Noise, tests: ColumnTests, rng: np.random.Generator
) -> pd.DataFrame:
    layout = fits.layout
    coefficient, error = _coefficients(fits, units, noise, rng)
    q_value = q_values(tests.p_value)
    is_harmful = q_value < FALSE_DISCOVERY_RATE

    entries = Entries.of(layout.assignment, np.ones(len(layout.levels), bool))
    mass = layout.mass[entries.level]
    contribution = np.nan_to_num(fits.reference.known_effects)[entries.level] * entries.value * mass
    gross = entries.by_column(np.abs(contribution))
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
            # Opposite effects leave the coefficient with under half of their size.
            "cancellation": is_harmful & (np.abs(entries.by_column(contribution)) < gross / 2),
            "swamping": is_harmful & (heaviest >= SWAMPING_RATIO * (entries.by_column(weight) - heaviest)),
            "withheld": text_column(tests.withheld),
        }
    )


def _coefficients(fits: TwoFits, units: list[Units], noise: Noise, rng: np.random.Generator) -> tuple[Array, Array]:
    fit = fits.encoded.fit
    contrasts = fits.column_effects()
    if fits.is_classical:
        variance = contrasts.variances(fit.ridge_solver, rng)[0] * classical.residual_variance(fits, fit)
    else:
        unit, _ = contrasts.variances(fit.unshrunk.solver, rng)
        residuals = fit.unshrunk.residuals
        observed = [part.products(residuals, 1, residuals, 1) for part in units]
        by_level = np.max([noise.prior * noise.information, *observed], axis=0)
        squares = fits.layout.assignment.power(2).T
        scale = (squares @ by_level) * reciprocal(squares @ noise.information)
        variance = unit / (1 + fit.penalty * unit) * (scale if fit.unshrunk.residual_df > 0 else np.nan)
    known = np.where(contrasts.is_estimable(fit.unshrunk.solver), 1, np.nan)
    return contrasts.values(fit.coef) * known, np.sqrt(variance) * known
