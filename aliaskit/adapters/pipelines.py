"""Take apart a scikit-learn Pipeline, ColumnTransformer or FeatureUnion, however they are nested.

The object is walked from its input to its model. Steps that come before an encoder, such as imputers and functions, are
run on the rows and never interpreted, so the audit sees exactly what the encoder is given. A branch with no encoder
gives covariates. A step after an encoder may rescale its columns. One that mixes or drops them is refused, since
columns would no longer stand for levels. Only copies of the user's steps are fitted or called, and under `time` they
are fitted to the earlier rows.
"""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import preprocessing
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import HashingVectorizer, TfidfTransformer
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.utils import _safe_indexing as select  # Public and documented, despite its name.

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import ROWS_CHECKED, ModelInput, Reading, SideBySide, check_output, refusal
from aliaskit.adapters.origin import Origin, Step
from aliaskit.adapters.probing import needs_outcome
from aliaskit.adapters.reading import columns_only_for_fit, is_fitted, read_encoder
from aliaskit.adapters.step_inputs import Flow, as_columns, as_numbers, form_of
from aliaskit.base.errors import InputError, option
from aliaskit.base.types import Array, Estimator, Frame
from aliaskit.base.wording import quoted
from aliaskit.data.outcome import as_series
from aliaskit.encoders.base import Encoder
from aliaskit.encoders.hashed import HashEncoder
from aliaskit.io.covariates import MAX_TERMS, covariate_forms
from aliaskit.io.frames import Table
from aliaskit.io.roles import ROW_ROLES, Roles
from aliaskit.models.holdout import read_hold_out

_VARIABLE = "pipeline"
_HASHERS = (Encoder, FeatureHasher, HashingVectorizer)
_ENCODERS = (*_HASHERS, preprocessing.OneHotEncoder)
_RESCALERS = (
    TfidfTransformer,
    preprocessing.Binarizer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.Normalizer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)

Named = tuple[str, Estimator]  # A step, with its path for `set_params`.


class _StepFailedError(InputError):
    """A step of the user's object raised an error."""


def read_pipeline(whole: Estimator, data: Frame, features: object, roles: Mapping[str, Any]) -> Reading | None:
    """None for a chain of steps with no known encoder and no model, which is probed as one transformer."""
    steps = _chain("", whole)
    ends_in_model = bool(steps) and hasattr(steps[-1][1], "predict")
    model = steps.pop()[1] if ends_in_model else None
    if model is None and not _holds(whole, _ENCODERS):
        return None
    table = Table(data, rename=features)
    named = {role: table.find(roles[role], f"{role} column")[0] for role in ROW_ROLES if np.isscalar(roles.get(role))}
    kept = [*named.values(), *table.find(list(covariate_forms(roles.get("covariates"))), "covariate")]

    def read(inputs: list[str]) -> Reading:
        source = _Source(inputs, list(dict.fromkeys(kept)))
        flow, others = source.open(data)
        given = {role: others[name] for role, name in named.items()}
        walk = _Walk(others, {role: given.get(role, roles.get(role)) for role in ROW_ROLES}, _holds(whole, _HASHERS))
        found = walk.reading(walk.chain(steps, flow), source, model if roles.get("model") is None else roles["model"])
        return replace(found, encoding=replace(found.encoding, pipeline=clone(whole)))

    inputs = getattr(whole, "feature_names_in_", None) if features is None and table.is_named else features
    if inputs is not None:
        return read(table.find(list(inputs) if isinstance(inputs, np.ndarray) else inputs, "column for the pipeline"))
    try:
        return read([name for name in table.names if name not in kept])
    except _StepFailedError:
        # The time, the groups and the covariates may be inputs too, and only the steps know whether they need them.
        also = [*(named[role] for role in ("time", "groups") if role in named), *kept[len(named) :]]
        if not also:
            raise
        return read([name for name in table.names if name not in kept or name in also])


@dataclass(frozen=True)
class _Source:
    """The columns that the object is given, and those that the audit needs as they are, such as the outcome."""

    inputs: list[str]
    kept: list[str]

    def open(self, data: Frame, argument: str = "data", unused: Sequence[str] = ()) -> tuple[Flow, pd.DataFrame]:
        """The object's input, in the library that the user has it in, and the kept columns that `data` has.

        Later rows may lack the `unused` columns. Those are left empty, since steps can select by position.
        """
        if isinstance(data, list | tuple | np.ndarray | pd.Series) and not self.kept:
            return Flow.of(data, self.inputs), pd.DataFrame(index=range(len(data)))
        table = Table(data, argument)
        kept = [name for name in self.kept if name in table.names]
        present = table.find([name for name in self.inputs if name in table.names or name not in unused], "column")
        table = table.with_rows([*present, *kept], "Auditing a pipeline")
        if table.engine is not None and table.engine.implementation.is_polars():
            absent = {name: nw.lit(None) for name in self.inputs if name not in present}
            rows = table.engine.with_columns(**absent)[:, self.inputs].to_native()
        else:
            rows = table.to_pandas(present).reindex(columns=self.inputs)
        return Flow.of(rows, self.inputs), table.to_pandas(kept).reindex(range(table.n_rows))


