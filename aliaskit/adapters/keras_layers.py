"""Read Keras's Hashing and HashedCrossing layers from their config, without importing Keras.

A lone Hashing layer hashes all of the features into its one table, and a lone HashedCrossing layer hashes their cross.
In a dict, each key names a layer's feature, or the features that it crosses, and each layer has a table of its own.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from aliaskit.adapters.encoding import Encoding
from aliaskit.adapters.objects import ROWS_CHECKED, Reading, SideBySide, check_output, refusal
from aliaskit.adapters.origin import Origin, Step
from aliaskit.base.errors import InputError
from aliaskit.base.plain import plain
from aliaskit.base.types import Frame
from aliaskit.data.levels import cross_name
from aliaskit.hashing.options import HashOptions
from aliaskit.io.cells import holds_lists
from aliaskit.io.frames import Table
from aliaskit.io.roles import ROW_ROLES, Roles
from aliaskit.io.streaming import chunks

_KINDS = ("Hashing", "HashedCrossing")
_SETTINGS = {"mask_value": None, "salt": None, "output_mode": "int", "sparse": False, "name": None}  # With defaults.


@dataclass(frozen=True)
class _Layer:
    layer: Any
    kind: str
    config: Mapping[str, Any]
    inputs: list[str]

    @classmethod
    def of(cls, layer: Any, inputs: list[str]) -> "_Layer":
        kind = next((base.__name__ for base in type(layer).__mro__ if base.__name__ in _KINDS), None)
        if kind is None:
            reason = "only Hashing and HashedCrossing layers can be read. Pass those, in a dict by feature."
            raise refusal(cross_name(inputs), type(layer).__name__, reason)
        if kind == "HashedCrossing" and len(inputs) < 2:
            raise refusal(inputs[0], kind, "it crosses two or more features. Name them, as in ('user', 'item').")
        return cls(layer, kind, plain(layer.get_config()), inputs)  # Keras's own lists cannot be pickled.

    @property
    def features(self) -> list[str]:
        return self.inputs if self.kind == "Hashing" else [cross_name(self.inputs)]

    @property
    def salt_and_mask(self) -> dict[str, Any]:
        return {"salt": self.config.get("salt"), "mask": self.config.get("mask_value")}

    def encoding(self) -> Encoding:
        crossed: dict[str, Any] = {} if self.kind == "Hashing" else {"crosses": [self.inputs], "drop": self.inputs}
        options = HashOptions(self.config["num_bins"], "keras", **self.salt_and_mask, **crossed)
        return Encoding.of_options(options, self.inputs)

    def step(self, target: str) -> Step:
        """The line of code that builds this layer again, with every setting."""
        given = {name: self.config.get(name, default) for name, default in _SETTINGS.items()}
        settings = "".join(f", {name}={value!r}" for name, value in given.items() if value != _SETTINGS[name])
        dtype = self.config.get("dtype")
        dtype = dtype["config"]["name"] if isinstance(dtype, Mapping) else dtype
        settings += f", dtype={dtype!r}" * (
            dtype not in (None, "int64" if given["output_mode"] == "int" else "float32")
        )
        start = f"{target} = keras.layers.{self.kind}(num_bins="
        return Step(cross_name(self.inputs), tuple(self.features), start, f"{settings})")

    def check(self, table: Table) -> None:
        """Against the output of a copy of the layer, since calling a layer builds it."""
        head = next(chunks(table, self.inputs, ROWS_CHECKED)).to_pandas(self.inputs).dropna()
        if head.empty or any(holds_lists(head[name]) for name in head):
            return
        copy = type(self.layer).from_config({**self.config, "output_mode": "int", "sparse": False, "dtype": "int64"})
        inputs = [np.array(head[name].tolist()) for name in head]
        try:
            found = [copy(values) for values in inputs] if self.kind == "Hashing" else [copy(tuple(inputs))]
        except Exception as error:
            raise refusal(cross_name(self.inputs), self.kind, f"it fails on these rows ({error}).") from error
        columns = np.ravel([np.asarray(indices) for indices in found])
        rows = np.tile(np.arange(len(head)), len(found))
        output = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (len(head), self.config["num_bins"]))
        check_output(self.encoding(), Table(head), output, cross_name(self.inputs), type(self.layer).__name__)


def read_layers(given: Any, data: Frame, features: object, roles: Mapping[str, Any]) -> Reading:
    table = Table(data, rename=features)
    if not isinstance(given, Mapping):
        others = {name: roles.get(name) for name in ROW_ROLES}
        layer = _Layer.of(given, Roles.resolve(table, features, roles.get("covariates"), **others).features)
        encoding = replace(layer.encoding(), origin=Origin("layer", (layer.step("layer"),), "import keras"))
        layer.check(table)
        return Reading(data, encoding)

    layers = {key: _Layer.of(layer, _inputs_named_by(key, table)) for key, layer in given.items()}
    inputs = list(dict.fromkeys(name for layer in layers.values() for name in layer.inputs))
    if not layers or (features is not None and set(table.find(features)) != set(inputs)):
        raise InputError(
            f"The keys of a dict of layers name the features, and these name {inputs}. Leave out features."
        )
    for layer in layers.values():
        if len(layer.features) > 1:
            raise refusal(cross_name(layer.inputs), layer.kind, "in a dict, it hashes one feature. Give each a key.")
        layer.check(table)
    steps = tuple(layer.step(f"layers[{key!r}]") for key, layer in layers.items())
    origin = Origin("layers", steps, "import keras\nlayers = {}")
    return Reading(data, replace(_table_each(list(layers.values()), inputs), origin=origin))


def _inputs_named_by(key: object, table: Table) -> list[str]:
    """A cross is ("a", "b") or "a*b", or "a_X_b" as Keras's FeatureSpace names it."""
    if isinstance(key, str) and key not in table.names:
        key = key.replace("_X_", "*").split("*")
    return table.find(list(key) if isinstance(key, tuple) else key)


def _table_each(layers: list[_Layer], inputs: list[str]) -> Encoding:
    """One hash with a table for each layer. That has one salt and one mask, so unlike layers stand side by side."""
    settings = [layer.salt_and_mask for layer in layers if layer.kind == "Hashing"] or [{}]
    if any(other != settings[0] for other in settings):
        return SideBySide.of([layer.encoding() for layer in layers])
    widths = {layer.features[0]: layer.config["num_bins"] for layer in layers}
    crosses = [tuple(layer.inputs) for layer in layers if layer.kind == "HashedCrossing"]
    only_crossed = [name for name in inputs if name not in widths]
    options = HashOptions(widths, "keras", crosses=crosses or None, drop=only_crossed or None, **settings[0])
    return Encoding.of_options(options, inputs)
