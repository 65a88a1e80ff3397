"""scikit-learn objects: the audit describes what the object does, and its advice runs on the object."""

import pickle
from zlib import crc32

import numpy as np
import pandas as pd
import polars as pl
import pytest
from category_encoders import CountEncoder, HashingEncoder
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, make_column_selector, make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction import DictVectorizer, FeatureHasher
from sklearn.feature_extraction.text import CountVectorizer, HashingVectorizer, TfidfTransformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler, TargetEncoder

import aliaskit as ak
from tests.helpers import level_effects, random_frame

N_ROWS = 1500


def as_dicts(frame):
    return frame.astype(str).to_dict("records")


def as_tokens(frame):
    return ([f"{name}={value}" for name, value in row.items()] for row in frame.to_dict("records"))


def as_words(frame):
    return frame["text"].str.split()


def on_dicts(width):
    return make_pipeline(FunctionTransformer(as_dicts), FeatureHasher(width))


def imputed(encoder):
    return make_pipeline(SimpleImputer(strategy="most_frequent"), encoder)


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(7)
    found = random_frame(rng, N_ROWS, (120, 30, 4)).set_axis(["user", "item", "day"], axis=1)
    found["y"] = level_effects(rng, found) + rng.normal(size=N_ROWS)
    found["town"] = found["item"].mask(rng.random(N_ROWS) < 0.1)
    found["text"] = (found["user"] + " and ").mask(rng.random(N_ROWS) < 0.1, "") + found["item"] + "x"
    return found.assign(price=rng.random(N_ROWS))


# Each with the columns that it is given, and the features and covariates that the audit must find.
PAIR = ["user", "item"]
OBJECTS = {
    "ours": (make_pipeline(ak.HashEncoder(32, crosses=2)), PAIR, [*PAIR, "user*item"], []),
    "dicts": (on_dicts(32), PAIR, PAIR, []),
    "tokens": (make_pipeline(FunctionTransformer(as_tokens), FeatureHasher(32, input_type="string")), PAIR, PAIR, []),
    "words": (
        make_pipeline(FunctionTransformer(as_words), FeatureHasher(32, input_type="string")),
        ["text"],
        ["text"],
        [],
    ),
    "array": (imputed(ak.HashEncoder(32, crosses=[(0, 1)])), ["user", "town"], ["user", "town", "user*town"], []),
    "others pass": (
        make_pipeline(HashingEncoder(n_components=16, max_process=1)),
        ["user", "price"],
        ["user"],
        ["price"],
    ),
    "columns": (
        ColumnTransformer(
            [
                ("ids", on_dicts(32), PAIR),
                ("days", OneHotEncoder(), [2]),
                ("numbers", StandardScaler(), make_column_selector(dtype_include="number")),
            ]
        ),
        [*PAIR, "day", "price"],
        [*PAIR, "day"],
        ["price"],
    ),
    "nested": (
        make_union(
            make_column_transformer((imputed(ak.HashEncoder(16)), ["town"]), (on_dicts(16), ["user"])),
            make_column_transformer(
                (make_pipeline(FunctionTransformer(as_dicts), DictVectorizer()), ["day"]),
                ("drop", ["town", "user"]),
                remainder=FunctionTransformer(np.log1p),
            ),
        ),
        ["town", "user", "day", "price"],
        ["town", "user", "day"],
        ["price"],
    ),
}


def pasted(code, pipeline):
    names = {"pipeline": pipeline}
    exec(code, names)
    return names["encoder"]


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("name", OBJECTS)
def test_each_column_holds_what_the_object_writes_there(frame, name, is_fitted):
    transformer, given, features, covariates = OBJECTS[name]
    pipeline = make_pipeline(clone(transformer), Ridge())
    if is_fitted:
        pipeline.fit(frame[given], frame["y"])
    before = pickle.dumps(pipeline)
    audit = ak.audit(frame, None if is_fitted else given, encoder=pipeline)
    assert pickle.dumps(pipeline) == before
    assert list(audit.features.index) == features
    levels = audit.levels
    totals = np.bincount(levels["column"], levels["count"] * levels["sign"], int(audit.summary["n_columns"]))
    written = sparse.csr_array(clone(transformer).fit_transform(frame[given]), dtype=float).sum(axis=0)
    assert totals.tolist() == written[: len(written) - len(covariates)].tolist()


