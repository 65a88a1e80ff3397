import numpy as np
import pandas as pd
import pytest

import aliaskit as ak
from tests.helpers import TREES, audit_trees, level_effects, random_frame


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
            assert not saying(audit, "beyond chance") + saying(audit, "keys are equal") + saying(audit, "differ only")


def test_heavy_collisions_swamping_and_empty_columns():
    audit = audit_trees(["yew"] * 300 + ["birch"] * 20 + ["oak"] * 50)
    assert "tree='yew' (300 rows) and tree='birch' (20 rows)" in audit.findings[0]
    assert "tree='birch' has only 6.2% of column 6" in saying(audit, "swamp")[0]
    assert saying(audit, "6 of the 8 columns are empty")


def test_patterned_identifiers_are_far_beyond_chance():
    audit = ak.audit({"id": np.arange(8, 513, 8)}, encoder=ak.HashEncoder(8, "vw"))
    assert audit.summary["columns_used"] == 1
    assert "far beyond chance" in audit.findings[0]


@pytest.mark.parametrize(
    ("data", "scheme"),
    [
        ({"src": ["oak", "elm"], "dst": ["elm", "oak"]}, "category-encoders"),
        ({"a": ["bc"], "ab": ["c"]}, "r-featurehashing"),
        ({"zip": ["00501", "501"]}, "vw"),
    ],
)
def test_equal_keys(data, scheme):
    audit = ak.audit(data, encoder=ak.HashEncoder(2**20, scheme))
    assert "No width can separate" in audit.findings[0]
    assert "scheme='sklearn'" in audit.advice[0].code


def test_collisions_across_features(rng):
    assert "per_feature=True" in saying(ak.audit(random_frame(rng), encoder=ak.HashEncoder(16)), "across features")[0]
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
    assert not saying(audit_trees([*common, "teak"], 2**20), "near-zero")
    assert saying(audit_trees(common + [f"rare{at}" for at in range(200)], 2**20), "20% of the rows")


def test_flat_counts_get_no_advice_to_allocate_by_frequency(rng):
    audit = ak.audit(random_frame(rng, 20_000, (2000,), zipf=0), encoder=ak.HashEncoder(128))
    assert "counts are flat" in audit.verdict[1]
    assert not any("FrequencyAware" in step.code for step in audit.advice)


def test_pooling_on_purpose_gets_no_verdict_of_loss(rng):
    frame = random_frame(rng, 5000, (300,))
    for encoder in (ak.FrequencyAwareEncoder(16), ak.EffectAwareEncoder(16)):
        audit = ak.audit(frame, encoder=encoder, y=level_effects(rng, frame))
        assert "lose" not in " ".join(audit.verdict + audit.findings)
        assert "compare" in audit.verdict[1]


def test_no_finding_suggests_frequency_where_the_verdict_rules_it_out(rng):
    counts = pd.DataFrame({"tree": np.arange(2900), "n": rng.poisson(3, 2900) + 1})
    found = ak.audit(counts, counts="n", encoder=ak.HashEncoder(1200))
    assert "no better than hashing" in found.verdict[1]
    assert any("are empty" in finding for finding in found.findings)
    assert not any("FrequencyAwareEncoder" in finding for finding in found.findings)
