"""Every example in the README and the manual runs, every link leads somewhere, and the manual stays short."""

import doctest
import os
import re
import shlex
from importlib.util import find_spec

import pytest

from tests.helpers import ROOT, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
NAVIGATION = re.search(r"^nav:\n(.*?)^\w", (ROOT / "mkdocs.yml").read_text("utf-8"), re.S | re.M)[1]


def pages_in(navigation):
    return [ROOT / "docs" / name for name in re.findall(r"[\w/-]+\.md", navigation)]


def test_the_navigation_has_every_page_once():
    assert sorted(pages_in(NAVIGATION)) == PAGES[1:]


def test_the_pages_that_people_read_through_stay_short():
    looked_up = pages_in("".join(re.findall(r"^  - (?:Reference|Methods|Studies):\n(?:    .*\n)+", NAVIGATION, re.M)))
    words = {page.name: len(page.read_text("utf-8").split()) for page in PAGES if page not in looked_up}
    assert sum(words.values()) <= 13_000, words


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, needs):
    needs(">>> import torch" not in page.read_text("utf-8") or find_spec("torch"), "needs PyTorch")
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    assert {language for language, _ in blocks} <= {"pycon", "sh", "json", "sql", "text"}
    session = "\n".join(code for language, code in blocks if language == "pycon")
    examples = doctest.DocTestParser().get_doctest(session, {}, page.name, str(page), 0)
    assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(examples).failed == 0
    for line in re.findall(r"^aliaskit .*", "".join(code for language, code in blocks if language == "sh"), re.M):
        done = python("-m", *shlex.split(line), env=os.environ | {"PYTHONPATH": str(ROOT)})
        assert done.returncode == 0, (line, done.stderr)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]
