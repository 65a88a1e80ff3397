import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import HashingVectorizer

import aliaskit as ak
from simulations.advice import pasted
from tests.helpers import TREES, audit_trees, random_frame


def saying(audit, words):
    return [finding for finding in audit.findings if words in finding]


@pytest.mark.parametrize("seed", range(20))
def test_a_healthy_design_gets_one_line(seed):
    frame = random_frame(np.random.default_rng(seed), 30_000, (400, 30), zipf=seed % 2)
    (finding,) = ak.audit(frame, encoder=ak.HashEncoder(2**20, seed=seed)).findings
    assert "healthy" in finding


@pytest.mark.parametrize("scheme", ["sklearn", "spark", "vw-all", "category-encoders"])
def test_chance_raises_no_alarm(scheme):
    for n_levels in (5, 20, 100, 1000, 20_000):
        for width in (8, 128, 4096, 2**18):
            audit = ak.audit({"id": np.arange(n_levels) * 8}, encoder=ak.HashEncoder(width, scheme))
            assert not saying(audit, "beyond chance") + saying(audit, "the same key") + saying(audit, "differ only")


def test_heavy_collisions_swamping_and_empty_columns():
    audit = audit_trees(["yew"] * 300 + ["birch"] * 20 + ["oak"] * 50)
    assert "tree='yew' (300 rows) and tree='birch' (20 rows)" in audit.findings[0]
    assert "tree='birch' makes up only 6.2% of column 6" in saying(audit, "swamp")[0]
    assert saying(audit, "6 of the 8 columns are empty")


@pytest.mark.parametrize("n_levels", [8, 64])
def test_patterned_identifiers_are_far_beyond_chance(n_levels):
    audit = ak.audit({"id": np.arange(8, 8 * n_levels + 1, 8)}, encoder=ak.HashEncoder(8, "vw"))
    assert audit.summary["columns_used"] == 1
    assert "far beyond chance" in audit.findings[0]


@pytest.mark.parametrize(
    ("data", "scheme"),
    [
        ({"src": ["oak", "elm"], "dst": ["elm", "oak"]}, "category-encoders"),
        ({"a": ["bc"], "ab": ["c"]}, "r-featurehashing"),
        ({"zip": ["00501", "501"]}, "vw"),
        ({"a": ["b=c", "x"] * 5, "a=b": ["c"] * 5 + ["d"] * 5}, "sklearn"),
    ],
)
def test_equal_keys(data, scheme):
    audit = ak.audit(data, encoder=ak.HashEncoder(2**20, scheme))
    assert "No width can separate" in audit.findings[0]
    assert ak.audit(data, encoder=pasted(audit.advice[0])).summary["levels_aliased"] == 0


def test_collisions_across_features(rng):
    assert saying(ak.audit(random_frame(rng), encoder=ak.HashEncoder(16)), "across features")
    assert not saying(ak.audit(random_frame(rng), encoder=ak.HashEncoder(16, per_feature=True)), "across features")


@pytest.mark.parametrize(
    "pair",
    [
        ("Oslo", "oslo"),
        ("new york", " new  york"),
        ("caf\u00e9", "cafe\u0301"),
        ("É", "é"),
        ("a b", "a\tb"),
        ("a b", "a\u00a0b"),
    ],
)
def test_look_alikes(pair):
    assert saying(
        audit_trees([*pair, "rome"] * 20, 2**20), "2 levels of 'tree' differ only in case, spacing or Unicode"
    )


@pytest.mark.parametrize(
    ("scheme", "name", "column"), [("r-featurehashing", "R's intercept", 0), ("vw", "constant", 12)]
)
def test_levels_on_the_tools_constant(scheme, name, column):
    audit = ak.audit([f"k{at}" for at in range(100)], encoder=ak.HashEncoder(16, scheme))
    assert audit.levels.query("column == @column")["level"].iloc[0] in saying(audit, name)[0]


def test_only_a_material_share_in_vanishing_columns_is_a_finding():
    common = TREES * 100
    assert not saying(audit_trees([*common, "teak"], 2**20), "one or two rows")
    assert saying(audit_trees(common + [f"rare{at}" for at in range(200)], 2**20), "20% of the rows")


