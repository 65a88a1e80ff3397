import dataclasses
import json
import pickle

import mmh3
import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold
from sklearn.preprocessing import OneHotEncoder

import aliaskit as ak
from aliaskit.measures.tallies import MEASURES
from simulations.datasets import BOOK_TOWNS
from tests.helpers import TREES, audit_trees, random_frame, slow_measures, tree_encoder


def book(towns, width, signed=False):
    return ak.audit(towns, "where_town", encoder=ak.HashEncoder(width, "r-featurehashing", signed))


def test_the_books_table_of_hashes():
    table = {
        "belvedere_tiburon": (582753783, 8, 248),
        "berkeley": (1166288024, 9, 153),
        "martinez": (-157684639, 2, 98),
        "mountain_view": (-1267876914, 15, 207),
        "san_leandro": (1219729949, 14, 30),
        "san_mateo": (986716290, 3, 131),
        "south_san_francisco": (-373608504, 9, 201),
    }
    hashes, of_16, of_256 = zip(*table.values(), strict=True)
    assert tuple(book(list(table), 16).levels["column"] + 1) == of_16
    assert tuple(book(list(table), 256).levels["column"] + 1) == of_256
    assert book(list(table), 2**31 - 1).levels["column"].tolist() == [value % 2**32 % (2**31 - 1) for value in hashes]


@pytest.mark.parametrize("signed", [False, True])
def test_the_books_binary_and_signed_tables(signed):
    printed = {
        2: "-fairfax martinez palo_alto walnut_creek",
        3: "san_mateo",
        4: "benicia",
        5: "alameda",
        6: "-san_francisco",
        9: "-berkeley other -south_san_francisco",
        12: "-castro_valley oakland",
        13: "emeryville",
        14: "menlo_park -san_leandro",
        15: "belmont daly_city -mountain_view",
        16: "-san_rafael",
    }
    levels = book(BOOK_TOWNS, 16, signed).levels
    found = (levels["sign"].map({1: "", -1: "-"}) + levels["level"]).groupby(levels["column"] + 1).agg(" ".join)
    assert found.to_dict() == {column: towns if signed else towns.replace("-", "") for column, towns in printed.items()}
    assert (levels["aliased"].sum(), levels["identical"].sum()) == (14, 7 if signed else 14)


def test_insteval(ratings):
    found = [ak.audit(ratings, ["s", "d"], encoder=ak.HashEncoder(width)) for width in (1024, 4096, 16384)]
    assert [audit.summary["signal_lost"] for audit in found] == pytest.approx([0.615, 0.267, 0.079], abs=5e-4)
    assert found[1].features.loc["s", "signal_lost"] == pytest.approx(0.34, abs=0.005)


@pytest.mark.parametrize("seed", range(25))
def test_measures_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    frame = random_frame(rng, 300, rng.integers(2, 80, rng.integers(1, 4)), rng.uniform(0, 1.5), gaps=0.1 * (seed % 2))
    width = int(rng.choice([3, 16, 100, 2**31 - 1]))
    audit = ak.audit(frame, encoder=ak.HashEncoder(width, signed=seed % 3 > 0, per_feature=seed % 5 == 0))
    assert audit.summary[list(MEASURES)].to_dict() == pytest.approx(slow_measures(audit.levels))
    for name in frame:
        assert audit.features.loc[name, list(MEASURES)].to_dict() == pytest.approx(slow_measures(audit.levels, name))
    counts = np.sort(audit.levels["count"])[::-1]
    assert audit.summary["signal_lost_floor"] == pytest.approx(
        counts[width + frame.isna().any().sum() :].sum() / counts.sum()
    )
    assert audit.summary["signal_lost_floor"] <= audit.summary["signal_lost"]
    assert audit.columns["signal_lost"].sum() == pytest.approx(audit.summary["signal_lost"])
    shuffled = ak.audit(
        frame.sample(frac=1, random_state=0),
        encoder=ak.HashEncoder(width, signed=seed % 3 > 0, per_feature=seed % 5 == 0),
    )
    assert shuffled.to_dict() == audit.to_dict()


@pytest.mark.parametrize("per_feature", [False, True])
def test_expected_figures_are_the_mean_over_seeds(rng, per_feature):
    frame = random_frame(rng, gaps=0.05)
    audits = [ak.audit(frame, encoder=ak.HashEncoder(60, seed=seed, per_feature=per_feature)) for seed in range(300)]
    found = [pd.concat([audit.features, audit.summary.to_frame().T]) for audit in audits]
    for name in MEASURES:
        values = np.array([table[name] for table in found])
        assert (abs(values.mean(axis=0) - found[0][f"{name}_expected"]) < 4 * values.std(axis=0) / 300**0.5).all(), name


