"""The stored format, pickles, and what 0.1 pickled."""

import copy
import enum
import gzip
import inspect
import json
import pickle
import pickletools
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.model_selection import KFold

import aliaskit as ak
from aliaskit.cli.design import Hashing
from aliaskit.hashing.options import HashOptions
from tests.helpers import HOSTILE, ROOT, level_effects, python, random_frame


def table(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    frame = random_frame(rng, n_rows, (30 + 10 * seed, 6), gaps=0.05)
    tags = [list(rng.choice(["a", "b", "c", f"d{seed}"], size)) for size in rng.integers(3, size=n_rows)]
    return frame.assign(
        id=rng.integers(20 + seed, size=n_rows),
        price=rng.normal(size=n_rows),
        tags=tags,
        joined=list(map(",".join, tags)),
        odd=rng.choice([*HOSTILE, "", "né\U0001f333"], n_rows),
    )


OLD, NEW = table(0), table(1)
Y = level_effects(np.random.default_rng(0), OLD[["f0", "f1"]], 2)
DESIGNS = {
    "hash": (ak.HashEncoder(16, signed=False, seed=3, per_feature=True, dtype=np.float32), ["f0", "odd"]),
    "vw": (ak.HashEncoder(64, "vw", crosses=[("f0", "tags")], numeric=["price"]), ["f0", "tags", "price"]),
    "hashes": (ak.HashEncoder(32, n_hashes=3, missing="hash", split={"joined": ","}), ["f0", "joined"]),
    "tables": (ak.HashEncoder({"f1": 5, "f0": 9}, "spark"), ["f0", "f1"]),
    "quotient": (ak.HashEncoder(8, "quotient-remainder"), ["id"]),
    "salt": (ak.HashEncoder(16, "keras", salt=(1, 2**64 - 1), mask=""), ["odd"]),
    "bands": (ak.FrequencyAwareEncoder(40, crosses=2, reserve=0.1), ["f0", "id", "odd"]),
    "lists": (ak.FrequencyAwareEncoder(24, "hash", crosses=[("tags", "f0")]), ["f0", "tags"]),
    "split": (ak.FrequencyAwareEncoder(8, "pool", split={"joined": ","}, min_count=2), ["joined", "price"]),
    "adjusted": (ak.EffectAwareEncoder(12, covariates={"price": ("spline", 4)}), ["price", "f0", "tags"]),
    "effects": (ak.EffectAwareEncoder(12, crosses=[("f0", "f1")]), ["f0", "f1"]),
}


def fitted(design):
    encoder, names = DESIGNS[design]
    return clone(encoder).fit(OLD[names], Y), NEW[names]


def assert_alike(found, encoder, rows):
    assert type(found) is type(encoder)
    assert found.get_params() == encoder.get_params()
    assert vars(found).keys() == vars(encoder).keys()
    assert found.transform(rows).dtype == encoder.transform(rows).dtype
    assert (found.transform(rows) != encoder.transform(rows)).nnz == 0
    assert found.get_feature_names_out().tolist() == encoder.get_feature_names_out().tolist()
    if hasattr(encoder, "mapping_"):
        pd.testing.assert_frame_equal(found.mapping_, encoder.mapping_)
    else:
        assert (found.hasher_, found.plan_) == (encoder.hasher_, encoder.plan_)


@pytest.mark.parametrize("design", DESIGNS)
def test_files_and_pickles_give_the_same_encoder(design, tmp_path):
    encoder, rows = fitted(design)
    loaded = ak.load(encoder.save(tmp_path / "a.json"))
    assert_alike(loaded, encoder, rows)
    assert_alike(pickle.loads(pickle.dumps(encoder)), encoder, rows)
    assert gzip.decompress(loaded.save(tmp_path / "b.json.gz").read_bytes()) == (tmp_path / "a.json").read_bytes()
    assert_alike(ak.load(tmp_path / "b.json.gz"), encoder, rows)


@pytest.mark.parametrize("step", ["update", "partial_fit"])
def test_a_stored_encoder_goes_on_as_the_original_does(step, tmp_path):
    encoder, rows = fitted("bands")
    encoder.update(rows.assign(odd="new"), sample_weight=np.linspace(0.5, 2, len(rows)))
    loaded = ak.load(encoder.save(tmp_path / "a.json"))
    assert len(encoder.changes_)
    pd.testing.assert_frame_equal(loaded.changes_, encoder.changes_)
    later = rows.assign(id=99)
    assert_alike(getattr(loaded, step)(later), getattr(encoder, step)(later), later)


def test_an_outcome_of_several_classes_and_a_covariate_that_serving_lacks(tmp_path):
    encoder = ak.EffectAwareEncoder(8, covariates="price").fit(OLD[["price", "f0"]], pd.qcut(Y, 3, list("abc")))
    loaded = ak.load(encoder.save(tmp_path / "a.json"))
    assert loaded.family_ == "multinomial"
    assert_alike(loaded, encoder, NEW[["f0"]])
    assert loaded.indices(NEW)["f0"].tolist() == encoder.transform(NEW[["price", "f0"]]).indices.tolist()


def test_names_that_are_not_plain_text():
    name = enum.StrEnum("Column", ["city"]).city
    encoder = ak.FrequencyAwareEncoder().fit(pd.DataFrame([["a", "b"]], columns=pd.Index([name, np.str_("x")], object)))
    assert copy.copy(encoder).features_ == ["city", "x"]


def test_data_without_names(tmp_path):
    rows = OLD[["f0", "joined"]].to_numpy()
    encoder = ak.FrequencyAwareEncoder(12, split={1: ","}).fit(rows)
    loaded = ak.load(encoder.save(tmp_path / "a.json"))
    assert not hasattr(loaded, "feature_names_in_")
    assert (clone(loaded).fit_transform(rows) != encoder.transform(rows)).nnz == 0


@pytest.mark.parametrize("design", ["vw", "bands", "effects"])
def test_every_argument_is_stored_and_a_newer_one_takes_its_default(design, tmp_path):
    encoder, rows = fitted(design)
    file = encoder.save(tmp_path / "a.json")
    document = json.loads(file.read_text("utf-8"))
    assert set(document["arguments"]) == set(inspect.signature(type(encoder)).parameters)
    assert_alike(load_changed(document, ["arguments", "split"], ..., file), encoder, rows)
    with pytest.raises(ak.InputError, match="unknown argument 'colour'"):
        load_changed(document, ["arguments", "colour"], 1, file)
    state = encoder.__getstate__()
    del state["attributes"]["split"]
    unpickled = object.__new__(type(encoder))
    unpickled.__setstate__(state)
    assert_alike(unpickled, encoder, rows)


def test_the_arguments_of_a_design_are_declared_once():
    names = set(HashOptions.names())
    assert set(inspect.signature(ak.HashEncoder).parameters) == names | {"sparse_output", "dtype"}
    assert set(inspect.signature(Hashing).parameters) == names - {"vw_options"} | {"vw"}
    hasher, plan = HashOptions().resolve(["a"])
    stored_otherwise = {"n_columns", "crosses", "drop", "vw_options"}  # As tables, features and a stride.
    assert {*hasher.arguments(), *plan.arguments()} == names - stored_otherwise


def test_a_splitter_that_was_not_saved_is_not_replaced_in_silence(tmp_path):
    encoder = ak.EffectAwareEncoder(4, cv=KFold(3)).fit(OLD[["f0"]], Y)
    loaded = ak.load(encoder.save(tmp_path / "a.json"))
    assert (loaded.transform(NEW[["f0"]]) != encoder.transform(NEW[["f0"]])).nnz == 0
    with pytest.raises(ak.InputError, match="KFold that was not saved"):
        loaded.fit(OLD[["f0"]], Y)


class Subclass(ak.HashEncoder):
    pass


def test_what_cannot_be_saved(tmp_path):
    with pytest.raises(sklearn.exceptions.NotFittedError):
        ak.HashEncoder().save(tmp_path / "a.json")
    with pytest.raises(ak.InputError, match="Subclass's own would be lost"):
        Subclass().fit(["a"]).save(tmp_path / "a.json")
    with pytest.raises(ak.InputError, match="cannot be written"):
        ak.HashEncoder().fit(["a"]).save(tmp_path / "absent" / "a.json")
    assert not list(tmp_path.iterdir())
    assert copy.copy(Subclass(8).fit(["a"])).transform(["a"]).shape == (1, 8)


def test_a_pickle_keeps_settings_and_names_no_private_class():
    with sklearn.config_context(enable_metadata_routing=True):
        encoder = ak.EffectAwareEncoder(4, cv=KFold(3)).set_output(transform="pandas").set_fit_request(groups="shop")
        blob = pickle.dumps(encoder.fit(OLD[["f0"]], Y))
        found = pickle.loads(blob)
        assert found.get_metadata_routing().fit.requests["groups"] == "shop"
    assert found.cv.n_splits == 3
    pd.testing.assert_frame_equal(found.transform(NEW[["f0"]]), encoder.transform(NEW[["f0"]]))
    texts = {argument for _, argument, _ in pickletools.genops(blob) if isinstance(argument, str)}
    assert {text for text in texts if text.startswith(("aliaskit", "pyarrow", "pandas."))} == {type(encoder).__module__}


def test_serving_imports_no_scikit_learn_and_the_rest_finds_the_real_class(tmp_path):
    for design in ("bands", "quotient"):
        fitted(design)[0].save(tmp_path / f"{design}.json")
    script = f"""
import copy, pickle, sys, aliaskit as ak
folder = {str(tmp_path)!r}
rows = {{"f0": ["a"], "id": [3], "odd": ["$x$"]}}
fresh = [ak.load(folder + "/bands.json") for _ in range(8)]
first, hashed = fresh[0], ak.load(folder + "/quotient.json")
first.mapping_, first.unseen_columns_, repr(first), first.save(folder + "/again.json")
first.indices(rows), first.to_sql("t"), hashed.indices(rows), hashed.to_sql("t")
assert not any(name.startswith(("sklearn", "numba")) for name in sys.modules)

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import make_pipeline
real = ak.load(folder + "/again.json")
assert isinstance(fresh[1], ak.FrequencyAwareEncoder) and isinstance(hashed, BaseEstimator)
assert type(pickle.loads(pickle.dumps(fresh[2]))) is type(copy.deepcopy(fresh[3])) is type(real)
assert clone(fresh[4]).get_params() == real.get_params()
assert (make_pipeline(fresh[5]).transform(rows) != real.transform(rows)).nnz == 0
assert ak.audit(rows, encoder=fresh[6]).summary["n_columns"] == 40
assert vars(fresh[7].update(rows)).keys() == vars(real).keys() and not hasattr(hashed, "mapping_")
"""
    run = python("-c", script, cwd=ROOT)
    assert run.returncode == 0, run.stderr


def places(value, path=()):
    """The way to every field, and to the first item of every list."""
    children = value.items() if isinstance(value, dict) else enumerate(value[:1]) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from places(child, (*path, key))


def load_changed(document, path, value, file):
    changed = inner = copy.deepcopy(document)
    for key in path[:-1]:
        inner = inner[key]
    if value is ...:
        del inner[path[-1]]
    else:
        inner[path[-1]] = value
    file.write_text(json.dumps(changed))
    return ak.load(file)


@pytest.mark.parametrize("design", ["tables", "lists"])
def test_any_one_wrong_field_is_refused_by_name_or_does_no_harm(design, tmp_path):
    encoder, rows = fitted(design)
    file = encoder.save(tmp_path / "a.json")
    document = json.loads(file.read_text("utf-8"))
    expected = encoder.transform(rows)
    for path in places(document):
        for value in (..., -1, 10**30, 0.5, [[]], {"?": 1}):
            try:
                loaded = load_changed(document, path, value, file)
            except ak.InputError as error:
                assert "a.json" in str(error)
            else:
                assert (loaded.transform(rows) != expected).nnz == 0, (path, value)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["version"], 3, "version 3 of the stored format, which is newer"),
        (["format"], "other", "not a stored encoder"),
        (["encoder"], "os.system", "'encoder' is 'os.system'"),
        (["lookup", "features", 0, "columns", 0], 24, r"'lookup.features\[0\].columns' must be from 0 to 23"),
        (["lookup", "features", 0, "columns", 0], True, "must hold only a whole number"),
        (["lookup", "features", 0, "counts", 0], ..., r"counts' has \d+ entries for \d+ levels"),
        (["lookup", "features", 1, "levels"], ["a", "a", "b", "c"], "holds a value twice"),
        (["lookup", "features", 2, "parents", 0, "positions", 0], 99, "positions' must be from 0"),
        (["output", "n_columns"], 2**31 - 1, "must use each output column once"),
    ],
)
def test_damage_is_named(path, value, message, tmp_path):
    file = fitted("lists")[0].save(tmp_path / "a.json")
    with pytest.raises(ak.InputError, match=message):
        load_changed(json.loads(file.read_text("utf-8")), path, value, file)


