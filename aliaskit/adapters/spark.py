"""Read Spark ML's FeatureHasher and HashingTF, alone or in a Pipeline or PipelineModel, where the rows are.

A pipeline's stages fall into two sets. Those that never see a hasher's output prepare the rows, and Spark runs them as
they are. The others are the hashers, the stages that join or rescale their output, and the model. These are kept as an
unfitted Pipeline, which can be trained again under another design. Any other use of a hasher's output is refused,
because it could change which levels share a coefficient.

Only the few rows on which a hasher is checked reach the driver.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.ml import Model, Pipeline, PipelineModel, PredictionModel, Predictor
from pyspark.ml.feature import FeatureHasher, HashingTF, VectorAssembler
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import DataFrame, functions, types
from scipy import sparse

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import ROWS_CHECKED, Reading, SideBySide, check_output, refusal
from aliaskit.adapters.origin import Origin, Step
from aliaskit.base.checks import as_list
from aliaskit.base.errors import InputError
from aliaskit.base.types import Estimator, Frame
from aliaskit.base.wording import listing, printable, quoted
from aliaskit.hashing.options import HashOptions
from aliaskit.io.covariates import covariate_forms
from aliaskit.io.frames import Table

HASHERS = (FeatureHasher, HashingTF)
# After these stages, levels that shared a column still share one, and no others do.
_KEEP_COLUMNS = ("VectorAssembler", "IDF", "Normalizer", "StandardScaler", "MaxAbsScaler", "MinMaxScaler")


def read_spark(given: Estimator, data: Frame, features: object, roles: Mapping[str, Any]) -> Reading:
    """The `model` of the result is a Pipeline that starts from the result's `data`, or None."""
    variable = "pipeline" if isinstance(given, Pipeline | PipelineModel) else "hasher"
    code_of = dict(_stages(given, variable))
    hashers = [stage for stage in code_of if type(stage) in HASHERS]
    if not hashers:
        raise _refusal(given, "pass a FeatureHasher, a HashingTF, or a Pipeline or PipelineModel that holds one.")
    preparing, trained = _divided(list(code_of))
    frame = _spark_frame(data, "data")
    fitted = []
    for stage in preparing:
        with blaming(stage):
            fitted += Pipeline(stages=[stage]).fit(frame).stages
            frame = fitted[-1].transform(frame)

    branches = [_encoding(hasher, frame) for hasher in hashers]
    steps = [
        Step(hasher.uid, branch.plan.inputs, f"{code_of[hasher]}.setNumFeatures(", ")")
        for hasher, branch in zip(hashers, branches, strict=True)
    ]
    note = "# pipeline is the Pipeline that your model was fitted from." if isinstance(given, PipelineModel) else ""
    encoding = replace(SideBySide.of(branches), origin=Origin(variable, tuple(steps), note))
    if features is not None and set(as_list(features)) != set(encoding.plan.inputs):
        raise InputError(
            f"The {variable} hashes {listing(list(map(quoted, encoding.plan.inputs)))}. Leave out features."
        )

    def prepare(later: Frame) -> DataFrame:
        return _as_hashed(PipelineModel(fitted).transform(_spark_frame(later, "new_data")), hashers)

    covariates = [name for stage in trained if stage not in hashers for name in inputs(stage) if name in frame.columns]
    model = _with_model(trained, roles, covariates)
    vectors = [name for name in covariates if isinstance(frame.schema[name].dataType, VectorUDT)]
    if vectors and model is None and roles.get("y") is not None:
        raise InputError(f"The covariate {quoted(vectors[0])} is a vector, which needs a Spark model. Pass model too.")
    return Reading(_as_hashed(frame, hashers), encoding, tuple(covariates), model, prepare)


def _spark_frame(data: Frame, argument: str) -> DataFrame:
    if not isinstance(data, DataFrame):
        raise InputError(f"A stage of Spark ML needs a Spark frame. Pass spark.createDataFrame({argument}).")
    return data


def _stages(given: Estimator, code: str) -> Iterator[tuple[Estimator, str]]:
    """Each stage, with the code that finds it. A PipelineModel's advice is for the Pipeline that it was fitted from."""
    if given.hasParam("estimatorParamMaps"):
        raise _refusal(given, "it is a search among models. Use its bestModel, or its estimator, in its place.")
    if not isinstance(given, Pipeline | PipelineModel):
        yield given, code
        return
    for at, stage in enumerate(given.getStages() if isinstance(given, Pipeline) else given.stages):
        yield from _stages(stage, f"{code}.getStages()[{at}]")


def columns(stage: Estimator, *parameters: str) -> list[str]:
    """The columns that these parameters of a stage name, where it has them."""
    defined = [name for name in parameters if stage.hasParam(name) and stage.isDefined(name)]
    return [column for name in defined for column in as_list(stage.getOrDefault(name)) if column]


def inputs(stage: Estimator) -> list[str]:
    return columns(stage, "inputCol", "inputCols", "featuresCol")


def _divided(stages: list[Estimator]) -> tuple[list[Estimator], list[Estimator]]:
    """The stages that prepare the rows; and, unfitted, those from the hashers to the model."""
    preparing: list[Estimator] = []
    trained: list[Estimator] = []
    hashed: set[str] = set()
    for stage in stages:
        is_model = isinstance(stage, Predictor | PredictionModel)
        if hashed and not inputs(stage):
            raise _refusal(stage, "it does not say which columns it reads. Move it before the hashers.")
        if type(stage) in HASHERS:
            if twice := set(inputs(stage)) & {name for earlier in trained for name in inputs(earlier)}:
                raise _refusal(stage, f"an earlier stage also encodes {quoted(min(twice))}. Hash a copy of the column.")
        elif not hashed & set(inputs(stage)):
            if stage.hasParam("labelCol"):  # Fitted on all rows, it would leak the held-out outcomes.
                raise _refusal(stage, "it learns from the outcome, and does not read the hashed features.")
            preparing.append(stage)
            continue
        elif not is_model and type(stage).__name__.removesuffix("Model") not in _KEEP_COLUMNS:
            raise _refusal(stage, "it may mix or drop hashed columns. Audit the stages before it.")
        trained.append(_unfitted(stage))
        if is_model:
            break
        hashed.add(stage.getOutputCol())
    return preparing, trained


