"""Keras's hashing layers. Each test runs on a small stand-in, and on Keras itself where TensorFlow is installed."""

import pickle
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from tests.helpers import random_frame

pytest.importorskip("farmhash")


class Layer:
    def __init__(self, num_bins, **settings):
        self.config = {"num_bins": num_bins, "name": "layer", "salt": None, **settings}

    def get_config(self):
        return dict(self.config)

    @classmethod
    def from_config(cls, config):
        return cls(**config)


class Hashing(Layer):
    def __call__(self, values):
        settings = {"salt": self.config.get("salt"), "mask": self.config.get("mask_value")}
        return ak.HashEncoder(self.config["num_bins"], "keras", **settings).fit_transform({"a": values}).indices


class HashedCrossing(Layer):
    def __call__(self, pair):
        encoder = ak.HashEncoder(self.config["num_bins"], "keras", crosses=2, drop=["a", "b"])
        return encoder.fit_transform(dict(zip("ab", pair, strict=True))).indices


@pytest.fixture(params=["stand-in", "Keras"])
def layers(request, monkeypatch):
    if request.param == "stand-in":
        found = SimpleNamespace(Hashing=Hashing, HashedCrossing=HashedCrossing, StringLookup=lambda: Layer(0))
        monkeypatch.setitem(sys.modules, "keras", SimpleNamespace(layers=found))
    elif find_spec("tensorflow") is None:
        pytest.skip("needs TensorFlow")
    import keras

    return keras.layers


@pytest.fixture
def frame(rng):
    return random_frame(rng, 3000, (300, 4)).assign(code=rng.integers(40, size=3000))


def pasted(code):
    names = {}
    exec(code, names)
    return names["encoder"]


def columns_of(audit, feature, values):
    return audit.levels.query("feature == @feature").set_index("level")["column"][values.astype(str)].to_numpy()


def array(values):
    return np.array(values.tolist())


def test_a_lone_layer_is_widened_with_every_setting(layers, frame):
    layer = layers.Hashing(num_bins=32, salt=[3, 5], mask_value="level_1", output_mode="one_hot", name="users")
    audit = ak.audit(frame, "f0", encoder=layer)
    first = audit.advice[0]
    wider = pasted(first.code)
    assert first.n_columns > 32
    assert wider.get_config() == layer.get_config() | {"num_bins": first.n_columns}
    assert ak.audit(frame, "f0", encoder=wider).summary["gain_lost"] == pytest.approx(first.gain_lost)
    assert not getattr(layer, "built", False)


@pytest.mark.parametrize("salts", [(None, None), (1, 2)])
def test_a_dict_of_layers_gives_each_level_the_layers_own_index(layers, frame, salts):
    given = {
        "f0": layers.Hashing(num_bins=32, salt=salts[0]),
        "f1": layers.Hashing(num_bins=512, salt=salts[1]),
        ("f1", "code"): layers.HashedCrossing(num_bins=16),
    }
    audit = pickle.loads(pickle.dumps(ak.audit(frame, encoder=given)))
    assert (columns_of(audit, "f0", frame["f0"]) == np.asarray(given["f0"](array(frame["f0"])))).all()
    crossed = np.asarray(given["f1", "code"]((array(frame["f1"]), array(frame["code"]))))
    assert (columns_of(audit, "f1*code", frame["f1"] + "*" + frame["code"].astype(str)) == 544 + crossed).all()

    first = audit.advice[0]
    wider = pasted(first.code)
    assert list(wider) == list(given)
    assert wider["f0"].get_config()["salt"] == given["f0"].get_config()["salt"]
    assert wider["f1"].get_config()["num_bins"] == 512
    assert ak.audit(frame, encoder=wider).summary["gain_lost"] == pytest.approx(first.gain_lost)
    kept = pasted(audit.advice[-1].code)
    assert [layer.get_config() for layer in kept.values()] == [layer.get_config() for layer in given.values()]


def test_a_lone_crossing_hashes_only_the_cross(layers, frame):
    audit = ak.audit(frame, ["f1", "code"], encoder=layers.HashedCrossing(num_bins=16))
    assert list(audit.features.index) == ["f1*code"]
    assert type(pasted(audit.advice[0].code)).__name__ == "HashedCrossing"


def test_what_cannot_be_read_is_refused_by_name(layers, frame):
    class Lowercasing(layers.Hashing):
        def __call__(self, values):
            return super().__call__(np.char.lower(values))

    with pytest.raises(ak.InputError, match=r"'f1' \(\w+\) cannot be audited: only Hashing"):
        ak.audit(frame, encoder={"f0": layers.Hashing(num_bins=8), "f1": layers.StringLookup()})
    with pytest.raises(ak.InputError, match=r"'name' \(Lowercasing\) cannot be audited: .* output differs"):
        ak.audit(pd.DataFrame({"name": list("ABCDEF")}), encoder=Lowercasing(num_bins=64))