@pytest.mark.parametrize("signed", [False, True])
def test_signal_lost_is_the_mean_loss_of_least_squares(rng, signed):
    frame, encoder = random_frame(rng, sizes=(60,)), ak.HashEncoder(24, signed=signed)
    audit, matrix = ak.audit(frame, encoder=encoder), encoder.fit_transform(frame).toarray()
    effects = rng.normal(size=(len(audit.levels), 20_000))
    y = effects[pd.Index(audit.levels["level"]).get_indexer(frame["f0"])]
    coef = np.linalg.lstsq(matrix, y)[0]
    assert ((y - matrix @ coef) ** 2).mean() / (y**2).mean() == pytest.approx(audit.summary["signal_lost"], rel=0.02)
    assert np.allclose(audit.alias_matrix() @ effects, coef[audit.columns["column"]])


def test_the_way_back_from_a_column():
    audit = audit_trees()
    assert set(audit.explain("tree", "pine")["level"]) == {"pine", "larch"}
    assert set(audit.explain("tree", "yew")["level"]) == {"yew", "birch"}
    assert audit.summary["columns_used"] == 6


def test_partners_come_heaviest_first():
    audit = audit_trees(["birch", "yew", "yew", "yew"])
    assert audit.explain("tree", "birch")[["level", "column_share"]].to_numpy().tolist() == [
        ["yew", 0.75],
        ["birch", 0.25],
    ]
    assert audit.alias_matrix().toarray().tolist() == [[0.75, 0.25]]


def test_asking_about_an_unseen_level_changes_nothing():
    audit = audit_trees(["yew"])
    before, answer = audit.to_dict(), audit.explain("tree", "birch")
    assert answer["level"].tolist() == ["yew"]
    assert answer.attrs == {"seen": False, "column": 6, "sign": 1}
    assert "birch' is unseen" in str(answer)
    assert audit.explain("tree", "oak").empty
    assert audit.to_dict() == before


def test_explain_reads_a_level_as_the_data_was_read():
    audit = ak.audit({"id": [7.0, None, 8.0]})
    assert audit.explain("id", 7).equals(audit.explain("id", "7"))
    assert audit.explain("id", None)["column"].tolist() == [-1]


def test_levels_with_equal_hashes_are_both_listed():
    seen = {}
    twins = next(
        (seen[value], key) for key in map(str, range(10**7)) if seen.setdefault(value := mmh3.hash(key), key) != key
    )
    audit = audit_trees(list(twins), 2**30)
    assert set(audit.explain("tree", twins[0])["level"]) == set(twins)
    assert not any("the same key" in finding for finding in audit.findings)
    assert audit.best_seed(5).signal_lost == 0


def test_unhash():
    coef = np.arange(24.0).reshape(3, 8) * [1, 1, 1, 1, 0, 0, 1, 1]
    found = audit_trees().unhash(coef, classes=["a", "b", "c"])
    assert len(found) == 24
    expected = tree_encoder().fit_transform(found["level"][:8].tolist()) @ coef.T
    assert found["effect"].tolist() == expected.T.ravel().tolist()
    assert found.set_index("level").loc["yew", "partners"].tolist() == ["tree=birch"] * 3
    with pytest.warns(UserWarning, match="unexplained coefficients in column 7"):
        assert audit_trees(["oak"]).unhash([0, 0, 1, 0, 0, 0, 0, 2]).attrs["unexplained_columns"] == [7]
    with pytest.raises(ak.InputError, match="has 8 columns"):
        audit_trees().unhash(np.ones(9))


@pytest.mark.parametrize("measure", ["signal_lost", "rows_aliased", "levels_aliased"])
@pytest.mark.parametrize(
    "encoder", [ak.HashEncoder(100, "spark"), ak.HashEncoder(per_feature=True, seed=3), ak.FrequencyAwareEncoder(8)]
)
def test_recommend_finds_the_smallest_power_of_two(rng, measure, encoder):
    frame = random_frame(rng, 2000, (300, 20, 5))
    found = ak.audit(frame, encoder=encoder).recommend(**{f"max_{measure}": 0.1})

    def worst(width):
        return ak.audit(frame, encoder=found.encoder.set_params(n_columns=width)).features[measure].max()

    assert found.n_columns == next(2**bits for bits in range(2, 31) if worst(2**bits) <= 0.1)
    assert getattr(found, measure) == worst(found.n_columns)
    assert str(found.n_columns) in found.code


