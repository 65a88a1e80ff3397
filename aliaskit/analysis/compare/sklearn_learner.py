"""Train a scikit-learn estimator, or one of LightGBM or XGBoost, under each design that the audit wants scored.

The rows are coded once. For each trial, each encoder's columns are made from those codes, and are put together with the
covariates as the user's own pipeline would put them together. So the steps before the encoders run only once, and
every trial differs from the pipeline as it is in its encoders alone.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import normalize

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import ModelInput, branches_of
from aliaskit.adapters.reading import columns_only_for_fit
from aliaskit.analysis.compare import by_level
from aliaskit.analysis.compare.fold import Fold, Side
from aliaskit.analysis.compare.models import EstimatorLearner, as_input_for
from aliaskit.analysis.compare.user_encoders import UserEncoder
from aliaskit.analysis.compare.user_models import BatchLosses, Task, Trial
from aliaskit.base.errors import InputError
from aliaskit.base.types import Array, Estimator, Sparse
from aliaskit.base.wording import quoted
from aliaskit.encoders.base import AllocatingEncoder
from aliaskit.io.frames import Table

Matrices = list[Sparse]  # For the training rows, and for the held-out rows.

_CLASS_WEIGHTS = ("class_weight", "scale_pos_weight", "is_unbalance")


@dataclass(frozen=True)
class SklearnModel:
    """An estimator as a `UserModel`. `estimator` is an unfitted copy."""

    estimator: Estimator
    name: str

    @classmethod
    def of(cls, model: Estimator, random_state: int) -> "SklearnModel":
        """A model that has no seed is given one. A classifier that has only scores gets probabilities from them."""
        if isinstance(model, type) or not (hasattr(model, "fit") and hasattr(model, "predict")):
            raise InputError(f"model must be an estimator, such as LogisticRegression(); got {quoted(model)}.")
        estimator = clone(model, safe=False)
        unseeded = [name for name, value in _parameters(estimator).items() if name == "random_state" and value is None]
        if unseeded:
            estimator.set_params(random_state=random_state % 2**31)
        name = f"your {type(model[-1] if isinstance(model, Pipeline) else model).__name__}"
        if hasattr(estimator, "decision_function") and not hasattr(estimator, "predict_proba"):
            return cls(CalibratedClassifierCV(estimator, cv=3), f"{name}, calibrated to give probabilities")
        return cls(estimator, name)

    def family_for(self, detected: str) -> str:
        """The estimator knows better than the outcome's values whether they are classes or numbers."""
        if not hasattr(self.estimator, "__sklearn_tags__"):
            return detected
        if is_classifier(self.estimator) and detected == "gaussian":
            return "multinomial"
        return "gaussian" if is_regressor(self.estimator) and detected == "binomial" else detected

    def describe(self, task: Task) -> dict[str, str]:
        return {"family": task.sample.response.family}

    def losses(self, task: Task, trial: Trial) -> BatchLosses:
        model = EstimatorLearner.checked(self.estimator, task.sample.response)
        return task.held_out_losses(partial(self._predict, model, task, trial))

    def _predict(self, model: EstimatorLearner, task: Task, trial: Trial, fold: Fold) -> Array:
        branches = branches_of(trial if isinstance(trial, Encoding) else task.encoding)
        encoded = [_encoded(task, trial, branch, fold) for branch in branches]
        layout = task.layout or ModelInput(tuple(ModelInput(branch=at) for at in range(len(branches))))
        placed = _covariates_in(layout)
        others = tuple(covariate.name for covariate in task.sample.covariates if covariate.name not in placed)
        train, test = _assembled(ModelInput((layout, ModelInput(covariates=others))), encoded, fold)
        # With no input, a model predicts the mean, unless it weighs the classes. Then it must be asked.
        if not train.shape[1] and any(map(_parameters(self.estimator).get, _CLASS_WEIGHTS)):
            train, test = (sparse.csr_array((len(side.rows), 1)) for side in (fold.train, fold.test))
        return model.held_out_means(train, test, fold)


def _parameters(estimator: Estimator) -> dict[str, object]:
    return dict(estimator.get_params(deep=False)) if hasattr(estimator, "get_params") else {}


def _encoded(task: Task, trial: Trial, branch: Encoding, fold: Fold) -> Matrices:
    """One encoder's columns. One that stores a table learns it anew from the training rows."""
    assert fold.coded is not None
    coded = fold.coded.only(branch.plan.names)
    if trial == "none":
        found = fold.blank()
    elif trial == "one-hot":
        found = by_level.one_hot(coded)
    elif isinstance(branch.encoder, AllocatingEncoder):
        names = [name for name in branch.plan.inputs if name not in branch.plan.numeric]
        frame = task.columns([*names, *columns_only_for_fit(branch.encoder)]).rename(columns=branch.fitted_names)
        found = UserEncoder(branch.label, branch.encoder, frame).encode(fold)
        if branch.plan.numeric:
            numbers = fold.coded.only(branch.plan.numeric)
            return _side_by_side([[found.train, found.test], [numbers.train_matrix, numbers.test_matrix]])
    else:
        assignment = branch.assign(coded.train.levels, Table(task.sample.features))
        found = by_level.assigned(coded, by_level.without_empty_columns(assignment))
    return [_as_written(branch, matrix) for matrix in (found.train, found.test)]


def _as_written(branch: Encoding, entries: Sparse) -> Sparse:
    """With the entries that meet in a cell added up, as the encoder itself would hand them over."""
    encoder = branch.encoder
    matrix = sparse.csr_array(entries, copy=True)
    matrix.eliminate_zeros()
    matrix.sum_duplicates()
    # Where signs cancel, scikit-learn's hashers store a zero, and XGBoost tells that from an empty cell.
    if not isinstance(encoder, FeatureHasher | HashingVectorizer):
        matrix.eliminate_zeros()
    if branch.reads_text and encoder.binary:
        matrix = matrix.sign()
    is_scaled = branch.reads_text and encoder.norm and matrix.shape[1]
    return sparse.csr_array(normalize(matrix, encoder.norm)) if is_scaled else matrix


def _covariates_in(layout: ModelInput) -> set[str]:
    return set(layout.covariates).union(*map(_covariates_in, layout.parts))


def _terms(side: Side, covariates: Sequence[str]) -> Sparse:
    return side.terms.matrix()[:, [at for at, term in enumerate(side.terms.described) if term.covariate in covariates]]


def _side_by_side(parts: Sequence[Matrices]) -> Matrices:
    return [sparse.csr_array(sparse.hstack(side, "csr")) for side in zip(*parts, strict=True)]


def _assembled(layout: ModelInput, encoded: Sequence[Matrices], fold: Fold) -> Matrices:
    """The rescaling steps are fitted to the training rows."""
    if layout.branch is not None:
        train, test = encoded[layout.branch]
    elif layout.parts:
        train, test = _side_by_side([_assembled(part, encoded, fold) for part in layout.parts])
    else:
        train, test = (_terms(side, layout.covariates) for side in (fold.train, fold.test))
    for step in map(clone, layout.steps if train.shape[1] else ()):
        train = sparse.csr_array(step.fit_transform(as_input_for(step, train)), dtype=np.float64)
        test = sparse.csr_array(step.transform(as_input_for(step, test)), dtype=np.float64)
    return [train * layout.weight, test * layout.weight]
