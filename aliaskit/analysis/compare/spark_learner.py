"""Train a Spark ML model on the cluster under one design after another, and score it there.

Each trial is the user's own pipeline with other stages in the place of its hashers: a constant for the covariates
alone, a vocabulary of the training rows' levels for no collisions, and the same hasher with other settings for a
remedy. Every step is one of Spark's own, so the executors do not need aliaskit. The driver gets the loss as sums over
batches of held-out rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
from pyspark.ml import Pipeline
from pyspark.ml.evaluation import BinaryClassificationEvaluator
from pyspark.ml.feature import CountVectorizer, HashingTF, VectorAssembler
from pyspark.ml.functions import vector_to_array
from pyspark.sql import Column, DataFrame, functions

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.spark import HASHERS, blaming, columns, inputs, with_settings
from aliaskit.analysis.compare.spark_rows import BATCH, LABEL, WEIGHT, SparkRows
from aliaskit.analysis.compare.user_models import BatchLosses, Task, Trial
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Estimator
from aliaskit.data.response import Response

# What takes a hasher's place: columns to add to the rows, and the stages that make the hasher's output from them.
StandIn: TypeAlias = tuple[dict[str, Column], list[Estimator]]

_PREDICTED = "aliaskit_predicted"
_LEAST_MEAN = 1e-15  # A predicted probability or count of 0 would make the loss infinite.


@dataclass
class SparkLearner:
    """A `UserModel`. `pipeline` goes from the hashers to the model, as `adapters.spark.read_spark` gives it."""

    pipeline: Pipeline
    is_distributed: bool = True
    _split: tuple[Task, SparkRows] | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return f"your {type(self.pipeline.getStages()[-1]).__name__} in Spark"

    def rows(self, task: Task) -> SparkRows:
        """The one split that serves every trial. By default the rows have the model's own weights."""
        if self._split is None or self._split[0] is not task:
            *stages, model = self.pipeline.getStages()
            roles = dict(task.roles)
            if roles.get("weights") is None:
                roles["weights"] = next(iter(columns(model, "weightCol")), None)
            read = [name for stage in stages for name in inputs(stage)]
            read += columns(model, "offsetCol", "validationIndicatorCol")
            kept = [name for name in task.data.columns if name in read]
            self._split = task, SparkRows.of(task.data, kept, roles, _family(model, roles))
        return self._split[1]

    def describe(self, task: Task) -> dict[str, Any]:
        rows = self.rows(task)
        outcome = {"y": rows.outcome.name, "family": rows.outcome.family, "event": rows.outcome.event}
        return outcome | {"covariates": list(task.roles.get("covariates") or ())} | rows.hold_out.describe()

    def losses(self, task: Task, trial: Trial) -> BatchLosses | None:
        """None for a remedy that Spark's hashers cannot make, such as several hashes or a table of levels."""
        *stages, model = self.pipeline.getStages()
        hashers = [stage for stage in stages if isinstance(stage, HASHERS)]
        audited = _branches(task.encoding)
        trials = _branches(trial) if isinstance(trial, Encoding) else [trial] * len(hashers)
        stand_ins = list(map(_stand_in, hashers, audited, trials))
        if None in stand_ins:
            return None
        added = {name: column for found, _ in filter(None, stand_ins) for name, column in found.items()}
        encoders = [stage for _, found in filter(None, stand_ins) for stage in found]

        rows = self.rows(task)
        has_classes = model.hasParam("probabilityCol")
        output = "probabilityCol" if has_classes else "predictionCol"
        model = with_settings(model, labelCol=LABEL, weightCol=WEIGHT, **{output: _PREDICTED})
        if trial == "none":  # Features can stand in for an intercept, but a constant of 0 cannot.
            model = with_settings(model, fitIntercept=True)
        pipeline = Pipeline(stages=[*encoders, *(stage for stage in stages if stage not in hashers), model])
        with blaming(model):
            predicted = pipeline.fit(rows.train.withColumns(added)).transform(rows.test.withColumns(added))
            stored = predicted.select(LABEL, WEIGHT, BATCH, _PREDICTED).localCheckpoint()
        return _scored(stored, rows.outcome, has_classes)


def _family(model: Estimator, roles: Mapping[str, Any]) -> str:
    """The loss that suits the model. A classifier's is "multinomial" until its outcome shows just two classes."""
    kind = type(model).__name__
    for argument in ("offset", "counts"):
        if roles.get(argument) is not None:
            raise InputError(f"A model in Spark cannot be given {option(argument)}. Set its offsetCol or weightCol.")
    if roles.get("weights") is not None and not model.hasParam("weightCol"):
        raise InputError(f"{kind} takes no weights. Leave out {option('weights')}.")
    if model.hasParam("probabilityCol"):
        return "multinomial"
    if model.hasParam("rawPredictionCol"):
        raise InputError(f"{kind} gives no probabilities, so it has no log loss. Pass model=LogisticRegression().")
    return "poisson" if "poisson" in (roles.get("family"), *columns(model, "family")) else "gaussian"