def test_damage_that_repeats_a_level_of_a_cross(tmp_path):
    file = ak.FrequencyAwareEncoder(crosses=2).fit({"a": ["x", "y"], "b": ["z", "z"]}).save(tmp_path / "a.json")
    path = ["lookup", "features", 2, "parents", 0, "positions"]
    with pytest.raises(ak.InputError, match="a combination twice"):
        load_changed(json.loads(file.read_text("utf-8")), path, [0, 0], file)


@pytest.mark.parametrize("name", ["a.json", "a.json.gz"])
def test_files_that_are_not_whole(name, tmp_path):
    encoder, _ = fitted("bands")
    file = encoder.save(tmp_path / name)
    whole = file.read_bytes()
    for content in (b"", whole[:-5], whole[:200], whole[:100] + b"\xff" * 9 + whole[109:], pickle.dumps(encoder)):
        file.write_bytes(content)
        with pytest.raises(ak.InputError, match="is damaged"):
            ak.load(file)
    with pytest.raises(ak.InputError, match="cannot be read"):
        ak.load(tmp_path / "absent.json")


def test_a_newer_pickle_is_refused():
    state = ak.HashEncoder().__getstate__() | {"version": 3}
    with pytest.raises(ak.InputError, match="newer"):
        ak.HashEncoder().__setstate__(state)


