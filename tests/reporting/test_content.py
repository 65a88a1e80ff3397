"""What pages, figures and the terminal say, against the results' own tables."""

import gzip
import html
import pickle
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.preprocessing import OneHotEncoder

import aliaskit as ak
from aliaskit.analysis.advice.ranking import decide_together
from aliaskit.analysis.advice.sentences import verdict
from aliaskit.analysis.records import Standing
from aliaskit.cli.job import Job
from aliaskit.reporting import layout
from aliaskit.reporting.effects import effects_panels
from aliaskit.reporting.glossary import Glossary
from aliaskit.reporting.style import row_labels
from aliaskit.reporting.summaries import biased_levels, main_grid
from aliaskit.reporting.tables import grid
from aliaskit.reporting.terminal import passages
from simulations.advice import pasted
from tests.helpers import ROOT, level_effects, random_frame


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    frame = random_frame(rng, 4000, (150, 12))
    effect = level_effects(rng, frame)
    noise = {name: rng.normal(size=len(frame)) for name in ("a", "b", "c", "d", "e")}
    age = effect + rng.normal(size=len(frame))
    y = effect + np.sin(age) + rng.normal(size=len(frame))
    return frame.assign(**noise, age=age, y=y, tags=[[a, b, a] for a, b in zip(frame["f0"], frame["f1"], strict=True)])


@pytest.fixture
def page_of(monkeypatch):
    """A page whose charts are drawn but not laid out, which is most of their cost."""
    monkeypatch.setattr(layout, "inline_svg", lambda chart, _: chart.drawing(Figure().subplots()) or "")
    return lambda *results, **options: layout.render_page(results, **options)


def describe(result):
    return "\n\n".join(passages(result))


