"""Write the code of every remedy: the audited design with something changed.

A `Variant` is the same hash with other settings, such as a new width or seed. A `TableVariant` puts an encoder that
stores a table of levels in its place. Their code always sets the name `encoder`, and keeps each setting that the remedy
does not change. If the audited encoder is a step of the user's own object, the code changes that step, and `encoder` is
the whole object.
"""

import ast
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.origin import Origin
from aliaskit.analysis.design import Design
from aliaskit.analysis.records import call_code
from aliaskit.base.plain import plain
from aliaskit.base.types import Estimator
from aliaskit.base.wording import listing, quoted
from aliaskit.data.assignment import Assignment
from aliaskit.data.levels import Levels
from aliaskit.data.plan import Plan
from aliaskit.hashing.assignment import Hasher
from aliaskit.hashing.options import HashOptions
from aliaskit.hashing.vw_options import with_hashing

MAX_BITS = 30
_NOT_ABOUT_TOKENS = ("n_features", "alternate_sign")


@dataclass(frozen=True)
class Snippet:
    """A Python expression or some statements, with the imports that they need."""

    body: str
    imports: tuple[str, ...] = ()

    @classmethod
    def of_call(cls, name: str, arguments: Mapping[str, Any]) -> "Snippet":
        """`name` is one of our encoders, or another class with its module."""
        module, _, kind = name.rpartition(".")
        if not module:
            return cls(f"ak.{call_code(kind, **arguments)}", ("import aliaskit as ak",))
        return cls(call_code(kind, **arguments), (f"from {module} import {kind}",))

    def inside(self, before: str, after: str, *imports: str) -> "Snippet":
        return Snippet(before + self.body + after, (*self.imports, *imports))


