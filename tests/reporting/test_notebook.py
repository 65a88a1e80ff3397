"""A result in a real JupyterLab, which listens on 127.0.0.1 alone."""

import json
import os
import re
import secrets
import subprocess
import sys
from importlib.util import find_spec

import pytest

from tests.helpers import ROOT

CELL = """
import pathlib, time
import aliaskit as ak
from aliaskit.base.progress import report, showing_progress

with showing_progress("Waiting"):
    report("Folding", 1, 4)
    while not pathlib.Path("seen").exists():
        time.sleep(0.05)
ak.audit(list("abcdefgh") * 3, "letter", encoder=ak.HashEncoder(4))
"""


@pytest.fixture
def notebook(needs, tmp_path):
    """The address of a notebook whose one cell is CELL."""
    needs(find_spec("jupyterlab"), "no JupyterLab")
    cell = {"id": "a", "cell_type": "code", "source": CELL, "metadata": {}, "outputs": [], "execution_count": None}
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    content = {"cells": [cell], "metadata": kernel, "nbformat": 4, "nbformat_minor": 5}
    (tmp_path / "trial.ipynb").write_text(json.dumps(content))
    folders = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    token = secrets.token_hex()
    env = (
        os.environ | dict.fromkeys(folders, str(tmp_path / "home")) | {"PYTHONPATH": str(ROOT), "JUPYTER_TOKEN": token}
    )
    options = [
        *("--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root", "--expose-app-in-browser"),
        # Nothing may ask the internet for news, updates or extensions.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    command = [sys.executable, "-m", "jupyterlab", *options]
    server = subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE, text=True)
    try:
        address = next(filter(None, (re.search(r"http://127\.0\.0\.1:[1-9]\d*", line) for line in server.stderr)))[0]
        yield f"{address}/lab/tree/trial.ipynb?token={token}"
    finally:
        server.terminate()
        server.communicate(timeout=60)


def test_progress_shows_and_links_stay_in_the_frame(browser, notebook, tmp_path):
    page = browser.new_page(viewport={"width": 1300, "height": 1100})
    page.set_default_timeout(120_000)
    page.goto(notebook)
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.kernelDisplayStatus === 'idle'")
    page.evaluate("void jupyterapp.commands.execute('notebook:run-all-cells')")
    bar = page.locator(".jp-OutputArea").get_by_text("25%")
    bar.wait_for()
    (tmp_path / "seen").touch()

    frame = page.frame_locator("iframe[title='aliaskit report']")
    frame.locator("nav").get_by_role("link", name="Definitions").click()
    body = frame.locator("body")
    assert body.evaluate("location.href") == "about:srcdoc#definitions"
    assert body.evaluate("scrollY") > 1000
    frame.get_by_role("searchbox").fill("letter='c'")
    assert frame.get_by_role("status").inner_text().startswith("Exact match")
    assert bar.count() == 0