def words(page, tag="main"):
    found = re.search(rf"<{tag}\b[^>]*>(.*?)</{tag}>", page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", re.sub(r"</?a\b[^>]*>", "", found))).split())


def column(table, header):
    return [row[table.headers.index(header)].text for row in table.rows]


def test_the_first_screen_has_one_decision_and_names_its_subject(report, results):
    page = report.read_text("utf-8")
    decision = decide_together(results)
    first_screen = words(page, "header")
    assert words(page, "h1") == decision.sentence
    assert decision.advice[0].text in first_screen
    assert page.count("Hashing into 8 columns lowers") <= 2  # The heading, and the page's description.
    assert "Data <b>woods.csv, 1,500 rows Features $f$ <i> Outcome y" in first_screen
    assert words(page, "title") == "Aliasing of $f$ <i>, predicting y, in <b>woods.csv, 1,500 rows"
    codes = [html.unescape(code) for code in re.findall("<pre><code>(.*?)</code>", page, re.DOTALL)]
    assert codes[0] == decision.advice[0].code
    assert all(hasattr(pasted(SimpleNamespace(code=code)), "fit") for code in codes)
    assert set(codes) == {step.code for step in decision.advice if step.code}
    assert page.count("<tr>", page.index('class="alternatives"'), page.index("</header>")) == len(decision.remedies)


def test_each_statement_stays_with_its_own_design(data, page_of):
    narrow, wide = (ak.audit(data, "f0", encoder=ak.HashEncoder(width)) for width in (16, 4096))
    fit = ak.effects(data, "f0", "y", encoder=ak.HashEncoder(16), covariates="age")
    page = page_of(wide, narrow, fit, title="Two widths")
    first, second = re.findall("<article>.*?</article>", page, re.DOTALL)
    assert wide.verdict[0] in words(first, "article")
    assert "coefficient of age" not in words(first, "article")
    assert "coefficient of age moves" in words(second, "article")
    assert "Audit B: Findings" in words(page)
    assert words(page, "title") == "Two widths"


def test_the_scores_are_shown_with_the_advice(data, page_of):
    audit = ak.audit(data, "f0", encoder=ak.HashEncoder(32), y="y")
    for text in (words(page_of(audit), "header"), " ".join(describe(audit).split())):
        shown = re.search(
            r"features (\S+) .*One-hot (\S+) .*Your encoder (\S+) .*As advised (\S+)",
            text[text.index("Held-out") :],
        )
        assert list(map(float, shown.groups())) == pytest.approx(audit.scores["test_score"].tolist(), abs=0.001)
    header = words(page_of(audit), "header")
    assert header.index("Held-out") < header.index("What to do")  # In the terminal, the advice does not wait for them.


def test_a_comparisons_alternatives_are_one_step_away(results, page_of):
    comparison = results[2]
    assert len(comparison.advice) > 1
    assert describe(comparison).count("encoder = ") == 1
    assert "Other things you could do" in page_of(comparison)


def test_two_audits_show_their_losses_and_drift_belongs_to_the_data(data, page_of):
    later = data[:500].drop(columns="y").assign(f0="new")
    narrow = ak.audit(data, "f0", encoder=ak.HashEncoder(32), y="y", new_data=later)
    wide = ak.audit(data, "f0", encoder=ak.HashEncoder(256), y="y")
    page = page_of(narrow, wide)
    first, second = (f"{audit.summary['gain_lost']:.0%}" for audit in (narrow, wide))
    assert words(page, "h1") == f"Audit A loses {first} of what the features add, and Audit B loses {second}."
    assert words(page).count("retrain on recent rows") == 1
    assert "retrain" not in words(page, "article")
    assert "Audit B saw no new rows" in words(page, "header")
    assert "not scored in the same way" not in page
    assert "not scored in the same way" in page_of(wide, ak.audit(data, "f0", encoder=ak.HashEncoder(256)))


def test_a_small_move_of_a_covariate_stays_in_its_section(data, page_of):
    data = data.assign(y=data["y"] + 10 * data["age"])
    options = {"encoder": ak.HashEncoder(256), "y": "y", "covariates": "age"}
    audit, fit = ak.audit(data, "f0", **options), ak.effects(data, "f0", **options)
    assert fit.shifts["moved"].all()
    page = page_of(audit, fit)
    assert words(page, "h1") == audit.verdict[0]
    assert "coefficient of age" not in words(page, "header")
    assert fit.verdict[0] in words(page)


def test_a_measured_loss_gets_a_remedy_though_the_forecast_saw_none(rng):
    frame = pd.DataFrame({"id": np.tile(np.arange(400), 10)})
    pair = ak.audit(frame, encoder=ak.HashEncoder(2**14)).levels.query("aliased").nsmallest(2, "column")
    opposite_effects = dict(zip(pair["level"].astype(int), pair["sign"] * [9, -9], strict=True))
    frame["y"] = frame["id"].map(opposite_effects).fillna(0) + rng.normal(size=len(frame))
    audit = ak.audit(frame, "id", encoder=ak.HashEncoder(2**14))
    comparison = ak.compare(frame, "id", "y", n_columns=2**14, encoders=["signed-hash"], cv=3)
    assert audit.advice[0].kind == "keep"
    assert decide_together([audit, comparison]).advice[0] == comparison.advice[0]


def test_a_small_figure_keeps_its_digits():
    shown = column(grid(pd.DataFrame({"shift": [1.25, -0.5, -3e-6, 0.004, 0]}), ["shift"]), "Shift")
    assert shown == ["1.250", "-0.500", "-3.0e-06", "0.0040", "0.000"]


def test_a_flip_of_sign_is_never_denied(data):
    table = biased_levels(ak.effects(data, "f0", "y", encoder=ak.HashEncoder(16)), 200)
    flips = np.array(table.numbers("reference")) * table.numbers("encoded") < 0
    assert [answer != "no" for answer in column(table, "Sign flips")] == flips.tolist()
    assert set(column(table, "Sign flips")) == {"no", "yes", "yes, confirmed"}


def test_what_moved_leads_and_a_spline_is_two_curves(data):
    covariates = dict.fromkeys("abcde", "numeric") | {"age": "spline"}
    fit = ak.effects(data, "f0", "y", encoder=ak.HashEncoder(8), covariates=covariates)
    panel = next(effects_panels(fit))
    assert panel.charts[0].title == "age: moves beyond noise"
    assert column(panel.grids[0], "Beyond noise") == ["yes" if moved else "no" for moved in fit.shifts["moved"]]
    ax = Figure().subplots()
    panel.charts[0].drawing(ax)
    np.testing.assert_array_equal([line.get_ydata() for line in ax.lines], fit.curves[["reference", "encoded"]].T)


def test_a_coefficient_made_by_collisions_is_charted(data):
    odd = data["f0"].str[-1].astype(int) % 2
    fit = ak.effects(data.assign(odd=odd), "f0", "y", encoder=ak.HashEncoder(64), covariates=["a", "b", "c", "odd"])
    assert "odd: from collisions alone" in [chart.title for chart in next(effects_panels(fit)).charts]


def test_the_comparison_chart_omits_no_encoder(data):
    comparison = ak.compare(data, "f0", "y", n_columns=[8, 32], cv=2)
    labels = {text.get_text() for text in comparison.plot(Figure().subplots()).get_legend().get_texts()}
    assert labels == set(comparison.table.index) - {"none"}


def test_an_audit_draws_gain_lost_against_width(data):
    audit = ak.audit(data, ["f0", "f1"], encoder=ak.HashEncoder(64, crosses=2), y="y")
    ax = audit.plot(Figure().subplots())
    assert ax.get_ylabel() == "Gain lost, measured"
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), audit.curve[["n_columns", "gain_lost"]])


