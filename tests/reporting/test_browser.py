"""The page in real headless Chromium."""

import re
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import aliaskit as ak
from aliaskit.reporting import layout
from tests.helpers import HOSTILE
from tests.reporting.conftest import LONG

PHONE = {"width": 360, "height": 700}


@pytest.fixture
def visit(browser, report):
    """Open a page, and afterwards check that it asked for nothing and logged nothing."""
    events = []

    def open_page(path=report, **options):
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda item: events.append(item))
        page.on("request", lambda request: request.url == path.as_uri() or events.append(request.url))
        page.goto(path.as_uri())
        page.locator("section details").evaluate_all("(all) => all.forEach((folded) => folded.open = true)")
        return page

    yield open_page
    assert events == []


def search(page, query):
    """What the page says, and the levels that it lists."""
    page.locator("nav").get_by_role("searchbox").fill(query)
    return page.evaluate(
        "['[role=status]', '.found tbody td:nth-child(3)']"
        ".map((part) => [...document.querySelectorAll(part)].map((node) => node.innerText))"
    )


def test_tables_sort_by_value(visit, results):
    table = visit().locator("section", has_text="The same model").locator("table").first
    names = table.locator("tbody td:first-child")
    scores = results[2].table["test_score"]
    table.get_by_role("button", name="Held-out score").click()
    assert scores[names.all_inner_texts()].round(9).is_monotonic_increasing
    table.get_by_role("button", name="Held-out score").press("Enter")
    assert scores[names.all_inner_texts()].round(9).is_monotonic_decreasing
    table.get_by_role("button", name="Encoder").click()
    assert names.all_inner_texts() == sorted(scores.index)


def test_search_finds_a_level_as_the_page_spells_it(visit, results):
    page = visit()
    audit = results[0]
    levels = audit.design.levels
    for at, level in enumerate(levels.features[0].levels.to_pylist()):
        partners = audit.explain(audit.worst_feature, level)
        for query in filter(None, [level, levels.phrase(at)]):
            (status,), listed = search(page, query)
            column = partners.attrs["column"]
            assert status.startswith(f"Exact match in column {column if column >= 0 else 'none'}"), query
            if level is not None:
                assert listed[0] == f"'{level}'".replace("\x1b", "\\x1b")
            assert len(listed) >= len(partners)


def test_search_says_when_nothing_matches_exactly(visit, results):
    page = visit()
    assert search(page, "no such level") == [["No level is exactly “no such level”."], []]
    for query in ("birch ", "BIRCH"):
        (status,), listed = search(page, query)
        assert re.match(r"Found in column \d+, ignoring case", status)
        assert listed[0] == "'birch'"
    for query, level in [("middle", LONG), ("7*7", HOSTILE[-1])]:
        (status,), listed = search(page, query)
        assert status.startswith(f"No level is exactly “{query}”.")
        assert listed[0] == f"'{level}'"


def test_search_looks_up_a_column(visit, results):
    page = visit()
    levels = results[0].levels.query("column == 6")["level"]
    (status,), listed = search(page, "Column 6")
    assert status == f"Column 6 holds {len(levels)} levels."
    assert sorted(listed) == sorted(f"'{level}'".replace("\x1b", "\\x1b") for level in levels)
    assert search(page, "6")[0][0].startswith("Column 6 holds")
    assert search(page, "column 8")[0] == ["There is no column 8: the last is 7."]


def test_search_of_two_crossed_audits_that_do_not_fit(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "_SEARCH_BYTES", 8000)
    data = {"user": [f"u{at}" for at in range(500)] + ["u499"] * 50 + ["u10x"] * 40, "day": ["a*b"] * 590}
    audits = [ak.audit(data, encoder=ak.HashEncoder(2**16, crosses=2, n_hashes=number)) for number in (1, 3)]
    page = visit(ak.write_report(tmp_path / "page.html", *audits))
    first, second = (page.locator("article").nth(at).bounding_box() for at in (0, 1))
    assert first["y"] == second["y"]

    statuses, _ = search(page, "user='u499' × day='a*b'")
    for status, audit in zip(statuses, audits, strict=True):
        row = audit.explain("user*day", ("u499", "a*b")).query("feature == 'user*day' and count == 51")
        assert sorted(map(int, re.findall(r"\d+", status))) == sorted(row.filter(regex=r"^column(_\d)?$").iloc[0])
    assert [status[:8] for status in statuses] == ["Audit A:", "Audit B:"]
    status = search(page, "u49")[0][1]
    assert "No level that this page lists is exactly “u49”" in status
    assert "search covers" in status