@pytest.mark.parametrize("name", OBJECTS)
def test_every_snippet_runs_on_the_fitted_pipeline_and_loses_what_it_promised(frame, name):
    transformer, given, *_ = OBJECTS[name]
    fitted = make_pipeline(clone(transformer), Ridge()).fit(frame[given], frame["y"])
    advice = pickle.loads(pickle.dumps(ak.audit(frame, encoder=fitted))).advice
    assert {"wider", "keep"} <= {step.kind for step in advice}
    for step in advice:
        assert step.kind == "keep" or "pipeline.set_params(" in step.code
        changed = pasted(step.code, pickle.loads(pickle.dumps(fitted)))
        if step.kind != "effect":
            assert ak.audit(frame, given, encoder=changed).summary["gain_lost"] == pytest.approx(
                step.gain_lost, abs=2e-3
            )
        score = changed.fit(frame[given], frame["y"]).score(frame[given], frame["y"])
        assert step.kind == "keep" or score > fitted.score(frame[given], frame["y"])


def test_the_whole_design_loses_less_than_its_hasher_alone(frame):
    frame = frame.assign(y=frame["y"] + 3 * (frame["day"] == "level_0") + 5 * frame["price"])
    columns, given, *_ = OBJECTS["columns"]
    whole = ak.audit(frame, given, encoder=columns, y="y")
    alone = ak.audit(frame, PAIR, encoder=on_dicts(32), y="y", covariates=["price"])
    assert whole.parameters["covariates"] == ["price"]
    assert 0 < whole.summary["gain_lost"] < alone.summary["gain_lost"] * 0.7


def test_only_the_hash_that_needs_it_grows(frame):
    columns = ColumnTransformer([("users", on_dicts(16), ["user"]), ("days", on_dicts(64), ["day"])])
    wider = next(step for step in ak.audit(frame, encoder=columns).advice if step.kind == "wider")
    widths = pasted(wider.code, columns).get_params()
    assert widths["users__featurehasher__n_features"] > 16
    assert widths["days__featurehasher__n_features"] == 64


def test_later_rows_go_through_the_same_steps(frame):
    pipeline = make_pipeline(
        FunctionTransformer(lambda rows: rows.apply(lambda names: names.str.lower())), on_dicts(64)
    )
    later = frame.assign(user=frame["user"].str.upper(), item=frame["item"].mask(frame.index < 150, "new"))
    found = ak.audit(frame, PAIR, encoder=pipeline, new_data=later[PAIR]).features
    assert found["unseen_rows"].tolist() == [0, 0.1]


def test_the_input_may_be_polars_a_lazy_frame_or_documents(frame):
    expected = ak.audit(frame, PAIR, encoder=FeatureHasher(32)).levels
    on_polars = make_pipeline(FunctionTransformer(pl.DataFrame.to_dicts), FeatureHasher(32))
    for rows in (pl.from_pandas(frame), pl.from_pandas(frame).lazy()):
        pd.testing.assert_frame_equal(ak.audit(rows, PAIR, encoder=on_polars).levels, expected)
    vectorizer = HashingVectorizer(n_features=32)
    expected = ak.audit(frame, "text", encoder=vectorizer).levels
    for rows in (frame, frame["text"].tolist()):
        found = ak.audit(rows, "text", encoder=make_pipeline(vectorizer, TfidfTransformer(), Ridge()))
        pd.testing.assert_frame_equal(found.levels, expected)


def test_the_groups_may_be_a_feature_and_no_row_is_lost_to_a_missing_number(frame):
    frame = frame.assign(price=frame["price"].mask(frame.index < 300))
    columns = make_column_transformer((on_dicts(32), PAIR), ("passthrough", ["price"]))
    audit = ak.audit(frame, encoder=columns, y="y", groups="user")
    assert list(audit.features.index) == PAIR
    assert audit.parameters["n_dropped"] == 0


