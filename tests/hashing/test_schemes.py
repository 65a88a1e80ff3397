"""Every scheme against vectors that the real tools wrote. Each file's first line names the tool and the call."""

import json

import mmh3
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import aliaskit as ak
from aliaskit.hashing import digests
from aliaskit.hashing.schemes import SCHEMES
from tests.helpers import ROOT

FILES = {
    "sklearn_dict": "sklearn",
    "sklearn_string": "sklearn-string",
    "r_featurehashing": "r-featurehashing",
    "r_featurehashing_book": "r-featurehashing",
    "r_text2vec": "r-text2vec",
    "spark_featurehasher": "spark",
    "spark_hashingtf": "spark-hashingtf",
    "vw_strings": "vw",
    "vw_all": "vw-all",
    "keras_hashing": "keras",
    "keras_hashing_salt": "keras",
    "river_0_28": "river",
    "category_encoders": "category-encoders",
}
DTYPES = {
    "int": "Int32",
    "long": "Int64",
    "double": "float64",
    "float": "float32",
    "logical": "bool",
    "factor": "category",
}
SPECIAL = {"nan": np.nan, "inf": np.inf, "pd.NA": pd.NA}


def cases(name):
    for case in json.loads((ROOT / "tests/data/vectors" / f"{name}.json").read_text(encoding="utf-8"))["cases"]:
        params = case["params"]
        if params.get("hash_method", "md5") == "md5" and not params.get("constant"):
            yield case


def encode(scheme, case, n_rows=1):
    params, level = case["params"], case["level"]
    widths = ("n_features", "hash.size", "hash_size", "numFeatures", "num_bins", "n_components")
    width = next((params[key] for key in widths if key in params), None) or 2 ** params["bits"]
    signed = next((params[key] for key in ("alternate_sign", "signed.hash", "signed_hash") if key in params), None)
    dtype = params.get("dtype")
    dtype = None if dtype in ("character", "integer", "numeric") else DTYPES.get(dtype, dtype)
    value = SPECIAL[level["special"]] if isinstance(level, dict) else level
    frame = pd.DataFrame({case["feature"] or "": pd.Series([value] * n_rows, dtype=dtype)})
    seed = params.get("hash_seed", params.get("seed"))
    keras = {"salt": params.get("salt"), "mask": params.get("mask_value")}
    row = ak.HashEncoder(width, scheme, signed, seed, **keras).fit_transform(frame)[[n_rows - 1]]
    return (row.indices[0], row.data[0]) if row.nnz else (None, None)


@pytest.fixture(params=FILES)
def name(request, needs):
    if FILES[request.param] == "keras":
        from importlib.util import find_spec

        needs(find_spec("farmhash"), "the keras extra is not installed")
    return request.param


@pytest.mark.parametrize("n_rows", [1, 40])
def test_text_levels_match_the_tool(name, n_rows):
    texts = [case for case in cases(name) if isinstance(case["level"], str)]
    if name.startswith("vw"):  # These vectors show the colon as syntax, which the scheme refuses.
        texts = [case for case in texts if ":" not in case["level"]]
    assert len(texts) > 80
    for case in texts:
        assert encode(FILES[name], case, n_rows) == (case["column"], case["sign"]), case


@pytest.mark.parametrize(
    "name", ["spark_featurehasher", "spark_hashingtf", "keras_hashing", "category_encoders"], indirect=True
)
def test_integers_match_and_other_values_match_or_are_refused(name):
    n_matched = 0
    for case in cases(name):
        if isinstance(case["level"], str) or case["params"].get("categorical") is False:
            continue
        try:
            found = encode(FILES[name], case)
        except ak.InputError as error:
            assert type(case["level"]) is not int, case
            assert "astype" in str(error)
        else:
            assert found == (case["column"], case["sign"]), case
            n_matched += 1
    assert n_matched >= 6


def test_every_scheme_has_vectors():
    assert set(SCHEMES) - set(FILES.values()) <= {"r-textrecipes", "modulo", "quotient-remainder", "vw-dftovw"}


def test_kernel_equals_mmh3_for_every_prefix_and_tail_length(rng, monkeypatch):
    keys = ["".join(rng.choice(list("abcé東🙂\0"), size)) for size in range(30) for _ in range(60)] + [
        "x" * 200,
        "y",
    ] * 5
    array, seeds = pa.array(["skipped", *keys], pa.large_string())[1:], np.array([0, 42, 2**32 - 1], np.uint32)
    monkeypatch.setattr(digests, "LEAST_FOR_KERNEL", 0)
    monkeypatch.delattr(digests, "murmur_each")
    for prefix in ["", "a", "ab", "abc", "abcd", "région="]:
        expected = [[mmh3.hash(prefix + key, int(seed), False) for key in keys] for seed in seeds]
        assert digests.murmur(array, prefix, seeds).tolist() == expected


def test_abs_does_not_overflow():
    assert mmh3.hash("akqlrggi") == -(2**31)
    row = ak.HashEncoder(1000, "sklearn-string").fit_transform(["akqlrggi"])
    assert (row.indices[0], row.data[0]) == (648, -1)


@pytest.mark.parametrize("level", ["a b", "a:b", "a|b", "", "a\tb"])
def test_vw_refuses_its_own_syntax(level):
    with pytest.raises(ak.InputError, match="text format"):
        ak.audit(["ok", level], "f", encoder=ak.HashEncoder(16, "vw"))


def test_vw_reads_long_digit_strings_modulo_the_width():
    digits = ["7" * 19, "7" * 25, "1" + "0" * 40 + "5"]
    levels = ak.audit({"": digits}, encoder=ak.HashEncoder(2**20, "vw")).levels
    assert levels["column"].tolist() == [int(level) % 2**20 for level in levels["level"]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"scheme": "spark", "signed": True}, "Spark has no signs"),
        ({"scheme": "vw", "n_columns": 1000}, "powers of two"),
        ({"scheme": "category-encoders", "seed": 1}, "takes no seed"),
        ({"scheme": "sprak"}, "Did you mean 'spark'"),
        ({"n_columns": 0}, "n_columns must be a whole number of at least 1; got 0"),
        ({"n_columns": 2**31}, "past the limit"),
        ({"n_columns": 1, "per_feature": True}, "a column for each of 2 features"),
        ({"seed": -1}, "seed must be"),
    ],
)
def test_options_that_the_tool_lacks(options, message):
    with pytest.raises(ak.InputError, match=message):
        ak.HashEncoder(**options).fit({"a": ["x"], "b": ["y"]})
