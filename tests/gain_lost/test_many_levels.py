"""What lets an audit measure tens of millions of levels must change none of its figures."""

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse

import aliaskit as ak
from aliaskit.adapters.opening import open_encoding
from aliaskit.analysis.advice import candidates
from aliaskit.data.key_index import KeyIndex
from aliaskit.gain_lost import layout, reading, training_rows
from aliaskit.gain_lost.row_blocks import Block
from aliaskit.io import grouping
from aliaskit.io.frames import Table
from aliaskit.io.roles import Roles
from aliaskit.models.holdout import HoldOut
from aliaskit.reporting import terminal

FEATURES = ["a", "b", "c", "d"]


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(reading, "ENTRIES_PER_BLOCK", 16_000)


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(3)
    frame = pd.DataFrame({name: rng.zipf(1.3, 4000) % 5000 for name in FEATURES})
    logit = sum(rng.normal(size=5000)[frame[name]] for name in FEATURES)
    return frame.assign(y=rng.logistic(size=len(frame)) < logit - logit.mean(), day=np.arange(len(frame)))


@pytest.mark.parametrize("n_keys", [0, 1, 50_000])
def test_the_index_agrees_with_pandas(rng, n_keys):
    keys = rng.permutation(100_000)[:n_keys] << 40
    wanted = rng.integers(-5, 100_000, 20_000) << 40
    assert KeyIndex(keys).find(wanted).tolist() == pd.Index(keys).get_indexer(wanted).tolist()
    assert KeyIndex(keys).is_unique
    assert not KeyIndex(np.append(keys, [-7, -7])).is_unique


@pytest.mark.parametrize("lazy", [False, True])
def test_crosses_that_are_read_in_chunks_are_those_of_the_whole_table(log, rng, lazy):
    tags = [list(map(str, rng.integers(9, size=size))) for size in rng.integers(4, size=len(log))]
    frame = log.assign(b=log["b"].astype(str).where(log["b"] != 2), tags=tags, price=rng.integers(1, 4, len(log)))
    crosses = ["a*b", "b*tags", "a*price", "tags*c*d"]
    encoder = ak.HashEncoder(64, crosses=crosses, numeric="price", drop="d")
    table = Table(duckdb.from_arrow(pa.table(frame)) if lazy else frame)
    roles = Roles.resolve(table, [*FEATURES, "tags", "price"], y="y")
    encoding = open_encoding(encoder, table, roles.features)
    levels = encoding.count(table)
    reader = reading.Reader([reading.Source(roles, levels)], encoding, HoldOut(), None, None)
    found = Block.stacked(list(reader.blocks())).cells.matrix(len(levels))
    expected = encoding.code(Table(frame)).in_table_order().matrix()
    assert reader.rows_per_block < len(frame) / 2
    assert (sparse.csr_array(found[:, levels.ranking()]) != expected).nnz == 0


def test_many_crosses_of_a_local_lazy_frame_take_no_group_by(log, monkeypatch):
    encoder = ak.HashEncoder(256, crosses=2)
    expected = ak.audit(log, FEATURES, encoder=encoder).levels
    monkeypatch.delattr(grouping, "group_by")
    pd.testing.assert_frame_equal(ak.audit(duckdb.from_df(log), FEATURES, encoder=encoder).levels, expected)


@pytest.mark.parametrize(
    ("design", "held_out"),
    [({"n_columns": 2**13}, None), ({"n_columns": 2**16, "n_hashes": 3}, "time"), ({"n_columns": 2**14}, "new_data")],
)
def test_one_spare_column_stands_for_all_singletons(log, monkeypatch, design, held_out):
    arguments = {"time": {"time": "day"}, "new_data": {"new_data": log[3000:]}, None: {}}[held_out]
    widths = []
    of = layout.Layout.of

    def recorded(*given):
        found = of(*given)
        widths.append(found.n_penalised)
        return found

    def figures():
        widths.clear()
        encoder = ak.HashEncoder(**design, crosses=2)
        audit = ak.audit(log[:3000], FEATURES, encoder=encoder, y="y", **arguments)
        return audit.summary[["gain", "gain_lost", "gain_lost_se"]].tolist(), max(widths)

    monkeypatch.setattr(layout.Layout, "of", recorded)
    expected, width = figures()
    monkeypatch.setattr(training_rows, "_MANY_SINGLETONS", 0)
    found, narrower = figures()
    assert found == pytest.approx(expected, abs=1e-5)
    assert narrower < 0.6 * width


@pytest.mark.parametrize("is_foreseen", [True, False])
def test_a_remedy_that_does_not_fit_in_memory_is_left_out_and_named(log, monkeypatch, is_foreseen):
    def advice():
        return ak.audit(log, FEATURES, encoder=ak.HashEncoder(64)).advice

    def exhausted(*_, **__):
        raise MemoryError

    assert "frequency" in [step.kind for step in advice()]
    if is_foreseen:
        monkeypatch.setattr(candidates, "_LEAST_MEMORY", 0)
        monkeypatch.setattr(candidates, "machine_memory", lambda: 1000)
    else:
        monkeypatch.setattr(candidates, "allocate", exhausted)
    *steps, last = advice()
    assert "wider" in [step.kind for step in steps]
    assert "frequency" not in [step.kind for step in steps]
    assert "too little memory to try" in last.text
    assert "own columns for the most frequent levels" in last.text


def test_the_first_rows_of_levels_are_exported_without_the_rest(log):
    audit = ak.audit(log, FEATURES, encoder=ak.HashEncoder(256, crosses=2))
    found = audit.to_dict(max_rows=1500)
    assert "_cached_levels" not in vars(audit)
    assert found["levels"] == audit.levels[:1500].to_dict("records")
    assert found["omitted_rows"]["levels"] == len(audit.levels) - 1500


def test_the_verdict_is_printed_before_any_remedy_is_tried(log, monkeypatch, capsys):
    printed = []
    find_remedies = candidates.find_remedies
    monkeypatch.setattr(
        candidates, "find_remedies", lambda *given: printed.append(capsys.readouterr().out) or find_remedies(*given)
    )
    audit = ak.audit(log, FEATURES, encoder=ak.HashEncoder(64), y="y")
    terminal.show(audit)
    assert printed[0].splitlines() == audit.verdict
    assert capsys.readouterr().out.startswith("\nWhat to do")
