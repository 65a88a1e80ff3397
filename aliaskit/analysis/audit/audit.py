"""What is aliased in the user's own design."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.audit import findings, sizing, unseen
from aliaskit.analysis.audit.unhashing import unhash
from aliaskit.analysis.audit.verdict import Judgement
from aliaskit.analysis.design import TOLERABLE_LOSS, Design, open_encoding
from aliaskit.analysis.result import Advice, Result, table
from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array
from aliaskit.base.wording import counted, level_phrase, percent, quoted
from aliaskit.data import distinct
from aliaskit.data.levels import Feature, Levels
from aliaskit.io.frames import Table, as_list
from aliaskit.measures import resampling
from aliaskit.measures.tallies import Tally


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Result):
    """The aliasing of one design. Tables are computed when first read."""

    kind = "audit"
    tables = ("levels", "summary", "features", "columns", "findings")

    design: Design
    _encoding: Encoding
    _new_levels: dict[str, Array] | None
    _frequency_ratio: float
    _cv: int

    def __repr__(self) -> str:
        word = "mixes" if self.design.measures_mixing_only else "loses"
        return (
            f"<Audit: {counted(len(self.design.levels), 'level')} in "
            f"{counted(self.design.assignment.n_columns, 'column')}; {quoted(self.worst_feature)} {word} "
            f"{percent(self.worst_signal_lost)}>"
        )

    @property
    def worst_feature(self) -> str:
        """The feature with the highest `signal_lost`, on which verdicts and limits rest."""
        return self.design.worst_feature

    @property
    def worst_signal_lost(self) -> float:
        return self.design.worst_loss

    @property
    def parameters(self) -> dict[str, Any]:
        levels = self.design.levels
        return {
            "features": levels.names,
            "encoder": self._encoding.label,
            "n_columns": self.design.assignment.n_columns,
            "n_rows": levels.n_rows,
            "weighting": "count" if levels.squares is None else "tfidf",
            "unseen": "Good-Turing estimate" if self._new_levels is None else "measured on new_data",
            "frequency_ratio": self._frequency_ratio,
            "cv": self._cv,
        }

    @cached_property
    def _measures(self) -> list[dict[str, float]]:
        """The measures of each feature, and last of all features pooled."""
        design, width = self.design, self.design.assignment.n_columns
        ideal, pooled_ideal = design.ideal(width)
        new = self._new_levels or unseen.good_turing(design)

        def measure(tally: Tally, expected: Tally, levels: slice, features: slice) -> dict[str, float]:
            found = {"n_rows": design.levels.n_rows, "n_levels": tally.levels, "n_columns": width}
            chance = expected.measures()
            for name, value in tally.measures().items():
                found |= {name: value, f"{name}_expected": chance[name]}
            return found | {"signal_lost_floor": design.floor(levels, width)} | unseen.as_shares(new, features)

        spans = design.levels.spans
        rows = [measure(design.tallies[at], ideal[at], span, slice(at, at + 1)) for at, span in enumerate(spans)]
        return [
            *rows,
            measure(design.pooled_tally, pooled_ideal, slice(None), slice(None)) if spans[1:] else rows[0],
        ]

    @table
    def summary(self) -> pd.Series:
        """The measures of all features pooled, each beside NAME_expected for an ideal hash."""
        return pd.Series(self._measures[-1], dtype=float)

    @table
    def features(self) -> pd.DataFrame:
        """The measures of `summary`, indexed by feature."""
        return pd.DataFrame(self._measures[:-1], index=pd.Index(self.design.levels.names, name="feature"))

    @cached_property
    def _order(self) -> Array:
        """Where each row of `levels` stands in the design."""
        return self.design.levels.ranking()

    @table
    def levels(self) -> pd.DataFrame:
        """A row per level, most frequent first in each feature. Column -1 and sign 0 mean it writes nothing."""
        return _level_table(self.design, self._order)

    @table
    def columns(self) -> pd.DataFrame:
        """A row per occupied column. `signal_lost` is its part of the pooled figure, so the parts add up."""
        design, levels = self.design, self.design.levels
        weight = design.by_column(levels.weight)
        count, rows = (design.by_column(values).astype(np.int64) for values in (levels.count, levels.rows))
        negative = design.by_column(levels.rows * (design.assignment.sign < 0))
        ratio = resampling.frequency_ratio(rows - negative, negative, levels.n_rows)
        return pd.DataFrame(
            {
                "column": design.occupied[0],
                "n_levels": design.by_column(),
                "count": count,
                "signal_lost": (weight**2 - design.by_column(levels.weight**2)) / weight / design.pooled_tally.weight,
                "frequency_ratio": ratio,
                "near_zero_variance": ratio > self._frequency_ratio,
                "p_zero_cv": resampling.chance_zero_in_fold(rows, levels.n_rows, self._cv),
                "p_zero_bootstrap": resampling.chance_zero_in_bootstrap(rows, levels.n_rows),
                "approximate": len(levels.features) > 1 or levels.has_lists,
            },
            copy=False,
        )

    @table
    def curve(self) -> pd.DataFrame:
        """The worst feature's `signal_lost` against width, beside an ideal hash and the floor."""
        return sizing.loss_curve(self.design)

    @cached_property
    def _judgement(self) -> Judgement:
        return Judgement(self.design, self._encoding)

    @property
    def verdict(self) -> list[str]:
        return self._judgement.verdict()

    @property
    def advice(self) -> list[Advice]:
        return self._judgement.advice()

    @table
    def findings(self) -> list[str]:
        """Plain sentences, worst first, each with its figure and what to do."""
        new = None if self._new_levels is None else self._measures[-1]
        judgement = self._judgement
        return findings.find_all(findings.Context(self.design, judgement.remedy(), judgement.frequency_helps, new))

    @cached_property
    def _row_numbers(self) -> Array:
        return np.argsort(self._order)

    def explain(self, feature: str | int, level: Any) -> pd.DataFrame:
        """The rows of `levels` that share this level's column, heaviest first.

        For an unseen level they are the levels that it would join. `attrs` holds seen, column and sign.
        """
        design = self.design
        feature = checks.choice("feature", str(feature), design.levels.names)
        at = design.levels.names.index(feature)
        asked, known = Table({feature: [level]}), design.levels.features[at]
        text, _ = self._encoding.spelling.spell(feature, distinct.typed(distinct.plain(asked.column(feature))))
        position = int(known.find(Feature(feature, text))[0])
        if position >= 0:
            position += design.levels.starts[at]
            column, sign = design.assignment.column[position], design.assignment.sign[position]
            sharers = np.array([position])
        else:
            new = self._encoding.assign(Levels((Feature(feature, text, known.kind),), np.ones(1), 1), asked)
            column, sign = new.column[0], new.sign[0]
            is_mine = design.levels.feature_index == at
            sharers = np.flatnonzero((design.assignment.column == column) & (is_mine | (column >= 0)))
        members = design.members(sharers[0]) if len(sharers) else sharers
        found = _level_table(design, members).set_axis(self._row_numbers[members])
        found.attrs = {"seen": position >= 0, "column": int(column), "sign": int(sign)}
        if position < 0:
            fate = f"would go to column {column}" if column >= 0 else "would write nothing"
            found = found.rename_axis(columns=f"{level_phrase(feature, text[0].as_py())} is unseen and {fate}:")
        return found

    def alias_matrix(self) -> Any:
        """The weight of each level's effect in each column's coefficient: sparse, `columns` by `levels`.

        It is sign times column share. That is exact for least squares on one categorical feature with no
        intercept or penalty; `effects(...).alias_weights` is exact for any design.
        """
        from scipy import sparse

        design = self.design
        columns, position = design.occupied
        level = np.flatnonzero(position >= 0)
        weights = (design.assignment.sign * design.sharing.column_share)[level]
        return sparse.csr_array((weights, (position[level], self._row_numbers[level])), (len(columns), len(position)))

    def unhash(self, coef: Any, classes: Any = None) -> pd.DataFrame:
        """A row per level (and class) with the `effect` that a model's coefficients give it, and its partners.

        Coefficients in columns that hold no audited level raise a warning, and are listed in
        `attrs["unexplained_columns"]`.
        """
        return unhash(self.design.take(self._order), coef, classes)

    def recommend(
        self,
        max_signal_lost: float | None = None,
        *,
        max_rows_aliased: float | None = None,
        max_levels_aliased: float | None = None,
    ) -> sizing.Recommendation:
        """The smallest power of two at which every feature meets every limit; by default 2% of signal lost.

        Raises InputError, saying why, when no width can.
        """
        if max_signal_lost is None and max_rows_aliased is None and max_levels_aliased is None:
            max_signal_lost = TOLERABLE_LOSS
        limits = checks.limits(
            max_signal_lost=max_signal_lost,
            max_rows_aliased=max_rows_aliased,
            max_levels_aliased=max_levels_aliased,
        )
        return sizing.recommend(self.design, self._encoding, limits)

    def best_seed(self, tries: int = 1000) -> sizing.SeedChoice:
        """Of the seeds from 0 to `tries` - 1 and the present one, the first at which the worst feature loses least."""
        return sizing.best_seed(self.design, self._encoding, tries)

    def to_dict(self, max_rows: int | None = 10_000) -> dict[str, Any]:
        worst = {"worst_feature": self.worst_feature, "worst_signal_lost": self.worst_signal_lost}
        return super().to_dict(max_rows) | worst