def test_a_features_finding_names_its_own_collisions():
    light = np.repeat(np.arange(3000), 2)
    frame = pd.DataFrame({"light": light, "heavy": light // 200, "heavier": np.arange(6000) % 25})
    audit = ak.audit(frame, encoder=ak.HashEncoder(512))
    assert audit.worst_feature == "light"
    assert " holds light=" in saying(audit, "most mixed")[0]


@pytest.mark.parametrize(
    ("cells", "is_list"),
    [
        (["10063,10024", "10024", "10024,10031,10063"], True),
        (["Comedy|Drama", "Drama", "Action|Comedy"], True),
        (["Paris, France", "Lyon, France", "Oslo, Norway"], False),
        (["1,200", "200", "3,001", "1"], False),
        (["Acme, Inc", "Bolt, Inc", "Cog"], False),
    ],
)
def test_joined_lists(cells, is_list):
    assert bool(saying(ak.audit({"tags": cells * 5}), "look like joined lists")) == is_list


def test_integer_codes_under_spark_state_their_assumption():
    spark = ak.HashEncoder(2**18, "spark")
    assert (
        "numbers in 'zip' as categories" in ak.audit({"zip": [1, 2] * 9, "a": ["x"] * 18}, encoder=spark).findings[-1]
    )
    assert not saying(ak.audit({"a": ["1", "2"] * 9, "b": [True] * 18}, encoder=spark), "categoricalCols")


def test_one_feature_under_two_names(rng):
    frame = random_frame(rng, 5000, (40, 40))
    assert not saying(ak.audit(frame), "two names")
    assert not saying(ak.audit(frame.assign(f1=rng.permutation(frame["f0"]))), "two names")
    assert "'f0' and 'name' are one" in saying(ak.audit(frame.assign(name=frame["f0"] + "!")), "two names")[0]


@pytest.mark.parametrize(("width", "kind"), [(4096, "drop"), (2**22, "keep")])
def test_an_identifiers_finding_agrees_with_the_first_remedy(rng, width, kind):
    audit = ak.audit(random_frame(rng, 6000).assign(id=range(6000)), encoder=ak.HashEncoder(width))
    assert audit.advice[0].kind == kind
    assert saying(audit, "identifier")[0].endswith("so drop them.") == (kind == "drop")


def test_the_columns_of_other_classes_are_neither_empty_nor_free():
    rows = {"site": [f"s{at}" for at in range(3000)] * 2}
    shared = ak.audit(rows, encoder=ak.HashEncoder.from_vw("-b 10 --oaa 3"))
    quarter = ak.audit(rows, encoder=ak.HashEncoder.from_vw("-b 8"))
    assert not saying(shared, "are empty")
    for name in ("signal_lost_expected", "signal_lost_floor", "columns_used_expected"):
        assert shared.summary[name] == pytest.approx(quarter.summary[name])


def test_a_lists_findings_speak_of_items():
    cells = [["Oak", "oak", "yew"], ["birch", "oak"]] * 20
    audit = ak.audit({"tags": cells}, encoder=ak.HashEncoder(8, "sklearn-string"))
    assert saying(audit, "60% of the items in 'tags'")


def test_rows_without_an_outcome_are_counted_in_a_note(rng):
    level = rng.integers(10, size=1000)
    y = np.where(np.arange(1000) < 300, np.nan, level + rng.normal(size=1000))
    healthy, note = ak.audit({"f": level}, y=y).findings
    assert "healthy" in healthy
    assert "leaves out 300 rows" in note
    assert "the other 700." in note


def test_collisions_are_not_blamed_where_dropping_an_identifier_mends_all(rng):
    level = rng.integers(3, size=3000)
    data = {"f": level, "id": np.arange(3000), "y": level + rng.normal(size=3000)}
    found = ak.audit(data, y="y", encoder=ak.HashEncoder(8))
    assert [finding.kind for finding in found.finding_records] == ["identifiers"]


def test_sentences_do_not_call_a_text_x0():
    texts = [f"tree{at % 100} wood{at % 7}" for at in range(300)]
    audit = ak.audit(texts, encoder=HashingVectorizer(n_features=16))
    assert saying(audit, "swamped")
    assert not saying(audit, "x0")
