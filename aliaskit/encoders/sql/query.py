"""Write a fitted encoder as one SQL query, which gives each row of a table with each feature's index.

The query holds the levels as common tables. Each column is joined once with its levels, which gives its index and its
level's position. A cross is then joined on its parents' positions. Every common table is grouped by what it is joined
on, so the query cannot change the number of rows, and planners know that it cannot.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from aliaskit.base import checks
from aliaskit.base.errors import InputError
from aliaskit.base.threads import blocks
from aliaskit.base.wording import listing, quoted
from aliaskit.data.levels import Feature
from aliaskit.data.plan import Plan
from aliaskit.data.spelling import TEXT
from aliaskit.encoders.indexing import index_names
from aliaskit.encoders.lookup import Lookup
from aliaskit.encoders.sql.dialects import DIALECTS, Dialect
from aliaskit.encoders.sql.keys import Column, Matcher, level_key
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.schemes import SCHEMES

_MOST_LISTED = 2000  # Engines parse a longer VALUES list slowly, so more rows are packed.
_SPECIAL = frozenset("\\$;%{")  # Some engine, client or template language reads each of these even inside a literal.
_USE_INDICES = "`indices` gives the same columns in DuckDB, Spark, Dask and polars."


@dataclass
class _Query:
    dialect: Dialect
    table: list[str]
    common_tables: list[str] = field(default_factory=list)
    joins: list[str] = field(default_factory=list)

    def name(self, text: str) -> str:
        if "\0" in text or (self.dialect.name == "spark" and "${" in text):
            raise InputError(f"{self.dialect.name} cannot take {quoted(text)} as a name. Rename it.")
        return exp.to_identifier(text, quoted=True).sql(self.dialect.name)

    def column(self, name: str) -> Column:
        return Column(name, f"{self.name(self.table[-1])}.{self.name(name)}", self.dialect)

    def add_table(self, name: str, fields: Sequence[str], rows: str, keys: dict[str, str], values: list[str]) -> None:
        """Two common tables: the `rows` as they are written, and then one row for each distinct key."""
        selected = [f"{sql} AS {key}" for key, sql in keys.items()]
        selected += [f"MIN(CAST({value} AS INTEGER)) AS {value}" for value in values]
        groups = ", ".join(str(at + 1) for at in range(len(keys)))
        grouped = f"SELECT {', '.join(selected)}\n  FROM {name}_rows GROUP BY {groups}"
        self.common_tables += [
            f"{name}_rows ({', '.join(fields)}) AS ({rows}\n)",
            f"{name} AS {self.dialect.materialized}(\n  {grouped}\n)",
        ]

    def literal(self, value: object) -> str:
        return exp.convert(value).sql(self.dialect.name)

    def packed(self, columns: Sequence[pa.Array]) -> str:
        """A query that unpacks rows from long literals, in which | parts the rows and a comma their fields."""
        lines = pc.binary_join_element_wise(*(pc.cast(column, pa.string()) for column in columns), ",").to_pylist()
        literals = [f"('{'|'.join(lines[chunk])}')" for chunk in blocks(len(lines), self.dialect.rows_per_literal)]
        selected = ", ".join(map(self.dialect.field.format, range(len(columns))))
        items = self.dialect.rows.format(",\n".join(literals))
        return f"\n  SELECT {selected}\n  FROM ({items}) AS items"

    def text(self, indices: dict[str, str]) -> str:
        table = ".".join(map(self.name, self.table))
        names = list(map(self.name, indices))
        # This joins no rows. If the table already has a column with an index's name, that name is ambiguous in it.
        new_names = ", ".join(f"0 AS {name}" for name in names)
        guard = f"SELECT {', '.join(names)} FROM {table} CROSS JOIN (SELECT {new_names}) AS aliaskit_names WHERE 1 = 0"
        common_tables = [
            *self.common_tables,
            f"aliaskit_new_names AS (SELECT 0 AS aliaskit_0 FROM ({guard}) AS no_rows)",
        ]
        selected = [f"{self.name(self.table[-1])}.*", *map("{} AS {}".format, indices.values(), names)]
        lines = ["WITH " + ",\n".join(common_tables), "SELECT\n  " + ",\n  ".join(selected), f"FROM {table}"]
        return "\n".join([*lines, *self.joins, "LEFT JOIN aliaskit_new_names ON 1 = 0"])


def checked_dialect(dialect: object) -> Dialect:
    return DIALECTS[checks.choice("dialect", dialect, DIALECTS)]


def write_sql(plan: Plan, rule: Hasher | Lookup, table: str | Sequence[str], dialect: str, suffix: str) -> str:
    query = _Query(checked_dialect(dialect), _table_parts(table))
    for name in plan.split:
        raise _is_a_list(name)
    if isinstance(rule, Lookup):
        by_feature = _looked_up(query, plan, rule)
    else:
        by_feature = {name: _remainders(query, plan, rule, name) for name in plan.apart.names}
    if len(query.joins) > query.dialect.max_joins:
        raise InputError(
            f"The query needs {len(query.joins):,} joins, one for each feature and cross, past {dialect}'s limit of "
            f"{query.dialect.max_joins:,}. Use fewer crosses."
        )
    names = [shown for name, found in by_feature.items() for shown in index_names(name, len(found), suffix)]
    _check_distinct([*plan.inputs, *names], query.dialect)
    return query.text(dict(zip(names, (sql for found in by_feature.values() for sql in found), strict=True)))


def _table_parts(table: object) -> list[str]:
    parts = table.split(".") if isinstance(table, str) else table
    if not isinstance(parts, list | tuple) or not parts or not all(isinstance(part, str) and part for part in parts):
        raise InputError(f"table must be a name such as 'clicks' or 'web.clicks', or its parts; got {quoted(table)}.")
    return list(parts)


def _check_distinct(names: list[str], dialect: Dialect) -> None:
    as_read = [name.encode()[: dialect.max_name_bytes] if dialect.max_name_bytes else name.lower() for name in names]
    for repeated in (name for name, n_uses in Counter(as_read).items() if n_uses > 1):
        alike = [quoted(name) for name, read in zip(names, as_read, strict=True) if read == repeated]
        reason = f"keeps only {dialect.max_name_bytes} bytes of a name" if dialect.max_name_bytes else "ignores case"
        raise InputError(
            f"The result's columns {listing(alike)} would have one name in {dialect.name}, which {reason}. Rename the "
            "features, or pass another suffix."
        )


def _is_a_list(name: str) -> InputError:
    return InputError(f"SQL is written for one level a cell, and {quoted(name)} is a list feature. {_USE_INDICES}")


def _looked_up(query: _Query, plan: Plan, lookup: Lookup) -> dict[str, list[str]]:
    """Join each feature's levels, and return SQL for its index."""
    matchers = {}
    for at, feature in enumerate(lookup.levels.features):
        if feature.is_list and len(plan.members_of(feature.name)) == 1:
            raise _is_a_list(feature.name)
        if len(lookup.unseen[at]) > 1:
            raise InputError(
                f"SQL cannot compute the hash that tail='hash' takes of unseen levels of {quoted(feature.name)}. Fit "
                f"with tail='bands' or 'pool'. {_USE_INDICES}"
            )
        if feature.parents:
            _add_cross(query, plan, lookup, at)
        else:
            matchers[feature.name] = Matcher(lookup.vocabularies[feature.name], query.dialect)
            is_crossed = not set(plan.members_of(feature.name)).isdisjoint(plan.crossed)
            _add_levels(query, lookup, at, matchers[feature.name], is_crossed)

    alias = {name: f"aliaskit_{at}" for at, name in enumerate(plan.apart.names)}
    indices = {}
    for name, parents in zip(plan.apart.names, plan.apart.parents, strict=True):
        at = lookup.levels.names.index(plan.table_of(name))
        if len(parents) == 1:
            condition = f"{alias[name]}.level_key = {matchers[plan.table_of(name)].key(query.column(name))}"
        else:
            pairs = (f"{alias[name]}.code_{part} = {alias[parent]}.code" for part, parent in enumerate(parents))
            condition = " AND ".join(pairs)
        query.joins.append(f"LEFT JOIN aliaskit_levels_{at} AS {alias[name]} ON {condition}")
        indices[name] = [f"COALESCE({alias[name]}.column_index, {lookup.unseen[at].start})"]
    return indices


