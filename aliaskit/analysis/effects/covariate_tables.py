"""Build the three tables of covariates: a row for each term, a row for each covariate, and the curves of splines.

A categorical covariate or a spline has many terms. To say whether it moved as a whole, its terms' p-values are combined
by Simes's rule, and its size is the standard deviation over rows of what it adds to the linear predictor.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from aliaskit.analysis.effects.shifts import FIGURES, Shifts
from aliaskit.analysis.effects.significance import FALSE_DISCOVERY_RATE, margin, q_values, simes, two_sided
from aliaskit.analysis.effects.two_fits import TwoFits
from aliaskit.analysis.structure.relations import constant_within
from aliaskit.base.text_columns import text_column
from aliaskit.base.threads import in_turn
from aliaskit.base.types import Array, Sparse
from aliaskit.base.wording import counted, quoted
from aliaskit.io.covariates import Covariate, Terms
from aliaskit.models.sandwich import Clustering
from aliaskit.models.separation import Separation

_CURVE_QUANTILES = np.linspace(0.01, 0.99, 25)
_ESTIMATES = ("encoded", "reference", "shift")
_INTERVALS = [f"{name}_{end}" for name in _ESTIMATES for end in ("low", "high")]
# The columns of each table, with their types. Text is `str`.
TERM_COLUMNS: dict[str, type] = {
    **dict.fromkeys(["encoded", "encoded_se", "reference", "reference_se", "shift", "shift_se"], float),
    **{"p_value": float, "correction": float, "estimable": bool},
    **dict.fromkeys([*_INTERVALS, "reference_df"], float),
    **{"belongs_to": str, "kind": str, "errors": str},
}
SHIFT_COLUMNS: dict[str, type] = {
    **{"kind": str, "n_terms": int},
    **dict.fromkeys(["reference_size", "encoded_size", "move", "move_high", "p_value", "q_value"], float),
    **{"moved": bool, "from_collisions": bool, "errors": str, "blank": str, "baseline": str},
}
CURVE_COLUMNS: dict[str, type] = {"covariate": str, **dict.fromkeys(["x", *_ESTIMATES, *_INTERVALS], float)}


@dataclass(frozen=True)
class CovariateTables:
    terms: pd.DataFrame
    shifts: pd.DataFrame
    curves: pd.DataFrame


def covariate_tables(
    fits: TwoFits, separation: Separation, terms: Terms, clustering: Clustering, has_tests: bool
) -> CovariateTables:
    """`terms` holds the rows that `separation` kept."""
    maker = _Maker(fits, separation, terms, Shifts(fits, terms, clustering), has_tests)
    parts = in_turn(maker.tables, separation.covariates, "Covariates")
    shifts = _stacked([part.shifts for part in parts], SHIFT_COLUMNS)
    shifts["q_value"] = q_values(shifts["p_value"].to_numpy())
    shifts["moved"] = shifts["q_value"] < FALSE_DISCOVERY_RATE
    shifts.index = pd.Index(text_column([covariate.name for covariate in separation.covariates]), name="covariate")
    by_term = _stacked([part.terms for part in parts], TERM_COLUMNS)
    by_term.index = pd.Index(text_column(terms.names), name="covariate")
    return CovariateTables(
        by_term,
        shifts.sort_values(["moved", "move"], ascending=False, kind="stable"),
        _stacked([part.curves for part in parts], CURVE_COLUMNS),
    )


def _stacked(parts: Sequence[pd.DataFrame], columns: dict[str, type]) -> pd.DataFrame:
    def column(name: str, kind: type) -> Array:
        values = [value for part in parts if len(part) for value in part[name].tolist()]
        return text_column(values) if kind is str else np.array(values, kind)

    return pd.DataFrame({name: column(name, kind) for name, kind in columns.items()})


@dataclass(frozen=True, eq=False)
class _Maker:
    fits: TwoFits
    separation: Separation
    terms: Terms
    shifts: Shifts
    has_tests: bool

    def tables(self, covariate: Covariate) -> CovariateTables:
        positions = np.flatnonzero([term.covariate == covariate.name for term in self.terms.described])
        kind = self.terms.described[positions[0]].kind if len(positions) else covariate.kind
        contrasts = np.zeros((len(positions), len(self.terms)))
        contrasts[np.arange(len(positions)), positions] = 1
        clustering = self.shifts.choose_clustering(contrasts)
        errors = describe_errors(self.fits, clustering)
        by_term = self._with_tests(self.shifts.figures(contrasts, clustering))
        values = self.terms.columns(positions)

        curve = pd.DataFrame()
        if kind == "spline":
            points = np.unique(np.quantile(covariate.values[self.separation.is_kept], _CURVE_QUANTILES))
            centred = covariate.spline_basis(points) - self._row_share() @ values
            curve = self._with_tests(self.shifts.figures(centred @ contrasts, clustering))
            curve = curve.assign(covariate=covariate.name, x=points)

        row = {
            "kind": kind,
            "n_terms": len(positions),
            "reference_size": self._spread(values, by_term["reference"]),
            "encoded_size": self._spread(values, by_term["encoded"]),
            "move": self._spread(values, by_term["shift"]),
            "move_high": self._largest_move(values, by_term, curve),
            "p_value": simes((curve if len(curve) else by_term)["p_value"].to_numpy()),
            "q_value": np.nan,
            "moved": False,
            "from_collisions": by_term["reference"].isna().all() and by_term["encoded"].notna().any(),
            "errors": errors,
            "blank": self._why_blank(covariate, by_term),
            "baseline": covariate.labels[0] if covariate.labels else "",
        }
        by_term = by_term.assign(belongs_to=covariate.name, kind=kind, errors=errors)
        return CovariateTables(by_term, pd.DataFrame([row]), curve)

    def _with_tests(self, figures: pd.DataFrame) -> pd.DataFrame:
        found = {name: figures[name].to_numpy() for name in FIGURES}
        for name in ("shift", "shift_se"):  # A term that the encoding cannot touch would show mere rounding.
            found[name] = np.where(np.abs(found[name]) < 1e-10 * np.abs(found["encoded"]), 0, found[name])
        for name in _ESTIMATES:
            reach = margin(found[f"{name}_se"], found[f"{name}_df"])
            found[f"{name}_low"] = found[name] - reach
            found[f"{name}_high"] = found[name] + reach
        rounding = 1e-7 * np.abs(found["encoded"]) + 1e-3 * np.nan_to_num(found["encoded_se"])
        negligible = rounding if self.has_tests else np.inf
        found["p_value"] = two_sided(found["shift"], found["shift_se"], found["shift_df"], negligible)
        return pd.DataFrame(found | {"estimable": ~np.isnan(found["shift"])})

    def _row_share(self) -> Array:
        weights = self.fits.weighted(np.ones(len(self.fits.response)))
        return np.asarray(weights / weights.sum())

    def _spread(self, values: "Array | Sparse", coefficients: "pd.Series[float]") -> float:
        """The standard deviation over rows of what these coefficients add to the linear predictor."""
        is_blank = coefficients.isna().to_numpy()
        if is_blank.all():
            return np.nan
        share = self._row_share()
        if is_blank.any():
            share = share * (abs(values) @ is_blank.astype(float) == 0)
            if not share.any():
                return np.nan
        added = values @ coefficients.fillna(0).to_numpy()
        return float(np.sqrt(np.average((added - np.average(added, weights=share)) ** 2, weights=share)))

    def _largest_move(self, values: "Array | Sparse", by_term: pd.DataFrame, curve: pd.DataFrame) -> float:
        """The move, were every shift at the far end of its interval."""
        table = curve if len(curve) else by_term
        farthest = np.maximum(table["shift_low"].abs(), table["shift_high"].abs())
        if len(table) == 1 and not len(curve):
            return self._spread(values, pd.Series(farthest))
        share = np.ones(len(curve)) / len(curve) if len(curve) else self._row_share() @ values
        return float(np.sqrt(share @ np.nan_to_num(farthest) ** 2)) if table["shift_se"].notna().any() else np.nan

    def _why_blank(self, covariate: Covariate, by_term: pd.DataFrame) -> str:
        if len(by_term) and by_term["estimable"].all():
            return ""
        if n_rows := self.separation.n_rows.get(covariate.name):
            return f"it predicts the outcome perfectly in {counted(n_rows, 'row')}, which are set aside"
        values = covariate.values[self.separation.is_kept]
        if (values == values[0]).all():
            return "it is constant"
        if relations := constant_within(self.fits.layout.rows, covariate.name, values):
            return f"it is constant within each {quoted(relations[0].feature)}"
        if by_term["estimable"].any():
            return "some of its terms have no rows, or add up from the levels and other covariates"
        return "it adds up from the levels and other covariates"


def describe_errors(fits: TwoFits, clustering: Clustering) -> str:
    if fits.is_classical:
        return "classical"
    return "robust" if clustering.is_by_row else "clustered by " + " and ".join(way.name for way in clustering.ways)
