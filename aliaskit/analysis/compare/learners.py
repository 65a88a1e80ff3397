"""Choose the tool that trains the user's model: scikit-learn, Spark or Vowpal Wabbit."""

from dataclasses import replace

from aliaskit.analysis.compare.sklearn_learner import SklearnModel
from aliaskit.analysis.compare.user_models import Task, UserModel
from aliaskit.analysis.compare.vw_learner import learner_of_job
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Estimator
from aliaskit.data.levels import Levels

_MOST_ENTRIES = 30_000_000  # Nobody asked for a job's learner, so it must not make a streaming audit run out of memory.


def choose_model(given: Estimator, task: Task, levels: Levels) -> tuple[UserModel | None, Task, str]:
    """The tool that trains `given`, or else a Vowpal Wabbit job's own; and the task in the family that it needs.

    The text is a sentence for the verdict, on why a job's own learner cannot be used.
    """
    if given is None:
        if levels.count.sum() > _MOST_ENTRIES:
            return None, task, "Vowpal Wabbit was not trained, since that needs all of these rows in memory."
        learner, remark = learner_of_job(task)
        return learner, task, remark
    if type(given).__module__.startswith("pyspark."):
        if not hasattr(given, "getStages") or task.encoding.origin is None:
            raise InputError(
                f"A Spark {option('model')} needs Spark's FeatureHasher, HashingTF or Pipeline as encoder."
            )
        from aliaskit.analysis.compare.spark_learner import SparkLearner

        return SparkLearner(given), task, ""
    model = SklearnModel.of(given, task.roles["random_state"])
    if task.roles["family"] is None and task.roles["event"] is None:
        detected = task.sample.response.family
        if (family := model.family_for(detected)) != detected:
            task = replace(task, roles={**task.roles, "family": family})
    return model, task, ""