def _add_levels(query: _Query, lookup: Lookup, at: int, matcher: Matcher, is_crossed: bool) -> None:
    """A level in the column of unseen ones is left out, unless a cross needs its code. A few plain ones are listed."""
    forms = matcher.forms()
    column = lookup.column[lookup.levels.spans[at]][forms["code"]]
    rows = forms.add_column(2, "column_index", pa.array(column))
    if not is_crossed:
        rows = rows.drop_columns("code").filter(column != lookup.unseen[at].start)
    if not len(rows):  # SQL has no empty list of values, and no value has this key.
        rows = pa.table({"form": ["key"], "written": ["none"], "column_index": [lookup.unseen[at].start]})
    if len(rows) <= _MOST_LISTED and all(map(_is_plain, rows["written"].to_pylist())):
        listed = sorted(list(row.values()) for row in rows.to_pylist())
        source = "VALUES\n" + ",\n".join(f"  ({', '.join(map(query.literal, row))})" for row in listed)
    else:
        source = query.packed(_with_text_as_keys(rows).columns)
    keys = {"level_key": level_key(query.dialect)}
    query.add_table(f"aliaskit_levels_{at}", rows.column_names, source, keys, rows.column_names[2:])


def _is_plain(text: str) -> bool:
    return text.isprintable() and _SPECIAL.isdisjoint(text)