def test_recommend_says_when_it_cannot():
    with pytest.raises(ak.InputError, match="No width meets"):
        ak.audit({"a": ["x"], "b": ["x"]}, encoder=tree_encoder()).recommend(0.01)
    with pytest.raises(ak.InputError, match="cannot tell what OneHotEncoder would do"):
        ak.audit(TREES, encoder=OneHotEncoder()).recommend(0.01)


@pytest.mark.parametrize(("scheme", "width"), [("sklearn", 50), ("spark", 5000), ("vw", 64), ("r-featurehashing", 64)])
def test_best_seed_equals_a_plain_search(rng, scheme, width):
    frame = random_frame(rng, 2000, (300, 20), gaps=0.05)
    losses = [ak.audit(frame, encoder=ak.HashEncoder(width, scheme, seed=seed)).worst_signal_lost for seed in range(50)]
    found = ak.audit(frame, encoder=ak.HashEncoder(width, scheme, seed=1)).best_seed(50)
    assert (found.seed, found.signal_lost) == (np.argmin(losses), min(losses))
    assert ak.audit(frame, encoder=found.encoder).worst_signal_lost == min(losses)


def test_best_seed_on_trees_and_without_seeds():
    assert audit_trees().best_seed(4).seed == 0
    with pytest.raises(ak.InputError, match="takes a seed"):
        ak.audit(TREES, encoder=ak.HashEncoder(8, "category-encoders")).best_seed()


def test_near_zero_variance_and_its_chances(rng):
    levels = np.array(["oak"] * 990 + ["elm"] * 9 + ["pine"])
    columns = audit_trees(levels).columns.set_index("column")
    assert columns["frequency_ratio"].tolist() == pytest.approx([999, 99, 991 / 9])
    assert columns["near_zero_variance"].all()
    assert not columns["approximate"].any()
    assert audit_trees(levels, frequency_ratio=100).columns["near_zero_variance"].tolist() == [True, False, True]
    vanished = [
        not (levels[train] == "pine").any() for train, _ in KFold(10, shuffle=True, random_state=0).split(levels)
    ]
    assert audit_trees(levels, cv=10).columns["p_zero_cv"][0] == pytest.approx(np.mean(vanished))
    assert ak.audit(random_frame(rng)).columns["approximate"].all()


def test_unseen_levels_measured_and_estimated(rng):
    found = audit_trees(["yew", "oak"], new_data=["yew", "birch", "birch", "elm"]).summary
    assert found.filter(like="unseen").tolist() == [0.75, 0.5, 0.25, 2, 1, 1, 1]
    frame = random_frame(rng, 40_000, (30_000,))
    estimated, measured = (
        ak.audit(frame[:20_000], encoder=ak.HashEncoder(4096), new_data=new).summary for new in (None, frame[20_000:])
    )
    assert estimated.filter(like="unseen_rows").sort_index().tolist() == pytest.approx(
        measured.filter(like="unseen_rows").sort_index().tolist(), abs=0.012
    )


@pytest.mark.parametrize(("levels", "width"), [(["oak"], 1), (TREES, 1), ([None], 8), (TREES, 2**31 - 1)])
def test_degenerate_sizes_have_no_nan_share(levels, width):
    audit = audit_trees(levels, width)
    assert np.isfinite(audit.summary[~audit.summary.index.str.startswith("gain_lost")]).all()
    assert np.isfinite(audit.features.drop(columns="gain_lost")).all(axis=None)
    assert json.loads(json.dumps(audit.to_dict(), allow_nan=False))["summary"]["n_levels"] == len(levels)


def test_a_result_is_immutable_and_travels():
    audit = audit_trees()
    table = audit.levels
    table.loc[0, "count"] = 99
    audit.findings.clear()
    assert audit.levels["count"].max() == 1
    assert audit.findings
    with pytest.raises(dataclasses.FrozenInstanceError):
        audit.levels = table
    assert pickle.loads(pickle.dumps(audit)).to_dict() == audit.to_dict()
    assert audit.to_dict(max_rows=6)["omitted_rows"] == {"levels": 2}
    assert len(repr(audit)) < 100
