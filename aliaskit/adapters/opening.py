"""The front door of this package, which loads scikit-learn only for an encoder that needs it."""

import sys

from aliaskit.adapters.encoding import Encoding
from aliaskit.base.types import Column, Estimator, Frame
from aliaskit.hashing.options import HashOptions
from aliaskit.io.frames import Table


def open_encoding(
    encoder: Estimator, table: Table, names: list[str], counts: str | None = None, y: Column = None
) -> Encoding:
    """The command line passes bare HashOptions, and so never waits for scikit-learn."""
    if encoder is None or isinstance(encoder, HashOptions):
        return Encoding.of_options(encoder or HashOptions(), names)
    from aliaskit.adapters.reading import read_encoder

    return read_encoder(encoder, table, names, counts, y)


def as_table_data(data: Frame, features: object, encoder: Estimator) -> Frame:
    """The input that a FeatureHasher is given, as a frame. Any other data is left as it is."""
    if type(encoder) is not getattr(sys.modules.get("sklearn.feature_extraction"), "FeatureHasher", None):
        return data
    from aliaskit.adapters.sklearn_hashers import as_frame

    return as_frame(data, features, encoder)


def features_of(encoder: Estimator, table: Table) -> object:
    """The columns that an encoder says it reads, or None."""
    if not table.is_named:
        return getattr(encoder, "cols", None)
    if (plan := getattr(encoder, "plan_", None)) is not None and hasattr(encoder, "feature_names_in_"):
        return plan.inputs
    if isinstance(widths := getattr(encoder, "n_columns", None), dict):
        return [name for name in widths if name in table.names] or None
    return getattr(encoder, "cols", getattr(encoder, "feature_names_in_", None))
