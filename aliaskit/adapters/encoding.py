"""The one face that analyses see of any encoder: it reads a table and yields levels and their assignment."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from aliaskit.base.errors import InputError
from aliaskit.data.levels import Levels, Rows
from aliaskit.data.spelling import PYTHON, Spelling
from aliaskit.encoders.lookup import Lookup
from aliaskit.hashing.assignment import Assignment, Hasher
from aliaskit.io.counting import code_rows, count_levels
from aliaskit.io.frames import Table


@dataclass(frozen=True)
class Encoding:
    """`encoder` is a private copy of the user's object, or None where a scheme was named without one."""

    label: str
    rule: Hasher | Lookup | None
    encoder: Any = None
    spelling: Spelling = PYTHON
    width_option: str | None = None  # The encoder's parameter that sets its width.
    fitted_names: dict[str, str] | None = None  # For an encoder fitted on an array: x0, x1, ... by feature.

    @classmethod
    def of_hasher(cls, hasher: Hasher, encoder: Any = None) -> "Encoding":
        options = [f"scheme {hasher.scheme_name}", "signed" if hasher.signed else "binary"]
        options += [f"seed {hasher.seed}"] * (hasher.seed is not None) + ["per feature"] * bool(hasher.blocks)
        return cls(f"hashing ({', '.join(options)})", hasher, encoder, hasher.scheme.spelling, "n_columns")

    def count(self, table: Table, names: Sequence[str], counts: str | None = None, tfidf: bool = False) -> Levels:
        if tfidf:
            raise InputError("weighting='tfidf' needs documents. Pass a HashingVectorizer as the encoder.")
        return count_levels(table, names, self.spelling, counts)

    def code(self, table: Table, names: Sequence[str]) -> Rows:
        return code_rows(table, names, self.spelling)

    def fitted_to(self, levels: Levels) -> "Encoding":
        return self

    def as_fitted(self, levels: Levels) -> Levels:
        """The levels under the feature names that the encoder puts in its keys."""
        return (
            levels if self.fitted_names is None else levels.renamed([self.fitted_names[name] for name in levels.names])
        )

    def assign(self, levels: Levels, table: Table) -> Assignment:
        """`table` holds rows with these levels, for encoders that can only be asked about real values."""
        assert self.rule is not None
        return self.rule.assign(self.as_fitted(levels))

    def resized_encoder(self, n_columns: int) -> Any:
        """An unfitted encoder of the user's own kind at another width."""
        from sklearn.base import clone

        if self.encoder is not None and self.width_option is not None:
            return clone(self.encoder).set_params(**{self.width_option: n_columns})
        assert isinstance(self.rule, Hasher)
        return hash_encoder(replace(self.rule, n_columns=n_columns))


def hash_encoder(hasher: Hasher) -> Any:
    from aliaskit.encoders.hashed import HashEncoder

    return HashEncoder(**hasher.options())