@dataclass
class _Walk:
    """What has been found so far. `frame` grows by the features and the covariates of each branch."""

    frame: pd.DataFrame
    roles: Mapping[str, Any]
    has_hasher: bool  # Whether the object has an encoder other than OneHotEncoder.
    branches: list[Encoding] = field(default_factory=list)
    covariates: list[str] = field(default_factory=list)
    makers: list[Callable[[Frame], pd.DataFrame]] = field(default_factory=list)  # Each makes a branch's columns anew.
    used: set[str] = field(default_factory=set)  # The user's columns that reach some branch.

    def reading(self, layout: ModelInput, source: _Source, model: Estimator) -> Reading:
        if not self.branches:
            raise InputError("This pipeline cannot be audited: none of its steps hashes or one-hot encodes a feature.")
        steps = tuple(step for branch in self.branches if branch.origin for step in branch.origin.steps)
        encoding = replace(SideBySide.of(self.branches), origin=Origin(_VARIABLE, steps))
        makers = self.makers
        unused = [name for name in source.inputs if name not in self.used]

        def prepare(data: Frame) -> Frame:
            flow, others = source.open(data, "new_data", unused)
            made = pd.concat([make(flow.rows) for make in makers], axis=1)
            return pd.concat([made, others.drop(columns=made.columns, errors="ignore")], axis=1)

        return Reading(self.frame, encoding, tuple(self.covariates), model, prepare, layout=layout)

    def chain(self, steps: Sequence[Named], flow: Flow) -> ModelInput:
        """Steps that run one after another. The first that holds an encoder divides them into before and after."""
        at = next((at for at, (_, step) in enumerate(steps) if _holds(step, _ENCODERS)), None)
        if at is None and steps and isinstance(steps[-1][1], ColumnTransformer | FeatureUnion):
            at = len(steps) - 1  # One of its branches may be an encoder that only probing shows.
        if at is None:
            return self._without_known_encoder(steps, flow)
        is_one_hot = isinstance(steps[at][1], preprocessing.OneHotEncoder)
        if at and is_one_hot and not self.has_hasher and all(kind.kind != "f" for kind in flow.sample.dtypes):
            with suppress(InputError):  # The steps before it may be the user's own hash, so they are probed with it.
                layout = self._encoder(steps[at][0], _as_pipeline(steps[: at + 1]), flow, "other")
                return replace(layout, steps=tuple(self._rescalers(steps, at, flow)))
        for path, step in steps[:at]:
            flow = self._run(path, step, flow)
        path, step = steps[at]
        if isinstance(step, ColumnTransformer | FeatureUnion):
            layout = ModelInput(tuple(self._union(path, step, flow)))
        elif _is_hashing_encoder(step):
            layout = self._hashing_encoder(path, step, flow)
        else:
            layout = self._encoder(path, step, flow)
        return replace(layout, steps=tuple(self._rescalers(steps[at:], 0, flow)))

    def _union(self, path: str, union: Estimator, flow: Flow) -> Iterator[ModelInput]:
        with _running(path, union):
            members = list(_members(union, flow))
        for name, member, its_flow in members:
            layout = self.chain(_chain(_joined(path, name), member), its_flow)
            yield replace(layout, weight=(union.transformer_weights or {}).get(name, 1.0))

    def _hashing_encoder(self, path: str, step: Estimator, flow: Flow) -> ModelInput:
        """category_encoders' hasher picks its own columns, and passes the others through."""
        with _running(path, step):
            step = step if is_fitted(step) else clone(step).fit(flow.copy())
        is_hashed = np.isin(step.feature_names_in_, step.cols)
        if is_hashed.all():
            return self._encoder(path, step, flow)
        hashed = self._encoder(path, clone(step), flow.columns(np.flatnonzero(is_hashed).tolist()), "other")
        return ModelInput((hashed, self._without_known_encoder([], flow.columns(np.flatnonzero(~is_hashed).tolist()))))

    @cached_property
    def _earlier_rows(self) -> Array | None:
        """The training rows, if later ones are scored."""
        if self.roles["time"] is None:
            return None
        time = as_series(self.roles["time"], "time", len(self.frame))
        name = str(time.name or "time")
        roles = Roles(Table(time.to_frame(name)), [], {}, {"time": name}, {"y": self.roles["y"]})
        rng = np.random.default_rng(0)
        hold_out = read_hold_out(roles, rng)
        return hold_out.splits(hold_out.places(roles), rng)[0][0]

    def _run(self, path: str, step: Estimator, flow: Flow) -> Flow:
        if needs_outcome(step):
            reason = "it learns from the outcome, so the held-out rows would leak into its output"
            raise refusal(path, type(step).__name__, f"{reason}. compare(encoders=...) refits it in each fold.")
        with _running(path, step):
            if self._earlier_rows is not None:  # Even an imputer would otherwise learn from the rows that are scored.
                return flow.through(clone(step, safe=False).fit(flow.take(self._earlier_rows), None))
            return flow.through(copy.deepcopy(step) if is_fitted(step) else clone(step).fit(flow.copy(), None))

    def _without_known_encoder(self, steps: Sequence[Named], flow: Flow) -> ModelInput:
        """A branch that spreads categories over more columns is probed as an encoder. Any other gives covariates."""
        output = flow
        for path, step in steps:
            output = self._run(path, step, output)
        path, last = steps[-1] if steps else ("passthrough", preprocessing.FunctionTransformer())
        has_text = any(kind.kind not in "biuf" for kind in flow.sample.dtypes)
        if output.width > flow.width and (has_text or output.width > MAX_TERMS):
            try:
                return self._encoder(path, _as_pipeline(steps), flow, "other")
            except InputError as error:
                if output.width > MAX_TERMS:
                    reason = f"it writes {output.width:,} columns, which are not a fixed set for each level."
                    raise refusal(path, type(last).__name__, reason) from error
        with _running(path, last):
            numbers = as_numbers(output.rows, output.names)
        # The audit leaves out rows with a missing covariate, but the user's model is trained on them.
        means = numbers.mean().fillna(0.0)
        incomplete = [name for name in numbers if numbers[name].hasnans]

        def filled(rows: Frame) -> pd.DataFrame:
            found = as_numbers(rows, output.names)
            return found.fillna(means).join(found[incomplete].isna().astype(float).add_suffix(" is missing"))

        names = list(self._add(path, output, filled).values())
        self.covariates += names
        return ModelInput(covariates=tuple(names))

    def _encoder(self, path: str, step: Estimator, flow: Flow, takes: str | None = None) -> ModelInput:
        kind = type(step).__name__
        with _running(path, step):
            flow = flow.for_encoder(step)
            own, shown = as_columns(step, flow)
            if isinstance(step, HashEncoder):  # It learns nothing, and its settings may be newer than its fit.
                step = clone(step)
            encoding = self._read(step, own)
        complete = np.flatnonzero(own.notna().all(axis=1))[:ROWS_CHECKED]
        if encoding.hasher and len(complete) and not encoding.reads_text:
            with _running(path, step):
                rows = flow.take(complete)
                output = step.transform(rows) if is_fitted(step) else clone(step).fit_transform(rows)
            check_output(encoding, Table(own.iloc[complete]), output, path, kind)

        plan = encoding.plan
        needed = [*plan.inputs, *columns_only_for_fit(step)]

        def columns(rows: Frame) -> pd.DataFrame:
            found = own if rows is flow.rows else as_columns(step, replace(flow, rows=rows), plan)[0]
            return found[[name for name in found if name in needed]].rename(columns=shown)

        names = self._add(path, flow, columns)
        encoding = encoding.renamed({name: names[shown[name]] for name in plan.inputs})
        origin = Origin(_VARIABLE, ())
        around = origin.around_value(f"{path}__{encoding.width_option}") if encoding.hasher else ("", "")
        described = Step(path, tuple(encoding.plan.names), *around, takes or form_of(step, flow, own))
        self.branches.append(replace(encoding, origin=replace(origin, steps=(described,))))
        return ModelInput(branch=len(self.branches) - 1)

    def _read(self, step: Estimator, own: pd.DataFrame) -> Encoding:
        given = {role: self.roles[role] for role in ("y", "weights", "counts")}
        values = {role: as_series(value, role, len(own)) for role, value in given.items() if value is not None}
        counts = "counts" + "_" * max(map(len, own.columns)) if "counts" in values else None
        table = Table(own.assign(**{counts: values["counts"]}) if counts else own)
        return read_encoder(step, table, list(own.columns), counts, values.get("y"), values.get("weights"))

    def _add(self, path: str, flow: Flow, convert: Callable[[Frame], pd.DataFrame]) -> dict[str, str]:
        """Add a branch's columns to the frame. A name that is taken gets the step's path in front of it."""
        columns = convert(flow.rows)
        if len(columns) != len(self.frame):
            raise InputError(f"The step {quoted(path)} cannot be audited: it does not keep one row for each row.")
        in_use = {*self.covariates, *(name for branch in self.branches for name in branch.plan.inputs)}

        def is_free(name: str) -> bool:
            """The time can give way to the same values, and the groups to any other labels for them."""
            if name not in self.frame or name in in_use:
                return name not in self.frame
            old, new = self.frame[name].astype(str), columns[name].astype(str)
            if name == getattr(self.roles["groups"], "name", None):
                return np.array_equal(old.factorize()[0], new.factorize()[0])
            return name == getattr(self.roles["time"], "name", None) and old.equals(new)

        names = {name: name if is_free(name) else f"{path}__{name}" for name in columns.columns}
        self.frame = self.frame.assign(**columns.rename(columns=names))
        self.used.update(flow.sample.columns)
        self.makers.append(lambda rows: convert(flow.replay(rows)).rename(columns=names))
        return names

    def _rescalers(self, steps: Sequence[Named], encoder_at: int, flow: Flow) -> Iterator[Estimator]:
        """Of the steps after the encoder, those that rescale its columns. One that only converts them is left out."""
        for at, (path, step) in enumerate(steps[encoder_at + 1 :], encoder_at + 1):
            if isinstance(step, _RESCALERS):
                yield clone(step)
                continue
            head = np.arange(min(len(self.frame), ROWS_CHECKED))
            y = None if self.roles["y"] is None else as_series(self.roles["y"], "y", len(self.frame))[head]
            with _running(path, step):
                earlier = clone(_as_pipeline(steps[:at]))
                given = earlier.fit_transform(flow.for_encoder(steps[0][1]).take(head), y)
                before = sparse.csr_array(given, dtype=float, copy=True)
                after = sparse.csr_array(clone(step).fit_transform(given, y), dtype=float)
            is_stateless = isinstance(step, preprocessing.FunctionTransformer)
            if before.shape == after.shape and np.allclose((before - after).data, 0, atol=1e-5, equal_nan=True):
                continue
            if (
                not is_stateless
                or before.shape != after.shape
                or (abs(before.sign()) - abs(after.sign())).count_nonzero()
            ):
                reason = "it mixes or drops the encoder's columns, so they no longer stand for levels"
                raise refusal(path, type(step).__name__, f"{reason}. Audit the steps before it.")
            yield step


