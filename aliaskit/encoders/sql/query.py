"""An encoder as one SQL query, which gives a table's rows and each feature's column."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from sqlglot import exp

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks
from aliaskit.base.types import Array
from aliaskit.base.wording import listing, quoted
from aliaskit.data.levels import Feature
from aliaskit.data.plan import Plan
from aliaskit.data.spelling import TEXT
from aliaskit.encoders.indexing import index_names
from aliaskit.encoders.lookup import Lookup
from aliaskit.encoders.sql.dialects import DIALECTS, MISSING_KEY, Dialect, form_of
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.schemes import SCHEMES

_MOST_LISTED = 2000  # Engines parse a longer VALUES list slowly, so more levels are packed.
_SPECIAL = frozenset("\\$;%")  # Some engine or client reads each of these even inside a literal.
_USE_INDICES = "`indices` gives the same columns in DuckDB, Spark, Dask and polars."


@dataclass
class _Query:
    dialect: Dialect
    table: list[str]
    common_tables: list[str] = field(default_factory=list)
    joins: list[str] = field(default_factory=list)
    indices: list[str] = field(default_factory=list)

    def name(self, text: str) -> str:
        if "\0" in text or (self.dialect.name == "spark" and "${" in text):
            raise InputError(f"{self.dialect.name} cannot take {quoted(text)} as a name. Rename it.")
        return exp.to_identifier(text, quoted=True).sql(self.dialect.name)

    def column(self, name: str) -> str:
        return f"{self.name(self.table[-1])}.{self.name(name)}"

    def literal(self, text: str | None) -> str:
        return exp.convert(text).sql(self.dialect.name)

    def select(self, expression: str, name: str) -> None:
        self.indices.append(f"{expression} AS {self.name(name)}")

    def text(self) -> str:
        lines = ["WITH " + ",\n".join(self.common_tables)] if self.common_tables else []
        lines.append(",\n  ".join([f"SELECT\n  {self.name(self.table[-1])}.*", *self.indices]))
        return "\n".join([*lines, "FROM " + ".".join(map(self.name, self.table)), *self.joins])


def checked_dialect(dialect: object) -> Dialect:
    return DIALECTS[checks.choice("dialect", dialect, DIALECTS)]


def write_sql(plan: Plan, rule: Hasher | Lookup, table: str | Sequence[str], dialect: str, suffix: str) -> str:
    query = _Query(checked_dialect(dialect), _table_parts(table))
    for name in plan.split:
        raise _is_a_list(name)
    for group in plan.shared:
        raise _is_a_list(group[0])
    if not suffix:
        raise InputError(
            "suffix is empty, so each index would have the name of its feature. Pass one such as '_index'."
        )
    for at, (name, parents) in enumerate(zip(plan.names, plan.parents, strict=True)):
        if isinstance(rule, Lookup):
            expressions = [_looked_up(query, rule, at, parents)]
        else:
            expressions = _remainders(query, rule, name, parents)
        for expression, shown in zip(expressions, index_names(name, len(expressions), suffix), strict=True):
            query.select(expression, shown)
    if len(query.joins) > query.dialect.most_joins:
        raise InputError(
            f"The query needs {len(query.joins):,} joins, one a feature, past {dialect}'s limit of "
            f"{query.dialect.most_joins:,}. Use fewer crosses."
        )
    return query.text()


def _table_parts(table: object) -> list[str]:
    parts = table.split(".") if isinstance(table, str) else table
    if not isinstance(parts, list | tuple) or not parts or not all(isinstance(part, str) and part for part in parts):
        raise InputError(f"table must be a name such as 'clicks' or 'web.clicks', or its parts; got {quoted(table)}.")
    return list(parts)


def _is_a_list(name: str) -> InputError:
    return InputError(f"SQL is written for one level a cell, and {quoted(name)} is a list feature. {_USE_INDICES}")


def _looked_up(query: _Query, lookup: Lookup, at: int, parents: Sequence[str]) -> str:
    """Joins a table of the levels whose column is not that of unseen ones, and returns the feature's column."""
    feature = lookup.levels.features[at]
    if feature.is_list:
        raise _is_a_list(feature.name)
    if len(lookup.unseen[at]) > 1:
        raise InputError(
            f"SQL cannot compute the hash that tail='hash' takes of unseen levels of {quoted(feature.name)}. Fit with "
            f"tail='bands' or 'pool'. {_USE_INDICES}"
        )
    unseen = lookup.unseen[at].start
    column = lookup.column[lookup.levels.spans[at]]
    listed = np.flatnonzero(column != unseen)
    if not len(listed):
        return str(unseen)
    listed = listed[np.argsort(column[listed], kind="stable")]
    forms = list(map(form_of, feature.parents or [feature]))
    name = f"aliaskit_{at}"
    query.common_tables += _level_tables(query, name, _parts(feature.take(listed)), forms, column[listed])
    key = _joined([query.dialect.key(query.column(parent), form) for parent, form in zip(parents, forms, strict=True)])
    query.joins.append(f"LEFT JOIN {name} ON {name}.level_key = {key}")
    return f"COALESCE({name}.column_index, {unseen})"


