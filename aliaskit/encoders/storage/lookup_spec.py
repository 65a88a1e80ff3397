"""Write and read the part of a stored encoder that holds its table from levels to columns.

Reading checks every field, and that each output column has exactly one use, so a damaged file is refused and never
serves wrong columns.
"""

from typing import Any

import numpy as np

from aliaskit.base.types import Array
from aliaskit.data.combinations import count_combinations
from aliaskit.data.levels import Feature, Levels, cross_name
from aliaskit.data.plan import Plan
from aliaskit.data.spelling import KINDS
from aliaskit.encoders.lookup import Change, Lookup
from aliaskit.encoders.storage.fields import NULL, Fields

_MAX_COUNT = 2**62


def write_lookup(lookup: Lookup) -> dict[str, Any]:
    return {
        "n_rows": int(lookup.levels.n_rows),
        "shared_on_purpose": bool(lookup.on_purpose),
        "uses_outcome": bool(lookup.uses_outcome),
        "reserved": list(lookup.reserved),
        "recent_rows": None if lookup.recent is None else float(lookup.recent_rows),
        "changes": [change._asdict() for change in lookup.changes],
        "features": [_write_feature(lookup, at) for at in range(len(lookup.unseen))],
    }


def _write_feature(lookup: Lookup, at: int) -> dict[str, Any]:
    levels = lookup.levels
    feature = levels.features[at]
    span = levels.spans[at]
    return {
        "name": feature.name,
        "unseen": _write_range(lookup.unseen[at]),
        **({"table": _write_range(lookup.tables[at])} if lookup.tables else {}),
        "pools": [
            {"column": int(column), "name": name} for column, (owner, name) in lookup.pools.items() if owner == at
        ],
        **({"parents": _write_parents(feature)} if feature.parents else _write_levels(feature)),
        "columns": lookup.column[span],
        "counts": levels.count[span],
        "weights": None if levels.squares is None else levels.squares[span],
        "recent": None if lookup.recent is None else lookup.recent[span],
        "effects": {name: values[span] for name, values in lookup.details.items()},
    }


def _write_range(columns: range) -> dict[str, int]:
    return {"first": int(columns.start), "n_columns": len(columns)}


def _write_levels(feature: Feature) -> dict[str, Any]:
    return {"type": feature.kind, "list": feature.is_list, "levels": feature.levels.to_pylist()}


def _write_parents(cross: Feature) -> list[dict[str, Any]]:
    pairs = zip(cross.parents, cross.parent_codes, strict=True)
    return [_write_levels(parent) | {"positions": codes} for parent, codes in pairs]


def read_lookup(fields: Fields, plan: Plan, n_columns: int) -> Lookup:
    stored = fields.objects("features")
    if [part.get("name", str) for part in stored] != plan.names:
        raise fields.fault("features", "are not those of the design")
    features = tuple(map(_read_feature, stored, plan.parents))
    sized = list(zip(stored, map(len, features), strict=True))

    counts = np.concatenate([part.whole_numbers("counts", size, _MAX_COUNT) for part, size in sized])
    weights = None
    if any(part.has("weights") for part in stored):
        weights = np.concatenate([part.weights("weights", size) for part, size in sized])
    recent = None
    if fields.has("recent_rows") or any(part.has("recent") for part in stored):
        recent = np.concatenate([part.weights("recent", size) for part, size in sized])
    effects = {
        name: np.concatenate([part.object("effects").numbers(name, size) for part, size in sized])
        for name in {name: None for part in stored for name in part.get("effects", dict)}
    }
    has_tables = any("table" in part.values for part in stored)
    lookup = Lookup(
        Levels(features, counts, fields.whole_number("n_rows", 0, _MAX_COUNT), weights),
        np.concatenate([part.whole_numbers("columns", size, n_columns) for part, size in sized]).astype(np.int32),
        n_columns,
        tuple(_read_range(part.object("unseen"), n_columns) for part in stored),
        _read_pools(stored, n_columns),
        on_purpose=fields.get("shared_on_purpose", bool),
        uses_outcome=fields.get("uses_outcome", bool),
        details=effects,
        reserved=tuple(fields.whole_numbers("reserved", None, n_columns).tolist()),
        tables=tuple(_read_range(part.object("table"), n_columns) for part in stored) if has_tables else (),
        recent=recent,
        recent_rows=0.0 if recent is None else fields.get("recent_rows", float, int),
        changes=tuple(_read_change(change, n_columns) for change in fields.objects("changes")),
    )
    if not _has_one_use_for_each_column(lookup):
        raise fields.fault("features", "must use each output column once: as a pool, as reserved, or for one level")
    return lookup


def _read_feature(fields: Fields, parents: tuple[str, ...]) -> Feature:
    if len(parents) == 1:
        return _read_levels(fields, parents[0])
    stored = fields.objects("parents")
    if len(stored) != len(parents):
        raise fields.fault("parents", f"must be the {len(parents)} of {cross_name(parents)}")
    features = list(map(_read_levels, stored, parents))
    codes: list[Array] = []
    for part, feature in zip(stored, features, strict=True):
        codes.append(part.whole_numbers("positions", len(codes[0]) if codes else None, len(feature)).astype(np.int32))
    if len(count_combinations(codes, list(map(len, features)))[1]) < len(codes[0]):
        raise fields.fault("parents", "hold a combination twice")
    return Feature.crossing(features, codes)


def _read_levels(fields: Fields, name: str) -> Feature:
    return Feature(name, fields.distinct_texts("levels"), fields.choice("type", KINDS), fields.get("list", bool))


def _read_range(fields: Fields, n_columns: int) -> range:
    first = fields.whole_number("first", 0, n_columns - 1)
    return range(first, first + fields.whole_number("n_columns", 1, n_columns - first))


def _read_pools(features: list[Fields], n_columns: int) -> dict[int, tuple[int, str]]:
    return {
        pool.whole_number("column", 0, n_columns - 1): (at, pool.get("name", str))
        for at, feature in enumerate(features)
        for pool in feature.objects("pools")
    }


def _read_change(fields: Fields, n_columns: int) -> Change:
    texts = [fields.get(name, str, NULL) for name in ("level", "previous_feature", "previous_level")]
    return Change(fields.whole_number("column", 0, n_columns - 1), fields.get("feature", str), *texts)


def _has_one_use_for_each_column(lookup: Lookup) -> bool:
    pools = np.array(list(lookup.pools), np.int64)
    own = lookup.column[~np.isin(lookup.column, pools)]
    uses = np.concatenate([pools, own, np.array(lookup.reserved, np.int64)])
    return len(uses) == len(np.unique(uses)) == lookup.n_columns
