import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import aliaskit as ak
from aliaskit.reporting.style import BLUE
from tests.analysis.structure.designs import factorial, plackett_burman
from tests.helpers import HOSTILE


def test_the_colour_map_shows_each_correlation():
    structure = ak.alias_structure(plackett_burman(), "A + B + C + D", against="(A + B + C + D)**2")
    ax = structure.plot(Figure().subplots())
    drawn = np.zeros(structure.correlations.shape)
    for patch in ax.patches:
        columns, rows = patch.get_path().vertices[::5].round().astype(int).T
        drawn[rows, columns] = patch.get_alpha() * (1 if to_hex(patch.get_facecolor()) == BLUE else -1)
    np.testing.assert_allclose(drawn, structure.correlations, atol=0.025)
    assert [label.get_text() for label in ax.get_yticklabels()] == list(structure.correlations)


def test_many_levels_get_bars_and_words(tmp_path):
    town = np.arange(2000) % 500
    structure = ak.alias_structure({"town": town, "county": town // 50}, ["town", "county"])
    assert structure.plot(Figure().subplots()).get_yticklabels()[-1].get_text() == "county: 0 of 9"
    page = ak.write_report(tmp_path / "page.html", structure).read_text("utf-8")
    assert "lies in one" in page
    assert "town[T." not in page


def test_the_page_has_each_part(tmp_path):
    structure = ak.alias_structure(factorial("ABC", D="A * B * C"), "A*B + C*D", against="A:B:C")
    page = ak.write_report(tmp_path / "page.html", structure).read_text("utf-8")
    for part in ("<code>C:D = A:B</code>", "<code>I = A:B:C:D</code>", "Bias from omitted terms", "var(--blue)"):
        assert part in page
    assert "hashing" not in page
    assert "#ffffff" not in page


@pytest.mark.parametrize("extension", ["html", "svg"])
def test_names_stay_text(tmp_path, extension):
    frame = pd.DataFrame({"$\\bad{ <u>": HOSTILE * 2, "<i>": HOSTILE[::-1] * 2})
    page = ak.write_report(tmp_path / f"page.{extension}", ak.alias_structure(frame, list(frame))).read_text("utf-8")
    assert not any(markup in page for markup in ("<u>", "<i>[", "<script>alert", "\x1b"))


@pytest.mark.parametrize("matrix", [np.zeros((3, 2)), np.ones((1, 1))])
def test_designs_with_nothing_to_draw(tmp_path, matrix):
    structure = ak.alias_structure(matrix)
    assert structure.verdict[0] in ak.write_report(tmp_path / "page.html", structure).read_text("utf-8")
    assert structure.plot(Figure().subplots()).patches
