"""Read the labels of a Vowpal Wabbit job as the job does, when they are the outcome of an analysis.

The same text means different things under different options: 3 is a class under `--oaa`, a count under the Poisson
loss, and otherwise a number. A job also weighs its examples, and can start each from an initial prediction.
"""

import pandas as pd

from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Column, Frame
from aliaskit.base.wording import quoted
from aliaskit.data.namespaces import INITIAL_PREDICTION, LABEL, WEIGHT
from aliaskit.hashing.vw_options import VwJob, parse_vw_options

# The options under which a label is not one value to predict, and what it is instead.
_OTHER_LABELS = {
    **dict.fromkeys(("cb_explore_adf", "cb_adf"), "the cost and probability of a chosen action"),
    **dict.fromkeys(("csoaa", "csoaa_ldf"), "a list of costs"),
    "multilabel_oaa": "a set of classes",
}


def can_score_label(vw_options: str | None) -> bool:
    """False for a job whose labels are costs or sets."""
    return not _OTHER_LABELS.keys() & parse_vw_options(vw_options or "").command.uses.keys()


def as_the_job_learns(
    vw_options: str | None,
    data: Frame,
    y: str | Column,
    family: str | None,
    event: object,
    weights: str | Column,
    offset: str | Column,
) -> tuple[Frame, str | None, str | Column, str | Column]:
    """`data`, `family`, `weights` and `offset`, with what the job implies in place of those that were not given.

    They are unchanged unless there is a job and `y` is its label.
    """
    name = getattr(y, "name", y)
    if vw_options is None or not (isinstance(name, str) and name == LABEL):
        return data, family, weights, offset
    job = parse_vw_options(vw_options)
    for reduction, meaning in _OTHER_LABELS.items():
        if reduction in job.command:
            raise InputError(
                f"Under --{reduction}, a label is {meaning}, which aliaskit cannot score as an outcome. Audit the "
                f"job's columns without {option('y')}."
            )
    if "classweight" in job.command:
        data = _with_class_weights(job, data, weights)
    if isinstance(data, pd.DataFrame):
        if weights is None and WEIGHT in data and (data[WEIGHT] != 1).any():
            weights = WEIGHT
        if offset is None and INITIAL_PREDICTION in data:
            offset = INITIAL_PREDICTION
    if family is None and event is None:
        family = _family(job, has_offset=offset is not None)
    return data, family, weights, offset


def _family(job: VwJob, has_offset: bool) -> str | None:
    """None leaves it to the labels, so that -1 and 1 are two classes."""
    loss = job.command.one("loss_function")
    if job.n_classes:
        return "multinomial"
    if loss == "poisson":
        return "poisson"
    # An initial prediction is on the scale of the labels, unless the loss makes it a log-odds.
    return "gaussian" if has_offset and loss != "logistic" else None


def _with_class_weights(job: VwJob, data: Frame, weights: str | Column) -> pd.DataFrame:
    """`--classweight 1:10` multiplies the importance weight of each example whose label is 1 by 10."""
    is_as_read = isinstance(data, pd.DataFrame) and {LABEL, WEIGHT} <= set(data) and data[LABEL].dtype.kind in "if"
    if not is_as_read or not (weights is None or (isinstance(weights, str) and weights == WEIGHT)):
        raise InputError(
            "Vowpal Wabbit's --classweight multiplies the importance weights by class. It needs the rows that read_vw "
            f"gives, with numbers for labels, and no other {option('weights')}."
        )
    pairs = [pair for value in job.command.values("classweight") for pair in value.split(",")]
    try:
        factors = {int(label): float(factor) for label, factor in (pair.split(":") for pair in pairs)}
    except ValueError:
        given = quoted(",".join(pairs))
        raise InputError(f"Vowpal Wabbit's --classweight takes pairs such as 1:10,-1:0.5; got {given}.") from None
    classes = data[LABEL].fillna(0).astype("int64")  # Vowpal Wabbit cuts off fractions too.
    return pd.DataFrame(data.assign(**{WEIGHT: data[WEIGHT] * classes.map(factors).fillna(1)}))
