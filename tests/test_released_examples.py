"""A program that follows the manual of an earlier release still runs. What it prints may have changed."""

import os
import shlex
import tomllib

import pytest

from tests.helpers import ROOT, python

PAGES = {
    f"{path.stem}-{name}": page
    for path in sorted((ROOT / "tests/data").glob("examples-*.toml"))
    for name, page in tomllib.loads(path.read_text("utf-8")).items()
}


@pytest.mark.skipif("ALIASKIT_TEST_EVERYTHING" not in os.environ, reason="takes minutes, so .ci/run runs it")
@pytest.mark.parametrize("name", PAGES)
def test_a_released_page_still_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(PAGES[name]["python"], name, "exec"), {"__name__": "example"})
    for line in PAGES[name].get("commands", "").splitlines():
        done = python("-m", *shlex.split(line), env=os.environ | {"PYTHONPATH": str(ROOT)})
        assert done.returncode == 0, (line, done.stderr)