def test_the_simulator_shows_binary_beside_signed_in_80_characters():
    text = describe(ak.collision_curves(n_hashes=[1, 3]))
    assert max(map(len, text.splitlines())) <= 80
    assert re.search(r"Columns +Binary +Signed ", text)
    assert "A sign separates the levels' codes, but not their coefficients." in text
    in_theory = 100 * (1 - np.exp(-10_000 / np.array([8192, 2 * 8192])))
    headline = re.match(r"Of 10,000 levels in 8,192 columns, (\d+)% .* binary and (\d+)% when signed", text)
    for shown in (headline, re.search(r"8,192 +([\d.]+)% +([\d.]+)%", text)):
        assert list(map(float, shown.groups())) == pytest.approx(in_theory, abs=1)


def test_long_labels_stay_distinct():
    names = [f"C(treatment)[T.{arm}]:C(hospital)[T.{place}]" for arm in ("low", "mid", "top") for place in "ab"]
    labels = row_labels([*names, "dose"], 18)
    assert len(set(labels)) == 7
    assert max(map(len, labels)) <= 18
    assert all(arm in label for arm, label in zip(("low", "mid", "top"), labels[::2], strict=False))
    assert len(set(row_labels([f"{'x' * 30}{a}{'y' * 30}{b}{'z' * 30}" for a in "12" for b in "12"], 18))) == 4


def test_terms_in_figures_and_facts_are_defined(report, tmp_path):
    assert {"Ideal hash", "Scheme"} <= set(re.findall(r'<dt id="term[^>]+>([^<]+)', report.read_text("utf-8")))
    structure = ak.alias_structure({"a": list("xyxyzz"), "b": list("uuvvuv")}, "a + b")
    assert "a[T.1] is the column" in layout.render_page([structure])


def test_three_hashes_stand_beside_one_with_their_closed_form():
    curves = ak.collision_curves(1000, n_columns=[2048, 8192], repeats=2, n_hashes=[1, 3])
    assert main_grid(curves).numbers("Aliased with 3 hashes")[1] == pytest.approx(
        curves.table["levels_aliased"].iloc[-1]
    )
    lines = {line.get_label(): line for line in curves.plot(Figure().subplots()).lines}
    widths, shares = lines["3 hashes: aliased"].get_data()
    np.testing.assert_allclose(shares, (1 - np.exp(-3 * 1000 / np.array(widths))) ** 3, rtol=0.02)