def test_encoders_pickled_by_0_1_0():
    blob = (ROOT / "tests/data/encoders-0.1.0.pickle").read_bytes()
    rows, stored = pickle.loads(blob)
    assert len({type(encoder) for encoder, _, _ in stored}) == 3
    for encoder, output, names in stored:
        assert encoder.transform(rows).toarray().tolist() == output
        assert encoder.get_feature_names_out().tolist() == names
        assert ak.audit(rows, encoder=encoder).summary["n_columns"] == len(names)


def test_encoders_that_0_1_1_stored_with_joblib(tmp_path):
    with warnings.catch_warnings(action="ignore", category=sklearn.exceptions.InconsistentVersionWarning):
        stored = joblib.load(ROOT / "tests/data/encoders-0.1.1.joblib")
    rows = pd.DataFrame(stored["rows"])

    def dense(output):
        return (output.toarray() if hasattr(output, "toarray") else output.to_numpy()).tolist()

    for record in stored["encoders"]:
        old = record["encoder"]
        for encoder in (ak.load(old.save(tmp_path / "a.json")), pickle.loads(pickle.dumps(old)), old):
            assert dense(encoder.transform(rows)) == record["output"]
            assert encoder.get_feature_names_out().tolist() == record["names"]
            if "mapping" in record:
                assert encoder.mapping_.astype(object).replace({np.nan: None}).to_dict("list") == record["mapping"]
            if "after_partial_fit" in record:
                counts = [
                    each.mapping_.set_index(["feature", "level"])["count"] for each in (encoder, clone(old).fit(rows))
                ]
                added = encoder.partial_fit(rows).mapping_.set_index(["feature", "level"])["count"]
                assert added.sub(counts[0], fill_value=0).sub(counts[1], fill_value=0).eq(0).all()
                assert any(name.startswith("shop:") for name in encoder.get_feature_names_out())
        assert clone(old).get_params() == old.get_params()
    assert isinstance(stored["encoders"][4]["encoder"].transform(rows), pd.DataFrame)
    assert stored["pipeline"].predict(rows).tolist() == pytest.approx(stored["predicted"])
    assert (stored["unfitted"].fit_transform(rows) != ak.HashEncoder(32, "spark").fit_transform(rows)).nnz == 0