def _level_table(design: Design, positions: Array) -> pd.DataFrame:
    sharing, weight = design.sharing, design.levels.squares
    return design.levels.table(
        positions,
        column=design.assignment.column.astype(np.int64),
        sign=design.assignment.sign.astype(np.int64),
        aliased=sharing.aliased,
        identical=sharing.identical,
        column_share=sharing.column_share,
        **({} if weight is None else {"weight": weight}),
    )


def audit(
    data: Any,
    features: Any = None,
    *,
    encoder: Any = None,
    counts: str | None = None,
    new_data: Any = None,
    weighting: str | None = None,
    y: Any = None,
    frequency_ratio: float = 19,
    cv: int = 5,
) -> Audit:
    """Find out which levels share columns under an encoder, and what that is expected to cost.

    Parameters
    ----------
    data : frame, array or list
        pandas, or any frame that narwhals reads, eager or lazy. Only counts leave the frame's engine.
    features : name or list of names
        By default, every column without another role.
    encoder : transformer
        One of ours, FeatureHasher, HashingVectorizer, HashingEncoder, OneHotEncoder, or any transformer
        that gives each level one entry. It is never changed. The default is `HashEncoder()`.
    counts : name
        A column saying how many rows each row stands for.
    new_data : frame
        Later rows, on which to measure unseen levels. Without it they are estimated by Good-Turing.
    weighting : "count" or "tfidf"
        For a HashingVectorizer, "tfidf" weighs a token by the sum of its squared TF-IDF values.
    y : name or array
        The outcome, only to fit an encoder that needs one.
    frequency_ratio, cv
        The threshold for near-zero variance, and the number of folds behind `p_zero_cv`.

    Examples
    --------
    >>> from aliaskit import HashEncoder
    >>> found = audit(["yew", "yew", "yew", "birch"], "tree", encoder=HashEncoder(8, "sklearn-string"))
    >>> found.explain("tree", "birch")[["level", "column", "column_share"]].to_numpy().tolist()
    [['yew', 6, 0.75], ['birch', 6, 0.25]]
    """
    tfidf = weighting is not None and checks.choice("weighting", weighting, ("count", "tfidf")) == "tfidf"
    frequency_ratio = checks.number("frequency_ratio", frequency_ratio, 1, np.inf)
    cv = checks.whole_number("cv", cv, 2)
    source = Table(data, rename=features)
    roles = {"the counts": source.find(as_list(counts), "counts column")}
    roles["the outcome"] = source.find(y, "outcome") if isinstance(y, str) else []
    fitted_on = getattr(encoder, "feature_names_in_", None) if source.is_named else None
    names = source.features(getattr(encoder, "cols", fitted_on) if features is None else features, roles)
    counts = next(iter(roles["the counts"]), None)
    if isinstance(y, str):
        source = source.with_rows([*names, y, *roles["the counts"]], "Fitting an encoder to an outcome")
        y = source.series(y)

    encoding = open_encoding(encoder, source, names, counts, y)
    if weighting is not None and hasattr(encoding, "weighting"):
        encoding = replace(encoding, weighting=weighting)  # type: ignore[call-arg]
    elif tfidf:
        raise InputError("weighting='tfidf' needs documents. Pass a HashingVectorizer as the encoder.")
    levels = encoding.count(source, counts)
    encoding = encoding.fitted_to(levels)
    design = Design(levels, encoding.assign(levels, source), encoding.hasher)
    new_levels = None
    if new_data is not None:
        later = Table(new_data, "new_data", rename=source.names)
        later.find(names, "feature in new_data")
        new = encoding.count(later, counts if counts in later.names else None)
        new_levels = unseen.observed(design, Design(new, encoding.assign(new, later)))
    return Audit(design, encoding, new_levels, frequency_ratio, cv)