@contextmanager
def _running(path: str, step: Estimator) -> Iterator[None]:
    """Name the step in any error. It is the user's own code, so that can be of any type."""
    try:
        yield
    except Exception as error:
        hint = f"If the pipeline takes only some of the columns, name them in {option('features')}."
        reason = error if isinstance(error, InputError) else f"It raised {error!r}. {hint}"
        subject = f"The step {quoted(path or _VARIABLE)} ({type(step).__name__})"
        raise _StepFailedError(f"{subject} cannot be audited. {reason}") from error


def _as_pipeline(steps: Sequence[Named]) -> Pipeline:
    return Pipeline([(str(at), step) for at, (_, step) in enumerate(steps)])


def _joined(path: str, name: str) -> str:
    return f"{path}__{name}" if path else name


def _chain(path: str, step: Estimator) -> list[Named]:
    """The steps of a Pipeline and of those directly inside it, in order. Anything else is one step."""
    if isinstance(step, Pipeline):
        return [found for name, inner in step.steps for found in _chain(_joined(path, name), inner)]
    return [] if step is None or isinstance(step, str) else [(path, step)]


def _holds(step: Estimator, kinds: tuple[type, ...]) -> bool:
    """Whether it is or contains one of these encoders, or category_encoders' hasher."""
    inside = step.get_params().values() if isinstance(step, Pipeline | ColumnTransformer | FeatureUnion) else ()
    return any(isinstance(part, kinds) or _is_hashing_encoder(part) for part in [step, *inside])