def whole_code(origin: Origin | None, parts: Sequence[Snippet]) -> str:
    """The imports, the statements that change the user's object or make a new encoder, and last `encoder = ...`."""
    lines = [*dict.fromkeys(line for part in parts for line in part.imports)]
    if origin is None:
        return "\n".join([*lines, f"encoder = {parts[0].body}"])
    lines += [origin.preamble, *(part.body for part in parts), f"encoder = {origin.variable}"]
    return "\n".join(filter(None, lines))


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

    @property
    def n_columns(self) -> int:
        return self.hasher.n_columns

    def changed(self, **changes: Any) -> "Variant":
        """With other arguments for HashEncoder, such as `seed` or `n_hashes`."""
        options = replace(self.options, **changes)
        keyed = self.hasher.key_names
        hasher, _ = options.resolve([keyed.get(name, name) for name in self.encoding.plan.inputs])
        return replace(self, options=options, hasher=replace(hasher, key_names=keyed))

    def resized(self, n_columns: int) -> "Variant":
        """At another total width, of which each table keeps its share."""
        hasher = self.hasher.resized(n_columns)
        return replace(self, options=self.options.at_width_of(hasher), hasher=hasher)

    def without(self, names: tuple[str, ...]) -> "Variant":
        keyed = [self.hasher.key_names.get(name, name) for name in names]
        widths = self.options.n_columns
        if isinstance(widths, Mapping):
            widths = {name: width for name, width in widths.items() if name not in keyed}
        return replace(self.changed(drop=[*(self.options.drop or []), *keyed], n_columns=widths), dropped=names)

    def assign(self, levels: Levels) -> Assignment:
        """Over all of `levels`. Those of a dropped feature are encoded as all zeros."""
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

    def as_encoding(self) -> Encoding:
        """This design, for the user's model to be trained under."""
        plan = self.encoding.plan.without(self.dropped)
        return replace(self.encoding, plan=plan, rule=self.hasher, options=self.options)

    @property
    def tool(self) -> str | None:
        """The tool that does the hashing, unless a HashEncoder can take its place."""
        is_in_python = self.hasher.scheme.is_in_python or _is_in_pipeline(self.encoding)
        return None if is_in_python else self.hasher.scheme.spelling.tool

    @property
    def can_only_resize(self) -> bool:
        """Whether the step is given text or other input that a HashEncoder could not take in its place."""
        origin = self.encoding.origin
        return self.encoding.reads_text or (origin is not None and origin.steps[0].takes == "other")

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
            repairs.append("fill in missing values before hashing")
        if self.dropped:
            repairs.append(f"leave out {listing([quoted(name) for name in self.dropped])}")
        is_same_hash = replace(hasher, hashes_missing=audited.hashes_missing) == audited
        setting = "" if repairs and is_same_hash else self._setting_in_tool()
        return ", and ".join(filter(None, [*repairs, setting]))

    def _setting_in_tool(self) -> str:
        hasher = self.hasher
        if self._can_resize_in_place:
            return "; ".join(self._new_widths())
        if hasher.scheme.has_salt_and_mask:
            return self._keras_layers()
        if hasher.widths or (hasher.blocks and not hasher.scheme.has_layers):
            return ""
        width = hasher.n_columns
        each = width // max(len(hasher.blocks), 1)
        bits = width.bit_length() - 1
        return hasher.scheme.width_code.format(
            width=width, bits=bits, each=each, seed=hasher.seed, signed=hasher.signed
        )

    def _keras_layers(self) -> str:
        """A layer for each table, with the salt and the mask. Features whose layers are alike are listed together."""
        given = {"salt": self.options.salt, "mask_value": self.options.mask}
        settings = {name: value for name, value in given.items() if value is not None}
        plan = self.as_encoding().plan
        features_by_layer: dict[str, list[str]] = {}
        for name, parents in zip(plan.names, plan.parents, strict=True):
            kind, arguments = ("HashedCrossing", {}) if len(parents) > 1 else ("Hashing", settings)
            layer = call_code(f"keras.layers.{kind}", num_bins=self._width_for(name), **arguments)
            features_by_layer.setdefault(layer, []).append(quoted(name))
        if len(features_by_layer) == 1:
            return next(iter(features_by_layer))
        return "; ".join(f"{layer} for {listing(names)}" for layer, names in features_by_layer.items())

    def _width_for(self, feature: str) -> int:
        known = _as_the_encoder_knows(self.encoding).names[self.encoding.plan.names.index(feature)]
        return len(self.hasher.block_named(known))

    @property
    def _is_only_resized(self) -> bool:
        """Whether the tables and all other settings are the audited ones."""
        audited = Variant.of(self.encoding)
        has_same_tables = self.hasher.blocks == audited.hasher.blocks
        return has_same_tables and replace(self.options, n_columns=0) == replace(audited.options, n_columns=0)

    @property
    def _can_resize_in_place(self) -> bool:
        return self.encoding.origin is not None and self._is_only_resized

    @property
    def _keeps_foreign_encoder(self) -> bool:
        is_foreign = self.encoding.encoder is not None and self.encoding.width_option != "n_columns"
        return is_foreign and self._is_only_resized

    def _new_widths(self) -> list[str]:
        """A line for each hashing step of the user's object. A lone step holds all of the tables."""
        assert self.encoding.origin is not None
        steps = self.encoding.origin.steps
        whole = plain(self.options.n_columns) if self.encoding.encoder is not None else self.n_columns
        widths = [whole] if len(steps) == 1 else [self._width_for(step.features[0]) for step in steps]
        return [f"{step.before_width}{width!r}{step.after_width}" for step, width in zip(steps, widths, strict=True)]

    def _arguments(self) -> dict[str, Any]:
        """Of the HashEncoder that writes this design, in the form of output that the user has."""
        arguments = self.options.arguments()
        if self.options.vw_options is not None:
            job, hasher = self.options.vw_options, self.hasher
            arguments["vw_options"] = with_hashing(job, hasher.n_columns, hasher.scheme_name, hasher.seed or 0)
        return arguments | _output_arguments(self.encoding, writes_fractions=self.options.n_hashes > 1)

    def encoder(self) -> Estimator:
        """An unfitted encoder: of the user's own kind where that can do it, and otherwise a HashEncoder."""
        from aliaskit.encoders.hashed import HashEncoder

        if self.encoding.pipeline is not None and self._is_only_resized:
            return resized_pipeline(self.encoding, [self])
        if self._keeps_foreign_encoder:
            return resized_encoder(self.encoding, self.hasher.n_columns)
        return HashEncoder(**self._arguments())

    def in_object(self) -> Snippet | None:
        """The statements that make this change to the user's own object, if it allows the change."""
        if self._can_resize_in_place and self.options.vw_options is None:
            return Snippet("\n".join(self._new_widths()))
        return _replacing_step(self.encoding, Snippet.of_call("HashEncoder", self._arguments()))

    def code(self) -> str:
        if statements := self.in_object():
            return whole_code(self.encoding.origin, [statements])
        if self._keeps_foreign_encoder:
            return code_of(self.encoder(), self.encoding.width_option)
        code = snippet("HashEncoder", self._arguments())
        in_tool = self.steps_in_tool()
        return f"{code}  # In {self.tool}: {in_tool}" if in_tool else code


