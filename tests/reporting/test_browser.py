"""The page in real headless Chromium."""

import shutil

import pytest

import aliaskit as ak
from tests.helpers import HOSTILE

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser(needs):
    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    needs(program, "no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture(scope="module")
def address(results, tmp_path_factory):
    return ak.write_report(tmp_path_factory.mktemp("page") / "report.html", *results).as_uri()


@pytest.fixture
def visit(browser, address):
    """Open the page, and afterwards check that it asked for nothing and logged nothing."""
    events = []

    def open_page(**options):
        page = browser.new_page(**options)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda item: events.append(item))
        page.on("request", lambda request: request.url == address or events.append(request.url))
        page.goto(address)
        return page

    yield open_page
    assert events == []


def test_tables_sort_by_value(visit, results):
    table = visit().locator("section", has_text="Encoders compared").locator("table").first
    names, scores = table.locator("tbody td:first-child"), results[2].table["test_score"]
    table.get_by_role("button", name="Held-out score").click()
    assert names.all_inner_texts() == scores.sort_values().index.tolist()
    table.get_by_role("button", name="Held-out score").press("Enter")
    assert names.all_inner_texts() == scores.sort_values(ascending=False).index.tolist()
    table.get_by_role("button", name="Encoder").click()
    assert names.all_inner_texts() == sorted(scores.index)


def test_search_finds_a_level_and_its_partners(visit, results):
    page, audit = visit(), results[0]
    found = page.locator(".search tbody td:nth-child(3)")
    for level in ["birch", "東京", *HOSTILE[:5]]:
        page.get_by_role("searchbox").fill(level.upper())
        partners = audit.explain(audit.worst_feature, level)["level"].str.replace("\x1b", "\\x1b")
        assert found.first.inner_text() == level
        assert sorted(found.all_inner_texts()) == sorted(partners)
    page.get_by_role("searchbox").fill("no such level")
    assert found.count() == 0


def test_it_reads_without_javascript(visit):
    page = visit(java_script_enabled=False)
    assert page.locator("h1").is_visible()
    assert page.locator("table.sortable tbody tr").first.is_visible()
    assert not page.locator(".search").is_visible()


def test_phone_dark_mode_and_print(visit):
    page = visit(viewport={"width": 360, "height": 700}, color_scheme="dark")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    colours = (
        "[getComputedStyle(document.body).backgroundColor, getComputedStyle(document.querySelector('svg text')).fill]"
    )
    assert page.evaluate(colours) == ["rgb(20, 24, 29)", "rgb(230, 234, 239)"]
    page.emulate_media(media="print")
    assert page.evaluate(colours) == ["rgb(255, 255, 255)", "rgb(28, 33, 40)"]
