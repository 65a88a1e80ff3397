import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import aliaskit as ak
from tests.helpers import ROOT, TREES, audit_trees, python


def test_the_page_holds_every_part(report):
    page = report.read_text("utf-8")
    for title in (
        "What to do",
        "Who shares a column",
        "Unseen levels",
        "Harmful collisions",
        "Encoders compared",
        "Full dummy coding",
        "Definitions",
        ak.__version__,
    ):
        assert title in page
    assert not re.search(r"https?://|\x1b|<script>alert|<u>x|<b>woods", page)
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(ids)


def test_the_same_input_gives_the_same_bytes_in_any_process(tmp_path):
    code = (
        "import sys, aliaskit as ak; data = {'a': list('abcdefgh') * 9, 'b': list('xyz') * 24}\n"
        "y = [i * i % 7 for i in range(72)]\n"
        "found = ak.audit(data, encoder=ak.HashEncoder(4)), ak.effects(data, y=y, encoder=ak.HashEncoder(4))\n"
        "ak.write_report(sys.argv[1] + '.html', *found); ak.write_report(sys.argv[1] + '.pdf', found[0])"
    )
    for seed in "12":
        python("-c", code, tmp_path / seed, env=os.environ | {"PYTHONHASHSEED": seed}, cwd=ROOT, check=True)
    for kind in ("html", "pdf"):
        assert (tmp_path / f"1.{kind}").read_bytes() == (tmp_path / f"2.{kind}").read_bytes()


@pytest.mark.parametrize(("n_levels", "prefix"), [(1_000_000, "user_"), (30_000, "<東>" * 300)])
def test_a_huge_audit_stays_small_and_says_what_it_left_out(tmp_path, n_levels, prefix):
    levels = prefix + pd.Series(np.arange(n_levels)).astype("str")
    path = ak.write_report(tmp_path / "big.html", ak.audit(levels.to_frame("id"), encoder=ak.HashEncoder(2**18)))
    assert path.stat().st_size < 3_000_000
    assert f"of the {n_levels:,} levels" in path.read_text("utf-8")


@pytest.mark.parametrize(("levels", "width"), [(["oak"], 1), ([None], 8), (TREES, 2**31 - 1)])
def test_degenerate_audits_make_a_page(tmp_path, levels, width):
    page = ak.write_report(tmp_path / "page.html", audit_trees(levels, width)).read_text("utf-8")
    assert "No level shares a column" in page
    assert not re.search(r"\bnan\b", page)


def test_every_result_in_every_format(results, tmp_path):
    for result in results:
        files = {
            kind: ak.write_report(tmp_path / f"out.{kind}", result) for kind in ("png", "svg", "pdf", "csv", "json")
        }
        assert files["png"].read_bytes().startswith(b"\x89PNG")
        assert files["pdf"].read_bytes().startswith(b"%PDF")
        assert ElementTree.parse(files["svg"]).getroot().tag.endswith("svg")
        assert json.loads(files["json"].read_text()) == result.to_dict()
        assert len(pd.read_csv(files["csv"])) == len(getattr(result, result.tables[0]))
        ax = Figure().subplots()
        assert result.plot(ax) is ax
        assert ax.lines


def test_users_text_stays_text_in_figures_and_spreadsheets(results, tmp_path):
    named = ak.compare(TREES * 5, "tree", list(range(40)), encoders={"$f$ <i>": ak.HashEncoder(8), "": "one-hot"}, cv=2)
    svg = ElementTree.parse(ak.write_report(tmp_path / "out.svg", named))
    assert "$f$ <i>" in [node.text for node in svg.iter()]
    levels = set(pd.read_csv(ak.write_report(tmp_path / "out.csv", results[0]))["level"])
    assert {"'=1+1", "\\x1b[31mboo", "-5", "東京"} <= levels


def test_a_failed_write_leaves_the_old_file(results, tmp_path, monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    target = tmp_path / "out.csv"
    target.write_text("old")
    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(OSError, match="No space left"):
        ak.write_report(target, results[0])
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_bad_calls(results, tmp_path):
    for arguments, message in [
        ((tmp_path / "a.html",), "got none"),
        ((tmp_path / "a.html", results[0].levels), "got DataFrame"),
        ((results[0], "a.html"), "path comes first"),
        ((tmp_path / "a.docx", results[0]), "must end in"),
        ((tmp_path / "no/a.html", results[0]), "cannot be written"),
        ((tmp_path / "a.png", *results), "holds one result"),
    ]:
        with pytest.raises(ak.InputError, match=message):
            ak.write_report(*arguments)
    with pytest.raises(ak.InputError, match="data is a name"):
        ak.write_report(tmp_path / "a.html", results[0], data=results[0].levels)


def test_a_page_loads_no_analysis_that_it_does_not_show():
    code = "import sys, aliaskit.reporting.layout; print(*{'numba', 'sklearn', 'scipy.optimize'} & set(sys.modules))"
    assert python("-c", code, cwd=ROOT, check=True).stdout.split() == []