@pytest.mark.parametrize(
    ("pipeline", "step"),
    [
        (make_pipeline(on_dicts(32), MaxAbsScaler(), TruncatedSVD(), Ridge()), "truncatedsvd"),
        (make_column_transformer((on_dicts(32), ["user"]), (TargetEncoder(), ["item"])), "targetencoder"),
        (
            make_column_transformer((on_dicts(32), ["user"]), (CountVectorizer(analyzer=list), "price")),
            "countvectorizer",
        ),
        (make_column_transformer((on_dicts(32), ["user"]), ("passthrough", ["item"])), "passthrough"),
        (make_pipeline(FunctionTransformer(lambda rows: rows["absent"]), FeatureHasher()), "functiontransformer"),
        # Given a frame, FeatureHasher hashes the letters of its column names.
        (make_pipeline(FunctionTransformer(), FeatureHasher(input_type="string")), "featurehasher"),
    ],
)
def test_what_cannot_be_read_is_refused_by_the_name_of_its_step(frame, pipeline, step):
    with pytest.raises(ak.InputError, match=f"The step '{step}' .* cannot be audited"):
        ak.audit(frame, encoder=pipeline, y="y")


def test_an_imputer_learns_only_from_the_earlier_rows():
    rng = np.random.default_rng(0)
    level = ["old"] * 80 + [np.nan] * 720 + ["new"] * 200
    rows = pd.DataFrame({"a": level, "b": rng.choice(list("xyz"), 1000), "t": range(1000)})
    pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), ak.HashEncoder(64)).fit(rows[["a", "b"]])
    audit = ak.audit(rows, encoder=pipeline, y=rng.normal(size=1000), time="t")
    assert audit.levels.set_index("level")["count"][["old", "new"]].tolist() == [800, 200]


def test_counts_are_numbers_and_never_indices(frame):
    with pytest.raises(ak.InputError, match="count how often each level occurs"):
        ak.audit(frame, PAIR, encoder=CountEncoder())
    columns = make_column_transformer((on_dicts(32), ["user"]), (CountEncoder(), ["item"]))
    assert ak.audit(frame, encoder=columns, y="y").parameters["covariates"] == ["item"]


def test_identifiers_that_reach_the_hasher_as_numbers_are_pointed_out(frame):
    pipeline = make_pipeline(FunctionTransformer(lambda rows: rows.to_dict("records")), FeatureHasher(64))
    findings = ak.audit(frame.assign(code=np.arange(N_ROWS) % 50), ["user", "code", "price"], encoder=pipeline).findings
    assert any(finding.startswith("FeatureHasher takes the whole numbers in 'code' as") for finding in findings)


def test_the_methods_of_an_audit_work_on_several_encoders_or_say_why_not(frame):
    columns, given, *_ = OBJECTS["columns"]
    audit = ak.audit(frame, given, encoder=columns)
    hashed = FeatureHasher(32).transform([{"item": "new"}]).indices[0]
    assert audit.explain("item", "new").attrs["column"] == hashed
    found = audit.recommend()
    assert found.encoder.get_params()["ids__featurehasher__n_features"] == found.n_columns > 32
    with pytest.raises(ak.InputError, match="cannot resize"):
        audit.size_tables(100)


def test_a_hash_that_the_user_wrote_is_not_taken_for_one_hot(frame):
    buckets = FunctionTransformer(lambda rows: rows.map(lambda level: crc32(level.encode()) % 8))
    pipeline = make_pipeline(buckets, OneHotEncoder(), MaxAbsScaler(), Ridge())
    audit = ak.audit(frame, "user", encoder=pipeline, y="y")
    assert (audit.summary["n_levels"], audit.summary["n_columns"]) == (frame["user"].nunique(), 8)
    assert audit.summary["gain_lost"] > 0.2


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_later_rows_need_only_the_columns_that_reach_a_branch(frame, library):
    columns = make_column_transformer((ak.HashEncoder(32), PAIR)).fit(frame)
    assert ak.audit(library(frame), encoder=columns, new_data=library(frame[PAIR])).has_new_rows
    with pytest.raises(ak.InputError, match="'item'"):
        ak.audit(library(frame), encoder=columns, new_data=library(frame[["user"]]))


def test_dicts_whose_keys_vary_are_only_widened(frame):
    present = FunctionTransformer(lambda rows: [row.dropna().to_dict() for _, row in rows.iterrows()])
    rows = frame[:500].assign(serial=[f"n{at}" for at in range(500)])  # Dropping this would need a HashEncoder.
    advice = ak.audit(rows, ["user", "town", "serial"], encoder=make_pipeline(present, FeatureHasher(16))).advice
    assert all("pipeline.set_params(featurehasher__n_features=" in step.code for step in advice[:-1])
    assert advice[0].kind == "wider"
