"""Turn what a fitted encoder has learned into plain data, and back. docs/format.md lists the fields.

Files and pickles both go through `to_spec` and `from_spec`, so no private name is ever stored. Every version of the
format is read. A field that was added after version 1 may be absent, and then has its default.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from aliaskit.base.checks import MAX_COLUMNS
from aliaskit.base.errors import InputError
from aliaskit.data.conversion import HashedType
from aliaskit.data.levels import cross_name
from aliaskit.data.plan import Plan
from aliaskit.data.spelling import KINDS
from aliaskit.encoders.naming import JOINERS
from aliaskit.encoders.storage.fields import NULL, DamageError, Fields
from aliaskit.encoders.storage.lookup_spec import read_lookup, write_lookup
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions

Spec: TypeAlias = dict[str, Any]
Attributes: TypeAlias = dict[str, Any]

FORMAT = "aliaskit-encoder"
VERSION = 2

# The arguments of a hash that version 1 has, with their types in JSON.
_FIRST_HASH_ARGUMENTS = {
    "scheme": (str,),
    "signed": (bool,),
    "seed": (int, NULL),
    "per_feature": (bool,),
    "n_hashes": (int,),
    "missing": (str,),
    "salt": (list, NULL),
    "mask": (str, NULL),
}

# The attributes that a spec stands for.
FITTED = frozenset(
    ["features_", "feature_names_in_", "n_features_in_", "n_columns_", "plan_", "hasher_", "lookup_", "_name_style"]
)


def to_spec(fitted: Mapping[str, Any]) -> Spec:
    """From an encoder's attributes. Numbers by level stay in NumPy arrays."""
    plan: Plan = fitted["plan_"]
    spec = {
        "input": {"columns": list(fitted["features_"]), "named": "feature_names_in_" in fitted},
        "design": {
            "reads": list(plan.inputs),
            "features": list(map(list, plan.parents)),
            **plan.arguments(),
        },
        "output": {"n_columns": int(fitted["n_columns_"]), "names": fitted["_name_style"]},
    }
    if "hasher_" in fitted:
        return spec | {"hash": _write_hasher(fitted["hasher_"])}
    return spec | {"lookup": write_lookup(fitted["lookup_"])}


def from_spec(spec: Fields, encoder: str) -> Attributes:
    """The attributes of a fitted encoder of the class called `encoder`."""
    columns = _names(spec.object("input"), "columns")
    plan = _read_plan(spec.object("design"), columns)
    output = spec.object("output")
    n_columns = output.whole_number("n_columns", 1, MAX_COLUMNS)
    fitted: Attributes = {
        "features_": columns,
        "n_features_in_": len(columns),
        "plan_": plan,
        "n_columns_": n_columns,
        "_name_style": output.choice("names", JOINERS),
    }
    if spec.object("input").get("named", bool):
        fitted["feature_names_in_"] = np.array(columns, dtype=object)
    if encoder == "HashEncoder":
        return fitted | {"hasher_": _read_hasher(spec.object("hash"), plan, n_columns)}
    if plan.hidden or plan.numeric:
        raise spec.fault("design", "has numeric or dropped features, which only a HashEncoder can have")
    return fitted | {"lookup_": read_lookup(spec.object("lookup"), plan, n_columns)}


def check_version(spec: Fields, what: str) -> None:
    version = spec.whole_number("version", 1, 2**62)
    if version > VERSION:
        raise InputError(
            f"{what} is in version {version} of the stored format, which is newer than this aliaskit reads "
            f"(version {VERSION}). Upgrade aliaskit."
        )


def _names(fields: Fields, name: str, among: list[str] | None = None) -> list[str]:
    names = fields.items(name, str)
    if len(set(names)) < len(names):
        raise fields.fault(name, "holds a name twice")
    if among is not None and not set(names) <= set(among):
        raise fields.fault(name, "names a column that the input does not have")
    return list(names)


def _read_plan(design: Fields, columns: list[str]) -> Plan:
    inputs = _names(design, "reads", columns)
    features = design.items("features", list)
    if not features or not all(parents and all(name in inputs for name in parents) for parents in features):
        raise design.fault("features", "must each list some of the columns that are read")
    later = {name: design.values[name] for name in Plan(()).arguments() if name in design.values}
    first = {"numeric": _names(design, "numeric", inputs), "split": design.get("split", dict)}
    with _checked_as_arguments("design"):
        plan = Plan.checked(inputs, **later | first)
    crosses = tuple(tuple(parents) for parents in features if len(parents) > 1)
    plan = replace(plan, crosses=crosses, hidden=tuple(name for name in plan.names if [name] not in features))
    if plan.names != list(map(cross_name, features)) or len(set(plan.names)) < len(features):
        raise design.fault("features", "must list single columns in order, then crosses, and each once")
    return plan


def _write_hasher(hasher: Hasher) -> Spec:
    tables = [{"feature": name, "n_columns": width} for name, width in zip(hasher.blocks, hasher.widths, strict=False)]
    types = [{"column": name, "type": each.kind, "written_as": each.written_as} for name, each in hasher.types.items()]
    job = {"stride": hasher.stride, "constant": hasher.has_constant}
    return hasher.arguments() | job | {"tables": tables or None, "types": types}


def _read_hasher(fields: Fields, plan: Plan, n_columns: int) -> Hasher:
    tables = fields.objects("tables") if fields.has("tables") else []
    widths = {table.get("feature", str): table.get("n_columns", int) for table in tables}
    later = {name: value for name, value in fields.values.items() if name in HashOptions.names()}
    first = {name: fields.get(name, *kinds) for name, kinds in _FIRST_HASH_ARGUMENTS.items()}
    first["n_columns"] = widths or n_columns
    with _checked_as_arguments("hash"):
        hasher, _ = HashOptions(**later | first).resolve(plan.names)
    if hasher.n_columns != n_columns:
        raise fields.fault("tables", "do not add up to the output's columns")
    stride = fields.whole_number("stride", 1, n_columns)
    hasher = replace(hasher, stride=stride, has_constant=fields.get("constant", bool))
    types = fields.objects("types") if "types" in fields.values else []
    return hasher.fitted_on({each.choice("column", plan.inputs): _read_type(each) for each in types}, plan.crossed)


def _read_type(fields: Fields) -> HashedType:
    written_as = fields.choice("written_as", KINDS) if fields.has("written_as") else None
    return HashedType(fields.choice("type", KINDS), written_as)


@contextmanager
def _checked_as_arguments(section: str) -> Iterator[None]:
    """Stored values pass the checks that users' own arguments pass."""
    try:
        yield
    except InputError as error:
        raise DamageError(f"{section!r} is not one that can be used ({error})") from None