def test_search_finds_what_people_type(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "_SEARCH_BYTES", 8000)
    trips = {"origin": ["JFK"] * 50 + [f"o{at}" for at in range(500)], "dest": ["SFO"] * 550}
    audit = ak.audit(trips, encoder=ak.HashEncoder(2**16, crosses=2))
    page = visit(ak.write_report(tmp_path / "page.html", audit))
    queries = ["JFK × SFO", "SFO*JFK", "JFK SFO", "jfk x sfo", 'dest = "SFO", origin = "JFK"']
    for query, level in (dict.fromkeys(queries, "'JFK' × 'SFO'") | {"origin = JFK": "'JFK'"}).items():
        (status,), listed = search(page, query)
        assert status.startswith(("Exact match", "Found")), query
        assert "small" not in status
        assert listed[0] == level


def test_results_close_when_the_focus_leaves_them(visit):
    page = visit()
    search(page, "birch")
    assert page.locator(".found").is_visible()
    while page.evaluate("document.querySelector('.search').contains(document.activeElement)"):
        page.keyboard.press("Tab")
    assert not page.locator(".found").is_visible()


def test_a_level_stays_in_view_when_a_phone_scrolls_its_table(visit):
    box = visit(viewport=PHONE).locator(".scroll", has_text="Sign flips")
    box.evaluate("(box) => box.scrollLeft = box.scrollWidth")
    assert box.evaluate("(box) => box.scrollLeft") > 100
    assert 0 <= box.get_by_role("button", name="Level").bounding_box()["x"] < 50


def test_it_reads_without_javascript(visit):
    page = visit(java_script_enabled=False)
    assert page.locator("h1").is_visible()
    assert page.locator("table.sortable tbody tr").first.is_visible()
    assert not page.locator(".search").is_visible()


def luminance(colour):
    """As WCAG 2 defines it."""
    channels = np.array(colour[:3]) / 255
    return np.where(channels <= 0.04045, channels / 12.92, ((channels + 0.055) / 1.055) ** 2.4) @ [
        0.2126,
        0.7152,
        0.0722,
    ]


@pytest.mark.parametrize(("scheme", "media"), [("light", "screen"), ("dark", "screen"), ("dark", "print")])
def test_chart_text_stands_out_from_the_pixels_behind_it(visit, scheme, media):
    page = visit(color_scheme=scheme)
    page.emulate_media(media=media)
    texts = page.locator("svg text").evaluate_all(
        "(all) => all.map((text) => [getComputedStyle(text).fill, text.getBoundingClientRect().toJSON()])"
    )
    page.add_style_tag(content="svg text { visibility: hidden }")
    behind = Image.open(BytesIO(page.screenshot(full_page=True))).convert("RGB")
    assert len(texts) > 50
    for fill, box in texts:
        ground = behind.getpixel((box["x"] + box["width"] / 2, box["y"] + box["height"] / 2))
        dark, light = sorted([luminance(ground), luminance(list(map(int, re.findall(r"\d+", fill))))])
        assert (light + 0.05) / (dark + 0.05) >= 4.5


def test_a_phone_shows_key_figures_and_legible_charts(visit):
    page = visit(viewport=PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    sizes = page.locator("svg text").evaluate_all(
        "(all) => all.map((text) => parseFloat(getComputedStyle(text).fontSize)"
        " * Math.hypot(text.getScreenCTM().a, text.getScreenCTM().b))"
    )
    assert min(sizes) >= 12
    for name in ("Gain kept", "Signal lost", "Encoded"):
        box = page.get_by_role("button", name=name).first.bounding_box()
        assert box["x"] + box["width"] <= PHONE["width"]
    page.locator(".hint").locator("visible=true").first.wait_for()
    boxes = page.locator(".scroll").evaluate_all(
        "(all) => all.map((box) => [box.scrollWidth > box.clientWidth + 1,"
        " box.previousElementSibling.checkVisibility()])"
    )
    assert all(overflows == has_hint for overflows, has_hint in boxes)


def test_labels_in_a_chart_neither_collide_nor_leave_it(visit):
    for svg in visit().locator("svg").all():
        frame = svg.bounding_box()
        boxes = svg.locator("text").evaluate_all("(all) => all.map((text) => text.getBoundingClientRect().toJSON())")
        for at, box in enumerate(boxes):
            assert frame["x"] - 1 <= box["left"] <= box["right"] <= frame["x"] + frame["width"] + 1
            for other in boxes[:at]:
                across = min(box["right"], other["right"]) - max(box["left"], other["left"])
                down = min(box["bottom"], other["bottom"]) - max(box["top"], other["top"])
                assert across < 1 or down < 3


@pytest.mark.parametrize("term", ["pooled", "target", "effect-aware", "ridge", "swamping", "Gain kept"])
def test_a_term_links_to_its_definition(report, term):
    page = report.read_text("utf-8")
    anchor = re.search(f'<a class="term" href="#([^"]+)">{term}</a>', page)[1]
    assert term.lower() in re.search(f'<dt id="{anchor}">([^<]+)', page)[1].lower()