def _with_text_as_keys(rows: pa.Table) -> pa.Table:
    """Text as its bytes in hexadecimal, in which no character has a meaning to SQL or to the packing."""
    is_text = pc.equal(rows["form"], "text").combine_chunks()
    keys = pa.array([text.encode().hex().upper() for text in rows["written"].filter(is_text).to_pylist()], pa.string())
    rows = rows.set_column(0, "form", pc.if_else(is_text, "key", rows["form"]))
    return rows.set_column(1, "written", pc.replace_with_mask(rows["written"].combine_chunks(), is_text, keys))


def _add_cross(query: _Query, plan: Plan, lookup: Lookup, at: int) -> None:
    cross = lookup.levels.features[at]
    column = lookup.column[lookup.levels.spans[at]]
    codes = [
        lookup.vocabularies[plan.table_of(parent.name)].feature.find(parent)[own_codes]
        for parent, own_codes in zip(cross.parents, cross.parent_codes, strict=True)
    ]
    rows = np.column_stack([*codes, column])[column != lookup.unseen[at].start]
    keys = {f"code_{part}": f"CAST(code_{part} AS INTEGER)" for part in range(len(codes))}
    source = query.packed(list(rows.T) if len(rows) else [[-1]] * (len(codes) + 1))
    query.add_table(f"aliaskit_levels_{at}", [*keys, "column_index"], source, keys, ["column_index"])


def _remainders(query: _Query, plan: Plan, hasher: Hasher, name: str) -> list[str]:
    """The feature's column, or its two, under a scheme that takes an identifier as its own hash."""
    if not hasher.scheme.is_remainder:
        computed = listing([quoted(name) for name, scheme in SCHEMES.items() if scheme.is_remainder])
        raise InputError(
            f"SQL cannot compute the hash of the scheme {quoted(hasher.scheme_name)}, only those of {computed}. "
            f"{_USE_INDICES}"
        )
    if name not in plan.inputs:
        raise InputError(f"SQL cannot compute the hash of the cross {quoted(name)}. {_USE_INDICES}")
    block = hasher.block_named(plan.table_of(name))
    value = query.column(name)
    identifier = value.identifier()
    columns = [f"{block.start} + {_remainder(identifier, len(block))}"]
    if hasher.scheme.writes_quotient:
        half = (len(block) + 1) // 2
        # floor(x / h) mod m = (x mod hm) div h, which divides no negative number.
        quotient = query.dialect.quotient.format(_remainder(identifier, half * (len(block) - half)), half)
        columns = [f"{block.start} + {_remainder(identifier, half)}", f"{block.start + half} + {quotient}"]
    if_missing = hasher.assign_feature(Feature(plan.table_of(name), pa.array([None], TEXT))).columns[0]
    return [
        f"CASE WHEN {value.is_missing} THEN {missing} ELSE CAST({column} AS INTEGER) END"
        for missing, column in zip(if_missing, columns, strict=True)
    ]


def _remainder(value: str, divisor: int) -> str:
    """Never negative, as in Python. SQL's has the sign of the value."""
    return f"(({value} % {divisor} + {divisor}) % {divisor})"