def _unfitted(stage: Estimator) -> Estimator:
    """The estimator behind a fitted stage, with the same settings. A stage that was loaded from disk has no parent."""
    if not isinstance(stage, Model):
        return stage
    module = sys.modules[type(stage).__module__]
    name = type(stage).__name__.removesuffix("Model").replace("Classification", "Classifier")
    estimator = getattr(module, name if hasattr(module, name) else name.replace("Regression", "Regressor"))()
    settings = {param.name: value for param, value in stage.extractParamMap().items() if stage.isSet(param)}
    return with_settings(estimator, **settings)


def with_settings(stage: Estimator, **settings: object) -> Estimator:
    """A copy of a stage, with those of the settings that it has."""
    return stage.copy({stage.getParam(name): value for name, value in settings.items() if stage.hasParam(name)})


def _with_model(trained: list[Estimator], roles: Mapping[str, Any], covariates: list[str]) -> Pipeline | None:
    """The stages up to the model, which is `model=` if that is given. `covariates=` join the model's vector."""
    own = trained[-1] if isinstance(trained[-1], Predictor) else None
    stages = [stage for stage in trained if stage is not own]
    read = {name for stage in stages for name in inputs(stage)}
    vectors = [stage.getOutputCol() for stage in stages if stage.getOutputCol() not in read]
    if own is not None and vectors != inputs(own):
        raise _refusal(own, f"it reads {quoted(own.getFeaturesCol())}, which lacks some of the hashed features.")
    model = own if roles.get("model") is None else roles["model"]
    if not isinstance(model, Predictor | PredictionModel):
        return None
    vectors += [name for name in covariate_forms(roles.get("covariates")) if name not in covariates]
    if len(vectors) > 1:
        stages.append(VectorAssembler(inputCols=vectors, handleInvalid="skip"))
    return Pipeline(stages=[*stages, with_settings(_unfitted(model), featuresCol=stages[-1].getOutputCol())])


def numeric_inputs(hasher: Estimator, frame: DataFrame) -> list[str]:
    """FeatureHasher takes every column of numbers as one numeric feature, unless it is among `categoricalCols`."""
    others = [name for name in columns(hasher, "inputCols") if name not in columns(hasher, "categoricalCols")]
    return [name for name in others if isinstance(frame.schema[name].dataType, types.NumericType)]


def _as_hashed(frame: DataFrame, hashers: list[Estimator]) -> DataFrame:
    """The rows in a form that can be counted as the hashers read them. It leaves their output the same."""
    for hasher in hashers:
        for name in set(columns(hasher, "categoricalCols")) & set(inputs(hasher)):
            if isinstance(frame.schema[name].dataType, types.FractionalType):  # Only Java can spell it as Spark does.
                frame = frame.withColumn(name, frame[name].cast("string"))
        if isinstance(hasher, HashingTF) and hasher.getBinary():
            frame = frame.withColumn(hasher.getInputCol(), functions.array_distinct(hasher.getInputCol()))
    return frame


def _encoding(hasher: Estimator, frame: DataFrame) -> Encoding:
    """What one hasher's settings say, checked against its output on the first rows."""
    names = Table(frame).find(inputs(hasher), f"input of {type(hasher).__name__}")
    width = hasher.getNumFeatures()
    scheme = "spark" if isinstance(hasher, FeatureHasher) else "spark-hashingtf"
    encoding = Encoding.of_options(HashOptions(width, scheme, numeric=numeric_inputs(hasher, frame) or None), names)
    with blaming(hasher):
        # A binary HashingTF writes 1 even where two tokens of one row collide, so it is checked by its counts.
        counting = with_settings(hasher, binary=False)
        rows = counting.transform(_as_hashed(frame.select(*names).limit(ROWS_CHECKED), [hasher])).toArrow()
    vectors = rows[hasher.getOutputCol()].combine_chunks()
    values, indices = vectors.field("values"), vectors.field("indices")
    output = sparse.csr_array((values.flatten(), indices.flatten(), indices.offsets), (len(rows), width))
    if np.isnan(output.data).any():
        raise _refusal(hasher, "a numeric input holds NaN, which it passes on to the model. Replace NaN with null.")
    check_output(
        encoding, Table(rows.select(names)).with_rows(names, "Auditing"), output, hasher.uid, type(hasher).__name__
    )
    return replace(encoding, label=f"hashing (Spark's {type(hasher).__name__})")


def _refusal(stage: Estimator, reason: str) -> InputError:
    return refusal(stage.uid, type(stage).__name__, reason)


@contextmanager
def blaming(stage: Estimator) -> Iterator[None]:
    """Give an error of Spark's the name of the stage, and leave out Java's stack trace."""
    try:
        yield
    except (PySparkException, Py4JError) as error:
        first_cause = str(error).rpartition("Caused by: ")[2]
        message = " ".join(first_cause.partition("\n\tat ")[0].split())
        raise _refusal(stage, f"Spark could not run it on these rows. {printable(message, 500)}") from error
