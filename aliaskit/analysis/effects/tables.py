"""The tables of `effects`, from the two fits."""

from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.audit.findings import SWAMPING_RATIO, look_alikes
from aliaskit.analysis.effects.column_tests import FALSE_DISCOVERY_RATE, q_values, tail_probability
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.base.types import Array
from aliaskit.fitting.contrasts import Uncertainty
from aliaskit.fitting.solver import MAX_DENSE


def _p_values(fits: TwoFits, estimate: Array, error: Array, negligible: Array | float) -> Array:
    """Two-sided, and NaN where tests are withheld or the estimate is only rounding."""
    is_tested = (np.abs(estimate) > negligible) & (not fits.withheld)
    z = np.divide(
        estimate, np.maximum(error, 1e-6 * np.abs(estimate)), out=np.full(len(error), np.nan), where=is_tested
    )
    df = fits.calibration.n_draws - 1 if fits.calibration else fits.residual_df if fits.is_linear else None
    return tail_probability(z**2, 1, df)


def covariate_table(fits: TwoFits, names: list[str]) -> pd.DataFrame:
    (encoded, encoded_se), (reference, reference_se) = fits.encoded.covariates(), fits.reference.covariates()
    correction, simulated = np.zeros(len(names)), fits.calibration
    if simulated is None:
        shift_se = fits.shift_error()
    else:
        # The part of the gap that comes from shrinkage and sparse levels, and not from aliasing.
        artefact = encoded - reference - simulated.shift
        if fits.reference.unshrunk is None:  # The user chose the penalty, so their coefficients stand as fitted.
            shift_se = np.hypot(simulated.shift_se, artefact)
        else:
            correction, shift_se = np.nan_to_num(artefact), simulated.shift_se
    shift = encoded - reference - correction
    shift_se = np.where(np.isnan(shift), np.nan, shift_se)
    columns = {
        "encoded": encoded,
        "encoded_se": encoded_se,
        "reference": reference + correction,
        "reference_se": reference_se,
        "shift": shift,
        "shift_se": shift_se,
        "p_value": _p_values(fits, shift, shift_se, 1e-7 * np.abs(encoded) + 1e-3 * np.nan_to_num(encoded_se)),
        "correction": correction,
        "estimable": ~np.isnan(shift),
    }
    return pd.DataFrame(columns, index=pd.Index(names, name="covariate", dtype="str"))


def level_table(fits: TwoFits) -> pd.DataFrame:
    encoded, reference = (side.values(side.effects) for side in (fits.encoded, fits.reference))
    bias = encoded - reference
    reference_se = np.where(np.isnan(reference), np.nan, fits.reference.sigma * np.sqrt(fits.reference.level_variance))
    bias_se = np.where(np.isnan(bias), np.nan, fits.bias_error())
    rounding = 1e-7 * (fits.y.std() if fits.is_linear else 1)
    p_bias = _p_values(fits, bias, bias_se, rounding)
    p_flip = np.maximum(p_bias, _p_values(fits, reference, reference_se, rounding))
    # A flip needs a real bias and a one-hot effect whose own sign is beyond doubt.
    is_opposite = (encoded * reference < 0) & (np.abs(encoded) > rounding)
    return fits.design.levels.table(
        column=fits.design.assignment.column.astype(np.int64),
        sign=fits.design.assignment.sign.astype(np.int64),
        encoded=encoded,
        reference=reference,
        reference_se=reference_se,
        bias=bias,
        bias_se=bias_se,
        biased=q_values(p_bias) < FALSE_DISCOVERY_RATE,
        sign_flipped=is_opposite
        & (q_values(np.where(is_opposite | np.isnan(p_flip), p_flip, 1)) < FALSE_DISCOVERY_RATE),
        estimable=~np.isnan(bias),
    )


