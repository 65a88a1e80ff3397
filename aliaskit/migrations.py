"""Opening what aliaskit 0.1 pickled.

Those pickles hold private objects, so they name the classes in `PICKLED_BY_0_1`, which must stay where they are.
pickle makes each as a bare instance with the old attributes, and the functions here read only those attributes.
"""

from collections.abc import Mapping
from typing import Any

from aliaskit.data.levels import Feature, Levels
from aliaskit.data.plan import Plan
from aliaskit.encoders.lookup import Lookup
from aliaskit.hashing.assignment import Hasher

PICKLED_BY_0_1 = (
    "aliaskit.encoders.hashed.HashEncoder",
    "aliaskit.encoders.frequency_aware.FrequencyAwareEncoder",
    "aliaskit.encoders.effect_aware.EffectAwareEncoder",
    "aliaskit.encoders.lookup.Lookup",
    "aliaskit.hashing.assignment.Hasher",
    "aliaskit.data.levels.Feature",
    "aliaskit.data.levels.Levels",
)


def encoder_from_0_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """Today's attributes of an encoder, from those that 0.1 pickled. Arguments that it lacked are left out."""
    attributes = dict(old)
    if "n_columns_" in old:
        attributes["plan_"] = Plan(tuple(old["features_"]))
        attributes["_name_style"] = "verbatim"  # A model that was trained on these names checks them.
    if "hasher_" in old:
        attributes["hasher_"] = hasher_from_0_1(vars(old["hasher_"]))
    if "lookup_" in old:
        attributes["lookup_"] = lookup_from_0_1(vars(old["lookup_"]))
    return attributes


def hasher_from_0_1(old: Mapping[str, Any]) -> Hasher:
    return Hasher(old["scheme_name"], old["n_columns"], old["signed"], old["seed"], old["blocks"])


def levels_from_0_1(old: Mapping[str, Any]) -> Levels:
    features = tuple(Feature(each["name"], each["levels"], each["kind"]) for each in map(vars, old["features"]))
    return Levels(features, old["count"], old["n_rows"])


def lookup_from_0_1(old: Mapping[str, Any]) -> Lookup:
    kept = ("column", "n_columns", "unseen", "pools", "on_purpose", "uses_outcome", "details")
    return Lookup(levels_from_0_1(vars(old["levels"])), **{name: old[name] for name in kept})
