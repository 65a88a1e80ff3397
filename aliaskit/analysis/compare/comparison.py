"""One model, many encodings, scored on held-out rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.analysis.compare.lineup import HASHES, Entry, Inputs, line_up, reads_text
from aliaskit.analysis.compare.validation import FoldFit, Scorer, Trainer
from aliaskit.analysis.result import Advice, Result, table
from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.threads import in_threads
from aliaskit.base.types import Array
from aliaskit.base.wording import counted, percent, printable
from aliaskit.data.distinct import example_rows
from aliaskit.fitting import glm
from aliaskit.fitting.folds import Nesting, generator, group_codes, lazy_splits
from aliaskit.io.covariates import covariate_terms
from aliaskit.io.sample import read_sample

# A difference within this many standard errors is noise.
_NOISE = 2.5
_CODE = {
    "frequency-aware": "ak.FrequencyAwareEncoder(n_columns={width})",
    "effect-aware": "ak.EffectAwareEncoder(n_columns={width})",
    "pooled": 'OneHotEncoder(max_categories={each}, handle_unknown="infrequent_if_exist")',
    "target": "TargetEncoder()",
    "one-hot": 'OneHotEncoder(handle_unknown="ignore")',
}


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Result):
    """Held-out scores of one model under each encoding. The reference is one-hot, or for text the first encoder."""

    kind = "comparison"
    tables = ("table", "summary", "covariates", "levels")

    _parameters: dict[str, Any]
    _tables: dict[str, Any]

    def __repr__(self) -> str:
        family, best = self.summary["family"], printable(self.summary["best"])
        return f"<Comparison: {self.table.index.nunique()} encoders, {family}; best is {best}>"

    @property
    def parameters(self) -> dict[str, Any]:
        return dict(self._parameters)

    @table
    def covariates(self) -> pd.DataFrame:
        """Indexed by (encoder, covariate): the coefficient on all rows, its error, and its shift from one-hot."""
        return self._tables["covariates"]

    @table
    def levels(self) -> pd.DataFrame | None:
        """For one feature: each level's centred effect under each encoder, and its shift. Otherwise None."""
        return self._tables["levels"]

    @table
    def summary(self) -> pd.Series:
        rows, given = self.table, self._parameters
        found = {name: given[name] for name in ("family", "n_rows", "n_dropped")}
        found |= {
            "score": "R²" if given["family"] == "gaussian" else "deviance explained",
            "reference": rows.index[1],
        }
        found |= {"gain": -rows["difference"].iloc[0], "gain_se": rows["difference_se"].iloc[0]}
        return pd.Series(found | {"best": rows["test_score"].idxmax()}, dtype=object)

    def _hash_and_rival(self) -> tuple[pd.Series | None, pd.Series]:
        """The better hash at the largest width, and the best other encoder that is no wider."""
        rows = self.table[1:]
        hashes = rows[rows.index.isin(HASHES)]
        if hashes.empty:
            return None, _best(rows[1:] if len(rows) > 1 else rows)
        hashed = _best(hashes[hashes["n_columns"] == hashes["n_columns"].max()])
        others = rows[~rows.index.isin(HASHES) & (rows["n_columns"] <= hashed["n_columns"])]
        if "one-hot" in others.index:  # It fits the width, and nothing is simpler.
            return hashed, rows.iloc[0]
        return hashed, _best(others) if len(others) else rows.iloc[0]

    @property
    def verdict(self) -> list[str]:
        found, (hashed, rival) = self.summary, self._hash_and_rival()
        reference, rows = printable(found["reference"]), self.table
        if rows["retained"].isna().all():
            best = _best(rows)
            if best["gain"] > _NOISE * best["gain_se"]:
                return [f"The best encoder is {printable(best.name)}; {reference} gains nothing beyond noise."]
            return ["No difference: no encoder gains anything beyond noise over leaving these features out."]
        if len(rows) == 2:
            return [
                f"{reference} gains {found['gain']:.3f} in held-out {found['score']} over leaving the features out."
            ]
        keeps = f"{printable(rival.name)} keeps {_kept(rival)}"
        if hashed is None:
            return [
                _if_within_noise(rival, printable(rival.name), reference)
                or f"On held-out rows, {keeps} of what {reference} gains."
            ]
        width = counted(hashed["n_columns"], "column")
        if within_noise := _if_within_noise(hashed, f"hashing at {width}", reference):
            return [within_noise]
        lead = f"at {width}, hashing keeps {_kept(hashed)} of what {reference} gains on held-out rows."
        if hashed["retained"] >= 0.98:
            return [f"Hashing costs little: {lead}"]
        if rival.name == found["reference"] or rival["test_score"] <= hashed["test_score"]:
            return [f"Do not hash: {lead} One-hot takes {counted(rows['n_columns'].iloc[1], 'column')}."]
        return [f"Do not hash: {lead} With {counted(rival['columns_used'], 'column')}, {keeps}."]

    @property
    def advice(self) -> list[Advice]:
        hashed, rival = self._hash_and_rival()
        if hashed is None or not self.verdict[0].startswith("Do not hash"):
            return []
        name = rival.name if rival.name in _CODE and rival["test_score"] > hashed["test_score"] else "one-hot"
        width = int(rival["n_columns"])
        code = _CODE[name].format(width=width, each=width // len(self._parameters["features"]))
        return [Advice(f"To predict, switch to {name} encoding.", code)]

    @table
    def table(self) -> pd.DataFrame:
        """Indexed by encoder, with a row for each width. `difference` is from one-hot, with a paired error."""
        return self._tables["table"]


def _best(rows: pd.DataFrame) -> pd.Series:
    return rows.iloc[rows["test_score"].argmax()]


def _if_within_noise(row: pd.Series, name: str, reference: str) -> str:
    """A gap within noise is no difference only if the data also rules out a large one."""
    if abs(row["difference"]) > _NOISE * row["difference_se"]:
        return ""
    if row["retained"] - 2 * row["retained_se"] >= 0.8:
        return f"No difference: {name} predicts as well as {reference} on held-out rows, within noise."
    return (
        f"No difference can be shown, but the data is too noisy to rule one out: {name} keeps {row['retained']:.0%} "
        f"(give or take {2 * row['retained_se']:.0%}) of what {reference} gains."
    )


def _kept(row: pd.Series) -> str:
    return f"{row['retained']:.0%}" if not 0 <= row["retained"] <= 1 else percent(row["retained"])


def compare(
    data: Any,
    features: Any = None,
    y: Any = None,
    *,
    n_columns: int | Iterable[int] = 1024,
    covariates: Any = None,
    cv: Any = 5,
    groups: Any = None,
    family: str | None = None,
    encoders: Any = None,
    model: Any = None,
    random_state: Any = 0,
) -> Comparison:
    """Hold the model fixed, vary the encoding, and score each on held-out rows.

    The model is a ridge linear, logistic or Poisson regression whose penalty is tuned inside the training
    folds. Encoders are fitted inside the folds too, and those that use the outcome are cross-fitted.

    Parameters
    ----------
    data, features, y, covariates, family
        As for `effects`.
    n_columns : int or list of ints
        The budget of the pooled, hashed and allocating encoders. A list gives curves.
    cv : int, splitter or (train, test) pairs
        Groups and time order reach the inner folds. Time order is the order of the rows.
    groups : name or array
        Rows of one group stay in one fold.
    encoders : dict or list
        Your own transformers, which join the built-in ones. Naming built-in ones keeps just those.
    model : estimator
        Your own model, used as it is. For a binomial outcome it needs `predict_proba`.
    random_state : int
        One value gives one table.
    """
    widths, rng = checks.widths(n_columns), generator(random_state)
    sample = read_sample(data, features, y, covariates, family, "compare", groups)
    outcome, n_features = sample.outcome, sample.features.shape[1]
    method = "predict_proba" if outcome.family == "binomial" else "predict"
    if model is not None and (isinstance(model, type) or not hasattr(model, method)):
        raise InputError(f"model must be an estimator with {method} for a {outcome.family} outcome; got {model!r}.")
    entries, clusters = line_up(encoders, widths, n_features), group_codes(sample.groups, len(outcome.values))
    splits = [make() for make in lazy_splits(cv, outcome.values, clusters, rng, sample.is_kept)]
    if any(np.ptp(outcome.values[train]) == 0 for train, _ in splits):
        raise InputError(
            "cv gives a fold whose training rows all have one outcome. Use fewer folds, or stratified ones."
        )
    inputs = Inputs(sample.features, outcome.values, Nesting.like(splits, clusters, rng))
    trainer = Trainer(inputs, sample.covariates, glm.FAMILIES[outcome.family], model)

    tasks = [(entry, split) for entry in entries for split in splits]
    done = in_threads(lambda task: trainer.fit_fold(*task), tasks, "Cross-validating")
    fits = [done[start : start + len(splits)] for start in range(0, len(done), len(splits))]
    scores = _score_table(entries, fits, Scorer.of(trainer.family, outcome.values, splits, clusters))
    has_levels = n_features == 1 and not any(reads_text(entry.transformer) for entry in entries)
    options = {
        "n_columns": widths,
        "cv": f"{len(splits)} folds"
        + ", in time order" * inputs.nesting.in_time_order
        + ", by group" * (groups is not None),
        "model": "ridge" if model is None else type(model).__name__,
        "random_state": random_state if isinstance(random_state, Integral) else None,
    }
    tables = {"table": scores} | _coefficient_tables(trainer, entries, scores, has_levels)
    return Comparison(sample.describe() | options, tables)


def _score_table(entries: list[Entry], fits: list[list[FoldFit]], scorer: Scorer) -> pd.DataFrame:
    none, reference = scorer.losses(fits[0]), scorer.losses(fits[1])
    full_gain = none - reference
    has_gain = full_gain.sum() > _NOISE * scorer.error(full_gain)
    rows = []
    for entry, folds in zip(entries, fits, strict=True):
        loss, width = scorer.losses(folds), max(fit.width for fit in folds)
        retained = (none - loss).sum() / full_gain.sum() if has_gain else np.nan
        rows.append(
            {
                "n_columns": entry.budget or width,
                "columns_used": width,
                "train_score": np.mean([fit.train_score for fit in folds]),
                "test_score": 1 - loss.sum(),
                "test_score_se": scorer.error(loss - loss.sum() * scorer.null),
                "retained": retained,
                "retained_se": scorer.error(none - loss - retained * full_gain) / full_gain.sum()
                if has_gain
                else np.nan,
                "difference": (reference - loss).sum(),
                "difference_se": scorer.error(reference - loss),
                "gain": (none - loss).sum(),
                "gain_se": scorer.error(none - loss),
                "penalty": np.median([fit.penalty for fit in folds]) if width else np.nan,
            }
        )
    return pd.DataFrame(rows, index=pd.Index([entry.name for entry in entries], name="encoder"))


def _coefficient_tables(
    trainer: Trainer, entries: list[Entry], scores: pd.DataFrame, has_levels: bool
) -> dict[str, Any]:
    """Refit each encoder on all rows, at the median of its folds' penalties."""
    inputs = trainer.inputs
    names, _ = covariate_terms(trainer.covariates, len(inputs.y), slice(None))
    rows = inputs.rows.in_table_order() if has_levels else None
    examples = example_rows(rows.codes[0]) if rows else np.zeros(1, np.intp)

    def refit(at: int) -> tuple[Array, Array, Array]:
        if not (names or has_levels):
            return np.empty(0), np.empty(0), np.empty(0)
        return trainer.fit_all(entries[at], float(np.nan_to_num(scores["penalty"].iloc[at], nan=1.0)), examples)

    coefficient, se, effect = map(np.array, zip(*in_threads(refit, range(len(entries)), "Refitting"), strict=True))
    covariates = pd.DataFrame(
        {
            "n_columns": scores["n_columns"].to_numpy().repeat(len(names)),
            "coefficient": coefficient.ravel(),
            "se": se.ravel(),
            "shift": (coefficient - coefficient[1]).ravel(),
        },
        index=pd.MultiIndex.from_product([scores.index, names], names=["encoder", "covariate"]),
    )
    if rows is None:
        return {"covariates": covariates, "levels": None}
    effect = effect - np.average(effect, axis=1, weights=rows.levels.count)[:, None]
    levels = rows.levels.table(np.tile(np.arange(len(rows.levels)), len(entries)))
    levels.insert(0, "encoder", scores.index.repeat(len(rows.levels)))
    levels.insert(1, "n_columns", scores["n_columns"].to_numpy().repeat(len(rows.levels)))
    return {
        "covariates": covariates,
        "levels": levels.assign(effect=effect.ravel(), shift=(effect - effect[1]).ravel()),
    }