def _branches(encoding: Encoding) -> list[Trial]:
    return list(getattr(encoding, "branches", [encoding]))


def _stand_in(hasher: Estimator, audited: Any, trial: Trial) -> StandIn | None:
    output = hasher.getOutputCol()
    if trial == "none":
        return {f"{output}_zero": functions.lit(0.0)}, [VectorAssembler(inputCols=[f"{output}_zero"], outputCol=output)]
    numeric = audited.plan.numeric
    text = {name: functions.col(name).cast("string") for name in inputs(hasher) if name not in numeric}
    if not isinstance(trial, Encoding):
        return _without_collisions(hasher, text, numeric)
    new = trial.hasher
    if new is None or replace(new, n_columns=audited.hasher.n_columns, hashes_missing=False) != audited.hasher:
        return None
    resized = with_settings(hasher, numFeatures=new.n_columns, inputCols=trial.plan.names)
    fills = new.hashes_missing and not isinstance(hasher, HashingTF)
    return {name: functions.ifnull(text[name], functions.lit("missing")) for name in text if fills}, [resized]


def _without_collisions(hasher: Estimator, text: dict[str, Column], numeric: tuple[str, ...]) -> StandIn:
    """A column for each level of the training rows. As in the hashers, only HashingTF makes a missing value a level."""
    output = hasher.getOutputCol()
    vocabulary = CountVectorizer(inputCol=f"{output}_keys", outputCol=output, vocabSize=2**31 - 1)
    if isinstance(hasher, HashingTF):
        items = functions.col(hasher.getInputCol())
        keys = functions.transform(items, lambda item: functions.to_json(functions.array(item)))
        return {f"{output}_keys": keys}, [vocabulary.setBinary(hasher.getBinary())]
    keys = functions.array(*(functions.concat(functions.lit(f"{name}="), level) for name, level in text.items()))
    numbers = {f"{output}_{name}": functions.ifnull(functions.col(name), functions.lit(0)) for name in numeric}
    added = {f"{output}_keys": functions.array_compact(keys.cast("array<string>")), **numbers}
    if not numeric:
        return added, [vocabulary]
    joining = VectorAssembler(inputCols=[f"{output}_levels", *numbers], outputCol=output)
    return added, [vocabulary.setOutputCol(f"{output}_levels"), joining]


def _scored(rows: DataFrame, outcome: Response, has_classes: bool) -> BatchLosses:
    """The null deviance is that of the held-out rows' own mean, or of their classes' shares."""
    y, weight = rows[LABEL], rows[WEIGHT]
    if has_classes:
        totals = rows.groupBy(y.cast("int")).sum(WEIGHT).collect()
        total = sum(size for _, size in totals)
        shares = functions.create_map(
            *(functions.lit(part) for label, size in totals for part in (label, size / total))
        )
        means = functions.get(vector_to_array(rows[_PREDICTED]), y.cast("int")), shares[y.cast("int")]
    else:
        [(total, weighted)] = rows.agg(functions.sum(weight), functions.sum(weight * y)).collect()
        means = rows[_PREDICTED], functions.lit(weighted / total)
    sums = (functions.sum(weight * _deviance(y, mean, outcome.family)) for mean in means)
    _, deviance, null_deviance = np.array(sorted(rows.groupBy(BATCH).agg(*sums).collect())).T
    if not has_classes:
        [(squares,)] = rows.agg(functions.sum(weight * (y - means[0]) ** 2)).collect()
        return BatchLosses(deviance, null_deviance, {"rmse": float(np.sqrt(squares / total))})
    ranking = BinaryClassificationEvaluator(rawPredictionCol=_PREDICTED, labelCol=LABEL, weightCol=WEIGHT)
    auc = ranking.evaluate(rows) if outcome.family == "binomial" and len(totals) == 2 else np.nan
    return BatchLosses(deviance, null_deviance, {"auc": auc, "log_loss": float(deviance.sum()) / 2 / total})


def _deviance(y: Column, mean: Column, family: str) -> Column:
    """Of one row. For classes, `mean` is the probability of the row's own class, and null if training lacked it."""
    if family == "gaussian":
        return (y - mean) ** 2
    mean = functions.greatest(mean, functions.lit(_LEAST_MEAN))
    if family == "poisson":
        return 2 * (functions.when(y > 0, y * functions.log(y / mean)).otherwise(0) - y + mean)
    return -2 * functions.log(mean)
