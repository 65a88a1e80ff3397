"""Code that puts a row of the table to work, with the user's own features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from aliaskit.analysis.records import Advice, call_code

_COLUMNS_A_LEVEL = 64  # A hash this wide leaves about one level in 64 sharing a column.


@dataclass(frozen=True)
class Remedies:
    """Results stored by 0.1 have none of the parameters that describe a design, and theirs is plain."""

    parameters: Mapping[str, Any]

    @property
    def _design(self) -> dict[str, Any]:
        return dict(self.parameters.get("design", {}))

    @property
    def _is_plain(self) -> bool:
        """Whether scikit-learn's encoders can read the features."""
        return self._can_allocate and not (self._design.get("crosses") or self.parameters.get("has_lists"))

    @property
    def _can_allocate(self) -> bool:
        """Whether the encoders that keep a table can make these features."""
        crossed = self._design.get("crosses") or []
        quantities = self._design.get("numeric", [])
        if isinstance(crossed, int):
            crossed = [quantities]
        crosses_quantities = any(name in quantities for parents in crossed for name in parents)
        crosses_itself = any(len(set(parents)) < len(parents) for parents in crossed)
        needs_a_hash = crosses_quantities or crosses_itself or self._design.keys() & {"vw_options", "drop"}
        return not (needs_a_hash or self.parameters.get("is_text"))

    @property
    def names(self) -> list[str]:
        """The rows, other than one-hot, for which there is code."""
        if self._is_plain:
            return ["frequency-aware", "effect-aware", "pooled", "target"]
        return ["frequency-aware", "effect-aware"] if self._can_allocate else []

    def switch_to(self, row: pd.Series, hashed_width: int) -> Advice:
        """The advice to use a row, with that row's figures if its code is the very encoding that was scored."""
        advice = self._how_to_use(row, hashed_width)
        if advice.kind:
            return advice
        lost = float(1 - row["retained"])
        kind = str(row.name).removesuffix("-aware")
        return replace(advice, kind=kind, n_columns=int(row["n_columns"]), gain_lost=lost, is_measured=True)

    def _how_to_use(self, row: pd.Series, hashed_width: int) -> Advice:
        name = str(row.name)
        width = int(row["n_columns"])
        if name == "one-hot" and not self._is_plain:
            return self._column_for_each_level(hashed_width)
        calls = {
            "one-hot": lambda: _sklearn("OneHotEncoder", handle_unknown="ignore"),
            "target": lambda: _sklearn("TargetEncoder", **self._target_type()),
            "pooled": lambda: _sklearn(
                "OneHotEncoder", max_categories=self._most_categories(width), handle_unknown="infrequent_if_exist"
            ),
            "frequency-aware": lambda: self._ours("FrequencyAwareEncoder", width),
            "effect-aware": lambda: self._ours("EffectAwareEncoder", width, **self._covariates()),
        }
        text = f"To predict, switch to {name} encoding."
        if name != "effect-aware" or not self._covariates():
            return Advice(text, self._code(*calls[name]()))
        text += " Give it the covariates too: it adjusts for them and does not write them."
        return Advice(text, self._code(*calls[name](), self.parameters["covariates"]))

    def _covariates(self) -> dict[str, Any]:
        forms = self.parameters.get("covariate_forms")
        if not forms:
            return {}
        return {"covariates": list(forms) if all(form == "numeric" for form in forms.values()) else forms}

    def _target_type(self) -> dict[str, str]:
        """Left to itself, TargetEncoder reads whole numbers as classes."""
        return {"target_type": "continuous"} if self.parameters["family"] in ("gaussian", "poisson") else {}

    def _most_categories(self, width: int) -> int:
        widths = self.parameters["n_columns"]
        if "max_categories" not in self.parameters:
            return width // len(self.parameters["features"])
        return int(self.parameters["max_categories"][widths.index(width)])

    def _column_for_each_level(self, hashed_width: int) -> Advice:
        n_levels = self.parameters["n_levels"]
        if self.parameters["is_text"]:
            return Advice("To predict, give each token a column of its own.", self._vocabulary_code())
        if self._can_allocate:
            call = self._ours("FrequencyAwareEncoder", n_levels + self.parameters["n_features"])
            return Advice("To predict, give each level a column of its own.", self._code(*call))
        width = max(min(1 << (_COLUMNS_A_LEVEL * n_levels).bit_length(), 2**30), hashed_width)
        text = f"To come close to one-hot with these features, hash every level into {width:,} columns."
        return Advice(text, self._hash_code(width), "width", width)

    def _vocabulary_code(self) -> str:
        """Without IDF, TfidfVectorizer is HashingVectorizer with a vocabulary."""
        if self.parameters["vectorizer"] is None:
            return ""
        call = call_code("TfidfVectorizer", use_idf=False, **self.parameters["vectorizer"])
        return f"from sklearn.feature_extraction.text import TfidfVectorizer\nencoder = {call}"

    def _hash_code(self, width: int) -> str:
        tables = self.parameters.get("tables")
        n_columns = tables if tables and sum(tables.values()) == width else width
        call = call_code("ak.HashEncoder", n_columns=n_columns, **self._design | {"missing": "hash"})
        return f"import aliaskit as ak\nencoder = {call}"

    def _ours(self, name: str, width: int, **arguments: object) -> tuple[str, str]:
        features = {key: value for key, value in self._design.items() if key in ("crosses", "split", "shared")}
        n_quantities = len(self._design.get("numeric", []))
        return "import aliaskit as ak", call_code(f"ak.{name}", n_columns=width - n_quantities, **features, **arguments)

    def _code(self, imports: str, call: str, covariates: Sequence[str] = ()) -> str:
        """Quantities go round the encoder, and a missing one writes nothing."""
        quantities = self._design.get("numeric", [])
        if not quantities:
            return f"{imports}\nencoder = {call}"
        others = [name for name in self.parameters["features"] if name not in quantities]
        steps = [f"({call}, {[*others, *covariates]!r})"] * bool(others)
        steps.append(f"(SimpleImputer(strategy='constant'), {quantities!r})")
        lines = [
            imports,
            "from sklearn.compose import make_column_transformer",
            "from sklearn.impute import SimpleImputer",
            f"encoder = make_column_transformer({', '.join(steps)})",
        ]
        return "\n".join(lines)

    def hash_missing_values(self, width: int) -> Advice:
        text = "Alternative: keep the hash, give missing values a column, and compare again."
        return Advice(text, self._hash_code(width), "missing", width, is_alternative=True)


def _sklearn(name: str, **arguments: object) -> tuple[str, str]:
    return f"from sklearn.preprocessing import {name}", call_code(name, **arguments)