@dataclass(frozen=True)
class TableVariant:
    """The audited features under an encoder that stores a table of levels.

    Each way to make one returns None if that encoder cannot take these features. `arguments` are those of the class
    `name`, and name features as the audit does. Numeric features go round the encoder, and take a column each.
    """

    encoding: Encoding
    name: str
    arguments: Mapping[str, Any]

    @classmethod
    def of(cls, encoding: Encoding, name: str, **arguments: Any) -> "TableVariant | None":
        """`name` is one of our encoders."""
        plan = encoding.plan
        needs_a_hash = any(len(set(cross)) < len(cross) or set(cross) & set(plan.numeric) for cross in plan.crosses)
        if encoding.reads_text or plan.hidden or needs_a_hash or set(plan.inputs) == set(plan.numeric):
            return None
        if isinstance(arguments.get("n_columns"), int):
            arguments["n_columns"] -= len(plan.numeric)
        found = cls(encoding, name, arguments)
        return None if _is_in_pipeline(encoding) and (plan.numeric or found.in_object() is None) else found

    @classmethod
    def one_hot(cls, encoding: Encoding, n_levels: int) -> "TableVariant | None":
        """A column for each level, and one more for each feature's unseen levels. Text gets a vocabulary."""
        if not encoding.reads_text:
            n_features = len(encoding.plan.names) - len(encoding.plan.numeric)
            return cls.of(encoding, "FrequencyAwareEncoder", n_columns=n_levels + n_features)
        given = _settings_of(encoding.encoder)
        if given is None:
            return None
        settings = {name: value for name, value in given.items() if name not in _NOT_ABOUT_TOKENS}
        # Without IDF, TfidfVectorizer is HashingVectorizer with a vocabulary.
        return cls(encoding, "sklearn.feature_extraction.text.TfidfVectorizer", {"use_idf": False, **settings})

    @classmethod
    def frequency_aware(
        cls, encoding: Encoding, n_columns: int | Mapping[str, int], time: str | None = None
    ) -> "TableVariant | None":
        """`time` is left out if that column would not reach the encoder, so read it back from `arguments`."""
        settings = _settings_of(encoding.encoder) if type(encoding.encoder).__name__ == "FrequencyAwareEncoder" else {}
        timed = {"time": time} if time is not None and _sees_whole_rows(encoding) else {}
        return cls.of(encoding, "FrequencyAwareEncoder", **{**(settings or {}), "n_columns": n_columns, **timed})

    @classmethod
    def effect_aware(cls, encoding: Encoding, n_columns: int, covariates: object = None) -> "TableVariant | None":
        adjusted = {"covariates": covariates} if covariates and _sees_whole_rows(encoding) else {}
        return cls.of(encoding, "EffectAwareEncoder", n_columns=n_columns, **adjusted)

    def as_encoding(self) -> Encoding:
        """This design, for the user's model to be trained under. One-hot needs none, since every tool has its own."""
        import aliaskit

        table = replace(self.encoding, rule=None, options=None, encoder=None, fitted_names={})
        encoder = getattr(aliaskit, self.name)(**{**self.arguments, **features_as_arguments(table)})
        return replace(table, encoder=encoder)

    def _call(self) -> Snippet:
        if "." in self.name:
            return Snippet.of_call(self.name, self.arguments)
        arguments = {**self.arguments, **features_as_arguments(self.encoding), **_output_arguments(self.encoding)}
        if isinstance(widths := arguments["n_columns"], Mapping):
            names = zip(self.encoding.plan.names, _as_the_encoder_knows(self.encoding).names, strict=True)
            arguments["n_columns"] = {known: widths[name] for name, known in names if name in widths}
        return Snippet.of_call(self.name, arguments)

    def in_object(self) -> Snippet | None:
        """The statement that puts this encoder into the user's own object, if it allows that."""
        return _replacing_step(self.encoding, self._call())

    def code(self) -> str:
        if statement := self.in_object():
            return whole_code(self.encoding.origin, [statement])
        plan = self.encoding.plan
        call = self._call()
        if plan.numeric:  # A missing number is encoded as zero, as it is by a hash.
            also_read = [*self.arguments.get("covariates", ()), *filter(None, [self.arguments.get("time")])]
            columns = [name for name in plan.inputs if name not in plan.numeric] + also_read
            call = call.inside(
                "make_column_transformer((",
                f", {columns!r}), (SimpleImputer(strategy='constant'), {list(plan.numeric)!r}))",
                "from sklearn.compose import make_column_transformer",
                "from sklearn.impute import SimpleImputer",
            )
        return whole_code(None, [call])


def code_as_it_is(encoding: Encoding) -> str:
    """Code that sets `encoder` to the audited design."""
    origin = encoding.origin
    if origin is not None and not origin.preamble:
        return whole_code(origin, [])
    return Variant.of(encoding).code() if encoding.hasher else code_of(encoding.encoder)


def _is_in_pipeline(encoding: Encoding) -> bool:
    """Whether the encoder is a step of a scikit-learn object."""
    return encoding.origin is not None and encoding.origin.steps[0].takes is not None


def _sees_whole_rows(encoding: Encoding) -> bool:
    """Whether the encoder is given the user's frame itself, and so can be given one more of its columns."""
    return encoding.origin is None or encoding.origin.steps[0].takes in (None, "rows")


