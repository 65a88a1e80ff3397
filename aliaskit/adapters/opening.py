"""Choose the reader for whatever was passed as `encoder`, and rebuild a stored encoding.

Readers are imported only when they are needed, so the command line never waits for scikit-learn, and aliaskit never
imports Spark or Keras for someone who does not use them.
"""

import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.origin import Origin
from aliaskit.base.checks import as_list
from aliaskit.base.errors import InputError
from aliaskit.base.types import Column, Estimator, Frame
from aliaskit.data.levels import Levels
from aliaskit.data.plan import Plan
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions
from aliaskit.io.frames import Table

if TYPE_CHECKING:
    from aliaskit.adapters.objects import Reading


def read_object(encoder: Estimator, data: Frame, features: object, roles: Mapping[str, Any]) -> "Reading | None":
    """Read a Pipeline, a Spark stage or Keras layers. For a single encoder the answer is None: see `open_encoding`.

    `roles` has the arguments of `audit` that give a column another use, such as `y` and `weights`.
    """
    if "Params" in _classes_from("pyspark", encoder):
        from aliaskit.adapters.spark import read_spark

        return read_spark(encoder, data, features, roles)
    if _is_keras(encoder):
        from aliaskit.adapters.keras_layers import read_layers

        return read_layers(encoder, data, features, roles)
    if {"Pipeline", "ColumnTransformer", "FeatureUnion"} & _classes_from("sklearn", encoder):
        from aliaskit.adapters.pipelines import read_pipeline

        return read_pipeline(encoder, data, features, roles)
    return None


def _classes_from(package: str, thing: object) -> set[str]:
    """The names of its classes that a package defines. Asking in this way imports nothing."""
    return {kind.__name__ for kind in type(thing).__mro__ if kind.__module__.partition(".")[0] == package}


def _is_keras(encoder: Estimator) -> bool:
    layers = encoder.values() if isinstance(encoder, Mapping) else [encoder]
    return any(hasattr(layer, "get_config") for layer in layers)


def open_encoding(
    encoder: Estimator,
    table: Table,
    names: list[str],
    counts: str | None = None,
    y: Column = None,
    weights: str | Column = None,
) -> Encoding:
    """The command line passes bare HashOptions, and so never waits for scikit-learn."""
    if encoder is None or isinstance(encoder, HashOptions):
        return Encoding.of_options(encoder or HashOptions(), names)
    if _classes_from("pyspark", encoder):
        raise InputError("Only audit reads Spark's stages, from a Spark frame. Pass HashEncoder(scheme='spark') here.")
    from aliaskit.adapters.reading import read_encoder

    return read_encoder(encoder, table, names, counts, y, weights)


def as_table_data(data: Frame, features: object, encoder: Estimator) -> Frame:
    """The input that a FeatureHasher is given, as a frame. Any other data is left as it is."""
    if not _is_feature_hasher(encoder):
        return data
    from aliaskit.adapters.sklearn_hashers import as_frame

    return as_frame(data, features, encoder)


def as_later_table_data(data: Frame, names: list[str], encoding: Encoding) -> Frame:
    """The same for later rows, which are read as the audited ones were."""
    if not _is_feature_hasher(encoding.encoder):
        return data
    from aliaskit.adapters.sklearn_hashers import as_later_frame

    return as_later_frame(data, names, encoding.plan.numeric, encoding.encoder)


def _is_feature_hasher(encoder: Estimator) -> bool:
    """Without importing scikit-learn: whoever holds a FeatureHasher has loaded it."""
    return type(encoder) is getattr(sys.modules.get("sklearn.feature_extraction"), "FeatureHasher", None)


def features_of(encoder: Estimator, table: Table) -> object:
    """The columns that an encoder says it reads, or None."""
    if not table.is_named:
        return getattr(encoder, "cols", None)
    if (plan := getattr(encoder, "plan_", None)) is not None and hasattr(encoder, "feature_names_in_"):
        return plan.inputs
    if isinstance(widths := getattr(encoder, "n_columns", None), dict):
        sharing = [name for group in as_list(getattr(encoder, "shared", None)) for name in as_list(group)]
        return [name for name in dict.fromkeys([*widths, *sharing]) if name in table.names] or None
    return getattr(encoder, "cols", getattr(encoder, "feature_names_in_", None))


def encoding_from_state(state: Mapping[str, Any], hasher: Hasher | None, levels: Levels) -> Encoding:
    """From `Encoding.state`, and the hasher and the levels of the design that it made."""
    shared = {
        "label": state["label"],
        "plan": Plan.from_state(state["plan"]),
        "encoder": state["encoder"],
        "width_option": state["width_option"],
        "fitted_names": state["fitted_names"],
        "fails_on_missing": tuple(state["fails_on_missing"]),
        "weighting": state["weighting"],
        "reads_text": state["reads_text"],
        "origin": Origin.from_state(state["origin"]) if state.get("origin") else None,
    }
    if "branches" in state:
        from aliaskit.adapters.objects import SideBySide

        branches = tuple(_branch_from_state(branch, levels) for branch in state["branches"])
        return SideBySide(rule=None, **shared, branches=branches)
    if hasher is not None:
        return Encoding(rule=hasher, spelling=hasher.spelling, options=HashOptions(**state["options"]), **shared)
    if "baseline" in state:
        from aliaskit.adapters.probing import ProbedEncoding

        probed = {name: state[name] for name in ("baseline", "others", "table_ends")}
        return ProbedEncoding(rule=None, **shared, **probed)
    encoder = state["encoder"]
    is_fitted = hasattr(encoder, "n_columns_")
    lookup = encoder.lookup_ if is_fitted else encoder.lookup_for(levels.renamed(state["fitted_names"]))
    return Encoding(rule=lookup, **shared)


def _branch_from_state(state: Mapping[str, Any], levels: Levels) -> Encoding:
    names = Plan.from_state(state["plan"]).names
    own_levels = levels.only([at for at, name in enumerate(levels.names) if name in names])
    return encoding_from_state(state, state["hasher"] and Hasher.from_state(state["hasher"]), own_levels)