def test_the_terminal_has_unseen_levels_and_one_remedy(data):
    audit = ak.audit(data[:2000], ["f0", "f1"], encoder=ak.HashEncoder(32), new_data=data[2000:].assign(f1="new"))
    text = describe(audit)
    assert re.search(r"f1 +100\.0% +0\.0% +1 ", text)
    assert text.count("What to do") == 1
    assert text.count("retrain on recent rows") == 1
    assert text.index("What to do") < text.index("retrain on recent rows") < text.index("Signal")
    plain = ak.audit(data, "f0", encoder=ak.HashEncoder(32))
    assert f"\n{plain.advice[0].code}\n" in describe(plain)
    assert "unseen" not in describe(plain)


@pytest.mark.parametrize(
    ("features", "options", "unit"),
    [
        ("f0", {"encoder": ak.HashEncoder(16)}, "rows"),
        ("tags", {"encoder": ak.HashEncoder(16)}, "occurrences"),
        ("f0", {"encoder": HashingVectorizer(n_features=16), "weighting": "tfidf"}, "weight"),
        (["f0", "age"], {"encoder": ak.HashEncoder(16, numeric=["age"], crosses=2)}, "weight"),
        (["f0", "f1"], {"encoder": ak.HashEncoder({"f0": 16, "f1": 4})}, "rows"),
        (["f0", "f1"], {"encoder": ak.HashEncoder(64, n_hashes=3, crosses=2), "y": "y"}, "rows"),
        (["f0", "f1"], {"encoder": ak.HashEncoder(64, n_hashes=3), "y": "a"}, "rows"),
        ("f0", {"encoder": OneHotEncoder(max_categories=9)}, "rows"),
        ("f0", {"encoder": ak.EffectAwareEncoder(4), "y": "y"}, "rows"),
    ],
)
def test_every_design_makes_a_page_in_its_own_units(data, page_of, features, options, unit):
    audit = ak.audit(data, features, **options)
    text = words(page_of(audit))
    assert f"{unit.capitalize()} aliased" in text
    assert f"split between its levels by their {unit}" in text
    assert not re.search(r"\bnan\b", text + describe(audit))
    assert audit.plot(Figure().subplots()).lines


@pytest.mark.skipif(pd.__version__.startswith("2."), reason="these results hold frames of pandas 3")
def test_results_of_0_1_make_a_page(page_of, tmp_path):
    stored = pickle.loads(gzip.decompress((ROOT / "tests/data/results-0.1.1.pickle.gz").read_bytes()))
    results = []
    for content in stored["pickles"]:
        (tmp_path / "old.pickle").write_bytes(content)
        results.append(ak.load_pickle(tmp_path / "old.pickle"))
        assert describe(results[-1]).startswith(results[-1].verdict[0])
    assert not re.search(r"\bnan\b", words(page_of(*results)))


def test_users_names_are_not_taken_for_terms():
    linked = Glossary().linked("In 'ridge', rank='pooled' <b> is pooled, and pooled again.")
    assert linked.count("<a ") == 1
    assert '&lt;b&gt; is <a class="term" href="#term-pooled">pooled</a>, and' in linked


def test_a_command_names_its_file_and_not_its_folder(data, tmp_path):
    data[["f0", "y"]].to_csv(tmp_path / "visits.csv", index=False)
    with Job(tmp_path / "page.html", as_json=True) as job:
        job.result = ak.audit(job.read([str(tmp_path / "visits.csv")], ["f0"]))
    assert words((tmp_path / "page.html").read_text("utf-8"), "title") == "Aliasing of f0, in visits.csv, 4,000 rows"


@pytest.mark.parametrize(
    ("basis", "loss", "figures", "said"),
    [
        (
            "measured",
            -0.06,
            {},
            "better than one-hot, by 6% of what these features add under one-hot (95% interval 4% to 8%)",
        ),
        ("measured", 0.0, {"is_unaliased": True}, "nothing is lost to collisions"),
        ("no gain", np.nan, {"is_negligible": False}, "too few rows to measure"),
        ("no gain", np.nan, {"is_negligible": True}, "add almost nothing"),
    ],
)
def test_a_verdict_agrees_with_its_own_figures(basis, loss, figures, said):
    usual = {"y": "y", "score": "R²", "gain_se": 0.0115, "is_unaliased": False}
    assert said in " ".join(verdict(Standing(64, True, basis, loss, 0.01, figures=usual | figures)))