def _replacing_step(encoding: Encoding, encoder: Snippet) -> Snippet | None:
    """The statement that puts `encoder` in the place of a step of a scikit-learn object. None for any other object."""
    origin = encoding.origin
    if origin is None or (takes := origin.steps[0].takes) in (None, "other"):
        return None
    if takes in ("records", "lists"):
        convert, *imports = ("list",) if takes == "records" else ("pd.Series", "import pandas as pd")
        encoder = encoder.inside(
            f"make_pipeline(FunctionTransformer({convert}), ",
            ")",
            *imports,
            "from sklearn.pipeline import make_pipeline",
            "from sklearn.preprocessing import FunctionTransformer",
        )
    return encoder.inside(*origin.around_value(origin.steps[0].name))


def _as_the_encoder_knows(encoding: Encoding) -> Plan:
    """The plan under the encoder's own names for its inputs: x0, x1 and so on if it is given an array."""
    known = encoding.hasher.key_names if encoding.hasher else encoding.fitted_names
    return encoding.plan.on({name: known.get(name, name) for name in encoding.plan.inputs})


def features_as_arguments(encoding: Encoding) -> dict[str, object]:
    """`crosses`, `split` and `shared`. An encoder that is given an array knows its features by their positions."""
    plan = _as_the_encoder_knows(encoding)
    is_by_position = plan.inputs != encoding.plan.inputs

    def known_as(name: str) -> str | int:
        return plan.inputs.index(name) if is_by_position else name

    options = encoding.options or encoding.encoder
    given = getattr(options, "crosses", None)
    is_every_cross = isinstance(given, int) and not getattr(options, "drop", None)
    arguments = {
        "crosses": given if is_every_cross else [tuple(map(known_as, parents)) for parents in plan.crosses],
        "split": {known_as(name): mark for name, mark in plan.split.items()},
        "shared": [tuple(map(known_as, group)) for group in plan.shared],
    }
    return {name: value for name, value in arguments.items() if value}


def _output_arguments(encoding: Encoding, writes_fractions: bool = False) -> dict[str, object]:
    """The settings that keep the output of the user's encoder in its form, where that is not our default."""
    arguments: dict[str, object] = {}
    # category_encoders has `return_df`, and writes dense output whichever way that is set.
    if not getattr(encoding.encoder, "sparse_output", True) or hasattr(encoding.encoder, "return_df"):
        arguments["sparse_output"] = False
    dtype = np.dtype(getattr(encoding.encoder, "dtype", None) or np.float64)
    if dtype != np.float64 and (dtype.kind == "f" or (dtype.kind == "i" and not writes_fractions)):
        arguments["dtype"] = dtype.name
    return arguments


def resized_encoder(encoding: Encoding, n_columns: int | Mapping[str, int]) -> Estimator:
    from sklearn.base import clone

    return clone(encoding.encoder).set_params(**{str(encoding.width_option): n_columns})


def resized_pipeline(encoding: Encoding, hashes: Sequence[Variant]) -> Estimator:
    """An unfitted copy of the user's scikit-learn object at the widths of `hashes`; None if there is no such object."""
    from sklearn.base import clone

    if encoding.pipeline is None:
        return None
    widths = {
        f"{step.name}__{part.encoding.width_option}": part.options.n_columns
        for part in hashes
        for step in (part.encoding.origin.steps if part.encoding.origin else ())
    }
    return clone(encoding.pipeline).set_params(**widths)


def snippet(name: str, arguments: Mapping[str, Any]) -> str:
    """Code that sets `encoder` to one of ours."""
    return whole_code(None, [Snippet.of_call(name, arguments)])


def _settings_of(encoder: Estimator) -> dict[str, Any] | None:
    """The arguments that differ from their defaults; None if one of them, such as a function, cannot be written."""
    if not hasattr(encoder, "get_params"):
        return None
    defaults = {name: argument.default for name, argument in inspect.signature(encoder.__class__).parameters.items()}
    given = encoder.get_params(deep=False)
    changed = {name: value for name, value in given.items() if repr(value) != repr(defaults.get(name))}
    try:
        ast.literal_eval(repr(plain(changed)))
    except (ValueError, SyntaxError):
        return None
    return {name: sorted(value) if isinstance(value, set | frozenset) else value for name, value in changed.items()}


def code_of(encoder: Estimator, width_option: str | None = None) -> str:
    """Code that sets `encoder` to one like this. If it cannot be written out, the code starts from the user's own."""
    kind = encoder.__class__
    settings = _settings_of(encoder)
    module = ".".join(part for part in kind.__module__.split(".") if not part.startswith("_"))
    if settings is None or not module:
        resized = f".set_params({width_option}={getattr(encoder, width_option)})" if width_option else ""
        return f"encoder = encoder{resized}  # Your own {kind.__name__}."
    return snippet(kind.__name__ if module.startswith("aliaskit") else f"{module}.{kind.__name__}", settings)