def column_table(fits: TwoFits, levels: pd.DataFrame) -> pd.DataFrame:
    design, encoded = fits.design, fits.encoded
    occupied, contrasts = slice(len(design.occupied[0])), encoded.fit.side.column_effects()
    coefficient = encoded.values(contrasts)[occupied]
    se = encoded.sigma * np.sqrt(Uncertainty.of(contrasts, encoded.fit.solver).variances())[occupied]
    tests = fits.column_tests()
    p_value = tail_probability(tests.chi_square, tests.df, fits.residual_df if fits.is_linear else None)
    q_value = q_values(p_value)
    is_harmful = q_value < FALSE_DISCOVERY_RATE

    count, position = design.levels.count, design.occupied[1]
    total = design.by_column(count)
    pull = np.nan_to_num(levels["reference"].to_numpy()) * design.assignment.sign * count
    heaviest = np.zeros(len(total) + 1)
    np.maximum.at(heaviest, position, count)
    return pd.DataFrame(
        {
            "column": design.occupied[0],
            "coefficient": coefficient,
            "se": np.where(np.isnan(coefficient), np.nan, se),
            "n_levels": design.by_column(),
            "count": total.astype(np.int64),
            "statistic": tests.chi_square / (tests.df if fits.is_linear else 1),
            "df": tests.df,
            "p_value": p_value,
            "q_value": q_value,
            "harmful": is_harmful,
            # Opposite pulls leave the coefficient with under half of their size.
            "cancellation": is_harmful & (np.abs(design.by_column(pull)) < design.by_column(np.abs(pull)) / 2),
            "swamping": is_harmful & (heaviest[:-1] >= SWAMPING_RATIO * (total - heaviest[:-1])),
            "withheld": pd.array(tests.withheld, dtype="str"),
        }
    )


def summary(fits: TwoFits, n_terms: int, n_dropped: int, columns: pd.DataFrame) -> dict[str, Any]:
    test, statistic, p_value, withheld = fits.whole_test()
    levels, rank = fits.design.levels, fits.reference.linear.solver.rank
    return {
        "family": fits.family.name,
        "n_rows": levels.n_rows,
        "n_dropped": n_dropped,
        "n_levels": len(levels),
        "n_columns": fits.design.assignment.n_columns,
        "penalty": fits.penalty,
        "test": test,
        "statistic": statistic,
        "df": fits.df,
        "p_value": p_value,
        "withheld": withheld,
        "rank_encoded": fits.encoded.linear.solver.rank,
        "rank_reference": rank,
        "rank_lost": fits.df,
        "rank_never_had": max(1 + n_terms + len(levels) - len(levels.features) - rank, 0),
        "columns_tested": int(columns["p_value"].notna().sum()),
        "columns_harmful": int(columns["harmful"].sum()),
    }


def notes(fits: TwoFits, found: dict[str, Any], levels: pd.DataFrame, covariates: pd.DataFrame) -> list[str]:
    """What was withheld, approximated or left out, and why."""
    solvers = [side.linear.solver for side in (fits.encoded, fits.reference)]
    n_unknown = int((~levels["estimable"]).sum())
    possible = {
        f"{found['n_dropped']:,} rows with a missing outcome or covariate were dropped.": found["n_dropped"],
        f"Tests are withheld: {fits.withheld}.": fits.withheld,
        f"The test against one-hot is withheld: {found['withheld']}.": found["withheld"] and not fits.withheld,
        f"One-hot itself lacks {found['rank_never_had']:,} dimensions, because levels or covariates are nested or "
        "disconnected. The encoding is not to blame for those.": found["rank_never_had"],
        f"{n_unknown:,} level effects cannot be estimated, and are left blank.": n_unknown,
        "Effects are centred on each feature's main connected set of levels.": not fits.is_in_centre.all(),
        "A covariate that is constant, or determined by the levels or by other covariates, cannot be estimated "
        "and is left blank.": not covariates["estimable"].all(),
        f"With over {MAX_DENSE:,} levels outside the largest feature, the standard errors of levels and columns "
        "and the column tests are absent. The covariates' errors are exact.": not all(s.has_inverse for s in solvers),
        "The ranks are estimates.": not all(solver.rank_is_exact for solver in solvers),
        f"Level effects are shrunk by a ridge of {fits.penalty:.3g}.": fits.penalty,
        "The errors of shift and bias come from outcomes simulated from the encoded fit.": fits.calibration,
        "A logistic coefficient moves toward zero when any signal is left out, even without confounding.": (
            fits.family.name == "binomial" and len(covariates)
        ),
    }
    return [note for note, applies in possible.items() if applies] + [text for _, text in look_alikes(fits.design)]
