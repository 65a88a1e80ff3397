"""The audited design with something changed: its columns, its encoder, and the code that makes that."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.analysis.design import Design
from aliaskit.analysis.records import call_code
from aliaskit.base.plain import plain
from aliaskit.base.types import Estimator
from aliaskit.base.wording import listing, quoted
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions

MAX_BITS = 30
_IN_PYTHON = ("sklearn", "sklearn-string", "category-encoders", "modulo", "quotient-remainder")
_VW_BITS = re.compile(r"(?<!\S)(-b\s*|--bit_precision[\s=]+)\d+")


@dataclass(frozen=True)
class Variant:
    """A hashed design. `options` are the arguments of the HashEncoder that writes it."""

    encoding: Encoding
    options: HashOptions
    hasher: Hasher
    dropped: tuple[str, ...] = ()

    @classmethod
    def of(cls, encoding: Encoding) -> "Variant":
        assert encoding.options is not None
        assert encoding.hasher is not None
        return cls(encoding, encoding.options, encoding.hasher)

    @property
    def key(self) -> str:
        """Equal for variants with equal columns."""
        return repr((self.hasher.state(), self.dropped))

    def changed(self, **changes: Any) -> "Variant":
        """With other arguments for HashEncoder."""
        options = replace(self.options, **changes)
        keyed = self.hasher.key_names
        hasher, _ = options.resolve([keyed.get(name, name) for name in self.encoding.plan.inputs])
        return replace(self, options=options, hasher=replace(hasher, key_names=keyed))

    def resized(self, n_columns: int) -> "Variant":
        hasher = self.hasher.resized(n_columns)
        return replace(self, options=self.options.at_width_of(hasher), hasher=hasher)

    def without(self, names: tuple[str, ...]) -> "Variant":
        keyed = [self.hasher.key_names.get(name, name) for name in names]
        widths = self.options.n_columns
        if isinstance(widths, Mapping):
            widths = {name: width for name, width in widths.items() if name not in keyed}
        return replace(self.changed(drop=[*(self.options.drop or []), *keyed], n_columns=widths), dropped=names)

    def assign(self, levels: Levels) -> Assignment:
        """Over all of `levels`. Those of a dropped feature write nothing."""
        if not self.dropped:
            return self.hasher.assign(levels)
        kept = [at for at, name in enumerate(levels.names) if name not in self.dropped]
        written = self.hasher.assign(levels.only(kept))
        columns = np.full((len(levels), written.n_entries), -1, np.int32)
        values = np.zeros(columns.shape, written.values.dtype)
        columns[levels.positions_of(kept)] = written.columns
        values[levels.positions_of(kept)] = written.values
        return replace(written, columns=columns, values=values)

    def design(self, levels: Levels) -> Design:
        return Design(levels, self.assign(levels), self.hasher)

    @property
    def tool(self) -> str | None:
        """The tool that does the hashing, unless that is Python's own."""
        return None if self.hasher.scheme_name in _IN_PYTHON else self.hasher.scheme.spelling.tool

    def steps_in_tool(self) -> str:
        """How the tool itself is changed from the audited design to this one; "" if it cannot be."""
        audited = self.encoding.hasher
        assert audited is not None
        hasher = self.hasher
        lacks_seed = hasher.seed != audited.seed and "{seed}" not in hasher.scheme.width_code
        if self.tool is None or hasher.n_hashes > 1 or lacks_seed:
            return ""
        repairs = []
        if hasher.hashes_missing and not audited.hashes_missing:
            repairs.append("fill the gaps with a value of their own before hashing")
        if self.dropped:
            repairs.append(f"leave out {listing([quoted(name) for name in self.dropped])}")
        is_same_hash = replace(hasher, hashes_missing=audited.hashes_missing) == audited
        setting = "" if repairs and is_same_hash else self._setting_in_tool()
        return ", and ".join(filter(None, [*repairs, setting]))

    def _setting_in_tool(self) -> str:
        hasher = self.hasher
        width = hasher.n_columns
        has_layers = hasher.scheme.is_per_feature or hasher.scheme_name == "keras"
        if hasher.widths or (hasher.blocks and not has_layers):
            return ""
        each = width // max(len(hasher.blocks), 1)
        return hasher.scheme.width_code.format(width=width, bits=width.bit_length() - 1, each=each, seed=hasher.seed)

    @property
    def _is_only_resized(self) -> bool:
        return replace(self.options, n_columns=0) == replace(self.encoding.options or self.options, n_columns=0)

    @property
    def _keeps_foreign_encoder(self) -> bool:
        is_foreign = self.encoding.encoder is not None and self.encoding.width_option != "n_columns"
        return is_foreign and self._is_only_resized

    def encoder(self) -> Estimator:
        """An unfitted encoder: of the user's own kind where that can do it, and otherwise a HashEncoder."""
        from aliaskit.encoders.hashed import HashEncoder

        if self._keeps_foreign_encoder:
            return resized_encoder(self.encoding, self.hasher.n_columns)
        return HashEncoder(**self._arguments())

    def _arguments(self) -> dict[str, Any]:
        """Of the HashEncoder that writes this design, in the form of output that the user has."""
        arguments = self.options.arguments()
        if self.options.vw_options is not None:
            bits = self.hasher.n_columns.bit_length() - 1
            arguments["vw_options"] = _VW_BITS.sub(rf"\g<1>{bits}", self.options.vw_options)
        return arguments | output_arguments(self.encoding, writes_fractions=self.options.n_hashes > 1)

    def code(self) -> str:
        if self._keeps_foreign_encoder:
            return code_of(self.encoder())
        code = snippet("HashEncoder", self._arguments())
        in_tool = self.steps_in_tool()
        return f"{code}  # In {self.tool}: {in_tool}" if in_tool else code


def output_arguments(encoding: Encoding, writes_fractions: bool = False) -> dict[str, object]:
    """The settings that keep the output of the user's encoder in its form, where that is not our default."""
    arguments: dict[str, object] = {}
    if not getattr(encoding.encoder, "sparse_output", True):
        arguments["sparse_output"] = False
    dtype = np.dtype(getattr(encoding.encoder, "dtype", None) or np.float64)
    if dtype != np.float64 and (dtype.kind == "f" or (dtype.kind == "i" and not writes_fractions)):
        arguments["dtype"] = dtype.name
    return arguments


def resized_encoder(encoding: Encoding, n_columns: int) -> Estimator:
    from sklearn.base import clone

    return clone(encoding.encoder).set_params(**{str(encoding.width_option): n_columns})


def snippet(name: str, arguments: Mapping[str, Any]) -> str:
    """Code that sets `encoder` to one of ours."""
    return f"import aliaskit as ak\nencoder = ak.{call_code(name, **arguments)}"


def code_of(encoder: Estimator) -> str:
    """Code that sets `encoder` to one like this. An argument such as a function is left as a name to fill in."""
    kind = encoder.__class__
    defaults = kind().get_params(deep=False)
    given = encoder.get_params(deep=False)
    changed = {name: value for name, value in given.items() if repr(value) != repr(defaults[name])}
    if kind.__module__.startswith("aliaskit."):
        return snippet(kind.__name__, changed)
    try:
        ast.literal_eval(repr(plain(changed)))
    except (ValueError, SyntaxError):
        widths = {name: value for name, value in changed.items() if name in ("n_features", "n_components")}
        return f"encoder.{call_code('set_params', **widths)}  # Your own encoder."
    module = ".".join(part for part in kind.__module__.split(".") if not part.startswith("_"))
    return f"from {module} import {kind.__name__}\nencoder = {call_code(kind.__name__, **changed)}"