def _is_hashing_encoder(step: Estimator) -> bool:
    return type(step).__module__ == "category_encoders.hashing"


def _members(union: Estimator, flow: Flow) -> Iterator[tuple[str, Estimator, Flow]]:
    """Each transformer that writes something, in the order of its columns, with its name and its input."""
    if isinstance(union, FeatureUnion):
        yield from ((name, member, flow) for name, member in union.transformer_list if member != "drop")
        return
    positions = pd.DataFrame([range(flow.width)], columns=getattr(flow.rows, "columns", None))
    left = dict.fromkeys(range(flow.width))
    for name, member, wanted in [*union.transformers, ("remainder", union.remainder, None)]:
        wanted = list(left) if wanted is None else wanted(flow.rows) if callable(wanted) else wanted
        chosen = np.ravel(select(positions, wanted, axis=1)).tolist()
        left = {at: None for at in left if at not in chosen}
        fitted = getattr(union, "named_transformers_", {}).get(name)
        # After set_params, the fitted copy is out of date.
        if (
            hasattr(member, "get_params")
            and fitted is not None
            and repr(fitted.get_params()) == repr(member.get_params())
        ):
            member = fitted
        if chosen and member != "drop":
            yield name, member, flow.columns(chosen[0] if np.isscalar(wanted) else chosen)