def _parts(feature: Feature) -> list[list[str | None]]:
    """The levels, as a list for each of the columns behind the feature."""
    if not feature.parents:
        return [feature.levels.to_pylist()]
    return [feature.parent_levels(at).to_pylist() for at in range(len(feature.parents))]


def _joined(keys: list[str]) -> str:
    """No key holds a comma."""
    return " || ',' || ".join(keys)


def _level_tables(
    query: _Query, name: str, parts: list[list[str | None]], forms: list[str], column: Array
) -> list[str]:
    """Two common tables: the levels with their columns, and then their keys. A few plain levels are written out."""
    dialect = query.dialect
    fields = [f"level_{at}" for at in range(len(parts))]
    if len(column) <= _MOST_LISTED and all(_is_plain(level) for part in parts for level in part):
        rows = [", ".join([*map(query.literal, row), str(index)]) for *row, index in zip(*parts, column, strict=True)]
        source = "VALUES\n" + ",\n".join(f"  ({row})" for row in rows)
        keys = list(map(dialect.key, fields, forms))
    else:
        source = _packed(query, parts, forms, column)
        keys = [
            level if form == "text" else dialect.key(f"NULLIF({level}, '{MISSING_KEY}')", form)
            for level, form in zip(fields, forms, strict=True)
        ]
    selected = f"{_joined(keys)} AS level_key, CAST(column_index AS INTEGER) AS column_index"
    return [
        f"{name}_levels ({', '.join(fields)}, column_index) AS ({source}\n)",
        f"{name} AS {dialect.materialized}(\n  SELECT {selected} FROM {name}_levels\n)",
    ]


def _is_plain(level: str | None) -> bool:
    return level is None or (level.isprintable() and _SPECIAL.isdisjoint(level))


def _packed(query: _Query, parts: list[list[str | None]], forms: list[str], column: Array) -> str:
    """A query that unpacks the rows from long literals. Text is in hexadecimal: its key, which needs no escapes."""

    def written(level: str | None, form: str) -> str:
        if level is None:
            return MISSING_KEY
        return level.encode().hex().upper() if form == "text" else level

    fields = [[written(level, form) for level in part] for part, form in zip(parts, forms, strict=True)]
    rows = list(map(",".join, zip(*fields, map(str, column.tolist()), strict=True)))
    literals = [f"('{'|'.join(rows[chunk])}')" for chunk in blocks(len(rows), query.dialect.rows_a_literal)]
    selected = ", ".join(map(query.dialect.field.format, range(len(parts) + 1)))
    items = query.dialect.rows.format(",\n".join(literals))
    return f"\n  SELECT {selected}\n  FROM ({items}) AS items"


def _remainders(query: _Query, hasher: Hasher, name: str, parents: Sequence[str]) -> list[str]:
    """The feature's column, or its two, under a scheme that takes an identifier as its own hash."""
    if not hasher.scheme.is_remainder:
        computed = listing([quoted(name) for name, scheme in SCHEMES.items() if scheme.is_remainder])
        raise InputError(
            f"SQL cannot compute the hash of the scheme {quoted(hasher.scheme_name)}, only those of {computed}. "
            f"{_USE_INDICES}"
        )
    if len(parents) > 1:
        raise InputError(f"SQL cannot compute the hash of the cross {quoted(name)}. {_USE_INDICES}")
    block = hasher.block_named(name)
    value = query.column(name)
    identifier = query.dialect.integer.format(value)
    columns = [f"{block.start} + {_remainder(identifier, len(block))}"]
    if hasher.scheme.writes_quotient:
        half = (len(block) + 1) // 2
        # floor(x / h) mod m = (x mod hm) div h, which divides no negative number.
        quotient = query.dialect.quotient.format(_remainder(identifier, half * (len(block) - half)), half)
        columns = [f"{block.start} + {_remainder(identifier, half)}", f"{block.start + half} + {quotient}"]
    is_missing = f"{value} IS NULL OR LOWER({query.dialect.text.format(value)}) = 'nan'"
    if_missing = hasher.assign_feature(Feature(name, pa.array([None], TEXT))).columns[0]
    return [
        f"CASE WHEN {is_missing} THEN {missing} ELSE CAST({column} AS INTEGER) END"
        for missing, column in zip(if_missing, columns, strict=True)
    ]


def _remainder(value: str, divisor: int) -> str:
    """Never negative, as in Python. SQL's has the sign of the value."""
    return f"(({value} % {divisor} + {divisor}) % {divisor})"
