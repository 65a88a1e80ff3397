"""The result of `audit`. It holds the design and the measured rows, and computes each table when it is first read."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.opening import encoding_from_state
from aliaskit.analysis.advice import ranking, sentences
from aliaskit.analysis.advice.resizer import Resizer
from aliaskit.analysis.advice.variants import code_as_it_is
from aliaskit.analysis.audit import finding_words, scores, seeds, sizing, tables, unseen
from aliaskit.analysis.audit.explaining import explain
from aliaskit.analysis.audit.judgement import Judgement
from aliaskit.analysis.audit.own_model import OwnModel
from aliaskit.analysis.audit.tables import Measures
from aliaskit.analysis.audit.unhashing import Coefficients, unhash
from aliaskit.analysis.design import Design
from aliaskit.analysis.records import TOLERABLE_LOSS, Advice, Finding, Remedy, Standing
from aliaskit.analysis.result import Result, table
from aliaskit.base import checks
from aliaskit.base.progress import showing_progress
from aliaskit.base.threads import in_threads
from aliaskit.base.types import Array, Sparse
from aliaskit.base.wording import counted, percent
from aliaskit.gain_lost.losses import Losses
from aliaskit.gain_lost.shares import Share
from aliaskit.hashing.options import HashOptions

_MANY_LEVELS = 500_000
# What the measurement records for the verdict and the advice, and is no parameter.
_WORKING_FIGURES = (
    *("n_rows", "has_gain", "is_negligible", "score_one_hot", "score_none", "constant_deviance"),
    *("covariate_forms", "time_column", "date_column", "unseen_by_time", "has_repeats", "has_rare_events", "remarks"),
)


@dataclass(frozen=True, repr=False, eq=False)
class Audit(Result):
    """The aliasing of one design, and what it costs. `audit` makes one. Tables are computed when first read.

    Attributes
    ----------
    verdict : list of str
        A headline, the share that is lost, and how that was found.
    advice : list of Advice
        The first remedy and then the alternatives, each with its `text`, `code`, `n_columns`, `gain_lost` and
        `table_levels`.
    findings : list of str
        What is wrong, worst first.
    summary : Series
        `gain_lost` with its 95% interval, `gain_lost_low` to `gain_lost_high`; and the measures of all features pooled.
    scores : DataFrame or None
        With an outcome: held-out scores with no features, with one-hot, with the encoder and with the first remedy.
    features, levels, columns, collisions, curve : DataFrame
        A row for each feature, level, occupied column, costly column and width.
    worst_feature, worst_signal_lost : str, float
        The most mixed feature, and its `signal_lost`.

    Examples
    --------
    >>> import aliaskit as ak
    >>> found = ak.audit(["yew"] * 3 + ["birch"], "tree", encoder=ak.HashEncoder(8, "sklearn-string"))
    >>> found.levels[["level", "column", "column_share"]].to_numpy().tolist()
    [['yew', 6, 0.75], ['birch', 6, 0.25]]
    """

    kind = "audit"
    tables = ("levels", "summary", "scores", "features", "columns", "collisions", "findings")

    design: Design
    _encoding: Encoding
    _losses: Losses
    _options: Mapping[str, Any]  # weighting, unseen, frequency_ratio and cv.
    _new_levels: Mapping[str, Array] | None = None
    _from_rows: tuple[Finding, ...] = ()
    _own_model: OwnModel | None = None

    def __repr__(self) -> str:
        basis, share = self._judgement.loss
        levels = counted(len(self.design.levels), "level")
        columns = counted(self.design.assignment.n_columns, "column")
        cost = f"gain lost {percent(share.gain_lost)}, {basis}" if basis in ("measured", "forecast") else basis
        return f"<Audit: {levels} in {columns}; {cost}>"

    @property
    def worst_feature(self) -> str:
        """The feature with the highest `signal_lost` or, where levels have several columns, `rows_aliased`."""
        return self.design.worst_feature

    @property
    def worst_signal_lost(self) -> float:
        return self.design.worst_loss

    @property
    def parameters(self) -> dict[str, Any]:
        design = self.design
        outcome = {name: value for name, value in self._judgement.outcome.items() if name not in _WORKING_FIGURES}
        return {
            "features": design.levels.names,
            "encoder": self._encoding.label,
            "n_columns": design.assignment.n_columns,
            "n_rows": design.levels.n_rows,
            "gain_lost": self._judgement.loss[0],
            **outcome,
            **self._options,
        }

    @property
    def has_new_rows(self) -> bool:
        """Whether the figures on unseen levels were measured, and are no estimate."""
        return self._new_levels is not None

    @cached_property
    def _resizer(self) -> Resizer:
        return Resizer.of(self.design, self._encoding, self._losses)

    @cached_property
    def _judgement(self) -> Judgement:
        return Judgement(self._resizer, self._from_rows, self._new_levels, self._own_model)

    @cached_property
    def _costs(self) -> tuple[Array, Array] | None:
        """What aliasing costs each feature and each level, if that was measured."""
        basis, share = self._judgement.loss
        if basis != "measured" or self._losses.validator is None:
            return None
        by_level = self._losses.validator.costs(self.design.assignment, share.gain_lost)
        return self.design.levels.by_feature(by_level), by_level

    @cached_property
    def _measures(self) -> Measures:
        return Measures(self.design, self._new_levels or unseen.good_turing(self.design))

    @table
    def summary(self) -> pd.Series:
        """`gain_lost` with its error and 95% interval, and the measures of all features pooled.

        Where the rows are too few to show a gain, `gain_lost` is blank and `gain_lost_forecast` decides the advice.
        """
        if len(self.design.levels) > _MANY_LEVELS and not self._losses.outcome:  # Each is mostly one core's work.
            in_threads(lambda part: getattr(*part), [(self._judgement, "loss"), (self.design, "pooled_tally")])
        basis, share = self._judgement.loss
        names = ("gain_lost", "gain_lost_se", "gain_lost_low", "gain_lost_high")
        loss = dict(zip(names, Share() if basis == "no gain" else share, strict=True))
        if basis == "no gain" and not np.isnan(share.gain_lost):
            loss["gain_lost_forecast"] = share.gain_lost
        gain = {name: value for name, value in self._judgement.outcome.items() if name in ("gain", "gain_se")}
        return pd.Series(self._measures.pooled() | loss | gain, dtype=float)

    @table
    def scores(self) -> pd.DataFrame | None:
        """Held-out scores, in the rows none, one-hot, encoder and first remedy. It is None without an outcome.

        `test_score` is R², or the share of deviance explained. Classes also have `log_loss` and `auc`, and other
        outcomes `rmse`. Where no change is advised, the first remedy is the encoder as it is.
        """
        if self._own_model is not None:
            return self._own_model.score_table(self._first_remedy)
        if self._losses.validator is None:
            return None
        present, trial = self._resizer.present
        self._losses.of(present, trial)
        return scores.score_table(self._losses, {"encoder": present, "first remedy": self._first_remedy.key or present})

    @table
    def features(self) -> pd.DataFrame:
        """The measures of `summary`, indexed by feature. `gain_lost` is each one's measured part of the loss."""
        index = pd.Index(self.design.levels.names, name="feature")
        found = pd.DataFrame(self._measures.by_feature(), index=index)
        return found.assign(gain_lost=np.nan if self._costs is None else self._costs[0])

    @cached_property
    def _order(self) -> Array:
        """Where each row of `levels` stands in the design."""
        return self.design.levels.ranking()

    @cached_property
    def _row_numbers(self) -> Array:
        return np.argsort(self._order)

    @table
    def levels(self) -> pd.DataFrame:
        """A row per level, most frequent first in each feature. Column -1 and sign 0 mean that it is all zeros."""
        return tables.level_table(self.design, self._order)

    @table
    def columns(self) -> pd.DataFrame:
        """A row per occupied column. `signal_lost` is its part of the pooled figure, so the parts add up."""
        return tables.column_table(self.design, self._options["frequency_ratio"], self._options["cv"])

    @table
    def collisions(self) -> pd.DataFrame:
        """The 50 columns that cost most: by their measured part of `gain_lost`, or else by the signal mixed in them."""
        return tables.collision_table(self.design, self.level_costs)

    @property
    def level_costs(self) -> Array | None:
        """Each level's measured part of `gain_lost`, in the order of `design.levels`."""
        return None if self._costs is None else self._costs[1]

    @table
    def curve(self) -> pd.DataFrame:
        """Against width: `gain_lost`, and the worst feature's `signal_lost` beside an ideal hash and the floor."""
        return sizing.loss_curve(self._resizer)

    @cached_property
    @showing_progress("Trying remedies")
    def standing(self) -> Standing:
        """The records behind the verdict and the advice."""
        return self._judgement.with_remedies()

    @cached_property
    @showing_progress("Trying remedies")
    def first_standing(self) -> Standing:
        """`standing`, with only as many remedies as it takes to know the first."""
        stored: Standing | None = self.standing if self._own_model else vars(self).get("standing")
        return stored or self._judgement.with_remedies(only_first=True)

    @cached_property
    def _first_remedy(self) -> Remedy:
        return ranking.ranked(self.first_standing)[0]

    @property
    def first_advice(self) -> Advice:
        """The same as `advice[0]`, without the wait for the alternatives."""
        return sentences.advice(self._first_remedy, self.first_standing, is_alternative=False)

    @property
    @showing_progress("Finding the loss")
    def bare_standing(self) -> Standing:
        """`standing` without any remedy, which is all that the verdict needs."""
        return self._judgement.as_it_is

    @property
    def verdict(self) -> list[str]:
        return sentences.verdict(self.bare_standing)

    @property
    def advice(self) -> list[Advice]:
        return list(ranking.decide(self.standing).advice)

    @cached_property
    def finding_records(self) -> tuple[Finding, ...]:
        """The records behind `findings`."""
        costs = self.level_costs if self._judgement.loses_too_much else None
        return tuple(self._judgement.findings(self.first_standing, costs))

    def findings_under(self, remedy: Remedy | None) -> list[str]:
        """`findings`, pointing to the first remedy of a decision that other results had a part in."""
        found = [finding_words.sentence(finding, self.design, remedy) for finding in self.finding_records]
        has_only_notes = all(finding.is_note for finding in self.finding_records)
        is_sound = has_only_notes and self.first_standing.gain_lost <= TOLERABLE_LOSS
        if is_sound and remedy is not None and remedy.kind == "keep":
            found.insert(0, "This design is healthy: it loses little, and no other fault was found.")
        return found

    @table
    def findings(self) -> list[str]:
        """Plain sentences, worst first, each with its figure and what to do."""
        return self.findings_under(self._first_remedy)

    def row_in(self, compared: Mapping[str, Any]) -> str | None:
        """This design's row in a comparison with the parameters `compared`.

        It is None if that compared other features or another outcome, and "" if it hashed them in another way.
        """
        outcome = self._losses.outcome
        is_same_model = all(outcome[name] == compared[name] for name in ("y", "covariates") if name in outcome)
        if not is_same_model or set(compared["features"]) != set(self._encoding.plan.inputs):
            return None
        hasher = self.design.hasher
        options = HashOptions(**compared.get("design", {}) | {"n_columns": 2**30, "signed": None})
        theirs, plan = options.resolve(self._encoding.plan.inputs)
        if set(plan.names) != set(self._encoding.plan.names):
            return None
        if hasher is None or replace(theirs, n_columns=hasher.n_columns, signed=hasher.signed) != hasher:
            return ""
        signed = compared.get("design", {}).get("signed")
        if compared.get("encoder_is_hash") and hasher.signed == (theirs.signed if signed is None else signed):
            return "encoder"
        return "signed-hash" if hasher.signed else "binary-hash"

    def explain(self, feature: str | int, level: object) -> pd.DataFrame:
        """The levels that share a level's column.

        Parameters
        ----------
        feature : name
            A cross is named as "user*item".
        level : value
            For a cross, a tuple with a value for each parent. It may be a level that the audit has not seen.

        Returns
        -------
        DataFrame
            Rows of `levels`, heaviest first. `attrs` holds seen, column and sign.

        Examples
        --------
        >>> import aliaskit as ak
        >>> found = ak.audit({"a": ["x", "y"], "b": [1, 2]}, encoder=ak.HashEncoder(2**20, crosses=2))
        >>> found.explain("a*b", ("x", 1))[["feature", "level"]].to_numpy().tolist()
        [['a*b', 'x*1']]
        """
        return explain(self.design, self._encoding, self._row_numbers, str(feature), level)

    def alias_matrix(self) -> Sparse:
        """The weight of each level's effect in each column's coefficient.

        It is exact for least squares on one categorical feature with one column a level, and no intercept or penalty.
        `Effects.alias_weights` is exact for any design.

        Returns
        -------
        sparse array
            The rows of `columns` by the rows of `levels`: sign times column share, for a level with one column.

        Examples
        --------
        >>> import aliaskit as ak
        >>> ak.audit(["yew"] * 3 + ["birch"], encoder=ak.HashEncoder(8, "sklearn-string")).alias_matrix().toarray()
        array([[0.75, 0.25]])
        """
        return tables.alias_matrix(self.design, self._row_numbers)

    def unhash(self, coef: Coefficients, classes: Sequence[object] | None = None) -> pd.DataFrame:
        """The effect that a model's coefficients give each level.

        Coefficients in columns that hold no audited level raise a warning.

        Parameters
        ----------
        coef : array or path
            A coefficient a column, with a row a class if there are several; or Vowpal Wabbit's --readable_model file.
        classes : list or None
            The labels of those rows.

        Returns
        -------
        DataFrame
            A row per level (and class) with its `effect` and `partners`. `attrs["unexplained_columns"]` lists the
            columns that the warning is about.

        Examples
        --------
        >>> import aliaskit as ak
        >>> found = ak.audit(["yew", "birch"], "tree", encoder=ak.HashEncoder(8, "sklearn-string"))
        >>> found.unhash([0, 0, 0, 0, 0, 0, 1.5, 0])[["level", "effect", "partners"]].to_numpy().tolist()
        [['birch', 1.5, 'tree=yew'], ['yew', 1.5, 'tree=birch']]
        """
        return unhash(self.design.take(self._order), coef, classes)

    @showing_progress("Trying widths")
    def recommend(
        self,
        max_signal_lost: float | None = None,
        *,
        max_gain_lost: float | None = None,
        max_rows_aliased: float | None = None,
        max_levels_aliased: float | None = None,
    ) -> sizing.Recommendation:
        """The smallest power of two that meets every limit. With none, `gain_lost` must be at most 2%.

        Skipped missing values can lose more than that at any width. Then the default is 2 points more than they
        lose, and a warning says so.

        Parameters
        ----------
        max_signal_lost, max_rows_aliased, max_levels_aliased : float or None
            Limits that every feature must meet.
        max_gain_lost : float or None
            A limit on the whole design: measured if the audit has an outcome that one-hot gains on, else forecast.

        Returns
        -------
        Recommendation
            Its `n_columns`, the measures there, and an `encoder` and `code` of that width.

        Raises
        ------
        InputError
            When no width can meet a limit. It says why.

        Examples
        --------
        >>> import aliaskit as ak
        >>> ak.audit(list(range(100)) * 5).recommend(max_signal_lost=0.05).n_columns
        1024
        """
        given = {
            "max_signal_lost": max_signal_lost,
            "max_gain_lost": max_gain_lost,
            "max_rows_aliased": max_rows_aliased,
            "max_levels_aliased": max_levels_aliased,
        }
        if all(limit is None for limit in given.values()):
            if self.design.levels.count.max() > 1:
                given["max_gain_lost"] = sizing.default_limit(self._resizer)
            else:  # Levels that each occur once give no forecast.
                given["max_levels_aliased"] = TOLERABLE_LOSS
        return sizing.recommend(self._resizer, checks.limits(**given))

    @showing_progress("Trying seeds")
    def best_seed(self, tries: int = 1000) -> seeds.SeedChoice:
        """The seed under which this design loses least.

        Without an outcome, that is the first at which the worst feature is least mixed. With one, the least mixed few
        are measured, and one of them replaces the present seed only if it is better beyond noise.

        Parameters
        ----------
        tries : int
            The seeds below this are tried, and so is the present one.

        Returns
        -------
        SeedChoice
            Its `seed`, the losses under it, and an `encoder` and `code` that use it.

        Examples
        --------
        >>> import aliaskit as ak
        >>> ak.audit(["yew", "birch"] * 2, encoder=ak.HashEncoder(8, "sklearn-string")).best_seed(10).signal_lost
        0.0
        """
        return seeds.best_seed(self.design, self._encoding, self._losses, tries)

    @showing_progress("Sizing tables")
    def size_tables(self, budget: float, cost: Mapping[str, float] | float | None = None) -> sizing.TableSizes:
        """Divide a budget between a table for each feature, so that the design loses least.

        The audited encoder may be a hash or a FrequencyAwareEncoder. No table grows past the size at which it has no
        collisions, so some of the budget may be left.

        Parameters
        ----------
        budget : number
            The most that the tables may cost together, such as bytes.
        cost : dict, number or None
            What a column of each feature costs, such as the bytes of its embedding. By default 1.

        Returns
        -------
        TableSizes
            `n_columns` is a dict of widths, and `encoder` and `code` use it.

        Examples
        --------
        >>> import aliaskit as ak
        >>> data = {"user": list(range(50)) * 8, "day": list(range(4)) * 100}
        >>> sizes = ak.audit(data, encoder=ak.HashEncoder(64, "modulo")).size_tables(budget=54)
        >>> sizes.n_columns
        {'user': 50, 'day': 4}
        """
        return sizing.size_tables(self._resizer, budget, cost)

    def to_dict(self, max_rows: int | None = 10_000) -> dict[str, Any]:
        worst_loss = None if np.isnan(self.worst_signal_lost) else self.worst_signal_lost
        return super().to_dict(max_rows) | {"worst_feature": self.worst_feature, "worst_signal_lost": worst_loss}

    def _head(self, name: str, max_rows: int | None) -> tuple[Any, int]:
        """The whole of `levels` can take gigabytes, so only the features that reach its first rows are ranked."""
        levels = self.design.levels
        if name != "levels" or not max_rows or not 0 < max_rows < len(levels):
            return super()._head(name, max_rows)
        first_features = range(np.searchsorted(levels.starts, max_rows))
        return tables.level_table(self.design, levels.only(first_features).ranking()[:max_rows]), len(levels) - max_rows

    @showing_progress("Measuring widths")
    def _state(self) -> dict[str, Any]:
        """Whatever needs the rows is measured now, since they are not stored."""
        if self._losses.is_measured and self._losses.validator is not None:
            _ = self.curve
            self._resizer.measure_every_width()
        is_measured = self._losses.is_measured or self._own_model is not None
        measured = {"standing": self.standing.state(), "costs": self._costs} if is_measured else None
        return {
            "design": self.design.state(),
            "encoding": self._encoding.state(),
            "outcome": dict(self._losses.outcome),
            "scores": self.scores,
            "losses": {key: tuple(share) for key, share in self._losses.known.items()},
            "measured": measured,
            "own_model": self._own_model and self._own_model.state(),
            "options": dict(self._options),
            "new_levels": self._new_levels,
            "from_rows": list(map(asdict, self._from_rows)),
        }

    @classmethod
    def _from_state(cls, state: Mapping[str, Any]) -> "Audit":
        design = Design.from_state(state["design"])
        encoding = encoding_from_state(state["encoding"], design.hasher, design.levels)
        # 0.2 stored a loss with its standard error, and no interval.
        known = {
            key: Share(*share) if len(share) > 2 else Share.around(*share) for key, share in state["losses"].items()
        }
        losses = Losses(design.levels, None, state["outcome"], known)
        from_rows = tuple(Finding(**finding) for finding in state["from_rows"])
        own_model = OwnModel.from_state(state["own_model"]) if state.get("own_model") else None
        found = cls(design, encoding, losses, state["options"], state["new_levels"], from_rows, own_model)
        vars(found)["_cached_scores"] = state.get("scores")
        if losses.is_measured or own_model:
            standing = Standing.from_state(state["measured"]["standing"])
            standing = replace(standing, code=standing.code or code_as_it_is(encoding))
            vars(found).update(standing=standing, _costs=state["measured"]["costs"])
        return found
